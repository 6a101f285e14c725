"""What the chart's pod and the package's service must show."""

import json
import statistics
from collections.abc import Iterator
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
