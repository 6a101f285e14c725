//! The agent's forecast of each pod's own limits, on the model's figures.

use evictcast_formats::base::text::bytes;
use evictcast_formats::terms::{roughly, time_left};
use evictcast_node::model::event::{Event, EventKind, EventSignal};
use evictcast_node::pods::limit_watch::LimitUse;
use evictcast_node::pods::limits::{LimitKind, OwnLimit};
use evictcast_node::pods::memory_limits::RECENT_KILL;

use super::pod::{Pod, State};
use super::{Model, duration};

impl Model<'_> {
    pub(super) fn watch_limits(&mut self) {
        let now = self.now;
        for pod in self
            .pods
            .iter_mut()
            .filter(|pod| pod.load.has_limit_to_watch && pod.stop.is_none())
        {
            let State::Running { since, .. } = pod.state else {
                continue;
            };
            let workload = pod.workload;
            let main = &workload.pod.containers[workload.main];
            let (kind, part) = if main
                .limits
                .memory
                .is_some_and(|limit| limit.value() == pod.load.memory_limit)
            {
                (LimitKind::ContainerMemory, main.name.as_str())
            } else {
                (LimitKind::PodMemory, "")
            };
            let memory = (pod.load.memory_limit < i64::MAX).then(|| LimitUse {
                kind,
                part,
                instance: since,
                was_lately_killed: pod
                    .last_oom_kill
                    .is_some_and(|at| now - at < RECENT_KILL.as_secs()),
                usage: pod.held.unreclaimable(),
                limit: pod.load.memory_limit,
            });
            let stats = pod.load.has_storage_limit.then(|| pod.stats()).flatten();
            let storage = stats
                .iter()
                .flat_map(|stats| self.rules.storage_limits(&workload.pod, stats));
            let storage = storage.filter_map(|own| {
                Some(LimitUse {
                    kind: LimitKind::labelled(own.label)?,
                    part: own.name,
                    instance: 0,
                    was_lately_killed: false,
                    usage: own.usage,
                    limit: own.limit.value(),
                })
            });
            let mut last_warned = None;
            for measurement in memory.into_iter().chain(storage) {
                let kind = measurement.kind;
                let limit = measurement.limit;
                let event = warning(pod, now, measurement);
                // A lone container's storage limit is also the pod's, and one warning is enough.
                if last_warned.replace((kind.is_memory(), limit)) != Some((kind.is_memory(), limit))
                {
                    self.events.extend(event);
                }
            }
        }
    }

    /// Gives each limit its time left and its warning.
    pub(crate) fn annotate_limits(&self, limits: &mut [OwnLimit]) {
        for limit in limits {
            let pod = self
                .pods
                .iter()
                .find(|pod| pod.id.to_string() == limit.pod.uid);
            if let Some(pod) = pod {
                pod.limits.annotate(duration(self.now), limit);
            }
        }
    }
}

fn warning(pod: &mut Pod, now: i64, measurement: LimitUse) -> Option<Event> {
    let LimitUse {
        kind,
        part,
        usage,
        limit,
        was_lately_killed,
        ..
    } = measurement;
    let outlook = pod.limits.observe(duration(now), measurement)?;
    if usage >= limit {
        return None;
    }
    let name = format!(
        "its {} limit of {} ({})",
        kind.noun(),
        bytes(limit),
        kind.holder(part)
    );
    let (message, why) = match outlook.forecast.zip(outlook.reason) {
        Some((forecast, reason)) => (
            format!("meets {name} in {}", time_left(forecast)),
            format!(
                "it grew by {} in {}, and has {} left",
                bytes(reason.fallen),
                roughly(reason.lasted),
                bytes(reason.headroom)
            ),
        ),
        None if was_lately_killed => (
            format!("may meet {name} again"),
            "its last run ended there".to_owned(),
        ),
        None => return None,
    };
    Some(Event {
        limit: Some(kind.noun()),
        signal: Some(EventSignal::Limit(kind)),
        seconds_left: outlook.forecast.map(|forecast| forecast.expected.as_secs()),
        ..pod
            .event(now, EventKind::LimitWarning, message)
            .because(why)
    })
}
