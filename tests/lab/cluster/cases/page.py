import time
from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab
from cluster.manual import commands_with
from guest.system import wait_for

LEAK = "evictcast-memory-leak"


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The rest of getting started: a ticket and a page reach a webhook, and `why` explains."""
    webhook = lab.monitoring.webhook
    began = time.time()
    lab.run(commands_with("apply -f deploy/demo/leak.yaml"))
    lab.run(commands_with("apply -f deploy/demo/memory-leak.yaml"))

    page = webhook.wait("EvictionImminent", began, 1200, condition="MemoryPressure")
    node = lab.get(f"pod {LEAK}")["spec"]["nodeName"]
    yield Claim(
        (page.receiver, page.labels["node"]) == ("pager", node),
        f"A page for {node} reached the webhook {page.time - began:.0f} s after the start",
    )
    words = " ".join(page.annotations["description"].split())
    yield Claim(f"Next victim: default/{LEAK}" in words, f"It says: {words}")

    def ending() -> str:
        return str(lab.get(f"pod {LEAK}")["status"].get("reason", ""))

    wait_for("the eviction", ending, 900, 2)
    yield Claim(
        ending() == "Evicted" and page.time < time.time() - 60,
        f"The kubelet evicted the pod {time.time() - page.time:.0f} s after the page",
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
