"""Running programs, and rendering the chart."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
CHART = REPOSITORY / "deploy/chart"
BUILT = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
EVICTCAST = Path(os.environ.get("EVICTCAST", BUILT / "evictcast"))
OPTIONAL = (
    "recorder",
    "podMonitor",
    "prometheusRule",
    "dashboards",
    "networkPolicy",
    "cleanup",
    "publish",
    "alertmanagerConfig",
)
EVERYTHING = {name: {"enabled": True} for name in OPTIONAL}

# Nothing here may reach the cluster of whoever runs it.
os.environ["KUBECONFIG"] = os.devnull
for variable in [name for name in os.environ if name.startswith(("HELM_KUBE", "KUBERNETES_"))]:
    del os.environ[variable]


def require(is_there: object, what: str) -> None:
    if not is_there:
        raise (AssertionError if os.environ.get("CI") else unittest.SkipTest)(f"this needs {what}")


def attempt(*command: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    require(shutil.which(command[0]), str(command[0]))
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def run(*command: str | Path, **options: Any) -> str:
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def scratch(case: type[unittest.TestCase]) -> Path:
    return Path(case.enterClassContext(tempfile.TemporaryDirectory()))


def start(case: type[unittest.TestCase], log: Path, *command: str | Path) -> int:
    """Runs a server, in its log's folder, for as long as the class's tests. Returns its pid."""
    require(shutil.which(command[0]), str(command[0]))
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=output)
    case.addClassCleanup(process.wait)
    case.addClassCleanup(process.kill)
    return process.pid


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(check: Callable[[], object], log: Path) -> None:
    deadline = time.monotonic() + 120
    while not check():
        assert time.monotonic() < deadline, log.read_text()[-3000:]
        time.sleep(0.5)


def render(values: Any, *flags: str, release: str = "evictcast", chart: Path = CHART) -> list[Any]:
    text = run("helm", "template", release, chart, "--values=-", *flags, input=json.dumps(values))
    return [document for document in yaml.safe_load_all(text) if document]


def only(kind: str, documents: list[Any]) -> Any:
    (found,) = (document for document in documents if document["kind"] == kind)
    return found


def agent_pod(values: Any) -> Any:
    return only("DaemonSet", render(values))["spec"]["template"]["spec"]
