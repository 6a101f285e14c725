import time
from collections.abc import Iterator

from cluster.incident import DISK, LEAK, incident
from cluster.lab import Claim, ClusterLab
from guest.system import wait_for


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The loads of `relief` with no controller, to show that they do harm."""
    for load in (LEAK, DISK):
        with incident(lab, load) as run:
            wait_for("an eviction", lambda: run.events("Evicted"), 900, 5)
            first = run.seconds()
            time.sleep(90)
            yield Claim(
                0 < run.client.failures < run.client.calls,
                f"{load.capitalize()} met the threshold after {first} s. "
                f"In {run.seconds()} s {run.harm()}",
            )
