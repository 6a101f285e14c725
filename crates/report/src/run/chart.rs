//! A chart of one signal as inline SVG, with its thresholds, its condition, warnings and evictions.

use std::collections::BTreeMap;

use evictcast_formats::base::number::signed;
use evictcast_formats::base::text::{clock, markup};
use evictcast_node::model::event::{Event, EventKind};
use evictcast_node::model::run::Run;
use evictcast_signals::{Assessment, Resource, Sample, Signal, ThresholdKind};

use crate::chart::{Anchor, BOTTOM, LEFT, LineChart, TOP, WIDTH};
use crate::document::Figure;

/// A signal keeps its lowest and highest value for each of at most this many slices of time.
const SLICES: i64 = 1400;
const MAX_MARKS: usize = 300;

/// Every signal over a run, in memory that does not grow with its length.
#[derive(Default)]
pub struct ChartData {
    /// A slice lasts two to the power of this, in seconds. It goes up as the run goes on.
    scale: u32,
    pub signals: BTreeMap<Signal, SignalPoints>,
}

#[derive(Default, PartialEq)]
pub struct SignalPoints {
    capacity: i64,
    thresholds: Vec<ThresholdLine>,
    slices: BTreeMap<i64, Slice>,
}

#[derive(Clone, PartialEq)]
struct ThresholdLine {
    kind: ThresholdKind,
    setting: String,
    level: i64,
}

/// Points compare by their value first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    value: i64,
    at: i64,
}

#[derive(Clone, Copy, PartialEq)]
struct Slice {
    lowest: Point,
    highest: Point,
}

impl Slice {
    fn in_time_order(self) -> [Point; 2] {
        let Self { lowest, highest } = self;
        if lowest.at <= highest.at {
            [lowest, highest]
        } else {
            [highest, lowest]
        }
    }
}

struct Projection {
    from: Point,
    to: Point,
}

impl ChartData {
    pub fn observe(&mut self, at: i64, sample: &Sample, assessment: &Assessment) {
        while at >> self.scale >= SLICES {
            self.scale += 1;
            for line in self.signals.values_mut() {
                let points = std::mem::take(&mut line.slices)
                    .into_values()
                    .flat_map(Slice::in_time_order);
                for point in points {
                    line.add(point, self.scale);
                }
            }
        }
        for (signal, seen) in sample.observations() {
            let line = self.signals.entry(signal).or_insert_with(|| {
                let thresholds = assessment.thresholds_on(signal);
                let thresholds = thresholds.filter_map(|state| {
                    Some(ThresholdLine {
                        kind: state.threshold.kind(),
                        setting: state.threshold.to_string(),
                        level: state.level?,
                    })
                });
                SignalPoints {
                    capacity: seen.capacity,
                    thresholds: thresholds.collect(),
                    slices: BTreeMap::new(),
                }
            });
            line.capacity = line.capacity.max(seen.capacity);
            line.add(
                Point {
                    value: seen.available,
                    at,
                },
                self.scale,
            );
        }
    }
}

impl SignalPoints {
    fn add(&mut self, point: Point, scale: u32) {
        let slice = self.slices.entry(point.at >> scale).or_insert(Slice {
            lowest: point,
            highest: point,
        });
        slice.lowest = slice.lowest.min(point);
        slice.highest = slice.highest.max(point);
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        self.slices.values().flat_map(|slice| slice.in_time_order())
    }

    fn curve(&self) -> Vec<(i64, i64)> {
        self.points().map(|point| (point.at, point.value)).collect()
    }

    /// Whether it moves by too little for a chart to show.
    pub fn is_level(&self) -> bool {
        let values = || self.points().map(|point| point.value);
        let range = values()
            .max()
            .unwrap_or(0)
            .saturating_sub(values().min().unwrap_or(0));
        range <= self.capacity / 50
    }

    pub(crate) fn has_same_values(&self, other: &Self) -> bool {
        self.slices == other.slices
    }
}

pub(crate) fn tooltip(event: &Event) -> String {
    format!(
        "<title>{} {} {}</title>",
        clock(event.at),
        event.kind,
        markup(event.headline())
    )
}

/// The ends of the line that a warning projected, cut off at zero and at the end of the run.
#[expect(
    clippy::cast_possible_truncation,
    reason = "a chart needs no fractions"
)]
fn projection(warning: &Event, duration: i64) -> Option<Projection> {
    let fall = warning.fall.as_ref().filter(|fall| fall.rate < 0.0)?;
    let available = fall.available?;
    let seconds = signed(warning.seconds_left?)
        .min(duration - warning.at)
        .min((available as f64 / -fall.rate) as i64);
    let end = available + (fall.rate * seconds as f64) as i64;
    (seconds > 0).then_some(Projection {
        from: Point {
            at: warning.at,
            value: available,
        },
        to: Point {
            at: warning.at + seconds,
            value: end,
        },
    })
}

pub(super) fn frame(run: &Run, resource: Resource, highest: i64) -> LineChart {
    let zero = run.start.map(|start| start.as_second());
    LineChart::counting_from(zero, resource, 0..=run.duration, highest)
}

pub(crate) fn render(run: &Run, signal: Signal, line: &SignalPoints) -> Figure {
    let mut chart = frame(run, signal.resource(), line.capacity);
    chart.add_shapes(&pressure_bands(run, signal, &chart));
    add_thresholds(line, &mut chart);
    chart.add_line("signal", signal.name(), &line.curve());
    chart.add_shapes(&warning_marks(run, signal, &chart));
    add_deaths(run, signal, &mut chart);
    chart.finish(&format!("{signal} over time"))
}

/// One signal of two runs, with the thresholds and the deaths of the second.
pub(super) fn render_both(
    runs: [(&Run, &SignalPoints); 2],
    signal: Signal,
    headings: [&str; 2],
) -> Figure {
    let [(first, first_line), (second, line)] = runs;
    let longer = if first.duration > second.duration {
        first
    } else {
        second
    };
    let mut chart = frame(
        longer,
        signal.resource(),
        line.capacity.max(first_line.capacity),
    );
    add_thresholds(line, &mut chart);
    chart.add_line("waiting", headings[0], &first_line.curve());
    chart.add_line("signal", headings[1], &line.curve());
    add_deaths(second, signal, &mut chart);
    chart.finish(&format!("{signal} in both runs"))
}

fn pressure_bands(run: &Run, signal: Signal, chart: &LineChart) -> String {
    let mut svg = String::new();
    let condition = signal.condition();
    let changes = run
        .events
        .iter()
        .filter(|event| event.kind == EventKind::Condition && event.condition == Some(condition));
    let changes: Vec<_> = changes.collect();
    for (index, start) in changes
        .iter()
        .enumerate()
        .filter(|(_, event)| event.starts_pressure())
    {
        let from = chart.x(start.at);
        let to = chart.x(changes.get(index + 1).map_or(run.duration, |end| end.at));
        let width = (to - from).max(1.0);
        let height = BOTTOM - TOP;
        svg += &format!(
            "<rect class=\"band\" x=\"{from:.1}\" y=\"{TOP}\" width=\"{width:.1}\" \
             height=\"{height}\">{}</rect>",
            tooltip(start)
        );
    }
    svg
}

fn add_thresholds(line: &SignalPoints, chart: &mut LineChart) {
    for ThresholdLine {
        kind,
        setting,
        level,
    } in &line.thresholds
    {
        chart.add_named_level(kind.name(), &format!("{kind} {setting}"), *level);
    }
    if line.thresholds.is_empty() {
        chart.add_label(
            "tick",
            [LEFT + 6.0, BOTTOM - 5.0],
            Anchor::Start,
            "no threshold",
        );
    }
}

fn warning_marks(run: &Run, signal: Signal, chart: &LineChart) -> String {
    let mut svg = String::new();
    let is_warning = |event: &&Event| event.kind == EventKind::Warning && event.is_about(signal);
    for event in run.events.iter().filter(is_warning).take(MAX_MARKS) {
        let x = chart.x(event.at);
        let tooltip = tooltip(event);
        svg += &format!(
            r#"<path class="warning" d="M{x:.1} {BOTTOM}V{TOP}l-4-7h8l-4 7">{tooltip}</path>"#
        );
        if let Some(projection) = projection(event, run.duration) {
            let from = chart.y(projection.from.value);
            let end = chart.x(projection.to.at);
            let to = chart.y(projection.to.value);
            svg += &format!(
                r#"<path class="projected" d="M{x:.1} {from:.1}L{end:.1} {to:.1}">{tooltip}</path>"#
            );
        }
    }

    svg
}

fn add_deaths(run: &Run, signal: Signal, chart: &mut LineChart) {
    let is_own = |event: &&Event| match event.kind {
        EventKind::Evicted => event.is_about(signal),
        kind => kind == EventKind::OomKilled && signal == Signal::Memory,
    };
    let mut clear_from = 0.0;
    for event in run.events.iter().filter(is_own).take(MAX_MARKS) {
        let x = chart.x(event.at);
        let name = event.pod.as_deref().unwrap_or_default();
        chart.add_shapes(&format!(
            r#"<path class="mark {}" d="M{x:.1} {BOTTOM}V{TOP}l-4-7h8l-4 7">{}</path>"#,
            event.kind,
            tooltip(event)
        ));
        // A letter of the label is about 7.2 pixels wide.
        let half = name.chars().count() as f64 * 3.6;
        if x - half > clear_from && x + half < WIDTH {
            chart.add_label(
                &format!("{} wide", event.kind),
                [x, 12.0],
                Anchor::Middle,
                name,
            );
            clear_from = x + half + 6.0;
        }
    }
}

/// What the lines and marks of every signal's chart stand for.
pub(crate) fn key(has_pods: bool) -> Figure {
    let mut entries = vec![
        ("running", "━ available"),
        ("soft", "▒ the node is under pressure"),
        ("warning", "▼ warning"),
        ("evicted", "━ projected"),
    ];
    if has_pods {
        entries.extend([("evicted", "▼ evicted"), ("oom-killed", "▼ OOM kill")]);
    }
    Figure::key(entries)
}
