//! Finds who has died between two rounds, from the pods' statuses and the kernel's kills.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::{ContainerExit, ListedContainer, ListedPod};
use evictcast_formats::storage::death::Death;
use jiff::{SignedDuration, Timestamp};

use crate::deaths::oom::killed;
use crate::host::oom::OomKill;

/// A storm can turn away hundreds of pods in one round.
const MAX_DEATHS: usize = 100;
/// How long a kill waits for a status to say which container it ended. It is a little over a round.
const STATUS_LAG: SignedDuration = SignedDuration::from_secs(20);
/// A kill and an exit that are further apart than this are not the same.
const SAME_KILL: SignedDuration = SignedDuration::from_secs(60);
/// The counters are read each second, so one container's processes may be counted this far apart.
const SAME_READING: SignedDuration = SignedDuration::from_secs(3);
/// A death that shows later than this is old, as when a restarted kubelet lists its pods again.
const OLD: SignedDuration = SignedDuration::from_mins(10);

/// What was last seen of each pod, so that each death is reported once.
#[derive(Default)]
pub struct DeathWatch {
    last_round: Option<Timestamp>,
    /// By uid. Those that have left the list stay for [`OLD`].
    seen: BTreeMap<String, Seen>,
    /// Kills that no status has accounted for yet.
    kills: Vec<TimedKill>,
    /// Those that one has.
    accounted: Vec<TimedKill>,
}

#[derive(Clone, Debug)]
pub struct TimedKill {
    pub time: Timestamp,
    pub kill: OomKill,
}

struct Seen {
    at: Timestamp,
    /// The pod as a death would name it, while nothing has begun to end it.
    alive: Option<Death>,
    has_ended: bool,
    /// Whether its end has been reported and cannot be undone, whatever a later status says.
    is_dead: bool,
    exits: BTreeSet<ExitKey>,
    /// When a kill of one of its processes was last reported with no exit.
    process_killed: Option<Timestamp>,
}

/// Tells one instance of a container from the others.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ExitKey {
    container: String,
    started: Option<Timestamp>,
    finished: Option<Timestamp>,
}

#[derive(Default)]
pub struct News {
    pub deaths: Vec<Death>,
    /// How many deaths there were of each cause, of which `deaths` may have only some.
    pub counts: BTreeMap<DeathCause, u64>,
    /// The pods that left the list with no sign of why. A DaemonSet deletes an evicted pod within
    /// seconds.
    pub vanished: Vec<Death>,
    /// The pods that ended with no sign of why. Before 1.26 so does an evicted one that exits with
    /// 0.
    pub completed: Vec<Death>,
}

/// One pod in one round, with what was last seen of it.
struct Change<'a> {
    pod: &'a ListedPod,
    was: Option<&'a Seen>,
    last_round: Timestamp,
    now: Timestamp,
}

impl Change<'_> {
    fn is_old(&self, time: Timestamp) -> bool {
        self.last_round.duration_since(time) >= OLD
    }

    /// A pod that is new to us may have died long ago.
    fn is_news(&self, time: Option<Timestamp>) -> bool {
        self.was.is_some() || !time.is_some_and(|time| self.is_old(time))
    }

    /// A time that is missing, old or in the future gives way to the present.
    fn dated(&self, death: Death) -> Death {
        let time = death
            .time
            .filter(|time| !self.is_old(*time) && *time <= self.now);
        Death {
            time: time.or(Some(self.now)),
            ..death
        }
    }

    fn last_alive(&self) -> Option<Timestamp> {
        self.was.filter(|was| was.alive.is_some()).map(|was| was.at)
    }

    fn new_ending(&self) -> Option<Death> {
        let ending = self.pod.ending.as_ref()?;
        let is_known = self.was.is_some_and(|was| was.has_ended || was.is_dead);
        if is_known || !self.is_news(ending.time.or(ending.after)) {
            return None;
        }
        let mut death = Death::ended(self.pod, ending);
        // The kubelet gives an eviction's reason before any new time, so the latest may be stale.
        if let Some(time) = death.time
            && let Some(alive) = self.last_alive()
            && alive.duration_since(time) >= SAME_KILL
        {
            death.time = None;
        }
        Some(self.dated(death))
    }
}

/// A pod that is only marked for disruption may yet be spared.
fn is_dead(pod: &ListedPod) -> bool {
    pod.ending.is_some() && pod.is_finished()
}

fn exits(pod: &ListedPod) -> impl Iterator<Item = (&ListedContainer, &ContainerExit)> {
    pod.containers
        .iter()
        .flat_map(|status| status.exits.iter().map(move |exit| (status, exit)))
}

impl ExitKey {
    fn of(status: &ListedContainer, exit: &ContainerExit) -> Self {
        Self {
            container: status.name.clone(),
            started: exit.started,
            finished: exit.finished,
        }
    }
}

impl TimedKill {
    fn is_in_pod(&self, uid: &str) -> bool {
        self.kill.pod_uid.as_deref() == Some(uid)
    }

    /// Whether both are of the processes of one container, which died together.
    pub fn is_same_kill(&self, other: &Self) -> bool {
        let containers = self
            .kill
            .container
            .as_ref()
            .zip(other.kill.container.as_ref());
        other
            .kill
            .pod_uid
            .as_deref()
            .is_some_and(|uid| self.is_in_pod(uid))
            && containers.is_none_or(|(ours, theirs)| ours == theirs)
            && self.distance_to(other.time) < SAME_READING
    }

    fn distance_to(&self, time: Timestamp) -> SignedDuration {
        self.time.duration_since(time).abs()
    }
}

impl DeathWatch {
    /// The pods that were alive at the last round, and have since vanished, ended, or been stopped
    /// by something. Each comes with its entry in the list, if it still has one.
    pub fn lost<'a>(&self, pods: &'a [ListedPod]) -> Vec<(&PodId, Option<&'a ListedPod>)> {
        let by_uid: BTreeMap<_, _> = pods.iter().map(|pod| (&pod.uid, pod)).collect();
        let mut lost = Vec::new();
        for (uid, seen) in &self.seen {
            let now = by_uid.get(uid).copied();
            if let Some(alive) = &seen.alive
                && now.is_none_or(|pod| pod.ending.is_some() || pod.is_finished())
            {
                lost.push((&alive.pod, now));
            }
        }
        lost
    }

    /// The pod's death has been reported on other evidence than its status.
    pub fn note_dead(&mut self, uid: &str) {
        if let Some(seen) = self.seen.get_mut(uid) {
            seen.is_dead = true;
        }
    }

    /// Whether a kill still waits for a status to say what it ended.
    pub fn has_waiting_kills(&self) -> bool {
        !self.kills.is_empty()
    }

    pub fn add_kills(&mut self, kills: impl IntoIterator<Item = TimedKill>) {
        self.kills.extend(
            kills
                .into_iter()
                .filter(|timed| timed.kill.scope != OomScope::OutsidePods),
        );
        self.kills
            .drain(..self.kills.len().saturating_sub(MAX_DEATHS));
    }

    /// What has happened since the last call. The first call only takes note of how things stand.
    pub fn since_last(&mut self, now: Timestamp, pods: &[ListedPod]) -> News {
        let last_round = self.last_round.replace(now);
        let mut news = News::default();
        for pod in pods {
            let was = self.seen.remove(&pod.uid);
            let is_dead = was.as_ref().is_some_and(|was| was.is_dead) || is_dead(pod);
            let is_alive =
                !is_dead && pod.ending.is_none() && pod.deadline.is_none() && !pod.is_finished();
            let mut seen = Seen {
                at: now,
                alive: is_alive.then(|| Death::of(pod, DeathCause::Other, None)),
                has_ended: pod.ending.is_some(),
                is_dead,
                exits: exits(pod)
                    .map(|(status, exit)| ExitKey::of(status, exit))
                    .collect(),
                process_killed: was.as_ref().and_then(|was| was.process_killed),
            };
            // The API server's copy of a status can be older than the kubelet's of the round
            // before.
            let earlier_exits = was.iter().flat_map(|was| &was.exits);
            let is_recent =
                |exit: &&ExitKey| exit.finished.is_some_and(|at| now.duration_since(at) < OLD);
            seen.exits.extend(earlier_exits.filter(is_recent).cloned());
            if let Some(last_round) = last_round {
                self.examine(
                    &Change {
                        pod,
                        was: was.as_ref(),
                        last_round,
                        now,
                    },
                    &mut seen,
                    &mut news,
                );
            }
            self.seen.insert(pod.uid.clone(), seen);
        }
        self.add_departed(now, &mut news);

        self.seen
            .retain(|_, seen| now.duration_since(seen.at) < OLD);
        self.kills
            .retain(|kill| now.duration_since(kill.time) < SAME_KILL);
        self.accounted
            .retain(|kill| now.duration_since(kill.time) < OLD);

        for death in &news.deaths {
            *news.counts.entry(death.cause).or_default() += 1;
        }
        // If the list must be cut, rejections go first, and evictions for node pressure last.
        news.deaths.sort_by_key(|death| death.cause);
        news.deaths.truncate(MAX_DEATHS);
        news
    }

    fn examine(&mut self, change: &Change, seen: &mut Seen, news: &mut News) {
        let Change { pod, now, .. } = *change;
        let mut deaths: Vec<Death> = change.new_ending().into_iter().collect();
        deaths.extend(self.killed_containers(change));
        for death in self.killed_processes(pod, now) {
            seen.process_killed = death.time;
            deaths.push(death);
        }

        if deaths.is_empty()
            && change.last_alive().is_some()
            && pod.is_finished()
            && pod.ending.is_none()
        {
            let finished = exits(pod).filter_map(|(_, exit)| exit.finished).max();
            news.completed
                .push(Death::of(pod, DeathCause::Other, finished.or(Some(now))));
        }
        news.deaths.append(&mut deaths);
    }

    /// The new exits that the OOM killer caused.
    fn killed_containers(&mut self, change: &Change) -> Vec<Death> {
        let Change { pod, was, now, .. } = *change;
        let mut deaths = Vec::new();
        for (status, exit) in exits(pod) {
            let is_known = was.is_some_and(|was| was.exits.contains(&ExitKey::of(status, exit)));
            if is_known || !change.is_news(exit.finished) {
                continue;
            }
            let scope = if let Some(index) = self.kill_of(pod, exit, now) {
                let timed = self.kills.remove(index);
                let was_pod_short = timed.kill.short_pods.contains(&pod.uid);
                let scope = if was_pod_short {
                    OomScope::Pod
                } else {
                    timed.kill.scope
                };
                self.accounted.push(timed);
                scope
            } else {
                // The runtime may call a later exit OOMKilled for a child's death that has been
                // reported.
                let process_killed = was.and_then(|was| was.process_killed);
                let is_reported = process_killed.is_some_and(|at| exit.started < Some(at));
                if is_reported || !exit.is_oom_kill() {
                    continue;
                }
                OomScope::Unknown
            };
            deaths.push(change.dated(killed(pod, Some(&status.name), scope, exit.finished)));
        }
        deaths
    }

    /// The kills in this pod for which no exit has come in time.
    fn killed_processes(&mut self, pod: &ListedPod, now: Timestamp) -> Vec<Death> {
        let mut deaths = Vec::new();
        let is_overdue = |kill: &mut TimedKill| {
            // A pod that has no grace left is about to go, and its status will not change again.
            kill.is_in_pod(&pod.uid)
                && (pod.has_no_grace || now.duration_since(kill.time) > STATUS_LAG)
        };
        for TimedKill { time, kill } in self.kills.extract_if(.., is_overdue) {
            let is_same = |other: &TimedKill| {
                other.is_in_pod(&pod.uid) && other.distance_to(time) < SAME_READING
            };
            if self.accounted.iter().any(is_same) {
                continue;
            }
            let status = pod
                .containers
                .iter()
                .find(|status| status.id.is_some() && status.id == kill.container);
            // A container that dies twice between two rounds has a status for only one of its ends.
            let container = match (status, &pod.containers[..]) {
                (Some(status), _) | (None, [status]) => Some(status.name.as_str()),
                (None, _) => None,
            };
            let survived = status.is_some_and(|status| status.is_running);
            deaths.push(Death {
                survived,
                ..killed(pod, container, kill.scope, Some(time))
            });
        }
        deaths
    }

    /// The pods that were alive, and are no longer listed.
    fn add_departed(&mut self, now: Timestamp, news: &mut News) {
        for (uid, seen) in self.seen.iter_mut().filter(|(_, seen)| seen.at != now) {
            let Some(mut death) = seen.alive.take() else {
                continue;
            };
            if let Some(timed) = self.kills.extract_if(.., |kill| kill.is_in_pod(uid)).last() {
                death.set_oom_scope(timed.kill.scope);
                news.deaths.push(Death {
                    time: Some(timed.time),
                    ..death
                });
            } else {
                news.vanished.push(Death {
                    time: Some(now),
                    ..death
                });
            }
        }
    }

    /// Where in `kills` the one is that ended this instance.
    fn kill_of(&self, pod: &ListedPod, exit: &ContainerExit, now: Timestamp) -> Option<usize> {
        let finished = exit.finished.unwrap_or(now);
        let nearest = |fits: &dyn Fn(&TimedKill) -> bool| {
            let near = self
                .kills
                .iter()
                .enumerate()
                .filter(|(_, kill)| kill.distance_to(finished) < SAME_KILL && fits(kill));
            near.min_by_key(|(_, kill)| kill.distance_to(finished))
                .map(|(index, _)| index)
        };
        if !exit.is_oom_kill() && !exit.was_killed() {
            return None;
        }
        let own = nearest(&|timed| {
            let container = &timed.kill.container;
            timed.is_in_pod(&pod.uid)
                && (container.is_none() || exit.id.is_none() || *container == exit.id)
        });
        // A kill whose pod is unknown counts only if nothing else can have sent the signal.
        let was_being_stopped = pod.ending.is_some() || pod.deadline.is_some();
        if own.is_some() || (was_being_stopped && !exit.is_oom_kill()) {
            return own;
        }
        nearest(&|timed| timed.kill.pod_uid.is_none())
    }
}

#[cfg(test)]
mod tests {
    use evictcast_formats::kube::pod_list::parse;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_did_not_die_before_it_was_last_seen_alive() {
        let pods = |status| {
            parse(
                &json!({"kind": "Pod", "metadata": {"name": "cart", "uid": "u"}, "status": status})
                    .to_string(),
            )
            .unwrap()
        };
        let mut watch = DeathWatch::default();
        let at = |second| Timestamp::from_second(second).unwrap();
        watch.since_last(at(300), &pods(json!({"phase": "Running"})));
        let evicted = json!({
            "phase": "Failed",
            "reason": "Evicted",
            "message": "The node was low on resource: memory. ",
            "startTime": at(10),
        });
        assert_eq!(
            watch.since_last(at(315), &pods(evicted)).deaths[0].time,
            Some(at(315))
        );
    }

    fn cart(metadata: serde_json::Value, status: serde_json::Value) -> Vec<ListedPod> {
        let mut pod = json!({"kind": "Pod", "metadata": metadata, "status": status});
        pod["metadata"]["uid"] = "u".into();
        parse(&pod.to_string()).unwrap()
    }

    #[test]
    fn a_status_that_goes_back_and_forth_gives_one_death() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let running = json!({"phase": "Running"});
        let evicted = json!({"phase": "Failed", "reason": "Evicted"});
        let exit = json!({"terminated": {"reason": "OOMKilled", "finishedAt": at(10)}});
        let killed = json!({"containerStatuses": [{"name": "app", "lastState": exit}]});
        for dead in [evicted, killed] {
            let mut watch = DeathWatch::default();
            let mut deaths = 0;
            for (status, round) in [&running, &dead, &running, &dead].into_iter().zip(0..) {
                let pods = cart(json!({}), status.clone());
                deaths += watch.since_last(at(round * 15), &pods).deaths.len();
            }
            assert_eq!(deaths, 1, "{dead}");
        }
    }

    #[test]
    fn a_kill_in_a_pod_that_is_deleted_just_after_is_reported() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let running = json!({"phase": "Running"});
        let mut watch = DeathWatch::default();
        watch.since_last(at(0), &cart(json!({}), running.clone()));
        let kill = OomKill {
            scope: OomScope::Pod,
            processes: 1,
            pod_uid: Some("u".to_owned()),
            container: None,
            short_pods: Vec::new(),
        };
        watch.add_kills([TimedKill { time: at(5), kill }]);
        let deleted = json!({"deletionTimestamp": at(10), "deletionGracePeriodSeconds": 0});
        let news = watch.since_last(at(15), &cart(deleted, running));
        assert_eq!(news.counts, [(DeathCause::OomLimit, 1)].into());
    }

    #[test]
    fn a_kill_that_no_status_shows_is_that_of_a_pods_only_container() {
        let pod = json!({
            "kind": "Pod",
            "metadata": {"name": "cart", "uid": "u"},
            "spec": {"containers": [{"name": "app", "resources": {"limits": {"memory": "48Mi"}}}]},
            "status": {
                "phase": "Running",
                "containerStatuses": [{"name": "app", "containerID": "containerd://third"}],
            },
        });
        let pods = parse(&pod.to_string()).unwrap();
        let mut watch = DeathWatch::default();
        let at = |second| Timestamp::from_second(second).unwrap();
        watch.since_last(at(0), &pods);
        let kill = OomKill {
            scope: OomScope::Pod,
            processes: 1,
            pod_uid: Some("u".to_owned()),
            container: Some("first".to_owned()),
            short_pods: Vec::new(),
        };
        watch.add_kills([TimedKill { time: at(5), kill }]);
        let [death] = &watch.since_last(at(30), &pods).deaths[..] else {
            panic!("not one death")
        };
        assert_eq!(
            (death.container.as_deref(), death.oom, death.survived),
            (Some("app"), Some(OomScope::Container), false)
        );
    }
}
