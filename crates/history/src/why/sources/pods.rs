//! The deaths that a Pod's status shows.

use evictcast_formats::base::text::non_empty;
use evictcast_formats::kube::cause::{DeathCause, Ending, OomScope};
use evictcast_formats::kube::pod_list::{ContainerExit, ListedContainer, ListedPod};
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom::{KILLED, killed};

use crate::why::case::Case;
use crate::why::cases::Cases;
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::rough_time::RoughTime;

pub(super) fn ended(pod: &ListedPod, ending: &Ending, source: EvidenceSource) -> Case {
    let death = Death::ended(pod, ending);
    Case {
        rough_time: ending.after.map(RoughTime::After),
        ..Case::new(death, source, Statement::of_ending(ending))
    }
}

fn exited(pod: &ListedPod, status: &ListedContainer, exit: &ContainerExit) -> Option<Case> {
    let statement = Statement::ContainerExited {
        container: status.name.clone(),
        code: exit.code,
        reason: exit.reason.clone(),
    };
    if exit.is_oom_kill() {
        let mut death = killed(pod, Some(&status.name), OomScope::Unknown, exit.finished);
        death.container = non_empty(&status.name);
        let mut case = Case::new(death, EvidenceSource::Pod, statement);
        if exit.code != KILLED {
            case.note(EvidenceSource::Pod, Statement::ChildWasKilled);
        }
        return Some(case);
    }

    // A container that is stopped with its pod exits with a code too, and that is no death of its
    // own.
    let was_stopped = pod.ending.is_some() || pod.deadline.is_some();
    let keeps_ending = status.restarts > 1 && !pod.is_finished();
    if was_stopped || (exit.code == 0 && !keeps_ending) {
        return None;
    }
    let death = Death {
        container: non_empty(&status.name),
        ..Death::of(pod, DeathCause::Other, exit.finished)
    };
    let mut case = Case::new(death, EvidenceSource::Pod, statement);
    case.exit = Some(exit.clone().into());
    // The kubelet makes up the code for a container that it has lost.
    if exit.reason != "ContainerStatusUnknown" {
        case.exit_code = Some(exit.code);
    }
    Some(case)
}

pub(crate) fn add_pod(cases: &mut Cases, pod: &ListedPod) {
    let mut found = Vec::new();
    if let Some(ending) = &pod.ending {
        // The control plane marks a pod before it deletes it, and may then think again.
        let is_only_marked = matches!(
            ending.cause,
            DeathCause::Preempted | DeathCause::Drained | DeathCause::Taint
        ) && !pod.is_finished()
            && pod.deadline.is_none();
        if !is_only_marked {
            found.push(ended(pod, ending, EvidenceSource::Pod));
        }
    }
    for status in &pod.containers {
        for exit in &status.exits {
            found.extend(exited(pod, status, exit));
        }
    }

    if found.is_empty() && pod.phase == "Succeeded" {
        cases.note_quiet_end(pod);
    }
    if found.is_empty() && pod.phase == "Failed" {
        let death = Death::of(pod, DeathCause::Other, None);
        let statement = Statement::FailedWithoutReason;
        found.push(Case::new(death, EvidenceSource::Pod, statement));
    }
    for mut case in found {
        case.rough_time = case.rough_time.or(pod.started.map(RoughTime::After));
        case.object = Some(pod.clone().into());
        cases.add(case);
    }
}
