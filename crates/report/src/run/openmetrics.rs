//! A run as OpenMetrics text, for `promtool tsdb create-blocks-from openmetrics`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use evictcast_signals::{Assessment, Sample, Signal};

use crate::metrics::{Scrape, signals};

/// OpenMetrics needs each series in one piece, so all are kept until the end, as changes only.
#[derive(Default)]
pub struct Backfill {
    /// The seconds between points, or with none, there is a point at each pass.
    interval: Option<i64>,
    times: Vec<i64>,

    families: BTreeMap<String, Family>,
}

#[derive(Default)]
struct Family {
    help: String,
    series: BTreeMap<String, Vec<Stretch>>,
}

/// One value over a range of the times.
struct Stretch {
    times: std::ops::Range<usize>,
    value: f64,
}

impl Backfill {
    pub fn new(interval: Option<i64>) -> Self {
        Self {
            interval,
            ..Self::default()
        }
    }

    pub fn observe(
        &mut self,
        at: i64,
        sample: &Sample,
        assessment: &Assessment,
        lowest: &BTreeMap<Signal, i64>,
    ) {
        let is_early = self
            .interval
            .zip(self.times.last())
            .is_some_and(|(n, last)| at / n == last / n);
        if !assessment.is_pass || is_early {
            return;
        }
        let mut scrape = Scrape::default();
        let index = self.times.len();
        self.times.push(at);
        signals::add(&mut scrape, sample, assessment, lowest);
        for scraped in scrape.into_families() {
            let family = self
                .families
                .entry(scraped.name().to_owned())
                .or_insert_with(|| Family {
                    help: scraped.help().to_owned(),
                    ..Family::default()
                });
            for metric in scraped.get_metric() {
                let labels = metric.get_label().iter();
                let labels = labels
                    .map(|pair| label(pair.name(), pair.value()) + ",")
                    .collect();
                let stretches = family.series.entry(labels).or_default();
                let value = metric.get_gauge().get_value();
                match stretches.last_mut() {
                    Some(last) if last.value == value && last.times.end == index => {
                        last.times.end += 1;
                    }
                    _ => stretches.push(Stretch {
                        times: index..index + 1,
                        value,
                    }),
                }
            }
        }
    }

    /// `start` is the Unix time of the run's start. Timestamps are in seconds. The caller ends the
    /// file with `# EOF`.
    pub fn write(&self, out: &mut dyn Write, instance: &str, start: i64) -> io::Result<()> {
        let target = format!(
            "{},{}",
            label("instance", instance),
            label("job", "evictcast")
        );
        for (name, family) in &self.families {
            writeln!(out, "# HELP {name} {}\n# TYPE {name} gauge", family.help)?;
            for (labels, stretches) in &family.series {
                for Stretch { times, value } in stretches {
                    for at in &self.times[times.clone()] {
                        writeln!(out, "{name}{{{labels}{target}}} {value} {}", start + at)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn label(name: &str, value: &str) -> String {
    format!(
        "{name}=\"{}\"",
        value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
    )
}
