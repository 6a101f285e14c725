//! How likely an eviction is by each time. Times are in seconds.

use super::bins::{self, BINS, PER_DOUBLING};

/// The edge from which on the model tells no time from another, nor from never.
const LAST: usize = BINS - 1;
/// Times are compared in steps of this much of a bin.
const STEP: f64 = 0.25;

/// The chance that it has come by the start of each bin.
#[derive(Clone, Debug)]
pub struct Odds([f64; BINS]);

impl Odds {
    pub fn new(scores: &[f32; BINS]) -> Self {
        let highest = scores.iter().copied().fold(f32::MIN, f32::max);
        let mut sum = 0.0;
        let before = scores.map(|score| {
            let before = sum;
            sum += f64::from((score - highest).exp());
            before
        });
        Self(before.map(|weight| weight / sum))
    }

    /// The furthest that the model looks.
    pub fn horizon() -> f64 {
        bins::seconds(LAST as f64)
    }

    /// The chance that it comes within the horizon.
    pub fn at_all(&self) -> f64 {
        self.0[LAST]
    }

    pub fn within(&self, seconds: f64) -> f64 {
        self.before(bins::position(seconds))
    }

    /// The chance that this time is right within a factor of two.
    pub fn near(&self, seconds: f64) -> f64 {
        self.around(bins::position(seconds))
    }

    /// The time by which it has come with this chance, if it comes at all.
    pub fn quantile(&self, share: f64) -> f64 {
        let chance = share * self.at_all();
        let bin = self.0.partition_point(|before| *before < chance).clamp(1, LAST) - 1;
        let width = (self.0[bin + 1] - self.0[bin]).max(f64::MIN_POSITIVE);
        bins::seconds(bin as f64 + (chance - self.0[bin]) / width)
    }

    /// The time nearest to this one whose chance of being right within a factor of two is no more
    /// than `slack` below the best.
    pub fn hedge(&self, seconds: f64, slack: f64) -> f64 {
        let positions = (0..).map(|n| f64::from(n) * STEP).take_while(|at| *at <= LAST as f64);
        let best = positions.max_by(|a, b| self.around(*a).total_cmp(&self.around(*b)));
        let best = best.unwrap_or_default();
        let enough = self.around(best) - slack;
        let [from, to] = [-STEP, STEP].map(|step| {
            let further = (1..=12).map(|n| best + f64::from(n) * step);
            further.take_while(|at| self.around(*at) >= enough).last().unwrap_or(best)
        });
        seconds.clamp(bins::seconds(from), bins::seconds(to))
    }

    fn around(&self, position: f64) -> f64 {
        self.before(position + PER_DOUBLING) - self.before(position - PER_DOUBLING)
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is clamped")]
    fn before(&self, position: f64) -> f64 {
        let position = position.clamp(0.0, LAST as f64);
        let bin = (position as usize).min(LAST - 1);
        self.0[bin] + (self.0[bin + 1] - self.0[bin]) * (position - bin as f64)
    }
}
