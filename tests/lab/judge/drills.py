"""What the drills must show, by the lab's own measurements and the kubelet's."""

from collections.abc import Callable, Iterator
from typing import Any

from judge.conditions import kubelets_changes
from judge.recording import Recording

MIB = 1 << 20


def noise(drill: Any) -> int:
    """How much the rest of the node may change by itself."""
    return {"memory.available": 30 * MIB, "pid.available": 15}.get(
        drill["signal"], 20 if "inodes" in drill["signal"] else MIB
    )


def took_and_gave_back(drill: Any) -> bool:
    taken, kept = drill["during"] - drill["before"], drill["after"] - drill["before"]
    return bool(taken > 2 * noise(drill) and kept <= noise(drill))


def left_nothing(drill: Any) -> bool:
    return took_and_gave_back(drill) and not drill["cgroups_left"]


def ended(drill: Any, ending: str, code: int) -> bool:
    return left_nothing(drill) and (drill["output"]["result"]["ending"], drill["code"]) == (
        ending,
        code,
    )


def is_confined(drill: Any) -> bool:
    is_first = all(holder["oom_score_adj"] == "1000\n" for holder in drill["holders"])
    if "fs." in drill["signal"]:
        return is_first
    is_inside = all("/evictcast-drill-" in holder["cgroup"] for holder in drill["holders"])
    limits = [text.strip() for text in drill["limits"].values()]
    is_limited = len(limits) == 2 and all(
        limit.isdigit() and int(limit) < 1 << 32 for limit in limits
    )
    return bool(drill["holders"]) and is_first and is_inside and is_limited


def reached_target(recording: Recording, drill: Any) -> bool:
    during = (pass_ for pass_ in recording.passes if drill["began"] < pass_.observed < drill["t"])
    lowest = min(pass_.figures[drill["signal"]][0] for pass_ in during)
    return bool(abs(lowest - drill["output"]["target"]) <= noise(drill))


def stopping_short(recording: Recording) -> Iterator[tuple[bool, str]]:
    rules: dict[str, tuple[str, Callable[[Any], bool]]] = {
        "short": (
            "{} drills, each confined, brought the kubelet's figure to their target and released",
            lambda drill: (
                ended(drill, "completed", 0)
                and is_confined(drill)
                and reached_target(recording, drill)
            ),
        ),
        "killed": ("{} left nothing after `kill -9`", left_nothing),
        "all killed": ("{} left no ballast with every process killed at once", took_and_gave_back),
        "paused": ("a paused one released", lambda drill: ended(drill, "fault", 3)),
        "interrupted": ("SIGTERM released", lambda drill: ended(drill, "interrupted", 3)),
        "deadline": ("the deadline released", lambda drill: ended(drill, "deadline", 1)),
        "unprivileged": (
            "one that could not read a signal refused to start",
            lambda drill: (
                drill["code"] == 3 and "is unknown" in drill["log"] and not drill["holders"]
            ),
        ),
        "gave way": (
            "one gave way to 200 MiB of other load",
            lambda drill: (
                ended(drill, "completed", 0) and abs(drill["with_other"] - drill["during"]) < MIB
            ),
        ),
    }
    drills = recording.events("drill")
    yield (
        bool(drills) and not any(pass_.conditions for pass_ in recording.passes),
        "no condition was set",
    )
    for label, (text, rule) in rules.items():
        alike = [drill for drill in drills if drill["label"] == label]
        if good := [drill for drill in alike if rule(drill)]:
            yield True, text.format(len(good))
        for drill in (drill for drill in alike if drill not in good):
            reason = drill["output"]["result"]["reason"] if drill["output"] else drill["log"][-200:]
            yield False, f"the `{label}` drill of {drill['signal']} went as planned ({reason})"


def crossing(recording: Recording) -> Iterator[tuple[bool, str]]:
    (drill,) = recording.events("drill")
    yield ended(drill, "completed", 0), "the drill crossed the threshold, held and released"
    changes = kubelets_changes(recording, "MemoryPressure")
    yield len(changes) == 2, "the kubelet set MemoryPressure, and then cleared it"
