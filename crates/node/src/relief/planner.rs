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
use super::plan::{LeftAlone, Move, Prospect, ReliefPlan, remaining_share};
use super::scheduler::{ClusterState, Scheduler};
use super::shortage::{HORIZON, NodeShortage};
use crate::pods::order::{Candidate, Order};

/// With less time left than this, the kubelet may well evict first. A pod that stops this fast is
/// still worth moving, since the kubelet takes its victims one by one.
const ALWAYS_SOON_ENOUGH: Duration = Duration::from_mins(1);

/// A move takes about this long, so a victim that gains less is moved only after the others.
const WORTHWHILE_GAIN: Duration = Duration::from_mins(1);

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
    let mut plans: Vec<_> = plans.collect();
    plans.sort_by_key(|plan| (plan.moves.is_empty(), plan.needs_nothing()));
    let mut plans = plans.into_iter();
    let mut chosen = plans.next()?;
    let pressing = plans.filter(|plan| !plan.needs_nothing());
    chosen.other_shortages = pressing.map(|plan| plan.shortage).collect();
    Some(chosen)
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
    /// The share of the fall that those pods have.
    stopped_share: f64,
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
            stopped_share: 0.0,
        };
        for pod in situation.pods {
            if planner.goes_in_time(pod) {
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
            other_shortages: Vec::new(),
        }
    }

    fn stop_growth(&mut self, cause: &PageCause, culprit: &GrowingWorkload) -> Prospect {
        let pods = self.situation.pods;
        let Some(grower) = pods.iter().position(|pod| pod.listed.id() == culprit.pod) else {
            return Prospect::CulpritGone;
        };
        let share_of = |growth: i64| (growth as f64 / cause.fall.max(1) as f64).clamp(0.0, 1.0);
        let own_share = share_of(culprit.pod_growth);
        if self.meets_own_limit(&pods[grower], culprit.pod_growth, own_share) {
            return Prospect::MeetsOwnLimit;
        }
        let workload = culprit.workload();
        let is_sibling = |index: &usize| {
            *index != grower && pods[*index].listed.workload().or_its_cron_job() == workload
        };
        self.victims = self.order.victims_of_growth(&self.candidates(), grower);
        let first_sibling = self.victims.iter().position(is_sibling);
        self.victims.truncate(first_sibling.unwrap_or(usize::MAX));

        let is_stopped = self.try_move(grower, MoveRole::Culprit, own_share);
        if self.blocked.iter().any(|pod| pod.obstacle.is_daemon()) {
            return Prospect::DaemonGrows;
        }
        // Only the growth of the workload's other pods together is known, so each is taken to have
        // had an equal part of it.
        let mut siblings: Vec<_> = (0..pods.len()).filter(is_sibling).collect();
        let siblings_share = share_of(culprit.growth.saturating_sub(culprit.pod_growth));
        let each_share = siblings_share / siblings.len() as f64;
        siblings.sort_by_key(|&index| std::cmp::Reverse(self.charge(&pods[index])));
        let mut is_any_blocked = !is_stopped;
        for sibling in siblings {
            if remaining_share(1.0 - siblings_share) > 0.0 && !self.lasts(HORIZON) {
                is_any_blocked |= !self.try_move(sibling, MoveRole::Culprit, each_share);
            }
        }

        // Once the workload has gone, the rest of the fall has a cause of its own, which a later
        // plan will find. Victims are then moved only to get back above the threshold.
        let wanted = if is_any_blocked {
            HORIZON
        } else {
            Duration::ZERO
        };
        self.move_victims(|planner| planner.lasts(wanted));
        self.prospect()
    }

    /// They go in the kubelet's order, except that those which gain next to nothing go last.
    fn move_victims(&mut self, is_enough: impl Fn(&Self) -> bool) {
        let mut victims = self.victims.clone();
        victims.sort_by_key(|&index| {
            let frees = self.charge(&self.situation.pods[index]);
            let gain = self.shortage.time_to_use(frees, 1.0);
            gain.is_some_and(|gain| gain < WORTHWHILE_GAIN)
        });
        for victim in victims {
            if !is_enough(self) {
                self.try_move(victim, MoveRole::Victim, 0.0);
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
        self.move_victims(|planner| planner.freed >= shortfall.amount);
        self.prospect()
    }

    fn prospect(&self) -> Prospect {
        let is_enough = self.lasts(HORIZON);
        if self.moves.is_empty() {
            return if is_enough {
                Prospect::AlreadyUnderWay
            } else {
                Prospect::Blocked
            };
        }
        if self.spare() < 0 {
            return Prospect::FallsShort;
        }
        match self.time_left_after() {
            Some(time) if !is_enough || self.stopped_share == 0.0 => Prospect::BuysTime(time),
            _ => Prospect::Relieves,
        }
    }

    /// Whether the kernel will kill the pod before it has taken its share of the headroom, and the
    /// rest of the fall is then no danger.
    fn meets_own_limit(&self, pod: &NodePod, growth: i64, share: f64) -> bool {
        let shortage = self.shortage;
        if shortage.signal.resource() != Resource::Memory || shortage.is_crossed() {
            return false;
        }
        let rest = shortage.time_to_use(shortage.headroom, remaining_share(share));
        let room = pod.room_under_own_limit(growth);
        room.is_some_and(|room| (room as f64) < share * shortage.headroom as f64)
            && rest.is_none_or(|time| time >= HORIZON)
    }

    /// Whether the pod is being deleted, and must be gone before the kubelet would evict.
    fn goes_in_time(&self, pod: &NodePod) -> bool {
        let now = self.situation.now;
        pod.is_stopping(now) && pod.listed.deadline <= now.checked_add(self.time_to_stop()).ok()
    }

    fn time_to_stop(&self) -> Duration {
        self.shortage.time_left.expected.max(ALWAYS_SOON_ENOUGH)
    }

    /// Returns whether the pod will go. `share` is its part of the fall.
    fn try_move(&mut self, index: usize, role: MoveRole, share: f64) -> bool {
        let pod = &self.situation.pods[index];
        // What such a pod holds is counted as freed already.
        if self.goes_in_time(pod) {
            self.stopped_share += share;
            return true;
        }
        match self.check(pod, role, share) {
            Ok(planned) => {
                self.freed = self.freed.saturating_add(planned.frees);
                self.stopped_share += share;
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
    fn check(
        &mut self,
        pod: &'a NodePod,
        role: MoveRole,
        share_of_fall: f64,
    ) -> Result<Move, Obstacle> {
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
        if stop.sigkill > self.time_to_stop() {
            return Err(Obstacle::TooSlow {
                takes: stop.sigkill,
            });
        }
        let may_return = pod.scheduling.rules.tolerates(&taint_until(now));
        if may_return && role == MoveRole::Victim {
            return Err(Obstacle::MayReturn);
        }
        if let Some(earlier) = self.situation.cluster.awaited_by(&pod.scheduling) {
            return Err(Obstacle::WaitsFor(earlier.clone()));
        }
        let nodes_with_room = self.place(pod, role)?;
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
            may_return,
            share_of_fall,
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

    fn place(&mut self, pod: &'a NodePod, role: MoveRole) -> Result<usize, Obstacle> {
        if pod.scheduling.rules.has_resource_claims {
            let why = Unknown::because("it claims devices, and we do not read where those are");
            return Err(Obstacle::RoomUnknown(why));
        }
        // A culprit starts afresh, and any other pod will soon use what it does now.
        let usage = pod.usage.as_ref().filter(|_| role == MoveRole::Victim);
        let least_memory = usage.map_or(0, |usage| usage.memory);
        match &pod.volume_nodes {
            Ok(volume_nodes) => {
                let placed = self
                    .scheduler
                    .place(&pod.scheduling, volume_nodes, least_memory);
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

    /// How long the node lasts after the moves so far. `None` if nothing falls then.
    fn time_left_after(&self) -> Option<Duration> {
        let share = remaining_share(self.stopped_share);
        self.shortage.time_to_use(self.spare(), share)
    }

    /// Whether something is freed, and the node is then above its threshold for this long.
    fn lasts(&self, time: Duration) -> bool {
        let left = self.time_left_after();
        self.freed > 0 && self.spare() >= 0 && left.is_none_or(|left| left >= time)
    }
}
