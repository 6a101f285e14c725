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
    return changes((pass_.observed, str(name in pass_.conditions)) for pass_ in recording.passes)


def passes_apart(recording: Recording, theirs: float, ours: float) -> int:
    """Rounded up: a change of ours between the kubelet's pass and its next is one pass apart."""
    first, last = sorted((theirs, ours))
    return 1 + sum(first < pass_.observed < last for pass_ in recording.passes)


def compare(recording: Recording) -> Conditions:
    result = Conditions()
    for name in CONDITIONS:
        theirs = kubelets_changes(recording, name)
        ours = changes(
            (sample["t"] + sample["took"], sample["conditions"][name])
            for sample in recording.samples
        )
        result.theirs += len(theirs)

        on_node = (event for event in recording.events("condition") if event["condition"] == name)
        reported = [
            status for _, status in changes((event["t"], event["status"]) for event in on_node)
        ]
        if recording.events("condition") and reported != [status for _, status in theirs]:
            result.misses.append(f"the Node reported {name} as {reported}, unlike the log")

        # The nearest pairs are matched first, so that one missed change does not shift the rest.
        pairs = [(abs(a[0] - b[0]), a, b) for a in theirs for b in ours if a[1] == b[1]]
        for _, real, predicted in sorted(pairs):
            if real in theirs and predicted in ours:
                theirs.remove(real)
                ours.remove(predicted)
                apart = passes_apart(recording, real[0], predicted[0])
                result.matched += 1
                result.most_apart = max(result.most_apart, apart)
                if apart > PASSES_TARGET:
                    when = f"{apart} passes from the kubelet's, {predicted[0] - real[0]:+.0f} s"
                    result.misses.append(f"{name}={real[1]} was {when}")
        result.extra += len(ours)
        result.misses += [
            f"we missed {name}={status} {recording.when(time)}" for time, status in theirs
        ]
        result.misses += [
            f"only we made {name}={status} {recording.when(time)}" for time, status in ours
        ]
    return result
