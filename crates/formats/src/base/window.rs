//! `--since` and `--until`.

use std::str::FromStr;

use jiff::SignedDuration;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::civil::Time;
use jiff::tz::TimeZone;

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A time as it was typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    At(Timestamp),
    Ago(SignedDuration),
    /// A time of day in UTC, whose date the data decides.
    Clock(Time),
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let ago =
            text.trim_start_matches("now").trim_start_matches('-').trim_end_matches("ago").trim();
        let utc = |time: DateTime| TimeZone::UTC.to_timestamp(time).ok();
        let epoch = text.parse().ok().filter(|second| *second >= 100_000_000);
        let clock = Some(format!("{:0>2}", text.split(':').next().unwrap_or_default()))
            .zip(text.split_once(':'));
        (epoch.and_then(|second| Timestamp::from_second(second).ok()))
            .or_else(|| text.parse().ok())
            .or_else(|| text.parse().ok().and_then(utc))
            .map(Self::At)
            .or_else(|| clock.and_then(|(hour, (_, rest))| format!("{hour}:{rest}").parse().ok()).map(Self::Clock))
            .or_else(|| (text == "now").then_some(Self::Ago(SignedDuration::ZERO)))
            .or_else(|| Some(Self::Ago(humantime::parse_duration(ago).ok()?.try_into().ok()?)))
            .ok_or("write it like 02:00, \"2026-01-31 02:00\" (both UTC), 2026-01-31T02:00+01:00, or 6h for that long ago")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Window {
    /// A time of day is its last occurrence up to `end`, or for `until`, its first after `since`.
    pub fn new(
        since: Option<When>,
        until: Option<When>,
        now: Timestamp,
        end: Timestamp,
    ) -> Result<Self, String> {
        let resolve = |when: When, latest: Timestamp| match when {
            When::At(time) => Some(time),
            When::Ago(span) => now.checked_sub(span).ok(),
            When::Clock(clock) => {
                let day = TimeZone::UTC.to_datetime(latest).date();
                let time = TimeZone::UTC.to_timestamp(day.to_datetime(clock)).ok()?;
                if time > latest { time.checked_sub(DAY).ok() } else { Some(time) }
            }
        };
        let too_far =
            |flag| format!("{flag} is too far from now; give a time such as 7d or 2026-01-31");
        let start = since.map(|since| resolve(since, end).ok_or(too_far("--since"))).transpose()?;
        let latest = start.and_then(|start| start.checked_add(DAY).ok()).unwrap_or(end);
        let finish =
            until.map(|until| resolve(until, latest).ok_or(too_far("--until"))).transpose()?;
        let window = Self {
            since: start.unwrap_or(Timestamp::MIN),
            until: finish.unwrap_or(Timestamp::MAX),
        };
        if window.since >= window.until {
            return Err(format!(
                "--since is {:.0}, which is not before --until, {:.0}",
                window.since, window.until
            ));
        }
        Ok(window)
    }

    pub fn holds(&self, time: Timestamp) -> bool {
        (self.since..=self.until).contains(&time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let (now, end) =
            ("2026-03-09T12:00:00Z".parse().unwrap(), "2026-03-05T02:30:00Z".parse().unwrap());
        let window = |since: &str, until: &str| {
            let window = Window::new(Some(since.parse()?), Some(until.parse()?), now, end)?;
            Ok::<_, String>(
                [window.since, window.until].map(|time| time.strftime("%d %R").to_string()),
            )
        };
        assert_eq!(window("2:00", "03:00").unwrap(), ["05 02:00", "05 03:00"]);
        assert_eq!(window("23:00", "01:00:00").unwrap(), ["04 23:00", "05 01:00"]);
        assert_eq!(window("7d", "now-90m").unwrap(), ["02 12:00", "09 10:30"]);
        let bounds = window("2026-03-01", "2026-03-01T04:00+01:00").unwrap();
        assert_eq!(bounds, ["01 00:00", "01 03:00"]);
        assert_eq!(window("2026-03-01 02:00", "1772600000").unwrap(), ["01 02:00", "04 04:53"]);
        assert!(window("99999y", "now").unwrap_err().starts_with("--since is too far"));
        assert!(window("1h", "99999y").unwrap_err().starts_with("--until is too far"));
        assert!(window("1h", "2 hours ago").unwrap_err().contains("not before --until"));
        assert!(
            ["yesterday", "1200", "25:00", ""].iter().all(|text| text.parse::<When>().is_err())
        );
    }
}
