//! The node's pods as the API server's watch has told them. It has no I/O.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::pod_list::ListedPod;

/// A storm can turn away hundreds of pods between two rounds. The kubelet counts those past this.
const MOST_DELETED: usize = 1000;

pub(crate) struct PodStore {
    /// In the order of their names. They are shared, so that nobody holds the store for long.
    pods: Arc<Vec<ListedPod>>,
    /// The last state of each pod that was deleted since the last round.
    deleted: Vec<ListedPod>,
    /// Why the pods may be out of date.
    pub fault: Option<Unknown>,
    /// Whether something has stopped a pod or turned it away since the last round.
    pub has_new_ending: bool,
}

/// The pods of one round.
pub(crate) struct Listing {
    pub pods: Arc<Vec<ListedPod>>,
    /// Those that have gone since the last round, as they were at the last. Only a watch sees
    /// them.
    pub deleted: Vec<ListedPod>,
    /// The API server knows a static pod only if the kubelet was allowed to mirror it.
    pub has_every_static_pod: bool,
}

impl Listing {
    /// The pods among which deaths are looked for.
    pub(crate) fn with_deleted(&self) -> Cow<'_, [ListedPod]> {
        if self.deleted.is_empty() {
            return Cow::Borrowed(&self.pods);
        }
        Cow::Owned([&self.pods[..], &self.deleted].concat())
    }
    pub(crate) fn of_kubelet(pods: Arc<Vec<ListedPod>>) -> Self {
        Self {
            pods,
            deleted: Vec::new(),
            has_every_static_pod: true,
        }
    }
}

fn by_name(a: &ListedPod, b: &ListedPod) -> Ordering {
    (&a.namespace, &a.name, &a.uid).cmp(&(&b.namespace, &b.name, &b.uid))
}

impl PodStore {
    pub(crate) fn new() -> Self {
        Self {
            pods: Arc::default(),
            deleted: Vec::new(),
            fault: Some(Unknown::because("the API server has not listed them yet")),
            has_new_ending: false,
        }
    }

    pub(crate) fn pods(&self) -> Arc<Vec<ListedPod>> {
        Arc::clone(&self.pods)
    }

    /// Takes a whole new list. What happened before it is not known, so a round is due.
    pub(crate) fn replace(&mut self, mut pods: Vec<ListedPod>) {
        pods.sort_by(by_name);
        self.pods = Arc::new(pods);
        self.has_new_ending = true;
    }

    pub(crate) fn change(&mut self, pod: ListedPod) {
        let place = self.note_ending(&pod);
        let pods = Arc::make_mut(&mut self.pods);
        match place {
            Ok(index) => pods[index] = pod,
            Err(index) => pods.insert(index, pod),
        }
    }

    pub(crate) fn delete(&mut self, pod: ListedPod) {
        if let Ok(index) = self.note_ending(&pod) {
            Arc::make_mut(&mut self.pods).remove(index);
        }
        // A static pod lives on when its mirror is deleted.
        if !pod.pod.is_static && self.deleted.len() < MOST_DELETED {
            self.deleted.push(pod);
        }
    }

    /// Returns where the pod is, or else where it belongs.
    fn note_ending(&mut self, pod: &ListedPod) -> Result<usize, usize> {
        let place = self.pods.binary_search_by(|other| by_name(other, pod));
        let had_ended = place.is_ok_and(|index| self.pods[index].ending.is_some());
        if pod.ending.is_some() && !had_ended {
            self.has_new_ending = true;
        }
        place
    }

    /// Each deleted pod is handed out once.
    pub(crate) fn take_listing(&mut self) -> Result<Listing, Unknown> {
        self.has_new_ending = false;
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        Ok(Listing {
            pods: self.pods(),
            deleted: std::mem::take(&mut self.deleted),
            has_every_static_pod: false,
        })
    }
}
