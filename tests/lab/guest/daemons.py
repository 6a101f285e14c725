"""Starts the runtime, the control plane, the kubelet and the agent."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from guest.machine import Machine
from guest.system import wait_for, write
from guest.web import CERT, KEY, TOKENS, token

NODE_IP = "192.0.2.10"
IMAGE = "localhost/load:1"
CONTAINERD = "/run/containerd/containerd.sock"
CONFIG_PATH = "/etc/kubernetes/kubelet-config.yaml"
ASK_KUBELET = ["--kubelet-url=https://127.0.0.1:10250", "--kubelet-insecure-tls"]

# A kubelet that lets anyone in is safe only because the guest has no network.
BASE_CONFIG = f"""\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous:
    enabled: true
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow
readOnlyPort: 10255
makeIPTablesUtilChains: false
tlsCertFile: {CERT}
tlsPrivateKeyFile: {KEY}
evictionPressureTransitionPeriod: 25s
"""

Process = subprocess.Popen[str]


def spawn(unit: str, command: list[str], log: Path | None = None) -> Process:
    """Runs a daemon in a cgroup of its own. With no log, its output is a pipe."""
    scope = ["systemd-run", "-q", "--scope", "--collect", f"--unit={unit}"]
    scope += ["-pDelegate=yes", "-pTasksMax=infinity"]
    output = log.open("a") if log else subprocess.PIPE
    return subprocess.Popen(
        scope + command, stdout=output, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def log_of(unit: str) -> Path:
    return Path(f"/lab/logs/{unit}.log")


def start_runtime(machine: Machine) -> Process:
    if machine.runtime == "docker":
        return start_docker(machine)
    # Pods use the host's network, but a node is not Ready without a network configuration.
    return start_containerd(machine, {"type": "loopback"})


def runtime_endpoint(machine: Machine) -> str:
    return f"unix://{'/run/dockershim.sock' if machine.runtime == 'docker' else CONTAINERD}"


def start_containerd(machine: Machine, network_plugin: Any) -> Process:
    config = f"""\
version = 2
root = "{machine.runtime_root}"

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{IMAGE}"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  SystemdCgroup = {json.dumps(machine.driver == "systemd")}
"""
    write("/etc/containerd/config.toml", config)
    network = {"cniVersion": "0.3.1", "name": "lab", "plugins": [network_plugin]}
    write("/etc/cni/net.d/10-lab.conflist", json.dumps(network))
    process = spawn("containerd", ["/usr/bin/containerd"], log_of("containerd"))
    wait_for("containerd", Path(CONTAINERD).exists)
    return process


def start_docker(machine: Machine) -> Process:
    config = {
        "data-root": machine.runtime_root,
        "bridge": "none",
        "iptables": False,
        "storage-driver": "overlay2",
        "exec-opts": [f"native.cgroupdriver={machine.driver}"],
    }
    write("/etc/docker/daemon.json", json.dumps(config))
    process = spawn("docker", ["/usr/sbin/dockerd", "--group=root"], log_of("docker"))
    # The socket is there a moment before it listens.
    wait_for("dockerd", lambda: not subprocess.call(["docker", "ps", "--quiet"]), interval=2)
    return process


def start_control_plane() -> None:
    # etcd lives in memory, so that a full disk cannot stop it.
    etcd = """/opt/k8s/etcd --data-dir=/run/etcd --heartbeat-interval=500 --election-timeout=2500
        --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379"""
    spawn("etcd", etcd.split(), log_of("etcd"))
    server = f"""/opt/k8s/kube-apiserver --etcd-servers=http://127.0.0.1:2379
        --tls-cert-file={CERT} --tls-private-key-file={KEY} --token-auth-file={TOKENS}
        --service-account-key-file={CERT} --service-account-signing-key-file={KEY}
        --service-account-issuer=lab --authorization-mode=AlwaysAllow
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
        --advertise-address={NODE_IP} --endpoint-reconciler-type=none
        --service-cluster-ip-range=10.96.0.0/24 --enable-priority-and-fairness=false
        --watch-cache=false --kubelet-preferred-address-types=InternalIP"""
    # On a busy host its start-up hooks can time out, and then it exits.
    again = ["sh", "-c", 'while :; do "$@"; sleep 1; done', "sh"]
    spawn("kube-apiserver", again + server.split(), log_of("kube-apiserver"))
    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": CERT}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": {"token": token()}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    write("/etc/kubernetes/kubelet.conf", json.dumps(kubeconfig))


def kubelet_command(machine: Machine) -> list[str]:
    command = ["/opt/k8s/kubelet", f"--node-ip={NODE_IP}", "-v=3", f"--config={CONFIG_PATH}"]
    if machine.api_server:
        command.append("--kubeconfig=/etc/kubernetes/kubelet.conf")
    if machine.runtime == "docker":
        return [*command, f"--pod-infra-container-image={IMAGE}"]
    return [*command, f"--container-runtime-endpoint={runtime_endpoint(machine)}"]


def start_agent(unit: str, flags: Sequence[str], log: Path) -> Process:
    # The lab itself is out of the OOM killer's reach, and the agent must not inherit that.
    as_shipped = ["env", Path("/lab/in/allocator.env").read_text().strip()]
    return spawn(unit, ["choom", "-n", "0", "--", *as_shipped, "evictcast", "agent", *flags], log)
