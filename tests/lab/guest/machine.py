"""The node that a guest is made into."""

from dataclasses import dataclass
from typing import Literal

NEWEST_KUBELET = "1.34.3"
DOCKERSHIM_KUBELET = "1.23.6"
# On the guest's kernel command line, and on no other.
BOOT_MARK = "evictcast.lab"


@dataclass(frozen=True)
class Disk:
    mount: str
    mib: int
    kind: Literal["ext4", "xfs", "swap"] = "ext4"


@dataclass(frozen=True)
class Machine:
    kubelet: str = NEWEST_KUBELET
    runtime: Literal["containerd", "docker"] = "containerd"
    runtime_root: str = "/var/lib/containerd"
    cgroup: Literal[1, 2] = 2
    driver: Literal["systemd", "cgroupfs"] = "systemd"
    # Without one the kubelet runs alone, and there are no pods.
    api_server: bool = True
    memory_mib: int = 1664
    disks: tuple[Disk, ...] = ()
    # A directory to bind-mount on the kubelet's root-dir.
    root_dir_from: str | None = None
    # Host files, relative to the repository, that appear under /lab/in/files by their names.
    files: tuple[str, ...] = ()
