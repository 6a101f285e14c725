"""One guest, as the host sees it."""

import json
import shutil
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from cluster import network
from cluster.control_plane import ControlPlane
from cluster.programs import Programs
from guest.addresses import COMMAND_PORT, NodeAddress
from guest.machine import Machine
from host.boot import LAB, qemu_command

DIRECT = build_opener(ProxyHandler({}))


class Node:
    def __init__(self, address: NodeAddress, programs: Programs) -> None:
        self.address = address
        self.name = address.name
        self.programs = programs
        self.folder = programs.home / address.name
        # The guest has this as /lab/in.
        self.given = self.folder / "share/in"

    def boot(self, work: Path, machine: Machine, plane: ControlPlane, image: Path) -> None:
        shutil.copytree(LAB / "guest", self.given / "guest")
        (self.folder / "share/logs").mkdir()
        (self.given / "order.json").write_text(json.dumps({"node": self.address.number}))
        shutil.copy(image, self.given / "image.tar")
        settings = self.given / "kubernetes"
        (settings / "pki").mkdir(parents=True)
        shutil.copy(self.programs.home / "ca.crt", settings / "pki")
        plane.write_kubeconfig(settings / "kubelet.conf", self.name, "pki/ca.crt")
        command = qemu_command(work, self.folder, machine, network.qemu_flags(self.address))
        self.programs.start(self.name, command)

    def run(self, script: str) -> str:
        """Runs lines of shell in the guest, as root."""
        url = f"http://{self.address.ip}:{COMMAND_PORT}"
        try:
            with DIRECT.open(url, script.encode(), timeout=600) as answer:
                return str(answer.read().decode())
        except HTTPError as error:
            raise OSError(f"{self.name}: {script}: {error.read().decode()}") from error
