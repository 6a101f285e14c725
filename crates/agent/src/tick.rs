//! Lets the other threads sleep until something happens.
//!
//! Waking a thread costs more than most of what it would look at. So a thread leaves its question
//! with the sampling thread, which is awake each second anyway, and sleeps until the answer is yes.

use std::sync::{Arc, Mutex, PoisonError, Weak, mpsc};
use std::time::Duration;

use evictcast_node::model::snapshot::Snapshot;
use tokio::sync::Notify;

/// Questions are asked at least this often, whatever the time between samples.
pub(crate) const PERIOD: Duration = Duration::from_secs(1);

type Look = dyn Fn(&Snapshot) + Send + Sync;

/// A question must never block, since sampling would stop with it.
#[derive(Clone, Default)]
pub(crate) struct Tick(Arc<Mutex<Vec<Weak<Look>>>>);

impl Tick {
    /// Asks the question of every thread that is still asleep.
    pub(crate) fn ask(&self, snapshot: &Snapshot) {
        let mut looks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        looks.retain(|look| look.strong_count() > 0);
        for look in looks.iter().filter_map(Weak::upgrade) {
            look(snapshot);
        }
    }

    /// Returns whether it was woken before `longest` had passed.
    pub(crate) fn sleep(
        &self,
        longest: Duration,
        should_wake: impl Fn(&Snapshot) -> bool + Send + Sync + 'static,
    ) -> bool {
        let (wake, woken) = mpsc::sync_channel(1);
        let _look = self.add(move |snapshot| {
            if should_wake(snapshot) {
                let _ = wake.try_send(());
            }
        });
        woken.recv_timeout(longest).is_ok()
    }

    pub(crate) async fn until(
        &self,
        should_wake: impl Fn(&Snapshot) -> bool + Send + Sync + 'static,
    ) {
        let woken = Arc::new(Notify::new());
        let wake = Arc::clone(&woken);
        let _look = self.add(move |snapshot| {
            if should_wake(snapshot) {
                wake.notify_one();
            }
        });
        woken.notified().await;
    }

    /// The look is taken for as long as the result is kept.
    fn add(&self, look: impl Fn(&Snapshot) + Send + Sync + 'static) -> Arc<Look> {
        let look: Arc<Look> = Arc::new(look);
        let mut looks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        looks.push(Arc::downgrade(&look));
        look
    }
}
