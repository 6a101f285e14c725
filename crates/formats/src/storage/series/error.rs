//! What can be wrong with a CSV file.

use std::path::PathBuf;

use crate::base::input::FileError;
use crate::base::text::clean;

#[derive(Debug, thiserror::Error)]
pub enum SeriesError {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error("{}:{line}: {}", clean(.file.display()), clean(.message))]
    InLine {
        file: PathBuf,
        line: usize,
        message: String,
    },
    #[error("{}: {}", clean(.file.display()), clean(.message))]
    InFile { file: PathBuf, message: String },
}

/// What is wrong with one cell. Each displays as what follows the cell's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CellFault {
    #[error("is not an amount; write one such as 2147483648, 2Gi or 1.5 GB")]
    NotAnAmount,
    #[error("could hold a decimal mark or a thousands separator; export plain numbers")]
    AmbiguousNumber,
    #[error("is not a time; write seconds, or a date such as 2026-01-31T12:00:00Z")]
    NotATime,
    #[error("is past the limit of 8Ei")]
    TooLarge,
    #[error("is no capacity; write the whole size, such as 8Gi")]
    NotACapacity,
    #[error("has no capacity; fill in that column")]
    NoCapacity,
    #[error("is more than the capacity; check the columns' order and their units")]
    OverCapacity,
    #[error(
        "has a zone's abbreviation, which can mean several; export in UTC, or with an offset such \
         as +01:00"
    )]
    ZoneAbbreviation,
    #[error("would be years from now; write it like 2026-01-31 12:00:00")]
    FarFuture,
    #[error("is not of one kind with the times above; use dates or seconds throughout")]
    MixedKinds,
    #[error("is out of order; sort the rows by time, and export them in UTC if the clocks changed")]
    OutOfOrder,
    #[error("could be hours and minutes, or minutes and seconds; write all three")]
    AmbiguousClock,
    #[error("is in a unit that is unknown; title the column time (s), (ms), (min) or (h)")]
    UnknownUnit,
}
