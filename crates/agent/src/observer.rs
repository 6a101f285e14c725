//! Runs the engine on the live samples, and logs each change once.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;
use std::time::SystemTime;

use evictcast_signals::Engine;
use evictcast_signals::Key;
use evictcast_signals::Sample;
use jiff::Timestamp;

use crate::inquest::Eviction;
use crate::log::Log;
use crate::past::Past;
use crate::settings_watch::Update;
use evictcast_formats::base::text::or_none;
use evictcast_formats::base::text::sentence;
use evictcast_node::discover::Node;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::findings::CheckResults;
use evictcast_node::findings::Finding;
use evictcast_node::findings::FindingId;
use evictcast_node::findings::Severity;
use evictcast_node::host::Host;
use evictcast_node::host::sampler::ReaderHealth;
use evictcast_node::host::stall::DAEMONS;
use evictcast_node::model::monitor::Monitor;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::thrashing::Thrashing;
use evictcast_node::model::timeline::Timeline;
use evictcast_report::describe_kubelet;
use evictcast_report::fix::fix_text;
use evictcast_report::notes;

pub struct Observer {
    pub monitor: Monitor,
    /// By reader, how many of its attempts have failed.
    pub failures: BTreeMap<&'static str, u64>,
    /// Where the recorded past arrives, once it has been read.
    pub past: Option<Receiver<Past>>,
    /// Where the real kubelet's evictions arrive.
    pub evictions: Option<Receiver<Eviction>>,
    /// Where stalls are read at each pass.
    pub host: Option<Host>,
    thrashing: Thrashing,
    log: Log,
    engine: Engine,
    timeline: Timeline,
    logged_findings: Arc<CheckResults>,
    /// The lines about the node that have been logged and still hold.
    logged_lines: BTreeSet<String>,
}

impl Observer {
    pub fn new(node: Arc<Node>, silenced: Vec<FindingId>, log: Log) -> Self {
        let engine = Engine::new(node.policy(), node.layout());
        let monitor = Monitor::new(node, silenced, SystemTime::now());
        let (failures, timeline, logged_findings, logged_lines) = Default::default();
        Self {
            monitor,
            failures,
            past: None,
            evictions: None,
            host: None,
            thrashing: Thrashing::default(),
            log,
            engine,
            timeline,
            logged_findings,
            logged_lines,
        }
    }

    pub fn adopt(&mut self, Update { node, resets }: Update) {
        if resets {
            self.engine.restart(node.policy(), node.layout());
        }
        let is_expected =
            matches!(node.kubelet.presence, KubeletState::Running(_) | KubeletState::Absent);
        let mut lines = vec![(!is_expected, describe_kubelet(&node))];
        if node.policy().doubt().is_none() {
            let keys = [Key::EvictionHard, Key::EvictionSoft];
            let [hard, soft] = keys.map(|key| or_none(node.policy().setting(key)));
            lines.push((false, format!("Hard thresholds: {hard}. Soft thresholds: {soft}.")));
        }
        lines.extend(notes(&node).into_iter().map(|note| (true, note)));
        let refusals = node.refusals.iter();
        lines.extend(refusals.map(|refusal| (true, format!("The kubelet would refuse {refusal}"))));
        for (is_warning, line) in lines.iter().filter(|(_, line)| !self.logged_lines.contains(line))
        {
            if *is_warning { self.log.warn(line) } else { self.log.info(line) }
        }
        self.logged_lines = lines.into_iter().map(|(_, line)| line).collect();
        *self.monitor.node_mut() = node;
    }

    fn log_findings(&mut self, checked: &Arc<CheckResults>) {
        let (old, new) = (&self.logged_findings.findings, &checked.findings);
        let is_same = |a: &Finding, b: &Finding| (a.id, a.severity) == (b.id, b.severity);
        for finding in new.iter().filter(|finding| !old.iter().any(|other| is_same(finding, other)))
        {
            let line =
                format!("{} {}: {}", finding.severity.name(), finding.id.name(), finding.message);
            let fix = fix_text(&finding.fix).split_whitespace().collect::<Vec<_>>().join(" ");
            match finding.severity {
                Severity::Info => self.log.info(line),
                _ => self.log.warn(format!("{line} {} {fix}", finding.consequence)),
            }
        }
        for finding in old.iter().filter(|finding| new.iter().all(|other| other.id != finding.id)) {
            self.log.info(format!("{} is no longer found", finding.id.name()));
        }
        self.logged_findings = Arc::clone(checked);
    }

    fn watch_stalls(&mut self, at: Duration) {
        let (Some(host), node) = (&self.host, self.monitor.node()) else { return };
        if !node.kubelet.presence.is_running() {
            return self.thrashing =
                Thrashing::told(DAEMONS.map(|_| Err("no kubelet is running".to_owned())), None);
        }
        let before = self.thrashing.clone();
        self.thrashing.observe(at, host.stalls(&node.plan));
        match (before.is_warning, self.thrashing.is_warning, self.thrashing.remark()) {
            (None | Some(false), Some(true), Some(remark)) => self.log.warn(sentence(remark)),
            (Some(true), None | Some(false), _) => self.log.info("The node no longer thrashes"),
            (.., Some(remark))
                if self.thrashing.is_warning != Some(true)
                    && before.remark().as_ref() != Some(&remark) =>
            {
                self.log.info(sentence(remark))
            }
            _ => {}
        }
    }

    /// `at` is the engine's time, which no change of the wall clock moves.
    pub fn observe(
        &mut self,
        at: Duration,
        taken: SystemTime,
        (sample, health): (Sample, Vec<ReaderHealth>),
    ) -> Snapshot {
        if let Some((earlier, later)) = self.past.as_ref().and_then(|past| past.try_recv().ok()) {
            self.engine.inherit(earlier, later);
            self.log.info("The forecast goes on from the recorded past");
        }
        let engine_time = |time: Timestamp| {
            at.saturating_sub(taken.duration_since(time.into()).unwrap_or_default())
        };
        let evictions: Vec<_> = self
            .evictions
            .iter()
            .flat_map(Receiver::try_iter)
            .map(|(signal, time)| (signal, engine_time(time)))
            .collect();
        evictions.iter().for_each(|&(signal, time)| self.engine.evicted(time, signal));
        let assessment = self.engine.observe(at, &sample);
        if assessment.is_pass {
            self.watch_stalls(at);
        }

        for transition in self.timeline.observe(&sample, &assessment) {
            if transition.is_recovery() {
                self.log.info(&transition)
            } else {
                self.log.warn(&transition)
            }
        }
        for health in &health {
            *self.failures.entry(health.reader).or_default() += u64::from(!health.is_up);
        }
        self.monitor.observe(taken, sample, assessment);
        let snapshot = Snapshot {
            health,
            evictions,
            thrashing: self.thrashing.clone(),
            ..self.monitor.snapshot().clone()
        };
        self.log_findings(&snapshot.checked);
        snapshot
    }
}
