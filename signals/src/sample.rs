//! What was read from a node at one instant.

use std::borrow::Cow;

use crate::signal::{SIGNAL_COUNT, Signal};

/// A signal's figures, in bytes, inodes or process ids according to its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    /// What is left. It is negative when use exceeds capacity.
    pub available: i64,
    /// What a percentage threshold is a share of.
    pub capacity: i64,
}

impl Observation {
    /// What is in use.
    pub fn used(self) -> i64 {
        self.capacity.saturating_sub(self.available)
    }

    /// What is in use, in percent of the capacity.
    pub fn percent_full(self) -> f64 {
        100.0 - self.available as f64 * 100.0 / self.capacity as f64
    }

    /// What is left, as a share of the capacity.
    pub fn share_free(self) -> f64 {
        self.available.max(0) as f64 / self.capacity as f64
    }
}

/// The outcome of reading one signal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It was read.
    Known(Observation),
    /// The kubelet has no observation either, for this reason, so no threshold on it is met.
    Absent(Cow<'static, str>),
    /// We could not read it, for this reason. The kubelet may well have.
    Unreadable(Cow<'static, str>),
}

impl Reading {
    /// The figures, if they are known.
    pub fn observation(&self) -> Option<Observation> {
        match self {
            Self::Known(observation) => Some(*observation),
            Self::Absent(_) | Self::Unreadable(_) => None,
        }
    }

    /// Why there are no figures, if there are none.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Known(_) => None,
            Self::Absent(reason) | Self::Unreadable(reason) => Some(reason),
        }
    }
}

/// One reading of every signal. By default each is absent, and so takes no part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    readings: [Reading; SIGNAL_COUNT],
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            readings: [const { Reading::Absent(Cow::Borrowed("not measured")) }; SIGNAL_COUNT],
        }
    }
}

impl Sample {
    /// The reading of one signal.
    pub fn get(&self, signal: Signal) -> &Reading {
        &self.readings[signal as usize]
    }

    /// The figures of one signal, if they are known.
    pub fn observation(&self, signal: Signal) -> Option<Observation> {
        self.readings[signal as usize].observation()
    }

    /// The signals that have figures, in order.
    pub fn observations(&self) -> impl Iterator<Item = (Signal, Observation)> {
        Signal::ALL
            .iter()
            .filter_map(|&signal| Some((signal, self.observation(signal)?)))
    }

    /// A sample of which nothing could be read, for this reason.
    pub fn unreadable(reason: impl Into<Cow<'static, str>>) -> Self {
        let reading = Reading::Unreadable(reason.into());
        Self {
            readings: std::array::from_fn(|_| reading.clone()),
        }
    }

    /// Replaces the reading of one signal.
    pub fn set(&mut self, signal: Signal, reading: Reading) {
        self.readings[signal as usize] = reading;
    }
}
