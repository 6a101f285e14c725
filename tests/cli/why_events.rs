//! `why` on Events and saved files that are easy to misread.

use std::io::Write;

use evictcast_testkit::kubelet::{list, patched, pod};
use evictcast_testkit::run::Outcome;
use evictcast_testkit::tree::Tree;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::why::why;

const LOW_ON_MEMORY: &str = "The node was low on resource: memory. ";

fn minutes_ago(minutes: i64) -> String {
    (Timestamp::now() - SignedDuration::from_mins(minutes)).to_string()
}

fn event(name: &str, reason: &str, more: Value) -> Value {
    let about = json!({"kind": "Pod", "namespace": "shop", "name": name, "uid": name});
    let event = json!({
        "kind": "Event",
        "involvedObject": about,
        "reason": reason,
        "firstTimestamp": minutes_ago(30),
    });
    patched(event, more)
}

fn ask(flag: &str, objects: Vec<Value>, args: &[&str]) -> Outcome {
    let tree = Tree::new().file("/saved", list(objects).to_string());
    why(&[
        args,
        &["--output=json", flag, tree.at("/saved").to_str().unwrap()],
    ]
    .concat())
}

fn causes(outcome: &Outcome) -> Value {
    let cause = |death: &Value| {
        (
            death["name"].as_str().unwrap().to_owned(),
            death["cause"].clone(),
        )
    };
    outcome.json()["deaths"]
        .as_array()
        .unwrap()
        .iter()
        .map(cause)
        .collect()
}

#[test]
fn a_removal_counts_only_if_it_was_not_called_off() {
    let later = || json!({"firstTimestamp": minutes_ago(28)});
    let descheduled = || json!({"action": "Descheduled"});
    let events = vec![
        event("moved", "LowNodeUtilization", descheduled()),
        event("spared", "EvictionFailed", descheduled()),
        event("kept", "ScaleDownFailed", later()),
        event("kept", "ScaleDown", json!({})),
        event("retried", "ScaleDownFailed", later()),
        event(
            "retried",
            "ScaleDown",
            json!({"lastTimestamp": minutes_ago(20)}),
        ),
        event(
            "clash",
            "NodePorts",
            json!({"message": "Predicate NodePorts failed"}),
        ),
    ];
    assert_eq!(
        causes(&ask("--events-file", events, &["-A"])),
        json!({"moved": "drained", "retried": "drained", "clash": "rejected"})
    );
}

#[test]
fn a_repeated_event_counts_until_its_last_time() {
    let evicted = |name, more| {
        event(
            name,
            "Evicted",
            patched(json!({"message": LOW_ON_MEMORY}), more),
        )
    };
    let events = vec![
        evicted("old", json!({})),
        evicted("core", json!({"lastTimestamp": minutes_ago(1)})),
        evicted(
            "series",
            json!({"series": {"lastObservedTime": minutes_ago(1)}}),
        ),
    ];
    assert_eq!(
        causes(&ask("--events-file", events, &["-A", "--since=10m"])),
        json!({"core": "node-pressure", "series": "node-pressure"})
    );
}

#[test]
fn a_workload_gets_no_death_of_its_neighbours_and_a_guess_is_called_one() {
    let evicted = |name| event(name, "Evicted", json!({"message": LOW_ON_MEMORY}));
    let mut events = vec![evicted("web-2-7d9f8b6c4-x2k4q"), evicted("web-0")];
    let outcome = ask(
        "--events-file",
        events.clone(),
        &["-n", "shop", "deploy/web"],
    );
    assert_eq!((outcome.code, causes(&outcome)), (0, json!({})));

    events.push(evicted("web-7d9f8b6c4-x2k4q"));
    let answer = ask("--events-file", events, &["-n", "shop", "deploy/web"]).json();
    assert!(
        answer["deaths"][0]["unknown"]
            .to_string()
            .contains("Only its name"),
        "{answer}"
    );
}

#[test]
fn a_file_that_lacks_the_subject_or_the_time_is_no_all_clear() {
    let events = || vec![event("cart", "Pulled", json!({}))];
    let code = |args: &[&str]| ask("--events-file", events(), args).code;
    assert_eq!(code(&["cart"]), 0);
    assert_eq!(code(&["crat"]), 3);
    assert_eq!(code(&["-n", "other"]), 3);
    assert_eq!(code(&["cart", "--until=2d"]), 3);
    assert_eq!(
        ask(
            "--pods-file",
            vec![pod("cart", json!({}), json!({}))],
            &["crat"]
        )
        .code,
        3
    );
}

#[test]
fn thirty_thousand_events_are_read() {
    let events = vec![event("cart", "Pulled", json!({})); 30_000];
    assert_eq!(ask("--events-file", events, &["-A"]).code, 0);
}

fn evicted_in(namespace: &str, name: &str) -> Value {
    let status = json!({"phase": "Failed", "reason": "Evicted", "message": LOW_ON_MEMORY});
    pod(
        name,
        json!({}),
        json!({"metadata": {"namespace": namespace}, "status": status}),
    )
}

#[test]
fn a_namespace_may_have_the_name_of_a_kind() {
    let outcome = ask(
        "--pods-file",
        vec![evicted_in("jobs", "export-1")],
        &["jobs/export-1"],
    );
    assert_eq!(causes(&outcome), json!({"export-1": "node-pressure"}));
}

#[test]
fn a_gzipped_archive_is_read() {
    let pod = evicted_in("shop", "cart");
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    writeln!(
        packed,
        r#"{{"apiVersion":"v1","kind":"Pod","metadata":{},"status":{}}}"#,
        pod["metadata"], pod["status"]
    )
    .unwrap();
    let tree = Tree::new().file("/pods.jsonl.gz", packed.finish().unwrap());
    let outcome = why(&[
        "--output=json",
        "--pods-file",
        tree.at("/pods.jsonl.gz").to_str().unwrap(),
    ]);
    assert_eq!(causes(&outcome), json!({"cart": "node-pressure"}));
}

#[test]
fn a_name_from_a_file_never_reaches_a_printed_command() {
    let exit = json!({"name": "app", "state": {"terminated": {"exitCode": 1}}});
    let crashed = pod(
        "x; reboot",
        json!({}),
        json!({"status": {"containerStatuses": [exit]}}),
    );
    let advice =
        ask("--pods-file", vec![crashed], &["-A"]).json()["deaths"][0]["advice"].to_string();
    assert!(
        advice.contains("logs -n shop NAME -c app`") && !advice.contains("reboot"),
        "{advice}"
    );
}
