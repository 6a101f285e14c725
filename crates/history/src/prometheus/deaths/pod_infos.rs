//! The node and the owner of each pod, from `kube_pod_info`.

use std::collections::BTreeMap;

use evictcast_formats::base::text::non_empty;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::death::Death;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::Labels;

use super::{DeathSearch, POD, label};
use crate::prometheus::pods::{owner_of, pod_of};

/// So many pods are enough to see whether any is the one that was asked about.
const SOME_PODS: usize = 1000;
/// How many queries are spent on the nodes and owners of the dead.
const MOST_LOOKUPS: usize = 100;

/// A StatefulSet's pod has one entry for each of its lives, and for each cluster that has it.
#[derive(Default)]
pub(crate) struct PodInfos(BTreeMap<PodId, Vec<Labels>>);

impl PodInfos {
    /// Gives a death its cluster, its node and its owner, if it lacks them.
    pub(crate) fn describe(&self, death: &mut Death, cluster: &mut Option<String>) {
        let mut lives: Vec<&Labels> = self.0.get(&death.pod).into_iter().flatten().collect();
        lives.retain(|info| {
            agrees(info, "cluster", cluster.as_deref().unwrap_or_default())
                && agrees(info, "uid", &death.uid)
                && agrees(info, "node", death.node.as_deref().unwrap_or_default())
        });
        let Some(first) = lives.first() else { return };
        let shared = |name| {
            let value = label(first, name);
            non_empty(value).filter(|_| lives.iter().all(|info| label(info, name) == value))
        };
        if cluster.is_none() {
            *cluster = shared("cluster");
        }
        if death.node.is_none() {
            death.node = shared("node");
        }
        if death.owner.is_none() && lives.iter().all(|info| owner_of(info) == owner_of(first)) {
            death.owner = owner_of(first);
        }
    }
}

/// An empty value is one that is not known, and agrees with any.
fn agrees(labels: &Labels, name: &str, value: &str) -> bool {
    value.is_empty() || ["", value].contains(&label(labels, name))
}

impl DeathSearch<'_> {
    fn infos_query(&self, matchers: &str) -> String {
        format!(
            "max by ({POD}, node, created_by_kind, created_by_name) \
             (last_over_time(kube_pod_info{{{matchers},node!=\"\"}}[{}s]))",
            self.seconds()
        )
    }

    /// What kube-state-metrics had of these pods.
    pub(crate) fn pod_infos<'d>(
        &self,
        deaths: impl Iterator<Item = &'d Death>,
    ) -> Result<PodInfos, QueryError> {
        let mut pods = Vec::new();
        for Death { pod, .. } in deaths {
            pods.push(Labels::from([
                ("namespace".to_owned(), pod.namespace.clone()),
                ("pod".to_owned(), pod.name.clone()),
            ]));
        }
        let mut infos = PodInfos::default();
        for batch in self.batches(&pods).iter().take(MOST_LOOKUPS) {
            for series in self.session.instant(&self.infos_query(batch), self.until)? {
                infos
                    .0
                    .entry(pod_of(&series.labels))
                    .or_default()
                    .push(series.labels);
            }
        }
        Ok(infos)
    }

    /// Some of the pods that the search takes in, dead or alive, each as a death would name it.
    pub(crate) fn some_pods(&self) -> Result<Vec<Death>, QueryError> {
        let infos = self.infos_query(&format!("{}{}", self.pods, self.on_node));
        let mut pods = Vec::new();
        for series in self
            .session
            .instant(&format!("topk({SOME_PODS}, {infos})"), self.until)?
        {
            pods.push(Death {
                pod: pod_of(&series.labels),
                owner: owner_of(&series.labels),
                node: non_empty(series.label("node")),
                ..Death::default()
            });
        }
        Ok(pods)
    }
}
