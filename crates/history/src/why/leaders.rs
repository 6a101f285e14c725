//! A scene made from the few pods that the agent names in each round: the first in line, and the
//! one that grows fastest. It is all that its metrics and its older recordings have.

use std::collections::BTreeMap;

use evictcast_signals::Resource;

use evictcast_formats::storage::death::Curve;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::Scene;
use evictcast_formats::storage::death::ScenePod;
use evictcast_node::pods::blame::SKEW;
use evictcast_node::pods::blame::{self};

/// The agent measures growth over at least this many seconds.
pub const SHORTEST_WINDOW: f64 = 150.0;

/// The fastest pod of one round, as NAMESPACE/POD.
pub struct Rate {
    pub pod: String,
    pub at: i64,
    pub per_second: f64,
    /// The time that the rate is of.
    pub seconds: f64,
}

pub fn named(pod: &str) -> ScenePod {
    let (namespace, name) = pod.split_once('/').unwrap_or(("", pod));
    ScenePod { namespace: namespace.to_owned(), name: name.to_owned(), ..ScenePod::default() }
}

/// `rates` are in time order. A pod's growth is the most that they prove, so it may be understated.
#[expect(clippy::cast_possible_truncation, reason = "the rates came from whole numbers")]
pub fn scene(
    death: &Death,
    resource: Resource,
    available: Curve,
    mut pods: Vec<ScenePod>,
    rates: &[Rate],
) -> Scene {
    let mut scene = blame::scene(death, resource, available, Vec::new(), false);
    let mut grown: BTreeMap<&str, [f64; 2]> = BTreeMap::new();
    if let Some(fall) = scene.fall {
        let mut last = fall.since;
        for rate in rates.iter().filter(|rate| (fall.since..=fall.until + SKEW).contains(&rate.at))
        {
            let [added_up, largest] = grown.entry(&rate.pod).or_default();
            *added_up += rate.per_second
                * (rate.at - std::mem::replace(&mut last, rate.at)).min(3 * SKEW) as f64;
            // What it gained before the node's last high was no part of the fall.
            let is_within =
                (rate.at - fall.since) as f64 >= rate.seconds / 2.0 || rate.at >= fall.until - SKEW;
            *largest = largest.max(if is_within {
                (rate.per_second * rate.seconds).min(fall.amount as f64)
            } else {
                0.0
            });
        }
    }
    for (name, [added_up, largest]) in grown {
        let pod = match pods.iter().position(|pod| pod.to_string() == name) {
            Some(index) => &mut pods[index],
            None => pods.push_mut(named(name)),
        };
        pod.growth = Some(added_up.max(largest) as i64);
    }
    scene.pods = pods;
    scene
}
