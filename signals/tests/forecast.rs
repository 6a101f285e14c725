//! The forecast and the page, on shapes whose outcome is known. Amounts are percentages of a disk.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::f64::consts::TAU;
use std::time::Duration;

use evictcast_signals::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const MINUTE: u32 = 60;
const HOUR: u32 = 3600;
const DISK: Signal = Signal::NodefsBytes;
const HARD: (Key, &str) = (Key::EvictionHard, "nodefs.available<10%");

const SOFT: [(Key, &str); 3] = [
    HARD,
    (Key::EvictionSoft, "nodefs.available<20%"),
    (Key::EvictionSoftGracePeriod, "nodefs.available=2m"),
];

fn policy(flags: &[(Key, &str)]) -> Policy {
    let mut layers = Layers::new(Version::minor(34));
    for (key, value) in flags {
        layers.flag(*key, Some(value), Origin::Override);
    }
    Policy::merge(&layers)
}

fn engine(flags: &[(Key, &str)]) -> Engine {
    Engine::new(&policy(flags), Some(Layout::Single))
}

/// A percentage that is not a number could not be read.
#[expect(clippy::cast_possible_truncation, reason = "the amounts are small")]
fn sample(signals: &[Signal], percent: f64) -> Sample {
    let seen = Observation {
        available: (percent * 1e9) as i64,
        capacity: 100_000_000_000,
    };
    let reading = if percent.is_nan() {
        Reading::Unreadable("hung".into())
    } else {
        Reading::Known(seen)
    };
    let mut sample = Sample::default();
    for &signal in signals {
        sample.set(signal, reading.clone());
    }
    sample
}

fn secs(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

/// Plays a pass every ten seconds. The shape takes minutes.
fn play(engine: &mut Engine, end: u32, shape: impl Fn(f64) -> f64) -> Vec<Assessment> {
    let pass = |at| engine.observe(secs(at), &sample(&[DISK], shape(f64::from(at) / 60.0)));
    (0..=end).step_by(10).map(pass).collect()
}

fn outlook(assessment: &Assessment) -> Outlook {
    *assessment.outlook(DISK).unwrap()
}

/// When each page went up, and the time that it gave, in minutes.
fn pages(run: &[Assessment]) -> Vec<(f64, f64)> {
    let is_up = |assessment| outlook(assessment).is_imminent == Some(true);
    let raised = run
        .array_windows()
        .filter(|[before, now]| !is_up(before) && is_up(now));
    let minutes = |time: Duration| time.as_secs_f64() / 60.0;
    raised
        .map(|[_, now]| {
            (
                minutes(now.at),
                minutes(outlook(now).forecast.unwrap().expected),
            )
        })
        .collect()
}

/// The minutes of notice that a leak is promised.
fn promised(build_up: f64) -> f64 {
    (build_up / 6.0).min(5.0)
}

/// Asserts one page, with the promised notice and a time that is right within a factor of two. The
/// leak starts at the minute `onset`.
#[track_caller]
fn assert_warned(onset: f64, shape: impl Fn(f64) -> f64) {
    let crossing = (0..)
        .step_by(10)
        .find(|at| shape(f64::from(*at) / 60.0) < 10.0)
        .unwrap();
    let pages = pages(&play(&mut engine(&[HARD]), crossing, shape));
    let &[(at, said)] = pages.as_slice() else {
        panic!("{pages:?} for a crossing at {crossing}s")
    };
    let left = f64::from(crossing) / 60.0 - at;
    assert!(
        left >= promised(f64::from(crossing) / 60.0 - onset)
            && (0.5..=2.0).contains(&(said / left)),
        "said {said} of {left} at {at}"
    );
}

#[track_caller]
fn assert_quiet(end: u32, shape: impl Fn(f64) -> f64) {
    assert_eq!(pages(&play(&mut engine(&[HARD]), end, shape)), []);
}

/// From -1 to 1, and new at each pass.
fn noise(minutes: f64) -> f64 {
    (minutes * minutes * 7919.0 + minutes * 104_729.0).sin()
}

fn after(minutes: f64, start: f64) -> f64 {
    (minutes - start).max(0.0)
}

#[test]
fn a_straight_fall_is_timed_to_the_second_and_grace_is_added() {
    let run = play(&mut engine(&SOFT), 45 * MINUTE, |t| 60.0 - t);
    let seconds = |forecast: Option<Forecast>| forecast.unwrap().expected.as_secs();
    let at = |minute: usize| {
        let now = &run[minute * 6];
        let mut states = now.thresholds_on(DISK).map(|state| seconds(state.crossing));
        [
            states.next().unwrap(),
            states.next().unwrap(),
            seconds(outlook(now).forecast),
        ]
    };
    // The hard crossing, the soft one, and the eviction. The soft threshold is met from minute 40.
    assert_eq!(
        [at(30), at(41), at(45)],
        [[1200, 600, 720], [540, 0, 60], [300, 0, 0]]
    );
    let Reason {
        cause,
        rate,
        headroom,
        fallen,
        lasted,
        ..
    } = outlook(&run[30 * 6]).reason.unwrap();
    assert_eq!(
        (cause, (headroom + 500) / 1000, (rate * 60.0 / 1e6).round()),
        (Cause::SteadyFall, 10_000_000, -1000.0)
    );
    assert!(
        lasted > secs(25 * MINUTE) && (fallen as f64 / lasted.as_secs_f64() + rate).abs() < 1e5
    );
}

#[test]
fn leaks_of_any_speed_are_warned_of_through_noise() {
    for build_up in [5.0, 15.0, 30.0, 60.0, 360.0, 1440.0] {
        assert_warned(30.0, |t| {
            70.0 - 60.0 * after(t, 30.0) / build_up + 0.5 * noise(t)
        });
    }
}

#[test]
fn a_fall_that_is_under_way_when_the_agent_starts_is_warned_of() {
    for (room, build_up) in [(15.0, 15.0), (15.0, 30.0), (35.0, 20.0), (80.0, 15.0)] {
        assert_warned(0.0, |t| 10.0 + room * (1.0 - t / build_up));
        assert_warned(0.0, |t| 10.0 + room * (1.0 - t / build_up) + 0.3 * noise(t));
    }
}

#[test]
fn a_leak_that_is_read_once_a_minute_is_warned_of() {
    let mut engine = engine(&[HARD]);
    let pass = |minute| {
        engine.observe(
            secs(minute * MINUTE),
            &sample(&[DISK], 70.0 - 3.0 * f64::from(minute)),
        )
    };
    let pages = pages(&(0..=20).map(pass).collect::<Vec<_>>());
    assert!(matches!(pages[..], [(..=16.0, 4.0..)]), "{pages:?}");
}

#[test]
fn a_reason_does_not_count_the_calm_before_the_fall() {
    let run = play(&mut engine(&[HARD]), 111 * MINUTE, |t| {
        70.0 - after(t, 60.0)
    });
    let Reason { fallen, lasted, .. } = outlook(run.last().unwrap()).reason.unwrap();
    assert!(
        lasted > secs(45 * MINUTE)
            && (lasted.as_secs_f64() / 60.0 - fallen as f64 / 1e9).abs() < 1.0,
        "{fallen} in {lasted:?}"
    );
}

#[test]
fn a_page_gives_the_soonest_threshold_even_where_the_signal_has_been_before() {
    let shape = |t| match t {
        ..5.0 => 15.0,
        _ => 90.0 - 12.0 * after(t, 300.0),
    };
    let pages = pages(&play(&mut engine(&SOFT), 306 * MINUTE, shape));
    // The hard threshold is crossed at 306.67, before the soft one's grace period is over.
    assert!(
        matches!(pages[..], [(at, left)] if (at + left - 306.67).abs() < 0.1),
        "{pages:?}"
    );
}

#[test]
fn a_straight_leak_of_six_minutes_gets_a_minute_of_notice() {
    for (room, start) in [5.0, 15.0, 40.0, 85.0]
        .into_iter()
        .flat_map(|room| [0.0, 30.0, 30.2, 31.4].map(|start| (room, start)))
    {
        let shape = |t| 10.0 + room * (1.0 - after(t, start) / 6.0) + 0.05 * noise(t);
        let pages = pages(&play(&mut engine(&[HARD]), HOUR, shape));
        assert!(
            matches!(pages[..], [(at, _)] if at <= start + 5.0),
            "{room} from {start}: {pages:?}"
        );
    }
}

#[test]
fn a_fall_that_an_eviction_has_ended_is_no_longer_forecast() {
    for end in [10.0, 10.2, 10.5, 10.8, 11.1, 11.4] {
        let shape = |t: f64| {
            if t < end {
                (60.0 - 5.0 * t).max(9.0)
            } else {
                70.0
            }
        };
        for assessment in play(&mut engine(&[HARD]), 20 * MINUTE, shape) {
            if assessment.at.as_secs_f64() / 60.0 >= end {
                assert_eq!(
                    outlook(&assessment).forecast,
                    None,
                    "{end} {:?}",
                    assessment.at
                );
            }
        }
    }
}

#[test]
fn a_straight_leak_after_dips_that_recovered_gets_its_full_notice() {
    for (period, depth, rate) in [
        (20.0, 20.0, 1.0),
        (20.0, 25.0, 3.0),
        (40.0, 30.0, 0.75),
        (10.0, 15.0, 1.5),
        (30.0, 46.0, 1.6),
    ] {
        let shape = |t: f64| {
            60.0 - if t < 240.0 {
                depth * (t % period) / period
            } else {
                rate * (t - 240.0)
            }
        };
        let pages = pages(&play(&mut engine(&[HARD]), 6 * HOUR, shape));
        let latest = 240.0 + 50.0 / rate - promised(50.0 / rate);
        assert!(
            matches!(pages[..], [.., (at, _)] if at > 240.0 && at <= latest),
            "{period}, {rate}: {pages:?}"
        );
    }
}

#[test]
fn a_step_to_almost_nothing_pages_and_says_why_until_it_clears() {
    let run = play(&mut engine(&[HARD]), 6 * HOUR, |t| {
        if t < 60.0 { 12.0 } else { 10.3 }
    });
    assert!(matches!(pages(&run)[..], [(60.0, 10.0..20.0)]));
    let long_grace = [
        SOFT[0],
        SOFT[1],
        (Key::EvictionSoftGracePeriod, "nodefs.available=6h"),
    ];
    assert_eq!(
        pages(&play(&mut engine(&long_grace), 2 * HOUR, |t| if t < 60.0 {
            22.0
        } else {
            20.3
        })),
        []
    );
    let cause = |minute: usize| outlook(&run[minute * 6]).reason.map(|reason| reason.cause);
    assert_eq!(
        [59, 61, 170, 359].map(cause),
        [
            None,
            Some(Cause::AlmostNothingLeft),
            Some(Cause::Held),
            None
        ]
    );
}

#[test]
fn an_engine_goes_on_from_an_earlier_ones_past_unless_that_lies_in_the_future() {
    let left = |later| {
        let mut earlier = engine(&[HARD]);
        let mut engine = engine(&[HARD]);
        play(&mut earlier, 30 * MINUTE, |t| 60.0 - t);
        engine.inherit(earlier, secs(later));
        outlook(&engine.observe(secs(0), &sample(&[DISK], 29.0)))
            .forecast
            .map(|forecast| forecast.expected.as_secs())
    };
    assert_eq!(
        [31 * MINUTE, 20 * MINUTE, 30 * 24 * HOUR].map(left),
        [Some(1140), None, None]
    );
}

#[test]
fn a_fast_leak_is_seen_on_top_of_a_slow_one() {
    let shape = |t| 80.0 - t / 30.0 - 2.5 * after(t, 600.0);
    assert_warned(600.0, shape);
    let slow = outlook(play(&mut engine(&[HARD]), 10 * HOUR, shape).last().unwrap());
    assert!(slow.forecast.unwrap().expected.abs_diff(secs(25 * HOUR)) < secs(MINUTE));
}

#[test]
fn a_leak_is_seen_under_a_saw_tooth_and_through_a_step_or_a_gap() {
    assert_warned(0.0, |t| 60.0 - t / 5.0 - t % 7.0);
    assert_warned(0.0, |t| 70.0 - t / 2.0 - if t > 60.0 { 10.0 } else { 0.0 });
    assert_warned(0.0, |t| {
        if (40.0..70.0).contains(&t) {
            f64::NAN
        } else {
            70.0 - t / 2.0
        }
    });
}

#[test]
fn a_step_or_a_start_up_or_a_shift_during_a_gap_is_no_trend() {
    assert_quiet(6 * HOUR, |t| if t < 60.0 { 60.0 } else { 13.0 } - t / 1e4);
    assert_quiet(HOUR, |t| 90.0 - 40.0 * after(t, 10.0).min(1.4));
    assert_quiet(3 * HOUR, |t| {
        if t < 60.0 {
            60.0
        } else if t < 80.0 {
            f64::NAN
        } else {
            13.0
        }
    });
}

#[test]
fn a_job_that_stops_short_of_half_way_does_not_page() {
    for start in (0..9).map(|pass| 10.0 + f64::from(pass) / 6.0) {
        for minutes in [1.0, 2.0, 2.4] {
            assert_quiet(HOUR / 2, |t| 80.0 - 14.0 * after(t, start).min(minutes));
        }
    }
}

#[test]
fn a_slow_leak_pages_half_an_hour_ahead_and_no_sooner() {
    let job = |t: f64| {
        if t < 70.0 {
            1.5 * after(t, 50.0).min(15.0)
        } else {
            0.0
        }
    };
    let shape = |t| 70.0 - t / 60.0 - job(t);
    let pages = pages(&play(&mut engine(&[HARD]), 60 * HOUR, shape));
    assert!(matches!(pages[..], [(_, 29.0..=30.0)]), "{pages:?}");
}

#[test]
fn a_job_that_takes_two_thirds_of_the_headroom_has_a_forecast_and_no_page() {
    for minutes in [3.0, 10.0, 60.0] {
        let shape = |t| 85.0 - 50.0 * after(t, 30.0).min(minutes) / minutes;
        let run = play(&mut engine(&[HARD]), 2 * HOUR, shape);
        assert!(run.iter().any(|seen| outlook(seen).forecast.is_some()));
        assert_eq!(pages(&run), []);
    }
}

#[test]
fn a_nightly_job_that_leaves_a_tenth_spare_pages_on_its_first_night_at_most() {
    let shape = |t: f64| {
        let depth = 70.0 + 0.4 * (t / 1440.0).floor();
        match t % 1440.0 {
            minute @ 60.0..80.0 => 95.0 - depth * (minute - 60.0) / 20.0,
            _ => 95.0,
        }
    };
    let pages = pages(&play(&mut engine(&[HARD]), 96 * HOUR, shape));
    assert!(matches!(pages[..], [(..80.0, _)]), "{pages:?}");
}

#[test]
fn a_page_does_not_clear_while_a_leak_that_had_paused_goes_on() {
    for pause in (140..160).step_by(2).map(f64::from) {
        let shape = |t: f64| 60.0 - t.min(44.0) - after(t, 44.0 + pause) / 2.0;
        let run = play(&mut engine(&[HARD]), 4 * HOUR, shape);
        let resumed = secs(60).mul_f64(44.0 + pause + 2.0);
        let mut later = run.iter().filter(|seen| seen.at >= resumed);
        if outlook(later.next().unwrap()).is_imminent == Some(true) {
            assert_eq!(pages(&run).len(), 1, "{pause}");
        } else {
            assert!(pause > 150.0, "{pause}");
        }
    }
}

#[test]
fn a_leak_that_comes_back_after_each_eviction_keeps_its_one_page() {
    for build_up in [8.0, 25.0, 45.0] {
        // The node turns the pod away for five minutes, and then it leaks again.
        let shape = |t: f64| 70.0 - 60.5 * after(t % (build_up + 5.0), 5.0) / (build_up - 0.2);
        let run = play(&mut engine(&[HARD]), 6 * HOUR, shape);
        assert_eq!(pages(&run).len(), 1, "{build_up}");
    }
}

#[test]
fn a_page_stays_up_for_another_signal_of_the_same_disk() {
    let flags = [(
        Key::EvictionHard,
        "nodefs.available<10%,imagefs.available<15%",
    )];
    let mut engine = engine(&flags);
    let mut paging = std::collections::BTreeSet::new();
    engine.evicted(secs(0), DISK);
    for at in (0..4 * HOUR).step_by(10) {
        let percent = if at < 60 { 90.0 } else { 12.0 };
        let seen = engine.observe(secs(at), &sample(&[DISK, Signal::ImagefsBytes], percent));
        paging.insert(seen.paging().map(|it| it.signal).collect::<Vec<_>>());
    }
    assert_eq!(paging, [vec![DISK]].into());
}

#[test]
fn a_node_that_sits_near_its_threshold_does_not_page() {
    assert_quiet(24 * HOUR, |t| 11.5 + noise(t));
    assert_quiet(HOUR, |_| 10.01);
}

#[test]
fn a_dip_below_a_soft_threshold_pages_only_if_it_lasts() {
    let dips = |t: f64| {
        if t % 7.0 > 6.7 {
            19.8
        } else {
            21.0 + 0.5 * noise(t)
        }
    };
    let run = play(&mut engine(&SOFT), 6 * HOUR, dips);
    let graces = run
        .iter()
        .flat_map(|assessment| assessment.thresholds_on(DISK));
    assert!(
        graces
            .filter(|state| state.phase.grace_left().is_some())
            .count()
            > 40
    );
    assert_eq!(pages(&run[60 * 6..]), []);

    let stays = |t| if t < 360.0 { dips(t) } else { 19.8 };
    let pages = pages(&play(&mut engine(&SOFT), 365 * MINUTE, stays)[60 * 6..]);
    assert!(
        matches!(pages[..], [(360.0..=361.0, 1.0..=2.0)]),
        "{pages:?}"
    );
}

#[test]
fn a_step_well_below_a_soft_threshold_pages_at_once() {
    for minutes in [0.1, 5.0, 600.0] {
        let shape = |t| if t < minutes { 60.0 } else { 15.0 };
        let pages = pages(&play(&mut engine(&SOFT), 11 * HOUR, shape));
        assert!(
            matches!(pages[..], [(at, 2.0)] if at - minutes < 0.2),
            "{pages:?}"
        );
    }
}

#[test]
fn a_fall_of_weeks_has_a_forecast_and_a_daily_cycle_has_none() {
    let run = play(&mut engine(&[HARD]), 96 * HOUR, |t| 70.0 - 3.0 * t / 1440.0);
    let left = outlook(run.last().unwrap()).forecast.unwrap().expected;
    assert!(
        left.abs_diff(secs(16 * 24 * HOUR)) < secs(MINUTE),
        "{left:?}"
    );

    let cycle = |t: f64| 50.0 + 8.0 * (TAU * t / 1440.0).sin() + 0.3 * noise(t);
    let run = play(&mut engine(&[HARD]), 120 * HOUR, cycle);
    assert!(
        run[36 * 360..]
            .iter()
            .all(|assessment| outlook(assessment).forecast.is_none())
    );
}

#[test]
fn a_saw_tooth_pages_at_most_once_until_a_tooth_goes_deeper() {
    let teeth = |t: f64| 44.0 - (t % 60.0) / 2.0;
    let shape = |t| {
        if t < 600.0 {
            teeth(t)
        } else {
            44.0 - after(t, 600.0) / 2.0
        }
    };
    let pages = pages(&play(&mut engine(&[HARD]), 668 * MINUTE, shape));
    let later: Vec<_> = pages
        .iter()
        .map(|(at, _)| *at)
        .filter(|at| *at > 60.0)
        .collect();
    assert!(matches!(later[..], [660.0..668.0]), "{pages:?}");
}

#[test]
fn a_fall_that_crossed_is_never_taken_for_a_habit() {
    let run = play(&mut engine(&[HARD]), 4 * HOUR, |t| 60.0 - (t % 60.0) * 0.85);
    // Each hour it crosses in minute 58.
    let notice = [0, 1, 2, 3].map(|hour| outlook(&run[(60 * hour + 53) * 6]).is_imminent);
    assert_eq!(notice, [Some(true); 4]);
}

#[test]
fn a_signal_that_is_level_after_an_eviction_has_no_forecast_and_no_page() {
    let shape = |t| if t < 21.0 { 70.0 - 3.0 * t } else { 75.0 } + 0.2 * noise(t);
    let run = play(&mut engine(&[HARD]), 3 * HOUR, shape);
    let is_calm = |outlook_seen: Outlook| {
        outlook_seen.forecast.is_none() && outlook_seen.is_imminent == Some(false)
    };
    assert!(run[52 * 6..].iter().map(outlook).all(is_calm));
}

#[test]
fn a_fall_that_stops_loses_its_forecast_and_its_page() {
    let run = play(&mut engine(&[HARD]), 240 * MINUTE, |t| (60.0 - t).max(12.0));
    assert_eq!(outlook(&run[47 * 6]).is_imminent, Some(true));
    assert!(
        run[80 * 6..]
            .iter()
            .all(|outlook_seen| outlook(outlook_seen).forecast.is_none())
    );
    assert!(
        run[230 * 6..]
            .iter()
            .map(outlook)
            .all(|outlook| outlook.forecast.is_none() && outlook.is_imminent == Some(false))
    );
}

#[test]
fn what_is_crossed_is_zero_and_what_is_unread_is_unknown() {
    let run = play(&mut engine(&[HARD]), 31 * MINUTE, |t| {
        if t < 1.0 { 5.0 } else { f64::NAN }
    });
    let crossed = outlook(&run[0]);
    let lost = outlook(&run[6]);
    let long_lost = outlook(&run[186]);
    let zero = Forecast::new(Duration::ZERO, Duration::ZERO, Duration::ZERO);
    assert_eq!(
        (crossed.forecast, crossed.is_imminent),
        (Some(zero), Some(true))
    );
    assert_eq!((lost.forecast, lost.is_imminent), (None, Some(true)));
    assert_eq!((long_lost.forecast, long_lost.is_imminent), (None, None));
}

#[test]
fn a_sample_between_passes_moves_the_countdown_and_a_restart_keeps_the_trend() {
    let mut engine = engine(&[HARD]);
    play(&mut engine, 30 * MINUTE, |t| 60.0 - t);
    let left = |seen: Assessment| outlook(&seen).forecast.unwrap().expected.as_secs();
    assert_eq!(
        left(engine.observe(secs(1806), &sample(&[DISK], 29.9))),
        1194
    );
    engine.restart(
        &policy(&[(Key::EvictionHard, "nodefs.available<20%")]),
        Some(Layout::Single),
    );
    assert_eq!(
        left(engine.observe(secs(1812), &sample(&[DISK], 29.8))),
        588
    );
}

#[test]
fn each_disk_pages_once_and_an_unwatched_one_is_forecast_to_fill() {
    let signals = [
        DISK,
        Signal::ImagefsBytes,
        Signal::ContainerfsBytes,
        Signal::NodefsInodes,
    ];
    let paging = |layout| {
        let mut engine = Engine::new(&policy(&[HARD]), Some(layout));
        let pass = |at| engine.observe(secs(at), &sample(&signals, 60.0 - f64::from(at) / 60.0));
        let last = (0..=55 * MINUTE).step_by(10).map(pass).last().unwrap();
        let pages = last
            .outlooks
            .into_iter()
            .filter(|outlook| outlook.is_imminent == Some(true));
        pages
            .map(|outlook| {
                (
                    outlook.signal,
                    outlook.outcome,
                    outlook.forecast.unwrap().expected.as_secs(),
                )
            })
            .collect::<Vec<_>>()
    };
    let nodefs = (DISK, Outcome::Eviction, 0);
    let inodes = (Signal::NodefsInodes, Outcome::Full, 300);
    assert_eq!(paging(Layout::Single), [nodefs, inodes]);
    assert_eq!(
        paging(Layout::Dedicated),
        [nodefs, inodes, (Signal::ImagefsBytes, Outcome::Full, 300)]
    );
}

#[test]
fn a_disk_is_not_called_unwatched_while_the_thresholds_are_unknown() {
    let mut layers = Layers::new(Version::minor(34));
    layers.unread_file("permission denied".to_owned());
    let seen = Engine::new(&Policy::merge(&layers), None).observe(secs(0), &sample(&[DISK], 0.0));
    assert_eq!(seen.outlooks, []);
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(10147),
        failure_persistence: None,
        cases: 64,
        ..Config::default()
    })]

    #[test]
    fn any_straight_leak_gets_one_page_that_is_in_time_and_right(
        (signal, level) in prop::sample::select(&[
            (Signal::Memory, 1.0),
            (Signal::Memory, 10.0),
            (DISK, 10.0),
            (Signal::ImagefsBytes, 15.0),
            (Signal::NodefsInodes, 5.0),
            (Signal::Pids, 10.0),
        ][..]),
        room in 15.0..80.0,
        build_up in (0.0..8.0).prop_map(|doublings: f64| 15.0 * doublings.exp2()),
        onset in prop::sample::select(&[0.0, 10.0, 100.0, 1000.0][..]),
        width in prop::sample::select(&[0.0, 0.02, 0.5][..]),
    ) {
        let shape = |t| level + room * (1.0 - after(t, onset) / build_up) + width * noise(t);
        let crossing = (0..)
            .step_by(10)
            .find(|at| shape(f64::from(*at) / 60.0) < level)
            .unwrap();
        let mut engine = engine(&[(Key::EvictionHard, &format!("{signal}<{level}%"))]);
        let pass = |at| {
            let seen = engine.observe(secs(at), &sample(&[signal], shape(f64::from(at) / 60.0)));
            (secs(crossing - at), *seen.outlook(signal).unwrap())
        };
        let mut run = (0..=crossing).step_by(10).map(pass);
        let (left, page) = run
            .find(|(_, outlook)| outlook.is_imminent == Some(true))
            .unwrap();
        let said = page.forecast.unwrap();
        prop_assert!(left.as_secs_f64() >= 60.0 * promised(build_up), "{left:?}");
        prop_assert!(
            said.expected <= 2 * left && left <= 2 * said.expected,
            "{said:?} {left:?}"
        );
        prop_assert!(run.all(|(_, outlook)| outlook.is_imminent == Some(true)));
    }

    #[test]
    fn any_series_gives_ordered_ranges_whatever_its_origin(
        steps in prop::collection::vec(
            (prop::sample::select(&[0, 1, 10, 10, 10, 60, 900, 900_000][..]), -4.0..1.0),
            1..200,
        ),
        scale in prop::sample::select(&[0.1, 1.0, 1e9][..]),
        origin: u32,
    ) {
        let mut a = engine(&[HARD]);
        let mut b = engine(&[HARD]);
        let mut at = 0;
        let mut percent = 90.0;
        for (gap, change) in steps {
            at += gap;
            percent += change * scale;
            let seen = sample(&[DISK], percent);
            let predicted = outlook(&a.observe(secs(at), &seen));
            prop_assert_eq!(
                predicted,
                outlook(&b.observe(secs(at) + secs(origin), &seen))
            );
            prop_assert!(
                predicted
                    .forecast
                    .is_none_or(|predicted| predicted.earliest <= predicted.expected
                        && predicted.expected <= predicted.latest)
            );
            prop_assert!(
                predicted.forecast.is_none()
                    || predicted
                        .reason
                        .is_some_and(|reason| reason.rate.is_finite())
            );
            prop_assert!(percent >= 10.0 || predicted.forecast.unwrap().latest.is_zero());
        }
    }
}
