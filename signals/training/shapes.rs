//! Bold shapes on a quiet signal, which everyday load seldom shows. Amounts are shares of the capacity.

use crate::dice::Dice;
use crate::{DAY, HOUR, MINUTE, PASS, passes};

/// The headroom at each pass.
pub fn headroom(dice: &mut Dice) -> Vec<f64> {
    type Shape = fn(&mut Dice) -> Vec<f64>;
    let shapes: [(u32, Shape); 3] = [(4, steps), (3, fall), (4, teeth)];
    dice.pick(&shapes)(dice)
}

fn trace(duration: f64, mut at: impl FnMut(f64) -> f64) -> Vec<f64> {
    (0..passes(duration)).map(|n| at(n as f64 * PASS)).collect()
}

fn ramp(age: f64, lasts: f64) -> f64 {
    (age / lasts).clamp(0.0, 1.0)
}

/// A few pulls or start-ups, on a drift that leads nowhere. The last may end below the level.
fn steps(dice: &mut Dice) -> Vec<f64> {
    let (room, drift) =
        (dice.even(0.05..0.9), dice.pick(&[(2, 0.0), (1, 1.0)]) * dice.wide(1e-9..1e-8));
    let (mut left, mut at, mut all) = (room, 0.0, Vec::new());
    for _ in 0..dice.pick(&[(5, 1), (2, 2), (1, 3)]) {
        let lasts = dice.wide(1.0..4.0 * MINUTE);
        let depth = left * dice.pick(&[(3, 0.97), (1, 1.3)]) * dice.even(0.02..1.0).sqrt();
        at += dice.wide(PASS..DAY);
        all.push((at, lasts, depth));
        left = (left - depth).max(0.0);
    }
    trace(at + dice.wide(HOUR..DAY), |now| {
        let used = all.iter().map(|(at, lasts, depth)| depth * ramp(now - at, *lasts));
        room - drift * now - used.sum::<f64>()
    })
}

/// A straight fall, which may stop for good before the level.
fn fall(dice: &mut Dice) -> Vec<f64> {
    let (room, lasts) = (dice.even(0.05..0.9), dice.wide(5.0 * MINUTE..4.0 * DAY));
    let onset = dice.pick(&[(1, 0.0), (2, 1.0)]) * dice.wide(MINUTE..DAY);
    let stop = if dice.chance(0.2) { dice.even(0.4..1.0) } else { 2.0 };
    trace(onset + 3.0 * lasts + HOUR, |now| room * (1.0 - ((now - onset) / lasts).clamp(0.0, stop)))
}

/// A tall saw-tooth. It may clear the level or cross it each time, sink, or one day not be reset.
fn teeth(dice: &mut Dice) -> Vec<f64> {
    let (height, period) = (dice.wide(0.03..0.6), dice.wide(4.0 * MINUTE..12.0 * HOUR));
    let crosses = dice.chance(0.12);
    let margin = if crosses { -dice.even(0.01..0.5) * height } else { dice.wide(0.01..0.35) };
    let (teeth, phase) =
        (dice.even(3.0..16.0).floor(), dice.pick(&[(1, 0.0), (2, 1.0)]) * dice.even(0.0..1.0));
    let spread = dice.pick(&[(2, 0.0), (1, 1.0)]) * dice.even(0.0..0.15);
    let (runs_away, sinks) = dice.pick(&[(5, (false, 0.0)), (3, (true, 0.0)), (2, (false, 1.0))]);
    let sinking = sinks * margin.max(0.0) / (teeth * period);
    let overrun = (margin.max(0.0) / height * period).min(2.0 * DAY);

    let (mut start, mut ends) = (-phase * period, (1.0 - phase) * period);
    let duration = (teeth + 2.0) * period + if runs_away { overrun } else { 0.0 } + 10.0 * MINUTE;
    trace(duration, |now| {
        if now >= ends && !(runs_away && now > teeth * period) {
            (start, ends) = (ends, ends + period * (1.0 + spread * dice.even(-1.0..1.0)));
        }
        margin + height * (1.0 - (now - start) / period) - sinking * now
    })
}
