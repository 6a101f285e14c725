//! How a culprit's use grows.

use crate::dice::Dice;
use crate::{DAY, HOUR, MINUTE};

#[derive(Clone, Copy)]
enum Shape {
    Straight,
    Quickening(f64),
    Slowing(f64),
    /// By fits and starts, in so many pieces.
    Uneven(f64),
    Stairs(f64),
    /// Under so many teeth of this height.
    Toothed(f64, f64),
    /// A slow leak with this share of the whole, which a fast one joins at this point.
    Joined(f64, f64),
}

pub struct Leak {
    shape: Shape,
    /// About how long it takes to use up the room, in seconds.
    pub build_up: f64,
    /// The share of the room at which it stops by itself, if it does.
    cap: Option<f64>,
    /// What an uneven leak has used at the end of each piece.
    corners: Vec<f64>,
}

impl Leak {
    pub fn new(dice: &mut Dice) -> Self {
        let (shortest, longest) = dice.pick(&[
            (2, (0.5 * MINUTE, 12.0 * MINUTE)),
            (13, (12.0 * MINUTE, 7.0 * HOUR)),
            (6, (7.0 * HOUR, 7.0 * DAY)),
        ]);
        let pieces = dice.wide(9.0..36.0);
        let shapes = [
            (2, Shape::Straight),
            (1, Shape::Quickening(dice.even(1.0..3.0))),
            (1, Shape::Slowing(dice.wide(1.0..5.0))),
            (1, Shape::Uneven(pieces)),
            (1, Shape::Stairs(pieces)),
            (1, Shape::Toothed(dice.wide(4.0..40.0), dice.even(0.07..0.2))),
            (1, Shape::Joined(dice.even(0.1..0.4), dice.even(0.3..0.8))),
        ];
        let pace = |used: &mut f64, _| {
            *used += dice.even(-0.4..2.4).max(0.0) / pieces;
            Some(*used)
        };
        Self {
            corners: (0..100).scan(0.0, pace).collect(),
            shape: dice.pick(&shapes),
            build_up: dice.wide(shortest..longest),
            cap: dice.chance(0.15).then(|| dice.even(0.1..0.9)),
        }
    }

    /// The share of the room that it has used at this age. It goes on for twice its build-up.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a small index")]
    pub fn used(&self, age: f64) -> f64 {
        let x = (age / self.build_up).clamp(0.0, 2.0);
        let share = match self.shape {
            Shape::Straight => x,
            Shape::Quickening(bend) => (bend * x).exp_m1() / bend.exp_m1(),
            Shape::Slowing(bend) => (bend * x).ln_1p() / bend.ln_1p(),
            Shape::Uneven(pieces) => {
                let piece = (x * pieces) as usize;
                let [from, to] = [piece, piece + 1].map(|n| self.corners[n] - self.corners[0]);
                from + (to - from) * (x * pieces).fract()
            }
            Shape::Stairs(pieces) => (x * pieces).floor() / pieces,
            Shape::Toothed(teeth, height) => x + height * (x * teeth).fract(),
            Shape::Joined(slow, at) => slow * x + (1.0 - slow) * ((x - at) / (1.0 - at)).max(0.0),
        };
        share.min(self.cap.unwrap_or(f64::MAX))
    }
}
