//! Makes a scenario or a recording follow the clock that the keys move.

use std::time::{Duration, Instant};

use super::TICK;
use crate::top::board::{Question, SharedBoard};

/// During a long seek, the clock on the screen moves this often.
const SLICE: Duration = Duration::from_millis(100);

/// What can be played. It only goes forwards, so a seek back begins with a new one.
pub(in crate::top) trait Playable {
    /// Plays its next step, unless that is after `until`. Returns the step's second.
    fn step(&mut self, until: i64, board: &SharedBoard) -> Option<i64>;

    /// Puts its nodes on the board, as they are at this second.
    fn show(&mut self, now: i64, board: &SharedBoard);

    fn answer(&mut self, question: &Question) -> String;
}

/// Returns once the user wants a time that has been played already.
pub(super) fn play(playable: &mut impl Playable, board: &SharedBoard) {
    let mut last_tick = Instant::now();
    let mut is_shown = false;
    loop {
        let (shown, wanted) = {
            let mut board = board.lock();
            let Some(playback) = &mut board.playback else {
                return;
            };
            playback.pass(std::mem::replace(&mut last_tick, Instant::now()).elapsed());
            if playback.wanted() < playback.shown {
                playback.shown = playback.start;
                board.deaths.all.clear();
                return;
            }
            (playback.shown, playback.wanted())
        };
        if wanted != shown || !is_shown {
            is_shown = catch_up(playable, wanted, board);
        }
        if !is_shown {
            last_tick = Instant::now();
            continue;
        }
        let question = board.lock().open_question();
        if let Some(question) = question {
            let text = playable.answer(&question);
            board.lock().answer(&question, &text);
        }
        std::thread::sleep(TICK);
    }
}

/// Returns whether it got there.
pub(in crate::top) fn catch_up(
    playable: &mut impl Playable,
    wanted: i64,
    board: &SharedBoard,
) -> bool {
    let set_clock = |second: i64, is_behind| {
        if let Some(playback) = &mut board.lock().playback {
            playback.shown = second;
            playback.is_behind = is_behind;
        }
    };
    let began = Instant::now();
    while let Some(second) = playable.step(wanted, board) {
        if began.elapsed() > SLICE {
            set_clock(second, true);
            return false;
        }
    }
    playable.show(wanted, board);
    set_clock(wanted, false);
    true
}
