//! What the recorded pods add to a timeline: who ranked first, who grew, and who was evicted.

use std::collections::VecDeque;

use evictcast_signals::Resource;
use evictcast_signals::Signal;

use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::ordinal;
use evictcast_formats::base::text::span_of;
use evictcast_formats::kube::message::ActionKind;
use evictcast_formats::kube::message::KubeletAction;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::pods::PodOutcome;
use evictcast_formats::storage::pods::RankedPod;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_node::model::event::Event;
use evictcast_node::model::event::EventKind;
use evictcast_node::pods::growth::noise_floor;

/// Older rounds are ignored. An eviction also shows in the pod list within this time.
const FRESH_SECONDS: i64 = 150;

/// The latest rounds, each with its Unix second.
#[derive(Default)]
pub struct PodEvents(VecDeque<(i64, RecordedPods)>);

/// The kubelet's last action: its second, its signal, and what is known of the warning for it.
pub type LastAction = (i64, Signal, String);

impl PodEvents {
    pub fn add(&mut self, now: i64, recorded: RecordedPods) {
        self.0.retain(|(then, _)| (0..=FRESH_SECONDS).contains(&(now - then)));
        self.0.push_back((now, recorded));
        self.0.drain(..self.0.len().saturating_sub(32));
    }

    fn fresh(&self, now: i64) -> impl Iterator<Item = &RecordedPods> {
        let fresh = self.0.iter().rev().filter(move |(then, _)| now - then <= FRESH_SECONDS);
        fresh.map(|(_, recorded)| recorded)
    }

    /// The next victim and the fastest grower under a signal.
    pub fn lines(&self, now: i64, signal: Signal) -> Vec<String> {
        let first = self
            .fresh(now)
            .find_map(|recorded| Some((recorded, recorded.of(signal)?.first.first()?)));
        let first = first.map(|(recorded, ranked)| {
            let standing = standing(ranked, signal);
            format!("first of {} in line: {}, {standing}", recorded.candidates, ranked.pod)
        });
        first.into_iter().chain(self.growth(now, signal)).collect()
    }

    fn growth(&self, now: i64, signal: Signal) -> Option<String> {
        let growth = self.fresh(now).find_map(|recorded| recorded.of(signal))?.growing.as_ref();
        let growth = growth.filter(|growth| growth.amount >= noise_floor(signal.resource()))?;
        let time = std::time::Duration::try_from_secs_f64(growth.seconds).ok()?;
        let time = time.as_secs().try_into().ok()?;
        let gain = amount(signal.resource(), growth.amount);
        Some(format!("growing fastest: {}, +{gain} in {}", growth.pod, span_of(time)))
    }

    /// The pod's earliest place in line in recent rounds. Once it shows as evicted it has no place.
    fn place(&self, now: i64, signal: Signal, pod: &str) -> Option<String> {
        let places = self.fresh(now).filter_map(|recorded| {
            let mut line = recorded.of(signal)?.first.iter().enumerate();
            let (index, ranked) = line.find(|(_, ranked)| ranked.pod == pod)?;
            Some((index + 1, recorded.candidates, ranked))
        });
        let (place, candidates, ranked) = places.min_by_key(|(place, ..)| *place)?;
        Some(format!("it ranked {} of {candidates}: {}", ordinal(place), standing(ranked, signal)))
    }

    /// The event for an outcome that was seen at second `at` of the run, and Unix second `now`.
    pub fn event(
        &self,
        at: i64,
        now: i64,
        (outcome, deaths): (&PodOutcome, &[Death]),
        acted: Option<&LastAction>,
    ) -> Option<Event> {
        let acted = acted.filter(|(then, ..)| now - then <= FRESH_SECONDS);
        let about = |pod: &String, kind, message: &str| Event {
            pod: Some(pod.clone()),
            ..Event::new(at, kind, message)
        };
        let explained = |event: Event, signal: Signal| {
            let warning = acted
                .filter(|(_, acted_on, _)| *acted_on == signal)
                .map(|(.., warning)| warning.clone());
            let place = self.place(now, signal, event.pod.as_deref().unwrap_or_default());
            let why: Vec<_> =
                [place, self.growth(now, signal), warning].into_iter().flatten().collect();
            Event { why: Some(why.join("\n")).filter(|why| !why.is_empty()), ..event.about(signal) }
        };
        Some(match outcome {
            PodOutcome::OomKilled { pod, container } => {
                let death = deaths.iter().find(|death| death.cause.is_oom() && death.pod() == *pod);
                let what = if death.is_some_and(|death| death.survived) {
                    "a process in container"
                } else {
                    "container"
                };
                let figures =
                    death.and_then(|death| death.usage.zip(death.limit)).map(|(usage, limit)| {
                        format!("it last used {} of a limit of {}", bytes(usage), bytes(limit))
                    });
                let why = Vec::from_iter(
                    death
                        .and_then(|death| death.oom)
                        .map(|scope| scope.explanation().to_owned())
                        .into_iter()
                        .chain(figures),
                );
                Event {
                    why: Some(why.join("\n")).filter(|why| !why.is_empty()),
                    ..about(
                        pod,
                        EventKind::OomKilled,
                        &format!("the kernel killed {what} {container}, which is no eviction"),
                    )
                }
            }
            PodOutcome::Vanished { pod } => {
                let said = "left the node while the kubelet was evicting; a DaemonSet removes its evicted pods at once";
                explained(about(pod, EventKind::Deleted, said), acted?.1)
            }
            PodOutcome::Disrupted { pod, message } => match KubeletAction::parse(message)
                .map(|action| (action.kind, action.resource))
            {
                None => about(
                    pod,
                    EventKind::Deleted,
                    &format!("was stopped, but not for node pressure: {message}"),
                ),
                Some((ActionKind::Rejected, _)) => about(pod, EventKind::Rejected, message),
                Some((ActionKind::StorageLimit, _)) => about(pod, EventKind::Evicted, message)
                    .because("its own limit did this, not the node's pressure"),
                Some((ActionKind::NodePressure, resource)) => {
                    let mut signals =
                        acted.map(|acted| acted.1).into_iter().chain(Signal::ALL.iter().copied());
                    let event = about(pod, EventKind::Evicted, message);
                    match signals
                        .find(|signal| resource.as_deref() == Some(signal.resource().name()))
                    {
                        Some(signal) => explained(event, signal),
                        None => event,
                    }
                }
            },
        })
    }
}

fn standing(ranked: &RankedPod, signal: Signal) -> String {
    let (resource, priority) = (signal.resource(), ranked.priority);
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
