//! Lines of one resource over time, as inline SVG. Every chart has this frame.
//!
//! Its shapes stretch to the width of the page. Its labels stand apart from them, so that they keep
//! their size on a phone.

use std::ops::RangeInclusive;

use evictcast_formats::base::text::{amount, markup};
use evictcast_signals::Resource;

use crate::document::Figure;
use crate::time_axis::{Tick, ticks};

pub(crate) const WIDTH: f64 = 960.0;
pub(crate) const LEFT: f64 = 140.0;
pub(crate) const RIGHT: f64 = 930.0;
pub(crate) const TOP: f64 = 24.0;
pub(crate) const BOTTOM: f64 = 204.0;
/// What the two lines of the time axis take.
pub(crate) const AXIS_HEIGHT: f64 = 36.0;

pub struct LineChart {
    resource: Resource,
    /// In seconds.
    times: RangeInclusive<i64>,
    highest: i64,
    shapes: String,
    labels: String,
    levels: usize,
}

/// Which part of a label stands at its place.
#[derive(Clone, Copy)]
pub(crate) enum Anchor {
    Start,
    Middle,
    End,
}

pub(crate) fn label(class: &str, [x, y]: [f64; 2], anchor: Anchor, text: &str) -> String {
    let anchor = match anchor {
        Anchor::Start => "start",
        Anchor::Middle => "middle",
        Anchor::End => "end",
    };
    format!(
        r#"<text class="{class}" x="{:.2}%" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
        100.0 * x / WIDTH,
        markup(text)
    )
}

/// The grid line of a mark of time from `top` to `bottom`, and its labels.
pub(crate) fn draw_tick(tick: &Tick, x: f64, [top, bottom]: [f64; 2]) -> (String, String) {
    let class = if tick.is_main { "tick" } else { "tick wide" };
    let mut labels = label(class, [x, bottom + 16.0], Anchor::Middle, &tick.label);
    if let Some(date) = &tick.date {
        labels += &label(class, [x, bottom + 31.0], Anchor::Middle, date);
    }
    (
        format!(r#"<path class="grid" d="M{x:.1} {top}V{bottom}"/>"#),
        labels,
    )
}

impl LineChart {
    /// For times that are Unix seconds. Its scale of amounts runs from zero to `highest`.
    pub fn new(resource: Resource, times: RangeInclusive<i64>, highest: i64) -> Self {
        Self::counting_from(Some(0), resource, times, highest)
    }

    /// `zero` is the Unix second from which the times count. A simulation has none.
    pub fn counting_from(
        zero: Option<i64>,
        resource: Resource,
        times: RangeInclusive<i64>,
        highest: i64,
    ) -> Self {
        let mut chart = Self {
            resource,
            times,
            highest: highest.max(1),
            shapes: String::new(),
            labels: String::new(),
            levels: 0,
        };
        for value in [0, chart.highest / 2, chart.highest] {
            let y = chart.y(value);
            chart.shapes += &format!(r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
            chart.labels += &label(
                "tick",
                [LEFT - 8.0, y + 4.0],
                Anchor::End,
                &amount(resource, value),
            );
        }
        for tick in ticks(&chart.times, zero) {
            let (line, labels) = draw_tick(&tick, chart.x(tick.at), [TOP, BOTTOM]);
            chart.shapes += &line;
            chart.labels += &labels;
        }
        chart
    }

    pub(crate) fn x(&self, at: i64) -> f64 {
        x_of(
            at - self.times.start(),
            self.times.end() - self.times.start(),
        )
    }

    pub(crate) fn y(&self, value: i64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * value.clamp(0, self.highest) as f64 / self.highest as f64
    }

    /// For marks that only one kind of chart has. Users' text must have passed through `markup`.
    pub(crate) fn add_shapes(&mut self, svg: &str) {
        self.shapes += svg;
    }

    pub(crate) fn add_label(&mut self, class: &str, place: [f64; 2], anchor: Anchor, text: &str) {
        self.labels += &label(class, place, anchor, text);
    }

    /// A threshold or a limit. Its label is the name and then the amount.
    pub fn add_level(&mut self, class: &str, name: &str, value: i64) {
        self.add_named_level(
            class,
            &format!("{name} {}", amount(self.resource, value)),
            value,
        );
    }

    /// The labels of levels take turns at the two ends, since two may lie close together.
    pub(crate) fn add_named_level(&mut self, class: &str, text: &str, value: i64) {
        let y = self.y(value);
        let (x, anchor) = if self.levels.is_multiple_of(2) {
            (LEFT + 6.0, Anchor::Start)
        } else {
            (RIGHT - 6.0, Anchor::End)
        };
        self.levels += 1;
        self.shapes += &format!(r#"<path class="{class}" d="M{LEFT} {y:.1}H{RIGHT}"/>"#);
        self.add_label(class, [x, y - 5.0], anchor, text);
    }

    pub fn add_moment(&mut self, name: &'static str, at: i64) {
        let x = self.x(at);
        self.shapes += &format!(r#"<path class="warning" d="M{x:.1} {TOP}V{BOTTOM}"/>"#);
        self.add_label("warning", [x, TOP - 8.0], Anchor::Middle, name);
    }

    /// `class` gives the line its colour.
    pub fn add_line(&mut self, class: &str, name: &str, points: &[(i64, i64)]) {
        let mut points: Vec<String> = points
            .iter()
            .map(|&(at, value)| format!("{:.1},{:.1}", self.x(at), self.y(value)))
            .collect();
        points.dedup();
        let points = points.join(" ");
        let name = markup(name);
        self.shapes += &format!(
            "<polyline class=\"pod-line {class}\" \
             points=\"{points}\"><title>{name}</title></polyline>"
        );
    }

    /// `description` is for a reader who cannot see it.
    pub fn finish(self, description: &str) -> Figure {
        let description = markup(description);
        let height = BOTTOM + AXIS_HEIGHT;
        let Self { shapes, labels, .. } = self;
        Figure(format!(
            "<svg class=\"chart\" height=\"{height}\" role=\"img\" \
             aria-label=\"{description}\"><svg \
             viewBox=\"0 0 {WIDTH} {height}\" \
             preserveAspectRatio=\"none\">{shapes}</svg>{labels}</svg>"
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
