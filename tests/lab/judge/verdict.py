"""Judges a recording against every target, and lays the results out as tables."""

from dataclasses import dataclass, field

from judge import claims, conditions, figures, simulator, victims
from judge.recording import Recording


@dataclass
class Verdict:
    case: str
    row: list[str]
    # What the case showed beyond the targets.
    shown: list[str]
    misses: list[str]
    # By heading: how many agreed, and of how many.
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)


HEADINGS = [
    "Case",
    "Passes",
    "Disk figures equal",
    "Memory: worst (readings)",
    "PIDs: worst",
    "Condition changes made",
    "Extra",
    "Passes apart",
    "Victims named",
    "Simulator",
]


def judge(recording: Recording) -> Verdict:
    if not recording.folder.exists():
        return Verdict(recording.name, ["not run"], [], ["it has not been run"])
    ends = recording.events("end")
    if error := ends[0]["error"] if ends else "the guest stopped":
        return Verdict(recording.name, ["did not finish"], [], [f"it did not finish: {error}"])
    read, changed = figures.compare(recording), conditions.compare(recording)
    evicted = victims.compare(recording)
    # With no pods the scenario would be the kubelet's own figures, and could not disagree.
    simulated = simulator.compare(recording) if recording.events("pod") else None
    claimed = claims.check(recording)
    row = [
        str(len(recording.passes)),
        f"{read.disk_equal} of {read.disk}",
        f"{read.memory_worst:.2%} ({read.memory})",
        str(read.pids_worst) if read.pids else "-",
        f"{changed.matched} of {changed.theirs}",
        str(changed.extra),
        str(changed.most_apart) if changed.matched else "-",
        f"{evicted.named} of {evicted.theirs}",
        "-" if simulated is None else "differs" if simulated else "same",
    ]
    misses = read.misses + changed.misses + evicted.misses + (simulated or [])
    misses += [f"it is not so that {text}" for holds, text in claimed if not holds]
    counts = {
        "Disk figures equal": (read.disk_equal, read.disk),
        "Condition changes made": (changed.matched, changed.theirs),
        "Victims named": (evicted.named, evicted.theirs),
    }
    shown = [text for holds, text in claimed if holds]
    return Verdict(recording.name, row, shown, misses, counts)


def totals(verdicts: list[Verdict]) -> str:
    """The sums that docs/measurements.md quotes."""
    sums: dict[str, tuple[int, int]] = {}
    for verdict in verdicts:
        for heading, (agreed, total) in verdict.counts.items():
            before = sums.get(heading, (0, 0))
            sums[heading] = (before[0] + agreed, before[1] + total)
    return "".join(f"- {name}: {agreed:,} of {total:,}\n" for name, (agreed, total) in sums.items())


def report(verdicts: list[Verdict]) -> str:
    """In Markdown, as tests/fixtures/lab/results.md has it."""
    rows = [HEADINGS] + [[f"`{verdict.case}`", *verdict.row] for verdict in verdicts]
    lines = ["| " + " | ".join(row) + " |" * (1 + len(HEADINGS) - len(row)) for row in rows]
    lines.insert(1, "|---" * len(HEADINGS) + "|")
    if shown := [verdict for verdict in verdicts if verdict.shown]:
        lines += ["", "| Case | Also shown |", "|---|---|"]
        lines += [f"| `{verdict.case}` | {'; '.join(verdict.shown)} |" for verdict in shown]
    misses = [f"- `{verdict.case}`: {miss}" for verdict in verdicts for miss in verdict.misses]
    lines += ["", "Targets missed:", "", *misses] if misses else ["", "No target was missed."]
    return "\n".join(lines) + f"\n\nIn all:\n\n{totals(verdicts)}"
