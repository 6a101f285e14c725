//! Caps how many series name a pod, and how many of them are new in an hour, however fast pods come
//! and go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use evictcast_report::metrics::pods::PodSeries;

const HOUR: Duration = Duration::from_secs(3600);
/// These two keep what a node costs Prometheus near what its node_exporter does, even in a storm.
const AT_ONCE: usize = 100;
const NEW_PER_HOUR: usize = 400;
/// This many of each hour's new series are reserved for those that alerts use.
const RESERVE: usize = 100;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    name: String,
    labels: Vec<(&'static str, String)>,
}

impl Identity {
    fn of(series: &PodSeries) -> Self {
        Self {
            name: series.name.clone(),
            labels: series.labels.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct SeriesLimiter {
    /// When each series was last exported. One that comes back within the hour is not new.
    seen: BTreeMap<Identity, Duration>,
    admitted: VecDeque<Duration>,
}

impl SeriesLimiter {
    /// Removes the series that are over the limit, and returns how many there were.
    pub(crate) fn apply(&mut self, now: Duration, series: &mut Vec<PodSeries>) -> usize {
        let is_recent = |at: &Duration| now.saturating_sub(*at) < HOUR;
        self.seen.retain(|_, at| is_recent(at));
        self.admitted.retain(is_recent);
        series.sort_by_key(|entry| !entry.is_in_alerts);
        // Two pods with one name would give a duplicate series, and Prometheus would reject the
        // scrape.
        let mut distinct = BTreeSet::new();
        series.retain(|entry| distinct.insert(Identity::of(entry)));

        let wanted = series.len();
        series.truncate(AT_ONCE);
        series.retain(|entry| {
            let identity = Identity::of(entry);
            if !self.seen.contains_key(&identity) {
                let allowed = if entry.is_in_alerts {
                    NEW_PER_HOUR
                } else {
                    NEW_PER_HOUR - RESERVE
                };
                if self.admitted.len() >= allowed {
                    return false;
                }
                self.admitted.push_back(now);
            }
            self.seen.insert(identity, now);
            true
        });
        wanted - series.len()
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::pod_list::ListedPod;
    use evictcast_formats::kube::summary::Summary;
    use evictcast_node::discover::settings::Overrides;
    use evictcast_node::model::node::Node;
    use evictcast_node::pods::top::TopPods;
    use evictcast_report::metrics::pods::pod_series;
    use evictcast_signals::Key;

    use super::*;

    fn series(round: u32) -> Vec<PodSeries> {
        let pod = |n| ListedPod {
            name: format!("{round}-{n}"),
            ..ListedPod::default()
        };
        let pods: Vec<_> = (0..110).map(pod).collect();
        let summary = Summary::default();
        let flags = vec![
            (Key::EvictionHard, "memory.available<1Gi".to_owned()),
            (Key::EnforceNodeAllocatable, "none".to_owned()),
        ];
        let node = Node::undiscovered(
            &Overrides {
                flags,
                ..Overrides::default()
            },
            "",
        );
        pod_series(&TopPods::find(
            &node,
            &pods,
            &summary,
            &Default::default(),
            false,
            |_| {},
        ))
    }

    #[test]
    fn pods_that_are_all_new_in_every_round_stay_within_the_cap_and_steady_ones_cost_nothing() {
        let mut series_limiter = SeriesLimiter::default();
        let mut admitted = Vec::new();
        let mut vital = Vec::new();
        for round in 0..720 {
            let mut wanted = [series(round), series(u32::MAX)].concat();
            let withheld = series_limiter.apply(Duration::from_secs(15) * round, &mut wanted);
            assert_eq!(withheld + wanted.len(), 12);
            assert!(
                series(u32::MAX)
                    .iter()
                    .all(|steady| wanted.contains(steady))
            );
            admitted.push(wanted.len() - 6);
            vital.push(wanted.iter().filter(|entry| entry.is_in_alerts).count());
            assert!(series_limiter.seen.len() <= NEW_PER_HOUR + 6);
        }
        let hourly = admitted.windows(240).map(|hour| hour.iter().sum::<usize>());
        // The six steady series were new in the first hour too.
        assert_eq!(hourly.max(), Some(NEW_PER_HOUR - 6));
        assert_eq!((admitted[100], vital[100]), (1, 2));
    }
}
