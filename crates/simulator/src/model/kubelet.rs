//! The model kubelet's eviction pass. It carries out what the engine decides.

use evictcast_node::model::closest::closest_threshold;
use evictcast_node::model::event::{Event, EventKind, EventSignal};
use evictcast_node::model::run::NextVictim;
use evictcast_node::pods::limits::LimitKind;
use evictcast_signals::{Action, PASS_PERIOD, StopCause};

use super::pod::Pod;
use super::{Model, explain, seconds};

/// How long a pass waits for its victims to be cleaned up, after `waitForPodsCleanup`.
const CLEANUP_TIMEOUT: i64 = 30;

impl Model<'_> {
    pub(super) fn pass(&mut self) {
        self.assessment = self.engine.pass(super::duration(self.now), &self.sample);
        for transition in self.timeline.observe(&self.sample, &self.assessment) {
            self.events.push(explain::transition(self, &transition));
        }
        let action = self.assessment.action;
        self.said_no_victim &= action.is_some();
        let busy_until = self
            .enforce_limits()
            .or_else(|| self.reclaim_or_evict(&action?));
        let period = seconds(PASS_PERIOD);
        self.next_pass = busy_until.unwrap_or(self.now + period);
        // cAdvisor's housekeeping has no fixed phase. Keeping it in step with the passes saves the
        // model a second visit to every pod in each period.
        if busy_until.is_some() && self.periods.housekeeping % period == 0 {
            self.next_housekeeping += (self.next_pass - self.next_housekeeping).rem_euclid(period);
        }
    }

    /// The pod that is first in line for the signal that has the least headroom.
    pub(crate) fn next_victim(&self) -> Option<NextVictim> {
        let acted_on = self
            .assessment
            .action
            .map(|action| action.threshold.signal());
        let closest = closest_threshold(&self.sample, &self.assessment);
        let signal = acted_on.or(closest.map(|margin| margin.threshold.signal()))?;
        let stats: Vec<_> = self.pods.iter().map(Pod::stats).collect();
        let pods = self
            .pods
            .iter()
            .zip(&stats)
            .map(|(pod, stats)| (&pod.workload.pod, stats.as_ref()));
        let first = self
            .rules
            .rank(signal, pods)
            .into_iter()
            .find(|ranked| !ranked.is_exempt)?;
        Some(NextVictim {
            pod: self.pods[first.index].name.clone(),
            signal,
        })
    }

    /// Every pod over a storage limit of its own goes in one pass.
    fn enforce_limits(&mut self) -> Option<i64> {
        let mut busy_until = None;
        for index in 0..self.pods.len() {
            let pod = &self.pods[index];
            let breach = || self.rules.breach(&pod.workload.pod, &pod.stats()?);
            if let Some(breach) = pod.load.has_storage_limit.then(breach).flatten() {
                let why = explain::breach(pod, &breach, self.now);
                let event = Event {
                    signal: LimitKind::labelled(breach.label).map(EventSignal::Limit),
                    ..pod
                        .event(self.now, EventKind::Evicted, breach.message)
                        .because(why)
                };
                busy_until =
                    busy_until.max(Some(self.evict(index, StopCause::HardEviction, event)));
            }
        }
        busy_until
    }

    /// Reclaims, and if that is not enough, evicts one pod.
    fn reclaim_or_evict(&mut self, action: &Action) -> Option<i64> {
        let threshold = &action.threshold;
        let now = self.now;
        let signal = threshold.signal();

        if action.reclaims_containers || action.reclaims_images {
            let removed = self.reclaim(action);
            let is_enough = !self.engine.is_met_after_reclaim(&self.take_sample());
            let why = if is_enough {
                "that is enough, so no pod is evicted"
            } else {
                "a threshold is still met, so a pod must go"
            };
            let event = |removed| Event::new(now, EventKind::Reclaim, removed).about(signal);
            if let Some(removed) = removed {
                self.events.push(event(removed).because(why));
            }
            if is_enough {
                return None;
            }
        }

        let stats: Vec<_> = self.pods.iter().map(Pod::stats).collect();
        let pods = self
            .pods
            .iter()
            .zip(&stats)
            .map(|(pod, stats)| (&pod.workload.pod, stats.as_ref()));
        let order = self.rules.rank(signal, pods);
        let Some(victim) = order.iter().find(|ranked| !ranked.is_exempt) else {
            if !std::mem::replace(&mut self.said_no_victim, true) {
                let why = if order.is_empty() {
                    "no pod is left"
                } else {
                    "every pod that is left is critical"
                };
                let event = Event::new(now, EventKind::NoVictim, format!("{signal} stays low"));
                self.events.push(event.about(signal).because(why));
            }
            return None;
        };
        let pod = &self.pods[victim.index];
        let seen = self.sample.observation(signal)?;
        let message = self.rules.message(
            threshold,
            seen,
            &pod.workload.pod,
            stats[victim.index].as_ref(),
        );
        let event = pod
            .event(now, EventKind::Evicted, message)
            .because(explain::victim(self, action, &order, victim));
        let event = Event {
            tie: victim.is_tied || action.tied_with.is_some(),
            ..event.about(signal)
        };
        let cause = if threshold.is_hard() {
            StopCause::HardEviction
        } else {
            StopCause::SoftEviction
        };
        Some(self.evict(victim.index, cause, event))
    }

    /// Gives the time of the next pass, which starts as soon as the victim is cleaned up.
    fn evict(&mut self, index: usize, cause: StopCause, mut event: Event) -> i64 {
        let now = self.now;
        let was_available = self.pods[index].is_available();
        let (plan, ends) = self.stop_pod(index, cause);
        // A victim that outlasts the wait is still a candidate, and may be chosen again.
        if !std::mem::replace(&mut self.pods[index].is_evicted, true) {
            let grace = format!(
                "\nit has {} to stop",
                evictcast_formats::base::text::span(plan.sigkill)
            );
            event.why.get_or_insert_default().push_str(&grace);
            self.events.push(event);
        }
        let pod = &self.pods[index];
        if was_available && let Some(budget) = pod.workload.budget {
            let available = self.available_replicas(pod.replica.workload);
            let wanted = budget.wanted(pod.workload.replicas) as usize;
            if available < wanted {
                let message = format!(
                    "leaves {available} available, and the budget of {} wants {wanted}",
                    pod.workload.name
                );
                let why = "the kubelet never looks at a PodDisruptionBudget";
                self.events.push(
                    pod.event(now, EventKind::BudgetBroken, message)
                        .because(why),
                );
            }
        }
        let unblocked = ends.min(now.saturating_add(seconds(plan.patience)));
        ends.clamp(unblocked + 1, unblocked + CLEANUP_TIMEOUT)
    }
}
