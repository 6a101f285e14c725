//! The time column: seconds, Unix times, spans or dates.

use std::time::Duration;

use evictcast_signals::PASS_PERIOD;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::date::{self, DateReader, ORDERS};
use super::table::{CsvTable, Row};
use super::{CsvError, number, quoted};
use crate::storage::series::error::CellFault;

/// A number of seconds past this is a Unix time: September 2001.
const FIRST_UNIX_TIME: f64 = 1e9;
/// The year 5138 in seconds, and 1973 in milliseconds, so a larger number has a finer unit.
const LAST_UNIX_TIME: f64 = 1e11;
/// A spreadsheet's numbers for the days from 2009 to 2064.
const SERIAL_DAYS: std::ops::Range<u64> = 40_000..60_000;
/// Nobody samples a node more often than once a second.
const MOST_IN_A_PASS: f64 = 10.0;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Times since the Unix epoch if they are dates, and otherwise since any origin.
struct Times {
    are_dates: bool,
    values: Vec<SignedDuration>,
}

/// The time in one cell.
struct CellTime {
    time: SignedDuration,
    is_date: bool,
}

/// Why the column cannot be read with one order of day, month and year.
struct ColumnFault {
    rows_before: usize,
    error: CsvError,
}

#[derive(PartialEq)]
pub(super) struct Timeline {
    /// The earliest time, if the times are dates.
    pub start: Option<Timestamp>,
    /// Each row's time since the earliest.
    pub offsets: Vec<Duration>,
}

/// The first two orders have the year last, and differ in whether the day comes before the month.
const ORDERS_WITH_YEAR_LAST: usize = 2;

/// The column as it reads with one order of day, month and year.
struct Candidate {
    order: usize,
    timeline: Timeline,
}

pub(super) fn read(table: &CsvTable, notes: &mut Vec<String>) -> Result<Timeline, CsvError> {
    let title = table.header.time_unit.as_str();
    let zone = date::zone(title);
    let is_compact = table
        .rows()
        .flatten()
        .all(|row| date::compact(&text_of(table, &row)).is_some());
    let reader = |order| Reader {
        table,
        dates: DateReader::new(order, zone.unwrap_or(Offset::UTC)),
        zone: zone.unwrap_or(Offset::UTC),
        is_compact,
        has_civil_date: false,
    };

    let mut day_first = reader(0);
    let mut readings = vec![day_first.column()];
    if day_first.dates.is_order_used {
        readings.extend((1..ORDERS).map(|order| reader(order).column()));
    }
    if zone.is_none() && day_first.has_civil_date {
        notes.push(format!(
            "The time's title says {}, which is no offset such as UTC+01:00. Dates with no zone \
             are taken as UTC.",
            quoted(title)
        ));
    }
    let mut candidates: Vec<Candidate> = Vec::new();
    // The order that got furthest is the likeliest, so its fault is the one to report.
    let mut furthest: Option<ColumnFault> = None;
    for (order, reading) in readings.into_iter().enumerate() {
        match reading {
            Ok(times) => {
                let timeline = times.timeline();
                if candidates.iter().all(|other| other.timeline != timeline) {
                    candidates.push(Candidate { order, timeline });
                }
            }
            Err(fault) => {
                if furthest
                    .as_ref()
                    .is_none_or(|other| fault.rows_before > other.rows_before)
                {
                    furthest = Some(fault);
                }
            }
        }
    }
    let has_year_last = candidates
        .iter()
        .all(|candidate| candidate.order < ORDERS_WITH_YEAR_LAST);
    let Some(Candidate { timeline, .. }) = candidates.pop() else {
        return Err(furthest.map_or_else(
            || table.fault_in_row(0, CellFault::NotATime),
            |fault| fault.error,
        ));
    };
    let Some(other) = candidates.pop() else {
        return Ok(timeline);
    };
    if !has_year_last {
        Err(table.fault_in_row(
            0,
            "the dates could have the year first or last; write them as 2026-01-31",
        ))
    } else if other.timeline.offsets == timeline.offsets {
        // Within one day the order changes the date and nothing else.
        notes.push(
            "The dates could have the day or the month first, so times are given from the start."
                .to_owned(),
        );
        Ok(Timeline {
            start: None,
            ..timeline
        })
    } else {
        Err(table.fault_in_row(
            0,
            "the dates could have the day or the month first; write them as 2026-01-31",
        ))
    }
}

fn text_of(table: &CsvTable, row: &Row) -> String {
    table
        .header
        .time
        .iter()
        .map(|&index| row.cell(index))
        .collect::<Vec<_>>()
        .join(" ")
        .trim()
        .to_owned()
}

impl Times {
    fn timeline(self) -> Timeline {
        let first = self.values.iter().min().copied().unwrap_or_default();
        let start = if self.are_dates {
            Timestamp::from_duration(first).ok()
        } else {
            None
        };
        Timeline {
            start,
            offsets: self
                .values
                .iter()
                .map(|time| (*time - first).unsigned_abs())
                .collect(),
        }
    }
}

struct Reader<'a> {
    table: &'a CsvTable,
    dates: DateReader,
    zone: Offset,
    /// Whether every time is a date of digits alone.
    is_compact: bool,
    /// Whether some date was not in the form of RFC 3339, and so may have had no zone.
    has_civil_date: bool,
}

impl Reader<'_> {
    /// Times that run one way, forwards or backwards.
    fn column(&mut self) -> Result<Times, ColumnFault> {
        let table = self.table;
        let mut times = Times {
            are_dates: false,
            values: Vec::new(),
        };
        let mut direction = 0;
        let mut days = SignedDuration::ZERO;
        let mut are_bare = table.header.time_unit.is_empty();
        // A date over two years ahead has been read in the wrong order.
        let latest = Timestamp::now().as_duration() + DAY * 731;
        let mut is_run_together = true;
        for (number, row) in table.rows().enumerate() {
            let row = row.map_err(|error| ColumnFault {
                rows_before: number,
                error,
            })?;
            let text = text_of(table, &row);
            let fault = |why| ColumnFault {
                rows_before: number,
                error: row.fault("time", &text, why),
            };
            let CellTime { mut time, is_date } = self.cell(&text).map_err(fault)?;
            // A clock starts again at midnight.
            if !is_date
                && text.contains(':')
                && time < DAY
                && let Some(&last) = times.values.last()
            {
                time += days;
                let turn = match time - last {
                    step if step < -DAY / 2 && direction >= 0 => DAY,
                    step if step > DAY / 2 && direction < 0 => -DAY,
                    _ => SignedDuration::ZERO,
                };
                time += turn;
                days += turn;
            }
            if is_date && time > latest {
                return Err(fault(CellFault::FarFuture));
            }
            is_run_together &= date::is_run_together(&text);
            are_bare &= text.parse::<f64>().is_ok() || number::mark_in(&text).is_some();
            let step = times
                .values
                .last()
                .map_or(0, |last| (time - *last).signum());
            if number > 0 && is_date != times.are_dates {
                return Err(fault(CellFault::MixedKinds));
            } else if step * direction < 0 {
                return Err(fault(CellFault::OutOfOrder));
            }
            direction = if step == 0 { direction } else { step };
            times.are_dates = is_date;
            times.values.push(time);
        }
        match times.values.as_slice() {
            [] => Err(ColumnFault {
                rows_before: 0,
                error: CsvError {
                    line: None,
                    message: "there are no rows under the header".to_owned(),
                },
            }),
            [first, .., last] if are_bare && !times.are_dates && first != last => {
                let span = (*last - *first).abs().as_secs_f64();
                let steps = (times.values.len() - 1) as f64;
                let looks =
                    if SERIAL_DAYS.contains(&first.as_secs().unsigned_abs()) && span <= steps {
                        "look like a spreadsheet's day numbers"
                    } else if is_run_together && steps >= MOST_IN_A_PASS {
                        "could be clock times or dates with their digits run together"
                    } else if steps >= MOST_IN_A_PASS
                        && span / steps < PASS_PERIOD.as_secs_f64() / MOST_IN_A_PASS
                    {
                        "would put many rows inside one eviction pass of 10 s if they were seconds"
                    } else {
                        return Ok(times);
                    };
                let message = format!(
                    "the times {looks}; format them as dates, or title the column time (s), \
                     (min), (h) or (d)"
                );
                Err(ColumnFault {
                    rows_before: 0,
                    error: table.fault_in_row(0, &message),
                })
            }
            _ => Ok(times),
        }
    }

    fn cell(&mut self, text: &str) -> Result<CellTime, CellFault> {
        let date = |time: Timestamp| CellTime {
            time: time.as_duration(),
            is_date: true,
        };
        if self.is_compact
            && let Some(time) = date::compact(text)
        {
            return self
                .zone
                .to_timestamp(time)
                .map(date)
                .map_err(|_| CellFault::NotATime);
        } else if let Some(value) = number::parse(text, || self.table.decimal_mark())? {
            return from_number(value, &self.table.header.time_unit);
        } else if let Ok(time) = text.parse::<Timestamp>() {
            return Ok(date(time));
        } else if let Some(time) = self.dates.read(text) {
            self.has_civil_date = true;
            return Ok(date(time?));
        }
        let span = humantime::parse_duration(text)
            .ok()
            .map(|span| span.as_secs_f64());
        match (
            span,
            text.split(':')
                .map(str::parse::<f64>)
                .collect::<Vec<_>>()
                .as_slice(),
        ) {
            (Some(seconds), _) => from_number(seconds, "s"),
            (_, [Ok(hours), Ok(minutes), Ok(seconds)]) => {
                from_number((hours * 60.0 + minutes) * 60.0 + seconds, "s")
            }
            (_, [Ok(_), Ok(_)]) => Err(CellFault::AmbiguousClock),
            _ => Err(CellFault::NotATime),
        }
    }
}

/// With no unit in the title, a Unix time's size tells seconds from milliseconds and finer.
fn from_number(value: f64, unit: &str) -> Result<CellTime, CellFault> {
    let seconds = match unit {
        "ms" | "milliseconds" => value / 1e3,
        "min" | "minutes" => value * 60.0,
        "h" | "hours" => value * 3600.0,
        "d" | "days" => value * 86_400.0,
        "" | "s" | "sec" | "seconds" | "utc" => [1.0, 1e3, 1e6, 1e9]
            .map(|scale| value / scale)
            .into_iter()
            .find(|seconds| *seconds < LAST_UNIX_TIME)
            .unwrap_or(value),
        _ => {
            return Err(CellFault::UnknownUnit);
        }
    };
    if seconds.abs() >= LAST_UNIX_TIME {
        return Err(CellFault::NotATime);
    }
    // Round to milliseconds, since a float's error could move a sample into another pass.
    let millis = SignedDuration::try_from_secs_f64((seconds * 1e3).round())
        .map_err(|_| CellFault::NotATime)?;
    Ok(CellTime {
        time: SignedDuration::from_millis(millis.as_secs()),
        is_date: seconds >= FIRST_UNIX_TIME,
    })
}
