//! Chooses the pods that get series: the next victims, the fastest growing, and those near a limit.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_signals::{Layout, PodRules, Signal};

use super::Scrape;
use super::pods::{LIMITS, PodSeries, near_limit, victims};
use crate::discover::Node;
use crate::pods::growth::{self, Fastest};
use crate::pods::leaders::Leaders;
use crate::pods::list::Listed;
use crate::pods::order::Order;
use crate::pods::summary::Summary;
use crate::pods::{active, near_limits};

/// Growth is measured over one to two of these. Volumes are measured every minute or two.
pub const GROWTH_STEP: Duration = Duration::from_secs(150);

pub struct Spotlight {
    /// What a recording keeps.
    pub leaders: Leaders,
    pub series: Vec<PodSeries>,
    near_limits: usize,
}

impl Spotlight {
    /// A recording ranks for every signal, since a replay may give any a threshold.
    pub fn find(
        node: &Node,
        pods: &[Listed],
        summary: &Summary,
        earlier: Option<&Summary>,
        is_recorded: bool,
    ) -> Self {
        let layout = node.layout().or(summary.layout);
        let rules = PodRules::new(node.policy(), layout.unwrap_or(Layout::Single));
        let pods = active(pods, summary);
        let near = near_limits(&rules, &pods);
        let mut series: Vec<_> = near.iter().take(LIMITS).map(near_limit).collect();
        let guarded: BTreeSet<Signal> =
            node.policy().thresholds(layout).iter().map(|own| own.signal()).collect();
        let mut leaders = Leaders::default();
        for &signal in Signal::ALL.iter().filter(|own| is_recorded || guarded.contains(own)) {
            let fastest = match growth::fastest(&rules, signal, &pods, summary, earlier) {
                Fastest::Recent(growth) => growth,
                Fastest::SinceStart(_) | Fastest::Unknown => None,
            };
            let rows = Order { rules, signal, shortfall: None }.rows(&pods);
            leaders.add(signal, &pods, &rows, fastest);
            if guarded.contains(&signal) {
                series.extend(victims(signal, &pods, &rows, fastest));
            }
        }
        Self { leaders, series, near_limits: near.len() }
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        self.series.iter().for_each(|series| series.add_to(scrape));
        let help = "Storage limits of pods that are 80% used or more.";
        scrape.add("pods_near_storage_limit", help, &[], self.near_limits as f64);
    }
}
