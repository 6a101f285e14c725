//! Every OOM kill of each container.
//!
//! kube-state-metrics shows only a container's last exit. So its series are followed through time:
//! each new time of that exit is one death, and so is each restart that no such time accounts for.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::cause::DeathCause;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Labels;

use super::{DeathSearch, DeathSign, MOST_DEATHS, POD, ScrapedTimes, Sighting, Sightings, label};

/// The start of the metrics' names, and the one for a container that has not been started again.
/// A sidecar is an init container.
const FAMILIES: [(&str, &str); 2] = [
    (
        "kube_pod_container_status",
        "kube_pod_container_status_terminated_reason",
    ),
    (
        "kube_pod_init_container_status",
        "kube_pod_init_container_status_terminated_reason",
    ),
];
/// The kubelet waits five minutes at most before a restart. With a scrape, it is this many seconds.
const LONGEST_BACK_OFF: i64 = 330;
/// It also waits ten seconds at least, so a larger rise between two steps is no real count.
const MOST_RESTARTS_AT_ONCE: i64 = 100;

/// What changed in a container's status at one step.
#[derive(Default)]
struct StatusChange {
    /// Whether the last exit is now an OOM kill, if its reason has changed.
    is_oom_kill: Option<bool>,
    /// The Unix second of the last exit.
    exited: Option<i64>,
    restarts: Option<i64>,
}

/// By the Unix second of the step.
type StatusHistory = BTreeMap<i64, StatusChange>;

impl DeathSearch<'_> {
    pub(super) fn add_oom_kills(
        &self,
        scraped: &ScrapedTimes,
        sightings: &mut Sightings,
    ) -> Result<(), QueryError> {
        for (family, terminated_reason) in FAMILIES {
            let histories = self.histories_of_killed(family)?;
            sightings.is_cut |= histories.len() >= MOST_DEATHS;
            let mut times: BTreeMap<_, Vec<i64>> = BTreeMap::new();
            for (labels, history) in &histories {
                let was_seen_coming = |second| {
                    second > self.since
                        && scraped.is_watching_before(labels, second, self.grid().step)
                };
                for Kill {
                    second,
                    shown,
                    sign,
                } in kills(history, was_seen_coming)
                {
                    let time = match sign {
                        KillSign::ExitTime => Some(second),
                        KillSign::Reason | KillSign::Restart => scraped.dated(labels, second),
                    };
                    let sign = match sign {
                        KillSign::ExitTime | KillSign::Reason => DeathSign::LastOomKill,
                        KillSign::Restart => DeathSign::RestartAfterOomKill,
                    };
                    let sighting = Sighting::new(labels, DeathCause::Oom, time, sign);
                    times
                        .entry(container_of(&sighting))
                        .or_default()
                        .extend([second, shown]);
                    sightings.found.push(sighting);
                }
            }

            // A container that is not started again has only this series. One that is has it for a
            // moment too, and has been counted.
            let mut stopped = Sightings::default();
            self.add_reasons(
                terminated_reason,
                r#",reason="OOMKilled""#,
                scraped,
                &mut stopped,
            )?;
            sightings.is_cut |= stopped.is_cut;
            for sighting in stopped.found {
                let mut counted = times.get(&container_of(&sighting)).into_iter().flatten();
                let is_same = |second: &i64| {
                    let seen = sighting.death.second();
                    seen.is_none_or(|seen| (seen - 60..=seen + LONGEST_BACK_OFF).contains(second))
                };
                if !counted.any(is_same) {
                    sightings.found.push(sighting);
                }
            }
        }
        Ok(())
    }

    /// Of each container whose last exit was an OOM kill at some point.
    fn histories_of_killed(
        &self,
        family: &str,
    ) -> Result<BTreeMap<Labels, StatusHistory>, QueryError> {
        let by = format!("{POD}, container");
        let reason = format!("{family}_last_terminated_reason");
        let seconds = self.seconds();
        let query = format!(
            "topk({MOST_DEATHS}, max by ({by}) \
             (max_over_time({reason}{{{},reason=\"OOMKilled\"}}[{seconds}s])) == 1{})",
            self.pods,
            self.only_on_node(seconds)
        );
        let mut histories = BTreeMap::new();
        for series in self.session.instant(&query, self.until)? {
            histories.insert(series.labels, StatusHistory::new());
        }

        for batch in self.batches(histories.keys()) {
            let mut record = |labels: &Labels, at, write: &dyn Fn(&mut StatusChange)| {
                if let Some(history) = histories.get_mut(labels) {
                    write(history.entry(at).or_default());
                }
            };
            for mut change in
                self.changes(&format!("{by}, reason"), &format!("{reason}{{{batch}}}"))?
            {
                let is_oom_kill = label(&change.labels, "reason") == "OOMKilled";
                change.labels.remove("reason");
                if change.value == 1 {
                    record(&change.labels, change.at, &|status| {
                        status.is_oom_kill = Some(is_oom_kill);
                    });
                }
            }
            for change in self.changes(
                &by,
                &format!("{family}_last_terminated_timestamp{{{batch}}}"),
            )? {
                record(&change.labels, change.at, &|status| {
                    status.exited = Some(change.value);
                });
            }
            for change in self.changes(&by, &format!("{family}_restarts_total{{{batch}}}"))? {
                record(&change.labels, change.at, &|status| {
                    status.restarts = Some(change.value);
                });
            }
        }
        Ok(histories)
    }
}

fn container_of(sighting: &Sighting) -> impl Ord + use<> {
    let death = &sighting.death;
    (
        sighting.cluster.clone(),
        death.pod.clone(),
        death.uid.clone(),
        death.container.clone(),
    )
}

/// Its times are Unix seconds. A kubelet that stalls can show a kill minutes after it.
struct Kill {
    second: i64,
    shown: i64,
    sign: KillSign,
}

/// With its back-off, a container restarts at most this often in its first few minutes.
const FIRST_RESTARTS: i64 = 4;

/// What shows a kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum KillSign {
    ExitTime,
    Reason,
    Restart,
}

/// `was_seen_coming` says whether the server was watching just
/// before a time, so that a series which begins then is of something new.
fn kills(history: &StatusHistory, was_seen_coming: impl Fn(i64) -> bool) -> Vec<Kill> {
    let has_exit_times = history.values().any(|change| change.exited.is_some());
    let mut kills = Vec::new();
    let mut exit_times = BTreeSet::new();
    let mut is_oom_kill = None;
    let mut restarts = None;
    // An exit shows at once, and its restart is counted only after the back-off.
    let mut awaits_restart = false;

    for (&at, change) in history {
        let was_oom_kill = is_oom_kill;
        is_oom_kill = change.is_oom_kill.or(was_oom_kill);
        if let Some(exited) = change.exited
            && exit_times.insert(exited)
        {
            awaits_restart = true;
            // A container that was lost has an exit with no time.
            if is_oom_kill == Some(true) && exited > 0 {
                kills.push(Kill {
                    second: exited,
                    shown: at,
                    sign: KillSign::ExitTime,
                });
            }
        } else if !has_exit_times && is_oom_kill != was_oom_kill && was_seen_coming(at) {
            awaits_restart = true;
            if is_oom_kill == Some(true) {
                kills.push(Kill {
                    second: at,
                    shown: at,
                    sign: KillSign::Reason,
                });
            }
        }

        let Some(count) = change.restarts else {
            continue;
        };
        let rise = match restarts.replace(count) {
            Some(before) => count - before,
            // A new container has had no time for many restarts, so such a series was only
            // unscraped.
            None if was_seen_coming(at) && count <= FIRST_RESTARTS => count,
            None => 0,
        };
        if rise > 0 {
            let unseen = rise - i64::from(std::mem::take(&mut awaits_restart));
            if is_oom_kill == Some(true) {
                // Each gets a second of its own, so that none is taken for another.
                for earlier in 1..=unseen.min(MOST_RESTARTS_AT_ONCE) {
                    kills.push(Kill {
                        second: at - earlier,
                        shown: at,
                        sign: KillSign::Restart,
                    });
                }
            }
        }
    }
    kills
}

#[cfg(test)]
mod tests {
    use super::*;

    type Step = (i64, Option<bool>, Option<i64>, Option<i64>);

    fn signs(steps: &[Step]) -> Vec<KillSign> {
        let mut history = StatusHistory::new();
        for &(at, is_oom_kill, exited, restarts) in steps {
            history.insert(
                at,
                StatusChange {
                    is_oom_kill,
                    exited,
                    restarts,
                },
            );
        }
        let kills = kills(&history, |second| second > 0);
        kills.into_iter().map(|kill| kill.sign).collect()
    }

    #[test]
    fn an_exit_and_its_later_restart_are_one_kill() {
        let steps = [
            (0, None, None, Some(0)),
            (100, Some(true), Some(95), None),
            (130, None, None, Some(1)),
            (400, None, Some(390), Some(2)),
        ];
        assert_eq!(signs(&steps), [KillSign::ExitTime; 2]);
    }

    #[test]
    fn without_exit_times_the_restarts_count_while_the_reason_holds() {
        let steps = [
            (0, None, None, Some(5)),
            (100, Some(true), None, Some(6)),
            (400, None, None, Some(8)),
            (700, Some(false), None, Some(9)),
            (900, None, None, Some(10)),
        ];
        assert_eq!(
            signs(&steps),
            [KillSign::Reason, KillSign::Restart, KillSign::Restart]
        );
    }

    #[test]
    fn a_kill_from_before_the_search_is_not_dated_at_its_start() {
        assert_eq!(signs(&[(0, Some(true), None, Some(3))]), []);
    }
}
