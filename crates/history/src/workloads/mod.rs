//! `workloads`: which workloads will lose pods, what they should request, and whether a change to
//! them is safe.
//!
//! `inventory` reads what runs, and `past` adds its use and its deaths. `assess` judges and sizes
//! each workload. `check` compares manifests with all that.

mod assess;
pub mod check;
mod document;
mod gap;
mod inventory;
mod json;
mod lines;
mod past;
mod patch;
mod risk;

use std::cmp::Reverse;

use assess::{Assessed, Status};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::identity::Owner;
use evictcast_net::cluster::Cluster;
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::Resource;
use gap::Gap;
use inventory::Inventory;

use crate::prometheus::Prometheus;
use crate::prometheus::discovery::NotFound;
use crate::why::subject::{Subject, Target};

/// A week is followed by the hour, and a shorter time in as many steps.
const STEPS: i64 = 168;
const SIZED: [Resource; 2] = [Resource::Memory, Resource::Storage];
/// Growth is a risk if it meets its limit within this many seconds. A new limit on storage lasts as
/// long.
const HORIZON: i64 = 14 * 86_400;

pub struct Sources<'a> {
    pub cluster: &'a Cluster,
    /// The error is `None` if the user wants none.
    pub prometheus: Result<&'a Prometheus, Option<NotFound>>,
    /// It ends at the present.
    pub period: Window,
}

impl Sources<'_> {
    fn prometheus(&self) -> Option<&Prometheus> {
        self.prometheus.as_ref().ok().copied()
    }

    /// Its last step ends with the period.
    fn grid(&self, steps: i64) -> Grid {
        let end = self.period.until.as_second();
        let seconds = end - self.period.since.as_second();
        let step = ((seconds + steps - 1) / steps).max(60);
        Grid::between(end - (seconds - 1).max(0) / step * step, end, step)
    }

    fn gap_of_prometheus(&self) -> Option<Gap> {
        let why = self.prometheus.as_ref().err()?;
        Some(Gap::NoPrometheus(why.clone()))
    }
}

pub struct Review {
    /// `None` stands for all.
    namespace: Option<String>,
    is_of_one: bool,
    period: Window,
    /// The most important comes first.
    workloads: Vec<Assessed>,
    gaps: Vec<Gap>,
}

/// `only` is the one workload that is asked about.
pub fn review(
    sources: &Sources,
    namespace: Option<String>,
    only: Option<Owner>,
) -> Result<Review, Failure> {
    let mut gaps = Vec::from_iter(sources.gap_of_prometheus());
    let mut inventory = Inventory::default();
    inventory.read(sources.cluster, namespace.clone(), &mut gaps)?;
    if let Some(only) = &only {
        inventory.keep_only(only, namespace.as_deref())?;
    }
    inventory.read_surroundings(sources.cluster, sources.prometheus());
    if inventory.nodes.is_empty() && sources.prometheus().is_some() {
        gaps.push(Gap::NodesUnread);
    }

    let subject = Subject {
        namespace: namespace.clone(),
        // A workload's victims have other names, so its whole namespace is searched.
        target: Target::All,
        or_pod: None,
    };
    past::add(sources, &mut inventory, [subject], &mut gaps)?;

    let nodes = inventory
        .workloads
        .values()
        .flat_map(inventory::Running::nodes)
        .collect();
    let lines = lines::fetch(sources.prometheus(), &inventory, &nodes, &mut gaps);

    let mut workloads = Vec::new();
    for running in std::mem::take(&mut inventory.workloads).into_values() {
        workloads.push(Assessed::new(running, &inventory, &lines));
    }
    workloads.sort_by_cached_key(|workload| Reverse(workload.importance()));
    Ok(Review {
        namespace,
        is_of_one: only.is_some(),
        period: sources.period,
        workloads,
        gaps,
    })
}

impl Review {
    pub fn has_prometheus(&self) -> bool {
        !self
            .gaps
            .iter()
            .any(|gap| matches!(gap, Gap::NoPrometheus(_)))
    }
    /// It fails if Prometheus was there and did not answer, since the sizes are then missing. It
    /// also fails if no workload could be judged.
    pub fn gate(&self) -> Result<(), Failure> {
        let mut gaps = self.gaps.iter();
        if let Some(gap) = gaps.find(|gap| matches!(gap, Gap::UseUnread { .. })) {
            return Err(Failure::environment(gap));
        }
        let is_unjudged = |workload: &Assessed| workload.status() == Status::Unknown;
        if !self.workloads.is_empty() && self.workloads.iter().all(is_unjudged) {
            return Err(Failure::environment(
                "no workload could be judged, since none has a history",
            ));
        }
        Ok(())
    }
}
