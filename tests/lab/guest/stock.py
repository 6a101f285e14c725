"""Keeps what a stock kube-prometheus-stack would have of this node's memory.

cAdvisor's series are the kubelet's own. The guest has no node_exporter, so its series are copied
from /proc/meminfo here. Those of kube-state-metrics are made from the pods by whoever reads this.
"""

import http.client
import re
import time

from guest.recorder import Recorder
from guest.system import counters
from guest.web import KUBELET_READ_ONLY, request

# The chart drops every series of cAdvisor's that has an id and no pod.
KEPT = re.compile(
    r'(container_memory_working_set_bytes\{.*pod="[^"].*\}|machine_memory_bytes\S*) (\S+)'
)
MEMINFO = (
    "MemTotal",
    "MemFree",
    "MemAvailable",
    "AnonPages",
    "Cached",
    "Buffers",
    "Inactive(file)",
)


def scrape_into(recorder: Recorder) -> None:
    def scrape() -> None:
        now, meminfo = round(time.time()), counters("/proc/meminfo")
        names = {key: key.replace("(", "_").rstrip(")") for key in MEMINFO}
        lines = [f"node_memory_{names[key]}_bytes {meminfo[key] * 1024}" for key in MEMINFO]
        try:
            text = request(KUBELET_READ_ONLY, "/metrics/cadvisor", timeout=30).read().decode()
            lines += [
                " ".join(kept.groups()) for kept in map(KEPT.match, text.splitlines()) if kept
            ]
        except (OSError, http.client.HTTPException):
            pass
        recorder.append("scrapes.prom", "".join(f"{line} {now}\n" for line in lines))
        time.sleep(12)

    recorder.repeat(scrape)
