//! How a node or a pod stands. Headlines, JSON, the order of `nodes` and exit codes all come from
//! this.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::node::Trouble;
use evictcast_signals::{
    Assessment, Key, Margin, Origin, Outlook, Phase, Reading, Sample, Signal, Status,
};

use super::closest::{Closest, closest_threshold};
use super::node::Node;
use super::snapshot::Snapshot;
use crate::discover::kubelet::KubeletState;
use crate::model::closest::{is_soon, next_threshold};
use crate::pods::order::{Order, Row};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// What no threshold guards has run out, so writes or forks fail, or the OOM killer comes.
    Exhausted(Closest),
    /// The kubelet is evicting for this threshold. For a pod: it is one of those that must go.
    Evicting(Margin),
    /// A pod is over a storage limit of its own, and goes at the next pass.
    OverLimit,
    /// The threshold is met, but its grace period is not over or no kubelet is known to act on it.
    Pressure(Margin),
    /// The kubelet or the runtime stalls for memory.
    Thrashing,
    /// The forecast pages, and this signal is the first to get there.
    Imminent(Outlook),
    /// The forecast for this signal is near, although it does not page yet.
    Approaching(Outlook),
    /// The page is still up, although the fall has slowed or stopped.
    StillPaging(Outlook),
    /// The Node object reports trouble that the figures do not show, or no longer show.
    Reported,
    /// Little headroom is left. For a pod: it goes as soon as the threshold is crossed.
    Close(Closest),
    /// A pod is near a limit of its own, or heading for one.
    NearLimit,
    /// The kubelet's eviction passes fail, so nothing is ever evicted.
    PassesFail,
    /// No threshold applies, so nothing is ever evicted.
    Unguarded,
    /// There is a warning or a critical finding.
    Misconfigured,
    Unknown(Unchecked),
    /// This machine is no node, and no thresholds were given for it.
    NoKubelet,
    /// Nothing that was read is wrong, and what was not read is not what the user asked about.
    PartlyChecked,
    /// No threshold applies, as kind and minikube intend.
    EvictionOff,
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
    let signals = || Signal::ALL.iter().copied();
    let guarded = signals().filter(|signal| assessment.guards(*signal));
    // A disk that no threshold guards can be full, so it bears on the verdict too.
    let disks = signals().filter(|signal| signal.filesystem().is_some());
    guarded
        .chain(disks)
        .find_map(|signal| match sample.get(signal) {
            Reading::Unreadable(why) => Some((signal, &**why)),
            _ => None,
        })
}

impl Verdict {
    /// What the kubelet is doing comes first, then what the figures show, and then what the Node
    /// reports.
    pub fn of_node(snapshot: &Snapshot) -> Self {
        let node = &snapshot.node;
        if is_no_node(node) && !has_given_thresholds(node) {
            return Self::NoKubelet;
        }
        if let Some(closest) = snapshot.closest()
            && closest.is_exhausted()
        {
            return Self::Exhausted(closest);
        }
        if node.is_imagefs_missing() {
            return Self::of_failing_passes(node);
        }
        Self::of_present_harm(snapshot)
            .or_else(|| Self::of_forecasts(snapshot))
            .unwrap_or_else(|| Self::of_calm_node(snapshot))
    }

    /// A node whose kubelet could not be asked, from the troubles that its Node object reports.
    pub fn of_unread_node(reported_troubles: &[Trouble]) -> Self {
        if reported_troubles.is_empty() {
            Self::Unknown(Unchecked::Nodes(1))
        } else {
            Self::Reported
        }
    }

    /// Nothing is ever evicted here, so thresholds and their pages say nothing of what will happen.
    fn of_failing_passes(node: &Node) -> Self {
        if node.reported_troubles.is_empty() {
            Self::PassesFail
        } else {
            Self::Reported
        }
    }

    fn of_present_harm(snapshot: &Snapshot) -> Option<Self> {
        let Snapshot {
            node,
            sample,
            assessment,
            ..
        } = snapshot;
        if let Some(margin) = closest_threshold(sample, assessment) {
            let state = assessment
                .thresholds
                .iter()
                .find(|it| it.threshold == margin.threshold)?;
            match state.phase {
                Phase::Armed if node.has_running_kubelet() => return Some(Self::Evicting(margin)),
                Phase::Armed | Phase::Grace(_) => return Some(Self::Pressure(margin)),
                Phase::Clear | Phase::Unknown => {}
            }
        }
        (snapshot.thrashing.is_warning == Some(true)).then_some(Self::Thrashing)
    }

    fn of_forecasts(snapshot: &Snapshot) -> Option<Self> {
        if let Some(&soonest) = snapshot.assessment.soonest_forecast()
            && is_soon(&soonest)
        {
            if snapshot.assessment.paging().any(is_soon) {
                return Some(Self::Imminent(soonest));
            }
            if snapshot.node.reported_troubles.is_empty() {
                return Some(Self::Approaching(soonest));
            }
        }
        // A page whose forecast is far off, or gone, has outlasted its cause.
        let mut pages = snapshot.assessment.paging();
        let held = pages.find(|outlook| snapshot.sample.observation(outlook.signal).is_some())?;
        Some(Self::StillPaging(*held))
    }

    /// A node on which no threshold is met and no page is up.
    fn of_calm_node(snapshot: &Snapshot) -> Self {
        let Snapshot {
            node,
            sample,
            assessment,
            checked,
            ..
        } = snapshot;
        let threshold = next_threshold(sample, assessment);
        let has_unknown = assessment
            .conditions
            .iter()
            .any(|state| state.status == Status::Unknown);

        if !node.reported_troubles.is_empty() {
            Self::Reported
        } else if let Some(closest) = snapshot.closest().filter(|closest| closest.is_low()) {
            Self::Close(closest)
        } else if has_unknown && threshold.is_none() {
            Self::Unknown(Unchecked::AllThresholds)
        } else if has_unknown {
            Self::Unknown(Unchecked::SomeThresholds)
        } else if threshold.is_none() && node.is_sandbox && !checked.has_warning() {
            Self::EvictionOff
        } else if threshold.is_none() {
            Self::Unguarded
        } else if checked.has_warning() {
            Self::Misconfigured
        } else if unread_signal(sample, assessment).is_some() {
            Self::PartlyChecked
        } else {
            Self::Fine(threshold)
        }
    }

    /// The node under the one signal that its pods are ranked by.
    pub fn of_signal(order: &Order, sample: &Sample) -> Self {
        match order.shortfall {
            Some(shortfall) if shortfall.margin.is_crossed() => Self::Pressure(shortfall.margin),
            Some(shortfall) if Closest::Guarded(shortfall.margin).is_low() => {
                Self::Close(Closest::Guarded(shortfall.margin))
            }
            Some(shortfall) => Self::Fine(Some(shortfall.margin)),
            None if sample.observation(order.signal).is_some() => Self::Unguarded,
            None => Self::Unknown(Unchecked::AllThresholds),
        }
    }

    /// For pods on a node where this signal has little left, and no threshold.
    pub(crate) fn of_unguarded(closest: Closest) -> Self {
        if closest.is_exhausted() {
            Self::Exhausted(closest)
        } else {
            Self::Unguarded
        }
    }

    pub fn of_pod(order: &Order, row: &Row) -> Self {
        let Some(shortfall) = order.shortfall else {
            return Self::Unknown(Unchecked::AllThresholds);
        };
        if !row.must_go {
            Self::Fine(Some(shortfall.margin))
        } else if shortfall.margin.is_crossed() {
            Self::Evicting(shortfall.margin)
        } else {
            Self::Close(Closest::Guarded(shortfall.margin))
        }
    }

    /// The same verdict, given that something else of the node could not be read.
    #[must_use]
    pub fn with_gap(self) -> Self {
        match self {
            Self::Fine(_) | Self::EvictionOff => Self::PartlyChecked,
            other => other,
        }
    }

    /// Whether a pod goes when its node's threshold is met, if that is known.
    pub fn must_go(self) -> Option<bool> {
        match self {
            Self::Unknown(_) => None,
            Self::Evicting(_) | Self::Close(_) => Some(true),
            _ => Some(false),
        }
    }

    /// The forecast that the verdict rests on, if it rests on one.
    pub fn outlook(self) -> Option<Outlook> {
        match self {
            Self::Imminent(outlook) | Self::Approaching(outlook) => Some(outlook),
            _ => None,
        }
    }

    /// Its place in a list that has the worst first. Verdicts that are equally bad share one.
    pub fn rank(self) -> u8 {
        match self {
            Self::Exhausted(_) => 0,
            Self::Evicting(_) | Self::OverLimit => 1,
            Self::Pressure(_) | Self::Thrashing => 2,
            Self::Reported => 3,
            Self::Imminent(_) => 4,
            Self::Approaching(_) | Self::StillPaging(_) => 5,
            Self::Close(_) | Self::NearLimit => 6,
            Self::PassesFail | Self::Unguarded | Self::Misconfigured => 7,
            Self::Unknown(_) | Self::NoKubelet | Self::PartlyChecked => 8,
            Self::EvictionOff | Self::Fine(_) => 9,
        }
    }

    /// Whether pods are being harmed, or are about to be.
    pub fn is_urgent(self) -> bool {
        self.rank() < Self::NearLimit.rank()
    }

    /// Whether the kubelet evicts or soon will, so that moving a pod is the next step.
    pub fn calls_for_relief(self) -> bool {
        matches!(
            self,
            Self::Evicting(_) | Self::Pressure(_) | Self::Imminent(_)
        )
    }

    /// Whether the load is the trouble, and not only the settings.
    pub fn is_about_load(self) -> bool {
        self.rank() < Self::Misconfigured.rank()
    }

    /// `None` if nothing that was read needs attention, but not everything was read.
    pub fn needs_attention(self) -> Option<bool> {
        match self {
            Self::Unknown(_) | Self::NoKubelet | Self::PartlyChecked => None,
            Self::EvictionOff | Self::Fine(_) => Some(false),
            _ => Some(true),
        }
    }

    /// The word for it in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exhausted(_) => "exhausted",
            Self::Evicting(_) => "evicting",
            Self::OverLimit => "over-limit",
            Self::Pressure(_) => "pressure",
            Self::Thrashing => "thrashing",
            Self::Imminent(_) => "imminent",
            Self::Approaching(_) => "approaching",
            Self::StillPaging(_) => "warned",
            Self::Reported => "reported",
            Self::Close(_) => "close",
            Self::NearLimit => "near-limit",
            Self::PassesFail | Self::Unguarded | Self::EvictionOff => "unguarded",
            Self::Misconfigured => "misconfigured",
            Self::Unknown(_) => "unknown",
            Self::NoKubelet => "no-kubelet",
            Self::PartlyChecked => "partly-checked",
            Self::Fine(_) => "ok",
        }
    }

    /// How a command that is used as a check ends.
    pub fn gate(self) -> Result<(), Failure> {
        match self {
            Self::Exhausted(_) | Self::Evicting(_) | Self::Pressure(_) | Self::Misconfigured => {
                Err(Failure::Check)
            }
            Self::Unknown(unchecked) => Err(Failure::environment(unchecked)),
            Self::Close(Closest::ThresholdUnknown { .. }) => {
                Err(Failure::environment(Unchecked::AllThresholds))
            }
            _ => Ok(()),
        }
    }
}

impl std::fmt::Display for Unchecked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{} could not be checked", count(*nodes, "node")),
            Self::NodeList => f.write_str("the list of nodes may be incomplete"),
            Self::Change => f.write_str("the change could not be checked"),
            Self::Host => f.write_str("there is no host to check"),
            Self::AllThresholds | Self::SomeThresholds => {
                f.write_str("the thresholds could not be checked")
            }
        }
    }
}

/// A host with no kubelet, or one that cannot have one.
fn is_no_node(node: &Node) -> bool {
    node.kubelet_state()
        .is_some_and(|state| *state == KubeletState::Absent || !cfg!(target_os = "linux"))
}

fn has_given_thresholds(node: &Node) -> bool {
    let is_given = |key| *node.policy().setting(key).origin() == Origin::Override;
    node.settings.given.is_some() || is_given(Key::EvictionHard) || is_given(Key::EvictionSoft)
}
