//! The deaths that Pods and Events show.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::Timestamp;

use super::case::Case;
use super::case::Cases;
use super::case::Source;
use super::subject::Target;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause::Ending;
use evictcast_formats::kube::cause::OomScope;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::pod_list::ContainerExit;
use evictcast_formats::kube::pod_list::ListedContainer;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_node::pods::deaths::killed;

/// The kubelet reports a `SystemOOM` as it reads the kernel's log, so within moments.
const SAME_KILL: SignedDuration = SignedDuration::from_secs(30);

fn quote(ending: &Ending) -> String {
    match ending.message.trim() {
        "" => format!("The reason given is {}.", ending.reason),
        message => format!("\"{message}\""),
    }
}

fn ended(pod: &ListedPod, ending: &Ending, source: Source) -> Case {
    Case {
        is_bare_eviction: ending.cause == DeathCause::Other && ending.reason == "Evicted",
        ..Case::new(Death::ended(pod, ending), source, quote(ending))
    }
}

fn exited(pod: &ListedPod, status: &ListedContainer, exit: &ContainerExit) -> Option<Case> {
    let container = &status.name;
    let statement = format!(
        "Container {container} exited with code {} and the reason {}.",
        exit.code,
        if exit.reason.is_empty() { "Error" } else { &exit.reason }
    );
    if exit.is_oom_kill() {
        let mut case = Case::new(
            killed(pod, Some(container), OomScope::Unknown, exit.finished),
            Source::Pod,
            statement,
        );
        if exit.code != 137 {
            case.note(Source::Pod, "That is not the code of a killed process, so the kernel killed a child, perhaps long before.");
        }
        return Some(case);
    }
    // A container that is stopped with its pod exits with a code too, and that is no death of its own.
    let keeps_ending = status.restarts > 1 && !pod.is_finished();
    let is_own = (exit.code != 0 || keeps_ending) && pod.ending.is_none() && pod.deadline.is_none();
    let death = Death {
        container: Some(container.to_owned()),
        ..Death::of(pod, DeathCause::Other, exit.finished)
    };
    is_own.then(|| Case {
        exit_code: Some(exit.code).filter(|_| exit.reason != "ContainerStatusUnknown"),
        ..Case::new(death, Source::Pod, statement)
    })
}

pub fn add_pod(cases: &mut Cases, pod: &ListedPod) {
    let exits = pod
        .containers
        .iter()
        .flat_map(|status| status.exits.iter().filter_map(|exit| exited(pod, status, exit)));
    // The control plane marks a pod before it deletes it, and may then think again.
    let is_carried_out = |ending: &&Ending| {
        pod.is_finished()
            || pod.deadline.is_some()
            || !matches!(
                ending.cause,
                DeathCause::Preempted | DeathCause::Drained | DeathCause::Taint
            )
    };
    let mut found = Vec::from_iter(
        pod.ending
            .iter()
            .filter(is_carried_out)
            .map(|ending| ended(pod, ending, Source::Pod))
            .chain(exits),
    );
    if found.is_empty() && pod.phase == "Succeeded" {
        cases.note_owner(pod);
    }
    if found.is_empty() && pod.phase == "Failed" {
        found.push(Case::new(
            Death::of(pod, DeathCause::Other, None),
            Source::Pod,
            "The pod is Failed, and no reason is given.".to_owned(),
        ));
    }
    found.into_iter().for_each(|case| cases.add(Case { pod: Some(pod.clone().into()), ..case }));
}

/// What the Events say besides the deaths themselves.
#[derive(Default)]
pub struct EventNotes {
    pub oldest: Option<Timestamp>,
    /// By node, when the kernel killed for the node's own memory, and the kubelet's words.
    system_ooms: BTreeMap<String, Vec<(Timestamp, String)>>,
    /// By pod, the kubelet's words as it killed a container for a probe.
    probes: BTreeMap<String, String>,
    /// For a pod that is asked about by name: its node, and the Event on its containers being stopped.
    node: Option<String>,
    stopped: Option<Case>,
}

impl EventNotes {
    pub fn add(&mut self, cases: &mut Cases, event: &EventObject) {
        let (about, time) = (&event.involved_object, event.time());
        self.oldest = self.oldest.into_iter().chain(time).min();
        if let ("Node", "SystemOOM", Some(time)) =
            (about.kind.as_str(), event.reason.as_str(), time)
        {
            self.system_ooms
                .entry(about.name.clone())
                .or_default()
                .push((time, format!("\"{:.300}\"", event.message)));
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
        let ending = Ending::told(&event.reason, &event.message, time);
        let is_named = matches!(cases.subject.target, Target::Pod(_))
            && cases.subject.covers(&Death::of(&pod, DeathCause::Other, None));
        self.node = self.node.take().or(pod.node.clone().filter(|_| is_named));
        // The taint manager uses one reason for an eviction and for calling it off. Our own Events only comment.
        let is_death = match event.reason.as_str() {
            "TaintManagerEviction" => !event.message.starts_with("Cancelling"),
            reason => reason == "Evicted" || DeathCause::of_reason(reason).is_some(),
        };
        if is_death {
            let preemptor = event
                .related
                .as_ref()
                .filter(|related| related.kind == "Pod" && ending.cause == DeathCause::Preempted);
            cases.add(Case {
                named_culprit: preemptor.map(|pod| format!("{}/{}", pod.namespace, pod.name)),
                ..ended(&pod, &ending, Source::Event)
            });
        } else if event.reason == "Killing" && event.message.contains("probe") {
            let death = Death::of(&pod, DeathCause::Other, None);
            self.probes.extend(
                cases
                    .subject
                    .covers(&death)
                    .then(|| (death.pod(), format!("\"{:.300}\"", event.message))),
            );
        } else if is_named
            && event.reason == "Killing"
            && event.message.starts_with("Stopping container")
        {
            self.stopped = Some(ended(&pod, &ending, Source::Event));
        }
    }

    /// Call this once every source has given its deaths.
    pub fn apply(self, cases: &mut Cases) {
        if let Some(stopped) = self.stopped.filter(|_| cases.is_empty()) {
            cases.add(stopped);
        }
        for case in cases.iter_mut() {
            case.death.node = case.death.node.take().or(self.node.clone());
            if let Some(words) =
                self.probes.get(&case.death.pod()).filter(|_| case.death.cause == DeathCause::Other)
            {
                case.note(Source::Event, words);
                continue;
            }
            let Death { node: Some(node), time: Some(died), .. } = &case.death else { continue };
            let kill = self
                .system_ooms
                .get(node)
                .into_iter()
                .flatten()
                .find(|(time, _)| died.duration_since(*time).abs() < SAME_KILL);
            // A bare SIGKILL has other causes too, so it must come at the same moment.
            let was_killed = |time: Timestamp| match case.death.cause {
                DeathCause::Other => {
                    case.exit_code == Some(137) && died.duration_since(time).abs() < SAME_KILL / 6
                }
                cause => matches!(cause, DeathCause::Oom | DeathCause::OomNode),
            };
            if let Some((_, words)) = kill.filter(|(time, _)| was_killed(*time)) {
                let death = &mut case.death;
                (death.cause, death.oom, death.resource) =
                    (DeathCause::OomNode, Some(OomScope::Node), Some("memory".to_owned()));
                case.note(Source::Event, format!("At that time the node reported {words}"));
            }
        }
    }
}
