//! The eviction loop, step by step.

use std::time::Duration;

use evictcast_signals::*;

fn engine(flags: &[(Key, &str)]) -> Engine {
    let mut layers = Layers::new(Version::minor(34));
    for (key, value) in flags {
        layers.flag(*key, Some(value), Origin::Flag(None));
    }
    let policy = Policy::merge(&layers);
    assert_eq!(policy.refusals(), []);
    Engine::new(&policy, Some(Layout::Single))
}

fn sample(readings: &[(Signal, Reading)]) -> Sample {
    let mut sample = Sample::default();
    for (signal, reading) in readings {
        sample.set(*signal, reading.clone());
    }
    sample
}

fn known(available: i64) -> Reading {
    Reading::Known(Observation {
        available,
        capacity: 1000,
    })
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Feeds `pid.available` one value every ten seconds.
fn play(engine: &mut Engine, values: &[i64]) -> Vec<(Phase, Status)> {
    let step = |(at, &value): (u64, &i64)| {
        let seen = engine.observe(secs(at * 10), &sample(&[(Signal::Pids, known(value))]));
        (
            seen.thresholds[0].phase,
            seen.condition(Condition::PidPressure).status,
        )
    };
    (0..).zip(values).map(step).collect()
}

fn phases(engine: &mut Engine, values: &[i64]) -> Vec<Phase> {
    play(engine, values)
        .into_iter()
        .map(|(phase, _)| phase)
        .collect()
}

const HARD: (Key, &str) = (Key::EvictionHard, "pid.available<100");
const SOFT: (Key, &str) = (Key::EvictionSoft, "pid.available<100");
const GRACE: (Key, &str) = (Key::EvictionSoftGracePeriod, "pid.available=20s");
const RECLAIM: (Key, &str) = (Key::EvictionMinimumReclaim, "pid.available=5%");

#[test]
fn a_threshold_is_met_only_strictly_below_its_level() {
    assert_eq!(
        phases(&mut engine(&[HARD]), &[100, 99]),
        [Phase::Clear, Phase::Armed]
    );
}

#[test]
fn soft_threshold_raises_its_condition_at_once_and_waits_out_its_grace_period() {
    let expected = [Phase::Grace(secs(20)), Phase::Grace(secs(10)), Phase::Armed];
    assert_eq!(
        play(&mut engine(&[SOFT, GRACE]), &[50; 3]),
        expected.map(|p| (p, Status::True))
    );
}

#[test]
fn one_good_reading_restarts_the_grace_period() {
    let seen = phases(&mut engine(&[SOFT, GRACE]), &[50, 50, 100, 50]);
    assert_eq!(seen[2..], [Phase::Clear, Phase::Grace(secs(20))]);
}

#[test]
fn minimum_reclaim_holds_only_an_armed_threshold() {
    let armed = phases(&mut engine(&[HARD, RECLAIM]), &[120, 99, 149, 150, 149]);
    assert_eq!(
        armed,
        [
            Phase::Clear,
            Phase::Armed,
            Phase::Armed,
            Phase::Clear,
            Phase::Clear
        ]
    );
    let in_grace = phases(&mut engine(&[SOFT, GRACE, RECLAIM]), &[99, 120]);
    assert_eq!(in_grace, [Phase::Grace(secs(20)), Phase::Clear]);
}

#[test]
fn a_condition_outlasts_its_threshold_by_the_transition_period() {
    let mut engine = engine(&[HARD, (Key::TransitionPeriod, "30s")]);
    let mut at = |seconds, value| {
        let seen = engine.observe(secs(seconds), &sample(&[(Signal::Pids, known(value))]));
        let state = seen.condition(Condition::PidPressure);
        (state.status, state.clears_in, state.reason())
    };
    assert_eq!(at(0, 500), (Status::False, None, "KubeletHasSufficientPID"));
    assert_eq!(
        at(10, 50),
        (Status::True, Some(secs(30)), "KubeletHasInsufficientPID")
    );
    assert_eq!(
        at(33, 500),
        (Status::True, Some(secs(7)), "KubeletHasInsufficientPID")
    );
    assert_eq!(
        at(40, 500),
        (Status::False, None, "KubeletHasSufficientPID")
    );
}

#[test]
fn with_no_transition_period_a_condition_is_never_true() {
    let seen = play(&mut engine(&[HARD, (Key::TransitionPeriod, "0s")]), &[50]);
    assert_eq!(seen, [(Phase::Armed, Status::False)]);
}

#[test]
fn a_dip_between_passes_moves_headroom_and_nothing_else() {
    let mut engine = engine(&[HARD]);
    let mut at = |seconds, value| {
        let seen = engine.observe(secs(seconds), &sample(&[(Signal::Pids, known(value))]));
        (
            seen.is_pass,
            seen.thresholds[0].headroom,
            seen.thresholds[0].phase,
        )
    };
    assert_eq!(at(3, 500), (true, Some(400), Phase::Clear));
    assert_eq!(at(12, 40), (false, Some(-60), Phase::Clear));
    assert_eq!(at(17, 500), (true, Some(400), Phase::Clear));
    assert_eq!(at(23, 40), (true, Some(-60), Phase::Armed));
}

#[test]
fn only_an_unreadable_signal_with_a_threshold_makes_its_condition_unknown() {
    let status = |readings: &[(Signal, Reading)]| {
        let hard = (
            Key::EvictionHard,
            "nodefs.available<10%,imagefs.available<15%",
        );
        let seen = engine(&[hard]).observe(secs(0), &sample(readings));
        let state = seen.condition(Condition::DiskPressure);
        (state.status, state.message().to_owned())
    };
    let hung = Reading::Unreadable("hung".into());
    let unknown = status(&[
        (Signal::NodefsBytes, known(500)),
        (Signal::ImagefsBytes, hung.clone()),
    ]);
    assert_eq!(
        unknown,
        (
            Status::Unknown,
            "imagefs.available is unknown: hung".to_owned()
        )
    );

    let met = status(&[
        (Signal::NodefsBytes, known(5)),
        (Signal::ImagefsBytes, hung.clone()),
    ]);
    assert_eq!(met, (Status::True, "kubelet has disk pressure".to_owned()));
    assert_eq!(status(&[(Signal::NodefsInodes, hung)]).0, Status::False);
    assert_eq!(
        status(&[(Signal::ImagefsBytes, Reading::Absent("none".into()))]).0,
        Status::False
    );
}

#[test]
fn thresholds_that_could_not_be_read_make_every_condition_unknown() {
    let mut layers = Layers::new(Version::minor(25));
    layers.unread_file("permission denied".to_owned());
    let seen = Engine::new(&Policy::merge(&layers), None).observe(secs(0), &Sample::default());
    assert_eq!(seen.thresholds, []);
    assert!(
        seen.conditions
            .iter()
            .all(|state| state.status == Status::Unknown)
    );
}
