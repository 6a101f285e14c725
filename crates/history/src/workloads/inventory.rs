//! What runs now, as far as the user may see it. A namespace's `view` role is enough.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::kube::limit_range::{LimitRange, Objection};
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod::Pod as PodObject;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_metrics::PodMetrics;
use evictcast_formats::kube::pod_spec::system_priority;
use evictcast_formats::kube::scheduling::SchedulingNode;
use evictcast_formats::kube::template::{PATCHABLE_KINDS, PriorityClass, Template, WorkloadObject};
use evictcast_formats::kube::vertical_autoscaler::{self, VerticalAutoscaler};
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_node::advice::line::EvictionLines;
use evictcast_node::advice::sizing::Size;
use evictcast_signals::{Pod, Resource, closest};
use jiff::Timestamp;

use super::SIZED;
use super::gap::Gap;
use super::past::Past;
use crate::prometheus::Prometheus;

#[derive(Default)]
pub(super) struct Inventory {
    pub workloads: BTreeMap<Workload, Running>,
    /// By namespace.
    limit_ranges: BTreeMap<String, Vec<LimitRange>>,
    /// By the name of a class.
    priorities: BTreeMap<String, i32>,
    /// By name. It is empty if no source has them.
    pub nodes: BTreeMap<String, SchedulingNode>,
    pub has_node_labels: bool,
}

pub(super) struct Running {
    pub workload: Workload,
    /// That of its next pod, since a patch changes the template. If it has no template, or an
    /// autoscaler sets its sizes, it is that of its newest pod.
    pub spec: Pod,
    /// Whether its newest pod has other sizes than `spec`.
    pub awaits_rollout: bool,
    newest: Option<SystemTime>,
    /// `None` unless it is of a kind that can be patched.
    pub template: Option<Template>,
    /// An operator's object, which would undo a patch.
    pub manager: Option<Owner>,
    pub autoscaler: Option<Autoscaler>,
    /// By name, those that have not finished.
    pub pods: BTreeMap<String, LivingPod>,
    /// By container, the most that a pod uses now, from metrics-server.
    pub reading: BTreeMap<String, i64>,
    pub past: Past,
}

pub(super) struct LivingPod {
    pub node: Option<String>,
    /// By emptyDir.
    pub size_limits: BTreeMap<String, i64>,
}

/// A `VerticalPodAutoscaler` that sets memory.
pub(super) struct Autoscaler {
    pub name: String,
    pub containers: BTreeSet<String>,
}

impl Running {
    fn new(workload: Workload) -> Self {
        Self {
            workload,
            spec: Pod::default(),
            awaits_rollout: false,
            newest: None,
            template: None,
            manager: None,
            autoscaler: None,
            pods: BTreeMap::new(),
            reading: BTreeMap::new(),
            past: Past::default(),
        }
    }

    pub(super) fn nodes(&self) -> BTreeSet<&str> {
        self.pods
            .values()
            .filter_map(|it| it.node.as_deref())
            .collect()
    }
}

/// By container, its memory and its storage.
fn sizes_of(pod: &Pod) -> BTreeMap<&str, [Size; 2]> {
    let containers = pod.containers.iter();
    containers
        .map(|it| {
            (
                it.name.as_str(),
                SIZED.map(|resource| Size::of(it, resource)),
            )
        })
        .collect()
}

impl Inventory {
    /// With no namespace, it reads all. Only the pods must be readable.
    pub(super) fn read(
        &mut self,
        cluster: &Cluster,
        namespace: Option<String>,
        gaps: &mut Vec<Gap>,
    ) -> Result<(), Failure> {
        let api = &cluster.api;
        let scope = Scope {
            namespace,
            selector: None,
        };
        let living = "status.phase!=Succeeded,status.phase!=Failed";
        cluster.wait(Chunks::new(api, &scope, living).for_each(|pod| self.add_pod(pod)))?;

        let add_range = |range: LimitRange| {
            let namespace = range.metadata.namespace.clone();
            self.limit_ranges.entry(namespace).or_default().push(range);
        };
        if let Err(why) = cluster.wait(Chunks::new(api, &scope, "").for_each(add_range)) {
            gaps.push(Gap::LimitRangesUnread(why));
        }
        let mut first_fault = None;
        for kind in &PATCHABLE_KINDS {
            let objects = Chunks::of_kind(api, &scope, kind);
            if let Err(why) =
                cluster.wait(objects.for_each(|object| self.add_object(kind.kind, &object)))
            {
                first_fault.get_or_insert(why);
            }
        }
        gaps.extend(first_fault.map(Gap::TemplatesUnread));

        // Most clusters lack this kind, and `view` does not cover it. One that acts marks its pods.
        let _ = cluster.wait(Chunks::new(api, &scope, "").for_each(|it| self.add_autoscaler(&it)));
        Ok(())
    }

    fn entry(&mut self, workload: Workload) -> &mut Running {
        self.workloads
            .entry(workload)
            .or_insert_with_key(|workload| Running::new(workload.clone()))
    }

    fn add_pod(&mut self, object: PodObject) {
        let created = object.created();
        if let Some((class, priority)) = object
            .spec
            .priority_class_name
            .as_ref()
            .zip(object.spec.priority)
        {
            self.priorities.insert(class.value.clone(), priority);
        }
        let updates = object.metadata.annotations.vpa_updates.as_deref();
        let autoscaler = updates
            .and_then(vertical_autoscaler::named_in)
            .map(str::to_owned);
        let pod = ListedPod::from(object);
        // A static pod is never evicted, and has no manifest in the cluster.
        if pod.pod.is_static || pod.is_finished() {
            return;
        }

        let running = self.entry(pod.workload().or_its_cron_job());
        let volumes = pod.pod.volumes.iter();
        let size_limits = volumes.filter_map(|it| Some((it.name.clone(), it.size_limit?.value())));
        let living = LivingPod {
            node: pod.node,
            size_limits: size_limits.collect(),
        };
        running.pods.insert(pod.name, living);
        if created >= running.newest {
            running.newest = created;
            running.autoscaler = autoscaler.map(|name| Autoscaler {
                name,
                containers: pod
                    .pod
                    .containers
                    .iter()
                    .map(|it| it.name.clone())
                    .collect(),
            });
            running.spec = pod.pod;
        }
    }

    fn add_object(&mut self, kind: &str, object: &WorkloadObject) {
        let metadata = &object.metadata;
        let workload = Workload::of(
            PodId::new(&metadata.namespace, ""),
            Some(&Owner::new(kind, &metadata.name)),
        );
        let Some(template) = Template::of(&object.spec) else {
            return;
        };
        let next_pod = self.admitted(&workload, &template);
        let running = self.entry(workload);
        if running.autoscaler.is_none() {
            running.awaits_rollout =
                !running.pods.is_empty() && sizes_of(&running.spec) != sizes_of(&next_pod);
            running.spec = next_pod;
        }
        running.manager = metadata
            .controller()
            .map(|it| Owner::new(&it.kind, &it.name));
        running.template = Some(template);
    }

    fn add_autoscaler(&mut self, autoscaler: &VerticalAutoscaler) {
        if let Some(running) = self.workloads.get_mut(&autoscaler.target()) {
            let names = running.spec.containers.iter().map(|it| it.name.clone());
            let containers: BTreeSet<String> =
                names.filter(|it| autoscaler.sets_memory_of(it)).collect();
            running.autoscaler = (!containers.is_empty()).then(|| Autoscaler {
                name: autoscaler.metadata.name.clone(),
                containers,
            });
        }
    }

    /// Adds what is beyond the namespace, if the user may see it. Prometheus stands in for the
    /// Nodes.
    pub(super) fn read_surroundings(&mut self, cluster: &Cluster, prometheus: Option<&Prometheus>) {
        let everywhere = Scope::default();
        let add_class = |class: PriorityClass| {
            self.priorities.insert(class.metadata.name, class.value);
        };
        // Whoever needs a class that stays unknown says so.
        let _ = cluster.wait(Chunks::new(&cluster.api, &everywhere, "").for_each(add_class));

        let now = Timestamp::now();
        let add_node = |node: NodeObject| {
            self.nodes
                .insert(node.metadata.name.clone(), node.for_scheduling(now));
        };
        self.has_node_labels = cluster
            .wait(Chunks::new(&cluster.api, &everywhere, "").for_each(add_node))
            .is_ok();
        if !self.has_node_labels {
            let scraped = prometheus.and_then(|it| it.scheduling_nodes().ok());
            let named = scraped
                .into_iter()
                .flatten()
                .map(|it| (it.name.clone(), it));
            self.nodes = named.collect();
        }
    }

    /// Adds one reading of each workload, if the cluster has metrics-server.
    pub(super) fn read_metrics(&mut self, cluster: &Cluster, namespace: Option<String>) {
        let mut owners = BTreeMap::new();
        for (workload, running) in &self.workloads {
            for name in running.pods.keys() {
                owners.insert(PodId::new(&workload.namespace, name), workload.clone());
            }
        }
        let add = |metrics: PodMetrics| {
            let pod = PodId::new(&metrics.metadata.namespace, &metrics.metadata.name);
            if let Some(running) = owners.get(&pod).and_then(|it| self.workloads.get_mut(it)) {
                for (container, used) in metrics.memory() {
                    let most = running.reading.entry(container.to_owned()).or_default();
                    *most = used.max(*most);
                }
            }
        };
        let scope = Scope {
            namespace,
            selector: None,
        };
        // A workload with no reading is shown as not known.
        let _ = cluster.wait(Chunks::new(&cluster.api, &scope, "").for_each(add));
    }

    pub(super) fn keep_only(
        &mut self,
        only: &Owner,
        namespace: Option<&str>,
    ) -> Result<(), Failure> {
        let names = self.workloads.keys().map(|it| it.name.as_str());
        let near = closest(&only.name, names);
        let meant = self
            .workloads
            .keys()
            .find(|it| Some(it.name.as_str()) == near || it.name == only.name);
        let hint = meant.map(|it| format!("; did you mean {}/{}?", it.kind, it.name));
        self.workloads
            .retain(|it, _| it.name == only.name && (it.kind == only.kind || only.kind.is_empty()));
        if !self.workloads.is_empty() {
            return Ok(());
        }
        Err(Failure::Input(format!(
            "{} has no {} {}{}",
            namespace.map_or("the cluster".to_owned(), |it| format!("the namespace {it}")),
            if only.kind.is_empty() {
                "workload"
            } else {
                &only.kind
            },
            only.name,
            hint.unwrap_or("; leave the name out to list them".to_owned())
        )))
    }

    /// The workload of ours that a source means. Prometheus takes an Argo Rollout for a Deployment.
    pub(super) fn find(&self, workload: Workload) -> Option<Workload> {
        if self.workloads.contains_key(&workload) {
            return Some(workload);
        }
        let rollout = Workload {
            kind: "Rollout".to_owned(),
            ..workload
        };
        (workload.kind == "Deployment" && self.workloads.contains_key(&rollout)).then_some(rollout)
    }

    pub(super) fn priority_of(&self, class: &str) -> Option<i32> {
        system_priority(class).or(self.priorities.get(class).copied())
    }

    pub(super) fn add_priority(&mut self, class: &str, value: i32) {
        self.priorities.insert(class.to_owned(), value);
    }

    fn limit_ranges(&self, namespace: &str) -> &[LimitRange] {
        self.limit_ranges.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// The pod that this template would give. It has the defaults of the namespace, and the
    /// containers that a webhook has added to the workload's present pods.
    pub(super) fn admitted(&self, workload: &Workload, template: &Template) -> Pod {
        let mut pod = template.pod.clone();
        for range in self.limit_ranges(&workload.namespace) {
            range.fill_in(&mut pod);
        }
        let class = template.priority_class.as_deref();
        pod.priority = class
            .and_then(|it| self.priority_of(it))
            .unwrap_or(pod.priority);
        if let Some(running) = self.workloads.get(workload) {
            let present = running.template.as_ref().unwrap_or(template);
            let is_injected =
                |name: &str| !present.has_container(name) && !template.has_container(name);
            let injected = running
                .spec
                .containers
                .iter()
                .filter(|it| is_injected(&it.name));
            pod.containers.extend(injected.cloned());
            pod.overhead = running.spec.overhead;
            // Such a pod gets the cluster's default class, as the present ones did.
            if class.is_none() && present.priority_class.is_none() {
                pod.priority = running.spec.priority;
            }
        }
        pod
    }

    /// The `LimitRange` that gives this template some of its sizes.
    pub(super) fn source_of_defaults(&self, namespace: &str, template: &Template) -> Option<&str> {
        let mut ranges = self.limit_ranges(namespace).iter();
        let found = ranges.find(|range| range.fill_in(&mut template.pod.clone()))?;
        Some(&found.metadata.name)
    }

    pub(super) fn objection(&self, namespace: &str, pod: &Pod) -> Option<Objection> {
        self.limit_ranges(namespace)
            .iter()
            .find_map(|range| range.objection(pod))
    }

    /// The most that one of its pods could request. That is on the largest of its nodes, or for a
    /// `DaemonSet` on the smallest. If it has no pod now, any node of the cluster counts.
    pub(super) fn room(
        &self,
        running: &Running,
        resource: Resource,
        lines: &EvictionLines,
    ) -> Option<i64> {
        let mut names = running.nodes();
        if names.is_empty() {
            names = self.nodes.keys().map(String::as_str).collect();
        }
        let rooms = names.into_iter().filter_map(|name| {
            let allocatable = self.nodes.get(name)?.allocatable.get(resource.name())?;
            let taken = lines.taken_by_daemons(name, &running.workload, resource);
            Some(allocatable.saturating_sub(taken))
        });
        if running.workload.kind == "DaemonSet" {
            rooms.min()
        } else {
            rooms.max()
        }
    }
}
