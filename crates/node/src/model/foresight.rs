//! Counts the pages and tickets that a period would have raised, and the crossings that they
//! foresaw.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_formats::base::text::count;
use evictcast_signals::{Assessment, Outlook, Resource};
use serde::Serialize;

/// The rule `EvictionForecast`, in seconds: how long it remembers a forecast, how far off that may
/// be, and its `for`.
const TICKET_MEMORY: i64 = 30 * 60;
const TICKET_HORIZON: u64 = 48 * 3600;
const TICKET_WAIT: i64 = 2 * 3600;
/// An alert has foreseen a crossing if it had been firing for this long by then.
const NOTICE: i64 = 300;
/// A real node evicts at its first crossing, so one that follows within this time does not count.
const REPEAT: i64 = 86_400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AlertCounts {
    pub pages: usize,
    /// Those during which no crossing came.
    pub false_pages: usize,
    pub tickets: usize,
    pub crossings: usize,
    pub crossings_paged: usize,
    pub crossings_ticketed: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Foresight {
    pub counts: AlertCounts,
    /// Signals of one resource mostly move together, and Alertmanager sends them as one.
    alerts: BTreeMap<Resource, Alerts>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Alerts {
    page: Option<RaisedPage>,
    pending: Option<PendingTicket>,
    /// When the ticket began to fire.
    ticket: Option<i64>,
    last_crossed: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
struct RaisedPage {
    since: i64,
    has_crossed: bool,
}

#[derive(Clone, Copy, Debug)]
struct PendingTicket {
    /// When the rule's expression began to hold.
    since: i64,
    last_forecast: i64,
}

impl Foresight {
    /// `now` is in seconds from any origin.
    pub fn observe(&mut self, now: i64, assessment: &Assessment) {
        for resource in [
            Resource::Memory,
            Resource::Storage,
            Resource::Inodes,
            Resource::Pids,
        ] {
            let is_own = |outlook: &&Outlook| outlook.signal.resource() == resource;
            let outlooks = || assessment.outlooks.iter().filter(is_own);
            let left = outlooks()
                .filter_map(|outlook| Some(outlook.forecast?.expected.as_secs()))
                .min();
            let is_paging = outlooks().any(|outlook| outlook.is_imminent == Some(true));
            // A crossing at the first sample began before it, so nothing could have foreseen it.
            let first = Alerts {
                last_crossed: (left == Some(0)).then_some(now),
                ..Alerts::default()
            };
            let alerts = self.alerts.entry(resource).or_insert(first);
            alerts.follow_page(now, is_paging, &mut self.counts);
            alerts.follow_ticket(now, left, &mut self.counts);
            if left == Some(0) {
                alerts.cross(now, &mut self.counts);
            }
        }
    }
}

impl Alerts {
    fn follow_page(&mut self, now: i64, is_paging: bool, counts: &mut AlertCounts) {
        if !is_paging {
            self.page = None;
        } else if self.page.is_none() {
            self.page = Some(RaisedPage {
                since: now,
                has_crossed: false,
            });
            // It counts as false until a crossing comes.
            counts.pages += 1;
            counts.false_pages += 1;
        }
    }

    fn follow_ticket(&mut self, now: i64, left: Option<u64>, counts: &mut AlertCounts) {
        let pending = self
            .pending
            .filter(|pending| now - pending.last_forecast < TICKET_MEMORY);
        self.pending = match left {
            Some(..TICKET_HORIZON) => Some(PendingTicket {
                since: pending.map_or(now, |pending| pending.since),
                last_forecast: now,
            }),
            Some(_) => None,
            None => pending,
        };
        let is_firing = self
            .pending
            .is_some_and(|pending| now - pending.since >= TICKET_WAIT);
        if is_firing && self.ticket.is_none() {
            counts.tickets += 1;
        }
        self.ticket = if is_firing {
            self.ticket.or(Some(now))
        } else {
            None
        };
    }

    fn cross(&mut self, now: i64, counts: &mut AlertCounts) {
        if self
            .last_crossed
            .replace(now)
            .is_none_or(|last| now - last >= REPEAT)
        {
            let in_time =
                |since: Option<i64>| usize::from(since.is_some_and(|since| now - since >= NOTICE));
            counts.crossings += 1;
            counts.crossings_paged += in_time(self.page.map(|page| page.since));
            counts.crossings_ticketed += in_time(self.ticket);
        }
        if let Some(page) = &mut self.page
            && !page.has_crossed
        {
            page.has_crossed = true;
            counts.false_pages -= 1;
        }
    }
}

impl std::iter::Sum for AlertCounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, one| Self {
            pages: sum.pages + one.pages,
            false_pages: sum.false_pages + one.false_pages,
            tickets: sum.tickets + one.tickets,
            crossings: sum.crossings + one.crossings,
            crossings_paged: sum.crossings_paged + one.crossings_paged,
            crossings_ticketed: sum.crossings_ticketed + one.crossings_ticketed,
        })
    }
}

impl fmt::Display for AlertCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pages = count(self.pages, "page");
        let tickets = count(self.tickets, "ticket");
        write!(f, "The forecast would have raised {pages} and {tickets}.")?;
        if self.false_pages > 0 {
            write!(
                f,
                " For {}, no threshold was crossed afterwards.",
                count(self.false_pages, "page")
            )?;
        }
        match self.crossings {
            0 => f.write_str(" No threshold was crossed."),
            crossings => write!(
                f,
                " A threshold was crossed {}. A page announced {} of those at least 5 minutes \
                 ahead, and a ticket {}.",
                count(crossings, "time"),
                self.crossings_paged,
                self.crossings_ticketed
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use evictcast_signals::{
        Engine, Key, Layers, Observation, Origin, Policy, Reading, Sample, Signal, Version,
    };

    use super::*;

    /// The shape gives MiB at each minute, and the threshold is at 1000.
    fn counts(minutes: i64, shape: impl Fn(i64) -> i64) -> [usize; 6] {
        let mut layers = Layers::new(Version::minor(34));
        layers.flag(
            Key::EvictionHard,
            Some("memory.available<1000Mi"),
            Origin::Override,
        );
        let mut engine = Engine::new(&Policy::merge(&layers), None);
        let mut foresight = Foresight::default();
        for minute in 0..minutes {
            let mut sample = Sample::default();
            sample.set(
                Signal::Memory,
                Reading::Known(Observation {
                    available: shape(minute) << 20,
                    capacity: 8 << 30,
                }),
            );
            foresight.observe(
                minute * 60,
                &engine.pass(Duration::from_mins(minute.unsigned_abs()), &sample),
            );
        }
        let AlertCounts {
            pages,
            false_pages,
            tickets,
            crossings,
            crossings_paged,
            crossings_ticketed,
        } = foresight.counts;
        [
            pages,
            false_pages,
            tickets,
            crossings,
            crossings_paged,
            crossings_ticketed,
        ]
    }

    #[test]
    fn a_leak_is_foreseen_a_step_is_not_and_a_fall_that_stops_is_a_false_page() {
        assert_eq!(counts(1300, |minute| 7000 - 5 * minute), [1, 0, 1, 1, 1, 1]);
        assert_eq!(
            counts(600, |minute| if minute % 200 == 100 { 900 } else { 7000 }),
            [3, 0, 0, 1, 0, 0]
        );
        assert_eq!(
            counts(600, |minute| (7000 - 100 * minute).max(1200)),
            [1, 1, 0, 0, 0, 0]
        );
        assert_eq!(counts(60, |_| 900), [1, 0, 0, 0, 0, 0]);
    }

    #[test]
    fn the_ticket_is_the_shipped_rule() {
        let memory = TICKET_MEMORY / 60;
        let horizon = TICKET_HORIZON / 3600;
        let wait = TICKET_WAIT / 3600;
        let rules = include_str!("../../../../deploy/prometheus/evictcast-extra.rules.yaml");
        let (_, ticket) = rules.split_once("alert: EvictionForecast\n").unwrap();
        assert!(rules.contains(&format!(
            "[{memory}m])\n\n      - alert: EvictionForecast\n"
        )));
        assert!(
            ticket
                .lines()
                .nth(1)
                .unwrap()
                .contains(&format!(" < {horizon} * 3600 "))
        );
        assert_eq!(
            ticket
                .lines()
                .find_map(|line| line.trim().strip_prefix("for: ")),
            Some(&*format!("{wait}h"))
        );
    }
}
