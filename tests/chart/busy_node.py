"""A node with many pods: a recorded one's host files, and a stand-in for its kubelet's API."""

import copy
import gzip
import json
import shutil
import ssl
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from tools import REPOSITORY, run

RECORDING = REPOSITORY / "tests/fixtures/recordings/single-disk"
CONTAINERS, VOLUMES = 3, 6


def copies(item: Any, count: int) -> list[Any]:
    return [item | {"name": f"part-{n}"} for n in range(count)]


def answers(count: int) -> dict[str, bytes]:
    """A recorded pod, grown to the size of one with sidecars, and repeated."""
    with gzip.open(RECORDING / "summaries.jsonl.gz") as lines:
        summary = json.loads(next(lines))["summary"]
    pod = json.loads((RECORDING / "pods.jsonl").read_text().splitlines()[0])
    stats = next(
        entry for entry in summary["pods"] if entry.get("volume") and entry.get("containers")
    )
    env = [{"name": f"SETTING_{n}", "value": "v" * 60} for n in range(60)]
    pod["spec"]["containers"] = copies(pod["spec"]["containers"][0] | {"env": env}, CONTAINERS)
    pod["spec"]["volumes"] = copies({"emptyDir": {"sizeLimit": "1Gi"}}, VOLUMES)
    pod["spec"] |= {"priority": 0, "priorityClassName": ""}
    pod["status"] = {"phase": "Running"}
    stats["containers"] = copies(stats["containers"][0], CONTAINERS)
    stats["volume"] = copies(stats["volume"][0], VOLUMES)

    pods, summary["pods"] = [], []
    for n in range(count):
        names = {"namespace": "shop", "name": f"pod-{n}", "uid": str(uuid.UUID(int=n))}
        pods.append(pod | {"metadata": names})
        usage = copy.deepcopy(stats) | {"podRef": names}
        usage["memory"]["workingSetBytes"] = (n + 1) << 20
        summary["pods"].append(usage)
    return {
        "/pods": json.dumps({"kind": "PodList", "items": pods}).encode(),
        "/stats/summary": json.dumps(summary, indent=1).encode(),
        "/configz": (RECORDING / "configz.json").read_bytes(),
        "/metrics": b'kubernetes_build_info{git_version="v1.34.3"} 1\n'
        + b'kubelet_other_bucket{le="1"} 1\n' * 30_000,
    }


class Kubelet(ThreadingHTTPServer):
    """It signs its own certificate, for the name `node`, and leaves it where kubeadm's does."""

    def __init__(self, host: Path, pods: int) -> None:
        shutil.copytree(RECORDING / "snapshot/root", host)
        (host / "proc/vmstat").write_text("oom_kill 0\n")
        # The recorded kubelet was given a certificate, and this one is not.
        config = host / "etc/kubernetes/kubelet-config.yaml"
        lines = config.read_text().splitlines(keepends=True)
        config.write_text("".join(line for line in lines if not line.startswith("tls")))
        pki = host / "var/lib/kubelet/pki"
        pki.mkdir(parents=True)
        request = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes
            -subj /CN=node -addext subjectAltName=DNS:node -addext basicConstraints=CA:FALSE
            -keyout kubelet.key -out kubelet.crt"""
        run(*request.split(), cwd=pki)
        self.answers, self.asked = answers(pods), Counter[str]()
        super().__init__(("127.0.0.1", 0), Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pki / "kubelet.crt", pki / "kubelet.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)


class Handler(BaseHTTPRequestHandler):
    server: Kubelet

    def do_GET(self) -> None:
        body = self.server.answers[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        self.server.asked[self.path] += 1

    def log_message(self, *_: Any) -> None:
        pass
