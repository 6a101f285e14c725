//! `replay --prometheus` on 500 nodes for a week, against fetching the same queries and no more.
//!
//! It needs `prometheus` and `promtool`, and exits with 1 if a target is missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::fs::File;
use std::io::{self, BufWriter, Write};

use std::process::{Command, ExitCode, Stdio};

use std::time::{Duration, Instant};

use evictcast_testkit::run::{Outcome, Served, eventually, program};
use evictcast_testkit::tap::{Fetched, Tap};
use evictcast_testkit::tree::Tree;

const NODES: i64 = 500;
/// The start of one of Prometheus's largest blocks, so that the backfill is read only once.
const START: i64 = 1_767_225_600 / BLOCK * BLOCK;
const BLOCK: i64 = 486 * 3600;
const WEEK: i64 = 7 * 86_400;
/// Samples are stored this far apart, and queried each minute. Denser data would slow only the
/// server.
const STORED: usize = 240;
const CONCURRENCY: usize = 4;
const ROUNDS: usize = 2;
const PROPOSAL: &str =
    "--eviction-hard=memory.available<2Gi,nodefs.available<15%,imagefs.available<15%";

/// Seven signals of each node. One node in ten runs short of memory each day.
fn backfill(out: &mut impl Write) -> io::Result<()> {
    let signals: [(_, _, i64); 7] = [
        ("memory.available", "bytes", 64 << 30),
        ("allocatableMemory.available", "bytes", 62 << 30),
        ("nodefs.available", "bytes", 100 << 30),
        ("nodefs.inodesFree", "inodes", 6_553_600),
        ("imagefs.available", "bytes", 500 << 30),
        ("imagefs.inodesFree", "inodes", 32_768_000),
        ("pid.available", "pids", 4_194_304),
    ];
    for (node, (signal, unit, capacity)) in
        (0..NODES).flat_map(|node| signals.map(|signal| (node, signal)))
    {
        let labels = format!("node=\"node-{node:03}\",signal=\"{signal}\"");
        for second in (0..=WEEK).step_by(STORED) {
            let noise = (second + node).wrapping_mul(2_654_435_761) % (capacity / 100);
            let share = if node % 10 == 0 && signal == "memory.available" {
                (second + node * 977) % 86_400
            } else {
                43_200
            };
            let available = capacity / 86_400 * (86_400 - share) + noise;
            let time = START + second;
            writeln!(
                out,
                "evictcast_signal_available_{unit}{{{labels}}} {available} {time}"
            )?;
            writeln!(
                out,
                "evictcast_signal_capacity_{unit}{{{labels}}} {capacity} {time}"
            )?;
        }
        writeln!(
            out,
            "evictcast_threshold_{unit}{{{labels},kind=\"hard\"}} {} {}",
            capacity / 100,
            START + WEEK
        )?;
    }
    writeln!(out, "# EOF")
}

/// The seconds that it took, and its peak memory in KiB.
fn replay(server: &str, nodes: &str, home: &Tree) -> (f64, u64) {
    let began = Instant::now();
    let mut child = evictcast_testkit::run::measured()
        .args([
            "replay",
            PROPOSAL,
            "--output=json",
            &format!("--prometheus=http://{server}"),
            &format!("--match=node=~'{nodes}'"),
        ])
        .args([
            format!("--since={START}"),
            format!("--until={}", START + WEEK),
            format!("--concurrency={CONCURRENCY}"),
        ])
        .stdout(File::create(home.at("/report")).unwrap())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        peak =
            peak.max(evictcast_testkit::run::status_kib(child.id(), "VmHWM").unwrap_or_default());
        std::thread::sleep(Duration::from_millis(20));
    }
    let seconds = began.elapsed().as_secs_f64();
    let report = evictcast_testkit::tree::read_json(home.at("/report"));
    let nodes = report["nodes"].as_array().unwrap();
    assert!(
        nodes
            .iter()
            .all(|node| node["gaps"] == 0 && node["settings_assumed"] == false)
    );
    assert_eq!(
        nodes
            .iter()
            .filter(|node| node["proposed"]["episodes"] != 0)
            .count()
            * 10,
        nodes.len()
    );
    (seconds, peak)
}

fn main() -> ExitCode {
    let Some(binary) = program("prometheus") else {
        return ExitCode::FAILURE;
    };
    let Some(promtool) = program("promtool") else {
        return ExitCode::FAILURE;
    };
    let home = Tree::new().file("/prometheus.yml", "");
    backfill(&mut BufWriter::new(
        File::create(home.at("/backfill")).unwrap(),
    ))
    .unwrap();
    let arguments = [
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=486h",
        "backfill",
        "data",
    ];
    assert_eq!(
        Outcome::of(
            Command::new(promtool)
                .current_dir(home.path())
                .args(arguments)
        )
        .code,
        0
    );
    let home = home.remove("/backfill");
    let prometheus = Served::prometheus(&binary, &home, &[]);
    eventually("Prometheus to be ready", || {
        (prometheus.get("/-/ready").0 == 200).then_some(())
    });
    let server = prometheus.address.as_str();

    let tap = Tap::start(server);
    replay(&tap.address, ".*", &home);
    let mut alone = 0.0;
    let mut whole = 0.0;
    let mut peak = 0;
    for round in 1..=ROUNDS {
        let Fetched {
            seconds: fetching,
            bytes,
        } = tap.fetch_again(CONCURRENCY);
        let (seconds, memory) = replay(server, ".*", &home);
        println!(
            "round {round}: {} requests and {} MiB alone {fetching:.1} s, replay {seconds:.1} s",
            tap.count(),
            bytes >> 20
        );
        alone += fetching;
        whole += seconds;
        peak = peak.max(memory);
    }
    let (_, tenth) = replay(server, "node-0[0-4].", &home);
    let time = whole / alone;
    let memory = peak as f64 / tenth as f64;
    let began = Instant::now();
    let period = [
        format!("--since={START}"),
        format!("--until={}", START + WEEK),
        format!("--prometheus=http://{server}"),
    ];
    assert_eq!(
        Outcome::of(
            evictcast_testkit::run::measured()
                .arg("recommend")
                .args(period)
        )
        .code,
        0
    );
    let advising = began.elapsed().as_secs_f64() / (whole / ROUNDS as f64);
    println!("recommend takes {advising:.2} times as long as replay (target: at most 2)");
    println!("replay takes {time:.2} times as long as its queries alone (target: at most 1.5)");
    println!(
        "{NODES} nodes peak at {} MiB, {memory:.2} times a tenth of them (target: at most 1.5)",
        peak >> 10
    );
    if time <= 1.5 && memory <= 1.5 && advising <= 2.0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
