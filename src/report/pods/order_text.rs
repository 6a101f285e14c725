//! `pods` for a terminal: the verdict, victim and cause, the order, and pods near their own limits.

use evictcast_signals::{Quantity, Resource};

use super::{show, why};
use crate::base::figures::Margin;
use crate::base::table::{
    BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell, join_sections, lines, paint,
};
use crate::base::terms::threshold_kind;
use crate::base::text::{amount, bytes, clean, count, ordinal, span};
use crate::model::ranking::EvictionRanking;
use crate::model::verdict::Verdict;
use crate::pods::advice::Advice;
use crate::pods::growth::{Fastest, Growth};
use crate::pods::limits::LimitKind;
use crate::pods::order::{Row, freed, has_requests};

pub fn render(ranking: &EvictionRanking) -> String {
    join_sections([
        headline(ranking),
        victim_and_cause(ranking),
        table(ranking),
        ranking.advice.map(|advice| advice_text(ranking, &advice)).unwrap_or_default(),
        limits(ranking),
        lines(DIM, &ranking.notes),
    ])
}

fn headline(EvictionRanking { order, summary, .. }: &EvictionRanking) -> String {
    let (signal, show) = (order.signal, |value| amount(order.signal.resource(), value));
    let subject = match summary.node.as_str() {
        "" => signal.to_string(),
        node => format!("{node}: {signal}"),
    };
    let place = |margin: Margin, side| {
        let (gap, kind) = (margin.headroom().saturating_abs(), threshold_kind(&margin.threshold));
        format!("is {} {side} its {kind} threshold of {}", show(gap), show(margin.level))
    };
    let wanted = show(order.shortfall.map_or(0, |shortfall| shortfall.amount));
    let (style, state) = match Verdict::of_signal(order, &summary.sample) {
        Verdict::Pressure(margin) => {
            (BAD, format!("{}. The kubelet must free {wanted}", place(margin, "below")))
        }
        Verdict::Fine(Some(margin)) => {
            (GOOD, format!("{}, so it evicts nothing now", place(margin, "above")))
        }
        _ if let Some(why) = summary.sample.get(signal).reason() => {
            (CAUTION, format!("is not observed: {why}"))
        }
        _ => (CAUTION, "has no known threshold, and without one it evicts nothing".to_owned()),
    };
    lines(style, [format!("{subject} {state}.")])
}

fn victim_and_cause(ranking: &EvictionRanking) -> String {
    let Some(first) = ranking.rows.first().filter(|row| row.place.is_some()) else {
        return "No pod here can be evicted.\n".to_owned();
    };
    let listed = ranking.pod(first);
    let victim = format!("{listed}: {}, priority {}", why(ranking, first), listed.pod.priority);
    let describe = |growth: Growth, over: &dyn Fn(String) -> String| {
        let time = over(span(std::time::Duration::from_secs_f64(growth.seconds)));
        let place = ranking.rows.iter().find(|row| row.ranked.index == growth.index);
        let place = place
            .and_then(|row| row.place)
            .map_or("exempt".to_owned(), |place| format!("{} in line", ordinal(place)));
        let (pod, gain) = (&ranking.pods[growth.index].listed, show(ranking, growth.amount));
        format!("{pod}: +{gain} {time}, {place}")
    };
    let cause = match ranking.fastest {
        Fastest::Recent(Some(growth)) => describe(growth, &|time| format!("in the last {time}")),
        Fastest::Recent(None) => "no pod grew between the two summaries".to_owned(),
        Fastest::SinceStart(growth) => {
            describe(growth, &|time| format!("in the {time} since it started"))
        }
        Fastest::Unknown => "unknown".to_owned(),
    };
    format!("Evicted first    {}\nGrowing fastest  {}\n", clean(victim), clean(cause))
}

fn table(ranking: &EvictionRanking) -> String {
    if ranking.rows.is_empty() {
        return String::new();
    }
    let used = match ranking.resource() {
        Resource::Inodes => ">INODES",
        Resource::Pids => ">PROCESSES",
        _ => ">USE",
    };
    let mut table = Table::new(&[">#", "POD", used, ">REQUEST", ">PRIORITY", "QOS", "WHY"]);
    let last_taken = ranking.rows.iter().rposition(|row| row.must_go);

    for (index, row) in ranking.rows.iter().enumerate() {
        let listed = ranking.pod(row);
        let style = if row.place.is_some() { PLAIN } else { DIM };
        let name_style = match Verdict::of_pod(&ranking.order, row) {
            Verdict::Evicting(_) => BAD,
            Verdict::Close(_) => CAUTION,
            _ => style,
        };
        let or_dash = |text: Option<String>| cell(style, text.unwrap_or("-".to_owned()));
        table.row([
            or_dash(row.place.map(|place| place.to_string())),
            cell(name_style, listed),
            cell(style, row.ranked.usage.map_or("unknown".to_owned(), |used| show(ranking, used))),
            or_dash(has_requests(ranking.order.signal).then(|| show(ranking, row.ranked.request))),
            cell(style, listed.pod.priority),
            cell(style, format!("{:?}", listed.pod.qos())),
            cell(style, why(ranking, row)),
        ]);
        if Some(index) == last_taken {
            table.row([cell(PLAIN, ""), cell(BOLD, format!("── {} ──", cut(ranking, index + 1)))]);
        }
    }
    table.render()
}

/// What evicting the first `taken` pods does.
fn cut(ranking: &EvictionRanking, taken: usize) -> String {
    let (pods, freed) = (count(taken, "pod"), freed(&ranking.rows));
    let amount = match ranking.resource() {
        Resource::Pids => format!("{freed} or more"),
        _ => show(ranking, freed),
    };
    match ranking.order.shortfall {
        Some(shortfall) if freed < shortfall.amount => {
            let needed = show(ranking, shortfall.amount);
            format!("every pod that can go frees only {amount}, of {needed} needed")
        }
        Some(shortfall) if shortfall.margin.is_crossed() => {
            format!("evicting {pods} frees {amount}, which clears the threshold")
        }
        _ => format!("once the threshold is crossed, {pods} would go, freeing {amount}"),
    }
}

fn advice_text(ranking: &EvictionRanking, advice: &Advice) -> String {
    let listed = ranking.pod(&advice.now);
    let Some(place) = advice.now.place else {
        return clean(format!("{listed} is exempt, so the kubelet never evicts it.")) + "\n";
    };
    let total = ranking.rows.iter().filter(|row| row.place.is_some()).count();
    let risk = match Verdict::of_pod(&ranking.order, &advice.now) {
        Verdict::Evicting(_) => ", and must go".to_owned(),
        Verdict::Close(_) => ", and goes once the threshold is crossed".to_owned(),
        _ if place == 1 => String::new(),
        _ => {
            format!(", and is safe until over {} must be freed", show(ranking, advice.now.ahead))
        }
    };
    let outcome = |row: Row| {
        let effect = match (advice.now.must_go, row.must_go) {
            (true, false) => ", and spare it",
            (true, true) => ", which is not enough",
            (false, _) => "",
        };
        format!("would make it {}{effect}", ordinal(row.place.unwrap_or_default()))
    };
    let resource = advice.requested.name();
    let request = match advice.request {
        Some(change) => {
            let value = Quantity::bytes(change.value);
            format!("Requesting {value} of {resource} {}.", outcome(change.row))
        }
        None if advice.requested == Resource::Pids => "PIDs cannot be requested.".to_owned(),
        None if advice.now.must_go => format!("No request of {resource} moves it back."),
        None => format!("Requesting all the {resource} that it uses does not move it back."),
    };
    let priority = match advice.priority {
        Some(change) => format!("Priority {} {}.", change.value, outcome(change.row)),
        None => "No priority moves it back, short of a system class, which exempts it.".to_owned(),
    };
    let headline = paint(BOLD, format!("{listed} is {} of {total}{risk}.", ordinal(place)));
    format!("{headline}\n  {request}\n  {priority}\n")
}

fn limits(ranking: &EvictionRanking) -> String {
    if ranking.near_limits.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&["POD", "STORAGE", ">USE", ">LIMIT", ""]);
    for near in &ranking.near_limits {
        let (name, limit) = (near.limit.name, near.limit.limit.value());
        let part = match LimitKind::labelled(near.limit.label) {
            Some(LimitKind::EmptyDir) => format!("emptyDir {name}"),
            Some(LimitKind::Container) => format!("container {name}"),
            _ => "whole pod".to_owned(),
        };
        let state = match near.is_over() {
            true => cell(BAD, "over: evicted at the next pass"),
            false => cell(CAUTION, format!("{:.0}% used", (near.share * 100.0).floor())),
        };
        let [pod, part, used, limit] =
            [near.pod.to_string(), part, bytes(near.limit.usage), bytes(limit)]
                .map(|text| cell(PLAIN, text));
        table.row([pod, part, used, limit, state]);
    }
    format!("Near a limit of their own, which evicts with no node pressure:\n{}", table.render())
}
