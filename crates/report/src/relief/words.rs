//! The sentences of a relief plan.

use std::time::Duration;

use evictcast_formats::base::program;
use evictcast_formats::base::text::{amount, count, some_of, span};
use evictcast_formats::kube::budget::BudgetCover;
use evictcast_formats::kube::identity::Workload;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::page_cause::{GrowingWorkload, MOST_NAMED, PageCause, Source};
use evictcast_formats::terms::roughly;
use evictcast_node::relief::brakes::{Brake, Caps, NODE_MOVES_PER_HOUR};
use evictcast_node::relief::plan::{Move, Prospect, ReliefPlan};
use evictcast_node::relief::shortage::NodeShortage;
use evictcast_signals::{Outcome, Signal};

use super::obstacle;

/// What will happen to the node, and why.
pub fn situation(plan: &ReliefPlan) -> String {
    let shortage = &plan.shortage;
    format!(
        "{} {}",
        danger(&plan.node, shortage),
        cause_of(shortage, "has")
    )
}

pub fn danger(node: &str, shortage: &NodeShortage) -> String {
    let signal = shortage.signal;
    let left = shortage.time_left.expected;
    let time = roughly(left);
    let basis = match shortage.watched_for {
        Some(watched) => format!(", at the rate of the last {}", span(watched)),
        None => String::new(),
    };
    match shortage.outcome {
        Outcome::Full if left.is_zero() => {
            format!("{node} has run out of {signal}, which no threshold guards.")
        }
        Outcome::Full => {
            format!("{node} will run out of {signal}, which no threshold guards, in {time}{basis}.")
        }
        Outcome::Eviction if left.is_zero() => {
            format!("{node} is past its threshold on {signal}, and can evict now.")
        }
        Outcome::Eviction if shortage.is_crossed() => {
            format!("{node} is past its threshold on {signal}, and will evict within {time}.")
        }
        Outcome::Eviction => format!("{node} will start to evict for {signal} in {time}{basis}."),
    }
}

fn cause_of(shortage: &NodeShortage, has_or_had: &str) -> String {
    let unknown = "No one workload is known to be the cause.".to_owned();
    let Some(cause) = &shortage.cause else {
        return unknown;
    };
    let by = |growth| {
        let time = roughly(Duration::from_secs(cause.seconds));
        format!(
            "by {} in {time}",
            amount(shortage.signal.resource(), growth)
        )
    };
    match &cause.source {
        Source::Workload(culprit) => {
            let name = culprit.workload().short_name();
            format!("{name} {has_or_had} grown {}.", by(culprit.growth))
        }
        Source::OutsidePods { growth } if shortage.watched_for.is_some() => format!(
            "The node's use {has_or_had} grown {}, and no pod's figures show that.",
            by(*growth)
        ),
        Source::OutsidePods { growth } => {
            format!("Use outside the pods {has_or_had} grown {}.", by(*growth))
        }
        Source::Unknown => unknown,
    }
}

fn culprit(plan: &ReliefPlan) -> Option<Workload> {
    let growing = plan.shortage.cause.as_ref().and_then(PageCause::workload);
    growing.map(GrowingWorkload::workload)
}

/// Who would pay if nothing were done.
pub fn victims(plan: &ReliefPlan) -> Option<String> {
    if plan.victims.is_empty() {
        return None;
    }
    let all: Vec<_> = plan.victims.iter().map(|victim| &victim.pod).collect();
    let when = if culprit(plan).is_some() {
        "before the culprit"
    } else {
        "first"
    };
    let mut text = format!(
        "The kubelet would evict {} {when}",
        some_of(&all, MOST_NAMED)
    );
    let covered = plan.victims.iter();
    let covered = covered.filter(|victim| victim.budget == BudgetCover::Covered);
    let covered: Vec<_> = covered.map(|victim| &victim.pod).collect();
    if covered.len() == all.len() {
        text += match all.len() {
            1 => ", and would ignore that pod's disruption budget",
            _ => ", and would ignore their disruption budgets",
        };
    } else if !covered.is_empty() {
        let names = some_of(&covered, MOST_NAMED);
        text += &format!(", and would ignore the disruption budget of {names}");
    }
    Some(text + ".")
}

pub fn step(plan: &ReliefPlan, planned: &Move) -> String {
    let frees = amount(plan.shortage.signal.resource(), planned.frees);
    let budget = match planned.budget {
        BudgetCover::Covered => "Its budget allows it",
        BudgetCover::None => "It has no disruption budget",
        BudgetCover::Unknown => "Its budget could not be read, so the API server will check that",
    };
    let nodes = count(planned.nodes_with_room, "node");
    let have = if planned.nodes_with_room == 1 {
        "has"
    } else {
        "have"
    };
    let pod = &planned.pod;
    let mut text = format!("Move {pod}. That frees {frees}. {budget}, and {nodes} {have} room.");
    if planned.may_return {
        text += " It tolerates the taint, so its replacement may come back here.";
    }
    text
}

/// Why a pod was moved, to follow a sentence that says so.
pub fn reason_for(plan: &ReliefPlan, planned: &Move) -> String {
    let part = match planned.role {
        MoveRole::Culprit => "Moving this pod does not end what makes it grow.",
        MoveRole::Victim => "The kubelet would have evicted this pod.",
    };
    let shortage = &plan.shortage;
    let danger = past_danger(&plan.node, shortage);
    format!("{danger} {} {part}", cause_of(shortage, "had"))
}

/// The danger for those who read of it after the move.
fn past_danger(node: &str, shortage: &NodeShortage) -> String {
    let signal = shortage.signal;
    let left = shortage.time_left.expected;
    let time = roughly(left);
    match shortage.outcome {
        Outcome::Full if left.is_zero() => format!("{node} had run out of {signal}."),
        Outcome::Full => format!("{node} was expected to run out of {signal} in {time}."),
        Outcome::Eviction if left.is_zero() || shortage.is_crossed() => {
            format!("{node} was past its threshold on {signal}.")
        }
        Outcome::Eviction => format!("{node} was expected to evict for {signal} in {time}."),
    }
}

/// A sentence for each pod that the plan wanted to move and could not.
pub fn blocked(plan: &ReliefPlan) -> Vec<String> {
    let wanted = plan.left_alone.iter().filter(|pod| pod.role.is_some());
    wanted
        .map(|pod| {
            let reason = obstacle::phrase(&pod.obstacle);
            format!("{} cannot be moved: it {reason}.", pod.pod)
        })
        .collect()
}

/// What the plan comes to, and what else would help. A plan that works needs no words.
pub fn prospect(plan: &ReliefPlan) -> Vec<String> {
    let mut sentences = prospect_of_shortage(plan);
    for other in &plan.other_shortages {
        let danger = danger(&plan.node, other);
        sentences.push(format!(
            "This plan is for only one shortage. {danger} {}",
            cause_of(other, "has")
        ));
    }
    sentences
}

fn prospect_of_shortage(plan: &ReliefPlan) -> Vec<String> {
    let shortage = &plan.shortage;
    let first = match &plan.prospect {
        Prospect::Relieves => return Vec::new(),
        Prospect::AlreadyUnderWay => {
            return vec!["No move is needed, since the pods that matter are stopping.".to_owned()];
        }
        Prospect::CulpritGone => {
            let words = "The pod that grew has gone, and the figures do not yet show what that \
                         has done. Ask again in a minute.";
            return vec![words.to_owned()];
        }
        Prospect::MeetsOwnLimit => {
            let words = "No move is needed. The kernel will kill it at its own memory limit, \
                         before the node is short.";
            return vec![words.to_owned()];
        }
        Prospect::BuysTime(time) => format!(
            "This does not stop all the growth. At its rate the node is short again in {}.",
            roughly(*time)
        ),
        Prospect::FallsShort => "This frees less than the kubelet will reclaim.".to_owned(),
        Prospect::DaemonGrows => "Moving other pods would not help, since that pod would take \
                                  what they freed."
            .to_owned(),
        Prospect::OutsidePods if shortage.watched_for.is_some() => {
            "So the growth seems to be outside the pods, and moving them would not help.".to_owned()
        }
        Prospect::OutsidePods => "Moving pods would not help.".to_owned(),
        Prospect::PodsHoldTooLittle(held) if shortage.signal.filesystem().is_some() => format!(
            "Moving pods may not help. Those that the kubelet can evict hold only {} together, but \
             its figures of a disk can be two minutes old. If the fall began lately, ask again.",
            amount(shortage.signal.resource(), *held)
        ),
        Prospect::PodsHoldTooLittle(held) => format!(
            "Moving pods would not help. Those that the kubelet can evict hold only {} together.",
            amount(shortage.signal.resource(), *held)
        ),
        Prospect::Blocked => "No pod that would help can be moved.".to_owned(),
    };
    vec![first, what_would_help(plan)]
}

fn what_would_help(plan: &ReliefPlan) -> String {
    let shortage = &plan.shortage;
    let is_outside = matches!(
        plan.prospect,
        Prospect::OutsidePods | Prospect::PodsHoldTooLittle(_)
    );
    let program = program::name();
    let node = &plan.node;
    match culprit(plan) {
        Some(workload) if plan.prospect == Prospect::DaemonGrows => format!(
            "Restart that pod of {}, or roll it back, and give it a limit.",
            workload.short_name()
        ),
        Some(workload) if matches!(workload.kind.as_str(), "Pod" | "Job" | "CronJob") => {
            format!("Stop {}, or what grows in it.", workload.short_name())
        }
        Some(workload) => format!("Roll {workload} back, or restart its pod yourself."),
        None if shortage.signal.filesystem().is_some() => {
            let mut text =
                format!("`{program} doctor --usage --node {node}` shows what fills the disk.");
            if plan.prospect == Prospect::OutsidePods && shortage.watched_for.is_some() {
                text += " The kubelet measures volumes only every minute or two, so \
                         --growth-window 3m may yet find a pod.";
            }
            text
        }
        None if shortage.signal == Signal::Pids => {
            let words = "Threads use up PIDs too, and the kubelet counts only a pod's processes. \
                         On the node, `ps -eo nlwp,pid,comm --sort=-nlwp` shows who has most.";
            words.to_owned()
        }
        None if is_outside => "Find the daemon that grows, as with `systemd-cgtop` on the node, \
                               and restart it."
            .to_owned(),
        None => format!("`{program} pods --node {node}` shows what each pod uses."),
    }
}

pub fn brake(brake: &Brake, caps: &Caps) -> String {
    match brake {
        Brake::OneAtATime => "The last pod that was moved off it has yet to go.".to_owned(),
        Brake::NodeCap => format!("It has had its cap of {NODE_MOVES_PER_HOUR} moves in an hour."),
        Brake::ClusterCap => format!(
            "The cluster has had its cap of {} in an hour.",
            count(caps.moves_per_hour, "move")
        ),
        Brake::WorkloadCap(workload) => format!(
            "{workload} has had its cap of {} in an hour.",
            count(caps.workload_moves_per_hour, "move")
        ),
        Brake::KeepsReturning(workload) => format!(
            "{workload} has been moved {} in a day for its growth, so moving it only spreads the \
             trouble. Roll it back, or give it a limit.",
            count(caps.culprit_moves_per_day, "time")
        ),
    }
}
