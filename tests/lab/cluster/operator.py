"""Stands in for the Prometheus Operator: it turns the Operator's objects into the servers' files.

Like kube-prometheus-stack, it takes only the monitors and rules that have its release's label. It
knows only the fields that our chart writes.
"""

import re
from typing import Any

GROUP = "monitoring.coreos.com"
KINDS = {
    "Prometheus": ("prometheuses", "v1"),
    "PodMonitor": ("podmonitors", "v1"),
    "PrometheusRule": ("prometheusrules", "v1"),
    "AlertmanagerConfig": ("alertmanagerconfigs", "v1alpha1"),
}
SELECTED = {"release": "monitoring"}
PROMETHEUS = {
    "apiVersion": f"{GROUP}/v1",
    "kind": "Prometheus",
    "metadata": {"name": "monitoring", "namespace": "monitoring"},
    "spec": {name: {"matchLabels": SELECTED} for name in ("podMonitorSelector", "ruleSelector")},
}


def definition(kind: str) -> Any:
    plural, version = KINDS[kind]
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def has_labels(found: Any, wanted: dict[str, str]) -> bool:
    return wanted.items() <= dict(found["metadata"].get("labels", {})).items()


def selected(objects: list[Any], kind: str) -> list[Any]:
    return [found for found in objects if found["kind"] == kind and has_labels(found, SELECTED)]


def snake_case(value: Any) -> Any:
    if isinstance(value, list):
        return [snake_case(item) for item in value]
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", key).lower(): snake_case(value[key]) for key in value}
    return value


def targets(monitor: Any, objects: list[Any]) -> list[Any]:
    """What Prometheus's own discovery of pods would find. Debian's build leaves that out."""
    found = []
    for pod in objects:
        metadata = pod["metadata"]
        if (
            pod["kind"] != "Pod"
            or "podIP" not in pod["status"]
            or metadata["namespace"] != monitor["metadata"]["namespace"]
            or not has_labels(pod, monitor["spec"]["selector"]["matchLabels"])
        ):
            continue
        for port in pod["spec"]["containers"][0]["ports"]:
            labels = {
                "__meta_kubernetes_namespace": metadata["namespace"],
                "__meta_kubernetes_pod_name": metadata["name"],
                "__meta_kubernetes_pod_node_name": pod["spec"]["nodeName"],
                "__meta_kubernetes_pod_container_port_name": port["name"],
            }
            address = f"{pod['status']['podIP']}:{port['containerPort']}"
            found.append({"targets": [address], "labels": labels})
    return found


def scrape_jobs(objects: list[Any]) -> list[Any]:
    jobs = []
    for monitor in selected(objects, "PodMonitor"):
        namespace = monitor["metadata"]["namespace"]
        for endpoint in monitor["spec"]["podMetricsEndpoints"]:
            port = "__meta_kubernetes_pod_container_port_name"
            steps = [
                {"action": "keep", "source_labels": [port], "regex": endpoint["port"]},
                {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
                {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
            ]
            job = {
                "job_name": f"podMonitor/{namespace}/{monitor['metadata']['name']}",
                "honor_labels": endpoint["honorLabels"],
                "scrape_interval": endpoint["interval"],
                "static_configs": targets(monitor, objects),
                "relabel_configs": steps + snake_case(endpoint["relabelings"]),
            }
            jobs.append(job)
    return jobs


def rule_groups(objects: list[Any]) -> list[Any]:
    rules = selected(objects, "PrometheusRule")
    return [group for rule in rules for group in rule["spec"]["groups"]]


def matchers(given: list[Any]) -> list[str]:
    return [f'{one["name"]}{one["matchType"]}"{one["value"]}"' for one in given]


def route(given: Any, more_matchers: list[str]) -> Any:
    return snake_case(given) | {
        "matchers": matchers(given["matchers"]) + more_matchers,
        "routes": [route(inner, []) for inner in given.get("routes", [])],
    }


def alertmanager(objects: list[Any]) -> Any:
    """It follows the strategy OnNamespaceExceptForAlertmanagerNamespace."""
    config: Any = {
        "route": {"receiver": "null", "routes": []},
        "receivers": [{"name": "null"}],
        "inhibit_rules": [],
    }
    for found in objects:
        if found["kind"] != "AlertmanagerConfig":
            continue
        spec, namespace = found["spec"], found["metadata"]["namespace"]
        confined = [] if namespace == "monitoring" else [f'namespace="{namespace}"']
        config["route"]["routes"].append(route(spec["route"], confined))
        config["receivers"] += snake_case(spec["receivers"])
        for rule in spec["inhibitRules"]:
            sides = {"source_matchers": "sourceMatch", "target_matchers": "targetMatch"}
            inhibition = {ours: matchers(rule[theirs]) + confined for ours, theirs in sides.items()}
            config["inhibit_rules"].append(inhibition | {"equal": rule["equal"]})
    return config
