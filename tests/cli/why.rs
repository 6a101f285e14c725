//! `why` on what real kubelets, a real scheduler and a real controller manager have left.

use std::collections::BTreeMap;

use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::server::StandIn;
use evictcast_testkit::tree::{Tree, fixture, left_by};
use serde_json::{Value, json};

/// The kubelets 1.34 and 1.23.
pub(crate) const VICTIM_CASES: [&str; 2] = ["deaths_v2", "deaths_v1"];

pub(crate) fn why(args: &[&str]) -> Outcome {
    evictcast(&[&["why"], args].concat())
}

pub(crate) fn deaths(args: &[&str]) -> BTreeMap<String, Value> {
    let outcome = why(&[args, &["--output=json"]].concat());
    assert_eq!(outcome.code, 0, "{outcome:?}");
    let all = outcome.json()["deaths"].as_array().unwrap().clone();
    all.into_iter()
        .map(|death| (death["name"].as_str().unwrap().to_owned(), death))
        .collect()
}

pub(crate) fn causes(args: &[&str]) -> Value {
    deaths(args)
        .into_iter()
        .map(|(name, death)| (name, death["cause"].clone()))
        .collect()
}

fn flag(name: &str, path: std::path::PathBuf) -> String {
    format!("--{name}={}", path.display())
}

/// The flags that name a case's Pods and its Events.
fn remains(case: &str) -> (Tree, [String; 2]) {
    let tree = Tree::new()
        .file("/pods", left_by(case, "left-pods.json"))
        .file("/events", left_by(case, "left-events.json"));
    let flags = [
        flag("pods-file", tree.at("/pods")),
        flag("events-file", tree.at("/events")),
    ];
    (tree, flags)
}

#[test]
fn pressure_a_limit_and_rejections_are_told_apart_on_both_kubelets() {
    for case in VICTIM_CASES {
        let (_tree, [pods, events]) = remains(case);
        let all = json!({
            "cart": "node-pressure",
            "files": "storage-limit",
            "late": "rejected",
            "too-large": "rejected",
        });
        assert_eq!(causes(&[&pods, &events]), all, "{case}");
        assert_eq!(causes(&[&events]), all, "{case}: the pods have gone");
        let cart = &deaths(&["cart", &pods, &events])["cart"];
        assert_eq!(
            json!([cart["node"], cart["resource"], cart["culprit"]]),
            json!(["lab", "memory", null])
        );
        assert!(cart["unknown"].to_string().contains("--prometheus"));
        assert_eq!(
            causes(&["sts/cart", &pods, &events]),
            json!({"cart": "node-pressure"})
        );
        assert_eq!(causes(&["node/lab", &pods, &events]), all);
    }
}

#[test]
fn the_kubelets_settings_tell_which_threshold_it_was() {
    let (_tree, [pods, events]) = remains("deaths_v2");
    assert_eq!(
        deaths(&[&pods, &events])["cart"]["threshold_kind"],
        json!(null)
    );
    let cart = &deaths(&[
        &pods,
        &events,
        &flag("configz-file", fixture("lab/deaths_v2/configz.json")),
    ])["cart"];
    assert_eq!(
        json!([cart["signal"], cart["threshold_kind"]]),
        json!(["memory.available", "soft"])
    );
}

#[test]
fn a_kill_is_put_down_to_the_node_only_with_evidence() {
    let (_tree, [pods, events]) = remains("node_oom");
    let kinds = |args: &[&str]| {
        deaths(args)
            .into_values()
            .map(|death| death["cause"].clone())
            .collect::<Vec<_>>()
    };
    assert!(kinds(&[&pods, &events]).contains(&json!("oom-node")));
    for case in ["oom_kills", "oom_kills_v1"] {
        let (_tree, [pods, _]) = remains(case);
        let found = kinds(&[&pods]);
        assert!(
            found.contains(&json!("oom")) && !found.contains(&json!("oom-limit")),
            "{case}: {found:?}"
        );
    }
}

#[test]
fn what_the_control_plane_did_is_no_eviction_by_the_kubelet() {
    let [pods, events] = ["pods", "events"].map(|kind| {
        flag(
            &format!("{kind}-file"),
            fixture(&format!("control-plane/{kind}.yaml")),
        )
    });
    let all = json!({
        "drained": "drained",
        "orphaned": "node-gone",
        "preempted": "preempted",
        "tainted": "taint",
    });
    assert_eq!(causes(&[&pods, &events]), all);
    assert_eq!(causes(&[&pods]), all);
    let text = why(&[&pods, &events, "--verbose"]).stdout;
    let text = text.replace(concat!(env!("CARGO_MANIFEST_DIR"), "/"), "");
    insta::assert_snapshot!(text);
}

#[test]
fn the_recording_alone_names_the_culprit_that_survived() {
    for case in VICTIM_CASES {
        let tree = Tree::new();
        let recording = flag("recording", fixture(&format!("lab/{case}/recording")));
        let cart = &deaths(&["cart", &recording, &flag("report", tree.at("/why.html"))])["cart"];
        assert_eq!(
            json!([cart["culprit"]["name"], cart["threshold_kind"]]),
            json!(["etl", "soft"]),
            "{case}"
        );
        assert!(
            cart["advice"]
                .to_string()
                .contains("default/web would have gone instead"),
            "{cart}"
        );
        let page = std::fs::read_to_string(tree.at("/why.html")).unwrap();
        assert!(
            page.contains("default/etl, the culprit") && page.contains("default/cart, the victim")
        );
    }
}

fn evicted(name: &str) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": "cart-7d9f5c6b8", "controller": true});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": "shop",
            "name": name,
            "uid": name,
            "ownerReferences": [owner],
            "labels": {"pod-template-hash": "7d9f5c6b8"},
        },
        "spec": {"nodeName": "web-17", "containers": [{"name": "app"}]},
        "status": {
            "phase": "Failed",
            "reason": "Evicted",
            "message": "The node was low on resource: memory. ",
        },
    })
}

#[test]
fn five_hundred_deaths_with_one_cause_are_one_story() {
    let pods: Vec<_> = (0..500)
        .map(|n| evicted(&format!("cart-7d9f5c6b8-{n}")))
        .collect();
    let tree = Tree::new().file("/pods", json!({"kind": "List", "items": pods}).to_string());
    let text = why(&[
        "-n",
        "shop",
        "deploy/cart",
        &flag("pods-file", tree.at("/pods")),
    ])
    .stdout;
    assert!(
        text.contains("Deployment shop/cart: 500 deaths with this cause on 1 node"),
        "{text}"
    );
    assert_eq!(text.matches("was evicted").count(), 1);
}

#[test]
fn an_archive_is_read_past_a_line_that_was_cut_short() {
    let tree = Tree::new().file(
        "/archive",
        format!(
            "{}\n{{\"apiVersion\":\"v1\",\"ki\n{}\n",
            evicted("a"),
            evicted("b")
        ),
    );
    let archive = flag("pods-file", tree.at("/archive"));
    assert_eq!(
        causes(&[&archive]),
        json!({"a": "node-pressure", "b": "node-pressure"})
    );
    assert!(why(&[&archive]).stdout.contains("1 line of"));
}

#[test]
fn no_death_exits_with_0_and_says_how_far_the_sources_reach() {
    let (_tree, [_, events]) = remains("deaths_v2");
    let outcome = why(&["web", &events]);
    assert_eq!(outcome.code, 0);
    assert!(
        outcome.stdout.starts_with("No death was found")
            && outcome.stdout.contains("Events, back to 20"),
        "{outcome:?}"
    );
    assert_eq!(why(&[&events, "--until=2020-01-01"]).code, 3);
}

#[test]
fn a_source_that_fails_costs_only_its_own_part() {
    let (_tree, [_, events]) = remains("deaths_v2");
    let port = StandIn::start_on("127.0.0.1", None, |_| (403, String::new()))
        .address
        .port();
    let prometheus = format!("--prometheus=http://127.0.0.1:{port}");
    let outcome = why(&["cart", &events, &prometheus]);
    assert_eq!(outcome.code, 0);
    assert!(
        outcome.stdout.contains("was evicted")
            && outcome.stdout.contains("Prometheus could not be read"),
        "{outcome:?}"
    );
    assert_eq!(why(&["cart", &prometheus]).code, 3);
}

#[test]
fn names_stay_text_in_the_terminal_and_the_page() {
    let tree = Tree::new().file("/pods", evicted("<script>\u{1b}[2J").to_string());
    let outcome = why(&[
        &flag("pods-file", tree.at("/pods")),
        &flag("report", tree.at("/why.html")),
    ]);
    assert!(
        outcome.stdout.contains("<script>") && !outcome.stdout.contains('\u{1b}'),
        "{outcome:?}"
    );
    assert!(
        !std::fs::read_to_string(tree.at("/why.html"))
            .unwrap()
            .contains("<script>")
    );
}

#[test]
fn an_answer_claims_only_what_its_source_shows() {
    let message =
        |text: &str| json!({"message": format!("The node was low on resource: memory. {text}")});
    let memory = |name: &str, request: &str, limit: &str| {
        json!({
            "name": name,
            "resources": {"requests": {"memory": request}, "limits": {"memory": limit}},
        })
    };
    let exit = |code: i64| {
        json!({
            "phase": "Running",
            "reason": "",
            "message": "",
            "containerStatuses": [
                {
                    "name": "app",
                    "restartCount": 40,
                    "lastState": {"terminated": {"exitCode": code}},
                },
            ],
        })
    };
    let marked = json!({
        "phase": "Running",
        "reason": "",
        "message": "",
        "conditions": [
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"},
        ],
    });
    for (containers, status, said) in [
        (
            json!([memory("app", "2Gi", "2Gi"), memory("proxy", "10Mi", "1Gi")]),
            message(
                "Container proxy was using 60Mi, request is 10Mi, has larger consumption of \
                 memory.",
            ),
            "Request 72Mi of memory for container proxy of",
        ),
        (
            json!([memory("app", "100Mi", "512Mi")]),
            message(
                "Container app was using 500Mi, request is 100Mi, has larger consumption of \
                 memory.",
            ),
            "600Mi of memory for Deployment shop/cart, with its limit raised to match",
        ),
        (
            json!([{"name": "app"}]),
            json!({"message": "Pod was rejected: The node had condition: [DiskPressure]. "}),
            "The node had DiskPressure already",
        ),
        (
            json!([{"name": "app"}]),
            json!({
                "reason": "NodeAffinity",
                "message": "Pod was rejected: Predicate NodeAffinity failed",
            }),
            "would not admit it",
        ),
        (
            json!([{"name": "app"}]),
            exit(255),
            "as when the node restarts",
        ),
        (
            json!([{"name": "app"}]),
            exit(0),
            "It has restarted 40 times",
        ),
        (json!([{"name": "app"}]), marked, "No death was found"),
    ] {
        let pod = evictcast_testkit::kubelet::patched(
            evicted("cart"),
            json!({"spec": {"containers": containers}, "status": status}),
        );
        let tree = Tree::new().file("/pods", pod.to_string());
        let text = why(&[&flag("pods-file", tree.at("/pods"))]).stdout;
        assert!(text.contains(said), "{said}: {text}");
    }
}

#[test]
fn an_autoscalers_eviction_is_a_drain() {
    let event = |name: &str, reason: &str, message: &str| {
        json!({
            "kind": "Event",
            "involvedObject": {"kind": "Pod", "namespace": "shop", "name": name},
            "reason": reason,
            "message": message,
        })
    };
    let events = [
        event("a", "Evicted", "Evicted pod: Underutilized"),
        event("b", "ScaleDown", "deleting pod for node scale down"),
    ];
    let tree = Tree::new().file(
        "/events",
        json!({"kind": "List", "items": events}).to_string(),
    );
    assert_eq!(
        causes(&[&flag("events-file", tree.at("/events"))]),
        json!({"a": "drained", "b": "drained"})
    );
}

#[test]
fn pods_explains_a_dead_pod_from_its_file_alone() {
    let (_tree, [pods, _]) = remains("deaths_v2");
    assert!(
        evictcast(&["pods", "default/files", &pods])
            .stdout
            .starts_with("default/files was evicted")
    );
}
