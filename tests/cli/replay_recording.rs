//! `replay DIR` on a version 1 recording, and a version 1 scenario. Every release must open both.

use std::fs;
use std::io::Write;

use evictcast_testkit::run::{Outcome, evictcast};
use evictcast_testkit::tree::{Tree, fixture};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::recorded_loop::unzipped;

const PASSES: &str = "/00000001.passes.v1.jsonl.gz";

fn copy() -> Tree {
    Tree::new().copy(&fixture("v1/recording"), "/".as_ref())
}

fn replay(tree: &Tree, args: &[&str]) -> Outcome {
    evictcast(&[&["replay", tree.path().to_str().unwrap()], args].concat())
}

fn json_of(tree: &Tree, args: &[&str]) -> Value {
    let outcome = replay(tree, &[args, &["--fail-on=none", "--output=json"]].concat());
    assert_eq!(outcome.code, 0, "{outcome:?}");
    outcome.json()
}

/// Each event of these kinds, as its kind and what it is about.
fn events(run: &Value, kinds: &[&str]) -> Vec<String> {
    let events = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| kinds.iter().any(|kind| event["kind"] == *kind));
    let words = |event: &Value| {
        ["kind", "pod", "condition", "status"]
            .iter()
            .filter_map(|key| event[key].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    events.map(words).collect()
}

fn time(run: &Value, seconds: i64) -> String {
    let start: jiff::Timestamp = run["start"].as_str().unwrap().parse().unwrap();
    (start + jiff::SignedDuration::from_secs(seconds)).to_string()
}

#[test]
fn a_version_1_recording_opens_whole_and_explains_its_eviction() {
    let tree = copy();
    let run = json_of(&tree, &[]);
    let lines: String = [PASSES, "/00000001.samples.v1.jsonl.gz"]
        .map(|name| unzipped(&tree.at(name)))
        .concat();
    assert_eq!(
        run["samples"],
        lines.matches("\"pass\":").count() + lines.matches("\"sample\":").count()
    );
    assert_eq!(
        events(
            &run,
            &["oom-killed", "condition", "evicted", "settings", "deleted"]
        ),
        [
            "oom-killed shop/db",
            "condition MemoryPressure True",
            "evicted shop/cart",
            "condition MemoryPressure False",
            "settings",
            "deleted shop/web"
        ]
    );
    let evicted = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .find(|event| event["kind"] == "evicted")
        .unwrap();
    for said in [
        "it ranked 1st of 4: using 900Mi on a request of 100Mi",
        "growing fastest: batch/etl",
        "the warning came",
    ] {
        assert!(evicted["why"].as_str().unwrap().contains(said), "{evicted}");
    }
    // The kubelet that was recorded served a password in each pod's environment.
    assert!(!lines.contains("hunter2") && !lines.contains("PASSWORD"));

    let page = tree.at("/report.html");
    assert_eq!(replay(&tree, &["--report", page.to_str().unwrap()]).code, 0);
    assert!(
        fs::read_to_string(page)
            .unwrap()
            .contains("growing fastest: batch/etl")
    );
}

#[test]
fn a_version_1_scenario_still_meets_its_expectations() {
    let run = evictcast(&[
        "simulate",
        fixture("v1/scenario.yaml").to_str().unwrap(),
        "--output=json",
    ]);
    assert_eq!(run.code, 0, "{run:?}");
    assert!(run.json()["expectations"].as_array().unwrap().len() > 2);
}

#[test]
fn a_window_shows_only_its_time_but_the_timers_run_from_before_it() {
    let tree = copy();
    let whole = json_of(&tree, &[]);
    // By now the threshold is clear, and only the transition period holds the condition.
    let since = time(&whole, 172);
    let until = time(&whole, 176);
    let part = json_of(&tree, &["--since", &since[11..19], "--until", &until]);
    assert_eq!(
        (
            events(&part, &["condition", "evicted", "oom-killed"]),
            &part["samples"]
        ),
        (vec!["condition MemoryPressure True".to_owned()], &json!(4))
    );
    let outside = replay(&tree, &["--until=2001-01-01"]);
    assert!(
        outside.code == 2 && outside.stderr.contains("it runs from 2026-"),
        "{outside:?}"
    );
}

#[test]
fn other_settings_are_shown_beside_the_recorded_ones_with_where_certainty_ends() {
    let tree = copy();
    let stricter = json_of(&tree, &["--eviction-hard=memory.available<1500Mi"]);
    let what_if = &stricter["what_if"];
    assert_eq!(
        what_if["certain_until"],
        what_if["proposed"]["first_eviction"]
    );
    assert!(
        what_if["proposed"]["first_eviction"].as_str()
            < what_if["recorded"]["first_eviction"].as_str()
    );
    assert!(
        what_if["proposed"]["pressure_seconds"].as_i64()
            > what_if["recorded"]["pressure_seconds"].as_i64()
    );
    assert_eq!(
        json!([
            what_if["no_longer_guarded"],
            what_if["recorded_run"]["events"]
        ]),
        json!([["nodefs.inodesFree"], json_of(&tree, &[])["events"]])
    );

    let config = tree.file(
        "/new.yaml",
        format!(
            "{}evictionHard: {{memory.available: 100Mi}}\nevictionMaxPodGracePeriod: 5",
            evictcast_testkit::tree::HEADER
        ),
    );
    let file = format!("--kubelet-config={}", config.at("/new.yaml").display());
    let laxer = json_of(&config, &[&file]);
    assert_eq!(
        (
            events(&laxer, &["condition"]).len(),
            &laxer["what_if"]["proposed"]["first_eviction"]
        ),
        (0, &Value::Null)
    );
    let text = replay(&config, &[&file]).stdout;
    for said in [
        "RECORDED",
        "episodes of pressure",
        "flaps",
        "This is certain up to 2026-",
        "the flag replaces 5 with 30",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    assert_eq!(
        json_of(&config, &["--eviction-pressure-transition-period=1h"])["what_if"]["certain_until"],
        Value::Null
    );
    assert_eq!(
        replay(&config, &["--eviction-soft=memory.available<1Gi"]).code,
        2
    );
}

#[test]
fn damage_is_reported_with_exit_0_and_a_newer_format_is_refused() {
    let tree = copy();
    let whole = fs::read(fixture(&format!("v1/recording{PASSES}"))).unwrap();
    let all = json_of(&tree, &[]);
    let tree = tree
        .file(PASSES, &whole[..whole.len() - 9])
        .file("/00000002.passes.v1.jsonl.gz", [0; 5000]);
    let torn = json_of(&tree, &[]);
    assert_eq!(
        events(&torn, &["condition", "evicted"]),
        events(&all, &["condition", "evicted"])
    );
    assert_eq!(
        torn["notes"]
            .to_string()
            .matches("is cut short or damaged")
            .count(),
        2
    );

    // Either file is enough for the conditions.
    for name in [PASSES, "/00000001.samples.v1.jsonl.gz"] {
        assert_eq!(
            events(&json_of(&copy().remove(name), &[]), &["condition"]),
            events(&all, &["condition"]),
            "{name}"
        );
    }
    let newer = replay(&tree.file("/00000003.passes.v2.jsonl.gz", ""), &[]);
    assert!(
        newer.code == 2 && newer.stderr.contains("is in format 2"),
        "{newer:?}"
    );
    assert!(
        replay(&Tree::new(), &[])
            .stderr
            .contains("holds no recording")
    );
}

#[test]
fn a_suspend_and_a_clock_that_is_set_back_move_no_timer() {
    let settings = json!({
        "agent": 1,
        "epoch": 1,
        "node": "<n>",
        "kubelet": "1.34",
        "layout": "single",
        "flags": {},
        "doubt": null,
        "later": 1,
        "config": {
            "eviction-hard": "",
            "eviction-soft": "memory.available<1Gi",
            "eviction-soft-grace-period": "memory.available=1m",
        },
    });
    let mut file = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    writeln!(file, "{}", json!({"t": 0, "at": 0, "settings": settings})).unwrap();
    for (pass, wall) in (0_i64..).zip([0, 10, 20, 7230, 7240, 3650, 3660, 3670]) {
        let signals = json!({"signals": [[1, 8_i64 << 30]], "dips": []});
        writeln!(
            file,
            "{}",
            json!({
                "t": (1_800_000_000_i64 + wall) * 1000,
                "at": pass * 10_000_000_000,
                "pass": signals,
            })
        )
        .unwrap();
    }
    let run = json_of(&Tree::new().file(PASSES, file.finish().unwrap()), &[]);
    let all = run["events"].as_array().unwrap();
    let armed = all.iter().find(|event| event["status"] == "armed").unwrap();
    assert_eq!(
        json!([
            armed["at"],
            run["summary"]["pressure"]["MemoryPressure"]["seconds"]
        ]),
        json!([7260, 60])
    );
    assert!(
        all.is_sorted_by_key(|event| event["at"].as_i64()) && events(&run, &["gap"]).len() == 2,
        "{run}"
    );
}

fn frame(lines: &[Value]) -> Vec<u8> {
    let mut frame = flate2::GzBuilder::new().write(Vec::new(), flate2::Compression::default());
    for line in lines {
        writeln!(frame, "{line}").unwrap();
    }
    frame.finish().unwrap()
}

fn line(second: i64, kind: &str, body: Value) -> Value {
    json!({"t": (1_800_000_000 + second) * 1000, "at": second * 1_000_000_000, kind: body})
}

/// With no threshold, the settings of an agent that has yet to find its kubelet.
fn settings(second: i64, hard: Option<&str>) -> Value {
    let config = json!({
        "eviction-hard": hard.map(|hard| format!("memory.available<{hard}")).unwrap_or_default(),
    });
    let (kubelet, doubt) = if hard.is_some() {
        ("1.34", None)
    } else {
        ("1.37", Some("not found yet"))
    };
    line(
        second,
        "settings",
        json!({
            "agent": 1,
            "epoch": second,
            "node": "",
            "kubelet": kubelet,
            "layout": "single",
            "config": config,
            "flags": {},
            "doubt": doubt,
        }),
    )
}

fn pass(second: i64) -> Value {
    line(
        second,
        "pass",
        json!({"signals": [[300 << 20, 8_i64 << 30]], "dips": []}),
    )
}

/// Whether the table of settings has this row.
fn has_setting(text: &str, name: &str, value: &str) -> bool {
    text.lines()
        .any(|line| line.split_whitespace().eq([name, value]))
}

#[test]
fn damage_and_a_slow_start_never_show_as_settings_or_as_calm() {
    let text = |file: &[u8]| replay(&Tree::new().file(PASSES, file), &["--verbose"]).stdout;
    let mut change = frame(&[settings(10, Some("500Mi")), pass(10)]);
    change[30] ^= 1;
    let hidden = text(
        &[
            frame(&[settings(0, Some("100Mi")), pass(0)]),
            change,
            frame(&[pass(20)]),
        ]
        .concat(),
    );
    assert!(
        hidden.starts_with("INCOMPLETE")
            && hidden
                .lines()
                .next()
                .unwrap()
                .contains("may have hidden a change of settings"),
        "{hidden}"
    );
    let lost = text(&frame(&[pass(0), pass(10)]));
    assert!(
        lost.starts_with("INCOMPLETE: The thresholds are unknown")
            && has_setting(&lost, "kubelet", "unknown")
            && has_setting(&lost, "evictionHard", "unknown"),
        "{lost}"
    );
    assert!(
        ![hidden, lost]
            .iter()
            .any(|text| text.contains("Nothing happened") || text.contains("no warning"))
    );

    let slow = text(&frame(&[
        settings(0, None),
        pass(0),
        settings(1, Some("500Mi")),
        pass(1),
        pass(11),
    ]));
    assert!(
        has_setting(&slow, "kubelet", "1.34")
            && has_setting(&slow, "evictionHard", "memory.available<500Mi")
            && !slow.contains("INCOMPLETE"),
        "{slow}"
    );
}

#[test]
fn a_file_that_was_unzipped_is_read_and_one_that_was_renamed_or_lost_is_told() {
    let whole = json_of(&copy(), &[]);
    let lines = unzipped(&copy().at(PASSES));
    let unpacked = json_of(
        &copy()
            .remove(PASSES)
            .file(PASSES.trim_end_matches(".gz"), &lines),
        &[],
    );
    assert_eq!(
        [&unpacked["events"], &unpacked["missing"]],
        [&whole["events"], &json!([])]
    );

    let renamed = replay(
        &copy()
            .remove(PASSES)
            .file("/00000001.passes.v1 (1).jsonl", &lines),
        &[],
    )
    .stdout;
    for said in [
        "INCOMPLETE",
        "(1).jsonl is left out",
        "has no file of passes",
        "Whether any pod was evicted is unknown",
    ] {
        assert!(renamed.contains(said), "{said}: {renamed}");
    }
}

#[test]
fn a_version_that_the_agent_learned_late_heads_the_run_and_moves_no_timer() {
    let mut file = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for pass in 0..8_i64 {
        let settings = json!({
            "agent": 1,
            "epoch": 1,
            "node": "n",
            "kubelet": if pass < 3 {"1.34"} else {"1.33"},
            "layout": "single",
            "flags": {},
            "doubt": null,
            "config": {
                "eviction-hard": "",
                "eviction-soft": "memory.available<1Gi",
                "eviction-soft-grace-period": "memory.available=1m",
            },
        });
        let t = (1_800_000_000 + pass * 10) * 1000;
        let at = pass * 10_000_000_000;
        writeln!(file, "{}", json!({"t": t, "at": at, "settings": settings})).unwrap();
        writeln!(
            file,
            "{}",
            json!({"t": t, "at": at, "pass": {"signals": [[1, 8_i64 << 30]], "dips": []}})
        )
        .unwrap();
    }
    let tree = Tree::new().file(PASSES, file.finish().unwrap());
    let run = json_of(&tree, &[]);
    let text = replay(&tree, &["--verbose"]).stdout;
    let armed = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .find(|event| event["status"] == "armed");
    assert_eq!(armed.unwrap()["at"], 60);
    assert!(
        has_setting(&text, "kubelet", "1.33")
            && !text.contains("1.34")
            && !text.contains("started again"),
        "{text}"
    );
}

/// That release stored each death twice. One of its pods vanished, and the kubelet's count showed
/// that to be an eviction.
#[test]
fn a_recording_of_9cfc9f1_opens_whole_and_has_each_death_once() {
    let recording = fixture("v1/with-deaths");
    let recording = recording.to_str().unwrap();

    let run = evictcast(&["replay", recording, "--output=json"]).json();
    assert_eq!(run["missing"], json!([]));
    let events = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["pod"].is_string());
    let events: Value = events
        .map(|event| json!([event["pod"], event["kind"]]))
        .collect();
    let expected = json!([
        ["shop/cart", "evicted"],
        ["shop/web", "oom-killed"],
        ["shop/shipper", "evicted"],
        ["shop/cache", "deleted"],
    ]);
    assert_eq!(events, expected);

    let why = evictcast(&["why", "--recording", recording, "--output=json"]).json();
    assert_eq!(why["failures"], json!([]));
    let deaths = why["deaths"].as_array().unwrap().iter();
    let deaths: Value = deaths
        .map(|death| {
            json!([
                death["name"],
                death["cause"],
                death["signal"],
                death["culprit"]["name"]
            ])
        })
        .collect();
    let expected = json!([
        ["cart", "node-pressure", "memory.available", "etl"],
        ["shipper", "node-pressure", "memory.available", "etl"],
        ["web", "oom", null, null],
    ]);
    assert_eq!(deaths, expected);
}
