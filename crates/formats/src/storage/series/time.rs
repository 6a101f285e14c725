//! The time column: seconds, Unix times, spans or dates.

use crate::storage::series::error::CellFault;
use std::time::Duration;

use evictcast_signals::PASS_PERIOD;
use jiff::SignedDuration;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::CsvError;
use super::date::DateReader;
use super::date::ORDERS;
use super::date::{self};
use super::number;
use super::quoted;
use super::table::CsvTable;
use super::table::Row;

/// A number of seconds past this is a Unix time: September 2001.
const FIRST_UNIX_TIME: f64 = 1e9;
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

/// The start, if the times are dates, and each row's time since the earliest.
pub fn read(
    table: &CsvTable,
    notes: &mut Vec<String>,
) -> Result<(Option<Timestamp>, Vec<Duration>), CsvError> {
    let title = table.header.time_unit.as_str();
    let zone = date::zone(title);
    let is_compact =
        table.rows().flatten().all(|row| date::compact(&text_of(table, &row)).is_some());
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
        notes.push(format!("The time's title says {}, which is no offset such as UTC+01:00. Dates with no zone are taken as UTC.", quoted(title)));
    }
    let (sound, faults): (Vec<_>, Vec<_>) = readings
        .into_iter()
        .map(|times| times.map(Times::split))
        .enumerate()
        .partition(|(_, times)| times.is_ok());
    let mut sound: Vec<_> =
        sound.into_iter().filter_map(|(order, times)| Some((order, times.ok()?))).collect();
    sound.sort_by(|a, b| a.1.cmp(&b.1));
    sound.dedup_by(|a, b| a.1 == b.1);
    match &mut sound[..] {
        [] => {
            // The order that got furthest is the likeliest.
            let faults = faults.into_iter().filter_map(|(_, times)| times.err()).rev();
            Err(faults
                .max_by_key(|(rows, _)| *rows)
                .map_or_else(|| table.fault_in_row(0, CellFault::NotATime), |(_, fault)| fault))
        }
        [(_, only)] => Ok(std::mem::take(only)),
        [(0 | 1, a), (0 | 1, b)] if a.1 == b.1 => {
            // Within one day the order changes the date and nothing else.
            notes.push("The dates could have the day or the month first, so times are given from the start.".to_owned());
            Ok((None, std::mem::take(&mut a.1)))
        }
        [(0 | 1, _), (0 | 1, _)] => Err(table.fault_in_row(
            0,
            "the dates could have the day or the month first; write them as 2026-01-31",
        )),
        _ => Err(table.fault_in_row(
            0,
            "the dates could have the year first or last; write them as 2026-01-31",
        )),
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
    fn split(self) -> (Option<Timestamp>, Vec<Duration>) {
        let first = self.values.iter().min().copied().unwrap_or_default();
        let start = if self.are_dates { Timestamp::from_duration(first).ok() } else { None };
        (start, self.values.iter().map(|time| (*time - first).unsigned_abs()).collect())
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
    /// Times that run one way, forwards or backwards. An error has the number of rows before it.
    fn column(&mut self) -> Result<Times, (usize, CsvError)> {
        let table = self.table;
        let mut times = Times { are_dates: false, values: Vec::new() };
        let mut direction = 0;
        let mut days = SignedDuration::ZERO;
        let mut are_bare = table.header.time_unit.is_empty();
        let latest = Timestamp::now().as_duration() + DAY * 731;
        let mut is_run_together = true;
        for (number, row) in table.rows().enumerate() {
            let row = row.map_err(|fault| (number, fault))?;
            let text = text_of(table, &row);
            let fault = |why| (number, row.fault("time", &text, why));
            let (mut time, is_date) = self.cell(&text).map_err(fault)?;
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
                time = time + turn;
                days = days + turn;
            }
            if is_date && time > latest {
                return Err(fault(CellFault::FarFuture));
            }
            is_run_together &= date::is_run_together(&text);
            are_bare &= text.parse::<f64>().is_ok() || number::mark_in(&text).is_some();
            let step = times.values.last().map_or(0, |last| (time - *last).signum());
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
            [] => Err((
                0,
                CsvError { line: None, message: "there are no rows under the header".to_owned() },
            )),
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
                    "the times {looks}; format them as dates, or title the column time (s), (min), (h) or (d)"
                );
                Err((0, table.fault_in_row(0, &message)))
            }
            _ => Ok(times),
        }
    }

    /// The time, and whether it is a date.
    fn cell(&mut self, text: &str) -> Result<(SignedDuration, bool), CellFault> {
        if self.is_compact
            && let Some(time) = date::compact(text)
        {
            return Ok((
                self.zone.to_timestamp(time).map_err(|_| CellFault::NotATime)?.as_duration(),
                true,
            ));
        } else if let Some(value) = number::parse(text, || self.table.decimal_mark())? {
            return from_number(value, &self.table.header.time_unit);
        } else if let Ok(time) = text.parse::<Timestamp>() {
            return Ok((time.as_duration(), true));
        } else if let Some(time) = self.dates.read(text) {
            self.has_civil_date = true;
            return Ok((time?.as_duration(), true));
        }
        let span = humantime::parse_duration(text).ok().map(|span| span.as_secs_f64());
        match (span, text.split(':').map(str::parse::<f64>).collect::<Vec<_>>().as_slice()) {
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
fn from_number(value: f64, unit: &str) -> Result<(SignedDuration, bool), CellFault> {
    let seconds = match unit {
        "ms" | "milliseconds" => value / 1e3,
        "min" | "minutes" => value * 60.0,
        "h" | "hours" => value * 3600.0,
        "d" | "days" => value * 86_400.0,
        "" | "s" | "sec" | "seconds" | "utc" => [1.0, 1e3, 1e6, 1e9]
            .map(|scale| value / scale)
            .into_iter()
            .find(|seconds| *seconds < 1e11)
            .unwrap_or(value),
        _ => {
            return Err(CellFault::UnknownUnit);
        }
    };
    // Round to milliseconds, since a float's error could move a sample into another pass.
    let millis = SignedDuration::try_from_secs_f64((seconds * 1e3).round()).ok();
    let millis = millis.filter(|_| seconds.abs() < 1e11).ok_or(CellFault::NotATime)?;
    Ok((SignedDuration::from_millis(millis.as_secs()), seconds >= FIRST_UNIX_TIME))
}
