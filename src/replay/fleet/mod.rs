//! Replays every node that a Prometheus-compatible server knows, a few at a time.

mod figures;
mod judge;
mod nodes;
mod settings;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;

use crate::clients::prometheus::{Grid, Inquiry, MAX_POINTS, Server};
use crate::discover::settings::Overrides;
use crate::history::player::{Moment, Start, Step};
use crate::history::settings::InForce;
use crate::report::fleet::NodeResult;
pub use figures::Directories;
use figures::Figures;
use judge::Judge;
pub use nodes::Target;

/// After this many nodes in a row have failed, the server is taken to be down.
const PATIENCE: usize = 8;

pub struct Fleet {
    pub server: Server,
    pub grid: Grid,
    pub directories: Directories,
    /// The settings of a node that has no agent to tell them.
    pub assumed: InForce,
    pub changes: Overrides,
}

impl Fleet {
    /// The nodes, and what the server said was missing from the list.
    pub fn nodes(&self, matchers: Option<&str>) -> Result<(Vec<Target>, BTreeSet<String>), String> {
        let matchers =
            matchers.map(|own| own.trim().trim_start_matches('{').trim_end_matches(['}', ',']));
        let narrowing =
            matchers.filter(|own| !own.is_empty()).map(|own| format!(",{own}")).unwrap_or_default();
        let inquiry = self.server.inquiry();
        Ok((nodes::find(&inquiry, &narrowing, self.grid)?, inquiry.into_warnings()))
    }

    /// Judges the nodes on `threads` threads, each of which holds one answer at a time.
    pub fn judge(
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
                        let result = match failures.load(Ordering::Relaxed) < PATIENCE {
                            true => self.judge_one(target),
                            false => Err("not asked, since the server kept failing".to_owned()),
                        };
                        let result =
                            result.unwrap_or_else(|why| NodeResult::failed(&target.name, &why));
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

    fn start(&self, inquiry: &Inquiry, target: &Target) -> Result<(Start, bool), String> {
        let told = settings::fetch(inquiry, target, self.grid)?;
        let is_assumed = told.is_none();
        let settings = told.unwrap_or_else(|| self.assumed.clone()).into();
        Ok((Start { agent: 0, epoch: 0, node: target.name.clone(), settings }, is_assumed))
    }

    fn stretches<'a>(
        &'a self,
        inquiry: &'a Inquiry,
        target: &'a Target,
    ) -> impl Iterator<Item = Result<Figures, String>> {
        self.grid
            .parts(MAX_POINTS)
            .map(|grid| Figures::fetch(inquiry, target, &self.directories, grid))
    }

    fn judge_one(&self, target: &Target) -> Result<NodeResult, String> {
        let inquiry = self.server.inquiry();
        let (start, is_assumed) = self.start(&inquiry, target)?;
        let mut judge = Judge::new(&start, &self.changes);
        if let Some(refusal) = judge.refusal() {
            return Ok(NodeResult::refused(&target.name, refusal));
        }
        for figures in self.stretches(&inquiry, target) {
            judge.play(&figures?);
        }
        Ok(NodeResult::new(&target.name, judge.finish(), is_assumed, inquiry.into_warnings()))
    }

    /// Gives `take` one node's past, step by step. The result is what limits its worth.
    pub fn tell(&self, target: &Target, mut take: impl FnMut(Step)) -> Result<Vec<String>, String> {
        let inquiry = self.server.inquiry();
        let (start, is_assumed) = self.start(&inquiry, target)?;
        take(Step::Settings(start));
        let mut approximate = BTreeSet::new();
        for figures in self.stretches(&inquiry, target) {
            let figures = figures?;
            for index in (0..figures.grid.points).filter(|index| figures.has(*index)) {
                let second = figures.grid.time(index);
                let (time, at) = (
                    Timestamp::from_second(second).unwrap_or_default(),
                    Duration::from_secs(second.unsigned_abs()),
                );
                take(Step::Sample(Box::new(Moment {
                    time,
                    at,
                    is_pass: true,
                    sample: figures.sample(index),
                    dip: None,
                })));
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
        let partial = inquiry
            .into_warnings()
            .into_iter()
            .map(|warning| format!("The server's answer is partial: {warning}"));
        Ok([settings.to_owned()].into_iter().chain(approximate).chain(partial).collect())
    }
}
