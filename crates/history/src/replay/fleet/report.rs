//! A fleet's replay, for a terminal and for a page.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anstyle::Style;
use evictcast_formats::base::text::{amount, bytes, count, date, list, span_of};
use evictcast_node::model::verdict::{Unchecked, Verdict};
use evictcast_node::model::what_if::{Harm, PressureStats};
use evictcast_report::bars::{self, Bar};
use evictcast_report::document::{Document, Figure, HeadingLevel, Medium};
use evictcast_report::table::{BAD, BOLD, CAUTION, CHANGED, DIM, GOOD, PLAIN, Table, cell};
use evictcast_signals::{Margin, Signal};

use super::remark::Remark;
use super::result::{FleetResult, Impact, Missing, NodeResult};
use crate::coverage::Gap;
use crate::replay::gate::{FailOn, Gate};

/// The most nodes that a table or a note names. JSON has them all.
const ROWS: usize = 15;
const NAMES: usize = 3;
const CHARTED: usize = 8;

/// What a signal can be worked out from without the agent.
fn source_of(signal: Signal) -> &'static str {
    match signal {
        Signal::Memory => "node_exporter's meminfo collector",
        Signal::AllocatableMemory => "cAdvisor's container_memory_working_set_bytes",
        Signal::Pids => "node_exporter with --collector.processes",
        _ => "node_exporter's filesystem collector",
    }
}

/// One side of the comparison, added up over the nodes.
#[derive(Default)]
struct Totals {
    nodes_under_pressure: usize,
    nodes_that_evict: usize,
    episodes: usize,
    pressure_seconds: i64,
    flaps: usize,
}

impl Totals {
    fn of<'a>(nodes: impl Iterator<Item = &'a PressureStats>) -> Self {
        let mut totals = Self::default();
        for stats in nodes {
            if stats.episodes > 0 {
                totals.nodes_under_pressure += 1;
            }
            if stats.first_eviction.is_some() {
                totals.nodes_that_evict += 1;
            }
            totals.episodes += stats.episodes;
            totals.pressure_seconds += stats.pressure_seconds;
            totals.flaps += stats.flaps;
        }
        totals
    }
}

impl FleetResult {
    pub fn document(&self, gate: &Gate) -> Document {
        let failed = gate.sentences();
        let nodes = count(self.nodes.len(), "node");
        let since = date(self.since);
        let until = date(self.until);
        let step = span_of(self.step_seconds);
        let (style, headline) = self.headline();
        let mut document = Document::default();
        if failed.is_empty() {
            document.conclusion(style, headline);
        } else {
            document.conclusion(BAD, failed.join(" "));
            // A headline of caution says what could not be checked, as that failure has done.
            if style != CAUTION || !gate.fails_on(FailOn::Unchecked) {
                document.line(if style == BAD { BAD } else { PLAIN }, headline);
            }
        }
        document.line(
            PLAIN,
            format!("This replays {nodes} from {since} to {until} UTC, in steps of {step}."),
        );
        self.add_chart(&mut document);
        document.section().table(self.totals());
        if self.impacts().next().is_some() {
            document.section().lines(PLAIN, [self.alerts]);
        }
        document.section().lines(PLAIN, self.refusals());
        document.section().table(self.restarts());
        let hurt = |(_, impact): &(&str, &Impact)| impact.harm() > Harm::NONE;
        let helped = |(_, impact): &(&str, &Impact)| impact.harm() < Harm::NONE;
        if self.has_changes {
            add_ranking(&mut document, "Hurt", self.impacts().filter(hurt).collect());
            add_ranking(
                &mut document,
                "Helped",
                self.impacts().rev().filter(helped).collect(),
            );
        } else {
            let pressed = self.impacts().filter(|(_, impact)| impact.now.episodes > 0);
            add_ranking(&mut document, "Under pressure", pressed.collect());
        }
        document.section().lines(CAUTION, self.notes());
        document
            .section()
            .lines(DIM, ["--node NAME gives one node's timeline."]);
        document
    }

    /// The time under pressure of the nodes that have most.
    fn add_chart(&self, document: &mut Document) {
        let longest = |impact: &Impact| {
            impact
                .now
                .pressure_seconds
                .max(impact.proposed.pressure_seconds)
        };
        let mut pressed: Vec<_> = self
            .impacts()
            .filter(|(_, impact)| longest(impact) > 0)
            .collect();
        pressed.sort_by_key(|(_, impact)| Reverse(longest(impact)));
        let bar = |class, value| Bar {
            class,
            value,
            text: span_of(value),
        };
        let mut rows = Vec::new();
        for (node, impact) in pressed.into_iter().take(CHARTED) {
            let mut bars = vec![bar("dim", impact.now.pressure_seconds)];
            if self.has_changes {
                let class = if impact.harm() > Harm::NONE {
                    "hard"
                } else {
                    "running"
                };
                bars.push(bar(class, impact.proposed.pressure_seconds));
            }
            rows.push((node.to_owned(), bars));
        }
        if rows.is_empty() {
            return;
        }
        let page = document.only_in(Medium::Page);
        page.heading(HeadingLevel::Subsection, "Time under pressure")
            .figure(bars::figure(&rows));
        if self.has_changes {
            page.figure(Figure::key([
                ("dim", "■ now"),
                ("running", "■ proposed"),
                ("hard", "■ proposed, and worse"),
            ]));
        }
    }

    fn totals(&self) -> Table {
        let now = Totals::of(self.impacts().map(|(_, impact)| &impact.now));
        let proposed = Totals::of(self.impacts().map(|(_, impact)| &impact.proposed));
        let below_now = self
            .current()
            .filter(|(_, impact)| impact.is_over_now)
            .count();
        let below_proposed = self
            .current()
            .filter(|(_, impact)| impact.over_at_end.is_some())
            .count();

        let columns = if self.has_changes { 3 } else { 2 };
        let mut table = Table::new(&["", ">NOW", ">PROPOSED"][..columns]);
        let mut row = |name: &str, now: &dyn Display, proposed: &dyn Display| {
            let style = if now.to_string() == proposed.to_string() {
                PLAIN
            } else {
                CHANGED
            };
            let cells = [cell(PLAIN, name), cell(PLAIN, now), cell(style, proposed)];
            table.row(cells.into_iter().take(columns));
        };
        row(
            "nodes under pressure",
            &now.nodes_under_pressure,
            &proposed.nodes_under_pressure,
        );
        row(
            "nodes that evict",
            &now.nodes_that_evict,
            &proposed.nodes_that_evict,
        );
        row("episodes of pressure", &now.episodes, &proposed.episodes);
        row(
            "time under pressure",
            &span_of(now.pressure_seconds),
            &span_of(proposed.pressure_seconds),
        );
        row("flaps", &now.flaps, &proposed.flaps);
        row("below a threshold right now", &below_now, &below_proposed);
        let changes = self
            .current()
            .filter_map(|(_, impact)| impact.allocatable_memory_change);
        let change = changes.fold(0, i64::saturating_add);
        if change != 0 {
            let sign = if change > 0 { "+" } else { "" };
            row(
                "allocatable memory",
                &"",
                &format!("{sign}{}", bytes(change)),
            );
        }
        table
    }

    fn headline(&self) -> (Style, String) {
        let failing = count(self.evict_on_restart.len(), "node");
        match self.verdict() {
            Verdict::Pressure(_) => {
                let text = if self.breaches().count() != self.evict_on_restart.len() {
                    format!(
                        "{failing} would evict as soon as the kubelet restarts, or lack room for \
                         the reservations."
                    )
                } else if self.has_changes {
                    format!("{failing} would evict as soon as the kubelet restarts.")
                } else {
                    format!("Below a threshold at the last sample: {failing}.")
                };
                (BAD, text)
            }
            Verdict::Misconfigured => (
                BAD,
                format!("{failing} would lack room for the reservations."),
            ),
            Verdict::Unknown(Unchecked::NodeList) => (
                CAUTION,
                "UNKNOWN: the server may have left nodes out of its list. Ask again once it is \
                 whole."
                    .to_owned(),
            ),
            Verdict::Unknown(_) => (
                CAUTION,
                format!(
                    "UNKNOWN: {} could not be checked. {}",
                    count(self.not_checked.len(), "node"),
                    self.first_shortfall(true)
                ),
            ),
            Verdict::PartlyChecked => (
                CAUTION,
                format!(
                    "PARTLY CHECKED: no figure shows an eviction at the kubelet's restart, but \
                     some are missing. {}",
                    self.first_shortfall(false)
                ),
            ),
            _ => (
                GOOD,
                "No node would evict when its kubelet restarts.".to_owned(),
            ),
        }
    }

    /// What is missing for the first node that lacks something, and how to get it.
    pub fn first_shortfall(&self, is_needed: bool) -> String {
        let describe = |result: &NodeResult| {
            let gap = self
                .shortfall(result)
                .filter(|gap| gap.is_needed == is_needed)?;
            let node = &result.node;
            Some(match gap.missing {
                Missing::Answer(error) => format!("The query for {node} failed: {error}."),
                Missing::PartOfAnswer(warning) => format!(
                    "The answer for {node} is partial ({warning}); ask again once the server is \
                     whole."
                ),
                Missing::Figures => format!(
                    "{node} has no figures; run node_exporter or the agent there, or leave it out \
                     with --match."
                ),
                Missing::RecentFigures(last) => format!(
                    "The figures of {node} stop at {} UTC, although it still exists; check its \
                     exporters.",
                    date(last)
                ),
                Missing::Cores => format!(
                    "The cores of {node} are unknown, so the CPU reservation could exceed them; \
                     scrape kube-state-metrics or cAdvisor."
                ),
                Missing::Signals(signals) => {
                    let sources: BTreeSet<_> =
                        signals.iter().map(|signal| source_of(*signal)).collect();
                    format!(
                        "{node} has no figures for {}; scrape {}, or run the agent.",
                        list(signals),
                        list(sources)
                    )
                }
            })
        };
        self.nodes.iter().find_map(describe).unwrap_or_default()
    }

    fn refusals(&self) -> impl Iterator<Item = String> {
        self.current()
            .filter_map(|(node, impact)| Some(format!("{node}: {}.", impact.refusal.as_ref()?)))
    }

    fn restarts(&self) -> Table {
        let mut table = Table::new(&["NODE", "SIGNAL", ">AVAILABLE", "THRESHOLD"]);
        for (
            node,
            Margin {
                threshold,
                level,
                available,
                ..
            },
        ) in self.breaches()
        {
            let signal = threshold.signal();
            let grace = threshold.grace_period().as_secs();
            let level = amount(signal.resource(), level);
            let available = amount(signal.resource(), available);
            let mut crossed = format!("{} {level}", threshold.kind());
            if grace > 0 {
                crossed += &format!(", after {}", span_of(grace.cast_signed()));
            }
            table.plain_row([node, signal.name(), &available, &crossed]);
        }
        table
    }

    /// Each remark once, with the nodes that it is true of.
    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(last) = self.last_sample
            && !self.is_recent(last, self.until)
        {
            notes.push(format!(
                "The data ends at {}, which is taken for right now.",
                date(last)
            ));
        }
        for warning in &self.warnings {
            notes.push(Gap::PartialNodeList(warning.clone()).to_string());
        }
        let mut nodes_by_remark: BTreeMap<Remark, Vec<&str>> = BTreeMap::new();
        for result in &self.nodes {
            for remark in Remark::all_on(result, self) {
                nodes_by_remark
                    .entry(remark)
                    .or_default()
                    .push(&result.node);
            }
        }
        for (remark, nodes) in nodes_by_remark {
            let more = if nodes.len() > NAMES { ", …" } else { "" };
            let names = nodes[..nodes.len().min(NAMES)].join(", ");
            notes.push(format!(
                "{} ({names}{more}): {remark}.",
                count(nodes.len(), "node")
            ));
        }
        notes
    }
}

fn add_ranking(document: &mut Document, title: &str, nodes: Vec<(&str, &Impact)>) {
    if nodes.is_empty() {
        return;
    }
    let mut table = Table::new(&[
        "NODE",
        "EPISODES",
        "UNDER PRESSURE",
        "FLAPS",
        "FIRST EVICTION",
    ]);
    for (node, impact) in nodes.iter().take(ROWS) {
        let both = |value: &dyn Fn(&PressureStats) -> String| {
            let now = value(&impact.now);
            let proposed = value(&impact.proposed);
            if now == proposed {
                cell(PLAIN, now)
            } else {
                cell(CHANGED, format!("{now} → {proposed}"))
            }
        };
        table.row([
            cell(PLAIN, node),
            both(&|stats| stats.episodes.to_string()),
            both(&|stats| span_of(stats.pressure_seconds)),
            both(&|stats| stats.flaps.to_string()),
            both(&|stats| {
                stats
                    .first_eviction
                    .map_or("none".to_owned(), |time| time.strftime("%F %R").to_string())
            }),
        ]);
    }
    document
        .section()
        .lines(BOLD, [format!("{title}: {}", count(nodes.len(), "node"))])
        .table(table);
    if nodes.len() > ROWS {
        let more = nodes.len() - ROWS;
        document.lines(
            PLAIN,
            [format!("and {more} more, which --output json lists")],
        );
    }
}
