"""Makes the guest a node of the cluster, set up as kubeadm would, and then runs what cases ask."""

import json
import os
import shutil
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from guest import daemons
from guest.addresses import COMMAND_PORT, GATEWAY, NODES, NodeAddress
from guest.machine import Machine
from guest.system import sh, write

IMAGES = ("/opt/images/load.tar", "/opt/images/busybox.tar", "/lab/in/image.tar")
CONFIG_PATH = "/var/lib/kubelet/config.yaml"
# The kernel's own memory, about 100 MiB here, counts as available. So the default threshold on
# memory would never be met.
CONFIG = """\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/pki/ca.crt
cgroupDriver: systemd
makeIPTablesUtilChains: false
staticPodPath: /etc/kubernetes/manifests
evictionPressureTransitionPeriod: 25s
evictionHard:
  memory.available: 300Mi
  nodefs.available: 10%
  nodefs.inodesFree: 5%
  imagefs.available: 15%
  imagefs.inodesFree: 5%
"""


def join_network(node: NodeAddress) -> None:
    sh("hostname", node.name)
    sh("ip", "link", "set", "lo", "up")
    sh("ip", "link", "set", "eth0", "up")
    sh("ip", "address", "add", f"{node.ip}/24", "dev", "eth0")
    sh("ip", "route", "add", "default", "via", GATEWAY)
    for other in NODES:
        if other != node:
            sh("ip", "route", "add", other.pods, "via", other.ip)
    os.makedirs("/opt/cni")
    os.symlink("/usr/lib/cni", "/opt/cni/bin")


def pod_network(node: NodeAddress) -> Any:
    addresses = {"type": "host-local", "subnet": node.pods}
    return {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "ipam": addresses}


def start_kubelet(node: NodeAddress) -> None:
    os.makedirs("/etc/kubernetes/manifests")
    shutil.copytree("/lab/in/kubernetes", "/etc/kubernetes", dirs_exist_ok=True)
    asks_for_certificate = json.dumps(not node.signs_its_own_certificate)
    write(CONFIG_PATH, f"{CONFIG}serverTLSBootstrap: {asks_for_certificate}\n")
    os.chmod(CONFIG_PATH, 0o600)
    command = f"""/opt/k8s/kubelet --config={CONFIG_PATH} --node-ip={node.ip} -v=2
        --kubeconfig=/etc/kubernetes/kubelet.conf"""
    daemons.spawn("kubelet", command.split(), daemons.log_of("kubelet"))


class Commands(BaseHTTPRequestHandler):
    """Anyone may run anything, which is safe only because the network has no way in."""

    def do_POST(self) -> None:
        script = self.rfile.read(int(self.headers["Content-Length"]))
        done = subprocess.run(["sh", "-e"], input=script, capture_output=True, check=False)
        body = done.stdout if done.returncode == 0 else done.stdout + done.stderr
        self.send_response(200 if done.returncode == 0 else 500)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


def run(node: NodeAddress) -> None:
    join_network(node)
    daemons.start_containerd(Machine(), pod_network(node))
    for archive in IMAGES:
        sh("ctr", "-n", "k8s.io", "images", "import", archive)
    start_kubelet(node)
    daemons.spawn("node-exporter", ["prometheus-node-exporter"], daemons.log_of("node-exporter"))
    ThreadingHTTPServer((node.ip, COMMAND_PORT), Commands).serve_forever()
