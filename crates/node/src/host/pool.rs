//! Runs reads that may never return on threads of their own.
//!
//! Nothing can cancel a system call that is stuck on a dead mount. So each job has a key, and no
//! second job with that key starts until the first has ended: a hung mount costs one thread.
//! Threads are kept, so that reading goes on when the node has no PIDs left for new ones.
//!
//! Waking a thread costs more than most reads. So none is woken until a result is waited for. Then
//! the first thread works through the queue, and the others join in only if it is slow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::host::READ_TIMEOUT;

/// Each hung read holds a thread, and a node has far fewer mounts and files that we read.
const MAX_THREADS: usize = 64;
/// A healthy read takes well under a millisecond, so one that takes this long holds up the queue.
const SLOW_READ: Duration = Duration::from_millis(20);

/// A job returns a closure that delivers its result. That runs after its key is free again.
type Job = Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>;

#[derive(Clone, Default)]
pub(super) struct ReaderPool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// The first thread waits on this condition variable, and all others on the next.
    first: Condvar,
    others: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(String, Job)>,
    /// By the keys of the jobs that are queued or running.
    busy: BTreeMap<String, Busy>,
    threads: usize,
    is_first_busy: bool,
}

struct Busy {
    since: Instant,
    /// The jobs with the same key that came before this one could be called hung.
    followers: VecDeque<Job>,
}

/// A result that is on its way.
pub(super) struct Pending<T> {
    result: Receiver<T>,
    shared: Arc<Shared>,
}

impl<T> Pending<T> {
    /// The result, or `None` if this job or an earlier one with its key has not finished in time.
    pub(super) fn wait(self, deadline: Instant) -> Option<T> {
        if let Ok(result) = self.result.try_recv() {
            return Some(result);
        }
        let left = || deadline.saturating_duration_since(Instant::now());
        self.shared.wake_one();
        if let Ok(result) = self.result.recv_timeout(left().min(SLOW_READ)) {
            return Some(result);
        }
        self.shared.wake_all();
        self.result.recv_timeout(left()).ok()
    }
}

impl ReaderPool {
    pub(super) fn start<T: Send + 'static>(
        &self,
        key: String,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let job: Job = Box::new(move || {
            let result = job();
            Box::new(move || drop(sender.send(result)))
        });
        let mut state = self.0.lock();
        if let Some(busy) = state.busy.get_mut(&key) {
            if busy.since.elapsed() < READ_TIMEOUT {
                busy.followers.push_back(job);
            }
            return Pending {
                result: receiver,
                shared: Arc::clone(&self.0),
            };
        }
        state.busy.insert(
            key.clone(),
            Busy {
                since: Instant::now(),
                followers: VecDeque::new(),
            },
        );
        state.queue.push_back((key, job));
        if state.threads < state.busy.len().min(MAX_THREADS) {
            let shared = Arc::clone(&self.0);
            let is_first = state.threads == 0;
            // If no thread can be had, the job waits its turn on those that exist.
            let spawned = thread::Builder::new()
                .name("reader".into())
                .spawn(move || shared.serve(is_first));
            if spawned.is_ok() {
                state.threads += 1;
            }
        }
        Pending {
            result: receiver,
            shared: Arc::clone(&self.0),
        }
    }
}

impl State {
    /// Frees a key, or hands it to the next job that waits for it.
    fn release(&mut self, key: String) {
        if let Some(mut busy) = self.busy.remove(&key)
            && let Some(next) = busy.followers.pop_front()
        {
            busy.since = Instant::now();
            self.busy.insert(key.clone(), busy);
            self.queue.push_back((key, next));
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake_one(&self) {
        let is_first_busy = self.lock().is_first_busy;
        if is_first_busy {
            self.others.notify_one();
        } else {
            self.first.notify_one();
        }
    }

    fn wake_all(&self) {
        self.first.notify_one();
        self.others.notify_all();
    }

    fn serve(&self, is_first: bool) {
        let work = if is_first { &self.first } else { &self.others };
        loop {
            let waited = work.wait_while(self.lock(), |state| state.queue.is_empty());
            let mut state = waited.unwrap_or_else(PoisonError::into_inner);
            let Some((key, job)) = state.queue.pop_front() else {
                continue;
            };
            if is_first {
                state.is_first_busy = true;
            }
            drop(state);

            let deliver = job();
            let mut state = self.lock();
            state.release(key);
            if is_first {
                state.is_first_busy = false;
            }
            drop(state);
            deliver();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_job_costs_one_thread_and_holds_up_only_its_own_key() {
        let pool = ReaderPool::default();
        let far = Instant::now() + Duration::from_secs(600);
        let (release, gate) = mpsc::channel::<()>();
        let stuck = pool.start("mount".into(), move || gate.recv().is_ok());
        // From here on it counts as hung, so nothing waits for it.
        pool.0.lock().busy.get_mut("mount").unwrap().since -= READ_TIMEOUT;
        for round in 0..100 {
            assert_eq!(pool.start("mount".into(), || true).wait(far), None);
            assert_eq!(
                pool.start("memory".into(), move || round).wait(far),
                Some(round)
            );
        }
        assert_eq!(pool.0.lock().threads, 2);

        release.send(()).unwrap();
        assert_eq!(stuck.wait(far), Some(true));
        assert_eq!(pool.start("mount".into(), || true).wait(far), Some(true));
    }

    #[test]
    fn a_read_that_is_merely_concurrent_waits_its_turn() {
        let pool = ReaderPool::default();
        let (release, released) = mpsc::channel();
        let first = pool.start("mountinfo".into(), move || released.recv().is_ok());
        let second = pool.start("mountinfo".into(), || true);
        release.send(()).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        assert_eq!(
            (second.wait(deadline), first.wait(deadline)),
            (Some(true), Some(true))
        );
    }
}
