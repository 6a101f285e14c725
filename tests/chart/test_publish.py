"""`agent --publish` with the chart's rights and its admission policy, on a real API server."""

import json
import shutil
import ssl
import subprocess
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import yaml

from busy_node import RECORDING
from cluster import Cluster
from tools import CHART, EVICTCAST, only, run, wait_for

READY = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
OURS = {"type": "EvictionImminent", "status": "True"}


def conditions(*entries: Any) -> Any:
    return {"status": {"conditions": list(entries)}}


class Publishing(Cluster):
    agent: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.must("helm install evictcast --set publish.enabled=true", CHART)
        for name in ("own", "other"):
            metadata = {"name": name, "labels": {"pool": "a"}}
            cls.must(
                "kubectl create -f -",
                given={"apiVersion": "v1", "kind": "Node", "metadata": metadata}
                | conditions(READY),
            )
        spec = {
            "nodeName": "own",
            "serviceAccountName": "evictcast",
            "containers": [{"name": "a", "image": "a"}],
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec}
        cls.must("kubectl create -f -", given=pod)
        cls.agent = cls.login(
            "evictcast --bound-object-kind=Pod --bound-object-name=agent", "agent"
        )
        wait_for(
            lambda: "own two" in cls.patch("own", conditions(READY | {"reason": "A"})),
            cls.home / "api.log",
        )

    @classmethod
    def write(cls, path: str, body: Any, login: Path | None = None) -> str:
        """Gives any refusal. kubectl would first read the Node, which the agent may not."""
        config = json.loads((login or cls.agent).read_text())
        is_patch = "/status" in path
        kind = "strategic-merge-patch+json" if is_patch else "json"
        headers = {
            "Authorization": f"Bearer {config['users'][0]['user']['token']}",
            "Content-Type": f"application/{kind}",
        }
        url = config["clusters"][0]["cluster"]["server"] + path
        request = Request(
            url, json.dumps(body).encode(), headers, method="PATCH" if is_patch else "POST"
        )
        trust = ssl.create_default_context(cafile=cls.home / "certs/apiserver.crt")
        try:
            build_opener(ProxyHandler({}), HTTPSHandler(context=trust)).open(request).close()
        except HTTPError as error:
            return str(json.load(error)["message"])
        return ""

    @classmethod
    def patch(cls, node: str, body: Any, login: Path | None = None) -> str:
        return cls.write(f"/api/v1/nodes/{node}/status?dryRun=All", body, login)

    def statuses(self) -> dict[str, str]:
        node = json.loads(self.must("kubectl get node own -o json"))
        return {entry["type"]: entry["status"] for entry in node["status"]["conditions"]}

    def test_an_agent_is_confined_to_its_own_node_and_its_two_conditions(self) -> None:
        self.assertEqual(self.patch("own", conditions(OURS)), "")
        self.assertIn("the node that its pod is on", self.patch("other", conditions(OURS)))
        podless = self.login("evictcast", "podless")
        self.assertIn("the node that its pod is on", self.patch("own", conditions(OURS), podless))
        for entry in (
            READY | {"status": "False"},
            {"type": "Ready", "$patch": "delete"},
            OURS | {"type": "Other"},
        ):
            self.assertIn("own two conditions", self.patch("own", conditions(OURS, entry)))
        changes: list[Any] = [
            {"metadata": {"labels": {"pool": "b"}}},
            {"metadata": {"labels": None}},
            {"metadata": {"annotations": {"a": "b"}}},
            {"status": {"capacity": {"memory": "1Ti"}}},
        ]
        for change in changes:
            self.assertIn("nothing of a Node but", self.patch("own", change))

    def test_its_events_are_in_its_own_name(self) -> None:
        def refusal(component: str, host: str, about: str) -> str:
            source, node = {"component": component, "host": host}, {"kind": "Node", "name": about}
            event = {"metadata": {"name": "a"}, "involvedObject": node, "source": source}
            return self.write("/api/v1/namespaces/default/events?dryRun=All", event)

        self.assertEqual(refusal("evictcast", "own", "own"), "")
        for forged in (
            ("kubelet", "own", "own"),
            ("evictcast", "other", "own"),
            ("evictcast", "own", "other"),
        ):
            self.assertIn("an evictcast agent may", refusal(*forged))

    def test_conditions_are_set_left_unknown_and_removed(self) -> None:
        host, log = self.home / "host", self.home / "agent.log"
        shutil.copytree(RECORDING / "snapshot/root", host)
        flags = """--publish --node-name=own --web.listen-address=127.0.0.1:0
            --eviction-hard=memory.available<99%"""
        command: list[str | Path] = [
            EVICTCAST,
            "agent",
            *flags.split(),
            "--host-root",
            host,
            "--kubeconfig",
            self.agent,
        ]
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as agent:
            try:
                wait_for(lambda: self.statuses().get("EvictionImminent") == "True", log)
                wait_for(
                    lambda: (
                        "evictcast  memory.available is past"
                        in self.must("kubectl describe node own")
                    ),
                    log,
                )
            finally:
                agent.terminate()
        stopped = {"EvictionImminent": "Unknown", "EvictionMisconfigured": "Unknown"}
        self.assertEqual(self.statuses(), stopped | {"Ready": "True"})

        hooks = self.home / "hooks.yaml"
        hooks.write_text(self.must("helm get hooks evictcast"))
        self.must("kubectl create --validate=strict --warnings-as-errors -f", hooks)
        self.assertEqual(
            self.rights("default", "evictcast-unpublish"), {"list nodes", "patch nodes/status"}
        )
        job = only("Job", list(filter(None, yaml.safe_load_all(hooks.read_text()))))
        arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
        said = run(EVICTCAST, *arguments, "--kubeconfig", self.login("evictcast-unpublish", "hook"))
        self.assertEqual(
            (said, self.statuses()), ("Took the conditions off 1 Node.\n", {"Ready": "True"})
        )
