//! What `nodes` says, in a terminal and on the page that `--report` writes.

use anstyle::Style;
use evictcast_formats::base::program;
use evictcast_formats::base::text::{count, list, rfc3339, some_of};
use evictcast_formats::kube::identity::Workload;
use evictcast_node::findings::Severity;
use evictcast_node::model::closest::Closest;
use evictcast_node::model::verdict::Verdict;
use evictcast_report::document::{Document, HeadingLevel, Medium};
use evictcast_report::fix::fix_text;
use evictcast_report::table::{BAD, CAUTION, DIM, GOOD, PLAIN, Table, bar, cell};
use evictcast_signals::{Condition, Status};

use crate::nodes::overview::Overview;
use crate::nodes::rows::{Row, Rows};
use crate::nodes::workloads::Risk;
use crate::nodes::{picture, rows};

/// What fits on a screen. The JSON and the page have them all.
const MOST_WORKLOADS: usize = 20;

pub fn document(overview: &Overview) -> Document {
    let Rows { shown, folded } = rows::rows(overview);
    let mut document = Document::default();

    let worst = overview
        .nodes
        .first()
        .map_or(GOOD, |node| style(node.verdict));
    document.conclusion(worst, overview.headline());
    let page = document.only_in(Medium::Page);
    page.line(
        DIM,
        format!("{}, at {}", overview.server, rfc3339(overview.taken)),
    );
    document.lines(CAUTION, overview.refusal());
    picture::add(document.only_in(Medium::Page), overview);

    document
        .section()
        .titled_table("Nodes", nodes_table(&shown))
        .lines(PLAIN, folded);
    add_conditions(document.section(), overview);
    add_workloads(document.section(), &overview.at_risk);
    add_recent_losses(document.section(), overview);
    add_findings(document.section(), overview);

    document.section().lines(DIM, overview.notes());
    document.details("Notes").lines(DIM, overview.minor_notes());
    document
        .only_in(Medium::Terminal)
        .lines(PLAIN, next_step(overview));
    document
}

/// The command for the node that is worst off, if that needs anything.
fn next_step(overview: &Overview) -> Option<String> {
    let mut nodes = overview.nodes.iter();
    let worst = nodes.find(|node| node.needs_attention() == Some(true))?;
    // Each of these commands asks the kubelet.
    if worst.figures.as_ref()?.scrape.is_some() {
        return None;
    }
    let (command, result) = match worst.verdict {
        verdict if verdict.calls_for_relief() => {
            ("relieve", "shows whether moving a pod would help")
        }
        Verdict::Exhausted(_) => (
            "doctor",
            "gives the fix. Free some space before you apply it",
        ),
        verdict if verdict.is_about_load() => ("status", "shows its signals"),
        _ => ("doctor", "gives the fix"),
    };
    Some(format!(
        "Start with {0}: `{1} {command} {0}` {result}.",
        worst.name(),
        program::name()
    ))
}

fn style(verdict: Verdict) -> Style {
    if verdict.is_urgent() {
        BAD
    } else if verdict.needs_attention() == Some(false) {
        GOOD
    } else {
        CAUTION
    }
}

fn nodes_table(rows: &[Row]) -> Table {
    let has_forecast = rows.iter().any(|row| row.forecast().is_some());
    let mut headings = vec!["NODE", "CLOSEST", ">HEADROOM", ""];
    if has_forecast {
        headings.push("FORECAST");
    }
    headings.extend(["NEXT VICTIM", "FINDINGS"]);

    let mut table = Table::new(&headings);
    for row in rows {
        let node = row.node;
        if node.figures.is_none() {
            table.row([
                cell(PLAIN, node.name()),
                cell(CAUTION, row.fault().unwrap_or_default()),
            ]);
            continue;
        }
        let style = if node.verdict.is_about_load() {
            style(node.verdict)
        } else {
            PLAIN
        };
        let mut cells = vec![
            cell(PLAIN, node.name()),
            cell(PLAIN, row.closest()),
            cell(style, row.headroom()),
            bar(style, node.closest().map(Closest::share_left)),
        ];
        if has_forecast {
            cells.push(cell(style, row.forecast().unwrap_or_default()));
        }
        cells.push(cell(PLAIN, row.victim()));
        cells.push(cell(CAUTION, list(row.findings.iter().map(|id| id.name()))));
        table.row(cells);
        if let Some(fault) = row.fault() {
            table.row([cell(PLAIN, ""), cell(CAUTION, fault)]);
        }
    }
    table
}

/// Each condition that is amiss, by the Node's account or by ours.
fn add_conditions(document: &mut Document, overview: &Overview) {
    let mut table = Table::new(&["NODE", "CONDITION", "THE NODE SAYS", "EVICTCAST SAYS"]);
    let mut accounts_differ = false;
    for node in &overview.nodes {
        let told = |name| node.object.condition(name).unwrap_or("nothing");
        if node.object.is_not_ready() {
            table.plain_row([node.name(), "Ready", told("Ready"), "-"]);
        }
        for &condition in Condition::ALL {
            let ours = node.our_status(condition);
            let node_has_it = node.object.has(condition);
            if node_has_it || ours == Status::True {
                table.plain_row([
                    node.name(),
                    condition.name(),
                    told(condition.name()),
                    &ours.to_string(),
                ]);
                accounts_differ |= ours != Status::Unknown && node_has_it != (ours == Status::True);
            }
        }
    }
    document.titled_table("Conditions", table);
    if accounts_differ && !overview.is_what_if {
        document.line(
            DIM,
            "A Node reports pressure up to 20 s late, and for 5 minutes after it has passed, by \
             default.",
        );
    }
}

fn add_workloads(document: &mut Document, at_risk: &[(Workload, Risk)]) {
    let table = |most| {
        let mut table = Table::new(&["AT RISK", ">PODS", "WHY"]);
        for (workload, risk) in at_risk.iter().take(most) {
            table.plain_row([workload.to_string(), risk.pods.to_string(), risk.why()]);
        }
        table
    };
    document
        .only_in(Medium::Page)
        .titled_table("Workloads at risk", table(at_risk.len()));
    let terminal = document
        .only_in(Medium::Terminal)
        .table(table(MOST_WORKLOADS));
    if at_risk.len() > MOST_WORKLOADS {
        let more = at_risk.len() - MOST_WORKLOADS;
        terminal.line(
            DIM,
            format!("And {more} more, which --output json and --report list."),
        );
    }
}

fn add_recent_losses(document: &mut Document, overview: &Overview) {
    let mut named = Vec::new();
    for (node, lost) in overview.losing_nodes() {
        named.push(format!("{lost} on {node}"));
    }
    if !named.is_empty() {
        let words = format!(
            "Pods lost to resources in the last day: {}. `{} why -A` says why.",
            some_of(&named, 5),
            program::name()
        );
        document.line(CAUTION, words);
    }
    if let Some(losses) = &overview.recent_losses {
        document.lines(
            DIM,
            losses
                .gaps
                .iter()
                .map(|gap| format!("Of the last day's deaths: {gap}")),
        );
    }
}

/// A terminal gets a table. A page has room for each finding's fix.
fn add_findings(document: &mut Document, overview: &Overview) {
    let findings = overview.findings();
    if !findings.is_empty() {
        document
            .only_in(Medium::Page)
            .heading(HeadingLevel::Section, "Findings");
    }
    let mut serious = Table::new(&["FINDING", "", ">NODES", ""]);
    let mut minor = Table::new(&["MINOR FINDING", "", ">NODES", ""]);
    for shared in &findings {
        let finding = shared.finding;
        let id = finding.id.name();
        let severity = finding.severity.name();
        let style = match finding.severity {
            Severity::Critical => BAD,
            Severity::Warning => CAUTION,
            Severity::Info => DIM,
        };
        let table = if finding.severity == Severity::Info {
            &mut minor
        } else {
            &mut serious
        };
        table.row([
            cell(PLAIN, id),
            cell(style, severity),
            cell(PLAIN, shared.nodes.len()),
            cell(PLAIN, shared.whose()),
        ]);
        if finding.severity > Severity::Info {
            table.row([cell(DIM, format!("  {}", finding.message))]);
        }

        let mut details = Document::default();
        details.line(
            PLAIN,
            format!(
                "On {}: {} {}",
                shared.nodes[0].name(),
                finding.message,
                finding.consequence
            ),
        );
        details.code(&fix_text(&finding.fix));
        let nodes = count(shared.nodes.len(), "node");
        document.folded(
            format!("{id} ({severity}) on {nodes}: {}", shared.whose()),
            details,
        );
    }
    let terminal = document.only_in(Medium::Terminal);
    terminal.table(serious);
    terminal.section().details("Minor findings").table(minor);
}
