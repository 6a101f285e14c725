//! Which signal is nearest to doing harm. That is the one whose forecast is soonest, or with no
//! forecast, the one that has the least room left. The verdict, `pods` and `nodes` all ask here.

use std::time::Duration;

use evictcast_formats::base::text::amount;
use evictcast_signals::{
    Assessment, Filesystem, Layout, Margin, Observation, Outlook, Phase, Sample, Signal, Threshold,
};

/// Headroom is low below this share of the range between a threshold and the capacity. It is the
/// share that the kubelet's own default keeps free of nodefs.
pub const LOW_HEADROOM: f64 = 0.1;
/// With less than this share free, a resource counts as full. Allocations fail before the very
/// last byte or PID has gone.
pub(super) const FULL: f64 = 0.01;

/// A forecast that is nearer than this needs attention. No page is raised further ahead.
const SOON: Duration = Duration::from_hours(4);

/// A signal, with the limit that it would meet first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Closest {
    Guarded(Margin),
    /// No threshold guards it, so its limit is its capacity.
    Unguarded {
        signal: Signal,
        seen: Observation,
    },
    /// It has little left, and the node's thresholds could not be read.
    ThresholdUnknown {
        signal: Signal,
        seen: Observation,
    },
}

impl Closest {
    /// `layout` is that of the disks. With `are_thresholds_known` false, a signal that seems to
    /// have no threshold may well have one, so it is not called unguarded.
    pub fn find(
        sample: &Sample,
        assessment: &Assessment,
        layout: Option<Layout>,
        are_thresholds_known: bool,
    ) -> Option<Self> {
        let guarded = closest_threshold(sample, assessment);
        let unguarded = if are_thresholds_known {
            unguarded(sample, assessment, layout)
        } else {
            fullest_of_unknown_thresholds(sample, assessment)
        };
        // A hard threshold is acted on at once. Short of that, what has run out does harm first.
        let is_evicting = assessment.action.is_some()
            || guarded.is_some_and(|margin| margin.is_crossed() && margin.threshold.is_hard());
        if !is_evicting && unguarded.is_some_and(Self::is_exhausted) {
            return unguarded;
        }
        if let Some(margin) = guarded
            && margin.is_crossed()
        {
            return Some(Self::Guarded(margin));
        }
        let by_room = least_room(guarded.map(Self::Guarded).into_iter().chain(unguarded));
        Self::sooner(by_room, assessment.soonest_forecast(), sample, assessment)
    }

    /// A signal that falls comes before a level one with less room. But one that has little left
    /// can cross with any burst, so it gives way only to a forecast that is near.
    fn sooner(
        by_room: Option<Self>,
        outlook: Option<&Outlook>,
        sample: &Sample,
        assessment: &Assessment,
    ) -> Option<Self> {
        let Some(outlook) = outlook else {
            return by_room;
        };
        if by_room.is_some_and(Self::is_low) && !is_soon(outlook) {
            return by_room;
        }
        Self::of_signal(outlook.signal, sample, assessment).or(by_room)
    }

    fn of_signal(signal: Signal, sample: &Sample, assessment: &Assessment) -> Option<Self> {
        let seen = sample.observation(signal)?;
        let nearest = assessment
            .thresholds_on(signal)
            .map(|state| Margin::new(state.threshold, seen))
            .min_by_key(Margin::headroom);
        Some(nearest.map_or(Self::Unguarded { signal, seen }, Self::Guarded))
    }

    pub fn signal(self) -> Signal {
        match self {
            Self::Guarded(margin) => margin.threshold.signal(),
            Self::Unguarded { signal, .. } | Self::ThresholdUnknown { signal, .. } => signal,
        }
    }

    pub fn threshold(self) -> Option<Threshold> {
        match self {
            Self::Guarded(margin) => Some(margin.threshold),
            Self::Unguarded { .. } | Self::ThresholdUnknown { .. } => None,
        }
    }

    pub fn headroom(self) -> i64 {
        match self {
            Self::Guarded(margin) => margin.headroom(),
            Self::Unguarded { seen, .. } | Self::ThresholdUnknown { seen, .. } => seen.available,
        }
    }

    /// For a table's cell.
    pub fn headroom_text(self) -> String {
        if self.is_exhausted() {
            "full".to_owned()
        } else {
            amount(self.signal().resource(), self.headroom())
        }
    }

    /// The headroom as a share of its range.
    pub fn share_left(self) -> f64 {
        match self {
            Self::Guarded(margin) => margin.share_left().unwrap_or_default(),
            Self::Unguarded { seen, .. } | Self::ThresholdUnknown { seen, .. } => seen.share_free(),
        }
    }

    pub fn is_low(self) -> bool {
        self.share_left() < LOW_HEADROOM
    }

    /// Whether it has run out with no threshold to guard it, so that writes or forks fail.
    pub fn is_exhausted(self) -> bool {
        matches!(self, Self::Unguarded { .. }) && self.share_left() < FULL
    }
}

/// Whether the forecast is near enough to need attention.
pub fn is_soon(outlook: &Outlook) -> bool {
    outlook
        .forecast
        .is_some_and(|forecast| forecast.expected < SOON)
}

/// The threshold that the kubelet acts on, or will act on first.
pub fn next_threshold(sample: &Sample, assessment: &Assessment) -> Option<Margin> {
    let by_room = closest_threshold(sample, assessment);
    if by_room.is_some_and(|margin| margin.is_crossed()) {
        return by_room;
    }
    let outlook = assessment.soonest_eviction();
    match Closest::sooner(by_room.map(Closest::Guarded), outlook, sample, assessment)? {
        Closest::Guarded(margin) => Some(margin),
        Closest::Unguarded { .. } | Closest::ThresholdUnknown { .. } => by_room,
    }
}

/// The fullest signal that has little left, among those for which no threshold is known.
fn fullest_of_unknown_thresholds(sample: &Sample, assessment: &Assessment) -> Option<Closest> {
    let unknown = sample
        .observations()
        .filter(|(signal, seen)| seen.capacity > 0 && !assessment.guards(*signal))
        .map(|(signal, seen)| Closest::ThresholdUnknown { signal, seen });
    least_room(unknown).filter(|fullest| fullest.is_low())
}

fn least_room(candidates: impl IntoIterator<Item = Closest>) -> Option<Closest> {
    candidates
        .into_iter()
        .min_by(|a, b| a.share_left().total_cmp(&b.share_left()))
}

/// The threshold with the least headroom. One that the kubelet acts on comes first, although a
/// soft one above it is crossed by more.
pub fn closest_threshold(sample: &Sample, assessment: &Assessment) -> Option<Margin> {
    let mut all = Vec::new();
    let mut armed = Vec::new();
    for state in &assessment.thresholds {
        if let Some(margin) = Margin::of(sample, state.threshold)
            && let Some(share_left) = margin.share_left()
        {
            all.push((share_left, margin));
            if state.phase == Phase::Armed {
                armed.push((share_left, margin));
            }
        }
    }
    let candidates = if armed.is_empty() { all } else { armed };
    let (_, margin) = candidates
        .into_iter()
        .min_by(|(a, _), (b, _)| a.total_cmp(b))?;
    Some(margin)
}

/// The fullest signal that has little left and no threshold. Disks count only if the layout is
/// known.
pub fn unguarded(
    sample: &Sample,
    assessment: &Assessment,
    layout: Option<Layout>,
) -> Option<Closest> {
    let disk = layout.and_then(|layout| unguarded_disk(sample, assessment, layout));
    least_room(
        disk.into_iter()
            .chain(unguarded_memory_and_pids(sample, assessment)),
    )
}

/// The fullest disk that has little left, and that no threshold guards under any of its roles.
fn unguarded_disk(sample: &Sample, assessment: &Assessment, layout: Layout) -> Option<Closest> {
    let is_guarded = |signal| {
        let mut guarded = assessment
            .thresholds
            .iter()
            .map(|state| state.threshold.signal());
        guarded.any(|other| count_the_same(signal, other, layout))
    };
    let unguarded = sample
        .observations()
        .filter(|(signal, seen)| signal.filesystem().is_some() && seen.capacity > 0)
        .filter(|(signal, _)| !is_guarded(*signal))
        .map(|(signal, seen)| Closest::Unguarded { signal, seen });
    least_room(unguarded).filter(|fullest| fullest.is_low())
}

/// Those of the two that have little left, and no threshold.
fn unguarded_memory_and_pids(sample: &Sample, assessment: &Assessment) -> Vec<Closest> {
    let mut low = Vec::new();
    for signal in [Signal::Memory, Signal::Pids] {
        let is_guarded = signal
            .resource()
            .signals()
            .any(|signal| assessment.guards(signal));
        if !is_guarded && let Some(seen) = sample.observation(signal) {
            low.push(Closest::Unguarded { signal, seen });
        }
    }
    low.retain(|unguarded| unguarded.is_low());
    low
}

/// Whether two signals both count the bytes, or both the inodes, of one disk.
fn count_the_same(a: Signal, b: Signal, layout: Layout) -> bool {
    let disk = |signal: Signal| {
        Some(match (layout, signal.filesystem()?) {
            (Layout::Dedicated, Filesystem::Imagefs | Filesystem::Containerfs)
            | (Layout::Split, Filesystem::Imagefs) => Filesystem::Imagefs,
            _ => Filesystem::Nodefs,
        })
    };
    a.resource() == b.resource() && disk(a) == disk(b)
}
