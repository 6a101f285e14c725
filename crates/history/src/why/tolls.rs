//! What the deaths of a period come to for each workload that had a part in them.

use std::collections::BTreeMap;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::Workload;
use evictcast_node::advice::workload::{Cure, Part};
use evictcast_node::advice::{OwnLimitHit, Remedy};
use evictcast_node::deaths::leak::Leak;

use super::case::Case;
use super::concern::{Concern, Role, workload_of};
use super::facts::Facts;
use super::subject::Subject;
use super::{Period, Search, Sources, changes, incidents};
use crate::coverage::{self, Gap};

/// Its counts leave out the deaths that a change has answered since.
#[derive(Clone, Default)]
pub(crate) struct Toll {
    /// Its pods that the kubelet evicted because their node was short.
    pub evictions: usize,
    /// Its containers that the kernel killed because their node had no memory left.
    pub killed_by_node: usize,
    /// The pods of other workloads that were lost to its growth.
    pub neighbours_lost: usize,
    pub oom_kills: usize,
    pub storage_evictions: usize,
    pub limits_hit: Vec<LimitHit>,
    pub leak: Option<Leak>,
    /// The Unix second of the last death from a leak that has ended.
    pub leaked_until: Option<i64>,
}

impl Toll {
    pub(crate) fn add(&mut self, other: Self) {
        self.evictions += other.evictions;
        self.killed_by_node += other.killed_by_node;
        self.neighbours_lost += other.neighbours_lost;
        self.oom_kills += other.oom_kills;
        self.storage_evictions += other.storage_evictions;
        self.limits_hit.extend(other.limits_hit);
        self.leak = self.leak.or(other.leak);
        self.leaked_until = self.leaked_until.max(other.leaked_until);
    }
}

#[derive(Clone)]
pub(crate) struct LimitHit {
    pub limit: OwnLimitHit,
    /// `None` if no source says how high it was then.
    pub size: Option<i64>,
}

pub(crate) struct Tolls {
    pub by_workload: BTreeMap<Workload, Toll>,
    /// What may hide some deaths.
    pub gaps: Vec<Gap>,
}

pub(crate) fn find(
    subject: Subject,
    window: Window,
    mut sources: Sources,
) -> Result<Tolls, Failure> {
    let mut search = Search::run(subject, Period::Given(window), &mut sources)?;
    search.look_into(&sources);
    let Search {
        mut cases,
        mut facts,
        mut coverage,
        ..
    } = search;
    let incidents = incidents::incidents(&cases);
    changes::find(&sources, &mut facts, &incidents, &mut cases, &mut coverage);

    let mut by_workload = BTreeMap::new();
    for case in cases.iter().filter(|case| case.is_loss()) {
        add(case, &facts, &mut by_workload);
    }
    let mut gaps = coverage.gaps;
    // The nodes' Events only tell one kind of kill from another. The agents repeat their deaths in
    // Events, which a namespace's role can read. The caller says how far back its sources reach.
    gaps.retain(|gap| {
        !matches!(
            gap,
            Gap::Unread {
                part: coverage::Part::NodeEvents | coverage::Part::AgentList,
                ..
            } | Gap::MissingTimes(_)
        )
    });
    Ok(Tolls { by_workload, gaps })
}

fn add(case: &Case, facts: &Facts, tolls: &mut BTreeMap<Workload, Toll>) {
    let (victim, _) = workload_of(case, &case.death.pod, facts);
    let is_open = case.stop.is_none();
    if is_open {
        let toll = tolls.entry(victim.clone()).or_default();
        match case.death.cause {
            DeathCause::OomLimit | DeathCause::Oom => toll.oom_kills += 1,
            DeathCause::StorageLimit => toll.storage_evictions += 1,
            DeathCause::OomNode => toll.killed_by_node += 1,
            _ => toll.evictions += 1,
        }
    }

    let Some(Concern::Workload(concern)) = Concern::of(case, facts) else {
        return;
    };
    let toll = tolls.entry(concern.workload.clone()).or_default();
    if is_open && concern.role == Role::Culprit && concern.workload != victim {
        toll.neighbours_lost += 1;
    }
    if let Some(Remedy::FindLeak { leak, .. }) = case.remedy.as_deref() {
        toll.leak = Some(*leak);
    }
    if case
        .stop
        .as_ref()
        .is_some_and(|it| it.cure == Cure::LeakEnded)
    {
        toll.leaked_until = toll.leaked_until.max(case.death.second());
    } else if let Part::HitOwnLimit { limit, size } = concern.loss(case, None).part {
        toll.limits_hit.push(LimitHit { limit, size });
    }
}
