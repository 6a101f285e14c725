"""The short case that CI runs."""

from guest.lab import ROOT_DIR, Lab
from guest.machine import Machine
from guest.system import mib_above

MACHINE = Machine()


def nodefs_ext4(lab: Lab) -> None:
    """A critical pod holds the pressure, so that it outlasts the victim and a pass of ours."""
    lab.start(
        "evictionHard: {nodefs.available: 30%}\n", agent=[f"--kubelet-version={MACHINE.kubelet}"]
    )
    critical = lab.pod("critical", priority="system-node-critical")
    bystander = lab.pod("bystander")
    bystander.allocate("/scratch/file", 20)
    lab.settle()
    critical.allocate("/scratch/file", mib_above(ROOT_DIR, 20))
    lab.wait_victims(1)
    lab.wait_passes(3)
    critical.allocate("/scratch/file", 0)
    lab.wait_relief("DiskPressure")


CASES = [nodefs_ext4]
