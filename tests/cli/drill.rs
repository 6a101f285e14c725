//! `drill`'s plan. No test here passes `--yes`: real pressure belongs in the lab's guest.

use evictcast_testkit::run::evictcast;
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

const MI: i64 = 1 << 20;
const CONFIG: &str = "evictionHard: {memory.available: 500Mi}\nevictionSoft: {memory.available: \
                      1Gi}\nevictionSoftGracePeriod: {memory.available: 1m}";

fn node() -> Tree {
    let meminfo = "MemTotal: 8388608 kB\nMemFree: 1048576 kB\nMemAvailable: 6291456 kB\n";
    Tree::with_kubelet(CONFIG).file("/proc/meminfo", meminfo)
}

fn crossed(plan: &Value) -> Vec<&Value> {
    plan["thresholds"]
        .as_array()
        .unwrap()
        .iter()
        .map(|threshold| &threshold["crossed"])
        .collect()
}

#[test]
fn the_plan_stops_short_of_the_first_threshold() {
    let plan = node().json(&[
        "drill",
        "memory.available",
        "--headroom=100Mi",
        "--rate=10Mi",
    ]);
    assert_eq!(
        (&plan["target"], &plan["ballast"]),
        (&json!(1124 * MI), &json!(5020 * MI))
    );
    assert_eq!(crossed(&plan), [false, false]);
    assert_eq!(
        (&plan["ramp_seconds"], &plan["result"]),
        (&json!(502), &Value::Null)
    );
    assert_eq!(plan["deadline_seconds"], 802.0 * 1.25 + 60.0);
}

#[test]
fn a_plan_that_crosses_says_so() {
    let outcome = node().run(&[
        "drill",
        "memory.available",
        "--cross=100Mi",
        "--deadline=12m",
    ]);
    assert_eq!(
        outcome.stdout.split_once("\n\n").unwrap().1,
        "memory.available is 6Gi of 8Gi.
  Take      at most 5.1Gi of memory, at 8.7Mi a second, for 10m
  Hold      for 5m with 924Mi available
  CROSS     soft memory.available<1Gi by 100Mi
  Stay      424Mi above hard memory.available<500Mi
  Release   at once below 81.9Mi, or if another signal nears its threshold
  Deadline  12m, which is before the hold ends

The node will report MemoryPressure, and the kubelet may evict pods.
Nothing was done. Add --yes to run this.
"
    );
}

#[test]
fn the_floor_outranks_any_crossing() {
    let plan = node().json(&["drill", "memory.available", "--cross=50%"]);
    assert_eq!(crossed(&plan), [true, true]);
    assert!(plan["target"].as_i64() > plan["floor"].as_i64(), "{plan}");
    assert_eq!(plan["floor"], 8192 * MI / 100);
}

#[test]
fn a_node_that_is_not_fully_known_is_refused() {
    for (tree, words) in [
        (
            node().remove("/etc/kubelet.yaml"),
            "must know the thresholds",
        ),
        (
            node().config("evictionHard: {memory.available: lots}"),
            "must know the thresholds",
        ),
        (
            node().file("/proc/loadavg", "garbled"),
            "pid.available, which is unknown",
        ),
        (Tree::with_kubelet(CONFIG), "MemAvailable, which is unknown"),
    ] {
        let outcome = tree.run(&["drill", "memory.available"]);
        assert!(
            outcome.code == 3 && outcome.stderr.contains(words),
            "{outcome:?}"
        );
    }
}

#[test]
fn bad_usage_says_what_to_try() {
    for (arguments, words) in [
        ("memory", "memory.available"),
        ("memory.available --headroom -1Gi", "above zero"),
        (
            "memory.available --headroom 1Gi --cross 1Gi",
            "cannot be used with",
        ),
        ("memory.available --deadline 7h", "from 1s to 6h"),
        ("memory.available --headroom 7Gi", "nothing to take"),
        ("pid.available --cross 100", "use --headroom"),
    ] {
        let outcome = node().run(
            &["drill"]
                .into_iter()
                .chain(arguments.split(' '))
                .collect::<Vec<_>>(),
        );
        assert!(
            outcome.code == 2 && outcome.stderr.contains(words),
            "{outcome:?}"
        );
    }
}

#[test]
fn the_holder_is_hidden_and_does_nothing_without_a_drill() {
    assert!(!evictcast(&["--help"]).stdout.contains("holder"));
    let outcome = evictcast(&["drill-holder"]);
    assert!(
        outcome.code == 2 && outcome.stderr.contains("evictcast drill"),
        "{outcome:?}"
    );
}
