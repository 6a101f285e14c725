//! `evictcast demo`, and the files that put Prometheus and Grafana beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use evictcast_testkit::run::{Outcome, Served, eventually, evictcast, program};
use evictcast_testkit::tree::Tree;
use serde_json::Value;

use crate::shipped::{Monitoring, RULES, items, parsed, path, text, word};

#[test]
fn each_node_has_at_once_what_its_story_says_and_nothing_that_a_model_cannot_know() {
    let demo = Served::demo();
    let stories = [
        (
            "api-1",
            r#"eviction_imminent{outcome="eviction",signal="memory.available"} 1"#,
        ),
        (
            "api-1",
            r#"pod_eviction_rank{namespace="default",pod="ledger-0",signal="memory.available"} 1"#,
        ),
        (
            "api-1",
            r#"pod_growth_bytes_per_second{namespace="default",pod="checkout",signal="memory."#,
        ),
        (
            "batch-1",
            r#"forecast_seconds{estimate="expected",outcome="eviction",signal="pid.available"}"#,
        ),
        (
            "build-1",
            r#"finding{id="imagefs-unwatched",severity="critical"} 1"#,
        ),
        (
            "build-1",
            r#"filesystem_info{device="disk2",directory="/data/containerd",filesystem="imagefs""#,
        ),
        (
            "jvm-1",
            r#"finding{id="pressure-flapping",severity="warning"} 1"#,
        ),
        (
            "jvm-1",
            r#"culprit_share_ratio{signal="memory.available",culprit="default/search""#,
        ),
        (
            "legacy-1",
            r#"pods_blocked{blocker="dead-containers",state="found"} 3"#,
        ),
        ("legacy-1", "pods_stuck_longest_seconds 3"),
        (
            "logs-1",
            r#"threshold_grace_left_seconds{kind="soft",signal="nodefs.available"}"#,
        ),
        (
            "logs-1",
            r#"pod_storage_limit_ratio{namespace="default",pod="shipper""#,
        ),
    ];
    let scrape = |node: &str| demo.get(&format!("/nodes/{node}/metrics"));
    for (node, line) in stories {
        let scrape = scrape(node).1;
        assert!(
            scrape.contains(&format!("\nevictcast_{line}")),
            "{node} lacks {line}: {scrape}"
        );
        assert!(!scrape.contains("kubelet_difference") && !scrape.contains("orphaned"));
    }
    assert!(!scrape("web-1").1.contains("evictcast_finding"));
    assert_eq!(scrape("nobody").0, 404);
    let status = evictcast(&[
        "status",
        &format!("--agent-url=http://{}/nodes/api-1", demo.address),
    ]);
    assert!(
        status.code == 0 && status.stdout.contains("IMMINENT: memory.available"),
        "{status:?}"
    );
    let (code, log) = demo.stop();
    assert!(code == Some(0) && log.contains("http_sd_configs"), "{log}");
}

#[test]
fn a_node_that_sits_near_its_threshold_for_a_day_never_pages() {
    let day = text("src/serve/demo/cache-1.yaml").replace("duration: 90d", "duration: 1d");
    let expect =
        "expect: [{never: warning}, {lowest: memory.available, at-least: 500Mi, at-most: 800Mi}]";
    let home = Tree::new().file("/day.yaml", day + expect);
    let outcome = evictcast(&["simulate", home.at("/day.yaml").to_str().unwrap()]);
    assert_eq!(outcome.code, 0, "{outcome:?}");
}

#[test]
fn the_demos_prometheus_finds_the_nodes_and_pages_for_the_leak() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    let demo = Served::demo();
    let config = text("deploy/demo/prometheus.yaml").replace("127.0.0.1:10147", &demo.address);
    let home = Tree::new()
        .file("/deploy/demo/prometheus.yaml", config)
        .file(format!("/{RULES}"), text(RULES));
    let flags = [
        "--config.file=deploy/demo/prometheus.yaml",
        "--storage.tsdb.path=data",
    ];
    let mut command = Command::new(binary);
    let prometheus = Served::start(command.current_dir(home.path()).args(flags), "Listening on")
        .ready("/-/ready");

    eventually("eight nodes", || {
        prometheus
            .query("sum(up{job='evictcast',node!=''}) == 8")
            .pop()
    });
    let page = "ALERTS{alertname='EvictionImminent',alertstate='firing',node='api-1'}";
    eventually("the page", || prometheus.query(page).pop());
    for block in text("docs/runbooks.md").split("```promql").skip(1) {
        let query = block.split("```").next().unwrap();
        eventually(query, || prometheus.query(query).pop());
    }
    let groups = prometheus.api("rules", &[]);
    let rules = items(&groups["groups"])
        .iter()
        .flat_map(|group| items(&group["rules"]));
    assert_eq!(
        rules
            .filter_map(|rule| rule["lastError"].as_str())
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

/// The file of ours that a service sees at a path.
fn outside(service: &Value, inside: &str) -> PathBuf {
    let found = items(&service["volumes"]).iter().find_map(|volume| {
        let rest = Path::new(inside)
            .strip_prefix(word(&volume["target"]))
            .ok()?;
        Path::new(word(&volume["source"]))
            .join(rest)
            .canonicalize()
            .ok()
    });
    found.unwrap_or_else(|| panic!("nothing is mounted at {inside}"))
}

#[test]
fn compose_accepts_its_file_and_every_path_leads_to_ours() {
    let Some(compose) = program("docker-compose") else {
        return;
    };
    let mut command = Command::new(compose);
    command
        .arg("--file")
        .arg(path("deploy/demo/compose.yaml"))
        .args(["config", "--format=json"]);
    let project = Outcome::of(&mut command).json();
    let fleet = &project["services"]["fleet"];
    let prometheus = &project["services"]["prometheus"];
    let grafana = &project["services"]["grafana"];
    let ours = |file| path(file).canonicalize().unwrap();

    assert_eq!(
        Path::new(word(&fleet["build"]["context"]))
            .canonicalize()
            .unwrap(),
        ours("")
    );
    assert_eq!(evictcast(&[word(&fleet["command"][0]), "--help"]).code, 0);
    let hosts: BTreeSet<_> = items(&fleet["ports"])
        .iter()
        .map(|port| word(&port["host_ip"]))
        .collect();
    assert_eq!(hosts, ["127.0.0.1"].into());

    let config = word(&prometheus["command"][0])
        .strip_prefix("--config.file=")
        .unwrap();
    assert_eq!(
        outside(prometheus, config),
        ours("deploy/demo/prometheus.yaml")
    );
    let rules = Path::new(config).with_file_name(word(
        &parsed("deploy/demo/prometheus.yaml")["rule_files"][0],
    ));
    assert_eq!(outside(prometheus, rules.to_str().unwrap()), ours(RULES));

    for file in [
        "grafana/provisioning/dashboards/evictcast.yaml",
        "grafana/provisioning/datasources/prometheus.yaml",
    ] {
        assert_eq!(outside(grafana, &format!("/etc/{file}")), ours(file));
    }
    let provider = parsed("grafana/provisioning/dashboards/evictcast.yaml");
    assert_eq!(
        outside(grafana, word(&provider["providers"][0]["options"]["path"])),
        ours("grafana/dashboards")
    );
    let home = word(&grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]);
    assert_eq!(
        outside(grafana, home),
        ours("grafana/dashboards/fleet.json")
    );
}
