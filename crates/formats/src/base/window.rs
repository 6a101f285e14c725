//! `--since` and `--until`.

use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A smaller number is no Unix time that anyone means. This one is in March 1973.
const EARLIEST_UNIX_TIME: i64 = 100_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WindowError {
    #[error(
        "write it like 02:00, \"2026-01-31 02:00\" (both UTC), 2026-01-31T02:00+01:00, or 6h for \
         that long ago"
    )]
    Malformed,
    #[error("{flag} is too far from now; give a time such as 7d or 2026-01-31")]
    TooFar { flag: &'static str },
    #[error("--since is {since:.0}, which is not before --until, {until:.0}")]
    Empty { since: Timestamp, until: Timestamp },
}

/// A time as it was typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    At(Timestamp),
    Ago(SignedDuration),
    /// A time of day in UTC, whose date the data decides.
    Clock(Time),
}

impl FromStr for When {
    type Err = WindowError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if let Some(time) = instant(text) {
            return Ok(Self::At(time));
        }
        if let Some((hour, rest)) = text.split_once(':')
            && let Ok(clock) = format!("{hour:0>2}:{rest}").parse()
        {
            return Ok(Self::Clock(clock));
        }
        time_ago(text).map(Self::Ago).ok_or(WindowError::Malformed)
    }
}

/// A Unix time, a time with its offset, or a date and time in UTC.
fn instant(text: &str) -> Option<Timestamp> {
    if let Ok(second @ EARLIEST_UNIX_TIME..) = text.parse() {
        return Timestamp::from_second(second).ok();
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    TimeZone::UTC
        .to_timestamp(text.parse::<DateTime>().ok()?)
        .ok()
}

/// Such as `6h`, `6h ago` or Grafana's `now-6h`.
fn time_ago(text: &str) -> Option<SignedDuration> {
    if text == "now" {
        return Some(SignedDuration::ZERO);
    }
    let span = text
        .trim_start_matches("now")
        .trim_start_matches('-')
        .trim_end_matches("ago");
    humantime::parse_duration(span.trim()).ok()?.try_into().ok()
}

impl When {
    /// A time of day is its last occurrence up to `latest`.
    fn resolve(self, now: Timestamp, latest: Timestamp) -> Option<Timestamp> {
        match self {
            Self::At(time) => Some(time),
            Self::Ago(span) => now.checked_sub(span).ok(),
            Self::Clock(clock) => {
                let day = TimeZone::UTC.to_datetime(latest).date();
                let time = TimeZone::UTC.to_timestamp(day.to_datetime(clock)).ok()?;
                if time > latest {
                    time.checked_sub(DAY).ok()
                } else {
                    Some(time)
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Window {
    pub const ALL_TIME: Self = Self {
        since: Timestamp::MIN,
        until: Timestamp::MAX,
    };

    /// A time of day is its last occurrence up to `end`, or for `until`, its first after `since`.
    pub fn new(
        since: Option<When>,
        until: Option<When>,
        now: Timestamp,
        end: Timestamp,
    ) -> Result<Self, WindowError> {
        let mut window = Self::ALL_TIME;
        let mut latest_until = end;
        if let Some(since) = since {
            window.since = since
                .resolve(now, end)
                .ok_or(WindowError::TooFar { flag: "--since" })?;
            latest_until = window.since.checked_add(DAY).unwrap_or(end);
        }
        if let Some(until) = until {
            window.until = until
                .resolve(now, latest_until)
                .ok_or(WindowError::TooFar { flag: "--until" })?;
        }
        if window.since >= window.until {
            return Err(WindowError::Empty {
                since: window.since,
                until: window.until,
            });
        }
        Ok(window)
    }

    pub fn holds(&self, time: Timestamp) -> bool {
        (self.since..=self.until).contains(&time)
    }
}

/// Stretches of time, in order, of which no two touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Windows(Vec<Window>);

impl FromIterator<Window> for Windows {
    fn from_iter<T: IntoIterator<Item = Window>>(windows: T) -> Self {
        let mut windows: Vec<Window> = windows.into_iter().collect();
        windows.retain(|window| window.since <= window.until);
        windows.sort_by_key(|window| window.since);
        let mut joined: Vec<Window> = Vec::new();
        for window in windows {
            match joined.last_mut() {
                Some(last) if window.since <= last.until => {
                    last.until = last.until.max(window.until);
                }
                _ => joined.push(window),
            }
        }
        Self(joined)
    }
}

impl From<Window> for Windows {
    fn from(window: Window) -> Self {
        Self::from_iter([window])
    }
}

impl Windows {
    pub fn as_slice(&self) -> &[Window] {
        &self.0
    }

    /// From the first one's start to the last one's end.
    pub fn span(&self) -> Option<Window> {
        Some(Window {
            since: self.0.first()?.since,
            until: self.0.last()?.until,
        })
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).copied().collect()
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let mut shared = Vec::new();
        for ours in &self.0 {
            for theirs in &other.0 {
                shared.push(Window {
                    since: ours.since.max(theirs.since),
                    until: ours.until.min(theirs.until),
                });
            }
        }
        shared.into_iter().collect()
    }

    /// The parts of a window that none of these takes in.
    pub fn gaps_in(&self, window: Window) -> Vec<Window> {
        let mut gaps = Vec::new();
        let mut since = window.since;
        for known in &self.0 {
            gaps.push(Window {
                since,
                until: known.since.min(window.until),
            });
            since = since.max(known.until);
        }
        gaps.push(Window {
            since,
            until: window.until,
        });
        gaps.retain(|gap| gap.since < gap.until);
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let now = "2026-03-09T12:00:00Z".parse().unwrap();
        let end = "2026-03-05T02:30:00Z".parse().unwrap();
        let window = |since: &str, until: &str| {
            let window = Window::new(Some(since.parse()?), Some(until.parse()?), now, end)?;
            Ok::<_, WindowError>(
                [window.since, window.until].map(|time| time.strftime("%d %R").to_string()),
            )
        };
        assert_eq!(window("2:00", "03:00").unwrap(), ["05 02:00", "05 03:00"]);
        assert_eq!(
            window("23:00", "01:00:00").unwrap(),
            ["04 23:00", "05 01:00"]
        );
        assert_eq!(window("7d", "now-90m").unwrap(), ["02 12:00", "09 10:30"]);
        let bounds = window("2026-03-01", "2026-03-01T04:00+01:00").unwrap();
        assert_eq!(bounds, ["01 00:00", "01 03:00"]);
        assert_eq!(
            window("2026-03-01 02:00", "1772600000").unwrap(),
            ["01 02:00", "04 04:53"]
        );
        assert!(
            window("99999y", "now")
                .unwrap_err()
                .to_string()
                .starts_with("--since is too far")
        );
        assert!(
            window("1h", "99999y")
                .unwrap_err()
                .to_string()
                .starts_with("--until is too far")
        );
        assert!(
            window("1h", "2 hours ago")
                .unwrap_err()
                .to_string()
                .contains("not before --until")
        );
        assert!(
            ["yesterday", "1200", "25:00", ""]
                .iter()
                .all(|text| text.parse::<When>().is_err())
        );
    }
}
