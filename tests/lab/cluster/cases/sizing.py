import json
import time
from collections.abc import Iterator
from typing import Any

from cluster import service
from cluster.lab import BUSYBOX, Claim, ClusterLab
from cluster.service import NAMESPACE
from guest.addresses import API_SERVER
from guest.system import wait_for

PROMETHEUS = "127.0.0.1:9091"
MEBIBYTE = 1 << 20
THRESHOLD = 300 * MEBIBYTE
CART = 400 * MEBIBYTE
# The load takes this much more than the node has to spare.
EXCESS = 100 * MEBIBYTE
# It ends this far over its request, which is less than the cart is over its own. It must be well
# over at the crossing too: where every pod is within its request, no request protects one.
OVER_REQUEST = 300 * MEBIBYTE
STEPS = 12
MEMORY = [{"name": "data", "emptyDir": {"medium": "Memory"}}]


def filling(size: int, steps: int, request: int) -> Any:
    """A container that takes this much memory, in steps of five seconds, and keeps it."""
    grow = f"head -c {size // steps} /dev/zero >/data/$n; sleep 5"
    return {
        "command": [
            "sh",
            "-c",
            f"trap exit TERM; for n in $(seq {steps}); do {grow}; done; sleep 9999 & wait",
        ],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "resources": {"requests": {"memory": request}},
    }


def scrape_cadvisor(lab: ClusterLab, node: str) -> Any:
    """The lab's own Prometheus has only what the chart asks for."""
    job = {
        "job_name": "cadvisor",
        "scheme": "https",
        "metrics_path": f"/api/v1/nodes/{node}/proxy/metrics/cadvisor",
        "tls_config": {"ca_file": "ca.crt"},
        "authorization": {"credentials": lab.control_plane.tokens["admin"]},
        "static_configs": [{"targets": [API_SERVER], "labels": {"node": node}}],
    }
    config = {
        "global": {"scrape_interval": "15s", "scrape_timeout": "15s"},
        "scrape_configs": [job],
    }
    (lab.programs.home / "cadvisor.json").write_text(json.dumps(config))
    command = f"""prometheus --config.file=cadvisor.json --web.listen-address={PROMETHEUS}
        --storage.tsdb.path=cadvisor"""
    return lab.programs.start("cadvisor", command.split())


def evicted(lab: ClusterLab) -> set[str]:
    events = lab.get(f"events -n {NAMESPACE} --field-selector reason=Evicted")["items"]
    return {it["involvedObject"]["name"] for it in events if "was low on" in it["message"]}


def victims_of(lab: ClusterLab, name: str, size: int) -> set[str]:
    """Runs the load until the kubelet has evicted something, and for a minute more."""
    before = evicted(lab)
    container = {"name": "load", "image": BUSYBOX} | filling(size, STEPS, size - OVER_REQUEST)
    spec = {"nodeName": lab.nodes[0].name, "containers": [container], "volumes": MEMORY}
    metadata = {"namespace": NAMESPACE, "name": name}
    lab.run(
        "kubectl create -f -",
        {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec},
    )
    wait_for("an eviction", lambda: evicted(lab) - before, 600, 5)
    time.sleep(60)
    lab.run(f"kubectl delete pod -n {NAMESPACE} {name}")
    return evicted(lab) - before


def case(lab: ClusterLab) -> Iterator[Claim]:
    """A pod that was evicted gets the patch of `workloads`, and then survives the same load."""
    first, second = lab.nodes
    schedulable = f"kubectl get node {first.name} -o jsonpath={{.spec.taints}}"
    wait_for("the first node", lambda: not lab.run(schedulable), 600, 5)
    lab.run(f"kubectl create namespace {NAMESPACE}; kubectl cordon {second.name}")
    prometheus = scrape_cadvisor(lab, first.name)
    ask = f"workloads -n {NAMESPACE} deploy/cart --since 30m --prometheus http://{PROMETHEUS}"
    try:
        cart = service.deployment("cart", first, 1, filling(CART, 1, 32 * MEBIBYTE), volumes=MEMORY)
        service.start(lab, cart)
        time.sleep(90)
        spare = lab.plugin(f"status --node {first.name}")["signals"]["memory.available"][
            "available"
        ]
        size = spare - THRESHOLD + EXCESS
        victims = victims_of(lab, "load-1", size)
        yield Claim(any(it.startswith("cart-") for it in victims), f"The kubelet evicted {victims}")

        words = lab.run(f"kubectl evictcast {ask}")
        yield Claim("As a victim     Evicted" in words, f"It printed:\n{words}")
        patch = f"kubectl patch -n {NAMESPACE} deploy/cart --patch-file=/dev/stdin"
        lab.run(f"kubectl evictcast {ask} --patch | {patch}")
        lab.run(f"kubectl rollout status -n {NAMESPACE} --timeout=15m deployment/cart")
        wait_for("the first node", lambda: not lab.run(schedulable), 600, 5)
        time.sleep(45)
        victims = victims_of(lab, "load-2", size)
        yield Claim(victims == {"load-2"}, f"Under the same load the kubelet evicted {victims}")
    finally:
        prometheus.kill()
        lab.run(f"kubectl delete namespace {NAMESPACE}; kubectl uncordon {second.name}")
