"""Cuts a raw recording down to what the judge reads, so that it can be kept in the repository."""

import gzip
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

KEPT_WHOLE = ("run.json", "configz.json", "timeline.jsonl", "agent.log")
COMPRESSED = ("eviction.log", "snapshot.json", "left-pods.json", "left-events.json", "scrapes.prom")


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def compress(path: Path, text: str) -> None:
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def write_lines(path: Path, values: Iterable[Any]) -> None:
    compress(path, "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values))


def sample(answer: Any) -> Any:
    """One answer of the agent's, without its prose."""
    if status := answer.pop("body", None):
        signals = status["signals"].items()
        answer["signals"] = {
            name: [signal["available"], signal["capacity"]]
            if signal["state"] == "known"
            else signal["state"]
            for name, signal in signals
        }
        answer["conditions"] = {
            name: condition["status"] for name, condition in status["conditions"].items()
        }
        answer["imminent"] = [name for name, signal in signals if signal.get("imminent")]
        warned = (limit for limit in status.get("limits") or [] if limit["warning"])
        answer["limit_warnings"] = [limit["name"] for limit in warned]
        answer["thrashing"] = status["thrashing"]["warning"]
        answer["stalls"] = [stall["ratio"] for stall in status["thrashing"]["stalls"].values()]
        answer["findings"] = [finding["id"] for finding in status["findings"]]
    return answer


def pod_list(answer: Any) -> Any:
    for pod in answer.get("body", {}).get("items") or []:
        pod["metadata"].pop("managedFields", None)
    return answer


def pack(raw: Path, packed: Path) -> None:
    shutil.rmtree(packed, ignore_errors=True)
    packed.mkdir(parents=True)
    for name in KEPT_WHOLE:
        if (raw / name).exists():
            shutil.copyfile(raw / name, packed / name)
    if (raw / "recording").exists():
        shutil.copytree(raw / "recording", packed / "recording")
    for name in COMPRESSED:
        if (raw / name).exists():
            compress(packed / f"{name}.gz", (raw / name).read_text())
    write_lines(packed / "agent.jsonl.gz", map(sample, lines(raw / "agent.jsonl")))
    write_lines(packed / "pods.jsonl.gz", map(pod_list, lines(raw / "pods.jsonl")))
    write_lines(packed / "summaries.jsonl.gz", lines(raw / "summaries.jsonl"))
