//! One death, with everything that the sources have said of it.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::Serialize;

use super::subject::Subject;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_node::pods::blame::culprit_name;

/// Two sources may date one death this far apart. A pod's grace period lies between its Event and its status.
const SAME_POD: SignedDuration = SignedDuration::from_mins(10);
const SAME_CONTAINER: SignedDuration = SignedDuration::from_secs(90);

/// Those that know most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Recording,
    Event,
    Pod,
    AgentMetrics,
    Prometheus,
    Settings,
}

impl Source {
    pub fn title(self) -> &'static str {
        [
            "the agent's recording",
            "an Event",
            "the pod's status",
            "the agent's metrics",
            "Prometheus",
            "the kubelet's settings",
        ][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub source: Source,
    pub statement: String,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub death: Death,
    pub sources: BTreeSet<Source>,
    pub evidence: Vec<Evidence>,
    /// What could not be read for it, and why.
    pub gaps: Vec<String>,
    pub pod: Option<Box<ListedPod>>,
    /// A culprit that a source names itself, as NAMESPACE/POD or `outside-pods`.
    pub named_culprit: Option<String>,
    /// The pod's place in line, if a source gave that.
    pub place: Option<usize>,
    pub scene_source: Option<Source>,
    /// Whether all that is known is the reason `Evicted`, which three causes share.
    pub is_bare_eviction: bool,
    /// Whether it only may have been a death. It is dropped unless the kubelet's counts bear it out.
    pub is_unconfirmed: bool,
    /// How its container exited, if nothing else ended it.
    pub exit_code: Option<i64>,
}

impl Case {
    pub fn new(death: Death, source: Source, statement: String) -> Self {
        let scene_source = death.scene.as_ref().map(|_| source);
        Self {
            death,
            sources: [source].into(),
            evidence: vec![Evidence { source, statement }],
            gaps: Vec::new(),
            pod: None,
            named_culprit: None,
            place: None,
            scene_source,
            is_bare_eviction: false,
            is_unconfirmed: false,
            exit_code: None,
        }
    }

    pub fn note(&mut self, source: Source, statement: impl Into<String>) {
        let evidence = Evidence { source, statement: statement.into() };
        if !self.evidence.contains(&evidence) {
            self.evidence.push(evidence);
        }
    }

    pub fn culprit(&self) -> Option<String> {
        self.named_culprit.clone().or_else(|| culprit_name(&self.death))
    }

    pub fn restarts(&self) -> Option<u32> {
        Some(self.pod.as_ref()?.container(self.death.container.as_deref()?)?.restarts)
            .filter(|restarts| *restarts > 0)
    }

    fn is_same(&self, other: &Self) -> bool {
        let (a, b) = (&self.death, &other.death);
        let apart = a.time.zip(b.time).map(|(a, b)| a.duration_since(b).abs());
        let is_new_source = self.sources.is_disjoint(&other.sources);
        let is_container = |death: &Death| death.container.is_some() || death.cause.is_oom();
        match (!a.uid.is_empty() && !b.uid.is_empty()).then(|| a.uid == b.uid) {
            Some(false) => false,
            _ if is_container(a) || is_container(b) => {
                let is_one_container = is_container(a)
                    && is_container(b)
                    && a.container.as_ref().zip(b.container.as_ref()).is_none_or(|(a, b)| a == b);
                is_one_container
                    && (apart == Some(SignedDuration::ZERO)
                        || is_new_source && apart.is_none_or(|apart| apart < SAME_CONTAINER))
            }
            Some(true) => true,
            None => apart
                .is_none_or(|apart| apart < if is_new_source { SAME_POD } else { SAME_CONTAINER }),
        }
    }

    /// Keeps what the better source says, and takes from the other what that lacks.
    fn merge(&mut self, mut other: Self) {
        if other.sources.first() < self.sources.first() {
            std::mem::swap(self, &mut other);
        }
        let (ours, theirs) = (&mut self.death, other.death);
        if ours.cause == DeathCause::Other
            || (ours.cause == DeathCause::Oom && theirs.cause.is_oom())
        {
            ours.cause = theirs.cause;
        }
        macro_rules! fill {
            ($to:expr, $from:expr; $($field:ident),+) => { $($to.$field = $to.$field.take().or($from.$field);)+ };
        }
        fill!(ours, theirs; container, owner, node, time, resource, signal, threshold_kind, oom, limit, usage, scene);
        for (text, more) in [(&mut ours.uid, theirs.uid), (&mut ours.message, theirs.message)] {
            if text.is_empty() {
                *text = more;
            }
        }
        self.is_bare_eviction =
            ours.cause == DeathCause::Other && (self.is_bare_eviction || other.is_bare_eviction);
        fill!(self, other; pod, named_culprit, place, scene_source, exit_code);
        self.sources.extend(other.sources);
        self.is_unconfirmed &= other.is_unconfirmed;
        for evidence in other.evidence {
            if self.evidence.iter().all(|known| known.statement != evidence.statement) {
                self.evidence.push(evidence);
            }
        }
    }
}

/// The deaths that were asked about, by pod. Those of other pods are not kept.
pub struct Cases {
    pub subject: Subject,
    pub window: Window,
    by_pod: BTreeMap<(String, String), Vec<Case>>,
    /// The owners of replicas that ended with no reason. Only an Event tells of their deaths, and it names no owner.
    owners: BTreeMap<(String, String), (String, String)>,
}

impl Cases {
    pub fn new(subject: Subject, window: Window) -> Self {
        Self { subject, window, by_pod: BTreeMap::new(), owners: BTreeMap::new() }
    }

    pub fn note_owner(&mut self, pod: &ListedPod) {
        let is_covered = self.subject.covers(&Death::of(pod, DeathCause::Other, None));
        if let Some(owner) = pod.owner.clone().filter(|(kind, _)| is_covered && kind != "Job") {
            self.owners.insert((pod.namespace.clone(), pod.name.clone()), owner);
        }
    }

    /// A death that is not asked about by what this source knows may still add to one that is.
    pub fn add(&mut self, mut case: Case) {
        let name = (case.death.namespace.clone(), case.death.name.clone());
        case.death.owner = case.death.owner.or_else(|| self.owners.get(&name).cloned());
        let same = self
            .by_pod
            .get_mut(&name)
            .and_then(|known| known.iter_mut().rev().take(64).find(|known| known.is_same(&case)));
        match same {
            Some(known) => known.merge(case),
            None if self.subject.covers(&case.death)
                && case.death.time.is_none_or(|time| self.window.holds(time)) =>
            {
                self.by_pod.entry(name).or_default().push(case)
            }
            None => {}
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Case> {
        self.by_pod.values_mut().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.by_pod.is_empty()
    }

    /// The newest comes first.
    pub fn into_sorted(self) -> Vec<Case> {
        let mut all = Vec::from_iter(
            self.by_pod.into_values().flatten().filter(|case| self.subject.covers(&case.death)),
        );
        all.sort_by_key(|case| std::cmp::Reverse(case.death.time));
        all
    }
}
