//! Puts one death into words: what happened, whose fault it was, and what to change.

mod culprit;
mod eviction;
mod headline;

use evictcast_formats::base::text::{amount, bytes, count, sentence, span_of};
use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::Culprit;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::kube::shortage::Shortage;
use evictcast_formats::storage::death::Death;
use evictcast_node::advice::{Remedy, StorageSetting, after_death};
use evictcast_node::deaths::oom::KILLED;
use evictcast_node::deaths::victim::VictimUse;
use evictcast_signals::Resource;

use super::case::{Case, OurMove};
use super::evidence::{Evidence, EvidenceSource, Statement};
use super::probes::ProbeKill;
use crate::why::case::AskedSources;

const NOT_THE_NODE: &str = "The node was not at fault.";

/// The exit code of a process that got SIGTERM.
pub(super) const TERMINATED: i64 = 143;
/// What containerd reports for a container that it has lost, and a common code of programs too.
const LOST: i64 = 255;

#[derive(Default)]
pub(super) struct Explanation {
    pub headline: String,
    pub cause: Vec<String>,
    pub why_this_pod: Vec<String>,
    pub advice: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// What cannot be known, each with the source that would have told.
    pub unknown: Vec<String>,
}

pub(super) fn explain(case: &Case) -> Explanation {
    let death = &case.death;
    let mut explanation = Explanation {
        headline: headline::of(case),
        evidence: case.evidence.clone(),
        ..Explanation::default()
    };
    let our_move = case.moved_by_us.as_ref();
    let our_move = our_move.filter(|_| death.cause == DeathCause::Drained);
    match death.cause {
        _ if let Some(moved) = our_move => explanation.our_move(moved),
        DeathCause::NodePressure => eviction::explain(&mut explanation, case),
        DeathCause::StorageLimit => explanation.storage_limit(death),
        DeathCause::OomLimit => explanation.own_memory_limit(death),
        DeathCause::OomNode => explanation.nodes_memory(case),
        DeathCause::Oom => explanation.unplaced_oom_kill(case),
        DeathCause::Rejected => explanation.rejection(death),
        DeathCause::Preempted => {
            let preemptor = case
                .named_culprit
                .as_ref()
                .map_or("A pod of higher priority".to_owned(), Culprit::to_string);
            explanation.say(format!(
                "{preemptor} needed its place. This was no eviction by the kubelet for pressure."
            ));
        }
        DeathCause::Drained if let Some(evictor) = case.evictor => {
            explanation.removal(case, evictor);
        }
        DeathCause::Drained => explanation.say(format!(
            "A drain, an autoscaler or a descheduler asked for it. This was no eviction by the \
             kubelet. {NOT_THE_NODE}"
        )),
        DeathCause::Taint => explanation.say(
            "That is usually a node that was NotReady or unreachable for five minutes. This was \
             no eviction by the kubelet.",
        ),
        DeathCause::NodeShutdown => explanation.say(
            "The machine was powered off or reclaimed, as a spot instance is. This was no \
             eviction for pressure.",
        ),
        DeathCause::NodeGone => explanation
            .say("The Node was deleted or lost while the pod was on it. This was no eviction."),
        DeathCause::Other => explanation.other(case),
    }

    explanation
        .cause
        .extend(case.broken_budget.iter().map(ToString::to_string));
    explanation.add_advice(case, our_move);
    if let Some(restarts) = case.restarts() {
        explanation.say(format!(
            "It has restarted {}. Kubernetes keeps only the last exit.",
            count(restarts as usize, "time")
        ));
    }
    explanation
        .unknown
        .extend(case.gaps.iter().map(ToString::to_string));
    explanation
}

/// Which of the sources that were not asked has the pods' figures of a resource.
fn would_tell(case: &Case, resource: Resource) -> &'static str {
    let AskedSources {
        prometheus,
        recording,
    } = case.asked;
    match (prometheus, recording) {
        (true, true) => "None of the sources has it.",
        (true, false) => "Prometheus did not give it. The agent's --recording would tell.",
        (false, true) => "The agent did not keep it. --prometheus may tell.",
        (false, false) if resource == Resource::Memory => {
            "--prometheus or the agent's --recording would tell."
        }
        (false, false) => "The agent's metrics in --prometheus, or its --recording, would tell.",
    }
}

fn of_limit(death: &Death) -> String {
    death
        .limit
        .map(|limit| format!(" of {}", bytes(limit)))
        .unwrap_or_default()
}

fn used_and_requested(resource: Resource, usage: i64, request: i64) -> String {
    let request = if request == 0 {
        "none".to_owned()
    } else {
        amount(resource, request)
    };
    format!(
        "It used {} and requested {request}.",
        amount(resource, usage)
    )
}

impl Explanation {
    /// The cause, and then why it was this pod.
    pub(super) fn reasons(&self) -> Vec<&str> {
        self.cause
            .iter()
            .chain(&self.why_this_pod)
            .map(String::as_str)
            .collect()
    }

    fn say(&mut self, cause: impl Into<String>) {
        self.cause.push(cause.into());
    }

    fn note_unknown(&mut self, unknown: impl Into<String>) {
        self.unknown.push(unknown.into());
    }

    fn advise(&mut self, remedy: &Remedy) {
        self.advice.push(remedy.to_string());
    }

    fn add_advice(&mut self, case: &Case, our_move: Option<&OurMove>) {
        if let Some(moved) = our_move {
            self.advise(&Remedy::AfterOurMove(moved.role));
        } else if let Some(stop) = &case.stop {
            let name = stop.workload.short_name();
            self.advice
                .push(format!("Nothing. {name} has been changed since: {stop}."));
        } else if let Some(remedy) = &case.remedy {
            self.advise(remedy);
        } else if let Some(evictor) = case.evictor
            && case.death.cause == DeathCause::Drained
        {
            self.advise(&Remedy::RestrainEvictor(evictor));
        } else if let Some(remedy) = after_death::for_cause(&case.death, case.protection) {
            self.advise(&remedy);
        }
    }

    fn removal(&mut self, case: &Case, evictor: Evictor) {
        let mut events = case.evidence.iter();
        let words = events.find(|it| {
            it.source == EvidenceSource::Event && matches!(it.statement, Statement::Message(_))
        });
        self.say(match words {
            Some(event) => sentence(format_args!("{evictor} said {}", event.statement)),
            None => sentence(format_args!("{evictor} asked for it")),
        });
        self.say(format!(
            "This was no eviction by the kubelet. {NOT_THE_NODE}"
        ));
    }

    fn probe_kill(&mut self, kill: &ProbeKill) {
        let probe = if kill.is_startup {
            "startup"
        } else {
            "liveness"
        };
        let before = kill.took.filter(|seconds| *seconds > 0);
        let before = before.map(|seconds| format!(", {} before its exit", span_of(seconds)));
        if kill.is_certain {
            self.say(format!(
                "The kubelet killed it for a failed {probe} probe{}. This was no eviction and no \
                 OOM kill.",
                before.unwrap_or_default()
            ));
        } else {
            self.say(format!(
                "The kubelet has killed it for a failed {probe} probe, and its exit code fits \
                 such a kill. This was no eviction."
            ));
            self.note_unknown(
                "Whether that kill was this exit. The Events as JSON or YAML have its time.",
            );
        }
        match &kill.error {
            Some(error) => self.say(format!("The probe said: {error}")),
            None => {
                self.note_unknown("Why the probe failed. The pod's Unhealthy Event would tell.");
            }
        }
        self.advise(&Remedy::MendProbe {
            is_startup: kill.is_startup,
        });
    }

    fn our_move(&mut self, moved: &OurMove) {
        self.say(match (&moved.reason, moved.role) {
            (Some(reason), _) => reason,
            (None, MoveRole::Culprit) => "Its growth was about to make the node run short.",
            (None, MoveRole::Victim) => {
                "The node was short, and the kubelet would have evicted it."
            }
        });
    }

    fn rejection(&mut self, death: &Death) {
        self.say(match &death.resource {
            Some(conditions @ Shortage::Conditions(_)) => format!(
                "The node had {conditions} already, and admits few pods until that clears. This \
                 was no eviction, although its status says Evicted."
            ),
            Some(resource) => {
                format!("It did not fit the node, for want of {resource}. This was no eviction.")
            }
            None => "The kubelet would not admit it. This was no eviction.".to_owned(),
        });
    }

    fn storage_limit(&mut self, death: &Death) {
        let limit = death.limit.or(death.message_figures().level);
        let size = limit
            .map(|limit| format!(", which is {}", bytes(limit)))
            .unwrap_or_default();
        self.say(format!(
            "It wrote more than {}{size}. {NOT_THE_NODE}",
            StorageSetting::of(death)
        ));
    }

    fn own_memory_limit(&mut self, death: &Death) {
        let whose = if death.oom == Some(OomScope::Pod) {
            "the pod's"
        } else {
            "its"
        };
        self.say(format!(
            "The kernel killed it at {whose} memory limit{}. This was no eviction. {NOT_THE_NODE}",
            of_limit(death)
        ));
        if death.survived {
            self.say("The container lived on, so its status shows nothing.");
        }
    }

    fn nodes_memory(&mut self, case: &Case) {
        culprit::explain(self, case, Resource::Memory);
        self.say(
            "Memory ran out before the kubelet could evict, so the kernel chose. This was no \
             eviction.",
        );
        // Where the pods' figures do not explain the fall, they are older than it.
        if case.culprit().is_none() {
            self.note_unknown(
                "What it used when it was killed. A burst is too fast for the pods' figures to \
                 show. The kernel's log on the node has that use.",
            );
        } else if let VictimUse {
            usage: Some(usage),
            request: Some(request),
            ..
        } = case.victim_use(Resource::Memory)
        {
            self.why_this_pod
                .push(used_and_requested(Resource::Memory, usage, request));
        }
        self.why_this_pod.push(
            "The kernel kills what uses most, and goes easier on a pod the more it requests."
                .to_owned(),
        );
    }

    fn unplaced_oom_kill(&mut self, case: &Case) {
        let death = &case.death;
        self.say(format!(
            "The kernel killed it for lack of memory, at its own limit{} or on the node. This was \
             no eviction.",
            of_limit(death)
        ));
        self.note_unknown(format!(
            "Whether the container hit its own limit, or the node ran out of memory. {}",
            would_tell(case, Resource::Memory)
        ));
    }

    fn other(&mut self, case: &Case) {
        if case.death.is_bare_eviction() {
            self.say(
                "That status is shared by node pressure, the pod's own storage limits, and a \
                 rejection.",
            );
            let other_source = if case.asked.prometheus {
                ". What Prometheus has of the kubelet's counts does not settle it"
            } else {
                ", or kubelet_evictions in Prometheus"
            };
            self.note_unknown(format!(
                "Which of the three it was. The pod's status or its Events would \
                 tell{other_source}."
            ));
            return;
        }
        if let Some(kill) = &case.probe_kill {
            self.probe_kill(kill);
            return;
        }
        if let Some(error) = case
            .exit
            .as_ref()
            .and_then(|exit| exit.start_error.as_ref())
        {
            self.say(format!("The runtime could not start it: {error}"));
            self.advise(&Remedy::MendStart {
                // These are runc's words.
                is_short_of_memory: error.contains("OOM-killed")
                    || error.contains("memory limit too low"),
            });
            return;
        }
        let Some(code) = case.exit_code else {
            self.say("Nothing that was read shows an eviction or an OOM kill.");
            self.note_unknown(
                "Who ended it. A drain and a plain deletion leave no Event of their own. The API \
                 server's audit log would tell.",
            );
            return;
        };
        match code {
            KILLED => {
                self.say("It got SIGKILL, as after a failed liveness probe. This was no eviction.");
                self.say(
                    "On Talos 1.12 or later, that is also how Talos itself ends a pod when \
                          the node's memory stalls.",
                );
                let or_recording = if case.asked.recording {
                    ""
                } else {
                    " or the agent's --recording"
                };
                self.note_unknown(format!(
                    "Whether the OOM killer sent it, which the runtime does not always report. \
                     The pod's Events{or_recording} would tell."
                ));
            }
            TERMINATED => self.say(
                "It got SIGTERM, as after a failed probe or when its node shuts down. This was no \
                 eviction.",
            ),
            LOST => self.say(
                "Either its own process failed, or the runtime lost it, as when the node \
                 restarts. This was no eviction.",
            ),
            _ => self.say(format!(
                "Its own process ended. This was no eviction and no OOM kill. {NOT_THE_NODE}"
            )),
        }
        self.advise(&Remedy::ReadLogs {
            pod: case.death.pod.clone(),
            container: case.death.container.clone(),
            is_previous: case.exit.as_ref().is_none_or(|exit| exit.is_previous),
        });
    }
}
