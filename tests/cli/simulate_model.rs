//! The model node's behaviour, one rule at a time.

use crate::simulate::{simulate, with_manifest};

/// When events of a kind come, and to whom, on an 8Gi node over an hour.
fn events(kind: &str, node: &str, rest: &str, flags: &[&str]) -> Vec<String> {
    let scenario = format!("duration: 1h\nnode: {{memory: 8Gi, {node}}}\n{rest}");
    let run = simulate(&scenario, &[flags, &["--output=json"]].concat()).json();
    let events = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["kind"] == kind);
    let subject = |event: &serde_json::Value| {
        event["pod"]
            .as_str()
            .or(event["message"].as_str())
            .unwrap()
            .to_owned()
    };
    events
        .map(|event| format!("{} {}", event["at"], subject(event)))
        .collect()
}

const HOG: &str = "{name: hog, use: {memory: {59s: 0, 60s: 8100Mi}}";

#[test]
fn restarts_back_off_up_to_five_minutes() {
    let restarts = events("restarted", "", "pods: [{name: a, runs-for: 1s}]", &[]);
    assert_eq!(
        restarts[..8],
        [2, 13, 34, 75, 156, 317, 618, 919].map(|at| format!("{at} a"))
    );
}

#[test]
fn a_limit_is_hit_at_its_own_second_between_two_passes() {
    let pod = "pods: [{name: a, restart-policy: Never, limits: {memory: 1Gi}, use: {memory: {12s: \
               0, 14s: 3Gi, 16s: 0}}}]";
    assert_eq!(events("oom-killed", "", pod, &[]), ["13 a"]);
    assert_eq!(events("failed", "", pod, &[]), ["13 a"]);
}

#[test]
fn the_oom_killer_spares_a_guaranteed_pod_and_keeps_pods_within_their_cgroup() {
    let pods = "pods: [{name: big, limits: {cpu: 1, memory: 5Gi}, use: {memory: {4s: 0, 5s: \
                5Gi}}},\n{name: small, restart-policy: Never, use: {memory: 1500Mi}}]";
    assert_eq!(
        events("oom-killed", "", pods, &["--kube-reserved=memory=2Gi"]),
        ["5 small"]
    );
    assert!(events("oom-killed", "", pods, &[]).is_empty());
}

#[test]
fn a_failing_liveness_probe_stops_and_restarts_the_container() {
    let pod = "pods: [{name: a, liveness: {fails-after: 55s}, termination: {pre-stop: 5s, \
               exits-after: never}}]";
    let first = |kind| events(kind, "", pod, &[]).remove(0);
    assert_eq!(
        [first("unhealthy"), first("killed"), first("restarted")],
        ["80 a", "110 a", "111 a"]
    );
}

#[test]
fn a_hard_eviction_waited_out_the_pods_own_grace_from_1_22_to_1_30() {
    let pod = format!("pods: [{HOG}, termination: {{grace: 2m, exits-after: never}}}}]");
    let killed = |version| events("killed", "", &pod, &["--kubelet-version", version]);
    assert_eq!(
        [killed("1.21"), killed("1.30"), killed("1.31")],
        [["61 hog"], ["180 hog"], ["62 hog"]]
    );
    assert_eq!(
        events("evicted", "", &pod, &["--kubelet-version=1.30"]),
        ["60 hog"]
    );
}

#[test]
fn a_replacement_waits_for_the_taint_and_one_that_beats_the_taint_is_rejected() {
    let pod = format!("pods: [{HOG}, controller: deployment}}]");
    assert_eq!(events("pending", "", &pod, &[])[0], "62 hog-2");
    assert_eq!(events("started", "", &pod, &[])[1], "372 hog-2");
    assert_eq!(
        events(
            "rejected",
            "",
            &pod,
            &["--node-status-update-frequency=25s"]
        )
        .first()
        .unwrap(),
        "62 hog-2"
    );
}

#[test]
fn a_daemonset_tolerates_the_taint_and_is_rejected_under_disk_pressure() {
    let full = "disks: [{mount: /, size: 10Gi, used: 9500Mi}]";
    let rejected = events(
        "rejected",
        full,
        "pods: [{name: ds, controller: daemonset, start: 1m}]",
        &[],
    );
    assert_eq!(rejected[..4], ["60 ds", "61 ds-2", "63 ds-3", "67 ds-4"]);
}

#[test]
fn old_pod_figures_decide_the_victim() {
    let pods = format!("pods: [{HOG}}}, {{name: steady, use: {{memory: 10Mi}}}}]");
    assert_eq!(events("evicted", "", &pods, &[]), ["60 hog"]);
    assert_eq!(
        events("evicted", "", &pods, &["--housekeeping-interval=45s"]),
        ["60 steady", "62 hog"]
    );
}

#[test]
fn a_split_layout_charges_writable_layers_to_nodefs() {
    let node = "disks: [{mount: /, size: 10Gi}, {mount: /images, size: 10Gi}], runtime: {name: \
                cri-o, image-store: /images}";
    let pods = "pods: [{name: a, image: {name: i, size: 5Gi}, use: {writable-layer: {0s: 0, 100s: \
                9500Mi}}}]";
    assert!(
        events("threshold", node, pods, &[])[0]
            .starts_with("100 hard threshold nodefs.available<10% is met")
    );
}

#[test]
fn logs_land_on_the_log_directory_or_under_docker_on_its_data_root() {
    let full = |runtime: &str| {
        let node = format!(
            "disks: [{{mount: /, size: 100Gi}}, {{mount: /var/log, size: 1Gi}}], runtime: {{name: \
             {runtime}}}"
        );
        events(
            "disk-full",
            &node,
            "pods: [{name: a, use: {logs: 2Gi}}]",
            &[],
        )
    };
    assert_eq!(
        full("containerd"),
        ["0 /var/log has no space left, and writes to it fail"]
    );
    assert!(full("docker").is_empty());
}

#[test]
fn a_finished_pods_container_is_reclaimed_before_any_pod_is_evicted() {
    let pods = "pods: [{name: done, controller: job, runs-for: 1m, use: {writable-layer: \
                50Gi}},\n{name: live, use: {writable-layer: {5m: 0, 301s: 40Gi}}}]";
    assert_eq!(
        events("reclaim", "", pods, &[]),
        ["310 removed 1 dead container and 0 unused images, freeing 50Gi"]
    );
    assert!(events("evicted", "", pods, &[]).is_empty());
    assert_eq!(
        events(
            "evicted",
            "",
            pods,
            &["--minimum-container-ttl-duration=1h"]
        ),
        ["310 live"]
    );
}

#[test]
fn finished_objects_go_by_count_or_by_a_jobs_ttl() {
    let job = "pods: [{name: j, controller: job, replicas: 5, runs-for: 1m, ttl: 10m}]";
    let both = events(
        "cleanup",
        "",
        &format!("cluster: {{terminated-pod-gc-threshold: 2}}\n{job}"),
        &[],
    );
    assert_eq!(
        both,
        [
            "80 deletes 3 finished pod objects and leaves 2",
            "660 deletes 2 finished pod objects and leaves 0"
        ]
    );
}

#[test]
fn dead_containers_stopped_blocking_deletion_in_1_22() {
    let job = "pods: [{name: j, controller: job, runs-for: 1m, delete-at: 5m}]";
    let stuck = |version| {
        events(
            "stuck",
            "",
            job,
            &[
                "--minimum-container-ttl-duration=36h",
                "--kubelet-version",
                version,
            ],
        )
    };
    assert_eq!([stuck("1.21").len(), stuck("1.22").len()], [1, 0]);
}

#[test]
fn a_jobs_back_off_grows_to_ten_minutes_or_before_1_28_to_six() {
    let job = "kind: Job\nmetadata: {name: j}\nspec: {backoffLimit: 8, template: {spec: \
               {containers: [{name: a}]}}}";
    let starts = |version| {
        let run = with_manifest(
            job,
            "limits: {memory: 1Mi}, use: {memory: 2Mi}",
            &["--kubelet-version", version],
        )
        .json();
        crate::replay::events(&run, "started", ["at"])
            .as_array()
            .unwrap()[6..]
            .iter()
            .map(|at| at[0].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [starts("1.34"), starts("1.27")],
        [[630, 1230, 1830], [630, 990, 1350]]
    );
}

#[test]
fn the_scheduler_counts_sidecars_and_overhead_in_every_version() {
    let big = "resources: {requests: {memory: 2Gi}}";
    for spec in [
        format!(
            "initContainers: [{{name: proxy, restartPolicy: Always, {big}}}], containers: \
             [{{name: a, {big}}}]"
        ),
        "overhead: {memory: 4Gi}, containers: [{name: a}]".to_owned(),
    ] {
        let manifest = format!(
            "kind: Deployment\nmetadata: {{name: d}}\nspec: {{replicas: 3, template: {{spec: \
             {{{spec}}}}}}}"
        );
        let counts =
            &with_manifest(&manifest, "", &["--kubelet-version=1.33"]).json()["summary"]["counts"];
        assert_eq!([&counts["started"], &counts["pending"]], [1, 2], "{spec}");
    }
}

#[test]
fn a_pod_level_request_defaults_to_the_containers_sum_and_only_then_to_the_limit() {
    let runs = |container: &str| {
        let manifest = format!(
            "kind: Pod\nmetadata: {{name: p}}\nspec: {{resources: {{limits: {{memory: 9Gi}}}}, \
             containers: [{{name: a, {container}}}]}}"
        );
        with_manifest(&manifest, "", &[]).json()["summary"]["counts"]["started"] == 1
    };
    assert_eq!(
        [runs("resources: {requests: {memory: 200Mi}}"), runs("")],
        [true, false]
    );
}

#[test]
fn an_empty_dir_in_memory_gets_its_pod_evicted_before_1_22_and_then_fails_its_writes() {
    let pod = "pods: [{name: q, empty-dir: {size-limit: 512Mi, in-memory: true}, use: {empty-dir: \
               {0s: 0, 10m: 2Gi}}}]";
    let of = |version| {
        ["evicted", "volume-full"]
            .map(|kind| events(kind, "", pod, &["--kubelet-version", version]).join(""))
    };
    assert_eq!([of("1.21"), of("1.22")], [["180 q", ""], ["", "160 q"]]);
}
