//! `replay --prometheus` on our own metrics, against a real Prometheus with backfilled data.

use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, evictcast};
use serde_json::{Value, json};

/// Ten hours.
const MINUTES: i64 = 600;
pub(crate) const WINDOW: [&str; 2] = ["--since=2026-01-01 00:00", "--until=2026-01-01 10:00"];
const HOSTILE: &str = r#"we\"ird\\.*|"#;

/// MiB of memory available on each node that has our agent, minute by minute.
fn memory(node: &str, minute: i64) -> Option<i64> {
    match (node, minute) {
        ("dips", 100..110 | 120..130) | ("gone", 200..=300) => Some(400),
        ("dips" | "strict", 400..402) => Some(50),
        ("gone", 301..) | ("gappy", 300..360) => None,
        ("tight", _) => Some(450),
        ("strict", _) => Some(900),
        _ => Some(4000),
    }
}

fn backfill() -> Backfill {
    let mut out = Backfill::default();
    let mut series = |name: &str, labels: &str, value: &dyn Fn(i64) -> Option<i64>| {
        out.curve(name, labels, 0..=MINUTES, value);
    };
    for node in ["dips", "tight", "gone", "gappy", "strict", HOSTILE] {
        let label = format!("node=\"{node}\"");
        let hard = if node == "strict" { 1024 } else { 100 };
        let signal = format!("{label},signal=\"memory.available\"");
        let constant = |value| move |minute| memory(node, minute).map(|_| value);
        series("evictcast_signal_available_bytes", &signal, &|minute| {
            Some(memory(node, minute)? * MI)
        });
        series(
            "evictcast_signal_capacity_bytes",
            &signal,
            &constant(8192 * MI),
        );
        series(
            "evictcast_threshold_bytes",
            &format!("{signal},kind=\"hard\""),
            &constant(hard * MI),
        );
        series(
            "evictcast_pressure_transition_period_seconds",
            &label,
            &constant(300),
        );
    }
    // A node with no agent. Only its name for itself and its address tie the two exporters
    // together.
    let exporter = "instance=\"10.0.0.7:9100\"";
    let cadvisor = "instance=\"10.0.0.7:10250\",node=\"bare\"";
    series("node_memory_MemTotal_bytes", exporter, &|_| Some(8192 * MI));
    series("node_memory_MemAvailable_bytes", exporter, &|_| {
        Some(7000 * MI)
    });
    series("machine_memory_bytes", cadvisor, &|_| Some(8192 * MI));
    series(
        "container_memory_working_set_bytes",
        &format!("{cadvisor},id=\"/\""),
        &|_| Some(2192 * MI),
    );
    for (point, free) in [("/", 50), ("/var/lib/containerd", 18), ("/boot", 1)] {
        let labels = format!("{exporter},mountpoint=\"{point}\"");
        series("node_filesystem_size_bytes", &labels, &|_| Some(100 << 30));
        series("node_filesystem_avail_bytes", &labels, &|_| {
            Some(free << 30)
        });
    }
    out
}

pub(crate) fn replay(url: &str, args: &[&str]) -> Outcome {
    evictcast(&[&["replay", "--prometheus", url], args].concat())
}

#[test]
fn prometheus_replays_the_fleet_and_one_node_that_has_gone() {
    let Some(prometheus) = backfill().prometheus("prometheus") else {
        return;
    };
    let url = format!("{}/", prometheus.url);
    let run = |args: &[&str]| replay(&url, &[&WINDOW[..], &["--fail-on=none"], args].concat());

    let proposal = "--eviction-hard=memory.available<500Mi,imagefs.available<20%";
    let outcome = run(&[proposal, "--output=json"]);
    let report = outcome.json();
    let nodes = report["nodes"].as_array().unwrap();
    let of = |name: &str| nodes.iter().find(|node| node["node"] == name).unwrap();
    assert_eq!(
        (outcome.code, &report["evict_on_restart"]),
        (1, &json!(["bare", "tight"]))
    );
    let order: Vec<_> = nodes
        .iter()
        .map(|node| node["node"].as_str().unwrap())
        .collect();
    assert_eq!(
        order,
        [
            "bare",
            "tight",
            "gone",
            "dips",
            "gappy",
            r#"we"ird\.*|"#,
            "strict"
        ]
    );
    let brief = |stats: &Value| {
        json!([
            stats["episodes"],
            stats["pressure_seconds"],
            stats["flaps"],
            stats["first_eviction"]
        ])
    };
    assert_eq!(
        brief(&of("dips")["now"]),
        json!([1, 360, 0, "2026-01-01T06:40:00Z"])
    );
    assert_eq!(
        brief(&of("dips")["proposed"]),
        json!([3, 840 + 840 + 360, 1, "2026-01-01T01:40:00Z"])
    );
    assert_eq!(of("dips")["certain_until"], "2026-01-01T01:40:00Z");
    // Its dips are steps, so each is paged as it comes and none is foreseen. Two are close enough
    // to share a page.
    let counts = ["pages", "false_pages", "crossings", "crossings_paged"]
        .map(|key| &of("dips")["alerts"][key]);
    assert_eq!(json!(counts), json!([2, 0, 1, 0]));
    assert_eq!(
        json!([
            of("gappy")["gaps"],
            of("dips")["gaps"],
            of("dips")["approximate"]
        ]),
        json!([1, 0, {}])
    );
    assert_eq!(
        json!([
            of("bare")["settings_assumed"],
            of("bare")["over_at_end"]["available"]
        ]),
        json!([true, 18_i64 << 30])
    );
    assert!(
        of("bare")["approximate"]["memory.available"]
            .as_str()
            .unwrap()
            .contains("cAdvisor")
    );
    insta::assert_snapshot!(run(&[proposal]).stdout);

    let fine = run(&[
        proposal,
        "--output=json",
        "--step=10s",
        "--match=node='dips'",
    ]);
    // The node has no figures for the proposed imagefs threshold.
    assert_eq!(
        (
            fine.code,
            fine.json()["nodes"][0]["proposed"]["episodes"].clone()
        ),
        (3, json!(3))
    );
    assert_eq!(
        run(&[
            "--eviction-hard=memory.available<500Mi",
            "--match=node='dips'"
        ])
        .code,
        0
    );
    // That is over 38,000 points, and the server gives 11,000 at once.
    let long = replay(
        &url,
        &[
            WINDOW[1],
            "--since=2025-12-28",
            "--step=10s",
            "--match=node='dips'",
            proposal,
            "--output=json",
        ],
    );
    assert_eq!(long.json()["nodes"], fine.json()["nodes"]);

    // The timeline runs every pass, and must agree with the fleet's count, which skips the calm
    // ones.
    for node in ["dips", "gone", "strict"] {
        let what_if = &run(&[proposal, "--output=json", "--node", node]).json()["what_if"];
        assert_eq!(
            [&what_if["recorded"], &what_if["proposed"]],
            [&of(node)["now"], &of(node)["proposed"]],
            "{node}"
        );
    }
    let gone = run(&["--node=gone", proposal]).stdout;
    assert!(
        gone.contains("2026-01-01 03:20:00  condition  MemoryPressure is True"),
        "{gone}"
    );

    assert!(
        run(&["--node=gonne"])
            .stderr
            .contains("does have is \"gone\"")
    );
    assert_eq!(
        [
            run(&["--eviction-hard=memory.available<1GB"]).code,
            replay(&url, &[]).code
        ],
        [2, 3]
    );
}
