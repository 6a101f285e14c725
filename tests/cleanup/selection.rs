//! Which pods go, and which stay.

use evictcast_testkit::api_server::{
    crashed, evicted, evicted_politely, owner, peak_memory, running, with,
};
use evictcast_testkit::server::reply;
use serde_json::json;

use super::scripted::is_second_list;
use crate::scripted::{Server, aged, assert_fails, left, many, minutes_ago, refusal};

#[test]
fn only_failed_pods_are_deleted_even_if_the_server_ignores_the_selector() {
    let phases = ["Failed", "Pending", "Running", "Succeeded", "Unknown", ""];
    let pods = phases.map(|phase| {
        with(
            evicted("a", &format!("p{}", phase.to_lowercase())),
            "status.phase",
            phase,
        )
    });
    let server = Server::with(pods.into_iter().chain([evicted_politely("a", "z")]));
    assert_eq!(server.json(&["--delete"])["deletion"]["deleted"], 1);
    assert_eq!(
        server.names(),
        ["p", "ppending", "prunning", "psucceeded", "punknown", "z"]
    );
    let preconditions = &server.state().deletes()[0].json()["preconditions"];
    assert_eq!(
        *preconditions,
        json!({"uid": "uid-1", "resourceVersion": "1"})
    );
}

#[test]
fn the_namespace_and_the_labels_reach_the_server_as_text() {
    let server = Server::with(many(1));
    let selector = "app in (web, a),b!=c&limit=1#";
    server.json(&["--delete", "-n", "shop", "-l", selector]);
    for list in &server.state().requests[..2] {
        assert_eq!(list.path, "/api/v1/namespaces/shop/pods");
        assert_eq!(
            [&list.query["labelSelector"], &list.query["limit"]],
            [selector, "250"]
        );
    }
}

#[test]
fn a_blank_or_malformed_filter_is_refused_before_any_request() {
    let server = Server::with(many(1));
    for flag in [
        "--namespace=",
        "--namespace=../x",
        "--selector= ",
        "--reason=",
        "--context=",
        "--older-than=7",
        "--older-than=-1h",
        "--keep=-1",
        "--request-timeout=0",
    ] {
        assert_fails(
            &server.run(&["--delete", flag]),
            2,
            flag.split('=').next().unwrap(),
        );
    }
    assert_fails(&server.run(&["--archive=pods.jsonl"]), 2, "--delete");
    assert_eq!(server.state().requests.len(), 0);
}

#[test]
fn reasons_are_chosen_in_any_case_and_the_others_are_named() {
    let pods = [
        evicted("a", "a"),
        crashed("a", "b", "Error"),
        crashed("a", "c", "OOMKilled"),
    ];
    let server = Server::with(pods);
    let text = server.run(&["--reason=Evictd", "--delete"]).stdout;
    assert!(
        text.contains("--reason leaves out 1 Error, 1 Evicted, 1 OOMKilled."),
        "{text}"
    );
    let report = server.json(&["--reason=evicted,OOMKilled", "--delete"]);
    assert_eq!(report["other_reasons"], json!({"Error": 1}));
    assert_eq!(server.names(), ["b"]);
}

#[test]
fn age_counts_from_the_end_of_the_pod_by_the_servers_clock() {
    let conditions = json!([{"type": "Ready", "lastTransitionTime": minutes_ago(5)}]);
    let server = Server::with([
        aged(evicted("a", "old"), 30),
        aged(evicted("a", "young"), 29),
        with(
            aged(evicted("a", "long-lived"), 9000),
            "status.conditions",
            conditions,
        ),
        with(
            evicted("a", "undated"),
            "metadata.creationTimestamp",
            json!(null),
        ),
    ]);
    assert_eq!(
        left(&server.json(&["--delete", "--older-than=30m"])),
        json!({"too-recent": 3})
    );
    assert_eq!(server.names(), ["long-lived", "undated", "young"]);
}

#[test]
fn the_newest_of_each_owner_are_kept_across_pages_rollouts_and_reruns() {
    let pods = many(600)
        .zip(0..)
        .map(|(pod, n)| aged(pod, if n % 290 == 7 { 1 } else { 100 + n }));
    let rolled = with(
        aged(evicted("shop", "next"), 2),
        "metadata.labels.pod-template-hash",
        "b",
    );
    let rolled = with(
        rolled,
        "metadata.ownerReferences",
        vec![owner("apps/v1", "ReplicaSet", "web-b", "b")],
    );
    let going = with(
        aged(evicted("shop", "going"), 0),
        "metadata.deletionTimestamp",
        minutes_ago(0),
    );
    let server = Server::with(pods.chain([rolled, going, aged(evicted("tools", "only"), 999)]));
    for selected in [599, 0] {
        let report = server.json(&["--delete", "--keep=3"]);
        assert_eq!(
            (left(&report), &report["selected"]),
            (json!({"newest": 4}), &json!(selected))
        );
        assert_eq!(
            server.names(),
            ["web-00007", "web-00297", "web-00587", "only"]
        );
    }
}

#[test]
fn pods_that_are_too_recent_count_among_the_newest() {
    let server = Server::with(
        many(4)
            .zip([1, 50, 60, 70])
            .map(|(pod, age)| aged(pod, age)),
    );
    let report = server.json(&["--delete", "--keep=2", "--older-than=10m"]);
    assert_eq!(left(&report), json!({"too-recent": 1, "newest": 1}));
    assert_eq!(server.names(), ["web-00000", "web-00001"]);
}

#[test]
fn a_jobs_pods_stay_unless_it_is_known_to_have_finished_or_that_is_overridden() {
    let jobs = [
        "busy", "complete", "failed", "failing", "foreign", "gone", "proxied", "replaced",
    ];
    let server = Server::with(jobs.into_iter().flat_map(|job| {
        let group = if job == "foreign" {
            "batch.example.com/v1"
        } else {
            "batch/v1"
        };
        let pod = |n| evicted("a", &format!("{job}-{n}"));
        [1, 2].map(|n| {
            with(
                pod(n),
                "metadata.ownerReferences",
                vec![owner(group, "Job", job, job)],
            )
        })
    }));
    server.script(|request, _| {
        let name = request
            .path
            .strip_prefix("/apis/batch/v1/namespaces/a/jobs/")?;
        let job = |uid, kind, status| {
            let conditions = [json!({"type": kind, "status": status})];
            reply(
                200,
                json!({"metadata": {"uid": uid}, "status": {"conditions": conditions}}),
            )
        };
        Some(match name {
            "busy" => job(name, "Complete", "False"),
            "complete" => job(name, "Complete", "True"),
            "failed" => job(name, "Failed", "True"),
            "failing" => job(name, "FailureTarget", "True"),
            "replaced" => job("another", "Suspended", "True"),
            "proxied" => refusal(404, "no such route"),
            _ => reply(404, json!({"details": {"name": name}})),
        })
    });
    assert_eq!(
        left(&server.json(&["--delete"])),
        json!({"job-unfinished": 4, "job-unknown": 4})
    );
    let stay = ["busy", "failing", "foreign", "proxied"];
    assert_eq!(
        server.names(),
        stay.map(|job| [1, 2].map(|n| format!("{job}-{n}")))
            .concat()
    );

    server.json(&["--delete", "--include-unfinished-jobs", "--owner-kind=Job"]);
    assert_eq!(server.names().len(), 0);
    assert_eq!(
        server
            .state()
            .requests
            .iter()
            .filter(|request| request.path.contains("/jobs/"))
            .count(),
        7
    );
}

#[test]
fn a_pod_that_is_new_or_changed_since_the_report_is_left_for_the_next_run() {
    let server = Server::with(["a", "b", "c", "d"].map(|name| evicted("shop", name)));
    server.script(|request, state| {
        if is_second_list(request) {
            state.put(evicted("shop", "a-new"));
            state.put(with(
                state.pods["shop/b"].clone(),
                "metadata.labels.keep",
                "me",
            ));
        } else if request.path.ends_with("/c") {
            state.put(running("shop", "c"));
        }
        None
    });
    let deletion = &server.json(&["--delete"])["deletion"];
    assert_eq!(
        [
            &deletion["deleted"],
            &deletion["changed"],
            &deletion["remaining"]
        ],
        [2, 2, 0]
    );
    assert_eq!(server.names(), ["a-new", "b", "c"]);
}

#[test]
fn memory_stays_flat_from_a_thousand_pods_to_ten_thousand() {
    let [few, lots] = [1000, 10_000].map(|count| {
        let server = Server::with(many(count));
        let peak = peak_memory(&mut server.command(&["--delete", "--keep=2", "--archive=a.jsonl"]));
        assert_eq!(server.names().len(), 2);
        peak
    });
    assert!(lots < few + 2 * 1024, "{few} KiB, and then {lots} KiB");
}

#[test]
fn namespaces_and_owners_kinds_select_and_an_unknown_owners_pods_stay() {
    let owned = |name, api_version, kind| {
        with(
            evicted("a", name),
            "metadata.ownerReferences",
            json!([owner(api_version, kind, "x", "x")]),
        )
    };
    let bare = with(evicted("a", "bare"), "metadata.ownerReferences", json!([]));
    let server = Server::with([
        bare,
        owned("step", "argoproj.io/v1alpha1", "Workflow"),
        evicted("a", "web"),
        evicted("kube-system", "dns"),
    ]);
    let listed = |flags: &[&str]| -> Vec<String> {
        let report = server.json(&[&["--list"], flags].concat());
        report["pods"]
            .as_array()
            .unwrap()
            .iter()
            .map(|pod| pod["name"].as_str().unwrap().to_owned())
            .collect()
    };
    assert_eq!(
        listed(&["--exclude-namespace=kube-system"]),
        ["bare", "web"]
    );
    assert_eq!(listed(&["--owner-kind=none,workflow"]), ["bare", "step"]);
    assert_eq!(listed(&["--owner-kind=ReplicaSet"]), ["web", "dns"]);
    assert_eq!(
        server.json(&["--owner-kind=Workflow"])["unknown_owners"],
        json!({})
    );
    let report = server.json(&[]);
    assert_eq!(
        json!([report["unknown_owners"], left(&report)]),
        json!([{"Workflow": 1}, {"unknown-owner": 1}])
    );
    assert!(
        server
            .run(&[])
            .stdout
            .contains("--owner-kind=Workflow takes them")
    );
    assert!(
        server
            .run(&["--list"])
            .stdout
            .contains("\nkube-system/dns ")
    );
    assert_eq!(server.names().len(), 4);

    let report = server.json(&[
        "--delete",
        "--owner-kind=Deployment",
        "--exclude-namespace=kube-system",
    ]);
    assert_eq!(
        (&report["excluded"], server.names()),
        (
            &json!(3),
            ["bare", "step", "dns"].map(String::from).to_vec()
        )
    );
    server.json(&["--delete"]);
    assert_eq!(server.names(), ["step"]);
}

#[test]
fn a_slip_in_an_excluded_namespace_deletes_nothing() {
    let server = Server::with([evicted("kube-system", "dns")]);
    for (status, said) in [
        (404, "kube-sytem does not exist"),
        (403, "kube-sytem shows no pod"),
    ] {
        server.script(move |request, _| match request.path.as_str() {
            "/api/v1/namespaces/kube-sytem" => Some(refusal(status, "no")),
            "/api/v1/namespaces/kube-sytem/pods" => Some(reply(200, json!({"items": []}))),
            _ => None,
        });
        assert_fails(
            &server.run(&["--delete", "--exclude-namespace=kube-sytem"]),
            2,
            said,
        );
        assert_eq!(server.names(), ["dns"]);
    }
}
