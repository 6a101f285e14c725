import time
from collections.abc import Iterator

from cluster.incident import BUILD_UP, LEAK, incident
from cluster.lab import Claim, ClusterLab


def case(lab: ClusterLab) -> Iterator[Claim]:
    """With no agent and no controller, `relieve --yes` ends a leak."""
    node = lab.nodes[0].name
    with lab.without_agents():
        calm = lab.attempt(f"kubectl evictcast relieve {node} --yes")
        yield Claim(calm.returncode == 0 and "nothing to move" in calm.stdout, calm.stdout.strip())
        with incident(lab, LEAK) as run:
            time.sleep(BUILD_UP // 3)
            done = lab.attempt(f"kubectl evictcast relieve {node} --yes")
            yield Claim(
                done.returncode == 0 and "has recovered" in done.stdout,
                f"It printed:\n{done.stdout}{done.stderr}",
            )
            yield Claim(run.is_harmless(), f"In {run.seconds()} s {run.harm()}")
            yield Claim("taints" not in lab.get(f"node {node}")["spec"], "No taint is left")
