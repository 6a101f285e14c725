//! Scores the page against the baselines on real traces whose thresholds lie inside their range.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::corpus::DAY;
use crate::fleet::Share;
use crate::prometheus::{Job, Prometheus};
use crate::real::Trace;
use crate::rules::{self, PAGE, Rule};
use crate::{Verdict, heading, median_lead, play, score};

struct Tally {
    name: String,
    /// The lead of each crossing that was caught.
    leads: Vec<i64>,
    false_alarms: usize,
}

pub fn compare(ours: &[Rule], traces: &[Trace]) -> Verdict {
    eprintln!("Playing {} traces with a threshold inside their range.", traces.len());
    let jobs = traces.iter().map(|trace| Box::new(|| Some(play::replay(trace))) as Job);
    let (mut prometheus, played) = Prometheus::load(jobs.collect());
    let weeks = played.iter().map(|run| run.duration).sum::<i64>() as f64 / (7 * DAY) as f64;
    let truths: Vec<_> =
        traces.iter().map(|trace| (&trace.name, trace.crossings(), trace.times_below())).collect();
    let mut tally = |rule: &Rule| {
        let all = prometheus.alarms([rule]);
        let mut tally = Tally { name: rule.alert.clone(), leads: Vec::new(), false_alarms: 0 };
        for (name, crossings, below) in &truths {
            let alarms = all.get(*name).map_or(&[][..], Vec::as_slice);
            tally.leads.extend(score::caught(alarms, crossings));
            tally.false_alarms += score::false_alarms(alarms, below);
        }
        tally
    };
    let page = tally(ours.iter().find(|rule| rule.alert == PAGE).unwrap());
    let sweeps = rules::sweeps().map(|sweep| sweep.iter().map(&mut tally).collect::<Vec<_>>());

    let crossings: usize = truths.iter().map(|(_, crossings, _)| crossings.len()).sum();
    println!("\n{crossings} crossings in {weeks:.0} weeks of real traces.");
    let below: BTreeMap<_, _> = truths.iter().map(|(name, _, below)| (*name, below)).collect();
    let timed = played.iter().flat_map(|run| {
        let (ahead, below) = (run.warnings.iter().filter(|(_, said)| *said > 0), below[&run.name]);
        ahead.map(move |&(at, said)| {
            let next = below.get(below.partition_point(|second| *second < at));
            next.is_some_and(|next| score::is_right(said, next - at))
        })
    });
    println!(
        "{} of the pages before one, false ones too, gave its time within a factor of two.",
        timed.collect::<Share>()
    );
    heading(&["Rule", "Chosen as", "Caught", "Median lead", "False a week"]);
    let row = |tally: &Tally, why: &str| {
        let (lead, rate) = (median_lead(tally.leads.clone()), tally.false_alarms as f64 / weeks);
        println!("| {} | {why} | {} | {lead} | {rate:.2} |", tally.name, tally.leads.len());
    };
    row(&page, "Shipped");
    // The baselines get the setting that suits these very traces best, which the page does not.
    let rivals = sweeps.each_ref().map(|sweep| {
        let as_quiet = sweep.iter().filter(|tally| tally.false_alarms <= page.false_alarms);
        let best = as_quiet.max_by_key(|tally| (tally.leads.len(), Reverse(tally.false_alarms)));
        let as_good = sweep.iter().filter(|tally| tally.leads.len() >= page.leads.len());
        best.inspect(|tally| row(tally, "Best with no more false alarms"));
        as_good
            .min_by_key(|tally| tally.false_alarms)
            .inspect(|tally| row(tally, "Quietest that catches as many"));
        best.map_or(0, |tally| tally.leads.len())
    });
    (
        "More real crossings caught than by predict_linear and by a margin, with no more false alarms",
        format!("{} against {} and {}", page.leads.len(), rivals[0], rivals[1]),
        rivals.iter().all(|caught| *caught < page.leads.len()),
    )
}
