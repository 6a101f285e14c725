"""Prometheus, Alertmanager, and a webhook that keeps what it is sent."""

import json
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlencode

from cluster import operator
from cluster.node import DIRECT
from cluster.programs import Programs
from guest.addresses import NODES
from guest.system import wait_for

PROMETHEUS, ALERTMANAGER = "127.0.0.1:9090", "127.0.0.1:9093"


@dataclass
class Notification:
    time: float
    receiver: str
    labels: dict[str, str]
    annotations: dict[str, str]


class Webhook(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Receiver)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.received: list[Notification] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def wait(self, alert: str, since: float, timeout: float, **labels: str) -> Notification:
        """For the first notification of this alert that has these labels."""
        wanted = (labels | {"alertname": alert}).items()

        def matching() -> list[Notification]:
            later = (received for received in self.received if received.time >= since)
            return [received for received in later if wanted <= received.labels.items()]

        wait_for(alert, matching, timeout, 1)
        return matching()[0]


class Receiver(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for alert in body["alerts"]:
            if alert["status"] == "firing":
                parts = (body["receiver"], alert["labels"], alert["annotations"])
                self.server.received.append(Notification(time.time(), *parts))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class Monitoring:
    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.webhook = Webhook()
        for kind in operator.KINDS:
            programs.run("kubectl create -f -", operator.definition(kind))
        wait_for(
            "the kinds", lambda: programs.run("kubectl wait --for=condition=Established --all crd")
        )
        programs.run("kubectl create namespace monitoring")
        programs.run("kubectl create -f -", operator.PROMETHEUS)

        self.files: dict[str, Any] = {}
        self.write_files()
        prometheus = f"prometheus --config.file=prometheus.json --web.listen-address={PROMETHEUS}"
        alertmanager = f"""alertmanager --config.file=alertmanager.json --cluster.listen-address=
            --web.listen-address={ALERTMANAGER} --storage.path=alerts"""
        self.servers = [
            programs.start("prometheus", [*prometheus.split(), "--storage.tsdb.path=series"]),
            programs.start("alertmanager", alertmanager.split()),
        ]
        threading.Thread(target=self.follow_objects, daemon=True).start()

    def follow_objects(self) -> None:
        while True:
            time.sleep(10)
            # While the API server is away, the servers keep their files.
            with suppress(OSError):
                if self.write_files():
                    for server in self.servers:
                        server.send_signal(signal.SIGHUP)

    def write_files(self) -> bool:
        """Returns whether any has changed."""
        kinds = "pods,podmonitors,prometheusrules,alertmanagerconfigs"
        objects = self.programs.get(f"{kinds} --all-namespaces")["items"]
        exporters = [
            {"targets": [f"{node.ip}:9100"], "labels": {"node": node.name}} for node in NODES
        ]
        jobs = [{"job_name": "node-exporter", "static_configs": exporters}]
        files = {
            "prometheus.json": {
                "global": {"scrape_interval": "30s", "evaluation_interval": "30s"},
                "rule_files": ["rules.json"],
                "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
                "scrape_configs": jobs + operator.scrape_jobs(objects),
            },
            "rules.json": {"groups": operator.rule_groups(objects)},
            "alertmanager.json": operator.alertmanager(objects),
        }
        if files == self.files:
            return False
        self.files = files
        for name, content in files.items():
            (self.programs.home / name).write_text(json.dumps(content))
        return True

    def query(self, expression: str, by: str = "node") -> dict[str, float]:
        """The values, by one of their labels."""
        url = f"http://{PROMETHEUS}/api/v1/query?{urlencode({'query': expression})}"
        with DIRECT.open(url, timeout=30) as answer:
            result = json.load(answer)["data"]["result"]
        return {series["metric"].get(by, ""): float(series["value"][1]) for series in result}
