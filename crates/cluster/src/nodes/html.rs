//! `nodes --report`: one page with a picture of the fleet, to attach to a ticket.

use std::collections::BTreeMap;

use evictcast_signals::Signal;

use super::fleet::Fleet;
use super::judge::Danger;
use super::judge::NodeResult;
use super::rows;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::markup;
use evictcast_formats::base::text::rfc3339;
use evictcast_report::fix::fix_text;
use evictcast_report::page::page;
use evictcast_report::page::paragraphs;
use evictcast_report::page::table;

const KEY: &str = r#"<p class="key dim"><span class="hard">■ at or over a line</span><span class="soft">■ close, or has a warning</span><span class="good">■ healthy</span><span class="waiting">■ not read, or only in part</span></p>
<p class="dim">A square is a node. From the left, its bars are memory, nodefs, imagefs and PIDs. A full bar has reached its threshold, or with none, the capacity. Point at a square for its name.</p>
"#;
/// For each bar, the signals of which it shows the fullest.
const BARS: [&[Signal]; 4] = [
    &[Signal::Memory, Signal::AllocatableMemory],
    &[Signal::NodefsBytes, Signal::NodefsInodes],
    &[Signal::ImagefsBytes, Signal::ImagefsInodes],
    &[Signal::Pids],
];

pub fn render(fleet: &Fleet) -> String {
    let (shown, folded) = rows::rows(fleet);
    let shown = shown.into_iter().map(|row| {
        let remarks = [Some(row.forecast), Some(row.findings), row.fault].into_iter().flatten();
        let remarks = Vec::from_iter(remarks.filter(|text| !text.is_empty())).join("; ");
        [row.node.name().to_owned(), row.closest, row.headroom, row.victim, remarks]
    });
    let at_risk = fleet.at_risk.iter().map(|(workload, risk)| {
        [
            format!("{} {}/{}", workload.kind, workload.namespace, workload.name),
            risk.pods.to_string(),
            risk.why(),
        ]
    });
    let conditions = rows::conditions(fleet);
    let body = [
        format!("<h1>{}</h1>\n", markup(fleet.headline())),
        paragraphs("dim", [format!("{}, at {}", fleet.server, rfc3339(fleet.taken))]),
        paragraphs("bad", fleet.refusal()),
        picture(fleet),
        format!(
            "<div class=\"nodes\">{}</div>\n",
            table("Nodes", ["Node", "Closest", "Headroom", "Next victim", "Remarks"], shown)
        ),
        paragraphs("", folded),
        table(
            "Conditions",
            ["Node", "Condition", "The Node says", "evictcast says"],
            conditions.clone(),
        ),
        paragraphs("dim", rows::disagreement(fleet, &conditions)),
        table("Workloads at risk", ["Workload", "Pods", "Why"], at_risk),
        findings(fleet),
        paragraphs("dim", fleet.notes()),
    ];
    page("Nodes", &body.concat())
}

fn picture(fleet: &Fleet) -> String {
    let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
    fleet.nodes.iter().for_each(|node| pools.entry(node.object.pool()).or_default().push(node));
    let pool = |(name, nodes): (&Option<&str>, &Vec<&NodeResult>)| {
        let name = name.unwrap_or(if pools.len() > 1 { "In no pool" } else { "All" });
        let squares: String = nodes.iter().map(|node| square(node)).collect();
        format!(
            "<h3>{}: {}</h3>\n<div class=\"fleet\">\n{squares}</div>\n",
            markup(name),
            count(nodes.len(), "node")
        )
    };
    pools.iter().map(pool).collect::<String>() + KEY
}

fn square(node: &NodeResult) -> String {
    let class = match node.danger() {
        Danger::Fine => "good",
        Danger::Unread => "waiting",
        danger if danger <= Danger::Imminent => "hard",
        _ => "soft",
    };
    let row = rows::row(node, &[]);
    let state = row.fault.unwrap_or(format!("{} on {}", row.headroom, row.closest));
    let bar = |(index, signals): (usize, &[Signal])| {
        let (x, height) = (4 + 7 * index, 26.0 * fullness(node, signals)?);
        Some(format!(
            r#"<rect class="track" x="{x}" y="4" width="5" height="26"/><rect x="{x}" y="{:.1}" width="5" height="{height:.1}"/>"#,
            30.0 - height
        ))
    };
    let bars: String = BARS.into_iter().enumerate().filter_map(bar).collect();
    let bars = if bars.is_empty() {
        r#"<text x="17" y="23" text-anchor="middle">?</text>"#
    } else {
        &bars
    };
    format!(
        "<svg class=\"{class}\" viewBox=\"0 0 34 34\" role=\"img\"><title>{}: {}</title>{bars}</svg>\n",
        markup(node.name()),
        markup(state)
    )
}

/// How much of the way to its highest threshold the fullest of these signals has gone.
fn fullness(node: &NodeResult, signals: &[Signal]) -> Option<f64> {
    let statuses =
        node.figures.as_ref()?.signals.iter().filter(|(signal, _)| signals.contains(signal));
    let shares = statuses.filter_map(|(_, status)| {
        let (available, capacity) =
            (status.available? as f64, status.capacity.filter(|capacity| *capacity > 0)? as f64);
        let level =
            status.thresholds.iter().filter_map(|threshold| threshold.value).max().unwrap_or(0)
                as f64;
        Some(((capacity - available) / (capacity - level).max(1.0)).clamp(0.0, 1.0))
    });
    shares.max_by(f64::total_cmp)
}

fn findings(fleet: &Fleet) -> String {
    let entries = fleet.findings().into_iter().map(|shared| {
        let (finding, example) = (shared.finding, shared.nodes[0].name());
        format!(
            "<details><summary><strong>{}</strong> ({}) on {}: {}</summary>\n{}<pre>{}</pre></details>\n",
            finding.id.name(),
            finding.severity.name(),
            count(shared.nodes.len(), "node"),
            markup(shared.whose()),
            paragraphs("", [format!("On {example}: {} {}", finding.message, finding.consequence)]),
            Vec::from_iter(fix_text(&finding.fix).lines().map(markup)).join("\n"),
        )
    });
    Some(entries.collect::<String>())
        .filter(|entries| !entries.is_empty())
        .map(|entries| format!("<h2>Findings</h2>\n{entries}"))
        .unwrap_or_default()
}
