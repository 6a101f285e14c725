//! One node's screen: its verdict, a chart of one signal, its timers, its pods and its deaths.

use evictcast_formats::base::text::{amount, sentence, span, span_of};
use evictcast_formats::terms::roughly;
use evictcast_signals::{Phase, Signal, Status};

use super::text::{BAD, BOLD, CAUTION, Lines, PLAIN, fitted, style_of, width_of};
use super::{chart, deaths, words};
use crate::top::app::App;
use crate::top::board::{Board, NodeRow, Past};
use crate::top::pods::{OrderedPod, PodOrder};
use crate::top::state::{Forecaster, NodeState, SignalState};

const LEAST_CHART_HEIGHT: usize = 5;
/// From this width, each pod has the reason for its place.
const WIDE: usize = 110;

pub(super) fn draw(app: &mut App, board: &Board, name: &str, lines: &mut Lines) {
    let Some(row) = board.nodes.get(name) else {
        lines.line(CAUTION, format!("{name} has left the cluster."));
        return;
    };
    let now = board.now();
    draw_verdict(name, row, now, lines);

    let death_count = app.deaths(board).len();
    if death_count > 0 {
        let shown = death_count.min((lines.height() / 12).max(1));
        deaths::draw(app, board, &mut lines.take_last(1 + shown));
    }
    let Some(state) = &row.state else { return };
    let Some(signal) = state.signal(app.signal) else {
        return;
    };
    let order = state.pods.orders.get(&signal.signal);

    draw_signal(row, state, signal, now, lines);
    let timers = timers(state, signal, now);
    let source = source(row, state, signal.signal, now);
    let timer_lines = width_of(&timers)
        .div_ceil(lines.width().saturating_sub(8))
        .min(2);
    let free = lines
        .height()
        .saturating_sub(timer_lines + usize::from(source.is_some()));
    let pods_take = order.map_or(1, |it| 1 + it.pods.len() + usize::from(it.cut.is_some()));
    let height = free
        .saturating_sub(pods_take)
        .max(free / 2)
        .max(LEAST_CHART_HEIGHT);
    let area = lines.take(height);
    chart::draw(&row.trail, state, signal, now, area, lines.buffer);
    lines.paragraph(PLAIN, &timers, timer_lines);
    if let Some(source) = source {
        lines.line(PLAIN, source);
    }

    match (order, &state.pods.absence) {
        (Some(order), _) => draw_pods(app, order, signal.signal, lines),
        (None, Some(why)) => {
            lines.paragraph(CAUTION, &format!("The pods are not known: {why}."), 2);
        }
        (None, None) if board.playback.is_some() => {
            lines.line(CAUTION, "The pods' order for this signal was not recorded.");
        }
        (None, None) => lines.line(PLAIN, "Asking for its pods…"),
    }
}

fn draw_verdict(name: &str, row: &NodeRow, now: i64, lines: &mut Lines) {
    let read = match &row.state {
        Some(state) => format!("  read {} ago", words::age(now - state.read_at)),
        None if row.failure.is_some() => String::new(),
        None => "  not read yet".to_owned(),
    };
    lines.parts([(BOLD, name.to_owned()), (PLAIN, read)]);
    if let Some(failure) = &row.failure {
        lines.paragraph(BAD, &format!("NOT READ: {failure}."), 2);
    }
    let Some(state) = &row.state else { return };
    if row.failure.is_some() {
        lines.line(PLAIN, format!("Before that: {}", state.headline));
        return;
    }
    lines.paragraph(style_of(state.standing), &state.headline, 2);
    if let Some(gap) = &state.gap {
        lines.line(CAUTION, format!("Read in part: {gap}."));
    }
}

fn draw_signal(
    row: &NodeRow,
    state: &NodeState,
    signal: &SignalState,
    now: i64,
    lines: &mut Lines,
) {
    let show = |value| amount(signal.signal.resource(), value);
    let otherwise = || words::without_forecast(&row.trail, signal.signal).to_owned();
    let mut forecast = words::time_left(row, signal.outlook, now).unwrap_or_else(otherwise);
    if let Some(range) = signal.outlook.and_then(|it| it.forecast) {
        let [earliest, latest] =
            [range.earliest, range.latest].map(|it| roughly(words::left_of(it, state, now)));
        if earliest != latest {
            forecast += &format!(" ({earliest} to {latest})");
        }
    } else if !state.knows_thresholds {
        "its thresholds are not known".clone_into(&mut forecast);
    } else if signal.outlook.is_none() {
        "no threshold".clone_into(&mut forecast);
    }
    let seen = signal.seen;
    lines.parts([
        (BOLD, signal.signal.to_string()),
        (
            PLAIN,
            format!(
                "  {} left of {}; {forecast}",
                show(seen.available),
                show(seen.capacity)
            ),
        ),
    ]);
}

fn timers(state: &NodeState, signal: &SignalState, now: i64) -> String {
    let is_exact = state.forecaster == Forecaster::Agent;
    let mut sentences = Vec::new();
    for threshold in &signal.thresholds {
        let kind = threshold.threshold.kind();
        let grace = threshold.threshold.grace_period();
        let words = match threshold.phase {
            Phase::Grace(left) => format!(
                "{kind} threshold: {}{} left of its {} of grace",
                if is_exact { "" } else { "at most " },
                span(words::left_of(left, state, now)),
                span(grace)
            ),
            Phase::Armed => format!("{kind} threshold: met"),
            Phase::Clear if !grace.is_zero() => {
                format!("{kind} threshold: {} of grace", span(grace))
            }
            Phase::Clear | Phase::Unknown => continue,
        };
        sentences.push(sentence(words));
    }
    let mut conditions = state.conditions.iter();
    if let Some(condition) = conditions.find(|it| it.condition == signal.signal.condition()) {
        let name = condition.condition;
        sentences.push(match (condition.status, condition.clears_in) {
            (Status::True, Some(left)) if !is_exact => format!(
                "These readings raise {name}, for at least {} more.",
                span(words::left_of(left, state, now))
            ),
            (Status::True, None) if !is_exact => format!("These readings raise {name}."),
            (Status::True, Some(left)) => format!(
                "{name} is True for at least {} more.",
                span(words::left_of(left, state, now))
            ),
            (Status::False, _) if !is_exact => format!("These readings raise no {name}."),
            (status, _) => format!("{name} is {status}."),
        });
    }
    sentences.join(" ")
}

/// Where the chart and the forecast come from, for a live node.
fn source(row: &NodeRow, state: &NodeState, signal: Signal, now: i64) -> Option<String> {
    let forecast = match state.forecaster {
        Forecaster::Agent => "The forecast is the agent's",
        Forecaster::Here => "The forecast is made here",
    };
    let own_time = row
        .trail
        .points()
        .first()
        .map_or(0, |it| now - it.second)
        .max(0);
    Some(match &row.past {
        Past::Played => return None,
        Past::NotAskedYet => format!("{forecast}. Looking for the node's past…"),
        Past::Agent => format!("{forecast}, and the past is from the agent."),
        Past::Prometheus(approximate) if approximate.contains(&signal) => {
            format!("{forecast}. The past is from Prometheus, and is approximate.")
        }
        Past::Prometheus(_) => format!("{forecast}, and the past is from Prometheus."),
        Past::Nowhere(why) if state.forecaster == Forecaster::Agent => {
            format!("{forecast}. The chart has our own readings: {why}.")
        }
        Past::Nowhere(why) => {
            format!(
                "Forecast from {} of our own readings: {why}.",
                span_of(own_time)
            )
        }
    })
}

fn draw_pods(app: &mut App, order: &PodOrder, signal: Signal, lines: &mut Lines) {
    let is_wide = lines.width() >= WIDE;
    let longest = order
        .pods
        .iter()
        .map(|it| width_of(&it.name))
        .max()
        .unwrap_or(0);
    let for_figures = if is_wide { 80 } else { 50 };
    let name_width = longest
        .max(24)
        .min(lines.width().saturating_sub(for_figures));
    let row = |cells: [&str; 7]| {
        let [place, name, usage, request, priority, growth, reason] = cells;
        let reason = if is_wide { reason } else { "" };
        let name = fitted(name, name_width);
        let text = format!(
            "{place:>3} {name} {usage:>7} {request:>7} {priority:>10}  {growth:17} {reason}"
        );
        text.trim_end().to_owned()
    };
    lines.line(
        BOLD,
        row([
            "#",
            "POD, IN EVICTION ORDER",
            "USE",
            "REQUEST",
            "PRIORITY",
            "GROWTH",
            "WHY",
        ]),
    );

    let resource = signal.resource();
    let describe = |pod: &OrderedPod| {
        let request = resource
            .can_be_requested()
            .then(|| amount(resource, pod.request));
        row([
            &pod.place.map_or("-".to_owned(), |it| it.to_string()),
            &pod.name,
            &pod.usage
                .map_or("unknown".to_owned(), |it| amount(resource, it)),
            request.as_deref().unwrap_or("-"),
            &pod.priority.to_string(),
            pod.growth.as_deref().unwrap_or("-"),
            &pod.reason,
        ])
    };
    let mut all: Vec<_> = order
        .pods
        .iter()
        .map(|pod| (PLAIN, describe(pod)))
        .collect();
    if let Some((taken, words)) = &order.cut {
        for (style, _) in &mut all[..*taken] {
            *style = CAUTION;
        }
        let rule = "─".repeat(lines.width().saturating_sub(width_of(words) + 5));
        all.insert(*taken, (BOLD, format!("─── {words} {rule}")));
    }
    if all.is_empty() {
        lines.line(PLAIN, "    The node has no pods.");
    }
    app.first_pod = app.first_pod.min(all.len().saturating_sub(lines.height()));
    let below = all.len().saturating_sub(app.first_pod + lines.height());
    if below > 0 && lines.height() > 2 {
        lines
            .take_last(1)
            .line(PLAIN, format!("    ↓ {} more", below + 1));
    }
    for (style, text) in &all[app.first_pod..] {
        lines.line(*style, text);
    }
}
