//! The deaths in an agent's recording.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::window::{Window, Windows};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::node::Room;
use evictcast_formats::storage::death::{Curve, Death, PodBeforeDeath};
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::pods::{RankedPod, RecordedPods};
use evictcast_formats::storage::recording::read::Recording;
use evictcast_node::deaths::fall::{GrowthRate, Moment};
use evictcast_node::deaths::signal::NodeAtDeath;
use evictcast_node::deaths::{LEAD_TIME, LOOK_BACK, SKEW, fall};
use evictcast_signals::{Policy, Sample, Signal, Threshold};
use jiff::SignedDuration;

use crate::coverage::{Coverage, Covered, Extent, Gap};
use crate::why::case::{Case, FirstInLine};
use crate::why::cases::Cases;
use crate::why::evidence::{EvidenceSource, SettingsOrigin, Statement};
use crate::why::subject::{Subject, Target};

/// An evicted pod leaves the line at once, and its status may show the eviction this many rounds
/// later.
const ROUNDS_UNTIL_SHOWN: usize = 10;

/// Of a calm node one round is kept in each minute, and any round that has a death.
const ROUND_STANDS_FOR: SignedDuration = SignedDuration::from_mins(2);

/// A death as the agent saw it.
pub(super) fn case(death: Death) -> Case {
    let statement = match (death.oom, non_empty(death.message.trim())) {
        (Some(scope), _) => Statement::KernelCounters(scope),
        (None, Some(message)) => Statement::Message(message),
        (None, None) => Statement::AgentSaw(death.cause),
    };
    Case::new(death, EvidenceSource::Recording, statement)
}

pub(super) fn add(
    directory: &Path,
    cases: &mut Cases,
    coverage: &mut Coverage,
) -> Result<(), Failure> {
    let recording = Recording::open(directory).map_err(Failure::input)?;
    let mut damage = Vec::new();
    let mut hour = LastHour::default();
    let mut span: Option<Window> = None;
    let mut watched = Vec::new();
    let mut unnamed = Vec::new();
    let mut has_subject = false;
    for entry in recording.entries(&mut damage) {
        match entry {
            Entry::Settings(epoch) => {
                hour.node = non_empty(&epoch.node);
                let policy = epoch.settings.policy();
                hour.thresholds = policy.thresholds(epoch.settings.layout);
                hour.policy = Some(policy);
            }
            Entry::Sample(timed) => {
                span.get_or_insert(Window {
                    since: timed.time,
                    until: timed.time,
                })
                .until = timed.time;
                hour.add_sample(timed.time.as_second(), &timed.sample);
            }
            Entry::Pods(time, mut round) => {
                watched.push(Window {
                    since: time,
                    until: time.saturating_add(ROUND_STANDS_FOR).unwrap_or(time),
                });
                has_subject = has_subject || hour.names(&cases.subject, &round);
                unnamed.append(&mut round.unnamed);
                let deaths = std::mem::take(&mut round.deaths);
                hour.add_round(time.as_second(), round);
                for mut death in deaths {
                    death.node = death.node.or(hour.node.clone());
                    let mut case = case(death);
                    if cases.subject.covers(&case.death) {
                        hour.add_figures(&mut case);
                    }
                    cases.add(case);
                }
            }
            Entry::SettingsMayBeLost => {}
        }
    }

    coverage
        .gaps
        .extend(damage.into_iter().map(Gap::DamagedRecording));
    coverage.add_unnamed(hour.node.clone(), unnamed, cases.window);
    let directory = directory.to_owned();
    match span {
        None => coverage.gaps.push(Gap::EmptyRecording(directory)),
        Some(_) if watched.is_empty() => coverage.gaps.push(Gap::RecordingSawNoPods(directory)),
        Some(span) => {
            let source = Covered::Recording {
                directory,
                node: hour.node,
                span,
                has_subject,
            };
            coverage.add(
                source,
                Extent::if_seen(has_subject, Windows::from_iter(watched)),
            );
        }
    }
    Ok(())
}

/// The hour before the entry that is being read. Its times are Unix seconds.
#[derive(Default)]
struct LastHour {
    node: Option<String>,
    policy: Option<Policy>,
    thresholds: Vec<Threshold>,
    capacities: BTreeMap<Signal, i64>,
    available: BTreeMap<Signal, VecDeque<(i64, i64)>>,
    rounds: VecDeque<(i64, RecordedPods)>,
}

impl LastHour {
    /// Whether a round shows that the subject was on this node. It names only the dead, the first
    /// few in line and the fastest grower.
    fn names(&self, subject: &Subject, round: &RecordedPods) -> bool {
        let covers = |pod: &PodId| {
            subject.covers(&Death {
                pod: pod.clone(),
                node: self.node.clone(),
                ..Death::default()
            })
        };
        let is_whole_node = match &subject.target {
            Target::All => subject.namespace.is_none(),
            Target::Node(name) => self.node.as_ref() == Some(name),
            Target::Pod(_) | Target::Owner(_) => false,
        };
        is_whole_node
            || round.deaths.iter().any(|death| subject.covers(death))
            || round.rankings.iter().any(|ranking| {
                ranking.first.iter().any(|ranked| covers(&ranked.pod))
                    || ranking
                        .growing
                        .as_ref()
                        .is_some_and(|growth| covers(&growth.pod))
            })
    }

    /// How the victim was ranked in the last rounds that had it first.
    fn first_in_line(&self, victim: &PodId, signal: Signal) -> Option<FirstInLine> {
        let rankings = self
            .rounds
            .iter()
            .rev()
            .filter_map(|(_, round)| round.of(signal));
        for ranking in rankings.take(ROUNDS_UNTIL_SHOWN) {
            if let [first, others @ ..] = &ranking.first[..]
                && first.pod == *victim
            {
                return Some(FirstInLine {
                    pods: None,
                    lacked_figures: first.usage.is_none(),
                    next: others.first().map(|next| next.pod.clone()),
                });
            }
        }
        None
    }
    fn add_sample(&mut self, now: i64, sample: &Sample) {
        let oldest = now - LOOK_BACK - 2 * SKEW;
        for (signal, seen) in sample.observations() {
            let curve = self.available.entry(signal).or_default();
            while curve.front().is_some_and(|(at, _)| *at < oldest) {
                curve.pop_front();
            }
            curve.push_back((now, seen.available));
            self.capacities.insert(signal, seen.capacity);
        }
    }

    fn add_round(&mut self, now: i64, round: RecordedPods) {
        while self
            .rounds
            .front()
            .is_some_and(|(at, _)| *at < now - LOOK_BACK)
        {
            self.rounds.pop_front();
        }
        self.rounds.push_back((now, round));
    }

    fn curve(&self, signal: Signal) -> Curve {
        self.available
            .get(&signal)
            .into_iter()
            .flatten()
            .copied()
            .collect()
    }

    fn node_at(&self, died: i64) -> NodeAtDeath {
        let mut node = NodeAtDeath {
            thresholds: self.thresholds.clone(),
            capacities: self.capacities.clone(),
            ..NodeAtDeath::default()
        };
        for (signal, curve) in &self.available {
            let recent = curve.iter().filter(|(at, _)| *at >= died - LEAD_TIME);
            if let Some(lowest) = recent.map(|(_, available)| *available).min() {
                node.lowest.insert(*signal, lowest);
            }
        }
        node
    }

    fn room(&self) -> Room {
        let allocatable = |signal: Signal| {
            let capacity = *self.capacities.get(&signal)?;
            let policy = self.policy.as_ref()?;
            Some(
                policy
                    .allocatable(signal.resource(), capacity, 0)
                    .allocatable,
            )
        };
        Room {
            memory: allocatable(Signal::Memory),
            storage: allocatable(Signal::NodefsBytes),
        }
    }

    fn add_figures(&self, case: &mut Case) {
        case.room = self.room();
        let mut signal = case.death.signal;
        if case.death.cause == DeathCause::NodePressure
            && let Some(attribution) = self
                .node_at(case.death.second().unwrap_or(0))
                .attribute(&case.death)
        {
            signal = Some(attribution.signal.value);
            case.note_threshold(attribution, Some(SettingsOrigin::Recording));
        }
        let Some(signal) = signal else { return };

        case.first_in_line = self.first_in_line(&case.death.pod, signal);
        let curve = self.curve(signal);
        match &mut case.death.before {
            // The recording has every sample, and the death only some of them. A signal that is
            // only assumed may not be the one whose curve the agent kept.
            Some(before) if curve.len() > before.available.len() && case.death.signal.is_some() => {
                before.available = curve;
            }
            Some(_) => {}
            None => self.add_leading_pods(case, signal, curve),
        }
    }

    /// An older recording has only the rankings of each round.
    fn add_leading_pods(&self, case: &mut Case, signal: Signal, available: Curve) {
        let rankings = || {
            self.rounds
                .iter()
                .filter_map(|(at, round)| Some((*at, round.of(signal)?)))
        };
        let mut rates = Vec::new();
        for (at, ranking) in rankings() {
            if let Some(growth) = &ranking.growing
                && growth.seconds > 0.0
            {
                let per_second = growth.amount as f64 / growth.seconds;
                rates.push(GrowthRate {
                    pod: growth.pod.clone(),
                    at,
                    per_second,
                    seconds: growth.seconds,
                });
            }
        }

        let mut pods = Vec::new();
        for (_, ranking) in rankings().rev().take(ROUNDS_UNTIL_SHOWN) {
            if ranking
                .first
                .iter()
                .any(|ranked| ranked.pod == case.death.pod)
            {
                pods = ranking.first.iter().map(figures_of).collect();
                break;
            }
        }
        case.death.before = Some(fall::from_rates(
            Moment::of(&case.death),
            signal.resource(),
            available,
            pods,
            &rates,
        ));
        case.figures_source = Some(EvidenceSource::Recording);
    }
}

fn figures_of(ranked: &RankedPod) -> PodBeforeDeath {
    PodBeforeDeath {
        usage: ranked.usage,
        request: Some(ranked.request),
        priority: Some(ranked.priority),
        ..PodBeforeDeath::named(ranked.pod.clone())
    }
}
