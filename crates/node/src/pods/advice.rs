//! What would move one pod out of harm's way. Each change is tried on the engine's own ranking.

use evictcast_signals::Pod;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use evictcast_signals::Resources;
use evictcast_signals::Role;

use super::ActivePod;
use super::order::Order;
use super::order::Row;

const MEBIBYTE: i64 = 1 << 20;
/// The API server keeps higher values for the system's own classes.
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// A value to set, and where the pod would then stand.
#[derive(Clone, Copy, Debug)]
pub struct PodChange {
    pub value: i64,
    pub row: Row,
}

#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub now: Row,
    /// The resource that `request` is of. Inodes are ranked against the request of disk bytes.
    pub requested: Resource,
    /// Each is `None` if no value of it helps.
    pub request: Option<PodChange>,
    pub priority: Option<PodChange>,
    /// Whether the pod's limit must rise with the request, which may not be above it.
    pub needs_higher_limit: bool,
}

/// Finds the request and the priority that spare the pod, or if it is not at risk, that move it
/// furthest back. A request is never below its use, and has a margin on top.
pub fn advise(order: &Order, pods: &[ActivePod], index: usize, capacity: i64) -> Option<Advice> {
    let row_if = |pod: &Pod| {
        order.rows_if(pods, Some((index, pod))).into_iter().find(|row| row.ranked.index == index)
    };
    let pod = &pods[index].listed.pod;
    let now = row_if(pod)?;
    let search = |least: i64, most: i64, with: &dyn Fn(i64) -> Option<Pod>| {
        let best = row_if(&with(most)?)?;
        let is_enough = |row: Row| match now.must_go && !best.must_go {
            true => !row.must_go && !row.ranked.is_tied,
            false => row.place >= best.place && (!row.ranked.is_tied || best.ranked.is_tied),
        };
        let (mut low, mut high) = (least, most);
        while low < high {
            let middle = low + (high - low) / 2;
            let row = row_if(&with(middle)?)?;
            (low, high) = if is_enough(row) { (low, middle) } else { (middle + 1, high) };
        }
        let row = row_if(&with(low)?)?;
        (row.place > now.place && !row.must_go).then_some(PodChange { value: low, row })
    };

    let resource = order.signal.resource();
    let requested = if resource == Resource::Inodes { Resource::Storage } else { resource };
    let used = now.ranked.usage.filter(|_| resource == requested).unwrap_or_default();
    let least = used.max(1).saturating_add(MEBIBYTE - 1) / MEBIBYTE;
    // Advise a request above the pod's use only if that is what saves it.
    let most = if now.must_go { (capacity / MEBIBYTE).max(least) } else { least };
    let with = |mebibytes: i64| with_request(pod, requested, mebibytes * MEBIBYTE);
    let request = search(least, most, &with).and_then(|least| {
        let value = with_margin(least.value * MEBIBYTE);
        Some(PodChange { value, row: row_if(&with_request(pod, requested, value)?)? })
    });
    // The scheduler would find no room for more than this node has.
    let request = request.filter(|change| resource != requested || change.value <= capacity);

    let priority =
        search(pod.priority.into(), HIGHEST_USER_PRIORITY.max(pod.priority).into(), &|value| {
            let mut pod = pod.clone();
            pod.priority = value.try_into().ok()?;
            Some(pod)
        });
    let needs_higher_limit = request
        .zip(total_limit(pod, requested))
        .is_some_and(|(change, limit)| change.value > limit);
    Some(Advice { now, requested, request, priority, needs_higher_limit })
}

/// A fifth more, in whole Mi. A value that only just fits would be outgrown by the next pass.
pub fn with_margin(bytes: i64) -> i64 {
    bytes.saturating_add(bytes / 5).saturating_add(MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE
}

/// `None` if some container may request any amount.
fn total_limit(pod: &Pod, resource: Resource) -> Option<i64> {
    let limit = |limits: &Resources| {
        if resource == Resource::Memory { limits.memory } else { limits.storage }
            .map(Quantity::value)
    };
    let mut running = pod.containers.iter().filter(|container| container.role != Role::Init);
    limit(&pod.limits).or_else(|| {
        running
            .try_fold(0_i64, |sum, container| Some(sum.saturating_add(limit(&container.limits)?)))
    })
}

/// The pod with this much requested in all.
fn with_request(pod: &Pod, resource: Resource, bytes: i64) -> Option<Pod> {
    let slot: fn(&mut Resources) -> &mut Option<Quantity> = match resource {
        Resource::Memory => |requests| &mut requests.memory,
        Resource::Storage => |requests| &mut requests.storage,
        _ => return None,
    };
    let (mut pod, request) = (pod.clone(), Some(Quantity::bytes(bytes)));
    pod.containers.iter_mut().for_each(|container| *slot(&mut container.requests) = None);
    let first = pod.containers.iter_mut().find(|container| container.role == Role::Regular)?;
    *slot(&mut first.requests) = request;
    // Pod-level resources take the place of the containers', and they cannot include disk.
    if resource == Resource::Memory && [pod.requests, pod.limits] != [Resources::default(); 2] {
        pod.requests.memory = request;
    }
    Some(pod)
}
