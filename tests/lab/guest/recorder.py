"""Writes down what the kubelet and the agent said during one case. It judges nothing."""

import http.client
import json
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from guest.daemons import Process, log_of
from guest.web import AGENT, KUBELET_READ_ONLY, request

EVICTION_LINE = re.compile(r"eviction_manager\.go|[Ee]viction manager|image_gc_manager")


class Recorder:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self.files: dict[str, TextIO] = {}
        self.lock = threading.Lock()
        self.is_closed = False
        self.pass_began = threading.Event()
        # What the kubelet's log has shown so far.
        self.passes = 0
        self.victims: list[str] = []

    def append(self, name: str, line: str) -> None:
        with self.lock:
            if not self.is_closed:
                if name not in self.files:
                    self.files[name] = (self.folder / name).open("a", buffering=1)
                self.files[name].write(line)

    def event(self, kind: str, /, **fields: Any) -> None:
        line = json.dumps({"t": round(time.time(), 3), "kind": kind, **fields})
        self.append("timeline.jsonl", line + "\n")
        print(f"{time.strftime('%T')} {kind} {json.dumps(fields)[:160]}\n", end="")

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            for file in self.files.values():
                file.close()
        self.pass_began.set()

    def fetch(self, name: str, port: int, path: str) -> None:
        """Keeps an answer unparsed, since the guest has no time to spare."""
        began = time.time()
        try:
            answer = request(port, path, timeout=30).read().decode()
            outcome = '"body": ' + answer.replace("\n", "")
        except (OSError, http.client.HTTPException) as error:
            outcome = '"error": ' + json.dumps(repr(error))
        took = time.time() - began
        self.append(name, f'{{"t": {began:.3f}, "took": {took:.3f}, {outcome}}}\n')

    def repeat(self, action: Callable[[], None]) -> None:
        def loop() -> None:
            while not self.is_closed:
                action()

        threading.Thread(target=loop, daemon=True).start()

    def poll_agent(self) -> None:
        def poll() -> None:
            self.fetch("agent.jsonl", AGENT, "/api/v1/status")
            time.sleep(0.9)

        self.repeat(poll)

    def follow_kubelet(self, kubelet: Process) -> None:
        def follow() -> None:
            assert kubelet.stdout
            with log_of("kubelet").open("a") as log:
                for line in kubelet.stdout:
                    log.write(line)
                    if EVICTION_LINE.search(line):
                        self.append("eviction.log", line)
                        self.on_log(line)

        def fetch_figures() -> None:
            """Asks for the pods' figures while the eviction manager is gathering the same ones."""
            self.pass_began.wait()
            self.pass_began.clear()
            if not self.is_closed:
                self.fetch("pods.jsonl", KUBELET_READ_ONLY, "/pods")
                self.fetch("summaries.jsonl", KUBELET_READ_ONLY, "/stats/summary")

        threading.Thread(target=follow, daemon=True).start()
        self.repeat(fetch_figures)

    def on_log(self, line: str) -> None:
        if "synchronize housekeeping" in line:
            self.pass_began.set()
        elif 'log="observations" signal="pid' in line or 'observations" signal=pid' in line:
            self.passes += 1
        elif "pod is evicted successfully" in line or "pod failed to evict" in line:
            self.victims += re.findall(r'pod="\w+/([^"]+)"', line)
