"""The controller with the chart's rights and its admission policy, on a real API server."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import yaml

from cluster import Cluster
from tools import CHART, EVICTCAST, attempt, only, render, wait_for

AS_CONTROLLER = "--as=system:serviceaccount:default:evictcast-controller"
THEIRS = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
OURS = {"key": "evictcast/pressure", "value": "until-20200101T000000Z", "effect": "NoSchedule"}
RIGHTS = {f"{verb} nodes" for verb in ("get", "list", "watch", "patch")} | {
    "list pods",
    "list poddisruptionbudgets",
    "get persistentvolumeclaims",
    "get persistentvolumes",
    "create events",
    "get pods/portforward",
    "create pods/portforward",
    "create leases",
    "get leases",
    "update leases",
}


class Controller(Cluster):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.must("helm install evictcast --set controller.enabled=true", CHART)
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {"a": "b"}}}
        cls.must("kubectl create -f -", given=node)
        wait_for(
            lambda: "nothing of a Node" in cls.patch({"spec": {"unschedulable": True}}, dry=True),
            cls.home / "api.log",
        )

    @classmethod
    def patch(cls, body: Any, dry: bool = False) -> str:
        """Gives any refusal."""
        flags = [AS_CONTROLLER, f"--dry-run={'server' if dry else 'none'}", "-p", json.dumps(body)]
        return cls.ask("kubectl patch node a", *flags).stderr

    def set_taints(self, *taints: Any) -> None:
        self.must("kubectl patch node a -p", json.dumps({"spec": {"taints": list(taints)}}))

    def taints(self) -> list[str]:
        return self.must("kubectl get node a -o jsonpath={.spec.taints[*].key}").split()

    def environment_of(self, account: str) -> dict[str, str]:
        login: Path = self.login(account, account)
        return os.environ | {"HOME": str(self.home), "KUBECONFIG": str(login)}

    def test_it_may_evict_only_once_it_is_told_to_act(self) -> None:
        self.assertEqual(self.rights("default", "evictcast-controller"), RIGHTS)
        self.must("helm upgrade evictcast --reuse-values --set controller.act=true", CHART)
        self.assertEqual(
            self.rights("default", "evictcast-controller"), RIGHTS | {"create pods/eviction"}
        )
        self.assertIn("patch nodes/status", self.rights("default", "evictcast"))
        self.assertNotIn("create pods/eviction", self.rights("default", "evictcast"))

    def test_the_policy_lets_it_change_only_its_own_taint(self) -> None:
        self.set_taints(THEIRS)
        for body, refusal in [
            ({"spec": {"taints": []}}, "no taint but"),
            ({"spec": {"taints": [THEIRS, THEIRS | {"key": "more"}]}}, "no taint but"),
            ({"spec": {"taints": [THEIRS, OURS | {"effect": "NoExecute"}]}}, "NoSchedule"),
            ({"spec": {"unschedulable": True}}, "nothing of a Node"),
            ({"metadata": {"labels": {"a": None}}}, "nothing of a Node"),
            ({"metadata": {"annotations": {"a": "b"}}}, "nothing of a Node"),
        ]:
            self.assertIn(refusal, self.patch(body))
        self.assertEqual(self.patch({"spec": {"taints": [THEIRS, OURS]}}), "")
        self.set_taints()
        self.assertEqual(self.patch({"spec": {"taints": [OURS]}}), "")

    def test_with_these_rights_it_leads_and_removes_an_expired_taint(self) -> None:
        self.set_taints(THEIRS, OURS)
        log = self.home / "controller.log"
        with log.open("w") as output:
            environment = self.environment_of("evictcast-controller")
            process = subprocess.Popen([EVICTCAST, "controller"], env=environment, stderr=output)
        self.addCleanup(process.wait)
        self.addCleanup(process.terminate)
        wait_for(lambda: self.taints() == ["dedicated"], log)
        self.assertNotIn("WARN", log.read_text())

    def test_a_hook_removes_the_taints_after_an_uninstall_or_when_it_is_turned_off(self) -> None:
        def hook_of(documents: list[Any]) -> list[Any]:
            return [it for it in documents if it and it["metadata"]["name"].endswith("-untaint")]

        off = "helm upgrade evictcast --reset-values --dry-run=server -o json"
        hooks = json.loads(self.must(off, CHART))["hooks"]
        hook = hook_of([yaml.safe_load(it["manifest"]) for it in hooks])
        job = only("Job", hook)
        self.assertEqual(job["metadata"]["annotations"]["helm.sh/hook"], "post-upgrade")
        on_uninstall = only("Job", hook_of(render({"controller": {"enabled": True}})))
        self.assertEqual(on_uninstall["metadata"]["annotations"]["helm.sh/hook"], "post-delete")
        self.assertEqual(hook_of(render({})), [])

        for document in hook:
            self.must("kubectl create -f -", given=document)
        self.set_taints(THEIRS, OURS)
        pod = job["spec"]["template"]["spec"]
        self.assertEqual(pod["tolerations"][0]["key"], OURS["key"])
        environment = self.environment_of(pod["serviceAccountName"])
        done = attempt(EVICTCAST, *pod["containers"][0]["args"], env=environment)
        self.assertEqual((done.returncode, self.taints()), (0, ["dedicated"]), done.stderr)
