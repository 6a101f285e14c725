"""Our figures against those that the kubelet logged."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from judge.recording import Recording

MEMORY_TARGET = 0.005
# Memory never stands quite still.
MEMORY_QUIET = 0.002
# The agent's answer can be a sample old, and it is asked once a second.
MARGIN_SECONDS = 2.5


@dataclass
class Figures:
    """Over the readings that the kubelet took while the signal was quiet."""

    disk: int = 0
    disk_equal: int = 0
    memory: int = 0
    # As a share of capacity.
    memory_worst: float = 0.0
    pids: int = 0
    pids_worst: int = 0
    misses: list[str] = field(default_factory=list)


def is_memory(signal: str) -> bool:
    return signal.lower().endswith("memory.available")


def quiet_pairs(recording: Recording) -> Iterator[tuple[str, float, list[int], tuple[int, int]]]:
    """Yields the signal, the time, our figures and the kubelet's.

    The two never read at the same instant. So a signal counts only while our own samples, from
    before the kubelet's reading until after it, stand still: for memory, within 0.2% of capacity.
    """
    for pass_ in recording.passes:
        first, last = pass_.began - MARGIN_SECONDS, pass_.observed + MARGIN_SECONDS
        around = [sample for sample in recording.samples if first <= sample["t"] <= last]
        if not around or around[0]["t"] > pass_.began or around[-1]["t"] < pass_.observed + 1:
            continue
        nearest = min(around, key=lambda sample: abs(sample["t"] - pass_.observed))
        for signal, theirs in pass_.figures.items():
            ours = [sample["signals"][signal] for sample in around]
            if all(isinstance(pair, list) for pair in ours):
                spread = max(pair[0] for pair in ours) - min(pair[0] for pair in ours)
                if spread <= (theirs[1] * MEMORY_QUIET if is_memory(signal) else 0):
                    yield signal, pass_.observed, nearest["signals"][signal], theirs


def compare(recording: Recording) -> Figures:
    result = Figures()
    for signal, time, ours, theirs in quiet_pairs(recording):
        error = abs(ours[0] - theirs[0])
        is_met = ours[1] == theirs[1]
        if is_memory(signal):
            result.memory += 1
            result.memory_worst = max(result.memory_worst, error / theirs[1])
            is_met &= error <= theirs[1] * MEMORY_TARGET
        elif signal == "pid.available":
            result.pids += 1
            result.pids_worst = max(result.pids_worst, error)
        else:
            is_met &= error == 0
            result.disk += 1
            result.disk_equal += is_met
        if not is_met:
            result.misses.append(
                f"{signal} {recording.when(time)} is {ours}, and the kubelet's {theirs}"
            )
    if not (result.disk and result.memory):
        result.misses.append("no reading was quiet, so no figure was compared")
    result.misses += check_snapshot(recording)
    return result


def check_snapshot(recording: Recording) -> list[str]:
    """Has this binary read the saved cgroup files, so that a change to a reader shows."""
    snapshot = json.loads(recording.text("snapshot.json.gz"))
    with tempfile.TemporaryDirectory() as root:
        for name, text in snapshot["files"].items():
            path = Path(root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        signals = recording.evictcast("status", "--host-root", root)["signals"]
    last = max(
        (pass_ for pass_ in recording.passes if pass_.observed <= snapshot["t"]),
        key=lambda pass_: pass_.began,
    )
    misses = []
    for signal in ("memory.available", "allocatableMemory.available", "pid.available"):
        ours, (available, capacity) = signals[signal], last.figures[signal]
        # The files were saved a moment after the pass, so this only tells one formula from another.
        if ours["capacity"] != capacity or abs(ours["available"] - available) > capacity * 0.015:
            pair = ours["available"], ours["capacity"]
            misses.append(f"the snapshot gives {signal} as {pair}, not {available, capacity}")
    return misses
