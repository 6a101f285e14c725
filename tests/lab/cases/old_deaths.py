"""The same deaths under the last kubelet that drives Docker itself, on cgroup v1."""

from cases.deaths import innocent_victim
from cases.limits import oom_kills
from guest.lab import Lab
from guest.machine import DOCKERSHIM_KUBELET, Machine

MACHINE = Machine(
    kubelet=DOCKERSHIM_KUBELET,
    runtime="docker",
    runtime_root="/var/lib/docker",
    cgroup=1,
    driver="cgroupfs",
)


def deaths_v1(lab: Lab) -> None:
    innocent_victim(lab)


def oom_kills_v1(lab: Lab) -> None:
    oom_kills(lab, "")


CASES = [deaths_v1, oom_kills_v1]
