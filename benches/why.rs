//! `why -A` on a week of 300 nodes and 500 deaths, against fetching the same queries and no more.
//!
//! It needs `prometheus` and `promtool`, and exits with 1 if the target is missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::process::ExitCode;
use std::time::Instant;

use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::run::{Outcome, measured};
use evictcast_testkit::stack::{StackNode, during};
use evictcast_testkit::tap::Tap;

const NODES: i64 = 300;
const WEEK: i64 = 7 * 24 * 60;
/// Of each three nodes, one evicts this many pods, one has an OOM kill, and one is calm.
const VICTIMS: i64 = 4;
const STEADY_PODS: i64 = 20;
/// As many as `why` uses.
const THREADS: usize = 4;
const ROUNDS: usize = 3;

/// Only the hours around its deaths are stored. More would slow only the server.
fn add_node(data: &mut Backfill, number: i64) {
    let died = 100 + number * (WEEK - 200) / NODES;
    let minutes = died - 90..=died + 20;
    let node = StackNode::new(&format!("web-{number}"), minutes.clone());
    let evicts = number % 3 == 0;
    let job_use = |minute: i64| {
        (evicts && minute <= died + 10).then_some((minute - died + 30).clamp(0, 30) * 245)
    };
    node.add(data, &|minute| Some(9000 + job_use(minute).unwrap_or(0)));

    for index in 0..STEADY_PODS {
        let owner = format!("app{}-7d9f5c6b8d", (number + index) % 40);
        let pod = format!("{owner}-{number:03}{index:02}");
        let is_evicted = evicts && index < VICTIMS;
        let used = |minute| (!is_evicted || minute <= died).then_some(400 + minute % 7);
        node.add_pod(data, &pod, ["ReplicaSet", &owner], minutes.clone(), &used);
        node.size_pod(data, &pod, "requests", minutes.clone(), 256);
        node.size_pod(data, &pod, "limits", minutes.clone(), 512);
        if is_evicted {
            node.evict(data, &pod, died + 1);
        } else if number % 3 == 1 && index == 0 {
            node.oom_kill(data, &pod, minutes.clone(), &[died]);
        }
    }
    if evicts {
        let job = format!("export{}-{}", number % 5, 29_453_880 + died);
        node.add_pod(
            data,
            &format!("{job}-x7k2p"),
            ["Job", &job],
            died - 30..=died + 10,
            &job_use,
        );
        let signal = format!(r#"{},eviction_signal="memory.available""#, node.on());
        data.curve("kubelet_evictions", &signal, minutes, |minute| {
            Some(i64::from(minute > died) * VICTIMS)
        });
    }
}

/// The seconds that it took.
fn why(server: &str) -> f64 {
    let [since, until] = during(0..=WEEK);
    let prometheus = format!("--prometheus=http://{server}");
    let began = Instant::now();
    let outcome =
        Outcome::of(measured().args(["why", "-A", &prometheus, &since, &until, "--output=json"]));
    let seconds = began.elapsed().as_secs_f64();

    let answer = outcome.json();
    let summary = &answer["summary"];
    assert_eq!(summary["lost"], 500, "{summary:#}");
    assert_eq!(summary["lost_before"], 0, "{summary:#}");
    let deaths = answer["deaths"].as_array().unwrap();
    assert!(deaths.iter().all(|death| !death["culprit"].is_null()));
    seconds
}

fn main() -> ExitCode {
    let mut data = Backfill::default();
    for number in 0..NODES {
        add_node(&mut data, number);
    }
    // This one shows that the server was scraping, in the week before too.
    let steady = StackNode::new("system", -WEEK - 10..=WEEK);
    steady.add(&mut data, &|_| Some(1000));
    steady.add_pod(&mut data, "dns", ["", ""], steady.minutes.clone(), &|_| {
        Some(50)
    });
    let Some(prometheus) = data.prometheus("prometheus") else {
        return ExitCode::FAILURE;
    };
    drop(data);
    let server = prometheus.url.trim_start_matches("http://");

    let tap = Tap::start(server);
    why(&tap.address);
    let mut alone = 0.0;
    let mut whole = 0.0;
    for round in 1..=ROUNDS {
        let fetched = tap.fetch_again(THREADS);
        let seconds = why(server);
        println!(
            "round {round}: {} requests and {} MiB alone {:.1} s, why {seconds:.1} s",
            tap.count(),
            fetched.bytes >> 20,
            fetched.seconds
        );
        alone += fetched.seconds;
        whole += seconds;
    }
    let ratio = whole / alone;
    println!("why takes {ratio:.2} times as long as its queries alone (target: at most 1.5)");
    if ratio <= 1.5 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
