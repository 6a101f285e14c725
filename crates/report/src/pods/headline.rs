//! What `pods` says first: whatever will harm the pod soonest, and what would help against that.

use evictcast_formats::base::program;
use evictcast_formats::base::text::{amount, count, list, ordinal, some_of};
use evictcast_formats::page_cause::{GrowingWorkload, PageCause};
use evictcast_formats::terms::time_left;
use evictcast_node::advice::rank::RankAdvice;
use evictcast_node::model::closest::Closest;
use evictcast_node::model::ranking::{EvictionRanking, Threat};
use evictcast_node::model::verdict::Verdict;
use evictcast_node::pods::order::Row;
use evictcast_signals::{Margin, Observation, Quantity, Resource, Signal};

use super::{limits, show};
use crate::status_text;

pub(super) struct Headline {
    pub first_line: String,
    /// The lines that explain the first, and then what to do.
    pub details: Vec<String>,
}

pub(super) fn headline(ranking: &EvictionRanking) -> Headline {
    let mut headline = of_nearest_harm(ranking);
    if let Some(cause) = ranking.cause
        && tells_cause(ranking)
    {
        let mut lines = cause.sentences(ranking.order.signal);
        if ranking.outlook.is_some() || ranking.page.is_some_and(|page| page.forecast.is_some()) {
            lines.push(what_to_do(cause, ranking.order.signal));
        }
        headline.details.splice(..0, lines);
    }
    headline
}

/// Whether the headline is about the signal whose cause the agent knows.
pub(super) fn tells_cause(ranking: &EvictionRanking) -> bool {
    ranking.cause.is_some()
        && ranking.subject.is_none()
        && matches!(ranking.threat(), Threat::NodeThreshold)
}

fn what_to_do(cause: &PageCause, signal: Signal) -> String {
    match cause.workload().map(GrowingWorkload::workload) {
        Some(workload) if workload.kind == "Pod" => {
            "Stop that pod, or what grows in it.".to_owned()
        }
        Some(_) => format!(
            "Roll that workload back or scale it down, or move its pod with `{} relieve`.",
            program::name()
        ),
        None if signal.filesystem().is_some() => format!(
            "Run `{} doctor --usage` for this node, to see what fills the disk.",
            program::name()
        ),
        None => "Look at the node's daemons, and move pods that matter off it.".to_owned(),
    }
}

fn of_nearest_harm(ranking: &EvictionRanking) -> Headline {
    if ranking.page_in_question().is_some()
        && let Verdict::Imminent(page) | Verdict::StillPaging(page) = ranking.verdict()
    {
        let first_line = status_text::page_headline(&page);
        return Headline {
            first_line: first_line.text,
            details: other_dangers(ranking),
        };
    }
    let threat = ranking.threat();
    // The order of the pods shows none of these.
    let is_of_node = match ranking.verdict() {
        Verdict::Thrashing
        | Verdict::Imminent(_)
        | Verdict::Approaching(_)
        | Verdict::StillPaging(_)
        | Verdict::Reported => true,
        Verdict::Close(closest) => matches!(closest, Closest::ThresholdUnknown { .. }),
        Verdict::Exhausted(_) => !matches!(threat, Threat::Unguarded { .. }),
        _ => false,
    };
    if is_of_node && let Some(snapshot) = ranking.node {
        return Headline {
            first_line: status_text::headline(snapshot).text,
            details: other_dangers(ranking),
        };
    }
    match threat {
        Threat::OwnLimit(near) => limits::headline(near),
        Threat::Unguarded { signal, seen } => {
            let mut headline = unguarded(signal, seen);
            headline.details.extend(other_dangers(ranking));
            headline
        }
        Threat::NodeThreshold => node_threshold(ranking),
    }
}

/// What must still be said under a headline on the node as a whole.
fn other_dangers(ranking: &EvictionRanking) -> Vec<String> {
    let mut lines = Vec::new();
    if ranking.has_gap() {
        lines.push(unmeasured(ranking));
    }
    if let Threat::OwnLimit(near) = ranking.threat_of_eviction() {
        let limit = limits::headline(near);
        lines.push(limit.first_line);
        lines.extend(limit.details);
    } else if let Some(row) = &ranking.subject
        && row.must_go
    {
        lines.push(standing(ranking, row));
        lines.extend(ranking.advice.iter().flat_map(advice_lines));
    }
    lines
}

/// The pod's place in line comes first, unless the order itself is in doubt.
fn node_threshold(ranking: &EvictionRanking) -> Headline {
    let mut lines = Vec::new();
    match ranking.verdict() {
        Verdict::PartlyChecked => lines.push(unmeasured(ranking)),
        Verdict::Unknown(_) | Verdict::Unguarded => lines.push(node_state(ranking)),
        _ if ranking.subject.is_none() => lines.push(node_state(ranking)),
        _ => {}
    }
    if let Some(row) = &ranking.subject {
        lines.push(standing(ranking, row));
    }
    if let Some(advice) = &ranking.advice {
        lines.extend(advice_lines(advice));
    }
    Headline {
        first_line: lines.remove(0),
        details: lines,
    }
}

/// How the node stands under the signal that its pods are ranked by.
pub(crate) fn node_state(ranking: &EvictionRanking) -> String {
    let EvictionRanking { order, summary, .. } = ranking;
    let signal = order.signal;
    let node = if summary.node.is_empty() {
        None
    } else {
        Some(summary.node.as_str())
    };
    if !ranking.has_thresholds {
        let whose = node.unwrap_or("the node");
        let node = node.unwrap_or("NODE");
        return format!(
            "UNKNOWN: the thresholds of {whose} were not read, so this is only the order for \
             {signal}. Give them as --kubelet-config, or save them with `kubectl get --raw \
             /api/v1/nodes/{node}/proxy/configz` and pass --configz-file."
        );
    }
    let place = |margin: Margin, side| {
        let gap = margin.headroom().saturating_abs();
        let kind = margin.threshold.kind();
        format!(
            "is {} {side} its {kind} threshold of {}",
            show(ranking, gap),
            show(ranking, margin.level)
        )
    };
    let wanted = show(
        ranking,
        order.shortfall.map_or(0, |shortfall| shortfall.amount),
    );
    let state = match Verdict::of_signal(order, &summary.sample) {
        Verdict::Pressure(margin) => {
            format!("{}. The kubelet must free {wanted}", place(margin, "below"))
        }
        Verdict::Fine(Some(margin)) | Verdict::Close(Closest::Guarded(margin)) => {
            let above = place(margin, "above");
            match ranking.outlook.and_then(|outlook| outlook.forecast) {
                Some(forecast) => {
                    format!("{above}, and leads to eviction in {}", time_left(forecast))
                }
                None => format!("{above}, so no pod is evicted for it now"),
            }
        }
        _ => {
            if let Some(why) = summary.sample.get(signal).reason() {
                format!("is not observed: {why}")
            } else {
                "has no threshold, so no pod is ever evicted for it".to_owned()
            }
        }
    };
    format!(
        "{}{signal} {state}.",
        node.map(|node| format!("{node}: ")).unwrap_or_default()
    )
}

fn unmeasured(ranking: &EvictionRanking) -> String {
    if !ranking.unread_signals.is_empty() {
        return format!(
            "PARTLY CHECKED: the summary has no figure for {}. Ask the kubelet again, and read \
             its log if that does not help.",
            list(&ranking.unread_signals)
        );
    }
    if ranking.unlisted > 0 {
        return format!(
            "PARTLY CHECKED: the summary has {} that the list of pods lacks. List every \
             namespace, at the same time as the summary.",
            count(ranking.unlisted, "pod")
        );
    }
    let rows = ranking
        .subject
        .as_ref()
        .map_or(&ranking.rows[..], std::slice::from_ref);
    let pods: Vec<_> = rows
        .iter()
        .filter(|row| ranking.lacks_figures(row))
        .map(|row| ranking.pod(row))
        .collect();

    format!(
        "PARTLY CHECKED: the summary lacks figures for {}. The kubelet measures a new pod within \
         two minutes, so ask again.",
        some_of(&pods, 3)
    )
}

fn standing(ranking: &EvictionRanking, row: &Row) -> String {
    let pod = ranking.pod(row);
    let signal = ranking.order.signal;
    let Some(place) = row.place else {
        return format!("{pod} is exempt, so the kubelet never evicts it.");
    };
    let total = ranking
        .rows
        .iter()
        .filter(|row| row.place.is_some())
        .count();
    let risk = match Verdict::of_pod(&ranking.order, row) {
        Verdict::Evicting(_) => ", and must go".to_owned(),
        Verdict::Close(_) => ", and goes once the threshold is crossed".to_owned(),
        _ => {
            if place == 1 {
                String::new()
            } else {
                format!(
                    ", and its turn comes only if over {} must be freed",
                    show(ranking, row.ahead)
                )
            }
        }
    };
    format!(
        "{pod} is {} of {total} in line for {signal}{risk}.",
        ordinal(place)
    )
}

fn advice_lines(advice: &RankAdvice) -> Vec<String> {
    let outcome = |row: Row| {
        format!(
            "would make it {}{}",
            ordinal(row.place.unwrap_or_default()),
            if advice.now.must_go {
                ", and spare it"
            } else {
                ""
            }
        )
    };
    let request = advice.request.map(|change| {
        let limit = if advice.needs_higher_limit {
            " Its limit must rise to that too."
        } else {
            ""
        };
        format!(
            "Requesting {} of {} {}.{limit}",
            Quantity::bytes(change.value),
            advice.requested.name(),
            outcome(change.row)
        )
    });
    let priority = advice
        .priority
        .map(|change| format!("Priority {} {}.", change.value, outcome(change.row)));
    let mut lines: Vec<_> = request.into_iter().chain(priority).collect();
    if lines.is_empty() && advice.now.must_go {
        let request = if advice.requested == Resource::Pids {
            "PIDs cannot be requested, and no"
        } else {
            "No request or"
        };
        lines.push(format!(
            "{request} priority spares it. Have it use less, or give the node more room."
        ));
    }
    lines
}

fn unguarded(signal: Signal, seen: Observation) -> Headline {
    let left = amount(signal.resource(), seen.available);
    let full = seen.percent_full().floor();
    let (guarded, harm, relief) = match signal.resource() {
        Resource::Memory => (
            "it",
            "the kernel's OOM killer will choose",
            "Free some memory",
        ),
        Resource::Pids => (
            "it",
            "new processes will fail to start",
            "End some processes",
        ),
        Resource::Storage | Resource::Inodes => {
            ("that disk", "pods' writes will fail", "Free some space")
        }
    };
    let first = format!(
        "{signal} has {left} left ({full}% full), and no threshold guards {guarded}. Nothing is \
         evicted, and {harm}."
    );
    let spares = if signal.resource() == Resource::Memory {
        "The kernel goes easier on a pod the more it requests."
    } else {
        "No request or priority helps."
    };
    let advice = format!("{relief}, and give {signal} a threshold. {spares}");
    Headline {
        first_line: first,
        details: vec![advice],
    }
}
