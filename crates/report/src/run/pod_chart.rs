//! Charts of what each pod uses, as inline SVG.

use std::collections::BTreeMap;

use evictcast_signals::Resource;

use super::chart::BOTTOM;
use super::chart::LEFT;
use super::chart::RIGHT;
use super::chart::TOP;
use super::chart::WIDTH;
use super::chart::time_axis;
use super::chart::x_of;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::markup;
use evictcast_node::model::run::PodUse;

/// A line keeps its highest value in each of this many slices of the run.
const SLICES: i64 = 350;
/// A storm makes pods without end. Once there are twice this many lines, the lowest go.
const KEPT: usize = 500;
/// There is a colour for each.
const DRAWN: usize = 6;

#[derive(Default)]
struct Line {
    peak: i64,
    /// Each slice's time and value.
    points: Vec<(i64, i64)>,
}

/// Each pod's use over a run, in memory that grows neither with its length nor with its pods.
#[derive(Default)]
pub struct PodLines(BTreeMap<Resource, BTreeMap<String, Line>>);

impl PodLines {
    pub fn observe<'a>(&mut self, at: i64, duration: i64, pods: impl Iterator<Item = PodUse<'a>>) {
        let slice = |at: i64| at * SLICES / duration.max(1);
        for PodUse { name, amounts } in pods {
            for (resource, value) in amounts {
                let lines = self.0.entry(resource).or_default();
                if value > 0 && !lines.contains_key(name) {
                    lines.insert(name.to_owned(), Line::default());
                }
                let Some(line) = lines.get_mut(name) else { continue };
                line.peak = line.peak.max(value);
                match line.points.last_mut().filter(|(last, _)| slice(*last) == slice(at)) {
                    Some(last) if value >= last.1 => *last = (at, value),
                    Some(_) => {}
                    None => line.points.push((at, value)),
                }
            }
        }
        for lines in self.0.values_mut().filter(|lines| lines.len() > 2 * KEPT) {
            *lines =
                highest_first(std::mem::take(lines), |(_, line)| line.peak).take(KEPT).collect();
        }
    }

    pub fn render(&self, duration: i64) -> String {
        let charts = self.0.iter().filter(|(_, lines)| !lines.is_empty());
        charts.map(|(resource, lines)| chart(*resource, lines, duration)).collect()
    }
}

fn highest_first<T>(
    lines: impl IntoIterator<Item = T>,
    peak: impl Fn(&T) -> i64,
) -> impl Iterator<Item = T> {
    let mut lines = Vec::from_iter(lines);
    lines.sort_by_key(|line| std::cmp::Reverse(peak(line)));
    lines.into_iter()
}

fn chart(resource: Resource, lines: &BTreeMap<String, Line>, duration: i64) -> String {
    let top = lines.values().map(|line| line.peak).fold(1, i64::max);
    let y = |value: i64| BOTTOM - (BOTTOM - TOP) * value as f64 / top as f64;
    let (mut svg, mut key) = (time_axis(duration, TOP, BOTTOM), String::new());
    for value in [0, top / 2, top] {
        let (x, y, label) = (LEFT - 8.0, y(value), amount(resource, value));
        svg += &format!(
            r#"<path class="grid" d="M{LEFT} {y:.1}H{RIGHT}"/><text x="{x}" y="{y:.1}" dy="4" text-anchor="end">{label}</text>"#
        );
    }
    for (index, (name, line)) in highest_first(lines, |(_, line)| line.peak).take(DRAWN).enumerate()
    {
        let points = line
            .points
            .iter()
            .map(|&(at, value)| format!("{:.1},{:.1}", x_of(at, duration), y(value)));
        let label = format!("{}, up to {}", markup(name), amount(resource, line.peak));
        svg += &format!(
            r#"<polyline class="pod-line pod-{index}" points="{}"><title>{label}</title></polyline>"#,
            Vec::from_iter(points).join(" ")
        );
        key += &format!(r#"<span class="pod-{index}">━ {label}</span> "#);
    }
    let more = lines
        .len()
        .checked_sub(DRAWN)
        .filter(|more| *more > 0)
        .map(|more| format!("and {} with less", count(more, "pod")));
    let (name, more) = (resource.name(), more.unwrap_or_default());
    format!(
        "<h3>Use of {name}</h3>\n<svg class=\"chart\" viewBox=\"0 0 {WIDTH} 198\" role=\"img\" aria-label=\"Each pod's use of {name}\">{svg}</svg>\n\
         <p class=\"key dim\">{key}{more}</p>\n"
    )
}
