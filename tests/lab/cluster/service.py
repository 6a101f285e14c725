"""A service with a disruption budget, and a client that keeps calling it."""

import json
import subprocess
import threading
import time
from itertools import count
from typing import Any
from urllib.request import ProxyHandler, build_opener

from cluster.lab import BUSYBOX, ClusterLab
from cluster.node import Node

NAMESPACE = "shop"
DIRECT = build_opener(ProxyHandler({}))
# An emulated node can be slow, and that is no failure of the service.
CALL_TIMEOUT = 20


def deployment(name: str, node: Node, replicas: int, container: Any, **spec: Any) -> Any:
    """Its pods start on this node, and may go to another."""
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node.name]}
    preference = [{"weight": 100, "preference": {"matchExpressions": [here]}}]
    spec["affinity"] = {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}
    }
    spec["containers"] = [{"name": name, "image": BUSYBOX} | container]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
        },
    }


def start(lab: ClusterLab, workload: Any) -> None:
    lab.run("kubectl create -f -", workload)
    name = workload["metadata"]["name"]
    lab.run(f"kubectl rollout status -n {NAMESPACE} --timeout=10m deployment/{name}")


def add_ledger(lab: ClusterLab, node: Node) -> None:
    """Two replicas, of which one must stay up. The kubelet evicts them before any other pod."""
    serve = "mkdir /www; echo ok >/www/index.html; trap exit TERM; httpd -f -p 8080 -h /www & wait"
    container = {
        "command": ["sh", "-c", serve],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 3, "timeoutSeconds": 10},
        "lifecycle": {"preStop": {"sleep": {"seconds": 5}}},
    }
    lab.run("kubectl get priorityclass low || kubectl create priorityclass low --value=-10")
    start(lab, deployment("ledger", node, 2, container, priorityClassName="low"))
    lab.run(f"kubectl expose -n {NAMESPACE} deployment/ledger --port=8080")
    lab.run(f"kubectl create -n {NAMESPACE} pdb ledger --selector=app=ledger --min-available=1")


def answers(address: str) -> bool:
    try:
        DIRECT.open(f"http://{address}:8080/", timeout=CALL_TIMEOUT).close()
    except OSError:
        return False
    return True


class Client:
    """The lab has no kube-proxy, so this follows the Service's ready endpoints itself."""

    def __init__(self, lab: ClusterLab) -> None:
        self.calls = 0
        self.failures = 0
        self.seconds_with_no_replica = 0.0
        self.addresses: list[str] = []
        self.is_stopped = threading.Event()
        path = f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices?watch=1"
        self.watch = subprocess.Popen(
            ["kubectl", "get", "--raw", f"{path}&resourceVersion=0&timeoutSeconds=3600"],
            env=lab.programs.environment,
            stdout=subprocess.PIPE,
        )
        threading.Thread(target=self.follow_endpoints, daemon=True).start()
        self.caller = threading.Thread(target=self.keep_calling, daemon=True)
        self.caller.start()

    def follow_endpoints(self) -> None:
        for line in self.watch.stdout or []:
            endpoints = json.loads(line)["object"].get("endpoints") or []
            self.addresses = [it["addresses"][0] for it in endpoints if it["conditions"]["ready"]]

    def keep_calling(self) -> None:
        while not self.addresses and not self.is_stopped.wait(0.1):
            pass
        for number in count():
            began = time.time()
            if self.is_stopped.wait(0.5):
                return
            addresses = self.addresses
            self.calls += 1
            if not addresses or not answers(addresses[number % len(addresses)]):
                self.failures += 1
                # The kubelet kills a pod before it says so, so the endpoints cannot be trusted.
                if not any(answers(address) for address in addresses):
                    self.seconds_with_no_replica += time.time() - began

    def stop(self) -> None:
        self.is_stopped.set()
        self.caller.join()
        self.watch.kill()
        self.watch.wait()
