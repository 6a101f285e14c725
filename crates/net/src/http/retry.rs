//! The one rule for whether a request is tried again, and after how long.

use std::time::Duration;

use hyper::StatusCode;

use super::reply::Reply;

/// The pause doubles this often, so an API server is left alone for 32 s at most.
const DOUBLINGS: u32 = 5;

/// Whether an answer says that the server cannot do it now, and not that the request is wrong.
pub fn may_pass(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(
            status,
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
        )
}

/// The pause after a failure that follows so many others.
pub fn backoff(first_pause: Duration, earlier_failures: u32) -> Duration {
    first_pause * (1 << earlier_failures.min(DOUBLINGS))
}

/// How much a caller puts up with. The rule is the same for every server.
#[derive(Clone, Copy)]
pub(crate) struct RetryLimits {
    /// The most tries while the server answers 429.
    pub tries_when_busy: u32,
    /// The most tries after any other failure that may pass.
    pub tries_when_broken: u32,
    pub first_pause: Duration,
    /// A server that asks for a longer pause is not waited for.
    pub longest_pause: Duration,
    /// Whether a 500 with no `Retry-After` may pass.
    pub retries_plain_500: bool,
}

/// What came of a try.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// The answer stands, whether or not it is a success.
    Accept,
    TryAfter(Duration),
    /// The server asks for this pause, which is too long.
    AskedTooLong(Duration),
    OutOfTries(u32),
}

/// The tries of one request.
pub(crate) struct Retry {
    limits: RetryLimits,
    tries: u32,
}

impl Retry {
    pub(crate) fn new(limits: RetryLimits) -> Self {
        Self { limits, tries: 0 }
    }

    pub(crate) fn after_reply(&mut self, reply: &Reply) -> Next {
        self.after_status(reply.status, reply.retry_after())
    }

    pub(crate) fn after_no_answer(&mut self) -> Next {
        self.after_setback(self.limits.tries_when_broken, None)
    }

    fn after_status(&mut self, status: StatusCode, asked: Option<Duration>) -> Next {
        // A gateway's error says that the server was not reached. Any other may be the request's
        // doing.
        let is_plain_500 =
            status.is_server_error() && !matches!(status.as_u16(), 502..=504) && asked.is_none();
        if !may_pass(status) || (is_plain_500 && !self.limits.retries_plain_500) {
            return Next::Accept;
        }
        let allowed = if status == StatusCode::TOO_MANY_REQUESTS {
            self.limits.tries_when_busy
        } else {
            self.limits.tries_when_broken
        };
        self.after_setback(allowed, asked)
    }

    fn after_setback(&mut self, allowed: u32, asked: Option<Duration>) -> Next {
        let pause = asked.unwrap_or(backoff(self.limits.first_pause, self.tries));
        self.tries += 1;
        if pause > self.limits.longest_pause {
            Next::AskedTooLong(pause)
        } else if self.tries >= allowed {
            Next::OutOfTries(self.tries)
        } else {
            Next::TryAfter(pause)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY_LIMITS: RetryLimits = RetryLimits {
        tries_when_busy: 8,
        tries_when_broken: 2,
        first_pause: Duration::from_secs(1),
        longest_pause: Duration::from_secs(60),
        retries_plain_500: false,
    };

    #[test]
    fn the_pause_doubles_up_to_a_limit_until_the_tries_run_out() {
        let mut retry = Retry::new(RETRY_LIMITS);
        for seconds in [1, 2, 4, 8, 16, 32, 32] {
            let next = retry.after_status(StatusCode::TOO_MANY_REQUESTS, None);
            assert_eq!(next, Next::TryAfter(Duration::from_secs(seconds)));
        }
        assert_eq!(
            retry.after_status(StatusCode::TOO_MANY_REQUESTS, None),
            Next::OutOfTries(8)
        );
    }

    #[test]
    fn a_500_is_tried_again_only_if_the_server_asks_for_a_bearable_pause() {
        let after_500 =
            |asked| Retry::new(RETRY_LIMITS).after_status(StatusCode::INTERNAL_SERVER_ERROR, asked);
        let short = Duration::from_secs(7);
        let long = Duration::from_secs(61);
        assert_eq!(after_500(None), Next::Accept);
        assert_eq!(after_500(Some(short)), Next::TryAfter(short));
        assert_eq!(after_500(Some(long)), Next::AskedTooLong(long));
    }
}
