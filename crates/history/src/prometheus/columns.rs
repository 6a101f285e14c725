//! One node's series, as a value for each time of a grid.
//!
//! Each query names one metric exactly, because Google's and Azure's services refuse anything else.

use evictcast_net::prometheus::QuerySession;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, Series, whole};

use super::nodes::ScrapedNode;
use super::targets::Exporter;

/// NaN stands for no value.
pub(crate) type SampleColumn = Vec<f64>;

#[derive(Clone, Copy)]

pub struct NodeQueries<'a> {
    pub session: &'a QuerySession<'a>,
    pub node: &'a ScrapedNode,
    pub grid: Grid,
    /// Whether a sample stands only until the next scrape is due. Otherwise Prometheus repeats it
    /// for five minutes, which hides a gap.
    pub wants_fresh: bool,
}

/// The longest usual time between two scrapes, with a little to spare, in seconds.
pub(crate) const FRESH: i64 = 130;

impl NodeQueries<'_> {
    /// `query` is given the matchers that select the node.
    pub fn range(
        &self,
        exporter: Exporter,
        query: impl Fn(&str) -> String,
    ) -> Result<Vec<Series>, QueryError> {
        let mut series = Vec::new();
        for source in self.node.sources.get(&exporter).into_iter().flatten() {
            let mut query = query(&source.matchers);
            if let Some(presence) = &source.only_while {
                query += &format!(" and on() {presence}");
            }
            series.extend(self.session.range(&query, self.grid)?);
        }
        Ok(series)
    }

    /// `more` is further matchers, or nothing.
    pub fn series(
        &self,
        exporter: Exporter,
        metric: &str,
        more: &str,
    ) -> Result<Vec<Series>, QueryError> {
        let comma = if more.is_empty() { "" } else { "," };
        let mut series = self.range(exporter, |node| {
            let selector = format!("{metric}{{{node}{comma}{more}}}");
            if self.wants_fresh {
                format!("{selector} and last_over_time({selector}[{FRESH}s])")
            } else {
                selector
            }
        })?;
        series.retain(|series| {
            let name = series.label("__name__");
            name.is_empty() || name.eq_ignore_ascii_case(metric)
        });
        Ok(series)
    }

    pub fn column(
        &self,
        exporter: Exporter,
        metric: &str,
        more: &str,
    ) -> Result<SampleColumn, QueryError> {
        Ok(self.merge(&self.series(exporter, metric, more)?))
    }

    /// Replicas and restarts give several series of one figure, and the lowest value wins.
    pub fn merge<'s>(&self, series: impl IntoIterator<Item = &'s Series>) -> SampleColumn {
        let Grid {
            start,
            step,
            points,
        } = self.grid;
        let mut column = vec![f64::NAN; points];
        for point in series.into_iter().flat_map(|series| &series.values) {
            let index =
                usize::try_from(whole(point.time).saturating_sub(start).div_euclid(step)).ok();
            if let Some(value) = index.and_then(|index| column.get_mut(index)) {
                *value = point.value.min(*value);
            }
        }
        column
    }
}

pub(crate) fn combine(left: &[f64], right: &[f64], with: impl Fn(f64, f64) -> f64) -> SampleColumn {
    left.iter()
        .zip(right)
        .map(|(left, right)| with(*left, *right))
        .collect()
}

pub(crate) fn minus(left: &[f64], right: &[f64]) -> SampleColumn {
    combine(left, right, |left, right| left - right)
}

/// The first column's values, and the second's where it has none.
pub(crate) fn or(first: &[f64], second: &[f64]) -> SampleColumn {
    combine(
        first,
        second,
        |first, second| if first.is_nan() { second } else { first },
    )
}
