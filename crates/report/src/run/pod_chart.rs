//! Charts of what each pod uses, as inline SVG.

use std::collections::BTreeMap;

use evictcast_formats::base::text::{amount, count};
use evictcast_node::model::run::{PodUse, Run};
use evictcast_signals::Resource;

use super::chart::frame;
use crate::document::{Document, Figure, HeadingLevel};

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
                let Some(line) = lines.get_mut(name) else {
                    continue;
                };
                line.peak = line.peak.max(value);
                match line
                    .points
                    .last_mut()
                    .filter(|(last, _)| slice(*last) == slice(at))
                {
                    Some(last) if value >= last.1 => *last = (at, value),
                    Some(_) => {}
                    None => line.points.push((at, value)),
                }
            }
        }
        for lines in self.0.values_mut().filter(|lines| lines.len() > 2 * KEPT) {
            *lines = highest_first(std::mem::take(lines), |(_, line)| line.peak)
                .take(KEPT)
                .collect();
        }
    }

    pub fn add_to(&self, document: &mut Document, run: &Run) {
        for (resource, lines) in &self.0 {
            let moves = |line: &Line| {
                line.points
                    .iter()
                    .any(|(_, value)| *value < line.peak - line.peak / 10)
            };
            if lines.values().any(moves) {
                add_chart(document, *resource, lines, run);
            }
        }
    }
}

fn highest_first<T>(
    lines: impl IntoIterator<Item = T>,
    peak: impl Fn(&T) -> i64,
) -> impl Iterator<Item = T> {
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|line| std::cmp::Reverse(peak(line)));
    lines.into_iter()
}

fn add_chart(
    document: &mut Document,
    resource: Resource,
    lines: &BTreeMap<String, Line>,
    run: &Run,
) {
    let highest = lines.values().map(|line| line.peak).max().unwrap_or(0);
    let mut chart = frame(run, resource, highest);
    let mut key = Vec::new();
    for (index, (name, line)) in highest_first(lines, |(_, line)| line.peak)
        .take(DRAWN)
        .enumerate()
    {
        let class = format!("pod-{index}");
        let label = format!("{name}, up to {}", amount(resource, line.peak));
        chart.add_line(&class, &label, &line.points);
        key.push((class, format!("━ {label}")));
    }
    if lines.len() > DRAWN {
        key.push((
            "dim".to_owned(),
            format!("and {} with less", count(lines.len() - DRAWN, "pod")),
        ));
    }

    document.heading(
        HeadingLevel::Subsection,
        format!("Use of {}", resource.name()),
    );
    document.figure(chart.finish(&format!("Each pod's use of {}", resource.name())));
    document.figure(Figure::key(key));
}
