//! The plan and the regulator against a model node. Nothing here applies pressure.

use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Key, Layers, Layout, Observation, Origin, Policy, Signal, Version};
use proptest::prelude::*;

use super::TICK;
use super::meter::Meter;
use super::plan::{DrillNode, Plan, granule};
use super::regulator::{DrillEnd, DrillProgress, Fault, Regulator};
use super::request::{Aim, LONGEST, Request, SIGNALS, Size};

const MI: i64 = 1 << 20;
const GI: i64 = 1 << 30;
const MEMORY: Meter = Meter::Signal(Signal::Memory);
const HARD: &str = "memory.available<500Mi,nodefs.available<10%,imagefs.available<15%,nodefs.\
                    inodesFree<5%,pid.available<10%";

/// A half-empty node with one disk.
fn facts(signal: Signal, hard: &str) -> DrillNode {
    let mut layers = Layers::new(Version::minor(34));
    layers.flag(Key::EvictionHard, Some(hard), Origin::Flag(None));
    let meters = Signal::ALL
        .iter()
        .map(|signal| Meter::Signal(*signal))
        .chain([Meter::MemAvailable]);
    let half_empty = |meter: Meter| {
        let capacity = match meter.resource().name() {
            "memory" => 8 * GI,
            "ephemeral-storage" => 100 * GI,
            _ => 40_000,
        };
        (
            meter,
            Ok(Observation {
                available: capacity / 2,
                capacity,
            }),
        )
    };
    let is_twin = |other: &&Signal| {
        **other == signal || (other.filesystem().is_some() && other.resource() == signal.resource())
    };
    DrillNode {
        readings: meters.map(half_empty).collect(),
        thresholds: Policy::merge(&layers).thresholds(Some(Layout::Single)),
        same_filesystem: Signal::ALL.iter().filter(is_twin).copied().collect(),
        is_tmpfs: false,
    }
}

fn with(mut facts: DrillNode, meter: Meter, available: i64) -> DrillNode {
    facts
        .readings
        .get_mut(&meter)
        .unwrap()
        .as_mut()
        .unwrap()
        .available = available;
    facts
}

fn request(signal: Signal, aim: Aim) -> Request {
    let rate = Some(Size::Percent(2.0));
    Request {
        signal,
        aim,
        rate,
        hold: Duration::from_secs(30),
        deadline: None,
    }
}

fn above(amount: i64) -> Aim {
    Aim::Above(Size::Units(amount))
}

fn below(amount: i64) -> Aim {
    Aim::Below(Size::Units(amount))
}

pub(super) fn plan_of(signal: Signal) -> Plan {
    Plan::new(
        &request(signal, Aim::Above(Size::Percent(2.0))),
        &facts(signal, HARD),
    )
    .unwrap()
}

fn refusal(request: Request, facts: &DrillNode) -> String {
    Plan::new(&request, facts)
        .unwrap_err()
        .message()
        .unwrap()
        .to_owned()
}

/// One tick: its time, what was available, and what was held before and after.
type Tick = (Duration, i64, i64, i64);

/// Runs a drill to its end. `available` gives the signal from the tick's number and the ballast.
fn play(plan: &Plan, available: impl Fn(u32, i64) -> i64) -> (DrillEnd, DrillProgress, Vec<Tick>) {
    let mut regulator = Regulator::new(plan);
    let mut ticks = Vec::new();
    let mut node = facts(plan.signal, HARD);
    for n in 0.. {
        let now = TICK * n;
        let held = regulator.progress.held;
        node = with(node, Meter::Signal(plan.signal), available(n, held));
        match regulator.step(now, &node.readings) {
            Ok(next) => ticks.push((now, available(n, held), held, next)),
            Err(ending) => return (ending, regulator.progress, ticks),
        }
        assert!(now < plan.deadline, "it outlasted its deadline");
    }
    unreachable!()
}

#[test]
fn on_one_disk_the_imagefs_threshold_is_the_first_that_nodefs_meets() {
    let plan = plan_of(Signal::NodefsBytes);
    assert_eq!(plan.target, 16_106_128_000 + 2 * GI);
    assert_eq!(plan.limits[0].stop, 16_106_128_000);
}

#[test]
fn a_headroom_too_small_to_steer_by_is_widened() {
    let plan = Plan::new(
        &request(Signal::Memory, above(1)),
        &facts(Signal::Memory, HARD),
    );
    assert_eq!(plan.unwrap().target, 500 * MI + 8 * GI / 800);
}

#[test]
fn it_ramps_at_its_rate_holds_and_completes() {
    let plan = plan_of(Signal::Memory);
    let (ending, progress, ticks) = play(&plan, |_, held| 4 * GI - held);
    assert_eq!(ending, DrillEnd::Completed);
    assert!(
        (0..MI).contains(&(progress.lowest - plan.target)),
        "{progress:?}"
    );
    let arrived = progress.arrived.unwrap();
    assert!(
        arrived.abs_diff(plan.ramp()) < Duration::from_secs(2),
        "{arrived:?}"
    );
    assert_eq!(ticks.last().unwrap().0 + TICK, arrived + plan.hold);
}

#[test]
fn a_rate_of_less_than_a_granule_a_tick_still_adds_up() {
    let slow = Request {
        rate: Some(Size::Units(1)),
        ..request(Signal::Pids, above(15_990))
    };
    let plan = Plan::new(&slow, &facts(Signal::Pids, HARD)).unwrap();
    let (_, progress, _) = play(&plan, |_, held| 20_000 - held);
    assert_eq!(
        (progress.most_held, progress.arrived.unwrap().as_secs()),
        (10, 10)
    );
}

#[test]
fn it_gives_way_to_other_load_and_comes_back() {
    let plan = plan_of(Signal::Memory);
    let other = |n| if (150..200).contains(&n) { 100 * MI } else { 0 };
    let (ending, progress, ticks) = play(&plan, |n, held| 4 * GI - held - other(n));
    assert_eq!(ending, DrillEnd::Completed);
    assert_eq!(ticks[150].3, progress.most_held - 100 * MI);
    assert_eq!(progress.held, progress.most_held);
}

#[test]
fn load_that_reaches_a_threshold_ends_it_since_minimum_reclaim_may_now_apply() {
    let other = |n| if n < 150 { 0 } else { 200 * MI };
    let (ending, ..) = play(&plan_of(Signal::Memory), |n, held| 4 * GI - held - other(n));
    assert!(
        matches!(ending, DrillEnd::Low(MEMORY, left) if left < 500 * MI),
        "{ending:?}"
    );
}

#[test]
fn what_an_eviction_frees_is_not_taken_up() {
    let crossing = request(Signal::Memory, below(50 * MI));
    let plan = Plan::new(&crossing, &facts(Signal::Memory, HARD)).unwrap();
    let freed = |n| if n < 150 { 0 } else { GI };
    let (_, progress, _) = play(&plan, |n, held| 4 * GI - held + freed(n));
    assert_eq!(
        (progress.lowest, progress.available),
        (450 * MI, 450 * MI + GI)
    );
}

#[test]
fn any_gauge_that_is_lost_or_low_ends_it() {
    let plan = plan_of(Signal::Pids);
    let node = facts(Signal::Pids, HARD);
    let step = |node: &DrillNode| Regulator::new(&plan).step(TICK, &node.readings);
    assert!(step(&node).unwrap() > 0);
    assert_eq!(
        step(&with(node.clone(), MEMORY, 510 * MI)),
        Err(DrillEnd::Low(MEMORY, 510 * MI))
    );
    for limit in &plan.limits {
        let mut node = node.clone();
        node.readings
            .insert(limit.meter, Err(Unknown::because("hung")));
        assert_eq!(
            step(&node),
            Err(DrillEnd::Fault(Fault::MeterUnknown(
                limit.meter,
                Unknown::because("hung")
            )))
        );
        node.readings.remove(&limit.meter);
        assert!(matches!(step(&node), Err(DrillEnd::Fault(_))));
    }
}

#[test]
fn ballast_that_counts_against_the_pods_cgroup_stops_short_of_its_threshold() {
    let plan = plan_of(Signal::Memory);
    let pods = Meter::Signal(Signal::AllocatableMemory);
    let mut regulator = Regulator::new(&plan);
    let mut held = 0;
    for n in 0..100 {
        let node = with(facts(Signal::Memory, HARD), MEMORY, 4 * GI - held);
        held = regulator
            .step(TICK * n, &with(node, pods, GI - held).readings)
            .unwrap();
    }
    assert!((550 * MI..570 * MI).contains(&(GI - held)), "{held}");
}

#[test]
fn kernel_memory_raises_the_target() {
    let node = with(facts(Signal::Memory, HARD), Meter::MemAvailable, 3 * GI);
    let plan = Plan::new(&request(Signal::Memory, above(MI)), &node).unwrap();
    assert_eq!(plan.limited_by, Some(Meter::MemAvailable));
    assert!(plan.ballast < 3 * GI - plan.floor);
    assert!(refusal(request(Signal::Memory, below(MI)), &node).contains("cannot be crossed"));
}

#[test]
fn a_drill_that_is_blind_pointless_or_too_costly_is_refused() {
    let memory = Signal::Memory;
    let pids = Signal::Pids;
    let disk = Signal::NodefsBytes;
    let mut blind = facts(pids, HARD);
    blind.readings.insert(MEMORY, Err(Unknown::because("hung")));
    let mut lacking = facts(pids, HARD);
    lacking.readings.remove(&Meter::Signal(pids));
    let slow = Request {
        rate: Some(Size::Units(1)),
        ..request(memory, above(MI))
    };
    for (request, node, words) in [
        (request(pids, above(1)), blind, "unknown: hung"),
        (request(pids, above(1)), lacking, "has no pid.available"),
        (request(pids, below(1)), facts(pids, ""), "none to cross"),
        (
            request(memory, below(1)),
            facts(memory, "memory.available<100Mi"),
            "safety floor",
        ),
        (
            request(memory, above(i64::MAX)),
            facts(memory, HARD),
            "nothing to take",
        ),
        (
            request(pids, above(1)),
            with(facts(pids, HARD), MEMORY, 400 * MI),
            "already",
        ),
        (
            request(pids, above(1)),
            with(facts(pids, HARD), MEMORY, GI),
            "can be spared",
        ),
        (
            request(disk, above(1)),
            DrillNode {
                is_tmpfs: true,
                ..facts(disk, HARD)
            },
            "spared",
        ),
        (slow, facts(memory, HARD), "raise --rate"),
    ] {
        let why = refusal(request, &node);
        assert!(why.contains(words), "{why}");
    }
}

fn any_plan() -> impl Strategy<Value = (Plan, bool)> {
    let share = |range: std::ops::Range<f64>| range.prop_map(Size::Percent);
    let parts = (
        0..SIGNALS.len(),
        any::<bool>(),
        share(0.001..30.0),
        share(0.5..99.0),
        1..60_u64,
    );
    parts.prop_filter_map("refused", |(signal, crosses, size, rate, deadline)| {
        let signal = SIGNALS[signal];
        let aim = if crosses { Aim::Below } else { Aim::Above }(size);
        let deadline = Some(Duration::from_secs(deadline));
        let request = Request {
            rate: Some(rate),
            deadline,
            ..request(signal, aim)
        };
        Some((Plan::new(&request, &facts(signal, HARD)).ok()?, crosses))
    })
}

proptest! {
    #![proptest_config(evictcast_testkit::seeded())]

    #[test]
    fn by_itself_it_passes_no_floor_and_unbidden_no_threshold((plan, crosses) in any_plan()) {
        let (ending, progress, _) = play(&plan, |_, held| plan.start.available - held);
        prop_assert!(matches!(ending, DrillEnd::Completed | DrillEnd::Deadline));
        prop_assert!(progress.lowest >= plan.target && plan.target > plan.floor);
        let is_short = plan
            .thresholds
            .iter()
            .all(|(_, level)| plan.target >= *level);
        prop_assert_eq!(is_short, !crosses);
        prop_assert!(plan.deadline <= LONGEST);
    }

    #[test]
    fn a_signal_that_falls_twice_as_fast_is_not_overshot((plan, _) in any_plan()) {
        let (_, progress, _) = play(&plan, |_, held| plan.start.available - 2 * held);
        prop_assert!(progress.lowest >= plan.target - granule(plan.signal.resource()));
    }

    #[test]
    fn under_any_other_load_it_keeps_its_bounds(
        (plan, _) in any_plan(),
        load in prop::collection::vec(-20..30_i64, 1..40),
    ) {
        let other = |n: u32| plan.start.capacity / 1000 * load[n as usize / 5 % load.len()];
        let (_, _, ticks) = play(&plan, |n, held| plan.start.available - held - other(n));
        for (now, available, before, after) in ticks {
            prop_assert!((0..=plan.ballast).contains(&after));
            prop_assert!(after as f64 <= plan.rate as f64 * now.as_secs_f64() + 1.0);
            prop_assert!(available >= plan.limits[0].stop);
            // Whatever it goes on holding leaves the target available.
            prop_assert!(after == 0 || available - (after - before) >= plan.target);
        }
    }
}
