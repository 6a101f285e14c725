//! Walks one filesystem. It follows no symlink, enters no other mount, and paces itself.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use evictcast_signals::DiskUsage;
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, Mode, SFlag, dev_t, fstat, fstatat};

use crate::host::linux::LOOK_ONLY;

/// One directory stays open for each level.
const MAX_DEPTH: usize = 256;
/// Remembering this many files with several names takes 27 MiB, which the agent's pod can spare.
const MOST_LINKED: usize = 900_000;
const ENTRIES_PER_PAUSE: u64 = 64;
const OPEN: OFlag = OFlag::O_RDONLY
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

/// A walk at this rate hardly slows the node's own work.
pub const GENTLE_RATE: u32 = 20_000;

pub struct WalkControl<'a> {
    pub entries_per_second: u32,
    pub interrupted: &'a AtomicBool,
    /// Gets the count of entries so far, now and then.
    pub progress: &'a mut dyn FnMut(u64),
}

pub(super) struct Walk<'a, 'p> {
    control: &'a mut WalkControl<'p>,
    began: Instant,
    entries: u64,
    /// The files with several names that have been counted.
    linked: HashSet<(dev_t, u64)>,
    /// How many entries could not be read.
    pub unreadable: u64,
}

/// One mount of the filesystem.
pub(super) struct Start<'a> {
    /// Our path for it.
    pub real: PathBuf,
    /// Its directory within the filesystem, from which the reported paths start.
    pub inner: &'a Path,
    /// The mount points below it, by their paths within the filesystem. Not even stat touches
    /// them.
    pub other_mounts: BTreeSet<PathBuf>,
    /// Each btrfs subvolume has a device number of its own.
    pub crosses_devices: bool,
}

impl<'a, 'p> Walk<'a, 'p> {
    pub(super) fn new(control: &'a mut WalkControl<'p>) -> Self {
        Self {
            control,
            began: Instant::now(),
            entries: 0,
            linked: HashSet::new(),
            unreadable: 0,
        }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.control.interrupted.load(Ordering::Relaxed)
    }

    pub(super) fn run(&mut self, start: &Start, count: &mut dyn FnMut(&Path, DiskUsage)) {
        match Dir::open(&start.real, OPEN, Mode::empty()).and_then(|dir| Ok((fstat(&dir)?, dir))) {
            Ok((stat, dir)) => {
                count(start.inner, usage(&stat));
                self.descend(
                    dir,
                    &mut start.inner.to_owned(),
                    (start, stat.st_dev, 0),
                    count,
                );
            }
            Err(_) => self.unreadable += 1,
        }
    }

    fn descend(
        &mut self,
        mut dir: Dir,
        path: &mut PathBuf,
        (start, device, depth): (&Start, dev_t, usize),
        count: &mut dyn FnMut(&Path, DiskUsage),
    ) {
        let Ok(parent) = nix::unistd::dup(&dir) else {
            return self.unreadable += 1;
        };
        for entry in dir.iter() {
            let Ok(entry) = entry else {
                return self.unreadable += 1;
            };
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if self.is_interrupted() {
                return;
            } else if name == "." || name == ".." {
                continue;
            }
            path.push(name);
            self.keep_pace();
            let stat = || fstatat(&parent, name, LOOK_ONLY);
            match (!start.other_mounts.contains(path.as_path())).then(stat) {
                // A file that is deleted meanwhile is no fault.
                None | Some(Err(Errno::ENOENT)) => {}
                Some(Err(_)) => self.unreadable += 1,
                Some(Ok(stat)) if stat.st_mode & SFlag::S_IFMT.bits() != SFlag::S_IFDIR.bits() => {
                    if stat.st_nlink < 2 || self.is_first_name(&stat) {
                        count(path, usage(&stat));
                    }
                }
                Some(Ok(stat)) if stat.st_dev != device && !start.crosses_devices => {}
                Some(Ok(stat)) => {
                    count(path, usage(&stat));
                    match Dir::openat(&parent, name, OPEN, Mode::empty()) {
                        Ok(inner) if depth < MAX_DEPTH => {
                            self.descend(inner, path, (start, device, depth + 1), count);
                        }
                        // The file has gone since it was listed.
                        Err(Errno::ENOENT) => {}
                        _ => self.unreadable += 1,
                    }
                }
            }
            path.pop();
        }
    }

    fn is_first_name(&mut self, file: &FileStat) -> bool {
        !self.has_too_many_links() && self.linked.insert((file.st_dev, file.st_ino))
    }

    /// From then on, files with several names are not counted.
    pub(super) fn has_too_many_links(&self) -> bool {
        self.linked.len() >= MOST_LINKED
    }

    fn keep_pace(&mut self) {
        self.entries += 1;
        if self.entries.is_multiple_of(ENTRIES_PER_PAUSE) {
            (self.control.progress)(self.entries);
            let due = Duration::from_secs_f64(
                self.entries as f64 / f64::from(self.control.entries_per_second),
            );
            std::thread::sleep(due.saturating_sub(self.began.elapsed()));
        }
    }
}

/// Blocks, as `df` counts them, and not the length.
fn usage(stat: &FileStat) -> DiskUsage {
    DiskUsage {
        bytes: stat.st_blocks.saturating_mul(512),
        inodes: 1,
    }
}
