"""What each case must show beyond the targets, so that none passes by doing nothing."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from judge import deaths, drills, proxy
from judge.conditions import kubelets_changes
from judge.kubelet_log import Pass
from judge.recording import Recording

MIB = 1 << 20
Claims = Iterator[tuple[bool, str]]


def evicting(recording: Recording, victim: str) -> Pass:
    return next((pass_ for pass_ in recording.passes if victim in pass_.victims), Pass(0))


def available(pass_: Pass, signal: str) -> float:
    return pass_.figures.get(signal, (float("nan"),))[0]


def share(pass_: Pass, signal: str) -> float:
    return available(pass_, signal) / pass_.figures.get(signal, (0, 1))[1]


def victims_are(recording: Recording, *names: str) -> tuple[bool, str]:
    return recording.victims == list(names), f"the victims were {', '.join(names) or 'none'}"


def soft_then_hard(recording: Recording) -> Claims:
    yield victims_are(
        recording, "over-request", "best-effort", "high-priority", "within-request", "guaranteed"
    )
    changes = kubelets_changes(recording, "MemoryPressure")
    first = evicting(recording, "over-request")
    yield len(changes) == 6 and changes[1][0] < first.began, "a dip set the condition alone"
    second = available(evicting(recording, "best-effort"), "memory.available")
    yield second > 600 * MIB, "minimum reclaim took the second victim"
    held = (pass_ for pass_ in recording.passes if pass_.conditions)
    is_held = any(available(pass_, "memory.available") > 670 * MIB for pass_ in held)
    yield is_held, "the transition period held the condition"


def allocatable(recording: Recording) -> Claims:
    yield victims_are(recording, "cache")
    starved = evicting(recording, "cache").starved
    yield starved == ["allocatableMemory.available"], "only the pods' cgroup was short"


def swap(recording: Recording) -> Claims:
    swapped = recording.events("swapped")[0]["bytes"]
    yield swapped > 40 * MIB, f"one pod had {swapped // MIB} MiB in swap"
    yield victims_are(recording, "resident")


def pids(recording: Recording) -> Claims:
    yield victims_are(recording, "low-priority", "processes", "threads")


def nodefs_ext4(recording: Recording) -> Claims:
    yield victims_are(recording, "bystander")
    yield len(kubelets_changes(recording, "DiskPressure")) == 2, "DiskPressure came and went"


def nodefs_xfs(recording: Recording) -> Claims:
    limit, reclaimed = evicting(recording, "size-limit"), evicting(recording, "small")
    yield bool(limit.victims) and not limit.conditions, "a sizeLimit evicted with no pressure"
    yield share(reclaimed, "nodefs.available") > 0.2, "minimum reclaim took a victim"
    yield evicting(recording, "last").starved == ["nodefs.inodesFree"], "inodes took another"


def stuck_pods(recording: Recording) -> Claims:
    listed = (recording.output("stuck") or {}).get("pods", [])
    first = {pod["name"]: pod["blockers"][:1] for pod in listed}
    causes = {"frozen": "container-running", "busy-volume": "volume-mounted"}
    for pod, blocker in (causes | {"finalizer": "finalizer"}).items():
        named = [blocker["blocker"] for blocker in first.get(pod, [])]
        yield named == [blocker], f"`{blocker}` was named first for the pod that it held"
    yield recording.output("released")["pods"] == [], "none was listed once they were let go"


def finding(report: Any, name: str) -> Any:
    return next((finding for finding in report["findings"] if finding["id"] == name), None)


def unwatched(recording: Recording) -> Claims:
    report = recording.output("usage")
    is_critical = (finding(report, "imagefs-unwatched") or {}).get("severity") == "critical"
    is_exported = "imagefs-unwatched" in recording.samples[-1]["findings"]
    yield is_critical and is_exported, "`doctor` and the agent gave `imagefs-unwatched`"
    is_idle = not any(pass_.conditions or pass_.victims for pass_ in recording.passes)
    is_full = share(recording.passes[-1], "imagefs.available") < 0.03
    yield is_full and is_idle, "the disk filled to under 3% and the kubelet did nothing"

    parts = {
        (disk["mount_point"], part["name"]): part["bytes"] or 0
        for disk in report["usage"]
        for part in disk["parts"]
    }
    nodefs = next(disk["mount_point"] for disk in report["disks"] if "nodefs" in disk["roles"])
    placed = {
        (nodefs, "empty-dirs"): 500,
        (nodefs, "deleted-but-open"): 60,
        ("/mnt/data", "writable-layers"): 70,
    }
    is_found = all(abs(parts[key] - mib * MIB) < MIB for key, mib in placed.items())
    yield is_found, "`--usage` found an emptyDir, a layer and a deleted file to within 1 MiB"
    # containerd keeps an image both packed and unpacked.
    unused = parts["/mnt/data", "images-unused"] / MIB
    yield 19 < unused < 42, f"it put an unused 20 MiB image at {unused:.0f} MiB"
    df = dict(re.findall(r"^(/\S*) +(\d+)", recording.events("df")[0]["output"], re.MULTILINE))
    adds_up = all(
        abs(sum(size for (point, _), size in parts.items() if point == mount) - int(used)) < MIB
        for mount, used in df.items()
    )
    yield adds_up, "its parts added up to `df`"


def fixed(recording: Recording) -> Claims:
    first = evicting(recording, "layer-writer")
    acted = recording.victims[:1] == ["layer-writer"] and "imagefs.available" in first.starved
    yield acted, "with the printed fix the kubelet evicted the pod that had filled the disk"
    yield not finding(recording.output("doctor"), "imagefs-unwatched"), "the finding was gone"


def survival(recording: Recording) -> Claims:
    ordeals = {event["name"]: event for event in recording.events("ordeal")}
    kills = recording.events("oom")
    for kill in kills:
        ordeals["memory"]["t"] = kill["t"]
    # Each with its words, whether it really came about, and what the agent must have said.
    trials: dict[str, tuple[str, Callable[[Any], bool], Callable[[Any], bool]]] = {
        "disk": (
            "the disk full",
            lambda ordeal: ordeal["available"] == 0,
            lambda seen: seen["signals"]["nodefs.available"][0] == 0,
        ),
        "memory": (
            "memory used up to an OOM kill",
            lambda _: kills[0]["kills"] > 0,
            lambda seen: seen["conditions"]["MemoryPressure"] == "True",
        ),
        "pids": (
            "no fork possible",
            lambda ordeal: ordeal["fork"] == "failed",
            lambda seen: seen["conditions"]["PIDPressure"] == "True",
        ),
        "mount": (
            "imagefs hung",
            lambda _: True,
            lambda seen: (
                seen["signals"]["imagefs.available"] == "unknown"
                and isinstance(seen["signals"]["nodefs.available"], list)
            ),
        ),
    }
    for name, ordeal in ordeals.items():
        text, was_real, is_reported = trials[name]
        began, ended = ordeal["began"], ordeal["t"]
        asked = [answer for answer in recording.answers if began <= answer["t"] <= ended]
        answered = [answer for answer in asked if "signals" in answer]
        slowest = max(answer["took"] for answer in asked)
        holds = was_real(ordeal) and asked == answered and any(map(is_reported, answered))
        counts = f"{len(answered)} of {len(asked)} requests, the slowest in {slowest:.1f} s"
        yield holds and ordeal["series"] > 0, f"with {text} it said so and answered {counts}"
    is_whole = all(
        isinstance(figures, list) for figures in recording.samples[-1]["signals"].values()
    )
    yield recording.events("agent")[0]["is_running"] and is_whole, "every signal was known again"


def leak(recording: Recording) -> Claims:
    began, evicted = recording.events("leak")[0]["t"], evicting(recording, "bystander").began
    yield evicted - began > 780, f"the kubelet evicted after {evicted - began:.0f} s of the leak"
    before = [sample for sample in recording.samples if sample["t"] < evicted]
    quiet = max(sample["t"] for sample in before if not sample["imminent"])
    paged = min((sample["t"] for sample in before if sample["t"] > quiet), default=evicted)
    yield evicted - paged >= 300, f"the page had been up for {evicted - paged:.0f} s by then"


BY_CASE: dict[str, Callable[[Recording], Claims]] = {
    "allocatable": allocatable,
    "containerd_fixed": fixed,
    "containerd_unwatched": unwatched,
    "deaths_v1": deaths.innocent_victim,
    "deaths_v2": deaths.innocent_victim,
    "docker_fixed": fixed,
    "docker_unwatched": unwatched,
    "drill_crossing": drills.crossing,
    "drill_v1": drills.stopping_short,
    "drill_v2": drills.stopping_short,
    "leak": leak,
    "memory_v1": soft_then_hard,
    "memory_v2": soft_then_hard,
    "node_oom": deaths.node_oom,
    "nodefs_ext4": nodefs_ext4,
    "nodefs_xfs": nodefs_xfs,
    "oom_kills": deaths.oom_kills,
    "oom_kills_v1": deaths.oom_kills,
    "own_limits": deaths.own_limits,
    "pids": pids,
    "proxy": proxy.claims,
    "stuck_pods": stuck_pods,
    "survival": survival,
    "survival_memory": survival,
    "swap": swap,
    "thrashing": deaths.thrashing,
    "under_defaults": deaths.under_defaults,
    "under_recommended": deaths.under_recommended,
}


def check(recording: Recording) -> list[tuple[bool, str]]:
    if recording.name not in BY_CASE:
        return [(False, "judge/claims.py says what this case must show")]
    return list(BY_CASE[recording.name](recording))
