"""The last kubelet that drives Docker itself, with Docker's data-root on a second disk."""

from cases.second_disk import DATA, fill_unwatched_disk, start_with_doctors_fix
from guest.lab import Lab
from guest.machine import DOCKERSHIM_KUBELET, Disk, Machine

MACHINE = Machine(
    kubelet=DOCKERSHIM_KUBELET,
    runtime="docker",
    runtime_root=f"{DATA}/docker",
    disks=(Disk(DATA, 500),),
)


def docker_unwatched(lab: Lab) -> None:
    hard = "memory.available<100Mi,nodefs.available<10%,nodefs.inodesFree<5%"
    lab.start("", [f"--eviction-hard={hard}"])
    fill_unwatched_disk(lab)


def docker_fixed(lab: Lab) -> None:
    start_with_doctors_fix(lab)


def docker_memory(lab: Lab) -> None:
    """This kubelet takes the node's use from /proc/meminfo, not from the root cgroup."""
    lab.start("evictionHard: {memory.available: 30%}\n")
    critical = lab.pod("critical", priority="system-node-critical")
    held = {lab.pod("best-effort"): 40, lab.pod("over-request", requests={"memory": "50Mi"}): 140}
    for pod, mib in held.items():
        pod.hold(mib)
    lab.settle()
    critical.leave_memory(430)
    lab.wait_victims(1)
    lab.wait_relief("MemoryPressure")


CASES = [docker_unwatched, docker_fixed, docker_memory]
