//! A series of samples in CSV, as people type it and as Grafana and spreadsheets export it.

mod date;
pub(crate) mod error;
mod header;
mod number;
mod table;
mod time;

use std::path::Path;
use std::time::Duration;

use evictcast_signals::{Filesystem, Layout, Observation, Reading, Resource, Sample, Signal};
use header::{Column, Pair};
use jiff::Timestamp;
use number::{CellAmount, has_unit, is_blank};
use table::{CsvTable, Row};

use crate::base::input;
use crate::base::text::bytes;
use crate::storage::series::error::{CellFault, SeriesError};
use crate::storage::series::time::Timeline;

const MAX_BYTES: u64 = 256 << 20;

/// What is wrong with a file, and on which line.
#[derive(Clone)]
struct CsvError {
    line: Option<usize>,
    message: String,
}

pub struct CsvSeries {
    /// When it begins, if its times are dates.
    pub start: Option<Timestamp>,
    pub notes: Vec<String>,
    /// In time order.
    rows: Vec<TimedRow>,
    columns: Vec<(Signal, Vec<Option<Observation>>)>,
}

struct TimedRow {
    /// Where the row is in the columns.
    index: usize,
    /// The time from the start.
    time: Duration,
}

impl CsvSeries {
    pub fn read(path: &Path) -> Result<Self, SeriesError> {
        let bytes = input::read_up_to(path, MAX_BYTES)?;
        Self::parse(&bytes).map_err(|CsvError { line, message }| {
            let file = path.to_owned();
            match line {
                Some(line) => SeriesError::InLine {
                    file,
                    line,
                    message,
                },
                None => SeriesError::InFile { file, message },
            }
        })
    }

    fn parse(bytes: &[u8]) -> Result<Self, CsvError> {
        let table = CsvTable::find(bytes)?;
        let mut notes = table.header.notes.clone();
        let Timeline {
            start,
            offsets: times,
        } = time::read(&table, &mut notes)?;
        let column = |pair: &Pair| Ok((pair.signal, observations(&table, pair)?));
        let columns: Vec<_> = table
            .header
            .pairs
            .iter()
            .map(column)
            .collect::<Result<_, _>>()?;

        for (pair, (_, values)) in table.header.pairs.iter().zip(&columns) {
            notes.extend(check_units(&table, pair, values)?);
        }
        let mut rows: Vec<_> = times
            .into_iter()
            .enumerate()
            .map(|(index, time)| TimedRow { index, time })
            .collect();
        let differ = |a: usize, b: usize| columns.iter().any(|(_, values)| values[a] != values[b]);
        let is_clash = |[a, b]: &&[TimedRow; 2]| a.time == b.time && differ(a.index, b.index);
        if let Some([_, row]) = rows.array_windows().find(is_clash) {
            return Err(table.fault_in_row(
                row.index,
                "this row has the time of the one before, with other values; keep the seconds in \
                 the times, and one node in a file",
            ));
        }
        rows.dedup_by_key(|row| row.time);
        rows.sort_by_key(|row| row.time);
        Ok(Self {
            start,
            notes,
            rows,
            columns,
        })
    }

    /// Filesystems whose figures never differ are taken for one disk.
    pub fn layout(&self) -> Layout {
        let column = |signal| self.columns.iter().find(|(known, _)| *known == signal);
        let differ = |a, b| {
            let Some(((_, a), (_, b))) = column(a).zip(column(b)) else {
                return false;
            };
            a.iter()
                .zip(b)
                .any(|(a, b)| a.is_some() && b.is_some() && a != b)
        };
        let are_apart = |a: Filesystem, b: Filesystem| {
            differ(a.bytes(), b.bytes()) || differ(a.inodes(), b.inodes())
        };
        if are_apart(Filesystem::Imagefs, Filesystem::Containerfs) {
            Layout::Split
        } else if Filesystem::ALL
            .into_iter()
            .any(|role| are_apart(Filesystem::Nodefs, role))
        {
            Layout::Dedicated
        } else {
            Layout::Single
        }
    }

    pub fn samples(&self) -> impl Iterator<Item = (Duration, Sample)> {
        self.rows.iter().map(|&TimedRow { index: row, time }| {
            let mut sample = Sample::default();
            for (signal, column) in &self.columns {
                let blank = Reading::Unreadable("the series has no value".into());
                sample.set(*signal, column[row].map_or(blank, Reading::Known));
            }
            (time, sample)
        })
    }
}

/// One signal in each row. A blank capacity repeats the one above, or at the top, the first below.
fn observations(table: &CsvTable, pair: &Pair) -> Result<Vec<Option<Observation>>, CsvError> {
    let amount = |row: &Row, column: &Column| {
        let text = row.cell(column.index);
        if is_blank(text) {
            return Ok(None);
        }
        let amount = CellAmount::parse(text, column.unit, || table.decimal_mark());
        amount
            .map(Some)
            .map_err(|why| row.fault(&column.name, text, why))
    };
    let capacity = |row: &Row| match amount(row, &pair.capacity)? {
        None => Ok(None),
        Some(CellAmount::Whole(capacity @ 0..)) => Ok(Some(capacity)),
        Some(_) => {
            let why = CellFault::NotACapacity;
            Err(row.fault(&pair.capacity.name, row.cell(pair.capacity.index), why))
        }
    };
    let first = table
        .rows()
        .find_map(|row| row.and_then(|row| capacity(&row)).transpose());
    let mut last = first.transpose()?;
    let observe = |row: Result<Row, CsvError>| {
        let row = row?;
        last = capacity(&row)?.or(last);
        let Some(available) = amount(&row, &pair.available)? else {
            return Ok(None);
        };
        let fault = |why| row.fault(&pair.available.name, row.cell(pair.available.index), why);
        let capacity = last.ok_or_else(|| fault(CellFault::NoCapacity))?;
        let available = available.of(capacity);
        // Rounding in an export can put an idle node a little over.
        if available.saturating_sub(capacity) > capacity / 20 {
            return Err(fault(CellFault::OverCapacity));
        }
        Ok(Some(Observation {
            available,
            capacity,
        }))
    };
    table.rows().map(observe).collect()
}

/// A number with no unit is taken for bytes. This catches a column in which that cannot be right:
/// it is refused if it is tiny beside its capacity, and gets a note if both are small.
fn check_units(
    table: &CsvTable,
    pair: &Pair,
    values: &[Option<Observation>],
) -> Result<Option<String>, CsvError> {
    let is_bare = |column: &Column| {
        column.unit.is_none()
            && !table
                .rows()
                .flatten()
                .any(|row| has_unit(row.cell(column.index)) && !is_blank(row.cell(column.index)))
    };
    let name = &pair.available.name;
    let mut seen = values.iter().flatten();
    let is_bytes = matches!(pair.signal.resource(), Resource::Memory | Resource::Storage);
    // A fraction of a byte has been rounded to none, so the cells are looked at.
    let has_some = || {
        table.rows().flatten().any(|row| {
            row.cell(pair.available.index)
                .contains(|c| ('1'..='9').contains(&c))
        })
    };
    let is_below = |share: i64| {
        seen.clone()
            .all(|seen| (0..=seen.capacity / share).contains(&seen.available))
            && has_some()
    };
    let is_tiny = if is_bare(&pair.capacity) {
        is_bytes && is_below(1 << 20)
    } else {
        is_below(1024)
    };
    if is_tiny && is_bare(&pair.available) {
        let beside = if is_bare(&pair.capacity) {
            ", and its values are all tiny beside its capacity"
        } else {
            " while its capacity has one, and its values are all tiny beside that"
        };
        let message = format!(
            "{name} has no unit{beside}; title it like \"{name} (MiB)\" or \"{name} (bytes)\""
        );
        return Err(table.fault_in_row(0, &message));
    }
    let small = seen
        .next()
        .filter(|seen| is_bytes && seen.capacity < 128 << 20 && is_bare(&pair.capacity));
    Ok(small.map(|seen| {
        format!(
            "{name} has no unit, so its capacity is read as {}B. If that is wrong, title both \
             columns like \"{name} (MiB)\".",
            bytes(seen.capacity)
        )
    }))
}

/// A user's text, quoted and cut short for a message.
fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(60).collect();
    format!(
        "\"{shown}{}\"",
        if shown.len() < text.len() { "…" } else { "" }
    )
}
