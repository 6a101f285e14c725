"""What the chart's pod and the package's service must show."""

import json
import math
import statistics
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any

from judge.figures import MEMORY_TARGET, is_memory
from judge.recording import Recording

Claims = Iterator[tuple[bool, str]]
CAPABILITIES = {"pod": 1 << 2 | 1 << 14, "service": 1 << 2 | 1 << 19}
PIDS_TARGET = 10
KUBELET_READERS = ("configz", "pods", "summary")


def settings(status: Any) -> Any:
    signals = {
        name: (
            signal["state"],
            signal["capacity"],
            [line["value"] for line in signal["thresholds"]],
        )
        for name, signal in status["signals"].items()
    }
    return signals, status["filesystems"], status["kubelet"]["pid"]


def agrees(rounds: list[Any], name: str) -> bool:
    """No two agents sample at the same instant, so what is available is compared by the median."""
    for signal, seen in rounds[0]["host"]["signals"].items():
        pairs = [
            (answers[name]["signals"][signal], answers["host"]["signals"][signal])
            for answers in rounds
        ]
        if seen["state"] != "known" or any(
            settings(o[name]) != settings(o["host"]) for o in rounds
        ):
            return False
        apart = statistics.median(abs(a["available"] - b["available"]) for a, b in pairs)
        allowed = PIDS_TARGET if signal == "pid.available" else 0
        if apart > (seen["capacity"] * MEMORY_TARGET if is_memory(signal) else allowed):
            return False
    return True


def published(recording: Recording) -> Claims:
    seen = [event["conditions"] for event in recording.events("node")]

    def true_since(name: str) -> float:
        times = (
            node[name]["lastTransitionTime"] for node in seen if node[name]["status"] == "True"
        )
        return min((datetime.fromisoformat(time).timestamp() for time in times), default=math.inf)

    lead = true_since("MemoryPressure") - true_since("EvictionImminent")
    yield (
        0 < lead < math.inf,
        f"the pod set EvictionImminent {lead:.0f} s before the kubelet set MemoryPressure",
    )
    statuses = [
        status for status, _ in groupby(node["EvictionImminent"]["status"] for node in seen)
    ]
    paged = [node for node in seen if node["EvictionImminent"]["status"] == "True"]
    updates = len({node["Ready"]["lastHeartbeatTime"] for node in paged}) - 1
    is_kept = statuses[-2:] == ["True", "False"] and statuses.count("True") == 1 and updates > 0
    yield is_kept, f"it outlasted {updates} of the kubelet's status updates, and then cleared"
    (told,) = recording.events("told")
    events = {(name, reason) for name, reason, _ in told["events"]}
    wanted = {
        ("lab", "EvictionImminent"),
        ("leak", "NextToBeEvicted"),
        ("leak", "CausingNodePressure"),
        ("leak", "CauseOfDeath"),
    }
    yield wanted <= events, "the Node and the leaking pod got their Events"


def shipped(recording: Recording) -> Claims:
    rounds = recording.events("round")
    processes = {event["name"]: event for event in recording.events("process")}
    for name, capabilities in CAPABILITIES.items():
        status, readers = processes[name]["status"], processes[name]["readers"]
        is_confined = status["Uid"] != "0" and int(status["CapEff"], 16) == capabilities
        is_confined &= (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
        is_confined &= int(status["VmLck"]) > 0
        local = {state for reader, state in readers.items() if reader not in KUBELET_READERS}
        is_whole = local == {"1"} and processes[name]["recorded"] > 0
        holds = is_confined and is_whole and agrees(rounds, name)
        yield holds, f"the {name}, without root, gave the bare binary's figures and recorded them"

    yield from published(recording)
    (container,) = recording.events("container")
    yield (
        container["is_ready"] and not container["restarts"],
        "the pod was ready and never restarted",
    )
    for reader in KUBELET_READERS:
        is_up = processes["pod"]["readers"].get(reader) == "1"
        yield is_up, f"with the chart's role, a kubelet that checks tokens answered `{reader}`"
    ours, theirs = recording.output("pod-config"), recording.output("host-config")
    keys = ("settings", "filesystems", "runtime_root")
    is_same = all(ours[key] == theirs[key] for key in keys) and ours["hard"]
    was_closed = recording.output("unprivileged-config")["hard"] is None
    yield is_same and was_closed, "the pod read settings that only root may"
    tried = {event["label"]: json.dumps(event) for event in recording.events("command")}
    is_refused = all("Permission denied" in tried[label] for label in ("socket", "write"))
    yield is_refused, "it could neither use the runtime's socket nor write to the host's `/run`"

    held = [(event["holders"], event["is_busy"]) for event in recording.events("volume")]
    expected = [
        (["pod", "private", "service"], True),
        (["private"], True),
        ([], False),
        (["pod", "service"], True),
    ]
    yield held == expected, "both let go of an unmounted volume, which private mounts did not"
    purges = [(event["was_enabled"], event["is_left"]) for event in recording.events("purged")]
    yield purges == [(True, False)], "a purge removed the service"
    unpacked = [(event["program"], event["kubelet"]) for event in recording.events("tarball")]
    is_up = unpacked == [("/usr/local/bin/evictcast", "running")]
    yield is_up, "the tarball's service started, and found the kubelet"
