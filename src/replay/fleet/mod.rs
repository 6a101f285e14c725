//! Replays every node that a Prometheus-compatible server knows, a few at a time.

mod figures;
mod impact;
mod nodes;
mod report;
pub mod result;
mod settings;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use crate::clients::prometheus::{Grid, MAX_POINTS, QuerySession, Server};
use crate::discover::settings::Overrides;
use crate::storage::entry::{Entry, SettingsEpoch, TimedSample};
use crate::storage::settings::RecordedSettings;
pub use figures::Directories;
use figures::NodeSeries;
use impact::ImpactBuilder;
pub use nodes::Target;
use result::{NodeError, NodeResult};

/// After this many nodes in a row have failed, the server is taken to be down.
const MAX_FAILURES: usize = 8;
const NOT_ASKED: &str = "not asked, since the server kept failing";

pub struct Fleet {
    pub server: Server,
    pub grid: Grid,
    pub directories: Directories,
    /// The settings of a node that has no agent to tell them.
    pub assumed: RecordedSettings,
    pub changes: Overrides,
}

impl Fleet {
    /// The nodes, and what the server said was missing from the list.
    pub fn nodes(&self, matchers: Option<&str>) -> Result<(Vec<Target>, BTreeSet<String>), String> {
        let matchers =
            matchers.map(|text| text.trim().trim_start_matches('{').trim_end_matches(['}', ',']));
        let matchers = matchers.filter(|text| !text.is_empty());
        let narrowing = matchers.map(|text| format!(",{text}")).unwrap_or_default();
        let session = self.server.session();
        Ok((nodes::find(&session, &narrowing, self.grid)?, session.into_warnings()))
    }

    /// Compares the settings for each node, on `threads` threads. Each holds one answer at a time.
    pub fn compare(
        &self,
        targets: &[Target],
        threads: usize,
        mut progress: impl FnMut(usize),
    ) -> Vec<NodeResult> {
        let (next, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let (sender, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for sender in vec![sender; threads.min(targets.len())] {
                let (next, failures) = (&next, &failures);
                scope.spawn(move || {
                    while let Some(target) = targets.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let result = match failures.load(Ordering::Relaxed) < MAX_FAILURES {
                            true => self.compare_one(target),
                            false => Err(NodeError::Query(NOT_ASKED.to_owned())),
                        };
                        let result = result.unwrap_or_else(|error| NodeResult {
                            node: target.name.clone(),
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

    fn start(
        &self,
        session: &QuerySession,
        target: &Target,
    ) -> Result<(SettingsEpoch, bool), String> {
        let told = settings::fetch(session, target, self.grid)?;
        let is_assumed = told.is_none();
        let settings = told.unwrap_or_else(|| self.assumed.clone()).into();
        Ok((SettingsEpoch { agent: 0, epoch: 0, node: target.name.clone(), settings }, is_assumed))
    }

    fn stretches<'a>(
        &'a self,
        session: &'a QuerySession,
        target: &'a Target,
    ) -> impl Iterator<Item = Result<NodeSeries, String>> {
        self.grid
            .parts(MAX_POINTS)
            .map(|grid| NodeSeries::fetch(session, target, &self.directories, grid))
    }

    fn compare_one(&self, target: &Target) -> Result<NodeResult, NodeError> {
        let session = self.server.session();
        let (epoch, settings_assumed) = self.start(&session, target).map_err(NodeError::Query)?;
        let mut builder = ImpactBuilder::new(&epoch, &self.changes);
        if let Some(refusal) = builder.what_if.refusal() {
            return Err(NodeError::Refused(refusal.clone()));
        }
        for figures in self.stretches(&session, target) {
            builder.play(&figures.map_err(NodeError::Query)?);
        }
        let (warnings, impact) = (session.into_warnings(), builder.finish());
        Ok(NodeResult {
            node: target.name.clone(),
            error: None,
            settings_assumed,
            warnings,
            impact,
        })
    }

    /// Gives `take` one node's past, entry by entry. Returns notes on how far the data can be
    /// trusted.
    pub fn replay_node(
        &self,
        target: &Target,
        mut take: impl FnMut(Entry),
    ) -> Result<Vec<String>, String> {
        let session = self.server.session();
        let (start, is_assumed) = self.start(&session, target)?;
        take(Entry::Settings(start));
        let mut approximate = BTreeSet::new();
        for figures in self.stretches(&session, target) {
            let figures = figures?;
            for index in (0..figures.grid.points).filter(|index| figures.has(*index)) {
                let (time, sample) = (figures.grid.timestamp(index), figures.sample(index));
                let at = Duration::from_secs(time.as_second().unsigned_abs());
                let sample = TimedSample { time, at, is_pass: true, sample, dip: None };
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
