//! Why a recording cannot be opened, and what can be wrong with one that can.

use std::path::PathBuf;

use super::FORMAT;
use crate::base::input::FileError;
use crate::base::text::{bytes, count};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot read {}: {cause}", .directory.display())]
    Unreadable {
        directory: PathBuf,
        cause: std::io::Error,
    },
    #[error(
        "{} is in format {format}, and this evictcast reads format {FORMAT}; use a newer one",
        .file.display()
    )]
    NewerFormat { file: PathBuf, format: u32 },
    #[error(
        "{0} holds no recording; make one with `evictcast agent --record {0}`",
        .directory.display()
    )]
    Empty { directory: PathBuf },
}

/// A part of a recording that is left out. Each displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("{} is left out, since its name is not one that the agent writes.", .0.display())]
    StrayFile(PathBuf),
    #[error("A file is left out: {0}.")]
    UnreadableFile(FileError),
    #[error("{} has no file of passes beside it, which would hold the evictions.", .0.display())]
    NoPasses(PathBuf),
    #[error("{} is damaged: {} could not be read.", .file.display(), count(*.records, "record"))]
    GarbledRecords { file: PathBuf, records: usize },
    #[error(
        "{} is cut short or damaged at byte {offset}: its last {}B are left out, and all before \
         them is whole.",
        .file.display(),
        bytes(*.lost_bytes)
    )]
    CutShort {
        file: PathBuf,
        offset: usize,
        lost_bytes: i64,
    },
    #[error(
        "{} is damaged in {} from byte {offset}: {}B are left out.",
        .file.display(),
        count(*.places, "place"),
        bytes(*.lost_bytes)
    )]
    DamagedFrames {
        file: PathBuf,
        places: usize,
        offset: usize,
        lost_bytes: i64,
    },
}
