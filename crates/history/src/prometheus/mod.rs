//! What a Prometheus-compatible server has of each node: its settings, its signals and its pods.

pub mod cluster;
pub mod columns;
pub mod figures;
pub mod labels;
mod nodes;
mod one_node;
pub mod pods;
pub mod settings;
mod stand_ins;
mod targets;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use evictcast_signals::Key;
use evictcast_signals::Layout;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;

use columns::NodeQueries;
use evictcast_formats::storage::entry::Entry;
use evictcast_formats::storage::entry::SettingsEpoch;
use evictcast_formats::storage::entry::TimedSample;
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_net::prometheus::Grid;
use evictcast_net::prometheus::MAX_POINTS;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::Server;
use evictcast_net::prometheus::matcher::Matcher;
use evictcast_node::discover::settings::Overrides;
use figures::NodeSeries;
pub use nodes::FleetNode;
pub use stand_ins::Directories;
use stand_ins::StandIns;

/// After this many nodes in a row have failed, the server is taken to be down.
const MAX_FAILURES: usize = 8;
const NOT_ASKED: &str = "not asked, since the server kept failing";

#[derive(Clone)]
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

    /// Works through the nodes on `threads` threads. Each holds one answer at a time.
    pub fn each<T: Send>(
        nodes: &[FleetNode],
        threads: usize,
        work: impl Fn(&FleetNode) -> Result<T, String> + Sync,
        mut progress: impl FnMut(usize),
    ) -> Vec<(&FleetNode, Result<T, String>)> {
        let (next, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (sender, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; threads.min(nodes.len())] {
                let (next, failures, work) = (&next, &failures, &work);
                scope.spawn(move || {
                    while let Some(node) = nodes.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let result = match failures.load(Ordering::Relaxed) < MAX_FAILURES {
                            true => work(node),
                            false => Err(NOT_ASKED.to_owned()),
                        };
                        match result {
                            Err(_) => _ = failures.fetch_add(1, Ordering::Relaxed),
                            Ok(_) => failures.store(0, Ordering::Relaxed),
                        }
                        let _ = sender.send((node, result));
                    }
                });
            }
            results.iter().zip(1..).map(|(result, done)| (progress(done), result).1).collect()
        })
    }

    /// The node's present settings, and whether they are assumed.
    pub fn start(
        &self,
        session: &QuerySession,
        node: &FleetNode,
    ) -> Result<(SettingsEpoch, bool), String> {
        let told = match &node.policy {
            None => settings::fetch(session, node, self.grid)?,
            Some(policy) => Some(RecordedSettings::of(policy, None)),
        };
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

    pub fn stretches<'a>(
        &'a self,
        session: &'a QuerySession,
        node: &'a FleetNode,
        (epoch, is_assumed): (&SettingsEpoch, bool),
    ) -> impl Iterator<Item = Result<NodeSeries, String>> + use<'a> {
        let present = epoch.settings.policy();
        let version = self
            .changes
            .version
            .or(node.kubelet_version)
            .or((!is_assumed).then(|| present.version()));
        let kept_from_pods = present.kept_from_pods();
        self.grid.parts(MAX_POINTS).map(move |grid| {
            let queries = NodeQueries { session, node, grid };
            let mut figures = NodeSeries::of_agent(&queries)?;
            StandIns { queries: &queries, directories: &self.directories, version, kept_from_pods }
                .add_to(&mut figures)?;
            Ok(figures)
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
