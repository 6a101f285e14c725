//! Whose memory ran out when the OOM killer struck: the pod's own, or the node's.

use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::pod_cgroup::pod_limit;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_signals::{Observation, Quantity};
use jiff::{SignedDuration, Timestamp};

/// The exit code of a process that got SIGKILL.
pub const KILLED: i64 = 137;
/// The kubelet reports a `SystemOOM` as it reads the kernel's log, so within moments.
const SAME_KILL: SignedDuration = SignedDuration::from_secs(30);
/// A bare SIGKILL has other causes too, and so has the OOM kill of a container that has a limit. So
/// those must come at the same moment.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(5);

/// Whether a `SystemOOM` that the pod's node reported at this time is what ended the pod.
pub fn is_system_oom(death: &Death, exit_code: Option<i64>, reported: Timestamp) -> bool {
    let tolerance = match death.cause {
        DeathCause::Oom if death.limit.is_some() => SAME_MOMENT,
        DeathCause::Oom | DeathCause::OomNode => SAME_KILL,
        DeathCause::Other if exit_code == Some(KILLED) => SAME_MOMENT,
        _ => return false,
    };
    death
        .time
        .is_some_and(|died| died.duration_since(reported).abs() < tolerance)
}

/// The death of a container by the OOM killer, with what the pod's limits add to the kernel's
/// `scope`.
pub fn killed(
    pod: &ListedPod,
    container: Option<&str>,
    mut scope: OomScope,
    time: Option<Timestamp>,
) -> Death {
    let spec = pod
        .pod
        .containers
        .iter()
        .find(|spec| Some(spec.name.as_str()) == container);
    let own_limit = spec
        .and_then(|spec| spec.limits.memory)
        .map(Quantity::value);
    let pods_limit = pod_limit(&pod.pod);

    // A lone container's limit is the pod's too, and the sandbox makes the pod reach it first.
    let is_one_limit = own_limit.is_some() && (pods_limit.is_none() || pods_limit == own_limit);
    if is_one_limit && matches!(scope, OomScope::Pod | OomScope::ContainerOrPod) {
        scope = OomScope::Container;
    }

    let mut death = Death::of(pod, DeathCause::Oom, time);
    death.container = container.map(str::to_owned);
    death.limit = if scope == OomScope::Pod {
        pods_limit
    } else {
        own_limit.or(pods_limit)
    };
    if scope != OomScope::Unknown {
        death.set_oom_scope(scope);
    } else if spec.is_some() && death.limit.is_none() && pod.pod.overhead.memory.is_none() {
        // With no limit of its own it can only have been the node's memory, or that of all its
        // pods. A pod with an overhead may run in a virtual machine, which has a memory of its own.
        death.cause = DeathCause::OomNode;
    }
    death
}

/// What the figures show of a kill that the kernel's counters did not place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OomFinding {
    NodeHadRoom { available: i64 },
    PodHadNoLimit { available: i64 },
    PodHadRoom { available: i64, under_limit: i64 },
}

impl OomFinding {
    /// A kill is put down to one side only if the other had room to spare.
    ///
    /// `node` is the node's memory at its lowest. `pods_limit` is 0 if the pod is known to have
    /// none.
    pub fn of(death: &Death, node: Observation, pods_limit: Option<i64>) -> Option<Self> {
        let Observation {
            available,
            capacity,
        } = node;
        let Some(limit) = pods_limit.filter(|limit| *limit > 0).or(death.limit) else {
            // kube-state-metrics has no series for a limit of the pod as a whole, so the lack of
            // one shows nothing unless the node was short too.
            let is_node_short = available < capacity / 10;
            return (pods_limit == Some(0) && is_node_short)
                .then_some(Self::PodHadNoLimit { available });
        };
        let under_limit = death.usage.map(|usage| limit.saturating_sub(usage));

        // The figures are a scrape apart, so a side has room only if it has a good share left: the
        // node a tenth, or the pod a fifth while the node is under a twentieth.
        if available > capacity / 10 && available > under_limit.unwrap_or(limit) {
            return Some(Self::NodeHadRoom { available });
        }
        let under_limit = under_limit?;
        if available < capacity / 20 && under_limit > limit / 5 && under_limit > available {
            return Some(Self::PodHadRoom {
                available,
                under_limit,
            });
        }
        None
    }

    pub fn cause(self) -> DeathCause {
        match self {
            Self::NodeHadRoom { .. } => DeathCause::OomLimit,
            Self::PodHadNoLimit { .. } | Self::PodHadRoom { .. } => DeathCause::OomNode,
        }
    }
}
