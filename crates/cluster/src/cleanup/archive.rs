//! The archive: a private file with one pod a line, which is on disk before the pod is deleted.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::pod_list::ARCHIVED_POD;
use evictcast_net::cluster::progress::Progress;
use nix::fcntl::OFlag;
use serde_json::value::RawValue;

const OPENING: &[u8] = ARCHIVED_POD.as_bytes();
const PRIVATE: u32 = 0o600;

pub(super) struct Archive {
    file: File,
    path: PathBuf,
}

impl Archive {
    /// Creates the file, or makes ready to append to an earlier archive.
    pub(super) fn open(path: &Path, progress: &Progress) -> Result<Self, Failure> {
        match prepare(path, progress) {
            Ok(file) => Ok(Self {
                file,
                path: path.to_owned(),
            }),
            Err(error) => {
                let message = format!("--archive {path:?}: {error}; nothing was deleted");
                Err(match error.kind() {
                    io::ErrorKind::WouldBlock | io::ErrorKind::StorageFull => {
                        Failure::Environment(message)
                    }
                    _ => Failure::Input(message),
                })
            }
        }
    }

    /// Appends the pods, and returns once they are on disk.
    pub(super) fn save<'a>(
        &mut self,
        pods: impl Iterator<Item = &'a RawValue>,
    ) -> Result<(), Failure> {
        let saved = self.file.metadata().and_then(|before| {
            // Undo a partial write. None of these pods is deleted, and the next run saves them.
            self.append(pods)
                .inspect_err(|_| drop(self.file.set_len(before.len())))
        });
        saved.map_err(|error| {
            let advice = "no pod was deleted without its copy; make room, and run again";
            Failure::Environment(format!(
                "cannot write to {:?}: {error}; {advice}",
                self.path
            ))
        })
    }

    fn append<'a>(&self, pods: impl Iterator<Item = &'a RawValue>) -> io::Result<()> {
        let mut writer = BufWriter::with_capacity(64 << 10, &self.file);
        for pod in pods {
            writer.write_all(OPENING)?;
            // JSON strings cannot hold a raw line break, so removing them changes no value.
            for part in pod.get()[1..].lines() {
                writer.write_all(part.as_bytes())?;
            }
            writer.write_all(b"\n")?;
        }
        writer.flush()?;
        self.file.sync_data()
    }
}

fn prepare(path: &Path, progress: &Progress) -> io::Result<File> {
    let refuse = |why: &str| Err(io::Error::other(format!("{why}, so name another file")));
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return refuse("it is a link, a directory or a device");
    }
    let mut file = OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(PRIVATE)
        .custom_flags(OFlag::O_NOFOLLOW.bits())
        .open(path)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::new(
            io::ErrorKind::WouldBlock,
            "another cleanup is writing to it",
        ),
        TryLockError::Error(error) => error,
    })?;

    let found = file.metadata()?;
    let is_it = |stream: BorrowedFd| {
        let other = stream
            .try_clone_to_owned()
            .and_then(|stream| File::from(stream).metadata());
        other.is_ok_and(|other| (other.dev(), other.ino()) == (found.dev(), found.ino()))
    };
    if is_it(io::stdout().as_fd()) || is_it(io::stderr().as_fd()) {
        return refuse("the report is redirected to it too, and would overwrite the pods");
    }
    if found.uid() != nix::unistd::geteuid().as_raw() {
        return refuse("it belongs to another user, who could read the pods' secrets");
    }
    let mut start = [0; OPENING.len()];
    let length = file.read_at(&mut start, 0)?;
    if !OPENING.starts_with(&start[..length]) {
        return refuse("it holds something other than archived pods");
    }

    if found.mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(PRIVATE))?;
        // Some filesystems accept the call and change nothing.
        if file.metadata()?.mode() & 0o077 != 0 {
            return refuse("its filesystem cannot keep it private");
        }
        progress.notice(format_args!("Made {path:?} readable by its owner only."));
    }
    let mut last = *b"\n";
    file.read_at(&mut last, found.len().saturating_sub(1))?;
    if last != *b"\n" {
        // If the very first line was cut short, complete its opening so that we still recognise it.
        file.write_all(&[&OPENING[length..], b"\n"].concat())?;
        progress.notice(format_args!(
            "The last line of {path:?} was cut short; going on below it."
        ));
    }
    // A new file survives a crash only if its directory is synced too.
    File::open(path.with_file_name("."))?.sync_all()?;
    Ok(file)
}
