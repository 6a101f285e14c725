import time
from collections.abc import Iterator

from cluster.incident import BUILD_UP, DISK, LEAK, incident
from cluster.lab import Claim, ClusterLab
from guest.system import wait_for

UPGRADE = """helm upgrade evictcast target/dist/evictcast-*.tgz --namespace evictcast \
    --reset-then-reuse-values --set"""


def case(lab: ClusterLab) -> Iterator[Claim]:
    """With the controller, a leak and a filling disk harm nobody. `unrelieved` is the control."""
    node = lab.nodes[0].name
    lab.run(f"{UPGRADE} controller.enabled=true,controller.act=true")
    for workload in ("deployment/evictcast-controller", "daemonset/evictcast"):
        lab.run(f"kubectl rollout status -n evictcast --timeout=10m {workload}")

    for load in (LEAK, DISK):
        with incident(lab, load) as run:
            # The kubelet's figures of a disk lag, so the culprit is not known at once.
            time.sleep(BUILD_UP // 2)
            plan = lab.attempt(f"kubectl evictcast relieve {node}").stdout
            yield Claim("Move shop/checkout" in plan, f"Meanwhile the command printed:\n{plan}")
            wait_for(
                "a move", lambda: run.events("MovedAsCulprit") or run.events("Evicted"), 900, 5
            )
            moved = run.events("MovedAsCulprit")
            yield Claim(
                len(moved) == 1 and moved[0].startswith("checkout-"),
                f"For {load} the controller moved {moved} after {run.seconds()} s",
            )
            # With no move, the kubelet would have evicted by then.
            time.sleep(max(0, BUILD_UP + 60 - run.seconds()))
            yield Claim(
                run.is_harmless() and not run.events("MovedToSafety"),
                f"In {run.seconds()} s {run.harm()}",
            )
            (death,) = lab.plugin(f"why shop/{moved[0]}")["deaths"]
            yield Claim(death["evictor"] == "evictcast", f"`why` says: {death['explanation'][0]}")
    counted = lab.monitoring.query('evictcast_relief_steps_total{result="done"}', by="step")
    yield Claim(counted.get("move") == 2, f"Prometheus has its steps: {counted}")

    lab.run(f"kubectl taint node {node} evictcast/pressure:NoSchedule")
    lab.run(f"{UPGRADE} controller.enabled=false,controller.act=false")
    yield Claim(
        "taints" not in lab.get(f"node {node}")["spec"], "Turning it off leaves no taint behind"
    )
    lab.run("kubectl rollout status -n evictcast --timeout=10m daemonset/evictcast")
