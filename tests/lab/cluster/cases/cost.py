import re
import shutil
import time
from collections import Counter
from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab, shell_pod
from cluster.node import Node

PODS = 8
WINDOW_SECONDS = 300
BURST = 60
PATHS = {"stats": "/stats/summary", "pods": "/pods", "metrics": "/metrics", "configz": "/configz"}
# The older agent has the administrator's certificate, so its requests need no review.
START_BEFORE = """
cp /lab/in/before /usr/bin/evictcast-before
systemd-run -q --unit=before -p DefaultDependencies=no /usr/bin/evictcast-before agent \
    --kubelet-url=https://127.0.0.1:10250 --kubelet-insecure-tls \
    --kubelet-client-cert=/lab/in/admin.crt --kubelet-client-key=/lab/in/admin.key
"""


def ask(node: Node, path: str) -> str:
    return f"/api/v1/nodes/{node.name}/proxy{path}"


def requests_so_far(lab: ClusterLab, node: Node) -> Counter[str]:
    """As the kubelet counts them. This request is among them."""
    counts = Counter[str]()
    text = lab.run(f"kubectl get --raw {ask(node, '/metrics')}")
    for path, count in re.findall(r'kubelet_http_requests_total\{.*path="(\w+)".*\} (\d+)', text):
        if path in PATHS:
            counts[path] += int(count)
    return counts


def kubelet_seconds(node: Node) -> float:
    usage = node.run("grep usage_usec /sys/fs/cgroup/system.slice/kubelet.scope/cpu.stat")
    return int(usage.split()[1]) / 1e6


def seconds_per_request(lab: ClusterLab, node: Node, path: str, idle_share: float) -> float:
    """One request is lost in the kubelet's own work, so many are made in a row."""
    began, spent = time.time(), kubelet_seconds(node)
    lab.run(f"for _ in $(seq {BURST}); do kubectl get --raw {ask(node, path)} >/dev/null; done")
    spent = kubelet_seconds(node) - spent
    return max(0.0, spent - idle_share * (time.time() - began)) / BURST


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The CPU that the agent makes a calm kubelet spend, beside that of --before."""
    for node in lab.nodes:
        for n in range(PODS):
            pod = {"apiVersion": "v1", "kind": "Pod", "spec": shell_pod(node, "sleep 3600")}
            pod["metadata"] = {"name": f"idle-{node.name}-{n}", "labels": {"app": "idle"}}
            lab.run("kubectl create -f -", pod)
    # The second node has both agents, so the older one's requests are what it has more.
    alone, shared = lab.nodes
    if lab.release.before:
        shutil.copy(lab.release.before, shared.given / "before")
        for name in ("admin.crt", "admin.key"):
            shutil.copy(lab.programs.home / name, shared.given)
        shared.run(START_BEFORE)
    lab.run("kubectl wait --for=condition=Ready --timeout=14m pods --selector app=idle")
    time.sleep(90)

    before = [(requests_so_far(lab, node), kubelet_seconds(node)) for node in lab.nodes]
    time.sleep(WINDOW_SECONDS)
    asked, shares = [], []
    for node, (counts, seconds) in zip(lab.nodes, before, strict=True):
        shares.append((kubelet_seconds(node) - seconds) / WINDOW_SECONDS)
        asked.append(requests_so_far(lab, node) - counts - Counter(metrics=1))
    costs = {name: seconds_per_request(lab, alone, PATHS[name], shares[0]) for name in PATHS}
    each = ", ".join(f"{PATHS[name]} {cost * 1e3:.0f} ms" for name, cost in costs.items())
    yield Claim(
        costs["stats"] > 0, f"With {PODS + 1} pods a request costs the emulated kubelet: {each}"
    )

    def caused(counts: Counter[str]) -> float:
        return sum(costs[name] * count for name, count in counts.items()) / WINDOW_SECONDS

    def describe(counts: Counter[str]) -> str:
        return f"{dict(counts)} in {WINDOW_SECONDS} s, or {caused(counts) * 1e3:.1f} ms/s"

    yield Claim(
        not asked[0]["pods"],
        f"The agent asked for {describe(asked[0])} of the kubelet's {shares[0] * 1e3:.0f} ms/s",
    )
    if lab.release.before:
        older = asked[1] - asked[0]
        yield Claim(
            caused(older) > caused(asked[0]), f"The older agent asked for {describe(older)}"
        )
        shared.run("systemctl stop before")
    lab.run("kubectl delete pods --selector app=idle")
