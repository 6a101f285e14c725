//! Files under a host root. Every path, symlink targets included, resolves inside it.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use evictcast_formats::base::input::{SMALL_FILE, decode};
use evictcast_formats::base::unknown::Unknown;
use nix::fcntl::OFlag;
use nix::sys::statfs::statfs;

use super::linux::{KernelFilesystem, kernel_filesystem};
use super::open_files::OpenFiles;

/// The most that is read of a mount table or the package database.
pub(crate) const LARGE_FILE: u64 = 64 << 20;
/// The kernel's own limit on symlinks in one path.
const MAX_LINKS: u32 = 40;
const MAX_ENTRIES: usize = 1 << 22;

/// Why something on the host could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadError {
    pub path: PathBuf,
    pub cause: ReadCause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadCause {
    Missing,
    Denied,
    /// The read has not returned.
    Hung,
    /// Something is there, but it can never be read as the file that we need.
    Invalid(String),
    Other(String),
}

impl ReadError {
    pub fn new(path: impl AsRef<Path>, cause: ReadCause) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            cause,
        }
    }

    pub fn invalid(path: impl AsRef<Path>, why: impl Into<String>) -> Self {
        Self::new(path, ReadCause::Invalid(why.into()))
    }

    pub fn io(path: impl AsRef<Path>, error: &io::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => ReadCause::Missing,
            // A file in /proc gives this once its process has exited.
            _ if error.raw_os_error() == Some(nix::libc::ESRCH) => ReadCause::Missing,
            ErrorKind::PermissionDenied => ReadCause::Denied,
            _ => ReadCause::Other(error.to_string()),
        };
        Self::new(path, cause)
    }
}

impl fmt::Display for ReadCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "does not exist",
            Self::Denied => "permission denied; run as root",
            Self::Hung => "does not answer; its filesystem or process may be hung",
            Self::Invalid(why) | Self::Other(why) => why,
        })
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for ReadError {}

impl From<ReadError> for Unknown {
    fn from(error: ReadError) -> Self {
        Self::unreadable(error)
    }
}

/// Turns "does not exist" into `None`, and leaves every other failure an error.
pub fn optional<T>(result: Result<T, ReadError>) -> Result<Option<T>, ReadError> {
    match result {
        Err(ReadError {
            cause: ReadCause::Missing,
            ..
        }) => Ok(None),
        other => other.map(Some),
    }
}

/// A directory that stands for a machine's `/`. Its methods can block on a hung mount.
#[derive(Clone, Debug)]
pub struct Root {
    directory: Arc<Path>,
    held: Option<Arc<OpenFiles>>,
}

impl PartialEq for Root {
    fn eq(&self, other: &Self) -> bool {
        self.directory == other.directory
    }
}

impl Eq for Root {}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct DirectoryEntry {
    pub name: OsString,
    pub is_directory: bool,
}

impl Root {
    pub fn new(directory: &Path) -> Self {
        Self {
            directory: directory.into(),
            held: None,
        }
    }

    /// The same root, but keeping kernel files open for repeated reads.
    pub(crate) fn with_open_files(&self, held: Arc<OpenFiles>) -> Self {
        Self {
            held: Some(held),
            ..self.clone()
        }
    }

    /// The same root, with files of its own that stay open until it and its clones are dropped.
    #[must_use]
    pub fn keeping_files_open(&self) -> Self {
        self.with_open_files(Arc::default())
    }

    /// Runs a read. If it fails, as on a cgroup that is gone, closes the open files and retries.
    pub(crate) fn retry_uncached<T>(
        &self,
        read: impl Fn(&Self) -> Result<T, ReadError>,
    ) -> Result<T, ReadError> {
        read(self).or_else(|_| {
            self.held.as_deref().inspect(|held| held.forget());
            read(self)
        })
    }

    /// Whether this is our own root, and so the machine that we run on.
    pub fn is_own(&self) -> bool {
        *self.directory == *Path::new("/")
    }

    /// Our path for a host path that holds no symlinks.
    pub fn join(&self, resolved: &Path) -> PathBuf {
        self.directory
            .join(resolved.strip_prefix("/").unwrap_or(resolved))
    }

    /// A directory whose path holds no symlinks, as a root of its own. Reading there takes fewer
    /// system calls.
    pub fn within(&self, resolved: &Path) -> Self {
        Self::new(&self.join(resolved))
    }

    /// The host's name for a path, with every symlink followed. A missing part is kept as written.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf, ReadError> {
        let path = path.as_ref();
        let mut resolved = PathBuf::from("/");
        let mut ahead = parts_reversed(path);
        let mut links = 0;
        while let Some(part) = ahead.pop() {
            if part == ".." {
                resolved.pop();
                continue;
            }
            resolved.push(part);
            match fs::read_link(self.join(&resolved)) {
                Ok(_) if links == MAX_LINKS => {
                    return Err(ReadError::invalid(path, "its symbolic links form a loop"));
                }
                Ok(target) => {
                    links += 1;
                    resolved.pop();
                    if target.is_absolute() {
                        resolved = PathBuf::from("/");
                    }
                    ahead.extend(parts_reversed(&target));
                }
                // This is how the kernel says that it is not a link.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                Err(error) => drop(optional::<()>(Err(ReadError::io(path, &error)))?),
            }
        }
        Ok(resolved)
    }

    /// Our path for any host path.
    pub fn local_path(&self, path: &Path) -> Result<PathBuf, ReadError> {
        if self.is_own() {
            Ok(self.directory.join(path))
        } else {
            Ok(self.join(&self.resolve(path)?))
        }
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> Result<Metadata, ReadError> {
        fs::metadata(self.local_path(path.as_ref())?).map_err(|error| ReadError::io(path, &error))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> Result<bool, ReadError> {
        let look = || Ok(optional(self.metadata(&path))?.is_some());
        self.held
            .as_ref()
            .map_or_else(look, |held| held.exists(path.as_ref(), look))
    }

    /// The target of a symlink as it is written, or `None` if the path is no link.
    pub(crate) fn link_target(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let path = path.as_ref();
        fs::read_link(
            self.local_path(path.parent()?)
                .ok()?
                .join(path.file_name()?),
        )
        .ok()
    }

    /// A regular file of at most `limit` bytes. A FIFO or a device is refused without a wait.
    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>, ReadError> {
        let path = path.as_ref();
        if let Some(bytes) = self.held.as_ref().and_then(|held| held.read(path)) {
            return Ok(bytes);
        }
        let failed = |error| ReadError::io(path, &error);
        let real = self.local_path(path)?;
        if !fs::metadata(&real).map_err(failed)?.is_file() {
            return Err(ReadError::invalid(path, "is not a regular file"));
        }
        let mut bytes = Vec::with_capacity(4096);
        let open = OpenOptions::new()
            .read(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(real);
        let file = open.map_err(failed)?;
        (&file)
            .take(limit + 1)
            .read_to_end(&mut bytes)
            .map_err(failed)?;
        if let Some(held) = &self.held {
            held.keep(path, file);
        }
        if bytes.len() as u64 > limit {
            let why = format!("is over the limit of {} MiB", limit >> 20);
            return Err(ReadError::invalid(path, why));
        }
        Ok(bytes)
    }

    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<String, ReadError> {
        self.read(path, SMALL_FILE)
            .map(|bytes| decode(&bytes).into_owned())
    }

    /// The names of the directories in a directory, in byte order.
    pub fn directories(&self, path: impl AsRef<Path>) -> Result<Vec<OsString>, ReadError> {
        let entries = self.list(path)?.into_iter();
        Ok(entries
            .filter(|entry| entry.is_directory)
            .map(|entry| entry.name)
            .collect())
    }

    /// A directory's entries in byte order.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<DirectoryEntry>, ReadError> {
        let path = path.as_ref();
        let describe = |entry: io::Result<fs::DirEntry>| {
            entry.map(|entry| DirectoryEntry {
                name: entry.file_name(),
                is_directory: entry.file_type().is_ok_and(|kind| kind.is_dir()),
            })
        };
        let mut entries: Vec<_> = fs::read_dir(self.local_path(path)?)
            .and_then(|entries| entries.take(MAX_ENTRIES).map(describe).collect())
            .map_err(|error| ReadError::io(path, &error))?;
        entries.sort();
        Ok(entries)
    }

    /// Whether `/proc` is a running kernel's, and not a saved copy of some files.
    pub fn is_live(&self) -> bool {
        let kind = self
            .local_path(Path::new("/proc"))
            .ok()
            .and_then(|proc| statfs(&proc).ok());
        kind.and_then(kernel_filesystem) == Some(KernelFilesystem::Proc)
    }

    /// The root that a process sees, if we may enter it.
    ///
    /// This is the one step outside the host root: a kubelet in a container has its files there.
    pub(crate) fn of_process(&self, pid: u32) -> Option<Self> {
        let link = PathBuf::from(format!("/proc/{pid}/root"));
        let directory = if self.is_live() {
            self.local_path(link.parent()?).ok()?.join("root")
        } else {
            self.local_path(&link).ok()?
        };
        directory.is_dir().then(|| Self::new(&directory))
    }
}

fn parts_reversed(path: &Path) -> Vec<OsString> {
    let is_step = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components()
        .filter(is_step)
        .rev()
        .map(|part| part.as_os_str().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;

    #[test]
    fn no_symlink_leads_out_of_the_root() {
        let tree = Tree::new().file("/etc/passwd", "inside");
        let tree = tree
            .link("/absolute", "/etc")
            .link("/a/relative", "../../../../../../../etc");
        for path in [
            "/absolute/passwd",
            "/a/relative/passwd",
            "/../../../etc/passwd",
        ] {
            assert_eq!(
                Root::new(tree.path()).read_text(path).unwrap(),
                "inside",
                "{path}"
            );
        }
    }

    #[test]
    fn dot_dot_after_a_symlink_goes_up_from_its_target() {
        let tree = Tree::new()
            .file("/data/a/x", "")
            .link("/var/link", "/data/a");
        let resolved = Root::new(tree.path()).resolve("/var/link/../new/dir");
        assert_eq!(resolved.unwrap(), Path::new("/data/new/dir"));
    }

    #[test]
    fn a_loop_a_fifo_and_a_huge_file_are_refused() {
        let tree = Tree::new().link("/loop", "/loop").file("/huge", "");
        nix::unistd::mkfifo(&tree.path().join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        fs::File::create(tree.path().join("huge"))
            .unwrap()
            .set_len(1 << 36)
            .unwrap();
        let error = |path| {
            Root::new(tree.path())
                .read_text(path)
                .unwrap_err()
                .to_string()
        };
        assert_eq!(error("/loop"), "/loop: its symbolic links form a loop");
        assert_eq!(error("/fifo"), "/fifo: is not a regular file");
        assert_eq!(error("/huge"), "/huge: is over the limit of 1 MiB");
    }
}
