import json
import re
from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab
from cluster.manual import commands_with
from guest.system import wait_for

ACCOUNT = "system:serviceaccount:evictcast:evictcast"


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The first steps of getting started: the chart with no values, and then the routes."""
    # There is no Docker and no registry, so each node gets the release's image under that name.
    lab.programs.environment |= {"REGISTRY": "localhost", "WEBHOOK": lab.monitoring.webhook.url}
    (name,) = set(re.findall(r"\$REGISTRY/([\w:.]+)", commands_with("docker push")))
    for node in lab.nodes:
        node.run(f"ctr -n k8s.io images tag --force docker.io/library/{name} localhost/{name}")

    notes = lab.run(commands_with("helm install"))
    yield Claim(
        not json.loads(lab.run("helm get values evictcast -n evictcast -o json")),
        "The chart is installed with no values",
    )
    wait_for("the agents", lambda: lab.run(commands_with("doctor --agents")), 900, 5)
    yield Claim(True, lab.run("kubectl evictcast doctor --agents").splitlines()[0])

    monitoring = lab.monitoring
    wait_for("the pods", lambda: len(monitoring.query('evictcast_reader_up{reader="pods"}')) == 2)
    lowest = monitoring.query('min by (node) (evictcast_reader_up{job="evictcast"})')
    yield Claim(
        lowest == {"node-1": 1, "node-2": 1},
        "Every reader works, whether the kubelet or the cluster signed the certificate",
    )
    (query,) = re.findall(r"^  (cluster:.*)$", notes, re.MULTILINE)
    wait_for("the rules", lambda: monitoring.query(query), 180, 5)
    yield Claim(True, "The query in the chart's notes shows that the rules were picked up")
    dashboards = lab.get("configmaps --all-namespaces --selector grafana_dashboard=1")["items"]
    yield Claim(len(dashboards) == 2, "The two dashboards are there for Grafana's sidecar")

    proxy = lab.attempt(f"kubectl auth can-i get nodes --subresource=proxy --as={ACCOUNT}")
    yield Claim(proxy.stdout.strip() == "no", "The agent has no nodes/proxy")
    users = {
        node.run("grep Uid /proc/$(pidof evictcast-agent)/status").split()[1] for node in lab.nodes
    }
    yield Claim(users == {"10147"}, "It runs as user 10147")
    level = 'evictcast_threshold_bytes{signal="memory.available",kind="hard"}'
    yield Claim(
        set(monitoring.query(level).values()) == {300 << 20}, "It has the kubelets' thresholds"
    )

    total = "max by (node) (node_memory_MemTotal_bytes)"
    ours = 'max by (node) (evictcast_signal_capacity_bytes{signal="memory.available"})'
    yield Claim(
        monitoring.query(f"{total} - {ours}") == {"node-1": 0, "node-2": 0},
        "node_exporter and the agent see the same memory",
    )
    lab.run(commands_with("helm upgrade"))
