//! The recorded runs, restated as scenarios, against what the real kubelets did.

use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::{fixture, folders, read_json_lines};
use serde_json::Value;

/// Each pod that was evicted or rejected, with the first sentence of the kubelet's message.
fn simulated(name: &str, flags: &[&str]) -> Vec<(String, String)> {
    let path = fixture(&format!("restated/{name}.yaml"));
    let run = evictcast(
        &[
            &["simulate", "--output=json", path.to_str().unwrap()],
            flags,
        ]
        .concat(),
    )
    .json();
    let events = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["kind"] == "evicted" || event["kind"] == "rejected");
    events.map(|event| loss(&event["pod"], event)).collect()
}

fn loss(pod: &Value, event: &Value) -> (String, String) {
    let sentence = event["message"]
        .as_str()
        .unwrap()
        .split(". ")
        .next()
        .unwrap();
    (
        pod.as_str().unwrap().trim_start_matches("Pod/").to_owned(),
        sentence.to_owned(),
    )
}

#[test]
fn the_same_pods_are_lost_in_the_same_order_for_the_same_reasons() {
    let mut compared = 0;
    for scenario in folders("restated") {
        let name = scenario.file_stem().unwrap().to_str().unwrap();
        let timeline = read_json_lines(fixture(&format!("recordings/{name}/timeline.jsonl")));
        let real = timeline
            .iter()
            .filter(|line| line["kind"] == "event" && line["reason"] == "Evicted");
        let mut both = [
            simulated(name, &[]),
            real.map(|event| loss(&event["object"], event)).collect(),
        ];
        // When a rejection falls among the evictions depends on how long each kill took.
        for losses in &mut both {
            losses.sort_by_key(|(_, message)| message.contains("had condition"));
        }
        assert_eq!(both[0], both[1], "{name}");
        compared += both[1].len();
    }
    assert_eq!(compared, 26 + 3);
}

#[test]
fn with_fresh_volume_figures_the_innocent_pod_is_spared() {
    let losses = simulated("dockershim-nodefs-only", &["--volume-stats-agg-period=1s"]);
    assert_eq!(
        losses.iter().map(|(pod, _)| pod).collect::<Vec<_>>(),
        ["emptydir-writer"]
    );
}
