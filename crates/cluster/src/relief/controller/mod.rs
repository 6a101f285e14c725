//! The controller. It relieves the nodes whose agents have set `EvictionImminent`, and removes our
//! taints when they expire.

mod lease;
mod metrics;
mod nodes;
mod rounds;

use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::relief::is_our_taint;
use evictcast_formats::kube::scheduling::SchedulingPod;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_net::server::Server;
use evictcast_node::relief::brakes::Caps;
use lease::Lease;
use metrics::Metrics;
use nodes::Nodes;
use rounds::Rounds;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::steps::Steps;

const ACTOR: &str = "The evictcast controller";
const POD_SELECTOR: &str =
    "app.kubernetes.io/name=evictcast,app.kubernetes.io/component=controller";
/// A pod gets 30 s to stop.
const FAREWELL: Duration = Duration::from_secs(20);

pub struct Options {
    pub acts: bool,
    pub caps: Caps,
    /// That of its Lease.
    pub namespace: String,
    /// Where to serve its metrics.
    pub address: Option<String>,
    /// How long to watch a kubelet, on a node whose agent cannot be asked.
    pub window: Duration,
}

/// Runs until SIGTERM or SIGINT.
pub fn run(cluster: &Cluster, options: &Options) -> Result<(), Failure> {
    let log = Log::start(std::io::stderr()).map_err(Failure::no_thread)?;
    let metrics = Arc::new(Mutex::new(Metrics::new(options)));
    if let Some(address) = &options.address {
        let server = Server::bind(address)?;
        log.info(format!(
            "The controller is listening on http://{}",
            server.address
        ));
        metrics::serve(server, Arc::clone(&metrics))?;
    }
    log.info(if options.acts {
        "Pods will be moved off nodes that are about to evict."
    } else {
        "Only recording what would be done. Add --act to move pods."
    });
    let outcome = cluster.wait(control(&cluster.api, options, &metrics, &log));
    log.flush();
    outcome
}

async fn control(
    api: &Api,
    options: &Options,
    metrics: &Mutex<Metrics>,
    log: &Log,
) -> Result<(), Failure> {
    let catch = |kind| signal(kind).map_err(Failure::no_signal_handler);
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    let lease = Lease::new(api, &options.namespace, options.acts, log);
    let nodes = RefCell::new(Nodes::default());
    let news = Notify::new();
    let mut rounds = Rounds::new(api, options, &lease, &nodes, metrics, log);
    tokio::select! {
        () = lease.keep(&news) => {}
        () = nodes::watch(api, &nodes, &news, log) => {}
        () = rounds.run(&news) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }

    // This may be an uninstall, after which nobody would remove the taints. A controller that only
    // records has added none, and must not undo the work of `relieve`.
    let farewell = async {
        if lease.is_held() {
            rounds.remove_taints(|_| options.acts).await;
            lease.release().await;
        }
    };
    if tokio::time::timeout(FAREWELL, farewell).await.is_err() {
        log.warn("Stopping before every taint was removed, since the API server is slow.");
    }
    Ok(())
}

/// For the chart's hook. Gives a sentence on what it did.
pub async fn remove_all_taints(api: &Api) -> Result<String, Failure> {
    let mut tainted = Vec::new();
    let note = |node: NodeObject| {
        if node.taints().iter().any(is_our_taint) {
            tainted.push(node.metadata.name);
        }
    };
    Chunks::new(api, &Scope::default(), "")
        .for_each(note)
        .await?;
    let steps = Steps { api, actor: ACTOR };
    let mut first_failure = None;
    for node in &tainted {
        if let Err(failure) = steps.untaint(node, |_| true).await {
            first_failure.get_or_insert(failure);
        }
    }
    match first_failure {
        Some(failure) => Err(failure),
        None => Ok(format!(
            "Removed the taint from {}.",
            count(tainted.len(), "node")
        )),
    }
}

/// Whether the chart's controller runs in this cluster.
pub(super) async fn is_running(api: &Api) -> Result<bool, Failure> {
    let scope = Scope {
        namespace: None,
        selector: Some(POD_SELECTOR.to_owned()),
    };
    let mut is_found = false;
    let note = |pod: SchedulingPod| is_found |= pod.is_ready && !pod.is_being_deleted;
    Chunks::new(api, &scope, "status.phase=Running")
        .for_each(note)
        .await?;
    Ok(is_found)
}
