//! The words for why things happened.

use std::time::Duration;

use evictcast_formats::base::text::{amount, bytes, clock, span, span_of};
use evictcast_node::model::event::{Event, EventKind, EventSignal};
use evictcast_node::model::timeline::Transition;
use evictcast_signals::{Action, Breach, Key, Phase, Policy, Ranked, Resource, Signal, Status};

use super::disks::total;
use super::pod::{Holdings, Pod};
use super::{Model, seconds};

pub(super) fn transition(model: &Model, transition: &Transition) -> Event {
    let event = Event::of(model.now, transition);
    let memory = model.memory;
    let total = model.scenario.node.memory;
    match transition {
        Transition::Condition(state) if state.status == Status::False => {
            let period = model
                .scenario
                .policy
                .setting(Key::TransitionPeriod)
                .duration()
                .unwrap_or_default();
            let period = span(period);
            event.because(format!(
                "no threshold has been met for the transition period of {period}"
            ))
        }
        // Under a tenth of the memory, the page cache is too small to be worth a remark.
        Transition::Threshold(state)
            if state.threshold.signal().resource() == Resource::Memory
                && state.phase != Phase::Clear
                && memory.active_cache > total / 10 =>
        {
            let active = bytes(memory.active_cache);
            let free = bytes(total - memory.unreclaimable);
            let cache = bytes(memory.active_cache + memory.cache);
            event.because(format!(
                "{active} of active page cache counts as used, while `free` shows {free} \
                 available, {cache} of it cache"
            ))
        }
        Transition::Threshold(state)
            if state.phase == Phase::Armed && state.recovery_level > state.level =>
        {
            let resource = state.threshold.signal().resource();
            let level = amount(resource, state.recovery_level.unwrap_or_default());
            event.because(format!(
                "with the minimum reclaim, it stays met until {level} is available"
            ))
        }
        _ => event,
    }
}

pub(super) fn victim(model: &Model, action: &Action, order: &[Ranked], victim: &Ranked) -> String {
    let signal = action.threshold.signal();
    let pod = &model.pods[victim.index];
    let show = |value| amount(signal.resource(), value);
    let standing = match victim.usage {
        None => "it has no figures, as it has not started".to_owned(),
        Some(usage) if signal == Signal::Pids => format!("processes {usage}"),
        Some(usage) if victim.request == 0 => format!("using {} with no request", show(usage)),
        Some(usage) if usage > victim.request => {
            format!("{} over its request", show(usage - victim.request))
        }
        Some(_) => "within its request".to_owned(),
    };
    let spec = &pod.workload.pod;
    let kind = action.threshold.kind();
    let total = order.len();
    let priority = spec.priority;
    let qos = spec.qos();
    let mut why =
        format!("first of {total} for {kind} {signal}: {standing}, priority {priority}, {qos:?}");

    let name = |ranked: &Ranked| &model.pods[ranked.index].name;
    let largest = order.iter().max_by_key(|ranked| ranked.usage);
    if let Some(largest) = largest.filter(|largest| largest.usage > victim.usage) {
        let exempt = if largest.is_exempt {
            ", but is critical"
        } else {
            ""
        };
        let usage = show(largest.usage.unwrap_or_default());
        why += &format!("\n{} uses the most, {usage}{exempt}", name(largest));
    }
    if signal.resource() == Resource::Storage {
        let unseen =
            |pod: &Pod| pod.held.volume.bytes - pod.seen.map_or(0, |seen| seen.volume.bytes);
        let stale = model
            .pods
            .iter()
            .filter(|other| other.id != pod.id)
            .max_by_key(|other| unseen(other));
        if let Some(stale) = stale.filter(|stale| unseen(stale) > victim.usage.unwrap_or_default())
        {
            why += &format!(
                "\nthe kubelet has not yet measured {} in the emptyDir of {}",
                bytes(unseen(stale)),
                stale.name
            );
        }
        let lingering: i64 = model
            .disks
            .lingering
            .iter()
            .map(|space| space.held.bytes)
            .sum();
        if lingering > 0 {
            why.push_str(&format!(
                "\nthe runtime has not yet freed {} of removed containers",
                bytes(lingering)
            ));
        }
    }
    if let Some(slow) = model
        .pods
        .iter()
        .find(|other| other.id != pod.id && other.stop.is_some())
    {
        let held = &slow.held;
        let holds = holdings(held);
        why += &format!("\n{} is terminating, and still holds {holds}", slow.name);
    }
    if victim.is_tied
        && let Some(equal) = order.iter().filter(|ranked| !ranked.is_exempt).nth(1)
    {
        why += &format!("\na tie: a real kubelet could as well take {}", name(equal));
    }
    if let Some(other) = action.tied_with {
        let kind = other.kind();
        why += &format!(
            "\na tie: a real kubelet could as well act on {kind} {}",
            other.signal()
        );
    }
    why
}

pub(super) fn breach(pod: &Pod, breach: &Breach, now: i64) -> String {
    let measured_at = pod.seen.map(|seen| seen.volume_at).filter(|at| *at < now);
    let age = measured_at.map(|at| format!(", with its volumes as of {} ago", span_of(now - at)));
    let usage = bytes(breach.usage);
    let age = age.unwrap_or_default();
    format!("its own limit, which needs no node pressure: {usage} in use{age}")
}

pub(crate) fn holdings(held: &Holdings) -> String {
    match (
        held.unreclaimable(),
        total(&[held.layer, held.logs, held.volume]),
    ) {
        (0, 0) => "no memory and no disk".to_owned(),
        (memory, 0) => format!("{} of memory", bytes(memory)),
        (0, disk) => format!("{} of disk", bytes(disk)),
        (memory, disk) => format!("{} of memory and {} of disk", bytes(memory), bytes(disk)),
    }
}

pub(super) fn stuck(policy: &Policy, created: Duration) -> String {
    let cause = format!(
        "kubelet {} waits until container GC has removed its dead container",
        policy.version()
    );
    match policy
        .setting(Key::ContainerMinimumAge)
        .duration()
        .filter(|age| !age.is_zero())
    {
        Some(age) => format!(
            "{cause}, which --minimum-container-ttl-duration={} forbids until {}",
            policy.setting(Key::ContainerMinimumAge),
            clock(seconds(created + age))
        ),
        None => cause,
    }
}

pub(super) fn exhausted(model: &Model, disk: usize, resource: Resource) -> String {
    let what = if resource == Resource::Inodes {
        "inodes"
    } else {
        "space"
    };
    format!(
        "{} has no {what} left",
        model.scenario.node.disks[disk].mount.display()
    )
}

pub(crate) fn disk_full(model: &Model, disk: usize, resource: Resource) -> Event {
    let node = &model.scenario.node;
    let roles = node.places.roles().filter(|(_, place)| *place == disk);
    let signals: Vec<Signal> = roles
        .map(|(role, _)| {
            if resource == Resource::Inodes {
                role.inodes()
            } else {
                role.bytes()
            }
        })
        .collect();
    let why = match signals.first() {
        None => "it is neither nodefs nor imagefs, so the kubelet does not watch it".to_owned(),
        Some(_)
            if signals
                .iter()
                .any(|&signal| model.assessment.thresholds_on(signal).count() > 0) =>
        {
            "it filled although a threshold guards it".to_owned()
        }
        Some(signal) => format!("{signal} has no threshold, so nothing is evicted"),
    };
    let message = format!(
        "{}, and writes to it fail",
        exhausted(model, disk, resource)
    );
    Event {
        signal: signals.first().copied().map(EventSignal::Node),
        ..Event::new(model.now, EventKind::DiskFull, message).because(why)
    }
}
