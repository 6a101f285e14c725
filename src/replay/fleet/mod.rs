//! Replays every node that a Prometheus-compatible server knows, a few at a time.

mod columns;
mod figures;
mod impact;
mod nodes;
mod report;
pub mod result;
mod settings;
mod stand_ins;
mod targets;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use crate::base::figures::{kept_from_pods, reserved_millicores};
use crate::clients::prometheus::matcher::Matcher;
use crate::clients::prometheus::{Grid, MAX_POINTS, QuerySession, Server};
use crate::discover::settings::Overrides;
use crate::storage::entry::{Entry, SettingsEpoch, TimedSample};
use crate::storage::settings::RecordedSettings;
use columns::NodeQueries;
use evictcast_signals::{Key, Layout, Policy, Quantity, Resource};
use figures::NodeSeries;
use impact::ImpactBuilder;
pub use nodes::FleetNode;
use result::{NodeError, NodeResult};
pub use stand_ins::Directories;
use stand_ins::StandIns;

/// After this many nodes in a row have failed, the server is taken to be down.
const MAX_FAILURES: usize = 8;
const NOT_ASKED: &str = "not asked, since the server kept failing";

pub struct Fleet {
    pub server: Server,
    pub grid: Grid,
    pub directories: Directories,
    pub matchers: Vec<Matcher>,
    /// The settings of a node that has no agent to tell them.
    pub current: Overrides,
    pub changes: Overrides,
}

impl Fleet {
    /// The nodes, and what the server said was missing from the list.
    pub fn nodes(&self) -> Result<(Vec<FleetNode>, BTreeSet<String>), String> {
        let session = self.server.session();
        Ok((nodes::find(&session, &self.matchers, self.grid)?, session.into_warnings()))
    }

    /// Compares the settings for each node, on `threads` threads. Each holds one answer at a time.
    pub fn compare(
        &self,
        nodes: &[FleetNode],
        threads: usize,
        mut progress: impl FnMut(usize),
    ) -> Vec<NodeResult> {
        let (next, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (sender, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; threads.min(nodes.len())] {
                let (next, failures) = (&next, &failures);
                scope.spawn(move || {
                    while let Some(node) = nodes.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let result = match failures.load(Ordering::Relaxed) < MAX_FAILURES {
                            true => self.compare_one(node),
                            false => Err(NodeError::Query(NOT_ASKED.to_owned())),
                        };
                        let result = result.unwrap_or_else(|error| NodeResult {
                            node: node.name.clone(),
                            error: Some(error),
                            ..NodeResult::default()
                        });
                        match result.error {
                            Some(_) => _ = failures.fetch_add(1, Ordering::Relaxed),
                            None => failures.store(0, Ordering::Relaxed),
                        }
                        let _ = sender.send(result);
                    }
                });
            }
            results.iter().zip(1..).map(|(result, done)| (progress(done), result).1).collect()
        })
    }

    /// The node's present settings, and whether they are assumed.
    fn start(
        &self,
        session: &QuerySession,
        node: &FleetNode,
    ) -> Result<(SettingsEpoch, bool), String> {
        let told = settings::fetch(session, node, self.grid)?;
        let is_assumed = told.is_none();
        let settings = told.map_or_else(|| self.assume(session, node), Ok)?.into();
        Ok((SettingsEpoch { agent: 0, epoch: 0, node: node.name.clone(), settings }, is_assumed))
    }

    fn assume(&self, session: &QuerySession, node: &FleetNode) -> Result<RecordedSettings, String> {
        let version = self.current.version.or(node.kubelet_version);
        let mut current = Overrides { version, ..self.current.clone() };
        if current.config.is_none() {
            let defaults = current.policy();
            let hard =
                |capacity| defaults.allocatable(Resource::Memory, capacity, 0).hard_threshold;
            let reserved = settings::reserved_memory(session, node, self.grid, hard)?
                .filter(|bytes| *bytes > 0);
            current
                .flags
                .extend(reserved.map(|bytes| {
                    (Key::KubeReserved, format!("memory={}", Quantity::bytes(bytes)))
                }));
        }
        Ok(RecordedSettings::of(&current.policy(), Some(Layout::Single)))
    }

    fn stretches<'a>(
        &'a self,
        session: &'a QuerySession,
        node: &'a FleetNode,
        (epoch, is_assumed): (&SettingsEpoch, bool),
    ) -> impl Iterator<Item = Result<NodeSeries, String>> + use<'a> {
        let present = Policy::merge(&epoch.settings.layers(None, false));
        let version = self
            .changes
            .version
            .or(node.kubelet_version)
            .or((!is_assumed).then(|| present.version()));
        let kept_from_pods = kept_from_pods(&present);
        self.grid.parts(MAX_POINTS).map(move |grid| {
            let queries = NodeQueries { session, node, grid };
            let mut figures = NodeSeries::of_agent(&queries)?;
            StandIns { queries: &queries, directories: &self.directories, version, kept_from_pods }
                .add_to(&mut figures)?;
            Ok(figures)
        })
    }

    fn compare_one(&self, node: &FleetNode) -> Result<NodeResult, NodeError> {
        let session = self.server.session();
        let (epoch, settings_assumed) = self.start(&session, node).map_err(NodeError::Query)?;
        let mut builder = ImpactBuilder::new(&epoch, settings_assumed, &self.changes);
        if let Some(refusal) = builder.what_if.refusal() {
            return Err(NodeError::Refused(refusal.clone()));
        }
        for figures in self.stretches(&session, node, (&epoch, settings_assumed)) {
            builder.play(&figures.map_err(NodeError::Query)?);
        }
        let reserved = reserved_millicores(&builder.what_if.pair()[1].player.policy);
        let is_raised = reserved > reserved_millicores(&builder.what_if.pair()[0].player.policy);
        let mut impact = builder.finish();
        // Every node has one core at least.
        if let Some(impact) = impact.as_mut().filter(|_| is_raised && reserved > 1000) {
            let cores = settings::cores(&session, node, self.grid).map_err(NodeError::Query)?;
            impact.lacks_cores = cores.is_none();
            let refusal = cores.filter(|cores| reserved > cores.saturating_mul(1000)).map(|cores| {
        format!("its kubelet would not start: the reservations keep back {} cores, and the node has {cores}", reserved as f64 / 1000.0)
    });
            impact.refusal = impact.refusal.take().or(refusal);
        }
        let warnings = session.into_warnings();
        Ok(NodeResult {
            node: node.name.clone(),
            error: None,
            is_present: node.is_present,
            settings_assumed,
            warnings,
            impact,
        })
    }

    /// Gives `take` one node's past, entry by entry. Returns notes on how far the data can be
    /// trusted.
    pub fn replay_node(
        &self,
        node: &FleetNode,
        mut take: impl FnMut(Entry),
    ) -> Result<Vec<String>, String> {
        let session = self.server.session();
        let (start, is_assumed) = self.start(&session, node)?;
        take(Entry::Settings(start.clone()));
        let mut approximate = BTreeSet::new();
        for figures in self.stretches(&session, node, (&start, is_assumed)) {
            let figures = figures?;
            for index in (0..figures.grid.points).filter(|index| figures.has(*index)) {
                let (time, sample) = (figures.grid.timestamp(index), figures.sample(index));
                let at = Duration::from_secs(time.as_second().unsigned_abs());
                let sample = TimedSample {
                    time,
                    at,
                    is_pass: true,
                    sample,
                    dip: None,
                    evictions: Vec::new(),
                };
                take(Entry::Sample(sample.into()));
            }
            approximate.extend(figures.approximate);
        }
        let settings = match is_assumed {
            true => {
                "The node has no agent, so its settings are assumed. Give them with --current-config."
            }
            false => "The node's latest settings are taken to have held throughout.",
        };
        let approximate = approximate
            .iter()
            .map(|(signal, source)| format!("{signal} is approximate: it is from {source}."));
        let warnings = session.into_warnings().into_iter();
        let partial = warnings.map(|warning| format!("The server's answer is partial: {warning}"));
        Ok([settings.to_owned()].into_iter().chain(approximate).chain(partial).collect())
    }
}
