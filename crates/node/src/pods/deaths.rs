//! Finds who has died between two rounds, from the pods' statuses and the kernel's kills.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use evictcast_signals::Quantity;
use evictcast_signals::Resource;
use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use jiff::SignedDuration;
use jiff::Timestamp;

use crate::host::oom::OomKill;
use evictcast_formats::kube::cause::DeathCause;
use evictcast_formats::kube::cause::OomScope;
use evictcast_formats::kube::pod_cgroup::pod_limit;
use evictcast_formats::kube::pod_list::ContainerExit;
use evictcast_formats::kube::pod_list::ListedContainer;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::storage::death::Death;

/// A storm can turn away hundreds of pods in one round.
const MAX_DEATHS: usize = 100;
/// How long a kill waits for a status to say which container it ended.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(20);
/// A kill and an exit that are further apart than this are not the same.
const SAME_KILL: SignedDuration = SignedDuration::from_secs(60);
/// A death that shows later than this is old, as when a restarted kubelet lists its pods again.
const OLD: SignedDuration = SignedDuration::from_mins(10);

/// What was last seen of each pod, so that each death is reported once.
#[derive(Default)]
pub struct DeathWatch {
    last_round: Option<Timestamp>,
    /// By uid. Those that have left the list stay for [`OLD`].
    seen: BTreeMap<String, Seen>,
    /// Kills that no status has accounted for yet.
    kills: Vec<(Timestamp, OomKill)>,
    /// The pod and the time of each kill that one has.
    accounted: Vec<(Option<String>, Timestamp)>,
}

struct Seen {
    at: Timestamp,
    /// The pod as a death would name it, while nothing has begun to end it.
    alive: Option<Death>,
    has_ended: bool,
    exits: BTreeSet<ExitKey>,
    /// When a kill of one of its processes was last reported with no exit.
    process_killed: Option<Timestamp>,
}

/// A container's name, and when the instance started and finished.
type ExitKey = (String, [Option<Timestamp>; 2]);

#[derive(Default)]
pub struct News {
    pub deaths: Vec<Death>,
    /// How many deaths there were of each cause, of which `deaths` may have only some.
    pub counts: BTreeMap<DeathCause, u64>,
    /// The pods that left the list with no sign of why. A DaemonSet deletes an evicted pod within seconds.
    pub vanished: Vec<Death>,
    /// The pods that ended with no sign of why. Before 1.26 so does an evicted one that exits with 0.
    pub completed: Vec<Death>,
}

fn exits(pod: &ListedPod) -> impl Iterator<Item = (ExitKey, &ListedContainer, &ContainerExit)> {
    pod.containers.iter().flat_map(|status| {
        status
            .exits
            .iter()
            .map(move |exit| ((status.name.clone(), [exit.started, exit.finished]), status, exit))
    })
}

fn is_alive(pod: &ListedPod) -> bool {
    pod.ending.is_none() && pod.deadline.is_none() && !pod.is_finished()
}

impl DeathWatch {
    /// Whether a pod that was alive at the last round has vanished, has ended, or has been stopped by something.
    pub fn has_lost_any(&self, pods: &[ListedPod]) -> bool {
        let spared: BTreeSet<_> = pods
            .iter()
            .filter(|pod| pod.ending.is_none() && !pod.is_finished())
            .map(|pod| &pod.uid)
            .collect();
        self.seen.iter().any(|(uid, seen)| seen.alive.is_some() && !spared.contains(uid))
    }

    pub fn add_kills(&mut self, kills: impl IntoIterator<Item = (Timestamp, OomKill)>) {
        self.kills
            .extend(kills.into_iter().filter(|(_, kill)| kill.scope != OomScope::OutsidePods));
        self.kills.drain(..self.kills.len().saturating_sub(MAX_DEATHS));
    }

    /// What has happened since the last call. The first call only takes note of how things stand.
    pub fn since_last(&mut self, now: Timestamp, pods: &[ListedPod]) -> News {
        let (last_round, mut news) = (self.last_round.replace(now), News::default());
        for pod in pods {
            let was = self.seen.remove(&pod.uid);
            let mut process_killed = was.as_ref().and_then(|was| was.process_killed);
            if let Some(last_round) = last_round {
                let is_recent =
                    |time: &Timestamp| last_round.duration_since(*time) < OLD && *time <= now;
                let is_news = |time: Option<Timestamp>| {
                    was.is_some() || time.is_none_or(|time| is_recent(&time) || time > now)
                };
                let dated = |death: Death| Death {
                    time: death.time.filter(is_recent).or(Some(now)),
                    ..death
                };
                let ending = pod.ending.as_ref().filter(|ending| {
                    !was.as_ref().is_some_and(|was| was.has_ended) && is_news(ending.time)
                });
                // The kubelet gives an eviction's reason before any new time, so the latest may be the pod's start.
                let last_alive = was.as_ref().filter(|was| was.alive.is_some()).map(|was| was.at);
                let is_since = |time: &Timestamp| {
                    last_alive.is_none_or(|at| at.duration_since(*time) < SAME_KILL)
                };
                news.deaths.extend(ending.map(|ending| {
                    dated(Death { time: ending.time.filter(is_since), ..Death::ended(pod, ending) })
                }));
                for (key, status, exit) in exits(pod) {
                    // The runtime may call a later exit OOMKilled for a child's death that has been reported.
                    let is_reported = process_killed.is_some_and(|at| {
                        exit.started < Some(at) && self.kill_of(pod, exit, now).is_none()
                    });
                    if !was.as_ref().is_some_and(|was| was.exits.contains(&key))
                        && is_news(exit.finished)
                        && !is_reported
                    {
                        news.deaths.extend(self.oom_death(pod, status, exit, now).map(dated));
                    }
                }
                for (time, kill) in self.kills.extract_if(.., |(time, kill)| {
                    kill.pod.as_ref() == Some(&pod.uid) && now.duration_since(*time) > STATUS_LAG
                }) {
                    // The processes of one container may have been counted at two readings.
                    if self.accounted.iter().any(|(uid, other)| {
                        *uid == kill.pod
                            && other.duration_since(time).abs() < SignedDuration::from_secs(3)
                    }) {
                        continue;
                    }
                    let status = pod
                        .containers
                        .iter()
                        .find(|status| status.id.is_some() && status.id == kill.container);
                    // A container that dies twice between two rounds has a status for only one of its ends.
                    let lone = pod.containers.first().filter(|_| pod.containers.len() == 1);
                    process_killed = Some(time);
                    news.deaths.push(Death {
                        survived: status.is_some_and(|status| status.is_running),
                        ..killed(
                            pod,
                            status.or(lone).map(|status| &*status.name),
                            kill.scope,
                            Some(time),
                        )
                    });
                }
            }
            let was_alive = was.as_ref().is_some_and(|was| was.alive.is_some());
            if was_alive
                && pod.is_finished()
                && pod.ending.is_none()
                && news.deaths.last().is_none_or(|death| death.uid != pod.uid)
            {
                let finished = exits(pod).filter_map(|(.., exit)| exit.finished).max();
                news.completed.push(Death::of(pod, DeathCause::Other, finished.or(Some(now))));
            }
            let alive = is_alive(pod).then(|| Death::of(pod, DeathCause::Other, None));
            let seen = Seen {
                at: now,
                alive,
                has_ended: pod.ending.is_some(),
                exits: exits(pod).map(|(key, ..)| key).collect(),
                process_killed,
            };
            self.seen.insert(pod.uid.clone(), seen);
        }
        self.seen.retain(|uid, seen| {
            if let Some(gone) = seen.alive.take_if(|_| seen.at != now) {
                match self.kills.extract_if(.., |(_, kill)| kill.pod.as_ref() == Some(uid)).last() {
                    Some((time, kill)) => news.deaths.push(Death {
                        cause: kill.scope.cause(),
                        oom: Some(kill.scope),
                        resource: Some("memory".to_owned()),
                        time: Some(time),
                        ..gone
                    }),
                    None => news.vanished.push(Death { time: Some(now), ..gone }),
                }
            }
            now.duration_since(seen.at) < OLD
        });
        self.kills.retain(|(time, _)| now.duration_since(*time) < SAME_KILL);
        self.accounted.retain(|(_, time)| now.duration_since(*time) < OLD);
        news.deaths.iter().for_each(|death| *news.counts.entry(death.cause).or_default() += 1);
        // If the list must be cut, rejections go first, and evictions for node pressure last.
        news.deaths.sort_by_key(|death| death.cause);
        news.deaths.truncate(MAX_DEATHS);
        news
    }

    /// The kill that ended this instance. One whose pod is unknown counts only if the runtime blames the OOM killer too.
    fn kill_of(&self, pod: &ListedPod, exit: &ContainerExit, now: Timestamp) -> Option<usize> {
        let apart = |time: &Timestamp| exit.finished.unwrap_or(now).duration_since(*time).abs();
        let mut near = Vec::from_iter(
            self.kills.iter().enumerate().filter(|(_, (time, _))| apart(time) < SAME_KILL),
        );
        near.sort_by_key(|(_, (time, _))| apart(time));
        let near = || near.iter().copied();
        let own = near().find(|(_, (_, kill))| {
            kill.pod.as_ref() == Some(&pod.uid)
                && (kill.container.is_none() || exit.id.is_none() || kill.container == exit.id)
        });
        let unowned = || {
            near().find(|(_, (_, kill))| {
                kill.pod.is_none()
                    && (exit.is_oom_kill()
                        || (exit.was_killed() && pod.ending.is_none() && pod.deadline.is_none()))
            })
        };
        own.filter(|_| exit.is_oom_kill() || exit.was_killed())
            .or_else(unowned)
            .map(|(index, _)| index)
    }

    fn oom_death(
        &mut self,
        pod: &ListedPod,
        status: &ListedContainer,
        exit: &ContainerExit,
        now: Timestamp,
    ) -> Option<Death> {
        let kill = self.kill_of(pod, exit, now).map(|index| self.kills.remove(index));
        self.accounted.extend(kill.iter().map(|(time, kill)| (kill.pod.clone(), *time)));
        let scope = kill
            .map(
                |(_, kill)| {
                    if kill.short_pods.contains(&pod.uid) { OomScope::Pod } else { kill.scope }
                },
            )
            .or(exit.is_oom_kill().then_some(OomScope::Unknown))?;
        Some(killed(pod, Some(&status.name), scope, exit.finished))
    }
}

/// The death of a container by the OOM killer, with what the pod's limits add to the kernel's `scope`.
pub fn killed(
    pod: &ListedPod,
    container: Option<&str>,
    scope: OomScope,
    time: Option<Timestamp>,
) -> Death {
    let spec = pod.pod.containers.iter().find(|spec| Some(spec.name.as_str()) == container);
    let (own, whole) =
        (spec.and_then(|spec| spec.limits.memory).map(Quantity::value), pod_limit(&pod.pod));
    let scope = match scope {
        // A lone container's limit is the pod's too, and the sandbox makes the pod reach it first.
        OomScope::Pod | OomScope::ContainerOrPod
            if own.is_some() && whole.is_none_or(|whole| Some(whole) == own) =>
        {
            OomScope::Container
        }
        other => other,
    };
    // With no limit of its own it can only have been the node's memory, or that of all its pods.
    let is_unlimited = spec.is_some() && own.is_none() && whole.is_none();
    let cause = if scope == OomScope::Unknown && is_unlimited {
        DeathCause::OomNode
    } else {
        scope.cause()
    };
    Death {
        container: container.map(str::to_owned),
        oom: Some(scope).filter(|scope| *scope != OomScope::Unknown),
        limit: if scope == OomScope::Pod { whole } else { own.or(whole) },
        ..Death::of(pod, cause, time)
    }
}

/// The thresholds that an eviction's message may be about, which gives only the resource and, from
/// 1.26, the level. `capacity` is that of a signal, if it is known.
pub fn thresholds_met(
    thresholds: &[Threshold],
    resource: Resource,
    level: Option<i64>,
    capacity: impl Fn(Signal) -> Option<i64>,
) -> Vec<Threshold> {
    let is_copy = |threshold: &Threshold| {
        threshold.copied_from().is_some_and(|original| original.filesystem().is_some())
    };
    let of_resource = || {
        thresholds
            .iter()
            .copied()
            .filter(|threshold| threshold.signal().resource() == resource && !is_copy(threshold))
    };
    let level_of = |threshold: &Threshold| {
        capacity(threshold.signal())
            .or(threshold.percent().is_none().then_some(0))
            .map(|capacity| threshold.level(capacity))
    };
    let Some(level) = level else { return of_resource().collect() };
    let exact: Vec<_> = of_resource()
        .filter(|threshold| {
            level_of(threshold)
                .is_some_and(|own| own.abs_diff(level) <= level.unsigned_abs() / 1000)
        })
        .collect();
    if exact.is_empty() {
        of_resource().filter(|threshold| level_of(threshold).is_none()).collect()
    } else {
        exact
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use evictcast_formats::kube::pod_list::parse;

    #[test]
    fn a_pod_did_not_die_before_it_was_last_seen_alive() {
        let pods = |status| {
            parse(
                &json!({"kind": "Pod", "metadata": {"name": "cart", "uid": "u"}, "status": status})
                    .to_string(),
            )
            .unwrap()
        };
        let (mut watch, at) =
            (DeathWatch::default(), |second| Timestamp::from_second(second).unwrap());
        watch.since_last(at(300), &pods(json!({"phase": "Running"})));
        let evicted = json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory. ", "startTime": at(10)});
        assert_eq!(watch.since_last(at(315), &pods(evicted)).deaths[0].time, Some(at(315)));
    }

    #[test]
    fn a_kill_that_no_status_shows_is_that_of_a_pods_only_container() {
        let pod = json!({
            "kind": "Pod",
            "metadata": {"name": "cart", "uid": "u"},
            "spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": "48Mi"}}}]},
            "status": {"phase": "Running", "containerStatuses": [{"name": "app", "containerID": "containerd://third"}]},
        });
        let (pods, mut watch) = (parse(&pod.to_string()).unwrap(), DeathWatch::default());
        let at = |second| Timestamp::from_second(second).unwrap();
        watch.since_last(at(0), &pods);
        let kill = OomKill {
            scope: OomScope::Pod,
            processes: 1,
            pod: Some("u".to_owned()),
            container: Some("first".to_owned()),
            short_pods: Vec::new(),
        };
        watch.add_kills([(at(5), kill)]);
        let [death] = &watch.since_last(at(30), &pods).deaths[..] else { panic!("not one death") };
        assert_eq!(
            (death.container.as_deref(), death.oom, death.survived),
            (Some("app"), Some(OomScope::Container), false)
        );
    }
}
