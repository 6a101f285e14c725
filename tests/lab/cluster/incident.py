"""A leak or a filling disk on the first node, beside a service that must stay up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cluster import service
from cluster.lab import ClusterLab
from cluster.service import NAMESPACE, Client
from guest.node import IMAGES
from guest.system import wait_for

LEAK = "a leak"
DISK = "a filling disk"
# The culprit takes the node's headroom in about this many seconds.
BUILD_UP = 420
STEP = 5


@dataclass
class Incident:
    lab: ClusterLab
    client: Client
    began: float

    def events(self, reason: str, words: str = "") -> list[str]:
        """The names of the pods that have had such an Event, with these words in it."""
        found = self.lab.get(f"events -n {NAMESPACE} --field-selector reason={reason}")["items"]
        return sorted({it["involvedObject"]["name"] for it in found if words in it["message"]})

    def seconds(self) -> int:
        return round(time.time() - self.began)

    def harm(self) -> str:
        client = self.client
        evicted = self.events("Evicted", "was low on resource")
        rejected = len(self.events("Evicted")) - len(evicted)
        return (
            f"the kubelet evicted {evicted or 'nothing'} and turned {rejected} pods away, "
            "the budget was broken for "
            f"{client.seconds_with_no_replica:.0f} s, and {client.failures} of {client.calls} "
            "requests failed"
        )

    def is_harmless(self) -> bool:
        return not self.events("Evicted") and self.client.failures == 0 < self.client.calls


def culprit(lab: ClusterLab, load: str) -> Any:
    node = lab.nodes[0]
    signal = "memory.available" if load == LEAK else "nodefs.available"
    figures = lab.plugin(f"status --node {node.name}")["signals"][signal]
    # The threshold on images is the higher one on this disk.
    level = 300 << 20 if load == LEAK else figures["capacity"] * 15 // 100
    step = (figures["available"] - level) * STEP // BUILD_UP
    grow = f"head -c {step} /dev/zero >/data/$n"
    # It keeps to the clock, however slow the node is.
    script = f"""trap exit TERM; n=0; began=$(date +%s)
        while true; do
          due=$((($(date +%s) - began) / {STEP}))
          if [ $n -le $due ]; then n=$((n + 1)); {grow}; else sleep 2; fi
        done"""
    container = {
        "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    volume = {"name": "data", "emptyDir": {"medium": "Memory"} if load == LEAK else {}}
    return service.deployment("checkout", node, 1, container, volumes=[volume])


@contextmanager
def incident(lab: ClusterLab, load: str) -> Iterator[Incident]:
    first, second = lab.nodes
    schedulable = f"kubectl get node {first.name} -o jsonpath={{.spec.taints}}"
    wait_for("the first node", lambda: not lab.run(schedulable), 600, 5)
    lab.run(f"kubectl create namespace {NAMESPACE}")
    lab.run(f"kubectl cordon {second.name}")
    client = Client(lab)
    try:
        service.add_ledger(lab, first)
        service.start(lab, culprit(lab, load))
        lab.run(f"kubectl uncordon {second.name}")
        yield Incident(lab, client, time.time())
    finally:
        client.stop()
        lab.run(f"kubectl delete namespace {NAMESPACE}; kubectl uncordon {second.name}")
        lab.run(f"kubectl evictcast relieve {first.name} --undo")
        if load == DISK:
            # Under disk pressure the kubelet deletes the images that are not in use.
            for archive in IMAGES[:2]:
                first.run(f"ctr -n k8s.io images import {archive}")
