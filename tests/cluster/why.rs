//! `why` through the API server.

use std::process::Stdio;

use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::tree::left_by;
use serde_json::{Value, json};

use crate::scripted::{Scripted, items};

fn cluster(may_list_events: bool) -> Scripted {
    let mut node = StandInNode::new("lab", 4000);
    node.configz["kubeletconfig"]["evictionSoft"]["memory.available"] = "550Mi".into();
    let pods = left_by("deaths_v2", "left-pods.json");
    let events = left_by("deaths_v2", "left-events.json");
    Scripted::new([node], move |path| match path.split('?').next()? {
        "/api/v1/namespaces/default/pods" => Some((200, pods.clone())),
        "/api/v1/namespaces/default/events" if may_list_events => Some((200, events.clone())),
        "/api/v1/namespaces/default/events" => Some((
            403,
            json!({"kind": "Status", "message": "events is forbidden"}).to_string(),
        )),
        _ => None,
    })
}

#[test]
fn the_cluster_gives_the_death_and_the_kubelet_its_threshold() {
    let cluster = cluster(true);
    let answer = cluster.json(&["why", "cart"]);
    let cart = &answer["deaths"][0];
    assert_eq!(
        json!([
            cart["name"],
            cart["cause"],
            cart["threshold_kind"],
            answer["failures"]
        ]),
        json!(["cart", "node-pressure", "soft", []])
    );
    assert_eq!(cluster.count("fieldSelector=metadata.name"), 1);
    assert_eq!(
        cluster.count("GET "),
        cluster.requests.lock().unwrap().len()
    );
}

#[test]
fn a_budget_is_said_to_be_broken_and_a_workload_that_has_one_is_not_told_to_get_one() {
    let replica = |name: &str, status: Value| {
        let owner = json!({"kind": "StatefulSet", "name": "db", "controller": true});
        json!({
            "metadata": {
                "namespace": "default",
                "name": name,
                "labels": {"app": "db"},
                "ownerReferences": [owner],
            },
            "spec": {"containers": [{"name": "db"}]},
            "status": status,
        })
    };
    let failed = |reason, message| json!({"phase": "Failed", "reason": reason, "message": message});
    let pods = [
        replica(
            "db-0",
            failed("Evicted", "The node was low on resource: memory. "),
        ),
        replica(
            "db-1",
            failed("EvictionByEvictionAPI", "Eviction API: evicting"),
        ),
        replica("db-2", json!({"phase": "Running"})),
        replica("db-3", json!({"phase": "Running"})),
    ];
    let budget = json!({
        "metadata": {"namespace": "default", "name": "quorum"},
        "spec": {"selector": {"matchLabels": {"app": "db"}}},
        "status": {"expectedPods": 2, "desiredHealthy": 2},
    });
    let cluster = Scripted::new([], move |path| {
        match path.split('?').next()?.rsplit('/').next()? {
            "pods" => Some(items(pods.clone())),
            "poddisruptionbudgets" => Some(items([budget.clone()])),
            _ => None,
        }
    });
    let deaths = &cluster.json(&["why"])["deaths"];
    assert_eq!(
        json!([deaths[0]["broken_budget"], deaths[1]["broken_budget"]]),
        json!(["quorum", null])
    );
    let advice = deaths[1]["advice"][0].as_str().unwrap();
    assert!(
        advice.starts_with("Nothing. It has a PodDisruptionBudget and 2"),
        "{advice}"
    );
}

#[test]
fn events_that_may_not_be_listed_cost_only_their_part() {
    let answer = cluster(false).json(&["why", "too-large"]);
    assert_eq!(answer["deaths"][0]["cause"], "rejected");
    assert!(
        answer["failures"][0]
            .as_str()
            .unwrap()
            .starts_with("The cluster's Events could not be read"),
        "{answer}"
    );
}

#[test]
fn a_name_that_matches_no_pod_is_no_all_clear() {
    let cluster = cluster(true);
    let first_line = |subject: &str| {
        let answer = cluster.json(&["why", subject]);
        assert_eq!(answer["deaths"], json!([]));
        answer["reach"][0].as_str().unwrap().to_owned()
    };
    assert_eq!(
        first_line("shop"),
        "The cluster has no pod, dead or alive, for default/shop. Check the name. For a workload, \
         write deploy/shop or the like. Only the namespace default was searched."
    );
    assert!(first_line("deploy/etl").contains("Check the name and the kind."));
    assert!(first_line("web").starts_with("The cluster's Pods show"));
}

/// The deaths are those of the node `lab`, and only `lab-new` is left.
#[test]
fn a_node_that_has_gone_is_not_taken_for_one_whose_name_begins_alike() {
    let pods = left_by("deaths_v2", "left-pods.json");
    let cluster = |node: &str| {
        let pods = pods.clone();
        Scripted::new([StandInNode::new(node, 4000)], move |path| {
            match path.split('?').next()?.rsplit('/').next()? {
                "pods" if !path.contains("/proxy/") => Some((200, pods.clone())),
                "events" => Some(items([])),
                _ => None,
            }
        })
    };
    for (node, typed) in [("lab-new", "node/lab"), ("lab", "node/la")] {
        let answer = cluster(node).json(&["why", "-A", typed]);
        assert_eq!(answer["deaths"][0]["node"], "lab", "{typed}: {answer}");
    }
}

#[test]
fn a_pipe_that_was_not_read_is_mentioned_if_nothing_is_found() {
    let cluster = cluster(true);
    let mut command = cluster.command(&["why", "nothing"]);
    let output = command.stdin(Stdio::piped()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("--pods-file -"));
}
