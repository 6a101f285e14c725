//! Whether text is being piped to `why`, which also runs in scripts whose input is not meant for
//! it.

use std::io::{BufRead, IsTerminal, stdin};
use std::os::unix::fs::FileTypeExt;
use std::sync::mpsc;
use std::time::Duration;

/// kubectl has answered by then. Some job runners leave a pipe open that nothing ever writes to.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn is_pipe() -> bool {
    std::fs::metadata("/dev/stdin").is_ok_and(|input| input.file_type().is_fifo())
}

/// What it has looked at can still be read. With a cluster to ask, it leaves the input of what may
/// be a loop alone, and does not wait for ever.
pub(super) fn has_evidence(has_cluster: bool, may_be_in_loop: bool) -> bool {
    if stdin().is_terminal() || (has_cluster && may_be_in_loop) {
        return false;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let has_text = stdin()
            .lock()
            .fill_buf()
            .is_ok_and(|start| !start.is_empty());
        let _ = sender.send(has_text);
    });
    let patience = if has_cluster { PATIENCE } else { Duration::MAX };
    receiver.recv_timeout(patience).unwrap_or(false)
}
