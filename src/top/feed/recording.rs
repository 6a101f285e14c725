//! Plays what an agent has recorded.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::span_of;
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::storage::entry::{Entry, TimedSample};
use evictcast_formats::storage::pods::RecordedPods;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::trail::{REACH, Trail};
use evictcast_history::why::Sources;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::player::Player;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_signals::Assessment;
use jiff::Timestamp;

use super::player::{self, Playable};
use super::{questions, spawn};
use crate::top::board::{Past, Question, SharedBoard};
use crate::top::playback::Playback;
use crate::top::pods::PodsState;
use crate::top::state::{Forecaster, Look, NodeState};

/// In seconds. The agent records a pass every ten, and the pods within this.
const STALE: i64 = 150;

pub(crate) struct RecordingSource {
    pub directory: PathBuf,
    pub overrides: Overrides,
    pub since: Option<When>,
    pub speed: f64,
}

/// Gives the node's name.
pub(crate) fn start(source: RecordingSource, board: &SharedBoard) -> Result<String, Failure> {
    let recording = Recording::open(&source.directory).map_err(Failure::input)?;
    let name = prepare(&source, &recording, board)?;
    let node = name.clone();
    let board = board.clone();
    spawn(move || {
        loop {
            let mut damage = Vec::new();
            let entries = recording.entries(&mut damage);
            player::play(&mut Replay::new(&source, &node, entries), &board);
        }
    })?;
    Ok(name)
}

pub(in crate::top) fn prepare(
    source: &RecordingSource,
    recording: &Recording,
    board: &SharedBoard,
) -> Result<String, Failure> {
    let mut name = "the node".to_owned();
    let mut first = None;
    for entry in recording.entries(&mut Vec::new()) {
        match entry {
            Entry::Settings(epoch) if !epoch.node.is_empty() => name = epoch.node,
            Entry::Sample(timed) => {
                first = Some(timed.time);
                break;
            }
            _ => {}
        }
    }
    let Some((start, end)) = first.zip(recording.end()) else {
        return Err(Failure::Input(format!(
            "{} has no sample that can be read; `replay` says what is wrong with it",
            source.directory.display()
        )));
    };
    let window = Window::new(source.since, None, Timestamp::now(), end).map_err(Failure::input)?;
    if source.since.is_some() && window.since > end {
        return Err(Failure::Input(format!(
            "--since is {:.0}, but the recording is from {start:.0} to {end:.0}",
            window.since
        )));
    }
    let times = [start.as_second(), end.max(start).as_second()];
    let mut board = board.lock();
    board.playback = Some(Playback::new(
        times,
        true,
        window.since.as_second(),
        source.speed,
    ));
    board.row(&name).past = Past::Played;
    Ok(name)
}

pub(in crate::top) struct Replay<'a, Entries: Iterator> {
    directory: &'a Path,
    name: &'a str,
    entries: Peekable<Entries>,
    player: Player,
    trail: Trail,
    last_sample: Option<(Box<TimedSample>, Assessment)>,
    last_pods: Option<(i64, RecordedPods)>,
}

impl<'a, Entries: Iterator<Item = Entry>> Replay<'a, Entries> {
    pub(in crate::top) fn new(
        source: &'a RecordingSource,
        name: &'a str,
        entries: Entries,
    ) -> Self {
        Self {
            directory: &source.directory,
            name,
            entries: entries.peekable(),
            player: Player::new(source.overrides.clone()),
            trail: Trail::default(),
            last_sample: None,
            last_pods: None,
        }
    }
}

impl<Entries: Iterator<Item = Entry>> Playable for Replay<'_, Entries> {
    fn step(&mut self, until: i64, board: &SharedBoard) -> Option<i64> {
        loop {
            let is_due = |entry: &Entry| match entry {
                Entry::Sample(timed) => timed.time.as_second() <= until,
                Entry::Pods(time, _) => time.as_second() <= until,
                Entry::Settings(_) | Entry::SettingsMayBeLost => true,
            };
            match self.entries.next_if(is_due)? {
                Entry::Settings(epoch) => self.player.adopt(&epoch),
                Entry::SettingsMayBeLost => {
                    board.lock().notice = Some(
                        "A part of this recording is damaged, and may have held other thresholds."
                            .to_owned(),
                    );
                }
                Entry::Pods(time, pods) => {
                    for death in &pods.deaths {
                        board
                            .lock()
                            .deaths
                            .add_death(self.name, death, time.as_second());
                    }
                    self.last_pods = Some((time.as_second(), pods));
                }
                Entry::Sample(mut timed) => {
                    self.player.note(&timed);
                    self.player.adjust(&mut timed.sample);
                    let assessment = self.player.assess(timed.at, timed.is_pass, &timed.sample);
                    let second = timed.time.as_second();
                    if until - second <= REACH {
                        self.trail.push(second, &timed.sample);
                    }
                    self.last_sample = Some((timed, assessment));
                    return Some(second);
                }
            }
        }
    }

    fn show(&mut self, now: i64, board: &SharedBoard) {
        let Some((timed, assessment)) = &self.last_sample else {
            return;
        };
        let node = Arc::new(self.player.node());
        let snapshot = Snapshot {
            sample: timed.sample.clone(),
            assessment: assessment.clone(),
            ..Snapshot::unknown(node, Arc::default(), "", timed.time.into())
        };
        let second = timed.time.as_second();
        let look = Look {
            snapshot: &snapshot,
            read_at: second,
            measured_at: second,
            forecaster: Forecaster::Agent,
            agent: None,
            gap: None,
        };
        let fresh_pods = self
            .last_pods
            .as_ref()
            .filter(|(at, _)| second - at <= STALE);
        let pods = match fresh_pods {
            Some((_, recorded)) => PodsState::of_recorded(&snapshot, recorded),
            None => PodsState::unknown(&look, "none were recorded at this time".to_owned()),
        };
        let state = NodeState::new(look, pods);

        let mut board = board.lock();
        board.deaths.gap = fresh_pods
            .is_none()
            .then(|| "no pods were recorded at this time".to_owned());
        let row = board.row(self.name);
        row.trail.clone_from(&self.trail);
        row.show(state);
        if now - second > STALE {
            row.failure = Some(format!(
                "nothing has been recorded for {}",
                span_of(now - second)
            ));
        }
    }

    fn answer(&mut self, question: &Question) -> String {
        match question {
            Question::Why(death) => {
                let sources = Sources {
                    recordings: vec![self.directory.to_owned()],
                    ..Sources::default()
                };
                questions::explain(death, sources)
            }
            Question::ReliefPlan(_) => {
                "A plan needs the cluster's budgets and its other nodes, which a recording lacks."
                    .to_owned()
            }
        }
    }
}
