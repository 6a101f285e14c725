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
use super::{STEPS, Sources};
use crate::prometheus::Prometheus;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::prometheus::usage::{Metered, PodUse, WHOLE_SHARE};
use crate::prometheus::workloads::NAMES_PER_QUERY;
use crate::why::subject::{Subject, is_named_by};
use crate::why::tolls::{self, Toll};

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
    if let Some(owner) = &used.owner {
        let workload =
            inventory.find(Workload::of(pod.clone(), owner.as_ref()).or_its_cron_job())?;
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
            let record = self.records.entry(metered).or_default();
            record.curve = envelope(&record.curve, &curve);
            if let Some(&(at, used_now)) = curve.last()
                && living.is_some()
                && at >= grid.end() - grid.step
                && let Some(trend) = Leak::going_on(&curve)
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
    /// The container that is charged with the pod's volumes.
    pub(super) fn is_main(&self, container: &Container) -> bool {
        let is_ours = |it: &&Container| {
            it.role == Role::Regular
                && self
                    .template
                    .as_ref()
                    .is_none_or(|template| template.has_container(&it.name))
        };
        let ours = || self.spec.containers.iter().filter(is_ours);
        let main = ours().rev().max_by_key(|it| {
            it.limits
                .storage
                .or(it.requests.storage)
                .map(Quantity::value)
        });
        main.is_some_and(|main| main.name == container.name)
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

    /// The kubelet holds a pod's whole use to the sums of its containers' sizes. So the main
    /// container must cover whatever the others' sizes do not.
    fn storage_of(&self, container: &Container) -> Option<PastUse> {
        let past = &self.past;
        let own = past
            .records
            .get(&Metered::ContainerStorage(container.name.clone()));
        let mut curve = own.map(|it| it.curve.clone()).unwrap_or_default();
        if !self.is_main(container) {
            return PastUse::of(&curve);
        }

        let others = self
            .spec
            .containers
            .iter()
            .filter(|it| it.name != container.name && it.role != Role::Init);
        let of_others = others
            .filter_map(|it| it.limits.storage.or(it.requests.storage))
            .map(Quantity::value)
            .fold(0, i64::saturating_add);
        let mut of_volumes: BTreeMap<i64, i64> = BTreeMap::new();
        for volume in self.spec.volumes.iter().filter(|it| !it.in_memory) {
            let record = past.records.get(&Metered::EmptyDir(volume.name.clone()));
            for (at, used) in record.iter().flat_map(|it| &it.curve) {
                let sum = of_volumes.entry(*at).or_default();
                *sum = sum.saturating_add(*used);
            }
        }
        let mut whole: Curve = of_volumes.into_iter().collect();
        if let Some(total) = past.records.get(&Metered::PodStorage) {
            whole = envelope(&whole, &total.curve);
        }
        for (_, used) in &mut whole {
            *used = used.saturating_sub(of_others).max(0);
        }
        curve = envelope(&curve, &whole);

        let mut used = PastUse::of(&curve)?;
        let limit = container.limits.storage.map(Quantity::value);
        let whole_limit = limit.map(|limit| limit.saturating_add(of_others));
        let killed_at = past.killed_at(whole_limit, |it| {
            *it == OwnLimitHit::Storage(StorageSetting::EphemeralStorage)
        });
        used.killed_at = killed_at
            .map(|it| it.saturating_sub(of_others))
            .filter(|it| *it > 0);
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
        // A shorter climb may be the day's load. It counts only if as much again meets the limit.
        let is_pressing = container
            .limits
            .memory
            .is_some_and(|limit| growth.seconds_until(limit.value()) < growth.trend.seconds / 2);
        let is_leak = growth.trend.is_certain() || is_pressing || self.past.toll.leak.is_some();
        (is_leak && !is_cache && !self.workload.is_batch()).then_some(growth)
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
