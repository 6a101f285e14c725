//! What is known of a death's time, when the time itself is not.

use std::fmt;

use evictcast_formats::base::text::span_of;
use jiff::Timestamp;
use jiff::civil::DateTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoughTime {
    /// The pod had started by then.
    After(Timestamp),
    /// So many seconds before a table of Events was printed.
    Age(i64),
    /// From a kubelet's log, which has neither a year nor a zone.
    NodeClock(DateTime),
}

/// A second on some clock. Only those of one clock can be compared, and the later is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub clock: Clock,
    pub second: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clock {
    Node,
    Table,
    Unix,
}

impl RoughTime {
    pub(super) fn moment(self) -> Option<Moment> {
        match self {
            Self::After(_) => None,
            Self::Age(seconds) => Some(Moment {
                clock: Clock::Table,
                second: -seconds,
            }),
            Self::NodeClock(time) => Some(Moment {
                clock: Clock::Node,
                second: time.duration_since(DateTime::ZERO).as_secs(),
            }),
        }
    }
}

/// To follow a verb.
impl fmt::Display for RoughTime {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::After(time) => time
                .strftime("at an unknown time after %R UTC on %F")
                .fmt(out),
            Self::Age(seconds) => {
                write!(out, "{} before its Events were listed", span_of(*seconds))
            }
            Self::NodeClock(time) => time
                .strftime("at %R on %-d %B by the node's clock")
                .fmt(out),
        }
    }
}
