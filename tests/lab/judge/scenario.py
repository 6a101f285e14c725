"""Restates a recording as a scenario.

The scenario has what the case did: its settings, its pods and what they were told to use. From the
kubelet's figures it takes only the use outside pods, and how long the runtime took to tear a pod
down. It is not told of any eviction or condition, so its pods go on using what they use until the
model kubelet stops them.
"""

import math
import statistics
from collections.abc import Iterable
from typing import Any

from judge.kubelet_log import Pass
from judge.recording import Recording

# What a pod held is not always back by the next pass.
SETTLING_SECONDS = 20
Curve = dict[str, int]


def curve(points: Iterable[tuple[float, float]]) -> Curve:
    by_second = {max(0, round(time)): max(0, round(value)) for time, value in points}
    return {f"{second}s": value for second, value in sorted(by_second.items())}


class Restatement:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.zero = recording.passes[0].began
        self.uses = recording.events("use")
        self.evicted = {name: pass_.ended for pass_ in recording.passes for name in pass_.victims}
        self.cleared = min((event["t"] for event in recording.events("clear")), default=math.inf)

    def started(self, name: str) -> float:
        phases = (event for event in self.recording.events("phase") if event["pod"] == name)
        times = [event["t"] for event in phases if event["phase"] == "Running"]
        return max(self.zero, min(times, default=self.zero))

    def pod(self, manifest: Any) -> Any:
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        start = self.started(name)
        points: dict[str, list[tuple[float, float]]] = {}
        for use in (use for use in self.uses if use["pod"] == name):
            series = points.setdefault(use["resource"], [])
            began = round(use["began"] - start)
            series.append((began, series[-1][1] if series else 0))
            series.append((max(use["t"] - start, began + 1), use["amount"]))
        pod = {
            "name": name,
            "start": f"{round(start - self.zero)}s",
            "pinned": True,
            "priority": spec["priority"],
            "restart-policy": spec["restartPolicy"],
            **spec["containers"][0]["resources"],
            # Any pod that runs has a process, and a little on disk.
            "use": {"pids": 1, "logs": "4Ki", "inodes": 1}
            | {resource: curve(series) for resource, series in points.items()},
        }
        for volume in spec["volumes"]:
            if limit := volume.get("emptyDir", {}).get("sizeLimit"):
                pod["empty-dir"] = {"size-limit": limit}
        if self.cleared < math.inf and name not in self.evicted:
            pod["delete-at"] = f"{round(self.cleared - self.zero)}s"
        return pod

    def is_settled(self, pass_: Pass) -> bool:
        changes = [(use["began"] - 1, use["t"] + 1) for use in self.uses]
        changes += [(time, time + SETTLING_SECONDS) for time in self.evicted.values()]
        changes.append((self.cleared, math.inf))
        return all(pass_.observed < first or pass_.began > last for first, last in changes)

    def held(self, time: float, resources: list[str]) -> int:
        latest = {
            (use["pod"], use["resource"]): use["amount"]
            for use in self.uses
            if use["t"] <= time < self.evicted.get(use["pod"], math.inf)
        }
        return sum(amount for (_, resource), amount in latest.items() if resource in resources)

    def capacity(self, signal: str) -> int:
        return max(pass_.figures[signal][1] for pass_ in self.recording.passes)

    def outside_pods(self, signal: str, resources: list[str]) -> Curve:
        settled = filter(self.is_settled, self.recording.passes)
        left = ((pass_.began, pass_.figures[signal][0]) for pass_ in settled)
        whole = self.capacity(signal)
        return curve((at - self.zero, whole - free - self.held(at, resources)) for at, free in left)

    def disk(self, mount: str, role: str, resources: list[str]) -> Any:
        inodes = ["empty-dir-inodes"] if "empty-dir" in resources else []
        return {
            "mount": mount,
            "size": self.capacity(f"{role}.available"),
            "inodes": self.capacity(f"{role}.inodesFree"),
            "used": self.outside_pods(f"{role}.available", resources),
            "inodes-used": self.outside_pods(f"{role}.inodesFree", inodes),
        }

    def delays(self) -> dict[str, str]:
        """How long a victim took to stop, and how much longer its space took to come back."""
        passes = self.recording.passes
        stops, frees = [], [0.0]
        for index, pass_ in enumerate(passes[:-1]):
            if pass_.victims:
                after = passes[index + 1]
                stops.append(after.began - pass_.observed - 1)
                for signal in (signal for signal in pass_.starved[:1] if "fs." in signal):
                    # The model reclaims in no time, so it is the pass's last reading that counts.
                    last_reading = max(after.began, after.rechecked)
                    frees.append(self.came_back(signal, pass_, after) - last_reading)
        stop = max(0, round(statistics.median(stops))) if stops else 0
        return {"stops-after": f"{stop}s", "frees-after": f"{math.ceil(max(frees))}s"}

    def came_back(self, signal: str, pass_: Pass, after: Pass) -> float:
        resources = ["empty-dir-inodes"] if "inodes" in signal else ["empty-dir", "writable-layer"]
        freed = self.held(pass_.began, resources) - self.held(after.began, resources)
        enough = pass_.figures[signal][0] + freed / 2
        if after.figures[signal][0] >= enough or freed <= 0:
            return after.began
        later = (sample for sample in self.recording.samples if sample["t"] > after.observed)
        times = (sample["t"] for sample in later if sample["signals"][signal][0] >= enough)
        return float(next(times, after.began))

    def scenario(self) -> Any:
        run, passes = self.recording.run, self.recording.passes
        machine = run["machine"]
        if self.capacity("nodefs.available") == self.capacity("imagefs.available"):
            disks = [self.disk("/", "nodefs", ["empty-dir", "writable-layer"])]
        else:
            disks = [
                self.disk("/", "nodefs", ["empty-dir"]),
                self.disk(machine["runtime_root"], "imagefs", ["writable-layer"]),
            ]
        return {
            # The model's passes have a phase of their own, so it may need one more.
            "duration": f"{round(passes[-1].observed - self.zero) + 20}s",
            "node": {
                "memory": self.capacity("memory.available"),
                "pids": self.capacity("pid.available"),
                "system": {
                    "memory": self.outside_pods("memory.available", ["memory", "active-cache"]),
                    "pids": self.outside_pods("pid.available", ["pids", "threads"]),
                },
                "disks": disks,
                "runtime": {"name": machine["runtime"], "root": machine["runtime_root"]}
                | self.delays(),
            },
            "kubelet": {"config": "kubelet.yaml", "flags": run["flags"]},
            "pods": [self.pod(event["manifest"]) for event in self.recording.events("pod")],
        }
