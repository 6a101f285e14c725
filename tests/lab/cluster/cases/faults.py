from collections.abc import Iterator

from cluster.lab import Claim, ClusterLab
from guest.system import wait_for

ENFORCE = "kubectl label --overwrite namespace evictcast pod-security.kubernetes.io/enforce"
UPGRADE = "helm upgrade evictcast target/dist/evictcast-*.tgz -n evictcast --reuse-values"


def case(lab: ClusterLab) -> Iterator[Claim]:
    """`doctor --agents` gives the right fix for what real controllers and kubelets report."""
    node = lab.nodes[0]

    def finds(fault: str, fix: str) -> Claim:
        def problem() -> str:
            (found,) = lab.plugin(f"doctor --agents --node {node.name}")["nodes"]
            return " ".join(one["problem"] for one in found["problems"] if fix in one["fix"])

        wait_for(fault, problem, 400, 5)
        return Claim(True, f"{fault}: {problem()}")

    def replace_agent() -> None:
        lab.run(f"kubectl delete pod -n evictcast {lab.agent_on(node)['metadata']['name']}")

    lab.run(f"{ENFORCE}=baseline")
    replace_agent()
    yield finds("Pod Security", "pod-security.kubernetes.io/enforce=privileged")

    # From here on only the pod that is deleted gets the faulty values.
    by_hand = "updateStrategy.type=OnDelete"
    lab.run(f"{UPGRADE} --set {by_hand},image.tag=absent,image.pullPolicy=Never")
    lab.run(f"{ENFORCE}=privileged")
    yield finds("An image that is not there", "image.repository")

    lab.run(f"{UPGRADE} --set image.tag=,image.pullPolicy=IfNotPresent,kubelet.tls=cluster")
    replace_agent()
    yield finds("The wrong signer", "kubelet.tls to auto")

    lab.run(f"{UPGRADE} --set kubelet.tls=auto,updateStrategy.type=RollingUpdate")
    lab.run("kubectl rollout status --timeout=10m -n evictcast daemonset/evictcast")
    lab.wait_for_agents()
