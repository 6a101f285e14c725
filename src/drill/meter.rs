//! The figures that a drill watches.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_formats::base::text;
use evictcast_formats::base::unknown::Unknown;
use evictcast_node::host::Host;
use evictcast_node::host::numbers::StatFile;
use evictcast_node::model::node::Node;
use evictcast_signals::{Observation, Reading, Resource, Signal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Meter {
    Signal(Signal),
    /// The kernel's own estimate. `memory.available` leaves out kernel memory, so the OOM killer
    /// can come while that signal still shows room.
    MemAvailable,
}

/// A meter that the node lacks has no entry. One that could not be read has the reason.
pub(super) type Readings = BTreeMap<Meter, Result<Observation, Unknown>>;

impl Meter {
    pub(crate) fn resource(self) -> Resource {
        match self {
            Self::Signal(signal) => signal.resource(),
            Self::MemAvailable => Resource::Memory,
        }
    }

    pub(crate) fn amount(self, value: i64) -> String {
        text::amount(self.resource(), value)
    }

    /// What a node needs to go on working, whatever its thresholds are.
    pub(crate) fn floor(self, capacity: i64) -> i64 {
        let least = match self.resource() {
            Resource::Memory | Resource::Storage => 64 << 20,
            // The kernel never reuses the first 300 PIDs, though they count as available.
            _ => 500,
        };
        (capacity / 100).max(least)
    }
}

impl fmt::Display for Meter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signal(signal) => signal.fmt(f),
            Self::MemAvailable => f.write_str("the kernel's MemAvailable"),
        }
    }
}

pub(super) fn read(host: &Host, node: &Node) -> Readings {
    let sample = node.measure(host).sample;
    let signals = Signal::ALL.iter().filter_map(|&signal| {
        let reading = match sample.get(signal) {
            // btrfs has no inodes to count.
            Reading::Known(seen) if seen.capacity > 0 => Ok(*seen),
            Reading::Unreadable(why) => Err(Unknown::unreadable(why)),
            _ => return None,
        };
        Some((Meter::Signal(signal), reading))
    });
    let kernel = host.timed("/proc/meminfo", |root, path| {
        let table = StatFile::read(root, path)?;
        Ok(Observation {
            available: table.get("MemAvailable")?,
            capacity: table.get("MemTotal")?,
        })
    });
    signals
        .chain([(Meter::MemAvailable, kernel.map_err(Unknown::from))])
        .collect()
}
