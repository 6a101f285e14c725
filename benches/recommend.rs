//! `recommend` beside the kubelet's defaults and three platforms' formulas, on made-up pools.
//!
//! It exits with 1 if the target is missed. docs/measurements.md has the method. `EVICTCAST` names
//! another build.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::collections::BTreeMap;
use std::process::ExitCode;

use evictcast_testkit::run::Outcome;
use evictcast_testkit::tree::Tree;
use fastrand::Rng;
use serde_json::{Value, json};

const POOLS: u64 = 100;
const WEEK: i64 = 7 * 86_400;
const CONTENDERS: [&str; 5] = ["The kubelet's defaults", "EKS", "GKE", "AKS", "`recommend`"];

/// Amounts are in MiB.
struct Pool {
    memory: i64,
    max_pods: i64,
    /// What the daemons always use, and what they add once a day.
    daemons: [i64; 2],
    /// The share of allocatable memory that pods use, in percent. The scheduler fills a node by
    /// that.
    packing: i64,
    burst: i64,
    burst_seconds: i64,
}

impl Pool {
    fn new(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let memory = 1024 * [4, 8, 16, 32, 64][dice.usize(..5)];
        Self {
            memory,
            max_pods: (memory / 280).clamp(17, 110),
            daemons: [
                dice.i64(350..900) + memory * dice.i64(0..30) / 1000,
                dice.i64(50..400),
            ],
            packing: dice.i64(75..97),
            burst: memory * dice.i64(2..14) / 100,
            burst_seconds: dice.i64(15..180),
        }
    }

    /// The reservation and the hard threshold of each contender but the last.
    fn formulas(&self) -> [[i64; 2]; 4] {
        let brackets = [(4096, 25), (4096, 20), (8192, 10), (114_688, 6)]
            .iter()
            .fold((self.memory, 0), |(left, sum), (width, percent)| {
                (
                    (left - width).max(0),
                    sum + left.min(*width) * percent / 100,
                )
            })
            .1;
        [
            [0, 100],
            [255 + 11 * self.max_pods, 100],
            [brackets, 100],
            [(20 * self.max_pods + 50).min(self.memory / 4), 100],
        ]
    }

    /// One week of one node. `week` picks the times and the sizes of the bursts.
    fn scenario(&self, week: u64, config: &Value, allocatable: i64) -> Value {
        let mut dice = Rng::with_seed(week);
        let mut bumps = |base: i64, most: i64, rise: i64, every: i64| {
            let mut curve =
                serde_json::Map::from_iter([("0s".to_owned(), json!(format!("{base}Mi")))]);
            for start in (0..WEEK / every).map(|n| n * every + 600) {
                let start = start + dice.i64(0..every - 2400);
                let top = base + most * dice.i64(50..=100) / 100;
                for (at, mib) in [
                    (start, base),
                    (start + rise, top),
                    (start + rise + 600, top),
                    (start + rise + 660, base),
                ] {
                    curve.insert(format!("{at}s"), json!(format!("{mib}Mi")));
                }
            }
            curve
        };
        let each = allocatable * self.packing / 100 / 4;
        let system = bumps(self.daemons[0], self.daemons[1], 300, 86_400);
        let job = bumps(10, self.burst, self.burst_seconds, 43_200);
        json!({
            "version": 1,
            "duration": "7d",
            "seed": week,
            "node": {"memory": format!("{}Mi", self.memory), "system": {"memory": system}},
            "kubelet": {"version": "1.34", "config": config},
            "pods": [
                {
                    "name": "web",
                    "replicas": 4,
                    "controller": "deployment",
                    "requests": {"memory": format!("{each}Mi")},
                    "use": {"memory": format!("{each}Mi")},
                },
                {
                    "name": "job",
                    "controller": "deployment",
                    "requests": {"memory": "10Mi"},
                    "use": {"memory": job},
                },
            ],
        })
    }
}

fn evictcast(home: &Tree, args: &[&str]) -> Value {
    Outcome::of(
        evictcast_testkit::run::measured()
            .current_dir(home.path())
            .args(args)
            .arg("--output=json"),
    )
    .json()
}

/// The memory signals of a backfill, as a CSV file with a row a minute, as Prometheus would give
/// them.
fn csv(backfill: &str) -> String {
    let mut rows: BTreeMap<i64, [&str; 4]> = BTreeMap::new();
    for line in backfill.lines() {
        let Some(kind) = [
            "evictcast_signal_available_bytes{",
            "evictcast_signal_capacity_bytes{",
        ]
        .iter()
        .position(|name| line.starts_with(name)) else {
            continue;
        };
        let Some(signal) = ["\"memory.", "\"allocatableMemory."]
            .iter()
            .position(|name| line.contains(name))
        else {
            continue;
        };
        let mut words = line.rsplit(' ');
        let time = words.next().unwrap();
        let value = words.next().unwrap();
        rows.entry(time.split('.').next().unwrap().parse().unwrap())
            .or_default()[2 * signal + kind] = value;
    }
    let body: String = rows
        .iter()
        .map(|(time, cells)| format!("{time},{}\n", cells.join(",")))
        .collect();
    format!(
        "time,memory.available,memory.available.capacity,allocatableMemory.available,\
         allocatableMemory.available.capacity\n{body}"
    )
}

/// For each contender: OOM kills, evictions, and MiB given up.
fn score(seed: u64) -> [[i64; 3]; 5] {
    let pool = Pool::new(seed);
    let home = Tree::new();
    let play = |week, config: &Value, given_up: i64, more: &[&str]| {
        std::fs::write(
            home.at("/week.json"),
            pool.scenario(week, config, pool.memory - given_up)
                .to_string(),
        )
        .unwrap();
        let counts =
            evictcast(&home, &[&["simulate", "week.json"], more].concat())["summary"]["counts"]
                .take();
        [
            counts["oom-killed"].as_i64().unwrap_or(0),
            counts["evicted"].as_i64().unwrap_or(0),
            given_up,
        ]
    };
    play(
        2 * seed,
        &json!({}),
        100,
        &["--openmetrics=week.om", "--scrape-interval=1m"],
    );
    std::fs::write(
        home.at("/week.csv"),
        csv(&std::fs::read_to_string(home.at("/week.om")).unwrap()),
    )
    .unwrap();
    let ours = evictcast(&home, &["recommend", "week.csv", "--kubelet-version=1.34"]);
    let theirs = pool.formulas().map(|[reserved, hard]| {
        (
            json!({"kubeReserved": {"memory": format!("{reserved}Mi")}}),
            reserved + hard,
        )
    });
    let mut all = theirs.into_iter().chain([(
        ours["settings"].clone(),
        100 + (ours["cost"]["allocatable_memory"].as_i64().unwrap() >> 20),
    )]);
    [(); 5].map(|()| {
        all.next()
            .map(|(config, given_up)| play(2 * seed + 1, &config, given_up, &[]))
            .unwrap()
    })
}

fn main() -> ExitCode {
    let scores: Vec<_> = (1..=POOLS).map(score).collect();
    let totals: [[i64; 3]; 5] = std::array::from_fn(|contender| {
        std::array::from_fn(|column| scores.iter().map(|pool| pool[contender][column]).sum())
    });
    println!(
        "| Settings | OOM kills | Evictions | Memory given up, for each node |\n|---|---|---|---|"
    );
    for (name, [kills, evictions, given_up]) in CONTENDERS.iter().zip(totals) {
        println!(
            "| {name} | {kills} | {evictions} | {} MiB |",
            given_up / POOLS.cast_signed()
        );
    }
    let safest = totals[..4].iter().min().unwrap();
    let ours = totals[4];
    let is_met = ours[0] <= safest[0] && ours[1] <= safest[1] && ours[2] < safest[2];
    println!(
        "\nNo more kills and evictions than the safest, for less memory: {}",
        if is_met { "met" } else { "MISSED" }
    );
    ExitCode::from(u8::from(!is_met))
}
