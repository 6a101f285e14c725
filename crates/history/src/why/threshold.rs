//! Works out the signal, and whether its threshold was hard or soft. The kubelet's message says neither.

use std::collections::BTreeMap;

use evictcast_signals::Signal;
use evictcast_signals::Threshold;

use super::case::Case;
use super::case::Source;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::list;
use evictcast_formats::kube::message::MessageFigures;
use evictcast_formats::kube::message::starved_resource;
use evictcast_formats::terms::threshold_text;
use evictcast_node::pods::deaths::thresholds_met;

#[derive(Clone, Default)]
pub struct NodeSettings {
    pub thresholds: Vec<Threshold>,
    /// A percentage cannot be compared with the message without these.
    pub capacities: BTreeMap<Signal, i64>,
    /// Which time they are of, such as "as they are now".
    pub origin: &'static str,
}

fn agreed<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}

pub fn identify(case: &mut Case, settings: &NodeSettings) {
    let death = &mut case.death;
    let Some(resource) = death.resource.as_deref().and_then(starved_resource) else { return };
    let level = MessageFigures::parse(&death.message).level;
    let capacity = |signal| settings.capacities.get(&signal).copied();
    let known = death.signal.as_deref().and_then(Signal::named);
    let mut fitting = thresholds_met(&settings.thresholds, resource, level, capacity);
    // The pods' cgroup has a copy of the hard memory threshold, and nothing here tells the two apart.
    fitting.retain(|threshold| {
        known.map_or(threshold.copied_from().is_none(), |signal| threshold.signal() == signal)
    });
    death.signal = death
        .signal
        .take()
        .or(agreed(fitting.iter().map(|threshold| threshold.signal().to_string())));
    death.threshold_kind = death
        .threshold_kind
        .take()
        .or(agreed(fitting.iter().map(|threshold| threshold.kind().to_string())));
    let level_of = |threshold: &Threshold| {
        capacity(threshold.signal())
            .or(threshold.percent().is_none().then_some(0))
            .map(|capacity| threshold.level(capacity))
    };
    death.limit = death.limit.or(level).or(agreed(fitting.iter().map(level_of)).flatten());
    let (names, origin) = (list(fitting.iter().map(threshold_text)), settings.origin);
    let statement = match (fitting.len(), level) {
        (0, Some(level)) => format!(
            "None of the thresholds, {origin}, is the {} that the message names. They may have changed.",
            amount(resource, level)
        ),
        (0, None) => {
            format!("There is no threshold on {} in the settings, {origin}.", resource.name())
        }
        (1, _) => format!("Of the thresholds, {origin}, only {names} fits."),
        _ => format!("Of the thresholds, {origin}, these fit: {names}."),
    };
    case.note(Source::Settings, statement);
}
