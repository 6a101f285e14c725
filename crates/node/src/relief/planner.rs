//! Chooses the smallest step that keeps a node from evicting.

use std::collections::BTreeMap;
use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::Allowance;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::relief::{MoveRole, taint_until};
use evictcast_formats::page_cause::{GrowingWorkload, PageCause, Source, Victim};
use evictcast_signals::{PodRules, Resource, StopCause};
use jiff::Timestamp;

use super::NodePod;
use super::obstacle::Obstacle;
use super::plan::{LeftAlone, Move, Prospect, ReliefPlan};
use super::scheduler::{ClusterState, Scheduler};
use super::shortage::{HORIZON, NodeShortage};
use crate::pods::order::{Candidate, Order};

/// With less time left than this, the kubelet may well evict first. A pod that stops this fast is
/// still worth moving, since the kubelet takes its victims one by one.
const ALWAYS_SOON_ENOUGH: Duration = Duration::from_mins(1);

/// All that a plan rests on, besides the shortage.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub node: &'a str,
    pub now: Timestamp,
    pub rules: PodRules,
    /// Those that have not finished.
    pub pods: &'a [NodePod],
    pub cluster: &'a ClusterState,
    /// The pods that the API server has refused to evict, with its words.
    pub refused: &'a BTreeMap<PodId, String>,
}

/// The plan for the most urgent shortage that a move would help, or else for the most urgent of
/// all. It is `None` if the node is short of nothing.
pub fn plan(situation: Situation, shortages: &[NodeShortage]) -> Option<ReliefPlan> {
    let plans = shortages
        .iter()
        .map(|shortage| Planner::new(situation, shortage).plan());
    plans.min_by_key(|plan| (plan.moves.is_empty(), plan.needs_nothing()))
}

struct Planner<'a> {
    situation: Situation<'a>,
    shortage: &'a NodeShortage,
    order: Order,
    scheduler: Scheduler<'a>,
    /// By namespace and name, the disruptions that the moves so far take of each budget.
    disruptions: BTreeMap<(&'a str, &'a str), i64>,
    victims: Vec<usize>,
    moves: Vec<Move>,
    /// The pods that the plan wanted to move and could not.
    blocked: Vec<LeftAlone>,
    /// What the moves free, with the pods that are stopping already.
    freed: i64,
}

impl<'a> Planner<'a> {
    fn new(situation: Situation<'a>, shortage: &'a NodeShortage) -> Self {
        let mut planner = Self {
            situation,
            shortage,
            order: Order {
                rules: situation.rules,
                signal: shortage.signal,
                shortfall: shortage.shortfall,
            },
            scheduler: Scheduler::new(situation.cluster, situation.node),
            disruptions: BTreeMap::new(),
            victims: Vec::new(),
            moves: Vec::new(),
            blocked: Vec::new(),
            freed: 0,
        };
        for pod in situation.pods {
            if pod.is_stopping(situation.now) {
                planner.freed = planner.freed.saturating_add(planner.charge(pod));
            }
        }
        planner
    }

    fn plan(mut self) -> ReliefPlan {
        let prospect = match &self.shortage.cause {
            Some(cause) => match &cause.source {
                Source::Workload(culprit) => self.stop_growth(cause, culprit),
                Source::OutsidePods { .. } => Prospect::OutsidePods,
                Source::Unknown => self.spare_first_victims(),
            },
            None => self.spare_first_victims(),
        };
        let pods = self.situation.pods;
        let victim = |&index: &usize| Victim {
            pod: pods[index].listed.id(),
            budget: pods[index].allowance.cover(),
        };
        ReliefPlan {
            node: self.situation.node.to_owned(),
            shortage: self.shortage.clone(),
            victims: self.victims.iter().map(victim).collect(),
            left_alone: self.left_alone(),
            moves: self.moves,
            prospect,
        }
    }

    fn stop_growth(&mut self, cause: &PageCause, culprit: &GrowingWorkload) -> Prospect {
        let Situation { pods, now, .. } = self.situation;
        let position = pods.iter().position(|pod| pod.listed.id() == culprit.pod);
        let Some(grower) = position else {
            return Prospect::CulpritGone;
        };
        if pods[grower].is_stopping(now) {
            return Prospect::AlreadyUnderWay;
        }
        if self.meets_own_limit(cause, culprit) {
            return Prospect::MeetsOwnLimit;
        }
        self.victims = self.order.victims_of_growth(&self.candidates(), grower);
        let workload = culprit.workload();
        let is_sibling =
            |index: &usize| pods[*index].listed.workload().or_its_cron_job() == workload;
        let mut siblings: Vec<_> = (0..pods.len()).filter(is_sibling).collect();
        siblings.retain(|index| *index != grower);
        let first_sibling = self.victims.iter().position(is_sibling);
        self.victims.truncate(first_sibling.unwrap_or(usize::MAX));

        let is_stopped = self.try_move(grower, MoveRole::Culprit);
        if self.blocked.iter().any(|pod| pod.obstacle.is_daemon()) {
            return Prospect::DaemonGrows;
        }
        if is_stopped {
            self.move_growing_siblings(cause, culprit, siblings);
            // The kubelet would still evict if the culprit held less than is lacking.
            for victim in self.victims.clone() {
                if self.spare() < 0 {
                    self.try_move(victim, MoveRole::Victim);
                }
            }
            return if self.spare() < 0 {
                Prospect::FallsShort
            } else {
                Prospect::Relieves
            };
        }

        for victim in self.victims.clone() {
            if !self.lasts(HORIZON) {
                self.try_move(victim, MoveRole::Victim);
            }
        }
        self.prospect_while_growing()
    }

    /// Only the growth of the workload's other pods together is known, so each is taken to have had
    /// an equal share of it.
    fn move_growing_siblings(
        &mut self,
        cause: &PageCause,
        culprit: &GrowingWorkload,
        mut siblings: Vec<usize>,
    ) {
        let pods = self.situation.pods;
        let growth = culprit.growth.saturating_sub(culprit.pod_growth);
        let mut rate = growth as f64 / cause.seconds.max(1) as f64;
        let share = rate / siblings.len() as f64;
        siblings.sort_by_key(|&index| std::cmp::Reverse(self.charge(&pods[index])));
        for sibling in siblings {
            let is_enough = self.spare().max(0) as f64 >= rate * HORIZON.as_secs_f64();
            if !is_enough && self.try_move(sibling, MoveRole::Culprit) {
                rate -= share;
            }
        }
    }

    /// With no culprit, nothing says that the fall will go on. So only those pods are moved that
    /// the kubelet would kill to get back above its threshold.
    fn spare_first_victims(&mut self) -> Prospect {
        let Some(shortfall) = self.shortage.shortfall else {
            return Prospect::Blocked;
        };
        let mut rows = self.order.rows(&self.candidates());
        rows.retain(|row| row.place.is_some());
        let held = rows.iter().filter_map(|row| row.ranked.usage);
        let held = held.fold(0, i64::saturating_add);
        let fall = self.shortage.cause.as_ref().map_or(0, |cause| cause.fall);
        if held < shortfall.amount.max(fall / 2) {
            return Prospect::PodsHoldTooLittle(held);
        }
        rows.retain(|row| row.must_go);
        self.victims = rows.iter().map(|row| row.ranked.index).collect();
        if self.freed >= shortfall.amount {
            return Prospect::AlreadyUnderWay;
        }
        for victim in self.victims.clone() {
            if self.freed < shortfall.amount {
                self.try_move(victim, MoveRole::Victim);
            }
        }
        self.prospect_while_growing()
    }

    fn prospect_while_growing(&self) -> Prospect {
        if self.moves.is_empty() {
            return if self.freed > 0 && self.lasts(HORIZON) {
                Prospect::AlreadyUnderWay
            } else {
                Prospect::Blocked
            };
        }
        if self.spare() < 0 {
            return Prospect::FallsShort;
        }
        match self.shortage.time_to_use(self.spare()) {
            Some(time) => Prospect::BuysTime(time),
            None => Prospect::Relieves,
        }
    }

    /// Whether the culprit's pods cannot take their share of the headroom within their limits.
    fn meets_own_limit(&self, cause: &PageCause, culprit: &GrowingWorkload) -> bool {
        if self.shortage.signal.resource() != Resource::Memory || self.shortage.is_crossed() {
            return false;
        }
        let workload = culprit.workload();
        let mut room = 0_i64;
        for pod in self.situation.pods {
            if pod.listed.workload().or_its_cron_job() == workload {
                let Some(limit) = pod.listed.pod.total_limit(Resource::Memory) else {
                    return false;
                };
                room = room.saturating_add(limit.saturating_sub(self.charge(pod)));
            }
        }
        let share = (culprit.growth as f64 / cause.fall.max(1) as f64).min(1.0);
        (room as f64) < share * self.shortage.headroom as f64
    }

    /// Returns whether the pod is now among the moves.
    fn try_move(&mut self, index: usize, role: MoveRole) -> bool {
        let pod = &self.situation.pods[index];
        // What such a pod holds is counted as freed already.
        if pod.is_stopping(self.situation.now) {
            return false;
        }
        match self.check(pod, role) {
            Ok(planned) => {
                self.freed = self.freed.saturating_add(planned.frees);
                self.moves.push(planned);
                true
            }
            Err(obstacle) => {
                self.blocked.push(LeftAlone {
                    pod: pod.listed.id(),
                    role: Some(role),
                    obstacle,
                });
                false
            }
        }
    }

    /// If nothing is in the way, this takes the pod's share of its budget and its place elsewhere.
    fn check(&mut self, pod: &'a NodePod, role: MoveRole) -> Result<Move, Obstacle> {
        let Situation {
            now,
            rules,
            refused,
            ..
        } = self.situation;
        if let Some(obstacle) = Obstacle::of_pod(pod, now) {
            return Err(obstacle);
        }
        if let Some(words) = refused.get(&pod.listed.id()) {
            return Err(Obstacle::Refused(words.clone()));
        }
        if pod.usage.is_none() {
            return Err(Obstacle::NoFigures);
        }
        let budget = self.budget_to_take_from(pod)?;
        let stop = rules.stop_plan(&pod.listed.pod, StopCause::Ordinary, Duration::ZERO);
        if stop.sigkill > self.shortage.time_left.expected.max(ALWAYS_SOON_ENOUGH) {
            return Err(Obstacle::TooSlow {
                takes: stop.sigkill,
            });
        }
        let nodes_with_room = self.place(pod)?;
        if let Some(budget) = budget {
            *self.disruptions.entry(budget).or_default() += 1;
        }
        let controller = pod.scheduling.controller.clone().unwrap_or_default();
        Ok(Move {
            pod: pod.listed.id(),
            uid: pod.scheduling.uid.clone(),
            workload: pod.listed.workload(),
            controller: controller.uid,
            role,
            frees: self.charge(pod),
            stops_within: stop.sigkill,
            budget: pod.allowance.cover(),
            nodes_with_room,
            may_return: pod.scheduling.rules.tolerates(&taint_until(now)),
        })
    }

    /// A budget that could not be read is no obstacle, since the Eviction API checks it anyway.
    fn budget_to_take_from(
        &self,
        pod: &'a NodePod,
    ) -> Result<Option<(&'a str, &'a str)>, Obstacle> {
        match &pod.allowance {
            Allowance::Counted { budget, left } => {
                let key = (pod.listed.namespace.as_str(), budget.as_str());
                if self.disruptions.get(&key).unwrap_or(&0) < left {
                    Ok(Some(key))
                } else {
                    Err(Obstacle::BudgetSpent(budget.clone()))
                }
            }
            Allowance::SeveralBudgets => Err(Obstacle::SeveralBudgets),
            Allowance::NoBudget | Allowance::Uncounted | Allowance::Unknown => Ok(None),
        }
    }

    fn place(&mut self, pod: &'a NodePod) -> Result<usize, Obstacle> {
        if pod.scheduling.rules.has_resource_claims {
            let why = Unknown::because("it claims devices, and we do not read where those are");
            return Err(Obstacle::RoomUnknown(why));
        }
        match &pod.volume_nodes {
            Ok(volume_nodes) => {
                let placed = self.scheduler.place(&pod.scheduling, volume_nodes);
                placed.map_err(Obstacle::NoRoom)
            }
            Err(why) => Err(Obstacle::RoomUnknown(why.clone())),
        }
    }

    fn left_alone(&self) -> Vec<LeftAlone> {
        let mut all = self.blocked.clone();
        for pod in self.situation.pods {
            let id = pod.listed.id();
            let is_moved = self.moves.iter().any(|planned| planned.pod == id);
            if !is_moved && self.blocked.iter().all(|blocked| blocked.pod != id) {
                let obstacle = Obstacle::of_pod(pod, self.situation.now);
                all.push(LeftAlone {
                    pod: id,
                    role: None,
                    obstacle: obstacle.unwrap_or(Obstacle::NotNeeded),
                });
            }
        }
        all
    }

    fn candidates(&self) -> Vec<Candidate<'a>> {
        let candidate = |pod: &'a NodePod| Candidate {
            pod: &pod.listed.pod,
            usage: pod.usage.as_ref(),
        };
        self.situation.pods.iter().map(candidate).collect()
    }

    fn charge(&self, pod: &NodePod) -> i64 {
        let Order { rules, signal, .. } = self.order;
        let usage = pod.usage.as_ref();
        usage.map_or(0, |usage| rules.charge(signal, &pod.listed.pod, usage))
    }

    fn spare(&self) -> i64 {
        self.shortage.spare_after(self.freed)
    }

    /// Whether something has been freed, and what is spare then outlasts this much of the fall.
    fn lasts(&self, time: Duration) -> bool {
        let left = self.shortage.time_to_use(self.spare());
        self.freed > 0 && left.is_none_or(|left| left >= time)
    }
}
