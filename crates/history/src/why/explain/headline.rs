//! The one sentence that says who died, when and why.

use evictcast_formats::kube::cause::DeathCause;
use evictcast_signals::Resource;

use crate::why::case::Case;

pub(super) fn of(case: &Case) -> String {
    let death = &case.death;
    let pod = &death.pod;
    let who = match &death.container {
        Some(container) if death.survived => format!("A process in container {container} of {pod}"),
        Some(container) => format!("Container {container} of {pod}"),
        None => pod.to_string(),
    };
    let who = match who.strip_prefix("the pod") {
        Some(rest) => format!("The pod{rest}"),
        None => who,
    };
    let when = match (death.time, case.rough_time) {
        (Some(time), _) => time.strftime("at %R UTC on %F").to_string(),
        (None, Some(rough)) => rough.to_string(),
        (None, None) => "at an unknown time".to_owned(),
    };
    let who = match &case.cluster {
        Some(cluster) => format!("{who} in cluster {cluster}"),
        None => who,
    };
    let node = death
        .node
        .as_ref()
        .map_or("its node".to_owned(), |name| format!("node {name}"));
    let short_of = match death.short_resource() {
        Some(Resource::Storage) => "disk space",
        Some(Resource::Pids) => "process IDs",
        Some(resource) => resource.name(),
        None if case.was_short_of_some_disk() => "disk space or inodes",
        None => "some resource",
    };

    match death.cause {
        DeathCause::NodePressure => {
            format!("{who} was evicted {when}, because {node} ran short of {short_of}.")
        }
        DeathCause::StorageLimit => {
            format!("{who} was evicted {when}, because it passed a storage limit of its own.")
        }
        DeathCause::Rejected => {
            format!("{who} never ran. The kubelet of {node} turned it away {when}.")
        }
        DeathCause::OomLimit => {
            format!("{who} was OOM-killed {when}, because it reached its own memory limit.")
        }
        DeathCause::OomNode => {
            format!("{who} was OOM-killed {when}, because {node} ran out of memory for its pods.")
        }
        DeathCause::Oom => format!("{who} was OOM-killed {when}."),
        DeathCause::Preempted => format!(
            "{who} was preempted {when}, to make room on {node} for a pod of higher priority."
        ),
        DeathCause::Drained if case.moved_by_us.is_some() => {
            format!("{who} was moved off {node} {when} by evictcast, to prevent an eviction.")
        }
        DeathCause::Drained if let Some(evictor) = case.evictor => {
            format!("{who} was removed from {node} {when} by {evictor}.")
        }
        DeathCause::Drained => format!(
            "{who} was removed from {node} {when} through the Eviction API, as a drain does."
        ),
        DeathCause::Taint => format!(
            "{who} was deleted {when}, because {node} got a NoExecute taint that it does not \
             tolerate."
        ),
        DeathCause::NodeShutdown => format!("{who} was stopped {when}, because {node} shut down."),
        DeathCause::NodeGone => format!("{who} was given up {when}, because {node} had gone."),
        DeathCause::Other if case.death.is_bare_eviction() => {
            format!("{who} got the status Evicted {when}.")
        }
        DeathCause::Other if let Some(kill) = &case.probe_kill => {
            let probe = if kill.is_startup {
                "startup"
            } else {
                "liveness"
            };
            let was = if kill.is_certain {
                "was"
            } else {
                "was probably"
            };
            format!(
                "{who} {was} killed by the kubelet {when}, because it failed its {probe} probe."
            )
        }
        DeathCause::Other
            if case
                .exit
                .as_ref()
                .is_some_and(|it| it.start_error.is_some()) =>
        {
            format!("{who} never started. It was last tried {when}.")
        }
        DeathCause::Other => match case.exit_code {
            Some(code) => format!("{who} exited with code {code} {when}."),
            None => format!("{who} ended {when}."),
        },
    }
}
