//! Names the pods in one node's replay from Prometheus: who died, and who grew.

use evictcast_formats::base::text::{amount, non_empty};
use evictcast_formats::storage::death::UsageBeforeDeath;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::deaths::culprit::{Blame, blame};
use evictcast_node::deaths::victim::EvictionOrder;
use evictcast_node::model::event::{Event, EventKind, EventSignal, EventStatus};
use evictcast_node::model::run::Run;
use evictcast_signals::{Resource, Signal};
use jiff::Timestamp;

use super::case::Case;
use super::explain::explain;

use super::subject::{Subject, Target};
use crate::coverage::Gap;
use crate::prometheus::node_history::usage_at;
use crate::prometheus::{Prometheus, ScrapedNode};
use crate::why::{Period, Search, Sources};

/// Each takes some thirty queries, and a node that flaps has hundreds.
const MOST_TURNING_POINTS: usize = 10;

/// What the server lacks for that becomes a note of the run.
pub fn name_pods(run: &mut Run, prometheus: &Prometheus, node: &ScrapedNode, grid: Grid) {
    let Some(start) = run.start.map(Timestamp::as_second) else {
        return;
    };
    let is_turning_point = |event: &&mut Event| {
        event.kind == EventKind::Warning || event.status == Some(EventStatus::Armed)
    };
    for event in run
        .events
        .iter_mut()
        .filter(is_turning_point)
        .take(MOST_TURNING_POINTS)
    {
        if let Some(EventSignal::Node(signal)) = event.signal
            && let Ok(before) = usage_at(prometheus, node, signal, start + event.at)
        {
            let mut lines: Vec<String> = event.why.take().into_iter().collect();
            lines.extend(first_in_line(&before, signal.resource()));
            lines.extend(grew_most(&before, signal));
            event.why = non_empty(&lines.join("\n"));
        }
    }

    let subject = Subject {
        namespace: None,
        target: Target::Node(node.own_name.clone()),
        or_pod: None,
    };
    let mut sources = Sources {
        prometheus: Some(prometheus),
        scraped_node: Some(node),
        ..Sources::default()
    };
    let mut search = match Search::run(subject, Period::Given(grid.window()), &mut sources) {
        Ok(search) => search,
        Err(why) => {
            run.notes
                .push(format!("Which pods died is not known: {why}."));
            return;
        }
    };
    search.look_into(&sources);
    for case in search.cases.iter().rev() {
        let at = case.death.second().map_or(0, |second| second - start);
        run.record(event_of(case, at.clamp(0, run.duration)));
        run.has_pods = true;
    }
    run.events.sort_by_key(|event| event.at);
    run.notes
        .extend(search.coverage.gaps.iter().map(Gap::to_string));
}

fn event_of(case: &Case, at: i64) -> Event {
    let death = &case.death;
    let kind = EventKind::of_death(death);
    Event {
        pod: Some(death.pod.to_string()),
        signal: death.signal.map(EventSignal::Node),
        why: non_empty(&explain(case).reasons().join("\n")),
        ..Event::new(at, kind, format!("died, with the cause {}", death.cause))
    }
}

fn first_in_line(before: &UsageBeforeDeath, resource: Resource) -> Option<String> {
    // An order is made around one pod, and any that could be evicted will do.
    let any = before
        .pods
        .iter()
        .find(|pod| pod.usage.is_some() && !pod.is_exempt)?;
    let order = EvictionOrder::new(before, resource, &any.id, any.usage?)?;
    Some(format!("first in line: {}", order.ranked().first()?))
}

fn grew_most(before: &UsageBeforeDeath, signal: Signal) -> Option<String> {
    let (who, growth) = match blame(before, Some(signal)) {
        Blame::Workload { pod, growth, .. } if pod.owner.is_some() => {
            (format!("{} of {}", pod.id, pod.workload()), growth)
        }
        Blame::Workload { pod, growth, .. } => (pod.id.to_string(), growth),
        Blame::OutsidePods(growth) => ("use outside pods".to_owned(), growth),
        Blame::TooFast | Blame::Unexplained | Blame::NoFall => return None,
    };
    Some(format!(
        "grew most: {who}, +{}",
        amount(signal.resource(), growth)
    ))
}
