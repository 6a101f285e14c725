//! What Prometheus has of a node now, in the place of its kubelet's own answers.

use std::collections::BTreeMap;
use std::time::SystemTime;

use evictcast_formats::base::provenance::{Provenance, Sourced};
use evictcast_formats::base::text::count;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::summary::{MemoryUse, PodStats, Summary};
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_signals::{Key, Sample};
use jiff::Timestamp;

use super::node::{KubeletRoute, Node};
use super::player::policy_of;
use super::snapshot::Snapshot;
use crate::discover::reported::{self, Reports};
use crate::discover::settings::Overrides;
use crate::findings::FindingId;

/// A pod that has not finished.
#[derive(Clone, Default)]
pub struct ScrapedPod {
    /// As kube-state-metrics has it, which is without its volumes.
    pub listed: ListedPod,
    /// Set while the value of its class is not known. Its priority is then taken to be 0.
    pub unknown_priority_class: Option<String>,
    pub whole: MemoryUse,
    pub containers: BTreeMap<String, MemoryUse>,
}

#[derive(Clone)]
pub struct ScrapedKubelet {
    pub node: String,
    /// When the oldest of its exporters was last scraped.
    pub at: Timestamp,
    pub sample: Sample,
    pub settings: Sourced<RecordedSettings>,
    pub pods: Vec<ScrapedPod>,
}

/// What a kubelet would have answered, as far as Prometheus tells.
pub struct StandIn {
    pub snapshot: Snapshot,
    pub summary: Summary,
    /// A pod with no figure would wrongly be first in line, so it is left out.
    pub listed: Vec<ListedPod>,
    pub thresholds: Provenance,
    /// The running pods that are left out.
    pub unmeasured_pods: usize,
    pub assumed_priorities: usize,
}

impl ScrapedKubelet {
    /// `objects` are the node's Pods, if the API server gave them. They outrank Prometheus's.
    pub fn stand_in(
        self,
        object: Option<&NodeObject>,
        objects: Option<Vec<ListedPod>>,
        overrides: &Overrides,
    ) -> StandIn {
        let mut summary = Summary {
            node: self.node,
            sample: self.sample,
            at: Some(self.at),
            layout: self.settings.value.layout,
            ..Summary::default()
        };
        let mut assumed_priorities = 0;
        if objects.is_none() {
            assumed_priorities = self
                .pods
                .iter()
                .filter(|it| it.unknown_priority_class.is_some())
                .count();
        }
        let mut listed =
            objects.unwrap_or_else(|| self.pods.iter().map(|it| it.listed.clone()).collect());
        let figures: BTreeMap<_, _> = self.pods.iter().map(|it| (it.listed.id(), it)).collect();
        let mut unmeasured_pods = 0;
        listed.retain(|pod| {
            let found = figures
                .get(&pod.id())
                .filter(|it| it.whole.working_set.is_some());
            if pod.is_finished() {
                return true;
            }
            if let Some(found) = found {
                let stats = PodStats::of_memory(&pod.uid, found.whole, &found.containers);
                summary.pods.insert(pod.uid.clone(), stats);
            } else if pod.phase != "Pending" {
                unmeasured_pods += 1;
            }
            found.is_some()
        });

        let policy = policy_of(&self.settings.value, overrides);
        let reports = Reports {
            route: KubeletRoute::Prometheus,
            object,
            answers: KubeletAnswers {
                version: Ok(policy.version()),
                ..KubeletAnswers::of_configz(Err(Unknown::because("Prometheus does not have it")))
            },
            summary: Ok(&summary),
        };
        let mut node = Node::of_reports(reports, overrides);
        node.settings.policy = policy;

        let is_given = overrides.config.is_some()
            || overrides
                .flags
                .iter()
                .any(|(key, _)| *key == Key::EvictionHard);
        // Most rules need settings that no metric shows.
        let every_rule: Vec<FindingId> = FindingId::all().collect();
        let sample = reported::sample(Ok(&summary)).into();
        StandIn {
            snapshot: Snapshot::first(node.into(), sample, SystemTime::from(self.at), &every_rule),
            summary,
            listed,
            thresholds: if is_given {
                Provenance::Given
            } else {
                self.settings.provenance
            },
            unmeasured_pods,
            assumed_priorities,
        }
    }
}

/// What may make the order of eviction differ from the kubelet's.
pub fn doubts_of_order(unmeasured_pods: usize, assumed_priorities: usize) -> Vec<String> {
    let mut doubts = Vec::new();
    if unmeasured_pods > 0 {
        doubts.push(format!(
            "The order leaves out {} for which Prometheus has no figure.",
            count(unmeasured_pods, "running pod")
        ));
    }
    if assumed_priorities > 0 {
        doubts.push(format!(
            "The order assumes a priority of 0 for {}, since Prometheus has only the names of \
             classes.",
            count(assumed_priorities, "pod")
        ));
    }
    doubts
}
