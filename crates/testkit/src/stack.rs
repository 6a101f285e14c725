//! Invented nodes and pods, with the series and labels that kube-prometheus-stack keeps of them.

use std::ops::RangeInclusive;

use crate::backfill::{Backfill, START};
use crate::kubelet::MI;

/// MiB at each minute, or `None` if there is no sample.
pub type Use<'a> = &'a dyn Fn(i64) -> Option<i64>;

#[derive(Clone)]
pub struct StackNode {
    pub name: String,
    /// More labels for all its series, each after a comma.
    pub labels: String,
    pub minutes: RangeInclusive<i64>,
    /// In MiB. The reservation is what its allocatable memory lacks besides a threshold of 100Mi.
    pub memory: i64,
    pub reserved: i64,
    pub percent_of_disk_free: i64,
}

impl StackNode {
    /// A node of 16Gi that reserves nothing.
    pub fn new(name: &str, minutes: RangeInclusive<i64>) -> Self {
        Self {
            name: name.to_owned(),
            labels: String::new(),
            minutes,
            memory: 16_384,
            reserved: 0,
            percent_of_disk_free: 60,
        }
    }

    /// The labels that name it.
    pub fn on(&self) -> String {
        format!(r#"node="{}"{}"#, self.name, self.labels)
    }

    /// The labels that kube-state-metrics gives a pod in the namespace `shop`.
    pub fn of_pod(&self, pod: &str) -> String {
        let cluster: String = self.labels.matches(char::is_alphanumeric).collect();
        format!(
            r#"namespace="shop",pod="{pod}",uid="{}{cluster}{pod}"{}"#,
            self.name, self.labels
        )
    }

    /// `used` is all the memory that is in use, by pods and outside them.
    pub fn add(&self, data: &mut Backfill, used: Use) {
        let on = self.on();
        let mut level = |name: &str, more: &str, value: i64| {
            data.curve(
                name,
                &format!("{on}{more}"),
                self.minutes.clone(),
                |minute| used(minute).map(|_| value),
            );
        };
        let memory = self.memory * MI;
        level("kube_node_info", r#",kubelet_version="v1.34.3""#, 1);
        level("kube_node_status_capacity", r#",resource="memory""#, memory);
        let allocatable = memory - (self.reserved + 100) * MI;
        level(
            "kube_node_status_allocatable",
            r#",resource="memory""#,
            allocatable,
        );
        level("machine_memory_bytes", "", memory);
        level("node_memory_MemTotal_bytes", "", memory);
        let root = r#",mountpoint="/""#;
        level("node_filesystem_size_bytes", root, 100 << 30);
        level(
            "node_filesystem_avail_bytes",
            root,
            self.percent_of_disk_free << 30,
        );
        level("node_filesystem_files", root, 1_000_000);
        level("node_filesystem_files_free", root, 900_000);
        level("node_memory_Cached_bytes", "", 0);
        level("node_memory_Inactive_file_bytes", "", 0);
        data.curve(
            "node_memory_AnonPages_bytes",
            &on,
            self.minutes.clone(),
            |minute| Some(used(minute)? * MI),
        );
    }

    /// A pod that kube-state-metrics has for these minutes. `owner` is a kind and a name.
    pub fn add_pod(
        &self,
        data: &mut Backfill,
        pod: &str,
        owner: [&str; 2],
        minutes: RangeInclusive<i64>,
        used: Use,
    ) {
        let [kind, name] = owner;
        let node = &self.name;
        let info = format!(
            r#"{},node="{node}",created_by_kind="{kind}",created_by_name="{name}""#,
            self.of_pod(pod)
        );
        data.curve("kube_pod_info", &info, minutes.clone(), |_| Some(1));
        let cadvisor = format!(
            r#"{},namespace="shop",pod="{pod}",container="app""#,
            self.on()
        );
        data.curve(
            "container_memory_working_set_bytes",
            &cadvisor,
            minutes,
            |minute| Some(used(minute)? * MI),
        );
    }

    /// Gives its container `app` a request or a limit of memory. `kind` is `requests` or `limits`.
    pub fn size_pod(
        &self,
        data: &mut Backfill,
        pod: &str,
        kind: &str,
        minutes: RangeInclusive<i64>,
        mebibytes: i64,
    ) {
        let node = &self.name;
        let labels = format!(
            r#"{},node="{node}",container="app",resource="memory""#,
            self.of_pod(pod)
        );
        let metric = format!("kube_pod_container_resource_{kind}");
        data.curve(&metric, &labels, minutes, |_| Some(mebibytes * MI));
    }

    /// Its container `app` is OOM-killed at each of these minutes, and starts again at once.
    pub fn oom_kill(&self, data: &mut Backfill, pod: &str, life: RangeInclusive<i64>, at: &[i64]) {
        let container = format!(r#"{},container="app""#, self.of_pod(pod));
        let kills = |minute| {
            at.iter()
                .map(|kill| i64::from(*kill <= minute))
                .sum::<i64>()
        };
        let restarts = "kube_pod_container_status_restarts_total";
        data.curve(restarts, &container, life.clone(), |minute| {
            Some(kills(minute))
        });
        data.curve(
            "kube_pod_container_status_last_terminated_reason",
            &format!(r#"{container},reason="OOMKilled""#),
            life,
            |minute| (kills(minute) > 0).then_some(1),
        );
    }

    /// From this minute the pod is Evicted.
    pub fn evict(&self, data: &mut Backfill, pod: &str, minute: i64) {
        let reason = format!(r#"{},reason="Evicted""#, self.of_pod(pod));
        data.curve(
            "kube_pod_status_reason",
            &reason,
            minute..=*self.minutes.end(),
            |_| Some(1),
        );
    }

    /// At this minute the kubelet counts its first eviction for memory.
    pub fn count_eviction(&self, data: &mut Backfill, minute: i64) {
        let signal = format!(r#"{},eviction_signal="memory.available""#, self.on());
        data.curve(
            "kubelet_evictions",
            &signal,
            minute..=*self.minutes.end(),
            |_| Some(1),
        );
    }
}

/// `--since` and `--until` for these minutes.
pub fn during(minutes: RangeInclusive<i64>) -> [String; 2] {
    [
        format!("--since={}", START + 60 * minutes.start()),
        format!("--until={}", START + 60 * minutes.end()),
    ]
}
