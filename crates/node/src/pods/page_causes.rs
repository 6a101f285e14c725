//! Keeps the cause of each signal that pages or soon may, for the agent and the simulator.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source, Victim};
use evictcast_signals::{Assessment, Filesystem, Outlook, PodRules, Sample, Signal};

use super::ActivePod;
use super::live_blame::{Curves, FoundCause, cause_of, successor_of};
use super::order::{Order, Shortfall, candidates};

/// A cause is looked for this far ahead, so that it is known when the page goes up.
const LOOK_AHEAD: Duration = Duration::from_hours(1);

/// A signal that pages, or soon may.
#[derive(Clone, Copy)]
pub struct SignalAtRisk {
    outlook: Outlook,
    shortfall: Option<Shortfall>,
}

impl SignalAtRisk {
    pub fn all(sample: &Sample, assessment: &Assessment) -> Vec<Self> {
        let mut all = Vec::new();
        for &outlook in &assessment.outlooks {
            let at_risk = Self {
                outlook,
                shortfall: Shortfall::of(outlook.signal, sample, assessment),
            };
            let is_a_copy = outlook.signal.filesystem() == Some(Filesystem::Containerfs);
            if at_risk.is_paging() || (at_risk.is_near() && !is_a_copy) {
                all.push(at_risk);
            }
        }
        all
    }

    fn is_paging(&self) -> bool {
        self.outlook.is_imminent == Some(true)
    }

    fn is_near(&self) -> bool {
        self.outlook
            .forecast
            .is_some_and(|it| it.expected < LOOK_AHEAD)
    }

    /// A fall that is small beside what is left is no reason for a page.
    fn is_endangered_by(&self, cause: &PageCause) -> bool {
        let headroom = self.outlook.reason.map_or(0, |reason| reason.headroom);
        cause.fall > 0 && cause.fall >= headroom / 2
    }

    /// A page outlasts its fall. It keeps its culprit through the small falls that come after, and
    /// through those that nobody is known to cause.
    fn choose(&self, old: Option<PageCause>, found: FoundCause) -> PageCause {
        let FoundCause {
            cause: found,
            is_steady,
        } = found;
        let unknown = PageCause {
            source: Source::Unknown,
            latest: None,
            ..found
        };
        let counts = found.source != Source::Unknown && self.is_endangered_by(&found);
        match old.filter(|old| self.is_paging() && old.source != Source::Unknown) {
            Some(old) if counts && self.is_near() && (is_steady || replaces(&found, &old)) => found,
            Some(old) => old,
            None if counts => found,
            None => unknown,
        }
    }
}

/// Newer figures of the same culprit always do. A burst of another must be about as large as the
/// old fall.
fn replaces(found: &PageCause, old: &PageCause) -> bool {
    let workload = |cause: &PageCause| cause.workload().map(GrowingWorkload::workload);
    workload(found) == workload(old) || found.fall >= old.fall / 2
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
    pub fn keep_only(&mut self, at_risk: &[SignalAtRisk]) {
        self.0
            .retain(|signal, _| at_risk.iter().any(|it| it.outlook.signal == *signal));
    }

    /// Takes one round.
    pub fn update(
        &mut self,
        at_risk: &[SignalAtRisk],
        rules: PodRules,
        pods: &[ActivePod],
        curves_of: impl Fn(Signal) -> Curves,
        mut cover_of: impl FnMut(&ListedPod) -> BudgetCover,
    ) {
        self.keep_only(at_risk);
        for risk in at_risk {
            let signal = risk.outlook.signal;
            let found = cause_of(curves_of(signal), risk.outlook.reason);
            let mut cause = risk.choose(self.0.remove(&signal), found);
            if let Source::Workload(culprit) = &mut cause.source {
                let victim = |pod: &ListedPod| Victim {
                    pod: pod.id(),
                    budget: cover_of(pod),
                };
                cause.latest = successor_of(&culprit.workload(), &curves_of(signal)).map(Box::new);
                culprit.evicted_first = evicted_first(culprit, risk, rules, pods)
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

fn evicted_first<'a>(
    culprit: &GrowingWorkload,
    risk: &SignalAtRisk,
    rules: PodRules,
    pods: &[ActivePod<'a>],
) -> Option<Vec<&'a ListedPod>> {
    if !risk.is_near() {
        return None;
    }
    let grower = pods
        .iter()
        .position(|pod| pod.listed.id() == culprit.pod && pod.usage.is_some())?;
    let order = Order {
        rules,
        signal: risk.outlook.signal,
        shortfall: Some(risk.shortfall?),
    };
    let workload = culprit.workload();
    let victims = order.victims_of_growth(&candidates(pods), grower);
    let others = victims
        .into_iter()
        .map(|index| pods[index].listed)
        .take_while(|pod| pod.workload().or_its_cron_job() != workload);
    Some(others.collect())
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::identity::PodId;
    use evictcast_signals::{Cause, Forecast, Outcome, Reason};

    use super::*;

    fn cause(pod: &str, fall: i64) -> PageCause {
        let culprit = GrowingWorkload {
            pod: PodId::new("shop", pod),
            pod_growth: fall,
            owner: None,
            growth: fall,
            evicted_first: None,
        };
        PageCause {
            fall,
            seconds: 600,
            latest: None,
            source: if pod.is_empty() {
                Source::Unknown
            } else {
                Source::Workload(culprit)
            },
        }
    }

    /// The culprit of a page that had `first`, after a fall of 8000.
    fn next_culprit(headroom: i64, is_falling: bool, found: PageCause) -> String {
        let left = Duration::from_mins(10);
        let outlook = Outlook {
            signal: Signal::Memory,
            outcome: Outcome::Eviction,
            forecast: is_falling.then(|| Forecast::new(left, left, left)),
            reason: Some(Reason::new(Cause::SteadyFall, 0, left, -1.0, headroom)),
            is_imminent: Some(true),
        };
        let risk = SignalAtRisk {
            outlook,
            shortfall: None,
        };
        let is_steady = found.workload().is_some_and(|it| it.pod.name == "leak");
        let found = FoundCause {
            cause: found,
            is_steady,
        };
        let chosen = risk.choose(Some(cause("first", 8000)), found);
        chosen.workload().unwrap().pod.name.clone()
    }

    #[test]
    fn a_page_changes_its_culprit_only_for_a_new_fall_that_matters() {
        assert_eq!(next_culprit(2000, true, cause("second", 5000)), "second");
        assert_eq!(next_culprit(300, true, cause("leak", 400)), "leak");
        assert_eq!(
            next_culprit(12_000, true, cause("small-beside-headroom", 2000)),
            "first"
        );
        assert_eq!(
            next_culprit(300, true, cause("small-beside-the-leak", 400)),
            "first"
        );
        assert_eq!(next_culprit(2000, false, cause("over", 2000)), "first");
        assert_eq!(next_culprit(2000, true, cause("", 9000)), "first");
    }
}
