//! The time column: seconds, Unix times, spans or dates.

use std::time::Duration;

use jiff::civil::Time;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::table::CsvTable;
use super::{CsvError, number};

/// The formats of a date, with the day first and with the month first. A year of two digits comes
/// before one of four, which would take it for the first century.
const DATES: [[&str; 2]; 18] = [
    ["%Y-%m-%d"; 2],
    ["%Y/%m/%d"; 2],
    ["%Y.%m.%d"; 2],
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d/%m/%y", "%m/%d/%y"],
    ["%d-%m-%Y", "%m-%d-%Y"],
    ["%d-%m-%y", "%m-%d-%y"],
    ["%d.%m.%Y"; 2],
    ["%d.%m.%y"; 2],
    ["%d %b %Y"; 2],
    ["%d %B %Y"; 2],
    ["%d-%b-%Y"; 2],
    ["%d-%b-%y"; 2],
    ["%b %d, %Y"; 2],
    ["%B %d, %Y"; 2],
    ["%b %d %Y"; 2],
    ["%a, %d %b %Y"; 2],
    ["%a %b %d %Y"; 2],
];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
const ZONES: [&str; 3] = ["%:z", "%z", "%:::z"];
/// A number of seconds past this is a Unix time: September 2001.
const FIRST_UNIX_TIME: f64 = 1e9;
/// A spreadsheet's numbers for the days from 2009 to 2064.
const SERIAL_DAYS: std::ops::Range<u64> = 40_000..60_000;
const NOT_A_TIME: &str = "is not a time; write seconds, or a date such as 2026-01-31T12:00:00Z";

/// Times since the Unix epoch if they are dates, and otherwise since any origin.
struct Times {
    are_dates: bool,
    values: Vec<SignedDuration>,
}

/// The start, if the times are dates, and each row's time since the earliest.
pub fn read(table: &CsvTable) -> Result<(Option<Timestamp>, Vec<Duration>), CsvError> {
    let mut day_first = Reader { table, order: 0, format: 0, is_order_used: false };
    let times = day_first.column();
    if !day_first.is_order_used {
        return times.map(Times::split).map_err(|(_, fault)| fault);
    }
    let others = Reader { order: 1, ..day_first }.column();
    match [times, others].map(|times| times.map(Times::split)) {
        // Within one day the order changes the date and nothing else.
        [Ok(a), Ok(b)] if a.1 == b.1 => Ok((a.0.filter(|_| a.0 == b.0), a.1)),
        [Ok(_), Ok(_)] => Err(table.fault_in_row(
            0,
            "the dates could have the day or the month first; write them as 2026-01-31",
        )),
        [Ok(only), Err(_)] | [Err(_), Ok(only)] => Ok(only),
        [Err(a), Err(b)] => Err(if a.0 >= b.0 { a.1 } else { b.1 }),
    }
}

impl Times {
    fn split(self) -> (Option<Timestamp>, Vec<Duration>) {
        let first = self.values.iter().min().copied().unwrap_or_default();
        let start = Timestamp::from_duration(first).ok().filter(|_| self.are_dates);
        (start, self.values.iter().map(|time| (*time - first).unsigned_abs()).collect())
    }
}

struct Reader<'a> {
    table: &'a CsvTable,
    /// Which of each pair of [`DATES`] is used.
    order: usize,
    /// The format of the last date, which is tried first.
    format: usize,
    is_order_used: bool,
}

impl Reader<'_> {
    /// Times that run one way, forwards or backwards. An error has the number of rows before it.
    fn column(&mut self) -> Result<Times, (usize, CsvError)> {
        let table = self.table;
        let (mut times, mut direction) = (Times { are_dates: false, values: Vec::new() }, 0);
        for (number, row) in table.rows().enumerate() {
            let row = row.map_err(|fault| (number, fault))?;
            let cells: Vec<_> = table.header.time.iter().map(|&index| row.cell(index)).collect();
            let text = cells.join(" ");
            let fault = |why| (number, row.fault("time", &text, why));
            let (time, is_date) = self.cell(text.trim()).map_err(fault)?;
            let step = times.values.last().map_or(0, |last| (time - *last).signum());
            if number > 0 && is_date != times.are_dates {
                return Err(fault(
                    "is not of one kind with the times above; use dates or seconds throughout",
                ));
            } else if step * direction < 0 {
                return Err(fault(
                    "is out of order; sort the rows by time, and export them in UTC if the clocks changed",
                ));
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
            [first, .., last]
                if SERIAL_DAYS.contains(&first.as_secs().unsigned_abs())
                    && first != last
                    && (*last - *first).abs().as_secs_f64() < 0.05 * times.values.len() as f64 =>
            {
                let message =
                    "the times look like a spreadsheet's day numbers; format them as dates";
                Err((0, table.fault_in_row(0, message)))
            }
            _ => Ok(times),
        }
    }

    /// The time, and whether it is a date.
    fn cell(&mut self, text: &str) -> Result<(SignedDuration, bool), &'static str> {
        if let Some(value) = number::parse(text, || self.table.decimal_mark())? {
            return from_number(value, &self.table.header.time_unit);
        } else if let Some(time) = text.parse().ok().or_else(|| self.date(text)) {
            return Ok((time.as_duration(), true));
        }
        let span = humantime::parse_duration(text).ok().map(|span| span.as_secs_f64());
        match (span, text.split(':').map(str::parse::<f64>).collect::<Vec<_>>().as_slice()) {
            (Some(seconds), _) => from_number(seconds, "s"),
            (_, [Ok(hours), Ok(minutes), Ok(seconds)]) => {
                from_number((hours * 60.0 + minutes) * 60.0 + seconds, "s")
            }
            (_, [Ok(_), Ok(_)]) => {
                Err("could be hours and minutes, or minutes and seconds; write all three")
            }
            _ => Err(NOT_A_TIME),
        }
    }

    /// A date with no zone is in UTC.
    fn date(&mut self, text: &str) -> Option<Timestamp> {
        let text = text.replace(['\u{a0}', '\u{202f}'], " ");
        let prefix = |format: &str, text: &'_ str| BrokenDownTime::parse_prefix(format, text).ok();
        let (format, date, length) = [self.format]
            .into_iter()
            .chain(0..DATES.len())
            .find_map(|format| {
                let (parts, length) = prefix(DATES[format][self.order], &text)?;
                let is_whole = !text[length..].starts_with(|c: char| c.is_ascii_digit());
                let date = parts.to_date().ok().filter(|date| is_whole && date.year() >= 1970)?;
                Some((format, date, length))
            })
            .or_else(|| {
                self.is_order_used = true;
                None
            })?;
        self.format = format;
        self.is_order_used |= DATES[format][0] != DATES[format][1];

        let rest = text[length..].trim_start_matches([' ', ',', 'T', 't', '@']);
        let clock = CLOCKS.iter().find_map(|format| prefix(format, rest));
        let (time, length) = match clock {
            Some((parts, length)) => (parts.to_time().ok()?, length),
            None => (Time::midnight(), 0),
        };
        let zone = rest[length..].trim().to_ascii_uppercase();
        let zone = zone.trim_end_matches("UTC").trim_start_matches("UTC").trim_start_matches("GMT");
        let offset = match zone.trim() {
            "" | "Z" => Offset::UTC,
            zone => ZONES
                .iter()
                .find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?,
        };
        offset.to_timestamp(date.to_datetime(time)).ok()
    }
}

/// With no unit in the title, a Unix time's size tells seconds from milliseconds and finer.
fn from_number(value: f64, unit: &str) -> Result<(SignedDuration, bool), &'static str> {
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
            return Err(
                "is in a unit that is unknown; title the column time (s), (ms), (min) or (h)",
            );
        }
    };
    // Round to milliseconds, since a float's error could move a sample into another pass.
    let millis = SignedDuration::try_from_secs_f64((seconds * 1e3).round()).ok();
    let millis = millis.filter(|_| seconds.abs() < 1e11).ok_or(NOT_A_TIME)?;
    Ok((SignedDuration::from_millis(millis.as_secs()), seconds >= FIRST_UNIX_TIME))
}
