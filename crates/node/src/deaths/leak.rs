//! Whether a pod's memory grew steadily, and never levelled off, until a death.

use evictcast_formats::base::number::MEBIBYTE;

use super::SKEW;

/// The growth must show in each of this many parts of the climb, and each part needs two figures.
const PARTS: usize = 4;
/// Load that follows the day rises for half a day at most, so a longer climb is no such load.
const LONGER_THAN_DAILY_LOAD: i64 = 12 * 3600;
/// A smaller climb is within a runtime's own noise.
const LEAST_GROWTH: i64 = 16 * MEBIBYTE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leak {
    pub per_hour: i64,
    /// What it used before it began to grow.
    pub base: i64,
    /// For how many seconds it was seen to grow.
    pub seconds: i64,
}

impl Leak {
    /// `died` is a Unix second. The curve is in time order.
    pub fn find(curve: &[(i64, i64)], died: i64) -> Option<Self> {
        // What grew by under a seventh died mostly of what it used all along.
        Self::climb_until(curve, died, 7)
    }

    /// A steady climb that has added one part in `parts_of_peak` of its peak, or more.
    fn climb_until(curve: &[(i64, i64)], until: i64, parts_of_peak: i64) -> Option<Self> {
        let climb = last_climb(curve, until)?;
        let &(began, _) = climb.first()?;
        let &(ended, peak) = climb.last()?;
        if climb.len() < 2 * PARTS {
            return None;
        }

        let part =
            |index: usize| &climb[index * climb.len() / PARTS..(index + 1) * climb.len() / PARTS];
        let middles: Vec<(i64, i64)> = (0..PARTS).map(|index| middle(part(index))).collect();
        let per_hour = rate(middles[0], middles[PARTS - 1]);
        // A cache that fills slows down, and a burst is in one part only.
        let steady = per_hour / 2..=per_hour.saturating_mul(2);
        let is_steady = middles
            .windows(2)
            .all(|pair| steady.contains(&rate(pair[0], pair[1])));

        let seconds = ended - began;
        let growth = per_hour.saturating_mul(seconds) / 3600;
        let (late, used_late) = middles[PARTS - 1];
        let reached = used_late.saturating_add(per_hour.saturating_mul(ended - late) / 3600);
        let ended_in_burst = reached < peak / 4 * 3;
        let is_enough = growth >= LEAST_GROWTH.max(peak / parts_of_peak);
        (is_steady && !ended_in_burst && is_enough).then(|| Self {
            per_hour,
            base: reached.min(peak).saturating_sub(growth).max(0),
            seconds,
        })
    }

    /// For a pod that lives. Its last figure may be a little under the peak of its climb.
    pub fn going_on(curve: &[(i64, i64)]) -> Option<Self> {
        let last_few = &curve[curve.len().saturating_sub(PARTS)..];
        let (at, _) = last_few.iter().max_by_key(|(_, used)| *used)?;
        // On a large base, even a small share may be most of what is left under a limit.
        Self::climb_until(curve, *at, 50)
    }

    fn growth(self) -> i64 {
        self.per_hour.saturating_mul(self.seconds) / 3600
    }

    /// Whether it has added a seventh of what is used. Less is also what a sound process drifts by.
    pub fn is_large(self) -> bool {
        self.growth() >= self.base / 6
    }

    /// Whether the same curve, at whose end this climb is, has climbed as high before and come down
    /// again. A load or a cache that follows the day does so.
    pub fn has_come_down_before(self, curve: &[(i64, i64)]) -> bool {
        let Some((now, _)) = curve.last() else {
            return false;
        };
        let as_high = self.base.saturating_add(self.growth() / 4 * 3);
        let earlier = &curve[..curve.partition_point(|(at, _)| *at < now - self.seconds)];
        (0..earlier.len())
            .any(|last| earlier[last].1 >= as_high && Self::going_on(&earlier[..=last]).is_some())
    }

    /// How many seconds it takes to grow by this much.
    pub fn seconds_for(self, growth: i64) -> i64 {
        growth.max(0).saturating_mul(3600) / self.per_hour.max(1)
    }

    /// A shorter climb may also be a start that loads much, or a rising load.
    pub fn is_certain(self) -> bool {
        self.seconds > LONGER_THAN_DAILY_LOAD
    }

    /// Whether it had come near this limit. A burst that no figure caught may have done the rest.
    pub fn came_near(self, limit: i64) -> bool {
        self.lasts(limit / 4 * 3) <= self.seconds
    }

    /// Whether it accounts for a good part of this growth in so many seconds.
    pub fn accounts_for(self, growth: i64, seconds: i64) -> bool {
        self.per_hour.saturating_mul(seconds) / 3600 >= growth / 3
    }

    /// Whether a later pod's use has stayed level for as long as this took, or for a day.
    pub fn is_absent_from(self, later: &[(i64, i64)]) -> bool {
        let Some(((first, _), (last, _))) = later.first().zip(later.last()) else {
            return false;
        };
        if later.len() < 2 * PARTS || last - first < self.seconds.min(2 * LONGER_THAN_DAILY_LOAD) {
            return false;
        }
        // The first part may be its start.
        let part = later.len() / PARTS;
        let since_start = || later[part..].iter().map(|(_, used)| *used);
        let range = since_start().max().unwrap_or(0) - since_start().min().unwrap_or(0);
        range < self.per_hour.saturating_mul(last - later[part].0) / 3600 / 4
    }

    /// How many seconds a new container would take to reach this limit.
    pub fn lasts(self, limit: i64) -> i64 {
        self.seconds_for(limit.saturating_sub(self.base))
    }
}

/// The figures from the last time that the use was at its lowest, up to its peak at the death.
fn last_climb(curve: &[(i64, i64)], died: i64) -> Option<&[(i64, i64)]> {
    let until_death = &curve[..curve.partition_point(|(at, _)| *at <= died + SKEW)];
    // The last figures may be of the container's next life, or of its stopping.
    let last_few = until_death.len().saturating_sub(PARTS)..until_death.len();
    let peak = last_few.max_by_key(|index| until_death[*index].1)?;
    let until_peak = &until_death[..=peak];
    // Figures that end long before the death say nothing of it.
    if until_peak[peak].0 < died - super::LOOK_BACK / 2 {
        return None;
    }

    // A collector's saw-tooth gives back less than a restart does.
    let is_restart = |pair: &[(i64, i64)]| pair[1].1 < pair[0].1 / 5 * 3;
    let restart = until_peak.windows(2).rposition(is_restart);
    let life = &until_peak[restart.map_or(0, |index| index + 1)..];

    let lowest = life.iter().map(|(_, used)| *used).min()?;
    let near_lowest = lowest.saturating_add(until_peak[peak].1.saturating_sub(lowest) / 50);
    let start = life.iter().rposition(|(_, used)| *used <= near_lowest)?;
    Some(&life[start..])
}

/// The median time and the median use.
fn middle(part: &[(i64, i64)]) -> (i64, i64) {
    let mut values: Vec<i64> = part.iter().map(|(_, used)| *used).collect();
    values.sort_unstable();
    (part[part.len() / 2].0, values[values.len() / 2])
}

fn rate(from: (i64, i64), to: (i64, i64)) -> i64 {
    to.1.saturating_sub(from.1).saturating_mul(3600) / (to.0 - from.0).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two days by five minutes, from the use in MiB at each minute.
    fn leak_in(used: impl Fn(i64) -> i64) -> Option<Leak> {
        let minutes = (0..=2880).step_by(5);
        let curve: Vec<_> = minutes.map(|at| (at * 60, used(at) * MEBIBYTE)).collect();
        Leak::find(&curve, 2880 * 60)
    }

    #[test]
    fn a_day_of_steady_growth_since_a_restart_is_a_leak() {
        let leak = leak_in(|minute| 200 + (minute + 1439) % 1440 * 80 / 60 + minute % 35).unwrap();
        assert!((78..=82).contains(&(leak.per_hour / MEBIBYTE)), "{leak:?}");
        assert!(leak.is_certain());
        assert!((48 * 3600..51 * 3600).contains(&leak.lasts(4200 * MEBIBYTE)));
    }

    #[test]
    fn a_level_a_step_a_burst_and_a_cache_that_fills_are_none() {
        assert_eq!(leak_in(|minute| 900 + minute % 50), None);
        assert_eq!(
            leak_in(|minute| if minute < 2000 { 300 } else { 900 }),
            None
        );
        assert_eq!(leak_in(|minute| 300 + (minute - 2870).max(0) * 60), None);
        assert_eq!(leak_in(|minute| 1000 - 900 * 300 / (minute + 300)), None);
    }

    #[test]
    fn a_drift_is_not_blamed_for_a_burst() {
        let drift = |minute| 200 + minute / 10;
        assert_eq!(
            leak_in(|at| if at == 2880 { 1000 } else { drift(at) }),
            None
        );
        let leak = leak_in(drift).unwrap();
        assert!(leak.came_near(512 * MEBIBYTE) && !leak.came_near(2048 * MEBIBYTE));
    }

    #[test]
    fn a_leak_has_ended_only_once_a_pod_has_stayed_level_for_long() {
        let leak = leak_in(|minute| 200 + minute).unwrap();
        let later = |minutes: i64, per_minute: i64| -> Vec<_> {
            (0..=minutes)
                .map(|at| (at * 60, (200 + at * per_minute) * MEBIBYTE))
                .collect()
        };
        assert!(leak.is_absent_from(&later(1440, 0)));
        assert!(!leak.is_absent_from(&later(120, 0)));
        assert!(!leak.is_absent_from(&later(1440, 1)));
    }

    /// A week by the hour, from the use in MiB at each hour.
    fn week_of(used: impl Fn(i64) -> i64) -> Vec<(i64, i64)> {
        (0..168)
            .map(|hour| (hour * 3600, used(hour) * MEBIBYTE))
            .collect()
    }

    #[test]
    fn a_climb_that_comes_down_each_day_is_told_from_one_that_does_not() {
        let daily = week_of(|hour| 500 + hour % 24 * 40);
        assert!(Leak::going_on(&daily).unwrap().has_come_down_before(&daily));

        let after_a_burst = week_of(|hour| match hour {
            20 => 4000,
            _ => 500 + (hour - 100).max(0) * 40,
        });
        let leak = Leak::going_on(&after_a_burst).unwrap();
        assert!(leak.is_large() && !leak.has_come_down_before(&after_a_burst));
    }

    #[test]
    fn a_slow_climb_on_a_large_base_is_seen_while_the_pod_lives() {
        let leak = Leak::going_on(&week_of(|hour| 3440 + (hour - 143).max(0) * 15)).unwrap();
        assert_eq!(leak.per_hour, 15 * MEBIBYTE);
        assert!(!leak.is_large());
    }

    #[test]
    fn a_mornings_rising_load_is_never_called_a_leak_for_certain() {
        let leak = leak_in(|minute| 300 + (minute - 2500).max(0) * 2);
        assert!(!leak.unwrap().is_certain());
    }
}
