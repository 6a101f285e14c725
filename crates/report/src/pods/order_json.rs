//! `pods --output json`.

use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::terms::unit;
use evictcast_node::advice::rank::PodChange;
use evictcast_node::model::ranking::{EvictionRanking, Threat};
use evictcast_node::model::verdict::Verdict;
use evictcast_node::pods::growth::Fastest;
use evictcast_node::pods::order::{Row, freed};
use serde_json::{Value, json};

use super::headline::headline;
use super::limits::{self, holder_name};
use super::why;

pub fn render(ranking: &EvictionRanking) -> Value {
    let signal = ranking.order.signal;
    let reading = ranking.summary.sample.get(signal);
    let threshold = ranking.order.shortfall.map(|shortfall| {
        json!({
            "kind": shortfall.margin.threshold.kind(),
            "value": shortfall.margin.level,
            "headroom": shortfall.margin.headroom(),
            "met": shortfall.margin.is_crossed(),
            "to_free": shortfall.amount,
            "freed": freed(&ranking.rows),
        })
    });

    json!({
        "verdict": ranking.verdict().name(),
        "threat": threat_json(ranking),
        "headline": headline(ranking).first_line,
        "node": ranking.summary.node,
        "time": ranking.summary.at,
        "layout": ranking.layout,
        "signal": signal.name(),
        "unit": unit(signal),
        "available": reading.observation().map(|seen| seen.available),
        "capacity": reading.observation().map(|seen| seen.capacity),
        "reason": reading.reason(),
        "threshold": threshold,
        "pods": ranking.rows.iter().map(|row| row_json(ranking, row)).collect::<Value>(),
        "fastest_growing": growth_json(ranking),
        "cause": ranking.cause,
        "near_limits": ranking.near_limits.iter().map(limits::json).collect::<Value>(),
        "advice": advice_json(ranking),
        "notes": ranking.notes,
    })
}

fn threat_json(ranking: &EvictionRanking) -> Value {
    match ranking.threat() {
        Threat::OwnLimit(near) => {
            let largest = near
                .holder
                .map(|(holder, bytes)| json!({"name": holder_name(holder), "usage": bytes}));
            json!({
                "kind": format!("{}-limit", near.kind.noun()),
                "pod": near.pod.to_string(),
                "set_by": near.set_by(),
                "largest_part": largest,
            })
        }
        Threat::Unguarded { signal, .. } => {
            let kind = if signal.filesystem().is_some() {
                "unguarded-disk"
            } else {
                "unguarded"
            };
            json!({"kind": kind, "signal": signal.name()})
        }
        Threat::NodeThreshold => {
            json!({"kind": "node-threshold", "signal": ranking.order.signal.name()})
        }
    }
}

fn row_json(ranking: &EvictionRanking, row: &Row) -> Value {
    let listed = ranking.pod(row);
    json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "exempt": row.ranked.is_exempt,
        "place": row.place,
        "usage": ranking.usage(row),
        "request": ranking.order.signal.resource().can_be_requested().then_some(row.ranked.request),
        "priority": listed.pod.priority,
        "qos": format!("{:?}", listed.pod.qos()),
        "reason": why(ranking, row),
        "tied": row.ranked.is_tied,
        "must_go": ranking.must_go(row),
        "phase": listed.phase,
        "terminating": listed.deadline.is_some(),
    })
}

fn growth_json(ranking: &EvictionRanking) -> Option<Value> {
    let (growth, basis) = match ranking.fastest {
        Fastest::Recent(growth) => (growth?, "recent"),
        Fastest::SinceStart(growth) => (growth, "since-start"),
        Fastest::Unexplained(_) | Fastest::Unknown => return None,
    };
    let listed = ranking.pods[growth.index].listed;
    let ahead: Vec<_> = ranking
        .ahead_of_grower()
        .into_iter()
        .map(ListedPod::id)
        .collect();
    Some(json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "amount": growth.amount,
        "seconds": growth.seconds,
        "basis": basis,
    "evicted_before_it": ahead,
    }))
}

fn advice_json(ranking: &EvictionRanking) -> Option<Value> {
    let listed = ranking.pod(&ranking.subject?);
    let advice = ranking.advice;
    let change = |PodChange { value, row }| {
        let must_go = Verdict::of_pod(&ranking.order, &row).must_go();
        json!({"value": value, "place": row.place, "must_go": must_go})
    };

    Some(json!({
        "namespace": listed.namespace,
        "name": listed.name,
        "request": advice.and_then(|advice| advice.request).map(change),
        "priority": advice.and_then(|advice| advice.priority).map(change),
    }))
}
