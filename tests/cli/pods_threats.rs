//! `pods` leads with what will harm a pod first, and claims nothing that it has not read.

use evictcast_testkit::kubelet::{MI, list, patched, pod, stats, summary};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::pods::{at, column, report, requests, run_bytes};

const SETTINGS: &str = "--eviction-hard=memory.available<500Mi,nodefs.available<10%";

fn text(pods: &Value, summaries: &[Value], args: &[&str]) -> String {
    run_bytes(pods.to_string(), summaries, args).stdout
}

fn web() -> Value {
    list([pod("web", json!({}), json!({}))])
}

#[test]
fn a_limit_of_its_own_comes_first_with_who_set_it_and_what_holds_the_bytes() {
    let limited = json!({"name": "mounter", "resources": {"limits": {"ephemeral-storage": "3Gi"}}});
    let spec = json!({
        "spec": {
            "containers": [{"name": "main"}, limited],
            "volumes": [{"name": "cache", "emptyDir": {}}],
        },
    });
    let pods = list([
        pod("trainer", json!({}), spec),
        pod("web", json!({}), json!({})),
    ]);
    let used = json!({
        "volume": [{"name": "cache", "usedBytes": 4000 * MI}],
        "ephemeral-storage": {"usedBytes": 4000 * MI},
    });
    let summaries = [summary(
        at(0),
        100,
        [stats("trainer", 1, used), stats("web", 900, json!({}))],
    )];
    for args in [
        &["shop/trainer", SETTINGS][..],
        &["pod/trainer"],
        &[SETTINGS],
    ] {
        let said = text(&pods, &summaries, args);
        assert!(
            said.starts_with("shop/trainer is evicted at the next pass"),
            "{said}"
        );
        for part in [
            "container mounter sets the limit",
            "the volume cache, with 3.9Gi",
            "to 4800Mi or more",
            "Next victim      shop/trainer",
        ] {
            assert!(
                said.contains(part) && !said.contains("Requesting"),
                "{part}: {said}"
            );
        }
    }
    let json = report(&pods, &summaries, &["trainer"]);
    assert_eq!(
        json!([
            json["verdict"],
            column(&json, "must_go"),
            json["advice"]["request"],
            json["advice"]["priority"]
        ]),
        json!(["over-limit", [null, true], null, null])
    );
}

#[test]
fn a_full_disk_that_no_threshold_guards_comes_before_a_threshold_that_is_far_off() {
    let full = json!({"node": {"runtime": {"imageFs": {"availableBytes": 0}}}});
    let summaries = [patched(
        summary(at(0), 6000, [stats("web", 1, json!({}))]),
        full,
    )];
    let said = text(&web(), &summaries, &["web", SETTINGS]);
    assert!(
        said.starts_with("imagefs.available has 0 left (100% full), and no threshold guards"),
        "{said}"
    );
    let guarded = report(
        &web(),
        &summaries,
        &["--eviction-hard=imagefs.available<1%"],
    );
    assert_eq!(guarded["threat"]["kind"], "node-threshold");
}

#[test]
fn without_the_nodes_settings_there_is_no_verdict() {
    let summaries = [summary(at(0), 4000, [stats("web", 1, json!({}))])];
    let json = report(&web(), &summaries, &["web"]);
    assert_eq!(
        json!([json["verdict"], json["threshold"], column(&json, "must_go")]),
        json!(["unknown", null, [null]])
    );
    let said = text(&web(), &summaries, &[]);
    let first = said.lines().next().unwrap();
    assert!(
        first.starts_with("UNKNOWN") && first.contains("nodes/node-1/proxy/configz"),
        "{said}"
    );
    assert!(
        Tree::bare()
            .run(&["pods"])
            .stderr
            .contains("proxy/configz > configz.json")
    );
}

#[test]
fn a_missing_figure_is_not_zero() {
    let summaries = [summary(
        at(0),
        6000,
        [stats("web", 1, json!({"memory": null}))],
    )];
    let json = report(&web(), &summaries, &[SETTINGS, "--signal=memory.available"]);
    assert_eq!(
        json!([json["verdict"], column(&json, "usage")]),
        json!(["partly-checked", [null]])
    );
    assert!(
        json["headline"]
            .as_str()
            .unwrap()
            .contains("lacks figures for shop/web")
    );
}

#[test]
fn advice_that_would_not_spare_the_pod_is_not_given() {
    let limited = json!({"requests": {"memory": "100Mi"}, "limits": {"memory": "420Mi"}});
    let pods = list([
        pod("cart", limited, json!({})),
        pod("etl", requests("100Mi"), json!({})),
    ]);
    let advice = |available| {
        let used = [stats("cart", 400, json!({})), stats("etl", 200, json!({}))];
        text(
            &pods,
            &[summary(at(0), available, used)],
            &["cart", SETTINGS],
        )
    };
    assert!(
        advice(400)
            .contains("480Mi of memory would make it 2nd, and spare it. Its limit must rise"),
        "{}",
        advice(400)
    );
    assert!(
        advice(100).contains("No request or priority spares it")
            && !advice(100).contains("would make it")
    );
}

#[test]
fn noise_is_not_growth() {
    let grower = |before: i64, after: i64, started: i64| {
        let of = |second, used| {
            summary(
                at(second),
                6000,
                [stats("web", used, json!({"startTime": at(started)}))],
            )
        };
        let summaries = [of(3600, after), of(0, before)];
        let args = [SETTINGS, "--signal=memory.available"];
        !report(&web(), &summaries[..if before > 0 { 2 } else { 1 }], &args)["fastest_growing"]
            .is_null()
    };
    assert_eq!(
        [
            grower(100, 102, 0),
            grower(4000, 4020, 0),
            grower(100, 110, 0)
        ],
        [false, false, true]
    );
    // One summary says something only of a pod that has just started.
    assert_eq!([grower(0, 400, 0), grower(0, 400, 3000)], [false, true]);
}

#[test]
fn a_pending_pod_level_resize_counts_at_what_was_granted() {
    let resized = json!({
        "spec": {"resources": requests("8Gi"), "overhead": {"memory": "100Mi"}},
        "status": {"allocatedResources": {"memory": "1124Mi"}},
    });
    let pods = list([
        pod("resized", json!({}), resized),
        pod("other", requests("1Gi"), json!({})),
    ]);
    let json = report(
        &pods,
        &[summary(
            at(0),
            50,
            [
                stats("resized", 3072, json!({})),
                stats("other", 1224, json!({})),
            ],
        )],
        &[],
    );
    assert_eq!(
        json!([column(&json, "name"), column(&json, "request")]),
        json!([["resized", "other"], [1124 * MI, 1024 * MI]])
    );
}

#[test]
fn a_gap_in_the_summary_or_in_the_list_is_no_all_clear() {
    let whole = || {
        summary(
            at(0),
            6000,
            [stats(
                "web",
                1,
                json!({"ephemeral-storage": {"usedBytes": 1}}),
            )],
        )
    };
    let partial = json!({"containers": [{"name": "app", "logs": {"usedBytes": 1}}]});
    let limited = list([pod(
        "web",
        json!({"limits": {"ephemeral-storage": "1Gi"}}),
        json!({}),
    )]);
    for (pods, summary, subject, said) in [
        (
            web(),
            patched(whole(), json!({"node": {"memory": null}})),
            None,
            "no figure for memory.available",
        ),
        (list([]), whole(), None, "1 pod that the list of pods lacks"),
        (
            limited,
            summary(at(0), 6000, [stats("web", 1, partial)]),
            None,
            "lacks figures for shop/web",
        ),
        (
            web(),
            summary(at(0), 6000, []),
            Some("web"),
            "lacks figures for shop/web",
        ),
    ] {
        let json = report(
            &pods,
            &[summary],
            &[SETTINGS].into_iter().chain(subject).collect::<Vec<_>>(),
        );
        assert!(
            json["verdict"] == "partly-checked"
                && json["headline"].as_str().unwrap().contains(said),
            "{json}"
        );
    }
}
