//! Lines of one resource over time, as inline SVG. Every chart has this frame.

use std::ops::RangeInclusive;

use evictcast_formats::base::text::{amount, markup, span_of};
use evictcast_signals::Resource;
use jiff::Timestamp;

use crate::document::Figure;

pub(crate) const WIDTH: f64 = 960.0;
pub(crate) const LEFT: f64 = 150.0;
pub(crate) const RIGHT: f64 = 835.0;
pub(crate) const TOP: f64 = 24.0;
pub(crate) const BOTTOM: f64 = 174.0;

/// More labels than this would touch.
const MOST_TICKS: i64 = 8;

pub struct LineChart {
    resource: Resource,
    /// In seconds.
    times: RangeInclusive<i64>,
    highest: i64,
    svg: String,
}

impl LineChart {
    /// Its scale of amounts runs from zero to `highest`.
    pub fn new(resource: Resource, times: RangeInclusive<i64>, highest: i64) -> Self {
        let mut chart = Self {
            resource,
            times,
            highest: highest.max(1),
            svg: String::new(),
        };
        for value in [0, chart.highest / 2, chart.highest] {
            let x = LEFT - 8.0;
            let y = chart.y(value);
            let label = amount(resource, value);
            chart.svg += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
            chart.svg +=
                &format!(r#"<text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#);
        }
        chart
    }

    fn seconds(&self) -> i64 {
        self.times.end() - self.times.start()
    }

    pub(crate) fn x(&self, at: i64) -> f64 {
        x_of(at - self.times.start(), self.seconds())
    }

    pub(crate) fn y(&self, value: i64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * value.clamp(0, self.highest) as f64 / self.highest as f64
    }

    /// For marks that only one kind of chart has. Users' text must have passed through `markup`.
    pub(crate) fn add_svg(&mut self, svg: &str) {
        self.svg += svg;
    }

    /// For times that count from the start of a run.
    pub(crate) fn add_elapsed_axis(&mut self) {
        self.svg += &time_axis(self.seconds(), TOP, BOTTOM);
    }

    /// For times that are Unix seconds. They are shown in UTC.
    pub fn add_clock_axis(&mut self) {
        let round_steps = [60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200];
        let format = if self.seconds() > 86_400 {
            "%a %R"
        } else {
            "%R"
        };
        let step = round_steps
            .into_iter()
            .find(|step| self.seconds() / step <= MOST_TICKS);
        let step = step.unwrap_or(self.seconds() / MOST_TICKS);
        for tick in self.times.start() / step + 1..=self.times.end() / step {
            let Ok(time) = Timestamp::from_second(tick * step) else {
                continue;
            };
            let x = self.x(tick * step);
            let y = BOTTOM + 16.0;
            let label = time.strftime(format);
            self.svg += &format!(r#"<path class="grid" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
            self.svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#);
        }
    }

    /// A threshold or a limit.
    pub fn add_level(&mut self, name: &'static str, value: i64) {
        let x = RIGHT + 6.0;
        let y = self.y(value);
        let label = amount(self.resource, value);
        self.svg += &format!(r#"<path class="hard" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
        self.svg +=
            &format!(r#"<text class="hard" x="{x}" y="{y:.1}" dy="4">{name} {label}</text>"#);
    }

    pub fn add_moment(&mut self, name: &'static str, at: i64) {
        let x = self.x(at);
        let y = TOP - 8.0;
        self.svg += &format!(r#"<path class="warning" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
        self.svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{name}</text>"#);
    }

    /// `class` gives the line its colour.
    pub fn add_line(&mut self, class: &str, name: &str, points: &[(i64, i64)]) {
        let points: Vec<String> = points
            .iter()
            .map(|&(at, value)| format!("{:.1},{:.1}", self.x(at), self.y(value)))
            .collect();
        let points = points.join(" ");
        let name = markup(name);
        self.svg += &format!(
            "<polyline class=\"pod-line {class}\" \
             points=\"{points}\"><title>{name}</title></polyline>"
        );
    }

    /// `description` is for a reader who cannot see it.
    pub fn finish(self, description: &str) -> Figure {
        let description = markup(description);
        let height = BOTTOM + 24.0;
        Figure(format!(
            "<svg class=\"chart\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\" \
             aria-label=\"{description}\">{}</svg>",
            self.svg
        ))
    }
}

/// A curve as a row of blocks, for where there can be no drawing. Its scale starts at zero.
pub fn sparkline(points: &[(i64, i64)], times: RangeInclusive<i64>) -> String {
    const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const COLUMNS: i64 = 48;

    let seconds = times.end() - times.start() + 1;
    let highest = points.iter().map(|(_, value)| *value).max().unwrap_or(0);
    let step = points
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .min()
        .unwrap_or(0);
    let mut line = String::new();
    for column in 0..COLUMNS {
        let from = times.start() + column * seconds / COLUMNS;
        let to = times.start() + (column + 1) * seconds / COLUMNS;
        // A figure stands until the next one is due, so that only a real gap is blank.
        let is_in_column =
            |(at, _): &&(i64, i64)| at + step.max(1) > from && *at < to.max(from + 1);
        let value = points.iter().filter(is_in_column).map(|(_, it)| *it).max();
        let level = value.and_then(|value| usize::try_from(value / (highest / 8 + 1)).ok());
        line.push(level.map_or(' ', |level| BLOCKS[level]));
    }
    line
}

pub(crate) fn x_of(at: i64, duration: i64) -> f64 {
    LEFT + (RIGHT - LEFT) * at as f64 / duration.max(1) as f64
}

/// Grid lines from `top` to `bottom`, with times under them.
pub(crate) fn time_axis(duration: i64, top: f64, bottom: f64) -> String {
    let steps = [
        1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 21_600, 43_200, 86_400, 172_800,
        604_800,
    ];
    // Past eight weeks the step is a multiple of ten days.
    let ten_days = 10 * 86_400;
    let step = steps.into_iter().find(|step| duration / step <= MOST_TICKS);
    let step = step.unwrap_or((duration / (MOST_TICKS * ten_days) + 1) * ten_days);
    let tick = |n| {
        let x = x_of(n * step, duration);
        let y = bottom + 16.0;
        let label = span_of(n * step);
        format!(
            "<path class=\"grid\" d=\"M{x:.1} {top}V{bottom}\"/><text x=\"{x:.1}\" y=\"{y}\" \
             text-anchor=\"middle\">{label}</text>"
        )
    };
    (0..=duration / step).map(tick).collect()
}
