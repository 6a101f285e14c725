//! Reading a node under a host root: cgroups, mounts, filesystems, PIDs and processes.

pub mod cgroup;
pub mod filesystem;
pub mod linux;
pub mod machine;
pub(crate) mod memory;
pub mod memory_meters;
pub(crate) mod mounts;
pub mod numbers;
pub mod oom;
mod open_files;
mod pids;
mod pool;
pub mod processes;
pub mod root;
pub mod sampler;
pub mod stall;

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use evictcast_formats::base::input::SMALL_FILE;
use filesystem::{Location, Statvfs, Usage};
use open_files::OpenFiles;
use pool::ReaderPool;
use root::{ReadCause, ReadError, Root};

use crate::host::root::DirectoryEntry;

/// How long a read may take before it counts as hung. cAdvisor gives `statfs` as long.
pub const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// Only directories of settings are walked. One with more entries is the wrong directory.
const MAX_WALK: usize = 1000;

/// A host root on which no call that could meet a hung mount blocks for longer than
/// [`READ_TIMEOUT`].
#[derive(Clone)]
pub struct Host {
    root: Root,
    pool: ReaderPool,
    open_files: Arc<OpenFiles>,
    statvfs: Arc<Statvfs>,
    cache: Arc<Mutex<BTreeMap<String, Cached>>>,
}

/// An answer that was worked out from a file.
struct Cached {
    stamp: FileStamp,
    answer: Option<String>,
}

/// What changes when a file is written or replaced.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    length: u64,
    modified: Option<SystemTime>,
}

impl Host {
    pub fn new(directory: &Path) -> Self {
        Self {
            root: Root::new(directory),
            pool: ReaderPool::default(),
            open_files: Arc::default(),
            statvfs: Arc::new(filesystem::statvfs),
            cache: Arc::default(),
        }
    }

    /// Replaces the system call, since a saved host tree has no disks of its own.
    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn with_statvfs(self, statvfs: Arc<Statvfs>) -> Self {
        Self { statvfs, ..self }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    /// For the files that every sample reads.
    fn root_with_open_files(&self) -> Root {
        self.root.with_open_files(Arc::clone(&self.open_files))
    }

    /// The same machine as seen from another root.
    pub fn at(&self, root: Root) -> Self {
        Self {
            root,
            open_files: Arc::default(),
            ..self.clone()
        }
    }

    /// Runs a read that touches `path`, and gives up on it if it hangs.
    #[track_caller]
    pub fn timed<T: Send + 'static>(
        &self,
        path: impl AsRef<Path>,
        read: impl FnOnce(&Root, &Path) -> Result<T, ReadError> + Send + 'static,
    ) -> Result<T, ReadError> {
        let root = self.root.clone();
        let owned = path.as_ref().to_owned();
        // A stuck `statvfs` must not block another kind of read of the same path.
        let key = format!("{} {}", std::panic::Location::caller(), owned.display());
        let pending = self.pool.start(key, move || read(&root, &owned));
        let outcome = pending.wait(Instant::now() + READ_TIMEOUT);
        outcome.unwrap_or_else(|| Err(ReadError::new(path, ReadCause::Hung)))
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<u8>, ReadError> {
        self.timed(path, |root, path| root.read(path, SMALL_FILE))
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<String, ReadError> {
        self.timed(path, |root, path| root.read_text(path))
    }

    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, ReadError> {
        self.timed(path, |root, path| root.resolve(path))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> Result<bool, ReadError> {
        self.timed(path, |root, path| root.exists(path))
    }

    pub(crate) fn link_target(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        self.timed(path, |root, path| Ok(root.link_target(path)))
            .ok()
            .flatten()
    }

    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<DirectoryEntry>, ReadError> {
        self.timed(path, |root, path| root.list(path))
    }

    /// Caches a value that is parsed from a long file, until that file changes.
    pub(crate) fn cached(
        &self,
        path: &str,
        question: &str,
        work_out: impl FnOnce() -> Result<Option<String>, ReadError>,
    ) -> Result<Option<String>, ReadError> {
        let file = self.timed(path, |root, path| root.metadata(path))?;
        let key = format!("{path} {question}");
        let stamp = FileStamp {
            inode: file.ino(),
            length: file.len(),
            modified: file.modified().ok(),
        };
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = cache().get(&key)
            && cached.stamp == stamp
        {
            return Ok(cached.answer.clone());
        }
        let answer = work_out()?;
        cache().insert(
            key,
            Cached {
                stamp,
                answer: answer.clone(),
            },
        );
        Ok(answer)
    }

    /// Whether a file was written after a process started. Start times are good to a second.
    pub(crate) fn changed_after(&self, path: &Path, started: SystemTime) -> bool {
        let modified = self.timed(path, |root, path| Ok(root.metadata(path)?.modified().ok()));
        modified.is_ok_and(|at| at > started.checked_add(Duration::from_secs(2)))
    }

    pub(crate) fn usage_of(&self, location: &Location) -> Result<Usage, ReadError> {
        let statvfs = Arc::clone(&self.statvfs);
        let owned = location.clone();
        self.timed(&location.mount.point, move |_, _| owned.usage(&*statvfs))
    }

    /// A filesystem's capacity in bytes.
    pub(crate) fn size_of(&self, location: Location) -> Result<i64, ReadError> {
        let statvfs = Arc::clone(&self.statvfs);
        self.timed(location.mount.point.clone(), move |_, _| {
            Ok(location.measure(&*statvfs)?.bytes.capacity)
        })
    }

    /// The files under a directory in the order of Go's `filepath.WalkDir`, which follows no link.
    pub fn walk(&self, directory: &Path) -> Result<Vec<PathBuf>, ReadError> {
        let mut files = Vec::new();
        let mut ahead = vec![(directory.to_owned(), true)];
        for _ in 0..MAX_WALK {
            match ahead.pop() {
                None => return Ok(files),
                Some((path, false)) => files.push(path),
                Some((path, true)) => {
                    let entries = self.list(&path)?.into_iter().rev();
                    ahead.extend(entries.map(|entry| (path.join(entry.name), entry.is_directory)));
                }
            }
        }
        Err(ReadError::new(
            directory,
            ReadCause::Other(format!("holds over {MAX_WALK} entries")),
        ))
    }

    /// The paths that match a pattern, in name order. A plain path matches itself, existing or not.
    pub fn glob(&self, pattern: &Path) -> Result<Vec<PathBuf>, ReadError> {
        let mut paths = vec![PathBuf::from("/")];
        for part in pattern {
            let wildcard = part.to_str().filter(|part| part.contains(['*', '?', '[']));
            let Some(wildcard) = wildcard.and_then(|part| glob::Pattern::new(part).ok()) else {
                for path in &mut paths {
                    path.push(part);
                }
                continue;
            };
            for directory in std::mem::take(&mut paths) {
                let names = root::optional(self.list(&directory))?.unwrap_or_default();
                for entry in names {
                    if wildcard.matches_path(entry.name.as_ref()) {
                        paths.push(directory.join(entry.name));
                    }
                }
                if paths.len() > MAX_WALK {
                    let why = format!("matches over {MAX_WALK} files");
                    return Err(ReadError::invalid(pattern, why));
                }
            }
        }
        Ok(paths)
    }
}
