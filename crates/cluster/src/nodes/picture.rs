//! The cluster at a glance: a square for each node, by pool.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::{count, markup};
use evictcast_report::document::{Document, Figure, HeadingLevel};
use evictcast_report::table::DIM;
use evictcast_signals::Signal;

use crate::nodes::judge::JudgedNode;
use crate::nodes::overview::Overview;
use crate::nodes::rows::Row;

/// For each bar of a square, the signals of which it shows the fullest.
const BARS: [&[Signal]; 4] = [
    &[Signal::Memory, Signal::AllocatableMemory],
    &[Signal::NodefsBytes, Signal::NodefsInodes],
    &[Signal::ImagefsBytes, Signal::ImagefsInodes],
    &[Signal::Pids],
];

pub(super) fn add(page: &mut Document, overview: &Overview) {
    let mut pools: BTreeMap<Option<&str>, Vec<&JudgedNode>> = BTreeMap::new();
    for node in &overview.nodes {
        pools.entry(node.object.pool()).or_default().push(node);
    }
    let unnamed = if pools.len() > 1 { "In no pool" } else { "All" };
    for (pool, nodes) in pools {
        let title = format!(
            "{}: {}",
            pool.unwrap_or(unnamed),
            count(nodes.len(), "node")
        );
        let squares: String = nodes.into_iter().map(square).collect();
        page.heading(HeadingLevel::Subsection, title);
        page.figure(Figure(format!("<div class=\"fleet\">\n{squares}</div>")));
    }
    page.figure(Figure::key([
        ("hard", "■ at or over a line"),
        ("soft", "■ close, or has a warning"),
        ("good", "■ healthy"),
        ("waiting", "■ not read, or only in part"),
    ]));
    page.line(
        DIM,
        "A square is a node. From the left, its bars are memory, nodefs, imagefs and PIDs. A full \
         bar has reached its threshold, or with none, the capacity. Point at a square for its \
         name.",
    );
}

fn square(node: &JudgedNode) -> String {
    let class = match node.needs_attention() {
        Some(true) if node.verdict.is_urgent() => "hard",
        Some(true) => "soft",
        Some(false) => "good",
        None => "waiting",
    };
    let row = Row::new(node, BTreeSet::new());
    let state = row
        .fault()
        .unwrap_or(format!("{} on {}", row.headroom(), row.closest()));

    // The square is 34 wide, with a margin of 4. A bar is 5 wide and 26 high, with 2 between bars.
    let mut bars = String::new();
    for (index, signals) in BARS.into_iter().enumerate() {
        let Some(fullness) = fullness(node, signals) else {
            continue;
        };
        let x = 4 + 7 * index;
        let height = 26.0 * fullness;
        let top = 30.0 - height;
        bars += &format!(r#"<rect class="track" x="{x}" y="4" width="5" height="26"/>"#);
        bars += &format!(r#"<rect x="{x}" y="{top:.1}" width="5" height="{height:.1}"/>"#);
    }
    if bars.is_empty() {
        bars += r#"<text x="17" y="23" text-anchor="middle">?</text>"#;
    }
    let title = markup(format!("{}: {state}", node.name()));
    format!(
        "<svg class=\"{class}\" viewBox=\"0 0 34 34\" \
         role=\"img\"><title>{title}</title>{bars}</svg>\n"
    )
}

/// How much of the way to its highest threshold the fullest of these signals has gone.
fn fullness(node: &JudgedNode, signals: &[Signal]) -> Option<f64> {
    let mut shares = Vec::new();
    for (signal, status) in &node.figures.as_ref()?.signals {
        if signals.contains(signal)
            && let Some(available) = status.available
            && let Some(capacity @ 1..) = status.capacity
        {
            let level = status
                .thresholds
                .iter()
                .filter_map(|threshold| threshold.value)
                .max()
                .unwrap_or(0);
            let used = capacity as f64 - available as f64;
            let usable = (capacity as f64 - level as f64).max(1.0);
            shares.push((used / usable).clamp(0.0, 1.0));
        }
    }
    shares.into_iter().max_by(f64::total_cmp)
}
