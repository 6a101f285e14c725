//! Each workload's use and deaths, from all its pods across rollouts.

use std::collections::BTreeMap;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::storage::death::Curve;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::advice::sizing::PastUse;
use evictcast_node::advice::{OwnLimitHit, StorageSetting};
use evictcast_node::deaths::leak::Leak;
use evictcast_signals::{Container, Quantity, Resource, Role};
use jiff::Timestamp;

use super::gap::Gap;
use super::inventory::{Inventory, Running};
use super::{HORIZON, STEPS, Sources};
use crate::prometheus::Prometheus;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::prometheus::usage::{Metered, PodUse, WHOLE_SHARE};
use crate::prometheus::workloads::NAMES_PER_QUERY;
use crate::why::subject::{Subject, is_named_by};
use crate::why::tolls::{self, Toll};

const STORAGE_LIMIT: OwnLimitHit = OwnLimitHit::Storage(StorageSetting::EphemeralStorage);

#[derive(Default)]
pub(super) struct Past {
    pub toll: Toll,
    pub records: BTreeMap<Metered, Record>,
    /// By container, the peak of its anonymous memory.
    anonymous: BTreeMap<String, i64>,
}

#[derive(Default)]
pub(super) struct Record {
    /// At each step, the most that any one pod used.
    pub curve: Curve,
    /// That of the living pod which has grown furthest.
    pub growth: Option<Growth>,
}

#[derive(Clone, Copy)]
pub(super) struct Growth {
    pub trend: Leak,
    pub used_now: i64,
}

impl Growth {
    pub(super) fn seconds_until(self, limit: i64) -> i64 {
        self.trend.seconds_for(limit.saturating_sub(self.used_now))
    }
}

/// The deaths are searched for under each subject.
pub(super) fn add(
    sources: &Sources,
    inventory: &mut Inventory,
    subjects: impl IntoIterator<Item = Subject>,
    gaps: &mut Vec<Gap>,
) -> Result<(), Failure> {
    for subject in subjects {
        if sources.prometheus().is_none() {
            inventory.read_metrics(sources.cluster, subject.namespace.clone());
        }
        let of_deaths = crate::why::Sources {
            cluster: Some(sources.cluster),
            prometheus: sources.prometheus(),
            ..crate::why::Sources::default()
        };
        let tolls = tolls::find(subject, sources.period, of_deaths)?;
        gaps.extend(tolls.gaps.into_iter().map(Gap::Deaths));
        for (workload, toll) in tolls.by_workload {
            if let Some(running) = inventory
                .find(workload)
                .and_then(|it| inventory.workloads.get_mut(&it))
            {
                running.past.toll.add(toll);
            }
        }
    }
    if let Some(prometheus) = sources.prometheus() {
        add_use(prometheus, sources.grid(STEPS), inventory, gaps);
    }
    Ok(())
}

/// Each batch is folded as it comes, so that no more than a few are held whole.
fn add_use(prometheus: &Prometheus, grid: Grid, inventory: &mut Inventory, gaps: &mut Vec<Gap>) {
    let all: Vec<&Running> = inventory.workloads.values().collect();
    let batches: Vec<&[&Running]> = all.chunks(NAMES_PER_QUERY).collect();
    let fetch = |batch: &&[&Running]| fetch_batch(prometheus, grid, batch, inventory);

    let mut pasts = BTreeMap::new();
    let mut unread = 0;
    let mut first_fault = None;
    for (batch, result) in for_each_node(&batches, USUAL_THREADS, fetch, |_| {}) {
        match result {
            Ok(found) => pasts.extend(found),
            Err(why) => {
                unread += batch.len();
                first_fault.get_or_insert(why);
            }
        }
    }
    gaps.extend(first_fault.map(|why| Gap::UseUnread {
        workloads: unread,
        why,
    }));

    let records = || pasts.values().flat_map(|past: &Past| &past.records);
    let first = records()
        .filter_map(|(_, it)| it.curve.first())
        .map(|(at, _)| *at)
        .min();
    if let Some(first) = first {
        if first > grid.start + grid.seconds() / 10 {
            gaps.push(Gap::ShortHistory(
                Timestamp::from_second(first - grid.step).unwrap_or_default(),
            ));
        }
        if !pasts
            .values()
            .all(|past| past.records.contains_key(&Metered::PodStorage))
        {
            gaps.push(Gap::NoStorageFigures);
        }
    }
    for (workload, past) in pasts {
        if let Some(running) = inventory.workloads.get_mut(&workload) {
            running.past.records = past.records;
            running.past.anonymous = past.anonymous;
        }
    }
}

fn fetch_batch(
    prometheus: &Prometheus,
    grid: Grid,
    batch: &[&Running],
    inventory: &Inventory,
) -> Result<BTreeMap<Workload, Past>, QueryError> {
    let workloads: Vec<&Workload> = batch.iter().map(|it| &it.workload).collect();
    let mut pasts: BTreeMap<Workload, Past> = BTreeMap::new();
    for (pod, used) in prometheus.use_of_pods(&workloads, grid)? {
        if let Some(running) = owner_among(batch, &pod, &used, inventory) {
            let past = pasts.entry(running.workload.clone()).or_default();
            past.add_pod(running, &pod, used, grid);
        }
    }
    Ok(pasts)
}

/// The cluster knows a living pod's owner, and kube-state-metrics that of one that has gone. Only
/// without both does the name decide.
fn owner_among<'a>(
    batch: &[&'a Running],
    pod: &PodId,
    used: &PodUse,
    inventory: &Inventory,
) -> Option<&'a Running> {
    let neighbours = || {
        batch
            .iter()
            .copied()
            .filter(|it| it.workload.namespace == pod.namespace)
    };
    if let Some(running) = neighbours().find(|it| it.pods.contains_key(&pod.name)) {
        return Some(running);
    }
    if let Some(workload) = &used.workload {
        let workload = inventory.find(workload.clone().or_its_cron_job())?;
        return neighbours().find(|it| it.workload == workload);
    }
    let named = neighbours()
        .filter(|it| is_named_by(&pod.name, &Owner::new(&it.workload.kind, &it.workload.name)));
    named.max_by_key(|it| it.workload.name.len())
}

/// Both are in time order. The result has the higher figure of each time.
fn envelope(one: &Curve, other: &Curve) -> Curve {
    let mut all: Curve = one.iter().chain(other).copied().collect();
    all.sort_by_key(|&(at, used)| (at, std::cmp::Reverse(used)));
    all.dedup_by_key(|(at, _)| *at);
    all.shrink_to_fit();
    all
}

impl Past {
    fn add_pod(&mut self, running: &Running, pod: &PodId, mut used: PodUse, grid: Grid) {
        let living = running.pods.get(&pod.name);
        for (volume, shares) in used.shares {
            if let Some(limit) = living.and_then(|it| it.size_limits.get(&volume)) {
                let bytes = |&(at, share): &(i64, i64)| {
                    (
                        at,
                        (limit / 1000).saturating_mul(share) / (WHOLE_SHARE / 1000),
                    )
                };
                let curve = shares.iter().map(bytes).collect();
                used.curves
                    .entry(Metered::EmptyDir(volume))
                    .or_insert(curve);
            }
        }
        let leaked_until = running.past.toll.leaked_until;
        if leaked_until.is_none() {
            for (container, peak) in used.anonymous {
                let most = self.anonymous.entry(container).or_default();
                *most = peak.max(*most);
            }
        }
        for (metered, curve) in used.curves {
            let mut curve = envelope(&curve, &Curve::new());
            // What a leak took before it was mended says nothing of what the workload needs.
            if let Some(until) = leaked_until
                && matches!(metered, Metered::Memory(_))
            {
                curve.retain(|(at, _)| *at > until + grid.step && living.is_some());
            }
            let toll = &running.past.toll;
            let was_killed =
                matches!(metered, Metered::Memory(_)) && toll.oom_kills + toll.killed_by_node > 0;
            let record = self.records.entry(metered).or_default();
            record.curve = envelope(&record.curve, &curve);
            if let Some(&(at, used_now)) = curve.last()
                && living.is_some()
                && at >= grid.end() - grid.step
                && let Some(trend) = Leak::going_on(&curve)
                // A leak comes down too, each time that it is killed.
                && (was_killed || !trend.has_come_down_before(&curve))
                && record.growth.is_none_or(|known| used_now > known.used_now)
            {
                record.growth = Some(Growth { trend, used_now });
            }
        }
    }

    /// The highest limit of this kind at which a pod died. `now` stands for one that is not known.
    fn killed_at(&self, now: Option<i64>, is_meant: impl Fn(&OwnLimitHit) -> bool) -> Option<i64> {
        let hits = self.toll.limits_hit.iter().filter(|it| is_meant(&it.limit));
        hits.filter_map(|it| it.size.or(now)).max()
    }

    fn use_of(&self, metered: &Metered) -> Option<PastUse> {
        PastUse::of(&self.records.get(metered)?.curve)
    }

    pub(super) fn growth_of(&self, metered: &Metered) -> Option<Growth> {
        self.records.get(metered)?.growth
    }
}

impl Running {
    /// The container whose sizes are raised for the sake of the pod's volumes.
    pub(super) fn main_container(&self) -> Option<&Container> {
        let is_ours = |it: &&Container| {
            it.role == Role::Regular
                && self
                    .template
                    .as_ref()
                    .is_none_or(|template| template.has_container(&it.name))
        };
        let ours = self.spec.containers.iter().filter(is_ours);
        ours.rev().max_by_key(|it| {
            [it.limits.storage, it.requests.storage].map(|size| size.map(Quantity::value))
        })
    }

    pub(super) fn use_of(&self, container: &Container, resource: Resource) -> Option<PastUse> {
        match resource {
            Resource::Memory => self.memory_of(container),
            _ => self.storage_of(container),
        }
    }

    fn memory_of(&self, container: &Container) -> Option<PastUse> {
        let past = &self.past;
        let mut used = past.use_of(&Metered::Memory(container.name.clone()))?;
        // A tmpfs is not anonymous memory, and cannot be reclaimed either.
        if !self.spec.volumes.iter().any(|volume| volume.in_memory) {
            used.unreclaimable = past.anonymous.get(&container.name).copied();
        }
        let is_its_limit = |limit: &OwnLimitHit| match limit {
            OwnLimitHit::Memory {
                container: name, ..
            } => name.as_ref() == Some(&container.name),
            OwnLimitHit::Storage(_) => false,
        };
        used.killed_at = past.killed_at(container.limits.memory.map(Quantity::value), is_its_limit);
        Some(used)
    }

    /// Its logs and its writable layer. The pod's volumes belong to no container.
    fn storage_of(&self, container: &Container) -> Option<PastUse> {
        let mut used = self
            .past
            .use_of(&Metered::ContainerStorage(container.name.clone()))?;
        // An eviction's message names the size that was passed, and so whose limit it was.
        let limit = container.limits.storage.map(Quantity::value);
        let mut hits = self.past.toll.limits_hit.iter();
        if hits.any(|hit| hit.limit == STORAGE_LIMIT && hit.size == limit) {
            used.killed_at = limit;
        }
        Some(used)
    }

    /// All that a pod keeps on disk, which the kubelet holds to the sums of its containers' sizes.
    pub(super) fn storage_of_pod(&self) -> Option<PastUse> {
        let past = &self.past;
        let mut sums: BTreeMap<i64, i64> = BTreeMap::new();
        for (metered, record) in &past.records {
            let is_part = match metered {
                Metered::ContainerStorage(_) => true,
                Metered::EmptyDir(name) => {
                    let mut volumes = self.spec.volumes.iter();
                    volumes.any(|it| it.name == *name && !it.in_memory)
                }
                Metered::Memory(_) | Metered::PodStorage => false,
            };
            if is_part {
                for (at, used) in &record.curve {
                    let sum = sums.entry(*at).or_default();
                    *sum = sum.saturating_add(*used);
                }
            }
        }
        let mut whole: Curve = sums.into_iter().collect();
        if let Some(total) = past.records.get(&Metered::PodStorage) {
            whole = envelope(&whole, &total.curve);
        }
        let mut used = PastUse::of(&whole)?;
        let limit = self.spec.storage_limit().map(Quantity::value);
        used.killed_at = past.killed_at(limit, |it| *it == STORAGE_LIMIT);
        Some(used)
    }

    /// Whether Prometheus has all that its pods keep on disk, and not only their logs.
    pub(super) fn has_whole_storage(&self) -> bool {
        self.past.records.contains_key(&Metered::PodStorage)
    }

    pub(super) fn use_of_volume(&self, name: &str, limit: Option<i64>) -> Option<PastUse> {
        let mut used = self.past.use_of(&Metered::EmptyDir(name.to_owned()))?;
        let setting = OwnLimitHit::Storage(StorageSetting::EmptyDir(name.to_owned()));
        used.killed_at = self.past.killed_at(limit, |it| *it == setting);
        Some(used)
    }

    /// The leak in this container, if it has one.
    pub(super) fn leak_in(&self, container: &Container) -> Option<Growth> {
        let growth = self
            .past
            .growth_of(&Metered::Memory(container.name.clone()))?;
        let used = self.memory_of(container)?;
        let is_cache = used.unreclaimable.is_some_and(|it| it < used.peak / 2);
        let limit = container.limits.memory.map(Quantity::value);
        let seconds_left = limit.map_or(i64::MAX, |limit| growth.seconds_until(limit));
        let trend = growth.trend;
        let is_leak = match (trend.is_certain(), trend.is_large()) {
            (true, true) => true,
            // A slow drift matters only if it has a limit in reach.
            (true, false) => seconds_left < HORIZON.min(trend.seconds * 2),
            // A shorter climb may be the day's load. It counts only if the limit is very near.
            (false, true) => seconds_left < trend.seconds / 2 || self.past.toll.leak.is_some(),
            (false, false) => false,
        };
        (is_leak && !is_cache && !self.workload.is_batch()).then_some(growth)
    }

    /// Whether each container that lasts has enough figures of its memory to go by.
    pub(super) fn has_memory_history(&self) -> bool {
        let mut lasting = self
            .spec
            .containers
            .iter()
            .filter(|it| it.role != Role::Init);
        lasting.all(|it| {
            self.memory_of(it)
                .is_some_and(|past| past.is_enough_to_size())
        })
    }

    /// The most memory that a pod is known to need. `None` if a container has no figure.
    pub(super) fn memory_need(&self) -> Option<i64> {
        let mut total = 0_i64;
        for container in self
            .spec
            .containers
            .iter()
            .filter(|it| it.role != Role::Init)
        {
            total = total.saturating_add(self.memory_of(container)?.need());
        }
        Some(total)
    }
}
