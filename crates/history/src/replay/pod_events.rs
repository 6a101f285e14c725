//! What the recorded pods add to a timeline: who ranked first, who grew, and who was evicted.

use std::collections::VecDeque;

use evictcast_formats::base::text::{amount, bytes, non_empty, ordinal, span_of};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::pods::{RankedPod, RecordedPods};
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::model::event::{Event, EventKind, EventSignal};
use evictcast_node::pods::growth::noise_floor;
use evictcast_signals::{Resource, Signal};

/// Older rounds are ignored. An eviction also shows in the pod list within this time.
const FRESH_SECONDS: i64 = 150;

/// Rounds are 5 s apart at the least, so no more than these are fresh unless the clock stood still.
const MOST_ROUNDS: usize = 32;

/// The latest rounds, each with its Unix second.
#[derive(Default)]
pub(super) struct PodEvents(VecDeque<(i64, RecordedPods)>);

/// The last time at which the replayed kubelet would have evicted.
pub(super) struct LastAction {
    /// A Unix second.
    pub second: i64,
    pub signal: Signal,
    /// What is known of the warning for it.
    pub warning: String,
}

impl PodEvents {
    pub(super) fn add(&mut self, now: i64, recorded: RecordedPods) {
        self.0
            .retain(|(then, _)| (0..=FRESH_SECONDS).contains(&(now - then)));
        self.0.push_back((now, recorded));
        self.0.drain(..self.0.len().saturating_sub(MOST_ROUNDS));
    }

    fn fresh(&self, now: i64) -> impl Iterator<Item = &RecordedPods> {
        let fresh = self
            .0
            .iter()
            .rev()
            .filter(move |(then, _)| now - then <= FRESH_SECONDS);
        fresh.map(|(_, recorded)| recorded)
    }

    /// The next victim and the fastest grower under a signal.
    pub(super) fn lines(&self, now: i64, signal: Signal) -> Vec<String> {
        let first = self
            .fresh(now)
            .find_map(|recorded| Some((recorded, recorded.of(signal)?.first.first()?)));
        let first = first.map(|(recorded, ranked)| {
            let standing = standing(ranked, signal);
            format!(
                "first of {} in line: {}, {standing}",
                recorded.candidates, ranked.pod
            )
        });
        first.into_iter().chain(self.growth(now, signal)).collect()
    }

    fn growth(&self, now: i64, signal: Signal) -> Option<String> {
        let growth = self
            .fresh(now)
            .find_map(|recorded| recorded.of(signal))?
            .growing
            .as_ref();
        let growth = growth.filter(|growth| growth.amount >= noise_floor(signal.resource()))?;
        let time = std::time::Duration::try_from_secs_f64(growth.seconds).ok()?;
        let time = time.as_secs().try_into().ok()?;
        let gain = amount(signal.resource(), growth.amount);
        Some(format!(
            "growing fastest: {}, +{gain} in {}",
            growth.pod,
            span_of(time)
        ))
    }

    /// The pod's earliest place in line in recent rounds. Once it shows as evicted it has no place.
    fn place(&self, now: i64, signal: Signal, pod: &PodId) -> Option<String> {
        let places = self.fresh(now).filter_map(|recorded| {
            let mut line = recorded.of(signal)?.first.iter().enumerate();
            let (index, ranked) = line.find(|(_, ranked)| ranked.pod == *pod)?;
            Some((index + 1, recorded.candidates, ranked))
        });
        let (place, candidates, ranked) = places.min_by_key(|(place, ..)| *place)?;
        Some(format!(
            "it ranked {} of {candidates}: {}",
            ordinal(place),
            standing(ranked, signal)
        ))
    }

    /// The events of a round that was seen at second `at` of the run, and Unix second `now`.
    pub(super) fn events(
        &self,
        at: i64,
        now: i64,
        round: &RecordedPods,
        acted: Option<&LastAction>,
    ) -> Vec<Event> {
        let acted = acted.filter(|acted| now - acted.second <= FRESH_SECONDS);
        let mut events = Vec::new();
        for death in &round.deaths {
            let mut event = event_of(death, at);
            if death.cause == DeathCause::NodePressure {
                // If the agent could not tell the signal, the replayed kubelet's action may.
                let counted = acted.iter().map(|acted| acted.signal).collect();
                if let Some(attribution) = (NodeAtDeath {
                    counted,
                    ..NodeAtDeath::default()
                })
                .attribute(death)
                {
                    event.why = self.reasons(now, attribution.signal.value, &death.pod, acted);
                    event.signal = attribution.signal.fact().copied().map(EventSignal::Node);
                }
            }
            events.push(event);
        }

        if let Some(action) = acted {
            for pod in &round.vanished {
                let said = "left the node while the kubelet was evicting; a DaemonSet removes its \
                            evicted pods at once";
                events.push(Event {
                    pod: Some(pod.to_string()),
                    why: self.reasons(now, action.signal, pod, acted),
                    ..Event::new(at, EventKind::Deleted, said).about(action.signal)
                });
            }
        }
        events
    }

    /// Why this pod went under this signal.
    fn reasons(
        &self,
        now: i64,
        signal: Signal,
        pod: &PodId,
        acted: Option<&LastAction>,
    ) -> Option<String> {
        let mut lines = Vec::new();
        lines.extend(self.place(now, signal, pod));
        lines.extend(self.growth(now, signal));
        if let Some(acted) = acted
            && acted.signal == signal
        {
            lines.push(acted.warning.clone());
        }
        non_empty(&lines.join("\n"))
    }
}

fn event_of(death: &Death, at: i64) -> Event {
    let kind = EventKind::of_death(death);
    let mut reasons = Vec::new();
    let said = match kind {
        EventKind::OomKilled => {
            if let Some(scope) = death.oom {
                reasons.push(scope.explanation().to_owned());
            }
            if let Some(usage) = death.usage
                && let Some(limit) = death.limit
            {
                reasons.push(format!(
                    "it last used {} of a limit of {}",
                    bytes(usage),
                    bytes(limit)
                ));
            }
            let what = if death.survived {
                "a process in container"
            } else {
                "container"
            };
            let container = death.container.as_deref().unwrap_or_default();
            format!("the kernel killed {what} {container}, which is no eviction")
        }
        EventKind::Evicted if death.is_bare_eviction() && death.message.is_empty() => {
            "got the status Evicted, with no message that says why".to_owned()
        }
        EventKind::Deleted => format!("was stopped, but not for node pressure: {}", death.message),
        _ => non_empty(&death.message).unwrap_or(format!("died, with the cause {}", death.cause)),
    };
    if death.cause == DeathCause::StorageLimit {
        reasons.push("its own limit did this, not the node's pressure".to_owned());
    }
    Event {
        pod: Some(death.pod.to_string()),
        why: non_empty(&reasons.join("\n")),
        ..Event::new(at, kind, said)
    }
}

fn standing(ranked: &RankedPod, signal: Signal) -> String {
    let resource = signal.resource();
    let priority = ranked.priority;
    match (ranked.usage.map(|usage| amount(resource, usage)), resource) {
        (None, _) => format!("with no figures yet and priority {priority}"),
        (Some(usage), Resource::Pids) => format!("with {usage} processes and priority {priority}"),
        (Some(usage), Resource::Inodes) => format!("with {usage} inodes and priority {priority}"),
        (Some(usage), _) => format!(
            "using {usage} on a request of {}, with priority {priority}",
            amount(resource, ranked.request)
        ),
    }
}
