//! The request or the priority that moves one pod back in the kubelet's order. Each change is tried
//! on the engine's own ranking.

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_signals::{Pod, Quantity, Resource, Resources, Role};

use super::size_for;
use crate::pods::order::{Candidate, Order, Row};

/// The API server keeps higher values for the system's own classes.
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// A value to set, and where the pod would then stand.
#[derive(Clone, Copy, Debug)]
pub struct PodChange {
    pub value: i64,
    pub row: Row,
}

#[derive(Clone, Copy, Debug)]
pub struct RankAdvice {
    pub now: Row,
    /// The resource that `request` is of. Inodes are ranked against the request of disk bytes.
    pub requested: Resource,
    /// Each is `None` if no value of it helps.
    pub request: Option<PodChange>,
    pub priority: Option<PodChange>,
    /// Whether the pod's limit must rise with the request, which may not be above it.
    pub needs_higher_limit: bool,
}

/// Finds the request and the priority that spare the pod at `index`, or if it is not at risk, that
/// move it furthest back. A request is never below its use, and has a margin on top.
///
/// `capacity` is the node's. Without it no request is tried but the one that covers the pod's use.
pub(crate) fn advise(
    order: &Order,
    pods: &[Candidate],
    index: usize,
    capacity: Option<i64>,
) -> Option<RankAdvice> {
    let search = Search::new(order, pods, index)?;
    let resource = order.signal.resource();
    let requested = if resource == Resource::Inodes {
        Resource::Storage
    } else {
        resource
    };
    let request = search.request(requested, capacity);
    let limit = pods[index].pod.total_limit(requested);
    Some(RankAdvice {
        now: search.now,
        requested,
        request,
        priority: search.priority(pods[index].pod),
        needs_higher_limit: request
            .zip(limit)
            .is_some_and(|(change, limit)| change.value > limit),
    })
}

/// What would have kept an evicted pod from going first.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reprieve {
    /// Set if the request alone would not have been enough.
    pub priority: Option<i64>,
    /// Where the pod would then have stood.
    pub place: usize,
}

/// For the pod at `index`, once it has this request. `None` if no priority helps either.
pub(super) fn reprieve(
    order: &Order,
    pods: &[Candidate],
    index: usize,
    request: Option<i64>,
) -> Option<Reprieve> {
    let mut search = Search::new(order, pods, index)?;
    // Whatever our figures say, the kubelet found it to be the first.
    search.now.place = Some(1);

    let mut spec = pods[index].pod.clone();
    if let Some(request) = request {
        spec = with_request(&spec, order.signal.resource(), request)?;
        let row = search.row_with(&spec)?;
        if search.is_better(row) {
            return Some(Reprieve {
                priority: None,
                place: row.place?,
            });
        }
    }
    spec.priority = spec.priority.saturating_add(1);
    let change = search.priority(&spec)?;
    Some(Reprieve {
        priority: Some(change.value),
        place: change.row.place?,
    })
}

struct Search<'a> {
    order: &'a Order,
    pods: &'a [Candidate<'a>],
    index: usize,
    now: Row,
}

impl<'a> Search<'a> {
    fn new(order: &'a Order, pods: &'a [Candidate<'a>], index: usize) -> Option<Self> {
        let now = order
            .rows(pods)
            .into_iter()
            .find(|row| row.ranked.index == index)?;
        Some(Self {
            order,
            pods,
            index,
            now,
        })
    }

    /// Where the pod would stand with another spec.
    fn row_with(&self, spec: &Pod) -> Option<Row> {
        let mut pods = self.pods.to_vec();
        pods[self.index].pod = spec;
        self.order
            .rows(&pods)
            .into_iter()
            .find(|row| row.ranked.index == self.index)
    }

    /// The least value in the range that does as much good as the highest.
    fn least_that_helps(
        &self,
        range: std::ops::RangeInclusive<i64>,
        spec_with: impl Fn(i64) -> Option<Pod>,
    ) -> Option<PodChange> {
        let (mut low, mut high) = range.into_inner();
        let best = self.row_with(&spec_with(high)?)?;
        let can_be_spared = self.now.must_go && !best.must_go;
        let is_enough = |row: Row| {
            if can_be_spared {
                !row.must_go && !row.ranked.is_tied
            } else {
                row.place >= best.place && (!row.ranked.is_tied || best.ranked.is_tied)
            }
        };
        while low < high {
            let middle = low + (high - low) / 2;
            if is_enough(self.row_with(&spec_with(middle)?)?) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        let row = self.row_with(&spec_with(low)?)?;
        self.is_better(row).then_some(PodChange { value: low, row })
    }

    fn is_better(&self, row: Row) -> bool {
        row.place > self.now.place && !row.must_go
    }

    fn request(&self, requested: Resource, capacity: Option<i64>) -> Option<PodChange> {
        let pod = self.pods[self.index].pod;
        let is_use_requestable = self.order.signal.resource() == requested;
        let used = if is_use_requestable {
            self.now.ranked.usage.unwrap_or(0)
        } else {
            0
        };
        let change_to = |value: i64| {
            Some(PodChange {
                value,
                row: self.row_with(&with_request(pod, requested, value)?)?,
            })
        };
        let Some(capacity) = capacity else {
            if used <= self.now.ranked.request {
                return None;
            }
            return change_to(size_for(used)).filter(|change| self.is_better(change.row));
        };

        let least = used.max(1).saturating_add(MEBIBYTE - 1) / MEBIBYTE;
        // Advise a request above the pod's use only if that is what saves it.
        let most = if self.now.must_go {
            (capacity / MEBIBYTE).max(least)
        } else {
            least
        };
        let mebibytes = self.least_that_helps(least..=most, |mebibytes| {
            with_request(pod, requested, mebibytes * MEBIBYTE)
        })?;
        let value = size_for(mebibytes.value * MEBIBYTE);
        // The scheduler would find no room for more than this node has.
        if is_use_requestable && value > capacity {
            return None;
        }
        change_to(value)
    }

    fn priority(&self, spec: &Pod) -> Option<PodChange> {
        let highest = HIGHEST_USER_PRIORITY.max(spec.priority);
        self.least_that_helps(spec.priority.into()..=highest.into(), |priority| {
            Some(Pod {
                priority: priority.try_into().ok()?,
                ..spec.clone()
            })
        })
    }
}

/// The pod with this much requested in all.
fn with_request(pod: &Pod, resource: Resource, bytes: i64) -> Option<Pod> {
    if !resource.can_be_requested() {
        return None;
    }
    let set = |requests: &mut Resources, amount| match resource {
        Resource::Memory => requests.memory = amount,
        _ => requests.storage = amount,
    };
    let request = Some(Quantity::bytes(bytes));
    let mut pod = pod.clone();
    for container in &mut pod.containers {
        set(&mut container.requests, None);
    }
    let first = pod
        .containers
        .iter_mut()
        .find(|container| container.role == Role::Regular)?;
    set(&mut first.requests, request);
    // Pod-level resources take the place of the containers', and they cannot include disk.
    if resource == Resource::Memory && pod.has_own_resources() {
        pod.requests.memory = request;
    }
    Some(pod)
}
