//! What was read from a node at one instant.

use std::borrow::Cow;

use crate::signal::SIGNAL_COUNT;
use crate::signal::Signal;

/// A signal's figures, in bytes, inodes or process ids according to its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    /// What is left. It is negative when use exceeds capacity.
    pub available: i64,
    /// What a percentage threshold is a share of.
    pub capacity: i64,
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
        Self { readings: [const { Reading::Absent(Cow::Borrowed("not measured")) }; SIGNAL_COUNT] }
    }
}

impl Sample {
    /// The reading of one signal.
    pub fn get(&self, signal: Signal) -> &Reading {
        &self.readings[signal as usize]
    }

    /// Replaces the reading of one signal.
    pub fn set(&mut self, signal: Signal, reading: Reading) {
        self.readings[signal as usize] = reading;
    }
}
