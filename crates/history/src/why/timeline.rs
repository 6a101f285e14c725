//! Names the pods in one node's replay from Prometheus: who died, and who grew.

use crate::prometheus::Prometheus;
use crate::prometheus::ScrapedNode;
use evictcast_net::prometheus::series::Grid;
use evictcast_signals::Signal;
use jiff::Timestamp;

use super::LOOKED_INTO;
use super::Sources;
use super::hour::Hour;
use super::line::Line;
use super::shortage::workload;
use super::subject::Subject;
use super::subject::Target;
use super::wording::Account;
use evictcast_formats::base::text::amount;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::storage::death::Death;
use evictcast_node::model::event::Event;
use evictcast_node::model::event::EventKind;
use evictcast_node::model::event::EventSignal;
use evictcast_node::model::event::EventStatus;
use evictcast_node::model::run::Run;
use evictcast_node::pods::blame::Blame;
use evictcast_node::pods::blame::blame;

/// A server that has no series of pods leaves the run as it is.
pub fn name_pods(run: &mut Run, fleet: &Prometheus, node: &ScrapedNode, grid: Grid) {
    let Some(start) = run.start.map(Timestamp::as_second) else { return };
    let is_turning_point = |event: &&mut Event| {
        event.kind == EventKind::Warning || event.status == Some(EventStatus::Armed)
    };
    for event in run.events.iter_mut().filter(is_turning_point).take(LOOKED_INTO) {
        let Some(EventSignal::Node(signal)) = event.signal else { continue };
        let lines = event
            .why
            .take()
            .into_iter()
            .chain(suspects(fleet, node, signal, start + event.at).unwrap_or_default());
        event.why = Some(Vec::from_iter(lines).join("\n")).filter(|why| !why.is_empty());
    }
    let subject = Subject { namespace: None, target: Target::Node(node.own_name.clone()) };
    let Ok(answer) = super::run(
        subject,
        grid.window(),
        Sources { prometheus: Some(fleet), ..Sources::default() },
    ) else {
        return;
    };
    for case in answer.cases.iter().rev() {
        let (death, account) = (&case.death, Account::of(case));
        let kind = match death.cause {
            DeathCause::NodePressure | DeathCause::StorageLimit => EventKind::Evicted,
            DeathCause::Other if case.is_bare_eviction => EventKind::Evicted,
            DeathCause::Rejected => EventKind::Rejected,
            cause if cause.is_oom() => EventKind::OomKilled,
            _ => EventKind::Deleted,
        };
        let at = death.time.map_or(0, |time| time.as_second() - start).clamp(0, run.duration);
        let why = Some([account.cause, account.why_this_pod].concat().join("\n"))
            .filter(|why| !why.is_empty());
        let signal = death.signal.as_deref().and_then(Signal::named).map(EventSignal::Node);
        run.record(Event {
            pod: Some(death.pod()),
            signal,
            why,
            ..Event::new(at, kind, format!("died, with the cause {}", death.cause))
        });
        run.has_pods = true;
    }
    run.events.sort_by_key(|event| event.at);
    run.notes.extend(answer.failures);
}

fn suspects(
    fleet: &Prometheus,
    node: &ScrapedNode,
    signal: Signal,
    second: i64,
) -> Option<Vec<String>> {
    let (session, resource) = (fleet.session(), signal.resource());
    let mut moment = Death {
        time: Timestamp::from_second(second).ok(),
        node: Some(node.own_name.clone()),
        signal: Some(signal.to_string()),
        ..Death::default()
    };
    let (scene, _) =
        Hour::fetch(fleet, &session, node, second).ok()?.scene(&moment, signal, &[]).ok()?;
    let grower = match blame(&scene, &moment) {
        Blame::Workload { pod, growth, .. } if pod.owner.is_some() => {
            Some(format!("grew most: {pod} of {}, +{}", workload(pod), amount(resource, growth)))
        }
        Blame::Workload { pod, growth, .. } => {
            Some(format!("grew most: {pod}, +{}", amount(resource, growth)))
        }
        Blame::OutsidePods(growth) => {
            Some(format!("grew most: use outside pods, +{}", amount(resource, growth)))
        }
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => None,
    };
    // A line is ranked around one pod, and any that could be evicted will do.
    let any = scene.pods.iter().find(|pod| pod.usage.is_some() && !pod.is_exempt).cloned();
    moment.scene = Some(scene);
    let first = any.and_then(|pod| {
        (moment.namespace, moment.name) = (pod.namespace.clone(), pod.name.clone());
        let standing = Line::new(&moment, resource, pod.usage?)?.standing(None, None);
        Some(format!(
            "first in line: {}",
            standing.next.filter(|_| standing.place > 1).unwrap_or(&pod)
        ))
    });
    Some(first.into_iter().chain(grower).collect())
}
