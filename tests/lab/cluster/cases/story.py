import time
from collections.abc import Iterator

from cluster.incident import LEAK, incident
from cluster.lab import Claim, ClusterLab
from cluster.service import NAMESPACE


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The README's incident: a page, `nodes`, `relieve` and `why`, with what each printed."""
    node = lab.nodes[0].name
    with incident(lab, LEAK) as run:
        page = lab.monitoring.webhook.wait(
            "EvictionImminent", run.began, 600, condition="MemoryPressure"
        )
        summary = page.annotations["summary"]
        yield Claim("shop/checkout" in summary, f"After {run.seconds()} s the page said: {summary}")
        for words, wanted in [
            ("nodes", f"relieve {node}"),
            (f"relieve {node} --yes", "has recovered"),
            (f"why -n {NAMESPACE} deploy/checkout", "evictcast"),
        ]:
            done = lab.attempt(f"kubectl evictcast {words}")
            yield Claim(
                done.returncode == 0 and wanted in done.stdout,
                f"`{words}` printed:\n{done.stdout}{done.stderr}",
            )
        time.sleep(30)
        yield Claim(run.is_harmless(), f"In {run.seconds()} s {run.harm()}")
