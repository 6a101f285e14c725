"""What the chart renders."""

import json
import os
import shutil
import tomllib
import unittest
from typing import Any

import yaml

from tools import (
    CHART,
    EVERYTHING,
    EVICTCAST,
    REPOSITORY,
    agent_pod,
    attempt,
    only,
    render,
    run,
    scratch,
)

OPERATOR = "monitoring.coreos.com/v1"


class Copies(unittest.TestCase):
    maxDiff = None

    def test_the_plain_manifests_and_the_charts_copies_are_up_to_date(self) -> None:
        run("helm", "lint", "--strict", CHART)
        folder = scratch(type(self))
        run(REPOSITORY / "deploy/render", folder)
        written = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
        self.assertEqual(len(written), 8)
        for name in written:
            kept = (REPOSITORY / "deploy" / name).read_text()
            self.assertEqual(kept, (folder / name).read_text(), "run deploy/render")

    def test_a_copy_of_the_charts_folder_renders_the_same(self) -> None:
        copy = shutil.copytree(CHART, scratch(type(self)) / "chart", symlinks=True)
        self.assertEqual(render(EVERYTHING, chart=copy), render(EVERYTHING))

    def test_a_released_chart_names_its_image(self) -> None:
        folder = scratch(type(self))
        given = os.environ | {"DIST": str(folder), "IMAGE": "example.com:5000/team/evictcast"}
        run(REPOSITORY / "deploy/package", "chart", env=given)
        (package,) = folder.iterdir()
        pod = only("DaemonSet", render({}, chart=package))["spec"]["template"]["spec"]
        self.assertRegex(pod["containers"][0]["image"], r"^example.com:5000/team/evictcast:\d")

    def test_the_service_has_the_images_allocator_settings(self) -> None:
        settings = (REPOSITORY / "deploy/image/allocator.env").read_text()
        unit = (REPOSITORY / "deploy/debian/evictcast.service").read_text()
        self.assertIn(f"\nEnvironment={settings}", unit)

    def test_versions_are_the_crates(self) -> None:
        crate = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
        chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
        self.assertEqual({chart["version"], chart["appVersion"]}, {crate["version"]})
        for file in ("Dockerfile", ".github/workflows/release.yaml"):
            self.assertIn(f"rust:{crate['rust-version']}-", (REPOSITORY / file).read_text())

    def test_the_packaged_chart_holds_the_rules_and_the_dashboards(self) -> None:
        folder = scratch(type(self))
        run("helm", "package", CHART, "--destination", folder)
        (package,) = folder.iterdir()
        text = run("helm", "template", package, "--values=-", input=json.dumps(EVERYTHING))
        documents = [document for document in yaml.safe_load_all(text) if document]
        rules = yaml.safe_load((REPOSITORY / "deploy/prometheus/evictcast.rules.yaml").read_text())
        self.assertEqual(only("PrometheusRule", documents)["spec"], rules)
        extra = REPOSITORY / "deploy/prometheus/evictcast-extra.rules.yaml"
        values = {"prometheusRule": {"enabled": True, "extraAlerts": True}}
        self.assertEqual(
            only("PrometheusRule", render(values))["spec"]["groups"],
            rules["groups"] + yaml.safe_load(extra.read_text())["groups"],
        )
        held = [document["data"] for document in documents if document["kind"] == "ConfigMap"]
        files = sorted((REPOSITORY / "grafana/dashboards").glob("*.json"))
        self.assertGreater(len(files), 1)
        self.assertEqual(held, [{f"evictcast-{file.name}": file.read_text()} for file in files])

    def test_the_manual_has_every_value(self) -> None:
        page = (REPOSITORY / "docs/reference/chart.md").read_text()
        schema = json.loads((CHART / "values.schema.json").read_text())
        for name in set(schema["properties"]) - {"global", "enabled"}:
            keys = schema["properties"][name].get("properties")
            for value in [f"{name}.{key}" for key in keys] if keys else [name]:
                self.assertTrue(f"`{value}`" in page, value)


class Privileges(unittest.TestCase):
    def test_the_agent_runs_everywhere_and_is_never_evicted(self) -> None:
        pod = agent_pod({})
        self.assertEqual(pod["tolerations"], [{"operator": "Exists"}])
        self.assertEqual(pod["priorityClassName"], "system-node-critical")

    def test_with_every_option_it_has_only_what_the_manual_lists(self) -> None:
        pod = agent_pod(EVERYTHING | {"web": {"secret": "web"}})
        self.assertEqual([key for key in pod if key.startswith("host")], ["hostPID"])
        self.assertTrue(pod["securityContext"]["runAsNonRoot"])
        self.assertEqual(pod["securityContext"]["seccompProfile"]["type"], "RuntimeDefault")
        paths = {
            volume["name"]: volume["hostPath"]["path"]
            for volume in pod["volumes"]
            if "hostPath" in volume
        }
        self.assertEqual(paths, {"host": "/", "recording": "/var/lib/evictcast"})

        (first,), (agent,) = pod["initContainers"], pod["containers"]
        for container, added in ((first, ["CHOWN"]), (agent, ["DAC_READ_SEARCH", "IPC_LOCK"])):
            confined = {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"], "add": added},
            }
            self.assertEqual(container["securityContext"], confined)
            mounts = container["volumeMounts"]
            self.assertEqual(
                [mount["name"] for mount in mounts if "readOnly" not in mount], ["recording"]
            )
        self.assertEqual(len(first["volumeMounts"]), 1)
        host = agent["volumeMounts"][0]
        self.assertEqual((host["readOnly"], host["mountPropagation"]), (True, "HostToContainer"))

    def test_without_the_kubelets_api_it_has_no_token_no_role_and_no_way_out(self) -> None:
        documents = render({"kubelet": {"enabled": False}, "networkPolicy": {"enabled": True}})
        kinds = {document["kind"] for document in documents}
        self.assertEqual(kinds, {"DaemonSet", "NetworkPolicy", "ServiceAccount"})
        pod = only("DaemonSet", documents)["spec"]["template"]["spec"]
        self.assertIs(pod["automountServiceAccountToken"], False)
        self.assertNotIn("--kubelet", " ".join(pod["containers"][0]["args"]))
        policy = only("NetworkPolicy", documents)["spec"]
        self.assertEqual(
            (policy["policyTypes"], policy.get("egress")), (["Ingress", "Egress"], None)
        )


class NoValues(unittest.TestCase):
    def kinds(self, *flags: str) -> set[str]:
        always = {"ClusterRole", "ClusterRoleBinding", "DaemonSet", "ServiceAccount"}
        return {document["kind"] for document in render({}, *flags)} ^ always

    def test_each_cluster_gets_the_objects_that_it_needs(self) -> None:
        operator = [
            f"--api-versions={OPERATOR}/{kind}" for kind in ("PodMonitor", "PrometheusRule")
        ]
        gke = "--kube-version=v1.33.5-gke.1308000"
        self.assertEqual(self.kinds(), set())
        self.assertEqual(self.kinds(*operator), {"ConfigMap", "PodMonitor", "PrometheusRule"})
        self.assertEqual(self.kinds(gke), {"ResourceQuota"})
        self.assertEqual(self.kinds(gke, "--namespace=kube-system"), set())
        off = "--set=podMonitor.enabled=false,prometheusRule.enabled=false,dashboards.enabled=false"
        self.assertEqual(self.kinds(*operator, off), set())

    def test_no_version_needs_the_node_proxy_or_skips_verification(self) -> None:
        for version in ("1.28.0", "1.34.3"):
            text = json.dumps(render({}, f"--kube-version={version}"))
            self.assertNotRegex(text, "nodes/proxy|insecure|kubelet-ca-file")

    def test_openshift_gets_its_scc_and_chooses_the_jobs_user(self) -> None:
        values = {"kubelet": {"enabled": False}}
        flag = "--api-versions=security.openshift.io/v1"
        documents = render(values, flag)
        (rule,) = only("ClusterRole", documents)["rules"]
        self.assertEqual((rule["verbs"], rule["resourceNames"]), (["use"], ["privileged"]))
        pod = only("DaemonSet", documents)["spec"]["template"]["spec"]
        self.assertEqual(pod["securityContext"]["seLinuxOptions"], {"type": "spc_t"})
        for kind in ("CronJob", "Job"):
            self.assertIn("runAsUser", json.dumps(only(kind, render(EVERYTHING))))
            self.assertNotIn("runAsUser", json.dumps(only(kind, render(EVERYTHING, flag))))

    def test_virtual_nodes_are_left_out_of_every_term_of_an_affinity(self) -> None:
        required = "requiredDuringSchedulingIgnoredDuringExecution"

        def keys(affinity: Any) -> list[list[str]]:
            rendered = agent_pod({"affinity": affinity})["affinity"]["nodeAffinity"][required]
            terms = rendered["nodeSelectorTerms"]
            return [[rule["key"] for rule in term["matchExpressions"]] for term in terms]

        ours = ["eks.amazonaws.com/compute-type", "type"]
        self.assertEqual(keys({}), [ours])
        terms = [{"matchExpressions": [{"key": key, "operator": "Exists"}]} for key in "ab"]
        theirs = {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}
        self.assertEqual(keys(theirs), [["a", *ours], ["b", *ours]])


class Values(unittest.TestCase):
    def test_they_stay_text(self) -> None:
        text = 'a"\n  hostNetwork: true # {{ fail "run" }} $(NODE_IP)'
        pod = agent_pod(
            {
                "image": {"repository": text, "tag": "1", "pullSecrets": [text]},
                "kubelet": {"tls": "self", "certificate": f"/{text}"},
                "extraArgs": [text],
                "seLinuxType": text,
                "web": {"secret": text},
                "recorder": {"enabled": True, "path": f"/{text}/evictcast"},
            }
        )
        (agent,) = pod["containers"]
        unexpanded = text.replace("$", "$$")
        self.assertEqual(agent["args"][-1], unexpanded)
        self.assertIn(f"--kubelet-ca-file=/host/{unexpanded}", agent["args"])
        self.assertEqual((agent["image"], pod["imagePullSecrets"]), (f"{text}:1", [{"name": text}]))
        self.assertEqual(pod["securityContext"]["seLinuxOptions"], {"type": text})
        self.assertEqual(pod["volumes"][1]["secret"]["secretName"], text)
        self.assertEqual(pod["volumes"][2]["hostPath"]["path"], f"/{text}/evictcast")

    def test_the_values_that_most_charts_take(self) -> None:
        pods = {"tolerations": [], "priorityClassName": "", "updateStrategy": {"type": "OnDelete"}}
        labels = {
            "commonLabels": {"team": "a"},
            "podLabels": {"app.kubernetes.io/component": "x", "mesh": "off"},
        }
        dashboards = {"dashboards": {"enabled": True, "annotations": {"grafana_folder": "Nodes"}}}
        documents = render(EVERYTHING | pods | labels | dashboards | {"fullnameOverride": "watch"})
        for document in documents:
            self.assertEqual(document["metadata"]["labels"]["team"], "a")
            self.assertRegex(document["metadata"]["name"], "^watch($|-)")
            if document["kind"] == "ConfigMap":
                self.assertEqual(document["metadata"]["annotations"], {"grafana_folder": "Nodes"})
        spec = only("DaemonSet", documents)["spec"]
        self.assertEqual(spec["updateStrategy"], {"type": "OnDelete"})
        self.assertFalse({"tolerations", "priorityClassName"} & set(spec["template"]["spec"]))
        wanted = spec["selector"]["matchLabels"] | {"team": "a", "mesh": "off"}
        self.assertEqual(spec["template"]["metadata"]["labels"], wanted)
        renamed = only("DaemonSet", render({"nameOverride": "cast"}, release="prod"))
        self.assertEqual(renamed["metadata"]["name"], "prod-cast")

    def test_an_upgrade_that_reuses_older_values_gets_the_defaults(self) -> None:
        schema = json.loads((CHART / "values.schema.json").read_text())
        lacking: Any = {
            name: None
            for name in schema["properties"]
            if name not in [*schema["required"], "global", "enabled"]
        }
        older = {name: {"enabled": True} for name in EVERYTHING if name in schema["required"]}
        for name in older:
            part = schema["properties"][name]
            lacking[name] = older[name] | dict.fromkeys(
                set(part["properties"]) - set(part["required"])
            )
        self.assertEqual(render(lacking), render(older))

    def test_alerts_can_be_left_out_labelled_and_linked(self) -> None:
        options = {
            "enabled": True,
            "disabled": {"EvictionPressureFlapping": True, "EvictionWave": False},
            "additionalRuleLabels": {"team": "nodes", "severity": "none"},
            "runbookUrl": "https://example.com/runbooks",
        }
        groups = only("PrometheusRule", render({"prometheusRule": options}))["spec"]["groups"]
        self.assertTrue(all(group["rules"] for group in groups))
        alerts = {rule.get("alert"): rule for group in groups for rule in group["rules"]}
        self.assertNotIn("EvictionPressureFlapping", alerts)
        self.assertEqual(
            alerts["EvictionWave"]["labels"], {"team": "nodes", "severity": "critical"}
        )
        link = alerts["EvictionWave"]["annotations"]["runbook_url"]
        self.assertEqual(link, "https://example.com/runbooks#evictionwave")

    def test_the_alertmanagerconfig_is_the_plain_file(self) -> None:
        def plain(matchers: list[Any]) -> list[str]:
            return [f'{m["name"]}{m["matchType"]}"{m["value"]}"' for m in matchers]

        pager = {"webhookConfigs": [{"url": "http://pager"}]}
        documents = render({"alertmanagerConfig": {"enabled": True, "pager": pager}})
        spec = only("AlertmanagerConfig", documents)["spec"]
        file = yaml.safe_load((REPOSITORY / "deploy/alertmanager/alertmanager.yaml").read_text())
        self.assertEqual(spec["receivers"], [pager | {"name": "pager"}, {"name": "tickets"}])
        self.assertEqual(
            [
                [plain(r["sourceMatch"]), plain(r["targetMatch"]), r["equal"]]
                for r in spec["inhibitRules"]
            ],
            [list(rule.values()) for rule in file["inhibit_rules"]],
        )
        self.assertEqual(
            [(plain(route["matchers"]), route["groupBy"]) for route in spec["route"]["routes"]],
            [(route["matchers"], route["group_by"]) for route in file["route"]["routes"]],
        )

    def test_the_cronjob_takes_cleanups_options(self) -> None:
        options = {
            "enabled": True,
            "excludeNamespaces": ["a", "b"],
            "ownerKinds": ["Job"],
            "list": True,
        }
        job = only("CronJob", render({"cleanup": options}))["spec"]["jobTemplate"]
        arguments = job["spec"]["template"]["spec"]["containers"][0]["args"]
        self.assertEqual(arguments[4:], ["--exclude-namespace=a,b", "--owner-kind=Job", "--list"])
        self.assertIn(
            "cannot read the kubeconfig",
            attempt(EVICTCAST, *arguments, "--kubeconfig=/none").stderr,
        )

    def test_mistakes_are_refused_by_name(self) -> None:
        mistakes: dict[str, Any] = {
            "podmonitor": {"podmonitor": {"enabled": True}},
            "allowProxy": {"kubelet": {"allowProxy": "false"}},
            "path": {"recorder": {"path": "/var/lib"}},
            "from": {"networkPolicy": {"from": []}},
            "olderThan": {"cleanup": {"olderThan": "1h, --keep=0"}},
            "EvictionIminent": {
                "prometheusRule": {"enabled": True, "disabled": {"EvictionIminent": True}}
            },
            "maxSurge": {
                "publish": {"enabled": True},
                "updateStrategy": {"rollingUpdate": {"maxSurge": 1}},
            },
            "ownerKinds": {"cleanup": {"ownerKinds": ["Job, --keep=0"]}},
            "web.secret": {"web": {"tls": "server"}},
        }
        for name, values in mistakes.items():
            done = attempt("helm", "template", CHART, "--values=-", input=json.dumps(values))
            self.assertIn(name, done.stderr.partition("Error:")[2])

    def test_probes_and_scrapes_follow_tls(self) -> None:
        for tls, probe in (("server", "HTTPS"), ("mutual", "tcpSocket")):
            monitor = {"enabled": True, "endpoint": {"interval": "1m"}}
            documents = render({"web": {"secret": "web", "tls": tls}, "podMonitor": monitor})
            (agent,) = only("DaemonSet", documents)["spec"]["template"]["spec"]["containers"]
            self.assertIn(probe, str(agent["livenessProbe"]))
            self.assertIn(probe, str(agent["readinessProbe"]))
            (endpoint,) = only("PodMonitor", documents)["spec"]["podMetricsEndpoints"]
            self.assertEqual((endpoint["scheme"], endpoint["interval"]), ("https", "1m"))


class Scraping(unittest.TestCase):
    def test_prometheus_gives_a_pod_the_labels_that_the_alerts_need(self) -> None:
        documents = render(EVERYTHING)
        monitor, template = only("PodMonitor", documents), only("DaemonSet", documents)["spec"]
        self.assertEqual(monitor["spec"]["selector"], template["selector"])
        (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
        self.assertIs(endpoint["honorLabels"], True)
        (port,) = template["template"]["spec"]["containers"][0]["ports"]
        self.assertEqual(endpoint["port"], port["name"])

        # The operator sets these, and then applies the PodMonitor's own steps.
        labels = dict.fromkeys(("job", "namespace", "pod", "container", "endpoint"), "operator")
        labels["__meta_kubernetes_pod_node_name"] = "node-7"
        steps = json.dumps(endpoint["relabelings"]).replace("Label", "_label")
        target = {"targets": ["127.0.0.1:10147"], "labels": labels}
        job = {"job_name": "own", "static_configs": [target], "relabel_configs": json.loads(steps)}
        config = scratch(type(self)) / "prometheus.yaml"
        config.write_text(json.dumps({"scrape_configs": [job]}))
        found = run("promtool", "check", "service-discovery", "--timeout=3s", config, "own")
        given = {
            key: value for key, value in json.loads(found)[0]["labels"].items() if key[0] != "_"
        }
        self.assertEqual(given, {"job": "evictcast", "node": "node-7", "instance": "node-7"})
