//! `pods` on what real kubelets served, against the victims that they then chose.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use evictcast_testkit::tree::{Tree, read_json, read_json_lines, recordings};
use serde_json::{Value, json};

use crate::recorded_loop::{logged_at, unzipped};

/// What `pods` says at time `t`, once these pods have been evicted.
fn report(recording: &Path, t: f64, gone: &BTreeSet<String>) -> Value {
    let summaries = unzipped(&recording.join("summaries.jsonl.gz"));
    let summaries = summaries
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let latest = summaries
        .take_while(|line| line["t"].as_f64().unwrap() <= t)
        .last()
        .unwrap();

    let timeline = read_json_lines(recording.join("timeline.jsonl"));
    let past: Vec<_> = timeline
        .iter()
        .filter(|line| line["t"].as_f64().unwrap() <= t)
        .collect();
    let pods = read_json_lines(recording.join("pods.jsonl"))
        .into_iter()
        .filter_map(|mut pod| {
            let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
            let last = past
                .iter()
                .rfind(|line| line["kind"] == "pod" && line["name"] == name)?;
            pod["status"]["phase"] = if gone.contains(&name) {
                json!("Failed")
            } else {
                last["phase"].clone()
            };
            Some(pod)
        });
    let tree = Tree::bare()
        .file(
            "/pods",
            json!({"items": pods.collect::<Value>()}).to_string(),
        )
        .file("/summary", latest["summary"].to_string());
    let run = read_json(recording.join("run.json"));
    let version = run["kubelet"].as_str().unwrap().rsplit(' ').next().unwrap();
    tree.json(&[
        "pods",
        &format!("--pods-file={}", tree.at("/pods").display()),
        &format!("--summary-file={}", tree.at("/summary").display()),
        &format!(
            "--configz-file={}",
            recording.join("configz.json").display()
        ),
        &format!("--kubelet-version={version}"),
    ])
}

#[test]
fn the_first_pod_is_the_one_that_the_kubelet_evicted_next() {
    let mut by_threshold = 0;
    let mut by_limit = 0;
    for recording in recordings()
        .iter()
        .filter(|path| path.join("summaries.jsonl.gz").exists())
    {
        let mut gone = BTreeSet::new();
        let start = read_json_lines(recording.join("timeline.jsonl"))[0]["t"]
            .as_f64()
            .unwrap();
        let start =
            humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs_f64(start)).to_string();
        let log = unzipped(&recording.join("eviction.log.gz"));
        let mut ranked_at = None;
        let mut pass_at = 0.0;
        for line in log.lines().filter(|line| line.starts_with(['I', 'E'])) {
            let t = || logged_at(line, &start[..4]).as_secs_f64();
            if line.contains(r#"log="observations" "#) {
                pass_at = t();
                ranked_at = None;
            } else if line.contains("pods ranked for eviction") {
                ranked_at = Some(pass_at);
            }
            if !line.contains("pod is evicted successfully")
                && !line.contains("pod failed to evict")
            {
                continue;
            }
            let victim = line
                .split("default/")
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap();
            let report = report(recording, pass_at, &gone);
            let place = format!("{} at {pass_at}: {victim}, {report:#}", recording.display());
            if ranked_at.is_some() {
                assert_eq!(report["pods"][0]["name"], victim, "{place}");
                by_threshold += 1;
            } else {
                let near = report["near_limits"].as_array().unwrap();
                let is_over = |limit: &Value| {
                    limit["name"] == victim && limit["usage"].as_i64() > limit["limit"].as_i64()
                };
                assert!(near.iter().any(is_over), "{place}");
                by_limit += 1;
            }
            gone.insert(victim.to_owned());
        }
    }
    assert_eq!((by_threshold, by_limit), (24, 2));
}
