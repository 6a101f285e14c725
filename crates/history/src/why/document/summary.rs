//! What many deaths come to: how many, the few changes that would end them, and the totals.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use evictcast_formats::base::text::{count, some_of, span_of};
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_node::advice::Remedy;
use evictcast_report::bars::{self, Bar};
use evictcast_report::document::{Document, Field, Figure, HeadingLevel, Medium};
use evictcast_report::table::{BAD, BOLD, CAUTION, DIM, GOOD, PLAIN, Table, cell};

use super::Detail;
use crate::why::Answer;
use crate::why::case::Case;
use crate::why::changes::{Change, Stopped};

const DAY: i64 = 86_400;
/// Deaths on this many days, each this many seconds from one time of day, follow a schedule.
const SCHEDULED_DAYS: usize = 3;
const SAME_TIME_OF_DAY: i64 = 45 * 60;
/// A longer period is given by the days that had deaths.
const MOST_DAYS: i64 = 62;
/// The longest bar of the deaths by day, in characters.
const BAR: usize = 30;

pub(super) fn add(document: &mut Document, answer: &Answer, detail: Detail) {
    let is_report = matches!(detail, Detail::Report);
    document.conclusion(BOLD, headline(answer));
    let days = by_day(answer);
    if is_report && !days.is_empty() {
        document.figure(chart_of(&days));
    }

    let changes = &answer.changes.to_make;
    let mut table = Table::of_phrases(&["CHANGE THIS", "WOULD HAVE SAVED"]);
    for change in changes.iter().take(detail.listed()) {
        table.plain_row([what_to_change(change), saved(change, &answer.cases)]);
    }
    document.section().table(table);
    document.lines(DIM, remainder(answer, detail.listed()));

    let stopped = answer.changes.stopped.iter().take(detail.listed());
    document
        .section()
        .lines(GOOD, stopped.map(|it| stopped_words(it, &answer.cases)));
    document.lines(CAUTION, broken_budgets(&answer.cases));

    let mut namespaces = answer.by_namespace();
    namespaces.remove("");
    document.section().fields(vec![
        totals("By namespace", namespaces, detail.listed()),
        totals("By cause", answer.by_cause(), DeathCause::ALL.len()),
    ]);
    if answer.losses().count() < answer.cases.len() {
        let all = count(answer.cases.len(), "death");
        document.line(
            DIM,
            format!("These totals are of all {all}, and not only of those lost to resources."),
        );
    }
    if is_report && !days.is_empty() {
        document
            .section()
            .only_in(Medium::Markdown)
            .heading(HeadingLevel::Section, "Lost to resources, by day")
            .table(table_of(&days));
    }
}

fn headline(answer: &Answer) -> String {
    let lost = answer.losses().count();
    // A container that is OOM-killed starts again in the same pod.
    let pods: BTreeSet<_> = answer
        .losses()
        .map(|it| (&it.cluster, &it.death.pod))
        .collect();
    let mut words = match lost {
        0 => "No pod is known to have been lost to resources".to_owned(),
        1 => "1 pod was lost to resources".to_owned(),
        _ if pods.len() == lost => format!("{lost} pods were lost to resources"),
        _ => format!("Pods were lost to resources {lost} times"),
    };
    if let Some(period) = answer.period {
        let seconds = period.until.duration_since(period.since).as_secs();
        let minutes = (seconds + 30) / 60 * 60;
        let length = match usize::try_from(minutes / DAY) {
            Ok(days @ 1..) if minutes % DAY == 0 => count(days, "day"),
            _ => span_of(minutes),
        };
        words += &format!(" in {length}");
        if let Some(before) = answer.lost_before {
            let earlier = match minutes {
                DAY => "the day".to_owned(),
                _ if minutes == 7 * DAY => "the week".to_owned(),
                _ => format!("in the {length}"),
            };
            words += &format!(", against {before} {earlier} before");
        }
    }
    words.push('.');

    let cases = || answer.cases.iter();
    let unexplained = cases().filter(|it| it.death.is_bare_eviction()).count();
    if unexplained > 0 {
        words += &format!(" {unexplained} more got the status Evicted, for an unknown cause.");
    }
    if !answer.coverage.gaps.is_empty() {
        words += " The sources have gaps, which the last lines name.";
    }
    words
}

fn what_to_change(change: &Change) -> String {
    let remedies: Vec<String> = change.remedies.iter().map(Remedy::brief).collect();
    match &change.cluster {
        Some(cluster) => format!("{} (cluster {cluster})", remedies.join("; ")),
        None => remedies.join("; "),
    }
}

fn saved(change: &Change, cases: &[Case]) -> String {
    let ours: Vec<&Case> = change.deaths.iter().map(|index| &cases[*index]).collect();
    let kills = ours.iter().filter(|case| case.death.cause.is_oom()).count();
    let mut parts = Vec::new();
    if ours.len() > kills {
        parts.push(count(ours.len() - kills, "pod"));
    }
    if kills > 0 {
        parts.push(count(kills, "OOM kill"));
    }
    let mut words = parts.join(" and ");
    let namespaces: BTreeSet<_> = ours.iter().map(|it| &it.death.pod.namespace).collect();
    if namespaces.len() > 1 {
        words += &format!(" in {} namespaces", namespaces.len());
    }
    let seconds: Vec<i64> = ours.iter().filter_map(|it| it.death.second()).collect();
    if let Some(schedule) = schedule(&seconds) {
        words += &format!(", {schedule}");
    }
    words
}

/// Says so if all these Unix seconds are at one time of day.
fn schedule(seconds: &[i64]) -> Option<String> {
    let first = *seconds.iter().min()?;
    let day_of = |second: &i64| (second - first + DAY / 2) / DAY;
    let mut offsets: Vec<i64> = seconds
        .iter()
        .map(|it| it - first - day_of(it) * DAY)
        .collect();
    offsets.sort_unstable();
    let usual = offsets[offsets.len() / 2];
    let days: BTreeSet<i64> = seconds.iter().map(day_of).collect();
    let is_punctual = offsets
        .iter()
        .all(|it| (it - usual).abs() <= SAME_TIME_OF_DAY);
    if days.len() < SCHEDULED_DAYS || !is_punctual {
        return None;
    }

    let minute = ((first + usual + 300) / 600 * 10).rem_euclid(24 * 60);
    let hour = minute / 60;
    let unit = if (6..22).contains(&hour) {
        "day"
    } else {
        "night"
    };
    let has_no_break = days.last().copied() == i64::try_from(days.len() - 1).ok();
    let how_often = if has_no_break {
        format!("each {unit}")
    } else {
        format!("on {}", count(days.len(), unit))
    };
    Some(format!(
        "{how_often} at about {hour:02}:{:02} UTC",
        minute % 60
    ))
}

/// What the table of changes leaves out.
fn remainder(answer: &Answer, listed: usize) -> Vec<String> {
    let changes = &answer.changes;
    let mut sentences = Vec::new();
    if changes.to_make.len() > listed {
        let more = count(changes.to_make.len() - listed, "more change");
        sentences.push(format!("--output json has {more}."));
    }
    let to_make = changes.to_make.iter().map(|it| it.deaths.len());
    let answered: usize = to_make
        .chain(changes.stopped.iter().map(|it| it.deaths.len()))
        .sum();
    let open = answer.losses().count().saturating_sub(answered);
    if open > 0 {
        sentences.push(format!(
            "The sources show no change that would have saved {open} of them."
        ));
    }
    sentences
}

fn stopped_words(stopped: &Stopped, cases: &[Case]) -> String {
    let name = stopped.stop.workload.short_name();
    let deaths = stopped.deaths.len();
    let is_own_kill = |index: &usize| {
        matches!(
            cases[*index].death.cause,
            DeathCause::Oom | DeathCause::OomLimit
        )
    };
    let what = if stopped.deaths.iter().all(is_own_kill) {
        format!("was OOM-killed {}", count(deaths, "time"))
    } else {
        format!("had a part in {}", count(deaths, "death"))
    };
    format!("Stopped: {name} {what} until {}.", stopped.stop)
}

fn broken_budgets(cases: &[Case]) -> Option<String> {
    let mut breaks: BTreeMap<String, usize> = BTreeMap::new();
    for budget in cases.iter().filter_map(|case| case.broken_budget.as_ref()) {
        let name = format!("{}/{}", budget.namespace, budget.name);
        *breaks.entry(name).or_default() += 1;
    }
    let mut named = Vec::new();
    for (name, deaths) in breaks {
        named.push(format!("{name} by {}", count(deaths, "death")));
    }
    (!named.is_empty()).then(|| format!("Disruption budgets were broken: {}.", some_of(&named, 5)))
}

/// The largest comes first.
fn totals(label: &'static str, totals: BTreeMap<impl Display, usize>, most: usize) -> Field {
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|(_, deaths)| Reverse(*deaths));
    let named: Vec<String> = totals
        .iter()
        .map(|(name, n)| format!("{name} {n}"))
        .collect();
    let mut sentences = Vec::new();
    if !named.is_empty() {
        sentences.push(some_of(&named, most));
    }
    Field {
        label,
        style: PLAIN,
        sentences,
    }
}

#[derive(Default)]
struct DayTotals {
    evicted: usize,
    killed: usize,
}

/// Each day's name, with its totals unless they are not known.
fn by_day(answer: &Answer) -> Vec<(String, Option<DayTotals>)> {
    let mut days: BTreeMap<i64, DayTotals> = BTreeMap::new();
    if let Some(period) = answer.period {
        let first = period.since.as_second().div_euclid(DAY);
        let last = (period.until.as_second() - 1).div_euclid(DAY);
        if last - first <= MOST_DAYS {
            days.extend((first..=last).map(|day| (day, DayTotals::default())));
        }
    }
    for case in answer.losses() {
        if let Some(second) = case.death.second() {
            let totals = days.entry(second.div_euclid(DAY)).or_default();
            if case.death.cause.is_oom() {
                totals.killed += 1;
            } else {
                totals.evicted += 1;
            }
        }
    }

    let mut named = Vec::new();
    for (day, totals) in days {
        let time = |day: i64| jiff::Timestamp::from_second(day * DAY).unwrap_or_default();
        let asked = answer.period.unwrap_or(Window::ALL_TIME);
        let window = Window {
            since: time(day).max(asked.since),
            until: time(day + 1).min(asked.until),
        };
        let is_known = totals.evicted + totals.killed > 0 || answer.coverage.is_whole_for(window);
        named.push((
            time(day).strftime("%a %F").to_string(),
            is_known.then_some(totals),
        ));
    }
    named
}

fn table_of(days: &[(String, Option<DayTotals>)]) -> Table {
    let lost = |totals: &DayTotals| totals.evicted + totals.killed;
    let most = days
        .iter()
        .filter_map(|(_, it)| it.as_ref().map(lost))
        .max()
        .unwrap_or(0);
    let mut table = Table::new(&["DAY (UTC)", ">EVICTED", ">OOM-KILLED", ""]);
    for (name, totals) in days {
        match totals {
            Some(totals) => {
                let bar = "█".repeat((lost(totals) * BAR).div_ceil(most.max(1)));
                let counts = [totals.evicted, totals.killed].map(|it| cell(PLAIN, it));
                table.row(
                    [cell(PLAIN, name)]
                        .into_iter()
                        .chain(counts)
                        .chain([cell(BAD, bar)]),
                );
            }
            None => table.row([cell(PLAIN, name), cell(CAUTION, "not known")]),
        }
    }
    table
}

fn chart_of(days: &[(String, Option<DayTotals>)]) -> Figure {
    let bar = |class, value: usize, text: String| Bar {
        class,
        value: i64::try_from(value).unwrap_or(i64::MAX),
        text,
    };
    let mut rows = Vec::new();
    for (name, totals) in days {
        let mut bars = Vec::new();
        match totals {
            Some(DayTotals {
                evicted: 0,
                killed: 0,
            }) => bars.push(bar("dim", 0, "none".to_owned())),
            Some(DayTotals { evicted, killed }) => {
                bars.push(bar("evicted", *evicted, format!("{evicted} evicted")));
                bars.push(bar("oom-killed", *killed, count(*killed, "OOM kill")));
                bars.retain(|bar| bar.value > 0);
            }
            None => bars.push(bar("soft", 0, "not known".to_owned())),
        }
        rows.push((name.clone(), bars));
    }
    bars::figure(&rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_deaths_at_one_time_of_day_have_a_schedule() {
        let at = |times: &[(i64, i64)]| {
            let seconds: Vec<_> = times
                .iter()
                .map(|(day, minute)| day * DAY + minute * 60)
                .collect();
            schedule(&seconds)
        };
        let each_night = at(&[(0, 139), (1, 141), (1, 143), (2, 150)]);
        assert_eq!(each_night.unwrap(), "each night at about 02:20 UTC");
        let over_midnight = at(&[(0, 1435), (2, 3), (5, 2)]);
        assert_eq!(over_midnight.unwrap(), "on 3 nights at about 00:00 UTC");
        assert_eq!(at(&[(0, 140), (1, 140), (2, 600)]), None);
        assert_eq!(at(&[(0, 140), (0, 141), (1, 140)]), None);
    }
}
