//! Appends frames to a locked directory, and recycles its oldest files to stay within a limit.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{FORMAT, Name, Stream, list};

/// A file takes whole blocks of the disk.
const BLOCK: u64 = 4096;
const MAX_SEGMENT: u64 = 1 << 20;
/// Each file is at most the limit divided by this, so recycling one loses little of the past.
const SEGMENTS: u64 = 32;
/// The samples between passes are deleted first, until they take the limit divided by this.
const SAMPLES_SHARE: u64 = 4;

/// What the recording may take of its disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub bytes: u64,
    pub files: usize,
}

pub struct Store {
    directory: PathBuf,
    /// The lock is on the directory itself, because a full disk would have no room for a lock
    /// file.
    lock: File,
    files: BTreeMap<Name, u64>,
    /// The segment that is being written. Nothing is ever added to one from an earlier run.
    segment: u64,
}

impl Store {
    /// The error is `ResourceBusy` if another agent has the directory.
    pub fn open(directory: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        let lock = File::open(directory)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::ResourceBusy, "another agent is recording there")
            }
            TryLockError::Error(error) => error,
        })?;
        nix::unistd::access(directory, nix::unistd::AccessFlags::W_OK)?;
        let files: BTreeMap<_, _> = list(directory)?.into_iter().collect();
        let segment = files
            .keys()
            .last()
            .map_or(1, |name| name.segment.saturating_add(1));
        Ok(Self {
            directory: directory.to_owned(),
            lock,
            files,
            segment,
        })
    }

    pub fn taken(&self) -> Allowance {
        Allowance {
            bytes: self.bytes(|_| true),
            files: self.files.len(),
        }
    }

    fn bytes(&self, counts: impl Fn(&Name) -> bool) -> u64 {
        let counted = self.files.iter().filter(|(name, _)| counts(name));
        counted
            .map(|(_, length)| length.next_multiple_of(BLOCK))
            .sum()
    }

    fn name(&self, stream: Stream) -> Name {
        Name {
            segment: self.segment,
            stream,
            format: FORMAT,
        }
    }

    fn length(&self, stream: Stream) -> u64 {
        self.files
            .get(&self.name(stream))
            .copied()
            .unwrap_or_default()
    }

    /// Starts another segment if this one is long enough. Call it between flushes.
    pub fn rotate(&mut self, allowance: Allowance) {
        let longest = (allowance.bytes / SEGMENTS).clamp(BLOCK, MAX_SEGMENT);
        if Stream::ALL
            .into_iter()
            .any(|stream| self.length(stream) >= longest)
        {
            self.segment += 1;
        }
    }

    /// Appends a frame, after `heading` if it is the first of its file. Room is made first.
    pub fn append(
        &mut self,
        stream: Stream,
        heading: &[u8],
        frame: &[u8],
        allowance: Allowance,
    ) -> io::Result<()> {
        let name = self.name(stream);
        let before = self.length(stream);
        let data = if before == 0 {
            [heading, frame].concat()
        } else {
            frame.to_owned()
        };
        let after = before + data.len() as u64;
        let more = Allowance {
            bytes: after.next_multiple_of(BLOCK) - before.next_multiple_of(BLOCK),
            files: usize::from(!self.files.contains_key(&name)),
        };
        self.make_room(more, allowance)?;

        let mut options = OpenOptions::new();
        options.append(true).create_new(more.files > 0).mode(0o600);
        let mut file = options.open(name.path(&self.directory))?;
        self.files.insert(name, before);
        if let Err(error) = file.write_all(&data) {
            // Cut off the partial frame. Otherwise every later replay would report it as damage.
            self.files.insert(
                name,
                if file.set_len(before).is_ok() {
                    before
                } else {
                    after
                },
            );
            return Err(error);
        }
        self.files.insert(name, after);
        // Sync the passes, because a node that runs out of memory is often reset soon after.
        if stream == Stream::Passes {
            file.sync_data()?;
            if more.files > 0 {
                self.lock.sync_all()?;
            }
        }
        Ok(())
    }

    fn make_room(&mut self, more: Allowance, allowance: Allowance) -> io::Result<()> {
        let fits = |taken: Allowance| {
            taken.bytes + more.bytes <= allowance.bytes
                && taken.files + more.files <= allowance.files
        };
        let is_current = |name: &Name| name.segment == self.segment;
        let current = Allowance {
            bytes: self.bytes(is_current),
            files: self.files.keys().filter(|name| is_current(name)).count(),
        };
        if !fits(current) {
            return Err(io::Error::other(
                "it may not grow, since its disk is near a threshold",
            ));
        }
        while !fits(self.taken()) {
            let old = || {
                self.files
                    .keys()
                    .filter(|name| name.segment != self.segment)
                    .copied()
            };
            let has_excess =
                self.bytes(|name| name.stream == Stream::Samples) > allowance.bytes / SAMPLES_SHARE;
            let oldest = old().next().map(|name| name.segment);
            let samples = old().find(|name| {
                name.stream == Stream::Samples && (has_excess || Some(name.segment) == oldest)
            });
            let Some(name) = samples.or_else(|| old().next()) else {
                break;
            };
            match fs::remove_file(name.path(&self.directory)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => drop(self.files.remove(&name)),
            }
        }
        Ok(())
    }
}
