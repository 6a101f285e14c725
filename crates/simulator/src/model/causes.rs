//! Follows the pods' use as an agent would, to know whose growth is behind a page.

use std::time::Duration;

use evictcast_node::deaths::history::UseHistory;
use evictcast_node::pods::active;
use evictcast_node::pods::live_blame::Curves;
use evictcast_node::pods::page_causes::{PageCauses, SignalAtRisk};

use super::{Model, duration};

const CALM_ROUND: Duration = Duration::from_mins(1);
const ROUND_AT_RISK: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct CauseTracker {
    history: UseHistory,
    pub causes: PageCauses,
    /// When the pods' use was last taken.
    last_round: Option<Duration>,
}

impl CauseTracker {
    /// Like the agent, it takes the pods' use more often while a signal is at risk.
    pub(crate) fn follow(&mut self, model: &Model) {
        let at = duration(model.now);
        let at_risk = SignalAtRisk::all(&model.sample, &model.assessment);
        let wait = if at_risk.is_empty() {
            CALM_ROUND
        } else {
            ROUND_AT_RISK
        };
        if self.last_round.is_some_and(|last| at < last + wait) {
            return;
        }
        self.last_round = Some(at);
        let Ok(summary) = model.summary() else {
            return;
        };
        let listed = model.listed();
        let pods = active(&listed, &summary);
        let version = model.scenario.policy.version();
        let history = &mut self.history;
        history.push(model.now, &model.sample, &model.rules, version, &pods);
        self.causes.update(
            &at_risk,
            model.rules,
            &pods,
            |signal| Curves {
                signal,
                now: model.now,
                available: history.available(signal),
                pods: history.pods(signal),
            },
            |pod| model.budget_cover(pod),
        );
    }
}
