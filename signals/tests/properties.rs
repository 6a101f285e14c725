//! Seeded property tests of the parsers and the engine.

use std::time::Duration;

use evictcast_signals::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(10147),
        failure_persistence: None,
        ..Config::default()
    }
}

/// `pid.available` at successive passes. `None` is a reading that failed.
fn series() -> impl Strategy<Value = Vec<Option<i64>>> {
    prop::collection::vec(prop::option::weighted(0.9, 0_i64..200), 1..60)
}

fn pids(value: Option<i64>) -> Sample {
    let known = |available| {
        Reading::Known(Observation {
            available,
            capacity: 1000,
        })
    };
    let mut sample = Sample::default();
    sample.set(
        Signal::Pids,
        value.map_or(Reading::Unreadable("gone".into()), known),
    );
    sample
}

fn engine(grace: u64, reclaim: u64, transition: u64) -> Engine {
    let mut layers = Layers::new(Version::NEWEST);
    for (key, value) in [
        (Key::EvictionSoft, "pid.available<100".to_owned()),
        (
            Key::EvictionSoftGracePeriod,
            format!("pid.available={grace}s"),
        ),
        (
            Key::EvictionMinimumReclaim,
            format!("pid.available={reclaim}"),
        ),
        (Key::TransitionPeriod, format!("{transition}s")),
    ] {
        layers.flag(key, Some(&value), Origin::Override);
    }
    Engine::new(&Policy::merge(&layers), None)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_printed_quantity_reads_back(
        text in r"[+-]?[0-9]{0,6}\.[0-9]{1,12}(Ki|Mi|Gi|Ti|n|u|m|k|M|G|T|e-?[0-9])?",
    ) {
        let quantity: Quantity = text.parse().unwrap();
        prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
    }

    #[test]
    fn binary_fractions_are_exact(whole in 0_i64..100_000, hundredths in 0_i64..100) {
        let quantity: Quantity = format!("{whole}.{hundredths:02}Gi").parse().unwrap();
        prop_assert_eq!(
            quantity.value(),
            (((whole * 100 + hundredths) << 30) + 99) / 100
        );
    }

    #[test]
    fn a_printed_duration_reads_back(nanos: i64, shift in 0..63) {
        let duration: GoDuration = format!("{}ns", nanos >> shift).parse().unwrap();
        prop_assert_eq!(duration.to_string().parse(), Ok(duration));
    }

    #[test]
    fn any_flag_is_refused_or_prints_as_an_equal_flag(
        key in prop::sample::select(Key::ALL),
        text in r#"((memory|pid)\.available[<=])?[-+0-9.eE%Mims ,<="é]{0,8}"#,
    ) {
        let merge = |text: &str| {
            let mut layers = Layers::new(Version::NEWEST);
            layers.flag(key, Some(text), Origin::Override);
            Policy::merge(&layers)
        };
        let policy = merge(&text);
        if let Some(refusal) = policy.refusals().first() {
            prop_assert_eq!(&refusal.origin, &Origin::Override);
        } else {
            prop_assert_eq!(&merge(&policy.setting(key).to_string()), &policy);
        }
    }

    #[test]
    fn a_file_without_a_header_is_refused_whatever_it_holds(
        text in r#"[-a-z:&*!|>'"\[\]{},#\n\t é\x00]{0,60}"#,
    ) {
        let mut layers = Layers::new(Version::NEWEST);
        layers.config_file("config.yaml", text.as_bytes());
        prop_assert_eq!(Policy::merge(&layers).refusals().len(), 1);
    }

    /// Checks the engine against a definition in terms of the whole history, with no timers.
    #[test]
    fn the_engine_follows_from_the_history(
        values in series(),
        grace in 0_u64..50,
        reclaim in 0_u64..60,
        transition in 0_u64..60,
    ) {
        let mut engine = engine(grace, reclaim, transition);
        let mut met: Vec<bool> = Vec::new();
        let armed = |met: &[bool]| {
            let run = met.iter().rev().take_while(|&&met| met).count() as u64;
            run > 0 && (run - 1) * 10 >= grace
        };
        for (step, value) in (0..).zip(values) {
            let level = 100
                + if armed(&met) {
                    reclaim.cast_signed()
                } else {
                    0
                };
            met.push(value.is_some_and(|value| value < level));
            let recent = (0..)
                .zip(met.iter().rev())
                .any(|(age, &met)| met && age * 10 < transition);
            let status = if recent {
                Status::True
            } else {
                match value {
                    None => Status::Unknown,
                    Some(_) => Status::False,
                }
            };
            let seen = engine.observe(Duration::from_secs(step * 10), &pids(value));
            prop_assert_eq!(seen.condition(Condition::PidPressure).status, status);
            prop_assert_eq!(seen.thresholds[0].phase == Phase::Armed, armed(&met));
        }
    }

    #[test]
    fn samples_between_passes_change_no_pass(values in series(), noise in series()) {
        let mut sparse = engine(20, 30, 30);
        let mut dense = engine(20, 30, 30);
        for ((step, value), noise) in (0..).zip(values).zip(noise) {
            let at = Duration::from_secs(step * 10);
            prop_assert_eq!(
                dense.observe(at, &pids(value)),
                sparse.observe(at, &pids(value))
            );
            dense.observe(at + Duration::from_secs(step % 9 + 1), &pids(noise));
        }
    }
}
