"""What a case can do with the cluster."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cluster import network
from cluster.control_plane import ControlPlane
from cluster.monitoring import Monitoring
from cluster.node import Node
from cluster.programs import Programs
from guest.addresses import NODES
from guest.machine import Machine
from guest.system import wait_for

BUSYBOX = "busybox:1.37"


class Claim(NamedTuple):
    holds: bool
    # What was claimed, or seen.
    text: str


@dataclass
class Release:
    image: Path
    plugin: Path
    # An older evictcast to compare with.
    before: Path | None

    @staticmethod
    def find(dist: Path, before: Path | None) -> "Release":
        (image,) = dist.resolve().glob("evictcast-*-image-amd64.tar")
        return Release(image, dist.resolve() / "amd64/rootfs/evictcast", before)


class ClusterLab:
    def __init__(self, stack: ExitStack, work: Path, kubelet: str, release: Release) -> None:
        home = work / "runs" / f"cluster-{kubelet}"
        shutil.rmtree(home, ignore_errors=True)
        print(f"Starting the cluster. Its logs are in {home}", file=sys.stderr, flush=True)
        self.release = release
        self.programs = Programs(stack, home)
        self.run, self.attempt, self.get = (
            self.programs.run,
            self.programs.attempt,
            self.programs.get,
        )
        for name in ("evictcast", "kubectl-evictcast"):
            (home / "bin" / name).symlink_to(release.plugin)

        network.create()
        servers = work / f"k8s-{kubelet}/bin"
        self.control_plane = ControlPlane(self.programs, work / "etcd/bin/etcd", servers)
        self.nodes = [Node(address, self.programs) for address in NODES]
        for node in self.nodes:
            node.boot(work, Machine(kubelet=kubelet), self.control_plane, release.image)
        self.monitoring = Monitoring(self.programs)
        wait_for("the nodes", self.are_nodes_ready, 1200, 5)

    def are_nodes_ready(self) -> bool:
        self.run("kubectl get csr --output name | xargs -r kubectl certificate approve")
        for node in self.nodes:
            self.run(f"kubectl wait --for=condition=Ready --timeout=0 node/{node.name}")
            self.run(f"kubectl get --raw /api/v1/nodes/{node.name}/proxy/healthz")
        return True

    def kubelet_version(self) -> str:
        return str(self.get("nodes")["items"][0]["status"]["nodeInfo"]["kubeletVersion"])

    def plugin(self, words: str) -> Any:
        """What a command prints as JSON, whatever its exit code."""
        done = self.attempt(f"kubectl evictcast {words} --output json")
        if not done.stdout:
            raise OSError(f"{words}: {done.stderr}")
        return json.loads(done.stdout)

    def agent_on(self, node: Node) -> Any:
        """The agent's Pod."""
        on_node = f"--field-selector spec.nodeName={node.name}"
        (pod,) = self.get(f"pods --namespace evictcast {on_node}")["items"]
        return pod

    def wait_for_agents(self) -> None:
        """Until each works and is scraped."""
        wait_for("the agents", lambda: self.run("kubectl evictcast doctor --agents"), 600, 5)

    @contextmanager
    def without_agents(self) -> Iterator[None]:
        # No node has this label, so the agents stop.
        patch = """kubectl patch -n evictcast daemonset/evictcast \
            -p '{"spec": {"template": {"spec": {"nodeSelector": {"none": %s}}}}}'"""
        self.run(patch % '"none"')
        try:
            agents = "pods -n evictcast -l app.kubernetes.io/name=evictcast"
            wait_for("the agents to stop", lambda: not self.get(agents)["items"], 300, 2)
            yield
        finally:
            self.run(patch % "null")
            self.run("kubectl rollout status -n evictcast --timeout=10m daemonset/evictcast")

    def add_pod(self, name: str, spec: Any) -> None:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.run("kubectl create -f -", pod)
        self.run(f"kubectl wait --for=condition=Ready --timeout=10m pod/{name}")


def shell_pod(node: Node, script: str, **container: Any) -> Any:
    """The spec of a pod that runs lines of shell."""
    shell = {"name": "shell", "image": BUSYBOX, "command": ["sh", "-c", script]}
    return {
        "nodeSelector": {"kubernetes.io/hostname": node.name},
        "terminationGracePeriodSeconds": 1,
        "containers": [shell | container],
    }
