//! Why a drill cannot start, or cannot go on.

use std::io;

use evictcast_formats::base::unknown::Unknown;
use evictcast_node::host::root::ReadError;

#[derive(Debug, thiserror::Error)]
pub(super) enum SiteError {
    #[error("--host-root is a saved copy, and a drill needs the live host")]
    SavedHost,
    #[error(transparent)]
    Unknown(#[from] Unknown),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("/proc/sys/fs/file-nr is garbled")]
    GarbledFileCount,
    #[error("{0} open files are over half of what fs.file-max leaves; give more --headroom")]
    TooManyFiles(i64),
    #[error("{0} open files need too many processes; raise `ulimit -Hn`")]
    TooManyHolders(i64),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum CgroupError {
    #[error("the memory or the pids controller is missing")]
    NoController,
    /// With the kernel's own words.
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BallastError {
    #[error("cannot start a holder: {0}")]
    NotStarted(String),
    /// With the line that the holder answered.
    #[error("cannot take more: {0}")]
    Refused(String),
    #[error("the ballast's holder stopped answering")]
    Silent,
    #[error("the ballast's holder is gone: it was killed, or the drill was paused")]
    Gone,
}

/// What a holder tells the drill when it cannot do as it is told.
#[derive(Debug, thiserror::Error)]
pub(super) enum HolderError {
    #[error("cannot become the OOM killer's first choice: {0}")]
    OomScore(io::Error),
    #[error("cannot raise the limit on open files: {0}")]
    OpenFiles(nix::Error),
    #[error("{0:?} is no amount")]
    BadOrder(String),
    #[error(transparent)]
    Resize(io::Error),
}
