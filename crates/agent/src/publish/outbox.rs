//! What is still to be written to the API server, and when it may be. It has no I/O and no clock.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use evictcast_net::http::retry;
use evictcast_signals::Status;
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::conditions::{NodeCondition, TYPES};
use crate::notice::Notice;
use crate::pods::leading_pods::PodRef;

/// The least time between two patches: for a new status or reason, for a new message, and for no
/// news. Each patch is a write to etcd from every node, and the last is the kubelet's own period.
const FOR_CHANGE: Duration = Duration::from_secs(5);
const FOR_MESSAGE: Duration = Duration::from_secs(60);
const HEARTBEAT: Duration = Duration::from_secs(300);
/// A condition that could not be written is tried again soon, and then about once a minute.
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// So many Events may go at once, and then one for each `EVENT_GAP`. A burst covers one incident's
/// deaths, and the rest keeps a crash loop on every node from flooding the API server.
const EVENT_BURST: u32 = 10;
const EVENT_GAP: Duration = Duration::from_secs(60);
const EVENTS_KEPT: usize = 30;
/// The same thing is not said again for this long, which is half the life of an Event.
const QUIET: Duration = Duration::from_secs(1800);
/// Bounds what is remembered when pods die faster than Events may go.
const MOST_REMEMBERED: usize = 1000;

#[derive(Debug, PartialEq)]
pub(super) enum Write {
    Conditions([NodeCondition; 2], Value),
    Event {
        number: u64,
        namespace: String,
        body: Value,
    },
}

impl Write {
    pub(crate) fn is_event(&self) -> bool {
        matches!(self, Self::Event { .. })
    }
}

/// What makes two notices the same.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Topic {
    pod: Option<PodRef>,
    reason: &'static str,
    detail: String,
}

#[derive(Clone)]
struct WantedCondition {
    condition: NodeCondition,
    /// When it took its status.
    since: Timestamp,
}

/// What the server has.
struct LastPatch {
    conditions: [NodeCondition; 2],
    at: Duration,
    /// The factor by which the waits for the next patch are stretched.
    jitter: f64,
}

struct QueuedEvent {
    notice: Notice,
    time: Timestamp,
    number: u64,
}

#[derive(Default)]
struct Backoff {
    failures_in_a_row: u32,
    not_before: Duration,
}

#[derive(Default)]
pub(super) struct Outbox {
    node: String,
    dice: Rng,
    wanted: Option<[WantedCondition; 2]>,
    last_patch: Option<LastPatch>,
    events: VecDeque<QueuedEvent>,
    said: BTreeMap<Topic, Duration>,
    numbered: u64,
    /// Token bucket for Events: the time at which it is full again.
    bucket_full_at: Duration,
    patch_backoff: Backoff,
    event_backoff: Backoff,
    pub dropped: u64,
}

impl Outbox {
    pub(super) fn new(node: &str, dice: Rng) -> Self {
        Self {
            node: node.to_owned(),
            dice,
            ..Self::default()
        }
    }

    /// A condition that becomes True or gets another reason, and one that clears, has an Event on
    /// the Node.
    pub(super) fn want(&mut self, at: Duration, now: Timestamp, conditions: [NodeCondition; 2]) {
        let before = self.wanted.take();
        let mut wanted = conditions.map(|condition| WantedCondition {
            condition,
            since: now,
        });
        for (
            index,
            WantedCondition {
                condition: new,
                since,
            },
        ) in wanted.iter_mut().enumerate()
        {
            let old = before.as_ref().map(|before| &before[index]);
            if let Some(old) = old
                && old.condition.status == new.status
            {
                *since = old.since;
            }

            let notice = |reason| Notice {
                is_urgent: true,
                ..Notice::warning(None, reason, new.reason, new.message.clone())
            };
            let was_true_for = old
                .filter(|old| old.condition.status == Status::True)
                .map(|old| old.condition.reason);
            if new.status == Status::True && was_true_for != Some(new.reason) {
                self.say(at, now, notice(TYPES[index]));
            } else if new.status == Status::False && was_true_for.is_some() {
                self.say(
                    at,
                    now,
                    Notice {
                        is_warning: false,
                        ..notice(new.reason)
                    },
                );
            }
        }
        self.wanted = Some(wanted);
    }

    pub(super) fn say(&mut self, at: Duration, now: Timestamp, notice: Notice) {
        self.said.retain(|_, said| at < *said + QUIET);
        let topic = Topic {
            pod: notice.pod.clone(),
            reason: notice.reason,
            detail: notice.topic.clone(),
        };
        if self.said.contains_key(&topic) {
            return;
        }
        // The Node's Events come only with a change, and each must be told.
        if notice.pod.is_some() && self.said.len() < MOST_REMEMBERED {
            self.said.insert(topic, at);
        }
        self.numbered += 1;
        let place = if notice.is_urgent {
            self.events.partition_point(|other| other.notice.is_urgent)
        } else {
            self.events.len()
        };
        self.events.insert(
            place,
            QueuedEvent {
                notice,
                time: now,
                number: self.numbered,
            },
        );
        if self.events.len() > EVENTS_KEPT {
            let oldest_calm = self.events.iter().position(|event| !event.notice.is_urgent);
            self.events.remove(oldest_calm.unwrap_or(0));
            self.dropped += 1;
        }
    }

    /// The patch for the conditions as they are wanted now.
    pub(super) fn patch(&self, now: Timestamp) -> Option<Write> {
        let wanted = self.wanted.as_ref()?;
        let mut entries = Vec::new();
        for (WantedCondition { condition, since }, kind) in wanted.iter().zip(TYPES) {
            entries.push(json!({
                "type": kind,
                "status": condition.status.to_string(),
                "reason": condition.reason,
                "message": condition.message,
                "lastHeartbeatTime": format!("{now:.0}"),
                "lastTransitionTime": format!("{since:.0}"),
            }));
        }
        let body = json!({"status": {"conditions": entries}});
        Some(Write::Conditions(
            wanted.clone().map(|wanted| wanted.condition),
            body,
        ))
    }

    fn is_patch_due(&self, at: Duration) -> bool {
        let Some(wanted) = &self.wanted else {
            return false;
        };
        let Some(last) = &self.last_patch else {
            return true;
        };
        wanted
            .iter()
            .zip(&last.conditions)
            .any(|(WantedCondition { condition: new, .. }, old)| {
                let wait = if new.status != old.status || new.reason != old.reason {
                    FOR_CHANGE
                } else if new != old && new.status == Status::True {
                    FOR_MESSAGE.mul_f64(last.jitter)
                } else {
                    HEARTBEAT.mul_f64(last.jitter)
                };
                at >= last.at + wait
            })
    }

    /// Whether the server has all that is wanted, so that only a heartbeat is to come.
    pub(super) fn is_settled(&self) -> bool {
        let Some((wanted, last)) = self.wanted.as_ref().zip(self.last_patch.as_ref()) else {
            return false;
        };
        let wanted = wanted.iter().map(|wanted| &wanted.condition);
        self.events.is_empty() && wanted.eq(&last.conditions)
    }

    /// Conditions come before Events.
    pub(super) fn next(&self, at: Duration, now: Timestamp) -> Option<Write> {
        if at >= self.patch_backoff.not_before && self.is_patch_due(at) {
            return self.patch(now);
        }
        let is_bucket_empty = self.bucket_full_at > at + EVENT_GAP * (EVENT_BURST - 1);
        if at < self.event_backoff.not_before || is_bucket_empty {
            return None;
        }
        let QueuedEvent {
            notice,
            time,
            number,
        } = self.events.front()?;
        let event = notice.to_event(&self.node);
        Some(Write::Event {
            number: *number,
            namespace: event.namespace().to_owned(),
            body: event.to_json(*time, *number),
        })
    }

    fn backoff(&mut self, write: &Write) -> &mut Backoff {
        if write.is_event() {
            &mut self.event_backoff
        } else {
            &mut self.patch_backoff
        }
    }

    /// From 0.8 to 1.2, so that agents which start together drift apart.
    fn jitter(&mut self) -> f64 {
        0.8 + 0.4 * self.dice.f64()
    }

    pub(super) fn done(&mut self, at: Duration, write: Write) {
        self.backoff(&write).failures_in_a_row = 0;
        match write {
            Write::Conditions(conditions, _) => {
                self.last_patch = Some(LastPatch {
                    conditions,
                    at,
                    jitter: self.jitter(),
                });
            }
            Write::Event { number, .. } => {
                self.events.retain(|event| event.number != number);
                self.bucket_full_at = self.bucket_full_at.max(at) + EVENT_GAP;
            }
        }
    }

    /// `asked` is the server's `Retry-After`. A patch with no answer may have been made, so the
    /// next is not skipped.
    pub(super) fn failed(&mut self, at: Duration, write: &Write, asked: Option<Duration>) {
        if !write.is_event() {
            self.last_patch = None;
        }
        let jitter = self.jitter();
        let backoff = self.backoff(write);
        let doubled = retry::backoff(FIRST_RETRY, backoff.failures_in_a_row);
        let pause = doubled.min(LAST_RETRY).mul_f64(jitter);
        backoff.failures_in_a_row += 1;
        backoff.not_before = at + pause.max(asked.unwrap_or_default().min(HEARTBEAT));
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::identity::PodId;

    use super::*;

    fn both(status: Status, message: impl ToString) -> [NodeCondition; 2] {
        [
            NodeCondition::new(status, "memory.available", message.to_string()),
            NodeCondition::new(Status::False, "NoCriticalFinding", ""),
        ]
    }

    fn death(second: u64) -> Notice {
        let pod = PodRef {
            id: PodId::new("shop", &format!("cart-{second}")),
            uid: second.to_string(),
        };
        Notice::warning(Some(&pod), "CauseOfDeath", "", String::new())
    }

    /// Plays an hour, and gives each write that was tried with its second.
    fn hour(
        seed: u64,
        is_up: impl Fn(u64) -> bool,
        mut news: impl FnMut(&mut Outbox, Duration, Timestamp),
    ) -> Vec<(u64, Write)> {
        let mut outbox = Outbox::new("web-1", Rng::with_seed(seed));
        let mut tried = Vec::new();
        for second in 0..3600 {
            let at = Duration::from_secs(second);
            let now = Timestamp::from_second(second.cast_signed()).unwrap();
            news(&mut outbox, at, now);
            while let Some(write) = outbox.next(at, now) {
                tried.push((second, outbox.next(at, now).unwrap()));
                if is_up(second) {
                    outbox.done(at, write);
                } else {
                    outbox.failed(at, &write, None);
                }
            }
        }
        tried
    }

    fn patches(tried: &[(u64, Write)]) -> Vec<u64> {
        tried
            .iter()
            .filter(|(_, write)| matches!(write, Write::Conditions(..)))
            .map(|(second, _)| *second)
            .collect()
    }

    #[test]
    fn at_rest_there_is_only_a_heartbeat_and_agents_drift_apart() {
        let rest = |seed| {
            hour(
                seed,
                |_| true,
                |outbox, at, now| outbox.want(at, now, both(Status::False, "")),
            )
        };
        let one = rest(1);
        let other = rest(2);
        assert_eq!(patches(&one).len(), one.len());
        assert!(
            patches(&one)
                .windows(2)
                .all(|pair| (240..=361).contains(&(pair[1] - pair[0])))
                && one.len() >= 10
        );
        assert_ne!(patches(&one), patches(&other));
    }

    #[test]
    fn a_wave_with_a_death_each_second_stays_within_the_stated_load() {
        let tried = hour(
            1,
            |_| true,
            |outbox, at, now| {
                outbox.want(at, now, both(Status::True, at.as_secs()));
                outbox.say(at, now, death(at.as_secs()));
                assert!(outbox.events.len() <= EVENTS_KEPT && outbox.said.len() <= MOST_REMEMBERED);
            },
        );
        assert!((50..=75).contains(&patches(&tried).len()));
        assert_eq!(tried.len() - patches(&tried).len(), 10 + 59);
    }

    #[test]
    fn after_an_outage_it_writes_what_holds_now_and_the_events_with_their_own_times() {
        let tried = hour(
            1,
            |second| !(100..1000).contains(&second),
            |outbox, at, now| {
                outbox.want(
                    at,
                    now,
                    both(
                        if at.as_secs() < 200 {
                            Status::False
                        } else {
                            Status::True
                        },
                        "",
                    ),
                );
            },
        );
        let (during, after): (Vec<_>, Vec<_>) = tried
            .iter()
            .filter(|(second, _)| *second >= 100)
            .partition(|(second, _)| *second < 1000);
        assert!(during.len() < 44, "{}", during.len());
        for (second, write) in &after[..2] {
            let time = match write {
                Write::Conditions(_, patch) => {
                    &patch["status"]["conditions"][0]["lastTransitionTime"]
                }
                Write::Event { body, .. } => &body["lastTimestamp"],
            };
            assert!(
                *second <= 1072 && time == "1970-01-01T00:03:20Z",
                "{write:?}"
            );
        }
        assert_ne!(after[0].1.is_event(), after[1].1.is_event());
    }

    #[test]
    fn each_page_is_told_ahead_of_the_deaths_that_wait() {
        let tried = hour(
            1,
            |_| true,
            |outbox, at, now| {
                outbox.want(
                    at,
                    now,
                    both(
                        if at.as_secs() / 600 % 2 == 1 {
                            Status::True
                        } else {
                            Status::False
                        },
                        "",
                    ),
                );
                outbox.say(at, now, death(at.as_secs()));
            },
        );
        let pages = tried.iter().filter(
            |(_, write)| matches!(write, Write::Event { body, .. } if body["reason"] == TYPES[0]),
        );
        assert_eq!(
            pages
                .map(|(second, _)| second % 600 <= 60)
                .collect::<Vec<_>>(),
            [true; 3]
        );
    }

    #[test]
    fn the_same_thing_is_said_once_in_half_an_hour() {
        assert_eq!(
            hour(1, |_| true, |outbox, at, now| outbox.say(at, now, death(0))).len(),
            2
        );
    }
}
