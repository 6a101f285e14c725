"""An old node: the last kubelet that drives Docker itself, on cgroup v1.

Docker's data-root is on a second disk, and the root-dir is bind-mounted from a third, of XFS.
"""

from cases import drill
from cases.memory import soft_then_hard
from cases.pids import pids
from cases.root_dir import nodefs_xfs, stuck_pods
from cases.second_disk import DATA, fill_unwatched_disk, start_with_doctors_fix
from guest.lab import Lab
from guest.machine import DOCKERSHIM_KUBELET, Disk, Machine

MACHINE = Machine(
    kubelet=DOCKERSHIM_KUBELET,
    runtime="docker",
    runtime_root=f"{DATA}/docker",
    cgroup=1,
    # The systemd driver would put each container under systemd's default task limit.
    driver="cgroupfs",
    disks=(Disk(DATA, 500), Disk("/mnt/xfs", 800, "xfs"), Disk("/mnt/frozen", 32)),
    root_dir_from="/mnt/xfs/kubelet",
)


def docker_unwatched(lab: Lab) -> None:
    hard = "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%"
    lab.start("", [f"--eviction-hard={hard}"])
    fill_unwatched_disk(lab)


def docker_fixed(lab: Lab) -> None:
    start_with_doctors_fix(lab)


def memory_v1(lab: Lab) -> None:
    soft_then_hard(lab)


def drill_v1(lab: Lab) -> None:
    drill.start(lab, "evictionHard: {memory.available: 550Mi, pid.available: 60%}\n")
    drill.stop_short(lab, ["memory.available", "pid.available"])


# memory_v1 comes first, because what the others leave in memory takes the node under its threshold.
CASES = [memory_v1, docker_unwatched, docker_fixed, stuck_pods, nodefs_xfs, pids, drill_v1]
