//! What each pod has used in the last hour, so that a death can be explained when it comes.

use std::collections::{BTreeMap, VecDeque};

use evictcast_formats::kube::pod_cgroup::pod_limit;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::{Curve, PodBeforeDeath};
use evictcast_signals::{Filesystem, PodRules, Quantity, Resource, Sample, Signal, Version};

use crate::deaths::{LOOK_BACK, SKEW};
use crate::pods::ActivePod;

/// The other signals charge a pod with the same as one of these.
const CHARGES: [Signal; 6] = [
    Signal::Memory,
    Signal::NodefsBytes,
    Signal::NodefsInodes,
    Signal::ImagefsBytes,
    Signal::ImagefsInodes,
    Signal::Pids,
];
/// Every round is kept for this many seconds, and after that one in each `STEP`.
const DETAILED: i64 = 180;
/// Just under two minutes, so that the eighth round of 15 s is kept even if it comes a little
/// early.
const STEP: i64 = 115;
/// A fall may begin at the very start of the hour. Each pod needs a figure from before that, or it
/// would seem to have started then and grown from nothing.
const KEPT_FOR: i64 = LOOK_BACK + SKEW + 2 * STEP;
/// Where pods come and go quickly, those that left longest ago are forgotten first.
const MAX_PODS: usize = 1000;

#[derive(Default)]
pub struct UseHistory {
    node: Track<{ Signal::ALL.len() }>,
    pods: BTreeMap<String, PodTrack>,
}

struct PodTrack {
    /// It has the request and the limit of memory.
    pod: PodBeforeDeath,
    storage_request: Option<i64>,
    storage_limit: Option<i64>,
    uses: Track<{ CHARGES.len() }>,
}

/// Unix seconds, each with its figures. Seven digits are enough, and NaN stands for no figure.
struct Track<const N: usize>(VecDeque<(i64, [f32; N])>);

impl<const N: usize> Default for Track<N> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<const N: usize> Track<N> {
    fn push(&mut self, now: i64, figures: [Option<i64>; N]) {
        let mut kept = i64::MIN;
        self.0.retain(|(at, _)| {
            let stays = (now - KEPT_FOR..now).contains(at)
                && (now - at < DETAILED || *at >= kept.saturating_add(STEP));
            kept = if stays { *at } else { kept };
            stays
        });
        self.0.push_back((
            now,
            figures.map(|figure| figure.map_or(f32::NAN, |figure| figure as f32)),
        ));
    }

    #[expect(
        clippy::cast_possible_truncation,
        reason = "the figures came from whole numbers"
    )]
    fn curve(&self, index: usize) -> Curve {
        self.0
            .iter()
            .filter(|(_, figures)| !figures[index].is_nan())
            .map(|(at, figures)| (*at, figures[index] as i64))
            .collect()
    }

    fn last(&self) -> i64 {
        self.0.back().map_or(0, |(at, _)| *at)
    }
}

/// What a pod's spec says, with its request and its limit of one resource.
pub fn spec_of(listed: &ListedPod, resource: Resource, version: Version) -> PodBeforeDeath {
    let pod = &listed.pod;
    let limit = match resource {
        Resource::Memory => Some(pod_limit(pod).unwrap_or(0)),
        Resource::Storage => Some(
            pod.containers
                .iter()
                .filter_map(|container| container.limits.storage)
                .map(Quantity::value)
                .fold(0, i64::saturating_add),
        ),
        _ => None,
    };
    PodBeforeDeath {
        id: listed.id(),
        owner: listed.owner.clone(),
        priority: Some(pod.priority),
        is_exempt: pod.is_exempt(version),
        request: limit.map(|_| pod.request(resource, version)),
        limit,
        ..PodBeforeDeath::default()
    }
}

impl UseHistory {
    pub fn push(
        &mut self,
        now: i64,
        sample: &Sample,
        rules: &PodRules,
        version: Version,
        pods: &[ActivePod],
    ) {
        self.node.push(
            now,
            std::array::from_fn(|index| {
                Some(sample.get(Signal::ALL[index]).observation()?.available)
            }),
        );
        for ActivePod {
            listed,
            stats,
            usage,
        } in pods
        {
            let Some(stats) = stats else { continue };
            let Some(usage) = usage else { continue };
            let spec = &listed.pod;
            let track = self
                .pods
                .entry(listed.uid.clone())
                .or_insert_with(|| PodTrack {
                    pod: PodBeforeDeath::default(),
                    storage_request: None,
                    storage_limit: None,
                    uses: Track::default(),
                });
            let storage = spec_of(listed, Resource::Storage, version);
            track.pod = spec_of(listed, Resource::Memory, version);
            track.storage_request = storage.request;
            track.storage_limit = storage.limit;
            track.uses.push(
                now,
                CHARGES.map(|signal| {
                    stats
                        .has_figure(signal.resource())
                        .then(|| rules.charge(signal, spec, usage))
                }),
            );
        }
        let mut seen: Vec<i64> = self.pods.values().map(|track| track.uses.last()).collect();
        seen.sort_unstable();
        let oldest = seen
            .len()
            .checked_sub(MAX_PODS)
            .map_or(i64::MIN, |excess| seen[excess])
            .max(now - LOOK_BACK);
        self.pods.retain(|_, track| track.uses.last() >= oldest);
    }

    pub fn available(&self, signal: Signal) -> Curve {
        self.node.curve(signal as usize)
    }

    /// Every pod, with the curve of what it is charged with under this signal.
    pub fn pods(&self, signal: Signal) -> Vec<PodBeforeDeath> {
        let is_alike = |other: &Signal| {
            other.resource() == signal.resource()
                && (other.filesystem() == Some(Filesystem::Imagefs))
                    == (signal.filesystem() == Some(Filesystem::Imagefs))
        };
        let Some(index) = CHARGES.iter().position(is_alike) else {
            return Vec::new();
        };
        let describe = |track: &PodTrack| {
            let (request, limit) = match signal.resource() {
                Resource::Memory => (track.pod.request, track.pod.limit),
                Resource::Storage => (track.storage_request, track.storage_limit),
                Resource::Inodes | Resource::Pids => (None, None),
            };
            PodBeforeDeath {
                request,
                limit,
                curve: track.uses.curve(index),
                ..track.pod.clone()
            }
        };
        self.pods.values().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_track_reaches_back_beyond_the_hour_whenever_it_began() {
        for began in (0..240).step_by(15) {
            let mut track = Track::default();
            for now in (began..3 * LOOK_BACK).step_by(15) {
                track.push(now, [Some(1)]);
                let (oldest, _) = track.curve(0)[0];
                assert!(oldest <= began.max(now - LOOK_BACK - SKEW), "{began} {now}");
            }
        }
    }
}
