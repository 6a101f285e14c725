//! `nodes --output json`. It is written a node at a time, so that a large overview takes little
//! memory.

use std::io::{self, Write};

use evictcast_formats::base::text::rfc3339;
use evictcast_node::model::next_victim::NextVictim;
use evictcast_report::findings::finding_json;
use evictcast_signals::Condition;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::judge::JudgedNode;
use super::overview::Overview;
use crate::nodes::judge::{AgentForecast, Figures};
use crate::nodes::reading::ReadFault;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    totals: Value,
    #[serde(serialize_with = "each_node")]
    nodes: &'a [JudgedNode],
}

fn each_node<S: Serializer>(nodes: &[JudgedNode], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(nodes.iter().map(node))
}

pub fn write(overview: &Overview, mut out: impl Write) -> io::Result<()> {
    let at_risk = overview.at_risk.iter().map(|(workload, risk)| {
        json!({
            "namespace": workload.namespace,
            "kind": workload.kind,
            "name": workload.name,
            "pods": risk.pods,
            "next_in_line": risk.next_in_line,
            "why": risk.why(),
        })
    });
    let findings = overview.findings().into_iter().map(|shared| {
        json!({
            "id": shared.finding.id.name(),
            "severity": shared.finding.severity.name(),
            "nodes": shared.nodes.len(),
        })
    });
    let recent_losses = overview.recent_losses.as_ref().map(|losses| {
        let nodes: std::collections::BTreeMap<_, _> = overview.losing_nodes().into_iter().collect();
        json!({"nodes": nodes, "failures": losses.gaps})
    });
    let notes = overview
        .refusal()
        .into_iter()
        .chain(overview.notes())
        .chain(overview.minor_notes());
    let totals = json!({
        "lost_in_last_day": recent_losses,
        "time": rfc3339(overview.taken),
        "server": overview.server,
        "headline": overview.headline(),
        "need_attention": overview.needing_attention(),
        "unread": overview.unread(),
        "interrupted": overview.was_interrupted,
        "at_risk": at_risk.collect::<Value>(),
        "findings": findings.collect::<Value>(),
        "notes": notes.collect::<Value>(),
    });
    serde_json::to_writer_pretty(
        &mut out,
        &Body {
            totals,
            nodes: &overview.nodes,
        },
    )?;
    writeln!(out).and_then(|()| out.flush())
}

fn node(node: &JudgedNode) -> Value {
    let mut conditions = Map::new();
    for &condition in Condition::ALL {
        let told = node.object.condition(condition.name());
        let ours = node.our_status(condition).to_string();
        conditions.insert(
            condition.to_string(),
            json!({"node": told, "evictcast": ours}),
        );
    }
    let closest = node.closest().map(|closest| {
        json!({
            "signal": closest.signal().name(),
            "kind": closest.threshold().map(|threshold| threshold.kind()),
            "headroom": closest.headroom(),
        })
    });
    let figures = node.figures.as_ref();
    let signals: Option<Map<_, _>> = figures.map(|figures| {
        figures
            .signals
            .iter()
            .map(|(signal, status)| (signal.to_string(), json!(status)))
            .collect()
    });
    let scrape = figures.and_then(|figures| figures.scrape);
    let from_prometheus = scrape.map(|scrape| {
        json!({
            "time": rfc3339(scrape.at),
            "thresholds_assumed": scrape.are_thresholds_assumed,
        })
    });
    let checked = figures.filter(|_| scrape.is_none());
    let findings: Option<Value> =
        checked.map(|figures| figures.checked.findings.iter().map(finding_json).collect());
    let skipped: Option<Value> = checked.map(|figures| {
        figures
            .checked
            .skipped
            .iter()
            .map(|rule| rule.id.name())
            .collect()
    });
    let next_victim = match figures {
        Some(Figures {
            next_victim: NextVictim::Pod(pod),
            ..
        }) => Some(pod),
        _ => None,
    };
    let has_forecast = matches!(
        figures,
        Some(Figures {
            forecast: AgentForecast::Given(_),
            ..
        })
    );
    json!({
        "name": node.name(),
        "error": node.fault.as_ref().map(ReadFault::to_string),
        "verdict": node.verdict.name(),
        "needs_attention": node.needs_attention(),
        "pool": node.object.pool(),
        "ready": node.object.condition("Ready"),
        "conditions": conditions,
        "closest": closest,
        "signals": signals,
        "findings": findings,
        "skipped": skipped,
        "next_victim": next_victim,
        "evicted_pods": node.evicted_pods,
        "has_forecast": has_forecast,
        "from_prometheus": from_prometheus,
    })
}
