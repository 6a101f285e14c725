//! The agent's parts over a million samples, with pods coming and going.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Observation, Reading, Signal};
use jiff::Timestamp;
use serde_json::json;

use super::log::Log;
use super::monitor::Monitor;
use super::pod_watch::{PodWatch, Round};
use super::sampling::Keepers;
use crate::pods::{list, summary::Summary, traces::Traces};
use crate::report::metrics::Scrape;
use crate::testing::{Tree, node_of};

fn resident_kib() -> u64 {
    procfs::process::Process::myself().unwrap().status().unwrap().rssanon.unwrap()
}

/// Eight pods, of which one is new in each round.
fn answers(round: u32) -> [String; 2] {
    let uids = || (round..round + 8).map(|n| format!("pod-{n}"));
    let pods = uids().map(|uid| json!({"metadata": {"name": uid, "uid": uid}}));
    let used = uids()
        .zip(1..)
        .map(|(uid, n)| json!({"podRef": {"uid": uid}, "memory": {"workingSetBytes": n << 20}}));
    [
        json!({"items": pods.collect::<Vec<_>>()}),
        json!({"node": {}, "pods": used.collect::<Vec<_>>()}),
    ]
    .map(|own| own.to_string())
}

#[test]
#[ignore = "it takes minutes, and needs the process to itself"]
fn memory_stays_flat_over_a_million_samples() {
    let tree = Tree::with_kubelet("");
    let (host, log, keepers) =
        (tree.host(), Log::start(std::io::sink()).unwrap(), Keepers::default());
    let node = Arc::new(node_of(&host));
    let (mut monitor, mut watch) = (
        Monitor::new(Arc::clone(&node), Vec::new(), log.clone()),
        PodWatch::new(keepers.clone(), log),
    );
    let ((mut sample, health), mut resident) = (host.sample(&node.plan), Vec::new());
    for second in 1..=1_000_000_u32 {
        // Memory runs out each hour, so that warnings, thresholds and conditions keep moving.
        let available = i64::from(3599 - second % 3600) << 20;
        sample.set(Signal::Memory, Reading::Known(Observation { available, capacity: 8 << 30 }));
        let (at, now) =
            (Duration::from_secs(second.into()), Timestamp::from_second(second.into()).unwrap());
        let snapshot =
            monitor.observe(at, SystemTime::UNIX_EPOCH + at, (sample.clone(), health.clone()));
        keepers.recent.push(now, &sample);
        if second % 15 == 0 {
            let [pods, summary] = answers(second / 15);
            let round = Round {
                traces: Traces::read(&host, &node),
                pods: list::parse(&pods),
                summary: Summary::parse(&summary),
                now,
            };
            let report = watch.observe(at, &node, round);
            if second % 1500 == 0 {
                let mut scrape = Scrape::of(&snapshot);
                report.add_to(&mut scrape, now);
                assert!(scrape.encode().unwrap().contains("evictcast_pod_series_withheld"));
            }
        }
        resident.extend((second % 100_000 == 0).then(resident_kib));
    }
    println!("KiB of heap and stacks after each 100,000 samples: {resident:?}");
    assert!(resident.iter().all(|later| *later <= resident[0] + 256), "{resident:?}");
}
