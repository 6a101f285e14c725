//! What the sources say of the cluster as it is now: its workloads, its nodes and its budgets.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::kube::budget::Budget;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::kube::labels::Labels;
use evictcast_formats::kube::node::Room;
use evictcast_formats::kube::pod::Pod;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::cluster::{Cluster, objects};
use evictcast_node::advice::workload::PresentSpec;
use evictcast_signals::{Resource, Version};
use jiff::Timestamp;

use super::sources::cluster::for_each;
use super::subject::is_named_by;

#[derive(Default)]
pub(super) struct Facts {
    workloads: BTreeMap<Workload, WorkloadNow>,
    /// The namespaces whose pods the cluster has listed whole. `None` stands for all.
    listed: BTreeSet<Option<String>>,
    pub rooms: BTreeMap<String, Room>,
    /// By node, the DaemonSets that have been seen there.
    daemons: BTreeMap<String, BTreeSet<Workload>>,
    /// By namespace. One that is not here may have any.
    budgets: BTreeMap<String, Vec<Budget>>,
}

/// A workload, by its newest pod.
pub(super) struct WorkloadNow {
    pub spec: PresentSpec,
    pub labels: Labels,
    /// The latest time at which the workload is known to have had this spec.
    pub as_of: Timestamp,
    /// A pod that lives outranks any that has finished, and then the later start wins.
    newness: (bool, Option<Timestamp>),
    living: BTreeSet<String>,
}

impl Facts {
    pub(super) fn note_live_pod(&mut self, pod: &ListedPod) {
        let as_of = if pod.is_finished() {
            pod.started
        } else {
            Some(Timestamp::MAX)
        };
        self.note_pod(pod, as_of);
    }

    /// A file may have been saved at any time since the pod started.
    pub(super) fn note_saved_pod(&mut self, pod: &ListedPod) {
        self.note_pod(pod, pod.started);
    }

    fn note_pod(&mut self, pod: &ListedPod, as_of: Option<Timestamp>) {
        if pod.owner.is_none() || pod.pod.containers.is_empty() {
            return;
        }
        let is_living = !pod.is_finished() && pod.deadline.is_none();
        let mut newest = WorkloadNow {
            spec: PresentSpec {
                pod: pod.pod.clone(),
                is_template: false,
            },
            labels: pod.labels.clone(),
            as_of: as_of.unwrap_or(Timestamp::MIN),
            newness: (is_living, pod.started),
            living: BTreeSet::new(),
        };
        let workload = pod.workload().or_its_cron_job();
        if let Some(node) = pod.node.as_ref().filter(|_| workload.kind == "DaemonSet") {
            self.daemons
                .entry(node.clone())
                .or_default()
                .insert(workload.clone());
        }
        if let Some(mut known) = self.workloads.remove(&workload) {
            if (known.newness, known.as_of) > (newest.newness, newest.as_of) {
                newest = known;
            } else {
                std::mem::swap(&mut newest.living, &mut known.living);
            }
        }
        if is_living {
            newest.living.insert(pod.name.clone());
        }
        self.workloads.insert(workload, newest);
    }

    pub(super) fn note_listed(&mut self, namespace: Option<String>) {
        self.listed.insert(namespace);
    }

    fn is_listed(&self, namespace: &str) -> bool {
        self.listed.contains(&None) || self.listed.contains(&Some(namespace.to_owned()))
    }

    pub(super) fn note_saved_budget(&mut self, budget: Budget) {
        let namespace = budget.namespace().to_owned();
        self.budgets.entry(namespace).or_default().push(budget);
    }

    pub(super) fn workload(&self, workload: &Workload) -> Option<&WorkloadNow> {
        self.workloads.get(workload)
    }

    pub(super) fn daemon_requests(
        &self,
        node: &str,
        resource: Resource,
    ) -> BTreeMap<Workload, i64> {
        let mut requests = BTreeMap::new();
        for workload in self.daemons.get(node).into_iter().flatten() {
            if let Some(now) = self.workload(workload) {
                requests.insert(
                    workload.clone(),
                    now.spec.pod.request(resource, Version::NEWEST),
                );
            }
        }
        requests
    }

    /// The known workload that would have given a pod this name.
    pub(super) fn owner_by_name(&self, pod: &PodId) -> Option<Workload> {
        let kinds = ["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job"];
        for (end, _) in pod.name.rmatch_indices('-').take(3) {
            for kind in kinds {
                let owner = Owner::new(kind, &pod.name[..end]);
                let workload = Workload::of(pod.clone(), Some(&owner));
                if self.workloads.contains_key(&workload) && is_named_by(&pod.name, &owner) {
                    return Some(workload);
                }
            }
        }
        None
    }

    /// `None` if that is not known. A file may have only some of them.
    pub(super) fn replicas(&self, workload: &Workload) -> Option<usize> {
        let living = self.workload(workload)?.living.len();
        (living > 1 || self.is_listed(&workload.namespace)).then_some(living)
    }

    /// `None` if the namespace's budgets were not read.
    pub(super) fn budgets(&self, namespace: &str) -> Option<&[Budget]> {
        self.budgets.get(namespace).map(Vec::as_slice)
    }

    /// Adds the pods of these namespaces. What may not be read stays unknown.
    pub(super) fn ask_for_pods(&mut self, cluster: &Cluster, mut namespaces: BTreeSet<String>) {
        namespaces.retain(|namespace| !namespace.is_empty() && !self.is_listed(namespace));
        for namespace in namespaces {
            let scope = Scope {
                namespace: Some(namespace),
                selector: None,
            };
            let pods = Chunks::new(&cluster.api, &scope, "");
            let note = |pod: Pod| self.note_live_pod(&pod.into());
            if cluster.wait(pods.for_each(note)).is_ok() {
                self.note_listed(scope.namespace);
            }
        }
    }

    pub(super) fn ask_for_budgets(&mut self, cluster: &Cluster, namespaces: BTreeSet<String>) {
        let answers = for_each(cluster, namespaces, async |namespace| {
            let list = objects::current_budgets(&cluster.api, &namespace).await;
            Some((namespace, list.ok()?.items))
        });
        self.budgets.extend(answers.into_iter().flatten());
    }

    /// A CronJob that was edited today has no pod that shows it until its next run.
    pub(super) fn ask_for_cron_jobs(&mut self, cluster: &Cluster, workloads: Vec<&Workload>) {
        let cron_jobs = workloads.into_iter().filter(|it| it.kind == "CronJob");
        let answers = for_each(cluster, cron_jobs, async |workload| {
            let Workload {
                namespace, name, ..
            } = workload;
            let template = objects::cron_job_template(&cluster.api, namespace, name).await;
            Some((workload.clone(), template.ok()?.to_pod()))
        });
        for (workload, pod) in answers.into_iter().flatten() {
            let now = WorkloadNow {
                spec: PresentSpec {
                    pod,
                    is_template: true,
                },
                labels: Labels::default(),
                as_of: Timestamp::MAX,
                newness: (true, None),
                living: BTreeSet::new(),
            };
            self.workloads.insert(workload, now);
        }
    }
}
