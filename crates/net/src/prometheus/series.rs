//! What a query is asked over, and what it gives.

use std::collections::BTreeMap;

use evictcast_formats::base::window::Window;
use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub type Labels = BTreeMap<String, String>;

/// Evenly spaced times, in Unix seconds.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub start: i64,
    pub step: i64,
    pub points: usize,
}

impl Grid {
    /// The times from `start` up to `end`.
    pub fn between(start: i64, end: i64, step: i64) -> Self {
        Self {
            start,
            step,
            points: usize::try_from((end - start) / step + 1).unwrap_or(1),
        }
    }

    pub fn time(&self, index: usize) -> i64 {
        self.start + self.step * i64::try_from(index).unwrap_or_default()
    }

    pub fn timestamp(&self, index: usize) -> Timestamp {
        Timestamp::from_second(self.time(index)).unwrap_or_default()
    }

    pub fn window(&self) -> Window {
        Window {
            since: self.timestamp(0),
            until: self.timestamp(self.points.saturating_sub(1)),
        }
    }

    pub fn end(&self) -> i64 {
        self.time(self.points.saturating_sub(1))
    }

    /// The length of a range selector that, at the grid's end, takes in all of it.
    pub fn seconds(&self) -> i64 {
        self.end() - self.start + self.step
    }

    /// The same times, in grids of at most this many points.
    pub fn parts(self, points: usize) -> impl Iterator<Item = Self> {
        (0..self.points).step_by(points).map(move |first| Self {
            start: self.time(first),
            step: self.step,
            points: points.min(self.points - first),
        })
    }
}

#[derive(Debug, Deserialize)]
pub struct Series {
    #[serde(rename = "metric")]
    pub labels: Labels,
    /// What a range query gives.
    #[serde(default)]
    pub values: Vec<Point>,
    /// What an instant query gives.
    pub value: Option<Point>,
}

/// Prometheus writes it as a pair, with the value in quotes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Point {
    pub time: f64,
    #[serde(deserialize_with = "number")]
    pub value: f64,
}

fn number<'de, D: Deserializer<'de>>(value: D) -> Result<f64, D::Error> {
    <&str>::deserialize(value)?
        .parse()
        .map_err(D::Error::custom)
}

impl Series {
    /// A label that the series lacks is empty, as it is in PromQL.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    /// The value of an instant query, as a whole number.
    pub fn whole_value(&self) -> Option<i64> {
        Some(whole(self.value?.value))
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "the cast saturates, and no figure has a fraction"
)]
pub fn whole(value: f64) -> i64 {
    value as i64
}
