//! Why a file gives no kubelet settings.

use evictcast_signals::Place;

use crate::base::failure::Failure;
use crate::base::input::FileError;
use crate::base::text::{clean, list, sentence};

/// Why the text of a file gives no kubelet settings.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unrecognised {
    #[error(
        "{} is of the kind {}, in which evictcast knows of no kubelet settings",
        clean(.file),
        clean(format_args!("{:.60}", .kind))
    )]
    OtherKind { file: String, kind: String },
    #[error("{} is of no kind that evictcast knows", clean(.file))]
    NoKind { file: String },
    #[error("{} has no node pool of GKE, AKS or EKS", clean(.file))]
    NoPools { file: String },
    #[error(transparent)]
    TooLarge(FileError),
    #[error("{} names no kind", clean(.file))]
    NoHeader { file: String },
    #[error("{}: {}", clean(.file), clean(.advice))]
    Template { file: String, advice: String },
    #[error("{}: {}", clean(.place), clean(.fault))]
    Malformed { place: Place, fault: String },
}

impl Unrecognised {
    fn advice(&self) -> &'static str {
        match self {
            Self::OtherKind { .. } | Self::NoKind { .. } => {
                "; give a KubeletConfiguration, or a file of one of the platforms that `doctor \
                 --help --verbose` lists for --platform"
            }
            Self::NoPools { .. } => {
                "; for pools that a module makes, give what `terraform show -json PLAN` prints"
            }
            Self::TooLarge(_)
            | Self::NoHeader { .. }
            | Self::Template { .. }
            | Self::Malformed { .. } => "",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    /// The file may be about something else altogether, so a hook may skip it.
    #[error("{}{}", .0, .0.advice())]
    Unrecognised(Unrecognised),
    /// The file is meant to hold kubelet settings, and cannot be parsed.
    #[error("{}{}", .0, .0.advice())]
    Broken(Unrecognised),
    /// Nothing could be made of the file, and so it must not pass.
    #[error(
        "{} has settings of the kubelet that could not be read, so its thresholds are unknown: {}",
        clean(.place),
        clean(.advice)
    )]
    UnreadThresholds { place: Place, advice: String },
    #[error("{} has no group {name:?}; it has {}", clean(.file), clean(list(.groups)))]
    NoSuchGroup {
        file: String,
        name: String,
        groups: Vec<String>,
    },
    #[error(
        "{0} has settings for several groups of nodes: {1}; pick one, as in {0}#NAME",
        clean(.file),
        clean(list(.groups))
    )]
    SeveralGroups { file: String, groups: Vec<String> },
}

impl ConfigError {
    /// The message without the file and the line.
    pub fn cause(&self) -> String {
        match self {
            Self::UnreadThresholds { advice, .. } => {
                format!("These settings of the kubelet could not be read: {advice}.")
            }
            Self::Broken(Unrecognised::Malformed { fault, .. }) => sentence(fault),
            other => sentence(other.to_string()),
        }
    }

    /// The line that it is about, if it is about one.
    pub fn line(&self) -> Option<u64> {
        match self {
            Self::UnreadThresholds { place, .. }
            | Self::Broken(Unrecognised::Malformed { place, .. })
            | Self::Unrecognised(Unrecognised::Malformed { place, .. }) => place.line,
            _ => None,
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::input(error)
    }
}
