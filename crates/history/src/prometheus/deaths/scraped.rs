//! The times in which a server scraped something that would have shown a death.

use std::collections::BTreeMap;

use evictcast_formats::base::window::{Window, Windows};
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, Labels};
use jiff::Timestamp;

use super::{DeathSearch, FINE_STEP, MOST_STEPS, label};
use crate::prometheus::columns::FRESH;
use crate::prometheus::pods::curve;

/// For how many gaps the exact end is looked up. Each is a query.
const MOST_REFINED: usize = 20;

#[derive(Default)]
pub(crate) struct ScrapedTimes {
    /// By the label `cluster`, the first and the last Unix second of each unbroken stretch.
    by_cluster: BTreeMap<String, Vec<(i64, i64)>>,

    /// The Unix second at which the search begins.
    since: i64,
}

impl ScrapedTimes {
    /// The times that every cluster has.
    pub(crate) fn of_all_clusters(&self) -> Windows {
        let time = |second| Timestamp::from_second(second).unwrap_or_default();
        let windows = |stretches: &Vec<(i64, i64)>| {
            let window = |&(first, last): &(i64, i64)| Window {
                since: time(first - FINE_STEP),
                until: time(last),
            };
            stretches.iter().map(window).collect::<Windows>()
        };
        let clusters = self.by_cluster.values().map(windows);
        clusters
            .reduce(|all, more| all.intersection(&more))
            .unwrap_or_default()
    }

    /// Whether the cluster of a series was being scraped one step of a query before this Unix
    /// second.
    pub(super) fn is_watching_before(&self, labels: &Labels, second: i64, step: i64) -> bool {
        let stretches = self.by_cluster.get(label(labels, "cluster"));
        stretches.is_none_or(|stretches| {
            let starts_then = |&(first, _): &(i64, i64)| {
                first > self.since && (first - FINE_STEP..=first + step).contains(&second)
            };
            !stretches.iter().any(starts_then)
        })
    }

    /// The time of a death that was first seen at this second. If scrapes had just begun again, it
    /// may have come at any time before, and so has none.
    pub(super) fn dated(&self, labels: &Labels, second: i64) -> Option<i64> {
        self.is_watching_before(labels, second, FINE_STEP)
            .then_some(second)
    }
}

impl DeathSearch<'_> {
    pub(crate) fn kube_state_metrics_scraped(&self) -> Result<ScrapedTimes, QueryError> {
        // Nodes are far fewer than pods, and one is there for as long as its cluster.
        let of_nodes = self.scraped(&format!(r#"kube_node_info{{node!=""{}}}"#, self.narrowing))?;
        if !of_nodes.by_cluster.is_empty() {
            return Ok(of_nodes);
        }
        // A kube-state-metrics that watches only some namespaces has no nodes.
        self.scraped(&format!("kube_pod_info{{{}{}}}", self.pods, self.on_node))
    }

    /// An agent has this series only while it watches its node's pods.
    pub(crate) fn agents_scraped(&self) -> Result<ScrapedTimes, QueryError> {
        self.scraped(&format!(
            r#"evictcast_deaths_total{{cause="other"{}{}}}"#,
            self.on_node, self.narrowing
        ))
    }

    fn scraped(&self, selector: &str) -> Result<ScrapedTimes, QueryError> {
        let step = (self.seconds() / MOST_STEPS).max(FINE_STEP);
        let mut scraped = ScrapedTimes {
            since: self.since,
            ..ScrapedTimes::default()
        };
        let grid = Grid::between(self.since, self.until + step - 1, step);
        let mut refined = 0;
        for (cluster, seconds) in self.steps_with(selector, grid)? {
            let mut stretches = Vec::new();
            for unbroken in seconds.chunk_by(|before, after| after - before <= step) {
                let mut first = unbroken[0];
                if first > self.since && step > FINE_STEP && refined < MOST_REFINED {
                    refined += 1;
                    let fine = self.steps_with(
                        selector,
                        Grid::between(first - step + FINE_STEP, first, FINE_STEP),
                    )?;
                    first = fine
                        .get(&cluster)
                        .and_then(|seconds| seconds.first())
                        .map_or(first, |second| *second);
                }
                stretches.push((first, unbroken[unbroken.len() - 1]));
            }
            scraped.by_cluster.insert(cluster, stretches);
        }
        Ok(scraped)
    }

    /// By cluster, the steps at which any such series had lately been scraped, in order.
    fn steps_with(
        &self,
        selector: &str,
        grid: Grid,
    ) -> Result<BTreeMap<String, Vec<i64>>, QueryError> {
        let range = grid.step.max(FRESH);
        let query = format!("count by (cluster) (last_over_time({selector}[{range}s]))");
        let mut steps: BTreeMap<String, Vec<i64>> = BTreeMap::new();
        for series in self.session.range(&query, grid)? {
            let of_cluster = steps.entry(series.label("cluster").to_owned()).or_default();
            of_cluster.extend(curve(&series).into_iter().map(|(at, _)| at));
            of_cluster.sort_unstable();
        }
        Ok(steps)
    }
}
