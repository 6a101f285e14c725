//! The kubelet's `/stats/summary`: the node's signals as it sees them, and what each pod uses.

use std::collections::{BTreeMap, HashMap};

use evictcast_signals::{
    ContainerUsage, DiskUsage, Filesystem, Layout, Observation, Pod, PodUsage, Reading, Resource,
    Sample, Signal,
};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, JsonReader, name};
use crate::base::yaml::or_default;
use crate::kube::error::ObjectError;

/// Two readings of one filesystem may be a moment apart, and so differ by this share of it.
const DRIFT: f64 = 0.002;

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub node: String,
    pub sample: Sample,
    /// When the kubelet measured each signal. It cuts its times to whole seconds.
    pub measured: BTreeMap<Signal, Timestamp>,
    /// The newest of those times, which is when the summary was made.
    pub at: Option<Timestamp>,
    pub layout: Option<Layout>,
    /// By uid.
    pub pods: HashMap<String, PodStats>,
}

impl Summary {
    /// For a summary that was asked for just now. A kubelet whose measuring is stuck goes on giving
    /// its last figures. It measures at least every minute, and clocks may differ a little.
    pub fn forget_stale(&mut self, now: Timestamp) {
        for (&signal, &measured) in &self.measured {
            if now.duration_since(measured) > SignedDuration::from_mins(15) {
                let why = format!("the kubelet last measured it at {measured:.0}");
                self.sample.set(signal, Reading::Unreadable(why.into()));
            }
        }
    }
    pub fn parse(text: &str) -> Result<Self, ObjectError> {
        #[derive(Deserialize)]
        struct Top<'a> {
            #[serde(borrow)]
            node: Option<&'a RawValue>,
            #[serde(default, borrow, deserialize_with = "json::pod_items")]
            pods: Option<Vec<&'a str>>,
        }
        let mut reader = JsonReader::new(text)?;
        let mut values = reader.values::<Top>();
        let first = values.next().transpose()?;
        if values.next().transpose()?.is_some() {
            return Err(ObjectError::SeveralSummaries);
        }
        let Some((
            Top {
                node: Some(node),
                pods,
            },
            _,
        )) = first
        else {
            return Err(ObjectError::NotASummary);
        };
        let mut summary = reader.bounded::<NodeStats>(node.get())?.into_summary();
        for item in pods.unwrap_or_default() {
            let parts = |stats: &PodStats| stats.containers.len() + stats.volume.len();
            let stats = reader.pod(item, parts)?;
            summary.pods.insert(stats.pod_ref.uid.clone(), stats);
        }
        Ok(summary)
    }
}

/// The kubelet's figures are unsigned, and it casts them without a check.
#[derive(Clone, Copy, Debug, Deserialize)]
struct Figure(u64);

fn value(figure: Option<Figure>) -> Option<i64> {
    figure.map(|figure| figure.0.cast_signed())
}

/// A listed pod with a missing figure counts as zero to the kubelet.
fn counted(figure: Option<Figure>) -> i64 {
    value(figure).unwrap_or_default()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStats {
    #[serde(deserialize_with = "name")]
    node_name: String,
    #[serde(deserialize_with = "or_default")]
    system_containers: Vec<ContainerStats>,
    #[serde(deserialize_with = "or_default")]
    memory: Memory,
    #[serde(deserialize_with = "or_default")]
    fs: Fs,
    #[serde(deserialize_with = "or_default")]
    runtime: Runtime,
    #[serde(deserialize_with = "or_default")]
    rlimit: Rlimit,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Runtime {
    #[serde(deserialize_with = "or_default")]
    image_fs: Fs,
    #[serde(deserialize_with = "or_default")]
    container_fs: Fs,
}

#[derive(Default, Deserialize)]
struct Rlimit {
    time: Option<Timestamp>,
    maxpid: Option<i64>,
    curproc: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    time: Option<Timestamp>,
    available_bytes: Option<Figure>,
    working_set_bytes: Option<Figure>,
    rss_bytes: Option<Figure>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fs {
    time: Option<Timestamp>,
    available_bytes: Option<Figure>,
    capacity_bytes: Option<Figure>,
    used_bytes: Option<Figure>,
    inodes_free: Option<Figure>,
    inodes: Option<Figure>,
    inodes_used: Option<Figure>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStats {
    name: String,
    #[serde(deserialize_with = "or_default")]
    memory: Memory,
    #[serde(deserialize_with = "or_default")]
    rootfs: Fs,
    #[serde(deserialize_with = "or_default")]
    logs: Fs,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeStats {
    name: String,
    used_bytes: Option<Figure>,
    inodes_used: Option<Figure>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PodStats {
    #[serde(rename = "podRef")]
    pod_ref: PodRef,
    #[serde(rename = "startTime")]
    pub started: Option<Timestamp>,
    #[serde(default, deserialize_with = "or_default")]
    containers: Vec<ContainerStats>,
    #[serde(default, deserialize_with = "or_default")]
    memory: Memory,
    #[serde(default, deserialize_with = "or_default")]
    volume: Vec<VolumeStats>,
    #[serde(default, rename = "ephemeral-storage", deserialize_with = "or_default")]
    storage: Fs,
    #[serde(default, deserialize_with = "or_default")]
    process_stats: Processes,
}

#[derive(Clone, Debug, Deserialize)]
struct PodRef {
    uid: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Processes {
    process_count: Option<Figure>,
}

fn observation(available: Option<i64>, capacity: Option<i64>) -> Option<Observation> {
    Some(Observation {
        available: available?,
        capacity: capacity?,
    })
}

impl Memory {
    fn observation(&self) -> Option<Observation> {
        let available = value(self.available_bytes)?;
        let used = value(self.working_set_bytes)?;
        Some(Observation {
            available,
            capacity: available.saturating_add(used),
        })
    }
}

impl Fs {
    fn observations(&self) -> [Option<Observation>; 2] {
        [
            (self.available_bytes, self.capacity_bytes),
            (self.inodes_free, self.inodes),
        ]
        .map(|(available, capacity)| observation(value(available), value(capacity)))
    }

    /// The summary names no device, so two filesystems are the same if size and free space agree.
    fn is_same(&self, other: &Self) -> bool {
        self.observations()
            .into_iter()
            .zip(other.observations())
            .all(|pair| match pair {
                (Some(a), Some(b)) => {
                    a.capacity == b.capacity
                        && a.available.abs_diff(b.available) as f64 <= a.capacity as f64 * DRIFT
                }
                _ => true,
            })
    }

    fn used(&self) -> DiskUsage {
        DiskUsage {
            bytes: counted(self.used_bytes),
            inodes: counted(self.inodes_used),
        }
    }
}

impl NodeStats {
    /// After `makeSignalObservations`.
    fn into_summary(self) -> Summary {
        let pods = self
            .system_containers
            .iter()
            .find(|stats| stats.name == "pods");
        let pods = pods.map(|stats| stats.memory).unwrap_or_default();
        let Rlimit {
            time,
            maxpid,
            curproc,
        } = self.rlimit;
        let free_pids = maxpid
            .zip(curproc)
            .map(|(limit, used)| limit.saturating_sub(used));
        let mut readings = vec![
            (Signal::Memory, self.memory.observation(), self.memory.time),
            (Signal::AllocatableMemory, pods.observation(), pods.time),
            (Signal::Pids, observation(free_pids, maxpid), time),
        ];
        let disks = [self.fs, self.runtime.image_fs, self.runtime.container_fs];
        for (role, disk) in Filesystem::ALL.into_iter().zip(disks) {
            // cAdvisor measures all disks at once. imagefs has the time of the runtime's reply
            // instead.
            let [bytes, inodes] = disk.observations();
            readings.push((role.bytes(), bytes, self.fs.time));
            readings.push((role.inodes(), inodes, self.fs.time));
        }

        let mut summary = Summary {
            node: self.node_name,
            ..Summary::default()
        };
        for (signal, seen, time) in readings {
            let absent = Reading::Absent("the kubelet's summary has no such figure".into());
            summary
                .sample
                .set(signal, seen.map_or(absent, Reading::Known));
            summary
                .measured
                .extend(seen.and(time).map(|time| (signal, time)));
        }
        summary.at = summary.measured.values().max().copied();
        let [nodefs, imagefs, containerfs] = &disks;
        summary.layout = nodefs.capacity_bytes.and(imagefs.capacity_bytes).map(|_| {
            match (imagefs.is_same(containerfs), imagefs.is_same(nodefs)) {
                (false, _) => Layout::Split,
                (true, false) => Layout::Dedicated,
                (true, true) => Layout::Single,
            }
        });
        summary
    }
}

impl From<MemoryUse> for Memory {
    fn from(used: MemoryUse) -> Self {
        let figure = |bytes: Option<i64>| bytes.map(|bytes| Figure(bytes.cast_unsigned()));
        Self {
            working_set_bytes: figure(used.working_set),
            rss_bytes: figure(used.rss),
            ..Self::default()
        }
    }
}

impl PodStats {
    /// For a source that has nothing of a pod but its memory.
    pub fn of_memory(
        uid: &str,
        whole: MemoryUse,
        containers: &BTreeMap<String, MemoryUse>,
    ) -> Self {
        let stats = |(name, used): (&String, &MemoryUse)| ContainerStats {
            name: name.clone(),
            memory: (*used).into(),
            ..ContainerStats::default()
        };
        Self {
            pod_ref: PodRef {
                uid: uid.to_owned(),
            },
            started: None,
            containers: containers.iter().map(stats).collect(),
            memory: whole.into(),
            volume: Vec::new(),
            storage: Fs::default(),
            process_stats: Processes::default(),
        }
    }
    /// The figures, in the order of the pod's containers and volumes.
    pub fn usage(&self, pod: &Pod) -> PodUsage {
        let convert = |stats: &ContainerStats| ContainerUsage {
            memory: counted(stats.memory.working_set_bytes),
            layer: stats.rootfs.used(),
            logs: stats.logs.used(),
        };
        let mut containers: BTreeMap<_, _> = self
            .containers
            .iter()
            .map(|stats| (stats.name.as_str(), convert(stats)))
            .collect();
        let volumes: BTreeMap<_, _> = self
            .volume
            .iter()
            .map(|stats| (&stats.name, stats))
            .collect();

        let mut usage = PodUsage {
            memory: counted(self.memory.working_set_bytes),
            processes: counted(self.process_stats.process_count),
            ephemeral_storage: value(self.storage.used_bytes),
            ..PodUsage::default()
        };
        for container in &pod.containers {
            usage.containers.push(
                containers
                    .remove(container.name.as_str())
                    .unwrap_or_default(),
            );
        }
        // Those that are left were added by `kubectl debug`, and are charged to the pod too.
        usage.containers.extend(containers.into_values());
        usage.volumes.extend(pod.volumes.iter().map(|volume| {
            let stats = volumes.get(&volume.name);
            stats.map_or_else(DiskUsage::default, |stats| DiskUsage {
                bytes: counted(stats.used_bytes),
                inodes: counted(stats.inodes_used),
            })
        }));
        usage
    }

    /// Whether the kubelet has measured this. If not, it ranks the pod as if it used none.
    pub fn has_figure(&self, resource: Resource) -> bool {
        let disks = || {
            self.containers
                .iter()
                .flat_map(|stats| [&stats.rootfs, &stats.logs])
        };
        match resource {
            Resource::Memory => self.memory.working_set_bytes.is_some(),
            Resource::Pids => self.process_stats.process_count.is_some(),
            Resource::Inodes => {
                disks().any(|disk| disk.inodes_used.is_some())
                    || self
                        .volume
                        .iter()
                        .any(|volume| volume.inodes_used.is_some())
            }
            _ => {
                disks().any(|disk| disk.used_bytes.is_some())
                    || self.volume.iter().any(|volume| volume.used_bytes.is_some())
            }
        }
    }

    /// Whether its storage is measured: as a whole, or else in each of its parts.
    pub fn has_all_storage_figures(&self) -> bool {
        let has_layers = self
            .containers
            .iter()
            .all(|stats| stats.rootfs.used_bytes.is_some());
        self.disk().is_some() || (has_layers && self.has_figure(Resource::Storage))
    }

    pub fn memory(&self) -> Option<i64> {
        value(self.memory.working_set_bytes)
    }

    /// The anonymous memory and the working set of one container, or with no name, of the pod.
    pub fn memory_of(&self, container: &str) -> MemoryUse {
        let of_container = || {
            self.containers
                .iter()
                .find(|stats| stats.name == container)
                .map(|stats| stats.memory)
        };
        let memory = if container.is_empty() {
            self.memory
        } else {
            of_container().unwrap_or_default()
        };
        MemoryUse {
            rss: value(memory.rss_bytes),
            working_set: value(memory.working_set_bytes),
        }
    }

    pub fn memory_measured(&self) -> Option<Timestamp> {
        self.memory.time
    }

    pub fn disk(&self) -> Option<i64> {
        value(self.storage.used_bytes)
    }
}

/// What a pod or a container uses, as far as the summary says.
#[derive(Clone, Copy, Default)]
pub struct MemoryUse {
    pub rss: Option<i64>,
    pub working_set: Option<i64>,
}
