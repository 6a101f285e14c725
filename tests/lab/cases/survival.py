"""The agent under the pressure that it reports. The recorder goes on asking it once a second."""

import ctypes
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guest.daemons import Process, log_of, spawn
from guest.lab import Lab
from guest.system import MIB, counters, sh, wait_for, write
from guest.web import AGENT, request
from guest.workload import Workload

DATA = "/mnt/data"
HOLD_SECONDS = 22

# Both run out before the signal does. The kernel hands out no PID below 300 a second time, and its
# own memory, about 100 MiB here, counts as available.
CONFIG = """
evictionHard:
  memory.available: 150Mi
  nodefs.available: 10%
  imagefs.available: 15%
  pid.available: 20%
"""


def endure(lab: Lab, ordeal: str, **proof: object) -> None:
    began = time.time()
    time.sleep(HOLD_SECONDS)
    scrape = request(AGENT, "/metrics").read().decode()
    series = sum(line.startswith("evictcast_") for line in scrape.splitlines())
    lab.record("ordeal", name=ordeal, began=began, series=series, **proof)


@contextmanager
def hog() -> Iterator[tuple[Workload, Process]]:
    """A process outside any pod, which the kubelet cannot evict."""
    orders = Workload("hog", lambda *_, **__: None)
    # In a unit of its own, since systemd stops a unit in which the OOM killer has struck.
    command = ["choom", "-n", "1000", "--", "load", str(orders.commands)]
    process = spawn(f"hog-{time.time_ns()}", command, log_of("hog"))
    orders.tell("anon 0")
    try:
        yield orders, process
    finally:
        process.kill()
        process.wait()


def fill_disk(lab: Lab) -> None:
    with open("/ballast", "wb", buffering=0) as ballast:
        os.unlink(ballast.name)
        size = 0
        for step in (16 * MIB, MIB, 4096):
            with suppress(OSError):
                while True:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
        endure(lab, "disk", available=os.statvfs("/").f_bavail)


def fill_pid_table(lab: Lab) -> None:
    limit = Path("/proc/sys/kernel/pid_max")
    before = limit.read_text()
    with hog() as (orders, _):
        write(limit, "1500")
        try:
            orders.tell("threads 1500")
            try:
                subprocess.run(["true"], check=True)
                fork = "worked"
            except BlockingIOError:
                fork = "failed"
            endure(lab, "pids", fork=fork)
        finally:
            write(limit, before)


def hang_mount(lab: Lab) -> None:
    """Covers the runtime's disk with a FUSE mount whose server never answers."""
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mount(b"hung", DATA.encode(), b"fuse", 0, options.encode()):
            raise OSError(ctypes.get_errno(), "cannot mount")
        endure(lab, "mount")
    sh("umount", "--lazy", "--no-canonicalize", DATA)


def fill_memory(lab: Lab) -> None:
    """Leaves the kernel almost nothing, and then asks for more than there is."""
    with hog() as (orders, process):
        held = 0
        for _ in range(4):
            held += max(0, counters("/proc/meminfo")["MemAvailable"] // 1024 - 15)
            orders.tell(f"anon {held}")
        left = counters("/proc/meminfo")["MemAvailable"] * 1024
        began = time.time()
        endure(lab, "memory", mem_available=left)
        orders.send("anon 4000")
        wait_for("the OOM killer", lambda: process.poll() is not None, 300)
        lab.record("oom", began=began, kills=counters("/proc/vmstat")["oom_kill"])


def survival(lab: Lab) -> None:
    lab.start(CONFIG)
    lab.settle(1)
    fill_disk(lab)
    lab.wait_passes(4)
    hang_mount(lab)
    lab.wait_passes(1)
    fill_pid_table(lab)
    recover(lab)


def survival_memory(lab: Lab) -> None:
    lab.start(CONFIG)
    lab.settle(1)
    fill_memory(lab)
    recover(lab)


def recover(lab: Lab) -> None:
    # This counts no passes, since the kubelet may not have lived through it.
    time.sleep(42)
    assert lab.agent
    lab.record("agent", is_running=lab.agent.poll() is None)
