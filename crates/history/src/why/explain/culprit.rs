//! Says whose growth made the node run short.

use std::cmp::Reverse;

use evictcast_formats::base::text::{amount, count};
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::storage::death::{Fall, PodBeforeDeath, UsageBeforeDeath};

use evictcast_node::deaths::culprit::{Blame, blame, culprit};
use evictcast_node::deaths::{LEAD_TIME, SKEW, latest};
use evictcast_signals::Resource;

use super::{Explanation, would_tell};
use crate::why::case::Case;
use crate::why::evidence::{Evidence, EvidenceSource, Statement, duration_of};

/// How many of the pods that grew are named as evidence.
const GROWERS_NAMED: usize = 3;

/// Returns the culprit's figures, if they are known.
pub(super) fn explain<'a>(
    explanation: &mut Explanation,
    case: &'a Case,
    resource: Resource,
) -> Option<&'a PodBeforeDeath> {
    let death = &case.death;
    // The agent saw more than Prometheus kept, so figures that point elsewhere are left out.
    let agrees_with_agent = case.named_culprit.is_none() || case.named_culprit == culprit(death);
    let before = death
        .before
        .as_ref()
        .filter(|before| !before.available.is_empty() && agrees_with_agent);
    let (Some(before), Some(source)) = (before, case.figures_source) else {
        explain_without_figures(explanation, case, resource);
        return None;
    };
    let Some(fall) = before.fall else {
        let died = death.second().unwrap_or(0);
        let is_watched =
            |second| latest(&before.available, second - LEAD_TIME, second + SKEW).is_some();
        if !is_watched(died) || !is_watched(died - LEAD_TIME) {
            explanation.note_unknown(
                "Which pod caused the shortage. The node's figures have a gap before the death.",
            );
            return None;
        }
        explanation.say(
            "The figures show no fall in the hour before. Either the node was this short already, \
             or the fall came between two of them.",
        );
        return None;
    };
    for statement in statements(before, fall, resource) {
        explanation.evidence.push(Evidence { source, statement });
    }

    let blame = blame(before, death.signal);

    let lasted = duration_of(fall);
    let fallen = amount(resource, fall.amount);
    match blame {
        Blame::Workload { pod, pods, growth } => {
            let name = pod.workload().or_its_cron_job().short_name();
            let who = if pod.id == death.pod {
                format!("{name} itself")
            } else if pods > 1 {
                format!("{} of {name}", count(pods, "pod"))
            } else {
                name
            };
            let mut words = format!(
                "{who} grew by {} in the {lasted} before.",
                amount(resource, growth)
            );
            // kube-state-metrics has no series for a limit of the pod as a whole.
            if pod.limit == Some(0) && source == EvidenceSource::Prometheus {
                words += &format!(" None of its containers has a {} limit.", resource.name());
            } else if pod.limit == Some(0) {
                words += &format!(" It has no {} limit.", resource.name());
            }
            explanation.say(words);
            return Some(pod);
        }
        Blame::OutsidePods(growth) => explanation.say(format!(
            "Use outside pods grew by {} in the {lasted} before. No pod was at fault.",
            amount(resource, growth)
        )),
        Blame::TooFast => explanation.note_unknown(format!(
            "Which pod caused the shortage. Most of the fall of {fallen} came within a minute, \
             before the pods' figures could show it. No source would tell."
        )),
        Blame::Unexplained | Blame::NoFall if before.is_whole => explanation.say(format!(
            "No one workload explains most of the fall of {fallen} in the {lasted} before."
        )),
        Blame::Unexplained | Blame::NoFall => {
            let mut words = "Which pod caused the shortage. No pod that we have figures for \
                             explains most of the fall."
                .to_owned();
            if source == EvidenceSource::Prometheus {
                words += &format!(" {}", would_tell(case, resource));
            }
            explanation.note_unknown(words);
        }
    }
    None
}

fn explain_without_figures(explanation: &mut Explanation, case: &Case, resource: Resource) {
    match &case.named_culprit {
        Some(Culprit::OutsidePods) => explanation.say("Most of the fall was use outside pods."),
        Some(Culprit::Pod(pod)) => explanation.say(format!("{pod} grew by most of the fall.")),
        None => explanation.note_unknown(format!(
            "Which pod caused the shortage. {}",
            would_tell(case, resource)
        )),
    }
}

fn statements(before: &UsageBeforeDeath, fall: Fall, resource: Resource) -> Vec<Statement> {
    let mut pods = Vec::new();
    for pod in &before.pods {
        // Under a twentieth of the fall is within a pod's usual noise.
        if let Some(growth) = pod.growth
            && growth > fall.amount / 20
        {
            pods.push((pod.id.clone(), growth));
        }
    }
    pods.sort_by_key(|(_, growth)| Reverse(*growth));
    pods.truncate(GROWERS_NAMED);

    let mut statements = vec![Statement::Fell { resource, fall }];
    if !pods.is_empty() {
        statements.push(Statement::GrewMost { resource, pods });
    }
    statements
}
