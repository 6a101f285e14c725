//! Every command of the runbooks and of the pages, pasted into a shell, against a real API server.

use std::os::unix::fs::{PermissionsExt, symlink};

use evictcast_testkit::api_server::{Cluster, isolated, with};
use evictcast_testkit::fleet::{API_FLAGS, StandInNode, cart, is_in_own_network};
use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::Tree;
use serde_json::json;

/// The lines of the `sh` blocks, and the commands between backticks.
fn runbooks() -> Vec<&'static str> {
    let parts = include_str!("../../docs/runbooks.md")
        .split("```")
        .enumerate();
    let of_part = |(index, part): (usize, &'static str)| match part.strip_prefix("sh\n") {
        Some(block) => block
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect::<Vec<_>>(),
        None if index % 2 == 1 => Vec::new(),
        None => part
            .split('`')
            .skip(1)
            .step_by(2)
            .filter(|code| code.starts_with("kubectl ") || code.starts_with("evictcast "))
            .collect(),
    };
    parts.flat_map(of_part).collect()
}

/// What the alerts' own tests expect them to say. They are about the node `a`.
fn pages() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("../monitoring/alerts.test.yaml").lines();
    lines.filter_map(|line| line.split_once("Run: ")?.1.strip_suffix('"'))
}

#[test]
fn every_command_works_as_it_is_printed() {
    if !is_in_own_network(&["--exact", "runbooks::every_command_works_as_it_is_printed"]) {
        return;
    }
    let cluster = Cluster::start(API_FLAGS).unwrap();
    let host = Tree::with_kubelet("");
    cluster.add("nodes", [StandInNode::new("a", 4000).serve()]);
    cluster.add_namespace("shop");
    let mut pod = with(
        cart("a"),
        "spec.containers",
        json!([{"name": "app", "image": "cart"}]),
    );
    pod["metadata"].as_object_mut().unwrap().remove("uid");
    cluster.add_pods([with(
        pod,
        "status.conditions",
        json!([{"type": "Ready", "status": "True"}]),
    )]);

    // The bare command runs on the node, which a tree stands in for.
    let programs = Tree::new().file(
        "/evictcast",
        format!(
            "#!/bin/sh\nexec '{}' \"$@\" --host-root '{}'\n",
            binary(),
            host.path().display()
        ),
    );
    std::fs::set_permissions(programs.at("/evictcast"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink(binary(), programs.at("/kubectl-evictcast")).unwrap();
    let path = format!(
        "{}:{}",
        programs.path().display(),
        std::env::var("PATH").unwrap()
    );
    let paste = |line: &str| {
        let names = [
            ("PATH", &*path),
            ("NODE", "a"),
            ("SIGNAL", "memory.available"),
            ("NAMESPACE", "shop"),
            ("POD", "cart-a"),
        ];
        Outcome::of(
            isolated("/bin/sh", &cluster.admin())
                .envs(names)
                .args(["-c", line]),
        )
    };

    let mut commands: std::collections::BTreeSet<_> =
        runbooks().into_iter().chain(pages()).collect();
    commands.retain(|command| !crate::manual::needs_running_agents(command));
    assert!(commands.len() > 12, "{commands:?}");
    std::thread::scope(|scope| {
        for line in commands {
            scope.spawn(move || {
                let outcome = paste(line);
                // `doctor` exits with 1 when it has a finding.
                assert!(
                    outcome.code <= i32::from(line.contains("doctor"))
                        && !outcome.stdout.is_empty(),
                    "{line}: {outcome:?}"
                );
            });
        }
    });
}
