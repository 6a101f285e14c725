//! The agent's parts over a million samples, with pods coming and going.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_formats::base::log::Log;
use evictcast_formats::kube::pod_list;
use evictcast_formats::kube::summary::Summary;
use evictcast_node::discover::pod_leftovers::PodLeftovers;
use evictcast_node::host::sampler::Measurement;
use evictcast_node::testing::{HostTree, node_of};
use evictcast_report::metrics::Scrape;
use evictcast_signals::{Observation, Reading, Signal};
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::json;

use crate::death_detector::DeathDetector;
use crate::observer::Observer;
use crate::pods::observer::{PodObserver, Round};
use crate::pods::store::Listing;
use crate::recent::RecentSamples;

fn resident_kib() -> u64 {
    procfs::process::Process::myself()
        .unwrap()
        .status()
        .unwrap()
        .rssanon
        .unwrap()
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
    .map(|body| body.to_string())
}

#[test]
#[ignore = "it takes minutes, and needs the process to itself"]
fn memory_stays_flat_over_a_million_samples() {
    let tree = Tree::with_kubelet("");
    let host = tree.host();
    let log = Log::start(std::io::sink()).unwrap();
    let recent = RecentSamples::default();
    let node = Arc::new(node_of(&host));
    let mut observer = Observer::new(Arc::clone(&node), Vec::new(), log.clone());
    let mut pods_observer = PodObserver::new(
        recent.clone(),
        None,
        DeathDetector::new(
            Default::default(),
            recent.clone(),
            std::sync::mpsc::channel().0,
            log.clone(),
        ),
        crate::pods::budgets::Budgets::new(None, log.clone()),
        log,
    );
    let Measurement { mut sample, health } = node.measure(&host);
    let mut resident = Vec::new();
    for second in 1..=1_000_000_u32 {
        // Memory runs out each hour, so that warnings, thresholds and conditions keep moving.
        let available = i64::from(3599 - second % 3600) << 20;
        sample.set(
            Signal::Memory,
            Reading::Known(Observation {
                available,
                capacity: 8 << 30,
            }),
        );
        let at = Duration::from_secs(second.into());
        let now = Timestamp::from_second(second.into()).unwrap();
        let snapshot = observer.observe(
            at,
            SystemTime::UNIX_EPOCH + at,
            Measurement {
                sample: sample.clone(),
                health: health.clone(),
            },
        );
        recent.push(now, &sample);
        if second % 15 == 0 {
            let [pods, summary] = answers(second / 15);
            let round = Round::new(
                PodLeftovers::read(&host, &node),
                Ok(Listing::of_kubelet(pod_list::parse(&pods).unwrap().into())),
                Ok(Summary::parse(&summary).unwrap()),
                now,
            );
            let report = pods_observer.observe(at, &node, round, || Ok(Default::default()));
            if second % 1500 == 0 {
                let mut scrape = Scrape::of(&snapshot);
                report.add_to(&mut scrape, now);
                assert!(
                    scrape
                        .encode()
                        .unwrap()
                        .contains("evictcast_pod_series_withheld")
                );
            }
        }
        if second % 100_000 == 0 {
            resident.push(resident_kib());
        }
    }
    println!("KiB of heap and stacks after each 100,000 samples: {resident:?}");
    assert!(
        resident.iter().all(|later| *later <= resident[0] + 256),
        "{resident:?}"
    );
}
