//! Plays a model node, and gives the metrics that an agent on it would.
//!
//! The metrics of agreement with the kubelet are left out, since there is no real one to compare.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evictcast_formats::base::unknown::Unknown;
use evictcast_node::deaths::history::UseHistory;
use evictcast_node::model::event::Event;
use evictcast_node::model::monitor::Monitor;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::pods::active;
use evictcast_node::pods::growth::GrowthBaseline;
use evictcast_node::pods::live_blame::Curves;
use evictcast_node::pods::page_causes::{PageCauses, SignalAtRisk};
use evictcast_node::pods::stuck::{Blocker, Stuck, Terminating};
use evictcast_node::pods::top::TopPods;
use evictcast_report::metrics::{Scrape, page_cause, pods};
use evictcast_signals::{Layout, PodRules};

use crate::discovered;
use crate::model::Model;
use crate::scenario::Scenario;

const CALM_ROUND: Duration = Duration::from_mins(1);
const ROUND_AT_RISK: Duration = Duration::from_secs(15);

pub struct SimulatedAgent<'a> {
    model: Model<'a>,
    monitor: Monitor,
    baseline: GrowthBaseline,
    history: UseHistory,
    causes: PageCauses,
    /// When the pods' use was last taken.
    last_round: Option<Duration>,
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
            history: UseHistory::default(),
            causes: PageCauses::default(),
            last_round: None,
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
        self.follow_causes(at);
        let since = |uid: &str| self.stuck.get(uid).copied().unwrap_or(at);
        self.stuck = self
            .model
            .stuck()
            .into_iter()
            .map(|pod| (pod.uid.clone(), since(&pod.uid)))
            .collect();

        events
    }

    /// Like the agent, it takes the pods' use more often while a signal is at risk.
    fn follow_causes(&mut self, at: Duration) {
        let Snapshot {
            node,
            sample,
            assessment,
            ..
        } = self.monitor.snapshot();
        let at_risk = SignalAtRisk::all(sample, assessment);
        let wait = if at_risk.is_empty() {
            CALM_ROUND
        } else {
            ROUND_AT_RISK
        };
        if self.last_round.is_some_and(|last| at < last + wait) {
            return;
        }
        self.last_round = Some(at);
        let Ok(summary) = self.model.summary() else {
            return;
        };
        let listed = self.model.listed();
        let pods = active(&listed, &summary);
        let rules = PodRules::new(node.policy(), node.layout.unwrap_or(Layout::Single));
        let now = at.as_secs().cast_signed();
        let history = &mut self.history;
        history.push(now, sample, &rules, node.policy().version(), &pods);
        self.causes.update(
            &at_risk,
            rules,
            &pods,
            |signal| Curves {
                signal,
                now,
                available: history.available(signal),
                pods: history.pods(signal),
            },
            |pod| self.model.budget_cover(pod),
        );
    }

    pub fn snapshot(&mut self) -> &Snapshot {
        self.monitor.snapshot()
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
        pods::add_series(&mut scrape, &page_cause::series(&self.causes));
        page_cause::add_victim_counts(&mut scrape, &self.causes);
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
