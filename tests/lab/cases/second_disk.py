"""containerd's data on a second disk: unwatched, and then with the doctor's fix."""

import os
import re
import textwrap

from guest import daemons
from guest.lab import ROOT_DIR, Lab
from guest.machine import Disk, Machine
from guest.system import MIB, mib_above, sh

DATA = "/mnt/data"
MACHINE = Machine(disks=(Disk(DATA, 500),), runtime_root=f"{DATA}/containerd")

NODEFS_ONLY = """
evictionHard:
  memory.available: 100Mi
  nodefs.available: 10%
  nodefs.inodesFree: 5%
"""


def fill_unwatched_disk(lab: Lab) -> None:
    lab.import_image("/opt/images/unused.tar")
    layer, volume = lab.pod("layer-writer"), lab.pod("volume-writer")
    volume.allocate("/scratch/file", 500)
    layer.allocate("/first", 70)
    lab.settle(2)
    with open(f"{ROOT_DIR}/deleted", "wb") as deleted:
        os.posix_fallocate(deleted.fileno(), 0, 60 * MIB)
        os.unlink(deleted.name)
        endpoint = daemons.runtime_endpoint(lab.machine)
        lab.evictcast(
            "usage", "doctor", "--usage", "--runtime-endpoint", endpoint, *daemons.ASK_KUBELET
        )
        lab.record("df", output=sh("df", "-B1", "--output=target,used,iused", ROOT_DIR, DATA))
    layer.allocate("/second", mib_above(DATA, 2))
    lab.wait_passes(3)


def start_with_doctors_fix(lab: Lab) -> None:
    """Pastes what `doctor` says about the last case's kubelet, and restarts it."""
    (finding,) = (
        finding
        for finding in lab.outputs["usage"]["findings"]
        if finding["id"] == "imagefs-unwatched"
    )
    advice = finding["fix"].split("Then restart")[0]
    pasted = textwrap.dedent("".join(re.findall(r"^  .*\n", advice, re.MULTILINE)))
    lab.record("fix", advice=finding["fix"], pasted=pasted)
    # A kubelet that starts under pressure may reject its own pods before it can evict one.
    layer = lab.workloads["layer-writer"]
    layer.allocate("/second", 0)
    if pasted.startswith("--"):
        lab.start("", pasted.split())
    else:
        lab.start(pasted)
    lab.settle(2)
    layer.allocate("/second", mib_above(DATA, 2))
    lab.wait_victims(1)
    lab.wait_relief("DiskPressure")
    lab.evictcast("doctor", "doctor", *daemons.ASK_KUBELET)
    lab.clear()


def containerd_unwatched(lab: Lab) -> None:
    lab.start(NODEFS_ONLY)
    fill_unwatched_disk(lab)


def containerd_fixed(lab: Lab) -> None:
    start_with_doctors_fix(lab)


CASES = [containerd_unwatched, containerd_fixed]
