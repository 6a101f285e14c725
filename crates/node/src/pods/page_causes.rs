//! Follows the cause of each signal that pages or soon may, for the agent and the simulator.
//!
//! It blames as a death does, by each pod's part in the whole fall. A rate over the last seconds
//! would name whichever saw-tooth happened to be rising.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source, Victim};
use evictcast_formats::storage::death::UsageBeforeDeath;
use evictcast_signals::{Assessment, PodRules, Sample, Signal};

use super::ActivePod;
use super::order::{Order, Shortfall, candidates};
use crate::deaths::culprit::{Blame, blame};

/// A cause is looked for this far ahead, so that it is known when the page goes up.
const LOOK_AHEAD: Duration = Duration::from_hours(1);

/// A signal that pages, or soon may.
#[derive(Clone, Copy)]
pub struct Trouble {
    signal: Signal,
    is_paging: bool,
    /// A page that is only held has outlasted its fall.
    is_held: bool,
    /// What is left above the threshold, or of a disk that has none.
    headroom: i64,
    shortfall: Option<Shortfall>,
}

impl Trouble {
    pub fn all(sample: &Sample, assessment: &Assessment) -> Vec<Self> {
        let mut troubles = Vec::new();
        for outlook in &assessment.outlooks {
            let is_near = outlook.forecast.is_some_and(|it| it.expected < LOOK_AHEAD);
            let is_paging = outlook.is_imminent == Some(true);
            if is_near || is_paging {
                troubles.push(Self {
                    signal: outlook.signal,
                    is_paging,
                    is_held: !is_near,
                    headroom: outlook.reason.map_or(0, |reason| reason.headroom),
                    shortfall: Shortfall::of(outlook.signal, sample, assessment),
                });
            }
        }
        troubles
    }
}

#[derive(Clone, Default)]
pub struct PageCauses(BTreeMap<Signal, PageCause>);

impl PageCauses {
    pub fn get(&self, signal: Signal) -> Option<&PageCause> {
        self.0.get(&signal)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Signal, &PageCause)> {
        self.0.iter().map(|(signal, cause)| (*signal, cause))
    }

    /// Forgets the signals that are well again.
    pub fn keep_only(&mut self, troubles: &[Trouble]) {
        self.0
            .retain(|signal, _| troubles.iter().any(|it| it.signal == *signal));
    }

    /// Takes one round. `usage_of` gives a signal's fall up to now, with each pod's part in it.
    pub fn update(
        &mut self,
        troubles: &[Trouble],
        rules: PodRules,
        pods: &[ActivePod],
        usage_of: impl Fn(Signal) -> UsageBeforeDeath,
        mut cover_of: impl FnMut(&ListedPod) -> BudgetCover,
    ) {
        self.keep_only(troubles);
        for trouble in troubles {
            let signal = trouble.signal;
            let found = cause_in(&usage_of(signal), signal);
            let mut cause = match self.0.remove(&signal) {
                _ if !trouble.is_paging => found,
                Some(old) if old.source != Source::Unknown => weightier(old, found),
                // A fall that is small beside what is left did not raise the page.
                _ if found.fall < trouble.headroom / 2 => PageCause {
                    source: Source::Unknown,
                    ..found
                },
                _ => found,
            };
            if let Source::Workload(culprit) = &mut cause.source {
                let victim = |pod: &ListedPod| Victim {
                    pod: pod.id(),
                    budget: cover_of(pod),
                };
                culprit.evicted_first = evicted_first(culprit, trouble, rules, pods)
                    .map(|pods| pods.into_iter().map(victim).collect());
            }
            self.0.insert(signal, cause);
        }
    }

    /// For a round in which the kubelet gave no figures. The order of eviction goes out of date,
    /// and the culprit does not.
    pub fn forget_victims(&mut self) {
        for cause in self.0.values_mut() {
            if let Source::Workload(culprit) = &mut cause.source {
                culprit.evicted_first = None;
            }
        }
    }
}

fn cause_in(usage: &UsageBeforeDeath, signal: Signal) -> PageCause {
    let source = match blame(usage, Some(signal)) {
        Blame::Workload { pod, growth, .. } => Source::Workload(GrowingWorkload {
            pod: pod.id.clone(),
            pod_growth: pod.growth.unwrap_or(growth),
            owner: pod.owner.clone(),
            growth,
            evicted_first: None,
        }),
        Blame::OutsidePods(growth) => Source::OutsidePods { growth },
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => Source::Unknown,
    };
    PageCause {
        fall: usage.fall.map_or(0, |fall| fall.amount),
        seconds: usage.fall.map_or(0, |fall| fall.until.abs_diff(fall.since)),
        source,
    }
}

/// A page outlasts its fall, and the small falls that come after are not its cause.
fn weightier(old: PageCause, found: PageCause) -> PageCause {
    let pod = |cause: &PageCause| cause.workload().map(|culprit| culprit.pod.clone());
    let is_new_culprit = found.source != Source::Unknown && pod(&found) != pod(&old);
    if found.fall >= old.fall || (is_new_culprit && found.fall >= old.fall / 2) {
        found
    } else {
        old
    }
}

fn evicted_first<'a>(
    culprit: &GrowingWorkload,
    trouble: &Trouble,
    rules: PodRules,
    pods: &[ActivePod<'a>],
) -> Option<Vec<&'a ListedPod>> {
    if trouble.is_held {
        return None;
    }
    let grower = pods
        .iter()
        .position(|pod| pod.listed.id() == culprit.pod && pod.usage.is_some())?;
    let order = Order {
        rules,
        signal: trouble.signal,
        shortfall: Some(trouble.shortfall?),
    };
    let workload = culprit.workload();
    let victims = order.victims_of_growth(&candidates(pods), grower);
    let others = victims
        .into_iter()
        .map(|index| pods[index].listed)
        .take_while(|pod| pod.workload().or_its_cron_job() != workload);
    Some(others.collect())
}
