//! `simulate` as a test runner: the library, expectations, comparisons and exit codes.

use std::path::Path;

use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

/// Plays a scenario from a file named `case.yaml`.
pub(crate) fn simulate(scenario: &str, flags: &[&str]) -> Outcome {
    let home = Tree::new().file("/case.yaml", scenario);
    Outcome::of(
        std::process::Command::new(evictcast_testkit::run::binary())
            .current_dir(home.path())
            .args(["simulate", "case.yaml"])
            .args(flags),
    )
}

/// The JSON of an hour on an 8Gi node with this manifest. `keys` are laid over it.
pub(crate) fn with_manifest(manifest: &str, keys: &str, flags: &[&str]) -> Outcome {
    let home = Tree::new().file("/m.yaml", manifest);
    let scenario = format!(
        "duration: 1h\nnode: {{memory: 8Gi}}\npods: [{{manifest: {:?}, {keys}}}]",
        home.at("/m.yaml")
    );
    simulate(&scenario, &[flags, &["--output=json"]].concat())
}

pub(crate) const LEAK: &str = "\
version: 1
duration: 30m
node:
  memory: 8Gi
  system: {memory: 1Gi}
kubelet:
  version: \"1.34\"
  flags: [\"--eviction-hard=memory.available<500Mi\"]
  config: {evictionPressureTransitionPeriod: 1m}
pods:
  - name: leaky
    requests: {memory: 1Gi}
    use:
      memory: {0s: 500Mi, 20m: 7Gi}
";

#[test]
fn json_has_the_passes_and_the_events_in_order() {
    let run = simulate(LEAK, &["--output=json"]).json();
    let of = |kind: &str, keys: [&str; 3]| -> Value {
        let events = run["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["kind"] == kind);
        events
            .map(|event| json!(keys.map(|key| &event[key])))
            .collect()
    };
    // 500Mi + 6668Mi × t / 1200 s first leaves under 500Mi at the pass after 1110.02 s.
    assert_eq!(
        of("evicted", ["at", "pod", "signal"]),
        json!([[1120, "leaky", "memory.available"]])
    );
    let conditions = json!([
        [1120, "MemoryPressure", "True"],
        [1182, "MemoryPressure", "False"]
    ]);
    assert_eq!(of("condition", ["at", "condition", "status"]), conditions);
    assert_eq!(
        simulate("duration: 30m\nnode: {memory: 1Gi}", &["--output=json"]).json()["samples"],
        181
    );
}

#[test]
fn every_file_in_the_library_is_built_in_has_a_story_and_passes() {
    let listed = evictcast(&["simulate", "--list", "--output=json"]).json();
    let mut names: Vec<&str> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap())
        .collect();
    let outcome = evictcast(&[&["simulate", "--output=json"], &names[..]].concat());
    for run in outcome.json()["scenarios"].as_array().unwrap() {
        assert_eq!(
            run["story"].as_str().unwrap().split(". ").count(),
            2,
            "{}",
            run["name"]
        );
        assert!(
            run["expectations"].as_array().unwrap().len() > 1 && run["notes"] == json!([]),
            "{}",
            run["name"]
        );
    }
    assert_eq!(outcome.code, 0);

    let files = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("scenarios")
        .read_dir()
        .unwrap();
    let mut files: Vec<_> = files
        .filter_map(|file| {
            Some(
                file.ok()?
                    .file_name()
                    .to_str()?
                    .strip_suffix(".yaml")?
                    .to_owned(),
            )
        })
        .collect();
    files.sort();
    names.sort_unstable();
    assert_eq!(files, names);
}

#[test]
fn a_printed_built_in_plays_as_the_built_in_does() {
    let copy = simulate(
        &evictcast(&["simulate", "--print", "memory-leak"]).stdout,
        &["--output=json"],
    );
    assert_eq!(
        copy.json()["events"],
        evictcast(&["simulate", "memory-leak", "--output=json"]).json()["events"]
    );
}

#[test]
fn each_kind_of_expectation_can_fail_and_shows_expected_beside_actual() {
    for (expectation, expected, actual) in [
        (
            "{event: evicted, before: 10m}",
            "at least 1 evicted before 10:00",
            "none then, but at 18:40",
        ),
        (
            "{event: condition, count: 1}",
            "1 condition",
            "2, from 18:40, 19:42",
        ),
        (
            "{never: evicted, pod: leaky}",
            "0 evicted leaky",
            "1, from 18:40",
        ),
        ("{victims: []}", "victims: none", "victims: leaky"),
        (
            "{lowest: memory.available, at-least: 1Gi}",
            "lowest memory.available: at least 1Gi",
            "445Mi",
        ),
        ("{failed-pods: 0}", "0 Failed pods at the end", "1"),
    ] {
        let outcome = simulate(&format!("{LEAK}expect:\n  - {expectation}\n"), &[]);
        let shown = format!("line 16\n  expected  {expected}\n  actual    {actual}\n");
        assert!(
            outcome.code == 1 && outcome.stdout.contains(&shown),
            "{expectation}: {}",
            outcome.stdout
        );
    }
}

#[test]
fn flags_override_the_file_and_compare_shows_both() {
    let flags = ["--eviction-hard=memory.available<2Gi", "--compare"];
    let run = simulate(LEAK, &[flags[0], flags[1], "--output=json"]).json();
    assert_eq!(
        json!([
            run["baseline"]["summary"]["first_eviction"],
            run["summary"]["first_eviction"]
        ]),
        json!([1120, 840])
    );
    let text = simulate(LEAK, &flags).stdout;
    assert!(
        text.lines().any(|line| line
            .split_whitespace()
            .eq(["first", "eviction", "18:40", "14:00"])),
        "{text}"
    );
    assert_eq!(simulate(LEAK, &["--compare"]).code, 2);
}

#[test]
fn several_files_give_one_junit_report() {
    let home = Tree::new().file(
        "/a<b.yaml",
        format!("{LEAK}expect: [{{victims: []}}, {{victims: [leaky]}}]"),
    );
    let file = home.at("/a<b.yaml").to_str().unwrap().to_owned();
    let junit = home.at("/junit.xml").to_str().unwrap().to_owned();
    let outcome = evictcast(&["simulate", &file, "page-cache", "--junit", &junit]);
    assert!(
        outcome.code == 1 && outcome.stdout.ends_with("2 scenarios, 1 failed\n"),
        "{outcome:?}"
    );
    let xml = std::fs::read_to_string(junit).unwrap();
    assert!(
        xml.contains(r#"<testsuite name="a&lt;b" tests="2" failures="1">"#),
        "{xml}"
    );
    assert_eq!(
        (
            xml.matches("<testcase ").count(),
            xml.matches("<failure ").count()
        ),
        (4, 1)
    );
}

#[test]
fn the_published_schema_is_current() {
    let current = evictcast(&["simulate", "--schema"]).stdout;
    assert!(
        current == include_str!("../../scenarios/schema.json"),
        "write `evictcast simulate --schema` to scenarios/schema.json"
    );
}

#[test]
fn the_timeline_reads_as_it_should() {
    insta::assert_snapshot!(evictcast(&["simulate", "memory-leak"]).stdout);
}
