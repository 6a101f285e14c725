//! The deaths in an agent's recording, or in the list that a running agent keeps.

use evictcast_formats::storage::recording::error::Damage;
use std::collections::BTreeMap;
use std::collections::VecDeque;

use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use jiff::Timestamp;

use super::case::Case;
use super::case::Cases;
use super::case::Source;
use super::leaders::Rate;
use super::leaders::{self};
use super::threshold::NodeSettings;
use super::threshold::{self};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause::Ending;
use evictcast_formats::kube::message::MessageFigures;
use evictcast_formats::kube::message::starved_resource;
use evictcast_formats::storage::death::Curve;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::ScenePod;
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::pods::PodOutcome;
use evictcast_formats::storage::pods::RankedPod;
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_node::pods::blame::LOOK_BACK;
use evictcast_node::pods::blame::SKEW;
use evictcast_node::pods::deaths::thresholds_met;

pub fn case(death: Death) -> Case {
    let statement = match (death.oom, death.message.trim()) {
        (Some(scope), _) => format!("The kernel's counters show that {}.", scope.explanation()),
        (None, "") => format!("The agent saw it die, with the cause {}.", death.cause),
        (None, message) => format!("\"{message}\""),
    };
    Case::new(death, Source::Recording, statement)
}

/// The hour before the entry that is being read.
#[derive(Default)]
struct LastHour {
    node: Option<String>,
    settings: NodeSettings,
    available: BTreeMap<Signal, VecDeque<(i64, i64)>>,
    rounds: VecDeque<(i64, RecordedPods)>,
}

/// Returns the times of the first and the last sample. `damage` gets a line for each damaged file.
pub fn add(
    cases: &mut Cases,
    recording: &Recording,
    damage: &mut Vec<Damage>,
) -> Option<[Timestamp; 2]> {
    let (mut hour, mut span) = (LastHour::default(), None);
    for entry in recording.entries(damage) {
        match entry {
            Entry::Settings(epoch) => {
                hour.node = Some(epoch.node.clone()).filter(|node| !node.is_empty());
                hour.settings.thresholds =
                    epoch.settings.policy().thresholds(epoch.settings.layout);
                hour.settings.origin = "as they were then";
            }
            Entry::Sample(timed) => {
                span =
                    Some([span.map_or(timed.time, |[first, _]: [Timestamp; 2]| first), timed.time]);
                let now = timed.time.as_second();
                for (signal, seen) in timed.sample.observations() {
                    let curve = hour.available.entry(signal).or_default();
                    while curve.pop_front_if(|(at, _)| *at < now - LOOK_BACK - 2 * SKEW).is_some() {
                    }
                    curve.push_back((now, seen.available));
                    hour.settings.capacities.insert(signal, seen.capacity);
                }
            }
            Entry::Pods(time, mut round) => {
                let (deaths, fates) =
                    (std::mem::take(&mut round.deaths), std::mem::take(&mut round.outcomes));
                while hour
                    .rounds
                    .pop_front_if(|(at, _)| *at < time.as_second() - LOOK_BACK)
                    .is_some()
                {}
                hour.rounds.push_back((time.as_second(), round));
                // A recording of an earlier release has only the fates.
                let deaths = if deaths.is_empty() {
                    fates.iter().filter_map(|fate| of_fate(fate, time)).collect()
                } else {
                    deaths
                };
                for death in deaths {
                    let death = Death { node: death.node.or(hour.node.clone()), ..death };
                    cases.add(if cases.subject.covers(&death) {
                        hour.explained(death)
                    } else {
                        case(death)
                    });
                }
            }
            Entry::SettingsMayBeLost => {}
        }
    }
    span
}

fn of_fate(fate: &PodOutcome, time: Timestamp) -> Option<Death> {
    let of = |pod: &str| {
        let ScenePod { namespace, name, .. } = leaders::named(pod);
        Death { namespace, name, time: Some(time), ..Death::default() }
    };
    match fate {
        PodOutcome::Disrupted { pod, message } => {
            let Ending { cause, resource, message, .. } = Ending::told("", message, None);
            Some(Death { cause, resource, message, ..of(pod) })
        }
        PodOutcome::OomKilled { pod, container } => Some(Death {
            cause: DeathCause::Oom,
            resource: Some("memory".to_owned()),
            container: Some(container.clone()),
            ..of(pod)
        }),
        PodOutcome::Vanished { .. } => None,
    }
}

impl LastHour {
    fn curve(&self, signal: Signal) -> Curve {
        self.available.get(&signal).into_iter().flatten().copied().collect()
    }

    fn explained(&self, death: Death) -> Case {
        let mut case = case(death);
        if case.death.cause == DeathCause::NodePressure {
            case.death.signal = case
                .death
                .signal
                .take()
                .or_else(|| Some(self.nearest_signal(&case.death)?.to_string()));
            threshold::identify(&mut case, &self.settings);
        }
        let Some(signal) = case.death.signal.as_deref().and_then(Signal::named) else {
            return case;
        };
        match &mut case.death.scene {
            // The recording has every sample, and the death only some of them.
            Some(scene) => {
                scene.available = Some(self.curve(signal))
                    .filter(|curve| curve.len() > scene.available.len())
                    .unwrap_or(std::mem::take(&mut scene.available))
            }
            None => self.add_leaders(&mut case, signal),
        }
        case
    }

    /// Of the signals that fit the message, the one that came nearest to its threshold in the last minutes.
    fn nearest_signal(&self, death: &Death) -> Option<Signal> {
        let (resource, died) =
            (starved_resource(death.resource.as_deref()?)?, death.time?.as_second());
        let capacity = |signal| self.settings.capacities.get(&signal).copied();
        let headroom = |threshold: &Threshold| {
            let recent = self
                .available
                .get(&threshold.signal())?
                .iter()
                .filter(|(at, _)| *at >= died - 6 * SKEW);
            Some(
                recent
                    .map(|(_, available)| *available)
                    .min()?
                    .saturating_sub(threshold.level(capacity(threshold.signal())?)),
            )
        };
        let fitting = thresholds_met(
            &self.settings.thresholds,
            resource,
            MessageFigures::parse(&death.message).level,
            capacity,
        );
        fitting
            .iter()
            .filter_map(|threshold| Some((headroom(threshold)?, threshold.signal())))
            .min()
            .map(|(_, signal)| signal)
    }

    fn add_leaders(&self, case: &mut Case, signal: Signal) {
        let rankings =
            || self.rounds.iter().filter_map(|(at, round)| Some((*at, round.of(signal)?)));
        let rates = rankings().filter_map(|(at, ranking)| {
            let growth = ranking.growing.as_ref().filter(|growth| growth.seconds > 0.0)?;
            Some(Rate {
                pod: growth.pod.clone(),
                at,
                per_second: growth.amount as f64 / growth.seconds,
                seconds: growth.seconds,
            })
        });
        let victim = case.death.pod();
        let line = rankings().rev().take(10).find_map(|(_, ranking)| {
            Some((ranking.first.iter().position(|ranked| ranked.pod == victim)?, &ranking.first))
        });
        let describe = |ranked: &RankedPod| ScenePod {
            usage: ranked.usage,
            request: Some(ranked.request),
            priority: Some(ranked.priority),
            ..leaders::named(&ranked.pod)
        };
        let pods = line.into_iter().flat_map(|(_, first)| first).map(describe).collect();
        case.place = line.map(|(index, _)| index + 1);
        case.death.scene = Some(leaders::scene(
            &case.death,
            signal.resource(),
            self.curve(signal),
            pods,
            &Vec::from_iter(rates),
        ));
        case.scene_source = Some(Source::Recording);
    }
}
