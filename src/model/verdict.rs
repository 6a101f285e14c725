//! How a node or a pod stands. Headlines, JSON and exit codes are all taken from this.

use std::time::Duration;

use evictcast_signals::{Outlook, Phase, Sample, Status};

use super::snapshot::Snapshot;
use crate::base::failure::Failure;
use crate::base::figures::{Margin, paging};
use crate::base::text::count;
use crate::pods::order::{Order, Row};

/// Headroom is low below this share of the range between a threshold and the capacity.
pub const LOW_HEADROOM: f64 = 0.1;
/// A page whose forecast is further off than this has outlasted its cause.
const IMMINENT: Duration = Duration::from_secs(4 * 3600);

/// The worst come first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The kubelet is evicting for this threshold. For a pod: it is one of those that must go.
    Evicting(Margin),
    /// The threshold is met, but its grace period is not over or no kubelet is known to act on it.
    Pressure(Margin),
    /// The forecast pages for this signal.
    Imminent(Outlook),
    /// The page is still up, although the fall has slowed or stopped.
    StillPaging(Outlook),
    Unknown(Unchecked),
    /// No threshold applies, so nothing is ever evicted.
    Unguarded,
    /// Little headroom is left. For a pod: it goes as soon as the threshold is crossed.
    Close(Margin),
    /// There is a warning or a critical finding.
    Misconfigured,
    /// With the closest threshold, if any was looked at.
    Fine(Option<Margin>),
}

/// What stands in the way of a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unchecked {
    AllThresholds,
    SomeThresholds,
    /// This many nodes of a fleet.
    Nodes(usize),
}

impl Verdict {
    pub fn of_node(snapshot: &Snapshot) -> Self {
        let Snapshot { node, sample, assessment, checked, .. } = snapshot;
        let margins = assessment.thresholds.iter().filter_map(|state| {
            let margin = Margin::of(sample, state)?;
            Some((state.phase, margin.share_left()?, margin))
        });
        let closest = margins.min_by(|(a, a_left, _), (b, b_left, _)| {
            (*b == Phase::Armed).cmp(&(*a == Phase::Armed)).then(a_left.total_cmp(b_left))
        });
        let has_unknown = assessment.conditions.iter().any(|state| state.status == Status::Unknown);
        let has_kubelet = node.kubelet.presence.process().is_some();
        match closest {
            Some((Phase::Armed, _, margin)) if has_kubelet => Self::Evicting(margin),
            Some((Phase::Armed | Phase::Grace(_), _, margin)) => Self::Pressure(margin),
            _ if let Some(paging) = Self::of_pages(snapshot) => paging,
            None if has_unknown => Self::Unknown(Unchecked::AllThresholds),
            None => Self::Unguarded,
            Some(_) if has_unknown => Self::Unknown(Unchecked::SomeThresholds),
            Some((_, left, margin)) if left < LOW_HEADROOM => Self::Close(margin),
            Some(_) if checked.has_warning() => Self::Misconfigured,
            Some((.., margin)) => Self::Fine(Some(margin)),
        }
    }

    fn of_pages(Snapshot { sample, assessment, .. }: &Snapshot) -> Option<Self> {
        let pages = || paging(assessment);
        let timed = pages().filter_map(|outlook| Some((outlook.forecast?.expected, *outlook)));
        let soonest = timed.filter(|(left, _)| *left < IMMINENT).min_by_key(|(left, _)| *left);
        let held = pages().find(|outlook| sample.get(outlook.signal).observation().is_some());
        soonest.map(|(_, outlook)| Self::Imminent(outlook)).or(held.copied().map(Self::StillPaging))
    }

    /// The node under the one signal that its pods are ranked by.
    pub fn of_signal(order: &Order, sample: &Sample) -> Self {
        match order.shortfall {
            Some(shortfall) if shortfall.margin.is_crossed() => Self::Pressure(shortfall.margin),
            Some(shortfall) => Self::Fine(Some(shortfall.margin)),
            None if sample.get(order.signal).observation().is_some() => Self::Unguarded,
            None => Self::Unknown(Unchecked::AllThresholds),
        }
    }

    pub fn of_pod(order: &Order, row: &Row) -> Self {
        match order.shortfall {
            Some(shortfall) if !row.must_go => Self::Fine(Some(shortfall.margin)),
            Some(shortfall) if shortfall.margin.is_crossed() => Self::Evicting(shortfall.margin),
            Some(shortfall) => Self::Close(shortfall.margin),
            None => Self::Unknown(Unchecked::AllThresholds),
        }
    }

    /// Whether a pod goes when its node's threshold is met, if that is known.
    pub fn must_go(self) -> Option<bool> {
        (!matches!(self, Self::Unknown(_)))
            .then_some(matches!(self, Self::Evicting(_) | Self::Close(_)))
    }

    /// How a command that is used as a check ends.
    pub fn gate(self) -> Result<(), Failure> {
        match self {
            Self::Evicting(_) | Self::Pressure(_) | Self::Misconfigured => Err(Failure::Check),
            Self::Unknown(Unchecked::Nodes(nodes)) => {
                Err(Failure::Environment(format!("{} could not be checked", count(nodes, "node"))))
            }
            _ => Ok(()),
        }
    }
}
