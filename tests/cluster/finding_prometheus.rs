//! A real Prometheus behind a scripted API server, which passes requests on as a real one does.

use evictcast_testkit::backfill::{Backfill, START, Tsdb};
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::server::Reply;
use evictcast_testkit::stack::StackNode;
use evictcast_testkit::tap::passed_on;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::scripted::{Scripted, items};

const PROXY: &str = "/api/v1/namespaces/monitoring/services/prometheus-operated:9090/proxy";
/// As `StackNode` gives it to the pod `db`.
const UID: &str = "web-1db";

/// Its last two hours, in which the node has had an OOM kill.
fn prometheus() -> Option<Tsdb> {
    let now = (Timestamp::now().as_second() - START) / 60;
    // A backfill that reaches past the present keeps the series fresh while the test runs.
    let minutes = now - 120..=now + 30;
    let mut data = Backfill::default();
    let node = StackNode::new("web-1", minutes.clone());
    node.add(&mut data, &|_| Some(4000));
    node.add_pod(
        &mut data,
        "db",
        ["StatefulSet", "db"],
        minutes.clone(),
        &|_| Some(500),
    );
    node.oom_kill(&mut data, "db", minutes, &[now - 30]);
    data.prometheus("prometheus")
}

fn service(namespace: &str, name: &str, labels: Value) -> Value {
    json!({
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"ports": [{"name": "reloader", "port": 8080}, {"name": "web", "port": 9090}]},
    })
}

/// `uid` is that of its one pod.
fn cluster(prometheus: &Tsdb, uid: &'static str, may_use_proxy: bool) -> Scripted {
    let server = prometheus.url.trim_start_matches("http://").to_owned();
    let status = |code, words| {
        (
            code,
            json!({"kind": "Status", "message": words}).to_string(),
        )
    };
    Scripted::new(
        [StandInNode::new("web-1", 4000)],
        move |path| -> Option<Reply> {
            if let Some(query) = path.strip_prefix(PROXY).filter(|_| may_use_proxy) {
                return Some(passed_on(&server, query));
            }
            let exporter = json!({"app.kubernetes.io/name": "prometheus-node-exporter"});
            let reply = match path.split('?').next()? {
                "/api/v1/services" => items([
                    service("monitoring", "node-exporter", exporter),
                    service("monitoring", "prometheus-operated", json!({})),
                    service("old", "thanos", json!({"app": "thanos-query"})),
                ]),
                "/api/v1/namespaces/kube-system/pods" => items([json!({"metadata": {"uid": uid}})]),
                other if other.contains("/services/") && may_use_proxy => {
                    status(503, "no endpoints")
                }
                other if other.contains("/services/") => status(403, "forbidden"),
                other if other.ends_with("/events") => items([]),
                _ => return None,
            };
            Some(reply.into())
        },
    )
}

#[test]
fn every_command_finds_the_clusters_prometheus_past_a_dead_one_and_says_so() {
    let Some(prometheus) = prometheus() else {
        return;
    };
    let cluster = cluster(&prometheus, UID, true);
    let answer = cluster.json(&["why", "-A"]);
    assert_eq!(answer["prometheus"], "monitoring/prometheus-operated:9090");
    assert_eq!(answer["deaths"][0]["name"], "db");
    assert_eq!(
        cluster.json(&["nodes"])["lost_in_last_day"]["nodes"],
        json!({"web-1": 1})
    );
    for command in ["replay", "recommend"] {
        let outcome = cluster.run(&[command, "--since=1h", "--output=json"]);
        assert!(
            outcome.stderr.contains("Using the Prometheus monitoring/"),
            "{outcome:?}"
        );
        assert!(
            outcome.json()["nodes"].to_string().contains("web-1"),
            "{outcome:?}"
        );
    }
    assert_eq!(cluster.count("node-exporter"), 0);
    assert_eq!(cluster.count("POST "), 0);

    let before = cluster.count("/services");
    assert_eq!(
        cluster.json(&["why", "-A", "--prometheus=none"])["deaths"],
        json!([])
    );
    let with_secret = cluster.run(&["why", "-A", "--header=Authorization: Bearer secret"]);
    assert_eq!(with_secret.code, 2);
    assert_eq!(cluster.count("/services"), before);
}

#[test]
fn a_cluster_and_a_prometheus_go_together_only_if_they_share_pods() {
    let Some(prometheus) = prometheus() else {
        return;
    };
    let url = format!("--prometheus={}", prometheus.url);
    for (uid, is_same) in [(UID, true), ("of-another-cluster", false)] {
        let cluster = cluster(&prometheus, uid, true);
        assert_eq!(
            cluster.json(&["why", "-A", &url])["deaths"][0]["name"],
            "db"
        );
        assert_eq!(cluster.count("/events") > 0, is_same);
        assert_eq!(
            cluster.json(&["why", "-A"])["prometheus"].is_string(),
            is_same
        );
    }
}

#[test]
fn a_missing_right_is_named_and_costs_only_prometheus() {
    let Some(prometheus) = prometheus() else {
        return;
    };
    let outcome = cluster(&prometheus, UID, false).run(&["why", "-A"]);
    assert!(
        outcome.stderr.contains("permission to get services/proxy"),
        "{outcome:?}"
    );
    assert!(
        outcome.stdout.contains("The cluster's Events"),
        "{outcome:?}"
    );
}
