//! `doctor` on whole nodes.

use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::tree::{HEADER, Tree, fixture, folders, read_json};
use serde_json::{Value, json};

pub(crate) fn ids(report: &Value) -> Vec<&str> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["id"].as_str().unwrap())
        .collect()
}

fn doctor(case: &str, flags: &[&str]) -> Outcome {
    Tree::of_node(&fixture("nodes").join(case)).run(&[&["doctor"], flags].concat())
}

#[test]
fn every_miniature_node_gives_its_expected_findings() {
    for case in folders("nodes") {
        let outcome = Tree::of_node(&case).run(&["doctor", "--output=json"]);
        let expected = read_json(case.join("expected.json"));
        let report = outcome.json();
        for (key, is_wanted) in [("findings", true), ("absent", false)] {
            for id in expected[key].as_array().unwrap() {
                assert_eq!(
                    ids(&report).contains(&id.as_str().unwrap()),
                    is_wanted,
                    "{}: {id}",
                    case.display()
                );
            }
        }
        let has_warning = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|finding| finding["severity"] != "info");
        assert_eq!(outcome.code, i32::from(has_warning));
    }
}

#[test]
fn a_stock_node_earns_no_warning() {
    for case in ["kubeadm-defaults", "kind-node", "openshift-crio"] {
        let outcome = doctor(case, &[]);
        assert_eq!(outcome.code, 0, "{}", outcome.stdout);
    }
    assert_eq!(Tree::bare().run(&["doctor"]).code, 0);
}

#[test]
fn a_fix_is_in_the_form_that_the_node_uses() {
    for (case, said) in [
        (
            "tke-docker-data-disk",
            "flags at /etc/kubernetes/kubelet:2, set:\n    --eviction-hard=imagefs.available<15%,",
        ),
        (
            "legacy-docker-container-ttl",
            "daemon-reload:\n    --eviction-hard=imagefs.available<20%%,",
        ),
        (
            "kubeadm-crlf-one-threshold",
            "ConfigMap kube-system/kubelet-config, set:\n    evictionHard:\n      \
             imagefs.available: \"15%\"",
        ),
        (
            "k3s-drop-ins",
            "/etc/rancher/k3s/config.yaml, set:\n    kubelet-arg:\n      - \
             \"eviction-hard=imagefs.available<5%,",
        ),
        (
            "microk8s-snap",
            "args/kubelet, set:\n    --eviction-hard=\"imagefs.available<1Gi,",
        ),
    ] {
        let text = doctor(case, &[]).stdout;
        assert!(text.contains(said), "{text}");
    }
}

#[test]
fn the_disk_map_shows_what_each_filesystem_holds_and_what_guards_it() {
    let disks = doctor("tke-docker-data-disk", &["--output=json"]).json()["disks"].clone();
    assert_eq!(
        json!([
            disks[0]["mount_point"],
            disks[0]["directories"],
            disks[0]["thresholds"][0]["setting"]
        ]),
        json!(["/", ["/var/lib/kubelet"], "10%"])
    );
    assert_eq!(
        json!([
            disks[1]["mount_point"],
            disks[1]["directories"],
            disks[1]["thresholds"]
        ]),
        json!(["/data", ["/data/docker", "/data/docker/containers"], []])
    );
    let text = doctor("tke-docker-data-disk", &["--verbose"]).stdout;
    assert!(
        text.lines()
            .any(|line| line.starts_with("/data") && line.contains("NEVER EVICTS"))
            && text.contains("evicts at 90% full"),
        "{text}"
    );
}

#[test]
fn a_finding_is_silenced_by_its_id_in_the_doctor_and_the_agent() {
    let silence = "--silence=imagefs-unwatched,defaults-dropped";
    let outcome = doctor("tke-docker-data-disk", &[silence, "--output=json"]);
    assert_eq!(
        (outcome.code, &outcome.json()["silenced"]),
        (0, &json!(["imagefs-unwatched", "defaults-dropped"]))
    );
    assert!(
        doctor("tke-docker-data-disk", &["--silence=imagefs-unwached"])
            .stderr
            .contains("imagefs-unwatched")
    );

    let tree = Tree::of_node(&fixture("nodes/tke-docker-data-disk"));
    let scrape = tree
        .agent(&["--silence=imagefs-unwatched"])
        .wait_for(r#"finding{id="defaults-dropped",severity="warning"} 1"#);
    assert!(!scrape.contains("imagefs-unwatched"));
}

#[test]
fn a_configuration_is_judged_alone() {
    let judge = |body: &str| {
        let home = Tree::new().file("/new.yaml", format!("{HEADER}{body}"));
        let outcome = evictcast(&[
            "doctor",
            "--no-host",
            "--output=json",
            "--kubelet-config",
            home.at("/new.yaml").to_str().unwrap(),
        ]);
        (outcome.code, ids(&outcome.json()).join(" "))
    };
    assert_eq!(
        judge(""),
        (
            0,
            "memory-unreserved pids-unprotected image-gc-after-eviction".to_owned()
        )
    );
    assert_eq!(
        judge("evictionHard: {memory.available: 1Gi}"),
        (
            1,
            "defaults-dropped inodes-unwatched pids-unprotected".to_owned()
        )
    );
    assert_eq!(
        judge("evictionHard: {}"),
        (1, "eviction-disabled".to_owned())
    );
    assert_eq!(
        judge("evictionHard: {memory.available: 1GB}"),
        (1, "config-invalid".to_owned())
    );
}

#[test]
fn secrets_on_command_lines_and_in_files_reach_no_output() {
    let unit = "[Service]\nEnvironment=KEY=hunter2\nEnvironmentFile=/e\nExecStart=/bin/kubelet \
                --config=/etc/kubelet.yaml --token hunter2 hunter2";
    let tree =
        Tree::with_kubelet("staticPodURLHeader: {Authorization: [hunter2]}\nevictonHard: hunter2")
            .kubelet(
                100,
                "--manifest-url-header=a:hunter2 \
                 --container-runtime-endpoint=tcp://me:hunter2@host:1",
            )
            .file("/etc/systemd/system/kubelet.service", unit)
            .file(
                "/e",
                "export A='--token=hunter2 --root-dir=/k'\nhunter2 = x\n",
            )
            .file("/etc/docker/daemon.json", "{\"proxy\": hunter2}");
    let agent = tree.agent(&[]);
    let mut outputs = vec![
        agent.get("/metrics").1,
        agent.get("/api/v1/status").1,
        agent.stop().1,
    ];
    for (command, output) in ["status", "config", "doctor"]
        .into_iter()
        .flat_map(|command| [(command, "text"), (command, "json")])
    {
        let outcome = tree.run(&[command, "--output", output]);
        outputs.push(outcome.stdout + &outcome.stderr);
    }
    assert!(outputs.concat().contains("--root-dir is"));
    for output in &outputs {
        assert!(!output.contains("hunter2"), "{output}");
    }
}

#[test]
fn a_stopped_k0s_or_rke2_is_read_from_its_unit() {
    let k0s = Tree::bare()
        .file(
            "/etc/systemd/system/k0sworker.service",
            "[Service]\nExecStart=/bin/k0s worker --data-dir=/d \
             --kubelet-extra-args=--eviction-hard=pid.available<9\\x20--v=2",
        )
        .file("/run/k0s/kubelet/config.yaml", HEADER)
        .json(&["config"]);
    assert_eq!(
        json!([k0s["root_dir"], k0s["runtime_root"], k0s["hard"]]),
        json!(["/d/kubelet", "/d/containerd", {"pid.available": "9"}])
    );
    let rke2 = Tree::bare()
        .file(
            "/usr/lib/systemd/system/rke2-agent.service",
            "[Service]\nExecStart=/usr/bin/rke2 agent",
        )
        .json(&["config"]);
    assert_eq!(
        json!([rke2["kubelet"]["state"], rke2["runtime_root"]]),
        json!(["stopped", "/var/lib/rancher/rke2/agent/containerd"])
    );
}

#[test]
fn flags_are_judged_alone_too() {
    let judge = |flag: &str| {
        let outcome = evictcast(&["doctor", "--no-host", "--output=json", flag]);
        (outcome.code, ids(&outcome.json())[0].to_owned())
    };
    assert_eq!(
        judge("--eviction-hard=memory.available<256Mi"),
        (1, "defaults-dropped".to_owned())
    );
    assert_eq!(
        judge("--eviction-hard=memory.available<1GB"),
        (1, "config-invalid".to_owned())
    );
    assert_eq!(
        judge("--kube-reserved=memory=1500Gi"),
        (1, "reservation-implausible".to_owned())
    );
    assert_eq!(evictcast(&["doctor", "--no-host"]).code, 2);
    for flag in [
        "--kube-reserved=cpu=100",
        "--kube-reserved=ephemeral-storage=1m",
    ] {
        assert_eq!(judge(flag), (1, "reservation-implausible".to_owned()));
    }
    let text = |flags: &[&str]| evictcast(&[&["doctor", "--no-host"], flags].concat()).stdout;
    assert!(!text(&["--kube-reserved=memory=128Gi"]).contains("128Mi"));
    let oversized = text(&["--eviction-hard=nodefs.available<10Ti"]);
    assert!(
        oversized.contains("threshold-implausible")
            && oversized.contains("--eviction-hard='imagefs"),
        "{oversized}"
    );

    // A percentage leaves the Static memory manager's sum open, unless nothing is left for it.
    let fixed = [
        "--memory-manager-policy=Static",
        "--system-reserved=memory=1Gi",
        "--eviction-hard=memory.available<5%",
    ];
    let [short, open] = ["1Gi", "2Gi"].map(|amount| {
        text(
            &[
                &fixed[..],
                &[&format!("--reserved-memory=0:memory={amount}"), "--verbose"],
            ]
            .concat(),
        )
    });
    assert!(
        short.contains("critical config-invalid") && open.contains("Skipped config-invalid"),
        "{short}{open}"
    );
}

#[test]
fn with_no_host_a_soft_threshold_is_given_the_size_at_which_it_is_useless() {
    for (hard, soft, said, code) in [
        ("4%", "600Mi", "on a node with 14.6Gi or more", 1),
        ("1Gi", "10%", "on a node with 10Gi or less", 1),
        ("100Mi", "10%", "on a node with 1000Mi or less", 0),
    ] {
        let outcome = evictcast(&[
            "doctor",
            "--no-host",
            &format!(
                "--eviction-hard=memory.available<{hard},nodefs.available<10%,nodefs.inodesFree<5%"
            ),
            &format!("--eviction-soft=memory.available<{soft}"),
            "--eviction-soft-grace-period=memory.available=1m",
            "--eviction-max-pod-grace-period=30",
            "--verbose",
        ]);
        assert!(
            outcome.code == code && outcome.stdout.contains(said),
            "{outcome:?}"
        );
    }
}

#[test]
fn what_was_not_checked_is_in_the_first_line() {
    let first = |tree: Tree| {
        let outcome = tree.run(&["doctor"]);
        (
            outcome.code,
            outcome.stdout.lines().next().unwrap().to_owned(),
        )
    };
    let (code, line) = first(Tree::new());
    assert!(
        code == 3
            && line.starts_with("UNKNOWN: this is no host's root")
            && line.contains("--host-root"),
        "{line}"
    );
    let (code, line) = first(
        Tree::with_kubelet("")
            .remove("/proc/100/cmdline")
            .file("/proc/100/cmdline/x", ""),
    );
    assert!(
        code == 3
            && line.starts_with("UNKNOWN: the thresholds")
            && line.contains("--kubelet-config"),
        "{line}"
    );
    let (code, line) = first(Tree::with_kubelet(""));
    assert!(
        code == 0 && line.starts_with("PARTLY CHECKED") && line.contains("rules could not run"),
        "{line}"
    );
}

#[test]
fn a_node_whose_imagefs_is_missing_is_not_said_to_evict() {
    let tree = Tree::with_kubelet("").file(
        "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db",
        "",
    );
    let text = tree.run(&["doctor", "--verbose"]).stdout;
    assert!(
        text.contains("NEVER EVICTS") && !text.contains("evicts at"),
        "{text}"
    );
    assert_eq!(tree.json(&["status"])["verdict"], "unguarded");
}

#[test]
fn the_fix_is_printed_once_and_minor_findings_wait_for_verbose() {
    let flags = [
        "doctor",
        "--no-host",
        "--eviction-hard=memory.available<1Gi",
    ];
    let brief = evictcast(&flags).stdout;
    let verbose = evictcast(&[&flags[..], &["--verbose"]].concat()).stdout;
    for text in [&brief, &verbose] {
        assert_eq!(text.matches("--eviction-hard=").count(), 1, "{text}");
    }
    for part in [
        "info pids-unprotected",
        "- evictionHard is",
        "Skipped ",
        "--pod-max-pids",
    ] {
        assert!(
            !brief.contains(part) && verbose.contains(part),
            "{part}: {brief}{verbose}"
        );
    }
    let sound = evictcast(&["doctor", "--no-host", "--pod-max-pids=4096"]).stdout;
    assert!(sound.contains("rules need a real node."), "{sound}");
}

fn brief_doctor(settings: &str) -> String {
    let home = Tree::new().file("/a.yaml", format!("{HEADER}{settings}"));
    crate::platforms::run(&home, "doctor --no-host a.yaml --node-size=16Gi").stdout
}

#[test]
fn invalid_settings_get_no_fixes_that_would_undo_each_other() {
    let text = brief_doctor(
        "evictionHard: {memory.available: 200Mi, nodefs.available: \
         90%}\nimageGCLowThresholdPercent: 88\n",
    );
    assert!(!text.contains("evictionHard:"), "{text}");
    assert!(
        text.contains("Run doctor again before you roll out"),
        "{text}"
    );
}

#[test]
fn a_reservation_that_lost_its_unit_gets_it_back_and_a_doubtful_one_is_named() {
    let text = brief_doctor("kubeReserved: {memory: \"2048\", cpu: \"100\"}\n");
    assert!(text.contains("memory: \"2048Mi\""), "{text}");
    assert!(text.contains("unit of kubeReserved.cpu: 100"), "{text}");
}

#[test]
fn a_folder_of_files_that_were_partly_checked_is_not_called_ok() {
    let home = Tree::new().file(
        "/repo/a.yaml",
        format!("{HEADER}kubeReserved: {{memory: 20Gi}}\n"),
    );
    let text = crate::platforms::run(&home, "doctor --no-host repo").stdout;
    assert!(
        text.starts_with("PARTLY CHECKED") && text.contains("--node-size"),
        "{text}"
    );
}

#[test]
fn a_misspelt_key_is_not_taken_to_be_settled_by_the_change_of_settings() {
    let text = brief_doctor(
        "evictionHard: {memory.available: 500m}\nevictionsoft: {memory.available: 1Gi}\n",
    );
    for sentence in [
        "memory.available<500m: it keeps at most 1B free",
        "Also make each fix that is printed under its finding",
        "run doctor again before you roll it out",
    ] {
        assert!(text.contains(sentence), "{text}");
    }
}
