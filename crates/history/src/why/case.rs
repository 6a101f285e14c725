//! One death, with everything that the sources have said of it.

use std::collections::BTreeSet;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::evictor::Evictor;
use evictcast_formats::kube::identity::{Culprit, PodId};
use evictcast_formats::kube::node::Room;
use evictcast_formats::kube::pod_list::{ContainerExit, ListedPod};
use evictcast_formats::kube::relief::MoveRole;
use evictcast_formats::storage::death::{Curve, Death};
use evictcast_net::prometheus::error::QueryError;
use evictcast_node::advice::{Protection, Remedy};
use evictcast_node::deaths::culprit::culprit;
use evictcast_node::deaths::signal::Attribution;
use evictcast_node::deaths::victim::{EvictionOrder, VictimUse};
use evictcast_signals::Resource;
use jiff::SignedDuration;

use super::budgets::BrokenBudget;
use super::changes::Stop;
use super::evidence::{Evidence, EvidenceSource, SettingsOrigin, Statement, ThresholdSearch};
use super::probes::ProbeKill;
use super::rough_time::{Clock, Moment, RoughTime};

/// Two sources may date one death this far apart. A pod's grace period lies between its Event and
/// its status.
const SAME_POD: SignedDuration = SignedDuration::from_mins(10);
/// A container may die again within minutes, so only the lag of a scrape or two is allowed for.
const SAME_CONTAINER: SignedDuration = SignedDuration::from_secs(90);

#[derive(Clone, Debug)]
pub struct Case {
    pub death: Death,
    /// The label `cluster` of its series, if Prometheus had one.
    pub cluster: Option<String>,
    /// It counts only if the death has no time.
    pub rough_time: Option<RoughTime>,
    pub sources: BTreeSet<EvidenceSource>,
    pub evidence: Vec<Evidence>,
    pub gaps: Vec<CaseGap>,
    /// The pod's object, if a source had it.
    pub object: Option<Box<ListedPod>>,
    /// A culprit that a source names itself.
    pub named_culprit: Option<Culprit>,
    /// The program that asked for its eviction.
    pub evictor: Option<Evictor>,
    /// Set if `relieve` or the controller moved the pod.
    pub moved_by_us: Option<OurMove>,
    /// How our agent or the kubelet's log ranked the pod, when it was last first in line.
    pub first_in_line: Option<FirstInLine>,
    /// The sources that were asked, so that the answer does not ask for them again.
    pub asked: AskedSources,
    /// Where the figures from before the death came from.
    pub figures_source: Option<EvidenceSource>,

    /// Whether it only may have been a death. It is dropped unless the kubelet's counts bear it
    /// out.
    pub is_unconfirmed: bool,
    /// How its container exited, if nothing else ended it.
    pub exit_code: Option<i64>,
    pub exit: Option<Box<ContainerExit>>,
    pub probe_kill: Option<Box<ProbeKill>>,

    /// What its node has for pods.
    pub room: Room,
    pub protection: Protection,
    pub broken_budget: Option<Box<BrokenBudget>>,
    /// The long curve of the pod that leaks, if one does.
    pub leak_curve: Option<Box<(PodId, Curve)>>,
    /// What is to be changed in a workload or a node. It is the same for all the deaths that it
    /// answers.
    pub remedy: Option<Box<Remedy>>,
    /// Set if that change has been made.
    pub stop: Option<Box<Stop>>,
}

#[derive(Clone, Debug)]
pub struct OurMove {
    pub role: MoveRole,
    /// The words of our Event. The controller's metric, which outlasts that, has none.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct FirstInLine {
    /// How many were in line.
    pub pods: Option<usize>,
    /// Whether the kubelet gave no figures for the pod then.
    pub lacked_figures: bool,
    pub next: Option<PodId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AskedSources {
    pub prometheus: bool,
    pub recording: bool,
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
    #[error("The other pods of its node could not be read: {0}.")]
    NeighboursUnread(Unknown),
    #[error("Prometheus's figures of its node are left out, since {0}.")]
    FiguresUnread(QueryError),
    #[error("When it died. Prometheus was not scraping kube-state-metrics just before it showed.")]
    Undated,
    #[error(
        "Exactly when it died. The time is that of our agent's Event, which can be minutes late."
    )]
    DatedByEvent,
    #[error(
        "Whether a failed probe led to this exit. The kubelet has killed the container for one, \
         and only the Events as JSON or YAML say when."
    )]
    MayBeProbeKill,
    #[error("Its owner. Only its name shows that it belongs to what was asked about.")]
    OwnerGuessed,
    #[error("The owner of {0}. The advice goes by its name.")]
    AddresseeGuessed(PodId),
}

impl Case {
    pub fn new(death: Death, source: EvidenceSource, statement: Statement) -> Self {
        Self {
            figures_source: death.before.as_ref().map(|_| source),
            death,
            cluster: None,
            rough_time: None,
            sources: [source].into(),
            evidence: vec![Evidence { source, statement }],
            gaps: Vec::new(),
            object: None,
            named_culprit: None,
            evictor: None,
            moved_by_us: None,
            first_in_line: None,
            asked: AskedSources::default(),
            is_unconfirmed: false,
            exit_code: None,
            exit: None,
            probe_kill: None,
            room: Room::default(),
            protection: Protection::default(),
            broken_budget: None,
            leak_curve: None,
            remedy: None,
            stop: None,
        }
    }

    pub(crate) fn note_our_move(&mut self, role: MoveRole, reason: Option<String>) {
        if role == MoveRole::Culprit {
            self.named_culprit = Some(Culprit::Pod(self.death.pod.clone()));
        }
        self.evictor = Some(Evictor::Evictcast);
        self.moved_by_us = Some(OurMove { role, reason });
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

    /// Whether a pod or a container that ran was lost because some resource had run out.
    pub(super) fn is_loss(&self) -> bool {
        self.death.cause.is_loss_to_resources()
    }

    /// For an eviction whose resource is not known. Prometheus has the node's condition, which
    /// bytes and inodes share. An excerpt of a log may name nothing at all.
    pub(super) fn was_short_of_some_disk(&self) -> bool {
        self.death.resource.is_none() && !self.sources.contains(&EvidenceSource::Log)
    }

    pub fn culprit(&self) -> Option<Culprit> {
        self.named_culprit.clone().or_else(|| culprit(&self.death))
    }

    pub(crate) fn victim_use(&self, resource: Resource) -> VictimUse {
        VictimUse::of(&self.death, self.object.as_deref(), resource)
    }

    /// The kubelet's order, ranked again from the figures. They may not have the victim first.
    pub(super) fn restated_order(&self, resource: Resource) -> Option<EvictionOrder<'_>> {
        let usage = self.victim_use(resource).usage?;
        EvictionOrder::new(
            self.death.before.as_ref()?,
            resource,
            &self.death.pod,
            usage,
        )
    }

    /// The node's threshold, or the pod's own limit.
    pub(super) fn level(&self) -> Option<i64> {
        self.death.limit.or(self.death.message_figures().level)
    }

    pub(super) fn moment(&self) -> Option<Moment> {
        match self.death.second() {
            Some(second) => Some(Moment {
                clock: Clock::Unix,
                second,
            }),
            None => self.rough_time?.moment(),
        }
    }

    /// `None` unless both are dated by one clock.
    pub(super) fn time_since(&self, other: &Self) -> Option<SignedDuration> {
        if let Some((ours, theirs)) = self.death.time.zip(other.death.time) {
            return Some(ours.duration_since(theirs));
        }
        let ours = self.moment()?;
        let theirs = other.moment().filter(|theirs| theirs.clock == ours.clock)?;
        Some(SignedDuration::from_secs(ours.second - theirs.second))
    }

    /// `None` unless the dead container has restarted.
    pub fn restarts(&self) -> Option<u32> {
        let container = self
            .object
            .as_ref()?
            .container(self.death.container.as_deref()?)?;
        (container.restarts > 0).then_some(container.restarts)
    }

    pub(super) fn is_of_container(&self) -> bool {
        self.death.container.is_some() || self.death.cause.is_oom() || self.exit.is_some()
    }

    /// Whether both may be of one pod, or both of one container. Their pods have one name.
    pub(super) fn may_be_of_same_victim(&self, other: &Self) -> bool {
        let ours = &self.death;
        let theirs = &other.death;
        let differ = |ours: Option<&String>, theirs: Option<&String>| {
            ours.zip(theirs).is_some_and(|(ours, theirs)| {
                !ours.is_empty() && !theirs.is_empty() && ours != theirs
            })
        };
        self.is_of_container() == other.is_of_container()
            && !differ(Some(&ours.uid), Some(&theirs.uid))
            && !differ(self.cluster.as_ref(), other.cluster.as_ref())
            && !differ(ours.node.as_ref(), theirs.node.as_ref())
            && !differ(ours.container.as_ref(), theirs.container.as_ref())
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        if !self.may_be_of_same_victim(other) {
            return false;
        }
        let ours = &self.death;
        let theirs = &other.death;
        let apart = self.time_since(other).map(SignedDuration::abs);
        let is_within = |limit| apart.is_none_or(|apart| apart < limit);
        let is_new_source = self.sources.is_disjoint(&other.sources);
        if self.is_of_container() {
            return apart == Some(SignedDuration::ZERO)
                || (is_new_source && is_within(SAME_CONTAINER));
        }
        // A pod dies only once.
        let has_both_uids = !ours.uid.is_empty() && !theirs.uid.is_empty();
        has_both_uids
            || is_within(if is_new_source {
                SAME_POD
            } else {
                SAME_CONTAINER
            })
    }

    /// Keeps what the better source says, and takes from the other what that lacks.
    pub(super) fn merge(&mut self, mut other: Self) {
        if other.sources.first() < self.sources.first() {
            std::mem::swap(self, &mut other);
        }
        self.fill_from(other);
    }

    pub(super) fn fill_from(&mut self, other: Self) {
        merge_deaths(&mut self.death, other.death);
        fill(&mut self.object, other.object);
        fill(&mut self.named_culprit, other.named_culprit);
        fill(&mut self.moved_by_us, other.moved_by_us);
        fill(&mut self.cluster, other.cluster);
        fill(&mut self.first_in_line, other.first_in_line);
        fill(&mut self.figures_source, other.figures_source);
        fill(&mut self.exit_code, other.exit_code);
        fill(&mut self.exit, other.exit);
        fill(&mut self.evictor, other.evictor);
        fill(&mut self.rough_time, other.rough_time);
        fill(&mut self.room.memory, other.room.memory);
        fill(&mut self.room.storage, other.room.storage);

        self.is_unconfirmed &= other.is_unconfirmed;
        self.sources.extend(other.sources);
        if self.death.time.is_some() {
            self.gaps.retain(|gap| !matches!(gap, CaseGap::Undated));
        }
        for Evidence { source, statement } in other.evidence {
            self.note(source, statement);
        }
    }
}

pub(super) fn fill<T>(ours: &mut Option<T>, theirs: Option<T>) {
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
