//! Warnings in a simulation, and the shipped alerts on them.

use std::process::Command;

use evictcast_testkit::run::{Outcome, evictcast, program};
use evictcast_testkit::tree::Tree;
use serde_json::json;

use crate::replay::events;
use crate::simulate::{LEAK, simulate};

#[test]
fn a_warning_gives_the_time_to_the_eviction_and_its_lead_can_be_expected() {
    let run = simulate(
        &format!("{LEAK}expect: [{{lead: 3m}}, {{lead: 18m}}]"),
        &["-ojson"],
    )
    .json();
    let warnings = events(&run, "warning", ["at", "seconds_left"]);
    let [[at, left]]: [[i64; 2]; 1] = serde_json::from_value(warnings).unwrap();
    // The threshold is crossed at 1110 s, and the next pass evicts.
    assert_eq!(
        (at + left, &run["summary"]["first_warning"]),
        (1110, &json!(at))
    );
    let [[reason, rate]]: [[serde_json::Value; 2]; 1] =
        serde_json::from_value(events(&run, "warning", ["reason", "rate"])).unwrap();
    assert!(
        reason.as_str().unwrap().starts_with("fell ") && rate.as_f64().unwrap() < -1e6,
        "{reason} {rate}"
    );
    let home = Tree::new();
    simulate(
        LEAK,
        &[&format!("--report={}", home.at("/run.html").display())],
    );
    assert!(
        std::fs::read_to_string(home.at("/run.html"))
            .unwrap()
            .contains(r#"<path class="projected""#)
    );
    assert_eq!(
        [0, 1].map(|n| &run["expectations"][n]["passed"]),
        [true, false]
    );

    let quiet = simulate(
        "duration: 1m\nnode: {memory: 1Gi}\nexpect: [{lead: 0s}]",
        &[],
    );
    assert!(
        quiet.code == 1 && quiet.stdout.contains("no eviction and no full disk"),
        "{quiet:?}"
    );
    assert_eq!(
        simulate(
            &format!("{LEAK}expect: [{{lead: 5m, event: evicted}}]"),
            &[]
        )
        .code,
        2
    );
}

#[test]
fn an_unwatched_disk_is_warned_of_before_it_fills() {
    let run = evictcast(&["simulate", "docker-data-disk-fills", "-ojson"]).json();
    assert_eq!(
        events(&run, "warning", ["signal"]),
        json!([["imagefs.available"]])
    );
    let warning = events(&run, "warning", ["at"])[0][0].as_i64().unwrap();
    let full = events(&run, "disk-full", ["at"])[0][0].as_i64().unwrap();
    assert!(full - warning >= 300, "{warning} {full}");
}

/// Gives promtool the series of a slow leak, as they are backfilled.
#[test]
fn the_shipped_page_fires_with_the_warning_and_the_ticket_a_day_before() {
    let Some(promtool) = program("promtool") else {
        return;
    };
    let leak = "duration: 49h\nnode: {memory: 8Gi}\npods: [{name: slow, use: {memory: {0s: 2Gi, \
                48h: 8092Mi}}}]";
    let home = Tree::new();
    let file = format!("--openmetrics={}", home.at("/run.txt").display());
    let flags = [
        &file,
        "--start-time=1970-01-01T00:00:00Z",
        "--scrape-interval=5m",
        "-ojson",
    ];
    let warned = simulate(leak, &flags).json()["summary"]["first_warning"]
        .as_u64()
        .unwrap();

    let text = std::fs::read_to_string(home.at("/run.txt")).unwrap();
    let mut series = std::collections::BTreeMap::new();
    for (name, point) in text.lines().filter_map(|line| line.split_once("} ")) {
        if name.contains("\"memory.") && (name.contains("imminent") || name.contains("forecast")) {
            let (value, at) = point.split_once(' ').unwrap();
            series.entry(name).or_insert(vec!["_"; 49 * 12 + 1])
                [at.parse::<usize>().unwrap() / 300] = value;
        }
    }
    let input = series.iter().map(|(name, values)| {
        json!({
            "series": format!("{name},node=\"case\"}}"),
            "values": values.join(" "),
        })
    });
    let firing = |alert: &str, at: u64, count: u8| {
        let expr = format!("count(ALERTS{{alertname='{alert}',alertstate='firing'}}) or vector(0)");
        json!({
            "expr": expr,
            "eval_time": format!("{at}s"),
            "exp_samples": [{"labels": "{}", "value": count}],
        })
    };
    let scraped = warned.next_multiple_of(300);
    let minutes = (48 * 3600 - scraped) / 60;
    let description = format!(
        "memory.available on case is about to cause an eviction. Time left: {minutes}m 0s. It \
         fell 5.841GiB in 1d 23h 30m 0s, at 2.099MiB a minute, with 62.96MiB left. Run: kubectl \
         evictcast relieve case"
    );
    let labels = json!({
        "condition": "MemoryPressure",
        "node": "case",
        "instance": "case",
        "job": "evictcast",
        "outcome": "eviction",
        "severity": "critical",
        "signal": "memory.available",
    });
    let summary = format!(
        "case will start to evict pods in about {minutes} minutes (memory.available). No one \
         workload is known to be the cause."
    );
    let rules = |name| {
        format!(
            "{}/deploy/prometheus/{name}.rules.yaml",
            env!("CARGO_MANIFEST_DIR")
        )
    };
    let test = json!({
        "rule_files": [
            rules("evictcast"), rules("evictcast-extra"),
        ],
        "evaluation_interval": "5m",
        "tests": [
            {
                "interval": "5m",
                "input_series": input.collect::<Vec<_>>(),
                "promql_expr_test": [
                    firing("EvictionForecast", 3600, 0),
                    firing("EvictionForecast", 24 * 3600, 1),
                    firing("EvictionImminent", scraped - 300, 0),
                ],
                "alert_rule_test": [
                    {
                        "alertname": "EvictionImminent",
                        "eval_time": format!("{scraped}s"),
                        "exp_alerts": [
                            {
                                "exp_labels": labels,
                                "exp_annotations": {
                                    "summary": summary,
                                    "description": description,
                                    "runbook_url": "docs/runbooks.md#evictionimminent",
                                },
                            },
                        ],
                    },
                ],
            },
        ],
    });
    let home = home.file("/test.yaml", test.to_string());
    let outcome = Outcome::of(
        Command::new(promtool)
            .args(["test", "rules"])
            .arg(home.at("/test.yaml")),
    );
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
}
