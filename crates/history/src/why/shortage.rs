//! The account of a death for which the node was short: the culprit, the victim's place, and what would have spared it.

use evictcast_node::advice::size_for;
use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use evictcast_signals::Version;

use super::case::Case;
use super::case::Evidence;
use super::case::Source;
use super::line::Line;
use super::line::Standing;
use super::wording::Account;
use super::wording::node_name;
use super::wording::resource_of;
use evictcast_formats::base::text::amount;
use evictcast_formats::base::text::bytes;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::ordinal;
use evictcast_formats::base::text::span_of;
use evictcast_formats::kube::message::MessageFigures;
use evictcast_formats::kube::pod_cgroup::pod_limit;
use evictcast_formats::storage::death::Death;
use evictcast_formats::storage::death::ScenePod;
use evictcast_node::pods::blame::Blame;
use evictcast_node::pods::blame::blame;

const MEBIBYTE: i64 = 1 << 20;

/// Such as `Job batch/etl`. A pod with no owner stands for itself.
pub fn workload(pod: &ScenePod) -> String {
    pod.owner
        .as_ref()
        .map_or(pod.to_string(), |(kind, name)| format!("{kind} {}/{name}", pod.namespace))
}

fn own_workload(death: &Death) -> String {
    death
        .owner
        .as_ref()
        .map_or(death.pod(), |(kind, name)| format!("{kind} {}/{name}", death.namespace))
}

fn limit_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Memory => "a memory limit",
        Resource::Pids => "a limit on PIDs, with the kubelet's podPidsLimit",
        _ => "an ephemeral-storage limit",
    }
}

/// The kubelet's message lists only the containers that were over their requests.
fn is_of_some_containers(case: &Case) -> bool {
    let listed = MessageFigures::parse(&case.death.message).over_request.len();
    case.death.usage.is_none()
        && listed > 0
        && case.pod.as_ref().is_some_and(|pod| pod.pod.containers.len() > listed)
}

/// The victim's use and request, from the scene or from the kubelet's message, whichever is higher.
pub fn victims_figures(case: &Case, resource: Resource) -> (Option<i64>, Option<i64>) {
    let (death, figures) = (&case.death, MessageFigures::parse(&case.death.message));
    let in_scene = death.scene.iter().flat_map(|scene| &scene.pods).find(|pod| death.is(pod));
    let [used, requested] = [|(used, _): &(i64, i64)| *used, |(_, request): &(i64, i64)| *request]
        .map(|part| figures.over_request.iter().map(part).reduce(i64::saturating_add));
    if is_of_some_containers(case) {
        return (used.filter(|_| resource == Resource::Memory), requested);
    }
    let of_spec = case
        .pod
        .as_ref()
        .filter(|pod| !pod.pod.containers.is_empty())
        .map(|pod| pod.pod.request(resource, Version::NEWEST));
    let request = in_scene
        .and_then(|pod| pod.request)
        .or(of_spec)
        .or(requested)
        .filter(|_| matches!(resource, Resource::Memory | Resource::Storage));
    // The message's figure for a disk leaves out the volumes, so it can be far too low.
    (
        in_scene
            .and_then(|pod| pod.usage)
            .or(death.usage)
            .max(used.filter(|_| resource == Resource::Memory)),
        request,
    )
}

pub fn evicted(account: &mut Account, case: &Case) {
    let death = &case.death;
    let Some(resource) = resource_of(death) else {
        return account.unknown.push("Whether bytes or inodes were short, and whose growth it was. The pod's status or the agent's --recording would tell.".to_owned());
    };
    let figures = MessageFigures::parse(&death.message);
    let level = death.limit.or(figures.level);
    let culprit = name_culprit(account, case, resource, level);
    let show = |value| amount(resource, value);
    let threshold = format!(
        "{}threshold{}",
        death.threshold_kind.as_ref().map(|kind| format!("{kind} ")).unwrap_or_default(),
        level.map(|level| format!(" of {}", show(level))).unwrap_or_default()
    );
    let left = figures.available.map(|left| format!(", to {}", show(left))).unwrap_or_default();
    account.cause.push(format!(
        "{} fell under its {threshold}{left}.",
        death.signal.clone().unwrap_or(format!("The node's {}", resource.name()))
    ));
    if death.threshold_kind.is_none() {
        let what =
            if death.signal.is_none() && resource != Resource::Memory && resource != Resource::Pids
            {
                "Which disk it was, and whether"
            } else {
                "Whether"
            };
        let source = if case.evidence.iter().any(|evidence| evidence.source == Source::Settings) {
            "The agent's --recording"
        } else {
            "The kubelet's settings (--configz-file or --kubelet-config)"
        };
        account
            .unknown
            .push(format!("{what} the threshold was hard or soft. {source} would tell."));
    }

    let (usage, request) = victims_figures(case, resource);
    let line = usage.and_then(|usage| Line::new(death, resource, usage));
    let why = &mut account.why_this_pod;
    match (usage, request) {
(Some(usage), Some(request)) if is_of_some_containers(case) => why.push(format!("Its containers that were over their requests used {} and requested {}. The others were within theirs.", show(usage), show(request))),
(Some(usage), Some(0)) => why.push(format!("It used {} and requested none.", show(usage))),
        (Some(usage), Some(request)) => why.push(format!("It used {} and requested {}.", show(usage), show(request))),
        (Some(usage), None) => why.push(format!("It used {}{}.", show(usage), if resource == Resource::Pids { " processes" } else if resource == Resource::Inodes { " inodes" } else { "" })),
        (None, _) if resource == Resource::Storage => account.unknown.push("What it used. The kubelet's message leaves out its volumes. The agent's metrics or --recording would tell.".to_owned()),
        (None, _) => account.unknown.push(format!("What it used, and why it went first. {}", would_tell(resource))),
    }
    let place = case.place.or(line.as_ref().map(|line| line.standing(None, None).place));
    let among = line
        .as_ref()
        .filter(|line| line.is_whole)
        .map(|line| format!(" of {}", line.len()))
        .unwrap_or_default();
    why.extend(place.map(|place| {
        format!(
            "It was {}{among} in line{}.",
            ordinal(place),
            if place > 1 { " by the last figures that we have" } else { "" }
        )
    }));
    let victim_priority = death
        .scene
        .iter()
        .flat_map(|scene| &scene.pods)
        .find(|pod| death.is(pod))
        .and_then(|pod| pod.priority);
    why.extend(culprit.filter(|pod| !death.is(pod)).and_then(|pod| {
        match pod.usage.zip(pod.request) {
            _ if pod.is_exempt => {
                Some(format!("{pod} is critical, so the kubelet never evicts it."))
            }
            Some((usage, request)) if usage <= request => {
                Some(format!("{pod} was within its request."))
            }
            _ => pod
                .priority
                .zip(victim_priority)
                .filter(|(its, ours)| its > ours)
                .map(|_| format!("{pod} has a higher priority.")),
        }
    }));
    if usage.is_some() {
        advise_victim(account, case, resource, usage.zip(request), line.as_ref());
    } else if resource == Resource::Storage {
        account.advice.push(format!(
            "Request as much ephemeral-storage for {} as it writes, volumes included.",
            own_workload(death)
        ));
    }
}

fn would_tell(resource: Resource) -> &'static str {
    if resource == Resource::Memory {
        "--prometheus or the agent's --recording would tell."
    } else {
        "The agent's metrics in --prometheus, or its --recording, would tell."
    }
}

fn advise_victim(
    account: &mut Account,
    case: &Case,
    resource: Resource,
    figures: Option<(i64, i64)>,
    line: Option<&Line>,
) {
    let (death, is_partial) = (&case.death, is_of_some_containers(case));
    let owner =
        format!("{}{}", if is_partial { "those containers of " } else { "" }, own_workload(death));
    let in_scene = death
        .scene
        .iter()
        .flat_map(|scene| &scene.pods)
        .find(|pod| death.is(pod))
        .and_then(|pod| pod.limit);
    let limit = in_scene
        .or(case
            .pod
            .as_ref()
            .filter(|_| resource == Resource::Memory)
            .and_then(|pod| pod_limit(&pod.pod)))
        .filter(|limit| *limit > 0);
    let outcome = |line: &Line, Standing { place, next }: Standing| {
        let place = if line.is_whole || place < line.len() {
            format!("{} in line", ordinal(place))
        } else {
            format!("{} in line or later", ordinal(place))
        };
        format!(
            "which would have put it {place}.{}",
            next.map(|next| format!(" {next} would have gone instead.")).unwrap_or_default()
        )
    };
    let request =
        figures.filter(|(usage, request)| usage > request).map(|(usage, _)| size_for(usage));
    let asked = |request| {
        let also =
            if limit.is_some_and(|limit| limit < request) { ", with a limit as high" } else { "" };
        format!("Request {} of {} for {owner}{also}", Quantity::bytes(request), resource.name())
    };
    let Some(line) = line else {
        account.advice.extend(request.map(|request| format!("{}. That is a fifth more than it used, and puts it behind every pod that is over its request.", asked(request))));
        return account
            .unknown
            .push(format!("Who would have gone instead. {}", would_tell(resource)));
    };
    let higher = line.highest_other_priority().map(|highest| highest.saturating_add(1000));
    match (request.map(|request| (request, line.standing(Some(request), None))), higher.map(|priority| (priority, line.standing(request, Some(priority))))) {
        (Some((request, standing)), _) if standing.place > 1 => account.advice.push(format!("{}, {}", asked(request), outcome(line, standing))),
        (request, Some((priority, standing))) if standing.place > 1 => {
            let start = request.map_or(format!("Give {owner}"), |(request, _)| format!("{} and give it", asked(request)));
            account.advice.push(format!("{start} a priority of {priority}, {}", outcome(line, standing)));
        }
        _ => account.advice.push(format!("No request or priority would have spared {owner}. It must use less, or its node needs more room.")),
    }
    if line.assumed() > 0 {
        account.unknown.push(format!("The priorities of {}, which were taken as 0. Their Pods would tell, from the cluster or --pods-file.", count(line.assumed(), "pod")));
    }
}

pub fn killed_by_node(account: &mut Account, case: &Case) {
    let death = &case.death;
    name_culprit(account, case, Resource::Memory, None);
    account.cause.push(
        "Memory ran out before the kubelet could evict, so the kernel chose. This was no eviction."
            .to_owned(),
    );
    if let (Some(usage), Some(request)) = victims_figures(case, Resource::Memory) {
        account.why_this_pod.push(format!(
            "It used {} and requested {}.",
            bytes(usage),
            if request == 0 { "none".to_owned() } else { bytes(request) }
        ));
    }
    account.why_this_pod.push(
        "The kernel kills what uses most, and goes easier on a pod the more it requests."
            .to_owned(),
    );
    account.advice.push(format!("Raise the hard memory threshold and the reservations of {}, so that the kubelet acts first. `recommend` gives the figures.", node_name(death)));
}

/// Says whose growth it was, and how to stop that. `level` is the threshold, if there was one.
fn name_culprit<'a>(
    account: &mut Account,
    case: &'a Case,
    resource: Resource,
    level: Option<i64>,
) -> Option<&'a ScenePod> {
    let (death, show) = (&case.death, |value| amount(resource, value));
    let told = case.named_culprit.as_ref();
    let scene = death.scene.as_ref().filter(|scene| {
        !scene.available.is_empty()
            && (told.is_none() || evictcast_node::pods::blame::culprit_name(death).as_ref() == told)
    });
    let Some((scene, source)) = scene.zip(case.scene_source) else {
        match told.map(String::as_str) {
            Some("outside-pods") => {
                account.cause.push("Most of the fall was use outside pods.".to_owned())
            }
            Some(pod) => {
                account.cause.push(format!("{pod} grew by most of the fall."));
                account.advice.push(format!("Give {pod} {}.", limit_name(resource)));
            }
            None => account.unknown.push(format!("Whose growth it was. {}", would_tell(resource))),
        }
        return None;
    };
    let Some(fall) = scene.fall else {
        account.cause.push("The figures show no fall in the hour before. Either the node was this short already, or the fall came between two of them.".to_owned());
        return None;
    };
    let lasted = span_of(if fall.until - fall.since > 600 {
        (fall.until - fall.since + 30) / 60 * 60
    } else {
        fall.until - fall.since
    });
    let mut note = |statement| account.evidence.push(Evidence { source, statement });
    note(format!("What was available fell by {} in {lasted}.", show(fall.amount)));
    let mut growers =
        Vec::from_iter(scene.pods.iter().filter(|pod| pod.growth > Some(fall.amount / 20)));
    growers.sort_by_key(|pod| std::cmp::Reverse(pod.growth));
    let growers = Vec::from_iter(
        growers.iter().take(3).map(|pod| format!("{pod} by {}", show(pod.growth.unwrap_or(0)))),
    )
    .join(", ");
    if !growers.is_empty() {
        note(format!("In that time these grew most: {growers}."));
    }
    match blame(scene, death) {
        Blame::Workload { pod, pods, growth } => {
            let name = workload(pod);
            let who = if death.is(pod) { format!("{name} itself") } else if pods > 1 { format!("{} of {name}", count(pods, "pod")) } else { name.clone() };
            let unlimited = if pod.limit == Some(0) { format!(" It has no {} limit.", resource.name()) } else { String::new() };
            account.cause.push(format!("{who} grew by {} in the {lasted} before.{unlimited}", show(growth)));
            let low = scene.available.iter().find(|(at, _)| *at == fall.until).map(|(_, low)| *low);
            let safe = pod.usage.zip(level.zip(low)).filter(|_| pods == 1 && pod.limit.is_some()).map(|(usage, (level, low))| (usage - (level - low).max(0)) / 5 * 4 / MEBIBYTE * MEBIBYTE);
            let figure = safe.filter(|safe| *safe > 0 && Some(*safe) >= pod.request).map(|safe| format!(" {} would have kept the node above its threshold, with a fifth to spare.", Quantity::bytes(safe)));
            let action = if pod.limit > Some(0) { format!("Lower the {} limit of {name}, or stop its growth.", resource.name()) } else { format!("Give {name} {}.", limit_name(resource)) };
            account.advice.push(action + &figure.unwrap_or_default());
            return Some(pod);
        }
        Blame::OutsidePods(growth) => {
            account.cause.push(format!("Use outside pods grew by {} in the {lasted} before. No pod was at fault.", show(growth)));
            account.advice.push(match resource {
                Resource::Memory => format!("Find the daemon that grew, with `systemd-cgtop` on the node. If it must, raise systemReserved by {}.", Quantity::bytes(size_for(growth))),
                _ => "Find what grew with `evictcast doctor --usage` on the node. Images are the usual cause.".to_owned(),
            });
        }
        Blame::TooFast => account.unknown.push(format!("Whose growth it was. Most of the fall of {} came within a minute, before the pods' figures could show it. No source would tell.", show(fall.amount))),
        _ if scene.is_whole => account.cause.push(format!("No one workload explains most of the fall of {} in the {lasted} before.", show(fall.amount))),
        _ => account.unknown.push(format!("Whose growth it was. No pod that we have figures for explains most of the fall. {}", if source == Source::Prometheus { would_tell(resource) } else { "" }).trim_end().to_owned()),
    }
    None
}
