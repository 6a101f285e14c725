//! Chooses sizes on the first half of each real trace, and scores them on the second half.
//!
//! usage: cargo bench --bench sizes -- DIR

use std::collections::BTreeMap;
use std::path::PathBuf;

use evictcast_node::advice::sizing::PastUse;
use evictcast_node::deaths::leak::Leak;
use evictcast_testkit::traces::{RealTrace, read_all};

const HOUR: i64 = 3600;
const MEBIBYTE: i64 = 1 << 20;

/// Gives a request and a limit.
type Rule = fn(&PastUse) -> (i64, i64);

const RULES: [(&str, Rule); 3] = [
    ("workloads", |past| {
        (past.ideal_request(), past.ideal_limit())
    }),
    ("peak + 15%, as KRR", |past| {
        (past.peak * 115 / 100, past.peak * 115 / 100)
    }),
    ("the same, with our limit", |past| {
        (past.peak * 115 / 100, past.ideal_limit())
    }),
];

/// In bytes.
struct Halves {
    /// The peak of each hour, as `workloads` gets it from Prometheus.
    first: Vec<(i64, i64)>,
    second: Vec<(i64, i64)>,
}

impl Halves {
    fn of(trace: &RealTrace) -> Self {
        let used = |&(at, left): &(i64, i64)| (at, (trace.capacity - left) * MEBIBYTE);
        let (first, second) = trace.rows.split_at(trace.rows.len() / 2);
        let mut by_hour: BTreeMap<i64, i64> = BTreeMap::new();
        for (at, used) in first.iter().map(used) {
            let peak = by_hour.entry(at / HOUR * HOUR).or_default();
            *peak = used.max(*peak);
        }
        Self {
            first: by_hour.into_iter().collect(),
            second: second.iter().map(used).collect(),
        }
    }

    /// A trace goes on as if nothing had killed it, so times over the limit within an hour are one.
    fn kills(&self, limit: i64) -> usize {
        let over: Vec<i64> = self
            .second
            .iter()
            .filter(|(_, used)| *used > limit)
            .map(|(at, _)| *at)
            .collect();
        over.chunk_by(|earlier, later| later - earlier <= HOUR)
            .count()
    }

    fn share_over(&self, request: i64) -> f64 {
        self.second
            .iter()
            .filter(|(_, used)| *used > request)
            .count() as f64
            / self.second.len() as f64
    }

    /// What is requested and not used, as a share of what is used.
    fn given_up(&self, request: i64) -> f64 {
        let unused: i64 = self
            .second
            .iter()
            .map(|(_, used)| (request - used).max(0))
            .sum();
        unused as f64 / self.second.iter().map(|(_, used)| *used).sum::<i64>() as f64
    }
}

fn score(title: &str, traces: &[&Halves]) {
    if traces.is_empty() {
        return;
    }
    println!("\n{title}: {} traces", traces.len());
    println!("| Rule | Kills | Traces with a kill | Time over the request | Given up |");
    for (name, rule) in RULES {
        let mut kills = Vec::new();
        let mut over = 0.0;
        let mut given_up = 0.0;
        for trace in traces {
            let Some(past) = PastUse::of(&trace.first) else {
                continue;
            };
            let (request, limit) = rule(&past);
            kills.push(trace.kills(limit));
            over += trace.share_over(request);
            given_up += trace.given_up(request);
        }
        let percent = |sum: f64| 100.0 * sum / traces.len() as f64;
        println!(
            "| {name} | {} | {} | {:.1}% | {:.0}% |",
            kills.iter().sum::<usize>(),
            kills.iter().filter(|kills| **kills > 0).count(),
            percent(over),
            percent(given_up)
        );
    }
}

fn main() {
    let Some(directory) = std::env::args().skip(1).find(|it| !it.starts_with('-')) else {
        println!("Name a directory of traces. Without one there is nothing to score.");
        return;
    };
    let mut memory = Vec::new();
    let mut disks = Vec::new();
    for trace in read_all(&PathBuf::from(directory)) {
        let all = if trace.signal.starts_with("memory") {
            &mut memory
        } else {
            &mut disks
        };
        all.push(Halves::of(&trace));
    }
    let is_leak = |trace: &&Halves| {
        Leak::going_on(&trace.first).is_some_and(|leak| {
            leak.is_certain() && leak.is_large() && !leak.has_come_down_before(&trace.first)
        })
    };
    let leaks: Vec<&Halves> = memory.iter().filter(is_leak).collect();
    score("Memory", &Vec::from_iter(&memory));
    score(
        "Those of them that workloads calls a leak, and gives no size",
        &leaks,
    );
    score("Disks", &Vec::from_iter(&disks));
}
