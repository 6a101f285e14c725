//! One node's signals over a stretch of time: our own figures, and wherever those lack, stand-ins.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::terms::unit;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, whole};
use evictcast_signals::{Filesystem, Observation, Reading, Sample, Signal};

use super::columns::{NodeQueries, SampleColumn};
use super::targets::Exporter;

pub struct NodeSeries {
    pub grid: Grid,

    signals: BTreeMap<Signal, SignalColumns>,
    /// The times at which our agent ran. A signal that it could not read then stays unknown.
    has_agent: Vec<bool>,
    /// The signals that are not our own figures throughout, each with what it was worked out from.
    pub approximate: BTreeSet<(Signal, &'static str)>,
}

struct SignalColumns {
    available: SampleColumn,
    capacity: SampleColumn,
}

impl NodeSeries {
    /// The figures that the node's agent exported.
    pub(crate) fn of_agent(queries: &NodeQueries) -> Result<Self, QueryError> {
        let grid = queries.grid;
        let mut figures = Self {
            grid,
            signals: BTreeMap::new(),
            has_agent: vec![false; grid.points],
            approximate: BTreeSet::new(),
        };
        for name in ["bytes", "inodes", "pids"] {
            let fetch = |what| {
                let metric = format!("evictcast_signal_{what}_{name}");
                queries.series(Exporter::Evictcast, &metric, r#"signal!~"containerfs.*""#)
            };
            let both = [fetch("available")?, fetch("capacity")?];
            let is_exported = |signal: &&Signal| {
                unit(**signal) == name && signal.filesystem() != Some(Filesystem::Containerfs)
            };
            for &signal in Signal::ALL.iter().filter(is_exported) {
                let [available, capacity] = both.each_ref().map(|all| {
                    queries.merge(
                        all.iter()
                            .filter(|series| series.label("signal") == signal.name()),
                    )
                });
                figures.fill(signal, &available, &capacity);
            }
        }
        figures.has_agent = (0..grid.points).map(|index| figures.has(index)).collect();
        Ok(figures)
    }

    /// Whether a stand-in could add anything to a signal.
    pub fn lacks(&self, signal: Signal) -> bool {
        (0..self.grid.points)
            .any(|index| !self.has_agent[index] && self.observation(signal, index).is_none())
    }

    /// `source` says what the figures were worked out from.
    pub(crate) fn stand_in(
        &mut self,
        signal: Signal,
        available: &[f64],
        capacity: &[f64],
        source: &'static str,
    ) {
        if self.fill(signal, available, capacity) {
            self.approximate.insert((signal, source));
        }
    }

    /// Gives a signal these figures wherever it has none yet, and says whether it took any.
    fn fill(&mut self, signal: Signal, available: &[f64], capacity: &[f64]) -> bool {
        let is_usable = |index: &usize| {
            !self.has_agent[*index] && available[*index].is_finite() && capacity[*index].is_finite()
        };
        let mut is_used = false;
        for index in (0..self.grid.points).filter(is_usable) {
            let columns = self.signals.entry(signal).or_insert_with(|| SignalColumns {
                available: vec![f64::NAN; available.len()],
                capacity: vec![f64::NAN; available.len()],
            });
            if columns.available[index].is_nan() {
                columns.available[index] = available[index];
                columns.capacity[index] = capacity[index];
                is_used = true;
            }
        }
        is_used
    }

    pub fn signals(&self) -> impl Iterator<Item = Signal> {
        self.signals.keys().copied()
    }

    /// The places in the grid at which any signal has a figure.
    pub(crate) fn indices(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.grid.points).filter(|index| self.has(*index))
    }

    /// Whether any signal has a figure at this time.
    pub fn has(&self, index: usize) -> bool {
        self.signals
            .values()
            .any(|columns| !columns.available[index].is_nan())
    }

    pub fn observation(&self, signal: Signal, index: usize) -> Option<Observation> {
        let columns = self.signals.get(&signal)?;
        if columns.available[index].is_nan() {
            return None;
        }
        Some(Observation {
            available: whole(columns.available[index]),
            capacity: whole(columns.capacity[index]),
        })
    }

    pub fn sample(&self, index: usize) -> Sample {
        let mut sample = Sample::default();
        for signal in self.signals() {
            let missing = Reading::Unreadable("the server has no figure for that time".into());
            sample.set(
                signal,
                self.observation(signal, index)
                    .map_or(missing, Reading::Known),
            );
        }
        sample
    }
}
