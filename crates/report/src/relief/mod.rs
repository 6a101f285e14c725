//! A relief plan in words, for `relieve`, the controller's Events and the simulator.

pub mod json;
pub mod obstacle;
pub mod words;

use std::collections::BTreeMap;

use evictcast_formats::base::text::{some_of, span};
use evictcast_formats::kube::relief::TAINT_LIFE;
use evictcast_node::relief::plan::ReliefPlan;

use crate::document::Document;
use crate::table::{BOLD, CAUTION, DIM, PLAIN};

/// How many pods are named for one reason. The JSON has them all.
const MOST_NAMED: usize = 4;

pub fn add_plan(document: &mut Document, plan: &ReliefPlan) {
    document
        .section()
        .line(BOLD, words::situation(plan))
        .lines(PLAIN, words::victims(plan));

    if !plan.moves.is_empty() {
        let taint = format!("Keep new pods off {} for {}.", plan.node, span(TAINT_LIFE));
        let moves = plan.moves.iter().map(|it| words::step(plan, it));
        let steps = [taint].into_iter().chain(moves).enumerate();
        let numbered = steps.map(|(index, step)| format!("{}. {step}", index + 1));
        document.section().lines(PLAIN, numbered);
    }

    let mut remarks = words::blocked(plan);
    remarks.extend(words::prospect(plan));
    if !remarks.is_empty() {
        document.section().lines(CAUTION, remarks);
    }

    let mut by_reason: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for pod in plan.left_alone.iter().filter(|pod| pod.role.is_none()) {
        let reason = obstacle::phrase(&pod.obstacle);
        by_reason.entry(reason).or_default().push(&pod.pod);
    }
    if !by_reason.is_empty() {
        document.section().line(DIM, "Left alone:");
        for (reason, pods) in by_reason {
            let each = if pods.len() > 1 { "each " } else { "" };
            let names = some_of(&pods, MOST_NAMED);
            document.line(DIM, format!("  {names}: {each}{reason}."));
        }
    }
}
