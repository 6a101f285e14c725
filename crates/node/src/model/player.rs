//! Runs the engine on samples from the past, as the agent ran it when they were taken.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_formats::storage::entry::{SettingsEpoch, TimedSample};
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_signals::{
    Assessment, Engine, Observation, PASS_PERIOD, Policy, Reading, Refusal, Sample, Signal,
    Threshold,
};
use jiff::Timestamp;

use super::node::{Node, NodeSource};
use crate::discover::settings::{Overrides, Settings};
use crate::discover::version::KubeletRelease;

/// An engine that has seen an earlier agent's passes.
pub struct Past {
    pub engine: Engine,
    /// How much later the clock of the present agent started.
    pub clock_offset: Duration,
}

/// One kubelet's engine, under the settings of the time with some changes.
pub struct Player {
    changes: Overrides,
    epoch: Option<SettingsEpoch>,
    pub policy: Policy,
    pub thresholds: Vec<Threshold>,
    engine: Engine,
    /// What the changes add to the limit of the pods' cgroup.
    more_allocatable: i64,
    last_pass: Option<Duration>,
    /// The last pass's time on its agent's own clock, and on the wall clock.
    last_sample: Option<(Duration, Timestamp)>,
}

impl Player {
    pub fn new(changes: Overrides) -> Self {
        let unknown = RecordedSettings {
            doubt: Some("the settings of that time are lost".to_owned()),
            ..RecordedSettings::default()
        };
        let policy = policy_of(&unknown, &changes);
        let engine = Engine::new(&policy, None);
        Self {
            changes,
            epoch: None,
            thresholds: policy.thresholds(None),
            policy,
            engine,
            more_allocatable: 0,
            last_pass: None,
            last_sample: None,
        }
    }

    pub fn adopt(&mut self, epoch: &SettingsEpoch) {
        if self.epoch.as_ref() == Some(epoch) {
            return;
        }
        let policy = policy_of(&epoch.settings, &self.changes);
        let layout = epoch.settings.layout;
        // Under proposed settings, a version that was learned late can change what the timers run
        // for.
        let thresholds = policy.thresholds(layout);
        let is_same = thresholds == self.thresholds && policy.has_same_timers(&self.policy, layout);
        match self
            .epoch
            .as_ref()
            .filter(|before| before.agent == epoch.agent)
        {
            Some(before) if is_same && epoch.continues(before) => {}
            Some(_) => {
                self.engine.restart(&policy, layout);
                self.last_pass = None;
            }
            None => {
                let past = self.past_for(epoch.agent);
                let started = Timestamp::from_millisecond(epoch.agent).ok();
                self.last_sample = started.map(|started| (Duration::ZERO, started));
                self.engine = Engine::new(&policy, layout);
                self.last_pass = None;
                if let Some(past) = past {
                    self.engine.inherit(past.engine, past.clock_offset);
                }
            }
        }
        self.epoch = Some(epoch.clone());
        let kept_then = policy_of(&epoch.settings, &Overrides::default()).kept_from_pods();
        self.more_allocatable = kept_then.saturating_sub(policy.kept_from_pods());
        self.policy = policy;
        self.thresholds = thresholds;
    }

    /// What an agent that started at this Unix millisecond can take over. The wall clock may have
    /// stepped during the earlier run, so it measures only the pause between the two.
    pub fn past_for(&self, agent: i64) -> Option<Past> {
        let (at, time) = self.last_sample?;
        let pause = u64::try_from(agent.saturating_sub(time.as_millisecond())).unwrap_or(0);
        Some(Past {
            engine: self.engine.clone(),
            clock_offset: at.saturating_add(Duration::from_millis(pause)),
        })
    }

    /// The signals that the settings give a threshold, without those that the kubelet copies one
    /// to.
    pub fn guarded_signals(&self) -> BTreeSet<Signal> {
        let written = self
            .thresholds
            .iter()
            .filter(|threshold| threshold.copied_from().is_none());
        written.map(Threshold::signal).collect()
    }

    /// The node, as far as the settings of the time tell of it.
    pub fn node(&self) -> Node {
        let source = NodeSource::Agent {
            description: "a recording".to_owned(),
            is_running: true,
            is_imagefs_missing: false,
            notes: Vec::new(),
        };
        let release = KubeletRelease::measured(self.policy.version(), "the recording");
        let settings = Settings {
            policy: self.policy.clone(),
            ..Overrides::default().settings()
        };
        Node {
            layout: self.epoch.as_ref().and_then(|epoch| epoch.settings.layout),
            ..Node::new(source, release, settings)
        }
    }

    pub fn has_given_version(&self) -> bool {
        self.changes.version.is_some()
    }

    /// A figure as this kubelet would have seen it: reservations set the pods' cgroup's limit.
    pub fn adjusted(&self, signal: Signal, seen: Observation) -> Observation {
        let more = if signal == Signal::AllocatableMemory {
            self.more_allocatable
        } else {
            0
        };
        Observation {
            available: seen.available.saturating_add(more),
            capacity: seen.capacity.saturating_add(more),
        }
    }

    pub fn adjust(&self, sample: &mut Sample) {
        let signal = Signal::AllocatableMemory;
        if let Some(seen) = sample.observation(signal) {
            sample.set(signal, Reading::Known(self.adjusted(signal, seen)));
        }
    }

    /// What the kubelet would refuse of the changes. Refusals of the recorded settings do not
    /// count.
    pub fn refusal(&self) -> Option<&Refusal> {
        let before = self
            .epoch
            .as_ref()
            .map(|epoch| policy_of(&epoch.settings, &Overrides::default()));
        let is_old = |refusal: &&Refusal| {
            before
                .as_ref()
                .is_some_and(|before| before.refusals().contains(refusal))
        };
        self.policy
            .refusals()
            .iter()
            .find(|refusal| !is_old(refusal))
    }

    /// Takes in what a recorded sample has besides its figures. It comes before [`Self::assess`].
    pub fn note(&mut self, timed: &TimedSample) {
        // A restarted agent reads back only the passes, and a replay must come to the same.
        if timed.is_pass {
            self.last_sample = Some((timed.at, timed.time));
        }
        self.note_evictions(timed);
    }

    /// Tells the engine of the real kubelet's evictions. Changed settings get only those for
    /// which they have a threshold that is at least as high and as quick.
    fn note_evictions(&mut self, timed: &TimedSample) {
        if timed.evictions.is_empty() {
            return;
        }
        let Some(epoch) = self.epoch.as_ref() else {
            return;
        };
        let then =
            policy_of(&epoch.settings, &Overrides::default()).thresholds(epoch.settings.layout);
        for &(signal, at) in &timed.evictions {
            let capacity = timed
                .sample
                .observation(signal)
                .map_or(0, |seen| seen.capacity);
            let is_kept = |old: &Threshold| {
                self.thresholds.iter().any(|new| {
                    new.signal() == signal
                        && new.level(capacity) >= old.level(capacity)
                        && new.grace_period() <= old.grace_period()
                })
            };
            let has_more_room = signal == Signal::AllocatableMemory && self.more_allocatable > 0;
            if !has_more_room
                && then
                    .iter()
                    .filter(|old| old.signal() == signal)
                    .all(is_kept)
            {
                self.engine.evicted(at, signal);
            }
        }
    }

    pub fn assess(&mut self, at: Duration, is_pass: bool, sample: &Sample) -> Assessment {
        // The clock went back, so the agent restarted and the record of that was lost to damage.
        if self.last_pass.is_some_and(|last| at < last) {
            let layout = self.epoch.as_ref().and_then(|epoch| epoch.settings.layout);
            self.engine = Engine::new(&self.policy, layout);
            self.last_pass = None;
        }
        // A pass is overdue only if its record was damaged. This sample then stands in for it.
        if is_pass || self.last_pass.is_none_or(|last| at - last >= PASS_PERIOD) {
            self.last_pass = Some(at);
            return self.engine.pass(at, sample);
        }
        self.engine.between_passes(at, sample)
    }
}

/// The recorded settings with these changes, made as they would be on the node.
pub(super) fn policy_of(settings: &RecordedSettings, changes: &Overrides) -> Policy {
    let changes = changes.on_node_with(|| settings.policy());
    Settings::overridden(
        settings.layers(changes.version, changes.config.is_some()),
        &changes,
    )
    .policy
}
