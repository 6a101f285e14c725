//! What our two Node conditions should say of a snapshot, and whom a page concerns.

use std::time::Duration;

use evictcast_formats::base::text::{amount, list, span_of};
use evictcast_formats::terms::{roughly, warning};
use evictcast_node::findings::Severity;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::{Verdict, unread_signal};
use evictcast_signals::{Outcome, Outlook, Status};
use jiff::Timestamp;

use crate::leading_pods::LeadingPods;
use crate::notice::Notice;

pub(crate) const TYPES: [&str; 2] = ["EvictionImminent", "EvictionMisconfigured"];
/// Names that are older than this many seconds have missed a round, so their age is given.
const FRESH: i64 = 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeCondition {
    pub status: Status,
    pub reason: &'static str,
    pub message: String,
}

impl NodeCondition {
    pub(super) fn new(status: Status, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            reason,
            message: message.into(),
        }
    }
}

/// In the order of [`TYPES`]. What could not be read makes a condition Unknown, unless it is True
/// anyway.
pub(super) fn conditions(
    snapshot: &Snapshot,
    leading_pods: Option<&LeadingPods>,
    now: Timestamp,
) -> [NodeCondition; 2] {
    let Snapshot {
        sample,
        assessment,
        checked,
        ..
    } = snapshot;
    let unread = unread_signal(sample, assessment)
        .map(|(signal, why)| format!("{signal} cannot be read: {why}."));
    let undecided = || {
        assessment
            .conditions
            .iter()
            .find(|state| state.status == Status::Unknown)
            .map(|state| {
                format!(
                    "{} is unknown: {}.",
                    state.condition,
                    state.message().trim_end_matches('.')
                )
            })
    };
    let no_kubelet = matches!(Verdict::of_node(snapshot), Verdict::NoKubelet)
        .then(|| "No kubelet was found, so its thresholds are unknown.".to_owned());
    let unknown = no_kubelet
        .clone()
        .or(unread)
        .or_else(undecided)
        .map(|message| NodeCondition::new(Status::Unknown, "CannotRead", message));

    let imminent = if no_kubelet.is_none() {
        page(snapshot).map(|outlook| {
            NodeCondition::new(
                Status::True,
                outlook.signal.name(),
                page_message(outlook, leading_pods, now),
            )
        })
    } else {
        None
    };
    let critical: Vec<_> = checked
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Critical)
        .collect();
    let misconfigured = critical.split_first().map(|(first, others)| {
        let also = if others.is_empty() {
            String::new()
        } else {
            format!(
                " Also: {}.",
                list(others.iter().map(|finding| finding.id.name()))
            )
        };
        NodeCondition::new(
            Status::True,
            first.id.name(),
            format!("{}{also} `evictcast doctor` gives the fix.", first.message),
        )
    });
    let unchecked = checked
        .skipped
        .iter()
        .find(|skipped| skipped.id.can_be_critical())
        .map(|skipped| {
            NodeCondition::new(
                Status::Unknown,
                "CannotRead",
                format!(
                    "{} could not be checked: {}.",
                    skipped.id.name(),
                    skipped.reason
                ),
            )
        });
    [
        imminent.or(unknown.clone()).unwrap_or_else(|| {
            NodeCondition::new(
                Status::False,
                "NoEvictionForecast",
                "No eviction is forecast for the near future.",
            )
        }),
        misconfigured.or(unknown).or(unchecked).unwrap_or_else(|| {
            NodeCondition::new(
                Status::False,
                "NoCriticalFinding",
                "No finding is critical.",
            )
        }),
    ]
}

/// The soonest of the signals that page.
fn page(snapshot: &Snapshot) -> Option<&Outlook> {
    let paging = snapshot
        .assessment
        .outlooks
        .iter()
        .filter(|outlook| outlook.is_imminent == Some(true));
    paging.min_by_key(|outlook| {
        (
            outlook.forecast.is_none(),
            outlook.forecast.map(|forecast| forecast.expected),
        )
    })
}

fn page_message(outlook: &Outlook, leading_pods: Option<&LeadingPods>, now: Timestamp) -> String {
    let Some((leading_pods, age)) = leading_pods
        .and_then(|leading_pods| Some((leading_pods, leading_pods.age(now)?.as_secs())))
    else {
        return format!("{}. The kubelet's API has named no pods.", warning(outlook));
    };
    let victim = if outlook.outcome == Outcome::Full {
        None
    } else {
        leading_pods
            .victims
            .get(&outlook.signal)
            .map(|pod| format!(" Next victim: {pod}."))
    };
    let grower = leading_pods
        .growers
        .get(&outlook.signal)
        .map(|(pod, _)| format!(" Growing fastest: {pod}."));
    let age = (age > FRESH).then(|| format!(" These names are {} old.", span_of(age)));
    format!(
        "{}.{}",
        warning(outlook),
        [victim, grower, age]
            .into_iter()
            .flatten()
            .collect::<String>()
    )
}

/// For the next victim, and for the pod whose growth explains most of the fall. A page that is only
/// held has neither.
pub(crate) fn page_notices(
    snapshot: &Snapshot,
    leading_pods: &LeadingPods,
    now: Timestamp,
) -> Vec<Notice> {
    let Some(outlook) = page(snapshot)
        .filter(|outlook| outlook.forecast.is_some() && leading_pods.age(now).is_some())
    else {
        return Vec::new();
    };
    let signal = outlook.signal;
    let news = format!(
        "On its node, {}",
        page_message(outlook, Some(leading_pods), now)
    );
    let victim = if outlook.outcome == Outcome::Full {
        None
    } else {
        leading_pods.victims.get(&signal)
    };
    let victim = victim.map(|pod| {
        Notice::warning(
            Some(pod),
            "NextToBeEvicted",
            signal.name(),
            format!("This pod would be evicted first. {news}"),
        )
    });
    let culprit = leading_pods.growers.get(&signal).filter(|(_, growth)| {
        outlook.reason.is_some_and(|fall| {
            growth.amount >= fall.fallen / 2 || growth.per_second() >= -fall.rate / 2.0
        })
    });
    let culprit = culprit.map(|(pod, growth)| {
        let grew = amount(signal.resource(), growth.amount);
        Notice::warning(
            Some(pod),
            "CausingNodePressure",
            signal.name(),
            format!(
                "This pod grew by {grew} in {}. {news}",
                roughly(Duration::from_secs_f64(growth.seconds))
            ),
        )
    });
    victim
        .into_iter()
        .chain(culprit)
        .map(|notice| Notice {
            is_urgent: true,
            ..notice
        })
        .collect()
}
