//! Whether the kubelet or the runtime stalls for memory. A node can go NotReady that way before
//! the kubelet evicts anything.

use std::time::Duration;

use crate::host::stall::DAEMONS;
use crate::host::stall::Stalls;

/// The share of time stalled from which to warn. docs/reference/deaths.md says why it is so low.
const LEVEL: f64 = 0.01;
/// Stalls come in waves, so a warning outlasts the last by this long.
const HOLD: Duration = Duration::from_secs(300);
const NOT_READ: &str = "it is read only on the node";

#[derive(Clone, Debug, PartialEq)]
pub struct Thrashing {
    pub stalls: Stalls,
    /// `None` if neither daemon's figure is known.
    pub is_warning: Option<bool>,
    last_high: Option<Duration>,
}

impl Default for Thrashing {
    fn default() -> Self {
        Self::told(DAEMONS.map(|_| Err(NOT_READ.to_owned())), None)
    }
}

impl Thrashing {
    /// As an agent reported it.
    pub fn told(stalls: Stalls, is_warning: Option<bool>) -> Self {
        Self { stalls, is_warning, last_high: None }
    }

    pub fn observe(&mut self, now: Duration, stalls: Stalls) {
        self.stalls = stalls;
        let is_high = self.worst().map(|(_, share)| share >= LEVEL);
        self.last_high = (is_high == Some(true)).then_some(now).or(self.last_high);
        let is_held = self.last_high.is_some_and(|at| now.saturating_sub(at) < HOLD);
        self.is_warning = is_held.then_some(true).or(is_high);
    }

    /// The daemon that stalls most, and its share.
    pub fn worst(&self) -> Option<(&'static str, f64)> {
        let known = DAEMONS
            .into_iter()
            .zip(&self.stalls)
            .filter_map(|(daemon, stall)| Some((daemon, *stall.as_ref().ok()?)));
        known.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// What there is to say, unless all is well.
    pub fn remark(&self) -> Option<String> {
        match (self.is_warning, self.worst(), &self.stalls[0]) {
            (Some(true), Some((daemon, share)), _) if share >= LEVEL => Some(format!(
                "the {daemon} spends {:.0}% of its time waiting for memory, so the node may go NotReady",
                share * 100.0
            )),
            (Some(true), ..) => Some(
                "the kubelet or the runtime stalled for memory in the last five minutes".to_owned(),
            ),
            (.., Err(why)) if why != NOT_READ => {
                Some(format!("the kubelet's stalls for memory cannot be watched: {why}"))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_daemon_raises_it_for_five_minutes_and_no_figure_is_not_calm() {
        let mut thrashing = Thrashing::default();
        let rounds = [(0, None), (10, Some(0.009)), (20, Some(0.4)), (310, None), (320, Some(0.0))];
        let seen = rounds.map(|(second, runtime)| {
            thrashing.observe(
                Duration::from_secs(second),
                [Err("hidden".to_owned()), runtime.ok_or("no PSI".to_owned())],
            );
            thrashing.is_warning
        });
        assert_eq!(seen, [None, Some(false), Some(true), Some(true), Some(false)]);
    }
}
