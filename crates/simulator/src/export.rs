//! Plays a model node, and gives the metrics that an agent on it would.
//!
//! The metrics of agreement with the kubelet are left out, since there is no real one to compare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_node::model::event::Event;
use evictcast_node::model::monitor::Monitor;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods::growth::GrowthBaseline;
use evictcast_node::pods::stuck::{Blocker, Stuck, Terminating};
use evictcast_node::pods::top::TopPods;
use evictcast_node::relief::plan::ReliefPlan;
use evictcast_report::metrics::{Scrape, page_cause, pods};

use crate::discovered;
use crate::model::Model;
use crate::model::causes::CauseTracker;
use crate::scenario::Scenario;

pub struct SimulatedAgent<'a> {
    model: Model<'a>,
    monitor: Monitor,
    baseline: GrowthBaseline,
    tracker: CauseTracker,
    /// When each stuck pod became stuck, by uid.
    stuck: BTreeMap<String, Duration>,
}

impl<'a> SimulatedAgent<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let monitor = Monitor::new(
            discovered::node(scenario).into(),
            Vec::new(),
            SystemTime::UNIX_EPOCH,
        );
        Self {
            model: Model::new(scenario),
            monitor,
            baseline: Default::default(),
            tracker: CauseTracker::default(),
            stuck: Default::default(),
        }
    }

    /// When the next step is due, unless the run is over.
    pub fn next_step(&self) -> Option<i64> {
        self.model.next_step()
    }

    /// `wall` gives the real time of a simulated one.
    pub fn step(&mut self, wall: impl Fn(Duration) -> SystemTime) -> Vec<Event> {
        let Some(step) = self.model.step() else {
            return Vec::new();
        };
        let at = step.assessment.at;
        let events = step.events;
        self.monitor
            .observe(wall(at), step.sample.clone(), step.assessment.clone());
        self.baseline.update(at, || self.model.summary().ok());
        self.tracker.follow(&self.model);
        let since = |uid: &str| self.stuck.get(uid).copied().unwrap_or(at);
        self.stuck = self
            .model
            .stuck()
            .into_iter()
            .map(|pod| (pod.uid.clone(), since(&pod.uid)))
            .collect();

        events
    }

    pub fn snapshot(&mut self) -> &Snapshot {
        self.monitor.snapshot()
    }

    /// What the kubelet would answer for `/stats/summary` and for `/pods`.
    pub fn pods(&mut self) -> Result<(Summary, Vec<ListedPod>), Unknown> {
        let mut summary = self.model.summary()?;
        summary.sample = self.monitor.snapshot().sample.clone();
        Ok((summary, self.model.listed()))
    }

    /// What `relieve` would do now. It is `None` if the node is short of nothing.
    pub fn relief_plan(&self) -> Option<ReliefPlan> {
        self.model.plan_relief(
            &self.model.shortages(&self.tracker),
            &self.model.node_pods(),
        )
    }

    /// The state after the last step.
    pub fn scrape(&mut self) -> Scrape {
        Arc::make_mut(self.monitor.node_mut()).active_file = Ok(self.model.active_cache());
        let snapshot = self.monitor.snapshot();
        let mut scrape = Scrape::of(snapshot);
        let now = snapshot.assessment.at;
        if let Ok(summary) = self.model.summary() {
            let listed = self.model.listed();
            let top = TopPods::find(
                &snapshot.node,
                &listed,
                &summary,
                &self.baseline,
                false,
                |limits| {
                    self.model.annotate_limits(limits);
                },
            );
            pods::add_series(&mut scrape, &pods::pod_series(&top));
            pods::add_limit_counts(&mut scrape, &top);
        }
        pods::add_series(&mut scrape, &page_cause::series(&self.tracker.causes));
        page_cause::add_victim_counts(&mut scrape, &self.tracker.causes);
        self.add_stuck(&mut scrape, now);
        let help = "How far the scenario has played.";
        scrape.add("simulated_seconds", help, &[], now.as_secs_f64());
        scrape
    }

    /// A dead container is the only blocker that the model has.
    fn add_stuck(&self, scrape: &mut Scrape, now: Duration) {
        let listed = self.model.stuck();
        let stuck = listed.iter().map(|pod| Stuck {
            pod,
            overdue: self
                .stuck
                .get(&pod.uid)
                .map_or(Duration::ZERO, |since| now - *since),
            blockers: vec![(Blocker::DeadContainers, Vec::new())],
            unchecked: Vec::new(),
            memory: Err(Unknown::NotInScenario),
            disk: Err(Unknown::NotInScenario),
            is_unkillable: false,
            has_lasting_volume: false,
        });
        let mut stuck: Vec<_> = stuck.collect();
        stuck.sort_by_key(|stuck| std::cmp::Reverse(stuck.overdue));
        let found = Terminating {
            stuck,
            in_grace: 0,
            orphans: Err(Unknown::NotInScenario),
        };
        pods::add_terminating(scrape, &found);
    }
}
