//! Starts the holder processes, gives each its share of the ballast, and ends them.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::HOLDER_COMMAND;
use super::cgroup::DrillCgroup;
use super::holder::{BallastKind, HolderSpec, LEASE};
use super::plan::Plan;
use crate::drill::error::{BallastError, CgroupError};

/// What a holder needs before it holds anything, with much to spare.
const MEMORY_PER_HOLDER: i64 = 32 << 20;

/// Everything is released when this is dropped.
pub(super) struct Ballast {
    kind: BallastKind,
    /// Declared before the cgroup so that it is dropped first. Only an empty cgroup can be
    /// removed.
    holders: Vec<Holder>,
    /// `None` for files, which no cgroup limits. An error says why one could not be had.
    cgroup: Option<Result<DrillCgroup, CgroupError>>,
}

impl Ballast {
    pub(super) fn new(kind: BallastKind, plan: &Plan) -> Self {
        let holders = plan.ballast / kind.share() + 1;
        // Page tables are charged too.
        let memory = plan.memory + plan.memory / 64 + holders * MEMORY_PER_HOLDER;
        let cgroup = match kind {
            BallastKind::Memory => Some(DrillCgroup::new(memory, holders)),
            BallastKind::Tasks => Some(DrillCgroup::new(memory, plan.ballast + holders)),
            BallastKind::Bytes(_) | BallastKind::Inodes(_) => None,
        };
        Self {
            kind,
            holders: Vec::new(),
            cgroup,
        }
    }

    /// The cgroup's name, or why there is none.
    pub(super) fn cgroup(&self) -> Option<Result<String, CgroupError>> {
        let cgroup = self.cgroup.as_ref()?;
        Some(
            cgroup
                .as_ref()
                .map(|cgroup| cgroup.name().to_owned())
                .map_err(CgroupError::clone),
        )
    }

    /// Returns once this much is held. It also renews every holder's lease.
    pub(super) fn resize(&mut self, total: i64) -> Result<(), BallastError> {
        let mut left = total;
        let share = self.kind.share();
        let mut next = 0;
        while left > 0 || next < self.holders.len() {
            if next == self.holders.len() {
                let cgroup = self.cgroup.as_ref().and_then(|cgroup| cgroup.as_ref().ok());
                let holder = Holder::start(&self.kind, cgroup);
                self.holders
                    .push(holder.map_err(|error| BallastError::NotStarted(error.to_string()))?);
            }
            self.holders[next].order(left.min(share))?;
            left -= left.min(share);
            next += 1;
        }
        Ok(())
    }
}

struct Holder {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Holder {
    fn start(kind: &BallastKind, cgroup: Option<&DrillCgroup>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(LEASE))?;
        // It gets its own process group, so after Ctrl-Z it keeps running and its lease expires.
        let child = Command::new("/proc/self/exe")
            .arg0("evictcast")
            .arg(HOLDER_COMMAND)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let holder = Self {
            child,
            socket: BufReader::new(ours),
        };
        let spec = HolderSpec {
            kind: kind.clone(),
            cgroup: cgroup.map(|cgroup| cgroup.name().to_owned()),
        };
        writeln!(holder.socket.get_ref(), "{}", serde_json::to_string(&spec)?)?;
        let admitted = cgroup.map(|cgroup| cgroup.admit(holder.child.id()));
        admitted.transpose().map_err(io::Error::other)?;
        Ok(holder)
    }

    fn order(&mut self, amount: i64) -> Result<(), BallastError> {
        let mut answer = String::new();
        let sent = self
            .socket
            .get_ref()
            .write_all(format!("{amount}\n").as_bytes());
        match sent.and_then(|()| self.socket.read_line(&mut answer)) {
            Ok(1) => Ok(()),
            Ok(2..) => Err(BallastError::Refused(answer.trim_end().to_owned())),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(BallastError::Silent),
            _ => Err(BallastError::Gone),
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
