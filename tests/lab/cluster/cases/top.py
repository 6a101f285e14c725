import re
import time
from collections.abc import Iterator

from cluster.incident import LEAK, incident
from cluster.lab import Claim, ClusterLab

TMUX = "LANG=C.UTF-8 tmux -S tmux.socket -f /dev/null"
TIME_LEFT = re.compile(r"evicts in (?:(\d+)m)?(?:(\d+)s)?")


def case(lab: ClusterLab) -> Iterator[Claim]:
    """With no agent and no Prometheus, `top` shows a leak's time left before the kubelet evicts."""
    node = lab.nodes[0].name
    with lab.without_agents(), incident(lab, LEAK) as run:
        lab.run(f"{TMUX} new-session -d -x 80 -y 24 kubectl evictcast top --prometheus none")
        try:
            # Each has the second at which it was shown, and that at which it expects the eviction.
            forecasts: list[tuple[int, int]] = []
            shown = ""
            while not run.events("Evicted", "was low on") and run.seconds() < 900:
                screen = lab.run(f"{TMUX} capture-pane -p")
                row = next((line for line in screen.splitlines() if f" {node} " in line), "")
                if found := TIME_LEFT.search(row):
                    minutes, seconds = (int(part or 0) for part in found.groups())
                    forecasts.append((run.seconds(), run.seconds() + minutes * 60 + seconds))
                    shown = shown or screen
                time.sleep(5)
            evicted = run.seconds()
            yield Claim(
                bool(forecasts) and forecasts[0][0] < evicted - 60 < 840,
                f"The kubelet evicted at {evicted} s. Shown and expected were {forecasts[::4]}",
            )
            yield Claim("grows: shop/chec" in shown, f"The first forecast's screen was:\n{shown}")
            time.sleep(40)
            after = lab.run(f"{TMUX} capture-pane -p")
            yield Claim(f"evicted on {node}" in after, f"Afterwards it was:\n{after}")
        finally:
            lab.run(f"{TMUX} kill-server")
