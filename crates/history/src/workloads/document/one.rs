//! One workload: its containers, a chart of their use, and what its proposal would do.

use evictcast_formats::base::text::{bytes, count, sentence, span_of};
use evictcast_node::advice::sizing::RULE;
use evictcast_report::chart::{LineChart, sparkline};
use evictcast_report::document::{Document, Field, Figure, Medium};
use evictcast_report::table::{BOLD, CAUTION, GOOD, PLAIN, Table};
use evictcast_signals::{Quantity, Resource};

use super::price_words;
use crate::prometheus::usage::Metered;
use crate::workloads::assess::storage::storage_size_of;
use crate::workloads::assess::{Assessed, Status};
use crate::workloads::past::Record;
use crate::workloads::risk::RiskKind;

pub(super) fn add(document: &mut Document, assessed: &Assessed, has_prometheus: bool) {
    let name = &assessed.running.workload;
    let (style, verdict) = match assessed.status() {
        Status::AtRisk => (BOLD, "is at risk"),
        Status::Oversized => (GOOD, "is safe, and requests far more than it uses"),
        Status::Sound => (GOOD, "is sound"),
        Status::Unknown => (CAUTION, "could not be judged, because it has no history"),
    };
    document
        .section()
        .conclusion(style, format!("{name} {verdict}."));
    add_charts(document, assessed);

    let field = |label, sentences| Field {
        label,
        style: PLAIN,
        sentences,
    };
    let risks = |kind| {
        let found = assessed.risks.iter().filter(|risk| risk.kind() == kind);
        found.map(sentence).collect()
    };
    document.section().fields(vec![
        field("As a victim", risks(RiskKind::Victim)),
        field("To others", risks(RiskKind::Danger)),
        field("Its own limits", risks(RiskKind::OwnLimit)),
        field("What to change", assessed.changes(has_prometheus)),
        field("Effect", effect(assessed)),
        field("Note", assessed.notes()),
    ]);
    document.section().table(sizes(assessed));
    add_sparklines(document.section(), assessed);

    if assessed.has_proposal() {
        document
            .section()
            .details("The rule")
            .fields(vec![field("The rule", vec![RULE.to_owned()])]);
    }
    if let Some(patch) = assessed.patch() {
        document
            .section()
            .line(
                PLAIN,
                "This patch makes the change. --patch prints it alone, \
         for `kubectl patch` or kustomize.",
            )
            .code(&patch);
    }
}

fn effect(assessed: &Assessed) -> Vec<String> {
    let mut sentences = Vec::new();
    if !assessed.has_proposal() {
        return sentences;
    }
    if let Some([now, proposed]) = assessed.standing {
        sentences.push(format!(
            "At its peak it would then be first in line on {} of {}. Now it is on {}.",
            proposed.first_on,
            count(now.nodes, "node"),
            now.first_on
        ));
    }
    sentences.push(format!(
        "That requests {} in all, for {}.",
        price_words(assessed.price()),
        count(assessed.replicas(), "pod")
    ));
    sentences
}

/// The present size, and after an arrow the new one.
fn with_change(now: Option<i64>, new: Option<i64>) -> String {
    let written =
        |size: Option<i64>| size.map_or("none".to_owned(), |it| Quantity::bytes(it).to_string());
    if new == now {
        written(now)
    } else {
        format!("{} → {}", written(now), written(new))
    }
}

fn sizes(assessed: &Assessed) -> Table {
    let peak = |peak: Option<i64>| peak.map_or("not known".to_owned(), bytes);
    let mut table = Table::new(&["CONTAINER", "RESOURCE", ">PEAK", "REQUEST", "LIMIT"]);
    for size in &assessed.sizes {
        let is_blank =
            size.past.is_none() && size.new.request.is_none() && size.new.limit.is_none();
        if size.resource == Resource::Memory || !is_blank {
            table.plain_row([
                size.container.clone(),
                size.resource.name().to_owned(),
                peak(size.past.map(|it| it.peak)),
                with_change(size.now.request, size.new.request),
                with_change(size.now.limit, size.new.limit),
            ]);
        }
    }
    if let Some(past) = assessed.running.storage_of_pod() {
        let now = storage_size_of(&assessed.running.spec);
        let new = storage_size_of(&assessed.proposed);
        table.plain_row([
            "(the whole pod)".to_owned(),
            Resource::Storage.name().to_owned(),
            bytes(past.peak),
            with_change(now.request, new.request),
            with_change(now.limit, new.limit),
        ]);
    }
    for volume in &assessed.volumes {
        table.plain_row([
            String::new(),
            format!("emptyDir {}", volume.name),
            peak(volume.peak),
            String::new(),
            with_change(Some(volume.limit), volume.proposed.or(Some(volume.limit))),
        ]);
    }
    table
}

/// A curve, with the sizes that it is held to.
struct Plot<'a> {
    name: String,
    resource: Resource,
    record: &'a Record,
    levels: Vec<(&'static str, i64)>,
}

fn plots(assessed: &Assessed) -> Vec<Plot<'_>> {
    let mut plots = Vec::new();
    for (metered, record) in &assessed.running.past.records {
        let mut levels = Vec::new();
        let (name, resource) = match metered {
            Metered::Memory(container) => {
                let mut sizes = assessed.sizes.iter();
                let Some(size) = sizes.find(|it| it.container == *container) else {
                    continue;
                };
                levels.extend(size.now.limit.map(|it| ("limit", it)));
                let request = size
                    .now
                    .request
                    .filter(|_| size.now.request != size.now.limit);
                levels.extend(request.map(|it| ("request", it)));
                (format!("memory of {container}"), Resource::Memory)
            }
            Metered::PodStorage => {
                let limit = storage_size_of(&assessed.running.spec).limit;
                levels.extend(limit.map(|it| ("limit", it)));
                ("ephemeral storage".to_owned(), Resource::Storage)
            }
            Metered::EmptyDir(name) => {
                let volume = assessed.volumes.iter().find(|it| it.name == *name);
                levels.extend(volume.map(|it| ("sizeLimit", it.limit)));
                (format!("emptyDir {name}"), Resource::Storage)
            }
            Metered::ContainerStorage(_) => continue,
        };
        if record.curve.len() > 1 {
            plots.push(Plot {
                name,
                resource,
                record,
                levels,
            });
        }
    }
    plots
}

fn times_of(plots: &[Plot]) -> Option<(i64, i64)> {
    let times = || {
        plots
            .iter()
            .flat_map(|it| &it.record.curve)
            .map(|(at, _)| *at)
    };
    times().min().zip(times().max())
}

impl Plot<'_> {
    fn peak(&self) -> i64 {
        self.record
            .curve
            .iter()
            .map(|(_, used)| *used)
            .max()
            .unwrap_or(0)
    }

    fn add_chart(&self, document: &mut Document, (start, end): (i64, i64)) {
        let highest = self
            .levels
            .iter()
            .map(|(_, level)| *level)
            .fold(self.peak(), i64::max);
        let mut chart = LineChart::new(self.resource, start..=end, highest);
        for (name, level) in &self.levels {
            chart.add_level(
                if *name == "request" { "soft" } else { "hard" },
                name,
                *level,
            );
        }
        chart.add_line("pod-0", &self.name, &self.record.curve);
        let key = [(
            "pod-0",
            format!("━ {}, in the pod that used most", self.name),
        )];
        document
            .figure(chart.finish(&self.name))
            .figure(Figure::key(key));
    }
}

/// The use that is furthest past its size is shown, and the others are folded.
fn add_charts(document: &mut Document, assessed: &Assessed) {
    let mut plots = plots(assessed);
    let Some(times) = times_of(&plots) else {
        return;
    };
    let excess = |plot: &Plot| {
        plot.peak()
            - plot
                .levels
                .iter()
                .map(|(_, level)| *level)
                .min()
                .unwrap_or(0)
    };
    plots.sort_by_key(|plot| std::cmp::Reverse(excess(plot)));
    plots[0].add_chart(document, times);
    let mut others = Document::default();
    for plot in &plots[1..] {
        plot.add_chart(&mut others, times);
    }
    document.folded("The other containers and volumes", others);
}

fn add_sparklines(document: &mut Document, assessed: &Assessed) {
    let plots = plots(assessed);
    let Some((start, end)) = times_of(&plots) else {
        return;
    };
    let mut lines = vec![format!(
        "The most that any pod used, over the last {}:",
        span_of(end - start)
    )];
    for plot in &plots {
        let line = sparkline(&plot.record.curve, start..=end);
        lines.push(format!(
            "{line}  {}, up to {}",
            plot.name,
            bytes(plot.peak())
        ));
    }
    for medium in [Medium::Terminal, Medium::Markdown] {
        document.only_in(medium).code(&lines.join("\n"));
    }
}
