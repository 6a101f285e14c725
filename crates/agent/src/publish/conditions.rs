//! What our two Node conditions should say of a snapshot, and whom a page concerns.

use std::time::Duration;

use evictcast_formats::base::text::{amount, list, span_of};
use evictcast_formats::kube::node::EVICTION_IMMINENT;
use evictcast_formats::terms::{roughly, warning};
use evictcast_node::findings::Severity;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::{Verdict, unread_signal};
use evictcast_signals::{Outcome, Outlook, Status};
use jiff::Timestamp;

use crate::notice::Notice;
use crate::pods::leading_pods::{LeadingPods, PodRef};
use crate::pods::report::PodReport;

pub(crate) const TYPES: [&str; 2] = [EVICTION_IMMINENT, "EvictionMisconfigured"];
/// While a page is up, names that are older than this many seconds have missed a round. So their
/// age is given.
const FRESH: i64 = 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct NodeCondition {
    pub status: Status,
    pub reason: &'static str,
    pub message: String,
}

impl NodeCondition {
    fn unknown(why: String) -> Self {
        Self::new(Status::Unknown, "CannotRead", why)
    }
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
    report: Option<&PodReport>,
    now: Timestamp,
) -> [NodeCondition; 2] {
    let verdict = Verdict::of_node(snapshot);
    [
        eviction_imminent(snapshot, verdict, report, now),
        eviction_misconfigured(snapshot, verdict),
    ]
}

fn eviction_imminent(
    snapshot: &Snapshot,
    verdict: Verdict,
    report: Option<&PodReport>,
    now: Timestamp,
) -> NodeCondition {
    if verdict != Verdict::NoKubelet
        && let Some(outlook) = snapshot.assessment.soonest_page()
    {
        let message = page_message(outlook, report, now);
        NodeCondition::new(Status::True, outlook.signal.name(), message)
    } else if let Some(why) = why_unknown(snapshot, verdict) {
        NodeCondition::unknown(why)
    } else {
        NodeCondition::new(
            Status::False,
            "NoEvictionForecast",
            "No eviction is forecast for the near future.",
        )
    }
}

fn eviction_misconfigured(snapshot: &Snapshot, verdict: Verdict) -> NodeCondition {
    let checked = &snapshot.checked;
    let critical: Vec<_> = checked
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Critical)
        .collect();
    if let Some((first, others)) = critical.split_first() {
        let mut message = first.message.clone();
        if !others.is_empty() {
            message += &format!(
                " Also: {}.",
                list(others.iter().map(|finding| finding.id.name()))
            );
        }
        message += " `evictcast doctor` gives the fix.";
        NodeCondition::new(Status::True, first.id.name(), message)
    } else if let Some(why) = why_unknown(snapshot, verdict) {
        NodeCondition::unknown(why)
    } else if let Some(skipped) = checked
        .skipped
        .iter()
        .find(|skipped| skipped.id.can_be_critical())
    {
        NodeCondition::unknown(format!(
            "{} could not be checked: {}.",
            skipped.id.name(),
            skipped.reason
        ))
    } else {
        NodeCondition::new(
            Status::False,
            "NoCriticalFinding",
            "No finding is critical.",
        )
    }
}

/// What keeps both conditions from being False, if anything does.
fn why_unknown(snapshot: &Snapshot, verdict: Verdict) -> Option<String> {
    if verdict == Verdict::NoKubelet {
        return Some("No kubelet was found, so its thresholds are unknown.".to_owned());
    }
    if let Some((signal, why)) = unread_signal(&snapshot.sample, &snapshot.assessment) {
        return Some(format!("{signal} cannot be read: {why}."));
    }
    let state = snapshot
        .assessment
        .conditions
        .iter()
        .find(|state| state.status == Status::Unknown)?;
    Some(format!(
        "{} is unknown: {}.",
        state.condition,
        state.message()
    ))
}

fn page_message(outlook: &Outlook, report: Option<&PodReport>, now: Timestamp) -> String {
    let mut message = format!("{}.", warning(outlook));
    if let Some(cause) = report.and_then(|report| report.causes.get(outlook.signal)) {
        message += &format!(" {}", cause.sentences(outlook.signal).join(" "));
    }
    let leading_pods = report.map(|report| &report.leading_pods);
    let Some((leading_pods, age)) = leading_pods
        .and_then(|leading_pods| Some((leading_pods, leading_pods.age(now)?.as_secs())))
    else {
        return message + " The kubelet's API has named no pods.";
    };
    if let Some(pod) = next_victim(outlook, leading_pods) {
        message += &format!(" Next victim: {pod}.");
    }

    if age > FRESH {
        message += &format!(" These names are {} old.", span_of(age));
    }
    message
}

/// A disk that no threshold guards fills up with no victim.
fn next_victim<'a>(outlook: &Outlook, leading_pods: &'a LeadingPods) -> Option<&'a PodRef> {
    if outlook.outcome == Outcome::Full {
        None
    } else {
        leading_pods.victims.get(&outlook.signal)
    }
}

/// For the next victim, and for the pod whose growth explains most of the fall. A page that is only
/// held has neither.
pub(crate) fn page_notices(snapshot: &Snapshot, report: &PodReport, now: Timestamp) -> Vec<Notice> {
    let leading_pods = &report.leading_pods;
    let Some(outlook) = snapshot.assessment.soonest_page() else {
        return Vec::new();
    };
    if outlook.forecast.is_none() || leading_pods.age(now).is_none() {
        return Vec::new();
    }
    let signal = outlook.signal;
    let news = format!("On its node, {}", page_message(outlook, Some(report), now));
    let urgent = |pod, reason, message| Notice {
        is_urgent: true,
        ..Notice::warning(Some(pod), reason, signal.name(), message)
    };
    let mut notices = Vec::new();
    if let Some(pod) = next_victim(outlook, leading_pods) {
        notices.push(urgent(
            pod,
            "NextToBeEvicted",
            format!("This pod would be evicted first. {news}"),
        ));
    }
    if let Some(pod) = leading_pods.culprits.get(&signal)
        && let Some(cause) = report.causes.get(signal)
        && let Some(culprit) = cause.workload()
    {
        let grew = amount(signal.resource(), culprit.pod_growth);
        let time = roughly(Duration::from_secs(cause.seconds));
        notices.push(urgent(
            pod,
            "CausingNodePressure",
            format!("This pod grew by {grew} in {time}. {news}"),
        ));
    }
    notices
}
