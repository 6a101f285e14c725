"""A real kubelet, asked through the API server as from a laptop."""

import subprocess

from guest import daemons
from guest.lab import Lab
from guest.machine import Disk, Machine
from guest.system import write
from guest.web import agent_status

DATA = "/mnt/data"
MACHINE = Machine(disks=(Disk(DATA, 500),), runtime_root=f"{DATA}/containerd")
LOGIN = ["--kubeconfig=/etc/kubernetes/kubelet.conf", "--request-timeout=90s"]

CONFIG = """
evictionHard:
  memory.available: 500Mi
  nodefs.available: 10%
  nodefs.inodesFree: 5%
"""


def proxy(lab: Lab) -> None:
    """The largest pod is within its request, and the runtime's disk has no threshold."""
    lab.start(CONFIG)
    lab.pod("within-request", requests={"memory": "200Mi"}).hold(120)
    lab.pod("over-request", requests={"memory": "20Mi"}).hold(80)
    critical = lab.pod("critical", priority="system-node-critical")
    critical.leave_memory(640)
    lab.settle()
    lab.evictcast("nodes", "nodes", *LOGIN)
    lab.record("agent-status", status=agent_status())
    lab.evictcast("local-pods", "pods", "--growth-window=0", *daemons.ASK_KUBELET)
    lab.evictcast("pods", "pods", "default/over-request", "--growth-window=0", *LOGIN)
    command = ["evictcast", "simulate", "--from-node=lab", *LOGIN]
    write("/tmp/node.yaml", subprocess.check_output(command, text=True))
    lab.evictcast("simulated", "simulate", "/tmp/node.yaml")
    # The critical pod holds the pressure, so that it outlasts the victims and a pass of ours.
    critical.leave_memory(260)
    lab.wait_victims(2)
    lab.wait_passes(3)
    critical.hold(0)
    lab.wait_relief("MemoryPressure")


CASES = [proxy]
