//! Finds the files that may hold evidence in a folder or a tarball, such as a support bundle.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use evictcast_formats::base::input::decode;
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::saved::mentions_evidence;
use flate2::read::MultiGzDecoder;
use walkdir::WalkDir;

/// A dump has a file for each pod's log, and Kubernetes allows 150,000 pods.
const MOST_FILES: usize = 200_000;
/// A tarball is unpacked to its end, logs included, to find what is wanted.
const MOST_UNPACKED: u64 = 8 << 30;

#[derive(Debug, thiserror::Error)]
pub(super) enum BundleError {
    #[error("it is over the limit of {MOST_FILES} files; name a folder within it")]
    TooManyFiles,
    #[error("it unpacks to over the limit of 8 GiB; unpack it, and name a folder within it")]
    TooLarge,
    #[error(transparent)]
    System(#[from] io::Error),
    #[error(transparent)]
    Folder(#[from] walkdir::Error),
}

/// One file, by its path within the bundle.
pub(super) struct Member {
    pub path: PathBuf,
    pub content: io::Result<Vec<u8>>,
}

impl Member {
    /// Whether it may well have pods or Events, so that a failure to read it is a gap.
    pub(super) fn is_expected(&self) -> bool {
        let Ok(bytes) = &self.content else {
            return true;
        };
        if mentions_evidence(&decode(bytes)) {
            return true;
        }
        let is_so_named = |part: &std::ffi::OsStr| {
            let stem = part.to_str().and_then(|name| name.split('.').next());
            matches!(stem, Some("pods" | "pod" | "events"))
        };
        let is_list_of_errors = self.path.to_string_lossy().contains("errors");
        self.path.iter().rev().take(2).any(is_so_named) && !is_list_of_errors
    }

    fn read(path: PathBuf, file: io::Result<impl Read>) -> Self {
        let content = if path.extension().is_some_and(|ending| ending == "gz") {
            file.map(MultiGzDecoder::new).and_then(read_whole)
        } else {
            file.and_then(read_whole)
        };
        Self { path, content }
    }
}

/// A container's own log can hold any text, even a description of some other pod.
fn may_hold_evidence(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_lowercase();
    // macOS adds a file of its own for each one in a tarball.
    if name.starts_with('.') {
        return false;
    }
    let name = name.trim_end_matches(".gz");
    let is_log = name == "logs.txt" || path.iter().any(|part| part == "logs");
    let has_objects = [".json", ".yaml", ".yml"]
        .iter()
        .any(|ending| name.ends_with(ending));
    let is_text = Path::new(name)
        .extension()
        .is_some_and(|ending| ending == "txt");
    name.starts_with("kubelet") || has_objects || (is_text && !is_log)
}

fn read_whole(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(u64::from(SIZE_LIMIT) + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > SIZE_LIMIT as usize {
        return Err(io::Error::other("it is over the limit of 64 MiB"));
    }
    Ok(bytes)
}

/// Links are not followed.
pub(super) fn read_folder(folder: &Path, mut take: impl FnMut(Member)) -> Result<(), BundleError> {
    for (index, entry) in WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .enumerate()
    {
        let entry = entry?;
        if index == MOST_FILES {
            return Err(BundleError::TooManyFiles);
        }
        let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        if entry.file_type().is_file() && may_hold_evidence(path) {
            take(Member::read(
                path.to_owned(),
                std::fs::File::open(entry.path()),
            ));
        }
    }
    Ok(())
}

/// Nothing is written to disk.
pub(super) fn read_tarball(
    tarball: impl Read,
    mut take: impl FnMut(Member),
) -> Result<(), BundleError> {
    let mut unpacked: u64 = 0;
    let mut archive = tar::Archive::new(tarball.take(MOST_UNPACKED));
    for (index, entry) in archive.entries()?.enumerate() {
        let entry = entry?;
        unpacked = unpacked.saturating_add(entry.size());
        if index == MOST_FILES {
            return Err(BundleError::TooManyFiles);
        }
        if unpacked >= MOST_UNPACKED {
            return Err(BundleError::TooLarge);
        }
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_file() && may_hold_evidence(&path) {
            take(Member::read(path, Ok(entry)));
        }
    }
    Ok(())
}
