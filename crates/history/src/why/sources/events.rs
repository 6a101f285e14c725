//! The deaths that Events show, and what they add to those of other sources.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::cause::{DeathCause, Ending};
use evictcast_formats::kube::cause_of_death::CauseOfDeath;
use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::{Culprit, PodId};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::oom::KILLED;
use jiff::{SignedDuration, Timestamp};

use super::pods::ended;
use crate::coverage::{Coverage, Gap};
use crate::why::case::{Case, CaseGap};
use crate::why::cases::Cases;
use crate::why::evidence::{EvidenceSource, Statement};
use crate::why::node_kills::NodeKills;
use crate::why::probes::Probes;
use crate::why::rough_time::RoughTime;
use crate::why::signs::Signs;
use crate::why::subject::Target;

/// The agent sends its Event once the kubelet has shown the death, which on a node that thrashes
/// takes minutes. So it is of the pod's last death of that kind before then.
fn add_agents_word(cases: &mut Cases, mut word: Case) {
    const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(10);
    // The time in a pod's status can be that of its last container's end.
    const LEAST_DELAY: SignedDuration = SignedDuration::from_secs(-30);

    let is_meant = |case: &&mut Case| {
        let delay = word.time_since(case);
        case.may_be_of_same_victim(&word)
            && (case.death.cause.is_oom()
                || !word.is_of_container()
                || case.exit_code == Some(KILLED))
            && delay.is_none_or(|delay| (LEAST_DELAY..LONGEST_DELAY).contains(&delay))
    };
    let known = cases.of_pod(&word.death.pod).iter_mut().filter(is_meant);
    if let Some(case) = known.max_by_key(|case| case.moment()) {
        case.fill_from(word);
    } else {
        word.gaps.push(CaseGap::DatedByEvent);
        cases.add(word);
    }
}

fn agents_word(pod: &ListedPod, told: CauseOfDeath, sent: Option<Timestamp>) -> Case {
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
    Case {
        named_culprit: told.culprit,
        ..Case::new(death, EvidenceSource::Event, statement)
    }
}

/// When an Event last happened, in an order that holds among those of one source.
type Recency = (Option<Timestamp>, Option<i64>);

fn recency(event: &EventObject) -> Recency {
    (event.last_time(), event.age.map(|age| -age.last))
}

/// What the Events say besides the deaths themselves.
#[derive(Default)]
pub(crate) struct EventNotes {
    pub oldest: Option<Timestamp>,
    /// Whether any was about a pod of the subject.
    pub has_subject: bool,
    /// The pods of the subject whose Events reach back to their start.
    seen_to_start: BTreeSet<PodId>,
    /// Removals that were announced, each with the reason of its Event.
    announced: Vec<(Case, String, Recency)>,
    /// By pod and by the reason of an announcement, when it was last taken back.
    called_off: BTreeMap<(PodId, &'static str), Recency>,
    /// What our own agents have said of each death, at the time of their Event.
    told: Vec<Case>,
    node_kills: NodeKills,
    probes: Probes,
    pub signs: Signs,
    /// For a pod that is asked about by name: its node, and the Event on its containers being
    /// stopped.
    node: Option<String>,
    stopped: Option<Case>,
}

impl EventNotes {
    /// Returns whether the Event is about a pod of the subject, or about its node.
    pub(crate) fn add(&mut self, cases: &mut Cases, event: &EventObject) -> bool {
        let about = &event.involved_object;
        self.oldest = self.oldest.into_iter().chain(event.time()).min();
        if about.kind != "Pod" {
            self.node_kills.add(event);
            if about.kind == "Node" && cases.subject.covers_node(&about.name) {
                self.signs.add_event(cases, event);
            }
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
        if is_covered && event.reason == "Started" {
            self.seen_to_start.insert(pod.id());
        }

        // An Event that was repeated counts if its first or its last time is in the window.
        let time = match event.time() {
            Some(first) if first < cases.window.since => event.last_time(),
            first => first,
        };
        let with_age = |case: Case| Case {
            rough_time: event.age.map(|age| RoughTime::Age(age.first)),
            ..case
        };
        if let Some(reason) = Ending::called_off_by(event) {
            let last = self.called_off.entry((pod.id(), reason)).or_default();
            *last = recency(event).max(*last);
        } else if let Some(told) = CauseOfDeath::of_event(event) {
            self.told.push(with_age(agents_word(&pod, told, time)));
        } else if let Some(ending) = Ending::of_event(event) {
            let ending = Ending { time, ..ending };
            let case = with_age(case_of(&pod, &ending, event));
            if matches!(ending.cause, DeathCause::Drained | DeathCause::Taint) {
                self.announced.push((case, ending.reason, recency(event)));
            } else {
                cases.add(case);
            }
        } else if is_named && event.message.starts_with("Stopping container") {
            let ending = Ending::from_words(&event.reason, &event.message, event.time());
            self.stopped = Some(with_age(ended(&pod, &ending, EvidenceSource::Event)));
        } else if is_covered {
            self.probes.add(&pod, event);
            self.signs.add_event(cases, event);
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
        for word in std::mem::take(&mut self.told) {
            add_agents_word(cases, word);
        }
        self.probes.apply(cases);
        if cases.is_empty()
            && let Some(stopped) = self.stopped.take()
        {
            cases.add(stopped);
        }
        for case in cases.iter_mut() {
            if case.death.node.is_none() {
                case.death.node.clone_from(&self.node);
            }
            self.node_kills.explain(case);
        }
        cases.node_kills = self.node_kills.unexplained(cases);

        if cases.is_empty() && cases.node_kills.is_empty() {
            coverage.gaps.extend(self.signs.into_gap());
        }

        // If the Events reach back to a pod's start, they would have its eviction too.
        let mut doubtful = std::mem::take(&mut cases.may_have_been_evicted);
        doubtful.retain(|pod| !self.seen_to_start.contains(pod) && cases.of_pod(pod).is_empty());
        if !doubtful.is_empty() {
            coverage.gaps.push(Gap::MayHaveBeenEvicted(doubtful));
        }
    }
}

fn case_of(pod: &ListedPod, ending: &Ending, event: &EventObject) -> Case {
    let mut case = ended(pod, ending, EvidenceSource::Event);
    case.evictor = Evictor::of_event(event);
    if ending.cause == DeathCause::Preempted
        && let Some(preemptor) = &event.related
        && preemptor.kind == "Pod"
    {
        let preemptor = PodId::new(&preemptor.namespace, &preemptor.name);
        case.named_culprit = Some(Culprit::Pod(preemptor));
    }
    if let Some(role) = MoveRole::of_event(event) {
        case.note_our_move(role, Some(ending.message.clone()));
    }
    case
}
