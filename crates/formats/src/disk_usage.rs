//! What fills a node's filesystems, as `doctor --usage` prints it and an agent sends it.

use serde::{Deserialize, Serialize};

/// What an agent answers at `/api/v1/usage`.
#[derive(Serialize, Deserialize)]
pub struct UsageAnswer {
    pub files_seen: u64,
    /// `None` while the walk goes on.
    pub usage: Option<Vec<FilesystemUsage>>,
}

/// Every figure is `None` if there is a `reason`.
#[derive(Serialize, Deserialize)]
pub struct FilesystemUsage {
    pub mount_point: String,
    /// Why nothing was measured.
    pub reason: Option<String>,
    pub interrupted: bool,
    pub size: Option<i64>,
    pub available: Option<i64>,
    pub used: Option<i64>,
    pub inodes_used: Option<i64>,
    /// `None` too unless it is known what frees each part.
    pub freed_by_gc: Option<i64>,
    pub freed_by_eviction: Option<i64>,
    /// The threshold, if freeing all that still leaves the disk below it.
    pub stays_below: Option<i64>,
    pub parts: Vec<PartUsage>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct PartUsage {
    pub name: String,
    pub bytes: Option<i64>,
    pub inodes: Option<i64>,
    /// Why it has no figures.
    pub reason: Option<String>,
    pub estimate: bool,
    pub freed_by: Option<String>,
    pub largest: Vec<OwnerUsage>,
}

#[derive(Serialize, Deserialize)]
pub struct OwnerUsage {
    pub name: String,
    pub bytes: i64,
    pub inodes: i64,
}
