//! Finds a cluster's own Prometheus, and tells whether a given one is of that cluster.

use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::service::ServiceAddress;
use evictcast_net::cluster::{Cluster, objects};
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::{Matcher, any_of};
use evictcast_net::prometheus::{PartialAnswers, QuerySession};
use jiff::Timestamp;

use super::Prometheus;

/// A cluster has a few such Services at most, and each dead one costs a wait.
const MOST_TRIED: usize = 6;
/// These queries take one sample of each pod, so a server that needs longer is of no use.
const PATIENCE: Duration = Duration::from_secs(10);
/// Among this many pods some are old enough to have been scraped.
const PODS_COMPARED: usize = 20;

/// Why a command goes without a Prometheus.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NotFound {
    #[error("the cluster's Services could not be listed")]
    ServicesUnread(Failure),
    #[error("no Service of the cluster looks like one")]
    NoService,
    #[error("{service} could not be asked: {why}")]
    Unreachable {
        service: ServiceAddress,
        why: Box<QueryError>,
    },
    #[error("{0} has none of this cluster's pods")]
    OfOtherCluster(ServiceAddress),
}

/// Whose pods a server has.
enum Holdings {
    OnlyOurs,
    /// With our value of the label `cluster`.
    OursAndOthers(String),
    Others,
    /// It has no series of kube-state-metrics, or we could list no pod to compare.
    Unknown,
}

/// The first server that has this cluster's pods, or else the first that has its nodes' figures.
pub fn find(
    cluster: &Cluster,
    connect: impl Fn(ServiceAddress) -> Prometheus,
) -> Result<Prometheus, NotFound> {
    let services = cluster
        .likely_prometheuses()
        .map_err(NotFound::ServicesUnread)?;
    if services.is_empty() {
        return Err(NotFound::NoService);
    }
    let uids = some_uids(cluster);
    let mut second_best = None;
    let mut first_fault = None;
    for service in services.into_iter().take(MOST_TRIED) {
        let mut prometheus = connect(service.clone());
        let fault = match holdings(&prometheus, &uids) {
            Ok(Holdings::OnlyOurs) => return Ok(prometheus),
            Ok(Holdings::OursAndOthers(name)) => {
                keep_to(&mut prometheus, &name);
                return Ok(prometheus);
            }
            Ok(Holdings::Unknown) if has_nodes(&prometheus) => {
                second_best.get_or_insert(prometheus);
                continue;
            }
            Ok(Holdings::Others | Holdings::Unknown) => NotFound::OfOtherCluster(service),
            Err(why) => NotFound::Unreachable {
                service,
                why: why.into(),
            },
        };
        first_fault.get_or_insert(fault);
    }
    second_best.ok_or(first_fault.unwrap_or(NotFound::NoService))
}

/// Whether the server, within the user's matchers, has this cluster's pods and no other cluster's.
/// Names repeat from one cluster to the next, so it goes by UIDs.
pub fn is_of(prometheus: &Prometheus, cluster: &Cluster) -> bool {
    let uids = some_uids(cluster);
    !uids.is_empty() && matches!(holdings(prometheus, &uids), Ok(Holdings::OnlyOurs))
}

/// For a server that the user has named, and whose figures will be taken for this cluster's. If it
/// has other clusters too, it is narrowed to this one.
pub fn narrow_to(prometheus: &mut Prometheus, cluster: &Cluster) -> Result<(), Failure> {
    match holdings(prometheus, &some_uids(cluster)) {
        Ok(Holdings::OnlyOurs | Holdings::Unknown) => Ok(()),
        Ok(Holdings::OursAndOthers(name)) => {
            keep_to(prometheus, &name);
            Ok(())
        }
        Ok(Holdings::Others) => Err(Failure::Environment(format!(
            "that Prometheus is not known to be of {}, since no pod is in both; check --context, \
             or pick a cluster with --match 'cluster=\"NAME\"'",
            cluster.api.server
        ))),
        Err(why) => Err(Failure::Environment(format!(
            "Prometheus could not be asked: {why}"
        ))),
    }
}

fn keep_to(prometheus: &mut Prometheus, cluster: &str) {
    let ours = Matcher::parse_list(&any_of("cluster", [cluster]));
    prometheus.matchers.extend(ours.into_iter().flatten());
}

fn some_uids(cluster: &Cluster) -> Vec<String> {
    let mut uids = Vec::new();
    // A managed cluster may hide its own namespace from Prometheus, or from the user.
    for namespace in [cluster.namespace.as_str(), "kube-system"] {
        let pods = cluster.wait(objects::some_pods(&cluster.api, namespace, PODS_COMPARED));
        let pods = pods.into_iter().flatten().take(PODS_COMPARED);
        uids.extend(pods.map(|pod| pod.metadata.uid));
    }
    uids.retain(|uid| !uid.is_empty());
    uids
}

fn session(prometheus: &Prometheus) -> QuerySession<'_> {
    let time_limit = prometheus.time_limit.min(PATIENCE);
    QuerySession::new(&prometheus.client, time_limit, PartialAnswers::Kept)
}

fn holdings(prometheus: &Prometheus, uids: &[String]) -> Result<Holdings, QueryError> {
    let session = session(prometheus);
    let clusters_with = |pods: &str| {
        let narrowing = prometheus.narrowing();
        let query = format!("count by (cluster) (kube_pod_info{{{pods}{narrowing}}})");
        session.instant(&query, Timestamp::now().as_second())
    };
    let all = clusters_with(r#"pod!="""#)?;
    if all.is_empty() || uids.is_empty() {
        return Ok(if all.len() > 1 {
            Holdings::Others
        } else {
            Holdings::Unknown
        });
    }
    let ours = clusters_with(&any_of("uid", uids.iter().map(String::as_str)))?;
    Ok(match ours.first() {
        None => Holdings::Others,
        Some(_) if ours.len() == all.len() => Holdings::OnlyOurs,
        Some(series) => Holdings::OursAndOthers(series.label("cluster").to_owned()),
    })
}

fn has_nodes(prometheus: &Prometheus) -> bool {
    let query = "count(machine_memory_bytes) or count(node_memory_MemTotal_bytes) or \
                 count(evictcast_signal_capacity_bytes)";
    let answer = session(prometheus).instant(query, Timestamp::now().as_second());
    answer.is_ok_and(|series| !series.is_empty())
}
