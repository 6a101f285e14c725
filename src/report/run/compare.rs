//! Two runs side by side.

use std::collections::BTreeSet;

use evictcast_signals::{Condition, Signal};

use super::Run;
use super::event::Kind;
use crate::report::table::{BOLD, DIM, PLAIN, Table, cell};
use crate::text::{amount, bytes, clock, span_of};

const VICTIMS_SHOWN: usize = 3;

pub fn render(runs: [&Run; 2], headings: [&str; 2]) -> String {
    let mut table = Table::new(&["", headings[0], headings[1]]);
    let mut row = |name: &str, always: bool, value: &dyn Fn(&Run) -> String| {
        let [left, right] = runs.map(value);
        if always || left != right {
            add_row(&mut table, [name, &left, &right]);
        }
    };

    let names: BTreeSet<&String> =
        runs.iter().flat_map(|run| &run.setup).map(|(name, _)| name).collect();
    for name in names {
        row(name, false, &|run| run.setting(name).to_owned());
    }
    row("allocatable memory", false, &|run| bytes(run.summary.allocatable_memory));
    row("first warning", runs[0].count(Kind::Warning) > 0, &|run| {
        run.summary.first_warning.map_or("none".to_owned(), |at| run.time(at))
    });
    row("pods evicted", true, &|run| run.count(Kind::Evicted).to_string());
    row("first eviction", true, &|run| run.summary.first_eviction.map_or("none".to_owned(), clock));
    row("first victims", true, &|run| {
        let victims = run
            .events
            .iter()
            .filter(|event| event.kind == Kind::Evicted)
            .filter_map(|event| event.pod.as_deref());
        Some(victims.take(VICTIMS_SHOWN).collect::<Vec<_>>().join(","))
            .filter(|list| !list.is_empty())
            .unwrap_or("none".to_owned())
    });
    for (name, kind) in [
        ("pods rejected", Kind::Rejected),
        ("OOM kills", Kind::OomKilled),
        ("disks filled", Kind::DiskFull),
        ("budgets broken", Kind::BudgetBroken),
    ] {
        row(name, runs[0].count(kind) > 0, &|run| run.count(kind).to_string());
    }
    row("pods Terminating", false, &|run| run.summary.terminating_pods.to_string());
    for name in Condition::ALL.iter().map(|condition| condition.name()) {
        let pressure = |run: &Run| run.summary.pressure.get(name).copied().unwrap_or_default();
        row(&format!("{name} episodes"), pressure(runs[0]).episodes > 0, &|run| {
            pressure(run).episodes.to_string()
        });
        row(&format!("{name} time"), pressure(runs[0]).episodes > 0, &|run| {
            span_of(pressure(run).seconds)
        });
    }
    for signal in Signal::ALL.iter().filter(|signal| !signal.name().starts_with("containerfs")) {
        let show = |run: &Run| {
            run.summary
                .lowest
                .get(signal.name())
                .map_or("-".to_owned(), |&value| amount(signal.resource(), value))
        };
        row(&format!("lowest {signal}"), false, &show);
    }
    table.render()
}

/// A list, such as of thresholds, gets a line for each item.
pub fn add_row(table: &mut Table, [mut name, left, right]: [&str; 3]) {
    let style = if left == right { DIM } else { BOLD };
    let mut items = [left, right].map(|list| list.split(',').map(str::trim));
    while let [left, right] = items.each_mut().map(Iterator::next)
        && left.or(right).is_some()
    {
        table.row([
            cell(PLAIN, std::mem::take(&mut name)),
            cell(PLAIN, left.unwrap_or("")),
            cell(style, right.unwrap_or("")),
        ]);
    }
}
