//! The commands of the README and of the job pages, pasted into a shell, against a real API server
//! and a real Prometheus. The lines that a page shows under a command must be in its output, in
//! order. Only their numbers and their spacing may differ.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use evictcast_testkit::api_server::{Cluster, Process, evicted, isolated, with};
use evictcast_testkit::fleet::{API_FLAGS, StandInNode, cart, is_in_own_network};
use evictcast_testkit::run::{Outcome, Served, binary, eventually, evictcast, program};
use evictcast_testkit::tree::{HEADER, Tree};
use regex::Regex;
use serde_json::json;

/// Getting started comes first, since the demo that it starts serves a later page. Cleanup deletes,
/// so it is last.
const PAGES: [&str; 9] = [
    "README.md",
    "docs/getting-started.md",
    "docs/cluster.md",
    "docs/node.md",
    "docs/why.md",
    "docs/alerts.md",
    "docs/recommend.md",
    "docs/simulator.md",
    "docs/cleanup.md",
];
/// tests/chart packs and installs the chart and the crate. Nothing here runs Docker.
const NOT_RUN: [&str; 5] = ["cargo test", "cargo install ", "docker ", "helm ", "IMAGE="];

/// This cluster runs no pod. tests/lab/run-cluster runs these commands on one that does.
pub(crate) fn needs_running_agents(command: &str) -> bool {
    let kinds = ["rollout status", "doctor --agents", "--usage"];
    kinds.iter().any(|words| command.contains(words))
}

/// Each command of a page, with the lines that are shown under it.
fn commands(page: &str) -> Vec<(String, Vec<String>)> {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page))
        .unwrap()
        .replace("\\\n", "");
    let mut commands: Vec<(String, Vec<String>)> = Vec::new();
    for (language, block) in text
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
    {
        for line in block.lines().map(str::trim).filter(|line| !line.is_empty()) {
            match (language, line.strip_prefix("$ ")) {
                ("sh", _) => {
                    commands.push((
                        line.split(" #").next().unwrap().trim().to_owned(),
                        Vec::new(),
                    ));
                }
                ("console", Some(command)) => commands.push((command.to_owned(), Vec::new())),
                ("console", None) => commands.last_mut().unwrap().1.push(line.to_owned()),
                _ => {}
            }
        }
    }
    assert!(commands.len() > 1, "{page} has no commands");
    commands
}

fn first_missing<'a>(shown: &'a [String], output: &str) -> Option<&'a String> {
    let figure = Regex::new(r"[0-9][0-9.ms]*(?:[KMG]i)?").unwrap();
    let plain = |line: &str| {
        figure
            .replace_all(line, "0")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut lines = output.lines().map(plain);
    shown
        .iter()
        .find(|wanted| !lines.any(|line| line == plain(wanted)))
}

fn cluster() -> Cluster {
    let cluster = Cluster::start(API_FLAGS).unwrap();
    let healthy = (1..=10).map(|n| StandInNode::new(&format!("web-{n}"), 5000 + n * 100));
    let troubled = [
        StandInNode::new("web-17", 467),
        StandInNode::new("build-3", 5000).with_unwatched_disk(0),
    ];
    cluster.add("nodes", healthy.chain(troubled).map(StandInNode::serve));
    cluster.add_namespace("shop");
    cluster.must("create serviceaccount default");
    let mut pod = with(
        cart("web-17"),
        "spec.containers",
        json!([{"name": "app", "image": "cart"}]),
    );
    pod["metadata"].as_object_mut().unwrap().remove("uid");
    let dead = (0..12).map(|n| {
        with(
            evicted("shop", &format!("web-7d9f-{n}")),
            "spec.nodeName",
            "web-17",
        )
    });
    cluster.add_pods(dead.chain([pod]));
    cluster
}

/// A Prometheus that has the last hour of web-17, which is in the pool `general`.
fn history(home: &Tree) -> Served {
    let file = home.at("/history.txt");
    assert_eq!(
        evictcast(&[
            "simulate",
            "memory-leak",
            "--openmetrics",
            file.to_str().unwrap()
        ])
        .code,
        0
    );
    let series = std::fs::read_to_string(&file)
        .unwrap()
        .replace(r#"instance="memory-leak""#, r#"node="web-17""#);
    let times: std::collections::BTreeSet<_> = series
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.rsplit(' ').next())
        .collect();
    let node = |name, labels| {
        times
            .iter()
            .map(move |time| format!("{name}{{node=\"web-17\",{labels}}} 1 {time}\n"))
    };
    let nodes: String = node("kube_node_labels", r#"label_pool="general""#)
        .chain(node("kube_node_info", r#"label_pool="general""#))
        .chain(node(
            "kube_pod_info",
            r#"namespace="shop",pod="db",uid="db""#,
        ))
        .collect();
    std::fs::write(&file, nodes + &series).unwrap();
    let backfill = [
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "history.txt",
        "data",
    ];
    let outcome = Outcome::of(
        Command::new("promtool")
            .current_dir(home.path())
            .args(backfill),
    );
    assert_eq!(outcome.code, 0, "{outcome:?}");
    let server = Served::prometheus(Path::new("prometheus"), home, &[]);
    eventually("Prometheus", || {
        (server.get("/-/ready").0 == 200).then_some(())
    });
    server
}

#[test]
fn every_command_works_and_prints_what_is_shown() {
    let has_prometheus = ["prometheus", "promtool"]
        .map(program)
        .iter()
        .all(Option::is_some);
    if !has_prometheus
        || !is_in_own_network(&[
            "--exact",
            "manual::every_command_works_and_prints_what_is_shown",
        ])
    {
        return;
    }
    let cluster = cluster();
    let home = Tree::new().file("/prometheus.yml", "{}");
    let history = history(&home);
    let settings = |threshold| {
        format!(
            "{HEADER}mergeDefaultEvictionSettings: true\nevictionHard: {{memory.available: \
             {threshold}}}\nevictionSoft: {{memory.available: 1536Mi}}\nevictionSoftGracePeriod: \
             {{memory.available: 2m}}\nevictionMaxPodGracePeriod: 30\n"
        )
    };
    let clone = Tree::new()
        .file("/present.yaml", settings("500Mi"))
        .file("/new.yaml", settings("450Mi"));
    for folder in ["deploy", "tests"] {
        symlink(
            Path::new(env!("CARGO_MANIFEST_DIR")).join(folder),
            clone.path().join(folder),
        )
        .unwrap();
    }
    for name in ["evictcast", "kubectl-evictcast"] {
        symlink(binary(), clone.path().join(name)).unwrap();
    }
    let shell = |line: &str| {
        let mut shell = isolated("/bin/sh", &cluster.admin());
        shell.env(
            "PATH",
            format!(
                "{}:{}",
                clone.path().display(),
                std::env::var("PATH").unwrap()
            ),
        );
        let line = line
            .replace("cargo run --", "evictcast")
            .replace("prometheus:9090", &history.address);
        shell
            .current_dir(clone.path())
            .args(["-c", &format!("exec {line}")]);
        shell
    };
    let serve = |line: &str| {
        let server = Process(
            shell(line)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let (port, path) = if line.starts_with("prometheus") {
            (9090, "/-/ready")
        } else {
            (10147, "/readyz")
        };
        eventually(line, || {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
            stream
                .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
                .ok()?;
            std::io::read_to_string(stream)
                .ok()
                .filter(|answer| answer.starts_with("HTTP/1.0 200"))
        });
        server
    };

    let mut servers = Vec::new();
    let mut faults = String::new();
    for (line, shown) in PAGES.into_iter().flat_map(commands) {
        if let Some(server) = line.strip_suffix(" &") {
            servers.push(serve(server));
        } else if line.ends_with(" agent") {
            drop(serve(&line));
        } else if !NOT_RUN.iter().any(|start| line.starts_with(start))
            && !needs_running_agents(&line)
        {
            let outcome = Outcome::of(&mut shell(&line));
            // The node that the doctor is shown has a finding.
            let code = i32::from(line.contains("doctor build-3"));
            let missing = first_missing(&shown, &outcome.stdout);
            if outcome.code != code || missing.is_some() {
                faults += &format!(
                    "\n$ {line}\nexit code {}, missing {missing:?}\n{}{}",
                    outcome.code, outcome.stdout, outcome.stderr
                );
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn a_shown_line_may_differ_only_in_its_figures() {
    let shown = ["cart  used 111Mi".to_owned(), "It was 1st".to_owned()];
    let outputs = [
        "cart used 2.1Gi\nmore\nIt was 1st",
        "cart took 111Mi\nIt was 1st",
        "It was 1st\ncart used 111Mi",
    ];
    assert_eq!(
        outputs.map(|output| first_missing(&shown, output)),
        [None, Some(&shown[0]), Some(&shown[1])]
    );
}
