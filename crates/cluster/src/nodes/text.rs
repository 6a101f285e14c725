//! `nodes` for a terminal.

use anstyle::Style;

use super::fleet::Fleet;
use super::judge::Danger;
use super::rows::Row;
use super::rows::{self};
use evictcast_formats::base::program;
use evictcast_node::findings::Severity;
use evictcast_report::table::BAD;
use evictcast_report::table::CAUTION;
use evictcast_report::table::DIM;
use evictcast_report::table::GOOD;
use evictcast_report::table::PLAIN;
use evictcast_report::table::Table;
use evictcast_report::table::bar;
use evictcast_report::table::cell;
use evictcast_report::table::join_sections;
use evictcast_report::table::lines;

/// The JSON and the page have them all.
const MOST_WORKLOADS: usize = 20;

pub fn render(fleet: &Fleet) -> String {
    let worst = fleet.nodes.first().map_or(Danger::Fine, |node| node.danger());
    let (shown, folded) = rows::rows(fleet);
    let read =
        shown.iter().map(|row| row.node).chain(&fleet.nodes).find(|node| node.figures.is_some());
    let next = read.map(|node| {
        let (program, name) = (program::name(), node.name());
        format!("For one node: `{program} status --node {name}`, and likewise `doctor` for the fixes and `pods` for the order.")
    });
    join_sections([
        lines(style(worst), [fleet.headline()]) + &lines(CAUTION, fleet.refusal()),
        nodes(&shown) + &lines(PLAIN, folded),
        conditions(fleet),
        at_risk(fleet),
        findings(fleet),
        lines(DIM, fleet.notes().into_iter().chain(next)),
    ])
}

fn style(danger: Danger) -> Style {
    match danger {
        Danger::Fine => GOOD,
        _ if danger <= Danger::Imminent => BAD,
        _ => CAUTION,
    }
}

fn nodes(rows: &[Row]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let has_forecast = rows.iter().any(|row| !row.forecast.is_empty());
    let forecast = has_forecast.then_some("FORECAST");
    let headings = ["NODE", "CLOSEST", ">HEADROOM", ""]
        .into_iter()
        .chain(forecast)
        .chain(["NEXT VICTIM", "FINDINGS"]);
    let mut table = Table::new(&Vec::from_iter(headings));
    for Row { node, closest, headroom, forecast, victim, findings, fault } in rows {
        let mut name = node.name();
        if node.figures.is_some() {
            let style =
                if node.danger() < Danger::Misconfigured { style(node.danger()) } else { PLAIN };
            let lead = [
                cell(PLAIN, std::mem::take(&mut name)),
                cell(PLAIN, closest),
                cell(style, headroom),
                bar(style, node.closest().map(|closest| closest.share)),
            ];
            table.row(
                lead.into_iter()
                    .chain(has_forecast.then(|| cell(style, forecast)))
                    .chain([cell(PLAIN, victim), cell(CAUTION, findings)]),
            );
        }
        if let Some(fault) = fault {
            table.row([cell(PLAIN, name), cell(CAUTION, fault)]);
        }
    }
    table.render()
}

fn conditions(fleet: &Fleet) -> String {
    let conditions = rows::conditions(fleet);
    let mut table = Table::new(&["NODE", "CONDITION", "THE NODE SAYS", "EVICTCAST SAYS"]);
    conditions.iter().for_each(|row| table.plain_row(row));
    if conditions.is_empty() {
        String::new()
    } else {
        table.render() + &lines(DIM, rows::disagreement(fleet, &conditions))
    }
}

fn at_risk(fleet: &Fleet) -> String {
    let mut table = Table::new(&["AT RISK", ">PODS", "WHY"]);
    for (workload, risk) in fleet.at_risk.iter().take(MOST_WORKLOADS) {
        table.plain_row([
            format!("{} {}/{}", workload.kind, workload.namespace, workload.name),
            risk.pods.to_string(),
            risk.why(),
        ]);
    }
    let more = fleet.at_risk.len().checked_sub(MOST_WORKLOADS).filter(|more| *more > 0);
    let more = more.map(|more| format!("And {more} more, which --output json and --report list."));
    if fleet.at_risk.is_empty() { String::new() } else { table.render() + &lines(DIM, more) }
}

fn findings(fleet: &Fleet) -> String {
    let (findings, mut table) = (fleet.findings(), Table::new(&["FINDING", "", ">NODES", ""]));
    for shared in &findings {
        let finding = shared.finding;
        let style = match finding.severity {
            Severity::Critical => BAD,
            Severity::Warning => CAUTION,
            Severity::Info => DIM,
        };
        table.row([
            cell(PLAIN, finding.id.name()),
            cell(style, finding.severity.name()),
            cell(PLAIN, shared.nodes.len()),
            cell(PLAIN, shared.whose()),
        ]);
        if finding.severity > Severity::Info {
            table.row([cell(DIM, format!("  {}", finding.message))]);
        }
    }
    if findings.is_empty() { String::new() } else { table.render() }
}
