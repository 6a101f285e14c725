"""Runs programs in the lab's folder, with an environment that reaches only the lab's cluster."""

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from host.boot import REPOSITORY

Process = subprocess.Popen[bytes]


class Programs:
    def __init__(self, stack: ExitStack, home: Path) -> None:
        self.stack = stack
        self.home = home
        self.environment = {
            "HOME": str(home),
            "TMPDIR": str(home),
            "KUBECONFIG": str(home / "admin.conf"),
            "PATH": f"{home}/bin:{os.environ['PATH']}",
        }
        for folder in ("bin", "logs"):
            (home / folder).mkdir(parents=True)

    def start(self, name: str, command: Sequence[str]) -> Process:
        """It is stopped when the lab ends."""
        with (self.home / f"logs/{name}.log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.home,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def attempt(self, script: str, given: Any = None) -> subprocess.CompletedProcess[str]:
        """Runs lines of shell in the repository, as a reader of the manual would."""
        return subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=REPOSITORY,
            env=self.environment,
            input="" if given is None else json.dumps(given),
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )

    def run(self, script: str, given: Any = None) -> str:
        """`given` goes to its standard input, as JSON."""
        done = self.attempt(script, given)
        if done.returncode != 0:
            raise OSError(f"{script}: {done.stdout}{done.stderr}")
        return done.stdout

    def get(self, words: str) -> Any:
        return json.loads(self.run(f"kubectl get {words} --output json"))
