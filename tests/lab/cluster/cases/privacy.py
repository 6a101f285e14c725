from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab, shell_pod

READER = "--as reader"


def case(lab: ClusterLab) -> Iterator[Claim]:
    """A pod learns nothing of other pods from an agent, and the plugin learns it all."""
    here, there = lab.nodes
    agent = lab.agent_on(there)["status"]["podIP"]
    lab.add_pod("neighbour", shell_pod(here, "sleep 3600"))

    def fetch(port: int, path: str) -> str:
        script = f"wget -qO- http://{agent}:{port}{path} 2>&1 || true"
        return lab.run(f"kubectl exec neighbour -- sh -c '{script}'")

    yield Claim(
        "evictcast_signal_available" in fetch(10147, "/metrics"),
        "A pod on the other node reaches the agent's metrics",
    )
    refusals = [fetch(10147, f"/api/v1/{route}") for route in ("deaths", "usage")]
    yield Claim(
        all("403" in refusal for refusal in refusals), "It gets 403 for deaths and for usage"
    )
    yield Claim(
        '"limits": null' in fetch(10147, "/api/v1/status"), "Its status has no pods' limits"
    )
    yield Claim(
        "refused" in fetch(10146, "/api/v1/deaths"), "It cannot connect to the private port"
    )
    lab.run("kubectl delete pod neighbour --wait=false")

    lab.run("""kubectl apply -f deploy/reader-role.yaml
        kubectl create clusterrolebinding reader --clusterrole=evictcast-reader --user=reader
        """)
    yield Claim(
        lab.attempt(f"kubectl evictcast doctor --agents {READER}").returncode == 0,
        "With the reader's role, `doctor --agents` passes",
    )
    there.run("mkdir -p /srv/forgotten && fallocate -l 200M /srv/forgotten/dump")
    (disk,) = lab.plugin(f"doctor --usage --node {there.name} {READER}")["usage"]
    there.run("rm -r /srv/forgotten")
    largest = {owner["name"]: owner["bytes"] for part in disk["parts"] for owner in part["largest"]}
    yield Claim(
        largest.get("/srv/forgotten", 0) >> 20 == 200,
        "With it, `doctor --usage --node` finds a file of 200Mi that was left on that node",
    )

    rules = lab.get("clusterrole evictcast-reader")
    rules["rules"] = [rule for rule in rules["rules"] if rule["resources"] != ["pods/portforward"]]
    lab.run("kubectl replace -f -", rules)
    refused = lab.attempt(f"kubectl evictcast doctor --usage --node {there.name} {READER}")
    yield Claim(
        refused.returncode == 3 and "pods/portforward" in refused.stderr,
        f"Without pods/portforward it says: {refused.stderr.strip()}",
    )
    lab.run("kubectl delete clusterrolebinding reader")
