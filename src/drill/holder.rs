//! The child process that holds ballast.
//!
//! All that it holds is memory, threads and files with no name, so the kernel takes it back however
//! the process ends. It ends when the drill closes its socket, dies, or falls silent.

use std::fs::{self, File, OpenOptions};
use std::hint::black_box;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_signals::Resource;
use nix::fcntl::{FallocateFlags, OFlag, fallocate};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use super::cgroup::DrillCgroup;
use super::plan::granule;
use crate::drill::error::HolderError;

/// How long a holder goes on with no word from the drill, and how long the drill waits for it.
pub(super) const LEASE: Duration = Duration::from_secs(15);

/// The first line that a holder is sent. Each later one is an amount to hold, which it answers with
/// an empty line or with what went wrong.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct HolderSpec {
    pub kind: BallastKind,
    pub cgroup: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum BallastKind {
    Memory,
    /// On the filesystem of this directory.
    Bytes(PathBuf),
    Inodes(PathBuf),
    Tasks,
}

impl BallastKind {
    /// The most that one process can hold.
    pub(super) fn share(&self) -> i64 {
        match self {
            // All memory is in one process, so that the OOM killer picks that process first.
            Self::Memory => i64::MAX,
            // Below the largest file of any filesystem.
            Self::Bytes(_) => 1 << 40,
            Self::Inodes(_) => {
                let most = getrlimit(RLIMIT_NOFILE).map_or(1024, |(_, hard)| hard);
                most.clamp(64, 500_000).cast_signed() - 32
            }
            // A thread takes four of the 65,530 mappings that a process has by default.
            Self::Tasks => 8000,
        }
    }
}

pub(crate) fn serve() -> Result<(), Failure> {
    let not_ours = |_| {
        Failure::Input(
            "this command is only for `evictcast drill` to start; run that instead".to_owned(),
        )
    };
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().map_err(not_ours)?);
    socket.set_read_timeout(Some(LEASE)).map_err(not_ours)?;
    let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
    let spec: HolderSpec = serde_json::from_str(&lines.next().unwrap_or_default())
        .map_err(|error| not_ours(error.into()))?;

    let mut store = Store::default();
    let is_ready = prepare();
    for line in lines {
        let answer = match &is_ready {
            Ok(()) => store
                .obey(&spec.kind, &line)
                .err()
                .map(|error| error.to_string()),
            Err(error) => Some(error.to_string()),
        };
        // An empty line means that the order was carried out.
        if writeln!(&socket, "{}", answer.unwrap_or_default()).is_err() {
            break;
        }
    }
    drop(store);
    // The drill may have been killed, so the last holder out removes the cgroup.
    if let Some(name) = spec.cgroup {
        DrillCgroup::leave(&name);
    }
    Ok(())
}

fn prepare() -> Result<(), HolderError> {
    fs::write("/proc/self/oom_score_adj", "1000").map_err(HolderError::OomScore)?;
    let (_, hard) = getrlimit(RLIMIT_NOFILE).map_err(HolderError::OpenFiles)?;
    setrlimit(RLIMIT_NOFILE, hard, hard).map_err(HolderError::OpenFiles)
}

#[derive(Default)]
struct Store {
    chunks: Vec<Vec<u8>>,
    files: Vec<File>,
    threads: Vec<Sleeper>,
}

impl Store {
    /// An order is the amount to hold from now on.
    fn obey(&mut self, kind: &BallastKind, order: &str) -> Result<(), HolderError> {
        let amount = order
            .parse()
            .map_err(|_| HolderError::BadOrder(order.to_owned()))?;
        self.resize(kind, amount).map_err(HolderError::Resize)
    }

    fn resize(&mut self, kind: &BallastKind, amount: usize) -> io::Result<()> {
        let unnamed = |directory: &PathBuf| {
            let mut options = OpenOptions::new();
            options
                .write(true)
                .mode(0o600)
                .custom_flags(OFlag::O_TMPFILE.bits())
                .open(directory)
        };
        match kind {
            BallastKind::Memory => {
                let size = usize::try_from(granule(Resource::Memory)).map_err(io::Error::other)?;
                fill(&mut self.chunks, amount / size, || {
                    let mut chunk = Vec::new();
                    chunk.try_reserve_exact(size)?;
                    // The kernel need not allocate memory for zeros, so write something else.
                    chunk.resize(size, 0xa5);
                    Ok(black_box(chunk))
                })
            }
            BallastKind::Bytes(directory) => {
                fill(&mut self.files, 1, || unnamed(directory))?;
                let file = &self.files[0];
                let length = i64::try_from(amount).map_err(io::Error::other)?;
                let held = file.metadata()?.len().cast_signed();
                if length > held {
                    fallocate(file, FallocateFlags::empty(), held, length - held)?;
                } else if length < held {
                    file.set_len(length.unsigned_abs())?;
                }
                Ok(())
            }
            BallastKind::Inodes(directory) => fill(&mut self.files, amount, || unnamed(directory)),
            // The process is a task itself.
            BallastKind::Tasks => fill(&mut self.threads, amount.saturating_sub(1), Sleeper::start),
        }
    }
}

fn fill<T>(items: &mut Vec<T>, count: usize, make: impl Fn() -> io::Result<T>) -> io::Result<()> {
    items.truncate(count);
    while items.len() < count {
        items.push(make()?);
    }
    Ok(())
}

/// A thread that does nothing until this is dropped.
struct Sleeper(Option<(mpsc::SyncSender<()>, JoinHandle<()>)>);

impl Sleeper {
    fn start() -> io::Result<Self> {
        let (wake, woken) = mpsc::sync_channel(0);
        let sleep = move || while woken.recv().is_ok() {};
        Ok(Self(Some((
            wake,
            thread::Builder::new().stack_size(32 << 10).spawn(sleep)?,
        ))))
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.0.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}
