//! The request and the limit that a container's history calls for.

use std::collections::BTreeMap;

use evictcast_formats::base::number::MEBIBYTE;
use evictcast_signals::{Container, Quantity, Resource};

use super::size_for;
use crate::pods::limits::{MEMORY_FULL, NEAR};

const DAY: i64 = 86_400;
/// Fewer figures than this are little better than a single reading.
const LEAST_FIGURES: usize = 3;
/// A size is lowered only on a history that has figures of each day of a working week.
const WORKING_DAYS: usize = 5;
/// A smaller saving is not worth a rollout.
const LEAST_SAVING: i64 = 256 * MEBIBYTE;

/// The rule, for whoever gets a size from it.
pub const RULE: &str = "The request is 1.2 times a usual day's peak, and never under the highest \
    peak. The limit is 1.5 times the highest peak. A container that was killed at a limit is taken \
    to have needed all of that limit. Sound values are left alone.";

/// What one container used, in any of a workload's pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct PastUse {
    pub peak: i64,
    /// The median of the days' peaks.
    usual_peak: i64,
    figures: usize,
    /// How many days have a figure.
    days: usize,
    /// The peak without the page cache, which the kernel takes back before it kills.
    pub unreclaimable: Option<i64>,
    /// The highest limit at which it was killed or evicted.
    pub killed_at: Option<i64>,
}

impl PastUse {
    /// The curve is in time order.
    pub fn of(curve: &[(i64, i64)]) -> Option<Self> {
        let &(ended, _) = curve.last()?;
        let mut by_day: BTreeMap<i64, i64> = BTreeMap::new();
        for (at, used) in curve {
            let peak = by_day.entry((ended - at) / DAY).or_default();
            *peak = (*used).max(*peak);
        }
        let mut peaks: Vec<i64> = by_day.into_values().collect();
        peaks.sort_unstable();
        Some(Self {
            peak: *peaks.last()?,
            usual_peak: peaks[peaks.len() / 2],
            figures: curve.len(),
            days: peaks.len(),
            ..Self::default()
        })
    }

    pub fn is_enough_to_size(&self) -> bool {
        self.figures >= LEAST_FIGURES
    }

    /// The least that it is known to need.
    pub fn need(&self) -> i64 {
        self.peak.max(self.killed_at.unwrap_or(0))
    }

    pub fn ideal_request(&self) -> i64 {
        let usual = self.usual_peak.max(self.killed_at.unwrap_or(0));
        size_for(usual).max(in_whole_mebibytes(self.peak))
    }

    pub fn ideal_limit(&self) -> i64 {
        in_whole_mebibytes(self.need().saturating_add(self.need() / 2)).max(self.ideal_request())
    }

    pub fn is_near(&self, resource: Resource, limit: i64) -> bool {
        // A rise of under a tenth since a kill is within the noise of a peak.
        if self
            .killed_at
            .is_some_and(|then| limit < then.saturating_add(then / 10))
        {
            return true;
        }
        let (used, share) = match resource {
            Resource::Memory => (self.unreclaimable.unwrap_or(self.peak), MEMORY_FULL),
            _ => (self.peak, NEAR),
        };
        used as f64 >= limit as f64 * share
    }
}

/// Whether this use is over the request by enough to matter to the kubelet's order.
pub fn is_well_over(resource: Resource, used: i64, request: i64) -> bool {
    let least = if resource == Resource::Memory {
        16
    } else {
        100
    } * MEBIBYTE;
    used.saturating_sub(request) > least.max(request / 20)
}

fn in_whole_mebibytes(bytes: i64) -> i64 {
    bytes.max(1).saturating_add(MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE
}

/// One container's figures for one resource. Each is `None` if it has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub request: Option<i64>,
    pub limit: Option<i64>,
}

impl Size {
    pub fn of(container: &Container, resource: Resource) -> Self {
        let value = |amount: Option<Quantity>| amount.map(Quantity::value).filter(|it| *it > 0);
        Self {
            request: value(container.requests.get(resource)),
            limit: value(container.limits.get(resource)),
        }
    }

    pub fn apply_to(self, container: &mut Container, resource: Resource) {
        let request = self.request.map(Quantity::bytes);
        let limit = self.limit.map(Quantity::bytes);
        if resource == Resource::Memory {
            container.requests.memory = request;
            container.limits.memory = limit;
        } else {
            container.requests.storage = request;
            container.limits.storage = limit;
        }
    }
}

pub struct Sizing<'a> {
    pub resource: Resource,
    pub now: Size,
    pub past: &'a PastUse,
    /// The most that it could request on its largest node.
    pub room: Option<i64>,
    /// Whether it endangers its neighbours, and so should get a limit if it has none.
    pub needs_limit: bool,
    /// Whether it runs to an end, as an init container or a Job does. Its peak may then fall
    /// between two scrapes each time.
    pub is_brief: bool,
}

/// It needs more than its nodes have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoRoom;

impl Sizing<'_> {
    /// Gives the present size if that is sound, or if the history is too short to tell.
    pub fn propose(&self) -> Result<Size, NoRoom> {
        let Self {
            resource,
            now,
            past,
            ..
        } = *self;
        if !past.is_enough_to_size() {
            return Ok(now);
        }
        let request = now.request.unwrap_or(0);
        let is_near_limit = now.limit.is_some_and(|limit| past.is_near(resource, limit));
        // With no request of memory at all, the kubelet turns a pod away under pressure.
        let lacks_request = resource == Resource::Memory && request == 0;
        let is_short = lacks_request || is_well_over(resource, past.need(), request);

        let mut new = now;
        // Whoever set the two equal wants the class Guaranteed.
        if now.limit.is_some() && now.limit == now.request {
            if is_near_limit {
                new.request = Some(self.within_room(size_for(past.need().max(request)))?);
            } else if self.can_save(past.ideal_limit()) {
                new.request = Some(past.ideal_limit());
            }
            new.limit = new.request;
            return Ok(new);
        }

        if is_near_limit || (self.needs_limit && now.limit.is_none()) {
            let limit = self.within_room(past.ideal_limit())?;
            new.limit = Some(limit.max(request)).max(now.limit);
        }
        if is_short {
            let ideal = self.within_room(past.ideal_request())?;
            new.request = Some(ideal.min(new.limit.unwrap_or(i64::MAX)).max(request));
        } else if self.can_save(past.ideal_request()) {
            new.request = Some(past.ideal_request());
        }
        Ok(new)
    }

    /// A size gives up its margin to fit, but never what is needed.
    fn within_room(&self, size: i64) -> Result<i64, NoRoom> {
        let size = size.min(
            self.room
                .map_or(i64::MAX, |room| room / MEBIBYTE * MEBIBYTE),
        );
        if size > 0 && size >= self.past.need() {
            Ok(size)
        } else {
            Err(NoRoom)
        }
    }

    /// Prometheus may lack a part of what a pod keeps on disk, so only memory is ever lowered.
    fn can_save(&self, enough: i64) -> bool {
        let request = self.now.request.unwrap_or(0);
        self.resource == Resource::Memory
            && !self.is_brief
            && self.past.days > WORKING_DAYS
            && self.past.killed_at.is_none()
            && request / 2 > enough
            && request - enough >= LEAST_SAVING
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::{ProptestConfig, any, proptest};

    use super::*;

    /// From the peak of each day, in MiB.
    fn past(peaks: &[i64]) -> PastUse {
        let days = (0..).zip(peaks);
        let curve: Vec<_> = days
            .map(|(day, peak)| (day * DAY, peak * MEBIBYTE))
            .collect();
        PastUse::of(&curve).unwrap()
    }

    /// The sizes are a request and a limit in MiB, and 0 is none.
    fn proposed(past: &PastUse, sizes: [i64; 2]) -> [i64; 2] {
        let [request, limit] = sizes.map(|size| (size > 0).then_some(size * MEBIBYTE));
        let sizing = Sizing {
            resource: Resource::Memory,
            now: Size { request, limit },
            past,
            room: None,
            needs_limit: false,
            is_brief: false,
        };
        let new = sizing.propose().unwrap();
        [new.request, new.limit].map(|size| size.unwrap_or(0) / MEBIBYTE)
    }

    #[test]
    fn a_request_covers_the_peak_and_a_sound_one_is_left_alone() {
        let week = past(&[1000; 7]);
        assert_eq!(proposed(&week, [512, 0]), [1200, 0]);
        assert_eq!(proposed(&week, [512, 1100]), [1100, 1100]);
        assert_eq!(proposed(&week, [1024, 2048]), [1024, 2048]);
        assert_eq!(proposed(&past(&[500, 500, 2000]), [512, 0]), [2000, 0]);
    }

    #[test]
    fn a_container_that_was_killed_needed_more_than_was_seen() {
        let killed = PastUse {
            killed_at: Some(1000 * MEBIBYTE),
            ..past(&[300; 7])
        };
        assert_eq!(proposed(&killed, [400, 1000]), [1200, 1500]);
        assert_eq!(proposed(&killed, [1000, 1000]), [1200, 1200]);
        assert_eq!(proposed(&killed, [1200, 1500]), [1200, 1500]);
    }

    #[test]
    fn a_cache_that_fills_a_limit_does_not_raise_it() {
        let database = PastUse {
            unreclaimable: Some(300 * MEBIBYTE),
            ..past(&[1000; 7])
        };
        assert_eq!(proposed(&database, [1000, 1000]), [1000, 1000]);
    }

    #[test]
    fn it_takes_a_working_week_to_lower_a_request_and_three_figures_to_raise_one() {
        assert_eq!(proposed(&past(&[100; 7]), [4096, 0]), [120, 0]);
        assert_eq!(proposed(&past(&[100; 3]), [4096, 0]), [4096, 0]);
        assert_eq!(proposed(&past(&[900; 2]), [128, 0]), [128, 0]);

        let three_runs = [0, 3, 6].map(|day| (day * DAY, 6 * MEBIBYTE));
        let seldom_seen = PastUse::of(&three_runs).unwrap();
        assert_eq!(proposed(&seldom_seen, [2048, 2048]), [2048, 2048]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, ..evictcast_testkit::seeded() })]

        #[test]
        fn a_proposal_is_valid_fits_its_node_and_is_then_left_alone(
            peaks in vec(1..6000_i64, 1..9),
            request in 0..4_i64 << 30,
            more in option::of(option::of(1..4_i64 << 30)),
            was_killed in any::<bool>(),
            needs_limit in any::<bool>(),
            is_brief in any::<bool>(),
            room in 4_i64 << 30..16 << 30,
        ) {
            let limit = more.map(|more| request + more.unwrap_or(0));
            let past = PastUse { killed_at: limit.filter(|_| was_killed), ..past(&peaks) };
            let now = Size { request: Some(request), limit };
            let resource = Resource::Memory;
            let sizing =
                Sizing { resource, now, past: &past, room: Some(room), needs_limit, is_brief };
            if let Ok(new) = sizing.propose() {
                assert!(new.limit.is_none() || new.request <= new.limit, "{new:?}");
                assert!(new.request <= Some(room));
                assert!(!is_brief || (new.request >= now.request && new.limit >= now.limit));
                assert!(new.limit == now.limit || new.limit >= Some(past.need()));
                assert_eq!(Sizing { now: new, ..sizing }.propose(), Ok(new));
            }
        }
    }
}
