//! The kernel's files of one number, and of `name number` lines. A bad one is never read as zero.

use std::path::{Path, PathBuf};

use super::root::{ReadError, Root};

fn parse(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number| *number >= 0)
}

pub(crate) fn read_number(root: &Root, path: impl AsRef<Path>) -> Result<i64, ReadError> {
    let text = root.read_text(&path)?;
    parse(text.trim()).ok_or_else(|| ReadError::invalid(path, "is garbled: it holds no number"))
}

/// A cgroup's memory limit, or `None` for one that the kubelet's `isMemoryUnlimited` accepts.
pub(crate) fn read_limit(root: &Root, path: impl AsRef<Path>) -> Result<Option<i64>, ReadError> {
    let text = root.read_text(&path)?;
    match (text.trim(), text.trim().parse::<u64>()) {
        ("max", _) => Ok(None),
        (_, Ok(limit)) => Ok((limit <= 1 << 62).then_some(limit.cast_signed())),
        _ => Err(ReadError::invalid(path, "is garbled: it holds no number")),
    }
}

/// `memory.stat` or `meminfo`.
///
/// procfs's `Meminfo` fails unless some twenty fields are all there. A signal should depend only
/// on the few that it uses.
pub struct StatFile {
    path: PathBuf,
    text: String,
}

impl StatFile {
    pub fn read(root: &Root, path: impl Into<PathBuf>) -> Result<Self, ReadError> {
        let path = path.into();
        Ok(Self {
            text: root.read_text(&path)?,
            path,
        })
    }

    /// The named figure, in bytes if it is given in `kB`, or `None` if there is no such line.
    pub fn find(&self, name: &str) -> Result<Option<i64>, ReadError> {
        let lines = self
            .text
            .lines()
            .filter(|line| line.trim_ascii_start().starts_with(name));
        let mut lines = lines.map(str::split_ascii_whitespace);
        let is_named = |word: &str| word.trim_end_matches(':') == name;
        let Some(mut words) = lines.find_map(|mut w| w.next().is_some_and(is_named).then_some(w))
        else {
            return Ok(None);
        };
        let value = match (words.next().and_then(parse), words.next()) {
            (value, None) => value,
            (value, Some("kB")) => value.and_then(|value| value.checked_mul(1024)),
            _ => None,
        };
        value
            .map(Some)
            .ok_or_else(|| self.garbled(&format!("{name} is not a number")))
    }

    pub fn get(&self, name: &str) -> Result<i64, ReadError> {
        self.find(name)?
            .ok_or_else(|| self.garbled(&format!("it has no {name}")))
    }

    pub fn garbled(&self, how: &str) -> ReadError {
        ReadError::invalid(&self.path, format!("is garbled: {how}"))
    }
}
