"""What fills the kubelet's root-dir, and what keeps a pod from leaving it."""

import os
import time

from guest.daemons import ASK_KUBELET
from guest.lab import ROOT_DIR, Lab
from guest.system import inodes_above, mib_above, sh
from guest.web import api

CONFIG = """
evictionHard: {nodefs.available: 20%, nodefs.inodesFree: 40%}
evictionMinimumReclaim: {nodefs.available: 20%}
"""


def nodefs_xfs(lab: Lab) -> None:
    lab.start(CONFIG)
    limited = lab.pod("size-limit", empty_dir={"sizeLimit": "20Mi"})
    large, small = lab.pod("large"), lab.pod("small")
    last = lab.pod("last", priority=1000)
    large.allocate("/scratch/file", 125)
    small.allocate("/scratch/file", 95)

    # Its own limit evicts a pod with no pressure on the node.
    limited.allocate("/scratch/file", 30)
    lab.wait_victims(1)
    lab.settle()

    # The first victim clears the threshold, and the minimum reclaim takes a second.
    last.allocate("/scratch/file", mib_above(ROOT_DIR, 16))
    lab.wait_victims(3)
    lab.wait_relief("DiskPressure")

    last.create_files(inodes_above(ROOT_DIR, 30))
    lab.wait_victims(4)
    lab.wait_relief("DiskPressure")
    lab.clear()


def stuck_pods(lab: Lab) -> None:
    """Three deletions, each held up in another way, and then let go."""
    lab.start("evictionHard: {memory.available: 100Mi}\n")
    frozen = lab.pod("frozen", host_path="/mnt/frozen")
    busy = lab.pod("busy-volume", empty_dir={"medium": "Memory"})
    lab.pod("finalizer")
    finalizer = "/api/v1/namespaces/default/pods/finalizer"
    api(finalizer, {"metadata": {"finalizers": ["example.com/hold"]}}, "PATCH")
    sh("fsfreeze", "--freeze", "/mnt/frozen")
    frozen.send("write /host/file 1")
    volume = os.open(f"{ROOT_DIR}/pods/{busy.uid}/volumes/kubernetes.io~empty-dir/scratch", 0)
    try:
        lab.settle(1)
        for name in ("frozen", "busy-volume", "finalizer"):
            lab.delete(name)
        time.sleep(40)
        lab.evictcast("stuck", "pods", "--terminating", *ASK_KUBELET)
    finally:
        sh("fsfreeze", "--unfreeze", "/mnt/frozen")
        os.close(volume)
        api(finalizer, {"metadata": {"finalizers": None}}, "PATCH")
    lab.clear()
    lab.evictcast("released", "pods", "--terminating", *ASK_KUBELET)
