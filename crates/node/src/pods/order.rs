//! The order of eviction for one signal, and how far down it the kubelet must go.

use evictcast_signals::{
    Assessment, ContainerUsage, DiskUsage, Margin, Pod, PodRules, PodUsage, Ranked, Sample, Signal,
};

use super::ActivePod;

/// What evictions must free before the kubelet stops.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    pub margin: Margin,
    /// If the threshold is not crossed, this is for the moment at which it will be.
    pub amount: i64,
}

impl Shortfall {
    /// For the crossed threshold that is hardest to clear, or else for the nearest.
    pub fn of(signal: Signal, sample: &Sample, assessment: &Assessment) -> Option<Self> {
        let mut shortfalls = Vec::new();
        for state in assessment.thresholds_on(signal) {
            if let Some(margin) = Margin::of(sample, state.threshold)
                && let Some(recovery_level) = state.recovery_level
            {
                let just_below = margin.available.min(margin.level.saturating_sub(1));
                shortfalls.push(Self {
                    margin,
                    amount: recovery_level.saturating_sub(just_below),
                });
            }
        }
        let crossed = shortfalls
            .iter()
            .filter(|shortfall| shortfall.margin.is_crossed());
        let hardest = crossed.max_by_key(|shortfall| shortfall.amount);
        hardest
            .or_else(|| shortfalls.iter().max_by_key(|it| it.margin.level))
            .copied()
    }
}

/// A pod as the kubelet's ranking sees it.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub pod: &'a Pod,
    /// `None` if the kubelet has no figures for it yet.
    pub usage: Option<&'a PodUsage>,
}

pub fn candidates<'a>(pods: &'a [ActivePod]) -> Vec<Candidate<'a>> {
    let candidate = |active: &'a ActivePod| Candidate {
        pod: &active.listed.pod,
        usage: active.usage.as_ref(),
    };
    pods.iter().map(candidate).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub ranked: Ranked,
    /// Its turn, from 1. An exempt pod has none.
    pub place: Option<usize>,
    /// What the pods ahead of it are charged with, together.
    pub ahead: i64,
    /// Whether it must be evicted, because the pods ahead of it do not free enough.
    pub must_go: bool,
}

/// One signal's ranking, under one kubelet's rules.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub rules: PodRules,
    pub signal: Signal,
    pub shortfall: Option<Shortfall>,
}

impl Order {
    /// The first victim comes first, and the exempt pods last.
    pub fn rows(&self, pods: &[Candidate]) -> Vec<Row> {
        let mut ranking = self
            .rules
            .rank(self.signal, pods.iter().map(|it| (it.pod, it.usage)));
        ranking.sort_by_key(|ranked| ranked.is_exempt);
        let mut rows = Vec::new();
        let mut ahead = 0_i64;
        for (index, ranked) in ranking.into_iter().enumerate() {
            if ranked.is_exempt {
                rows.push(Row {
                    ranked,
                    place: None,
                    ahead,
                    must_go: false,
                });
                continue;
            }
            let must_go = self
                .shortfall
                .is_some_and(|shortfall| ahead < shortfall.amount);
            rows.push(Row {
                ranked,
                place: Some(index + 1),
                ahead,
                must_go,
            });
            ahead = ahead.saturating_add(ranked.usage.unwrap_or_default());
        }
        rows
    }

    /// Who is evicted, in turn, while the pod at `grower` takes all the room that there is and all
    /// that each victim leaves. It ends when that pod's own turn comes, or it meets its own limit.
    pub fn victims_of_growth(&self, pods: &[Candidate], grower: usize) -> Vec<usize> {
        let mut victims = Vec::new();
        let Candidate { pod, usage } = pods[grower];
        let (Some(shortfall), Some(usage)) = (self.shortfall, usage) else {
            return victims;
        };
        let limit = pod.total_limit(self.signal.resource());
        let mut gain = shortfall.margin.headroom().max(0);
        loop {
            let grown = self.grown(pod, usage, gain);
            if limit.is_some_and(|limit| self.rules.charge(self.signal, pod, &grown) >= limit) {
                return victims;
            }
            let mut later = pods.to_vec();
            later[grower].usage = Some(&grown);
            let next = self
                .rows(&later)
                .into_iter()
                .find(|row| row.place.is_some() && !victims.contains(&row.ranked.index));
            match next {
                Some(Row { ranked, .. }) if ranked.index != grower => {
                    victims.push(ranked.index);
                    gain = gain.saturating_add(ranked.usage.unwrap_or_default());
                }
                _ => return victims,
            }
        }
    }

    /// The figures of a pod once it is charged with this much more.
    fn grown(&self, pod: &Pod, usage: &PodUsage, gain: i64) -> PodUsage {
        let charge = |usage: &PodUsage| self.rules.charge(self.signal, pod, usage);
        let disk = DiskUsage {
            bytes: gain,
            inodes: gain,
        };
        let mut grown = usage.clone();
        grown.memory = grown.memory.saturating_add(gain);
        grown.processes = grown.processes.saturating_add(gain);
        grown.containers.push(ContainerUsage {
            memory: gain,
            layer: disk,
            ..ContainerUsage::default()
        });
        // Writable layers are not on every disk that pods are charged for.
        if charge(&grown) == charge(usage) {
            grown.containers.push(ContainerUsage {
                logs: disk,
                ..ContainerUsage::default()
            });
        }
        grown
    }
}

/// What the pods that are taken are charged with, together.
pub fn freed(rows: &[Row]) -> i64 {
    let taken = rows.iter().filter(|row| row.must_go);
    taken
        .filter_map(|row| row.ranked.usage)
        .fold(0, i64::saturating_add)
}
