//! The ways in which a workload loses pods, or makes others lose theirs.

use std::fmt;

use evictcast_formats::base::text::{bytes, count};
use evictcast_node::advice::{leak_rate, roughly};
use evictcast_node::deaths::leak::Leak;
use evictcast_signals::Resource;

const DAY: i64 = 86_400;

/// A container's name is set only if the pod has several.
#[derive(Clone, Debug)]
pub(super) enum Risk {
    Evicted(usize),
    KilledByNode(usize),
    FirstInLine {
        nodes: usize,
    },
    OverRequest {
        resource: Resource,
        used: i64,
        request: i64,
        is_one_reading: bool,
    },
    NoRequest,
    KilledNeighbours(usize),
    /// It takes this much more memory than it requests, and no limit stops it.
    Unbounded(i64),
    OomKilled(usize),
    EvictedForStorage(usize),
    Leaks {
        container: Option<String>,
        leak: Leak,
        seconds_to_limit: Option<i64>,
    },
    NearLimit {
        container: Option<String>,
        resource: Resource,
        used: i64,
        limit: i64,
    },
    /// With no volume, it is the pod's ephemeral storage. With no time, it is nearly full now.
    Filling {
        volume: Option<String>,
        seconds_to_limit: Option<i64>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RiskKind {
    Victim,
    Danger,
    OwnLimit,
}

impl Risk {
    pub(super) fn kind(&self) -> RiskKind {
        match self {
            Self::Evicted(_)
            | Self::KilledByNode(_)
            | Self::FirstInLine { .. }
            | Self::OverRequest { .. }
            | Self::NoRequest => RiskKind::Victim,
            Self::KilledNeighbours(_)
            | Self::Unbounded(_)
            | Self::Leaks {
                seconds_to_limit: None,
                ..
            } => RiskKind::Danger,
            Self::OomKilled(_)
            | Self::EvictedForStorage(_)
            | Self::Leaks { .. }
            | Self::NearLimit { .. }
            | Self::Filling { .. } => RiskKind::OwnLimit,
        }
    }

    pub(super) fn deaths(&self) -> usize {
        match self {
            Self::Evicted(deaths)
            | Self::KilledByNode(deaths)
            | Self::KilledNeighbours(deaths)
            | Self::OomKilled(deaths)
            | Self::EvictedForStorage(deaths) => *deaths,
            _ => 0,
        }
    }

    /// How long until it costs a pod, if that can be told.
    pub(super) fn seconds_left(&self) -> Option<i64> {
        match self {
            Self::Leaks {
                seconds_to_limit, ..
            }
            | Self::Filling {
                seconds_to_limit, ..
            } => *seconds_to_limit,
            _ => None,
        }
    }
}

pub(super) fn about(seconds: i64) -> String {
    match usize::try_from(seconds.saturating_add(DAY / 2) / DAY) {
        Ok(days @ 2..) => format!("about {}", count(days, "day")),
        _ => format!("about {}", roughly(seconds)),
    }
}

fn times(number: usize) -> String {
    if number == 1 {
        "once".to_owned()
    } else {
        count(number, "time")
    }
}

fn whose(container: Option<&String>) -> String {
    container.map(|name| format!("{name} ")).unwrap_or_default()
}

/// A phrase whose subject is the workload.
impl fmt::Display for Risk {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Evicted(number) => write!(out, "evicted {}", times(*number)),
            Self::KilledByNode(number) => {
                write!(out, "OOM-killed {} on a full node", times(*number))
            }
            Self::FirstInLine { nodes } => {
                write!(out, "first in line on {}", count(*nodes, "node"))
            }
            Self::OverRequest {
                resource,
                used,
                request,
                is_one_reading,
            } => {
                let used = bytes(*used);
                if *is_one_reading {
                    write!(out, "uses {used} now")?;
                } else {
                    write!(out, "uses up to {used}")?;
                }
                if *resource != Resource::Memory {
                    write!(out, " of {}", resource.name())?;
                }
                match request {
                    0 => out.write_str(" and requests none"),
                    _ => write!(out, " and requests {}", bytes(*request)),
                }
            }
            Self::NoRequest => out.write_str("requests no memory, so it is evicted early"),
            Self::KilledNeighbours(pods) => {
                write!(out, "its growth cost {}", count(*pods, "other pod"))
            }
            Self::Unbounded(excess) => write!(
                out,
                "takes {} over its request, with no limit",
                bytes(*excess)
            ),
            Self::OomKilled(number) => write!(out, "OOM-killed {}", times(*number)),
            Self::EvictedForStorage(number) => {
                write!(out, "evicted {} at a storage limit", times(*number))
            }
            Self::Leaks {
                container,
                leak,
                seconds_to_limit,
            } => {
                write!(out, "{}{}", whose(container.as_ref()), leak_rate(*leak))?;
                match seconds_to_limit {
                    Some(seconds) => write!(out, "; at its limit in {}", about(*seconds)),
                    None => Ok(()),
                }
            }
            Self::NearLimit {
                container,
                resource,
                used,
                limit,
            } => write!(
                out,
                "{}uses {} of its {} limit of {}",
                whose(container.as_ref()),
                bytes(*used),
                resource.name(),
                bytes(*limit)
            ),
            Self::Filling {
                volume,
                seconds_to_limit,
            } => {
                let (what, limit) = match volume {
                    Some(name) => (format!("its emptyDir {name}"), "sizeLimit"),
                    None => ("its ephemeral storage".to_owned(), "limit"),
                };
                match seconds_to_limit {
                    Some(seconds) => {
                        write!(out, "{what} reaches its {limit} in {}", about(*seconds))
                    }
                    None => write!(out, "{what} comes near its {limit}"),
                }
            }
        }
    }
}
