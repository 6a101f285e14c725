//! The log of the agent and of the controller. Writing happens on its own thread, so a blocked
//! stderr holds up nothing.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, SystemTime};

use super::text::{clean, rfc3339};

/// Lines that may wait for a stalled reader of the log. A whole incident takes far fewer.
const BACKLOG: usize = 256;

enum Message {
    Line(String),
    /// The writer drops this once all earlier lines are written, which wakes the sender.
    Flush(#[expect(dead_code, reason = "only its drop matters")] SyncSender<()>),
}

#[derive(Clone)]
pub struct Log {
    queue: SyncSender<Message>,
    dropped: Arc<AtomicU64>,
}

impl Log {
    pub fn start(mut sink: impl Write + Send + 'static) -> io::Result<Self> {
        let (queue, messages) = mpsc::sync_channel(BACKLOG);
        let dropped = Arc::new(AtomicU64::new(0));
        let lost = Arc::clone(&dropped);
        thread::Builder::new().name("log".into()).spawn(move || {
            for message in messages {
                if matches!(
                    message,
                    Message::Line(line) if sink.write_all(line.as_bytes()).is_err()
                ) {
                    lost.fetch_add(1, Ordering::Relaxed);
                }
            }
        })?;
        Ok(Self { queue, dropped })
    }

    pub fn info(&self, text: impl Display) {
        self.write("INFO", text);
    }

    pub fn warn(&self, text: impl Display) {
        self.write("WARN", text);
    }

    fn write(&self, level: &str, text: impl Display) {
        let line = format!("{} {level} {}\n", rfc3339(SystemTime::now()), clean(text));
        if self.queue.try_send(Message::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    /// Gives the lines that are queued a second to get out.
    pub fn flush(&self) {
        let (sender, done) = mpsc::sync_channel(0);
        if self.queue.try_send(Message::Flush(sender)).is_ok() {
            let _ = done.recv_timeout(Duration::from_secs(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocked_sink_costs_lines_and_blocks_nobody() {
        let (_never_read, sink) = io::pipe().unwrap();
        let log = Log::start(sink).unwrap();
        for _ in 0..10_000 {
            log.warn("x".repeat(1000));
        }
        assert!(log.dropped() > 8000, "{}", log.dropped());
    }
}
