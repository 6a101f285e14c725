//! Measures the rules and the fleet view at 5,000 nodes. docs/measurements.md has the figures.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use evictcast_testkit::run::{Outcome, Served, program};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::shipped::{DASHBOARDS, Monitoring, RULES, items, parsed, path, queries, word};

const NODES: usize = 5000;
const DAY: i64 = 86_400;
/// The most rows or lines of one query: five nodes for each of 25 findings.
const MOST_SERIES: usize = 125;

fn backfill(promtool: &Path, home: &Tree, lines: impl Iterator<Item = String>) {
    let mut out = BufWriter::new(File::create(home.at("/samples")).unwrap());
    for line in lines.chain(["# EOF".to_owned()]) {
        writeln!(out, "{line}").unwrap();
    }
    out.flush().unwrap();
    let args = [
        "tsdb",
        "create-blocks-from",
        "--max-block-duration=54h",
        "openmetrics",
        "samples",
        "data",
    ];
    let outcome = Outcome::of(Command::new(promtool).current_dir(home.path()).args(args));
    assert_eq!(outcome.code, 0, "{outcome:?}");
}

/// The backfilled samples grow old while this runs, so they are looked for further back.
fn prometheus(binary: &Path, home: &Tree) -> Served {
    let flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--query.lookback-delta=30m",
    ];
    Served::start(
        Command::new(binary).current_dir(home.path()).args(flags),
        "Listening on",
    )
    .ready("/-/ready")
}

/// Unlike the time on the clock, this hardly depends on what else the machine does.
fn cpu_seconds(server: &Served) -> f64 {
    let scrape = server.get("/metrics").1;
    scrape
        .lines()
        .find_map(|line| {
            line.strip_prefix("process_cpu_seconds_total ")?
                .parse()
                .ok()
        })
        .unwrap()
}

/// One series of a scrape, on another node.
fn moved(line: &str, node: usize) -> String {
    let (series, value) = line.rsplit_once(' ').unwrap();
    let (name, labels) = series
        .split_once('{')
        .map_or((series, String::new()), |(name, labels)| {
            (name, format!(",{}", labels.trim_end_matches('}')))
        });
    format!("{name}{{job=\"evictcast\",instance=\"n{node}\",node=\"n{node}\"{labels}}} {value}")
}

#[test]
#[ignore = "a measurement, which takes minutes"]
fn the_fleet_view_stays_bounded_at_5000_nodes() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    let Some(promtool) = program("promtool") else {
        return;
    };
    let demo = Served::demo();
    let targets: Value = serde_json::from_str(&demo.get("/targets").1).unwrap();
    let scrape =
        |target: &Value| demo.get(word(&target["labels"]["__metrics_path__"])).1 + "up 1\n";
    let scrapes: Vec<_> = items(&targets).iter().map(scrape).collect();
    let healthy = scrapes.last().unwrap();

    // One node in ten is any of the demo's, and the others are its healthy one.
    let now = jiff::Timestamp::now().as_second();
    let lines = (0..NODES).flat_map(|node| {
        let scrape = if node % 10 == 0 {
            &scrapes[node / 10 % scrapes.len()]
        } else {
            healthy
        };
        let samples = scrape.lines().filter(|line| !line.starts_with('#'));
        samples.map(move |line| format!("{} {}", moved(line, node), now - 1))
    });
    let home = Tree::new().file(
        "/prometheus.yml",
        json!({"rule_files": [path(RULES)]}).to_string(),
    );
    println!("{} series", lines.clone().count());
    backfill(&promtool, &home, lines);

    let server = prometheus(&binary, &home);
    // By then each rule has what the others record. The window is the slowest group's interval.
    std::thread::sleep(Duration::from_secs(30));
    let before = cpu_seconds(&server);
    std::thread::sleep(Duration::from_secs(120));
    println!(
        "the rules use {:.2} cores",
        (cpu_seconds(&server) - before) / 120.0
    );
    for group in items(&server.api("rules", &[])["groups"]) {
        assert!(
            items(&group["rules"])
                .iter()
                .all(|rule| rule["health"] != "err"),
            "{}",
            group["name"]
        );
        println!(
            "{}: {} s of each {}",
            group["name"], group["evaluationTime"], group["interval"]
        );
    }

    // The graphs read only the cluster's recorded series, which are given a day of history.
    let recorded = server.query("{__name__=~'cluster.*:.*'}");
    assert_eq!(server.stop().0, Some(0));
    let history = recorded.iter().flat_map(|series| {
        let labels = series["metric"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| *name != "__name__");
        let labels: Vec<_> = labels
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let name = word(&series["metric"]["__name__"]);
        let value = word(&series["value"][1]);
        (now - DAY..now)
            .step_by(15)
            .map(move |at| format!("{name}{{{}}} {value} {at}", labels.join(",")))
    });
    backfill(&promtool, &home, history);

    let home = home.file("/prometheus.yml", "{}");
    let server = prometheus(&binary, &home);
    let mut total = 0.0;
    for (panel, target) in queries(&parsed(DASHBOARDS[0])) {
        let before = cpu_seconds(&server);
        let [series, ..] = [(); 3].map(|()| server.panel_query(target, ["", ""], DAY).len());
        let took = (cpu_seconds(&server) - before) / 3.0;
        println!(
            "{} {}: {series} series, {took:.2} s of CPU",
            panel["title"],
            word(&target["refId"])
        );
        assert!(series <= MOST_SERIES);
        total += took;
    }
    println!("one refresh: {total:.2} s of CPU");
}
