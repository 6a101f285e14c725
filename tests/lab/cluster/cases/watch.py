import json
from collections.abc import Iterator
from typing import Any

from cluster.lab import Claim, ClusterLab, shell_pod
from cluster.node import Node
from guest.system import wait_for

MANIFEST = "/etc/kubernetes/manifests/keeper.json"
IN_MEMORY = [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]
MOUNTS = [{"name": "scratch", "mountPath": "/scratch"}]


def ask_agent(node: Node, route: str) -> Any:
    """Over the pod's loopback."""
    enter = "nsenter --net --target $(pidof evictcast-agent)"
    return json.loads(node.run(f"{enter} wget -qO- http://127.0.0.1:10146/api/v1/{route}"))


def case(lab: ClusterLab) -> Iterator[Claim]:
    """The watch knows a static pod by its own uid, and sees a pod that is deleted at once."""
    first, second = lab.nodes
    hold = "head -c 56000000 /dev/zero >/scratch/file; sleep 3600"
    keeper = shell_pod(first, hold, volumeMounts=MOUNTS, resources={"limits": {"memory": "64Mi"}})
    static = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "keeper"}}
    first.run(
        f"echo '{json.dumps(static | {'spec': keeper | {'volumes': IN_MEMORY}})}' >{MANIFEST}"
    )

    # The DaemonSet's controller deletes an evicted pod as soon as it has failed.
    spill = "head -c 9000000 /dev/zero >/scratch/file; sleep 3600"
    spiller = shell_pod(second, spill, volumeMounts=MOUNTS)
    spiller["volumes"] = [{"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}]
    labels = {"app": "spiller"}
    template = {"metadata": {"labels": labels}, "spec": spiller}
    daemon_set = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "spiller"}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    lab.run("kubectl create -f -", daemon_set | {"spec": spec})

    def deaths() -> list[Any]:
        return [one for one in ask_agent(second, "deaths")["deaths"] if "spiller" in one["name"]]

    wait_for("the death", deaths, 600, 10)
    death = deaths()[-1]
    is_gone = lab.attempt(f"kubectl get pod {death['name']}").returncode != 0
    yield Claim(
        is_gone and death["cause"] == "storage-limit" and "5Mi" in death["message"],
        f"The agent has the words of a pod that is gone: {death['message'].strip()}",
    )
    lab.run("kubectl delete daemonset spiller")

    def limits() -> list[Any]:
        return [
            one for one in ask_agent(first, "status")["limits"] or [] if "keeper" in one["name"]
        ]

    wait_for("the static pod's limit", limits, 300, 10)
    usage = limits()[0]["usage"]
    yield Claim(
        56_000_000 <= usage < 64 << 20,
        f"It reads a static pod's cgroup, which holds {usage} bytes",
    )
    orphans = lab.monitoring.query("evictcast_pod_directories_orphaned")[first.name]
    yield Claim(orphans == 0, "It takes no directory of that node for an orphan")
    first.run(f"rm {MANIFEST}")
