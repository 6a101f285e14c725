//! `pods` from Prometheus, for someone who may not ask the kubelet.

use std::collections::BTreeSet;

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::provenance::{Provenance, Sourced};
use evictcast_formats::base::text::span;
use evictcast_formats::kube::node_name::{self, Prefix};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::{Cluster, objects, proxy};
use evictcast_node::model::ranking::{EvictionRanking, RankingInput};
use evictcast_node::model::scraped::{StandIn, doubts_of_order};
use evictcast_node::pods;
use evictcast_report::pods::{order_json, order_text};
use evictcast_signals::{Resource, Signal};
use jiff::Timestamp;

use super::login::ClusterArgs;
use super::prometheus::{self, Choice, PrometheusArgs, Setup};

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(super) struct ScrapedArgs {
    /// Answer from Prometheus, and ask no kubelet. That happens anyway if nodes/proxy is refused
    #[arg(long, conflicts_with_all = [
        "terminating", "agent_url", "kubelet_url", "pods_file", "summary_file", "configz_file",
    ])]
    pub from_prometheus: bool,
    /// The Prometheus, Thanos or Mimir for that [default: the cluster's own]
    #[arg(long, value_name = prometheus::VALUE_NAME)]
    prometheus: Option<String>,
    #[command(flatten)]
    access: PrometheusArgs,
}

pub(super) struct Question {
    pub args: ScrapedArgs,
    pub cluster: ClusterArgs,
    pub kubelet: KubeletArgs,
    pub node: Option<String>,
    /// NAMESPACE/NAME or NAME.
    pub pod: Option<String>,
    pub signal: Option<Signal>,
}

impl Question {
    /// `fault` is why the kubelet gave no answer, if it was asked. It stands unless it was a
    /// refusal.
    pub(super) fn answer(self, fault: Option<Failure>, shared: &Shared) -> Result<(), Failure> {
        let place = self.place();
        let (cluster, node) = match (place, &fault) {
            (Ok((cluster, node)), Some(_))
                if cluster.wait(proxy::is_refused(&cluster.api, &node)) =>
            {
                (cluster, node)
            }
            (_, Some(fault)) => return Err(fault.clone()),
            (place, None) => place?,
        };
        let overrides = self.kubelet.clone().into_overrides()?;
        let setup = Setup::of_overrides(&overrides, self.cluster.request_timeout);
        let choice = Choice::of(self.args.prometheus.as_deref())?;
        let prometheus = match (self.args.access.of_cluster(choice, &cluster, setup)?, fault) {
            (Ok(prometheus), _) => prometheus,
            (Err(_), Some(fault)) => {
                return Err(Failure::Environment(format!(
                    "{fault}. With --prometheus URL, the answer can come from there"
                )));
            }
            (Err(why), None) => return Err(prometheus::missing(why)),
        };

        let unread = |why: &dyn std::fmt::Display| {
            Failure::Environment(format!("{node} could not be read: {why}"))
        };
        let mut kubelets = prometheus
            .scraped_kubelets(&BTreeSet::from([node.as_str()]))
            .map_err(|why| unread(&why))?;
        let kubelet = kubelets
            .remove(&node)
            .ok_or_else(|| unread(&"Prometheus lacks it"))?
            .map_err(|why| unread(&why))?;
        // Someone with one namespace may read neither of these.
        let object = cluster.wait(objects::node(&cluster.api, &node)).ok();
        let objects = cluster.wait(objects::pods_on(&cluster.api, &node)).ok();
        let stand_in = kubelet.stand_in(object.as_ref(), objects, &overrides);
        if stand_in.summary.pods.is_empty() {
            return Err(unread(
                &"Prometheus has none of its pods; that needs kube-state-metrics and cAdvisor's \
                 series",
            ));
        }
        self.print(&stand_in, &cluster, shared)
    }

    /// The cluster, and the name of the node.
    fn place(&self) -> Result<(Cluster, String), Failure> {
        let mut cluster = self.cluster.connect(0)?;
        if let Some((namespace, _)) = self.pod.as_ref().and_then(|pod| pod.split_once('/')) {
            namespace.clone_into(&mut cluster.namespace);
        }
        let node = match (&self.node, &self.pod) {
            (Some(typed), _) => {
                match cluster.wait(objects::node_by_prefix(&cluster.api, typed, Prefix::Any)) {
                    Ok(node) => node.metadata.name,
                    Err(mistake @ Failure::Input(_)) => return Err(mistake),
                    // Someone with one namespace may not read the Node.
                    Err(_) => node_name::bare(typed).to_owned(),
                }
            }
            (None, Some(pod)) => {
                let name = pod.rsplit('/').next().unwrap_or(pod);
                cluster.wait(objects::name_of_pods_node(
                    &cluster.api,
                    &cluster.namespace,
                    name,
                ))?
            }
            (None, None) => return Err(Failure::input("name a pod, or a node with --node")),
        };
        Ok((cluster, node))
    }

    fn print(&self, stand_in: &StandIn, cluster: &Cluster, shared: &Shared) -> Result<(), Failure> {
        if self
            .signal
            .is_some_and(|signal| signal.resource() != Resource::Memory)
        {
            return Err(Failure::environment(
                "Prometheus has only the pods' memory, so it cannot rank them by that signal",
            ));
        }
        let StandIn {
            snapshot,
            summary,
            listed,
            ..
        } = stand_in;
        let active = pods::active(listed, summary);
        let input = RankingInput {
            policy: Sourced {
                value: snapshot.node.policy(),
                provenance: stand_in.thresholds,
            },
            layout: None,
            summary,
            earlier: None,
            listed,
            active: &active,
            outlooks: &[],
            agent: None,
        };
        let closest = snapshot
            .closest()
            .map(evictcast_node::model::closest::Closest::signal);
        let of_memory = closest.filter(|signal| signal.resource() == Resource::Memory);
        let signal = self.signal.or(of_memory).unwrap_or(Signal::Memory);
        let mut ranking = EvictionRanking::new(input, Some(signal), |_| {});
        if let Some(pod) = &self.pod {
            let name = if pod.contains('/') || self.node.is_some() {
                pod.clone()
            } else {
                format!("{}/{pod}", cluster.namespace)
            };
            let listed: &[ListedPod] = listed;
            ranking.ask_about(super::pods::find(&name, &active, listed)?);
        } else if self.signal.is_none() && ranking.has_thresholds {
            ranking.node = Some(snapshot);
        }

        let age = summary
            .at
            .map(|at| Timestamp::now().duration_since(at).unsigned_abs())
            .unwrap_or_default();
        let mut notes = vec![format!(
            "The figures are from Prometheus, and are {} old. It has only the pods' memory.",
            span(age)
        )];
        if stand_in.thresholds == Provenance::Assumed {
            notes.push(
                "The thresholds are unknown, since the node has no agent. Give them with \
             --kubelet-config."
                    .to_owned(),
            );
        } else if let Some(closest) = closest.filter(|_| of_memory.is_none()) {
            notes.push(format!(
                "The node's closest signal is {closest}, for which the order may differ."
            ));
        }
        notes.extend(doubts_of_order(
            stand_in.unmeasured_pods,
            stand_in.assumed_priorities,
        ));
        ranking.notes.splice(..0, notes);
        shared.output.print(
            || order_text::render(&ranking),
            || order_json::render(&ranking),
        )
    }
}
