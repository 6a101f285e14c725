//! A relief plan as JSON.

use evictcast_formats::base::text::sentence;
use evictcast_formats::terms::outcome_name;
use evictcast_node::relief::plan::{LeftAlone, Move, Prospect, ReliefPlan};
use serde_json::{Value, json};

use super::{obstacle, words};

pub fn plan(plan: &ReliefPlan) -> Value {
    let shortage = &plan.shortage;
    json!({
        "headline": words::situation(plan),
        "signal": shortage.signal.name(),
        "outcome": outcome_name(shortage.outcome),
        "seconds_left": shortage.time_left.expected.as_secs(),
        "watched_seconds": shortage.watched_for.map(|time| time.as_secs()),
        "cause": shortage.cause,
        "victims": plan.victims,
        "moves": plan.moves.iter().map(planned_move).collect::<Value>(),
        "left_alone": plan.left_alone.iter().map(left_alone).collect::<Value>(),
        "prospect": prospect_name(&plan.prospect),
        "other_signals": plan.other_shortages.iter().map(|it| it.signal.name()).collect::<Value>(),
        "advice": words::prospect(plan),
    })
}

fn planned_move(planned: &Move) -> Value {
    json!({
        "namespace": planned.pod.namespace,
        "name": planned.pod.name,
        "uid": planned.uid,
        "role": planned.role,
        "frees": planned.frees,
        "budget": planned.budget,
        "nodes_with_room": planned.nodes_with_room,
    })
}

fn left_alone(left: &LeftAlone) -> Value {
    json!({
        "namespace": left.pod.namespace,
        "name": left.pod.name,
        "role": left.role,
        "reason": obstacle::name(&left.obstacle),
        "message": sentence(format!("it {}", obstacle::phrase(&left.obstacle))),
    })
}

fn prospect_name(prospect: &Prospect) -> &'static str {
    match prospect {
        Prospect::Relieves => "relieves",
        Prospect::BuysTime(_) => "buys-time",
        Prospect::FallsShort => "falls-short",
        Prospect::AlreadyUnderWay => "under-way",
        Prospect::CulpritGone => "culprit-gone",
        Prospect::MeetsOwnLimit => "own-limit",
        Prospect::DaemonGrows => "daemon-grows",
        Prospect::OutsidePods => "outside-pods",
        Prospect::PodsHoldTooLittle(_) => "pods-hold-too-little",
        Prospect::Blocked => "blocked",
    }
}
