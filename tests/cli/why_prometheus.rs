//! `why` from a real Prometheus that has what kube-prometheus-stack keeps, and nothing of ours.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_signals::Quantity;
use evictcast_testkit::backfill::{Backfill, START};
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::left_by;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::why::{causes, deaths};

/// The lab's scrapes, with the labels of the stack's targets. kube-state-metrics' series and the
/// kubelet's count of evictions are restated from the Pods and Events. Also gives the times of the
/// scrapes.
fn stock(case: &str) -> (Backfill, BTreeSet<i64>) {
    let mut data = Backfill::default();
    let mut times = BTreeSet::new();
    let exporter = r#"job="node-exporter",instance="10.0.0.1:9100""#;
    let kubelet = r#"job="kubelet",instance="10.0.0.1:10250",node="lab""#;
    for line in left_by(case, "scrapes.prom").lines() {
        let [second, value, series] = line.rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (name, labels) = match series.split_once('{') {
            Some((name, labels)) => (name, format!("{},{kubelet}", labels.trim_end_matches('}'))),
            None => (
                series,
                if series.starts_with("node_") {
                    exporter
                } else {
                    kubelet
                }
                .to_owned(),
            ),
        };
        data.sample(name, &labels, value, second.parse().unwrap());
        times.insert(second.parse().unwrap());
    }
    let [pods, events] = ["left-pods.json", "left-events.json"].map(|name| {
        serde_json::from_str::<Value>(&left_by(case, name)).unwrap()["items"]
            .as_array()
            .unwrap()
            .clone()
    });
    let second = |time: &Value| {
        time.as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            .as_second()
    };
    let evicted: BTreeMap<_, _> = events
        .iter()
        .filter(|event| event["reason"] == "Evicted")
        .map(|event| {
            (
                event["involvedObject"]["name"].to_string(),
                second(&event["firstTimestamp"]),
            )
        })
        .collect();
    for &at in &times {
        data.sample(
            "node_uname_info",
            &format!(r#"{exporter},nodename="lab""#),
            1,
            at,
        );
        data.sample(
            "kube_node_info",
            r#"node="lab",internal_ip="10.0.0.1",kubelet_version="v1.34.1""#,
            1,
            at,
        );
        for (pod, signal) in [
            ("\"cart\"", "memory.available"),
            ("\"files\"", "emptydirfs.limit"),
        ] {
            if at >= evicted[pod] {
                data.sample(
                    "kubelet_evictions",
                    &format!(r#"{kubelet},eviction_signal="{signal}""#),
                    1,
                    at,
                );
            }
        }
        for pod in pods
            .iter()
            .filter(|pod| second(&pod["metadata"]["creationTimestamp"]) <= at)
        {
            let name = pod["metadata"]["name"].to_string();
            let metadata = &pod["metadata"];
            let labels = format!(r#"namespace="default",pod={name},uid={}"#, metadata["uid"]);
            let kind = metadata["ownerReferences"][0]["kind"]
                .as_str()
                .unwrap_or_default();
            let owner = metadata["ownerReferences"][0]["name"]
                .as_str()
                .unwrap_or_default();
            data.sample(
                "kube_pod_info",
                &format!(
                    r#"{labels},node="lab",created_by_kind="{kind}",created_by_name="{owner}""#
                ),
                1,
                at,
            );
            let has_ended = evicted.get(&name).is_some_and(|since| at >= *since);
            data.sample(
                "kube_pod_status_reason",
                &format!(r#"{labels},reason="Evicted""#),
                u8::from(has_ended && pod["status"]["reason"] == "Evicted"),
                at,
            );
            data.sample(
                "kube_pod_status_phase",
                &format!(r#"{labels},phase="Succeeded""#),
                u8::from(has_ended && pod["status"]["phase"] == "Succeeded"),
                at,
            );
            if let Some(request) =
                pod["spec"]["containers"][0]["resources"]["requests"]["memory"].as_str()
            {
                data.sample(
                    "kube_pod_container_resource_requests",
                    &format!(r#"{labels},node="lab",container="load",resource="memory""#),
                    request.parse::<Quantity>().unwrap().value(),
                    at,
                );
            }
        }
    }
    (data, times)
}

#[test]
fn a_stock_prometheus_alone_names_the_culprit_that_survived() {
    let (data, times) = stock("deaths_v2");
    for server in [data.prometheus("prometheus"), data.victoria_metrics()]
        .into_iter()
        .flatten()
    {
        let url = format!("--prometheus={}", server.url);
        let until = format!("--until={}", times.last().unwrap());
        let since = format!("--since={}", times.first().unwrap());
        for window in [&[&*until][..], &[&until, &since]] {
            let cart = &deaths(&[&["-n", "default", "cart", &url], window].concat())["cart"];
            assert_eq!(
                json!([
                    cart["cause"],
                    cart["signal"],
                    cart["node"],
                    cart["culprit"]["name"]
                ]),
                json!(["node-pressure", "memory.available", "lab", "etl"]),
                "{cart}"
            );
            assert!(
                cart["advice"]
                    .to_string()
                    .contains("default/web would have gone instead"),
                "{cart}"
            );
        }
        assert_eq!(
            causes(&["files", &url, &until]),
            json!({"files": "storage-limit"})
        );
        let timeline = evictcast(&[
            "replay",
            &url,
            "--node=lab",
            "--verbose",
            "--step=10s",
            &since,
            &until,
            "--eviction-hard=memory.available<550Mi",
        ]);
        assert!(
            timeline.stdout.contains("default/cart")
                && timeline.stdout.contains("grew most: default/etl"),
            "{timeline:?}"
        );
    }
}

/// On a node of 8Gi something takes 100Mi a minute, and at minute 50 the pod `cart` is evicted.
fn slow_fall(data: &mut Backfill, node: &str, growth_of: impl Fn(&str) -> i64) {
    let minutes = 0..=55;
    let on = format!(r#"node="{node}""#);
    data.curve("kube_node_info", &on, minutes.clone(), |_| Some(1));
    data.curve("machine_memory_bytes", &on, minutes.clone(), |_| {
        Some(8192 * MI)
    });
    data.curve(
        "container_memory_working_set_bytes",
        &format!(r#"{on},id="/""#),
        minutes.clone(),
        |minute| Some((3100 + 100 * minute.min(50)) * MI),
    );
    data.curve(
        "kubelet_evictions",
        &format!(r#"{on},eviction_signal="memory.available""#),
        50..=55,
        |_| Some(1),
    );
    for pod in ["cart", "a", "b", "c"] {
        let labels = format!(r#"namespace="{node}",pod="{pod}",uid="{node}{pod}""#);
        data.curve(
            "kube_pod_info",
            &format!("{labels},{on}"),
            minutes.clone(),
            |_| Some(1),
        );
        data.curve(
            "kube_pod_status_reason",
            &format!(r#"{labels},reason="Evicted""#),
            minutes.clone(),
            |minute| Some((pod == "cart" && minute >= 50).into()),
        );
        data.curve(
            "container_memory_working_set_bytes",
            &format!(r#"{labels},{on},id="/kubepods/{pod}""#),
            0..=if pod == "cart" { 49 } else { 55 },
            |minute| Some((200 + growth_of(pod) * minute.min(50)) * MI),
        );
    }
}

#[test]
fn a_culprit_is_named_only_if_it_explains_most_of_the_fall() {
    let mut data = Backfill::default();
    slow_fall(
        &mut data,
        "itself",
        |pod| if pod == "cart" { 100 } else { 0 },
    );
    slow_fall(&mut data, "daemon", |_| 0);
    // As the kubelet evicts, a replica is deleted and a Job completes. Another replica ends while
    // the node is calm.
    for (pod, kind, ended) in [
        ("rolled", "ReplicaSet", 50),
        ("done", "Job", 50),
        ("early", "ReplicaSet", 20),
    ] {
        let labels = format!(r#"namespace="daemon",pod="{pod}",uid="{pod}""#);
        data.curve(
            "kube_pod_info",
            &format!(r#"{labels},node="daemon",created_by_kind="{kind}",created_by_name="x""#),
            0..=55,
            |_| Some(1),
        );
        data.curve(
            "kube_pod_status_phase",
            &format!(r#"{labels},phase="Succeeded""#),
            0..=55,
            |minute| Some((minute >= ended).into()),
        );
        let cadvisor = format!(r#"{labels},node="daemon""#);
        data.curve(
            "container_memory_working_set_bytes",
            &cadvisor,
            0..=ended,
            |_| Some(MI),
        );
        data.curve("kube_pod_deletion_timestamp", &labels, 49..=55, |_| {
            (pod == "rolled").then_some(START)
        });
    }
    slow_fall(&mut data, "everyone", |_| 25);
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let url = format!("--prometheus={}", server.url);
    let until = format!("--until={}", START + 3600);
    let blamed = |node: &str| {
        let found = deaths(&[&format!("node/{node}"), &url, &until]);
        assert_eq!(found.keys().collect::<Vec<_>>(), ["cart"]);
        let cart = &found["cart"];
        json!([
            cart["namespace"],
            cart["culprit"]["name"],
            cart["outside_pods"]
        ])
    };
    assert_eq!(blamed("itself"), json!(["itself", "cart", false]));
    assert_eq!(blamed("daemon"), json!(["daemon", null, true]));
    assert_eq!(blamed("everyone"), json!(["everyone", null, null]));
}

#[test]
fn the_agents_series_outlive_the_node_and_a_restarting_container_is_found() {
    let mut data = Backfill::default();
    let died = START + 600;
    let labels = concat!(
        r#"node="gone",namespace="shop",pod="cart",cause="node-pressure","#,
        r#"resource="ephemeral-storage",signal="nodefs.available",culprit="batch/etl""#,
    );
    data.curve(
        "evictcast_pod_death_timestamp_seconds",
        labels,
        10..=20,
        |_| Some(died),
    );
    let container = r#"namespace="shop",pod="db",uid="db",container="db""#;
    data.curve(
        "kube_pod_container_status_last_terminated_reason",
        &format!(r#"{container},reason="OOMKilled""#),
        10..=60,
        |_| Some(1),
    );
    data.curve(
        "kube_pod_container_status_last_terminated_timestamp",
        container,
        10..=60,
        |_| Some(died),
    );
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let found = deaths(&[
        "-A",
        &format!("--prometheus={}", server.url),
        &format!("--until={}", START + 3600),
    ]);
    let brief = |name: &str| {
        json!([
            found[name]["cause"],
            found[name]["time"],
            found[name]["culprit"]["name"]
        ])
    };
    assert_eq!(
        brief("cart"),
        json!(["node-pressure", "2026-01-01T00:10:00Z", "etl"])
    );
    assert_eq!(brief("db"), json!(["oom", "2026-01-01T00:10:00Z", null]));
}

#[test]
fn another_clusters_node_of_the_same_name_settles_no_death() {
    let mut data = Backfill::default();
    for cluster in ["east", "west"] {
        let node = format!(r#"cluster="{cluster}",node="web-1""#);
        data.curve("kube_node_info", &node, 0..=55, |_| Some(1));
        data.curve("kubelet_node_name", &node, 0..=55, |_| Some(1));
        let labels =
            format!(r#"cluster="{cluster}",namespace="shop",pod="{cluster}",uid="{cluster}""#);
        data.curve(
            "kube_pod_info",
            &format!(r#"{labels},node="web-1""#),
            0..=55,
            |_| Some(1),
        );
        data.curve(
            "kube_pod_status_reason",
            &format!(r#"{labels},reason="Evicted""#),
            0..=55,
            |minute| Some((minute >= 50).into()),
        );
    }
    let counted = r#"cluster="west",node="web-1",eviction_signal="nodefs.available""#;
    data.curve("kubelet_evictions", counted, 50..=55, |_| Some(1));
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let url = format!("--prometheus={}", server.url);
    let until = format!("--until={}", START + 3600);

    let east = &deaths(&["shop/east", &url, &until])["east"];
    assert_eq!(east["signal"], Value::Null);

    let west = &deaths(&["shop/west", &url, &until])["west"];
    assert_eq!(west["signal"], "nodefs.available");
}

#[test]
fn a_node_is_one_although_only_some_of_its_series_name_the_cluster() {
    let mut data = Backfill::default();
    slow_fall(&mut data, "web", |pod| if pod == "a" { 100 } else { 0 });
    let exporter = r#"cluster="east",node="web",instance="10.0.0.1:9100""#;
    data.curve("node_memory_MemTotal_bytes", exporter, 0..=55, |_| {
        Some(8192 * MI)
    });
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let url = format!("--prometheus={}", server.url);
    let found = deaths(&["web/cart", &url, &format!("--until={}", START + 3600)]);
    assert_eq!(found["cart"]["culprit"]["name"], "a");
}

#[test]
fn a_move_of_the_controller_outlasts_its_event_and_a_recorded_one_is_no_death() {
    let mut data = Backfill::default();
    for (pod, result) in [("cart-7d9f-a", "done"), ("cart-7d9f-b", "recorded")] {
        let of_pod = format!(r#"namespace="shop",pod="{pod}",uid="{pod}",node="web""#);
        let of_owner = r#"owner_kind="Deployment",owner_name="cart""#;
        let labels = format!(r#"{of_pod},{of_owner},role="culprit",result="{result}""#);
        let metric = "evictcast_relief_move_timestamp_seconds";
        data.curve(metric, &labels, 10..=55, |_| Some(START + 590));
    }
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let url = format!("--prometheus={}", server.url);
    let until = format!("--until={}", START + 3600);
    let found = deaths(&["deployment/cart", "-n", "shop", &url, &until]);
    assert_eq!(found.len(), 1);
    assert_eq!(found["cart-7d9f-a"]["evictor"], "evictcast");
    assert_eq!(found["cart-7d9f-a"]["culprit"]["name"], "cart-7d9f-a");
}
