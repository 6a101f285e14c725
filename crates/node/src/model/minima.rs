//! The lowest value of each signal over the last minute, so that a dip between scrapes is seen.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use evictcast_signals::{Sample, Signal};

const WINDOW: Duration = Duration::from_secs(60);

/// For each signal, the readings that are lower than all later ones. The first is the minimum.
#[derive(Default)]
pub struct Minima(BTreeMap<Signal, VecDeque<(Duration, i64)>>);

impl Minima {
    pub fn observe(&mut self, now: Duration, sample: &Sample) -> BTreeMap<Signal, i64> {
        let lowest = Signal::ALL.iter().filter_map(|&signal| {
            let rising = self.0.entry(signal).or_default();
            if let Some(seen) = sample.observation(signal) {
                while rising
                    .pop_back_if(|(_, value)| *value >= seen.available)
                    .is_some()
                {}
                rising.push_back((now, seen.available));
            }
            while rising
                .pop_front_if(|(at, _)| now.saturating_sub(*at) >= WINDOW)
                .is_some()
            {}
            Some((signal, rising.front()?.1))
        });
        lowest.collect()
    }
}

#[cfg(test)]
mod tests {
    use evictcast_signals::{Observation, Reading};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(evictcast_testkit::seeded())]

        #[test]
        fn equals_the_least_of_the_last_minute(steps in prop::collection::vec(
            (1_u64..40, prop::option::of(-5_i64..50)),
            1..40,
        )) {
            let mut minima = Minima::default();
            let mut history = Vec::new();
            let mut now = 0;
            for (gap, value) in steps {
                now += gap;
                let mut sample = Sample::default();
                if let Some(available) = value {
                    sample.set(
                        Signal::Memory,
                        Reading::Known(Observation {
                            available,
                            capacity: 50,
                        }),
                    );
                    history.push((now, available));
                }
                let least = history
                    .iter()
                    .filter(|(at, _)| now - at < 60)
                    .map(|(_, value)| value)
                    .min();
                let lowest = minima.observe(Duration::from_secs(now), &sample);
                prop_assert_eq!(lowest.get(&Signal::Memory), least);
            }
        }
    }
}
