"""What `nodes` said through the API server, against the agent on the node."""

from collections.abc import Iterator

from judge.recording import Recording

SIGNALS = "memory.available nodefs.available nodefs.inodesFree imagefs.available pid.available"


def claims(recording: Recording) -> Iterator[tuple[bool, str]]:
    (node,) = recording.output("nodes")["nodes"]
    agent = recording.events("agent-status")[0]["status"]
    worst = 0.0
    is_alike = node["error"] is None
    for name in SIGNALS.split():
        ours, theirs = node["signals"][name], agent["signals"][name]
        worst = max(worst, abs(ours["available"] - theirs["available"]) / theirs["capacity"])
        levels = [[line["value"] for line in signal["thresholds"]] for signal in (ours, theirs)]
        is_alike &= ours["capacity"] == theirs["capacity"] and levels[0] == levels[1]
    yield is_alike, "`nodes` gave the agent's capacities and thresholds"
    yield worst < 0.02, f"its figures were within {worst:.2%} of capacity of the agent's"

    found = {finding["id"] for finding in node["findings"]}
    decidable = {finding["id"] for finding in agent["findings"]} - set(node["skipped"])
    is_found = found == decidable and "imagefs-unwatched" in found
    yield is_found, f"it gave the agent's findings, less those skipped: {', '.join(sorted(found))}"

    named = {
        node["next_victim"]["name"],
        recording.output("pods")["pods"][0]["name"],
        recording.output("local-pods")["pods"][0]["name"],
        recording.output("simulated")["summary"]["next_victim"]["pod"].removeprefix("default/"),
    }
    is_named = named == set(recording.victims[:1])
    yield is_named, "`nodes`, `pods` and the scenario of the node named the kubelet's victim"
