//! A node's pods in the order in which its kubelet would evict them, and what will harm them first.

use std::collections::HashMap;
use std::collections::HashSet;
use std::time::Duration;

use evictcast_signals::Assessment;
use evictcast_signals::Engine;
use evictcast_signals::Filesystem;
use evictcast_signals::Layout;
use evictcast_signals::Observation;
use evictcast_signals::PodRules;
use evictcast_signals::Policy;
use evictcast_signals::Reading;
use evictcast_signals::Resource;
use evictcast_signals::Sample;
use evictcast_signals::Signal;

use super::verdict::LOW_HEADROOM;
use super::verdict::Unchecked;
use super::verdict::Verdict;
use crate::discover::reported;
use crate::pods::ActivePod;
use crate::pods::active;
use crate::pods::advice::Advice;
use crate::pods::advice::{self};
use crate::pods::growth::Counting;
use crate::pods::growth::Fastest;
use crate::pods::growth::{self};
use crate::pods::limits::OwnLimit;
use crate::pods::limits::notable;
use crate::pods::order::Order;
use crate::pods::order::Row;
use crate::pods::order::Shortfall;
use crate::pods::own_limits;
use crate::pods::storage_limits::has_unchecked_limit;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_signals::Margin;

/// The kubelet's settings, as far as they are known.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub policy: &'a Policy,
    /// If false, the policy's thresholds are only defaults. They choose the signal, and no more.
    pub has_thresholds: bool,
    pub layout: Option<Layout>,
}

/// What is nearest to harming a pod.
#[derive(Clone, Copy)]
pub enum Threat<'r> {
    OwnLimit(&'r OwnLimit<'r>),
    /// A disk that is nearly full and has no threshold. Nothing is evicted, and writes fail.
    UnguardedDisk(Signal, Observation),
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
    pub near_limits: Vec<OwnLimit<'a>>,
    unguarded_disk: Option<(Signal, Observation)>,
    /// The signals that have a threshold, and no figure in the summary.
    pub unread_signals: Vec<Signal>,
    /// How many pods the summary has and the list lacks.
    pub unlisted: usize,
    /// The pod that was asked about.
    pub subject: Option<Row>,
    /// Set if a node threshold is what threatens that pod.
    pub advice: Option<Advice>,
    pub notes: Vec<String>,
}

impl<'a> EvictionRanking<'a> {
    /// With no `signal`, it ranks by the one that the kubelet acts on, or else by the closest.
    /// `refine` may add to what the summaries say of the pods' own limits.
    pub fn new(
        Rules { policy, has_thresholds, layout }: Rules,
        (earlier, summary): &'a (Option<Summary>, Summary),
        listed: &'a [ListedPod],
        pods: &'a [ActivePod<'a>],
        signal: Option<Signal>,
        refine: impl FnOnce(&mut [OwnLimit]),
    ) -> Self {
        let (sample, mut notes) = (&reported::sample(Ok(summary)), Vec::new());
        let layout = layout.or(summary.layout).unwrap_or_else(|| {
            notes.push("The summary does not say where images are, so one disk is assumed.".into());
            Layout::Single
        });
        let assessment = Engine::new(policy, Some(layout)).pass(Duration::ZERO, sample);
        let acted_on = assessment.action.map(|action| action.threshold.signal());
        let signal =
            signal.or(acted_on).or(closest_signal(sample, &assessment)).unwrap_or(Signal::Memory);
        let shortfall = Shortfall::of(signal, sample, &assessment).filter(|_| has_thresholds);
        if signal.filesystem().is_some()
            && shortfall.is_some_and(|shortfall| shortfall.margin.is_crossed())
        {
            let note = "Removing unused images and dead containers may free some first, which is not counted.";
            notes.push(note.to_owned());
        }
        let known: HashSet<_> = listed.iter().map(|pod| &pod.uid).collect();
        let rules = PodRules::new(policy, layout);
        let order = Order { rules, signal, shortfall };
        let mut limits = own_limits(&rules, pods, summary.at);
        if let Some((earlier, (then, now))) =
            earlier.as_ref().and_then(|earlier| Some((earlier, earlier.at.zip(summary.at)?)))
        {
            let before = own_limits(&rules, &active(listed, earlier), earlier.at);
            let before: HashMap<_, _> = before.iter().map(|limit| (limit.key(), limit)).collect();
            for limit in &mut limits {
                before.get(&limit.key()).into_iter().for_each(|earlier| {
                    limit.compare(earlier, now.duration_since(then).unsigned_abs())
                });
            }
        }
        refine(&mut limits);
        Self {
            rows: order.rows(pods),
            fastest: growth::fastest(
                &rules,
                signal,
                pods,
                summary,
                earlier.as_ref(),
                Counting::BeyondNoise,
            ),
            near_limits: notable(limits),
            unguarded_disk: unguarded_disk(sample, &assessment, layout).filter(|_| has_thresholds),
            unread_signals: unread_signals(sample, &assessment),
            unlisted: summary.pods.keys().filter(|uid| !known.contains(uid)).count(),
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
        self.subject = self.rows.iter().find(|row| row.ranked.index == index).copied();
        if matches!(self.threat(), Threat::NodeThreshold) && self.pods[index].usage.is_some() {
            let seen = self.summary.sample.observation(self.order.signal);
            self.advice = advice::advise(
                &self.order,
                self.pods,
                index,
                seen.map_or(i64::MAX, |seen| seen.capacity),
            );
        }
    }

    /// What comes first for the subject, or with none, for any pod. That is whatever has the least
    /// room left. A limit that is passed comes before all else, as it does in the kubelet's pass.
    pub fn threat(&self) -> Threat<'_> {
        let limit =
            self.subject.map_or(self.near_limits.first().filter(|near| near.is_threat()), |row| {
                self.near_limit(&row)
            });
        let limit = limit.map(|near| (near.room(), Threat::OwnLimit(near)));
        let disk = self
            .unguarded_disk
            .map(|(signal, seen)| (seen.share_free(), Threat::UnguardedDisk(signal, seen)));
        let shortfall = self.order.shortfall.filter(|_| self.subject.is_none_or(|row| row.must_go));
        let threshold = shortfall
            .and_then(|shortfall| Some((shortfall.margin.share_left()?, Threat::NodeThreshold)));
        let nearest =
            [limit, disk, threshold].into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map_or(Threat::NodeThreshold, |(_, threat)| threat)
    }

    pub fn verdict(&self) -> Verdict {
        let is_unchecked = !self.unread_signals.is_empty()
            || self.unlisted > 0
            || match self.subject {
                Some(row) => self.lacks_figures(&row),
                None => self.rows.iter().any(|row| self.lacks_figures(row)),
            };
        // A pod with no figures ranks first only until it has some.
        let is_new = self.subject.is_some_and(|row| row.ranked.usage.is_none());
        let verdict = match (self.threat(), self.subject) {
            (Threat::OwnLimit(near), _) => {
                return if near.is_over() { Verdict::OverLimit } else { Verdict::NearLimit };
            }
            (Threat::UnguardedDisk(..), _) => return Verdict::Unguarded,
            _ if !self.has_thresholds => return Verdict::Unknown(Unchecked::AllThresholds),
            (Threat::NodeThreshold, Some(row)) if self.order.shortfall.is_some() => {
                Verdict::of_pod(&self.order, &row)
            }
            (Threat::NodeThreshold, _) => Verdict::of_signal(&self.order, &self.summary.sample),
        };
        if (is_unchecked && matches!(verdict, Verdict::Fine(_)))
            || (is_new && matches!(verdict, Verdict::Close(_)))
        {
            Verdict::PartlyChecked
        } else {
            verdict
        }
    }

    /// The pod that the kubelet would evict next. One that is over a limit of its own goes first.
    pub fn next_victim(&self) -> Option<&'a ListedPod> {
        let over = self.near_limits.iter().find(|near| near.is_over()).map(|near| near.pod);
        over.or_else(|| Some(self.pod(self.rows.first().filter(|row| row.place.is_some())?)))
    }

    /// Whether something that decides an evictable pod's fate has not been measured.
    pub fn lacks_figures(&self, row: &Row) -> bool {
        row.place.is_some()
            && (self.usage(row).is_none() || has_unchecked_limit(&self.pods[row.ranked.index]))
    }

    /// Whether a pod goes at the next pass or when the threshold is met, if that is known.
    pub fn must_go(&self, row: &Row) -> Option<bool> {
        self.near_limit(row).is_some_and(OwnLimit::is_over).then_some(true).or(Verdict::of_pod(
            &self.order,
            row,
        )
        .must_go())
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
        row.ranked.usage.filter(|usage| *usage > 0 || stats.has_figure(self.resource()))
    }

    pub fn resource(&self) -> Resource {
        self.order.signal.resource()
    }

    pub fn pod(&self, row: &Row) -> &'a ListedPod {
        self.pods[row.ranked.index].listed
    }
}

fn unread_signals(sample: &Sample, assessment: &Assessment) -> Vec<Signal> {
    let is_unread = |signal: &Signal| {
        matches!(sample.get(*signal), Reading::Unreadable(_)) && assessment.guards(*signal)
    };
    Signal::ALL.iter().copied().filter(is_unread).collect()
}

/// The signal that has the least headroom, as a share of its range.
pub fn closest_signal(sample: &Sample, assessment: &Assessment) -> Option<Signal> {
    let margins =
        assessment.thresholds.iter().filter_map(|state| Margin::of(sample, state.threshold));
    let shares =
        margins.filter_map(|margin| Some((margin.threshold.signal(), margin.share_left()?)));
    shares.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(signal, _)| signal)
}

/// The fullest disk that has little left, and that no threshold guards under any of its roles.
pub fn unguarded_disk(
    sample: &Sample,
    assessment: &Assessment,
    layout: Layout,
) -> Option<(Signal, Observation)> {
    let disk = |role| match (layout, role) {
        (Layout::Dedicated, Filesystem::Imagefs | Filesystem::Containerfs)
        | (Layout::Split, Filesystem::Imagefs) => Filesystem::Imagefs,
        _ => Filesystem::Nodefs,
    };
    let is_same_disk = |a: Signal, b: Signal| {
        a.resource() == b.resource()
            && a.filesystem().zip(b.filesystem()).is_some_and(|(a, b)| disk(a) == disk(b))
    };
    let is_guarded = |signal| {
        assessment.thresholds.iter().any(|state| is_same_disk(signal, state.threshold.signal()))
    };
    let disks = sample.observations().filter(|(signal, seen)| {
        signal.filesystem().is_some() && seen.capacity > 0 && !is_guarded(*signal)
    });
    disks
        .filter(|(_, seen)| seen.share_free() < LOW_HEADROOM)
        .min_by(|a, b| a.1.share_free().total_cmp(&b.1.share_free()))
}
