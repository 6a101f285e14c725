//! An eviction for the node's sake: the threshold, the victim's place, and what would have spared
//! it.

use evictcast_formats::base::text::{amount, count, list};
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::kube::pod_spec::DiskVolumes;
use evictcast_formats::storage::death::{Death, PodBeforeDeath};
use evictcast_node::deaths::victim::{EvictionOrder, VictimUse};
use evictcast_signals::Resource;

use super::{Explanation, culprit, used_and_requested, would_tell};
use crate::why::case::{Case, FirstInLine};
use crate::why::concern::was_entitled;
use crate::why::evidence::EvidenceSource;

pub(super) fn explain(explanation: &mut Explanation, case: &Case) {
    let death = &case.death;
    let Some(resource) = death.short_resource() else {
        let question = if case.was_short_of_some_disk() {
            "Whether bytes or inodes were short"
        } else {
            "What was short"
        };
        explanation.note_unknown(format!(
            "{question}, and whose growth it was. The pod's status or the agent's --recording \
             would tell."
        ));
        return;
    };
    let culprit = culprit::explain(explanation, case, resource);
    tell_threshold(explanation, case, resource, case.level());

    let figures = case.victim_use(resource);
    explanation
        .why_this_pod
        .extend(bystander(case, resource, figures).map(str::to_owned));
    let restated = case.restated_order(resource);
    // The kubelet evicts the first in its line, so figures that rank the victim later are not the
    // ones that it went by.
    let is_contradicted = restated.as_ref().is_some_and(|order| order.place() > 1);
    let unknown_priorities = restated
        .as_ref()
        .map_or(0, EvictionOrder::assumed_priorities);
    let order = restated.filter(|_| !is_contradicted);

    if order.is_none() && kubelet_lacked_figures(case) {
        explanation.why_this_pod.push(
            "The kubelet had no figures for it, as while a container restarts, and ranks such a \
             pod first."
                .to_owned(),
        );
        return;
    }
    tell_use(explanation, case, resource, figures);
    explanation
        .why_this_pod
        .extend(place_in_line(case, order.as_ref()));
    if let Some(culprit) = culprit
        && culprit.id != death.pod
    {
        explanation.why_this_pod.extend(why_spared(culprit, death));
    }

    if unknown_priorities > 0 {
        explanation.note_unknown(format!(
            "The priorities of {}, which were taken as 0. Their Pods would tell, from the cluster \
             or --pods-file.",
            count(unknown_priorities, "pod")
        ));
    }
    if is_contradicted {
        explanation.note_unknown(
            "Why the kubelet ranked it first, which the figures that we have do not show. It \
             ranks a pod first if it has no figures for it, as while a container restarts.",
        );
    } else if order.is_none() && figures.usage.is_some() && case.first_in_line.is_none() {
        explanation.note_unknown(format!(
            "Who would have gone instead. {}",
            would_tell(case, resource)
        ));
    }
}

/// Says so if the shortage was not this pod's doing.
fn bystander(case: &Case, resource: Resource, figures: VictimUse) -> Option<&'static str> {
    let death = &case.death;
    let has_no_volume = case.object.as_ref().map(|it| it.disk_volumes) == Some(DiskVolumes::None);
    match case.culprit() {
        Some(Culprit::Pod(pod)) if pod == death.pod || was_entitled(case, &pod) => None,
        Some(_) => Some("It was a bystander. The growth was not its own."),
        None if resource != Resource::Storage || !figures.is_negligible_on_disk(case.level()) => {
            None
        }
        None if has_no_volume => Some(
            "It was a bystander. It used next to nothing and has no volume, so it did not fill \
             the disk.",
        ),
        None => Some("It was a bystander, unless it filled the disk through a volume."),
    }
}

/// A pod that is being stopped has no figures either, so the kubelet's message must lack them too.
fn kubelet_lacked_figures(case: &Case) -> bool {
    let death = &case.death;
    case.first_in_line
        .as_ref()
        .is_some_and(|first| first.lacked_figures)
        && !death.message.is_empty()
        && death.message_figures().over_request.is_empty()
}

fn tell_threshold(
    explanation: &mut Explanation,
    case: &Case,
    resource: Resource,
    level: Option<i64>,
) {
    let death = &case.death;
    let signal = death
        .signal
        .map_or(format!("The node's {}", resource.name()), |signal| {
            signal.to_string()
        });
    let kind = death
        .threshold_kind
        .map(|kind| format!("{kind} "))
        .unwrap_or_default();
    let mut words = format!("{signal} fell under its {kind}threshold");
    if let Some(level) = level {
        words += &format!(" of {}", amount(resource, level));
    }
    if let Some(available) = death.message_figures().available {
        words += &format!(", to {}", amount(resource, available));
    }
    explanation.say(words + ".");

    if death.threshold_kind.is_none() {
        let is_of_disk = matches!(resource, Resource::Storage | Resource::Inodes);
        let question = if is_of_disk && death.signal.is_none() {
            "Which disk it was, and whether"
        } else {
            "Whether"
        };
        let has_settings = case
            .evidence
            .iter()
            .any(|evidence| evidence.source == EvidenceSource::Settings);
        let source = if has_settings {
            "The agent's --recording"
        } else {
            "The kubelet's settings (--configz-file or --kubelet-config)"
        };
        explanation.note_unknown(format!(
            "{question} the threshold was hard or soft. {source} would tell."
        ));
    }
}

fn tell_use(explanation: &mut Explanation, case: &Case, resource: Resource, figures: VictimUse) {
    let Some(usage) = figures.usage else {
        if resource == Resource::Storage {
            explanation.note_unknown(
                "What it used. The kubelet's message leaves out its volumes. The agent's metrics \
                 or --recording would tell.",
            );
        } else {
            explanation.note_unknown(format!(
                "What it used, and why it went first. {}",
                would_tell(case, resource)
            ));
        }
        return;
    };
    let used = amount(resource, usage);
    if figures.may_lack_volumes {
        explanation.note_unknown(
            "What its volumes held. The kubelet's message leaves them out. The agent's metrics or \
             --recording would tell.",
        );
    }
    explanation
        .why_this_pod
        .push(match (figures.request, resource) {
            (Some(request), _) if figures.is_of_some_containers => format!(
                "{} used {used} and requested {}. The other containers were within their \
                 requests.",
                containers_over_request(&case.death),
                amount(resource, request)
            ),
            (Some(request), _) => used_and_requested(resource, usage, request),
            (None, Resource::Pids) => format!("It used {used} processes."),
            (None, Resource::Inodes) => format!("It used {used} inodes."),
            (None, Resource::Memory | Resource::Storage) => format!("It used {used}."),
        });
    if resource == Resource::Storage && figures.request == Some(0) {
        explanation.why_this_pod.push(
            "It requests no ephemeral-storage, so even one byte \"exceeds its request of 0\". The \
             kubelet evicts such pods first."
                .to_owned(),
        );
    }
}

/// `order` has the victim first.
fn place_in_line(case: &Case, order: Option<&EvictionOrder>) -> Option<String> {
    match (order, &case.first_in_line) {
        (Some(order), _) if order.is_whole => {
            Some(format!("It was 1st of {} in line.", order.pod_count()))
        }
        (
            None,
            Some(FirstInLine {
                pods: Some(pods), ..
            }),
        ) => Some(format!("It was 1st of {pods} in line.")),
        (
            None,
            Some(FirstInLine {
                next: Some(next), ..
            }),
        ) => Some(format!("It was 1st in line, ahead of {next}.")),
        (Some(_), _) | (None, Some(_)) => Some("It was 1st in line.".to_owned()),
        (None, None) => None,
    }
}

/// Why the kubelet did not take the culprit instead.
fn why_spared(culprit: &PodBeforeDeath, death: &Death) -> Option<String> {
    let pod = &culprit.id;
    if culprit.is_exempt {
        return Some(format!(
            "{pod} is critical, so the kubelet never evicts it."
        ));
    }
    if let Some(usage) = culprit.usage
        && let Some(request) = culprit.request
        && usage <= request
    {
        return Some(format!("{pod} was within its request."));
    }
    (culprit.priority? > death.victim()?.priority?).then(|| format!("{pod} has a higher priority."))
}

fn containers_over_request(death: &Death) -> String {
    match &death.message_figures().over_request[..] {
        [container] => format!("Container {}", container.name),
        several => format!(
            "Together, containers {}",
            list(several.iter().map(|container| &container.name))
        ),
    }
}
