//! The forecast of a pod's own limit, and what the engine makes of a real eviction.

use std::time::Duration;

use evictcast_signals::*;

const MI: i64 = 1 << 20;

/// The second of the first warning. `used` gives MiB of a limit of 1000, and is measured every
/// `step`.
fn first_warning(step: usize, until: u64, used: impl Fn(i64) -> i64) -> Option<u64> {
    let mut forecaster = LimitForecaster::default();
    (0..until).step_by(step).find(|&second| {
        forecaster
            .observe(
                Duration::from_secs(second),
                used(second.cast_signed()) * MI,
                1000 * MI,
            )
            .is_warning
    })
}

#[test]
fn a_steady_leak_of_ten_minutes_or_more_gets_five_minutes_of_notice() {
    for (minutes, start, step) in [10, 15, 60, 600].into_iter().flat_map(|minutes| {
        [
            (minutes, 0, 15),
            (minutes, 500, 15),
            (minutes, 900, 15),
            (minutes, 100, 90),
        ]
    }) {
        let calm = 3600;
        let length = minutes * 60_i64;
        let used = |second: i64| start + (1000 - start) * (second - calm).max(0) / length;
        let end = (calm + length).cast_unsigned();
        let warned = first_warning(step, end, used).unwrap_or(end);
        assert!(
            end - warned >= 300,
            "{minutes} minutes from {start}Mi, every {step} s: {} s",
            end - warned
        );
    }
}

#[test]
fn a_slow_leak_is_warned_of_before_one_of_its_bursts_meets_the_limit() {
    // A burst of 200Mi comes for half a minute every two hours. That of the tenth hour is too much.
    let burst = |second: i64| if second % 7200 >= 7170 { 200 } else { 0 };
    let warned = first_warning(15, 36_000, |second| 300 + second / 68 + burst(second));
    assert!(matches!(warned, Some(20_000..35_670)), "{warned:?}");
}

#[test]
fn a_heap_that_starts_up_and_stays_at_ninety_percent_is_quiet() {
    for start_up in [1, 30, 90] {
        let used = |second: i64| 900 * second.min(start_up) / start_up - (second * 7919 % 23);
        assert_eq!(first_warning(15, 86_400, used), None, "{start_up}");
    }
}

#[test]
fn a_real_eviction_sets_the_condition_and_the_page_although_no_sample_showed_it() {
    let mut layers = Layers::new(Version::minor(34));
    layers.flag(
        Key::EvictionHard,
        Some("memory.available<500Mi"),
        Origin::Flag(None),
    );
    let mut engine = Engine::new(&Policy::merge(&layers), Some(Layout::Single));
    let mut sample = Sample::default();
    sample.set(
        Signal::Memory,
        Reading::Known(Observation {
            available: 4000 * MI,
            capacity: 8000 * MI,
        }),
    );
    let mut states = Vec::new();
    for second in [0, 10, 13, 295, 1805, 1815] {
        if second == 13 {
            engine.evicted(Duration::from_secs(8), Signal::Memory);
        }
        let assessment = engine.observe(Duration::from_secs(second), &sample);
        let is_paging = assessment
            .outlook(Signal::Memory)
            .and_then(|outlook| outlook.is_imminent);
        states.push((
            assessment.condition(Condition::MemoryPressure).status == Status::True,
            is_paging == Some(true),
        ));
    }
    assert_eq!(
        states,
        [
            (false, false),
            (false, false),
            (true, true),
            (true, true),
            (false, true),
            (false, false)
        ]
    );
}
