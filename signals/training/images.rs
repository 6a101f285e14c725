//! Images that pile up with each rollout, until the kubelet collects them.

use std::collections::VecDeque;

use crate::dice::Dice;
use crate::{HOUR, MINUTE};

pub struct Images {
    /// The largest, as a share of the disk.
    size: f64,
    in_use: f64,
    unused: VecDeque<f64>,
    /// Of all of them together.
    pub total: f64,
    next_rollout: f64,
}

impl Images {
    /// The old ones take up to this share of the disk.
    pub fn new(dice: &mut Dice, most: f64) -> Self {
        let size = dice.even(0.004..0.032);
        let mut images =
            Self { size, in_use: 0.0, unused: [].into(), total: 0.0, next_rollout: 0.0 };
        let wanted = dice.even(0.0..most);
        while images.total + 2.0 * size < wanted {
            images.unused.push_back(size);
            images.total += size;
        }
        images
    }

    pub fn roll_out(&mut self, dice: &mut Dice, at: f64) {
        if at >= self.next_rollout {
            self.unused.push_back(self.in_use);
            self.in_use = self.size * dice.even(0.3..1.0);
            self.total += self.in_use;
            self.next_rollout = at + dice.wide(15.0 * MINUTE..14.0 * HOUR);
        }
    }

    /// Removes the oldest until this much is freed, or none is left.
    pub fn collect(&mut self, wanted: f64) {
        let goal = self.total - wanted;
        while self.total > goal
            && let Some(size) = self.unused.pop_front()
        {
            self.total -= size;
        }
    }
}
