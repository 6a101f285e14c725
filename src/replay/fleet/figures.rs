//! One node's signals over a stretch of time: ours where present, or else worked out from others'.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use evictcast_signals::{Filesystem, Observation, Reading, Sample, Signal};

use super::nodes::{Exporter, Target};
use crate::clients::prometheus::{Grid, Point, QuerySession, Series, any_of};

const OURS: &str = r#"__name__=~"evictcast_signal_(available|capacity)_(bytes|inodes|pids)",signal!~"containerfs.*""#;
const CADVISOR: &str = r#"__name__=~"machine_memory_bytes|container_memory_working_set_bytes|container_spec_memory_limit_bytes",id=~"|/|/kubepods|/kubepods.slice""#;
const NODE_EXPORTER: &str = r#"__name__=~"node_memory_(MemTotal|MemFree|Inactive_file|MemAvailable)_bytes|node_filesystem_(avail_bytes|size_bytes|files|files_free)|node_processes_(threads|max_threads|max_processes)""#;

/// Where the kubelet's data is taken to be, and where the runtime's may be.
#[derive(Clone, Debug)]
pub struct Directories {
    pub kubelet: PathBuf,
    pub runtime: Vec<PathBuf>,
}

/// A value for each time of the grid, which is NaN where there is none.
type Column = Vec<f64>;

pub struct NodeSeries {
    pub grid: Grid,
    /// What was available, and the capacity.
    signals: BTreeMap<Signal, [Column; 2]>,
    /// The signals that are not our own figures throughout, each with what it was worked out from.
    pub approximate: BTreeSet<(Signal, &'static str)>,
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast saturates, and no figure has a fraction"
)]
pub fn whole(value: f64) -> i64 {
    value as i64
}

impl NodeSeries {
    pub fn fetch(
        session: &QuerySession,
        target: &Target,
        directories: &Directories,
        grid: Grid,
    ) -> Result<Self, String> {
        let fetch = |exporter, selector: &str| {
            let matchers = target.matchers.get(&exporter).into_iter().flatten();
            let answers =
                matchers.map(|matchers| session.range(&format!("{{{selector},{matchers}}}"), grid));
            Ok::<_, String>(SeriesSet {
                grid,
                series: answers.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect(),
            })
        };
        let mut figures = Self { grid, signals: BTreeMap::new(), approximate: BTreeSet::new() };
        let ours = fetch(Exporter::Evictcast, OURS)?;
        for &signal in Signal::ALL {
            let column = |what| {
                ours.column(|series| {
                    series.label("signal") == signal.name()
                        && series.label("__name__").contains(what)
                })
            };
            figures.fill(signal, column("available").zip(column("capacity")), None);
        }
        drop(ours);
        if !(0..grid.points).all(|index| figures.has(index)) {
            // Where our agent ran, a signal that it could not read stays unknown.
            let taken: Vec<bool> = (0..grid.points).map(|index| figures.has(index)).collect();
            figures.add_cadvisor(&fetch(Exporter::Cadvisor, CADVISOR)?.without(&taken));
            let watched = [&directories.kubelet].into_iter().chain(&directories.runtime);
            let ancestors = watched.flat_map(|directory| directory.ancestors());
            let points: BTreeSet<&str> = ancestors.filter_map(Path::to_str).chain([""]).collect();
            let selector = format!("{NODE_EXPORTER},{}", any_of("mountpoint", points));
            figures
                .add_node_exporter(&fetch(Exporter::Node, &selector)?.without(&taken), directories);
        }
        Ok(figures)
    }

    /// Gives a signal these figures wherever it has none yet.
    fn fill(
        &mut self,
        signal: Signal,
        columns: Option<(Column, Column)>,
        source: Option<&'static str>,
    ) {
        let Some((available, capacity)) = columns else { return };
        let empty = || [(); 2].map(|()| vec![f64::NAN; available.len()]);
        let [column, capacity_column] = self.signals.entry(signal).or_insert_with(empty);
        let mut is_used = false;
        for (index, (available, capacity)) in available.into_iter().zip(capacity).enumerate() {
            if column[index].is_nan() && available.is_finite() && capacity.is_finite() {
                (column[index], capacity_column[index], is_used) = (available, capacity, true);
            }
        }
        self.approximate.extend(source.filter(|_| is_used).map(|source| (signal, source)));
    }

    fn add_cadvisor(&mut self, set: &SeriesSet) {
        let of = |name: &str, id: &str| {
            set.column(|series| {
                series.label("__name__") == name
                    && series.label("id").starts_with("/kubepods") == (id == "pods")
            })
        };
        let used = |id| of("container_memory_working_set_bytes", id);
        let limit = of("container_spec_memory_limit_bytes", "pods");
        // cAdvisor gives a cgroup with no limit a limit of zero.
        let limit = limit.map(|column| {
            column.into_iter().map(|limit| if limit > 0.0 { limit } else { f64::NAN }).collect()
        });
        let total = set
            .named("machine_memory_bytes")
            .or_else(|| of("container_spec_memory_limit_bytes", "root"));
        for (signal, capacity, used) in [
            (Signal::Memory, total, used("root")),
            (Signal::AllocatableMemory, limit, used("pods")),
        ] {
            let available = combine(capacity.clone(), used, |capacity, used| capacity - used);
            let source = Some("cAdvisor's working set, the kubelet's own formula");
            self.fill(signal, available.zip(capacity), source);
        }
    }

    fn add_node_exporter(&mut self, set: &SeriesSet, directories: &Directories) {
        let memory = |name| set.named(&format!("node_memory_{name}_bytes"));
        let free =
            combine(memory("MemFree"), memory("Inactive_file"), |free, inactive| free + inactive);
        let source = Some("node_exporter's MemFree and Inactive_file, which can be 150Mi off");
        self.fill(Signal::Memory, free.zip(memory("MemTotal")), source);
        let source = Some("node_exporter's MemAvailable, which counts active page cache as free");
        self.fill(Signal::Memory, memory("MemAvailable").zip(memory("MemTotal")), source);

        let deepest = |directories: &[PathBuf]| {
            let points = set.series.iter().map(|series| series.label("mountpoint"));
            let points = points.filter(|point| !point.is_empty());
            points
                .filter(|point| directories.iter().any(|directory| directory.starts_with(point)))
                .max_by_key(|point| point.len())
        };
        for (role, point) in [
            (Filesystem::Nodefs, deepest(std::slice::from_ref(&directories.kubelet))),
            (Filesystem::Imagefs, deepest(&directories.runtime)),
        ] {
            let of = |name| {
                set.column(|series| {
                    series.label("__name__") == name && Some(series.label("mountpoint")) == point
                })
            };
            let source = Some("node_exporter, on the mount that the directory is assumed to be on");
            let bytes = of("node_filesystem_avail_bytes").zip(of("node_filesystem_size_bytes"));
            self.fill(role.bytes(), bytes, source);
            let inodes = of("node_filesystem_files_free").zip(of("node_filesystem_files"));
            self.fill(role.inodes(), inodes, source);
        }

        let processes = |name| set.named(&format!("node_processes_{name}"));
        let limit = combine(processes("max_threads"), processes("max_processes"), f64::min);
        let available = combine(limit.clone(), processes("threads"), |limit, used| limit - used);
        self.fill(Signal::Pids, available.zip(limit), Some("node_exporter's count of threads"));
    }

    pub fn signals(&self) -> impl Iterator<Item = Signal> {
        self.signals.keys().copied()
    }

    /// Whether any signal has a figure at this time.
    pub fn has(&self, index: usize) -> bool {
        self.signals.values().any(|[available, _]| !available[index].is_nan())
    }

    pub fn observation(&self, signal: Signal, index: usize) -> Option<Observation> {
        let [available, capacity] =
            self.signals.get(&signal)?.each_ref().map(|column| column[index]);
        (!available.is_nan())
            .then(|| Observation { available: whole(available), capacity: whole(capacity) })
    }

    pub fn sample(&self, index: usize) -> Sample {
        let mut sample = Sample::default();
        for signal in self.signals() {
            let missing = Reading::Unreadable("the server has no figure for that time".into());
            sample.set(signal, self.observation(signal, index).map_or(missing, Reading::Known));
        }
        sample
    }
}

struct SeriesSet {
    grid: Grid,
    series: Vec<Series>,
}

impl SeriesSet {
    fn index(&self, point: &Point) -> Option<usize> {
        let index = whole(point.0).checked_sub(self.grid.start)?.div_euclid(self.grid.step);
        index.try_into().ok().filter(|index| *index < self.grid.points)
    }

    /// Removes the points at the times for which our agent already has figures.
    fn without(mut self, taken: &[bool]) -> Self {
        let mut series = std::mem::take(&mut self.series);
        series.iter_mut().for_each(|one| {
            one.values.retain(|point| self.index(point).is_some_and(|index| !taken[index]))
        });
        Self { series, ..self }
    }

    /// Merges the series that match. Replicas and restarts give several, and the lowest value wins.
    fn column(&self, fits: impl Fn(&Series) -> bool) -> Option<Column> {
        let mut column = None;
        for point in
            self.series.iter().filter(|series| fits(series)).flat_map(|series| &series.values)
        {
            if let Some(index) = self.index(point) {
                let column = column.get_or_insert_with(|| vec![f64::NAN; self.grid.points]);
                column[index] = point.1.min(column[index]);
            }
        }
        column
    }

    fn named(&self, name: &str) -> Option<Column> {
        self.column(|series| series.label("__name__") == name)
    }
}

fn combine(
    left: Option<Column>,
    right: Option<Column>,
    with: fn(f64, f64) -> f64,
) -> Option<Column> {
    Some(left?.into_iter().zip(right?).map(|(left, right)| with(left, right)).collect())
}
