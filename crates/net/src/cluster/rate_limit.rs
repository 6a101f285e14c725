//! Decides when the next request may start, given the rate limit, Retry-After and Ctrl-C.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};

/// Each request under way holds a connection, and one of the API server's shared seats.
const MOST_IN_FLIGHT: u32 = 32;

/// Its clones share one limit.
#[derive(Clone)]
pub struct RateLimiter {
    gap: Duration,
    next: Arc<Mutex<Instant>>,
    halt: Arc<SetOnce<Failure>>,
    /// How many requests may be under way at once.
    pub in_flight: usize,
}

impl RateLimiter {
    /// A rate of 0 is no limit.
    pub fn new(rate: u32) -> Self {
        // This keeps the rate while answers take up to 200 ms. A slower server then slows us down.
        let in_flight = if rate == 0 {
            MOST_IN_FLIGHT
        } else {
            rate.div_ceil(5)
        };
        Self {
            gap: Duration::from_secs(1).checked_div(rate).unwrap_or_default(),
            next: Arc::new(Mutex::new(Instant::now())),
            halt: Arc::default(),
            in_flight: in_flight.min(MOST_IN_FLIGHT) as usize,
        }
    }

    /// Waits until a request may start. Time spent idle does not allow a burst later.
    pub async fn turn(&self) -> Result<(), Failure> {
        loop {
            self.check()?;
            let Err(next) = self.take_turn() else {
                return Ok(());
            };
            tokio::select! { () = sleep_until(next) => {}, _ = self.halted() => {} }
        }
    }

    /// If it is too early, the error is the time of the next turn.
    fn take_turn(&self) -> Result<(), Instant> {
        let mut next = self.next();
        let now = Instant::now();
        if now < *next {
            return Err(*next);
        }
        *next = now + self.gap;
        Ok(())
    }

    fn next(&self) -> MutexGuard<'_, Instant> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Delays every request, since a server that is too busy for one is too busy for all. Returns
    /// true if this starts a pause, and false if one was already under way.
    pub fn pause(&self, length: Duration) -> bool {
        let now = Instant::now();
        let mut next = self.next();
        let is_new = *next <= now + self.gap;
        *next = (now + length).max(*next);
        is_new
    }

    /// Lets no more requests start. If it is called twice, the first reason is kept.
    pub fn halt(&self, why: Failure) {
        let _ = self.halt.set(why);
    }

    pub(crate) async fn halted(&self) -> Failure {
        self.halt.wait().await.clone()
    }

    pub fn check(&self) -> Result<(), Failure> {
        self.halt.get().cloned().map_or(Ok(()), Err)
    }
}
