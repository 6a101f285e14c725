//! What the user asks of a drill.

use std::str::FromStr;
use std::time::Duration;

use evictcast_signals::{Quantity, Signal};

pub(crate) const SIGNALS: [Signal; 6] = [
    Signal::Memory,
    Signal::NodefsBytes,
    Signal::NodefsInodes,
    Signal::ImagefsBytes,
    Signal::ImagefsInodes,
    Signal::Pids,
];

/// No drill lasts longer.
pub(crate) const LONGEST: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub signal: Signal,
    pub aim: Aim,
    /// For each second.
    pub rate: Option<Size>,
    pub hold: Duration,
    pub deadline: Option<Duration>,
}

/// Where to stop, measured from the threshold that is met first.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Aim {
    Above(Size),
    Below(Size),
}

/// A positive amount of a signal's resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Size {
    Units(i64),
    Percent(f64),
}

impl Size {
    #[expect(
        clippy::cast_possible_truncation,
        reason = "a share of an i64 fits one"
    )]
    pub(crate) fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Units(units) => units,
            Self::Percent(percent) => (capacity as f64 * percent / 100.0).ceil() as i64,
        }
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = match text.strip_suffix('%') {
            Some(number) => number
                .parse()
                .ok()
                .filter(|n| *n > 0.0 && *n < 100.0)
                .map(Self::Percent),
            // To Kubernetes `100m` is a tenth of a byte, which nobody means.
            None if text.ends_with('m') => None,
            None => {
                let units = text.parse().ok().map(Quantity::value);
                units.filter(|units| *units > 0).map(Self::Units)
            }
        };
        size.ok_or("give an amount above zero, such as 200Mi, 5000 or 2%")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_a_positive_quantity_or_a_share() {
        let sizes = ["200Mi", "5k", "2.5%"].map(|text| text.parse::<Size>().unwrap().of(1000));
        assert_eq!(sizes, [200 << 20, 5000, 25]);
        for text in [
            "", "0", "-1Mi", "0%", "100%", "NaN%", "100m", "10Mi/s", "lots",
        ] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
