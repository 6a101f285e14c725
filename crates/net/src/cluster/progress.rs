//! Progress that is shown on a timer, so that a server that is slow to answer does not silence it.

use std::cell::RefCell;
use std::fmt::Display;

pub struct Progress {
    line: evictcast_formats::base::progress::Progress,
    state: RefCell<String>,
}

impl Default for Progress {
    fn default() -> Self {
        Self::new()
    }
}

impl Progress {
    pub fn new() -> Self {
        Self {
            line: evictcast_formats::base::progress::Progress::new(),
            state: RefCell::default(),
        }
    }

    pub fn set(&self, state: String) {
        self.state.replace(state);
    }

    pub fn notice(&self, text: impl Display) {
        self.line.notice(text);
    }

    /// Shows the state while the work runs.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        // Its own line, which leaves the terminal when the work ends or is abandoned.
        let line = evictcast_formats::base::progress::Progress::new();
        let show = async {
            loop {
                tokio::time::sleep(evictcast_formats::base::progress::PERIOD).await;
                line.show(self.state.borrow());
            }
        };
        tokio::select! { done = work => done, never = show => never }
    }
}
