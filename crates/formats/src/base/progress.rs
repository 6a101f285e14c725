//! Progress on stderr. Only a terminal gets it, since in a log or a pipe it is noise.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::text::clean;

/// How often progress is drawn anew.
pub const PERIOD: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[2K";

static IS_MUTED: AtomicBool = AtomicBool::new(false);

/// From now on nothing is written, for a command whose screen takes the whole terminal.
pub fn mute() {
    IS_MUTED.store(true, Ordering::Relaxed);
}

fn write_stderr(text: &str) {
    if !IS_MUTED.load(Ordering::Relaxed) {
        let _ = stderr().write_all(text.as_bytes());
    }
}

/// Dropping it erases its line from the terminal.
pub struct Progress {
    is_terminal: bool,
    shown: Cell<Instant>,
}

impl Default for Progress {
    fn default() -> Self {
        Self::new()
    }
}

impl Progress {
    pub fn new() -> Self {
        Self {
            is_terminal: stderr().is_terminal(),
            shown: Cell::new(Instant::now()),
        }
    }

    /// Shows the state, unless one was shown within the period.
    pub fn show(&self, state: impl Display) {
        if self.is_terminal && self.shown.get().elapsed() >= PERIOD {
            self.shown.set(Instant::now());
            self.write(&state.to_string());
        }
    }

    /// Prints a line that later progress does not overwrite.
    pub fn notice(&self, text: impl Display) {
        self.write(&format!("{}\n", clean(text)));
    }

    fn write(&self, text: &str) {
        let erase = if self.is_terminal { ERASE_LINE } else { "" };
        write_stderr(&format!("{erase}{text}"));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.write("");
    }
}

/// Writes one line to stderr.
pub fn say(line: impl Display) {
    write_stderr(&format!("{}\n", clean(line)));
}

/// Does the work, and says what it is waiting for if that takes long.
pub fn while_waiting_for<T>(server: &str, work: impl FnOnce() -> T) -> T {
    const PATIENCE: Duration = Duration::from_secs(5);

    if !stderr().is_terminal() {
        return work();
    }
    let (is_working, finished) = mpsc::channel::<()>();
    let line = format!("Still waiting for {server}. --request-timeout limits each query.");
    std::thread::spawn(move || {
        if finished.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            say(line);
        }
    });
    let outcome = work();
    drop(is_working);
    outcome
}
