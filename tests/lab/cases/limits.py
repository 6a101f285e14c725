"""The deaths that no node threshold covers: a pod's own limits, the OOM killer and thrashing."""

import re
import time
from pathlib import Path

from guest.lab import Lab
from guest.machine import Machine
from guest.system import MIB, counters
from guest.workload import Workload

MACHINE = Machine()
NO_MEMORY_THRESHOLD = "evictionHard: {nodefs.available: 1%}\n"
LIMIT_MIB = 200
LEAK_SECONDS = 720


def node_stall() -> float:
    """The node's own figure, which a single pod can raise."""
    return float(re.findall(r"full avg10=(\S+)", Path("/proc/pressure/memory").read_text())[0])


def reread(lab: Lab, cache: Workload) -> None:
    """The file is larger than the pod's limit, so the pod reclaims against that limit."""
    cache.tell("read /scratch/file 4")
    lab.record("reread", node_stall=node_stall())


def own_limits(lab: Lab) -> None:
    """Two pods leak into their limits, and two sit at theirs. Volumes have the default period."""
    lab.start("evictionHard: {memory.available: 100Mi}\nvolumeStatsAggPeriod: 1m\n")
    heap = lab.pod("heap", limits={"memory": f"{LIMIT_MIB}Mi"})
    files = lab.pod("files", empty_dir={"sizeLimit": f"{LIMIT_MIB}Mi"})
    cache = lab.pod("cache", limits={"memory": "48Mi"})
    lab.pod("level", limits={"memory": "100Mi"}).hold(89)
    cache.tell("write /scratch/file 96")
    lab.settle()
    lab.record("leak")
    began = time.time()
    while (share := (time.time() - began) / LEAK_SECONDS) < 1.3 and not lab.case.victims:
        mib = round(10 + (LIMIT_MIB - 10) * share)
        if files.files.get("/scratch/file", 0) <= LIMIT_MIB * MIB:
            files.allocate("/scratch/file", mib)
        if mib < LIMIT_MIB - 3:
            heap.hold(mib)
        elif heap.uses["memory"]:
            heap.send(f"anon {LIMIT_MIB + 5}")
            heap.use("memory", 0)
        if mib % 16 == 0:
            reread(lab, cache)
        time.sleep(3)
    lab.wait_victims(1)
    lab.wait_death("files")
    lab.wait_death("heap")
    lab.keep_remains()
    lab.clear()


def oom_kills(lab: Lab, config: str = "singleProcessOOMKill: true\n") -> None:
    """A child at its container's limit, a container that keeps dying, and the pods' cgroup."""
    lab.start(f"{NO_MEMORY_THRESHOLD}kubeReserved: {{memory: 1300Mi}}\n{config}")
    parent = lab.pod("parent", limits={"memory": "48Mi"})
    looping = lab.pod("looping", limits={"memory": "48Mi"}, restart_policy="Always")
    greedy = lab.pod("greedy")
    lab.settle(2)
    parent.tell("child 100")
    lab.wait_death("parent")
    greedy.send("anon 600")
    lab.wait_death("greedy")
    # A restarted container reads its orders again, and so dies again.
    looping.send("anon 100")
    lab.wait_death("looping")
    lab.wait_passes(3)
    lab.keep_remains()
    lab.clear()


def node_oom(lab: Lab) -> None:
    """The pod has a limit, so its status alone cannot say whose memory ran out."""
    lab.start(NO_MEMORY_THRESHOLD)
    hog = lab.pod("hog", requests={"memory": "10Mi"}, limits={"memory": "3Gi"})
    lab.settle(2)
    hog.send("anon 2500")
    lab.wait_death("hog", 500)
    lab.wait_passes(2)
    lab.keep_remains()
    lab.clear()


def thrashing(lab: Lab) -> None:
    """A slow leak squeezes out the page cache, and with it the daemons' own code."""
    lab.start(NO_MEMORY_THRESHOLD)
    hog = lab.pod("hog")
    lab.settle(2)
    held = counters("/proc/meminfo")["MemAvailable"] // 1024 - 260
    hog.hold(held)
    lab.record("squeeze")
    kills, began = counters("/proc/vmstat")["oom_kill"], time.time()
    while counters("/proc/vmstat")["oom_kill"] == kills and (spent := time.time() - began) < 420:
        hog.send(f"anon {held + round(spent)}")
        left = counters("/proc/meminfo")["MemAvailable"] * 1024 // MIB
        lab.record("squeezed", mem_available_mib=left, node_stall=node_stall())
        time.sleep(5)
    lab.record("relief", kills=counters("/proc/vmstat")["oom_kill"] - kills)
    hog.send("anon 0")
    hog.use("memory", 0)
    lab.wait_passes(3)


CASES = [own_limits, oom_kills, node_oom, thrashing]
