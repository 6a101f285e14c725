"""What the cases of own limits, OOM kills and thrashing must show."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from judge.recording import Recording

Claims = Iterator[tuple[bool, str]]
# The node controller marks a Node NotReady after this long without a heartbeat.
SILENCE_SECONDS = 40


def death(recording: Recording, name: str) -> Any:
    """The agent's account of a pod's first death."""
    deaths = recording.events("deaths")[0]["deaths"]
    return next((found for found in reversed(deaths) if found["name"] == name), {})


def notice(recording: Recording, until: float, is_up: Callable[[Any], bool]) -> float:
    """For how long a warning had been up, without a break, at this time."""
    before = [sample for sample in recording.samples if sample["t"] < until]
    quiet = max(sample["t"] for sample in before if not is_up(sample))
    return float(until - min((s["t"] for s in before if s["t"] > quiet), default=until))


def highest_stall(samples: list[Any]) -> float:
    return float(max(stall or 0 for sample in samples for stall in sample["stalls"]))


def own_limits(recording: Recording) -> Claims:
    for name, cause, words in (
        ("heap", "oom-limit", "a leak into a memory limit"),
        ("files", "storage-limit", "a leak into an emptyDir"),
    ):
        found = death(recording, name)
        died = datetime.fromisoformat(found["time"]).timestamp()
        ahead = notice(recording, died, lambda sample, pod=name: pod in sample["limit_warnings"])  # type: ignore[misc]
        yield ahead >= 300 and found["cause"] == cause, f"{words} was warned of {ahead:.0f} s ahead"
    warned = {name for sample in recording.samples for name in sample["limit_warnings"]}
    yield warned == {"heap", "files"}, "page cache at a limit and a heap at 90% stayed quiet"
    node = max(event["node_stall"] for event in recording.events("reread"))
    is_quiet = all(sample["thrashing"] is not True for sample in recording.samples)
    figures = f"{node:.0f}%, and the daemons' to {highest_stall(recording.samples):.0%}"
    yield is_quiet, f"the pod that reclaimed took the node's stall to {figures}, with no warning"


def oom_kills(recording: Recording) -> Claims:
    child, looping = death(recording, "parent"), death(recording, "looping")
    yield child["survived"] and child["oom"] == "container", "a child's kill was counted"
    yield looping["oom"] == "container", "a container's limit was told"
    yield death(recording, "greedy")["oom"] == "kubepods", "kubepods' limit was told"


def node_oom(recording: Recording) -> Claims:
    hog = death(recording, "hog")
    yield (hog["cause"], hog["oom"]) == ("oom-node", "node"), "a kill by the node was told apart"


def thrashing(recording: Recording) -> Claims:
    began, ended = (recording.events(kind)[0]["t"] for kind in ("squeeze", "relief"))
    passes = [pass_.observed for pass_ in recording.passes]
    gaps = (a + SILENCE_SECONDS for a, b in pairwise(passes) if b - a > SILENCE_SECONDS)
    silent = next((time for time in gaps if time > began), ended)
    harm = "the kubelet had been silent for 40 s" if silent < ended else "the OOM kill"
    ahead = notice(recording, min(silent, ended), lambda sample: bool(sample["thrashing"]))
    yield ahead > 0, f"the warning came {ahead:.0f} s before {harm}"
    worst = highest_stall([sample for sample in recording.samples if sample["t"] > began])
    yield worst >= 0.01, f"a daemon stalled for up to {worst:.0%} of the time"


def innocent_victim(recording: Recording) -> Claims:
    causes = {"cart": "node-pressure", "files": "storage-limit", "late": "rejected"}
    are_right = all(death(recording, name).get("cause") == cause for name, cause in causes.items())
    yield are_right, "an eviction, a storage limit and a rejection were told apart"
    series = recording.events("deaths")[0]["series"]
    is_named = any('pod="cart"' in line and 'culprit="default/etl"' in line for line in series)
    yield is_named, "the metrics named the culprit, which survived"


def under_defaults(recording: Recording) -> Claims:
    was_killed = recording.events("kills")[0]["count"] > 0 and not recording.victims
    yield was_killed, "the OOM killer struck, and the kubelet evicted nothing"
    reasons = recording.output("recommend")["reasons"]
    changes = ", ".join(f"{reason['setting']}={reason['proposed']}" for reason in reasons)
    yield bool(reasons), f"from the recording `recommend` gave {changes}"


def under_recommended(recording: Recording) -> Claims:
    was_in_time = recording.events("kills")[0]["count"] == 0 and recording.victims == ["leak"]
    yield was_in_time, "with those settings the kubelet evicted the same leak, with no OOM kill"
