"""A pod, or a process outside any pod, that uses what it is told to. `image/load.c` obeys."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from guest.daemons import IMAGE
from guest.system import MIB, wait_for
from guest.web import agent_status

CONTROL = Path("/run/control")


def manifest(name: str, resources: Any, empty_dir: Any, spec: Any) -> Any:
    """A pod with an emptyDir at /scratch."""
    volumes = {"control": {"hostPath": {"path": str(CONTROL)}}, "scratch": {"emptyDir": empty_dir}}
    container = {
        "name": "load",
        "image": IMAGE,
        "imagePullPolicy": "Never",
        "args": [f"/control/{name}"],
        "resources": resources,
        "volumeMounts": [{"name": key, "mountPath": f"/{key}"} for key in volumes],
    }
    return {
        "metadata": {"name": name},
        "spec": {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 5,
            "volumes": [{"name": key, **source} for key, source in volumes.items()],
            "containers": [container],
            **spec,
        },
    }


class Workload:
    def __init__(self, name: str, record: Callable[..., None]) -> None:
        self.name, self.record = name, record
        self.commands, self.answers = CONTROL / name, CONTROL / f"{name}.ack"
        CONTROL.mkdir(exist_ok=True)
        for file in (self.commands, self.answers):
            file.write_text("")
        # By the names that a scenario has for them.
        self.uses: dict[str, int] = {}
        self.files: dict[str, int] = {}
        self.uid = ""

    def send(self, command: str) -> None:
        with self.commands.open("a") as file:
            file.write(command + "\n")

    def tell(self, command: str) -> None:
        done = self.answers.stat().st_size
        self.send(command)
        wait_for(command, lambda: self.answers.stat().st_size > done, 120, interval=0.2)

    def use(self, resource: str, amount: int, command: str | None = None) -> None:
        """Notes a new level of use, once the command has brought it about."""
        began = time.time()
        if command:
            self.tell(command)
        self.uses[resource] = amount
        self.record("use", pod=self.name, resource=resource, amount=amount, began=began)

    def hold(self, mib: int) -> None:
        self.use("memory", mib * MIB, f"anon {mib}")

    def leave_memory(self, mib: int, signal: str = "memory.available") -> None:
        """Grows or shrinks, in one step, so that about this much is available."""
        excess = agent_status()["signals"][signal]["available"] // MIB - mib
        self.hold(max(0, self.uses.get("memory", 0) // MIB + excess))

    def allocate(self, path: str, mib: int) -> None:
        """Makes a file in the emptyDir or the writable layer. A size of zero deletes it."""
        self.files[path] = mib * MIB
        in_volume = path.startswith("/scratch/")
        sizes = (n for file, n in self.files.items() if file.startswith("/scratch/") == in_volume)
        command = f"{'allocate' if mib else 'remove'} {path} {mib}"
        self.use("empty-dir" if in_volume else "writable-layer", sum(sizes), command)

    def create_files(self, count: int) -> None:
        total = self.uses.get("empty-dir-inodes", 0) + count
        self.use("empty-dir-inodes", total, f"files /scratch/files {count}")

    def fork(self, children: int) -> None:
        self.use("pids", children + 1, f"processes {children}")

    def start_threads(self, count: int) -> None:
        self.use("threads", count, f"threads {count}")
