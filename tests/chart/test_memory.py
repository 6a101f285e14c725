"""The agent, with the chart's arguments, against the chart's memory limit."""

import os
import re
import threading
import time
import unittest
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from busy_node import Kubelet
from tools import EVICTCAST, agent_pod, free_port, scratch, start

PODS = 250
# The first rounds are 15 s apart. After five minutes it holds all the summaries that it ever will.
ROUNDS = int(os.environ.get("ROUNDS", "3"))


class Memory(unittest.TestCase):
    def test_half_the_limit_is_enough_for_250_pods(self) -> None:
        folder, port = scratch(type(self)), free_port()
        kubelet = self.enterContext(Kubelet(folder / "host", PODS))
        threading.Thread(target=kubelet.serve_forever).start()
        self.addCleanup(kubelet.shutdown)
        values = {
            "kubelet": {"port": kubelet.server_port},
            "recorder": {"enabled": True},
            "web": {"port": port},
        }
        (container,) = agent_pod(values)["containers"]
        words = "\n".join(container["args"])
        for in_pod, here in {
            "=/host": f"={folder}/host",
            "=/var/lib/evictcast": f"={folder}/recording",
            "address=:": "address=127.0.0.1:",
            "$(NODE_IP)": "127.0.0.1",
            "private-port=10146": "private-port=0",
            # The pods come from the kubelet here, which takes more memory than a watch.
            "\n--watch-pods": "",
            "\n--node-name=$(NODE_NAME)": "",
        }.items():
            self.assertIn(in_pod, words)
            words = words.replace(in_pod, here)
        pid = start(type(self), folder / "log", EVICTCAST, *words.split("\n"))

        deadline = time.monotonic() + 60 + ROUNDS * 65
        scrape, direct = "", build_opener(ProxyHandler({}))
        while kubelet.asked["/stats/summary"] < ROUNDS:
            self.assertLess(time.monotonic(), deadline, (folder / "log").read_text())
            time.sleep(2)
            if kubelet.asked:
                scrape = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        first = rf'eviction_rank\{{namespace="shop",pod="pod-{PODS - 1}",signal="memory.*\}} 1'
        self.assertRegex(scrape, first)
        self.assertEqual(re.findall(r"reader_up\{.*\} 0", scrape), [])

        (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        limit = int(container["resources"]["limits"]["memory"].removesuffix("Mi"))
        sizes = {path: f"{len(body) / 2**20:.1f} MiB" for path, body in kubelet.answers.items()}
        print(f"peak {int(peak) / 1024:.1f} MiB of {limit} MiB in {ROUNDS} rounds of {sizes}")
        self.assertLess(int(peak) / 1024, limit / 2)
