"""`evictcast pods`, given the figures of each pass, against the victims of that pass."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from judge.kubelet_log import Pass
from judge.recording import Recording


@dataclass
class Victims:
    theirs: int = 0
    named: int = 0
    misses: list[str] = field(default_factory=list)


def answer_during(answers: list[Any], pass_: Pass) -> Any:
    """The recorder asks when a pass begins."""
    return next(
        answer["body"] for answer in answers if answer["t"] >= pass_.began and "body" in answer
    )


def report(recording: Recording, pass_: Pass, gone: list[str]) -> Any:
    pods = answer_during(recording.lines("pods.jsonl.gz"), pass_)
    # The phase in /pods trails an eviction, and can also run ahead of this pass's ranking.
    for pod in pods["items"]:
        name = pod["metadata"]["name"]
        if name in gone or name in pass_.victims:
            pod["status"]["phase"] = "Failed" if name in gone else "Running"
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "pods": pods,
            "summary": answer_during(recording.lines("summaries.jsonl.gz"), pass_),
        }
        arguments = [f"--configz-file={recording.folder}/configz.json", f"--host-root={folder}"]
        for name, content in files.items():
            Path(folder, name).write_text(json.dumps(content))
            arguments.append(f"--{name}-file={folder}/{name}")
        signal = [f"--signal={signal}" for signal in pass_.starved[:1]]
        return recording.evictcast("pods", *arguments, *signal)


def compare(recording: Recording) -> Victims:
    result = Victims()
    gone: list[str] = []
    for pass_ in (pass_ for pass_ in recording.passes if pass_.victims):
        said = report(recording, pass_, gone)
        if pass_.ranking:
            named = [pod["name"] for pod in said["pods"] if not pod["exempt"]][:1]
        else:
            named = [near["name"] for near in said["near_limits"] if near["usage"] > near["limit"]]
        result.theirs += len(pass_.victims)
        result.named += len(set(named) & set(pass_.victims))
        if sorted(named) != sorted(pass_.victims):
            result.misses.append(f"we named {named}, and the kubelet evicted {pass_.victims}")
        gone += pass_.victims
    return result
