//! The controller, with the real planner and the real caps.
//!
//! The other nodes are empty copies of this one. A pod that goes there is not followed further.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::span;
use evictcast_formats::kube::budget::Allowance;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_spec::scheduled_request;
use evictcast_formats::kube::relief::{TAINT_KEY, TAINT_LIFE};
use evictcast_formats::kube::scheduling::{
    Amounts, ControllerRef, PlacementRules, SchedulingNode, SchedulingPod,
};
use evictcast_node::model::event::{Event, EventKind, EventStatus};
use evictcast_node::relief::brakes::{Brake, Caps, Ledger};
use evictcast_node::relief::plan::{Move, ReliefPlan};
use evictcast_node::relief::scheduler::ClusterState;
use evictcast_node::relief::shortage::NodeShortage;
use evictcast_node::relief::timing::Timing;
use evictcast_node::relief::{self, NodePod, Situation};
use evictcast_report::relief::words;
use evictcast_signals::{Resource, StopCause};

use super::api::time;
use super::causes::CauseTracker;
use super::pod::Pod;
use super::{Model, seconds};
use crate::scenario::file::Controller;

/// A scenario gives its node no name.
const NODE: &str = "node-1";
const DEFAULT_OTHER_NODES: u8 = 3;
/// The kubelet's default.
const MAX_PODS: i64 = 110;
/// How long a replacement on another node takes to become available.
const START_UP: i64 = 10;

#[derive(Default)]
pub(super) struct Relief {
    tracker: CauseTracker,
    ledger: Ledger,
    timing: Timing,
    /// The reasons for not moving that this page has had.
    said: BTreeSet<String>,
}

impl Model<'_> {
    pub(super) fn run_controller(&mut self) {
        let Some(mut controller) = self.relief.take() else {
            return;
        };
        controller.tracker.follow(self);
        if self
            .cluster
            .relief_taint
            .take_if(|until| *until <= self.now)
            .is_some()
        {
            self.tell_of_taint(EventStatus::Removed, "it has expired".to_owned());
        }
        if self.assessment.soonest_page().is_none() {
            controller.said.clear();
        } else if self.assessment.is_pass {
            self.relieve(&mut controller);
        }
        self.relief = Some(controller);
    }

    pub(crate) fn shortages(&self, tracker: &CauseTracker) -> Vec<NodeShortage> {
        let cause_of = |signal| tracker.causes.get(signal).cloned();
        NodeShortage::all(&self.sample, &self.assessment, cause_of)
    }

    pub(crate) fn node_pods(&self) -> Vec<NodePod> {
        let pods = self.pods.iter().zip(self.listed());
        pods.map(|(pod, listed)| self.node_pod(pod, listed))
            .collect()
    }

    pub(crate) fn plan_relief(
        &self,
        shortages: &[NodeShortage],
        pods: &[NodePod],
    ) -> Option<ReliefPlan> {
        let situation = Situation {
            node: NODE,
            now: time(self.now),
            rules: self.rules,
            pods,
            cluster: &self.other_nodes(),
            refused: &BTreeMap::new(),
        };
        relief::plan(situation, shortages)
    }

    fn relieve(&mut self, controller: &mut Relief) {
        let shortages = self.shortages(&controller.tracker);
        if shortages.is_empty() {
            return;
        }
        let now = time(self.now);
        controller.timing.note(&shortages, now);
        let pods = self.node_pods();
        let plan = self.plan_relief(&shortages, &pods);
        let Some(plan) = plan.filter(|plan| controller.timing.is_due(plan, now)) else {
            return;
        };
        let why_not = match controller
            .ledger
            .next_move(&Caps::DEFAULT, &plan, &pods, now)
        {
            Some(Ok(next)) => {
                controller.ledger.add(NODE, next, now);
                return self.move_pod(&plan, next);
            }
            Some(Err(Brake::OneAtATime)) => return,
            Some(Err(brake)) => vec![words::brake(&brake, &Caps::DEFAULT)],
            None if !plan.is_hopeless() => return,
            None => {
                let mut sentences = words::blocked(&plan);
                sentences.extend(words::prospect(&plan));
                sentences
            }
        };
        if controller.said.insert(why_not[0].clone()) {
            let event = Event::new(self.now, EventKind::Relief, "the controller moves no pod");
            let why = format!("{}\n{}", words::situation(&plan), why_not.join("\n"));
            self.events.push(event.because(why));
        }
    }

    fn move_pod(&mut self, plan: &ReliefPlan, next: &Move) {
        let position = self
            .pods
            .iter()
            .position(|pod| pod.id.to_string() == next.uid);
        let Some(index) = position else { return };
        let until = self.now + seconds(TAINT_LIFE);
        if self.cluster.relief_taint.replace(until).is_none() {
            let why = format!("it keeps new pods off for {}", span(TAINT_LIFE));
            self.tell_of_taint(EventStatus::Added, why);
        }
        let pod = &mut self.pods[index];
        pod.is_deleted = true;
        let message = "is evicted through the Eviction API, and is replaced on another node";
        let mut why = vec![words::situation(plan)];
        why.extend(words::blocked(plan));
        let event = pod.event(self.now, EventKind::Moved, message);
        self.events.push(event.because(why.join("\n")));
        let (_, ends) = self.stop_pod(index, StopCause::Ordinary);

        // Only a StatefulSet waits for the old pod to go.
        let pod = &self.pods[index];
        let created = if pod.workload.controller == Controller::Statefulset {
            ends
        } else {
            self.now
        };
        let owner = &mut self.cluster.owners[pod.replica.workload];
        owner.available_elsewhere.push(created + START_UP);
    }

    fn tell_of_taint(&mut self, status: EventStatus, why: String) {
        let event = Event::new(
            self.now,
            EventKind::Taint,
            format!("{TAINT_KEY} is {status}"),
        );
        self.events.push(Event {
            status: Some(status),
            ..event.because(why)
        });
    }

    /// How many of a workload's replicas are available, here and on other nodes.
    pub(super) fn available_replicas(&self, workload: usize) -> usize {
        let is_available = |pod: &&Pod| pod.replica.workload == workload && pod.is_available();
        let elsewhere = self.cluster.owners[workload].available_elsewhere.iter();
        self.pods.iter().filter(is_available).count()
            + elsewhere.filter(|since| **since <= self.now).count()
    }

    fn node_pod(&self, pod: &Pod, mut listed: ListedPod) -> NodePod {
        let workload = pod.workload;
        let is_leaving = pod.is_deleted || pod.is_evicted;
        listed.deadline = pod.stop.filter(|_| is_leaving).map(|stop| time(stop.ends));
        let controller = listed.owner.as_ref().map(|owner| ControllerRef {
            kind: owner.kind.replace("Deployment", "ReplicaSet"),
            uid: owner.name.clone(),
            is_built_in: true,
        });
        let allowance = workload.budget.map_or(Allowance::NoBudget, |budget| {
            let available = self.available_replicas(pod.replica.workload);
            let wanted = budget.wanted(workload.replicas);
            Allowance::Counted {
                budget: workload.name.clone(),
                left: i64::try_from(available).unwrap_or(i64::MAX) - i64::from(wanted),
            }
        });
        let scheduling = SchedulingPod {
            id: listed.id(),
            uid: listed.uid.clone(),
            controller,
            opt_outs: workload.opt_outs.clone(),
            started: Some(time(pod.admitted)),
            is_ready: pod.is_available(),
            is_being_deleted: is_leaving,
            requests: amounts(|resource| scheduled_request(&workload.pod, resource)),
            rules: Box::new(PlacementRules {
                is_pinned: workload.is_pinned,
                ..PlacementRules::default()
            }),
            ..SchedulingPod::default()
        };
        NodePod {
            listed,
            scheduling,
            usage: pod.stats(),
            allowance,
            volume_nodes: Ok(Vec::new()),
        }
    }

    fn other_nodes(&self) -> ClusterState {
        let mut allocatable = amounts(|resource| self.scenario.allocatable(resource).allocatable);
        allocatable.insert("pods".to_owned(), MAX_PODS);
        let node = |number| SchedulingNode {
            name: format!("other-{number}"),
            allocatable: allocatable.clone(),
            is_sound: true,
            ..SchedulingNode::default()
        };
        let count = self
            .scenario
            .cluster
            .other_nodes
            .unwrap_or(DEFAULT_OTHER_NODES);
        ClusterState {
            nodes: (0..count).map(node).collect(),
            pods: Vec::new(),
        }
    }
}

fn amounts(of: impl Fn(Resource) -> i64) -> Amounts {
    Amounts::from([
        ("memory".to_owned(), of(Resource::Memory)),
        ("ephemeral-storage".to_owned(), of(Resource::Storage)),
    ])
}
