//! The agent's memory: turns each sample into a snapshot, and logs each change once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_signals::{Engine, Key, Sample};

use super::follow::Update;
use super::log::Log;
use crate::discover::Node;
use crate::discover::kubelet::Presence;
use crate::findings::history::History;
use crate::findings::{self, Checked, Finding, Severity};
use crate::host::sampler::Health;
use crate::report::minima::Minima;
use crate::report::snapshot::Snapshot;
use crate::report::timeline::{Timeline, Transition};
use crate::report::{describe_kubelet, notes};

pub struct Monitor {
    pub node: Arc<Node>,
    /// By reader, how many of its attempts have failed.
    pub failures: BTreeMap<&'static str, u64>,
    log: Log,
    engine: Engine,
    timeline: Timeline,
    minima: Minima,
    checked: Arc<Checked>,
    history: History,
    silence: Vec<String>,
    /// Whether the node has changed since the rules last ran.
    is_unchecked: bool,
    transitions: Vec<SystemTime>,
    /// What has been logged about the node and still holds.
    said: BTreeSet<String>,
}

impl Monitor {
    pub fn new(node: Arc<Node>, silence: Vec<String>, log: Log) -> Self {
        Self {
            engine: Engine::new(node.policy(), node.layout()),
            failures: BTreeMap::new(),
            timeline: Timeline::default(),
            minima: Minima::default(),
            checked: Arc::default(),
            history: History::default(),
            silence,
            is_unchecked: false,
            transitions: Vec::new(),
            said: BTreeSet::new(),
            node,
            log,
        }
    }

    pub fn adopt(&mut self, Update { node, resets }: Update) {
        if resets {
            self.engine.restart(node.policy(), node.layout());
        }
        let is_expected = matches!(node.kubelet.presence, Presence::Running(_) | Presence::Absent);
        let mut lines = vec![(!is_expected, describe_kubelet(&node))];
        if node.policy().doubt().is_none() {
            let listed =
                |key| Some(node.policy().setting(key).to_string()).filter(|list| !list.is_empty());
            let [hard, soft] = [Key::EvictionHard, Key::EvictionSoft]
                .map(|key| listed(key).unwrap_or("none".to_owned()));
            lines.push((false, format!("Hard thresholds: {hard}. Soft thresholds: {soft}.")));
        }
        lines.extend(notes(&node).into_iter().map(|note| (true, note)));
        lines.extend(
            node.refusals
                .iter()
                .map(|refusal| (true, format!("The kubelet would refuse {refusal}"))),
        );
        for (is_warning, line) in lines.iter().filter(|(_, line)| !self.said.contains(line)) {
            if *is_warning { self.log.warn(line) } else { self.log.info(line) }
        }
        self.said = lines.into_iter().map(|(_, line)| line).collect();
        self.is_unchecked = true;
        self.node = node;
    }

    fn check(&mut self, sample: &Sample) {
        let checked = findings::check(&self.node, sample, Some(&self.history), &self.silence);
        let (old, new) = (&self.checked.findings, &checked.findings);
        let is_same = |a: &Finding, b: &Finding| (a.id, a.severity) == (b.id, b.severity);
        for finding in new.iter().filter(|finding| !old.iter().any(|other| is_same(finding, other)))
        {
            let line = format!("{} {}: {}", finding.severity.name(), finding.id, finding.message);
            let fix = finding.fix.split_whitespace().collect::<Vec<_>>().join(" ");
            match finding.severity {
                Severity::Info => self.log.info(line),
                _ => self.log.warn(format!("{line} {} {fix}", finding.consequence)),
            }
        }
        for finding in old.iter().filter(|finding| new.iter().all(|other| other.id != finding.id)) {
            self.log.info(format!("{} is no longer found", finding.id));
        }
        self.checked = checked.into();
    }

    /// `at` is the engine's time, which no change of the wall clock moves.
    pub fn observe(
        &mut self,
        at: Duration,
        taken: SystemTime,
        (sample, health): (Sample, Vec<Health>),
    ) -> Snapshot {
        let assessment = self.engine.observe(at, &sample);
        self.transitions.resize(assessment.conditions.len(), taken);
        for transition in self.timeline.observe(&sample, &assessment) {
            if transition.is_recovery() {
                self.log.info(&transition)
            } else {
                self.log.warn(&transition)
            }
            if let Transition::Condition(state) = transition {
                self.transitions[state.condition as usize] = taken;
            }
        }
        if assessment.is_pass {
            self.history.observe(&assessment);
        }
        if std::mem::take(&mut self.is_unchecked) || assessment.is_pass {
            self.check(&sample);
        }
        for health in &health {
            *self.failures.entry(health.reader).or_default() += u64::from(!health.is_up);
        }
        Snapshot {
            node: Arc::clone(&self.node),
            checked: Arc::clone(&self.checked),
            transitions: self.transitions.clone(),
            lowest: self.minima.observe(at, &sample),
            sample,
            health,
            assessment,
            taken,
        }
    }
}
