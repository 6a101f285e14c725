import socket
import threading
from collections.abc import Iterator
from contextlib import suppress

from cluster.lab import BUSYBOX, Claim, ClusterLab
from cluster.monitoring import PROMETHEUS
from guest.addresses import GATEWAY
from guest.system import wait_for

NAME = "prometheus-operated"


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def relay(listener: socket.socket) -> None:
    """The API server passes no request on to a loopback address, which is all Prometheus has."""
    host, port = PROMETHEUS.split(":")
    with suppress(OSError):
        while True:
            client, _ = listener.accept()
            server = socket.create_connection((host, int(port)))
            for pair in ((client, server), (server, client)):
                threading.Thread(target=copy, args=pair, daemon=True).start()


def add_service(lab: ClusterLab, port: int) -> None:
    """Its one pod never runs, and only lends the Service an address."""
    metadata = {"namespace": "watching", "name": NAME, "labels": {"app": NAME}}
    spec = {"schedulerName": "none", "containers": [{"name": "prometheus", "image": BUSYBOX}]}
    lab.run("kubectl create namespace watching")
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    wait_for("the namespace", lambda: lab.run("kubectl create -f -", pod))
    status = {"podIP": GATEWAY, "conditions": [{"type": "Ready", "status": "True"}]}
    patch = f"kubectl patch -n watching pod/{NAME} --subresource=status --patch-file=/dev/stdin"
    lab.run(patch, {"status": status})
    service = {"clusterIP": "None", "ports": [{"name": "web", "port": 9090}]}
    lab.run(
        "kubectl create -f -",
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    )
    target = {"kind": "Pod", "namespace": "watching", "name": NAME}
    subset = {
        "addresses": [{"ip": GATEWAY, "targetRef": target}],
        "ports": [{"name": "web", "port": port}],
    }
    # The API server's proxy goes by these, and not by an EndpointSlice.
    lab.run(
        "kubectl create -f -",
        {"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": [subset]},
    )
    ready = f"/api/v1/namespaces/watching/services/{NAME}:9090/proxy/-/ready"
    lab.run(f"kubectl get --raw {ready}")


def case(lab: ClusterLab) -> Iterator[Claim]:
    """`why` and `replay` find Prometheus, and reach it through a real API server."""
    with socket.create_server((GATEWAY, 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        try:
            add_service(lab, listener.getsockname()[1])
            answer = lab.plugin("why -A --since 2h")
            yield Claim(
                answer["prometheus"] == f"watching/{NAME}:9090",
                f"`why` used {answer['prometheus']}, and has {answer['summary']['causes']}",
            )
            nodes = [node["node"] for node in lab.plugin("replay --since 30m")["nodes"]]
            yield Claim(len(nodes) == len(lab.nodes), f"`replay` with no source has {nodes}")
        finally:
            lab.run("kubectl delete namespace watching")
