//! The program as a kubectl plugin.

use std::os::unix::fs::symlink;

use evictcast_testkit::api_server::isolated;
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::run::{Outcome, binary, evictcast, program};

use crate::scripted::Scripted;

#[test]
fn kubectl_runs_and_completes_it() {
    let Some(kubectl) = program("kubectl") else {
        return;
    };
    let cluster = Scripted::of([StandInNode::new("web-1", 100)]);
    for name in ["/kubectl-evictcast", "/kubectl_complete-evictcast"] {
        symlink(binary(), cluster.home.at(name)).unwrap();
    }
    let run = |words: &str| {
        Outcome::of(
            isolated(&kubectl, &cluster.home.at("/config"))
                .env("PATH", cluster.home.path())
                .args(words.split(' ')),
        )
        .stdout
    };
    assert!(run("evictcast nodes -h").contains("Usage: kubectl evictcast nodes"));
    assert!(run("evictcast nodes --context test").contains("`kubectl evictcast relieve web-1`"));
    assert!(run("__complete evictcast no").starts_with("nodes\tWhich nodes"));
    assert!(run("__complete evictcast nodes --rep").starts_with("--report\t"));
    assert!(run("__complete evictcast nodes -o j").starts_with("json\n:4"));
}

#[test]
fn kubectls_flags_replace_what_the_kubeconfig_says() {
    let cluster = Scripted::of([StandInNode::new("web-1", 4000)]);
    let other = Scripted::of([]);
    let flags = [
        "nodes",
        "--server",
        &cluster.url,
        "--token=secret",
        "--as=audit",
        "--as-group=ops",
    ];
    assert_eq!(other.run(&flags).code, 0);
    let all = cluster.count("GET");
    assert_eq!(
        [
            "Bearer secret",
            "impersonate-user: audit",
            "impersonate-group: ops"
        ]
        .map(|header| cluster.count(header)),
        [all; 3]
    );
    assert_eq!(other.count("GET"), 0);
    assert_eq!(
        Outcome::of(other.command(&flags).env_remove("KUBECONFIG")).code,
        0
    );
}

#[test]
fn the_help_is_grouped_and_has_the_rare_flags_only_if_verbose() {
    let top = evictcast(&["--help"]).stdout;
    assert!(
        top.contains("With a kubeconfig:\n  nodes ") && top.contains("Only on a node:\n  agent "),
        "{top}"
    );
    for command in ["nodes", "status", "doctor", "simulate", "replay"] {
        let has_flag = |more| {
            evictcast(&[command, "--help", more])
                .stdout
                .lines()
                .any(|line| line.trim_start().starts_with("--eviction-soft"))
        };
        assert_eq!(
            ["-h", "--verbose"].map(has_flag),
            [false, true],
            "{command}"
        );
    }
}
