"""The kubelet's eviction log, as a list of passes."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
# 1.23 logs the available amount under another key, so it is found by its place.
OBSERVATION = re.compile(r'log="observations" signal="?([\w.]+)"? .*?="(-?\w+)" capacity="(\w+)"')
POD = re.compile(r"default/([\w-]+)")


@dataclass
class Pass:
    """One run of `synchronize`."""

    began: float
    # When it had gathered its figures, and when it last said anything.
    observed: float = 0.0
    ended: float = 0.0
    # When it measured again after reclaiming, if it did.
    rechecked: float = 0.0
    # By signal: available and capacity.
    figures: dict[str, tuple[int, int]] = field(default_factory=dict)
    conditions: set[str] = field(default_factory=set)
    # The signals that it could act on.
    starved: list[str] = field(default_factory=list)
    # Empty if its victims were over limits of their own.
    ranking: list[str] = field(default_factory=list)
    victims: list[str] = field(default_factory=list)


def quantity(text: str) -> int:
    digits = text.rstrip("kKMGi")
    return int(digits) * SUFFIXES[text[len(digits) :]]


def logged_at(line: str, near: float) -> float:
    """The log leaves the year out."""
    year = datetime.fromtimestamp(near, UTC).year
    stamps = (
        f"{candidate}-{line[1:3]}-{line[3:5]} {line[6:21]}Z" for candidate in (year, year + 1)
    )
    times = (datetime.fromisoformat(stamp).timestamp() for stamp in stamps)
    return next(time for time in times if time >= near - 1)


def passes(log: str, started: float) -> list[Pass]:
    found: list[Pass] = []
    for line in log.splitlines():
        if "synchronize housekeeping" in line:
            found.append(Pass(logged_at(line, started)))
        elif found and not re.search("image_gc_manager|^[^IWE]", line):
            now = found[-1]
            now.ended = logged_at(line, started)
            if seen := OBSERVATION.search(line):
                now.observed = now.observed or now.ended
                now.figures[seen[1]] = quantity(seen[2]), quantity(seen[3])
            elif "node conditions - transition period not met" in line:
                now.conditions = set(re.findall(r"\w+Pressure", line))
            elif "thresholds - updated stats" in line:
                now.starved += re.findall(r'signal="?([\w.]+)', line)
            elif "must evict pod" in line or "able to reduce" in line:
                now.rechecked = now.ended
            elif "pods ranked for eviction" in line:
                now.ranking = POD.findall(line)
            elif '"Evicting pod"' in line:
                now.victims.append(POD.findall(line)[0])
    # The kubelet is killed at the end of a case, perhaps in the middle of a pass.
    return [pass_ for pass_ in found[:-1] if pass_.figures] + [
        pass_ for pass_ in found[-1:] if pass_.figures and log.rstrip().endswith('are starved"')
    ]
