//! Against kube-apiserver and etcd, as the ServiceAccount of `deploy/cleanup.yaml`.

use std::process::Stdio;

use evictcast_testkit::api_server::{
    Cluster, Process, cleanup, crashed, evicted, evicted_politely, owner, peak_memory, running,
    with,
};
use evictcast_testkit::run::{Outcome, eventually};
use evictcast_testkit::tree::read_json_lines;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::scripted::{finish, left, names, signal};

fn report(cluster: &Cluster, args: &[&str]) -> Value {
    let outcome = Outcome::of(cleanup(&cluster.service_account(), args).arg("--output=json"));
    assert_eq!(outcome.code, 0, "{outcome:?}");
    outcome.json()
}

fn the_account_can_do_nothing_else(cluster: &Cluster) {
    for attempt in [
        "get secrets -A",
        "get jobs -A",
        "get nodes",
        "get --raw /api/v1/pods?watch=1",
        "get --raw /api/v1/namespaces/shop/pods/web-00000-up/log",
        "delete --raw /api/v1/namespaces/shop/pods",
        "label pod web-00000-up -n shop a=b",
        "run new -n shop --image=web:1",
        "delete namespace shop",
    ] {
        let outcome = cluster.kubectl(&cluster.service_account(), attempt);
        assert!(
            outcome.stderr.contains("(Forbidden)"),
            "{attempt}: {outcome:?}"
        );
    }
    let role: Value =
        serde_json::from_str(&cluster.must("get clusterrole evictcast-cleanup -o json")).unwrap();
    let only =
        json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "delete"]});
    assert_eq!(role["rules"], json!([only]));
}

/// Checks the CronJob's limits and that its pod is admitted, and gives its arguments.
fn the_cron_job_is_sound(cluster: &Cluster) -> Vec<String> {
    let text = cluster.must("get cronjob evictcast-cleanup -n evictcast-cleanup -o json");
    let spec = &serde_json::from_str::<Value>(&text).unwrap()["spec"];
    let job = &spec["jobTemplate"]["spec"];
    assert_eq!(
        [
            &spec["successfulJobsHistoryLimit"],
            &spec["failedJobsHistoryLimit"]
        ],
        [3, 3]
    );
    assert_eq!(job["ttlSecondsAfterFinished"], 86_400);
    let pod = &job["template"]["spec"];
    assert_eq!(pod["serviceAccountName"], "evictcast-cleanup");
    let metadata = json!({"namespace": "evictcast-cleanup", "name": "run"});
    cluster.add_pods([json!({"metadata": metadata, "spec": pod, "status": {"phase": "Running"}})]);
    serde_json::from_value(pod["containers"][0]["args"].clone()).unwrap()
}

#[test]
fn the_service_account_deletes_3000_failed_pods_in_flat_memory_and_touches_no_other() {
    let Some(cluster) = Cluster::start(&[]) else {
        return;
    };
    let namespaces = ["shop", "shop-eu", "tools"];
    for name in &namespaces {
        cluster.add_namespace(name);
    }
    let failed = |n: usize| {
        let namespace = namespaces[n % 3];
        let name = format!("web-{n:05}");
        match n % 10 {
            0 => crashed(namespace, &name, "Error"),
            1 => crashed(namespace, &name, "ContainerStatusUnknown"),
            _ => evicted(namespace, &name),
        }
    };
    cluster.add_pods(
        (0..3000)
            .step_by(20)
            .map(|n| running("shop", &format!("web-{n:05}-up"))),
    );
    cluster.add_pods(["Pending", "Unknown", "Succeeded"].map(|phase| {
        // The reason is that of an evicted pod. Only the phase protects these.
        with(
            evicted("tools", &phase.to_lowercase()),
            "status.phase",
            phase,
        )
    }));
    cluster.add_pods([evicted_politely("shop", "polite")]);
    the_account_can_do_nothing_else(&cluster);
    let scheduled = the_cron_job_is_sound(&cluster);
    let others = cluster.pods("");
    let delete = |archive| {
        let args = ["--delete", "--rate=0", "--archive", archive];
        peak_memory(&mut cleanup(&cluster.service_account(), &args))
    };

    cluster.add_pods((0..300).map(failed));
    let few = delete("few.jsonl");
    cluster.add_pods((0..3000).map(failed));
    let before = cluster.pods("status.phase=Failed");

    let counted = report(&cluster, &[]);
    let reasons = counted["failed"]["reasons"].as_array().unwrap().iter();
    let reasons: Value = reasons
        .map(|entry| json!([entry["reason"], entry["resource"], entry["pods"]]))
        .collect();
    let expected = json!([
        ["Evicted", "memory", 2400],
        ["ContainerStatusUnknown", null, 300],
        ["Error", null, 300]
    ]);
    assert_eq!(reasons, expected);
    assert_eq!(counted["failed"]["owners"][0]["still_producing"], true);
    assert_eq!(
        [&counted["selected"], &counted["succeeded"]["pods"]],
        [3000, 2]
    );
    let scheduled: Vec<&str> = scheduled[1..].iter().map(String::as_str).collect();
    assert_eq!(
        left(&report(&cluster, &scheduled)),
        json!({"too-recent": 3000})
    );

    let many = delete("many.jsonl");
    assert!(
        cluster.pods("") == others,
        "a Failed pod is left, or another was written to"
    );
    let typed = |pod| with(with(pod, "apiVersion", "v1"), "kind", "Pod");
    let archived = read_json_lines(cluster.home.at("/many.jsonl"));
    assert!(
        archived == before.into_iter().map(typed).collect::<Vec<_>>(),
        "the archive differs"
    );
    assert_eq!(
        cluster
            .must("create --dry-run=client -o name -f few.jsonl")
            .lines()
            .count(),
        300
    );
    // Holding on to the pods would take at least as much as their archive.
    let archive = cluster.home.at("/many.jsonl").metadata().unwrap().len() / 1024;
    assert!(
        many < few + archive / 2,
        "{few} KiB for 300 pods, and {many} KiB for 3,000"
    );
}

#[test]
fn the_api_server_protects_changed_pods_and_its_jobs_finalizers_and_expiry_are_understood() {
    // With no cache, a continue token lasts only until etcd is next compacted.
    let flags = ["--watch-cache=false", "--etcd-compaction-interval=1s"];
    let Some(cluster) = Cluster::start(&flags) else {
        return;
    };
    pods_that_change_after_the_list_survive(&cluster);
    jobs_are_read_if_that_is_allowed(&cluster);
    a_finalizer_holds_its_pod(&cluster);
    an_expired_list_is_carried_on(&cluster);

    let outcome = Outcome::of(&mut cleanup(
        &cluster.service_account(),
        &["-l", "app in (web"],
    ));
    assert!(
        outcome.code == 2 && outcome.stderr.contains("--selector"),
        "{outcome:?}"
    );
}

fn pods_that_change_after_the_list_survive(cluster: &Cluster) {
    cluster.add_namespace("race");
    let all = ["a", "b", "c", "x-gone", "y-labelled", "z-replaced"];
    cluster.add_pods(all.map(|name| evicted("race", name)));
    let args = [
        "-n=race",
        "--delete",
        "--rate=1",
        "--archive=race.jsonl",
        "--output=json",
    ];
    let mut command = cleanup(&cluster.service_account(), &args);
    let run = Process(
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let archive = cluster.home.at("/race.jsonl");
    eventually("the archive", || {
        archive.metadata().ok().filter(|file| file.len() > 0)
    });

    signal(&run, Signal::SIGSTOP);
    cluster.must("delete pods -n race x-gone z-replaced");
    cluster.must("label pod -n race y-labelled keep=me");
    cluster.add_pods([running("race", "z-replaced")]);
    signal(&run, Signal::SIGCONT);

    let deletion = &finish(run).json()["deletion"];
    assert_eq!([&deletion["deleted"], &deletion["changed"]], [3, 3]);
    let survivors = cluster.pods("metadata.namespace=race");
    assert_eq!(names(&survivors), ["y-labelled", "z-replaced"]);
    assert!(
        survivors
            .iter()
            .all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    );
}

fn jobs_are_read_if_that_is_allowed(cluster: &Cluster) {
    cluster.add_namespace("batch");
    let create = |name| {
        cluster.must(&format!(
            "create job {name} -n batch --image=a -o jsonpath={{.metadata.uid}}"
        ))
    };
    let jobs = [
        ("busy", create("busy")),
        ("done", create("done")),
        ("gone", "old".to_owned()),
    ];
    let conditions =
        ["FailureTarget", "Failed"].map(|kind| json!({"type": kind, "status": "True"}));
    let patch = json!({"status": {"startTime": "2026-01-01T00:00:00Z", "conditions": conditions}});
    cluster.must(&format!(
        "patch job done -n batch --subresource=status --type=merge -p {patch}"
    ));
    cluster.add_pods(jobs.map(|(job, uid)| {
        let owners = [owner("batch/v1", "Job", job, &uid)];
        with(
            crashed("batch", job, "Error"),
            "metadata.ownerReferences",
            owners.to_vec(),
        )
    }));

    let blind = report(cluster, &["-n=batch", "--delete"]);
    assert_eq!(left(&blind), json!({"job-unknown": 3}));
    assert!(
        blind["left"][0]["message"]
            .as_str()
            .unwrap()
            .contains("403 Forbidden"),
        "{blind}"
    );

    // These are the commands that docs/cleanup.md gives.
    let manual = include_str!("../../docs/cleanup.md").replace(" \\\n  ", " ");
    let grants = manual
        .lines()
        .filter_map(|line| line.strip_prefix("kubectl create cluster"));
    for rest in grants {
        drop(cluster.must(&format!("create cluster{rest}")));
    }
    eventually("the grant to take effect", || {
        (left(&report(cluster, &["-n=batch", "--delete"])) == json!({"job-unfinished": 1}))
            .then_some(())
    });
    assert_eq!(names(&cluster.pods("metadata.namespace=batch")), ["busy"]);
}

fn a_finalizer_holds_its_pod(cluster: &Cluster) {
    cluster.add_namespace("held");
    cluster.add_pods([with(
        evicted("held", "a"),
        "metadata.finalizers",
        vec!["example.com/hold"],
    )]);
    let first = report(cluster, &["-n=held", "--delete"]);
    assert_eq!(
        [&first["deletion"]["deleted"], &first["deletion"]["held"]],
        [0, 1]
    );
    assert_eq!(
        left(&report(cluster, &["-n=held", "--delete"])),
        json!({"terminating": 1})
    );
    let pods = cluster.pods("metadata.namespace=held");
    assert_eq!(
        pods[0]["metadata"]["finalizers"],
        json!(["example.com/hold"])
    );
}

fn an_expired_list_is_carried_on(cluster: &Cluster) {
    cluster.add_namespace("slow");
    cluster.add_pods((0..260).map(|n| evicted("slow", &format!("web-{n}"))));
    let args = ["-n=slow", "--delete", "--rate=40", "--output=json"];
    let outcome = Outcome::of(&mut cleanup(&cluster.service_account(), &args));
    assert!(outcome.stderr.contains("The list expired"), "{outcome:?}");
    assert!(!outcome.stderr.contains(" of 260 done"), "{outcome:?}");
    assert_eq!(
        (outcome.code, &outcome.json()["deletion"]["deleted"]),
        (0, &json!(260))
    );
    assert_eq!(cluster.pods("metadata.namespace=slow").len(), 0);
}
