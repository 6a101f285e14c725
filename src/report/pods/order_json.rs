//! `pods --output json`.

use serde_json::{Value, json};

use super::{Lineup, qos_name};
use crate::history::settings::Disks;
use crate::pods::advice::Change;
use crate::pods::growth::Fastest;
use crate::pods::order::{Row, freed};
use crate::report::snapshot::{threshold_kind, unit};

impl Lineup<'_> {
    pub fn json(&self) -> Value {
        let signal = self.order.signal;
        let reading = self.summary.sample.get(signal);
        let threshold = self.order.shortfall.map(|shortfall| {
            json!({
                "kind": threshold_kind(&shortfall.state.threshold),
                "value": shortfall.state.level,
                "headroom": shortfall.state.headroom,
                "met": shortfall.is_crossed,
                "to_free": shortfall.amount,
                "freed": freed(&self.rows),
            })
        });
        let near_limits = self.near_limits.iter().map(|near| {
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
            "node": self.summary.node,
            "time": self.summary.at,
            "layout": Disks::from(self.layout),
            "signal": signal.name(),
            "unit": unit(signal),
            "available": reading.observation().map(|seen| seen.available),
            "capacity": reading.observation().map(|seen| seen.capacity),
            "reason": reading.reason(),
            "threshold": threshold,
            "pods": self.rows.iter().map(|row| self.row_json(row)).collect::<Value>(),
            "fastest_growing": self.growth_json(),
            "near_limits": near_limits.collect::<Value>(),
            "advice": self.advice_json(),
            "notes": self.notes,
        })
    }

    fn row_json(&self, row: &Row) -> Value {
        let listed = self.active(row).listed;
        json!({
            "namespace": listed.namespace,
            "name": listed.name,
            "exempt": row.ranked.is_exempt,
            "place": row.place,
            "usage": row.ranked.usage,
            "request": self.has_requests().then_some(row.ranked.request),
            "priority": listed.pod.priority,
            "qos": qos_name(listed.pod.qos()),
            "reason": self.why(row),
            "tied": row.ranked.is_tied,
            "must_go": self.order.shortfall.map(|_| row.is_taken),
            "phase": listed.phase,
            "terminating": listed.deadline.is_some(),
        })
    }

    fn growth_json(&self) -> Option<Value> {
        let (growth, basis) = match self.fastest {
            Fastest::Recent(growth) => (growth?, "recent"),
            Fastest::SinceStart(growth) => (growth, "since-start"),
            Fastest::Unknown => return None,
        };
        let listed = self.pods[growth.index].listed;
        Some(json!({
            "namespace": listed.namespace,
            "name": listed.name,
            "amount": growth.amount,
            "seconds": growth.seconds,
            "basis": basis,
        }))
    }

    fn advice_json(&self) -> Option<Value> {
        let advice = self.advice?;
        let change = |Change { value, row }| {
            let is_taken = self.order.shortfall.map(|_| row.is_taken);
            json!({"value": value, "place": row.place, "must_go": is_taken})
        };
        let listed = self.active(&advice.now).listed;
        Some(json!({
            "namespace": listed.namespace,
            "name": listed.name,
            "request": advice.request.map(change),
            "priority": advice.priority.map(change),
        }))
    }
}
