//! Collects the deaths that were asked about, each once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use evictcast_formats::base::window::Window;
use evictcast_formats::kube::identity::{Owner, PodId};
use evictcast_formats::kube::pod_list::ListedPod;

use super::case::{Case, fill};
use super::facts::Facts;
use super::node_kills::NodeOutOfMemory;
use super::rough_time::RoughTime;
use super::subject::{Subject, Target};

/// A report is compared with this many of its pod's latest deaths, so that a crash loop stays
/// cheap.
const MOST_COMPARED: usize = 64;

/// The deaths that were asked about, by pod. Those of other pods are not kept.
pub(super) struct Cases {
    pub subject: Subject,
    pub window: Window,
    by_pod: BTreeMap<PodId, Vec<Case>>,
    /// The owners of replicas that ended with no reason. Only an Event tells of their deaths, and
    /// it names no owner.
    owners: BTreeMap<PodId, Owner>,
    /// By name, the namespace of each pod that has died. It is `None` if there are several.
    namespaces: BTreeMap<String, Option<String>>,
    pub facts: Facts,
    pub node_kills: Vec<NodeOutOfMemory>,
    /// The subject's pods that ended well, and have a storage limit that would have ended them so.
    pub may_have_been_evicted: Vec<PodId>,
}

impl Cases {
    pub(super) fn new(subject: Subject, window: Window) -> Self {
        Self {
            subject,
            window,
            by_pod: BTreeMap::new(),
            owners: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            facts: Facts::default(),
            node_kills: Vec::new(),
            may_have_been_evicted: Vec::new(),
        }
    }

    /// For a pod that has succeeded, with no sign of a death.
    pub(crate) fn note_quiet_end(&mut self, pod: &ListedPod) {
        if !self.subject.covers_pod(pod) {
            return;
        }
        if let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind != "Job") {
            self.owners.insert(pod.id(), owner.clone());
        }
        let spec = &pod.pod;
        let has_storage_limit = spec.containers.iter().any(|it| it.limits.storage.is_some())
            || spec.volumes.iter().any(|it| it.size_limit.is_some());
        // Most such pods did their work, so this is said only to whoever asks about one.
        if has_storage_limit && matches!(self.subject.target, Target::Pod(_)) {
            self.may_have_been_evicted.push(pod.id());
        }
    }

    /// Pasted text may lack a pod's namespace or its name. It is then taken to be of what was asked
    /// about, or of the one pod of that name that has died.
    pub(crate) fn complete_name(&self, namespace: &mut String, name: &mut String) {
        if name.is_empty()
            && let Target::Pod(asked) = &self.subject.target
        {
            name.clone_from(asked);
        }
        if namespace.is_empty() {
            let known = self.subject.namespace.as_ref();
            if let Some(known) = known.or_else(|| self.namespaces.get(name)?.as_ref()) {
                namespace.clone_from(known);
            }
        }
    }

    /// A death that is not asked about by what this source knows may still add to one that is.
    pub(super) fn add(&mut self, mut case: Case) {
        fill(
            &mut case.death.owner,
            self.owners.get(&case.death.pod).cloned(),
        );
        if let Some(known) = self.by_pod.get_mut(&case.death.pod)
            && let Some(same) = known
                .iter_mut()
                .rev()
                .take(MOST_COMPARED)
                .find(|known| known.is_same(&case))
        {
            same.merge(case);
        } else if self.subject.covers(&case.death) && self.may_be_in_window(&case) {
            let PodId { namespace, name } = &case.death.pod;
            let known = self.namespaces.entry(name.clone());
            let known = known.or_insert_with(|| Some(namespace.clone()));
            known.take_if(|known| known != namespace);
            self.by_pod
                .entry(case.death.pod.clone())
                .or_default()
                .push(case);
        }
    }

    fn may_be_in_window(&self, case: &Case) -> bool {
        match (case.death.time, case.rough_time) {
            (Some(time), _) => self.window.holds(time),
            (None, Some(RoughTime::After(started))) => started <= self.window.until,
            (None, _) => true,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Case> {
        self.by_pod.values().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Case> {
        self.by_pod.values_mut().flatten()
    }

    pub(super) fn of_pod(&mut self, pod: &PodId) -> &mut [Case] {
        self.by_pod.get_mut(pod).map_or(&mut [], Vec::as_mut_slice)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_pod.is_empty()
    }

    /// The newest comes first.
    pub(crate) fn take_sorted(&mut self) -> Vec<Case> {
        let by_pod = std::mem::take(&mut self.by_pod);
        let mut all: Vec<Case> = by_pod.into_values().flatten().collect();
        all.retain(|case| self.subject.covers(&case.death));
        all.sort_by_key(|case| Reverse((case.death.time, case.moment())));
        all
    }
}
