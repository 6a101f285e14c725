//! Plays a model node, and gives the metrics that an agent on it would.
//!
//! There is no second opinion to compare with, so nothing is said of agreement with the kubelet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Assessment, Sample, Signal};

use super::discovered::{self, UNKNOWN};
use super::model::Model;
use super::scenario::Scenario;
use crate::discover::Node;
use crate::findings::{self, history::History};
use crate::pods::stuck::{Blocker, Stuck, Terminating};
use crate::pods::summary::Summary;
use crate::report::metrics::leaders::{GROWTH_STEP, Spotlight};
use crate::report::metrics::{Scrape, pods};
use crate::report::minima::Minima;
use crate::report::run::event::Event;
use crate::report::snapshot::Snapshot;

pub struct Exporter<'a> {
    model: Model<'a>,
    node: Arc<Node>,
    minima: Minima,
    history: History,
    latest: Option<Latest>,
    /// When each condition took its status.
    transitions: Vec<Duration>,
    /// Two earlier summaries, the older first, each with its time.
    baselines: [Option<(Duration, Summary)>; 2],
    /// By uid, since when each stuck pod has been.
    stuck: BTreeMap<String, Duration>,
}

struct Latest {
    sample: Sample,
    assessment: Assessment,
    lowest: BTreeMap<Signal, i64>,
}

impl<'a> Exporter<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let (minima, history, latest, transitions, baselines, stuck) = Default::default();
        let (model, node) = (Model::new(scenario), Arc::new(discovered::node(scenario)));
        Self { model, node, minima, history, latest, transitions, baselines, stuck }
    }

    /// When the next step is due, unless the run is over.
    pub fn next_step(&self) -> Option<i64> {
        self.model.next_step()
    }

    pub fn step(&mut self) -> Vec<Event> {
        let Some(step) = self.model.step() else { return Vec::new() };
        let (sample, assessment, events) =
            (step.sample.clone(), step.assessment.clone(), step.events);
        let at = assessment.at;
        self.transitions.resize(assessment.conditions.len(), at);
        let before = self.latest.iter().flat_map(|latest| &latest.assessment.conditions);
        for ((old, new), since) in before.zip(&assessment.conditions).zip(&mut self.transitions) {
            if old.status != new.status {
                *since = at;
            }
        }
        if assessment.is_pass {
            self.history.observe(&assessment);
        }
        if self.baselines[1].as_ref().is_none_or(|(then, _)| at - *then >= GROWTH_STEP) {
            let summary = self.model.summary().ok();
            self.baselines = [self.baselines[1].take(), summary.map(|summary| (at, summary))];
        }
        let since = |uid: &str| self.stuck.get(uid).copied().unwrap_or(at);
        self.stuck =
            self.model.stuck().into_iter().map(|pod| (pod.uid.clone(), since(&pod.uid))).collect();
        let lowest = self.minima.observe(at, &sample);
        self.latest = Some(Latest { sample, assessment, lowest });
        events
    }

    /// The state after the last step. `wall` gives the real time of a simulated one.
    pub fn scrape(&mut self, wall: impl Fn(Duration) -> SystemTime) -> Scrape {
        let Some(Latest { sample, assessment, lowest }) = &self.latest else {
            return Scrape::default();
        };
        Arc::make_mut(&mut self.node).ground.active_file = Ok(self.model.active_cache());
        let mut scrape = Scrape::of(&Snapshot {
            node: Arc::clone(&self.node),
            checked: findings::check(&self.node, sample, Some(&self.history), &[]).into(),
            sample: sample.clone(),
            health: Vec::new(),
            assessment: assessment.clone(),
            taken: wall(assessment.at),
            transitions: self.transitions.iter().copied().map(&wall).collect(),
            lowest: lowest.clone(),
        });
        if let Ok(summary) = self.model.summary() {
            let earlier = self.baselines.iter().flatten().next().map(|(_, summary)| summary);
            Spotlight::find(&self.node, &self.model.listed(), &summary, earlier, false)
                .add_to(&mut scrape);
        }
        self.add_stuck(&mut scrape, assessment.at);
        let help = "How far the scenario has played.";
        scrape.add("simulated_seconds", help, &[], assessment.at.as_secs_f64());
        scrape
    }

    /// A dead container is the only blocker that the model has.
    fn add_stuck(&self, scrape: &mut Scrape, now: Duration) {
        let listed = self.model.stuck();
        let stuck = listed.iter().map(|pod| Stuck {
            pod,
            overdue: self.stuck.get(&pod.uid).map_or(Duration::ZERO, |since| now - *since),
            blockers: vec![(Blocker::DeadContainers, Vec::new())],
            unchecked: Vec::new(),
            memory: Err(UNKNOWN.to_owned()),
            disk: Err(UNKNOWN.to_owned()),
            is_unkillable: false,
            has_lasting_volume: false,
        });
        let mut stuck: Vec<_> = stuck.collect();
        stuck.sort_by_key(|own| std::cmp::Reverse(own.overdue));
        let found = Terminating { stuck, in_grace: 0, orphans: Err(UNKNOWN.to_owned()) };
        pods::add_terminating(scrape, &found);
    }
}
