//! The cluster at a glance: a tile for each node, by pool.

use std::collections::BTreeSet;

use evictcast_formats::base::text::{count, markup};
use evictcast_report::document::{Document, Figure, HeadingLevel};
use evictcast_report::table::DIM;

use crate::nodes::judge::JudgedNode;
use crate::nodes::overview::Overview;
use crate::nodes::rows::Row;

/// Of a pool's healthy nodes, only so many get a tile. They are those with the least headroom.
const MOST_HEALTHY: usize = 12;

pub(super) fn add(page: &mut Document, overview: &Overview) {
    // The nodes have the worst first, and so the pools do too.
    let mut pools: Vec<(Option<&str>, Vec<&JudgedNode>)> = Vec::new();
    for node in &overview.nodes {
        match pools
            .iter_mut()
            .find(|(pool, _)| *pool == node.object.pool())
        {
            Some((_, nodes)) => nodes.push(node),
            None => pools.push((node.object.pool(), vec![node])),
        }
    }
    let unnamed = if pools.len() > 1 { "In no pool" } else { "All" };
    for (pool, nodes) in pools {
        let title = format!(
            "{}: {}",
            pool.unwrap_or(unnamed),
            count(nodes.len(), "node")
        );
        let (healthy, others): (Vec<_>, Vec<_>) = nodes
            .into_iter()
            .partition(|node| node.needs_attention() == Some(false));
        let shown = others.iter().chain(healthy.iter().take(MOST_HEALTHY));
        let tiles: String = shown.map(|node| tile(node)).collect();
        page.heading(HeadingLevel::Subsection, title);
        page.figure(Figure(format!("<div class=\"fleet\">\n{tiles}</div>")));
        if healthy.len() > MOST_HEALTHY {
            page.line(
                DIM,
                format!(
                    "And {}.",
                    count(healthy.len() - MOST_HEALTHY, "more healthy node")
                ),
            );
        }
    }
}

fn tile(node: &JudgedNode) -> String {
    let class = match node.needs_attention() {
        Some(true) if node.verdict.is_urgent() => "hard",
        Some(true) => "soft",
        Some(false) => "good",
        None => "waiting",
    };
    let row = Row::new(node, BTreeSet::new());
    let state = row.forecast().unwrap_or(node.verdict.name().to_owned());
    let figure = match node.closest() {
        Some(closest) if closest.is_exhausted() => format!("{} is used up", closest.signal()),
        Some(closest) => format!(
            "{} of headroom on {}",
            closest.headroom_text(),
            closest.signal()
        ),
        None => "not read".to_owned(),
    };
    format!(
        "<div class=\"tile {class}\"><strong>{}</strong>{}<span>{}</span></div>\n",
        markup(node.name()),
        markup(state),
        markup(figure)
    )
}
