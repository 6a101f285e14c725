//! Takes one sample. A reader that fails, or a disk that hangs, costs only its own signals.
//!
//! Waking another thread costs more than a read. So only a disk that can hang is read on one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Filesystem, Reading, Sample, Signal, Version};

use super::filesystem::{Location, Statvfs};
use super::memory::MemoryRules;
use super::pool::Pending;
use super::root::{ReadCause, ReadError, Root};
use super::{Host, READ_TIMEOUT, pids};
use crate::host::filesystem::DiskReadings;

/// What to measure, and how: all that sampling needs to know of the kubelet's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SamplingPlan {
    pub version: Version,
    pub memory: MemoryRules,
    /// For each of `Filesystem::ALL`, where it is or why that is unknown.
    pub disks: [Result<Location, Unknown>; 3],
    /// The `/proc/PID/cgroup` of the kubelet and of the runtime, if they run and it could be read.
    pub daemons: [Option<String>; 2],
}

/// How one reader fared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReaderHealth {
    pub reader: &'static str,
    /// The first of the signals that it reads.
    pub signal: Signal,
    pub is_up: bool,
    /// `None` if it did not run, or has not returned.
    pub took: Option<Duration>,
}

/// A sample, with how each of its readers fared.
pub struct Measurement {
    pub sample: Sample,
    pub health: Vec<ReaderHealth>,
}

/// A sample that came from somewhere else has no readers of ours.
impl From<Sample> for Measurement {
    fn from(sample: Sample) -> Self {
        Self {
            sample,
            health: Vec::new(),
        }
    }
}

struct ReadOutcome {
    /// One for each of the reader's signals.
    readings: Result<Vec<Reading>, Unknown>,
    took: Option<Duration>,
}

impl ReadOutcome {
    fn of(read: impl FnOnce() -> Result<Vec<Reading>, ReadError>) -> Self {
        let began = Instant::now();
        Self {
            readings: read().map_err(Unknown::from),
            took: Some(began.elapsed()),
        }
    }

    fn not_run(why: Unknown) -> Self {
        Self {
            readings: Err(why),
            took: None,
        }
    }
}

struct Reader {
    name: &'static str,
    signals: Vec<Signal>,
    progress: Progress,
}

enum Progress {
    Done(ReadOutcome),
    /// Another thread is measuring this mount point.
    Pending(Pending<ReadOutcome>, PathBuf),
}

impl Progress {
    fn wait(self, deadline: Instant) -> ReadOutcome {
        match self {
            Self::Done(outcome) => outcome,
            Self::Pending(pending, point) => pending.wait(deadline).unwrap_or_else(|| {
                ReadOutcome::not_run(ReadError::new(point, ReadCause::Hung).into())
            }),
        }
    }
}

impl SamplingPlan {
    /// The earlier role that is on the same filesystem. Roles that share a filesystem share one
    /// reading of it, so their figures are equal.
    fn measured_as(&self, role: Filesystem) -> Option<Filesystem> {
        let mount = |role: Filesystem| Some(&self.disks[role as usize].as_ref().ok()?.mount);
        let own = mount(role)?;
        let mut earlier = Filesystem::ALL.into_iter().filter(|other| *other < role);
        earlier.find(|other| mount(*other).is_some_and(|other| other.is_same_filesystem(own)))
    }
}

impl Host {
    pub fn sample(&self, plan: &SamplingPlan) -> Measurement {
        let began = Instant::now();
        self.open_files.expire(began);
        let readers = self.start_readers(plan);

        let mut sample = Sample::default();
        let mut health = Vec::new();
        // Wait for the last reader first, so that this thread is woken once and not once for each.
        for Reader {
            name,
            signals,
            progress,
        } in readers.into_iter().rev()
        {
            let ReadOutcome { readings, took } = progress.wait(began + READ_TIMEOUT);
            health.push(ReaderHealth {
                reader: name,
                signal: signals[0],
                is_up: readings.is_ok(),
                took,
            });
            let readings = readings.unwrap_or_else(|why| {
                vec![Reading::Unreadable(why.to_string().into()); signals.len()]
            });
            for (signal, reading) in signals.into_iter().zip(readings) {
                sample.set(signal, reading);
            }
        }
        health.reverse();

        for role in Filesystem::ALL {
            let Some(measured) = plan.measured_as(role) else {
                continue;
            };
            sample.set(role.bytes(), sample.get(measured.bytes()).clone());
            sample.set(role.inodes(), sample.get(measured.inodes()).clone());
            if let Some(shared) = health
                .iter()
                .find(|health| health.reader == measured.name())
            {
                health.push(ReaderHealth {
                    reader: role.name(),
                    signal: role.bytes(),
                    ..*shared
                });
            }
        }
        for &signal in Signal::ALL {
            if !plan.version.observes(signal) {
                let reason = format!("kubelet {} has no such signal", plan.version);
                sample.set(signal, Reading::Absent(reason.into()));
            }
        }
        Measurement { sample, health }
    }

    fn start_readers(&self, plan: &SamplingPlan) -> Vec<Reader> {
        let root = self.root_with_open_files();
        let of_kernel_files = |name, signal, read: &dyn Fn(&Root) -> Result<Reading, ReadError>| {
            let outcome = ReadOutcome::of(|| Ok(vec![root.retry_uncached(read)?]));
            Reader {
                name,
                signals: vec![signal],
                progress: Progress::Done(outcome),
            }
        };
        let mut readers = vec![
            of_kernel_files("memory", Signal::Memory, &|root| plan.memory.node(root)),
            of_kernel_files("pods_cgroup", Signal::AllocatableMemory, &|root| {
                plan.memory.allocatable(root, SystemTime::now())
            }),
            of_kernel_files("pids", Signal::Pids, &|root| pids::read(root, plan.version)),
        ];
        for (role, disk) in Filesystem::ALL.into_iter().zip(&plan.disks) {
            if plan.measured_as(role).is_some() {
                continue;
            }
            let progress = match disk {
                Ok(location) => self.start_disk(role, location),
                Err(why) => Progress::Done(ReadOutcome::not_run(why.clone())),
            };
            readers.push(Reader {
                name: role.name(),
                signals: vec![role.bytes(), role.inodes()],
                progress,
            });
        }
        readers
    }

    fn start_disk(&self, role: Filesystem, location: &Location) -> Progress {
        if !location.can_hang() {
            return Progress::Done(read_disk(location, &*self.statvfs));
        }
        let point = location.mount.point.clone();
        let key = format!("{} {}", role.name(), point.display());
        let statvfs = Arc::clone(&self.statvfs);
        let location = location.clone();
        Progress::Pending(
            self.pool
                .start(key, move || read_disk(&location, &*statvfs)),
            point,
        )
    }
}

fn read_disk(location: &Location, statvfs: &Statvfs) -> ReadOutcome {
    ReadOutcome::of(|| {
        let DiskReadings { bytes, inodes } = location.measure(statvfs)?;
        Ok(vec![Reading::Known(bytes), inodes])
    })
}
