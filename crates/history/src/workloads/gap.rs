//! What `workloads` could not read, and what it could have told with that.

use std::fmt;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{count, date};
use evictcast_net::prometheus::error::QueryError;
use jiff::Timestamp;

use crate::coverage;
use crate::prometheus::discovery::NotFound;

pub(super) enum Gap {
    /// With `None`, the user wanted none.
    NoPrometheus(Option<NotFound>),
    UseUnread {
        workloads: usize,
        why: QueryError,
    },
    /// Prometheus has nothing of the workloads before this.
    ShortHistory(Timestamp),
    NoStorageFigures,
    Deaths(coverage::Gap),
    TemplatesUnread(Failure),
    LimitRangesUnread(Failure),
    NodesUnread,
    NeighboursUnread(Option<QueryError>),
    AssumedPriorities(usize),
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoPrometheus(why) => {
                out.write_str("No Prometheus was used")?;
                if let Some(why) = why {
                    write!(out, ", since {why}")?;
                }
                out.write_str(
                    ". So there are no sizes and no leaks, and older deaths may be \
                 missing. Name one with --prometheus URL.",
                )
            }
            Self::UseUnread { workloads, why } => write!(
                out,
                "Prometheus did not give the use \
             of {}: {why}.",
                count(*workloads, "workload")
            ),
            Self::ShortHistory(since) => write!(
                out,
                "Prometheus has these workloads only since \
             {} UTC. A daily or weekly peak may be missing.",
                date(*since)
            ),
            Self::NoStorageFigures => out.write_str(
                "Ephemeral storage was not judged in full, since Prometheus lacks what pods keep \
                 on disk. The exporter k8s-ephemeral-storage-metrics gives that, and our agent \
                 gives it for the largest.",
            ),
            Self::Deaths(gap) => gap.fmt(out),
            Self::TemplatesUnread(why) => write!(
                out,
                "Some workloads' templates were not read, \
             so they get no patch: {why}."
            ),
            Self::LimitRangesUnread(why) => write!(out, "A LimitRange may have a say too: {why}."),
            Self::NodesUnread => out.write_str(
                "The sizes were not checked against any node's room. That needs the right to \
                 list nodes, or kube-state-metrics.",
            ),
            Self::NeighboursUnread(why) => {
                out.write_str(
                    "Who is first in line on a node is not known, since Prometheus did \
                 not give the nodes' other pods",
                )?;
                match why {
                    Some(why) => write!(out, ": {why}."),
                    None => out.write_str(". That needs kube-state-metrics."),
                }
            }
            Self::AssumedPriorities(pods) => write!(
                out,
                "The order of eviction assumes a priority of 0 for {}. The right to list \
                 priorityclasses would settle that.",
                count(*pods, "neighbouring pod")
            ),
        }
    }
}
