//! Random choices.

use std::f64::consts::TAU;
use std::ops::Range;

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn even(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * self.0.f64()
    }

    /// Each doubling is as likely as the next.
    pub fn wide(&mut self, range: Range<f64>) -> f64 {
        self.even(range.start.ln()..range.end.ln()).exp()
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.0.f64()).ln()).sqrt() * (TAU * self.0.f64()).cos()
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.0.f64() < share
    }

    /// One of some choices, each with its weight.
    pub fn pick<T: Copy>(&mut self, choices: &[(u32, T)]) -> T {
        let mut left = self.0.u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
        for &(weight, choice) in choices {
            let Some(rest) = left.checked_sub(weight) else { return choice };
            left = rest;
        }
        unreachable!("the weights add up to more than was drawn")
    }
}
