//! Runs the engine on the live samples, and logs each change once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, SystemTime};

use evictcast_formats::base::log::Log;
use evictcast_formats::base::text::{or_none, sentence};
use evictcast_formats::base::unknown::Unknown;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::findings::{CheckResults, Finding, FindingId, Severity};
use evictcast_node::host::Host;
use evictcast_node::host::sampler::Measurement;
use evictcast_node::model::monitor::Monitor;
use evictcast_node::model::node::Node;
use evictcast_node::model::player::Past;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::thrashing::Thrashing;
use evictcast_node::model::timeline::Timeline;
use evictcast_report::fix::fix_text;
use evictcast_report::{describe_kubelet, notes};
use evictcast_signals::{Engine, Key};
use jiff::Timestamp;

use crate::death_detector::Eviction;
use crate::settings_watch::Update;

pub(crate) struct Observer {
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
    pub(crate) fn new(node: Arc<Node>, silenced: Vec<FindingId>, log: Log) -> Self {
        let engine = Engine::new(node.policy(), node.layout);
        let monitor = Monitor::new(node, silenced, SystemTime::now());

        Self {
            monitor,
            failures: BTreeMap::new(),
            past: None,
            evictions: None,
            host: None,
            thrashing: Thrashing::default(),
            log,
            engine,
            timeline: Timeline::default(),
            logged_findings: Arc::default(),
            logged_lines: BTreeSet::new(),
        }
    }

    pub(crate) fn adopt(&mut self, Update { node, resets }: Update) {
        if resets {
            self.engine.restart(node.policy(), node.layout);
        }
        self.log_node(&node);
        *self.monitor.node_mut() = node;
    }

    fn log_node(&mut self, node: &Node) {
        let logged_before = std::mem::take(&mut self.logged_lines);
        let mut say = |write: fn(&Log, String), line: String| {
            if !logged_before.contains(&line) {
                write(&self.log, line.clone());
            }
            self.logged_lines.insert(line);
        };

        let is_expected =
            node.has_running_kubelet() || node.kubelet_state() == Some(&KubeletState::Absent);
        say(
            if is_expected { Log::info } else { Log::warn },
            describe_kubelet(node),
        );
        if node.policy().doubt().is_none() {
            let hard = or_none(node.policy().setting(Key::EvictionHard));
            let soft = or_none(node.policy().setting(Key::EvictionSoft));
            say(
                Log::info,
                format!("Hard thresholds: {hard}. Soft thresholds: {soft}."),
            );
        }
        for note in notes(node) {
            say(Log::warn, note);
        }
        for refusal in &node.refusals {
            say(Log::warn, format!("The kubelet would refuse {refusal}"));
        }
    }

    fn log_findings(&mut self, checked: &Arc<CheckResults>) {
        let old = &self.logged_findings.findings;
        let new = &checked.findings;
        let is_same = |a: &Finding, b: &Finding| (a.id, a.severity) == (b.id, b.severity);
        for finding in new
            .iter()
            .filter(|finding| !old.iter().any(|other| is_same(finding, other)))
        {
            let line = format!(
                "{} {}: {}",
                finding.severity.name(),
                finding.id.name(),
                finding.message
            );
            let fix = fix_text(&finding.fix)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            match finding.severity {
                Severity::Info => self.log.info(line),
                _ => self
                    .log
                    .warn(format!("{line} {} {fix}", finding.consequence)),
            }
        }
        for finding in old
            .iter()
            .filter(|finding| new.iter().all(|other| other.id != finding.id))
        {
            self.log
                .info(format!("{} is no longer found", finding.id.name()));
        }
        self.logged_findings = Arc::clone(checked);
    }

    fn watch_stalls(&mut self, at: Duration) {
        let Some(host) = &self.host else { return };
        let node = self.monitor.node();
        if !node.has_running_kubelet() {
            self.thrashing = Thrashing::unknown(&Unknown::because("no kubelet is running"));
            return;
        }
        let before = self.thrashing.clone();
        self.thrashing.observe(at, node.stalls(host));

        let was_thrashing = before.is_warning == Some(true);
        let is_thrashing = self.thrashing.is_warning == Some(true);
        let remark = self.thrashing.remark();
        if was_thrashing && !is_thrashing {
            self.log.info("The node no longer thrashes");
        } else if !was_thrashing && let Some(remark) = remark {
            if is_thrashing {
                self.log.warn(sentence(remark));
            } else if before.remark().as_ref() != Some(&remark) {
                self.log.info(sentence(remark));
            }
        }
    }

    /// `at` is the engine's time, which no change of the wall clock moves.
    pub(crate) fn observe(
        &mut self,
        at: Duration,
        taken: SystemTime,
        Measurement { sample, health }: Measurement,
    ) -> Snapshot {
        if let Some(Past {
            engine,
            clock_offset,
        }) = self.past.as_ref().and_then(|past| past.try_recv().ok())
        {
            self.engine.inherit(engine, clock_offset);
            self.log.info("The forecast goes on from the recorded past");
        }
        let engine_time = |time: Timestamp| {
            at.saturating_sub(taken.duration_since(time.into()).unwrap_or_default())
        };
        let evictions: Vec<_> = self
            .evictions
            .iter()
            .flat_map(Receiver::try_iter)
            .map(|Eviction { signal, time }| (signal, engine_time(time)))
            .collect();
        for &(signal, time) in &evictions {
            self.engine.evicted(time, signal);
        }
        let assessment = self.engine.observe(at, &sample);
        if assessment.is_pass {
            self.watch_stalls(at);
        }

        for transition in self.timeline.observe(&sample, &assessment) {
            if transition.is_recovery() {
                self.log.info(&transition);
            } else {
                self.log.warn(&transition);
            }
        }
        for health in &health {
            let failures = self.failures.entry(health.reader).or_default();
            if !health.is_up {
                *failures += 1;
            }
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
