//! Whether the kubelet or the runtime stalls for memory. A node can go NotReady that way before
//! the kubelet evicts anything.

use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;

use crate::host::stall::{DAEMONS, Stalls};

/// The share of time stalled from which to warn. docs/reference/deaths.md says why it is so low.
const LEVEL: f64 = 0.01;
/// Stalls come in waves, so a warning outlasts the last by this long.
const HOLD: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub struct Thrashing {
    pub stalls: Stalls,
    /// `None` if neither daemon's figure is known.
    pub is_warning: Option<bool>,
    last_high: Option<Duration>,
}

struct DaemonStall {
    daemon: &'static str,
    share: f64,
}

impl Default for Thrashing {
    fn default() -> Self {
        Self::unknown(&Unknown::ReadOnlyOnNode)
    }
}

impl Thrashing {
    pub fn unknown(why: &Unknown) -> Self {
        Self::reported(DAEMONS.map(|_| Err(why.clone())), None)
    }

    /// As an agent reported it.
    pub fn reported(stalls: Stalls, is_warning: Option<bool>) -> Self {
        Self {
            stalls,
            is_warning,
            last_high: None,
        }
    }

    pub fn observe(&mut self, now: Duration, stalls: Stalls) {
        self.stalls = stalls;
        let is_high = self.worst().map(|worst| worst.share >= LEVEL);
        if is_high == Some(true) {
            self.last_high = Some(now);
        }
        let is_held = self
            .last_high
            .is_some_and(|at| now.saturating_sub(at) < HOLD);
        self.is_warning = if is_held { Some(true) } else { is_high };
    }

    fn worst(&self) -> Option<DaemonStall> {
        DAEMONS
            .into_iter()
            .zip(&self.stalls)
            .filter_map(|(daemon, stall)| {
                Some(DaemonStall {
                    daemon,
                    share: *stall.as_ref().ok()?,
                })
            })
            .max_by(|a, b| a.share.total_cmp(&b.share))
    }

    /// What there is to say, unless all is well.
    pub fn remark(&self) -> Option<String> {
        if self.is_warning == Some(true) {
            return Some(match self.worst() {
                Some(DaemonStall { daemon, share }) if share >= LEVEL => format!(
                    "the {daemon} spends {:.0}% of its time waiting for memory, so the node may \
                     go NotReady",
                    share * 100.0
                ),
                _ => "the kubelet or the runtime stalled for memory in the last five minutes"
                    .to_owned(),
            });
        }
        let [kubelets, _runtimes] = &self.stalls;
        match kubelets {
            Ok(_) | Err(Unknown::ReadOnlyOnNode) => None,
            Err(why) => Some(format!("thrashing cannot be detected here: {why}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_daemon_raises_it_for_five_minutes_and_no_figure_is_not_calm() {
        let mut thrashing = Thrashing::default();
        let rounds = [
            (0, None),
            (10, Some(0.009)),
            (20, Some(0.4)),
            (310, None),
            (320, Some(0.0)),
        ];
        let seen = rounds.map(|(second, runtime)| {
            thrashing.observe(
                Duration::from_secs(second),
                [
                    Err(Unknown::because("hidden")),
                    runtime.ok_or(Unknown::because("no PSI")),
                ],
            );
            thrashing.is_warning
        });
        assert_eq!(
            seen,
            [None, Some(false), Some(true), Some(true), Some(false)]
        );
    }
}
