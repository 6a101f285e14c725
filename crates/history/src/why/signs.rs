//! What hints at a death without showing one. An answer that has only these is not "no death".

use evictcast_formats::kube::event::EventObject;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::pod_list::ListedPod;

use super::cases::Cases;
use crate::coverage::Gap;

/// So many are named.
const MOST_KEPT: usize = 3;

#[derive(Default)]
pub(crate) struct Signs(Vec<String>);

impl Signs {
    /// For an Event about the subject.
    pub(super) fn add_event(&mut self, cases: &Cases, event: &EventObject) {
        let about = &event.involved_object;
        let message = &event.message;
        let what = match event.reason.as_str() {
            "BackOff" if message.starts_with("Back-off restarting") => "keeps restarting",
            "FailedCreatePodSandBox" if message.contains("OOM") => "had its sandbox OOM-killed",
            "OOMKilling" => "had a process OOM-killed",
            "EvictionThresholdMet" => "met an eviction threshold",
            _ => return,
        };
        if event
            .last_time()
            .is_some_and(|time| !cases.window.holds(time))
        {
            return;
        }
        if about.kind == "Node" {
            self.add(format!("node {} {what}", about.name));
        } else {
            self.add(format!(
                "{} {what}",
                PodId::new(&about.namespace, &about.name)
            ));
        }
    }

    /// For a row of `kubectl get pods`.
    pub(super) fn add_row(&mut self, cases: &Cases, pod: PodId, status: &str) {
        let pod = ListedPod {
            namespace: pod.namespace,
            name: pod.name,
            ..ListedPod::default()
        };
        if cases.subject.covers_pod(&pod) {
            self.add(format!("{} has the status {status}", pod.id()));
        }
    }

    fn add(&mut self, sign: String) {
        if self.0.len() < MOST_KEPT && !self.0.contains(&sign) {
            self.0.push(sign);
        }
    }

    pub(super) fn into_gap(self) -> Option<Gap> {
        (!self.0.is_empty()).then_some(Gap::OnlySigns(self.0))
    }
}
