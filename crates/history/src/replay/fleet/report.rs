//! A fleet's replay for a terminal.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use evictcast_signals::Signal;

use super::result::FleetResult;
use super::result::Impact;
use super::result::Missing;
use super::result::NodeResult;
use anstyle::Style;
use evictcast_formats::base::number::signed;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::date;
use evictcast_formats::base::text::list;
use evictcast_formats::base::text::span_of;
use evictcast_node::model::verdict::Unchecked;
use evictcast_node::model::verdict::Verdict;
use evictcast_node::model::what_if::PressureStats;
use evictcast_report::document::Document;
use evictcast_report::table::BAD;
use evictcast_report::table::BOLD;
use evictcast_report::table::CAUTION;
use evictcast_report::table::DIM;
use evictcast_report::table::GOOD;
use evictcast_report::table::PLAIN;
use evictcast_report::table::Table;
use evictcast_report::table::cell;
use evictcast_signals::Margin;

/// The most nodes that a table or a note names. JSON has them all.
const ROWS: usize = 15;
const NAMES: usize = 3;

/// What a signal can be worked out from without the agent.
fn source_of(signal: Signal) -> &'static str {
    match signal {
        Signal::Memory => "node_exporter's meminfo collector",
        Signal::AllocatableMemory => "cAdvisor's container_memory_working_set_bytes",
        Signal::Pids => "node_exporter with --collector.processes",
        _ => "node_exporter's filesystem collector",
    }
}

impl FleetResult {
    /// `failed` is why `--fail-on` fails the gate, if it does.
    pub fn document(&self, failed: &[String]) -> Document {
        let nodes = count(self.nodes.len(), "node");
        let since = date(self.since);
        let until = date(self.until);
        let step = span_of(self.step_seconds);
        let (style, headline) = self.headline();
        let mut document = Document::default();
        let style = if failed.is_empty() || style == BAD { style } else { PLAIN };
        document
            .section()
            .lines(BAD, failed)
            .lines(style, [headline])
            .lines(PLAIN, [format!("{nodes} from {since} to {until} UTC, every {step}")]);
        document.section().table(self.totals());
        document.section().lines(PLAIN, self.impacts().next().map(|_| self.alerts));
        document.section().lines(PLAIN, self.refusals());
        document.section().table(self.restarts());
        let hurt = |(_, impact): &(&str, &Impact)| impact.harm() > (0, 0, 0);
        let helped = |(_, impact): &(&str, &Impact)| impact.harm() < (0, 0, 0);
        if self.has_changes {
            add_ranking(&mut document, "Hurt", self.impacts().filter(hurt).collect());
            add_ranking(&mut document, "Helped", self.impacts().rev().filter(helped).collect());
        } else {
            let pressed = self.impacts().filter(|(_, impact)| impact.now.episodes > 0);
            add_ranking(&mut document, "Under pressure", pressed.collect());
        }
        document.section().lines(CAUTION, self.notes());
        document.section().lines(DIM, ["--node NAME gives one node's timeline."]);
        document
    }

    fn totals(&self) -> Table {
        let columns = if self.has_changes { 3 } else { 2 };
        let mut table = Table::new(&["", ">NOW", ">PROPOSED"][..columns]);
        let mut row = |name: &str, values: [String; 2]| {
            table.plain_row([name.to_owned()].into_iter().chain(values).take(columns));
        };
        let sum = |value: fn(&PressureStats) -> i64| -> [i64; 2] {
            let now = self.impacts().map(|(_, impact)| value(&impact.now)).sum();
            [now, self.impacts().map(|(_, impact)| value(&impact.proposed)).sum()]
        };
        let number = |total: i64| total.to_string();
        row("nodes under pressure", sum(|stats| (stats.episodes > 0).into()).map(number));
        row("nodes that evict", sum(|stats| stats.first_eviction.is_some().into()).map(number));
        row("episodes of pressure", sum(|stats| signed(stats.episodes)).map(number));
        row("time under pressure", sum(|stats| stats.pressure_seconds).map(span_of));
        row("flaps", sum(|stats| signed(stats.flaps)).map(number));
        let over_now = self.current().filter(|(_, impact)| impact.is_over_now).count();
        let below =
            [over_now, self.current().filter(|(_, impact)| impact.over_at_end.is_some()).count()];
        row("below a threshold right now", below.map(|total| total.to_string()));
        let changes = self.current().filter_map(|(_, impact)| impact.allocatable_memory_change);
        let change = changes.fold(0, i64::saturating_add);
        if change != 0 {
            let sign = if change > 0 { "+" } else { "" };
            row("allocatable memory", [String::new(), format!("{sign}{}", bytes(change))]);
        }
        table
    }

    fn headline(&self) -> (Style, String) {
        let failing = count(self.evict_on_restart.len(), "node");
        match self.verdict() {
            Verdict::Pressure(_) if !self.has_changes && self.breaches().count() == self.evict_on_restart.len() => (BAD, format!("Below a threshold at the last sample: {failing}.")),
            Verdict::Pressure(_) if self.breaches().count() == self.evict_on_restart.len() => (BAD, format!("{failing} would evict as soon as the kubelet restarts.")),
            Verdict::Pressure(_) => (BAD, format!("{failing} would evict as soon as the kubelet restarts, or lack room for the reservations.")),
            Verdict::Misconfigured => (BAD, format!("{failing} would lack room for the reservations.")),
            Verdict::Unknown(Unchecked::NodeList) => (CAUTION, "UNKNOWN: the server may have left nodes out of its list. Ask again once it is whole.".to_owned()),
            Verdict::Unknown(_) => (CAUTION, format!("UNKNOWN: {} could not be checked. {}", count(self.not_checked.len(), "node"), self.first_shortfall(true))),
            Verdict::PartlyChecked => (CAUTION, format!("PARTLY CHECKED: no figure shows an eviction at the kubelet's restart, but some are missing. {}", self.first_shortfall(false))),
            _ => (GOOD, "No node would evict when its kubelet restarts.".to_owned()),
}
    }

    /// What is missing for the first node that lacks something, and how to get it.
    pub fn first_shortfall(&self, is_needed: bool) -> String {
        let describe = |result: &NodeResult| {
            let (missing, _) = self.shortfall(result).filter(|(_, needed)| *needed == is_needed)?;
            let node = &result.node;
            Some(match missing {
                Missing::Answer(error) => format!("The query for {node} failed: {error}."),
                Missing::PartOfAnswer(warning) => format!(
                    "The answer for {node} is partial ({warning}); ask again once the server is whole."
                ),
                Missing::Figures => format!(
                    "{node} has no figures; run node_exporter or the agent there, or leave it out with --match."
                ),
                Missing::RecentFigures(last) => format!(
                    "The figures of {node} stop at {} UTC, although it still exists; check its exporters.",
                    date(last)
                ),
                Missing::Cores => format!(
                    "The cores of {node} are unknown, so the CPU reservation could exceed them; scrape kube-state-metrics or cAdvisor."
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
        for (node, Margin { threshold, level, available, .. }) in self.breaches() {
            let signal = threshold.signal();
            let grace = threshold.grace_period().as_secs();
            let level = amount(signal.resource(), level);
            let available = amount(signal.resource(), available);
            let grace = (grace > 0).then(|| format!(", after {}", span_of(grace.cast_signed())));
            let kind = threshold.kind();
            let grace = grace.unwrap_or_default();
            table.plain_row([node, signal.name(), &available, &format!("{kind} {level}{grace}")]);
        }
        table
    }

    /// Each remark once, with the nodes that it is true of.
    fn notes(&self) -> Vec<String> {
        let mut remarks: BTreeMap<(u8, String), Vec<&str>> = BTreeMap::new();
        for result in &self.nodes {
            let mut applying: Vec<_> =
                result.error.iter().map(|why| (0, format!("Not checked ({why})"))).collect();
            applying.extend(
                result.warnings.iter().map(|warning| (1, format!("Partial answers ({warning})"))),
            );
            match &result.impact {
                None => {
                    if result.error.is_none() {
                        applying.push((2, "No data".to_owned()));
                    }
                }
                Some(impact) => {
                    let sources: BTreeSet<_> = impact.approximate.values().collect();
                    applying.extend(sources.into_iter().map(|source| {
                        let from_it = impact.approximate.iter().filter(|(_, from)| *from == source);
                        let signals = list(from_it.map(|(signal, _)| signal));
                        (7, format!("Approximate {signals}, from {source}"))
                    }));
                    applying.extend([
                        (!self.is_current(impact), 2, format!("{} before the end, so not checked for a restart", if result.is_present { "The figures stop" } else { "Gone" })),
                        (impact.gaps > 0, 3, "Gaps in the data".to_owned()),
                        (!impact.unchecked.is_empty(), 4, format!("No figures for {}", list(&impact.unchecked))),
                        (!impact.no_longer_guarded.is_empty(), 5, format!("No longer guarded: {}", list(&impact.no_longer_guarded))),
                        (result.settings_assumed, 6, "Present settings assumed, for want of an agent; --current-config gives them".to_owned()),
                        (impact.certain_until.is_some(), 8, "Certain only up to the first eviction that differs, after which the real load would have differed too".to_owned()),
                    ].into_iter().filter_map(|(holds, order, remark)| holds.then_some((order, remark))));
                }
            }
            for remark in applying {
                remarks.entry(remark).or_default().push(&result.node);
            }
        }
        let stale = self.last_sample.filter(|last| !self.is_recent(*last, self.until));
        let stale = stale
            .map(|last| format!("The data ends at {}, which is taken for right now.", date(last)));
        let warnings = self.warnings.iter();
        let partial =
            warnings.map(|warning| format!("The list of nodes may be incomplete: {warning}"));
        let remarks = remarks.into_iter().map(|((_, remark), nodes)| {
            let more = if nodes.len() > NAMES { ", …" } else { "" };
            let names = nodes[..nodes.len().min(NAMES)].join(", ");
            format!("{remark}: {} ({names}{more}).", count(nodes.len(), "node"))
        });
        stale.into_iter().chain(partial).chain(remarks).collect()
    }
}

fn add_ranking(document: &mut Document, title: &str, nodes: Vec<(&str, &Impact)>) {
    if nodes.is_empty() {
        return;
    }
    let mut table = Table::new(&["NODE", "EPISODES", "UNDER PRESSURE", "FLAPS", "FIRST EVICTION"]);
    for (node, impact) in nodes.iter().take(ROWS) {
        let both = |value: &dyn Fn(&PressureStats) -> String| match [
            value(&impact.now),
            value(&impact.proposed),
        ] {
            [now, proposed] if now == proposed => cell(PLAIN, now),
            [now, proposed] => cell(PLAIN, format!("{now} → {proposed}")),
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
    let more = (nodes.len() > ROWS)
        .then(|| format!("and {} more, which --output json lists", nodes.len() - ROWS));
    document
        .section()
        .lines(BOLD, [format!("{title}: {}", count(nodes.len(), "node"))])
        .table(table)
        .lines(PLAIN, more);
}
