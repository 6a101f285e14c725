//! One entry under `pods`: a template, and how its copies come and go.

use std::time::Duration;

use evictcast_formats::base::yaml::{At, YamlError};
use evictcast_formats::kube::opt_out::OptOuts;
use evictcast_formats::kube::pod_spec::{default_requests, system_priority};
use evictcast_signals::{Condition, Container, Pod, Quantity, Resources, Role, Volume};

use super::file::{self, Controller, Image, RestartPolicy, Use};
use super::one_of;
use super::value::Seconds;

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    pub pod: Pod,
    /// The container that the use belongs to.
    pub main: usize,
    pub replicas: u32,
    pub controller: Controller,
    pub start: i64,
    pub delete_at: Option<i64>,
    pub is_pinned: bool,
    pub is_measured: bool,
    pub opt_outs: OptOuts,
    pub tolerates: Vec<Condition>,
    /// An index into the node's images.
    pub image: Option<usize>,
    pub load: Use,
    /// Whether `load` is what all its containers may use, and not what one of them does.
    pub is_use_assumed: bool,
    pub restart_policy: RestartPolicy,
    pub runs_for: Option<i64>,
    /// The liveness probe's, in seconds.
    pub probe_period: i64,
    pub probe_failure_threshold: u32,
    /// The time from a container's start to the failure that has it killed.
    pub unhealthy_after: Option<i64>,
    pub pre_stop: i64,
    /// `None` if it ignores SIGTERM.
    pub exits_after: Option<i64>,
    pub backoff_limit: u32,
    pub ttl: Option<i64>,
    pub budget: Option<Budget>,
}

/// A disruption budget: how many replicas must be available, or how many may not be.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    is_minimum: bool,
    number: u32,
    is_percent: bool,
}

impl Budget {
    pub fn parse(
        minimum: Option<&At<String>>,
        maximum: Option<&At<String>>,
    ) -> Result<Option<Self>, YamlError> {
        if minimum.is_some()
            && let Some(second) = maximum
        {
            return Err(second.fault("a budget has a minimum or a maximum; remove one"));
        }
        let Some(text) = minimum.or(maximum) else {
            return Ok(None);
        };
        let advice = "write a count, or a percentage such as 50%";
        let number = text
            .trim_end_matches('%')
            .parse()
            .map_err(|_| text.fault(advice))?;
        Ok(Some(Self {
            is_minimum: minimum.is_some(),
            number,
            is_percent: text.ends_with('%'),
        }))
    }

    /// The replicas that must be available. Kubernetes rounds a percentage up.
    pub fn wanted(self, replicas: u32) -> u32 {
        let share = self.number.saturating_mul(replicas).div_ceil(100);
        let count = if self.is_percent { share } else { self.number };
        if self.is_minimum {
            count
        } else {
            replicas.saturating_sub(count)
        }
    }
}

impl Workload {
    pub fn of(name: String, pod: Pod) -> Self {
        let main = pod
            .containers
            .iter()
            .position(|container| container.role == Role::Regular);
        Self {
            name,
            main: main.unwrap_or_default(),
            pod,
            replicas: 1,
            controller: Controller::None,
            start: 0,
            delete_at: None,
            is_pinned: false,
            is_measured: true,
            opt_outs: OptOuts::default(),
            tolerates: Vec::new(),
            image: None,
            load: Use::default(),
            is_use_assumed: false,
            restart_policy: RestartPolicy::Always,
            runs_for: None,
            // The API server's defaults.
            probe_period: 10,
            probe_failure_threshold: 3,
            unhealthy_after: None,
            pre_stop: 0,
            exits_after: Some(0),
            backoff_limit: 6,
            ttl: None,
            budget: None,
        }
    }

    /// A pod with one container, for an entry that names no manifest.
    pub fn plain(entry: &At<file::Pod>) -> Result<Self, YamlError> {
        let name = entry
            .name
            .as_ref()
            .ok_or_else(|| entry.fault("a pod needs a name or a manifest"))?;
        let mut pod = Pod::default();
        let mut container = Container::default();
        container.name = entry.container.as_deref().unwrap_or(name).clone();
        pod.containers = vec![container];
        pod.grace_period = Duration::from_secs(30);
        Ok(Self::of(name.clone(), pod))
    }

    /// Lays the scenario's entry over the workload. `images` gains the pod's image if it is new.
    pub fn apply(
        &mut self,
        entry: &At<file::Pod>,
        images: &mut Vec<Image>,
    ) -> Result<(), YamlError> {
        if let Some(image) = &entry.image {
            let index = images.iter().position(|known| known.name == image.name);
            self.image = index.or(Some(images.len()));
            if index.is_none() {
                images.push(image.clone());
            }
        }
        self.apply_spec(entry)?;
        self.apply_lifecycle(entry)
    }

    fn apply_spec(&mut self, entry: &At<file::Pod>) -> Result<(), YamlError> {
        let pod = &mut self.pod;
        if let Some(text) = &entry.priority {
            let priority = text.parse().ok().or(system_priority(text));
            pod.priority = priority.ok_or_else(|| {
                text.fault("write a whole number, system-node-critical or system-cluster-critical")
            })?;
        }
        pod.is_static = entry.r#static.unwrap_or_default();

        let container = &mut pod.containers[self.main];
        overlay(&mut container.requests, entry.requests);
        overlay(&mut container.limits, entry.limits);
        default_requests(&mut container.requests, &container.limits);
        let requests = container.requests;
        let limits = container.limits;
        let pairs = [
            requests.memory.zip(limits.memory),
            requests.storage.zip(limits.storage),
        ];
        for (request, limit) in pairs.into_iter().flatten() {
            if request.value() > limit.value() {
                let why =
                    format!("the request of {request} is above its limit of {limit}; lower it");
                return Err(entry.fault(why));
            }
        }

        // The use goes to the first emptyDir.
        self.load = entry.r#use.clone().unwrap_or_default();
        let uses_volume = !self.load.empty_dir.is_unset() || !self.load.empty_dir_inodes.is_unset();
        if pod.volumes.is_empty() && (uses_volume || entry.empty_dir.is_some()) {
            pod.volumes.push(Volume::default());
            pod.volumes[0].name = "scratch".to_owned();
        }
        if let Some(written) = entry.empty_dir
            && let Some(volume) = pod.volumes.first_mut()
        {
            volume.size_limit = written
                .size_limit
                .map(|limit| Quantity::bytes(limit.0))
                .or(volume.size_limit);
            volume.in_memory = written.in_memory.unwrap_or(volume.in_memory);
        }
        Ok(())
    }

    fn apply_lifecycle(&mut self, entry: &At<file::Pod>) -> Result<(), YamlError> {
        let seconds = |time: Option<Seconds>| time.map(|time| time.0);
        self.name = entry.name.clone().unwrap_or(self.name.clone());
        self.replicas = entry.replicas.unwrap_or(self.replicas);
        self.controller = entry.controller.unwrap_or(self.controller);
        self.start = entry.start.unwrap_or_default().0;
        self.delete_at = seconds(entry.delete_at);
        self.is_pinned = entry.pinned.unwrap_or(self.is_pinned) || self.pod.is_static;
        self.is_measured = entry.measured.unwrap_or(true);
        match entry.do_not_move {
            Some(true) => self.opt_outs = OptOuts::do_not_move(),
            Some(false) => self.opt_outs = OptOuts::default(),
            None => {}
        }
        self.runs_for = seconds(entry.runs_for).map(|time| time.max(1));
        self.ttl = seconds(entry.ttl).or(self.ttl);
        let is_job = self.controller == Controller::Job;
        self.restart_policy = match entry.restart_policy.unwrap_or(self.restart_policy) {
            RestartPolicy::Always if is_job => RestartPolicy::Never,
            policy => policy,
        };
        if self.ttl.is_some() && !is_job {
            return Err(entry
                .fault("only a Job has a ttl; write `controller: job`, or use cluster.cleanup"));
        } else if self.delete_at.is_some_and(|at| at <= self.start) {
            return Err(entry
                .fault("delete-at is not after start; both count from the start of the scenario"));
        }

        for name in entry.tolerates.iter().flatten() {
            self.tolerates
                .push(*one_of(name, Condition::ALL, |condition| condition.name())?);
        }
        if self.controller == Controller::Daemonset {
            self.tolerates.extend(Condition::ALL);
        }
        self.pod.tolerates_memory_pressure = self.tolerates.contains(&Condition::MemoryPressure);

        if let Some(liveness) = entry.liveness {
            let period = seconds(liveness.period).unwrap_or(self.probe_period).max(1);
            let failures = i64::from(
                liveness
                    .failure_threshold
                    .unwrap_or(self.probe_failure_threshold)
                    .max(1),
            );
            let first_failure = (liveness.fails_after.0 + period - 1) / period;
            self.unhealthy_after = Some(
                (first_failure + failures - 1)
                    .saturating_mul(period)
                    .clamp(1, 1 << 40),
            );
        }
        let termination = entry.termination.unwrap_or_default();
        if let Some(grace) = termination.grace {
            self.pod.grace_period = Duration::from_secs(grace.0.cast_unsigned());
        }
        self.pre_stop = seconds(termination.pre_stop).unwrap_or(self.pre_stop);
        self.exits_after = termination
            .exits_after
            .map_or(self.exits_after, |delay| delay.0);
        if let Some(budget) = &entry.budget {
            let parsed = Budget::parse(
                budget.min_available.as_ref(),
                budget.max_unavailable.as_ref(),
            )?;
            self.budget =
                Some(parsed.ok_or_else(|| budget.fault("write min-available or max-unavailable"))?);
        }
        Ok(())
    }
}

fn overlay(resources: &mut Resources, written: Option<file::Resources>) {
    let written = written.unwrap_or_default();
    resources.cpu = written.cpu.map(|cpu| cpu.0).or(resources.cpu);
    resources.memory = written
        .memory
        .map(|size| Quantity::bytes(size.0))
        .or(resources.memory);
    resources.storage = written
        .ephemeral_storage
        .map(|size| Quantity::bytes(size.0))
        .or(resources.storage);
}
