//! What keeps unattended relief from doing harm: caps, and the signs that moving only spreads the
//! trouble.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::kube::relief::MoveRole;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::NodePod;
use super::plan::{Move, ReliefPlan};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// The kubelet's figures, and the agent's culprit, take this long to show that a pod has gone.
const SETTLING: SignedDuration = SignedDuration::from_secs(30);
/// One node with many small victims must not use up the cluster's cap.
pub const NODE_MOVES_PER_HOUR: usize = 4;
/// The ledger is kept in an annotation, and an object's annotations may hold 256Ki.
const MOST_ENTRIES: usize = 250;

#[derive(Clone, Copy, Debug)]
pub struct Caps {
    pub moves_per_hour: usize,
    pub workload_moves_per_hour: usize,
    /// A workload that has been moved as the culprit this often in a day is moved no more.
    pub culprit_moves_per_day: usize,
    /// Nothing is moved while this many nodes are short. `None` goes by the size of the cluster.
    pub short_nodes: Option<usize>,
}

impl Caps {
    pub const DEFAULT: Self = Self {
        moves_per_hour: 10,
        workload_moves_per_hour: 2,
        culprit_moves_per_day: 3,
        short_nodes: None,
    };

    /// By default it is the count of the alert `EvictionWave`.
    pub fn is_wave(&self, short_nodes: usize, all_nodes: usize) -> bool {
        short_nodes >= self.short_nodes.unwrap_or(all_nodes.div_ceil(100).max(3))
    }
}

/// Why a move that is due is not made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Brake {
    /// The last pod that was moved off this node is still stopping, or has only just gone.
    OneAtATime,
    NodeCap,
    ClusterCap,
    WorkloadCap(Workload),
    KeepsReturning(Workload),
}

/// One move. A later release may read this from the Lease, so its form must stay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerEntry {
    pub time: Timestamp,
    pub node: String,
    pub pod: PodId,
    pub uid: String,
    pub kind: String,
    pub owner: String,
    pub role: MoveRole,
    /// An entry is written before its move, and counts against the caps even if that went
    /// unanswered.
    pub is_confirmed: bool,
}

impl LedgerEntry {
    pub fn workload(&self) -> Workload {
        Workload {
            namespace: self.pod.namespace.clone(),
            kind: self.kind.clone(),
            name: self.owner.clone(),
        }
    }
}

/// The moves of the last day, the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger(Vec<LedgerEntry>);

impl Ledger {
    pub fn add(&mut self, node: &str, planned: &Move, now: Timestamp) {
        self.0.retain(|entry| now.duration_since(entry.time) < DAY);
        // A move that is tried again, as after a controller was killed, is still one move.
        self.remove(planned);
        if self.0.len() >= MOST_ENTRIES {
            self.0.remove(0);
        }
        self.0.push(LedgerEntry {
            time: now,
            node: node.to_owned(),
            pod: planned.pod.clone(),
            uid: planned.uid.clone(),
            kind: planned.workload.kind.clone(),
            owner: planned.workload.name.clone(),
            role: planned.role,
            is_confirmed: false,
        });
    }

    pub fn confirm(&mut self, planned: &Move) {
        for entry in &mut self.0 {
            entry.is_confirmed |= entry.uid == planned.uid;
        }
    }

    pub fn remove(&mut self, planned: &Move) {
        self.0.retain(|entry| entry.uid != planned.uid);
    }

    pub fn has(&self, planned: &Move) -> bool {
        self.0.iter().any(|entry| entry.uid == planned.uid)
    }

    pub fn of_last_day(&self, now: Timestamp) -> impl Iterator<Item = &LedgerEntry> {
        self.within(DAY, now)
    }

    fn within(&self, span: SignedDuration, now: Timestamp) -> impl Iterator<Item = &LedgerEntry> {
        let entries = self.0.iter();
        entries.filter(move |entry| now.duration_since(entry.time) < span)
    }

    /// The workloads that have been moved as the culprit too often in the last day.
    pub fn returning(&self, caps: &Caps, now: Timestamp) -> BTreeSet<Workload> {
        let mut counts: BTreeMap<Workload, usize> = BTreeMap::new();
        for entry in self.of_last_day(now) {
            if entry.role == MoveRole::Culprit {
                *counts.entry(entry.workload()).or_default() += 1;
            }
        }
        counts.retain(|_, count| *count >= caps.culprit_moves_per_day);
        counts.into_keys().collect()
    }

    pub fn is_at_cluster_cap(&self, caps: &Caps, now: Timestamp) -> bool {
        self.within(HOUR, now).count() >= caps.moves_per_hour
    }

    /// The move to make now, or what holds it back. It is `None` if the plan has no move.
    ///
    /// If the culprit is held back, so is the whole plan. Others would only make room for its
    /// growth.
    pub fn next_move<'p>(
        &self,
        caps: &Caps,
        plan: &'p ReliefPlan,
        pods: &[NodePod],
        now: Timestamp,
    ) -> Option<Result<&'p Move, Brake>> {
        if self.is_moving_off(&plan.node, pods, now) {
            return Some(Err(Brake::OneAtATime));
        }
        let mut first_brake = None;
        for planned in &plan.moves {
            let Some(brake) = self.cap_on(caps, &plan.node, planned, now) else {
                return Some(Ok(planned));
            };
            first_brake.get_or_insert(brake);
            if planned.role == MoveRole::Culprit {
                break;
            }
        }
        first_brake.map(Err)
    }

    fn is_moving_off(&self, node: &str, pods: &[NodePod], now: Timestamp) -> bool {
        let mut of_node = self.0.iter().filter(|entry| entry.node == node);
        of_node.any(|entry| {
            let pod = pods.iter().find(|pod| pod.scheduling.uid == entry.uid);
            pod.is_some_and(|pod| pod.is_stopping(now)) || now.duration_since(entry.time) < SETTLING
        })
    }

    fn cap_on(&self, caps: &Caps, node: &str, planned: &Move, now: Timestamp) -> Option<Brake> {
        let mut others = self.clone();
        others.remove(planned);
        let workload = &planned.workload;
        let last_hour = others.within(HOUR, now);
        let of_workload = last_hour.filter(|it| it.workload() == *workload);
        let of_node = others.within(HOUR, now).filter(|it| it.node == node);
        if planned.role == MoveRole::Culprit && others.returning(caps, now).contains(workload) {
            Some(Brake::KeepsReturning(workload.clone()))
        } else if others.is_at_cluster_cap(caps, now) {
            Some(Brake::ClusterCap)
        } else if of_node.count() >= NODE_MOVES_PER_HOUR {
            Some(Brake::NodeCap)
        } else if of_workload.count() >= caps.workload_moves_per_hour {
            Some(Brake::WorkloadCap(workload.clone()))
        } else {
            None
        }
    }
}
