//! Checks the deaths that the pods' statuses showed against those that the kubelet counted.
//!
//! A controller may delete a dead pod within a second, so that no round sees its status. The
//! kubelet's counters still rise. Either may come first, and some rounds apart.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::counters::KubeletCounters;
use evictcast_formats::storage::death::{Death, UnnamedDeaths};
use evictcast_node::deaths::counts::{CountedCause, CountedEviction};
use evictcast_signals::Signal;
use jiff::{SignedDuration, Timestamp};

/// How long a count waits for a status to show its death. It is three rounds.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(45);
/// How long a death waits to be counted. The kubelet counts an eviction once the pod has stopped,
/// and few grace periods are longer than this.
const COUNT_LAG: SignedDuration = SignedDuration::from_mins(15);
/// A status nearly always shows by the next round, so no other pod is named before that.
const NEXT_ROUND: SignedDuration = SignedDuration::from_secs(5);
/// The kubelet's metrics are long. So unless it may have evicted, they are fetched only this often.
const PERIOD: SignedDuration = SignedDuration::from_mins(5);
const PERIOD_UNDER_PRESSURE: SignedDuration = SignedDuration::from_mins(1);
/// A counter that rises by more than this at once is broken.
const LARGEST_RISE: u64 = 10_000;

/// A pod that has gone with no sign of why.
pub(crate) struct Departure {
    pub death: Death,
    /// Its place in the line of each signal, if it was near the head.
    pub places: BTreeMap<Signal, usize>,
    pub was_near_storage_limit: bool,
    /// Whether the kubelet had listed it without ever taking it on.
    pub was_never_admitted: bool,
}

impl Departure {
    pub(crate) fn could_have_died(&self) -> bool {
        !self.places.is_empty() || self.was_near_storage_limit || self.was_never_admitted
    }
}

/// Deaths that the kubelet has counted, and that nothing has shown yet.
struct Unshown {
    cause: CountedCause,
    count: u64,
    since: Timestamp,
}

/// Deaths of one cause that statuses have shown, and that the kubelet has not counted yet.
struct Uncounted {
    count: u64,
    latest: Timestamp,
}

#[derive(Default)]
pub(crate) struct DeathTally {
    counters: Option<KubeletCounters>,
    asked: Option<Timestamp>,
    unshown: Vec<Unshown>,
    uncounted: BTreeMap<DeathCause, Uncounted>,
    departures: Vec<(Timestamp, Departure)>,
}

/// What the counters add to one round.
#[derive(Default)]
pub(crate) struct Tallied {
    /// The departures that the counters show to have been deaths.
    pub named: Vec<Death>,
    pub unnamed: Vec<UnnamedDeaths>,
    /// The signals of the evictions that are counted, and were not accounted for before this
    /// round.
    pub signals: Vec<Signal>,
    /// Those that were counted in this round, before any status had shown them.
    pub unexpected_evictions: Vec<Signal>,
}

impl DeathTally {
    /// Whether to fetch the counters in this round.
    pub(crate) fn is_due(&self, now: Timestamp, may_have_evicted: bool, is_pressed: bool) -> bool {
        let period = if is_pressed {
            PERIOD_UNDER_PRESSURE
        } else {
            PERIOD
        };
        may_have_evicted
            || !self.departures.is_empty()
            || self
                .asked
                .is_none_or(|asked| now.duration_since(asked).abs() >= period)
    }

    /// Whether a count still waits for its pod, or a pod for its count.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.unshown.is_empty() || !self.departures.is_empty()
    }

    pub(crate) fn note_asked(&mut self, now: Timestamp) {
        self.asked = Some(now);
    }

    /// `shown` has the count of each cause among the deaths that this round's statuses showed.
    pub(crate) fn observe(
        &mut self,
        now: Timestamp,
        shown: &BTreeMap<DeathCause, u64>,
        departures: Vec<Departure>,
        counters: Option<KubeletCounters>,
    ) -> Tallied {
        let could_have_died = departures.into_iter().filter(Departure::could_have_died);
        self.departures
            .extend(could_have_died.map(|departure| (now, departure)));
        self.add_shown(now, shown);
        let has_counters = counters.is_some();
        if let Some(counters) = counters {
            self.add_counted(now, counters);
        }

        let mut tallied = Tallied::default();
        for counted in std::mem::take(&mut self.unshown) {
            self.account_for(counted, now, &mut tallied);
        }

        // Only counters that were read can show that a death is never going to be counted.
        self.uncounted.retain(|_, deaths| {
            deaths.count > 0 && (!has_counters || now.duration_since(deaths.latest) < COUNT_LAG)
        });
        // A pod has stopped, and so been counted, by about the time that it leaves the list.
        self.departures
            .retain(|(at, _)| now.duration_since(*at) < STATUS_LAG);
        tallied
    }

    /// Finds the deaths behind a rise of one counter, or waits for them, or gives up.
    fn account_for(&mut self, mut counted: Unshown, now: Timestamp, tallied: &mut Tallied) {
        let waited = now.duration_since(counted.since);
        self.set_against_shown(&mut counted);
        if let CountedCause::Signal(signal) = counted.cause {
            tallied.signals.push(signal);
            if waited.is_zero() && counted.count > 0 {
                tallied.unexpected_evictions.push(signal);
            }
        }
        while waited >= NEXT_ROUND
            && counted.count > 0
            && let Some(death) = self.take_victim(&counted.cause)
        {
            tallied.named.push(death);
            counted.count -= 1;
        }
        if counted.count == 0 {
            return;
        }
        if waited < STATUS_LAG {
            self.unshown.push(counted);
        } else {
            tallied.unnamed.push(UnnamedDeaths {
                time: counted.since,
                cause: counted.cause.death_cause(),
                count: counted.count,
            });
        }
    }

    fn add_shown(&mut self, now: Timestamp, shown: &BTreeMap<DeathCause, u64>) {
        for cause in DeathCause::COUNTED_BY_KUBELET {
            if let Some(count) = shown.get(&cause) {
                let earlier = self.uncounted.get(&cause).map_or(0, |deaths| deaths.count);
                self.uncounted.insert(
                    cause,
                    Uncounted {
                        count: earlier + count,
                        latest: now,
                    },
                );
            }
        }
    }

    /// The first reading only says how things stand.
    fn add_counted(&mut self, now: Timestamp, counters: KubeletCounters) {
        let rise = self.counters.as_ref().map(|before| counters.since(before));
        self.counters = Some(counters);
        let Some(rise) = rise else {
            return self.uncounted.clear();
        };

        let mut rises = vec![(CountedCause::Rejection, rise.rejections)];
        for (label, count) in rise.evictions {
            match CountedEviction::labelled(&label) {
                CountedEviction::Signal(signal) => {
                    rises.push((CountedCause::Signal(signal), count));
                }
                CountedEviction::Limit(kind) => {
                    rises.push((CountedCause::StorageLimit(vec![kind]), count));
                }
                CountedEviction::Unknown => {}
            }
        }
        for (cause, count) in rises {
            if (1..=LARGEST_RISE).contains(&count) {
                self.unshown.push(Unshown {
                    cause,
                    count,
                    since: now,
                });
            }
        }
    }

    fn set_against_shown(&mut self, unshown: &mut Unshown) {
        if let Some(shown) = self.uncounted.get_mut(&unshown.cause.death_cause()) {
            let both = shown.count.min(unshown.count);
            shown.count -= both;
            unshown.count -= both;
        }
    }

    /// The pod that has gone, and was likeliest to die of this cause. A pod that was not likely to
    /// is never named, since it may simply have been deleted.
    fn take_victim(&mut self, cause: &CountedCause) -> Option<Death> {
        let place = |departure: &Departure| match cause {
            CountedCause::Signal(signal) => departure.places.get(signal).copied(),
            CountedCause::StorageLimit(_) => departure.was_near_storage_limit.then_some(0),
            _ => departure.was_never_admitted.then_some(0),
        };
        let all = self.departures.iter().enumerate();
        // Of two that were first in line, the later one was so when the kubelet acted.
        let (_, Reverse(index)) = all
            .filter_map(|(index, (_, departure))| Some((place(departure)?, Reverse(index))))
            .min()?;
        let mut death = self.departures.remove(index).1.death;
        cause.record(&mut death);
        Some(death)
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::identity::PodId;

    use super::*;

    /// A tally that has read the counters once, and is told of one round every 15 s.
    struct Rounds {
        tally: DeathTally,
        second: i64,
        named: Vec<(String, DeathCause)>,
        unnamed: Vec<(DeathCause, u64)>,
    }

    impl Rounds {
        fn new() -> Self {
            let mut rounds = Self {
                tally: DeathTally::default(),
                second: 0,
                named: Vec::new(),
                unnamed: Vec::new(),
            };
            rounds.next(&[], Vec::new(), "");
            rounds
        }

        fn next(&mut self, shown: &[(DeathCause, u64)], gone: Vec<Departure>, metrics: &str) {
            self.second += 15;
            let now = Timestamp::from_second(self.second).unwrap();
            let counters = Some(KubeletCounters::parse(metrics));
            let tallied = self
                .tally
                .observe(now, &shown.iter().copied().collect(), gone, counters);
            self.named.extend(
                tallied
                    .named
                    .into_iter()
                    .map(|death| (death.pod.name, death.cause)),
            );
            self.unnamed.extend(
                tallied
                    .unnamed
                    .iter()
                    .map(|deaths| (deaths.cause, deaths.count)),
            );
        }

        fn wait(&mut self, metrics: &str) {
            for _ in 0..20 {
                self.next(&[], Vec::new(), metrics);
            }
        }
    }

    fn gone(name: &str, place: Option<usize>) -> Departure {
        Departure {
            death: Death::new(PodId::new("shop", name), DeathCause::Other, None),
            places: place
                .map(|place| (Signal::Memory, place))
                .into_iter()
                .collect(),
            was_near_storage_limit: name == "writer",
            was_never_admitted: name == "newcomer",
        }
    }

    const ONE_EVICTION: &str = "kubelet_evictions{eviction_signal=\"memory.available\"} 1\n";

    #[test]
    fn a_count_that_trails_its_pod_names_the_first_in_line() {
        let mut rounds = Rounds::new();
        rounds.next(&[], vec![gone("job", Some(0))], "");
        rounds.wait("");
        rounds.next(
            &[],
            vec![gone("second", Some(1)), gone("daemon", Some(0))],
            "",
        );
        rounds.next(&[], Vec::new(), "");
        rounds.wait(ONE_EVICTION);
        assert_eq!(
            rounds.named,
            [("daemon".to_owned(), DeathCause::NodePressure)]
        );
        assert_eq!(rounds.unnamed, []);
    }

    #[test]
    fn a_death_is_counted_once_whichever_shows_first() {
        for metrics_at_status in ["", ONE_EVICTION] {
            let mut rounds = Rounds::new();
            rounds.next(&[], vec![gone("deleted", Some(1))], metrics_at_status);
            rounds.next(
                &[(DeathCause::NodePressure, 1)],
                Vec::new(),
                metrics_at_status,
            );
            // The victim takes five minutes to stop.
            rounds.wait(metrics_at_status);
            rounds.wait(ONE_EVICTION);
            assert_eq!((rounds.named, rounds.unnamed), (Vec::new(), Vec::new()));
        }
    }

    #[test]
    fn pods_that_no_round_saw_are_counted_and_nobody_else_is_named_for_them() {
        let metrics = format!(
            "{ONE_EVICTION}kubelet_admission_rejections_total{{reason=\"Evicted\"}} \
             7\nkubelet_evictions{{eviction_signal=\"emptydirfs.limit\"}} 1\n"
        );
        let departures = ["bystander", "writer", "newcomer"].map(|name| gone(name, None));
        let mut rounds = Rounds::new();
        rounds.next(&[(DeathCause::Rejected, 2)], departures.into(), &metrics);
        rounds.wait(&metrics);
        assert_eq!(
            rounds.named,
            [
                ("newcomer".to_owned(), DeathCause::Rejected),
                ("writer".to_owned(), DeathCause::StorageLimit)
            ]
        );
        assert_eq!(
            rounds.unnamed,
            [(DeathCause::Rejected, 4), (DeathCause::NodePressure, 1)]
        );
    }

    #[test]
    fn a_calm_kubelet_is_asked_every_five_minutes_and_a_pressed_one_every_minute() {
        for (is_pressed, expected) in [(false, 2), (true, 10)] {
            let mut tally = DeathTally::default();
            let mut asked = 0;
            for round in 0..40 {
                let now = Timestamp::from_second(round * 15).unwrap();
                if tally.is_due(now, false, is_pressed) {
                    tally.note_asked(now);
                    asked += 1;
                }
            }
            assert_eq!(asked, expected);
        }
    }
}
