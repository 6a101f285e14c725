//! How a node or a pod stands. Headlines, JSON and exit codes are all taken from this.

use std::time::Duration;

use evictcast_signals::Assessment;
use evictcast_signals::Key;
use evictcast_signals::Origin;
use evictcast_signals::Outlook;
use evictcast_signals::Phase;
use evictcast_signals::Reading;
use evictcast_signals::Sample;
use evictcast_signals::Signal;
use evictcast_signals::Status;

use super::snapshot::Snapshot;
use crate::discover::kubelet::KubeletState;
use crate::pods::order::Order;
use crate::pods::order::Row;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_signals::Margin;

/// Headroom is low below this share of the range between a threshold and the capacity.
pub const LOW_HEADROOM: f64 = 0.1;
/// A page whose forecast is further off than this has outlasted its cause.
const IMMINENT: Duration = Duration::from_secs(4 * 3600);

/// The worst come first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The kubelet is evicting for this threshold. For a pod: it is one of those that must go.
    Evicting(Margin),
    /// A pod is over a storage limit of its own, and goes at the next pass.
    OverLimit,
    /// The threshold is met, but its grace period is not over or no kubelet is known to act on it.
    Pressure(Margin),
    /// The kubelet or the runtime stalls for memory.
    Thrashing,
    /// The forecast pages for this signal.
    Imminent(Outlook),
    /// The page is still up, although the fall has slowed or stopped.
    StillPaging(Outlook),
    Unknown(Unchecked),
    /// This machine is no node, and no thresholds were given for it.
    NoKubelet,
    /// No threshold applies or acts, so nothing is ever evicted.
    Unguarded,
    /// Little headroom is left. For a pod: it goes as soon as the threshold is crossed.
    Close(Margin),
    /// A pod is near a limit of its own, or heading for one.
    NearLimit,
    /// There is a warning or a critical finding.
    Misconfigured,
    /// Nothing that was read is wrong, and what was not read is not what the user asked about.
    PartlyChecked,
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
    /// The server may have left some nodes out.
    NodeList,
    /// The settings that a replay was asked to try.
    Change,
    /// The directory that was given as the host's root is none.
    Host,
}

/// The first signal that bears on the node and could not be read, with the reason.
pub fn unread_signal<'a>(sample: &'a Sample, assessment: &Assessment) -> Option<(Signal, &'a str)> {
    let has_threshold = |signal: &Signal| assessment.guards(*signal);
    let (guarded, others): (Vec<_>, Vec<_>) = Signal::ALL.iter().copied().partition(has_threshold);
    let disks = others.into_iter().filter(|signal| signal.filesystem().is_some());
    guarded.into_iter().chain(disks).find_map(|signal| match sample.get(signal) {
        Reading::Unreadable(why) => Some((signal, &**why)),
        _ => None,
    })
}

impl Verdict {
    pub fn of_node(snapshot: &Snapshot) -> Self {
        let Snapshot { node, sample, assessment, checked, .. } = snapshot;
        let margins = assessment.thresholds.iter().filter_map(|state| {
            let margin = Margin::of(sample, state.threshold)?;
            Some((state.phase, margin.share_left()?, margin))
        });
        let closest = margins.min_by(|(a, a_left, _), (b, b_left, _)| {
            (*b == Phase::Armed).cmp(&(*a == Phase::Armed)).then(a_left.total_cmp(b_left))
        });
        let has_unknown = assessment.conditions.iter().any(|state| state.status == Status::Unknown);
        let has_kubelet = node.kubelet.presence.is_running();
        let is_given = node.settings.given.is_some()
            || [Key::EvictionHard, Key::EvictionSoft]
                .iter()
                .any(|&key| *node.policy().setting(key).origin() == Origin::Override);
        let is_no_node = node.kubelet.presence == KubeletState::Absent
            || !(cfg!(target_os = "linux") || node.is_remote());
        match closest {
            _ if is_no_node && !is_given => Self::NoKubelet,
            _ if node.host_facts.missing_imagefs.is_some() => Self::Unguarded,
            Some((Phase::Armed, _, margin)) if has_kubelet => Self::Evicting(margin),
            Some((Phase::Armed | Phase::Grace(_), _, margin)) => Self::Pressure(margin),
            _ if snapshot.thrashing.is_warning == Some(true) => Self::Thrashing,
            _ if let Some(paging) = Self::of_pages(snapshot) => paging,
            None if has_unknown => Self::Unknown(Unchecked::AllThresholds),
            None => Self::Unguarded,
            Some(_) if has_unknown => Self::Unknown(Unchecked::SomeThresholds),
            Some((_, left, margin)) if left < LOW_HEADROOM => Self::Close(margin),
            Some(_) if checked.has_warning() => Self::Misconfigured,
            // A disk that no threshold guards can be full, so it bears on the verdict too.
            Some(_) if unread_signal(sample, assessment).is_some() => Self::PartlyChecked,
            Some((.., margin)) => Self::Fine(Some(margin)),
        }
    }

    fn of_pages(Snapshot { sample, assessment, .. }: &Snapshot) -> Option<Self> {
        let pages = || assessment.paging();
        let timed = pages().filter_map(|outlook| Some((outlook.forecast?.expected, *outlook)));
        let soonest = timed.filter(|(left, _)| *left < IMMINENT).min_by_key(|(left, _)| *left);
        let held = pages().find(|outlook| sample.observation(outlook.signal).is_some());
        soonest.map(|(_, outlook)| Self::Imminent(outlook)).or(held.copied().map(Self::StillPaging))
    }

    /// The node under the one signal that its pods are ranked by.
    pub fn of_signal(order: &Order, sample: &Sample) -> Self {
        match order.shortfall {
            Some(shortfall) if shortfall.margin.is_crossed() => Self::Pressure(shortfall.margin),
            Some(shortfall) => Self::Fine(Some(shortfall.margin)),
            None if sample.observation(order.signal).is_some() => Self::Unguarded,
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

    /// The word for it in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Evicting(_) => "evicting",
            Self::OverLimit => "over-limit",
            Self::NearLimit => "near-limit",
            Self::Pressure(_) => "pressure",
            Self::Thrashing => "thrashing",
            Self::Imminent(_) => "imminent",
            Self::StillPaging(_) => "warned",
            Self::Unknown(_) => "unknown",
            Self::NoKubelet => "no-kubelet",
            Self::Unguarded => "unguarded",
            Self::Close(_) => "close",
            Self::Misconfigured => "misconfigured",
            Self::PartlyChecked => "partly-checked",
            Self::Fine(_) => "ok",
        }
    }

    /// How a command that is used as a check ends.
    pub fn gate(self) -> Result<(), Failure> {
        match self {
            Self::Evicting(_) | Self::Pressure(_) | Self::Misconfigured => Err(Failure::Check),
            Self::Unknown(unchecked) => Err(Failure::Environment(match unchecked {
                Unchecked::Nodes(nodes) => format!("{} could not be checked", count(nodes, "node")),
                Unchecked::NodeList => "the list of nodes may be incomplete".to_owned(),
                Unchecked::Change => "the change could not be checked".to_owned(),
                Unchecked::Host => "there is no host to check".to_owned(),
                Unchecked::AllThresholds | Unchecked::SomeThresholds => {
                    "the thresholds could not be checked".to_owned()
                }
            })),
            _ => Ok(()),
        }
    }
}
