//! Where a setting came from, and what went wrong with one.

use std::fmt;

use super::key::Key;
use crate::Signal;

/// A position in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file, as it should be shown.
    pub file: String,
    /// The line, counted from 1, unless the whole file is meant.
    pub line: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// What gave a setting its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nothing set it.
    Default,
    /// The configuration file or a drop-in.
    File(Place),
    /// A flag of the kubelet: on its command line, or in the file that supplies its flags.
    Flag(Option<Place>),
    /// The running kubelet's `/configz`, which its files and flags do not account for.
    Configz,
    /// A flag given to evictcast, which beats everything else.
    Override,
    /// A source that might set it could not be read. The value shown is only the default.
    Unknown,
}

impl Origin {
    /// The position in a file, if there is one.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::File(place) | Self::Flag(Some(place)) => Some(place),
            _ => None,
        }
    }

    pub(crate) fn is_flag(&self) -> bool {
        matches!(self, Self::Flag(_) | Self::Override)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(place) => place.fmt(f),
            Self::Flag(None) => f.write_str("kubelet flag"),
            Self::Flag(Some(place)) => write!(f, "kubelet flag in {place}"),
            Self::Configz => f.write_str("/configz"),
            Self::Override => f.write_str("evictcast flag"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

/// A reason why the kubelet would not start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Where the fault is.
    pub origin: Origin,
    /// The setting at fault, or `None` for a whole file.
    pub key: Option<Key>,
    /// What is wrong, and what to write instead.
    pub cause: String,
    /// The signal of a soft threshold that has no grace period, if that is the fault.
    pub lacks_grace: Option<Signal>,
}

impl Refusal {
    /// A refusal of one setting, or with no key, of a whole file.
    pub fn new(origin: &Origin, key: impl Into<Option<Key>>, cause: impl Into<String>) -> Self {
        Self {
            origin: origin.clone(),
            key: key.into(),
            cause: cause.into(),
            lacks_grace: None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.origin)?;
        match self.key.map(|key| (key, key.flag())) {
            Some((_, Some(flag))) if self.origin.is_flag() => write!(f, "--{flag}: ")?,
            Some((key, _)) => write!(f, "{}: ", key.name())?,
            None => {}
        }
        f.write_str(&self.cause)
    }
}

/// A setting that is written down but has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    /// The setting that was meant.
    pub key: Key,
    /// Where it is written.
    pub origin: Origin,
    /// Why it has no effect.
    pub cause: String,
    /// The flag that replaces it, if that is the cause.
    pub replaced_by: Option<Origin>,
}
