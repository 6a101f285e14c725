//! A node's present settings, worked out from what its agent last exported or from its other
//! series.

use std::collections::BTreeSet;

use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_formats::terms::unit;
use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, Series};
use evictcast_signals::{Filesystem, Key, Layout, Quantity, Resource, Signal, Threshold, Version};

use super::nodes::ScrapedNode;
use super::stand_ins::{KUBEPODS, MEMORY_LIMIT};
use super::targets::Exporter;
use crate::present_settings::{KeptBack, NodeFigures};

/// The agent's metrics that tell its settings, without `evictcast_`.
fn metrics() -> impl Iterator<Item = String> {
    let stems = ["threshold", "threshold_recovery", "signal_capacity"].into_iter();
    let amounts =
        stems.flat_map(|stem| ["bytes", "inodes", "pids"].map(|unit| format!("{stem}_{unit}")));
    let others = [
        "threshold_grace_period_seconds",
        "pressure_transition_period_seconds",
        "kubelet_info",
        "filesystem_info",
    ];
    amounts.chain(others.map(str::to_owned))
}

/// `None` if the node has no agent, or none that knew its thresholds.
pub(crate) fn fetch(
    session: &QuerySession,
    node: &ScrapedNode,
    grid: Grid,
) -> Result<Option<RecordedSettings>, QueryError> {
    let sources = node.sources.get(&Exporter::Evictcast).into_iter().flatten();
    let matchers: Vec<&str> = sources.map(|source| source.matchers.as_str()).collect();
    let settings_at = |matchers: &str, time| {
        let mut series = Vec::new();
        for metric in metrics() {
            series.extend(session.instant(&format!("evictcast_{metric}{{{matchers}}}"), time)?);
        }
        Ok::<_, QueryError>(Exported(series).settings())
    };
    for matchers in &matchers {
        if let Some(settings) = settings_at(matchers, grid.end())? {
            return Ok(Some(settings));
        }
    }
    // The node or its agent has gone, so it is asked about the moment of its last sample.
    for matchers in matchers {
        let range = grid.seconds();
        let step = grid.step;
        let last = format!(
            "max(max_over_time(timestamp(max(evictcast_signal_available_bytes{{{matchers}}}))\
             [{range}s:{step}s]))"
        );
        if let Some(last) = session.single_value(&last, grid.end())?
            && let Some(settings) = settings_at(matchers, last)?
        {
            return Ok(Some(settings));
        }
    }
    Ok(None)
}

/// Adds the node's memory and what is kept back of it, if its series tell. A node that has gone
/// gives its last figures.
pub(crate) fn add_memory(
    session: &QuerySession,
    node: &ScrapedNode,
    grid: Grid,
    figures: &mut NodeFigures,
) -> Result<(), QueryError> {
    let latest = |selector: String| {
        let seconds = grid.seconds();
        format!("(max({selector}) or max(last_over_time({selector}[{seconds}s])))")
    };
    let value = |query: String| session.single_value(&query, grid.end());
    let status = |name, resource| {
        latest(format!(
            r#"kube_node_status_{name}{{{},resource="{resource}"}}"#,
            node.by_name
        ))
    };
    figures.memory = value(status("capacity", "memory"))?;

    for source in node.sources.get(&Exporter::Cadvisor).into_iter().flatten() {
        let node = &source.matchers;
        let machine = latest(format!("machine_memory_bytes{{{node}}}"));
        let limit = latest(format!("{MEMORY_LIMIT}{{{node},{KUBEPODS}}}"));
        if figures.memory.is_none() {
            figures.memory = value(machine.clone())?;
        }
        if let Some(kept) = value(format!("{machine} - ({limit} > 0)"))? {
            figures.kept_back = Some(KeptBack::Reservations(kept.max(0)));
            return Ok(());
        }
    }
    let hugepages = format!(
        "sum(max by (resource) \
         (last_over_time(kube_node_status_capacity{{{},resource=~\"hugepages.*\"}}[{}s])))",
        node.by_name,
        grid.seconds()
    );
    let kept = format!(
        "{} - {} - ({hugepages} or vector(0))",
        status("capacity", "memory"),
        status("allocatable", "memory")
    );
    figures.kept_back = value(kept)?.map(KeptBack::WithThreshold);
    Ok(())
}

pub(crate) fn cores(
    session: &QuerySession,
    node: &ScrapedNode,
    grid: Grid,
) -> Result<Option<i64>, QueryError> {
    let of_cadvisor = node.sources.get(&Exporter::Cadvisor).into_iter().flatten();
    let of_cadvisor =
        of_cadvisor.map(|source| format!("max(machine_cpu_cores{{{}}})", source.matchers));
    for query in [format!(
        "max(kube_node_status_capacity{{{},resource=\"cpu\"}})",
        node.by_name
    )]
    .into_iter()
    .chain(of_cadvisor)
    {
        if let Some(cores) = session.single_value(&query, grid.end())? {
            return Ok(Some(cores));
        }
    }
    Ok(None)
}

struct Exported(Vec<Series>);

impl Exported {
    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Series> {
        self.0
            .iter()
            .filter(move |series| series.label("__name__").strip_prefix("evictcast_") == Some(name))
    }

    fn value(&self, name: &str, signal: &str, kind: &str) -> Option<i64> {
        let series = self
            .named(name)
            .find(|series| series.label("signal") == signal && series.label("kind") == kind);
        series?.whole_value()
    }

    fn amount(&self, stem: &str, signal: Signal, kind: &str) -> Option<i64> {
        let unit = unit(signal);
        self.value(&format!("{stem}_{unit}"), signal.name(), kind)
    }

    fn settings(&self) -> Option<RecordedSettings> {
        let period = self.value("pressure_transition_period_seconds", "", "");
        let mut hard = Vec::new();
        let mut soft = Vec::new();
        let mut grace = Vec::new();
        let mut reclaim = Vec::new();
        // The kubelet makes the other signals' thresholds itself.
        let is_written = |signal: &&Signal| {
            **signal != Signal::AllocatableMemory
                && signal.filesystem() != Some(Filesystem::Containerfs)
        };
        for &signal in Signal::ALL.iter().filter(is_written) {
            let mut minimum = 0;
            for (kind, map) in [("hard", &mut hard), ("soft", &mut soft)] {
                let Some(level) = self
                    .amount("threshold", signal, kind)
                    .filter(|level| *level > 0)
                else {
                    continue;
                };
                let capacity = self.amount("signal_capacity", signal, "");
                map.push(format!("{signal}<{}", spell(signal, level, capacity)));
                minimum = self
                    .amount("threshold_recovery", signal, kind)
                    .map_or(minimum, |recovery| recovery.saturating_sub(level));
            }
            let seconds = self.value("threshold_grace_period_seconds", signal.name(), "soft");
            if let Some(seconds) = seconds {
                grace.push(format!("{signal}={seconds}s"));
            }
            if minimum > 0 {
                reclaim.push(format!("{signal}={}", spell(signal, minimum, None)));
            }
        }
        if period.is_none() && hard.is_empty() && soft.is_empty() {
            return None;
        }

        // An empty map of hard thresholds is a setting too, since it turns the defaults off.
        let mut settings = vec![(Key::EvictionHard, hard.join(","))];
        for (key, map) in [
            (Key::EvictionSoft, soft),
            (Key::EvictionSoftGracePeriod, grace),
            (Key::EvictionMinimumReclaim, reclaim),
        ] {
            if !map.is_empty() {
                settings.push((key, map.join(",")));
            }
        }
        if let Some(seconds) = period {
            settings.push((Key::TransitionPeriod, format!("{seconds}s")));
        }
        let allocatable = self.amount("signal_capacity", Signal::AllocatableMemory, "");
        if let Some(allocatable) = allocatable
            && let Some(capacity) = self.amount("signal_capacity", Signal::Memory, "")
            && capacity > allocatable
        {
            let reserved = Quantity::bytes(capacity.saturating_sub(allocatable));
            settings.push((Key::KubeReserved, format!("memory={reserved}")));
        }
        // A kubelet that enforces allocatable copies the memory threshold to the pods' cgroup.
        let has_hard = |signal| self.amount("threshold", signal, "hard").is_some();
        if allocatable.is_some() && has_hard(Signal::Memory) && !has_hard(Signal::AllocatableMemory)
        {
            settings.push((Key::EnforceNodeAllocatable, "none".to_owned()));
        }
        let devices: BTreeSet<_> = self
            .named("filesystem_info")
            .map(|series| series.label("device"))
            .collect();
        Some(RecordedSettings {
            kubelet: self
                .named("kubelet_info")
                .next()
                .map_or(Version::NEWEST.to_string(), |series| {
                    series.label("version").to_owned()
                }),
            layout: (!devices.is_empty()).then_some(if devices.len() == 1 {
                Layout::Single
            } else {
                Layout::Dedicated
            }),
            config: settings
                .into_iter()
                .filter_map(|(key, value)| Some((key.flag()?.to_owned(), value)))
                .collect(),
            ..RecordedSettings::default()
        })
    }
}

/// A level as it was most likely written: as a round percentage, if one gives exactly that level.
fn spell(signal: Signal, level: i64, capacity: Option<i64>) -> String {
    let as_percent = capacity
        .filter(|capacity| *capacity > 0)
        .and_then(|capacity| {
            let text = format!(
                "{}%",
                (level as f64 * 1000.0 / capacity as f64).round() / 10.0
            );
            let threshold = Threshold::hard(signal, &text, Version::NEWEST)?;
            (threshold.level(capacity) == level).then_some(text)
        });
    let is_bytes = matches!(signal.resource(), Resource::Memory | Resource::Storage);
    as_percent.unwrap_or_else(|| {
        if is_bytes {
            Quantity::bytes(level).to_string()
        } else {
            level.to_string()
        }
    })
}
