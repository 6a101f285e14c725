//! Scores every rule on the simulated incidents and on the healthy nodes.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeBounds;

use crate::corpus::{CALM, Case, DAY, HOUR, MINUTE};
use crate::play::{self, Played};
use crate::prometheus::{Alarms, Job, Prometheus};
use crate::rules::{self, PAGE, Rule, TICKET};
use crate::score::{self, Episode};
use crate::{Verdict, heading, median_lead};

const IN_TIME: i64 = 5 * MINUTE;
/// A leak that takes less than this is promised a sixth of its build-up, and not [`IN_TIME`].
const GRADUAL: i64 = 30 * MINUTE;
const FAST: std::ops::RangeInclusive<i64> = GRADUAL..=6 * HOUR;
const SLOW: std::ops::RangeFrom<i64> = 6 * HOUR + 1..;
/// A day's notice leaves half a day in which to see such a fall.
const VISIBLE_A_DAY_AHEAD: std::ops::RangeFrom<i64> = 36 * HOUR..;

/// So many out of so many.
pub(crate) struct Share(usize, usize);

impl FromIterator<bool> for Share {
    fn from_iter<I: IntoIterator<Item = bool>>(all: I) -> Self {
        all.into_iter().fold(Self(0, 0), |Self(some, all), is| {
            Self(some + usize::from(is), all + 1)
        })
    }
}

impl Share {
    fn verdict(&self, target: &'static str, percent: usize) -> Verdict {
        (
            target,
            self.to_string(),
            self.1 > 0 && self.0 * 100 >= self.1 * percent,
        )
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:.1}% ({}/{})",
            100.0 * self.0 as f64 / self.1 as f64,
            self.0,
            self.1
        )
    }
}

fn of<'a>(alarms: &'a Alarms, node: &Played) -> &'a [Episode] {
    alarms.get(&node.name).map_or(&[], Vec::as_slice)
}

/// The nodes whose incident took so long to build up, each with its onset and its harm.
fn incidents(
    all: &[Played],
    build_up: impl RangeBounds<i64>,
) -> impl Iterator<Item = (&Played, i64, i64)> {
    let all = all
        .iter()
        .filter_map(|node| node.incident.map(|(onset, harm)| (node, onset, harm)));
    all.filter(move |(_, onset, harm)| build_up.contains(&(harm - onset)))
}

fn in_time(all: &[Played], alarms: &Alarms, build_up: impl RangeBounds<i64>) -> Share {
    let is_warned = |(node, onset, harm): (_, i64, i64)| {
        score::lead(of(alarms, node), harm) >= Some(IN_TIME.min((harm - onset) / 6))
    };
    incidents(all, build_up).map(is_warned).collect()
}

fn ticketed(all: &[Played], alarms: &Alarms, build_up: impl RangeBounds<i64>, lead: i64) -> Share {
    let is_warned =
        |(node, onset, harm)| score::ticket_lead(of(alarms, node), onset, harm) >= Some(lead);
    incidents(all, build_up).map(is_warned).collect()
}

fn weeks(nodes: &[&Played]) -> f64 {
    nodes.iter().map(|node| node.duration).sum::<i64>() as f64 / (7 * DAY) as f64
}

fn count(nodes: &[&Played], alarms: &Alarms) -> usize {
    nodes.iter().map(|node| of(alarms, node).len()).sum()
}

/// False alarms for each node-week, and the share of the time that one was up.
fn noise(nodes: &[&Played], alarms: &Alarms) -> String {
    let spans = nodes
        .iter()
        .flat_map(|node| of(alarms, node))
        .map(|alarm| alarm.end() - alarm.start());
    let up = spans.fold(0.0, |sum, span| sum + span as f64) / (7 * DAY) as f64 / weeks(nodes);
    format!(
        "{:.2} ({:.1}%)",
        count(nodes, alarms) as f64 / weeks(nodes),
        up * 100.0
    )
}

pub(crate) fn compare(ours: &[Rule], cases: &[Case]) -> Vec<Verdict> {
    eprintln!("Playing {} scenarios.", cases.len());
    let jobs = cases
        .iter()
        .map(|case| Box::new(|| play::simulate(case)) as Job);
    let (mut prometheus, all) = Prometheus::load(jobs.collect());
    let left_out = cases.len() - all.len();
    let (calm, all): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|node| node.name.starts_with(CALM));
    let healthy: Vec<_> = all.iter().filter(|node| node.incident.is_none()).collect();
    let within = |share| healthy.iter().filter(|node| node.closest < share).count();
    println!(
        "\n{} incidents on busy nodes and {} on calm ones; {} scenarios left out, as they did not \
         go to plan. {:.0} healthy node-weeks simulated. Of the {} simulated nodes, {} came \
         within 20% of capacity of a memory threshold, and {} within 5%.",
        incidents(&all, ..).count(),
        calm.len(),
        left_out,
        weeks(&healthy),
        healthy.len(),
        within(0.2),
        within(0.05),
    );

    let standard = rules::read(&["benches/warning/standard.rules.yaml"]);
    let baselines = [
        Rule::linear("15m", "15m", "2m"),
        Rule::linear("1h", "1h", "5m"),
        Rule::linear("6h", "24h", "1h"),
        Rule::margin(5.0, "0m"),
        Rule::margin(15.0, "0m"),
    ];
    let mut rows = Vec::new();
    let mut named = BTreeSet::new();
    let rules = || ours.iter().chain(&standard).chain(&baselines);
    for rule in rules() {
        prometheus.check_metrics(rule);
    }
    for name in rules()
        .map(|rule| rule.alert.as_str())
        .filter(|name| named.insert(*name))
    {
        rows.push((
            name,
            prometheus.alarms(rules().filter(|rule| rule.alert == name)),
        ));
    }
    rows.insert(
        rows.len() - baselines.len(),
        ("All the standard rules", prometheus.alarms(&standard)),
    );

    heading(&[
        "Rule",
        "Warned 5m ahead",
        "Median lead",
        "Slow: a day ahead",
        "False a week",
    ]);
    for (name, alarms) in &rows {
        let leads =
            incidents(&all, FAST).filter_map(|(node, _, harm)| score::lead(of(alarms, node), harm));
        println!(
            "| {name} | {} | {} | {} | {} |",
            in_time(&all, alarms, FAST),
            median_lead(leads.collect()),
            ticketed(&all, alarms, VISIBLE_A_DAY_AHEAD, DAY),
            noise(&healthy, alarms),
        );
    }

    let pages = &rows.iter().find(|(name, _)| *name == PAGE).unwrap().1;
    let tickets = &rows.iter().find(|(name, _)| *name == TICKET).unwrap().1;
    heading(&["Build-up", "Paged in time", "Time within a factor of two"]);
    for (name, build_up) in [
        ("Under 30m", 0..=GRADUAL - 1),
        ("30m to 1h", GRADUAL..=HOUR),
        ("1h to 6h", HOUR + 1..=6 * HOUR),
        ("Over 6h", SLOW.start..=i64::MAX),
    ] {
        println!(
            "| {name} | {} | {} |",
            in_time(&all, pages, build_up.clone()),
            accurate(&all, build_up)
        );
    }

    let gradual = *FAST.start()..;
    let paged = in_time(&calm, pages, gradual.clone());
    let timed = accurate(&calm, gradual);
    println!("| 30m or more, on a calm node | {paged} | {timed} |");
    let paged = in_time(&calm, pages, ..GRADUAL);
    let timed = accurate(&calm, ..GRADUAL);
    println!("| Under 30m, on a calm node | {paged} | {timed} |");

    println!(
        "\n{} of those over 6h got a ticket an hour ahead.",
        ticketed(&all, tickets, SLOW, HOUR)
    );
    vec![
        in_time(&all, pages, GRADUAL..).verdict(
            "95% of simulated leaks of 30m or more are paged 5m ahead",
            95,
        ),
        in_time(&all, pages, ..GRADUAL).verdict(
            "95% of faster ones are paged a sixth of their build-up ahead",
            95,
        ),
    ]
}

/// Of all the warnings during these incidents, those that gave the time within a factor of two. One
/// that comes only with the eviction is right, and foretold nothing, so it does not count.
fn accurate(all: &[Played], build_up: impl RangeBounds<i64>) -> Share {
    let scored = incidents(all, build_up).flat_map(|(node, onset, harm)| {
        let during = node
            .warnings
            .iter()
            .filter(move |(at, _)| (onset..harm).contains(at));
        during.map(move |&(at, said)| score::is_right(said, harm - at))
    });
    scored.collect()
}
