//! Two runs side by side: for `simulate --compare`, and for a replay under proposed settings.

use std::collections::BTreeSet;
use std::fmt::Display;

use evictcast_formats::base::text::{amount, bytes, clock, count, date, list, or_none, span_of};
use evictcast_node::model::event::EventKind;
use evictcast_node::model::run::{Baseline, Run};
use evictcast_node::model::what_if::{Comparison, PressureStats};
use evictcast_signals::{Condition, Filesystem, Signal};

use super::time;
use crate::document::Document;
use crate::table::{CAUTION, CHANGED, DIM, PLAIN, Table, cell};

const VICTIMS_SHOWN: usize = 3;

/// One figure or setting, as each of the two runs has it.
pub struct Row {
    pub name: String,
    pub left: String,
    pub right: String,
}

impl Row {
    fn differs(&self) -> bool {
        self.left != self.right
    }
}

fn row(name: impl Display, [left, right]: [String; 2]) -> Row {
    Row {
        name: name.to_string(),
        left,
        right,
    }
}

/// The settings in which the runs differ.
fn setting_rows(runs: [&Run; 2]) -> Vec<Row> {
    let names: BTreeSet<_> = runs
        .iter()
        .flat_map(|run| &run.setup)
        .map(|(name, _)| name)
        .collect();
    let values = |name: &String| row(name, runs.map(|run| run.setting(name).to_owned()));
    let mut rows: Vec<_> = names.into_iter().map(values).filter(Row::differs).collect();
    let allocatable = runs.map(|run| run.summary.allocatable_memory);
    if allocatable[0] != allocatable[1] {
        rows.push(row("allocatable memory", allocatable.map(bytes)));
    }
    rows
}

/// What each of two simulations came to.
pub fn conclusion(runs: [&Run; 2], headings: [&str; 2]) -> String {
    let toll = |run: &Run| {
        let evicted = count(run.count(EventKind::Evicted), "eviction");
        match run.count(EventKind::OomKilled) {
            0 => evicted,
            kills => format!("{evicted} and {}", count(kills, "OOM kill")),
        }
    };
    let [first, second] = runs.map(toll);
    if first == second {
        format!("Both runs have {first}.")
    } else {
        format!("{}: {second}. {}: {first}.", headings[1], headings[0])
    }
}

pub fn simulation_rows(runs: [&Run; 2]) -> Vec<Row> {
    let mut rows = setting_rows(runs);
    rows.retain(Row::differs);
    let mut add = |name: &str, always: bool, value: &dyn Fn(&Run) -> String| {
        let row = row(name, runs.map(value));
        if always || row.differs() {
            rows.push(row);
        }
    };
    add(
        "first warning",
        runs[0].count(EventKind::Warning) > 0,
        &|run| {
            run.summary
                .first_warning
                .map_or("none".to_owned(), |at| time(run, at))
        },
    );
    add("pods evicted", true, &|run| {
        run.count(EventKind::Evicted).to_string()
    });
    add("first eviction", true, &|run| {
        run.summary.first_eviction.map_or("none".to_owned(), clock)
    });
    add("first victims", true, &|run| {
        let evictions = run
            .events
            .iter()
            .filter(|event| event.kind == EventKind::Evicted);
        or_none(list(
            evictions
                .filter_map(|event| event.pod.as_ref())
                .take(VICTIMS_SHOWN),
        ))
    });
    for (name, kind) in [
        ("pods moved", EventKind::Moved),
        ("pods rejected", EventKind::Rejected),
        ("OOM kills", EventKind::OomKilled),
        ("disks filled", EventKind::DiskFull),
        ("budgets broken", EventKind::BudgetBroken),
    ] {
        add(name, runs[0].count(kind) > 0, &|run| {
            run.count(kind).to_string()
        });
    }
    add("why a pod was not moved", false, &|run| {
        let mut refusals = run.events.iter().filter(|it| it.kind == EventKind::Relief);
        let why = refusals.next().and_then(|event| event.why.as_deref());
        // Its first line is the forecast.
        or_none(why.and_then(|why| why.lines().nth(1)).unwrap_or_default())
    });
    add("pods Terminating", false, &|run| {
        run.summary.terminating_pods.to_string()
    });
    for name in Condition::ALL.iter().map(|condition| condition.name()) {
        let pressure = |run: &Run| {
            run.summary
                .pressure
                .by_name()
                .remove(name)
                .unwrap_or_default()
        };
        let always = pressure(runs[0]).episodes > 0;
        add(&format!("{name} episodes"), always, &|run| {
            pressure(run).episodes.to_string()
        });
        add(&format!("{name} time"), always, &|run| {
            span_of(pressure(run).seconds)
        });
    }
    for signal in Signal::ALL
        .iter()
        .filter(|signal| signal.filesystem() != Some(Filesystem::Containerfs))
    {
        add(&format!("lowest {signal}"), false, &|run| {
            let lowest = run.summary.lowest.get(signal);
            lowest.map_or("-".to_owned(), |&value| amount(signal.resource(), value))
        });
    }
    rows
}

/// A replay under the recorded settings, beside one under the proposed ones.
pub(crate) fn add_what_if(document: &mut Document, baseline: &Baseline, proposed: &Run) {
    document.table(table(
        &what_if_rows(baseline, proposed),
        ["RECORDED", "PROPOSED"],
    ));
    document
        .section()
        .lines(CAUTION, what_if_remarks(&baseline.comparison));
}

fn what_if_rows(
    Baseline {
        comparison,
        recorded_run,
    }: &Baseline,
    proposed: &Run,
) -> Vec<Row> {
    let stats = [&comparison.recorded, &comparison.proposed];
    let first = |stats: &PressureStats| match stats.first_eviction.zip(stats.first_eviction_signal)
    {
        Some((time, signal)) => format!("{} for {signal}", date(time)),
        None => "none".to_owned(),
    };
    let mut rows = setting_rows([recorded_run, proposed]);
    rows.extend([
        row(
            "episodes of pressure",
            stats.map(|stats| stats.episodes.to_string()),
        ),
        row(
            "time under pressure",
            stats.map(|stats| span_of(stats.pressure_seconds)),
        ),
        row("flaps", stats.map(|stats| stats.flaps.to_string())),
        row("first eviction", stats.map(first)),
    ]);
    rows
}

pub(crate) fn what_if_remarks(comparison: &Comparison) -> Vec<String> {
    let certainty = match comparison.certain_until {
        Some(time) => format!(
            "This is certain up to {}, where one kubelet evicts and the other does not. From \
             there the real load would have differed too, so the rest is only a guide.",
            date(time)
        ),
        None => "The two never differ on an eviction, so this is certain throughout.".to_owned(),
    };
    let unguarded = list(&comparison.no_longer_guarded);
    let unguarded =
        (!unguarded.is_empty()).then(|| format!("No threshold would guard {unguarded} any more."));
    [certainty].into_iter().chain(unguarded).collect()
}

/// A value that is a list, such as of thresholds, gets a line for each item.
pub fn table(rows: &[Row], headings: [&str; 2]) -> Table {
    let mut table = Table::new(&["", headings[0], headings[1]]);
    for row in rows {
        let left: Vec<&str> = row.left.split(',').map(str::trim).collect();
        let right: Vec<&str> = row.right.split(',').map(str::trim).collect();
        for index in 0..left.len().max(right.len()) {
            let is_new = right.get(index).is_some_and(|item| !left.contains(item));
            let style = match (row.differs(), is_new || right.len() < left.len()) {
                (true, true) => CHANGED,
                _ => DIM,
            };
            table.row([
                cell(PLAIN, if index == 0 { &row.name } else { "" }),
                cell(PLAIN, left.get(index).unwrap_or(&"")),
                cell(style, right.get(index).unwrap_or(&"")),
            ]);
        }
    }
    table
}
