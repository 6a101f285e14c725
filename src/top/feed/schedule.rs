//! Decides which node is asked next.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub(super) const OPEN_PERIOD: Duration = Duration::from_secs(5);
/// So many of the nodes in most danger are asked as often as the kubelet makes a pass.
pub(super) const HOT_NODES: usize = 10;
pub(super) const HOT_PERIOD: Duration = Duration::from_secs(10);
pub(super) const LEAST_PERIOD: Duration = Duration::from_secs(20);
/// Each read under way holds its answers in memory. The open and the hot nodes come on top.
const MOST_UNDER_WAY: usize = 32;

#[derive(Default)]
pub(super) struct Schedule {
    turns: BTreeMap<String, Turn>,
    /// Whether the last turn went to a node that is asked often.
    was_last_frequent: bool,
}

#[derive(Default)]
struct Turn {
    asked: Option<Instant>,
    is_under_way: bool,
    /// Its Node reports something new, so it goes before the others.
    is_hurried: bool,
    /// Its last read failed, so the next may well take until the timeout.
    may_hang: bool,
}

impl Turn {
    fn is_due(&self, now: Instant, period: Duration) -> bool {
        !self.is_under_way && (self.is_hurried || self.asked.is_none_or(|at| now >= at + period))
    }
}

impl Schedule {
    pub(super) fn add(&mut self, name: &str, has_news: bool) {
        self.turns.entry(name.to_owned()).or_default().is_hurried |= has_news;
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.turns.retain(|name, _| is_kept(name));
    }

    /// `hot` are the nodes in most danger.
    pub(super) fn next(
        &mut self,
        now: Instant,
        open: Option<&str>,
        hot: &[String],
    ) -> Option<String> {
        let under_way = || self.turns.values().filter(|it| it.is_under_way);
        let has_room = under_way().count() < MOST_UNDER_WAY;
        // Nodes that hang leave half of the room to those that answer.
        let may_add_hanging = under_way().filter(|it| it.may_hang).count() < MOST_UNDER_WAY / 2;
        let is_due = |name: &str, period| {
            self.turns
                .get(name)
                .is_some_and(|it| it.is_due(now, period))
        };

        let longest_waiting = hot
            .iter()
            .filter(|name| is_due(name, HOT_PERIOD))
            .min_by_key(|name| self.turns[*name].asked);
        let frequent = open
            .filter(|name| is_due(name, OPEN_PERIOD))
            .or(longest_waiting.map(String::as_str));
        let in_turn = self
            .turns
            .iter()
            .filter(|(_, it)| has_room && it.is_due(now, LEAST_PERIOD))
            .filter(|(_, it)| may_add_hanging || !it.may_hang)
            .min_by_key(|(_, it)| (!it.is_hurried, it.asked))
            .map(|(name, _)| name.as_str());

        // However low the limit on requests is, every other turn goes to the rest of the fleet.
        let chosen = if self.was_last_frequent {
            in_turn.or(frequent)
        } else {
            frequent.or(in_turn)
        };
        self.was_last_frequent = chosen.is_some() && chosen == frequent;
        let name = chosen?.to_owned();
        let turn = self.turns.get_mut(&name)?;
        turn.asked = Some(now);
        turn.is_under_way = true;
        turn.is_hurried = false;
        Some(name)
    }

    pub(super) fn finish(&mut self, name: &str, has_failed: bool) {
        if let Some(turn) = self.turns.get_mut(name) {
            turn.is_under_way = false;
            turn.may_hang = has_failed;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each node is asked in five minutes. One whose name starts with `down` fails after
    /// 15 s.
    fn asked(names: &[String], reads_per_second: u32, hot: &[String]) -> BTreeMap<String, u32> {
        let mut schedule = Schedule::default();
        for name in names {
            schedule.add(name, false);
        }
        let began = Instant::now();
        let mut hanging: Vec<(Instant, String)> = Vec::new();
        let mut counts = BTreeMap::new();
        for turn in 0..300 * reads_per_second {
            let now = began + Duration::from_secs(1) * turn / reads_per_second;
            for (_, name) in hanging.extract_if(.., |(until, _)| *until <= now) {
                schedule.finish(&name, true);
            }
            let Some(name) = schedule.next(now, Some("web-0"), hot) else {
                continue;
            };
            *counts.entry(name.clone()).or_default() += 1;
            if name.starts_with("down") {
                hanging.push((now + Duration::from_secs(15), name));
            } else {
                schedule.finish(&name, false);
            }
        }
        counts
    }

    fn named(prefix: &str, count: usize) -> Vec<String> {
        (0..count)
            .map(|number| format!("{prefix}-{number}"))
            .collect()
    }

    #[test]
    fn the_open_and_the_hot_nodes_are_asked_often_and_all_others_in_turn() {
        let names = named("web", 300);
        let counts = asked(&names, 5, &names[1..11]);
        assert!((55..=60).contains(&counts["web-0"]), "{counts:?}");
        assert!((27..=30).contains(&counts["web-7"]), "{counts:?}");
        assert!(
            names[11..]
                .iter()
                .all(|name| (3..=4).contains(&counts[name])),
            "{counts:?}"
        );
    }

    #[test]
    fn a_small_cluster_is_not_asked_as_fast_as_the_limit_allows() {
        assert_eq!(asked(&named("web", 3), 10, &[])["web-2"], 15);
    }

    #[test]
    fn neither_a_low_limit_nor_nodes_that_hang_starve_the_others() {
        let names = named("web", 100);
        assert_eq!(asked(&names, 1, &names[1..11]).len(), 100);

        let with_down = [named("down", 100), named("web", 20)].concat();
        let counts = asked(&with_down, 10, &[]);
        assert!(
            counts["web-19"] >= 12 && counts["down-99"] >= 2,
            "{counts:?}"
        );
    }
}
