"""Memory on cgroup v2: soft and hard thresholds, the pods' cgroup, and swap."""

import time
from glob import glob
from pathlib import Path

from guest.lab import Lab
from guest.machine import Disk, Machine
from guest.system import MIB, counters, sh

MACHINE = Machine(disks=(Disk("", 1024, "swap"),))

SOFT_AND_HARD = """
evictionHard: {memory.available: 500Mi}
evictionSoft: {memory.available: 600Mi}
evictionSoftGracePeriod: {memory.available: 45s}
evictionMinimumReclaim: {memory.available: 70Mi}
evictionMaxPodGracePeriod: 5
"""


def soft_then_hard(lab: Lab) -> None:
    lab.start(SOFT_AND_HARD)
    critical = lab.pod("critical", priority="system-node-critical")
    held = {
        lab.pod("best-effort"): 55,
        lab.pod("over-request", requests={"memory": "10Mi"}): 75,
        lab.pod("high-priority", requests={"memory": "10Mi"}, priority=1000): 90,
        lab.pod("within-request", requests={"memory": "100Mi"}, priority=-10): 25,
        lab.pod("guaranteed", limits={"memory": "128Mi", "cpu": "500m"}): 15,
    }
    for pod, mib in held.items():
        pod.hold(mib)
    lab.settle()

    # Below the soft threshold for less than its grace period: a condition, and no victim.
    critical.leave_memory(560)
    time.sleep(20)
    critical.leave_memory(650)
    lab.wait_relief("MemoryPressure")

    # The first victim clears the threshold, and the minimum reclaim takes a second.
    critical.leave_memory(555)
    lab.wait_victims(2)
    lab.wait_relief("MemoryPressure")

    # Below the hard threshold by more than all the pods hold. The critical one is spared.
    critical.leave_memory(360)
    lab.wait_victims(5)
    lab.wait_passes(2)
    critical.hold(0)
    lab.wait_relief("MemoryPressure")
    lab.clear()


def memory_v2(lab: Lab) -> None:
    soft_then_hard(lab)


def allocatable(lab: Lab) -> None:
    """The pods' cgroup runs short while the node has plenty. Page cache that is in use counts."""
    lab.start("evictionHard: {memory.available: 150Mi}\nkubeReserved: {memory: 1200Mi}\n")
    cache = lab.pod("cache", requests={"memory": "20Mi"})
    anon = lab.pod("anon", requests={"memory": "170Mi"})
    cache.tell("write /scratch/file 110")
    cache.use("active-cache", 110 * MIB, "read /scratch/file 3")
    anon.hold(100)
    lab.settle()
    anon.leave_memory(110, "allocatableMemory.available")
    lab.wait_victims(1)
    lab.wait_relief("MemoryPressure")
    lab.clear()


def swap(lab: Lab) -> None:
    """What is swapped out counts against neither the node nor its pod, which changes the victim."""
    sh("swapon", "/dev/vdc")
    lab.start(
        "evictionHard: {memory.available: 600Mi}\n"
        "failSwapOn: false\n"
        "memorySwap: {swapBehavior: LimitedSwap}\n"
    )
    swapped = lab.pod("swapped", requests={"memory": "200Mi"})
    resident = lab.pod("resident", requests={"memory": "40Mi"})
    critical = lab.pod("critical", priority="system-node-critical")
    swapped.hold(300)
    resident.hold(110)
    (group,) = glob(f"/sys/fs/cgroup/kubepods.slice/*/*{swapped.uid.replace('-', '_')}.slice")
    Path(group, "memory.reclaim").write_text("80M")
    swapped.use("memory", counters(f"{group}/memory.stat")["anon"])
    lab.record("swapped", bytes=int(Path(group, "memory.swap.current").read_text()))
    lab.settle()
    critical.leave_memory(550)
    lab.wait_victims(1)
    lab.wait_relief("MemoryPressure")


CASES = [memory_v2, allocatable, swap]
