//! The deaths that Pods and Events show.

use std::collections::BTreeMap;

use evictcast_formats::kube::cause::{DeathCause, Ending, OomScope};
use evictcast_formats::kube::cause_of_death::CauseOfDeath;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::identity::{Culprit, PodId};
use evictcast_formats::kube::pod_list::{ContainerExit, ListedContainer, ListedPod};
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom::{KILLED, is_system_oom, killed};
use jiff::{SignedDuration, Timestamp};

use crate::coverage::Gap;
use crate::why::Coverage;
use crate::why::case::{Case, CaseGap, Cases};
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

/// The agent sends its Event once the kubelet has shown the death, which on a node that thrashes
/// takes minutes. So it is of the pod's last death of that kind before then.
fn add_agents_word(
    cases: &mut Cases,
    pod: &ListedPod,
    told: CauseOfDeath,
    sent: Option<Timestamp>,
) {
    const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(10);
    // The time in a pod's status can be that of its last container's end.
    const LEAST_DELAY: SignedDuration = SignedDuration::from_secs(-30);

    let statement = Statement::AgentExported {
        cause: told.cause,
        culprit: told.culprit.clone(),
    };
    let death = Death {
        signal: told.signal,
        resource: told.resource,
        container: told.container,
        survived: told.survived,
        ..Death::of(pod, told.cause, sent)
    };
    let mut word = Case::new(death, EvidenceSource::Event, statement);
    word.named_culprit = told.culprit;

    let is_meant = |case: &&mut Case| {
        let known = &case.death;
        let delay = sent
            .zip(known.time)
            .map(|(sent, died)| sent.duration_since(died));
        case.may_be_of_same_victim(&word)
            && (known.cause.is_oom() || !word.is_of_container() || case.exit_code == Some(KILLED))
            && delay.is_none_or(|delay| (LEAST_DELAY..LONGEST_DELAY).contains(&delay))
    };
    let known = cases.of_pod(&pod.id()).iter_mut().filter(is_meant);
    if let Some(case) = known.max_by_key(|case| case.death.time) {
        case.fill_from(word);
    } else {
        word.gaps.push(CaseGap::DatedByEvent);
        cases.add(word);
    }
}

/// What the Events say besides the deaths themselves.
#[derive(Default)]
pub(crate) struct EventNotes {
    pub oldest: Option<Timestamp>,
    /// Whether any was about a pod of the subject.
    pub has_subject: bool,
    /// Removals that were announced, each with the reason and the last time of its Event.
    announced: Vec<(Case, String, Option<Timestamp>)>,
    /// By pod and by the reason of an announcement, when it was last taken back.
    called_off: BTreeMap<(PodId, &'static str), Option<Timestamp>>,
    /// What our own agents have said of each death, at the time of their Event.
    told: Vec<(ListedPod, CauseOfDeath, Option<Timestamp>)>,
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
    /// Returns whether the Event is about a pod of the subject.
    pub(crate) fn add(&mut self, cases: &mut Cases, event: &EventObject) -> bool {
        let about = &event.involved_object;
        self.oldest = self.oldest.into_iter().chain(event.time()).min();
        // The kubelet's messages are shorter than this.
        let message = || format!("{:.300}", event.message);

        if about.kind == "Node" && event.reason == "SystemOOM" {
            let kills = self.system_ooms.entry(about.name.clone()).or_default();
            for time in event.time().into_iter().chain(event.last_time()) {
                kills.push(SystemOom {
                    time,
                    message: message(),
                });
            }
        }
        if about.kind != "Pod" {
            return false;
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

        self.has_subject |= is_covered;
        // An Event that was repeated counts if its first or its last time is in the window.
        let time = match event.time() {
            Some(first) if first < cases.window.since => event.last_time(),
            first => first,
        };
        if let Some(reason) = Ending::called_off_by(event) {
            let last = self.called_off.entry((pod.id(), reason)).or_default();
            *last = event.last_time().max(*last);
        } else if let Some(told) = CauseOfDeath::of_event(event) {
            self.told.push((pod, told, time));
        } else if let Some(ending) = Ending::of_event(event) {
            let ending = Ending { time, ..ending };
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
            if let Some(role) = MoveRole::of_event(event) {
                case.note_our_move(role, Some(ending.message.clone()));
            }
            if matches!(ending.cause, DeathCause::Drained | DeathCause::Taint) {
                self.announced
                    .push((case, ending.reason, event.last_time()));
            } else {
                cases.add(case);
            }
        } else if event.reason == "Killing" && is_covered {
            if event.message.contains("probe") {
                self.probes.insert(pod.id(), message());
            } else if is_named && event.message.starts_with("Stopping container") {
                let ending = Ending::from_words(&event.reason, &event.message, event.time());
                self.stopped = Some(ended(&pod, &ending, EvidenceSource::Event));
            }
        }
        is_covered
    }

    /// Call this once every Event has been added, since one may take another back.
    pub(crate) fn add_deaths(&mut self, cases: &mut Cases) {
        for (case, reason, time) in std::mem::take(&mut self.announced) {
            let called_off = self
                .called_off
                .get(&(case.death.pod.clone(), reason.as_str()));
            if called_off.is_none_or(|called_off| *called_off < time) {
                cases.add(case);
            }
        }
    }

    /// Call this once every source has given its deaths.
    pub(crate) fn apply(mut self, cases: &mut Cases, coverage: &mut Coverage) {
        for (pod, told, time) in std::mem::take(&mut self.told) {
            add_agents_word(cases, &pod, told, time);
        }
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
        coverage.gaps.extend(self.unexplained_system_oom(cases));
    }

    /// For a node that is asked about, a kill for its memory that no death accounts for.
    fn unexplained_system_oom(&self, cases: &Cases) -> Option<Gap> {
        let Target::Node(node) = &cases.subject.target else {
            return None;
        };
        let is_unexplained = |kill: &&SystemOom| {
            cases.window.holds(kill.time)
                && !cases
                    .iter()
                    .any(|case| is_system_oom(&case.death, case.exit_code, kill.time))
        };
        let kill = self.system_ooms.get(node)?.iter().find(is_unexplained)?;
        Some(Gap::UnexplainedSystemOom {
            time: kill.time,
            message: kill.message.clone(),
        })
    }

    fn system_oom_behind(&self, case: &Case) -> Option<&SystemOom> {
        let kills = self.system_ooms.get(case.death.node.as_ref()?)?;
        kills
            .iter()
            .find(|kill| is_system_oom(&case.death, case.exit_code, kill.time))
    }
}
