//! `pods --output json`.

use serde_json::{Value, json};

use super::why;
use crate::base::terms::{threshold_kind, unit};
use crate::model::ranking::EvictionRanking;
use crate::model::verdict::Verdict;
use crate::pods::advice::PodChange;
use crate::pods::growth::Fastest;
use crate::pods::order::{Row, freed, has_requests};
use crate::storage::settings::DiskLayout;

pub fn render(ranking: &EvictionRanking) -> Value {
    let signal = ranking.order.signal;
    let reading = ranking.summary.sample.get(signal);
    let threshold = ranking.order.shortfall.map(|shortfall| {
        json!({
            "kind": threshold_kind(&shortfall.margin.threshold),
            "value": shortfall.margin.level,
            "headroom": shortfall.margin.headroom(),
            "met": shortfall.margin.is_crossed(),
            "to_free": shortfall.amount,
            "freed": freed(&ranking.rows),
        })
    });
    let near_limits = ranking.near_limits.iter().map(|near| {
        json!({
            "namespace": near.pod.namespace,
            "name": near.pod.name,
            "kind": near.limit.label,
            "part": Some(near.limit.name).filter(|name| !name.is_empty()),
            "usage": near.limit.usage,
            "limit": near.limit.limit.value(),
        })
    });
    json!({
        "node": ranking.summary.node,
        "time": ranking.summary.at,
        "layout": DiskLayout::from(ranking.layout),
        "signal": signal.name(),
        "unit": unit(signal),
        "available": reading.observation().map(|seen| seen.available),
        "capacity": reading.observation().map(|seen| seen.capacity),
        "reason": reading.reason(),
        "threshold": threshold,
        "pods": ranking.rows.iter().map(|row| row_json(ranking, row)).collect::<Value>(),
        "fastest_growing": growth_json(ranking),
        "near_limits": near_limits.collect::<Value>(),
        "advice": advice_json(ranking),
        "notes": ranking.notes,
    })
}

fn row_json(ranking: &EvictionRanking, row: &Row) -> Value {
    let listed = ranking.pod(row);
    json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "exempt": row.ranked.is_exempt,
        "place": row.place,
        "usage": row.ranked.usage,
        "request": has_requests(ranking.order.signal).then_some(row.ranked.request),
        "priority": listed.pod.priority,
        "qos": format!("{:?}", listed.pod.qos()),
        "reason": why(ranking, row),
        "tied": row.ranked.is_tied,
        "must_go": Verdict::of_pod(&ranking.order, row).must_go(),
        "phase": listed.phase,
        "terminating": listed.deadline.is_some(),
    })
}

fn growth_json(ranking: &EvictionRanking) -> Option<Value> {
    let (growth, basis) = match ranking.fastest {
        Fastest::Recent(growth) => (growth?, "recent"),
        Fastest::SinceStart(growth) => (growth, "since-start"),
        Fastest::Unknown => return None,
    };
    let listed = ranking.pods[growth.index].listed;
    Some(json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "amount": growth.amount,
        "seconds": growth.seconds,
        "basis": basis,
    }))
}

fn advice_json(ranking: &EvictionRanking) -> Option<Value> {
    let advice = ranking.advice?;
    let change = |PodChange { value, row }| {
        let must_go = Verdict::of_pod(&ranking.order, &row).must_go();
        json!({"value": value, "place": row.place, "must_go": must_go})
    };
    let listed = ranking.pod(&advice.now);
    Some(json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "request": advice.request.map(change),
        "priority": advice.priority.map(change),
    }))
}
