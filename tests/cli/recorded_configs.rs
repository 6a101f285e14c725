//! Configurations against the verdicts and the settings of real kubelets.

use std::collections::BTreeMap;

use evictcast_signals::Quantity;
use evictcast_testkit::tree::{Tree, fixture, read_json_lines};
use serde_json::{Value, json};

const GUEST_DISK: i64 = 1_566_072_832;

fn host_of(case: &Value) -> Tree {
    let words = case["command"]
        .as_array()
        .unwrap()
        .iter()
        .map(|word| word.as_str().unwrap().to_owned() + "\0");
    let tree = Tree::bare()
        .file("/proc/meminfo", "MemTotal: 854688 kB\nMemFree: 500000 kB\n")
        .file("/proc/9/cmdline", words.collect::<String>())
        .file("/proc/9/comm", "kubelet\n");
    let files = case["files"].as_object().unwrap();
    files.iter().fold(tree, |tree, (path, text)| {
        tree.file(path, text.as_str().unwrap())
    })
}

/// The kubelet's parsed hard thresholds, as it logged them: a quantity, or a share of capacity.
fn logged_thresholds(case: &Value) -> BTreeMap<String, String> {
    let mut logged = BTreeMap::new();
    for entry in case["hard_eviction_thresholds"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let quantity = entry["Value"]["Quantity"].as_str();
        let share = &entry["Value"]["Percentage"];
        logged.insert(
            entry["Signal"].as_str().unwrap().to_owned(),
            quantity.map_or(share.to_string(), str::to_owned),
        );
    }
    for entry in case["hard_eviction_thresholds_text"]
        .as_str()
        .unwrap_or_default()
        .split("{Signal:")
        .skip(1)
    {
        let after = |label| {
            entry
                .split(label)
                .nth(1)
                .unwrap()
                .split([' ', '}'])
                .next()
                .unwrap()
        };
        let value = Some(after("Quantity:"))
            .filter(|quantity| *quantity != "<nil>")
            .unwrap_or(after("Percentage:"));
        logged.insert(
            entry.split(' ').next().unwrap().to_owned(),
            value.to_owned(),
        );
    }
    // These are logged, and then overwritten.
    logged.retain(|signal, _| !signal.starts_with("containerfs"));
    logged
}

fn as_logged((signal, text): (&String, &Value)) -> (String, String) {
    let text = text.as_str().unwrap();
    let value = match text.strip_suffix('%') {
        Some(percent) => (percent.parse::<f64>().unwrap() / 100.0).to_string(),
        None => text.parse::<Quantity>().unwrap().to_string(),
    };
    (signal.clone(), value)
}

fn check(case: &Value) {
    let name = format!("{} on {}", case["name"], case["kubelet"]);
    let outcome = host_of(case).run(&["config", "--output", "json"]);
    let config = outcome.json();
    // The tree is on this machine's disk, so the guest's smaller one is judged from the figures.
    let kept_back = config["allocatable"]["ephemeral-storage"]["hard_threshold"].as_i64();
    if case["name"] == "nodefs-above-capacity" {
        return assert!(
            kept_back > Some(GUEST_DISK) && case["outcome"] == "refused",
            "{name}"
        );
    }
    assert_eq!(
        outcome.code,
        if case["outcome"] == "refused" { 2 } else { 0 },
        "{name}: {}",
        outcome.stderr
    );
    if outcome.code == 2 {
        let is_placed = outcome.stderr.contains("kubelet-config.yaml:")
            || outcome.stderr.contains("kubelet flag: ");
        return assert!(is_placed, "{name}: {}", outcome.stderr);
    }

    let settings = &config["settings"];
    for key in [
        "evictionHard",
        "evictionSoft",
        "evictionSoftGracePeriod",
        "evictionMinimumReclaim",
    ] {
        let entries = settings[key]["entries"].as_object().unwrap().iter();
        let ours: Value = entries
            .map(|(name, entry)| (name.clone(), entry["value"].clone()))
            .collect();
        assert_eq!(
            &ours,
            case["configz"].get(key).unwrap_or(&json!({})),
            "{name}: {key}"
        );
    }
    let theirs = |key: &str| &case["configz"][key];
    let ours = |key: &str| settings[key]["value"].as_str().unwrap();
    assert_eq!(
        ours("evictionPressureTransitionPeriod"),
        theirs("evictionPressureTransitionPeriod"),
        "{name}"
    );
    assert_eq!(
        ours("evictionMaxPodGracePeriod").parse(),
        Ok(theirs("evictionMaxPodGracePeriod").as_i64().unwrap_or(0)),
        "{name}"
    );
    assert_eq!(
        ours("enforceNodeAllocatable"),
        theirs("enforceNodeAllocatable")[0]
            .as_str()
            .unwrap_or_default(),
        "{name}"
    );
    // With this flag the kubelet logs no thresholds, although it enforces them.
    if ours("--experimental-allocatable-ignore-eviction") == "false" {
        let in_force: BTreeMap<_, _> = config["hard"]
            .as_object()
            .unwrap()
            .iter()
            .map(as_logged)
            .collect();
        assert_eq!(in_force, logged_thresholds(case), "{name}");
    }
}

#[test]
fn each_configuration_gets_the_kubelets_verdict_and_thresholds() {
    for (file, count) in [("config-cases.jsonl", 48), ("config-edge-cases.jsonl", 78)] {
        let cases = read_json_lines(fixture(file));
        assert_eq!(cases.len(), count);
        for case in &cases {
            check(case);
        }
    }
}
