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
            Self::NotChecked { error } => {
                write!(out, "The query failed, so nothing was checked ({error})")
            }
            Self::PartialAnswer { warning } => {
                write!(out, "Prometheus gave partial answers ({warning})")
            }
            Self::Gone => write!(
                out,
                "The node has left the cluster, so a restart was not checked"
            ),
            Self::RequestsDoNotFit => write!(
                out,
                "The pods request more memory than would be allocatable, so drain before the \
                 restart"
            ),
            Self::NoData => write!(out, "There is no data"),
            Self::FiguresStop => {
                write!(
                    out,
                    "The figures stop before the end, so a restart was not checked"
                )
            }
            Self::Gaps => write!(out, "The data has gaps"),
            Self::NoFigures { signals } => {
                write!(out, "There are no figures for {}", list(signals))
            }
            Self::NoLongerGuarded { signals } => {
                write!(out, "No threshold would guard {} any more", list(signals))
            }
            Self::SettingsAssumed => write!(
                out,
                "The present settings are taken from --current-config, or else assumed to be the \
                 defaults"
            ),
            Self::Approximate { signals, source } => {
                write!(
                    out,
                    "The figures for {} are approximate. They are from {source}",
                    list(signals)
                )
            }
            Self::CertainUpToFirstEviction => write!(
                out,
                "The replay is certain only up to the first eviction that differs. After that, \
                 the real load would have differed too"
            ),
        }
    }
}
