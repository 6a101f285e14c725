//! The limits of a pod's own. Passing one ends the pod or its container with no node pressure.

use std::time::Duration;

use evictcast_formats::agent_status::LimitStatus;
use evictcast_formats::base::text::non_empty;
use evictcast_formats::kube::pod_list::ListedPod;
use jiff::Timestamp;

/// The share of a limit from which it is listed.
pub const NEAR: f64 = 0.8;
/// Many heaps are sized to sit at 90% of their limit. One that is level is a threat only above
/// this.
pub const MEMORY_FULL: f64 = 0.95;
/// A rise between two summaries counts if the limit is this close at its rate, and half used.
const SOON: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LimitKind {
    EmptyDir,
    Pod,
    Container,
    PodMemory,
    ContainerMemory,
}

impl LimitKind {
    pub const ALL: [Self; 5] = [
        Self::EmptyDir,
        Self::Pod,
        Self::Container,
        Self::PodMemory,
        Self::ContainerMemory,
    ];

    /// For storage this is the `eviction_signal` label of the kubelet's `kubelet_evictions` metric.
    pub fn label(self) -> &'static str {
        [
            "emptydirfs.limit",
            "ephemeralpodfs.limit",
            "ephemeralcontainerfs.limit",
            "podmemory.limit",
            "containermemory.limit",
        ][self as usize]
    }

    pub fn labelled(label: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.label() == label)
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::PodMemory | Self::ContainerMemory)
    }

    pub fn noun(self) -> &'static str {
        if self.is_memory() {
            "memory"
        } else {
            "storage"
        }
    }

    /// What has the limit, such as `emptyDir cache`.
    pub fn holder(self, part: &str) -> String {
        match self {
            Self::EmptyDir => format!("emptyDir {part}"),
            Self::Container | Self::ContainerMemory => format!("container {part}"),
            Self::Pod | Self::PodMemory => "whole pod".to_owned(),
        }
    }
}

pub struct OwnLimit<'a> {
    pub pod: &'a ListedPod,
    pub kind: LimitKind,
    /// The container or the volume. It is empty for a limit of the whole pod.
    pub part: &'a str,
    pub limit: i64,
    /// For memory, what the kernel cannot reclaim. A container that is not running has none.
    pub usage: Option<i64>,
    /// Whether `usage` is the working set, for want of a better figure. That includes page cache.
    pub includes_cache: bool,
    /// Where the kernel begins to throttle it, short of a memory limit. Only MemoryQoS sets that.
    pub throttled_at: Option<i64>,
    /// What holds the most of the bytes that count, and how many.
    pub holder: Option<(Holder<'a>, i64)>,
    pub last_kill: Option<PastKill>,
    pub time_left: Option<TimeLeft>,
    pub is_warning: bool,
}

/// A place in which a pod keeps bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder<'a> {
    Volume(&'a str),
    /// A container's writable layer.
    Layer(&'a str),
    Logs(&'a str),
}

/// Kubernetes keeps only a container's last exit, so the earlier restarts may have had other
/// causes.
#[derive(Clone, Copy, Debug)]
pub struct PastKill {
    pub restarts: u32,
    pub time: Option<Timestamp>,
    /// Whether it was within the hour, or the container has not run since.
    pub is_recent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeLeft {
    Forecast(Duration),
    /// At the rate between two summaries, which were `over` apart.
    AtRate {
        left: Duration,
        over: Duration,
    },
}

impl TimeLeft {
    pub fn get(self) -> Duration {
        let (Self::Forecast(left) | Self::AtRate { left, .. }) = self;
        left
    }
}

impl<'a> OwnLimit<'a> {
    pub fn new(
        pod: &'a ListedPod,
        kind: LimitKind,
        part: &'a str,
        limit: i64,
        usage: Option<i64>,
    ) -> Self {
        Self {
            pod,
            kind,
            part,
            limit,
            usage,
            includes_cache: false,
            throttled_at: None,
            holder: None,
            last_kill: None,
            time_left: None,
            is_warning: false,
        }
    }

    pub fn share(&self) -> Option<f64> {
        Some(self.usage? as f64 / self.limit.max(1) as f64)
    }

    /// Whether the kubelet evicts the pod at its next pass.
    pub fn is_over(&self) -> bool {
        !self.kind.is_memory() && self.usage > Some(self.limit)
    }

    /// A throttled container hardly moves, and so may never reach its limit.
    fn is_nearly_throttled(&self) -> bool {
        self.usage
            .zip(self.throttled_at)
            .is_some_and(|(usage, level)| usage as f64 >= MEMORY_FULL * level as f64)
    }

    fn is_rising_to_it(&self) -> bool {
        self.is_warning
            || matches!(
                self.time_left,
                Some(TimeLeft::AtRate { left, .. }) if left < SOON && self.share() >= Some(0.5)
            )
    }

    /// Whether it is likely to harm the pod. Memory that is level, or that may be cache, is not.
    pub fn is_threat(&self) -> bool {
        let is_near = self.share() >= Some(NEAR);
        if self.is_rising_to_it() || self.is_nearly_throttled() {
            true
        } else if !self.kind.is_memory() {
            is_near
        } else {
            match self.last_kill {
                Some(kill) => is_near || kill.is_recent,
                None => !self.includes_cache && self.share() >= Some(MEMORY_FULL),
            }
        }
    }

    /// The share of it that is left, to compare with a node's headroom. The most urgent has least.
    pub fn room(&self) -> f64 {
        if self.is_over() {
            f64::MIN
        } else {
            match self.share() {
                Some(share) if !self.is_rising_to_it() => 1.0 - share,
                _ => 0.0,
            }
        }
    }

    /// The containers whose `ephemeral-storage` limits make up this one. The pod's limit is their
    /// sum, and the containers that set none count against it too.
    pub fn set_by(&self) -> Vec<&str> {
        let limited = self
            .pod
            .pod
            .containers
            .iter()
            .filter(|container| container.limits.storage.is_some());
        match self.kind {
            LimitKind::EmptyDir | LimitKind::PodMemory => Vec::new(),
            LimitKind::Container | LimitKind::ContainerMemory => vec![self.part],
            LimitKind::Pod => limited.map(|container| container.name.as_str()).collect(),
        }
    }

    pub fn key(&self) -> (&'a str, LimitKind, &'a str) {
        (&self.pod.uid, self.kind, self.part)
    }

    /// Takes the rate from the same limit in a summary that is `over` older.
    pub fn compare(&mut self, earlier: &OwnLimit, over: Duration) {
        if self.includes_cache {
            return;
        }
        let Some((now, then)) = self.usage.zip(earlier.usage) else {
            return;
        };
        let rise = now.saturating_sub(then);
        // A rise of under a five-hundredth of the limit, or under 1Mi, is noise.
        if rise >= (self.limit / 500).max(1 << 20) && !over.is_zero() {
            let left = Duration::try_from_secs_f64(
                over.as_secs_f64() * self.limit.saturating_sub(now).max(0) as f64 / rise as f64,
            );
            self.time_left = left.ok().map(|left| TimeLeft::AtRate { left, over });
        }
    }

    pub fn to_status(&self) -> LimitStatus {
        LimitStatus {
            namespace: self.pod.namespace.clone(),
            name: self.pod.name.clone(),
            kind: self.kind.label().to_owned(),
            part: non_empty(self.part),
            usage: self.usage,
            limit: self.limit,
            throttled_at: self.throttled_at,
            seconds_left: self.time_left.map(|left| left.get().as_secs()),
            warning: self.is_warning,
        }
    }
}

/// The agent has followed every limit for longer than we have, and reads memory from the kernel.
pub fn take_from_agent(limits: &mut [OwnLimit], told: Option<&[LimitStatus]>) {
    let Some(all) = told else { return };
    for limit in limits {
        let is_same = |told: &&LimitStatus| {
            told.namespace == limit.pod.namespace
                && told.name == limit.pod.name
                && told.kind == limit.kind.label()
                && told.part.as_deref().unwrap_or_default() == limit.part
        };
        let told = all.iter().find(is_same);
        limit.time_left = told
            .and_then(|told| told.seconds_left)
            .map(|seconds| TimeLeft::Forecast(Duration::from_secs(seconds)));
        limit.is_warning = told.is_some_and(|told| told.warning);
        limit.throttled_at = limit
            .throttled_at
            .or(told.and_then(|told| told.throttled_at));
        if limit.kind.is_memory()
            && let Some(usage) = told.and_then(|told| told.usage)
        {
            limit.usage = Some(usage);
        }
    }
}

/// The limits that are worth listing, the most urgent first.
pub(crate) fn notable(mut limits: Vec<OwnLimit>) -> Vec<OwnLimit> {
    // If only one container has a limit, it is also the pod's limit. Show that once.
    limits.dedup_by(|part, whole| {
        // A pod's use is its container's plus the sandbox's, which is well under 2% of a limit.
        let is_twin =
            std::ptr::eq(part.pod, whole.pod) && whole.part.is_empty() && part.limit == whole.limit;
        match (whole.kind, part.kind) {
            (LimitKind::Pod, LimitKind::Container) => is_twin && part.usage <= whole.usage,
            // The pod's use is always a little higher, by its sandbox.
            (LimitKind::PodMemory, LimitKind::ContainerMemory)
                if is_twin
                    && whole
                        .share()
                        .zip(part.share())
                        .is_none_or(|(all, own)| all - own < 0.02) =>
            {
                std::mem::swap(part, whole);
                true
            }
            _ => false,
        }
    });
    limits.retain(|limit| limit.is_threat() || limit.share() >= Some(NEAR));
    limits.sort_by(|a, b| {
        let left = |limit: &OwnLimit| limit.time_left.map_or(Duration::MAX, TimeLeft::get);
        b.is_threat()
            .cmp(&a.is_threat())
            .then(a.room().total_cmp(&b.room()))
            .then(left(a).cmp(&left(b)))
            .then(
                b.share()
                    .unwrap_or(0.0)
                    .total_cmp(&a.share().unwrap_or(0.0)),
            )
    });
    limits
}
