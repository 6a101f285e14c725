//! Plays the corpus through the real binary, and keeps the series that the rules need.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use evictcast_testkit::run::{Outcome, measured};
use evictcast_testkit::tree::Tree;
use serde_json::Value;

use crate::corpus::{Case, HOUR};
use crate::prometheus::START;
use crate::real::Trace;
use crate::score::{Episode, STEP};

/// What befell one node.
pub(crate) struct Played {
    pub name: String,
    pub duration: i64,
    /// When its incident began, and when that first cost a pod or filled a disk.
    pub incident: Option<(i64, i64)>,
    /// When each warning came, and the time that it gave.
    pub warnings: Vec<(i64, i64)>,
    /// The least memory that it had above a threshold, as a share of capacity.
    pub closest: f64,
}

fn events<'a>(run: &'a Value, kinds: &'a [&str]) -> impl Iterator<Item = (i64, &'a Value)> {
    let all = run["events"].as_array().unwrap().iter();
    all.filter(|event| kinds.iter().any(|kind| event["kind"] == *kind))
        .map(|event| (event["at"].as_i64().unwrap(), event))
}

fn run(command: &str, file: &str, content: String, flags: &[&str]) -> Value {
    let home = Tree::new().file(file, content);
    Outcome::of(
        measured()
            .arg(command)
            .arg(home.at(file))
            .arg("--output=json")
            .args(flags),
    )
    .json()
}

/// There is no result if the incident came to nothing, or if other harm came first.
pub(crate) fn simulate(case: &Case) -> Option<(Played, String)> {
    let file = format!("/{}.yaml", case.name);
    let mut scenario = case.scenario.clone();
    let whole = run("simulate", &file, scenario.to_string(), &[]);
    let harm = events(&whole, &["evicted", "oom-killed", "disk-full"])
        .next()
        .map(|(at, _)| at);
    match (case.onset, harm) {
        (None, None) => {}
        (Some(onset), Some(harm)) if onset < harm => {
            scenario["duration"] = format!("{}s", harm + HOUR).into();
        }
        _ => return None,
    }
    let disks = scenario["node"]["disks"].as_array().unwrap().len();
    let (played, series) = scrape(disks, |flags| {
        run("simulate", &file, scenario.to_string(), flags)
    });
    Some((
        Played {
            incident: case.onset.zip(harm),
            ..played
        },
        series,
    ))
}

/// When the page was up, and how many tickets were raised.
pub(crate) fn replay(trace: &Trace) -> (Vec<Episode>, u64) {
    let Trace {
        signal,
        capacity,
        threshold,
        ..
    } = trace;
    let mut text = format!("time,{signal} (MiB),{signal}.capacity (MiB)\n");
    for (at, left) in &trace.rows {
        writeln!(text, "{at},{left},{capacity}").unwrap();
    }
    let played = run(
        "replay",
        "/trace.csv",
        text,
        &[&format!("--eviction-hard={signal}<{threshold}Mi")],
    );
    let changes: Vec<_> = events(&played, &["warning", "all-clear"])
        .map(|(at, _)| at)
        .collect();
    let pages = changes
        .chunks(2)
        .map(|page| page[0]..=*page.get(1).unwrap_or(&trace.end()));
    (
        pages.collect(),
        played["summary"]["alerts"]["tickets"].as_u64().unwrap(),
    )
}

fn scrape(disks: usize, play: impl FnOnce(&[&str]) -> Value) -> (Played, String) {
    let home = Tree::new();
    let start = SystemTime::UNIX_EPOCH + Duration::from_secs(START.unsigned_abs());
    let run = play(&[
        &format!("--openmetrics={}", home.at("/run.txt").display()),
        &format!("--start-time={}", humantime::format_rfc3339(start)),
        &format!("--scrape-interval={STEP}s"),
    ]);
    let name = run["name"].as_str().unwrap();
    let duration = run["duration"].as_i64().unwrap();
    let text = std::fs::read_to_string(home.at("/run.txt")).unwrap();

    let mut series = String::new();
    let mut last = "";
    let mut names = Vec::new();
    let mut headroom = f64::MAX;
    let mut capacity = 0.0;
    for (metric, point) in text.lines().filter_map(|line| line.split_once("} ")) {
        if metric != std::mem::replace(&mut last, metric) {
            names = exported_as(metric, name, disks);
        }
        for name in &names {
            series.extend([name, "} ", point, "\n"]);
        }
        if !names.is_empty() && metric.contains("\"memory.available\"") {
            let value: f64 = point.split(' ').next().unwrap().parse().unwrap();
            if metric.starts_with("evictcast_threshold_headroom") {
                headroom = headroom.min(value);
            } else if metric.starts_with("evictcast_signal_capacity") {
                capacity = value;
            }
        }
    }
    let evictions: Vec<_> = events(&run, &["evicted"]).map(|(at, _)| at).collect();
    if !evictions.is_empty() {
        for at in (0..=duration / STEP).map(|n| n * STEP) {
            let count = evictions.partition_point(|evicted_at| *evicted_at <= at);
            writeln!(
                series,
                "kubelet_evictions{{instance=\"{name}\"}} {count} {}",
                START + at
            )
            .unwrap();
        }
    }

    let warnings = events(&run, &["warning"]);
    let warnings = warnings
        .map(|(at, event)| (at, event["seconds_left"].as_i64().unwrap()))
        .collect();
    let closest = headroom / capacity;
    (
        Played {
            name: name.to_owned(),
            duration,
            incident: None,
            warnings,
            closest,
        },
        series,
    )
}

/// The names, less their closing brace, under which Prometheus would have one of our series. Those
/// of node_exporter and kube-state-metrics have the same values, as the corpus has no page cache.
fn exported_as(series: &str, instance: &str, disks: usize) -> Vec<String> {
    let (metric, labels) = series
        .trim_start_matches("evictcast_")
        .split_once('{')
        .unwrap();
    let has = |label: &str| labels.contains(label);
    let is_memory = has("\"memory.");
    let is_nodefs = has("\"nodefs.");
    let is_mount = is_nodefs || (disks > 1 && has("\"imagefs."));
    let other = |name: &str, labels: &str| Some(format!("{name}{{{labels}instance=\"{instance}\""));
    let mount = |name| {
        other(
            name,
            if is_nodefs {
                "mountpoint=\"/\","
            } else {
                "mountpoint=\"/images\","
            },
        )
    };
    let theirs = match metric {
        "signal_available_bytes" if is_memory => other("node_memory_MemAvailable_bytes", ""),
        "signal_capacity_bytes" if is_memory => other("node_memory_MemTotal_bytes", ""),
        "signal_available_bytes" if is_mount => mount("node_filesystem_avail_bytes"),
        "signal_capacity_bytes" if is_mount => mount("node_filesystem_size_bytes"),
        "signal_available_inodes" if is_mount => mount("node_filesystem_files_free"),
        "signal_capacity_inodes" if is_mount => mount("node_filesystem_files"),
        "node_condition" if has("\"true\"") => {
            Some(format!("kube_node_status_condition{{{labels}"))
        }
        _ => None,
    };
    // The baselines lose nothing without the signals that only repeat another.
    let is_repeat = has("containerfs") || has("allocatable");
    let is_kept = match metric {
        "eviction_imminent" | "forecast_seconds" => true,
        _ => {
            !is_repeat
                && ["threshold_headroom", "signal_capacity"]
                    .iter()
                    .any(|prefix| metric.starts_with(prefix))
        }
    };
    let mut lines: Vec<String> = theirs.into_iter().collect();
    if is_kept {
        lines.push(series.to_owned());
    }
    lines
}
