"""A real kube-apiserver and etcd on loopback, for a class of tests."""

import json
import os
import secrets
import subprocess
import unittest
from pathlib import Path
from typing import Any

from tools import attempt, free_port, run, scratch, start, wait_for

OPERATORS_KINDS = {
    "PodMonitor": "v1",
    "Prometheus": "v1",
    "PrometheusRule": "v1",
    "AlertmanagerConfig": "v1alpha1",
}


def stand_in_definition(kind: str) -> Any:
    """It checks no field. $OPERATOR_CRDS can name a folder with the Prometheus Operator's own."""
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    group = "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": OPERATORS_KINDS[kind], "served": True, "storage": True, "schema": schema}
            ],
        },
    }


class Cluster(unittest.TestCase):
    home: Path

    @classmethod
    def setUpClass(cls) -> None:
        home = cls.home = scratch(cls)
        client, peer, server = (f"127.0.0.1:{free_port()}" for _ in range(3))
        token = secrets.token_hex(16)
        (home / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", home / "sa.key", "2048")
        etcd = f"""etcd --data-dir=etcd --listen-client-urls=http://{client}
            --advertise-client-urls=http://{client} --listen-peer-urls=http://{peer}
            --initial-advertise-peer-urls=http://{peer} --initial-cluster=default=http://{peer}"""
        api = f"""kube-apiserver --etcd-servers=http://{client} --secure-port={server.split(":")[1]}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
            --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC
            --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=test
            --service-account-key-file=sa.key --service-account-signing-key-file=sa.key"""
        start(cls, home / "etcd.log", *etcd.split())
        start(cls, home / "api.log", *api.split())
        cluster = {"server": f"https://{server}", "certificate-authority": "certs/apiserver.crt"}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        (home / "kubeconfig").write_text(json.dumps(kubeconfig))
        wait_for(lambda: cls.ask("kubectl get --raw /readyz").returncode == 0, home / "api.log")

        if folder := os.environ.get("OPERATOR_CRDS"):
            cls.must("kubectl create -f", folder)
        else:
            for kind in OPERATORS_KINDS:
                cls.must("kubectl create -f -", given=stand_in_definition(kind))
        cls.must("kubectl wait --for=condition=Established --all crd")

    @classmethod
    def ask(
        cls, words: str, *more: str | Path, given: Any = None
    ) -> subprocess.CompletedProcess[str]:
        isolated = {"HOME": str(cls.home), "KUBECONFIG": str(cls.home / "kubeconfig")}
        return attempt(*words.split(), *more, input=json.dumps(given), env=os.environ | isolated)

    @classmethod
    def must(cls, words: str, *more: str | Path, given: Any = None) -> str:
        done = cls.ask(words, *more, given=given)
        assert done.returncode == 0, f"{words}: {done.stderr}"
        return done.stdout

    @classmethod
    def login(cls, account: str, name: str) -> Path:
        config = json.loads((cls.home / "kubeconfig").read_text())
        config["users"][0]["user"]["token"] = cls.must(f"kubectl create token {account}").strip()
        (cls.home / name).write_text(json.dumps(config))
        return cls.home / name

    def rights(self, namespace: str, account: str) -> set[str]:
        """All that the server lets an account do, beyond what it lets any account."""

        def granted(name: str) -> set[str]:
            review = {
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectRulesReview",
                "spec": {"namespace": namespace},
            }
            create = "kubectl create --validate=false -o json -f -"
            answer = self.must(
                create, f"--as=system:serviceaccount:{namespace}:{name}", given=review
            )
            status = json.loads(answer)["status"]
            return {
                f"{verb} {what}"
                for rule in status["resourceRules"] + status["nonResourceRules"]
                for verb in rule["verbs"]
                for what in rule.get("resources") or rule["nonResourceURLs"]
            }

        return granted(account) - granted("nobody")
