//! What the recorded pods add to a timeline: who ranked first, who grew, and who was evicted.

use std::collections::VecDeque;

use evictcast_signals::{Resource, Signal};

use crate::pods::leaders::{Fate, Leader, Leaders};
use crate::pods::message::{self, Action};
use crate::report::run::event::{Event, Kind};
use crate::text::{amount, ordinal, span_of};

/// A round that is older than this says nothing of now. An eviction shows within it, too.
const FRESH_SECONDS: i64 = 150;

/// The latest rounds, each with its Unix second.
#[derive(Default)]
pub struct PodStory(VecDeque<(i64, Leaders)>);

/// The kubelet's last action: its second, its signal, and what is known of the warning for it.
pub type Acted = (i64, Signal, String);

impl PodStory {
    pub fn add(&mut self, now: i64, leaders: Leaders) {
        self.0.retain(|(then, _)| (0..=FRESH_SECONDS).contains(&(now - then)));
        self.0.push_back((now, leaders));
        self.0.drain(..self.0.len().saturating_sub(32));
    }

    fn fresh(&self, now: i64) -> impl Iterator<Item = &Leaders> {
        self.0
            .iter()
            .rev()
            .filter(move |(then, _)| now - then <= FRESH_SECONDS)
            .map(|(_, leaders)| leaders)
    }

    /// The next victim and the fastest grower under a signal.
    pub fn lines(&self, now: i64, signal: Signal) -> Vec<String> {
        let first =
            self.fresh(now).find_map(|leaders| Some((leaders, leaders.of(signal)?.first.first()?)));
        let first = first.map(|(leaders, own)| {
            format!(
                "first of {} in line: {}, {}",
                leaders.candidates,
                own.pod,
                standing(own, signal)
            )
        });
        first.into_iter().chain(self.growth(now, signal)).collect()
    }

    fn growth(&self, now: i64, signal: Signal) -> Option<String> {
        let own = self.fresh(now).find_map(|leaders| leaders.of(signal))?.growing.as_ref()?;
        let time =
            std::time::Duration::try_from_secs_f64(own.seconds).ok()?.as_secs().try_into().ok()?;
        Some(format!(
            "growing fastest: {}, +{} in {}",
            own.pod,
            amount(signal.resource(), own.amount),
            span_of(time)
        ))
    }

    /// The best place that the pod has had of late. By the time that it shows as evicted, it has none.
    fn place(&self, now: i64, signal: Signal, pod: &str) -> Option<String> {
        let places = self.fresh(now).filter_map(|leaders| {
            let (index, own) =
                leaders.of(signal)?.first.iter().enumerate().find(|(_, own)| own.pod == pod)?;
            Some((index + 1, leaders.candidates, own))
        });
        let (place, candidates, own) = places.min_by_key(|(place, ..)| *place)?;
        Some(format!("it ranked {} of {candidates}: {}", ordinal(place), standing(own, signal)))
    }

    /// The event for a fate that was seen at second `at` of the run, and Unix second `now`.
    pub fn event(&self, at: i64, now: i64, fate: &Fate, acted: Option<&Acted>) -> Option<Event> {
        let acted = acted.filter(|(then, ..)| now - then <= FRESH_SECONDS);
        let about = |pod: &String, kind, message: &str| Event {
            pod: Some(pod.clone()),
            ..Event::new(at, kind, message)
        };
        let explained = |event: Event, signal: Signal| {
            let warning =
                acted.filter(|(_, own, _)| *own == signal).map(|(.., warning)| warning.clone());
            let place = self.place(now, signal, event.pod.as_deref().unwrap_or_default());
            let why: Vec<_> =
                [place, self.growth(now, signal), warning].into_iter().flatten().collect();
            Event {
                signal: Some(signal.name()),
                why: Some(why.join("\n")).filter(|why| !why.is_empty()),
                ..event
            }
        };
        Some(match fate {
            Fate::OomKilled { pod, container } => about(
                pod,
                Kind::OomKilled,
                &format!("the kernel killed container {container}, which is no eviction"),
            ),
            Fate::Vanished { pod } => {
                let said = "left the node while the kubelet was evicting; a DaemonSet removes its evicted pods at once";
                explained(about(pod, Kind::Deleted, said), acted?.1)
            }
            Fate::Disrupted { pod, message } => match message::action(message) {
                None => about(
                    pod,
                    Kind::Deleted,
                    &format!("was stopped, but not for node pressure: {message}"),
                ),
                Some((Action::Rejected, _)) => about(pod, Kind::Rejected, message),
                Some((Action::StorageLimit, _)) => about(pod, Kind::Evicted, message)
                    .because("its own limit did this, not the node's pressure"),
                Some((Action::NodePressure, resource)) => {
                    let mut signals =
                        acted.map(|acted| acted.1).into_iter().chain(Signal::ALL.iter().copied());
                    let event = about(pod, Kind::Evicted, message);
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

fn standing(leader: &Leader, signal: Signal) -> String {
    let (resource, priority) = (signal.resource(), leader.priority);
    match (leader.usage.map(|usage| amount(resource, usage)), resource) {
        (None, _) => format!("with no figures yet and priority {priority}"),
        (Some(usage), Resource::Pids) => format!("with {usage} processes and priority {priority}"),
        (Some(usage), Resource::Inodes) => format!("with {usage} inodes and priority {priority}"),
        (Some(usage), _) => format!(
            "using {usage} on a request of {}, with priority {priority}",
            amount(resource, leader.request)
        ),
    }
}
