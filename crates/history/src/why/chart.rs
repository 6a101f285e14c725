//! The node's signal before a death, with the culprit's and the victim's use, on one scale.

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::storage::death::Curve;
use evictcast_report::chart::LineChart;
use evictcast_report::document::{Document, Figure};
use evictcast_signals::Resource;

use super::case::Case;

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

    let has_level = death.cause.is_own_limit() || death.cause == DeathCause::NodePressure;
    let level = if has_level { death.limit } else { None };
    let highest = points()
        .map(|(_, value)| *value)
        .chain(level)
        .max()
        .unwrap_or(0);
    let mut chart = LineChart::new(resource, start..=end.max(died), highest);
    chart.add_clock_axis();
    if let Some(level) = level {
        chart.add_level(
            if death.cause.is_own_limit() {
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
    key.push(("dim", "Times are in UTC.".to_owned()));
    document
        .figure(chart.finish("Use before the death"))
        .figure(Figure::key(key));
}

fn curves(case: &Case, resource: Resource) -> Vec<NamedCurve<'_>> {
    let death = &case.death;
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
