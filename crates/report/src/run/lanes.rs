//! A lane for each pod, as inline SVG.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{count, markup};
use evictcast_node::model::event::{Event, EventKind};
use evictcast_node::model::run::Run;

use super::chart::tooltip;
use crate::chart::{AXIS_HEIGHT, LEFT, WIDTH, draw_tick, x_of};
use crate::document::Figure;
use crate::time_axis::ticks;

const MAX_LANES: usize = 250;
const MAX_EVENTS_IN_LANE: usize = 400;
/// A storm's rejected pods would leave no lanes for the rest.
const MAX_REJECTED: usize = 10;
const LANE_HEIGHT: f64 = 18.0;
const LONGEST_LABEL: usize = 18;

pub(super) fn render(run: &Run) -> String {
    let mut lanes: Vec<(&str, Vec<&Event>)> = Vec::new();
    let mut numbers = BTreeMap::new();
    for (event, pod) in run
        .events
        .iter()
        .filter_map(|event| Some((event, event.pod.as_deref()?)))
    {
        let number = *numbers.entry(pod).or_insert(lanes.len());
        if number == lanes.len() {
            lanes.push((pod, Vec::new()));
        }
        lanes[number].1.push(event);
    }
    let mut rejected = 0..MAX_REJECTED;
    lanes.retain(|(_, events)| {
        events.iter().any(|event| event.kind != EventKind::Rejected) || rejected.next().is_some()
    });
    if lanes.len() > MAX_LANES {
        lanes.sort_by_key(|(_, events)| !events.iter().any(|event| event.kind.is_harm()));
        lanes.truncate(MAX_LANES);
    }

    let bottom = LANE_HEIGHT * lanes.len() as f64 + 4.0;
    let mut svg = format!(
        "<div class=\"rows\"><svg class=\"lanes\" viewBox=\"0 0 {WIDTH} {}\" role=\"img\" \
         aria-label=\"Pods over time\">",
        bottom + AXIS_HEIGHT
    );
    for tick in ticks(
        &(0..=run.duration),
        run.start.map(|start| start.as_second()),
    ) {
        let (line, labels) = draw_tick(&tick, x_of(tick.at, run.duration), [0.0, bottom]);
        svg.extend([line, labels]);
    }
    for (number, (pod, events)) in lanes.iter().enumerate() {
        let top = LANE_HEIGHT * number as f64 + 4.0;
        let lane = lane(run, pod, events);
        svg += &format!(r#"<g class="lane" transform="translate(0 {top})">{lane}</g>"#);
    }
    let hidden = numbers.len() - lanes.len();
    svg + "</svg></div>"
        + &if hidden > 0 {
            format!(
                "<p class=\"dim\">{} not drawn.</p>",
                count(hidden, "more pod")
            )
        } else {
            String::new()
        }
}

fn lane(run: &Run, pod: &str, events: &[&Event]) -> String {
    let x = |at| x_of(at, run.duration);
    let label = match pod.char_indices().rev().nth(LONGEST_LABEL) {
        Some(_) => format!(
            "…{}",
            &pod[pod
                .char_indices()
                .rev()
                .nth(LONGEST_LABEL - 2)
                .map_or(0, |(at, _)| at)..]
        ),
        None => pod.to_owned(),
    };
    let end = LEFT - 8.0;
    let name = markup(pod);
    let label = markup(label);
    let mut svg =
        format!(r#"<text x="{end}" y="11" text-anchor="end"><title>{name}</title>{label}</text>"#);
    let mut state = None;
    let mut marks = String::new();
    for (index, event) in events.iter().enumerate().take(MAX_EVENTS_IN_LANE) {
        state = match event.kind {
            EventKind::Started | EventKind::Restarted => Some("running"),
            // A recording knows when a pod was stopped, and nothing else of its life.
            _ if run.start.is_some() => None,
            EventKind::Pending | EventKind::BackOff | EventKind::OomKilled => Some("waiting"),
            EventKind::Evicted
            | EventKind::Deleted
            | EventKind::Moved
            | EventKind::Unhealthy
            | EventKind::Stuck => Some("terminating"),
            EventKind::Stopped
            | EventKind::Completed
            | EventKind::Failed
            | EventKind::Released
            | EventKind::Rejected => None,
            _ => state,
        };
        let from = x(event.at);
        let to = x(events.get(index + 1).map_or(run.duration, |next| next.at));
        if let Some(state) = state {
            svg += &format!(
                r#"<rect class="{state}" x="{from:.1}" y="2" width="{:.1}" height="10">{}</rect>"#,
                to - from,
                tooltip(event)
            );
        }
        if matches!(
            event.kind,
            EventKind::Evicted | EventKind::OomKilled | EventKind::Rejected
        ) {
            let kind = event.kind;
            let tooltip = tooltip(event);
            marks += &format!(
                r#"<circle class="{kind}" cx="{from:.1}" cy="7" r="5">{tooltip}</circle>"#
            );
        }
    }
    svg + &marks
}

pub(super) fn key() -> Figure {
    Figure::key([
        ("running", "■ running"),
        ("waiting", "■ waiting"),
        ("terminating", "■ terminating"),
        ("evicted", "● evicted"),
        ("oom-killed", "● OOM kill"),
        ("rejected", "● rejected"),
    ])
}
