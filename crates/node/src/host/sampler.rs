//! Takes one sample: every reader runs at once, and one that fails or hangs costs only its signals.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;
use std::time::SystemTime;

use evictcast_signals::Filesystem;
use evictcast_signals::Reading;
use evictcast_signals::Sample;
use evictcast_signals::Signal;
use evictcast_signals::Version;

use super::Host;
use super::READ_TIMEOUT;
use super::filesystem::Location;
use super::memory::MemoryRules;
use super::pids;
use super::root::ReadCause;
use super::root::ReadError;
use super::root::Root;

/// What to measure, and how: all that sampling needs to know of the kubelet's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SamplingPlan {
    pub version: Version,
    pub memory: MemoryRules,
    /// For each of `Filesystem::ALL`, where it is or why that is unknown.
    pub disks: [Result<Location, String>; 3],
    /// The `/proc/PID/cgroup` of the kubelet and of the runtime, if they run and it could be read.
    pub daemons: [Option<String>; 2],
}

/// How one reader fared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReaderHealth {
    pub reader: &'static str,
    pub is_up: bool,
    /// `None` if it did not run, or has not returned.
    pub took: Option<Duration>,
}

type ReadResult = (Result<Vec<Reading>, String>, Option<Duration>);
type Waiter = Box<dyn FnOnce(Instant) -> ReadResult>;

impl Host {
    pub fn sample(&self, plan: &Arc<SamplingPlan>) -> (Sample, Vec<ReaderHealth>) {
        let began = Instant::now();
        let deadline = began + READ_TIMEOUT;
        self.open_files.expire(began);
        let cgroups = Path::new("/sys/fs/cgroup");
        let single =
            |name, signal, path, read: fn(&SamplingPlan, &Root) -> Result<Reading, ReadError>| {
                let (plan, root) = (Arc::clone(plan), self.root_with_open_files());
                let read = move || Ok(vec![root.retry_uncached(|root| read(&plan, root))?]);
                (name, vec![signal], self.start(name, path, read))
            };
        let mut readers = vec![
            single("memory", Signal::Memory, cgroups, |plan, root| plan.memory.node(root)),
            single("pods_cgroup", Signal::AllocatableMemory, cgroups, |plan, root| {
                plan.memory.allocatable(root, SystemTime::now())
            }),
            single("pids", Signal::Pids, Path::new("/proc"), |plan, root| {
                pids::read(root, plan.version)
            }),
        ];

        // Roles that share a filesystem share one reading of it, so their figures are equal.
        let mut shared = Vec::new();
        for (role, disk) in Filesystem::ALL.into_iter().zip(&plan.disks) {
            let is_twin = |other: &Filesystem| match (disk, &plan.disks[*other as usize]) {
                (Ok(a), Ok(b)) => *other < role && a.mount.is_same_filesystem(&b.mount),
                _ => false,
            };
            match Filesystem::ALL.into_iter().find(is_twin) {
                Some(measured) => shared.push((role, measured)),
                None => {
                    let signals = vec![role.bytes(), role.inodes()];
                    readers.push((role.name(), signals, self.start_disk(role, disk)));
                }
            }
        }

        let (mut sample, mut health) = (Sample::default(), Vec::new());
        // Wait for the last reader first, so that this thread is woken once and not once for each.
        let readers = readers.into_iter().rev();
        let outcomes: Vec<_> =
            readers.map(|(reader, signals, wait)| (reader, signals, wait(deadline))).collect();
        for (reader, signals, (result, took)) in outcomes.into_iter().rev() {
            health.push(ReaderHealth { reader, is_up: result.is_ok(), took });
            let readings =
                result.unwrap_or_else(|why| vec![Reading::Unreadable(why.into()); signals.len()]);
            signals.into_iter().zip(readings).for_each(|(signal, read)| sample.set(signal, read));
        }
        for (role, measured) in shared {
            sample.set(role.bytes(), sample.get(measured.bytes()).clone());
            sample.set(role.inodes(), sample.get(measured.inodes()).clone());
            let fared = health.iter().find(|health| health.reader == measured.name()).cloned();
            health.extend(fared.map(|fared| ReaderHealth { reader: role.name(), ..fared }));
        }
        for &signal in Signal::ALL.iter().filter(|&&signal| !plan.version.observes(signal)) {
            let reason = format!("kubelet {} has no such signal", plan.version);
            sample.set(signal, Reading::Absent(reason.into()));
        }
        (sample, health)
    }

    fn start_disk(&self, role: Filesystem, disk: &Result<Location, String>) -> Waiter {
        match disk.clone() {
            Err(why) => Box::new(|_| (Err(why), None)),
            Ok(location) => {
                let (statvfs, point) = (Arc::clone(&self.statvfs), location.mount.point.clone());
                self.start(role.name(), &point, move || {
                    let (bytes, inodes) = location.measure(&*statvfs)?;
                    Ok(vec![Reading::Known(bytes), inodes])
                })
            }
        }
    }

    fn start(
        &self,
        reader: &str,
        path: &Path,
        read: impl FnOnce() -> Result<Vec<Reading>, ReadError> + Send + 'static,
    ) -> Waiter {
        let path = path.to_owned();
        let pending = self.pool.start(format!("{reader} {}", path.display()), move || {
            let began = Instant::now();
            (read().map_err(String::from), Some(began.elapsed()))
        });
        Box::new(move |deadline| {
            let hung = || (Err(ReadError::new(path, ReadCause::Hung).into()), None);
            pending.wait(deadline).unwrap_or_else(hung)
        })
    }
}
