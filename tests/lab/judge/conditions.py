"""The condition changes that the running agent made, against the kubelet's."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from judge.recording import CONDITIONS, Recording

PASSES_TARGET = 2
Change = tuple[float, str]


@dataclass
class Conditions:
    theirs: int = 0
    matched: int = 0
    extra: int = 0
    most_apart: int = 0
    misses: list[str] = field(default_factory=list)


def changes(statuses: Iterable[Change]) -> list[Change]:
    """Every condition starts False. Unknown is no verdict, so it neither makes nor ends one."""
    found: list[Change] = []
    for time, status in statuses:
        if status not in ("Unknown", found[-1][1] if found else "False"):
            found.append((time, status))
    return found


def kubelets_changes(recording: Recording, name: str) -> list[Change]:
    return changes((own.observed, str(name in own.conditions)) for own in recording.passes)


def passes_apart(recording: Recording, theirs: float, ours: float) -> int:
    """Rounded up: a change of ours between the kubelet's pass and its next is one pass apart."""
    first, last = sorted((theirs, ours))
    return 1 + sum(first < own.observed < last for own in recording.passes)


def compare(recording: Recording) -> Conditions:
    result = Conditions()
    for name in CONDITIONS:
        theirs = kubelets_changes(recording, name)
        ours = changes(
            (own["t"] + own["took"], own["conditions"][name]) for own in recording.samples
        )
        result.theirs += len(theirs)

        on_node = (own for own in recording.events("condition") if own["condition"] == name)
        reported = [status for _, status in changes((own["t"], own["status"]) for own in on_node)]
        if recording.events("condition") and reported != [status for _, status in theirs]:
            result.misses.append(f"the Node reported {name} as {reported}, unlike the log")

        # The nearest pairs are matched first, so that one missed change does not shift the rest.
        pairs = [(abs(a[0] - b[0]), a, b) for a in theirs for b in ours if a[1] == b[1]]
        for _, real, own in sorted(pairs):
            if real in theirs and own in ours:
                theirs.remove(real)
                ours.remove(own)
                apart = passes_apart(recording, real[0], own[0])
                result.matched += 1
                result.most_apart = max(result.most_apart, apart)
                if apart > PASSES_TARGET:
                    when = f"{apart} passes from the kubelet's, {own[0] - real[0]:+.0f} s"
                    result.misses.append(f"{name}={real[1]} was {when}")
        result.extra += len(ours)
        result.misses += [
            f"we missed {name}={status} {recording.when(time)}" for time, status in theirs
        ]
        result.misses += [
            f"only we made {name}={status} {recording.when(time)}" for time, status in ours
        ]
    return result
