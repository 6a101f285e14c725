//! The deaths that Pods and Events show.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::{DeathCause, Ending, OomScope};
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::identity::{Culprit, PodId};
use evictcast_formats::kube::pod_list::{ContainerExit, ListedContainer, ListedPod};
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom::{KILLED, is_system_oom, killed};
use jiff::Timestamp;

use crate::why::case::{Case, Cases};
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::subject::Target;

fn ended(pod: &ListedPod, ending: &Ending, source: EvidenceSource) -> Case {
    Case::new(
        Death::ended(pod, ending),
        source,
        Statement::of_ending(ending),
    )
}

fn exited(pod: &ListedPod, status: &ListedContainer, exit: &ContainerExit) -> Option<Case> {
    let statement = Statement::ContainerExited {
        container: status.name.clone(),
        code: exit.code,
        reason: exit.reason.clone(),
    };
    if exit.is_oom_kill() {
        let death = killed(pod, Some(&status.name), OomScope::Unknown, exit.finished);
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
        container: Some(status.name.clone()),
        ..Death::of(pod, DeathCause::Other, exit.finished)
    };
    let mut case = Case::new(death, EvidenceSource::Pod, statement);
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
        found.extend(
            status
                .exits
                .iter()
                .filter_map(|exit| exited(pod, status, exit)),
        );
    }

    if found.is_empty() && pod.phase == "Succeeded" {
        cases.note_owner(pod);
    }
    if found.is_empty() && pod.phase == "Failed" {
        let death = Death::of(pod, DeathCause::Other, None);
        found.push(Case::new(
            death,
            EvidenceSource::Pod,
            Statement::FailedWithoutReason,
        ));
    }
    for case in found {
        cases.add(Case {
            object: Some(pod.clone().into()),
            ..case
        });
    }
}

/// What the Events say besides the deaths themselves.
#[derive(Default)]
pub(crate) struct EventNotes {
    pub oldest: Option<Timestamp>,
    /// By node, the kills for the node's own memory.
    system_ooms: BTreeMap<String, Vec<SystemOom>>,
    /// By pod, the kubelet's words as it killed a container for a probe.
    probes: BTreeMap<PodId, String>,
    /// For a pod that is asked about by name: its node, and the Event on its containers being
    /// stopped.
    node: Option<String>,
    stopped: Option<Case>,
}

struct SystemOom {
    time: Timestamp,
    message: String,
}

impl EventNotes {
    pub(crate) fn add(&mut self, cases: &mut Cases, event: &EventObject) {
        let about = &event.involved_object;
        self.oldest = self.oldest.into_iter().chain(event.time()).min();
        // The kubelet's messages are shorter than this.
        let message = || format!("{:.300}", event.message);

        if about.kind == "Node"
            && event.reason == "SystemOOM"
            && let Some(time) = event.time()
        {
            self.system_ooms
                .entry(about.name.clone())
                .or_default()
                .push(SystemOom {
                    time,
                    message: message(),
                });
        }
        if about.kind != "Pod" {
            return;
        }
        let pod = ListedPod {
            namespace: about.namespace.clone(),
            name: about.name.clone(),
            uid: about.uid.clone(),
            node: event.node(),
            ..ListedPod::default()
        };
        let is_covered = cases.subject.covers_pod(&pod);
        let is_named = is_covered && matches!(cases.subject.target, Target::Pod(_));
        if is_named && self.node.is_none() {
            self.node.clone_from(&pod.node);
        }

        if let Some(ending) = Ending::of_event(event) {
            let mut case = ended(&pod, &ending, EvidenceSource::Event);
            if ending.cause == DeathCause::Preempted
                && let Some(preemptor) = &event.related
                && preemptor.kind == "Pod"
            {
                case.named_culprit = Some(Culprit::Pod(PodId::new(
                    &preemptor.namespace,
                    &preemptor.name,
                )));
            }
            cases.add(case);
        } else if event.reason == "Killing" && is_covered {
            if event.message.contains("probe") {
                self.probes.insert(pod.id(), message());
            } else if is_named && event.message.starts_with("Stopping container") {
                let ending = Ending::from_words(&event.reason, &event.message, event.time());
                self.stopped = Some(ended(&pod, &ending, EvidenceSource::Event));
            }
        }
    }

    /// Call this once every source has given its deaths.
    pub(crate) fn apply(mut self, cases: &mut Cases) {
        if cases.is_empty()
            && let Some(stopped) = self.stopped.take()
        {
            cases.add(stopped);
        }
        for case in cases.iter_mut() {
            if case.death.node.is_none() {
                case.death.node.clone_from(&self.node);
            }
            if case.death.cause == DeathCause::Other
                && let Some(message) = self.probes.get(&case.death.pod)
            {
                case.note(EvidenceSource::Event, Statement::Message(message.clone()));
            } else if let Some(kill) = self.system_oom_behind(case) {
                case.death.set_oom_scope(OomScope::Node);
                case.note(
                    EvidenceSource::Event,
                    Statement::SystemOom(kill.message.clone()),
                );
            }
        }
    }

    fn system_oom_behind(&self, case: &Case) -> Option<&SystemOom> {
        let kills = self.system_ooms.get(case.death.node.as_ref()?)?;
        kills
            .iter()
            .find(|kill| is_system_oom(&case.death, case.exit_code, kill.time))
    }
}
