"""The node and its pods as the API server reports them."""

import http.client
import json
import threading
import time
from collections.abc import Callable
from typing import Any

from guest.web import API_SERVER, request


class Cluster:
    def __init__(self, record: Callable[..., None]) -> None:
        self.record = record
        self.conditions: dict[str, str] = {}
        # By namespace and name. A pod that has been deleted has no entry.
        self.phases: dict[tuple[str, str], str] = {}

    def follow(self) -> None:
        for resource, handle in (("nodes", self.on_node), ("pods", self.on_pod)):
            threading.Thread(target=self.watch, args=(resource, handle), daemon=True).start()

    def watch(self, resource: str, handle: Callable[[str, Any], None]) -> None:
        while True:
            try:
                for line in request(API_SERVER, f"/api/v1/{resource}?watch=1", timeout=None):
                    change = json.loads(line)
                    if change["type"] != "ERROR":
                        handle(change["type"], change["object"])
            except (OSError, ValueError, http.client.HTTPException):
                pass
            time.sleep(1)

    def on_node(self, _: str, node: Any) -> None:
        for condition in node["status"].get("conditions", []):
            name, status = condition["type"], condition["status"]
            if self.conditions.get(name) != status:
                self.conditions[name] = status
                self.record("condition", condition=name, status=status)

    def on_pod(self, change: str, pod: Any) -> None:
        key, status = (pod["metadata"]["namespace"], pod["metadata"]["name"]), pod["status"]
        if change == "DELETED":
            self.phases.pop(key, None)
            self.record("phase", pod=key[1], phase=None)
        elif self.phases.get(key) != status["phase"]:
            self.phases[key] = status["phase"]
            why = {name: status.get(name) for name in ("reason", "message")}
            self.record("phase", pod=key[1], phase=status["phase"], **why)
