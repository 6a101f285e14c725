//! A fleet's past under its present settings and under the proposed ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use evictcast_signals::{Refusal, Signal};
use jiff::Timestamp;
use serde::Serialize;

use super::run::what_if::date;
use super::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell, paint};
use super::tally::Tally;
use crate::text::{amount, bytes, count, span_of};

/// The most nodes that a table or a note names. JSON has them all.
const ROWS: usize = 15;
const NAMES: usize = 3;
/// Prometheus repeats a series' last value for this long, so a node that is further behind has gone.
const CURRENT_SECONDS: i64 = 300;

/// A threshold that a node is below.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    pub signal: &'static str,
    pub kind: &'static str,
    pub available: i64,
    pub threshold: i64,
    pub grace_seconds: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Judged {
    pub now: Tally,
    pub proposed: Tally,
    pub certain_until: Option<Timestamp>,
    /// The proposed threshold that the node's last sample is below, if there is one.
    pub over_at_end: Option<Breach>,
    #[serde(skip)]
    pub is_over_now: bool,
    pub allocatable_memory_change: Option<i64>,
    pub no_longer_guarded: BTreeSet<&'static str>,
    /// The signals with a proposed threshold that the last sample has no figure for.
    pub unchecked: BTreeSet<&'static str>,
    /// By signal, what it was worked out from.
    pub approximate: BTreeMap<&'static str, &'static str>,
    pub first_sample: Option<Timestamp>,
    pub last_sample: Option<Timestamp>,
    pub gaps: usize,
    pub gap_seconds: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct NodeResult {
    node: String,
    pub error: Option<String>,
    /// What the node's kubelet would refuse of the proposed settings.
    #[serde(skip)]
    pub refusal: Option<Refusal>,
    settings_assumed: bool,
    warnings: BTreeSet<String>,
    /// Nothing is claimed of a node with no data.
    #[serde(flatten)]
    judged: Option<Judged>,
}

impl NodeResult {
    pub fn new(
        node: &str,
        judged: Judged,
        settings_assumed: bool,
        warnings: BTreeSet<String>,
    ) -> Self {
        let judged = Some(judged).filter(|judged| judged.last_sample.is_some());
        Self {
            node: node.to_owned(),
            error: None,
            refusal: None,
            settings_assumed,
            warnings,
            judged,
        }
    }

    pub fn refused(node: &str, refusal: Refusal) -> Self {
        let failed = Self::failed(node, &refusal.cause);
        Self { refusal: Some(refusal), ..failed }
    }

    pub fn failed(node: &str, why: &str) -> Self {
        Self {
            error: Some(why.to_owned()),
            ..Self::new(node, Judged::default(), false, BTreeSet::new())
        }
    }
}

impl Judged {
    /// Positive if the proposed settings are worse: in whether it evicts, then in time, then in episodes.
    fn harm(&self) -> (i8, i64, isize) {
        let (now, proposed) = (&self.now, &self.proposed);
        (
            i8::from(proposed.first_eviction.is_some()) - i8::from(now.first_eviction.is_some()),
            proposed.pressure_seconds - now.pressure_seconds,
            proposed.episodes.cast_signed() - now.episodes.cast_signed(),
        )
    }
}

#[derive(Serialize)]
pub struct FleetReport {
    since: Timestamp,
    until: Timestamp,
    step_seconds: i64,
    /// The newest sample of any node, which stands for the present.
    last_sample: Option<Timestamp>,
    pub evict_on_restart: Vec<String>,
    /// The most hurt come first, and the most helped last.
    nodes: Vec<NodeResult>,
    warnings: BTreeSet<String>,
    #[serde(skip)]
    has_changes: bool,
}

impl FleetReport {
    pub fn new(
        [since, until]: [Timestamp; 2],
        step_seconds: i64,
        mut nodes: Vec<NodeResult>,
        warnings: BTreeSet<String>,
        has_changes: bool,
    ) -> Self {
        nodes.sort_by_cached_key(|own| {
            let judged = own.judged.as_ref();
            (
                judged.is_none(),
                Reverse(judged.map(|own| (own.harm(), own.proposed.pressure_seconds))),
                own.node.clone(),
            )
        });
        let last_sample = nodes.iter().filter_map(|own| own.judged.as_ref()?.last_sample).max();
        let mut report = Self {
            since,
            until,
            step_seconds,
            last_sample,
            evict_on_restart: Vec::new(),
            nodes,
            warnings,
            has_changes,
        };
        report.evict_on_restart = report.over().map(|(node, _)| node.to_owned()).collect();
        report
    }

    pub fn failures(&self) -> usize {
        self.nodes.iter().filter(|own| own.error.is_some()).count()
    }

    pub fn has_data(&self) -> bool {
        self.last_sample.is_some()
    }

    fn judged(&self) -> impl DoubleEndedIterator<Item = (&str, &Judged)> {
        self.nodes.iter().filter_map(|own| Some((own.node.as_str(), own.judged.as_ref()?)))
    }

    fn is_current(&self, judged: &Judged) -> bool {
        let behind = self
            .last_sample
            .zip(judged.last_sample)
            .map(|(all, own)| all.as_second() - own.as_second());
        behind.is_some_and(|behind| behind <= CURRENT_SECONDS.max(self.step_seconds))
    }

    fn over(&self) -> impl Iterator<Item = (&str, &Breach)> {
        let current = self.judged().filter(|(_, judged)| self.is_current(judged));
        current.filter_map(|(node, judged)| Some((node, judged.over_at_end.as_ref()?)))
    }

    pub fn text(&self) -> String {
        let nodes = count(self.nodes.len(), "node");
        let (since, until, step) = (date(self.since), date(self.until), span_of(self.step_seconds));
        let mut sections = vec![
            paint(BOLD, format!("{nodes} from {since} to {until} UTC, every {step}")) + "\n",
            self.totals(),
            self.restarts(),
        ];
        let (hurt, helped) = (
            |(_, own): &(&str, &Judged)| own.harm() > (0, 0, 0),
            |(_, own): &(&str, &Judged)| own.harm() < (0, 0, 0),
        );
        if self.has_changes {
            sections.push(self.ranking("Hurt", self.judged().filter(hurt).collect()));
            sections.push(self.ranking("Helped", self.judged().rev().filter(helped).collect()));
        } else {
            sections.push(self.ranking(
                "Under pressure",
                self.judged().filter(|(_, own)| own.now.episodes > 0).collect(),
            ));
        }
        sections.push(self.notes().iter().map(|note| paint(CAUTION, note) + "\n").collect());
        sections.push(paint(DIM, "--node NAME gives one node's timeline.") + "\n");
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    fn totals(&self) -> String {
        let columns = if self.has_changes { 3 } else { 2 };
        let mut table = Table::new(&["", ">NOW", ">PROPOSED"][..columns]);
        let mut row = |name: &str, values: [String; 2]| {
            table.row(
                [name.to_owned()]
                    .into_iter()
                    .chain(values)
                    .take(columns)
                    .map(|text| cell(PLAIN, text))
                    .collect::<Vec<_>>(),
            );
        };
        let sum = |value: fn(&Tally) -> i64| -> [i64; 2] {
            [
                self.judged().map(|(_, own)| value(&own.now)).sum(),
                self.judged().map(|(_, own)| value(&own.proposed)).sum(),
            ]
        };
        let number = |total: i64| total.to_string();
        row("nodes under pressure", sum(|own| (own.episodes > 0).into()).map(number));
        row("nodes that evict", sum(|own| own.first_eviction.is_some().into()).map(number));
        row(
            "episodes of pressure",
            sum(|own| own.episodes.try_into().unwrap_or_default()).map(number),
        );
        row("time under pressure", sum(|own| own.pressure_seconds).map(span_of));
        row("flaps", sum(|own| own.flaps.try_into().unwrap_or_default()).map(number));
        let over_now =
            self.judged().filter(|(_, own)| self.is_current(own) && own.is_over_now).count();
        row(
            "below a threshold right now",
            [over_now, self.evict_on_restart.len()].map(|total| total.to_string()),
        );
        let current = self.judged().filter(|(_, own)| self.is_current(own));
        let change = current
            .filter_map(|(_, own)| own.allocatable_memory_change)
            .fold(0, i64::saturating_add);
        if change != 0 {
            row(
                "allocatable memory",
                [String::new(), format!("{}{}", if change > 0 { "+" } else { "" }, bytes(change))],
            );
        }
        table.render()
    }

    fn restarts(&self) -> String {
        if self.evict_on_restart.is_empty() {
            return paint(
                GOOD,
                "No node that could be checked would evict when its kubelet restarts.",
            ) + "\n";
        }
        let mut table = Table::new(&["NODE", "SIGNAL", ">AVAILABLE", "THRESHOLD"]);
        for (node, breach) in self.over() {
            let show = |value| {
                Signal::named(breach.signal)
                    .map(|signal| amount(signal.resource(), value))
                    .unwrap_or_default()
            };
            let grace = (breach.grace_seconds > 0)
                .then(|| format!(", after {}", span_of(breach.grace_seconds.cast_signed())));
            let threshold =
                format!("{} {}{}", breach.kind, show(breach.threshold), grace.unwrap_or_default());
            table.row(
                [node, breach.signal, &show(breach.available), &threshold]
                    .map(|text| cell(PLAIN, text)),
            );
        }
        let headline = format!(
            "{} would evict as soon as the kubelet restarts:",
            count(self.evict_on_restart.len(), "node")
        );
        format!("{}\n{}", paint(BAD, headline), table.render())
    }

    fn ranking(&self, title: &str, nodes: Vec<(&str, &Judged)>) -> String {
        if nodes.is_empty() {
            return String::new();
        }
        let mut table =
            Table::new(&["NODE", "EPISODES", "UNDER PRESSURE", "FLAPS", "FIRST EVICTION"]);
        for (node, own) in nodes.iter().take(ROWS) {
            let both =
                |value: &dyn Fn(&Tally) -> String| match [value(&own.now), value(&own.proposed)] {
                    [now, proposed] if now == proposed => cell(PLAIN, now),
                    [now, proposed] => cell(PLAIN, format!("{now} → {proposed}")),
                };
            table.row([
                cell(PLAIN, node),
                both(&|own| own.episodes.to_string()),
                both(&|own| span_of(own.pressure_seconds)),
                both(&|own| own.flaps.to_string()),
                both(&|own| {
                    own.first_eviction
                        .map_or("none".to_owned(), |time| time.strftime("%F %R").to_string())
                }),
            ]);
        }
        let more = (nodes.len() > ROWS)
            .then(|| format!("and {} more, which --output json lists\n", nodes.len() - ROWS));
        format!(
            "{}\n{}{}",
            paint(BOLD, format!("{title}: {}", count(nodes.len(), "node"))),
            table.render(),
            more.unwrap_or_default()
        )
    }

    /// Each remark once, with the nodes that it is true of.
    fn notes(&self) -> Vec<String> {
        let mut remarks: BTreeMap<(u8, String), Vec<&str>> = BTreeMap::new();
        for result in &self.nodes {
            let mut own =
                Vec::from_iter(result.error.iter().map(|why| (0, format!("Not checked ({why})"))));
            own.extend(
                result.warnings.iter().map(|warning| (1, format!("Partial answers ({warning})"))),
            );
            match &result.judged {
                None => own.extend(result.error.is_none().then(|| (2, "No data".to_owned()))),
                Some(judged) => {
                    let list = |names: &mut dyn Iterator<Item = &&str>| {
                        names.copied().collect::<Vec<_>>().join(", ")
                    };
                    let sources: BTreeSet<_> = judged.approximate.values().collect();
                    own.extend(sources.into_iter().map(|source| {
                        let signals = list(
                            &mut judged
                                .approximate
                                .iter()
                                .filter(|(_, own)| *own == source)
                                .map(|(signal, _)| signal),
                        );
                        (7, format!("Approximate {signals}, from {source}"))
                    }));
                    own.extend([
                        (!self.is_current(judged), 2, "Gone before the end, so not checked for a restart".to_owned()),
                        (judged.gaps > 0, 3, "Gaps in the data".to_owned()),
                        (!judged.unchecked.is_empty(), 4, format!("No figures for {}", list(&mut judged.unchecked.iter()))),
                        (!judged.no_longer_guarded.is_empty(), 5, format!("No longer guarded: {}", list(&mut judged.no_longer_guarded.iter()))),
                        (result.settings_assumed, 6, "Present settings assumed, for want of an agent; --current-config gives them".to_owned()),
                        (judged.certain_until.is_some(), 8, "Certain only up to the first eviction that differs, after which the real load would have differed too".to_owned()),
                    ].into_iter().filter_map(|(holds, order, remark)| holds.then_some((order, remark))));
                }
            }
            own.into_iter()
                .for_each(|remark| remarks.entry(remark).or_default().push(&result.node));
        }
        let stale = self.last_sample.filter(|last| {
            self.until.as_second() - last.as_second() > CURRENT_SECONDS.max(self.step_seconds)
        });
        let stale = stale
            .map(|last| format!("The data ends at {}, which is taken for right now.", date(last)));
        let partial = self
            .warnings
            .iter()
            .map(|warning| format!("The list of nodes may be incomplete: {warning}"));
        let remarks = remarks.into_iter().map(|((_, remark), nodes)| {
            let more = if nodes.len() > NAMES { ", …" } else { "" };
            format!(
                "{remark}: {} ({}{more}).",
                count(nodes.len(), "node"),
                nodes[..nodes.len().min(NAMES)].join(", ")
            )
        });
        stale.into_iter().chain(partial).chain(remarks).collect()
    }
}
