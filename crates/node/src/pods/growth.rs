//! Which pod is growing fastest. It is often not the one that is evicted.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use evictcast_formats::kube::summary::{PodStats, Summary};
use evictcast_formats::page_cause::PageCause;
use evictcast_signals::{PodRules, Resource, Signal};
use jiff::{SignedDuration, Timestamp};

use super::ActivePod;

/// The kubelet measures volumes only every minute or two, so a shorter step would miss their
/// growth.
const BASELINE_STEP: Duration = Duration::from_secs(150);

/// What an older pod uses says nothing of whether it is growing now.
const YOUNG: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    /// The pod's position among those passed in.
    pub index: usize,
    pub amount: i64,
    pub seconds: f64,
}

impl Growth {
    pub fn per_second(&self) -> f64 {
        self.amount as f64 / self.seconds
    }

    /// Use wobbles by a little all the time. To count, growth must also be a hundredth of what the
    /// pod uses, or fast enough to take all that the node has left within a day.
    fn is_noise(&self, resource: Resource, used: i64, available: i64) -> bool {
        self.amount < noise_floor(resource)
            || (self.amount < used / 100 && self.per_second() * 86_400.0 < available as f64)
    }
}

/// Less growth than this is never worth naming a pod for.
pub fn noise_floor(resource: Resource) -> i64 {
    match resource {
        Resource::Pids => 3,
        Resource::Inodes => 50,
        _ => 4 << 20,
    }
}

/// Which growth counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counting {
    /// For metrics and recordings, which give the rate and leave the judgement to their reader.
    Any,
    BeyondNoise,
}

/// What is known of growth under one signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fastest {
    /// Between two summaries. `None` means that no pod grew.
    Recent(Option<Growth>),
    /// The signal fell by this much between two summaries, and the pods' figures show little of it.
    /// The fall was too fast for the kubelet to measure, or it was outside the pods.
    Unexplained(i64),
    /// One summary tells only a young pod's average since it started.
    SinceStart(Growth),
    Unknown,
}

impl Fastest {
    pub fn growth(self) -> Option<Growth> {
        match self {
            Self::Recent(growth) => growth,
            Self::SinceStart(growth) => Some(growth),
            Self::Unexplained(_) | Self::Unknown => None,
        }
    }
}

/// Whether growth is enough of a node's fall to be named for it, which is a fifth.
fn bears_on_fall(resource: Resource, growth: i64, fall: i64) -> bool {
    // Threads use up PIDs, and the kubelet counts only a pod's processes.
    resource == Resource::Pids || growth.saturating_mul(5) >= fall
}

/// Keeps an earlier summary, or a [`UseMark`] of one, to measure growth against. It is one to two
/// [`BASELINE_STEP`]s old.
pub struct GrowthBaseline<Kept = Summary> {
    older: Option<Kept>,
    newer: Option<(Duration, Kept)>,
}

impl<Kept> Default for GrowthBaseline<Kept> {
    fn default() -> Self {
        Self {
            older: None,
            newer: None,
        }
    }
}

impl<Kept> GrowthBaseline<Kept> {
    /// `summary` is called only if it is time to keep another.
    pub fn update(&mut self, now: Duration, summary: impl FnOnce() -> Option<Kept>) {
        if self
            .newer
            .as_ref()
            .is_none_or(|(then, _)| now.saturating_sub(*then) >= BASELINE_STEP)
            && let Some(summary) = summary()
        {
            self.older = self
                .newer
                .replace((now, summary))
                .map(|(_, summary)| summary);
        }
    }

    pub fn get(&self) -> Option<&Kept> {
        self.older
            .as_ref()
            .or(self.newer.as_ref().map(|(_, summary)| summary))
    }
}

/// What a pod used at some time, against which its growth is measured.
#[derive(Clone, Copy)]
struct Start {
    time: Timestamp,
    used: i64,
}

/// Measures pods' growth under one signal, up to the summary `now`.
struct GrowthSearch<'a> {
    rules: &'a PodRules,
    signal: Signal,
    now: &'a Summary,
    counting: Counting,
}

impl GrowthSearch<'_> {
    /// Memory figures refresh at each pod's own pace, so each has its own time.
    fn time_of(&self, stats: &PodStats, summary: &Summary) -> Option<Timestamp> {
        match self.signal.resource() {
            Resource::Memory => stats.memory_measured().or(summary.at),
            _ => summary.at,
        }
    }

    fn start_in(&self, earlier: &Summary, active: &ActivePod) -> Option<Start> {
        let Some(stats) = earlier.pods.get(&active.listed.uid) else {
            return birth(active).filter(|birth| Some(birth.time) >= earlier.at);
        };
        if !stats.has_figure(self.signal.resource()) {
            return None;
        }
        let pod = &active.listed.pod;
        Some(Start {
            time: self.time_of(stats, earlier)?,
            used: self.rules.charge(self.signal, pod, &stats.usage(pod)),
        })
    }

    fn start_if_young(&self, active: &ActivePod) -> Option<Start> {
        let now = self.now.at?;
        birth(active).filter(|birth| now.duration_since(birth.time) < YOUNG)
    }

    /// `None` if the pod has no figure that is newer than its start.
    fn growth(&self, index: usize, active: &ActivePod, start: Option<Start>) -> Option<Growth> {
        let start = start?;
        let stats = active
            .stats
            .filter(|it| it.has_figure(self.signal.resource()))?;
        let time = self
            .time_of(stats, self.now)
            .filter(|time| *time > start.time)?;
        Some(Growth {
            index,
            amount: self.charge(active)?.saturating_sub(start.used),
            seconds: time.duration_since(start.time).as_secs_f64(),
        })
    }

    fn charge(&self, active: &ActivePod) -> Option<i64> {
        let usage = active.usage.as_ref()?;
        Some(self.rules.charge(self.signal, &active.listed.pod, usage))
    }

    /// It is `Unknown` if no pod could be compared with its start. `fall` is the node's own over
    /// the same time.
    fn fastest(
        &self,
        pods: &[ActivePod],
        fall: i64,
        start_of: impl Fn(&ActivePod) -> Option<Start>,
    ) -> Fastest {
        let resource = self.signal.resource();
        let available = self
            .now
            .sample
            .observation(self.signal)
            .map_or(i64::MAX, |seen| seen.available);
        let mut has_compared = false;
        let mut total = 0_i64;
        let mut fastest: Option<Growth> = None;
        for (index, active) in pods.iter().enumerate() {
            if let Some(growth) = self.growth(index, active, start_of(active))
                && let Some(used) = self.charge(active)
            {
                has_compared = true;
                total = total.saturating_add(growth.amount.max(0));
                let is_noise = self.counting == Counting::BeyondNoise
                    && growth.is_noise(resource, used, available);
                let is_faster =
                    fastest.is_none_or(|other| growth.per_second() > other.per_second());
                if growth.amount > 0 && !is_noise && is_faster {
                    fastest = Some(growth);
                }
            }
        }
        if !has_compared {
            Fastest::Unknown
        } else if fastest.is_some() && !bears_on_fall(resource, total, fall) {
            Fastest::Unexplained(fall)
        } else {
            Fastest::Recent(fastest)
        }
    }
}

fn birth(active: &ActivePod) -> Option<Start> {
    Some(Start {
        time: active.stats?.started?,
        used: 0,
    })
}

/// The growth of the culprit that the agent has found, if that is one of these pods.
pub fn of_cause(cause: &PageCause, pods: &[ActivePod]) -> Option<Growth> {
    let culprit = cause.workload()?;
    Some(Growth {
        index: pods.iter().position(|pod| pod.listed.id() == culprit.pod)?,
        amount: culprit.pod_growth,
        seconds: cause.seconds as f64,
    })
}

/// The growth of each pod that can be compared with an earlier summary.
pub fn of_each(
    rules: &PodRules,
    signal: Signal,
    pods: &[ActivePod],
    [earlier, now]: [&Summary; 2],
) -> Vec<Growth> {
    let search = GrowthSearch {
        rules,
        signal,
        now,
        counting: Counting::Any,
    };
    let growth = |(index, active)| search.growth(index, active, search.start_in(earlier, active));
    pods.iter().enumerate().filter_map(growth).collect()
}

/// What each pod was charged with under one signal. It is a thirtieth of the size of its summary,
/// so that one can be kept for each node of a cluster.
pub struct UseMark {
    signal: Signal,
    at: Option<Timestamp>,
    available: Option<i64>,
    /// In the order of their uids' hashes.
    starts: Vec<(u64, Start)>,
}

impl UseMark {
    pub fn new(rules: &PodRules, signal: Signal, pods: &[ActivePod], now: &Summary) -> Self {
        let search = GrowthSearch {
            rules,
            signal,
            now,
            counting: Counting::Any,
        };
        let start = |active: &ActivePod| {
            active.stats?;
            Some((hash_of(active), search.start_in(now, active)?))
        };
        let mut starts: Vec<_> = pods.iter().filter_map(start).collect();
        starts.sort_by_key(|(hash, _)| *hash);
        starts.shrink_to_fit();
        Self {
            signal,
            at: now.at,
            available: now.sample.observation(signal).map(|seen| seen.available),
            starts,
        }
    }

    /// The fastest grower since the mark, and the growth of each pod that can be compared.
    pub fn growth_until(
        &self,
        rules: &PodRules,
        pods: &[ActivePod],
        now: &Summary,
    ) -> (Fastest, Vec<Growth>) {
        let search = GrowthSearch {
            rules,
            signal: self.signal,
            now,
            counting: Counting::BeyondNoise,
        };
        let mut fall = 0;
        if let Some(then) = self.available
            && let Some(seen) = now.sample.observation(self.signal)
        {
            fall = then.saturating_sub(seen.available);
        }
        let growth = |(index, active)| search.growth(index, active, self.start_of(active));
        let each = pods.iter().enumerate().filter_map(growth).collect();
        (
            search.fastest(pods, fall, |active| self.start_of(active)),
            each,
        )
    }

    fn start_of(&self, active: &ActivePod) -> Option<Start> {
        match self
            .starts
            .binary_search_by_key(&hash_of(active), |(hash, _)| *hash)
        {
            Ok(index) => Some(self.starts[index].1),
            Err(_) => birth(active).filter(|birth| Some(birth.time) >= self.at),
        }
    }
}

fn hash_of(active: &ActivePod) -> u64 {
    let mut hasher = DefaultHasher::new();
    active.listed.uid.hash(&mut hasher);
    hasher.finish()
}

/// `pods` have their figures from the summary `now`.
pub fn fastest(
    rules: &PodRules,
    signal: Signal,
    pods: &[ActivePod],
    now: &Summary,
    earlier: Option<&Summary>,
    counting: Counting,
) -> Fastest {
    let search = GrowthSearch {
        rules,
        signal,
        now,
        counting,
    };
    if let Some(earlier) = earlier {
        let fall = earlier
            .sample
            .observation(signal)
            .zip(now.sample.observation(signal))
            .map_or(0, |(then, now)| {
                then.available.saturating_sub(now.available)
            });
        let recent = search.fastest(pods, fall, |active| search.start_in(earlier, active));
        if recent != Fastest::Unknown {
            return recent;
        }
    }
    match search.fastest(pods, 0, |active| search.start_if_young(active)) {
        Fastest::Recent(Some(growth)) => Fastest::SinceStart(growth),
        _ => Fastest::Unknown,
    }
}
