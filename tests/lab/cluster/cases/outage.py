import time
from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab, shell_pod
from guest.system import wait_for

# It fills the disk and not the memory, so that its page is not that of another case.
LEAK = "while head -c 3000000 /dev/zero >>/scratch/file; do sleep 2; done"


def case(lab: ClusterLab) -> Iterator[Claim]:
    """While the API server is away the signals and the page go on, and then the pods come back."""
    node = lab.nodes[1]
    leak = shell_pod(node, LEAK, volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}])
    lab.add_pod("leak", leak | {"volumes": [{"name": "scratch", "emptyDir": {}}]})
    began = time.time()
    lab.control_plane.stop_api_server()
    try:
        page = lab.monitoring.webhook.wait("EvictionImminent", began, 600, condition="DiskPressure")
        known = lab.monitoring.query('evictcast_signal_available_bytes{signal="memory.available"}')
    finally:
        lab.control_plane.start_api_server()
    yield Claim(
        page.labels["node"] == node.name and len(known) == 2,
        f"A page reached the webhook {page.time - began:.0f} s after the API server had stopped",
    )

    back = time.time()
    lab.run("kubectl delete pod leak --wait=false")

    def watches_again() -> bool:
        logs = (
            lab.run(f"kubectl logs -n evictcast {lab.agent_on(n)['metadata']['name']}")
            for n in lab.nodes
        )
        return all("gives the node's pods again" in log for log in logs)

    wait_for("the watches", watches_again, 300, 3)
    yield Claim(
        True,
        f"Both agents watched their pods again within {time.time() - back:.0f} s of its return",
    )
    lab.wait_for_agents()
    restarts = [
        lab.agent_on(n)["status"]["containerStatuses"][0]["restartCount"] for n in lab.nodes
    ]
    yield Claim(restarts == [0, 0], "Neither agent had restarted")
