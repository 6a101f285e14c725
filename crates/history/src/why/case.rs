//! One death, with everything that the sources have said of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::base::window::Window;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::identity::{Culprit, Owner, PodId};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::deaths::signal::Attribution;
use evictcast_node::deaths::victim::VictimUse;
use evictcast_signals::Resource;
use jiff::SignedDuration;

use super::evidence::{Evidence, EvidenceSource, SettingsOrigin, Statement, ThresholdSearch};
use super::subject::Subject;

/// Two sources may date one death this far apart. A pod's grace period lies between its Event and
/// its status.
const SAME_POD: SignedDuration = SignedDuration::from_mins(10);
/// A container may die again within minutes, so only the lag of a scrape or two is allowed for.
const SAME_CONTAINER: SignedDuration = SignedDuration::from_secs(90);
/// A report is compared with this many of its pod's latest deaths, so that a crash loop stays
/// cheap.
const MOST_COMPARED: usize = 64;

#[derive(Clone, Debug)]
pub struct Case {
    pub death: Death,
    pub sources: BTreeSet<EvidenceSource>,
    pub evidence: Vec<Evidence>,
    pub gaps: Vec<CaseGap>,
    /// The pod's object, if a source had it.
    pub object: Option<Box<ListedPod>>,
    /// A culprit that a source names itself.
    pub named_culprit: Option<Culprit>,
    /// The pod's place in line, if a source gave that.
    pub place: Option<usize>,
    /// Where the figures from before the death came from.
    pub figures_source: Option<EvidenceSource>,

    /// Whether it only may have been a death. It is dropped unless the kubelet's counts bear it
    /// out.
    pub is_unconfirmed: bool,
    /// How its container exited, if nothing else ended it.
    pub exit_code: Option<i64>,
}

/// What could not be read for one death.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CaseGap {
    #[error("Prometheus was not asked about this one. Name the pod to have it looked into.")]
    NotLookedInto,
    #[error("Prometheus has a node {0} in several clusters. Choose one with --match.")]
    AmbiguousNode(String),
    #[error("The kubelet's settings could not be read: {0}.")]
    SettingsUnread(Unknown),
}

impl Case {
    pub fn new(death: Death, source: EvidenceSource, statement: Statement) -> Self {
        Self {
            figures_source: death.before.as_ref().map(|_| source),
            death,
            sources: [source].into(),
            evidence: vec![Evidence { source, statement }],
            gaps: Vec::new(),
            object: None,
            named_culprit: None,
            place: None,

            is_unconfirmed: false,
            exit_code: None,
        }
    }

    /// A statement that another source has made already is not repeated.
    pub fn note(&mut self, source: EvidenceSource, statement: Statement) {
        if self
            .evidence
            .iter()
            .all(|known| known.statement != statement)
        {
            self.evidence.push(Evidence { source, statement });
        }
    }

    /// Takes the signal and the threshold of an eviction, and notes which settings they rest on.
    pub(crate) fn note_threshold(
        &mut self,
        attribution: Attribution,
        origin: Option<SettingsOrigin>,
    ) {
        attribution.record(&mut self.death);
        let Some(origin) = origin else { return };
        let search = ThresholdSearch {
            resource: attribution.signal.value.resource(),
            message_level: self.death.message_figures().level,
            fitting: attribution.fitting,
            origin,
        };
        self.note(EvidenceSource::Settings, Statement::Thresholds(search));
    }

    pub(crate) fn note_ambiguous_node(&mut self, name: &str) {
        if !self
            .gaps
            .iter()
            .any(|gap| matches!(gap, CaseGap::AmbiguousNode(_)))
        {
            self.gaps.push(CaseGap::AmbiguousNode(name.to_owned()));
        }
    }

    pub fn culprit(&self) -> Option<Culprit> {
        self.named_culprit.clone().or_else(|| culprit(&self.death))
    }

    pub(crate) fn victim_use(&self, resource: Resource) -> VictimUse {
        VictimUse::of(&self.death, self.object.as_deref(), resource)
    }

    /// `None` unless the dead container has restarted.
    pub fn restarts(&self) -> Option<u32> {
        let container = self
            .object
            .as_ref()?
            .container(self.death.container.as_deref()?)?;
        (container.restarts > 0).then_some(container.restarts)
    }

    fn is_of_container(&self) -> bool {
        self.death.container.is_some() || self.death.cause.is_oom()
    }

    /// Both are of pods with one name.
    fn is_same(&self, other: &Self) -> bool {
        let ours = &self.death;
        let theirs = &other.death;
        let has_both_uids = !ours.uid.is_empty() && !theirs.uid.is_empty();
        if (has_both_uids && ours.uid != theirs.uid)
            || self.is_of_container() != other.is_of_container()
        {
            return false;
        }
        let apart = ours
            .time
            .zip(theirs.time)
            .map(|(ours, theirs)| ours.duration_since(theirs).abs());
        let is_within = |limit| apart.is_none_or(|apart| apart < limit);
        let is_new_source = self.sources.is_disjoint(&other.sources);

        if !self.is_of_container() {
            // A pod dies only once.
            return has_both_uids
                || is_within(if is_new_source {
                    SAME_POD
                } else {
                    SAME_CONTAINER
                });
        }
        if ours.container.is_some()
            && theirs.container.is_some()
            && ours.container != theirs.container
        {
            return false;
        }
        apart == Some(SignedDuration::ZERO) || (is_new_source && is_within(SAME_CONTAINER))
    }

    /// Keeps what the better source says, and takes from the other what that lacks.
    fn merge(&mut self, mut other: Self) {
        if other.sources.first() < self.sources.first() {
            std::mem::swap(self, &mut other);
        }
        merge_deaths(&mut self.death, other.death);
        fill(&mut self.object, other.object);
        fill(&mut self.named_culprit, other.named_culprit);
        fill(&mut self.place, other.place);
        fill(&mut self.figures_source, other.figures_source);
        fill(&mut self.exit_code, other.exit_code);

        self.is_unconfirmed &= other.is_unconfirmed;
        self.sources.extend(other.sources);
        for Evidence { source, statement } in other.evidence {
            self.note(source, statement);
        }
    }
}

fn fill<T>(ours: &mut Option<T>, theirs: Option<T>) {
    if ours.is_none() {
        *ours = theirs;
    }
}

fn merge_deaths(ours: &mut Death, theirs: Death) {
    if ours.cause == DeathCause::Other || (ours.cause == DeathCause::Oom && theirs.cause.is_oom()) {
        ours.cause = theirs.cause;
    }
    if ours.uid.is_empty() {
        ours.uid = theirs.uid;
    }
    if ours.message.is_empty() {
        ours.message = theirs.message;
    }
    ours.is_said_evicted |= theirs.is_said_evicted;
    fill(&mut ours.container, theirs.container);
    fill(&mut ours.owner, theirs.owner);
    fill(&mut ours.node, theirs.node);
    fill(&mut ours.time, theirs.time);
    fill(&mut ours.resource, theirs.resource);
    fill(&mut ours.signal, theirs.signal);
    fill(&mut ours.threshold_kind, theirs.threshold_kind);
    fill(&mut ours.oom, theirs.oom);
    fill(&mut ours.limit, theirs.limit);
    fill(&mut ours.usage, theirs.usage);
    fill(&mut ours.before, theirs.before);
}

/// The deaths that were asked about, by pod. Those of other pods are not kept.
pub(super) struct Cases {
    pub subject: Subject,
    pub window: Window,
    by_pod: BTreeMap<PodId, Vec<Case>>,
    /// The owners of replicas that ended with no reason. Only an Event tells of their deaths, and
    /// it names no owner.
    owners: BTreeMap<PodId, Owner>,
}

impl Cases {
    pub(super) fn new(subject: Subject, window: Window) -> Self {
        Self {
            subject,
            window,
            by_pod: BTreeMap::new(),
            owners: BTreeMap::new(),
        }
    }

    pub(crate) fn note_owner(&mut self, pod: &ListedPod) {
        if let Some(owner) = &pod.owner
            && owner.kind != "Job"
            && self.subject.covers_pod(pod)
        {
            self.owners.insert(pod.id(), owner.clone());
        }
    }

    /// A death that is not asked about by what this source knows may still add to one that is.
    pub(super) fn add(&mut self, mut case: Case) {
        fill(
            &mut case.death.owner,
            self.owners.get(&case.death.pod).cloned(),
        );
        if let Some(known) = self.by_pod.get_mut(&case.death.pod)
            && let Some(same) = known
                .iter_mut()
                .rev()
                .take(MOST_COMPARED)
                .find(|known| known.is_same(&case))
        {
            same.merge(case);
        } else if self.subject.covers(&case.death)
            && case.death.time.is_none_or(|time| self.window.holds(time))
        {
            self.by_pod
                .entry(case.death.pod.clone())
                .or_default()
                .push(case);
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Case> {
        self.by_pod.values().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Case> {
        self.by_pod.values_mut().flatten()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_pod.is_empty()
    }

    /// The newest comes first.
    pub(crate) fn into_sorted(self) -> Vec<Case> {
        let mut all: Vec<Case> = self.by_pod.into_values().flatten().collect();
        all.retain(|case| self.subject.covers(&case.death));
        all.sort_by_key(|case| Reverse(case.death.time));
        all
    }
}
