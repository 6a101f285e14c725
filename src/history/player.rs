//! Runs the engine on samples from the past, as the agent ran it when they were taken.

use std::sync::Arc;
use std::time::Duration;

use evictcast_signals::{
    Assessment, Engine, Observation, PASS_PERIOD, Policy, Reading, Refusal, Resource, Sample,
    Signal,
};
use jiff::Timestamp;

use super::settings::InForce;
use crate::discover::settings::Overrides;
use crate::pods::leaders::Leaders;

/// One thing from the past.
#[derive(Clone, Debug)]
pub enum Step {
    Settings(Start),
    Sample(Box<Moment>),
    Pods(Timestamp, Leaders),
}

/// The settings from here on. Repeating the last one changes nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    /// Tells one run of the agent from another. Each has a clock and an engine of its own.
    pub agent: i64,
    /// Goes up each time that the kubelet's timers start again.
    pub epoch: u64,
    pub node: String,
    pub settings: Arc<InForce>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moment {
    pub time: Timestamp,
    /// The engine's time, which no change of the wall clock moves.
    pub at: Duration,
    pub is_pass: bool,
    pub sample: Sample,
    /// The least that each signal had since the last pass, if those samples are gone.
    pub dip: Option<Sample>,
}

/// One kubelet's engine, under the settings of the time with some changes.
pub struct Player {
    changes: Overrides,
    start: Option<Start>,
    pub policy: Policy,
    engine: Engine,
    /// What the changes add to the limit of the pods' cgroup.
    more_allocatable: i64,
    last_pass: Option<Duration>,
}

impl Player {
    pub fn new(changes: Overrides) -> Self {
        let unknown = InForce {
            doubt: Some("the settings of that time are lost".to_owned()),
            ..InForce::default()
        };
        let policy = unknown.policy(&changes);
        let engine = Engine::new(&policy, None);
        Self { changes, start: None, policy, engine, more_allocatable: 0, last_pass: None }
    }

    pub fn adopt(&mut self, start: &Start) {
        if self.start.as_ref() == Some(start) {
            return;
        }
        let (policy, layout) = (start.settings.policy(&self.changes), start.settings.layout());
        match self.start.replace(start.clone()) {
            Some(before) if before.agent == start.agent => self.engine.restart(&policy, layout),
            _ => self.engine = Engine::new(&policy, layout),
        }
        let kept = |policy: &Policy| {
            if policy.enforces_pods() { policy.reserved(Resource::Memory) } else { 0 }
        };
        self.more_allocatable =
            kept(&start.settings.policy(&Overrides::default())).saturating_sub(kept(&policy));
        (self.policy, self.last_pass) = (policy, None);
    }

    /// A figure as this kubelet would have seen it: reservations set the pods' cgroup's limit.
    pub fn adjusted(&self, signal: Signal, seen: Observation) -> Observation {
        let more = if signal == Signal::AllocatableMemory { self.more_allocatable } else { 0 };
        Observation {
            available: seen.available.saturating_add(more),
            capacity: seen.capacity.saturating_add(more),
        }
    }

    pub fn adjust(&self, sample: &mut Sample) {
        let signal = Signal::AllocatableMemory;
        if let Some(seen) = sample.get(signal).observation() {
            sample.set(signal, Reading::Known(self.adjusted(signal, seen)));
        }
    }

    /// What the kubelet would refuse of the changes, as opposed to the settings of the time.
    pub fn refusal(&self) -> Option<&Refusal> {
        let before = self.start.as_ref().map(|start| start.settings.policy(&Overrides::default()));
        let is_old =
            |own: &&Refusal| before.as_ref().is_some_and(|before| before.refusals().contains(own));
        self.policy.refusals().iter().find(|own| !is_old(own))
    }

    pub fn assess(&mut self, at: Duration, is_pass: bool, sample: &Sample) -> Assessment {
        // A clock that went back means another agent, whose settings were lost to damage.
        if self.last_pass.is_some_and(|last| at < last) {
            let layout = self.start.as_ref().and_then(|start| start.settings.layout());
            (self.engine, self.last_pass) = (Engine::new(&self.policy, layout), None);
        }
        // Only damage leaves a sample this far from a pass.
        if is_pass || self.last_pass.is_none_or(|last| at - last >= PASS_PERIOD) {
            self.last_pass = Some(at);
            return self.engine.pass(at, sample);
        }
        self.engine.between_passes(at, sample)
    }
}
