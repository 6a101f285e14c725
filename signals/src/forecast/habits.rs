//! The falls that a signal has come back from.

use super::fit::{Fit, Point};

const KEPT: usize = 16;
const MEMORY: f64 = 8.0 * 86_400.0;

/// A fall from its start to the lowest reading since.
#[derive(Clone, Copy, Debug)]
pub struct Fall {
    pub start: Point,
    pub lowest: f64,
    pub rate: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Habits(Vec<Fall>);

impl Fall {
    fn depth(&self) -> f64 {
        self.start.value - self.lowest
    }

    fn is_as_fast_as(&self, rate: f64, factor: f64) -> bool {
        self.rate <= rate * factor && rate <= self.rate * factor
    }
}

impl Habits {
    pub fn learn(&mut self, fall: Fall) {
        self.0.retain(|old| !(old.is_as_fast_as(fall.rate, 1.2) && old.depth() <= fall.depth()));
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(fall);
    }

    /// Whether such a fall has ended before, at a depth that this one has not passed and that
    /// would leave it above the level.
    pub fn explain(&self, fit: &Fit, top: f64, now: Point, level: f64) -> bool {
        self.0.iter().any(|old| {
            now.at - old.start.at < MEMORY
                && old.is_as_fast_as(fit.rate, 2.0)
                && top - now.value <= 1.1 * old.depth()
                && top - old.depth() > level
        })
    }
}
