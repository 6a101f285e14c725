//! Puts a fresh read of a real node on the board, with its agent's forecast or with our own.

use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::text::span_of;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::Summary;
use evictcast_node::model::agent_view;
use evictcast_node::model::snapshot::Snapshot;
use jiff::Timestamp;

use crate::top::board::SharedBoard;
use crate::top::forecast::OwnForecast;
use crate::top::pods::{PodWatcher, PodsState};
use crate::top::state::{Forecaster, Look, NodeState};

/// The kubelet measures memory at least this often, in seconds. A time that is further back shows
/// that its clock is not ours.
const MOST_LAG: i64 = 20;
/// Past this, in seconds, the kubelet's times are not used at all.
const MOST_SKEW: i64 = 120;

/// In seconds. A kubelet that gives the same time for longer than this has stopped measuring.
const STUCK: i64 = 75;

/// What is remembered of a node from one read to the next.
#[derive(Default)]
pub(super) struct LiveNode {
    forecast: OwnForecast,
    pods: PodWatcher,
    /// The kubelet's last time of measuring, and the second at which we first saw that.
    measured: Option<(Timestamp, i64)>,
}

pub(super) struct Read<'a> {
    pub snapshot: Snapshot,
    /// When the figures arrived. Other requests may have taken long after that.
    pub arrived: Timestamp,
    /// When the kubelet measured the figures, if they are its own. It repeats them for a while.
    pub measured: Option<Timestamp>,
    pub pods: Result<(&'a Summary, &'a [ListedPod]), String>,
    pub agent: Option<&'a AgentStatus>,
    pub gap: Option<String>,
    pub with_orders: bool,
}

impl LiveNode {
    pub(super) fn show(&mut self, board: &SharedBoard, name: &str, read: Read) {
        let Read { mut snapshot, .. } = read;
        let now = read.arrived.as_second();
        let is_repeated = self
            .measured
            .is_some_and(|(known, _)| Some(known) == read.measured);
        if !is_repeated {
            self.measured = read.measured.map(|time| (time, now));
        }
        let first_seen = self.measured.map_or(now, |(_, second)| second);
        if now - first_seen > STUCK {
            if let Some(row) = board.lock().nodes.get_mut(name) {
                let time = span_of(now - first_seen);
                row.failure = Some(format!("the kubelet has measured nothing new for {time}"));
            }
            return;
        }
        let measured = read.measured.map(|it| it.as_second());
        let second = measured
            .filter(|it| (first_seen - it).abs() <= MOST_SKEW)
            .unwrap_or(first_seen);
        let trail = {
            let mut board = board.lock();
            let Some(row) = board.nodes.get_mut(name) else {
                return;
            };
            row.trail.push(second, &snapshot.sample);
            row.trail.clone()
        };

        let mut forecaster = Forecaster::Agent;
        if let Some(status) = read.agent
            && agent_view::add_agents_knowledge(&mut snapshot, status).is_ok()
        {
            agent_view::copy_timers(status, &mut snapshot.assessment);
        } else {
            self.forecast.add_to(&mut snapshot, second, &trail);
            forecaster = Forecaster::Here;
        }
        let look = Look {
            snapshot: &snapshot,
            read_at: now,
            measured_at: second.clamp(now - MOST_LAG, now),
            forecaster,
            agent: read.agent,
            gap: read.gap,
        };
        let pods = match &read.pods {
            Ok((summary, listed)) => self.pods.see(&look, summary, listed, read.with_orders),
            Err(why) => PodsState::unknown(&look, why.clone()),
        };
        let state = NodeState::new(look, pods);

        let mut board = board.lock();
        if let Ok((_, listed)) = read.pods {
            board.deaths.add_pods(name, listed, now);
        }
        board.row(name).show(state);
    }
}
