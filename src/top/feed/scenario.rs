//! Plays model nodes: one scenario, or the demo's fleet.

use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::trail::{REACH, Trail};
use evictcast_report::document::Document;
use evictcast_report::relief;
use evictcast_simulator::export::SimulatedAgent;
use evictcast_simulator::scenario::Scenario;

use super::player::{self, Playable};
use super::spawn;
use crate::top::board::{Past, Question, SharedBoard};
use crate::top::playback::Playback;
use crate::top::pods::{PodWatcher, PodsState};
use crate::top::state::{Forecaster, Look, NodeState};

/// Growth is measured over this many seconds at most. A seek looks at no pod before that.
const GROWTH_REACH: i64 = 330;
/// In seconds. A seek looks at the pods this often within that reach.
const GROWTH_STEP: i64 = 30;

/// Each scenario comes with its node's name. `from` is the second to begin at.
pub(crate) fn start(
    scenarios: Vec<(String, Scenario)>,
    from: i64,
    speed: f64,
    board: &SharedBoard,
) -> Result<(), Failure> {
    prepare(&scenarios, from, speed, board);
    let board = board.clone();
    spawn(move || {
        loop {
            player::play(&mut Fleet::new(&scenarios), &board);
        }
    })
}

pub(in crate::top) fn prepare(
    scenarios: &[(String, Scenario)],
    from: i64,
    speed: f64,
    board: &SharedBoard,
) {
    let end = scenarios
        .iter()
        .map(|(_, it)| it.duration)
        .min()
        .unwrap_or(0);
    let mut board = board.lock();
    board.playback = Some(Playback::new([0, end], false, from, speed));
    for (name, _) in scenarios {
        board.row(name).past = Past::Played;
    }
}

pub(in crate::top) struct Fleet<'a>(Vec<ModelNode<'a>>);

struct ModelNode<'a> {
    name: &'a str,
    agent: SimulatedAgent<'a>,
    trail: Trail,
    pods: PodWatcher,
    /// The seconds of its last step, and of the last look at its pods.
    stepped: i64,
    looked: Option<i64>,
    is_shown: bool,
}

impl<'a> Fleet<'a> {
    pub(in crate::top) fn new(scenarios: &'a [(String, Scenario)]) -> Self {
        let node = |(name, scenario): &'a (String, Scenario)| ModelNode {
            name,
            agent: SimulatedAgent::new(scenario),
            trail: Trail::default(),
            pods: PodWatcher::default(),
            stepped: 0,
            looked: None,
            is_shown: false,
        };
        Self(scenarios.iter().map(node).collect())
    }
}

impl ModelNode<'_> {
    fn state(&mut self) -> NodeState {
        self.looked = Some(self.stepped);
        let pods = self.agent.pods();
        let look = Look {
            snapshot: self.agent.snapshot(),
            read_at: self.stepped,
            measured_at: self.stepped,
            forecaster: Forecaster::Agent,
            agent: None,
            gap: None,
        };
        let pods = match pods {
            Ok((summary, listed)) => self.pods.see(&look, &summary, &listed, true),
            Err(why) => PodsState::unknown(&look, why.to_string()),
        };
        NodeState::new(look, pods)
    }
}

impl Playable for Fleet<'_> {
    fn step(&mut self, until: i64, board: &SharedBoard) -> Option<i64> {
        let with_time = self
            .0
            .iter_mut()
            .filter_map(|node| Some((node.agent.next_step()?, node)));
        let (second, node) = with_time.min_by_key(|(second, _)| *second)?;
        if second > until {
            return None;
        }
        for event in node.agent.step(|at| SystemTime::UNIX_EPOCH + at) {
            board.lock().deaths.add_simulated(node.name, &event);
        }
        node.stepped = second;
        node.is_shown = false;
        if until - second <= REACH {
            node.trail.push(second, &node.agent.snapshot().sample);
        }
        if until - second <= GROWTH_REACH && node.looked.is_none_or(|at| second - at >= GROWTH_STEP)
        {
            node.state();
        }
        Some(second)
    }

    fn show(&mut self, _now: i64, board: &SharedBoard) {
        for node in self.0.iter_mut().filter(|it| !it.is_shown) {
            node.is_shown = true;
            let state = node.state();
            let mut board = board.lock();
            let row = board.row(node.name);
            row.trail.clone_from(&node.trail);
            row.show(state);
        }
    }

    fn answer(&mut self, question: &Question) -> String {
        match question {
            Question::Why(death) => death.explanation.clone().unwrap_or_default(),
            Question::ReliefPlan(name) => {
                let node = self.0.iter().find(|it| it.name == name);
                let Some(mut plan) = node.and_then(|it| it.agent.relief_plan()) else {
                    return format!(
                        "{name} meets no threshold, and no eviction is near enough to \
                                    move a pod for it."
                    );
                };
                plan.node.clone_from(name);
                let mut document = Document::default();
                relief::add_plan(&mut document, &plan);
                if plan.moves.is_empty() {
                    return document.text();
                }
                document.text()
                    + "\nThis node is simulated. On a real one, `relieve --yes` does this."
            }
        }
    }
}
