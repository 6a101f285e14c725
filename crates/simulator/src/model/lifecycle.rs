//! A pod's life on the node: starting, stopping, restarting and finishing.

use std::time::Duration;

use evictcast_formats::base::text::span_of;
use evictcast_node::model::event::EventKind;
use evictcast_signals::{StopCause, StopPlan};

use super::pod::{Holdings, State, Stop};
use super::{Model, duration, explain, seconds};
use crate::scenario::file::RestartPolicy;

/// After `newCrashLoopBackOff`, in seconds.
const FIRST_BACKOFF: i64 = 10;
const LONGEST_BACKOFF: i64 = 300;
const BACKOFF_RESET: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Success,
    Failure,
}

impl Model<'_> {
    /// Carries out whatever is due for each pod, and starts those that are waiting and can.
    pub(super) fn run_pod_timers(&mut self) {
        let mut index = 0;
        while let Some(pod) = self.pods.get(index) {
            let id = pod.id;
            if pod.state == State::Pending || pod.next_timer().is_some_and(|at| at <= self.now) {
                self.run_timer(index);
            }
            // A pod that has ended is gone from the list, and the next has taken its place.
            if self.pods.get(index).is_some_and(|pod| pod.id == id) {
                index += 1;
            }
        }
    }

    fn run_timer(&mut self, index: usize) {
        let pod = &self.pods[index];
        let now = self.now;
        match (pod.stop, pod.state) {
            (Some(stop), _) => {
                let took = span_of(now - stop.began);
                if stop.needs_sigkill {
                    let message = format!("got SIGKILL {took} after it was told to stop");
                    let event = pod.event(now, EventKind::Killed, message);
                    self.events
                        .push(event.because("it was still running when its grace period ended"));
                }
                self.container_exited(index, Exit::Failure);
            }
            (None, State::Running { since, .. })
                if pod
                    .workload
                    .runs_for
                    .is_some_and(|time| since + time <= now) =>
            {
                self.container_exited(index, Exit::Success);
            }
            (None, State::Running { .. }) => {
                let message = "failed its liveness probe, and is told to stop";
                self.events
                    .push(pod.event(now, EventKind::Unhealthy, message));
                self.stop_pod(index, StopCause::Ordinary);
            }
            (None, State::Pending | State::BackOff { .. }) => self.start_container(index),
        }
    }

    fn start_container(&mut self, index: usize) {
        let now = self.now;
        let node = &self.scenario.node;
        let was = self.pods[index].state;
        let image = self.pods[index].workload.image;
        let obstacle = if was == State::Pending {
            match self.disks.exhausted(node.places.layers) {
                Some(resource) => Some(explain::exhausted(self, node.places.layers, resource)),
                None if image.is_some_and(|image| !self.pull(image)) => {
                    Some("its image does not fit".to_owned())
                }
                None => None,
            }
        } else {
            None
        };
        let pod = &mut self.pods[index];
        if let Some(obstacle) = obstacle {
            if !std::mem::replace(&mut pod.has_waited, true) {
                let message = format!("cannot start: {obstacle}");
                self.events
                    .push(pod.event(now, EventKind::Pending, message));
            }
            return;
        }
        let lasts = [pod.workload.runs_for, pod.workload.unhealthy_after]
            .into_iter()
            .flatten()
            .min();
        pod.state = State::Running {
            since: now,
            until: lasts.map(|lasts| now + lasts),
        };
        self.events.push(match was {
            State::Pending => pod.event(now, EventKind::Started, "is running"),
            _ => pod.event(now, EventKind::Restarted, "is running again"),
        });
    }

    /// Begins to stop a pod's container. A stop that is under way can only get shorter.
    pub(super) fn stop_pod(&mut self, index: usize, cause: StopCause) -> (StopPlan, i64) {
        let pod = &mut self.pods[index];
        let now = self.now;
        let plan = self
            .rules
            .stop_plan(&pod.workload.pod, cause, duration(pod.workload.pre_stop));
        let exit = pod
            .workload
            .exits_after
            .map_or(Duration::MAX, |after| plan.sigterm + duration(after));
        let is_running = matches!(pod.state, State::Running { .. });
        let takes = if is_running {
            seconds(exit.min(plan.sigkill))
                + self.scenario.node.runtime.stops_after.unwrap_or_default().0
        } else {
            0
        };
        let stop = Stop {
            began: now,
            ends: now + takes.max(1),
            needs_sigkill: is_running && exit > plan.sigkill,
        };
        let stop = match pod.stop {
            Some(earlier) if earlier.ends <= stop.ends => earlier,
            Some(earlier) => Stop {
                began: earlier.began,
                ..stop
            },
            None => stop,
        };
        pod.stop = Some(stop);
        (plan, stop.ends)
    }

    /// Frees the container's memory and PIDs, and restarts it or ends the pod.
    pub(super) fn container_exited(&mut self, index: usize, exit: Exit) {
        let now = self.now;
        let pod = &mut self.pods[index];
        let places = self.scenario.node.places;
        pod.grow(
            now,
            &mut self.disks,
            places,
            &mut self.free_tasks,
            self.pid_limit,
        );
        let held = pod.held;
        let stop = pod.stop.take();
        let was = pod.state;
        pod.held = Holdings {
            shared: held.shared,
            volume: held.volume,
            ..Holdings::default()
        };
        self.free_tasks += held.processes + held.threads;
        if let State::Running { since, .. } = was {
            self.keep_exited(index, since, &held);
            let pod = &mut self.pods[index];
            pod.backoff = if now - since > BACKOFF_RESET {
                0
            } else {
                pod.backoff
            };
        }

        let pod = &mut self.pods[index];
        let restarts = match pod.workload.restart_policy {
            RestartPolicy::Always => true,
            RestartPolicy::OnFailure => exit == Exit::Failure,
            RestartPolicy::Never => false,
        };
        if restarts && !pod.is_evicted && !pod.is_deleted {
            let wait = pod.backoff;
            pod.backoff = (wait * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            pod.state = State::BackOff {
                until: now + wait.max(1),
            };
            let message = format!("waits {} before its next restart", span_of(wait));
            if wait > 0 {
                self.events
                    .push(pod.event(now, EventKind::BackOff, message));
            }
            return;
        }

        let pod = self.pods.remove(index);
        self.disks
            .release(self.scenario.node.places.root_dir, pod.held.volume);
        let took = span_of(stop.map_or(0, |stop| now - stop.began));
        let freed = super::explain::holdings(&held);
        self.events.push(if pod.is_evicted || pod.is_deleted {
            pod.event(
                now,
                EventKind::Stopped,
                format!("is gone after {took}; it held {freed}"),
            )
        } else {
            match exit {
                Exit::Success => pod.event(
                    now,
                    EventKind::Completed,
                    "has succeeded, and keeps its dead container",
                ),
                Exit::Failure => pod.event(
                    now,
                    EventKind::Failed,
                    "has failed, and its restart policy is Never",
                ),
            }
        });
        self.end_containers(pod.id, pod.is_evicted || pod.is_deleted);
        self.pod_ended(&pod, exit);
    }
}
