import time
from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab, shell_pod
from cluster.manual import commands_with
from guest.system import wait_for

LEAK = "evictcast-memory-leak"


def add_bystander(lab: ClusterLab, node_name: str) -> None:
    """A pod with a disruption budget, which the kubelet evicts before the one that leaks."""
    (node,) = (node for node in lab.nodes if node.name == node_name)
    lab.run("kubectl create priorityclass low --value=-10")
    lab.add_pod("bystander", shell_pod(node, "sleep 9999") | {"priorityClassName": "low"})
    lab.run("kubectl label pod bystander app=bystander")
    lab.run("kubectl create pdb bystander --selector=app=bystander --min-available=1")


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The rest of getting started: a ticket and a page reach a webhook, and `why` explains."""
    webhook = lab.monitoring.webhook
    began = time.time()
    lab.run(commands_with("apply -f deploy/demo/leak.yaml"))
    lab.run(commands_with("apply -f deploy/demo/memory-leak.yaml"))

    wait_for("the leak's node", lambda: lab.get(f"pod {LEAK}")["spec"].get("nodeName"), 60, 1)
    node = lab.get(f"pod {LEAK}")["spec"]["nodeName"]
    add_bystander(lab, node)

    page = webhook.wait("EvictionImminent", began, 1200, condition="MemoryPressure")
    yield Claim(
        (page.receiver, page.labels["node"]) == ("pager", node),
        f"A page for {node} reached the webhook {page.time - began:.0f} s after the start",
    )
    words = page.annotations["summary"]
    parts = (f"The cause is Pod default/{LEAK}.", "the disruption budget of default/bystander.")
    yield Claim(all(part in words for part in parts), f"It says: {words}")
    asked = time.time()
    answer = lab.plugin(f"pods --node {node} --signal {page.labels['signal']}")
    took = time.time() - asked
    yield Claim(
        answer["cause"]["source"]["pod"]["name"] == LEAK and took < 10,
        f"Its command names the same culprit in {took:.1f} s: {answer['headline']}",
    )

    def ending() -> str:
        return str(lab.get(f"pod {LEAK}")["status"].get("reason", ""))

    wait_for("the eviction", ending, 900, 2)
    yield Claim(
        ending() == "Evicted" and page.time < time.time() - 60,
        f"The kubelet evicted the pod {time.time() - page.time:.0f} s after the page",
    )
    yield Claim(
        lab.get("pod bystander")["status"].get("reason") == "Evicted",
        "It had evicted the pod with the budget, as the page said",
    )
    ticket = webhook.wait("PodLimitImminent", began, 900, pod="evictcast-leak")
    yield Claim(
        ticket.receiver == "tickets",
        f"A ticket for the pod that fills its volume came after {ticket.time - began:.0f} s",
    )

    # The agent, which knows the culprit, sees the death at its next round.
    time.sleep(20)
    (death,) = lab.plugin(f"why {LEAK}")["deaths"]
    yield Claim(
        death["cause"] == "node-pressure" and LEAK in str(death["culprit"]),
        f"`why` names it as the culprit too: {death['explanation'][0]}",
    )
    yield Claim(LEAK in lab.run(commands_with("evictcast why")), "The manual's last step works")
