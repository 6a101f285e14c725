//! Each screen, drawn from a scenario or a recording that has been played to a fixed time.

use std::path::Path;
use std::time::SystemTime;

use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::trail::Trail;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::Signal;
use evictcast_simulator::export::SimulatedAgent;
use evictcast_simulator::library;
use evictcast_simulator::scenario::Scenario;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::app::App;
use super::board::SharedBoard;
use super::feed::player::{Playable, catch_up};
use super::feed::recording::{self, RecordingSource, Replay};
use super::feed::scenario::{self, Fleet};
use super::forecast::OwnForecast;
use crate::serve::demo;

struct Viewer {
    app: App,
    board: SharedBoard,
}

impl Viewer {
    fn new() -> Self {
        Self {
            app: App::default(),
            board: SharedBoard::new("a test".to_owned()),
        }
    }

    fn play_to(&self, playable: &mut impl Playable, second: i64) {
        while !catch_up(playable, second, &self.board) {}
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            };
            self.app.press(code.into(), &mut self.board.lock());
        }
        self
    }

    fn ask(&mut self, keys: &str, playable: &mut impl Playable) -> &mut Self {
        let question = self.press(keys).board.lock().open_question().unwrap();
        let answer = playable.answer(&question);
        self.board.lock().answer(&question, &answer);
        self
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.app.draw(&mut buffer, &mut self.board.lock(), true);
        let mut text = String::new();
        for y in 0..height {
            let line: String = (0..width).map(|x| buffer[(x, y)].symbol()).collect();
            text += &format!("{}\n", line.trim_end());
        }
        text
    }
}

fn leak() -> Scenario {
    let text = library::open(Path::new("memory-leak")).unwrap();
    Scenario::load(&text, &Overrides::default()).unwrap()
}

#[test]
fn the_demos_screens() {
    let scenarios = demo::scenarios(&Overrides::default()).unwrap();
    let mut viewer = Viewer::new();
    scenario::prepare(&scenarios, 0, 1.0, &viewer.board);
    let mut fleet = Fleet::new(&scenarios);
    viewer.play_to(&mut fleet, demo::HEAD_START);

    insta::assert_snapshot!("fleet", viewer.screen(80, 24));
    insta::assert_snapshot!("fleet_wide", viewer.screen(150, 16));
    insta::assert_snapshot!("keys", viewer.press("?").screen(80, 24));
    insta::assert_snapshot!("node_in_grace", viewer.press("\x1b\n").screen(80, 24));
    insta::assert_snapshot!("filter", viewer.press("/api").screen(80, 16));
    insta::assert_snapshot!("node", viewer.press("\n\n").screen(80, 24));
    insta::assert_snapshot!("node_wide", viewer.screen(130, 32));
    insta::assert_snapshot!("other_signal", viewer.press("ss").screen(80, 24));
    insta::assert_snapshot!("plan", viewer.ask("r", &mut fleet).screen(80, 24));

    viewer.press("\x1b\x1b\x1b");
    viewer.play_to(&mut fleet, demo::HEAD_START + 900);
    insta::assert_snapshot!("deaths", viewer.press("\t").screen(80, 24));
    insta::assert_snapshot!("why", viewer.ask("w", &mut fleet).screen(80, 24));
}

#[test]
fn a_recording_shows_its_order_and_explains_its_death() {
    let source = RecordingSource {
        directory: evictcast_testkit::tree::fixture("lab/deaths_v2/recording"),
        overrides: Overrides::default(),
        since: None,
        speed: 1.0,
    };
    let stored = Recording::open(&source.directory).unwrap();
    let mut viewer = Viewer::new();
    let name = recording::prepare(&source, &stored, &viewer.board).unwrap();
    let mut damage = Vec::new();
    let mut replay = Replay::new(&source, &name, stored.entries(&mut damage));
    viewer.play_to(&mut replay, stored.end().unwrap().as_second());

    insta::assert_snapshot!("recording", viewer.press("\n").screen(80, 24));
    let why = viewer.ask("\tG\n", &mut replay).screen(80, 24);
    assert!(why.contains("Cause"), "{why}");
}

#[test]
fn no_key_at_any_size_and_no_name_breaks_the_screen() {
    let scenarios = [("\x1b[2J\u{202e}雪の-node\n".repeat(9), leak())];
    let mut viewer = Viewer::new();
    scenario::prepare(&scenarios, 0, 1.0, &viewer.board);
    let mut fleet = Fleet::new(&scenarios);
    let keys: Vec<char> = "jkgG/sw?r\n\n\t\x1b\x1b".chars().collect();
    let mut random = fastrand::Rng::with_seed(36);
    for round in 0..600 {
        viewer.play_to(&mut fleet, scenarios[0].1.duration * round / 600);
        viewer.press(&keys[random.usize(..keys.len())].to_string());
        let screen = viewer.screen(random.u16(50..170), random.u16(12..45));
        assert!(!screen.contains(['\x1b', '\u{202e}']), "{screen:?}");
    }
}

/// The agent has every sample, and `top` only a thinned trail of one in ten seconds or fewer.
#[test]
fn our_own_forecast_is_near_the_agents() {
    let scenario = leak();
    for period in [10, 100] {
        let mut agent = SimulatedAgent::new(&scenario);
        let mut own = OwnForecast::default();
        let mut trail = Trail::default();
        let mut compared = 0;
        while let Some(second) = agent.next_step() {
            agent.step(|at| SystemTime::UNIX_EPOCH + at);
            let mut snapshot = agent.snapshot().clone();
            if second % period != 0 {
                continue;
            }
            let left = |snapshot: &evictcast_node::model::snapshot::Snapshot| {
                Some(
                    snapshot
                        .assessment
                        .outlook(Signal::Memory)?
                        .forecast?
                        .expected
                        .as_secs(),
                )
            };
            let theirs = left(&snapshot);
            if theirs == Some(0) {
                break;
            }
            trail.push(second, &snapshot.sample);
            if let Some(theirs) = theirs.filter(|it| (120..600).contains(it)) {
                own.add_to(&mut snapshot, second, &trail);
                let ours = left(&snapshot).unwrap();
                assert!(
                    ours.abs_diff(theirs) <= theirs / 4,
                    "{ours} s, not {theirs} s"
                );
                compared += 1;
            }
        }
        assert!(compared >= 4, "{compared}");
    }
}
