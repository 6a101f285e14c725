//! One node's past in Prometheus, as the entries that a recording of it would have.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_formats::storage::entry::{Entry, TimedSample};
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::Signal;

use crate::prometheus::{NodePast, Prometheus, ScrapedNode};

/// How far the data can be trusted.
pub struct Trust {
    pub are_settings_assumed: bool,
    /// The signals that are not measured as the kubelet measures them.
    pub approximate: Vec<Signal>,
    pub notes: Vec<String>,
}

/// Gives `take` the entries in order.
pub fn entries(
    prometheus: &Prometheus,
    node: &ScrapedNode,
    grid: Grid,
    mut take: impl FnMut(Entry),
) -> Result<Trust, QueryError> {
    let session = prometheus.partial_session();
    let past = NodePast::open(prometheus, &session, node, grid)?;
    take(Entry::Settings(past.settings.value.clone()));

    let mut approximate = BTreeSet::new();
    for figures in past.stretches() {
        let figures = figures?;
        for index in figures.indices() {
            let time = figures.grid.timestamp(index);
            let sample = TimedSample {
                time,
                at: Duration::from_secs(time.as_second().unsigned_abs()),
                is_pass: true,
                sample: figures.sample(index),
                dip: None,
                evictions: Vec::new(),
            };
            take(Entry::Sample(sample.into()));
        }
        approximate.extend(figures.approximate);
    }

    let mut notes = Vec::new();
    let are_settings_assumed = past.settings.is_assumed();
    if are_settings_assumed {
        notes.push(
            "The node has no agent, so its settings are assumed. Give them with --current-config."
                .to_owned(),
        );
    } else {
        notes.push("The node's latest settings are taken to have held throughout.".to_owned());
    }
    for (signal, source) in &approximate {
        notes.push(format!("{signal} is approximate: it is from {source}."));
    }
    for warning in session.into_warnings() {
        notes.push(format!("The server's answer is partial: {warning}"));
    }
    Ok(Trust {
        are_settings_assumed,
        approximate: approximate.into_iter().map(|(signal, _)| signal).collect(),
        notes,
    })
}
