//! Files that the user names, as opposed to those found on the host.

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::text::clean;
use crate::base::failure::Failure;

/// The most that is read of a configuration file or a small kernel file.
pub const SMALL_FILE: u64 = 1 << 20;

/// A file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot read {}: {}", clean(.path.display()), clean(.cause))]
pub struct FileError {
    pub path: PathBuf,
    pub cause: FileFault,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileFault {
    #[error("it is over the limit of {} MiB", .limit >> 20)]
    TooLarge { limit: u64 },
    #[error("it is a pipe that nothing writes to; start its writer first")]
    IdlePipe,
    /// The operating system's own words.
    #[error("{0}")]
    System(String),
}

impl From<io::Error> for FileFault {
    fn from(error: io::Error) -> Self {
        Self::System(error.to_string())
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::input(error)
    }
}

/// Turns a user's bytes into text. A byte order mark decides the encoding and is dropped, so the
/// UTF-16 that PowerShell's `>` writes is read too.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

pub fn read_text(path: &Path) -> Result<String, FileError> {
    Ok(decode(&read(path)?).into_owned())
}

/// Reads a whole file, which may be a pipe. The error names the file.
pub fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    read_up_to(path, SMALL_FILE)
}

/// Like [`read`], for a file of at most `limit` bytes.
pub fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    read_whole(path, limit).map_err(|cause| FileError {
        path: path.to_owned(),
        cause,
    })
}

fn read_whole(path: &Path, limit: u64) -> Result<Vec<u8>, FileFault> {
    // A plain open of a named pipe waits for a writer, which may never come.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(path)?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty())).map_err(io::Error::from)?;
    if file.metadata()?.len() > limit {
        return Err(FileFault::TooLarge { limit });
    }
    let mut bytes = Vec::new();
    let length = (&file).take(limit + 1).read_to_end(&mut bytes)? as u64;
    if length == 0 && file.metadata()?.file_type().is_fifo() {
        return Err(FileFault::IdlePipe);
    }
    if length > limit {
        return Err(FileFault::TooLarge { limit });
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_pipe_is_read_to_its_end_and_one_without_a_writer_is_refused() {
        let (reader, mut writer) = io::pipe().unwrap();
        let sent = vec![b'x'; 1 << 18];
        std::thread::scope(|scope| {
            let sent = &sent;
            scope.spawn(move || writer.write_all(sent).unwrap());
            let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
            assert_eq!(read(path.as_ref()).as_ref(), Ok(sent));
        });

        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("pipe");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        assert!(
            read(&path)
                .unwrap_err()
                .to_string()
                .contains("nothing writes to")
        );
    }
}
