//! A drill's plan, progress and outcome, as text and JSON.

use std::time::Duration;

use evictcast_formats::base::text::{bytes, clean, clock, span};
use evictcast_formats::terms::{threshold_text, unit};
use evictcast_node::model::node::Node;
use evictcast_report::{describe_kubelet, notes};
use evictcast_signals::{Resource, Threshold};
use serde_json::{Value, json};

use super::DrillResult;
use super::plan::Plan;
use super::regulator::{DrillEnd, DrillProgress};

/// The kubelet's containerfs thresholds only repeat others on the same filesystem.
fn written(plan: &Plan) -> impl Iterator<Item = &(Threshold, i64)> {
    let has = |signal| {
        plan.thresholds
            .iter()
            .any(|(threshold, _)| threshold.signal() == signal)
    };
    plan.thresholds
        .iter()
        .filter(move |(threshold, _)| !threshold.copied_from().is_some_and(has))
}

pub(crate) fn plan_text(plan: &Plan, node: &Node, is_for_real: bool) -> String {
    let amount = |value| plan.amount(value);
    let mut lines = vec![describe_kubelet(node)];
    lines.extend(notes(node));
    let available = amount(plan.start.available);
    let capacity = amount(plan.start.capacity);
    lines.extend([
        String::new(),
        format!("{} is {available} of {capacity}.", plan.signal),
    ]);
    let mut row = |label: &str, text: String| lines.push(format!("  {label:10}{text}"));

    let place = node
        .disk_of(plan.signal)
        .map(|disk| disk.mount.point.display());
    let place = place
        .map(|point| format!(" on {point}"))
        .unwrap_or_default();
    let form = match plan.signal.resource() {
        Resource::Memory => "of memory".to_owned(),
        Resource::Storage => format!("in an unnamed file{place}"),
        Resource::Inodes => {
            format!(
                "unnamed files{place} (about {} of memory)",
                bytes(plan.memory)
            )
        }
        _ => format!("threads (about {} of memory)", bytes(plan.memory)),
    };
    let ballast = amount(plan.ballast);
    let rate = amount(plan.rate);
    let ramp = span(plan.ramp());
    row(
        "Take",
        format!("at most {ballast} {form}, at {rate} a second, for {ramp}"),
    );
    let limited = plan
        .limited_by
        .map(|meter| format!(", the least that the floor on {meter} allows"));
    let target = amount(plan.target);
    let limited = limited.unwrap_or_default();
    row(
        "Hold",
        format!("for {} with {target} available{limited}", span(plan.hold)),
    );
    for (threshold, level) in written(plan) {
        let name = threshold_text(threshold);
        match plan.target - level {
            above @ 0.. => row("Stay", format!("{} above {name}", amount(above))),
            below => row("CROSS", format!("{name} by {}", amount(-below))),
        }
    }
    if plan.thresholds.is_empty() {
        row(
            "Stay",
            "above zero, since no threshold guards it".to_owned(),
        );
    }
    let stop = amount(plan.limits[0].stop);
    row(
        "Release",
        format!("at once below {stop}, or if another signal nears its threshold"),
    );
    let is_cut_short = plan.deadline < plan.ramp().saturating_add(plan.hold);
    let cut = if is_cut_short {
        ", which is before the hold ends"
    } else {
        ""
    };
    row("Deadline", format!("{}{cut}", span(plan.deadline)));

    lines.push(String::new());
    if written(plan).any(|(_, level)| plan.target < *level) {
        let condition = plan.signal.condition();
        lines.push(format!(
            "The node will report {condition}, and the kubelet may evict pods."
        ));
    }
    if !is_for_real {
        lines.push("Nothing was done. Add --yes to run this.".to_owned());
    }
    lines.iter().map(|line| clean(line) + "\n").collect()
}

pub(crate) fn progress_line(plan: &Plan, now: Duration, progress: &DrillProgress) -> String {
    let time = clock(now.as_secs().cast_signed());
    let stage = if progress.arrived.is_some() {
        "hold"
    } else {
        "ramp"
    };
    let held = plan.amount(progress.held);
    format!(
        "{time} {stage}: {held} taken, {} available",
        plan.amount(progress.available)
    )
}

fn describe(ending: &DrillEnd) -> (&'static str, String) {
    match ending {
        DrillEnd::Completed => ("completed", "the hold is over".to_owned()),
        DrillEnd::Deadline => ("deadline", "the deadline came first".to_owned()),
        DrillEnd::Low(meter, left) => ("low", format!("{meter} fell to {}", meter.amount(*left))),
        DrillEnd::Interrupted => ("interrupted", "it was told to stop".to_owned()),
        DrillEnd::Fault(why) => ("fault", why.to_string()),
    }
}

pub(crate) fn outcome_text(plan: &Plan, outcome: &DrillResult) -> String {
    let (_, reason) = describe(&outcome.ending);
    format!(
        "Released after {}: {}.\nThe drill took at most {}, and the least available was {}.\n",
        span(outcome.took),
        clean(reason),
        plan.amount(outcome.progress.most_held),
        plan.amount(outcome.progress.lowest)
    )
}

pub(crate) fn json(plan: &Plan, node: &Node, outcome: Option<&DrillResult>) -> Value {
    let thresholds = written(plan).map(|(threshold, level)| {
        json!({
            "signal": threshold.signal().name(),
            "kind": threshold.kind(),
            "value": level,
            "crossed": plan.target < *level,
        })
    });
    let result = outcome.map(|outcome| {
        let (ending, reason) = describe(&outcome.ending);
        let cgroup = outcome.cgroup.as_ref();
        json!({
            "ending": ending,
            "reason": reason,
            "seconds": outcome.took.as_secs_f64(),
            "ramp_seconds": outcome.progress.arrived.map(|at| at.as_secs_f64()),
            "ballast": outcome.progress.most_held,
            "lowest": outcome.progress.lowest,
            "cgroup": cgroup.and_then(|cgroup| cgroup.as_ref().ok()),
            "cgroup_reason":
                cgroup.and_then(|cgroup| cgroup.as_ref().err()).map(ToString::to_string),
        })
    });
    json!({
        "signal": plan.signal.name(),
        "unit": unit(plan.signal),
        "available": plan.start.available,
        "capacity": plan.start.capacity,
        "thresholds": thresholds.collect::<Value>(),
        "floor": plan.floor,
        "target": plan.target,
        "ballast": plan.ballast,
        "rate": plan.rate,
        "ramp_seconds": plan.ramp().as_secs(),
        "hold_seconds": plan.hold.as_secs_f64(),
        "deadline_seconds": plan.deadline.as_secs_f64(),
        "notes": notes(node),
        "result": result,
    })
}
