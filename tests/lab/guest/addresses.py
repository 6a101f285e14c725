"""The addresses of the cluster of two nodes, which the host and its guests both need."""

from dataclasses import dataclass

GATEWAY = "192.0.2.1"
# The API server listens on its own Service's address, so pods reach it with no kube-proxy.
API_SERVER = "10.96.0.1"
SERVICES = "10.96.0.0/24"
# Where a guest takes the commands of a case.
COMMAND_PORT = 7000


@dataclass(frozen=True)
class NodeAddress:
    number: int

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    @property
    def ip(self) -> str:
        return f"192.0.2.{10 + self.number}"

    @property
    def pods(self) -> str:
        return f"10.244.{self.number}.0/24"

    @property
    def signs_its_own_certificate(self) -> bool:
        """One kubelet does, as under kubeadm. The other has the cluster sign it."""
        return self.number == 1


NODES = (NodeAddress(1), NodeAddress(2))
