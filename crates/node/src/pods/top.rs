//! The pods worth naming in metrics and recordings: next victims, fastest growers, those near a
//! limit.

use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::storage::pods::{PodGrowth, RankedPod, RecordedPods, RecordedRanking};
use evictcast_signals::{Layout, PodRules, Signal};

use super::growth::{self, Counting, Fastest, Growth, GrowthBaseline};
use super::limits::{OwnLimit, notable};
use super::order::{Order, Row};
use super::{ActivePod, active, own_limits};
use crate::model::node::Node;
use crate::pods::order::candidates;

/// How many victims are named for each signal.
const VICTIMS: usize = 3;

pub struct TopPods<'a> {
    pub rules: PodRules,
    pub pods: Vec<ActivePod<'a>>,
    pub by_signal: Vec<SignalTop>,
    pub near_limits: Vec<OwnLimit<'a>>,
    /// How many of the pods could be evicted.
    evictable: usize,
}

pub struct SignalTop {
    pub signal: Signal,
    pub has_threshold: bool,
    /// The first few in the order of eviction.
    pub victims: Vec<Row>,
    pub fastest: Option<Growth>,
}

impl<'a> TopPods<'a> {
    /// A recording needs `all_signals`, because a replay may give any signal a threshold.
    /// `refine` may add to what the summary says of the pods' own limits.
    pub fn find(
        node: &Node,
        pods: &'a [ListedPod],
        summary: &'a Summary,
        baseline: &GrowthBaseline,
        all_signals: bool,
        refine: impl FnOnce(&mut [OwnLimit]),
    ) -> Self {
        let layout = node.layout.or(summary.layout);
        let rules = PodRules::new(node.policy(), layout.unwrap_or(Layout::Single));
        let mut pods = active(pods, summary);
        pods.retain(|pod| pod.stats.is_some() || !pod.listed.awaits_admission());
        let thresholds = node.policy().thresholds(layout);
        let mut by_signal = Vec::new();
        let mut evictable = 0;
        for &signal in Signal::ALL {
            let has_threshold = thresholds
                .iter()
                .any(|threshold| threshold.signal() == signal);
            // A disk that no threshold guards can page too, and has a pod that fills it.
            if !has_threshold && !all_signals && signal.filesystem().is_none() {
                continue;
            }
            let fastest = match growth::fastest(
                &rules,
                signal,
                &pods,
                summary,
                baseline.get(),
                Counting::Any,
            ) {
                Fastest::Recent(growth) => growth,
                Fastest::Unexplained(_) | Fastest::SinceStart(_) | Fastest::Unknown => None,
            };
            let mut victims = Order {
                rules,
                signal,
                shortfall: None,
            }
            .rows(&candidates(&pods));
            victims.retain(|row| row.place.is_some());
            evictable = victims.len();
            victims.truncate(VICTIMS);
            by_signal.push(SignalTop {
                signal,
                has_threshold,
                victims,
                fastest,
            });
        }
        let mut limits = own_limits(&rules, &pods, summary.at);
        refine(&mut limits);
        Self {
            rules,
            near_limits: notable(limits),
            pods,
            by_signal,
            evictable,
        }
    }

    pub fn to_recorded(&self) -> RecordedPods {
        let ranked = |Row { ranked, .. }: &Row| {
            let listed = self.pods[ranked.index].listed;
            let usage = ranked.usage;
            let request = ranked.request;
            RankedPod {
                pod: listed.id(),
                usage,
                request,
                priority: listed.pod.priority,
            }
        };
        let mut rankings: Vec<RecordedRanking> = Vec::new();
        for top in &self.by_signal {
            let signal = top.signal;
            let first: Vec<_> = top.victims.iter().map(ranked).collect();
            let growing = top.fastest.map(
                |Growth {
                     index,
                     amount,
                     seconds,
                 }| PodGrowth {
                    pod: self.pods[index].listed.id(),
                    amount,
                    seconds,
                },
            );
            match rankings
                .iter_mut()
                .find(|old| old.first == first && old.growing == growing)
            {
                Some(same) => same.signals.push(signal),
                None => rankings.push(RecordedRanking {
                    signals: vec![signal],
                    first,
                    growing,
                }),
            }
        }
        RecordedPods {
            candidates: self.evictable,
            rankings,
            ..RecordedPods::default()
        }
    }
}
