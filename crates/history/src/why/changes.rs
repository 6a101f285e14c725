//! Turns all the deaths into one change for each workload or node that could have prevented some.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evictcast_formats::kube::identity::Workload;
use evictcast_formats::storage::death::Curve;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::advice::Remedy;
use evictcast_node::advice::workload::{Cure, Loss, Outcome, PresentSpec, advise};
use evictcast_node::deaths::leak::Leak;
use evictcast_node::deaths::{LOOK_BACK, highest};
use evictcast_signals::{Quantity, Resource};
use jiff::Timestamp;

use super::case::{Case, CaseGap, fill};
use super::concern::{Concern, Role, WorkloadConcern, can_leak, leak_in_last_hour};
use super::facts::Facts;
use super::incidents::Incident;
use super::look_into::MOST_STRETCHES;
use super::sources::Sources;
use crate::coverage::{Coverage, Part};
use crate::prometheus::Prometheus;
use crate::prometheus::parallel::{USUAL_THREADS, for_each_node};
use crate::prometheus::workloads::{InCluster, NewestSpec};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Addressee {
    Workload(Workload),
    /// `None` if no source names the node.
    Node(Option<String>),
}

/// What one workload or node should change.
pub(super) struct Change {
    pub cluster: Option<String>,
    pub addressee: Addressee,
    /// One for each resource.
    pub remedies: Vec<Remedy>,
    /// Where the deaths that it answers are among the cases. The newest comes first.
    pub deaths: Vec<usize>,
}

/// A change that has been made since some deaths, and that answers them.
#[derive(Clone, Debug)]
pub struct Stop {
    pub workload: Workload,
    pub cure: Cure,
    pub since: Option<Timestamp>,
}

pub(super) struct Stopped {
    pub cluster: Option<String>,
    pub stop: Stop,
    pub deaths: Vec<usize>,
}

/// The one that answers most deaths comes first.
#[derive(Default)]
pub(super) struct Changes {
    pub to_make: Vec<Change>,
    pub stopped: Vec<Stopped>,
}

/// The deaths that concern one workload's use of one resource.
struct Dossier {
    key: InCluster<Workload>,
    resource: Resource,
    /// Each with where its death is among the cases. The newest comes first.
    concerns: Vec<(usize, WorkloadConcern)>,
}

/// What Prometheus adds to the dossiers.
#[derive(Default)]
struct History {
    specs: BTreeMap<InCluster<Workload>, NewestSpec>,
    /// By the death that it leads up to.
    lives: BTreeMap<usize, Curve>,
    /// By a death that a leak led to, the use of the workload's newest pod since then.
    later_lives: BTreeMap<usize, Curve>,
}

/// Also gives each case the remedy that answers it.
pub(super) fn find(
    sources: &Sources,
    facts: &mut Facts,
    incidents: &[Incident],
    cases: &mut [Case],
    coverage: &mut Coverage,
) -> Changes {
    if let Some(cluster) = sources.cluster {
        let (dossiers, _) = sort_out(cases, facts);
        let workloads: Vec<&Workload> = dossiers.iter().map(|it| &it.key.1).collect();
        let namespaces = workloads.iter().map(|it| it.namespace.clone()).collect();
        facts.ask_for_pods(cluster, namespaces);
        facts.ask_for_cron_jobs(cluster, workloads);
    }
    // With those pods, the names of some more have an owner.
    let (dossiers, mut of_nodes) = sort_out(cases, facts);
    let followers = take_followers(incidents, &dossiers, cases, &mut of_nodes);

    let mut history = History::default();
    if let Some(prometheus) = sources.working_prometheus()
        && let Err(why) = history.fetch(prometheus, &dossiers, cases)
    {
        coverage.add_unread(Part::WorkloadHistory, why);
    }
    for case in cases.iter_mut() {
        if let Some(room) = case
            .death
            .node
            .as_ref()
            .and_then(|node| facts.rooms.get(node))
        {
            fill(&mut case.room.memory, room.memory);
            fill(&mut case.room.storage, room.storage);
        }
    }

    let clusters: BTreeSet<_> = cases.iter().filter_map(|it| it.cluster.as_ref()).collect();
    let facts = (clusters.len() <= 1).then_some(&*facts);
    let mut collector = Collector::default();
    for dossier in &dossiers {
        dossier.advise(cases, facts, &followers, &mut history, &mut collector);
    }
    for (index, remedy) in of_nodes {
        let case = &mut cases[index];
        let key = (
            case.cluster.clone(),
            Addressee::Node(case.death.node.clone()),
        );
        case.remedy = Some(collector.add(key, remedy, index).into());
    }
    collector.finish()
}

/// Also gives the deaths that concern a node, each with its remedy.
fn sort_out(cases: &[Case], facts: &Facts) -> (Vec<Dossier>, BTreeMap<usize, Remedy>) {
    let mut by_workload: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut of_nodes = BTreeMap::new();
    for (index, case) in cases.iter().enumerate() {
        match Concern::of(case, facts) {
            Some(Concern::Workload(concern)) => {
                let key = (case.cluster.clone(), concern.workload.clone());
                let concerns = by_workload.entry((key, concern.resource)).or_default();
                concerns.push((index, concern));
            }
            Some(Concern::Node(remedy)) => {
                of_nodes.insert(index, remedy);
            }
            None => {}
        }
    }
    let mut dossiers = Vec::new();
    for ((key, resource), concerns) in by_workload {
        dossiers.push(Dossier {
            key,
            resource,
            concerns,
        });
    }
    (dossiers, of_nodes)
}

/// A disk is freed slowly, so the kubelet goes on evicting after it has reached the culprit. Those
/// later deaths show no culprit of their own. This gives them by the death that shows one.
fn take_followers(
    incidents: &[Incident],
    dossiers: &[Dossier],
    cases: &[Case],
    of_nodes: &mut BTreeMap<usize, Remedy>,
) -> BTreeMap<usize, Vec<usize>> {
    let concerns = dossiers.iter().flat_map(|dossier| &dossier.concerns);
    let with_culprit: BTreeSet<usize> = concerns
        .filter(|(_, concern)| concern.role == Role::Culprit)
        .map(|(index, _)| *index)
        .collect();
    let mut followers: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for incident in incidents.iter().filter(|incident| incident.is_chain) {
        let mut leader = None;
        for index in &incident.deaths {
            if with_culprit.contains(index) {
                leader = Some(*index);
            } else if let Some(leader) = leader
                && matches!(of_nodes.get(index), Some(Remedy::FindDiskUse { .. }))
                && cases[*index].culprit().is_none()
            {
                of_nodes.remove(index);
                followers.entry(leader).or_default().push(*index);
            }
        }
    }
    followers
}

impl History {
    /// The leak that led to the death at this index, if one did.
    fn leak_before(&self, index: usize, concern: &WorkloadConcern, case: &Case) -> Option<Leak> {
        if !can_leak(&concern.workload, concern.resource) {
            return None;
        }
        let died = case.death.second()?;
        let of_life = self
            .lives
            .get(&index)
            .and_then(|life| Leak::find(life, died));
        let leak = of_life.or_else(|| leak_in_last_hour(case, &concern.pod))?;
        concern.died_of(case, leak).then_some(leak)
    }
    /// Also gives each case the room on its node.
    fn fetch(
        &mut self,
        prometheus: &Prometheus,
        dossiers: &[Dossier],
        cases: &mut [Case],
    ) -> Result<(), QueryError> {
        let dossiers = &dossiers[..dossiers.len().min(MOST_STRETCHES)];
        let indices = dossiers.iter().flat_map(|it| &it.concerns);
        let Some(first) = indices
            .filter_map(|(index, _)| cases[*index].death.second())
            .min()
        else {
            return Ok(());
        };
        let last = cases.iter().filter_map(|case| case.death.second()).max();
        let rooms = prometheus.rooms(Grid::between(first - LOOK_BACK, last.unwrap_or(first), 1))?;
        for case in cases.iter_mut() {
            let key = (
                case.cluster.clone(),
                case.death.node.clone().unwrap_or_default(),
            );
            if let Some(room) = rooms.get(&key) {
                fill(&mut case.room.memory, room.memory);
                fill(&mut case.room.storage, room.storage);
            }
        }

        let workloads = dossiers.iter().map(|it| &it.key.1).collect();
        self.specs = prometheus.newest_specs(&workloads, first - LOOK_BACK)?;

        let wanted: Vec<_> = dossiers.iter().filter_map(Dossier::newest_grower).collect();
        let life = |(index, concern): &&(usize, WorkloadConcern)| {
            let case = &cases[*index];
            let container = case.death.container.as_deref();
            let is_of_container = concern.role == Role::HitOwnLimit;
            let pod = (case.cluster.clone(), concern.pod.clone());
            match case.death.second() {
                Some(died) => prometheus.life(&pod, container.filter(|_| is_of_container), died),
                None => Ok(Curve::new()),
            }
        };
        for ((index, _), curve) in for_each_node(&wanted, USUAL_THREADS, life, |_| {}) {
            self.lives.insert(*index, curve?);
        }

        for (index, concern) in wanted {
            let case = &cases[*index];
            let key = (case.cluster.clone(), concern.workload.clone());
            if let Some((newest, died)) = self.specs.get(&key).zip(case.death.second())
                && self.leak_before(*index, concern, case).is_some()
            {
                let pod = (case.cluster.clone(), newest.id.clone());
                let mut later = prometheus.life(&pod, None, newest.last_seen)?;
                later.retain(|(at, _)| *at > died + LOOK_BACK);
                self.later_lives.insert(*index, later);
            }
        }
        Ok(())
    }
}

impl Dossier {
    /// The newest death that came of the workload's own growth in memory.
    fn newest_grower(&self) -> Option<&(usize, WorkloadConcern)> {
        let mut concerns = self.concerns.iter();
        let found = concerns.find(|(_, concern)| concern.role != Role::Victim);
        found.filter(|_| self.resource == Resource::Memory)
    }

    /// The newest spec that any source has. One that is older than a death is not the present one.
    fn present(
        &self,
        cases: &[Case],
        facts: Option<&Facts>,
        history: &History,
    ) -> Option<PresentSpec> {
        let died = cases[self.concerns[0].0].death.time;
        let is_recent = |as_of: Timestamp| died.map_or(as_of == Timestamp::MAX, |it| as_of >= it);
        let from_pods = facts.and_then(|facts| facts.workload(&self.key.1));
        let from_pods = from_pods.filter(|now| is_recent(now.as_of));
        let newest = history.specs.get(&self.key).filter(|newest| {
            let seen = Timestamp::from_second(newest.last_seen).unwrap_or_default();
            is_recent(seen) && from_pods.is_none_or(|now| now.as_of < seen)
        });
        match newest {
            Some(newest) => Some(PresentSpec {
                pod: newest.pod.clone(),
                // kube-state-metrics has neither a pod's own limits nor its volumes.
                is_template: true,
            }),
            None => from_pods.map(|now| now.spec.clone()),
        }
    }

    /// Gives the curve that shows the leak to the death that it led to.
    fn find_leak(&self, cases: &mut [Case], history: &mut History) -> Option<Leak> {
        let (index, concern) = self.newest_grower()?;
        let case = &mut cases[*index];
        let leak = history.leak_before(*index, concern, case)?;
        if let Some(life) = history.lives.remove(index)
            && leak.seconds > LOOK_BACK
        {
            case.leak_curve = Some((concern.pod.clone(), life).into());
        }
        Some(leak)
    }

    fn advise(
        &self,
        cases: &mut [Case],
        facts: Option<&Facts>,
        followers: &BTreeMap<usize, Vec<usize>>,
        history: &mut History,
        collector: &mut Collector,
    ) {
        let (cluster, workload) = &self.key;
        let leak = self.find_leak(cases, history);
        let later = self
            .newest_grower()
            .and_then(|(index, _)| history.later_lives.get(index));
        let has_leak_ended = leak
            .zip(later)
            .is_some_and(|(leak, later)| leak.is_absent_from(later));
        let mut losses = Vec::new();
        for (index, concern) in &self.concerns {
            let case = &cases[*index];
            let mut loss = Loss {
                leak,
                has_leak_ended,
                ..concern.loss(case, facts)
            };
            // A Job goes on growing after its victim has died.
            if let Some((life, died)) = history.lives.get(index).zip(case.death.second())
                && concern.role == Role::Culprit
            {
                loss.usage = loss.usage.max(highest(life, died, i64::MAX));
            }
            losses.push(loss);
        }
        let present = self.present(cases, facts, history);
        let advice = advise(workload, self.resource, &losses, present.as_ref());

        let since = history.specs.get(&self.key).and_then(|newest| newest.since);
        let since = since.and_then(|second| Timestamp::from_second(second).ok());
        let mut outcomes = Vec::new();
        for ((index, concern), outcome) in self.concerns.iter().zip(advice.outcomes) {
            for death in followers.get(index).into_iter().flatten().chain([index]) {
                outcomes.push((death, concern, outcome));
            }
        }
        for (index, concern, outcome) in outcomes {
            let case = &mut cases[*index];
            if let Outcome::Cured(cure) = outcome {
                let stop = Stop {
                    workload: workload.clone(),
                    cure,
                    // No spec dates a change of the code.
                    since: since.filter(|_| cure != Cure::LeakEnded),
                };
                case.stop = Some(stop.clone().into());
                collector.add_stopped(cluster.clone(), stop, *index);
            } else if let Some(remedy) = &advice.remedy {
                case.remedy = Some(remedy.clone().into());
                if outcome == Outcome::Answered {
                    let key = (cluster.clone(), Addressee::Workload(workload.clone()));
                    collector.add(key, remedy.clone(), *index);
                }
            }
            if concern.is_guessed && (case.stop.is_some() || case.remedy.is_some()) {
                case.gaps
                    .push(CaseGap::AddresseeGuessed(concern.pod.clone()));
            }
        }
    }
}

#[derive(Default)]
struct Collector {
    to_make: BTreeMap<InCluster<Addressee>, Change>,
    stopped: BTreeMap<(InCluster<Workload>, Cure), Stopped>,
}

impl Collector {
    /// Gives the remedy that stands. A node is given each kind of remedy once, with the figures of
    /// its newest death.
    fn add(&mut self, key: InCluster<Addressee>, remedy: Remedy, death: usize) -> Remedy {
        let (cluster, addressee) = key.clone();
        let change = self.to_make.entry(key).or_insert_with(|| Change {
            cluster,
            addressee,
            remedies: Vec::new(),
            deaths: Vec::new(),
        });
        change.deaths.push(death);
        let mut known = change.remedies.iter();
        match known.find(|known| known.brief() == remedy.brief()) {
            Some(known) => known.clone(),
            None => change.remedies.push_mut(remedy).clone(),
        }
    }

    fn add_stopped(&mut self, cluster: Option<String>, stop: Stop, death: usize) {
        let key = ((cluster.clone(), stop.workload.clone()), stop.cure);
        let stopped = self.stopped.entry(key).or_insert_with(|| Stopped {
            cluster,
            stop,
            deaths: Vec::new(),
        });
        stopped.deaths.push(death);
    }

    fn finish(self) -> Changes {
        let mut changes = Changes {
            to_make: self.to_make.into_values().collect(),
            stopped: self.stopped.into_values().collect(),
        };
        for change in &mut changes.to_make {
            change.deaths.sort_unstable();
        }
        let weight = |deaths: &[usize]| (Reverse(deaths.len()), deaths[0]);
        changes.to_make.sort_by_key(|it| weight(&it.deaths));
        changes.stopped.sort_by_key(|it| weight(&it.deaths));
        changes
    }
}

/// What was changed and when, as in "its limit was raised to 1280Mi on Tuesday, 2026-01-06".
impl fmt::Display for Stop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = Quantity::bytes;
        match self.cure {
            Cure::LimitRaised(now) => write!(out, "its limit was raised to {}", size(now))?,
            Cure::LeakEnded => out.write_str("its memory stopped growing")?,
            Cure::LimitRemoved => out.write_str("its limit was removed")?,
            Cure::LimitAdded(now) => write!(out, "it was given a limit of {}", size(now))?,
            Cure::RequestRaised(now) => write!(out, "its request was raised to {}", size(now))?,
        }
        if let Some(since) = self.since {
            since.strftime(" on %A, %F").fmt(out)?;
        }
        Ok(())
    }
}
