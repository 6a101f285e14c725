"""The simulator, given a case as a scenario, against what the kubelet did."""

import json
import tempfile
from pathlib import Path

from judge.conditions import kubelets_changes
from judge.recording import CONDITIONS, Recording
from judge.scenario import Restatement


def compare(recording: Recording) -> list[str]:
    """Victims and condition changes are compared in order. Their times are not."""
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "scenario.yaml")
        scenario.write_text(json.dumps(Restatement(recording).scenario(), indent=1))
        Path(folder, "kubelet.yaml").write_text(recording.run["config"])
        events = recording.evictcast("simulate", scenario)["events"]
    evicted = [event["pod"] for event in events if event["kind"] == "evicted"]
    both = {"victims": (evicted, recording.victims)}
    for name in CONDITIONS:
        ours = (
            event for event in events if event["kind"] == "condition" and event["condition"] == name
        )
        theirs = [status for _, status in kubelets_changes(recording, name)]
        both[name] = [event["status"] for event in ours], theirs
    return [
        f"the simulator's {what} are {ours}, and the kubelet's {theirs}"
        for what, (ours, theirs) in both.items()
        if ours != theirs
    ]
