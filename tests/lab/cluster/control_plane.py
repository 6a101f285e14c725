"""etcd, the API server, the scheduler and the controller manager, with kubeadm's access rules."""

import json
import secrets
from pathlib import Path

from cluster.programs import Process, Programs
from guest.addresses import API_SERVER, NODES, SERVICES
from guest.system import wait_for

CERTIFICATES = f"""
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
signed="$new -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
cd "$HOME"
$new -subj /CN=lab -keyout ca.key -out ca.crt
$signed -subj /CN=api -addext subjectAltName=IP:{API_SERVER} -keyout api.key -out api.crt
$signed -subj /O=system:masters/CN=admin -keyout admin.key -out admin.crt
"""


class ControlPlane:
    def __init__(self, programs: Programs, etcd: Path, servers: Path) -> None:
        self.programs = programs
        self.servers = servers
        self.tokens = {name: secrets.token_hex(16) for name in ("admin", *(n.name for n in NODES))}
        users = [f"{self.tokens['admin']},admin,admin,system:masters"]
        users += [
            f"{self.tokens[n.name]},system:node:{n.name},{n.name},system:nodes" for n in NODES
        ]
        (programs.home / "tokens.csv").write_text("\n".join(users))
        programs.run(CERTIFICATES)
        self.write_kubeconfig(programs.home / "admin.conf", "admin", "ca.crt")

        programs.start("etcd", [str(etcd), "--data-dir=etcd"])
        self.api_server = self.start_api_server()
        shared = "--kubeconfig=admin.conf --leader-elect=false --secure-port=0"
        self.start("kube-scheduler", shared)
        # An emulated kubelet can be silent for a long time.
        self.start(
            "kube-controller-manager",
            f"""{shared} --root-ca-file=ca.crt --service-account-private-key-file=ca.key
            --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key
            --node-monitor-grace-period=5m""",
        )

    def start(self, name: str, flags: str) -> Process:
        return self.programs.start(name, [str(self.servers / name), *flags.split()])

    def start_api_server(self) -> Process:
        self.api_server = self.start(
            "kube-apiserver",
            f"""--etcd-servers=http://127.0.0.1:2379 --bind-address={API_SERVER} --secure-port=443
            --advertise-address={API_SERVER} --endpoint-reconciler-type=none
            --service-cluster-ip-range={SERVICES} --tls-cert-file=api.crt
            --tls-private-key-file=api.key --token-auth-file=tokens.csv
            --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
            --service-account-issuer=lab --service-account-key-file=ca.crt
            --service-account-signing-key-file=ca.key --kubelet-client-certificate=admin.crt
            --kubelet-client-key=admin.key --kubelet-preferred-address-types=InternalIP""",
        )
        wait_for("the API server", lambda: self.programs.run("kubectl get --raw /readyz"), 120)
        return self.api_server

    def stop_api_server(self) -> None:
        self.api_server.kill()
        self.api_server.wait()

    def write_kubeconfig(self, path: Path, user: str, authority: str) -> None:
        cluster = {"server": f"https://{API_SERVER}", "certificate-authority": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        }
        path.write_text(json.dumps(config))
