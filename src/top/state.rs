//! What one read of a node comes to. It is small, so that one can be kept for each node.

use evictcast_formats::agent_status::AgentStatus;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::standing::Standing;
use evictcast_node::model::verdict::Verdict;
use evictcast_report::status_text;
use evictcast_signals::{ConditionState, Observation, Outlook, Signal, ThresholdState};

use super::pods::PodsState;

pub(super) struct NodeState {
    /// The second at which it was read.
    pub read_at: i64,
    /// The second at which its figures were measured. Its forecasts count from then.
    pub measured_at: i64,
    pub standing: Standing,
    /// The first line of `status`.
    pub headline: String,
    /// What could not be read.
    pub gap: Option<String>,
    pub knows_thresholds: bool,
    pub signals: Vec<SignalState>,
    pub conditions: Vec<ConditionState>,
    pub forecaster: Forecaster,
    pub pods: PodsState,
}

pub(super) struct SignalState {
    pub signal: Signal,
    pub seen: Observation,
    pub thresholds: Vec<ThresholdState>,
    pub outlook: Option<Outlook>,
}

/// Whose forecast and timers a state has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Forecaster {
    /// The node's agent, or that of a scenario or a recording.
    Agent,
    /// Ours. A timer may have begun before our first reading.
    Here,
}

/// A node, as a feed has read it.
pub(super) struct Look<'a> {
    pub snapshot: &'a Snapshot,
    pub read_at: i64,
    pub measured_at: i64,
    pub forecaster: Forecaster,
    pub agent: Option<&'a AgentStatus>,
    pub gap: Option<String>,
}

impl NodeState {
    pub(super) fn new(look: Look, pods: PodsState) -> Self {
        let snapshot = look.snapshot;
        let assessment = &snapshot.assessment;
        let mut verdict = Verdict::of_node(snapshot);
        let mut headline = status_text::headline_text(snapshot);
        if look.gap.is_some() && verdict.with_gap() != verdict {
            verdict = verdict.with_gap();
            "PARTLY CHECKED: no threshold is met.".clone_into(&mut headline);
        }

        let mut signals = Vec::new();
        for (signal, seen) in snapshot.sample.observations() {
            if status_text::is_shown(snapshot, signal) {
                signals.push(SignalState {
                    signal,
                    seen,
                    thresholds: assessment.thresholds_on(signal).copied().collect(),
                    outlook: assessment.outlook(signal).copied(),
                });
            }
        }
        Self {
            read_at: look.read_at,
            measured_at: look.measured_at,
            standing: Standing {
                verdict,
                closest: snapshot.closest(),
                outlook: assessment.soonest_forecast().copied(),
                has_warning: snapshot.checked.has_warning(),
            },
            headline,
            gap: look.gap,
            knows_thresholds: snapshot.node.policy().doubt().is_none(),
            signals,
            conditions: assessment.conditions.clone(),
            forecaster: look.forecaster,
            pods,
        }
    }

    /// With `None`, or a signal that the node lacks, it is the closest one.
    pub(super) fn signal(&self, chosen: Option<Signal>) -> Option<&SignalState> {
        let find =
            |signal: Option<Signal>| self.signals.iter().find(|it| Some(it.signal) == signal);
        let closest = self.standing.closest.map(|it| it.signal());
        find(chosen).or(find(closest)).or(self.signals.first())
    }
}
