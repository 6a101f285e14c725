"""One case's packed recording, and the binary that is judged with it."""

import gzip
import json
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from judge import kubelet_log

CONDITIONS = ("MemoryPressure", "DiskPressure", "PIDPressure")


@dataclass
class Recording:
    folder: Path
    binary: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def text(self, name: str) -> str:
        data = (self.folder / name).read_bytes()
        return (gzip.decompress(data) if name.endswith(".gz") else data).decode()

    def lines(self, name: str) -> list[Any]:
        return [json.loads(line) for line in self.text(name).splitlines()]

    @cached_property
    def run(self) -> Any:
        return json.loads(self.text("run.json"))

    @cached_property
    def timeline(self) -> list[Any]:
        # A case that never began has none.
        return self.lines("timeline.jsonl") if (self.folder / "timeline.jsonl").exists() else []

    @cached_property
    def passes(self) -> list[kubelet_log.Pass]:
        return kubelet_log.passes(self.text("eviction.log.gz"), self.timeline[0]["t"])

    @cached_property
    def answers(self) -> list[Any]:
        """Each attempt to ask the agent."""
        return self.lines("agent.jsonl.gz")

    @cached_property
    def samples(self) -> list[Any]:
        return [answer for answer in self.answers if "signals" in answer]

    @property
    def victims(self) -> list[str]:
        return [victim for pass_ in self.passes for victim in pass_.victims]

    def when(self, time: float) -> str:
        return f"at {time - self.timeline[0]['t']:.0f} s"

    def events(self, kind: str) -> list[Any]:
        return [event for event in self.timeline if event["kind"] == kind]

    def output(self, label: str) -> Any:
        """What a command printed in the guest."""
        (command,) = (event for event in self.events("command") if event["label"] == label)
        return command["output"]

    def evictcast(self, *arguments: str | Path) -> Any:
        version = f"--kubelet-version={self.run['machine']['kubelet']}"
        command = [self.binary, *arguments, version, "--output=json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{self.name}: evictcast {arguments[0]} failed: {done.stderr}")
        return json.loads(done.stdout)
