//! What the report says.

use std::collections::BTreeSet;

use evictcast_testkit::api_server::{crashed, evicted, evicted_politely, owner, running, with};
use evictcast_testkit::surface::{assert_still_offered, key_paths};
use serde_json::{Value, json};

use crate::scripted::{Server, aged, many, refusal};

/// A Deployment that is pinned to a full node, and the ordinary failures of a cluster.
fn storm() -> Server {
    let owned = |pod, kind, name| {
        with(
            pod,
            "metadata.ownerReferences",
            vec![owner(
                if kind == "Job" { "batch/v1" } else { "apps/v1" },
                kind,
                name,
                name,
            )],
        )
    };
    let rejected = many(294).zip(0..).map(|(pod, n)| {
        let message = "Pod was rejected: The node had condition: [DiskPressure]. ";
        aged(
            with(
                with(pod, "status.message", message),
                "spec.nodeName",
                "node-17",
            ),
            n / 7,
        )
    });
    let caches = (0..12).map(|n| {
        let pod = owned(
            evicted("data", &format!("cache-{n}")),
            "StatefulSet",
            "cache",
        );
        aged(with(pod, "spec.nodeName", format!("node-{}", n % 2)), 190)
    });
    Server::with(rejected.chain(caches).chain([
        aged(
            owned(crashed("data", "etl-1", "OOMKilled"), "Job", "etl"),
            1500,
        ),
        with(
            crashed("data", "debug", "Error"),
            "metadata.ownerReferences",
            json!([]),
        ),
        owned(evicted_politely("shop", "cart-1"), "DaemonSet", "cart"),
        with(running("shop", "done"), "status.phase", "Succeeded"),
        running("shop", "up"),
    ]))
}

#[test]
fn by_default_it_only_reports() {
    let server = storm();
    let outcome = server.run(&["--keep=1"]);
    assert_eq!(outcome.code, 0, "{outcome:?}");
    insta::assert_snapshot!(outcome.stdout.replace(&server.url, "SERVER"));
    assert_eq!(server.state().deletes().len(), 0);
}

#[test]
fn the_released_json_keys_stay() {
    let server = storm();
    server.script(|request, _| request.path.ends_with("/debug").then(|| refusal(403, "no")));
    let reports = ["--keep=1", "--delete"].map(|flag| server.run(&[flag, "--output=json"]));
    let keys = reports
        .iter()
        .flat_map(|report| key_paths("cleanup", &report.json()));
    assert_still_offered("json-cleanup", keys);
}

#[test]
fn json_has_the_same_counts_and_the_manual_lists_its_keys() {
    let server = storm();
    server.script(|request, _| request.path.ends_with("/debug").then(|| refusal(403, "no")));
    let report = server.run(&["--delete", "--output=json"]).json();
    let reason =
        json!({"reason": "Evicted", "cause": "rejected", "resource": "DiskPressure", "pods": 294});
    let owner = json!({
        "namespace": "shop",
        "kind": "Deployment",
        "name": "web",
        "still_producing": true,
        "pods": 294,
        "last_ended": "2021-06-01T12:00:00Z",
        "reasons": [reason],
    });
    assert_eq!(report["failed"]["owners"][0], owner);
    assert_eq!(report["failed"]["nodes"][0]["name"], "node-17");
    assert_eq!(report["failed"]["namespaces"][1]["pods"], 14);
    assert_eq!(report["succeeded"]["reasons"][0]["resource"], "memory");
    assert_eq!([&report["failed"]["pods"], &report["selected"]], [308, 307]);
    assert_eq!(server.names(), ["debug", "etl-1", "cart-1", "done", "up"]);

    let manual = include_str!("../../docs/reference/json.md")
        .split_once("## cleanup")
        .unwrap()
        .1;
    for key in keys(&report) {
        assert!(
            [format!("`{key}`"), format!("{key}[]`")]
                .iter()
                .any(|spelling| manual.contains(spelling)),
            "{key}"
        );
    }
}

#[test]
fn one_wave_of_evictions_is_not_a_workload_that_is_still_producing() {
    let is_producing = |pods: Vec<Value>| {
        Server::with(pods).json(&[])["failed"]["owners"][0]["still_producing"]
            .as_bool()
            .unwrap()
    };
    let just_ended = |pod| with(pod, "status.startTime", crate::scripted::minutes_ago(0));
    let unowned = |pod| aged(with(pod, "metadata.ownerReferences", json!([])), 1);
    assert!(is_producing(many(3).map(|pod| aged(pod, 9)).collect()));
    assert!(!is_producing(many(2).map(|pod| aged(pod, 9)).collect()));
    assert!(!is_producing(
        many(9).map(|pod| just_ended(aged(pod, 11))).collect()
    ));
    assert!(!is_producing(many(9).map(unowned).collect()));
}

#[test]
fn a_long_table_ends_with_the_sum_of_the_rest() {
    let pods = many(50)
        .zip(0..)
        .map(|(pod, n)| with(pod, "spec.nodeName", format!("n{}", n / 2)));
    let text = Server::with(pods).run(&[]).stdout;
    assert!(
        text.contains("  30  in 15 more, which --output json lists\n"),
        "{text}"
    );
}

#[test]
fn hostile_text_cannot_steer_the_terminal_or_forge_a_line() {
    const HOSTILE: &str = "x\x1b[2J\u{202e}\nDeleted 9 pods.";
    let pod = [
        ("status.reason", json!(HOSTILE)),
        (
            "status.message",
            json!(format!("The node was low on resource: {HOSTILE}")),
        ),
        ("spec.nodeName", json!(HOSTILE)),
        ("metadata.finalizers", json!([HOSTILE])),
        (
            "metadata.ownerReferences",
            json!([owner("v1", HOSTILE, HOSTILE, "u")]),
        ),
    ]
    .into_iter()
    .fold(aged(evicted("shop", "a"), 0), |pod, (field, value)| {
        with(pod, field, value)
    });
    let job = vec![owner("batch/v1", "Job", &format!("../{HOSTILE}"), "u")];
    let server = Server::with(["a", "b", "c"].map(|name| with(pod.clone(), "metadata.name", name)));
    server.state().put(with(
        evicted("shop", "job"),
        "metadata.ownerReferences",
        job,
    ));
    server.script(|request, _| request.path.ends_with("/b").then(|| refusal(422, HOSTILE)));

    // With colours forced, nothing is stripped on the way out.
    let output = server
        .command(&["--delete"])
        .env("CLICOLOR_FORCE", "1")
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.contains(r"x\u{1b}[2J\u{202e}\nDeleted"), "{text}");
    assert!(
        !["\x1b[2J", "\u{202e}", "\nDeleted 9"]
            .iter()
            .any(|control| text.contains(control)),
        "{text}"
    );
    assert!(
        server
            .state()
            .requests
            .iter()
            .all(|request| !request.path.contains("/jobs"))
    );
}

fn keys(value: &Value) -> BTreeSet<&String> {
    match value {
        Value::Object(map) => map.keys().chain(map.values().flat_map(keys)).collect(),
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        _ => BTreeSet::new(),
    }
}
