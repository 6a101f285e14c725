//! Works through many nodes on a few threads, and stops asking a server that is down.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use evictcast_net::prometheus::error::QueryError;

/// For a command that has no flag for it. It is the default of `--concurrency`.
pub(crate) const USUAL_THREADS: usize = 4;

/// After this many nodes in a row have failed, the server is taken to be down. Each of them has
/// been tried several times already.
const MAX_FAILURES: usize = 8;

/// Each thread holds one answer at a time. `progress` is told how many nodes are done. A `Node` may
/// also be a stretch of one node's time.
pub fn for_each_node<Node: Sync, T: Send>(
    nodes: &[Node],
    threads: usize,
    work: impl Fn(&Node) -> Result<T, QueryError> + Sync,
    mut progress: impl FnMut(usize),
) -> Vec<(&Node, Result<T, QueryError>)> {
    let next = AtomicUsize::new(0);
    let failures_in_a_row = AtomicUsize::new(0);
    let work_on = |node| {
        if failures_in_a_row.load(Ordering::Relaxed) >= MAX_FAILURES {
            return Err(QueryError::NotAsked);
        }
        let result = work(node);
        if result.is_ok() {
            failures_in_a_row.store(0, Ordering::Relaxed);
        } else {
            failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        }
        result
    };

    let (sender, receiver) = mpsc::channel();
    std::thread::scope(|scope| {
        for sender in vec![sender; threads.min(nodes.len())] {
            let next = &next;
            let work_on = &work_on;
            scope.spawn(move || {
                while let Some(node) = nodes.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let _ = sender.send((node, work_on(node)));
                }
            });
        }
        let mut results = Vec::new();
        for result in receiver {
            results.push(result);
            progress(results.len());
        }
        results
    })
}
