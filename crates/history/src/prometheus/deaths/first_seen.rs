//! When each of a metric's series turned 1.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Labels;

use super::{DeathSearch, FINE_STEP, MOST_DEATHS, MOST_STEPS, POD};

/// How many coarse steps are searched again finely. Each is a query, and the newest come first.
const MOST_REFINED: usize = 100;
/// Prometheus looks back this many seconds for a series' last value.
const LOOKBACK: i64 = 300;

pub(super) struct FirstSeen {
    /// The labels of each series, with the Unix second at which it was first 1.
    pub seconds: BTreeMap<Labels, i64>,
    /// Whether older ones were left out.
    pub is_cut: bool,
}

fn highest(selector: &str, range: &str) -> String {
    format!("max by ({POD}, container, reason) (max_over_time({selector}{range})) == 1")
}

impl DeathSearch<'_> {
    /// `more` is further matchers after a comma. `filter` is given a number of seconds, and gives
    /// what follows an expression over that time to leave some series out.
    pub(super) fn first_seen(
        &self,
        metric: &str,
        more: &str,
        filter: impl Fn(i64) -> String,
    ) -> Result<FirstSeen, QueryError> {
        let all = format!("{metric}{{{}{more}}}", self.pods);
        let mut wanted = BTreeSet::new();
        let mut is_cut = false;
        // A time that has too many is halved, and its later half is searched first.
        let mut times = Vec::from([Range {
            start: self.since,
            end: self.until,
        }]);
        while let Some(time) = times.pop() {
            let found = self.turned_one(&all, &filter, &time)?;
            let room = MOST_DEATHS - wanted.len();
            let middle = time.start.midpoint(time.end);
            if found.len() <= room {
                wanted.extend(found);
            } else if time.end - time.start > LOOKBACK {
                times.extend([time.start..middle, middle..time.end]);
            } else {
                wanted.extend(found.into_iter().take(room));
                is_cut = true;
                break;
            }
        }

        let mut seconds = self.dates(
            metric,
            more,
            &wanted,
            self.since..self.until,
            self.coarse_step(),
        )?;
        self.refine(metric, more, &mut seconds)?;
        Ok(FirstSeen { seconds, is_cut })
    }

    fn coarse_step(&self) -> i64 {
        (self.seconds() / MOST_STEPS).max(FINE_STEP)
    }

    /// The series that were 1 at some point of this time, and not when it began.
    fn turned_one(
        &self,
        selector: &str,
        filter: impl Fn(i64) -> String,
        time: &Range<i64>,
    ) -> Result<Vec<Labels>, QueryError> {
        let seconds = (time.end - time.start).max(1);
        let during = highest(selector, &format!("[{seconds}s]"));
        let before = highest(selector, &format!("[{LOOKBACK}s] offset {seconds}s"));
        let query = format!(
            "topk({}, ({during}{}) unless ({before}))",
            MOST_DEATHS + 1,
            filter(seconds)
        );
        let answer = self.session.instant(&query, time.end)?;
        Ok(answer.into_iter().map(|series| series.labels).collect())
    }

    /// For each of the wanted series, the first step of this time at which it is 1.
    fn dates(
        &self,
        metric: &str,
        more: &str,
        wanted: &BTreeSet<Labels>,
        time: Range<i64>,
        step: i64,
    ) -> Result<BTreeMap<Labels, i64>, QueryError> {
        let mut dates = BTreeMap::new();
        for batch in self.batches(wanted) {
            let is_set = highest(&format!("{metric}{{{batch}{more}}}"), &format!("[{step}s]"));
            let span = time.end - time.start + step;
            let query = format!("min_over_time(timestamp({is_set})[{span}s:{step}s])");
            // A subquery's steps fall on multiples of the step, so ask at the first after the end.
            let end = time.end + step - time.end.rem_euclid(step);
            for series in self.session.instant(&query, end)? {
                if wanted.contains(&series.labels)
                    && let Some(second) = series.whole_value()
                {
                    dates.insert(series.labels, second.min(self.until));
                }
            }
        }
        Ok(dates)
    }

    /// Searches the newest of the coarse steps again.
    fn refine(
        &self,
        metric: &str,
        more: &str,
        seconds: &mut BTreeMap<Labels, i64>,
    ) -> Result<(), QueryError> {
        let step = self.coarse_step();
        if step == FINE_STEP {
            return Ok(());
        }
        let mut by_step: BTreeMap<i64, BTreeSet<Labels>> = BTreeMap::new();
        for (labels, coarse) in &*seconds {
            by_step.entry(*coarse).or_default().insert(labels.clone());
        }
        for (coarse, wanted) in by_step.into_iter().rev().take(MOST_REFINED) {
            let time = coarse - step - FINE_STEP..coarse;
            seconds.extend(self.dates(metric, more, &wanted, time, FINE_STEP)?);
        }
        Ok(())
    }
}
