"""`evictcast drill` for real, and then the agent's survival.

The lab measures the node itself, and does not take the drill's word.
"""

import json
import os
import signal
import subprocess
import time
from glob import glob
from pathlib import Path
from typing import Any

from cases.survival import DATA, survival, survival_memory
from guest.lab import Lab
from guest.machine import Disk, Machine
from guest.system import MIB, counters, tasks, wait_for, write

MACHINE = Machine(
    api_server=False, memory_mib=640, disks=(Disk(DATA, 400),), runtime_root=f"{DATA}/containerd"
)

CONFIG = """
evictionHard:
  memory.available: 350Mi
  nodefs.available: 40%
  nodefs.inodesFree: 62%
  imagefs.available: 40%
  imagefs.inodesFree: 50%
  pid.available: 60%
"""
# How each signal is drilled: so that the ramp takes a few seconds.
RATES = {
    "memory.available": "40Mi",
    "nodefs.available": "100Mi",
    "nodefs.inodesFree": "2000",
    "imagefs.available": "50Mi",
    "imagefs.inodesFree": "1000",
    "pid.available": "400",
}


def holders() -> list[int]:
    found = []
    for path in glob("/proc/[0-9]*/cmdline"):
        try:
            if Path(path).read_bytes() == b"evictcast\0drill-holder\0":
                found.append(int(path.split("/")[2]))
        except OSError:
            pass
    return found


def cgroups() -> list[str]:
    return glob("/sys/fs/cgroup/evictcast*") + glob("/sys/fs/cgroup/*/evictcast*")


def used(name: str) -> int:
    """What the node uses of a signal's resource, by other means than evictcast's."""
    if name == "memory.available":
        return counters("/proc/meminfo")["AnonPages"] * 1024
    if name == "pid.available":
        return tasks()
    disk = os.statvfs("/" if name.startswith("nodefs") else DATA)
    if name.endswith("inodesFree"):
        return disk.f_files - disk.f_ffree
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize


class Drill:
    """One run, which is started and then brought to its hold."""

    def __init__(self, lab: Lab, label: str, name: str, *flags: str, user: int = 0) -> None:
        self.lab, self.label, self.name = lab, label, name
        self.facts: dict[str, Any] = {"signal": name, "began": time.time(), "before": used(name)}
        command = ["evictcast", "drill", name, "--yes", "-o", "json", "--rate", RATES[name], *flags]
        # Few open files, so that inodes take several holders.
        self.process = subprocess.Popen(
            ["prlimit", "--nofile=1500", "choom", "-n", "0", "--", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            user=user,
        )
        assert self.process.stderr
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if " hold: " in line:
                break
        self.facts["during"] = used(name)
        self.facts["holders"] = [
            {file: Path(f"/proc/{pid}/{file}").read_text() for file in ("oom_score_adj", "cgroup")}
            for pid in holders()
        ]
        limits = ("memory.max", "memory.limit_in_bytes", "pids.max")
        files = (Path(group, file) for group in cgroups() for file in limits)
        self.facts["limits"] = {file.name: file.read_text() for file in files if file.exists()}

    def finish(self, **facts: Any) -> None:
        output, log = self.process.communicate()
        wait_for("the holders to go", lambda: not holders(), 30)
        time.sleep(2)
        self.lab.record(
            "drill",
            label=self.label,
            code=self.process.returncode,
            output=json.loads(output) if output else None,
            log=self.log + log,
            after=used(self.name),
            cgroups_left=cgroups(),
            **self.facts,
            **facts,
        )


def start(lab: Lab, config: str = CONFIG) -> None:
    write("/proc/sys/kernel/pid_max", "2500")
    lab.start(config)
    lab.settle(1)


def stop_short(lab: Lab, names: list[str]) -> None:
    for name in names:
        Drill(lab, "short", name, "--headroom=4%", "--hold=11s").finish()
        if name.startswith("imagefs"):
            continue
        drill = Drill(lab, "killed", name, "--headroom=10%")
        drill.process.kill()
        drill.finish()


def drill_v2(lab: Lab) -> None:
    start(lab)
    stop_short(lab, list(RATES))

    for name in ("nodefs.inodesFree", "memory.available"):
        drill = Drill(lab, "all killed", name, "--headroom=10%")
        drill.process.send_signal(signal.SIGSTOP)
        for pid in holders():
            os.kill(pid, signal.SIGKILL)
        drill.process.kill()
        drill.finish()

    drill = Drill(lab, "paused", "pid.available", "--headroom=10%")
    drill.process.send_signal(signal.SIGSTOP)
    wait_for("the lease to run out", lambda: not holders(), 60, interval=2)
    drill.process.send_signal(signal.SIGCONT)
    drill.finish()

    drill = Drill(lab, "interrupted", "pid.available", "--headroom=10%")
    drill.process.terminate()
    drill.finish()
    Drill(lab, "deadline", "nodefs.available", "--headroom=10%", "--deadline=12s").finish()
    Drill(lab, "unprivileged", "pid.available", "--headroom=10%", "--hold=2s", user=1).finish()

    drill = Drill(lab, "gave way", "nodefs.available", "--headroom=8%", "--hold=12s")
    with open("/other", "wb") as other:
        os.unlink(other.name)
        for step in range(1, 5):
            os.posix_fallocate(other.fileno(), 0, step * 50 * MIB)
            time.sleep(1.5)
        with_other = used("nodefs.available")
    drill.finish(with_other=with_other, other=200 * MIB)


def drill_crossing(lab: Lab) -> None:
    """Told to cross, it makes the kubelet report pressure."""
    start(lab)
    Drill(lab, "crossed", "memory.available", "--cross=20Mi", "--hold=25s").finish()
    lab.wait_passes(4)


CASES = [drill_v2, drill_crossing, survival, survival_memory]
