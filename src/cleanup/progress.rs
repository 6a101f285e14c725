//! Progress and notices, on stderr.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::time::Duration;

use crate::text::clean;

const ERASE_LINE: &str = "\r\x1b[2K";

pub struct Progress {
    is_terminal: bool,
    state: RefCell<String>,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: stderr().is_terminal(), state: RefCell::default() }
    }

    pub fn set(&self, state: String) {
        self.state.replace(state);
    }

    pub fn notice(&self, text: impl Display) {
        self.write(&format!("{}\n", clean(text)));
    }

    /// Shows the state while the work runs: in place on a terminal, and otherwise a line at a time.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let (period, ending) = if self.is_terminal { (200, "") } else { (2000, "\n") };
        let show = async {
            loop {
                tokio::time::sleep(Duration::from_millis(period)).await;
                self.write(&format!("{}{ending}", self.state.borrow()));
            }
        };
        let _erase = Erase(self);
        tokio::select! { done = work => done, never = show => never }
    }

    fn write(&self, text: &str) {
        let erase = if self.is_terminal { ERASE_LINE } else { "" };
        let _ = stderr().write_all(format!("{erase}{text}").as_bytes());
    }
}

/// Clears the terminal's line when the work ends, or is abandoned.
struct Erase<'a>(&'a Progress);

impl Drop for Erase<'_> {
    fn drop(&mut self) {
        self.0.write("");
    }
}
