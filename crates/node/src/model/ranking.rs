//! A node's pods in the order in which its kubelet would evict them, and what will harm them first.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::provenance::Sourced;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::page_cause::PageCause;
use evictcast_signals::{
    Assessment, Engine, Layout, Observation, Outcome, Outlook, PodRules, Policy, Reading, Resource,
    Sample, Signal,
};

use super::verdict::{Unchecked, Verdict};
use crate::advice::rank;
use crate::advice::rank::RankAdvice;
use crate::discover::reported;
use crate::model::closest;
use crate::model::closest::{Closest, FULL, is_soon, next_threshold};
use crate::model::snapshot::Snapshot;
use crate::pods::growth::{self, Counting, Fastest};
use crate::pods::limits::{OwnLimit, notable};
use crate::pods::order::{Order, Row, Shortfall, candidates};
use crate::pods::storage_limits::has_unchecked_limit;
use crate::pods::{ActivePod, active, own_limits};

/// What a ranking is made from.
#[derive(Clone, Copy)]
pub struct RankingInput<'a> {
    /// Thresholds that are only assumed choose the signal, and no more.
    pub policy: Sourced<&'a Policy>,
    /// The layout of the disks, if the host has told it. Otherwise the summary's is used.
    pub layout: Option<Layout>,
    pub summary: &'a Summary,
    /// An older summary, against which growth is measured.
    pub earlier: Option<&'a Summary>,
    pub listed: &'a [ListedPod],
    pub active: &'a [ActivePod<'a>],
    /// Where the node's signals are heading, as far as that is known.
    pub outlooks: &'a [Outlook],
    /// The node's agent, which has followed the pods for longer than we have.
    pub agent: Option<&'a AgentStatus>,
}

/// What is nearest to harming a pod.
#[derive(Clone, Copy)]
pub enum Threat<'r> {
    OwnLimit(&'r OwnLimit<'r>),
    /// A signal that has little left and no threshold. Nothing is evicted, and writes or forks
    /// fail.
    Unguarded {
        signal: Signal,
        seen: Observation,
    },
    NodeThreshold,
}

pub struct EvictionRanking<'a> {
    pub summary: &'a Summary,
    pub layout: Layout,
    pub has_thresholds: bool,
    pub order: Order,
    pub pods: &'a [ActivePod<'a>],
    pub rows: Vec<Row>,
    pub fastest: Fastest,
    /// The eviction that is forecast for the signal that the pods are ranked by.
    pub outlook: Option<Outlook>,
    /// The page that the node's agent has up for that signal.
    pub page: Option<Outlook>,
    /// What the agent knows of that signal's fall.
    pub cause: Option<&'a PageCause>,
    pub near_limits: Vec<OwnLimit<'a>>,
    unguarded: Option<Closest>,
    /// The signals that have a threshold, and no figure in the summary.
    pub unread_signals: Vec<Signal>,
    /// How many pods the summary has and the list lacks.
    pub unlisted: usize,
    /// The whole node, if the question is about that and not about one pod or one signal.
    pub node: Option<&'a Snapshot>,
    /// The pod that was asked about.
    pub subject: Option<Row>,
    /// Set if a node threshold is what threatens that pod.
    pub advice: Option<RankAdvice>,
    pub notes: Vec<String>,
}

impl<'a> EvictionRanking<'a> {
    /// With no `signal`, it ranks by the one that the kubelet acts on, or else by the one that
    /// pages, or else by the closest. `refine` may add to what the summaries say of the pods'
    /// own limits.
    pub fn new(
        input: RankingInput<'a>,
        signal: Option<Signal>,
        refine: impl FnOnce(&mut [OwnLimit]),
    ) -> Self {
        let RankingInput {
            policy,
            summary,
            earlier,
            listed,
            active: pods,
            ..
        } = input;
        let has_thresholds = !policy.is_assumed();
        let sample = reported::sample(Ok(summary));
        let mut notes = Vec::new();
        let known_layout = input.layout.or(summary.layout);
        if known_layout.is_none() {
            notes.push("The summary does not say where images are, so one disk is assumed.".into());
        }
        let layout = known_layout.unwrap_or(Layout::Single);

        let mut assessment = Engine::new(policy.value, Some(layout)).pass(Duration::ZERO, &sample);
        assessment.outlooks = input.outlooks.to_vec();
        let acted_on = assessment.action.map(|action| action.threshold);
        let closest = next_threshold(&sample, &assessment).map(|margin| margin.threshold);
        let paging = assessment
            .soonest_page()
            .filter(|page| is_soon(page) && input.agent.is_some());
        let signal = signal
            .or(acted_on.map(|threshold| threshold.signal()))
            .or(paging.map(|page| page.signal))
            .or(closest.map(|threshold| threshold.signal()))
            .unwrap_or(Signal::Memory);
        let mut shortfall = None;
        let mut unguarded = None;
        if has_thresholds {
            shortfall = Shortfall::of(signal, &sample, &assessment);
            unguarded = closest::unguarded(&sample, &assessment, Some(layout));
        }
        if signal.filesystem().is_some()
            && shortfall.is_some_and(|shortfall| shortfall.margin.is_crossed())
        {
            let note = "Removing unused images and dead containers may free some first, which is \
                        not counted.";
            notes.push(note.to_owned());
        }

        let rules = PodRules::new(policy.value, layout);
        let order = Order {
            rules,
            signal,
            shortfall,
        };
        let mut limits = own_limits(&rules, pods, summary.at);
        add_rates(&mut limits, &rules, input);
        refine(&mut limits);
        let listed_uids: HashSet<_> = listed.iter().map(|pod| &pod.uid).collect();
        let cause = input.agent.and_then(|agent| agent.cause_of(signal));
        let fastest = match cause.and_then(|cause| growth::of_cause(cause, pods)) {
            Some(growth) => Fastest::Recent(Some(growth)),
            None => growth::fastest(
                &rules,
                signal,
                pods,
                summary,
                earlier,
                Counting::BeyondNoise,
            ),
        };
        Self {
            rows: order.rows(&candidates(pods)),
            fastest,
            cause,
            page: assessment
                .paging()
                .find(|page| page.signal == signal && input.agent.is_some())
                .copied(),
            outlook: assessment.outlook(signal).copied().filter(|outlook| {
                outlook.outcome == Outcome::Eviction && outlook.forecast.is_some()
            }),
            near_limits: notable(limits),
            unguarded,
            unread_signals: unread_signals(&sample, &assessment),
            unlisted: summary
                .pods
                .keys()
                .filter(|uid| !listed_uids.contains(uid))
                .count(),
            node: None,
            subject: None,
            advice: None,
            summary,
            layout,
            has_thresholds,
            order,
            pods,
            notes,
        }
    }

    /// Makes the pod at this index of `pods` the subject, and works out what would help it.
    pub fn ask_about(&mut self, index: usize) {
        self.subject = self
            .rows
            .iter()
            .find(|row| row.ranked.index == index)
            .copied();
        if matches!(self.threat_of_eviction(), Threat::NodeThreshold)
            && self.pods[index].usage.is_some()
        {
            let seen = self.summary.sample.observation(self.order.signal);
            let capacity = seen.map_or(i64::MAX, |seen| seen.capacity);
            self.advice = rank::advise(&self.order, &candidates(self.pods), index, Some(capacity));
        }
    }

    /// What comes first for the subject, or with none, for any pod. That is whatever has the least
    /// room left. A limit that is passed comes before all else, as it does in the kubelet's pass.
    pub fn threat(&self) -> Threat<'_> {
        // Whoever has been paged for the node's signal is asking about that.
        if self.page_in_question().is_some_and(is_soon) {
            return Threat::NodeThreshold;
        }
        self.nearest_threat(self.unguarded)
    }

    /// Like [`Self::threat`], but it leaves out a signal that no threshold guards, since that
    /// evicts nothing.
    pub fn threat_of_eviction(&self) -> Threat<'_> {
        self.nearest_threat(None)
    }

    fn nearest_threat(&self, unguarded: Option<Closest>) -> Threat<'_> {
        let mut threats = Vec::new();
        let limit = match &self.subject {
            Some(row) => self.near_limit(row),
            None => self.near_limits.first().filter(|near| near.is_threat()),
        };
        if let Some(limit) = limit {
            threats.push((limit.room(), Threat::OwnLimit(limit)));
        }
        if let Some(Closest::Unguarded { signal, seen }) = unguarded {
            threats.push((seen.share_free(), Threat::Unguarded { signal, seen }));
        }
        if self.subject.is_none_or(|row| row.must_go)
            && let Some(shortfall) = self.order.shortfall
            && let Some(room) = shortfall.margin.share_left()
        {
            // A forecast that is near comes before whatever is level, unless that has run out.
            let room = if self.outlook.as_ref().is_some_and(is_soon) {
                room.min(FULL)
            } else {
                room
            };
            threats.push((room, Threat::NodeThreshold));
        }
        let nearest = threats.into_iter().min_by(|(a, _), (b, _)| a.total_cmp(b));
        nearest.map_or(Threat::NodeThreshold, |(_, threat)| threat)
    }

    /// The page that is up for the signal, unless the question is about one pod.
    pub fn page_in_question(&self) -> Option<&Outlook> {
        match self.subject {
            Some(_) => None,
            None => self.page.as_ref(),
        }
    }

    /// For a whole node this is the verdict of `status`, unless its pods show something worse.
    pub fn verdict(&self) -> Verdict {
        let of_pods = self.verdict_of_pods();
        match self.node.map(Verdict::of_node) {
            Some(of_node) if of_node.is_about_load() && of_node.rank() < of_pods.rank() => of_node,
            _ => of_pods,
        }
    }

    fn verdict_of_pods(&self) -> Verdict {
        match self.threat() {
            Threat::OwnLimit(near) if near.is_over() => return Verdict::OverLimit,
            Threat::OwnLimit(_) => return Verdict::NearLimit,
            Threat::Unguarded { signal, seen } => {
                return Verdict::of_unguarded(Closest::Unguarded { signal, seen });
            }
            Threat::NodeThreshold => {}
        }
        if !self.has_thresholds {
            return Verdict::Unknown(Unchecked::AllThresholds);
        }
        let verdict = match &self.subject {
            Some(row) if self.order.shortfall.is_some() => Verdict::of_pod(&self.order, row),
            _ => Verdict::of_signal(&self.order, &self.summary.sample),
        };
        if let Some(&page) = self.page_in_question()
            && !matches!(verdict, Verdict::Pressure(_))
        {
            return if is_soon(&page) {
                Verdict::Imminent(page)
            } else {
                Verdict::StillPaging(page)
            };
        }
        // A pod with no figures ranks first only until it has some.
        let is_new = self.subject.is_some_and(|row| row.ranked.usage.is_none());
        if is_new && matches!(verdict, Verdict::Close(_)) {
            Verdict::PartlyChecked
        } else if self.has_gap() {
            verdict.with_gap()
        } else {
            verdict
        }
    }

    pub fn has_gap(&self) -> bool {
        let lacks_figures = match &self.subject {
            Some(row) => self.lacks_figures(row),
            None => self.rows.iter().any(|row| self.lacks_figures(row)),
        };
        lacks_figures || !self.unread_signals.is_empty() || self.unlisted > 0
    }

    /// The pod that the kubelet would evict next. One that is over a limit of its own goes first.
    pub fn next_victim(&self) -> Option<&'a ListedPod> {
        if let Some(over) = self.near_limits.iter().find(|near| near.is_over()) {
            return Some(over.pod);
        }
        self.rows
            .first()
            .filter(|row| row.place.is_some())
            .map(|row| self.pod(row))
    }

    /// Whether the kubelet evicts for the signal that the pods are ranked by, or soon may.
    pub fn is_node_threatened(&self) -> bool {
        let is_near = |shortfall: Shortfall| Closest::Guarded(shortfall.margin).is_low();
        self.order.shortfall.is_some_and(is_near) || self.outlook.as_ref().is_some_and(is_soon)
    }

    /// The pods that would be evicted before the fastest grower, if it goes on growing.
    pub fn ahead_of_grower(&self) -> Vec<&'a ListedPod> {
        let Some(growth) = self.fastest.growth() else {
            return Vec::new();
        };
        let victims = self
            .order
            .victims_of_growth(&candidates(self.pods), growth.index);
        victims
            .into_iter()
            .map(|index| self.pods[index].listed)
            .collect()
    }

    /// Whether something that decides an evictable pod's fate has not been measured.
    pub fn lacks_figures(&self, row: &Row) -> bool {
        row.place.is_some()
            && (self.usage(row).is_none() || has_unchecked_limit(&self.pods[row.ranked.index]))
    }

    /// Whether a pod goes at the next pass or when the threshold is met, if that is known.
    pub fn must_go(&self, row: &Row) -> Option<bool> {
        if self.near_limit(row).is_some_and(OwnLimit::is_over) {
            return Some(true);
        }
        Verdict::of_pod(&self.order, row).must_go()
    }

    /// The most urgent of a pod's own limits, if one threatens it.
    pub fn near_limit(&self, row: &Row) -> Option<&OwnLimit<'a>> {
        self.near_limits
            .iter()
            .find(|near| near.is_threat() && std::ptr::eq(near.pod, self.pod(row)))
    }

    /// What the pod uses, or `None` if the kubelet has no such figure.
    pub fn usage(&self, row: &Row) -> Option<i64> {
        let stats = self.pods[row.ranked.index].stats?;
        row.ranked
            .usage
            .filter(|usage| *usage > 0 || stats.has_figure(self.resource()))
    }

    pub fn resource(&self) -> Resource {
        self.order.signal.resource()
    }

    pub fn pod(&self, row: &Row) -> &'a ListedPod {
        self.pods[row.ranked.index].listed
    }
}

/// Gives each limit the time that is left at its rate since the earlier summary.
fn add_rates(limits: &mut [OwnLimit], rules: &PodRules, input: RankingInput) {
    let Some(earlier) = input.earlier else { return };
    let Some(then) = earlier.at else { return };
    let Some(now) = input.summary.at else { return };
    let before = own_limits(rules, &active(input.listed, earlier), earlier.at);
    let before: HashMap<_, _> = before.iter().map(|limit| (limit.key(), limit)).collect();
    for limit in limits {
        if let Some(earlier) = before.get(&limit.key()) {
            limit.compare(earlier, now.duration_since(then).unsigned_abs());
        }
    }
}

fn unread_signals(sample: &Sample, assessment: &Assessment) -> Vec<Signal> {
    let is_unread = |signal: &Signal| {
        matches!(sample.get(*signal), Reading::Unreadable(_)) && assessment.guards(*signal)
    };
    Signal::ALL.iter().copied().filter(is_unread).collect()
}
