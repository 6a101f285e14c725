//! The node's signal before a death, with the culprit's and the victim's use, on one scale.

use evictcast_formats::base::text::{amount, span_of};
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::storage::death::Curve;
use evictcast_report::chart::{LineChart, sparkline};
use evictcast_report::document::{Document, Figure, Medium};
use evictcast_signals::Resource;

use crate::why::case::Case;

struct NamedCurve<'a> {
    class: &'static str,
    name: String,
    points: &'a Curve,
}

/// Adds nothing if there is no curve to draw.
pub(super) fn add(document: &mut Document, case: &Case) {
    let death = &case.death;
    let resource = death.short_resource().unwrap_or(Resource::Storage);
    let curves = curves(case, resource);
    let points = || curves.iter().flat_map(|curve| curve.points);
    let times = || points().map(|(at, _)| *at);
    let Some(died) = death.second() else {
        return;
    };
    let Some(start) = times().min() else {
        return;
    };
    let Some(end) = times().max() else {
        return;
    };

    let is_at_own_limit = is_at_own_limit(case);
    let has_threshold = death.cause == DeathCause::NodePressure && case.leak_curve.is_none();
    let has_level = is_at_own_limit || has_threshold;
    let level = if has_level { death.limit } else { None };
    let highest = points()
        .map(|(_, value)| *value)
        .chain(level)
        .max()
        .unwrap_or(0);
    let mut chart = LineChart::new(resource, start..=end.max(died), highest);
    if let Some(level) = level {
        chart.add_level(
            "hard",
            if is_at_own_limit {
                "limit"
            } else {
                "threshold"
            },
            level,
        );
    }
    let mut key = Vec::new();
    for curve in &curves {
        chart.add_line(curve.class, &curve.name, curve.points);
        key.push((curve.class, format!("━ {}", curve.name)));
    }
    chart.add_moment("died", died);

    document
        .figure(chart.finish("Use before the death"))
        .figure(Figure::key(key));

    let mut lines = vec![format!("Over {}:", span_of(end - start))];
    for curve in &curves {
        let values = || curve.points.iter().map(|(_, value)| *value);
        lines.push(format!(
            "{}  {}, up to {}",
            sparkline(curve.points, start..=end),
            curve.name,
            amount(resource, values().max().unwrap_or(0))
        ));
    }
    document.only_in(Medium::Markdown).code(&lines.join("\n"));
}

fn is_at_own_limit(case: &Case) -> bool {
    case.death.cause.is_own_limit() || case.death.cause == DeathCause::Oom
}

fn curves(case: &Case, resource: Resource) -> Vec<NamedCurve<'_>> {
    let death = &case.death;
    // An hour of a slow leak looks level.
    if let Some((pod, points)) = case.leak_curve.as_deref() {
        return vec![NamedCurve {
            class: "pod-3",
            name: format!("{pod}, which leaks"),
            points,
        }];
    }
    let Some(before) = &death.before else {
        return Vec::new();
    };
    let mut curves = Vec::new();
    if !death.cause.is_own_limit() {
        let name = death
            .signal
            .map_or(format!("available {}", resource.name()), |signal| {
                signal.to_string()
            });
        curves.push(NamedCurve {
            class: "pod-0",
            name,
            points: &before.available,
        });
    }
    let culprit = case.culprit();
    for pod in &before.pods {
        if pod.id == death.pod {
            curves.push(NamedCurve {
                class: "pod-4",
                name: format!("{}, the victim", pod.id),
                points: &pod.curve,
            });
        } else if culprit.as_ref().and_then(Culprit::pod) == Some(&pod.id) {
            curves.push(NamedCurve {
                class: "pod-3",
                name: format!("{}, the culprit", pod.id),
                points: &pod.curve,
            });
        }
    }
    curves.retain(|curve| curve.points.len() > 1);
    curves
}
