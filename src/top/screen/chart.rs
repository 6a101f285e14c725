//! Draws a signal's past: small in a row, or large with its thresholds and its forecast.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{amount, span_of};
use evictcast_formats::trail::{REACH, Trail};
use evictcast_node::model::closest::Closest;
use evictcast_signals::Outcome;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::symbols::Marker;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas, Line};

use super::text::{BAD, BOLD, CAUTION, PLAIN, width_of};
use crate::top::state::{NodeState, SignalState};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// In seconds. No line is drawn across a longer time without a reading, which would be a guess.
const LONGEST_GAP: i64 = 360;
const LEAST_PAST: i64 = 120;
const LABEL_WIDTH: u16 = 8;

/// Each bar is the least headroom of its time. The tallest is the most that there was.
pub(super) fn sparkline(
    trail: &Trail,
    closest: Closest,
    [from, until]: [i64; 2],
    width: usize,
) -> String {
    let level = match closest {
        Closest::Guarded(margin) => margin.level,
        _ => 0,
    };
    let curve = trail.curve(closest.signal());
    let parts = i64::try_from(width).unwrap_or(1);
    let mut headrooms = Vec::new();
    for part in 0..parts {
        let [began, ended] = [part, part + 1].map(|it| from + (until - from) * it / parts);
        let so_far = &curve[..curve.partition_point(|(at, _)| *at <= ended)];
        let within = so_far
            .iter()
            .filter(|(at, _)| *at > began)
            .map(|(_, it)| *it)
            .min();
        let before = so_far.last().filter(|(at, _)| ended - at <= LONGEST_GAP);
        let available = within.or(before.map(|(_, it)| *it));
        headrooms.push(available.map(|it| i128::from(it.saturating_sub(level).max(0))));
    }
    let most = headrooms.iter().flatten().copied().fold(1, i128::max);
    // The full block is left out, so that the rows do not run into each other.
    let bar = |headroom: i128| BARS[usize::try_from((headroom * 6 + most / 2) / most).unwrap_or(0)];
    headrooms
        .into_iter()
        .map(|it| it.map_or(' ', bar))
        .collect()
}

/// Where the forecast ends: the second at which the signal meets a level, and that level.
fn forecast_end(state: &NodeState, signal: &SignalState) -> Option<(i64, i64)> {
    let outlook = signal.outlook?;
    let (ahead, level) = if outlook.outcome == Outcome::Full {
        (outlook.forecast?.expected, 0)
    } else {
        let thresholds = signal.thresholds.iter();
        let crossings = thresholds.filter_map(|it| Some((it.crossing?.expected, it.level?)));
        crossings
            .filter(|(_, level)| *level < signal.seen.available)
            .max()?
    };
    let ahead = i64::try_from(ahead.as_secs()).ok().filter(|it| *it > 0)?;
    Some((state.measured_at.saturating_add(ahead), level))
}

struct Scale {
    plot: Rect,
    times: [i64; 2],
    values: [i64; 2],
}

impl Scale {
    /// Which of so many cells a value falls into.
    fn cell(value: i64, [low, high]: [i64; 2], cells: u16) -> u16 {
        let range = (i128::from(high) - i128::from(low)).max(1);
        let cell = (i128::from(value) - i128::from(low)) * i128::from(cells) / range;
        u16::try_from(cell.max(0))
            .unwrap_or(u16::MAX)
            .min(cells - 1)
    }

    fn x(&self, second: i64) -> u16 {
        self.plot.x + Self::cell(second, self.times, self.plot.width)
    }

    fn y(&self, value: i64) -> u16 {
        self.plot.bottom() - 1 - Self::cell(value, self.values, self.plot.height)
    }
}

pub(super) fn draw(
    trail: &Trail,
    state: &NodeState,
    signal: &SignalState,
    now: i64,
    area: Rect,
    buffer: &mut Buffer,
) {
    if area.height < 3 {
        return;
    }
    let mut curve = trail.curve(signal.signal);
    let end = forecast_end(state, signal);
    let ahead = end.map_or(0, |(second, _)| (second - now).max(0));
    // A forecast of minutes would be too small to see beside a whole hour.
    let most_past = if end.is_some() {
        (ahead * 4).clamp(900, REACH)
    } else {
        REACH
    };
    curve.retain(|(at, _)| now - at <= most_past);
    let past = curve.first().map_or(0, |(at, _)| now - at).max(LEAST_PAST);
    let future = (ahead + ahead / 6).clamp(past / 8, past.max(900));

    let levels = || signal.thresholds.iter().filter_map(|it| it.level);
    let values = || curve.iter().map(|(_, it)| *it).chain(levels());
    let highest = values().fold(1, i64::max);
    let scale = Scale {
        plot: Rect {
            x: area.x + LABEL_WIDTH,
            width: area.width - LABEL_WIDTH,
            height: area.height - 1,
            ..area
        },
        times: [now - past, now + future],
        values: [
            values().fold(0, i64::min),
            highest.saturating_add(highest / 20),
        ],
    };
    draw_curve(&curve, &scale, buffer);
    if let Some(end) = end {
        draw_forecast(
            (state.measured_at, signal.seen.available),
            end,
            &scale,
            buffer,
        );
    }
    draw_thresholds(signal, &scale, buffer);
    draw_axes(signal, now, end.is_some(), &scale, buffer);
}

fn draw_curve(curve: &[(i64, i64)], scale: &Scale, buffer: &mut Buffer) {
    let line = |from: (i64, i64), to: (i64, i64)| {
        Line::new(
            from.0 as f64,
            from.1 as f64,
            to.0 as f64,
            to.1 as f64,
            Color::Reset,
        )
    };
    Canvas::default()
        .marker(Marker::Braille)
        .x_bounds(scale.times.map(|it| it as f64))
        .y_bounds(scale.values.map(|it| it as f64))
        .paint(|canvas| {
            for (index, point) in curve.iter().enumerate() {
                let next = curve
                    .get(index + 1)
                    .filter(|it| it.0 - point.0 <= LONGEST_GAP);
                canvas.draw(&line(*point, *next.unwrap_or(point)));
            }
        })
        .render(scale.plot, buffer);
}

fn put_if_blank(buffer: &mut Buffer, place: (u16, u16), mark: char, style: Style) {
    if let Some(cell) = buffer.cell_mut(place).filter(|it| it.symbol() == " ") {
        cell.set_char(mark).set_style(style);
    }
}

/// It is dotted, so that it cannot be taken for a measurement even without colours.
fn draw_forecast(from: (i64, i64), to: (i64, i64), scale: &Scale, buffer: &mut Buffer) {
    let [_, last_time] = scale.times;
    let last = to.0.min(last_time);
    let columns = i64::from(scale.x(last).saturating_sub(scale.x(from.0))).max(1);
    for column in 1..=columns {
        let second = from.0 + (last - from.0) * column / columns;
        let fall =
            i128::from(from.1 - to.1) * i128::from(second - from.0) / i128::from(to.0 - from.0);
        let value = from.1 - i64::try_from(fall).unwrap_or(0);
        let mark = if second == to.0 { '×' } else { '·' };
        put_if_blank(buffer, (scale.x(second), scale.y(value)), mark, BAD);
    }
}

fn draw_thresholds(signal: &SignalState, scale: &Scale, buffer: &mut Buffer) {
    // Two thresholds can fall on one row.
    let mut labels: BTreeMap<u16, Vec<String>> = BTreeMap::new();
    for state in &signal.thresholds {
        if let Some(level) = state.level {
            let label = format!(
                "{} {}",
                state.threshold.kind(),
                amount(signal.signal.resource(), level)
            );
            labels.entry(scale.y(level)).or_default().push(label);
        }
    }
    for (y, names) in labels {
        let label = format!("─ {} ", names.join(", "));
        let fits_at = |x: &u16| {
            let mut cells = (*x..).take(width_of(&label));
            cells.all(|x| buffer.cell((x, y)).is_some_and(|it| it.symbol() == " "))
        };
        let start = (scale.plot.x..scale.plot.right())
            .find(fits_at)
            .unwrap_or(scale.plot.x);
        buffer.set_string(start, y, &label, CAUTION);
        let taken = start..start + u16::try_from(width_of(&label)).unwrap_or(0);
        for x in (scale.plot.x..scale.plot.right()).filter(|x| !taken.contains(x)) {
            put_if_blank(buffer, (x, y), '─', CAUTION);
        }
    }
}

fn draw_axes(
    signal: &SignalState,
    now: i64,
    has_forecast: bool,
    scale: &Scale,
    buffer: &mut Buffer,
) {
    let plot = scale.plot;
    let [lowest, highest] = scale.values;
    let left = plot.x - LABEL_WIDTH;
    for y in plot.top()..plot.bottom() {
        buffer.set_string(plot.x - 1, y, "│", PLAIN);
    }
    for (y, value) in [(plot.top(), highest), (plot.bottom() - 1, lowest)] {
        let label = format!("{:>7}┤", amount(signal.signal.resource(), value));
        buffer.set_stringn(left, y, label, LABEL_WIDTH.into(), PLAIN);
    }

    let [first, last] = scale.times;
    let minutes = |seconds: i64| span_of((seconds + 30) / 60 * 60);
    let y = plot.bottom();
    let now_x = scale.x(now);
    if now_x > plot.x + 8 {
        buffer.set_string(plot.x, y, format!("{} ago", minutes(now - first)), PLAIN);
    }
    let mut right = format!("+{}", minutes(last - now));
    let room = usize::from(plot.right() - now_x).saturating_sub(4);
    if has_forecast && room >= right.len() + 14 {
        right = format!("··· forecast  {right}");
    }
    if last - now >= 60 && room >= width_of(&right) {
        let x = plot.right() - u16::try_from(width_of(&right)).unwrap_or(0);
        buffer.set_string(x, y, right, PLAIN);
    }
    buffer.set_string(now_x.saturating_sub(1), y, "now", BOLD);
}
