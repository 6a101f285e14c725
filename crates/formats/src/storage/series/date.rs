//! Dates as people and programs write them. jiff parses each form.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use crate::storage::series::error::CellFault;

/// How many ways there are to order a date's parts.
pub(crate) const ORDERS: usize = 3;

/// The formats of a date, with the day, the month and the year first. A year of four digits comes
/// before one of two, which would take its first half.
const DATES: [[&str; ORDERS]; 19] = [
    ["%Y-%m-%d"; ORDERS],
    ["%Y/%m/%d"; ORDERS],
    ["%Y.%m.%d"; ORDERS],
    ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%Y"],
    ["%d/%m/%y", "%m/%d/%y", "%d/%m/%y"],
    ["%d-%m-%Y", "%m-%d-%Y", "%d-%m-%Y"],
    ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    ["%d.%m.%Y"; ORDERS],
    ["%d.%m.%y"; ORDERS],
    ["%d %b %Y"; ORDERS],
    ["%d %B %Y"; ORDERS],
    ["%d-%b-%Y"; ORDERS],
    ["%d-%b-%y"; ORDERS],
    ["%b %d, %Y"; ORDERS],
    ["%B %d, %Y"; ORDERS],
    ["%b %d %Y"; ORDERS],
    ["%a, %d %b %Y"; ORDERS],
    ["%a %d %b %Y"; ORDERS],
    ["%a %b %d %Y"; ORDERS],
];
const CLOCKS: [&str; 6] = [
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H:%M:%S%.f",
    "%H:%M",
    "%H.%M.%S",
    "%H.%M",
];
const ZONES: [&str; 3] = ["%:z", "%z", "%:::z"];

#[derive(Clone, Copy)]
pub(super) struct DateReader {
    /// Which of the [`ORDERS`] is used.
    order: usize,
    /// The format of the last date, which is tried first.
    format: usize,
    /// Whether another order could have given another result.
    pub is_order_used: bool,
    /// The zone of a date that names none.
    zone: Offset,
}

impl DateReader {
    pub(super) fn new(order: usize, zone: Offset) -> Self {
        Self {
            order,
            format: 0,
            is_order_used: false,
            zone,
        }
    }

    /// `None` if the text is no date.
    pub(super) fn read(&mut self, text: &str) -> Option<Result<Timestamp, CellFault>> {
        let text = year_before_clock(&text.replace(['\u{a0}', '\u{202f}'], " "));
        let prefix = |format: &str, text: &'_ str| BrokenDownTime::parse_prefix(format, text).ok();
        let found = [self.format]
            .into_iter()
            .chain(0..DATES.len())
            .find_map(|format| {
                let (parts, length) = prefix(DATES[format][self.order], &text)?;
                let is_whole = !text[length..].starts_with(|c: char| c.is_ascii_digit());
                let date = parts
                    .to_date()
                    .ok()
                    .filter(|date| is_whole && date.year() >= 1970)?;
                Some((format, date, length))
            });
        self.is_order_used |= found.is_none_or(|(format, ..)| DATES[format][0] != DATES[format][1]);
        let (format, date, length) = found?;
        self.format = format;

        let rest = text[length..].trim_start_matches([' ', ',', 'T', 't', '@']);
        let (time, length) = match CLOCKS.iter().find_map(|format| prefix(format, rest)) {
            Some((parts, length)) => (parts.to_time().ok()?, length),
            None => (Time::midnight(), 0),
        };
        let offset = match rest[length..].trim() {
            "" => self.zone,
            name if let Some(offset) = zone(name) => offset,
            name if name.chars().all(char::is_alphabetic) => {
                return Some(Err(CellFault::ZoneAbbreviation));
            }
            _ => return None,
        };
        offset.to_timestamp(date.to_datetime(time)).ok().map(Ok)
    }
}

/// The `date` command writes the year last, as in `Sat Jan 31 12:00:00 UTC 2026`.
fn year_before_clock(text: &str) -> String {
    let mut words: Vec<&str> = text.split_whitespace().collect();
    if let [_, _, _, clock, .., year] = words[..]
        && clock.contains(':')
        && year.len() == 4
        && year.starts_with(['1', '2'])
    {
        words[3..].rotate_right(1);
    }
    words.join(" ")
}

/// UTC, or an offset from it. A name after an offset, as Go and JavaScript write one, adds nothing.
pub(super) fn zone(text: &str) -> Option<Offset> {
    let text = text.to_ascii_uppercase();
    let rest = text.trim_start_matches("UTC").trim_start_matches("GMT");
    match rest.split_whitespace().next().unwrap_or_default() {
        "" | "Z" => Some(Offset::UTC),
        offset => {
            // An hour may have one digit, as in UTC+1.
            let padded = offset
                .split_at_checked(1)
                .filter(|(_, hours)| hours.len() == 1)
                .map(|(sign, hours)| format!("{sign}0{hours}"));
            ZONES.iter().find_map(|format| {
                BrokenDownTime::parse(format, padded.as_deref().unwrap_or(offset))
                    .ok()?
                    .offset()
            })
        }
    }
}

/// A date of digits alone, as in `202601311200`.
pub(crate) fn compact(text: &str) -> Option<DateTime> {
    let is_digits =
        matches!(text.len(), 8 | 10 | 12 | 14) && text.bytes().all(|byte| byte.is_ascii_digit());
    let padded = (is_digits && text.starts_with("20")).then(|| format!("{text:0<14}"))?;
    DateTime::strptime("%Y%m%d%H%M%S", padded).ok()
}

/// Whether a number could be a clock time or a short date, as 1230, 123000 and 260131 could.
pub(crate) fn is_run_together(text: &str) -> bool {
    let is = |format| BrokenDownTime::parse(format, text).is_ok();
    match text.len() {
        4 => is("%H%M"),
        6 => is("%H%M%S") || is("%y%m%d"),
        _ => false,
    }
}
