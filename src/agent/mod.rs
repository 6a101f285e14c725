//! The agent: one thread each for sampling, discovery, pods, the log and HTTP, so none holds up another.

mod follow;
mod log;
mod monitor;
mod pod_watch;
mod published;
mod ration;
mod recent;
mod routes;
mod sampling;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use tokio::sync::{oneshot, watch};

use crate::discover::Node;
use crate::discover::settings::Overrides;
use crate::discover::source::Source;
use crate::failure::Failure;
use crate::host::Host;
use crate::host::machine::Machine;
use crate::http::Server;
use crate::report::snapshot::Snapshot;
use follow::{Follower, POLL_PERIOD, Update};
use log::Log;
use monitor::Monitor;
use pod_watch::PodWatch;
use published::Published;
use recent::Recent;

pub fn run(
    host: Host,
    source: Source,
    silence: Vec<String>,
    address: &str,
    interval: Duration,
) -> Result<(), Failure> {
    let no_thread = |error| Failure::Environment(format!("cannot start a thread: {error}"));
    let server = Server::bind(address)?;
    let log = Log::start(io::stderr()).map_err(no_thread)?;
    log.info(format!(
        "evictcast {} is listening on http://{}/metrics",
        env!("CARGO_PKG_VERSION"),
        server.address
    ));

    let machine = Machine::read(host.root());
    let recent = Recent::default();
    let (updates, latest) = start_sampling(
        host.clone(),
        &source.overrides,
        silence,
        interval,
        recent.clone(),
        log.clone(),
    )
    .map_err(no_thread)?;
    let (reports, pods) = watch::channel(None);
    if let Some(client) = source.client.clone() {
        let (host, latest, watch) =
            (host.clone(), latest.clone(), PodWatch::new(recent, log.clone()));
        let ask = move || watch.run(&host, &client, &latest, &reports);
        thread::Builder::new().name("pods".into()).spawn(ask).map_err(no_thread)?;
    }
    let follower = Follower::new(host, source.clone(), pods.clone());
    let refused = start_following(follower, source.overrides, updates).map_err(no_thread)?;
    let routes_log = log.clone();
    let route = move |path: &str| {
        let latest = Arc::clone(&latest.borrow());
        let pods = pods.borrow().clone();
        routes::answer(path, &latest, pods.as_deref(), &machine, &routes_log, Instant::now())
    };
    let outcome = server.run(route, async { refused.await.ok() });
    log.info("stopped");
    log.flush();
    outcome
}

fn start_sampling(
    host: Host,
    overrides: &Overrides,
    silence: Vec<String>,
    interval: Duration,
    recent: Recent,
    log: Log,
) -> io::Result<(mpsc::Sender<Update>, watch::Receiver<Arc<Published>>)> {
    let node = Arc::new(Node::unread(overrides, "the search for the kubelet has not finished"));
    let (publisher, latest) = watch::channel(Arc::new(Published {
        snapshot: Snapshot::unknown(
            Arc::clone(&node),
            Arc::default(),
            "there is no sample yet",
            SystemTime::now(),
        ),
        at: Instant::now(),
        interval,
        samples: 0,
        failures: BTreeMap::new(),
        has_settings: false,
    }));
    let (sender, updates) = mpsc::channel();
    let sample = move || {
        sampling::run(&host, Monitor::new(node, silence, log), &updates, &recent, &publisher)
    };
    thread::Builder::new().name("sampling".into()).spawn(sample)?;
    Ok((sender, latest))
}

/// The receiver gets a failure if the first search shows our own command line to be at fault.
fn start_following(
    mut follower: Follower,
    overrides: Overrides,
    updates: mpsc::Sender<Update>,
) -> io::Result<oneshot::Receiver<Failure>> {
    let (refuse, refused) = oneshot::channel();
    let mut refuse = Some(refuse);
    thread::Builder::new().name("discovery".into()).spawn(move || {
        loop {
            if let Some(update) = follower.poll() {
                if let Some(refuse) = refuse.take()
                    && let Err(failure) = overrides.check(update.node.policy())
                {
                    return drop(refuse.send(failure));
                }
                if updates.send(update).is_err() {
                    return;
                }
            }
            thread::sleep(POLL_PERIOD);
        }
    })?;
    Ok(refused)
}
