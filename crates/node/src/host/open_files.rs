//! Keeps the kernel's files open between samples.
//!
//! Opening such a file costs several times as much as reading it, and under --host-root each part
//! of its path costs another system call. Only files under `/proc` and `/sys` are read this way, so
//! no volume is pinned.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use evictcast_signals::PASS_PERIOD;
use nix::sys::statfs::fstatfs;

use super::linux::{KernelFilesystem, kernel_filesystem};

/// Several times the longest file that a sample reads.
const LONGEST: usize = 8192;

#[derive(Debug, Default)]
pub(crate) struct OpenFiles(Mutex<Known>);

#[derive(Debug, Default)]
struct Known {
    since: Option<Instant>,
    files: BTreeMap<OsString, Arc<OpenFile>>,
    exists: BTreeMap<OsString, bool>,
}

#[derive(Debug)]
struct OpenFile {
    file: File,
    /// Otherwise it is a saved copy. The kernel's own fails to read once its subject has gone.
    is_of_kernel: bool,
}

impl OpenFile {
    fn is_replaced(&self) -> bool {
        !self.is_of_kernel && !self.file.metadata().is_ok_and(|copy| copy.nlink() > 0)
    }
}

impl OpenFiles {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each path is looked up again once a pass, so that a new cgroup or mount is seen.
    pub(crate) fn expire(&self, now: Instant) {
        let mut known = self.lock();
        if known
            .since
            .is_none_or(|since| now.duration_since(since) >= PASS_PERIOD)
        {
            *known = Known {
                since: Some(now),
                ..Known::default()
            };
        }
    }

    pub(crate) fn forget(&self) {
        *self.lock() = Known::default();
    }

    /// The kernel writes each of these files afresh, and whole, for a read from its start.
    pub(crate) fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let open = Arc::clone(self.lock().files.get(path.as_os_str())?);
        if open.is_replaced() {
            return None;
        }
        let mut bytes = [0; LONGEST];
        let length = open
            .file
            .read_at(&mut bytes, 0)
            .ok()
            .filter(|length| *length < LONGEST)?;
        Some(bytes[..length].to_vec())
    }

    pub(crate) fn keep(&self, path: &Path, file: File) {
        let is_of_kernel = matches!(
            fstatfs(&file).ok().and_then(kernel_filesystem),
            Some(KernelFilesystem::Proc | KernelFilesystem::Cgroup)
        );
        let open = OpenFile { file, is_of_kernel };
        self.lock().files.insert(path.into(), open.into());
    }

    /// The answer is cached only on a running kernel. Having its files open shows that it is one.
    pub(crate) fn exists<E>(
        &self,
        path: &Path,
        look: impl FnOnce() -> Result<bool, E>,
    ) -> Result<bool, E> {
        if let Some(exists) = self.lock().exists.get(path.as_os_str()) {
            return Ok(*exists);
        }
        let exists = look()?;
        let mut known = self.lock();
        if known.files.values().any(|open| open.is_of_kernel) {
            known.exists.insert(path.into(), exists);
        }
        Ok(exists)
    }
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;

    #[test]
    fn a_kernel_file_is_read_afresh_and_a_saved_one_until_it_is_replaced() {
        let held = OpenFiles::default();
        let tree = Tree::new().file("/saved", "1");
        let counters = Path::new("/proc/thread-self/status");
        let saved = tree.path().join("saved");
        for path in [counters, &saved] {
            held.keep(path, File::open(path).unwrap());
        }
        let switches = || {
            std::thread::sleep(std::time::Duration::from_millis(1));
            let text = String::from_utf8(held.read(counters).unwrap()).unwrap();
            text.lines()
                .find(|line| line.starts_with("voluntary"))
                .unwrap()
                .to_owned()
        };
        assert_ne!(switches(), switches());
        assert_eq!(held.read(&saved), Some(b"1".to_vec()));
        let _tree = tree.remove("/saved").file("/saved", "2");
        assert_eq!(held.read(&saved), None);
    }

    #[test]
    fn a_path_is_looked_up_again_after_a_pass() {
        let held = OpenFiles::default();
        let start = Instant::now();
        let path = Path::new("/proc/loadavg");
        let exists_at = |now, truth| {
            held.expire(now);
            held.keep(path, File::open(path).unwrap());
            held.exists(Path::new("/kubepods"), || Ok::<_, ()>(truth))
                .unwrap()
        };
        assert!(!exists_at(start, false));
        assert!(!exists_at(start + PASS_PERIOD / 2, true));
        assert!(exists_at(start + PASS_PERIOD, true));
    }
}
