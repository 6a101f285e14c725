//! Prometheus metrics. They are built afresh for each scrape, and what is unknown has no series.

mod forecast;
pub(crate) mod node;
pub mod page_cause;
pub mod pods;
pub(crate) mod signals;

use std::collections::BTreeMap;
use std::time::SystemTime;

use evictcast_node::model::snapshot::Snapshot;
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

pub type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Default)]
pub struct Scrape {
    families: BTreeMap<String, MetricFamily>,
    /// The readers that are down.
    pub failing_readers: Vec<String>,
}

impl Scrape {
    /// Every metric that describes the node.
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut scrape = Self::default();
        signals::add(
            &mut scrape,
            &snapshot.sample,
            &snapshot.assessment,
            &snapshot.lowest,
        );
        signals::add_transitions(
            &mut scrape,
            &snapshot.assessment,
            &snapshot.transition_times,
        );
        node::add(&mut scrape, snapshot);
        scrape
    }

    /// Adds a series, unless its value is unknown. A name that ends in `_total` is a counter.
    pub fn add(&mut self, name: &str, help: &str, labels: Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        let is_counter = name.ends_with("_total");
        let family = self.families.entry(name.to_owned()).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("evictcast_{name}"));
            family.set_help(help.to_owned());
            family.set_field_type(if is_counter {
                MetricType::COUNTER
            } else {
                MetricType::GAUGE
            });
            family
        });
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).to_owned());
            pair.set_value((*value).to_owned());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        if is_counter {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        family.mut_metric().push(metric);
    }

    pub fn add_reader(&mut self, reader: &str, is_up: bool) {
        if !is_up {
            self.failing_readers.push(reader.to_owned());
        }
        let help = "Whether the reader's last attempt succeeded.";
        self.add("reader_up", help, &[("reader", reader)], f64::from(is_up));
    }

    pub fn add_reader_failures(&mut self, reader: &str, count: u64) {
        let help = "Attempts of the reader that failed.";
        self.add(
            "reader_failures_total",
            help,
            &[("reader", reader)],
            count as f64,
        );
    }

    pub fn merge(&mut self, other: Self) {
        self.failing_readers.extend(other.failing_readers);
        for (name, mut family) in other.families {
            match self.families.get_mut(&name) {
                Some(existing) => existing.mut_metric().append(family.mut_metric()),
                None => drop(self.families.insert(name, family)),
            }
        }
    }

    pub fn encode(self) -> Result<String, prometheus::Error> {
        TextEncoder::new().encode_to_string(&self.into_families())
    }

    pub(crate) fn into_families(self) -> Vec<MetricFamily> {
        self.families.into_values().collect()
    }
}

pub(crate) fn unix_seconds(time: SystemTime) -> Option<f64> {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .ok()
        .map(|since| since.as_secs() as f64)
}
