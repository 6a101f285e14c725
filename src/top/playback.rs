//! The clock of a scenario or a recording, which the keys move and the feed follows.

use std::time::Duration;

const SPEEDS: [f64; 8] = [1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

/// Its times are in seconds.
pub(super) struct Playback {
    pub start: i64,
    pub end: i64,
    /// Whether those are Unix times. A simulation's begin at 0.
    pub has_dates: bool,
    /// How far the feed has come.
    pub shown: i64,
    /// Set during a long seek, while the nodes on the board are not of that time.
    pub is_behind: bool,
    wanted: f64,
    pub speed: f64,
    pub is_paused: bool,
}

impl Playback {
    pub(super) fn new([start, end]: [i64; 2], has_dates: bool, from: i64, speed: f64) -> Self {
        Self {
            start,
            end,
            has_dates,
            shown: start,
            is_behind: true,
            wanted: from.clamp(start, end) as f64,
            speed,
            is_paused: false,
        }
    }

    #[expect(clippy::cast_possible_truncation, reason = "it is between two i64")]
    pub(super) fn wanted(&self) -> i64 {
        self.wanted as i64
    }

    pub(super) fn has_ended(&self) -> bool {
        self.shown >= self.end
    }

    /// The clock waits for a feed that is behind, so a speed that is too high only runs slower.
    pub(super) fn pass(&mut self, real_time: Duration) {
        if !self.is_paused && !self.is_behind {
            self.move_by(real_time.as_secs_f64() * self.speed);
        }
    }

    pub(super) fn move_by(&mut self, seconds: f64) {
        self.wanted = (self.wanted + seconds).clamp(self.start as f64, self.end as f64);
    }

    pub(super) fn go_faster(&mut self) {
        let faster = SPEEDS.into_iter().find(|it| *it > self.speed);
        self.speed = faster.unwrap_or(self.speed);
    }

    pub(super) fn go_slower(&mut self) {
        let slower = SPEEDS.into_iter().rfind(|it| *it < self.speed);
        self.speed = slower.unwrap_or(self.speed);
    }
}
