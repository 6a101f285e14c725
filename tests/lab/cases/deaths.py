"""Deaths by the kubelet's hand, and what they leave for `why`."""

import shutil
import time

from guest import daemons, stock, workload
from guest.lab import Lab
from guest.machine import Machine
from guest.system import MIB, wait_for
from guest.web import agent_status

MACHINE = Machine()
CONFIG = """
evictionHard: {memory.available: 300Mi}
evictionSoft: {memory.available: 550Mi}
evictionSoftGracePeriod: {memory.available: 20s}
evictionMaxPodGracePeriod: 5
"""


def turn_away(lab: Lab, name: str, requests: dict[str, str] | None) -> None:
    lab.create(workload.manifest(name, {"requests": requests}, {}, {}))
    wait_for(name, lambda: lab.cluster.phases.get(("default", name)) == "Failed", 120)


def innocent_victim(lab: Lab) -> None:
    """A job grows within its request and survives. A level pod that is over its request goes."""
    directory = f"/run/recording-{lab.starts}"
    lab.start(CONFIG, agent=[*daemons.ASK_KUBELET, f"--record={directory}"])
    stock.scrape_into(lab.case)
    lab.pod("cart", requests={"memory": "20Mi"}, owner=("StatefulSet", "cart")).hold(110)
    lab.pod("web", requests={"memory": "20Mi"}).hold(30)
    files = lab.pod("files", empty_dir={"sizeLimit": "8Mi"})
    etl = lab.pod("etl", requests={"memory": "900Mi"}, owner=("Job", "etl"))
    files.allocate("/scratch/file", 12)
    lab.wait_victims(1)
    turn_away(lab, "too-large", {"memory": "8Gi"})
    lab.settle(5)
    room = agent_status()["signals"]["memory.available"]["available"] // MIB - 510
    for step in range(1, 13):
        etl.hold(room * step // 12)
        time.sleep(8)
    lab.wait_condition("MemoryPressure", True)
    turn_away(lab, "late", None)
    lab.wait_victims(2)
    lab.wait_relief("MemoryPressure")
    lab.wait_death("cart")
    lab.wait_passes(1)
    lab.keep_remains()
    # The recorder writes every five seconds, and the death must be on the disk.
    time.sleep(10)
    shutil.copytree(directory, lab.case.folder / "recording")
    lab.clear()


def deaths_v2(lab: Lab) -> None:
    innocent_victim(lab)


CASES = [deaths_v2]
