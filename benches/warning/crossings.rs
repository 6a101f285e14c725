//! Scores the page and the ticket on real traces, beside the baselines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::corpus::{DAY, HOUR, MINUTE};
use crate::real::Trace;
use crate::score::{self, Episode};
use crate::{Verdict, baselines, heading, median_lead, play};

/// An alarm says nothing of a crossing that is further off than this.
const REACH: i64 = 4 * HOUR;

/// The simplest rule that does about as well, as it was chosen on the traces for tuning.
const MARGIN: &str = "Margin of 0.75%, for 0m, held 180m";

#[derive(Default)]
struct Tally {
    first: usize,
    /// The lead of each gradual first crossing that was paged.
    leads: Vec<i64>,
    false_near: usize,
    false_healthy: usize,
}

impl Tally {
    fn add(&mut self, trace: &Trace, alarms: &[Episode]) {
        for (at, is_gradual) in trace.first_crossings() {
            let covering = alarms.iter().find(|alarm| alarm.contains(&at));
            let lead = covering
                .map(|alarm| at - alarm.start())
                .filter(|lead| (5 * MINUTE..=REACH).contains(lead));
            self.first += usize::from(lead.is_some());
            if is_gradual {
                self.leads.extend(lead);
            }
        }
        let is_false = |alarm: &&Episode| {
            let until = (alarm.end() + score::GAP).min(alarm.start() + REACH);
            until <= trace.end()
                && trace
                    .next_crossing(alarm.start() - score::GAP)
                    .is_none_or(|at| at > until)
        };
        *if trace.is_healthy {
            &mut self.false_healthy
        } else {
            &mut self.false_near
        } += alarms.iter().filter(is_false).count();
    }

    fn false_pages(&self) -> usize {
        self.false_near + self.false_healthy
    }

    fn print(&self, name: &str, chosen: &str) {
        let Self {
            first,
            leads,
            false_near,
            false_healthy,
        } = self;
        let gradual = leads.len();
        let lead = median_lead(leads.clone());
        println!(
            "| {name} | {chosen} | {gradual} | {first} | {lead} | {false_near} | {false_healthy} |"
        );
    }
}

pub(crate) fn compare(traces: &[Trace]) -> Vec<Verdict> {
    eprintln!("Playing real traces against {} thresholds.", traces.len());
    let mut page = Tally::default();
    let mut tickets = 0;
    let mut sweeps: [BTreeMap<String, Tally>; 2] = Default::default();
    for trace in traces {
        let (pages, raised) = play::replay(trace);
        page.add(trace, &score::alarms(pages));
        tickets += if trace.is_healthy { raised } else { 0 };
        for (sweep, settings) in sweeps.iter_mut().zip(baselines::sweeps(trace)) {
            for (name, alarms) in settings {
                sweep.entry(name).or_default().add(trace, &alarms);
            }
        }
    }
    let crossings = || traces.iter().flat_map(Trace::first_crossings);
    let first = crossings().count();
    let gradual = crossings().filter(|(_, is_gradual)| *is_gradual).count();
    let days = traces
        .iter()
        .filter(|trace| trace.is_healthy)
        .map(Trace::end)
        .sum::<i64>()
        / DAY;
    println!(
        "{first} first crossings on real traces, of which {gradual} are gradual, and {days} \
         healthy days."
    );

    heading(&[
        "Rule",
        "Chosen as",
        "Gradual",
        "All",
        "Median lead",
        "False, near",
        "False, healthy",
    ]);
    page.print("EvictionImminent", "Shipped");
    sweeps[1][MARGIN].print(MARGIN, "Chosen beforehand");
    // The baselines get the setting that suits these very traces best.
    for sweep in &sweeps {
        let as_quiet = sweep
            .iter()
            .filter(|(_, tally)| tally.false_pages() <= page.false_pages());
        let best =
            as_quiet.max_by_key(|(_, tally)| (tally.leads.len(), Reverse(tally.false_pages())));
        best.inspect(|(name, tally)| tally.print(name, "Best with no more false pages"));
        let as_good = sweep
            .iter()
            .filter(|(_, tally)| tally.leads.len() >= page.leads.len());
        let quietest = as_good.min_by_key(|(_, tally)| tally.false_pages());
        quietest.inspect(|(name, tally)| tally.print(name, "Quietest that catches as many"));
    }
    let paged = page.leads.len();
    let a_month = tickets as f64 * 30.0 / days as f64;
    println!("\nThe healthy runs raised {tickets} tickets, or {a_month:.2} a month.");
    let Tally {
        false_near,
        false_healthy,
        ..
    } = page;
    vec![
        (
            "No false page when healthy",
            false_healthy.to_string(),
            false_healthy == 0,
        ),
        (
            "95 in 168 gradual first crossings are paged",
            format!("{paged} of {gradual}"),
            paged * 168 >= gradual * 95,
        ),
        (
            "At most 310 false pages near a threshold",
            false_near.to_string(),
            false_near <= 310,
        ),
    ]
}
