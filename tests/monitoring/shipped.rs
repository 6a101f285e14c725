//! The files that we ship, and the servers that run them.

use std::path::{Path, PathBuf};
use std::process::Command;

use evictcast_testkit::run::{Served, binary, eventually};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

pub(crate) const RULES: &str = "deploy/prometheus/evictcast.rules.yaml";
pub(crate) const EXTRA_RULES: &str = "deploy/prometheus/evictcast-extra.rules.yaml";
pub(crate) const CONTROLLER_RULES: &str = "deploy/prometheus/evictcast-controller.rules.yaml";
pub(crate) const DASHBOARDS: [&str; 2] = [
    "grafana/dashboards/fleet.json",
    "grafana/dashboards/node.json",
];

pub(crate) fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

pub(crate) fn text(file: &str) -> String {
    std::fs::read_to_string(path(file)).unwrap()
}

/// A YAML or JSON file.
pub(crate) fn parsed(file: &str) -> Value {
    if file.ends_with(".json") {
        serde_json::from_str(&text(file)).unwrap()
    } else {
        serde_saphyr::from_str(&text(file)).unwrap()
    }
}

/// The items of a list that may be missing.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Every rule of these files, in their order.
pub(crate) fn rules_of(files: &[&str]) -> Vec<Value> {
    let mut rules = Vec::new();
    for file in files {
        for group in items(&parsed(file)["groups"]) {
            rules.extend_from_slice(items(&group["rules"]));
        }
    }
    rules
}

pub(crate) fn rules() -> Vec<Value> {
    rules_of(&[RULES, EXTRA_RULES, CONTROLLER_RULES])
}

/// The rules as one group that runs this often, with no `for`, so that a test need not wait.
pub(crate) fn hurried(mut rules: Vec<Value>, interval: &str) -> String {
    for rule in &mut rules {
        drop(rule.as_object_mut().unwrap().remove("for"));
    }
    json!({"groups": [{"name": "all", "interval": interval, "rules": rules}]}).to_string()
}

/// Each query of a dashboard, with its panel.
pub(crate) fn queries(dashboard: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let panels = items(&dashboard["panels"]).iter();
    panels.flat_map(|panel| {
        items(&panel["targets"])
            .iter()
            .map(move |target| (panel, target))
    })
}

/// Fills the variables in, quoted as Grafana's Prometheus data source does.
pub(crate) fn filled(query: &str, cluster: &str, node: &str) -> String {
    query
        .replace("\"$cluster\"", &json!(cluster).to_string())
        .replace("\"$node\"", &json!(node).to_string())
        .replace("$pool", ".*")
        .replace("$__range", "1h")
}

/// Starts the servers of a monitoring stack, and asks its Prometheus.
pub(crate) trait Monitoring: Sized {
    fn demo() -> Self;
    fn ready(self, path: &str) -> Self;
    /// A Prometheus with this configuration and the hurried rules.
    fn hurried_prometheus(binary: &Path, home: Tree, config: Value) -> (Self, Tree);
    /// The data of an answer from Prometheus, which must be a success.
    fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value;
    fn query(&self, query: &str) -> Vec<Value>;
    /// Runs a panel's query as Grafana would: at one instant, or at 720 over this many seconds.
    fn panel_query(&self, target: &Value, variables: [&str; 2], span: i64) -> Vec<Value>;
}

impl Monitoring for Served {
    fn demo() -> Self {
        Self::start(Command::new(binary()).arg("demo"), "listening on").ready("/readyz")
    }

    fn ready(self, path: &str) -> Self {
        eventually(path, || (self.get(path).0 == 200).then_some(()));
        self
    }

    fn hurried_prometheus(binary: &Path, home: Tree, mut config: Value) -> (Self, Tree) {
        config["rule_files"] = json!(["rules.json"]);
        let home = home
            .file("/prometheus.yml", config.to_string())
            .file("/rules.json", hurried(rules(), "1s"));
        (Self::prometheus(binary, &home, &[]).ready("/-/ready"), home)
    }

    fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish();
        let (status, body) = self.get(&format!("/api/v1/{path}?{query}"));
        assert_eq!(status, 200, "{parameters:?}: {body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    fn query(&self, query: &str) -> Vec<Value> {
        items(&self.api("query", &[("query", query)])["result"]).to_vec()
    }

    fn panel_query(&self, target: &Value, [cluster, node]: [&str; 2], span: i64) -> Vec<Value> {
        let query = filled(word(&target["expr"]), cluster, node);
        if target["instant"] == true {
            return self.query(&query);
        }
        let end = jiff::Timestamp::now().as_second();
        let [start, end, step] =
            [end - span, end, (span / 720).max(1)].map(|value| value.to_string());
        let parameters = [
            ("query", &*query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
        ];
        items(&self.api("query_range", &parameters)["result"]).to_vec()
    }
}
