//! `pods` for a terminal: the verdict, victim and cause, the order, and pods near their own limits.

use evictcast_formats::base::text::{clean, count, ordinal, some_of, span};
use evictcast_node::model::ranking::EvictionRanking;
use evictcast_node::model::verdict::Verdict;
use evictcast_node::pods::growth::{Fastest, Growth};
use evictcast_node::pods::limits::OwnLimit;
use evictcast_node::pods::order::freed;
use evictcast_signals::Resource;

use super::headline::{headline, node_state, tells_cause};
use super::{limits, show, why};
use crate::pods::headline::Headline;
use crate::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell, join_sections, lines};

/// The table has the rest.
const MOST_NAMED: usize = 5;

pub fn render(ranking: &EvictionRanking) -> String {
    join_sections([
        lead(ranking),
        victim_and_cause(ranking),
        table(ranking),
        limits::table(&ranking.near_limits),
        lines(DIM, &ranking.notes),
    ])
}

fn lead(ranking: &EvictionRanking) -> String {
    let Headline {
        first_line,
        details,
    } = headline(ranking);
    let style = match ranking.verdict() {
        verdict if verdict.is_urgent() => BAD,
        Verdict::Fine(_) => GOOD,
        _ => CAUTION,
    };
    let mut below: Vec<_> = details.iter().map(|line| format!("  {line}")).collect();
    let node = node_state(ranking);
    if node != first_line {
        below.push(node);
    }
    lines(style, [first_line]) + &lines(PLAIN, below)
}

fn victim_and_cause(ranking: &EvictionRanking) -> String {
    let Some(first) = ranking.rows.first().filter(|row| row.place.is_some()) else {
        return "No pod here can be evicted.\n".to_owned();
    };
    let listed = ranking.pod(first);
    let victim = match ranking.near_limits.first().filter(|near| near.is_over()) {
        Some(near) => format!("{}: over its own storage limit", near.pod),
        None if ranking.has_thresholds && ranking.order.shortfall.is_none() => {
            format!("none, since nothing evicts for {}", ranking.order.signal)
        }
        None => format!(
            "{listed}: {}, priority {}",
            why(ranking, first),
            listed.pod.priority
        ),
    };
    let describe = |growth: Growth, over: &dyn Fn(String) -> String| {
        let time = over(span(std::time::Duration::from_secs_f64(growth.seconds)));
        let place = ranking
            .rows
            .iter()
            .find(|row| row.ranked.index == growth.index);
        let place = place
            .and_then(|row| row.place)
            .map_or("exempt".to_owned(), |place| {
                format!("{} in line", ordinal(place))
            });
        let pod = &ranking.pods[growth.index].listed;
        let gain = show(ranking, growth.amount);
        format!("{pod}: +{gain} {time}, {place}")
    };
    let cause = match ranking.fastest {
        Fastest::Recent(Some(growth)) => describe(growth, &|time| format!("in the last {time}")),
        Fastest::Recent(None) => "no pod grew by more than noise".to_owned(),
        Fastest::SinceStart(growth) => {
            describe(growth, &|time| format!("in the {time} since it started"))
        }
        Fastest::Unexplained(fall) => format!(
            "unknown: no pod's figures explain the fall of {}, so it was too fast to see, or \
             outside the pods",
            show(ranking, fall)
        ),
        Fastest::Unknown => "unknown: it takes two summaries, a while apart".to_owned(),
    };
    let mut text = format!("Next victim      {}\n", clean(victim));
    // The lead has given the agent's account, which covers the whole fall.
    let names_a_culprit = ranking
        .cause
        .is_some_and(|cause| cause.workload().is_some());
    let has_watched = matches!(
        ranking.fastest,
        Fastest::Recent(_) | Fastest::Unexplained(_)
    );
    if tells_cause(ranking) && (names_a_culprit || !has_watched) {
        return text;
    }
    text += &format!("Growing fastest  {}\n", clean(cause));
    let ahead = ranking.ahead_of_grower();
    if !ahead.is_empty() {
        let pods = count(ahead.len(), "pod");
        let names = some_of(&ahead, MOST_NAMED);
        text += &clean(format!(
            "If it goes on    {pods} would be evicted before it: {names}"
        ));
        text.push('\n');
    }
    text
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
        let verdict = Verdict::of_pod(&ranking.order, row);
        let is_over_limit = ranking.near_limit(row).is_some_and(OwnLimit::is_over);
        let name_style = if is_over_limit || matches!(verdict, Verdict::Evicting(_)) {
            BAD
        } else if matches!(verdict, Verdict::Close(_)) {
            CAUTION
        } else {
            style
        };
        let or_dash = |text: Option<String>| cell(style, text.unwrap_or("-".to_owned()));
        table.row([
            or_dash(row.place.map(|place| place.to_string())),
            cell(name_style, listed),
            cell(
                style,
                ranking
                    .usage(row)
                    .map_or("unknown".to_owned(), |used| show(ranking, used)),
            ),
            or_dash(
                ranking
                    .order
                    .signal
                    .resource()
                    .can_be_requested()
                    .then(|| show(ranking, row.ranked.request)),
            ),
            cell(style, listed.pod.priority),
            cell(style, format!("{:?}", listed.pod.qos())),
            cell(style, why(ranking, row)),
        ]);
        if Some(index) == last_taken {
            table.row([
                cell(PLAIN, ""),
                cell(BOLD, format!("── {} ──", cut(ranking, index + 1))),
            ]);
        }
    }
    table.render()
}

/// What evicting the first `taken` pods does.
pub fn cut(ranking: &EvictionRanking, taken: usize) -> String {
    let pods = count(taken, "pod");
    let freed = freed(&ranking.rows);
    let is_partial = ranking
        .rows
        .iter()
        .any(|row| row.must_go && ranking.usage(row).is_none());
    if is_partial {
        return format!("{pods} could go; what that frees is unknown, since some have no figures");
    }
    let amount = match ranking.resource() {
        Resource::Pids => format!("{freed} or more"),
        _ => show(ranking, freed),
    };
    match ranking.order.shortfall {
        Some(_) if freed == 0 => "the pods that can go would free nothing".to_owned(),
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
