"""The chart on a real kube-apiserver and etcd, on loopback."""

import json

from cluster import Cluster
from tools import CHART, EVERYTHING, REPOSITORY

KUBELET_RIGHTS = {f"get nodes/{part}" for part in ("configz", "metrics", "pods", "stats")}
AGENTS_RIGHTS = KUBELET_RIGHTS | {"list pods", "watch pods", "list poddisruptionbudgets"}
PUBLISHERS_RIGHTS = {"patch nodes/status", "create events"}
CLEANUPS_RIGHTS = {"get pods", "list pods", "delete pods"}


class Release(Cluster):
    def test_the_plain_manifest_applies_and_its_pod_is_admitted(self) -> None:
        apply = "kubectl apply --warnings-as-errors --validate=strict -f"
        self.must(apply, REPOSITORY / "deploy/evictcast.yaml")
        self.assertEqual(self.rights("evictcast", "evictcast"), AGENTS_RIGHTS)
        stored = json.loads(self.must("kubectl get daemonset evictcast -n evictcast -o json"))
        pod = {"apiVersion": "v1", "kind": "Pod", **stored["spec"]["template"]}
        pod["metadata"]["name"] = "agent"
        admitted = json.loads(self.must("kubectl create -n evictcast -o json -f -", given=pod))
        self.assertEqual(admitted["spec"]["priority"], 2000001000)

    def test_with_no_values_the_monitor_and_the_rules_get_the_labels_that_are_selected(
        self,
    ) -> None:
        def add_prometheus(name: str) -> None:
            wanted = {"key": "role", "operator": "In", "values": ["alerts"]}
            spec = {
                "podMonitorSelector": {"matchLabels": {"release": name}},
                "ruleSelector": {"matchExpressions": [wanted]},
            }
            kind = {"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus"}
            self.must(
                "kubectl create -f -", given=kind | {"metadata": {"name": name}, "spec": spec}
            )

        def selected() -> list[str]:
            self.must("helm upgrade --install --create-namespace -n plain plain", CHART)
            get = "kubectl get -n plain -o name"
            return [
                *self.must(f"{get} podmonitors -l release").split(),
                *self.must(f"{get} prometheusrules -l role=alerts").split(),
            ]

        self.addCleanup(self.must, "kubectl delete prometheuses --all")
        add_prometheus("first")
        self.assertEqual(len(selected()), 2)
        self.assertEqual(len(self.must("kubectl get -n plain -o name configmaps").split()), 2)
        add_prometheus("second")
        self.assertEqual(len(selected()), 2)
        self.must("helm uninstall -n plain plain")
        self.assertEqual(selected(), [])
        self.must("helm uninstall -n plain plain")

    def test_a_release_installs_upgrades_and_leaves_nothing(self) -> None:
        release = "the-longest-name-that-helm-allows-for-a-release-is-53"
        upgrade = f"helm upgrade --install --create-namespace -n watch --values=- {release}"
        self.must(upgrade, CHART, given={})
        accounts = "kubectl get serviceaccounts -n watch -o jsonpath={.items[*].metadata.name}"
        (agent,) = self.must(accounts).split()
        self.assertEqual(self.rights("watch", agent), AGENTS_RIGHTS)

        values = EVERYTHING | {
            "image": {"pullSecrets": ["registry"]},
            "kubelet": {"allowProxy": True, "tls": "insecure"},
            "podAnnotations": {"team": "nodes"},
            "affinity": {"nodeAffinity": {}},
            "runAsRoot": True,
            "priorityQuota": True,
            "mountPropagation": "None",
            "seLinuxType": "spc_t",
            "web": {"secret": "web", "tls": "mutual"},
        }
        self.must(upgrade, CHART, given=values)
        self.assertEqual(
            self.rights("watch", agent), AGENTS_RIGHTS | PUBLISHERS_RIGHTS | {"get nodes/proxy"}
        )
        self.assertEqual(self.rights("watch", f"{agent}-cleanup"), CLEANUPS_RIGHTS)
        manifest = self.home / "release.yaml"
        manifest.write_text(self.must(f"helm get manifest -n watch {release}"))
        strict = (
            "kubectl apply --server-side --dry-run=server --warnings-as-errors --validate=strict"
        )
        self.assertIn("prometheusrule", self.must(strict, "-f", manifest))

        # No controller would run the hook's Job. test_publish.py runs its command.
        self.must(f"helm uninstall --no-hooks -n watch {release}")
        self.assertEqual(self.must("kubectl get --ignore-not-found -o name -f", manifest), "")
