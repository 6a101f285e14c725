//! Files that are deleted but still open, which `df` counts and no walk can find.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::DiskUsage;

use crate::host::mounts::{Mount, MountTable};
use crate::host::numbers::StatFile;
use crate::host::root::{DirectoryEntry, ReadCause, Root};

pub(super) struct DeletedFiles {
    /// The size of each file, after the process that holds it.
    pub files: Vec<(String, DiskUsage)>,
    /// How many processes we may not look into.
    pub denied_processes: usize,
}

pub(super) fn find(root: &Root, filesystem: &Mount) -> Result<DeletedFiles, Unknown> {
    if !root.is_live() {
        return Err(Unknown::because("it needs a running kernel's /proc"));
    }
    let mut files = Vec::new();
    let mut seen = BTreeSet::new();
    let mut denied_processes = 0;
    for pid in crate::host::processes::pids(root)? {
        let process = Path::new("/proc").join(pid.to_string());
        let listing = root.list(process.join("fd"));
        if listing
            .as_ref()
            .is_err_and(|error| error.cause == ReadCause::Denied)
        {
            denied_processes += 1;
        }
        let mut mounts = None;
        for DirectoryEntry { name: fd, .. } in listing.unwrap_or_default() {
            let link = root.join(&process.join("fd").join(&fd));
            if !fs::read_link(&link).is_ok_and(|target| {
                target
                    .as_os_str()
                    .as_encoded_bytes()
                    .ends_with(b" (deleted)")
            }) {
                continue;
            }
            // The mount table says which filesystem it is on, since a stat could hang on another.
            let table =
                mounts.get_or_insert_with(|| MountTable::read(root, &process.join("mountinfo")));
            let id = StatFile::read(root, process.join("fdinfo").join(&fd))
                .and_then(|info| info.get("mnt_id"));
            let is_here = |table: &MountTable| {
                table
                    .iter()
                    .any(|mount| id == Ok(mount.id.into()) && mount.is_same_filesystem(filesystem))
            };
            if table.as_ref().is_ok_and(is_here)
                && let Ok(file) = fs::metadata(&link)
                && file.nlink() == 0
                && seen.insert((file.dev(), file.ino()))
            {
                let name = root.read_text(process.join("comm")).unwrap_or_default();
                let usage = DiskUsage {
                    bytes: file.blocks().cast_signed() * 512,
                    inodes: 1,
                };
                files.push((format!("{}, pid {pid}", name.trim_end()), usage));
            }
        }
    }
    Ok(DeletedFiles {
        files,
        denied_processes,
    })
}
