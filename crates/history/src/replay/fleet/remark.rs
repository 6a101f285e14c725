//! What limits the replay of one node of a fleet.

use std::collections::BTreeSet;
use std::fmt;

use evictcast_formats::base::text::list;
use evictcast_signals::Signal;

use super::result::{FleetResult, NodeResult};

/// A report lists remarks in the order of the variants.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    NotChecked {
        error: String,
    },
    PartialAnswer {
        warning: String,
    },
    RequestsDoNotFit,
    Gone,
    NoData,
    FiguresStop,
    Gaps,
    NoFigures {
        signals: BTreeSet<Signal>,
    },
    NoLongerGuarded {
        signals: BTreeSet<Signal>,
    },
    SettingsAssumed,
    Approximate {
        signals: BTreeSet<Signal>,
        source: String,
    },
    CertainUpToFirstEviction,
}

impl Remark {
    pub(super) fn all_on(node: &NodeResult, fleet: &FleetResult) -> Vec<Self> {
        let mut remarks = Vec::new();
        if let Some(error) = &node.error {
            remarks.push(Self::NotChecked {
                error: error.to_string(),
            });
        }
        for warning in &node.warnings {
            remarks.push(Self::PartialAnswer {
                warning: warning.clone(),
            });
        }
        let Some(impact) = &node.impact else {
            if node.error.is_none() {
                remarks.push(Self::NoData);
            }
            return remarks;
        };
        if !fleet.is_current(impact) {
            remarks.push(if node.is_present {
                Self::FiguresStop
            } else {
                Self::Gone
            });
        }
        if impact.requests_no_longer_fit {
            remarks.push(Self::RequestsDoNotFit);
        }
        if impact.gaps > 0 {
            remarks.push(Self::Gaps);
        }
        if !impact.unchecked.is_empty() {
            remarks.push(Self::NoFigures {
                signals: impact.unchecked.clone(),
            });
        }
        if !impact.no_longer_guarded.is_empty() {
            remarks.push(Self::NoLongerGuarded {
                signals: impact.no_longer_guarded.clone(),
            });
        }
        if node.settings_assumed {
            remarks.push(Self::SettingsAssumed);
        }
        let sources: BTreeSet<_> = impact.approximate.values().collect();
        for source in sources {
            let from_source = impact
                .approximate
                .iter()
                .filter(|(_, from)| *from == source);
            let signals = from_source.map(|(signal, _)| *signal).collect();
            remarks.push(Self::Approximate {
                signals,
                source: source.to_string(),
            });
        }
        if impact.certain_until.is_some() {
            remarks.push(Self::CertainUpToFirstEviction);
        }
        remarks
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotChecked { error } => write!(out, "Not checked ({error})"),
            Self::PartialAnswer { warning } => write!(out, "Partial answers ({warning})"),
            Self::Gone => write!(out, "Gone before the end, so not checked for a restart"),
            Self::RequestsDoNotFit => write!(
                out,
                "The pods request more memory than would be allocatable, so drain before the \
                 restart"
            ),
            Self::NoData => write!(out, "No data"),
            Self::FiguresStop => {
                write!(
                    out,
                    "The figures stop before the end, so not checked for a restart"
                )
            }
            Self::Gaps => write!(out, "Gaps in the data"),
            Self::NoFigures { signals } => write!(out, "No figures for {}", list(signals)),
            Self::NoLongerGuarded { signals } => {
                write!(out, "No longer guarded: {}", list(signals))
            }
            Self::SettingsAssumed => write!(
                out,
                "Present settings assumed from --current-config, or else the defaults"
            ),
            Self::Approximate { signals, source } => {
                write!(out, "Approximate {}, from {source}", list(signals))
            }
            Self::CertainUpToFirstEviction => write!(
                out,
                "Certain only up to the first eviction that differs, after which the real load \
                 would have differed too"
            ),
        }
    }
}
