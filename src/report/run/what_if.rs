//! The settings of the time beside the proposed ones, on the same past.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Run;
use crate::report::tally::Tally;
use crate::text::{bytes, span_of};

#[derive(Clone, Debug, Serialize)]
pub struct WhatIf {
    pub recorded: Tally,
    pub proposed: Tally,
    /// The first pass at which one kubelet evicts and the other does not, if there is one.
    pub certain_until: Option<Timestamp>,
    pub no_longer_guarded: BTreeSet<&'static str>,
    pub recorded_run: Run,
}

pub const HEADINGS: [&str; 3] = ["", "RECORDED", "PROPOSED"];

pub fn date(time: Timestamp) -> String {
    time.strftime("%F %T").to_string()
}

impl WhatIf {
    /// A name and two values for each row. `run` is the proposed one.
    pub fn rows(&self, run: &Run) -> Vec<[String; 3]> {
        let (runs, mut rows) = ([&self.recorded_run, run], Vec::new());
        let mut row = |name: &str, [recorded, proposed]: [String; 2]| {
            rows.push([name.to_owned(), recorded, proposed])
        };
        let names: BTreeSet<&String> =
            runs.iter().flat_map(|run| &run.setup).map(|(name, _)| name).collect();
        for name in names {
            let values = runs.map(|run| run.setting(name).to_owned());
            if values[0] != values[1] {
                row(name, values);
            }
        }
        let allocatable = runs.map(|run| run.summary.allocatable_memory);
        if allocatable[0] != allocatable[1] {
            row("allocatable memory", allocatable.map(bytes));
        }
        let tallies = [&self.recorded, &self.proposed];
        row("episodes of pressure", tallies.map(|own| own.episodes.to_string()));
        row("time under pressure", tallies.map(|own| span_of(own.pressure_seconds)));
        row("flaps", tallies.map(|own| own.flaps.to_string()));
        row(
            "first eviction",
            tallies.map(|own| match own.first_eviction.zip(own.first_eviction_signal) {
                Some((time, signal)) => format!("{} for {signal}", date(time)),
                None => "none".to_owned(),
            }),
        );
        rows
    }

    pub fn remarks(&self) -> Vec<String> {
        let certainty = match self.certain_until {
            Some(time) => format!(
                "This is certain up to {}, where one kubelet evicts and the other does not. From \
                 there the real load would have differed too, so the rest is only a guide.",
                date(time)
            ),
            None => {
                "The two never differ on an eviction, so this is certain throughout.".to_owned()
            }
        };
        let unguarded = Vec::from_iter(self.no_longer_guarded.iter().copied()).join(", ");
        let unguarded = (!unguarded.is_empty()).then(|| format!("No longer guarded: {unguarded}."));
        [certainty].into_iter().chain(unguarded).collect()
    }
}
