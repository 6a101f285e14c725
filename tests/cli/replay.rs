//! `replay` of a series: its events, its settings and its outputs.

use evictcast_testkit::run::{Outcome, binary};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

pub(crate) const HEADER: &str = "time,memory.available,memory.available.capacity";
pub(crate) const MI: i64 = 1 << 20;

/// Replays a file named `case.csv` in this folder.
fn replay_in(home: &Tree, flags: &[&str]) -> Outcome {
    let mut command = std::process::Command::new(binary());
    Outcome::of(
        command
            .current_dir(home.path())
            .args(["replay", "case.csv"])
            .args(flags),
    )
}

pub(crate) fn replay(series: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    replay_in(&Tree::new().file("/case.csv", series), flags)
}

/// Seconds and mebibytes: a fall of 128Mi a minute from 3Gi, and a recovery after half an hour.
pub(crate) fn leak() -> impl DoubleEndedIterator<Item = (i64, i64)> {
    (0..45).map(|minute| {
        (
            minute * 60,
            if minute < 30 {
                (3072 - minute * 128).max(0)
            } else {
                3072
            },
        )
    })
}

pub(crate) fn plain() -> String {
    let rows = leak().map(|(at, free)| format!("{at},{},{}\n", free * MI, 8192 * MI));
    format!("{HEADER}\n{}", rows.collect::<String>())
}

/// The values of these keys, for each event of one kind.
pub(crate) fn events<const N: usize>(run: &Value, kind: &str, keys: [&str; N]) -> Value {
    let of_kind = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["kind"] == kind);
    of_kind
        .map(|event| json!(keys.map(|key| &event[key]).as_slice()))
        .collect()
}

#[test]
fn a_leak_is_warned_of_and_then_raises_its_condition() {
    let run = replay(plain(), &["--output=json"]).json();
    assert_eq!(run["samples"], 45);
    assert_eq!(
        events(&run, "condition", ["at", "condition", "status"]),
        json!([
            [1440, "MemoryPressure", "True"],
            [2040, "MemoryPressure", "False"]
        ])
    );
    // The line passes the default threshold of 100Mi at 1393.1 s.
    let warnings = events(&run, "warning", ["at", "seconds_left"]);
    let [[at, left]]: [[i64; 2]; 1] = serde_json::from_value(warnings).unwrap();
    assert!(at + left == 1393 && left >= 300, "{at} {left}");
}

#[test]
fn flags_and_a_kubelet_config_apply() {
    let config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: \
                  KubeletConfiguration\nevictionSoft: {memory.available: \
                  25%}\nevictionSoftGracePeriod: {memory.available: 2m}\n";
    let home = Tree::new()
        .file("/case.csv", plain())
        .file("/new.yaml", config);
    let flags = [
        "--kubelet-config=new.yaml",
        "--eviction-hard=memory.available<1Gi",
        "-ojson",
    ];
    assert_eq!(
        events(
            &replay_in(&home, &flags).json(),
            "threshold",
            ["at", "status"]
        ),
        json!([
            [540, "met"],
            [660, "armed"],
            [1020, "armed"],
            [1800, "cleared"],
            [1800, "cleared"]
        ])
    );
    let refused = replay_in(&home, &["--eviction-soft=memory.available<1Gi"]);
    assert!(
        refused.code == 2 && refused.stderr.contains("no grace period"),
        "{refused:?}"
    );
}

#[test]
fn only_the_first_sample_of_each_ten_seconds_is_a_pass() {
    let rows = (0..40).map(|at| {
        format!(
            "{at},{},8Gi\n",
            if at % 10 == 5 || at > 25 {
                "1Mi"
            } else {
                "4Gi"
            }
        )
    });
    let run = replay(
        format!("{HEADER}\n{}", rows.collect::<String>()),
        &["-ojson"],
    )
    .json();
    assert_eq!(events(&run, "condition", ["at"]), json!([[30]]));
    assert_eq!(run["samples"], 40);
}

#[test]
fn a_blank_cell_is_unknown_and_never_zero() {
    let run = replay(
        format!("{HEADER}\n0,4Gi,8Gi\n10,,\n20,NaN,8Gi\n30,4Gi,\n"),
        &["-ojson"],
    )
    .json();
    assert_eq!(
        events(&run, "condition", ["at", "status"]),
        json!([[10, "Unknown"], [30, "False"]])
    );
    assert_eq!(events(&run, "warning", ["at"]), json!([]));
}

#[test]
fn a_disk_without_a_threshold_is_forecast_to_fill_unless_it_is_a_guarded_one() {
    let warnings = |nodefs: fn(i64) -> i64| {
        let row = |(at, free)| format!("{at},{}Mi,8Gi,{free}Mi,8Gi\n", nodefs(free));
        let header = "time,nodefs.available,nodefs.available.capacity,imagefs.available,imagefs.\
                      available.capacity";
        let series = format!("{header}\n{}", leak().map(row).collect::<String>());
        let run = replay(series, &["--eviction-hard=nodefs.available<10%", "-ojson"]).json();
        events(&run, "warning", ["signal"])
    };
    assert_eq!(warnings(|_| 4096), json!([["imagefs.available"]]));
    assert_eq!(warnings(|same| same), json!([["nodefs.available"]]));
}

#[test]
fn a_signal_without_a_threshold_and_a_column_without_a_signal_are_pointed_out() {
    let series = "time,cpu,pid.available,pid.available.capacity\n0,1,0,100\n";
    let text = replay(series, &[]).stdout;
    assert!(
        text.contains("pid.available has no threshold") && text.contains("\"cpu\""),
        "{text}"
    );
}

#[test]
fn a_dated_series_is_reported_and_backfilled_at_its_own_times() {
    let rows = leak().map(|(at, free)| format!("{},{free}Mi,8Gi\n", 1_767_225_600 + at));
    let home = Tree::new().file(
        "/case.csv",
        format!("{HEADER}\n{}", rows.collect::<String>()),
    );
    let flags = [
        "--report=page.html",
        "--openmetrics=run.txt",
        "--scrape-interval=2m",
    ];
    insta::assert_snapshot!(replay_in(&home, &flags).stdout);

    let page = std::fs::read_to_string(home.at("/page.html")).unwrap();
    let metrics = std::fs::read_to_string(home.at("/run.txt")).unwrap();
    assert_eq!(page.matches("<path class=\"warning\"").count(), 1);
    assert!(page.contains("2026-01-01 00:24:00") && !page.contains("Pods"));
    let pages: Vec<_> = metrics
        .lines()
        .filter(|line| line.starts_with("evictcast_eviction_imminent"))
        .collect();
    assert_eq!(pages.len(), 23);
    assert!(
        pages[0].ends_with(" 0 1767225600") && pages[11].ends_with(" 1 1767226920"),
        "{pages:?}"
    );
}
