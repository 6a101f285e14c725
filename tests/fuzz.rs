//! Sound inputs, mangled at random and fed to our parsers and to all that uses their results.
//!
//! Any answer will do, but for a panic or an overflow. `PROPTEST_CASES` makes a run longer.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::kube::pod_list;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::storage::recording::frame;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_history::replay::node::NodeReplay;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::host::Host;
use evictcast_node::host::machine::Machine;
use evictcast_node::host::root::Root;
use evictcast_node::model::ranking::{EvictionRanking, RankingInput};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods;
use evictcast_node::testing::node_of;
use evictcast_report::Verbosity;
use evictcast_report::metrics::Scrape;
use evictcast_report::pods::{order_json, order_text};
use evictcast_report::run::{html, text};
use evictcast_report::{status_json, status_text};
use evictcast_signals::{Signal, Version};
use evictcast_testkit::seeded;
use evictcast_testkit::tree::{Tree, fixture, folders};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::Index;

const WORDS: [&str; 30] = [
    "",
    "0",
    "-1",
    "1e999",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "253402207200000",
    "0.000000000001",
    "8Ei",
    "100%",
    "NaN",
    "null",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\0",
    "é",
    "\u{feff}",
    "${",
    "%",
    "[",
    "{",
    "=",
    ",",
    ":",
    "..",
    "9999999h",
];

/// A place, a word, and a way to spoil the text there.
type Edit = (Index, Index, u8);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((any::<Index>(), any::<Index>(), 0..8_u8), 1..5)
}

fn mangle(text: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut text = text.to_vec();
    for (place, word, how) in edits {
        let start = place.index(text.len() + 1);
        let word = word.get(&WORDS).as_bytes();
        let run = |from: usize, fits: fn(&u8) -> bool| {
            from + text[from..].iter().take_while(|byte| fits(byte)).count()
        };
        // Most edits replace a whole number, so that the text still parses and the value gets far.
        let digit = run(start, |byte| !byte.is_ascii_digit());
        let number = digit
            - text[..digit]
                .iter()
                .rev()
                .take_while(|byte| byte.is_ascii_digit())
                .count()..run(digit, u8::is_ascii_digit);
        let (range, with) = match how {
            0 => (start..start, word.to_vec()),
            1 => (start..run(start, |byte| *byte != b'\n'), Vec::new()),
            2 => (
                start..start,
                text[start..run(start, |byte| *byte != b'\n')].to_vec(),
            ),
            _ => (number, word.to_vec()),
        };
        text.splice(range, with);
    }
    text
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let entries = entries.filter(|path| !path.is_symlink());
    let mut all: Vec<_> = entries
        .flat_map(|path| {
            if path.is_dir() {
                files(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    all.sort();
    all
}

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(64, |cases| cases.parse().unwrap()),
        ..seeded()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_hosts_files(
        case: Index,
        spoilt in prop::collection::vec((any::<Index>(), edits()), 1..4),
    ) {
        let tree = Tree::of_node(case.get::<PathBuf>(&folders("nodes")));
        for (file, edits) in spoilt {
            let file = file.get(&files(tree.path())).clone();
            fs::write(&file, mangle(&fs::read(&file).unwrap(), &edits)).unwrap();
        }

        let host = SHARED_HOST.at(Root::new(tree.path()));
        let node = node_of(&host);
        let read = node.measure(&host);
        let snapshot = Snapshot::first(node.into(), read, SystemTime::UNIX_EPOCH, &[]);
        prop_assert!(status_json::render(&snapshot, &Machine::default())["signals"].is_object());
        prop_assert!(
            !status_text::render(&snapshot, &Machine::default(), Verbosity::Verbose).contains('\0')
                && Scrape::of(&snapshot).encode().is_ok()
        );
    }

    #[test]
    fn pods_and_their_summary(edits in edits(), is_of_pods: bool, signal: Index) {
        let mut texts = ["pods.jsonl", "snapshot/summary.json"]
            .map(|name| fs::read(fixture("recordings/single-disk").join(name)).unwrap());
        texts[usize::from(!is_of_pods)] = mangle(&texts[usize::from(!is_of_pods)], &edits);
        let [pods, summary] = texts.each_ref().map(|text| String::from_utf8_lossy(text));
        let Ok(pods) = pod_list::parse(&pods) else {
            return Ok(());
        };
        let Ok(summary) = Summary::parse(&summary) else {
            return Ok(());
        };

        let active = pods::active(&pods, &summary);
        let policy = Overrides::default().policy();
        let signal = *signal.get(Signal::ALL);
        let input = RankingInput { outlooks: &[], agent: None,
            policy: Sourced::given(&policy),
            layout: None,
            summary: &summary,
            earlier: None,
            listed: &pods,
            active: &active,
        };
        let mut ranking = EvictionRanking::new(input, Some(signal), |_| {});
        if !active.is_empty() {
            ranking.ask_about(0);
        }
        prop_assert_eq!(
            order_json::render(&ranking)["pods"]
                .as_array()
                .map(Vec::len),
            Some(active.len())
        );
        prop_assert!(!order_text::render(&ranking).contains('\0'));
    }

    #[test]
    fn a_recording_whose_checksums_are_sound(edits in edits()) {
        let name = "/00000001.passes.v1.jsonl.gz";
        let mut lines = Vec::new();
        frame::decode(
            &fs::read(fixture(&format!("v1/recording{name}"))).unwrap(),
            |frame, _| {
                lines.extend(frame);
                true
            },
        );
        let tree = Tree::new().file(name, frame::encode(&mangle(&lines, &edits)).unwrap());
        let changes = Overrides {
            version: Some(Version::minor(30)),
            ..Overrides::default()
        };
        let mut replay = NodeReplay::new("", Window::ALL_TIME, &changes);
        let mut chart_data = html::Charts::default();
        for entry in Recording::open(tree.path())
            .unwrap()
            .entries(&mut Vec::new())
        {
            replay.take(entry, &mut |at, sample, assessment| {
                chart_data.signals.observe(at, sample, assessment);
            });
        }
        let Ok(run) = replay.finish() else {
            return Ok(());
        };
        prop_assert!(run.events.is_sorted_by_key(|event| event.at));
        let printed = text::render(&run, Verbosity::Verbose);
        prop_assert!(!(printed + &html::render(&run, &chart_data)).contains('\0'));
    }

    #[test]
    fn a_series(edits in edits(), is_dated: bool) {
        let time = |row: i64| {
            if is_dated {
                format!("2026-01-31 12:{row:02}:00")
            } else {
                (row * 60).to_string()
            }
        };
        let rows: String = (0..20)
            .map(|row| format!("{},{},8Gi\n", time(row), (20 - row) << 25))
            .collect();
        let tree = Tree::new().file(
            "/a.csv",
            mangle(
                format!("time,memory.available,memory.available.capacity\n{rows}").as_bytes(),
                &edits,
            ),
        );
        let Ok(series) = CsvSeries::read(&tree.at("/a.csv")) else {
            return Ok(());
        };
        let run = evictcast_history::replay::series(
            "",
            &Overrides::default(),
            None,
            series.samples(),
            |_, _, _| (),
        );
        prop_assert!(
            run.events.is_sorted_by_key(|event| event.at)
                && !text::render(&run, Verbosity::Verbose).contains('\0')
        );
    }

    #[test]
    fn a_time_on_the_command_line(
        edits in edits(),
        text in prop::sample::select(&[
            "02:00",
            "2026-01-31T02:00+01:00",
            "now-7d",
            "1772600000",
        ][..]),
    ) {
        let Ok(when) = String::from_utf8_lossy(&mangle(text.as_bytes(), &edits)).parse::<When>()
        else {
            return Ok(());
        };
        let window = Window::new(
            Some(when),
            Some(when),
            Timestamp::UNIX_EPOCH,
            Timestamp::MAX,
        );
        prop_assert!(window.is_err() || matches!(when, When::Clock(_) | When::Ago(_)));
    }
}

/// Every case reads through this host, so that its reader threads are started once.
static SHARED_HOST: LazyLock<Host> = LazyLock::new(|| Host::new("/".as_ref()));
