//! `nodes --output json`. It is written a node at a time, so that a large fleet takes little memory.

use std::io::Write;
use std::io::{self};

use evictcast_signals::Condition;
use serde::Serialize;
use serde::Serializer;
use serde_json::Map;
use serde_json::Value;
use serde_json::json;

use super::fleet::Fleet;
use super::judge::Danger;
use super::judge::NodeResult;
use evictcast_formats::base::text::rfc3339;
use evictcast_report::findings::finding_json;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    totals: Value,
    #[serde(serialize_with = "each_node")]
    nodes: &'a [NodeResult],
}

fn each_node<S: Serializer>(nodes: &[NodeResult], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(nodes.iter().map(node))
}

pub fn write(fleet: &Fleet, mut out: impl Write) -> io::Result<()> {
    let at_risk = fleet.at_risk.iter().map(|(workload, risk)| {
        json!({
            "namespace": workload.namespace,
            "kind": workload.kind,
            "name": workload.name,
            "pods": risk.pods,
            "next_in_line": risk.next_in_line,
            "why": risk.why(),
        })
    });
    let findings = fleet.findings().into_iter().map(|shared| {
        json!({"id": shared.finding.id.name(), "severity": shared.finding.severity.name(), "nodes": shared.nodes.len()})
    });
    let totals = json!({
        "time": rfc3339(fleet.taken),
        "server": fleet.server,
        "headline": fleet.headline(),
        "need_attention": fleet.needing_attention(),
        "unread": fleet.unread(),
        "interrupted": fleet.was_interrupted,
        "at_risk": at_risk.collect::<Value>(),
        "findings": findings.collect::<Value>(),
        "notes": fleet.refusal().into_iter().chain(fleet.notes()).collect::<Value>(),
    });
    serde_json::to_writer_pretty(&mut out, &Document { totals, nodes: &fleet.nodes })?;
    writeln!(out).and_then(|()| out.flush())
}

fn node(node: &NodeResult) -> Value {
    let figures = node.figures.as_ref();
    let conditions = Condition::ALL.iter().map(|&condition| {
        let both = json!({"node": node.object.condition(condition.name()), "evictcast": node.our_status(condition).to_string()});
        (condition.to_string(), both)
    });
    let closest = node.closest().map(|closest| {
        json!({"signal": closest.signal.name(), "kind": closest.threshold.map(|threshold| threshold.kind()), "headroom": closest.headroom})
    });
    let victim = figures.and_then(|figures| figures.next_victim.as_ref());
    json!({
        "name": node.name(),
        "error": node.error.clone().map(String::from),
        "verdict": node.verdict().name(),
        "needs_attention": Some(node.danger() < Danger::Unread).filter(|needs| *needs || node.error.is_none()),
        "pool": node.object.pool(),
        "ready": node.object.condition("Ready"),
        "conditions": conditions.collect::<Map<_, _>>(),
        "closest": closest,
        "signals": figures.map(|figures| figures.signals.iter().map(|(signal, status)| (signal.to_string(), json!(status))).collect::<Map<_, _>>()),
        "findings": figures.map(|figures| figures.checked.findings.iter().map(finding_json).collect::<Value>()),
        "skipped": figures.map(|figures| figures.checked.skipped.iter().map(|rule| rule.id.name()).collect::<Value>()),
        "next_victim": victim.map(|(namespace, name)| json!({"namespace": namespace, "name": name})),
        "evicted_pods": node.evicted_pods,
        "has_forecast": figures.is_some_and(|figures| matches!(figures.forecast, Some(Ok(_)))),
    })
}
