//! The agent: a thread for each job that can block, so that none holds up another.

mod follow;
mod log;
mod monitor;
mod pod_watch;
mod published;
mod ration;
mod recent;
mod recorder;
#[cfg(test)]
mod recording_tests;
mod resident;
mod room;
mod routes;
mod sampling;
#[cfg(test)]
mod soak;
mod tape;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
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
use crate::http::{Gate, Server};
use crate::report::snapshot::Snapshot;
use follow::{Follower, POLL_PERIOD, Update};
use log::Log;
use monitor::Monitor;
use pod_watch::PodWatch;
use published::Published;
use recent::Recent;
pub use recorder::Options as RecordOptions;
use recorder::Recorder;
use routes::Pages;
use sampling::Keepers;

pub struct Options {
    pub address: String,
    pub web_config: Option<PathBuf>,
    pub interval: Duration,
    pub silence: Vec<String>,
    pub record: Option<RecordOptions>,
}

pub fn run(host: Host, source: Source, options: Options) -> Result<(), Failure> {
    let locked = resident::lock();
    let mut server = Server::bind(&options.address)?;
    let log = Log::start(io::stderr()).map_err(Failure::no_thread)?;
    if let Some(file) = options.web_config {
        let log = log.clone();
        server.gate = Gate::of_file(file, move |news| {
            news.map_or_else(|fault| log.warn(fault), |news| log.info(news))
        })?;
    }
    let machine = Machine::read(host.root());
    let node = Node::unread(&source.overrides, "the search for the kubelet has not finished");
    let name = machine.name.clone().unwrap_or_default();
    let recorder = options
        .record
        .map(|options| Recorder::start(options, name, &node, log.clone()))
        .transpose()?;
    log.info(format!(
        "evictcast {} is listening on {}://{}/metrics",
        env!("CARGO_PKG_VERSION"),
        if server.gate.tls().is_some() { "https" } else { "http" },
        server.address
    ));

    if let Err(why) = locked {
        log.info(why);
    }

    let keepers = Keepers { recent: Recent::default(), recorder: recorder.clone() };
    let monitor = Monitor::new(node.into(), options.silence, log.clone());
    let (updates, latest) =
        start_sampling(host.clone(), monitor, options.interval, keepers.clone())
            .map_err(Failure::no_thread)?;
    let (reports, pods) = watch::channel(None);
    if let Some(client) = source.client.clone() {
        let (host, latest, watch) =
            (host.clone(), latest.clone(), PodWatch::new(keepers, log.clone()));
        let ask = move || watch.run(&host, &client, &latest, &reports);
        thread::Builder::new().name("pods".into()).spawn(ask).map_err(Failure::no_thread)?;
    }
    let follower = Follower::new(host, source.clone(), pods.clone());
    let refused =
        start_following(follower, source.overrides, updates).map_err(Failure::no_thread)?;
    let pages = Pages { latest, pods, recorder: recorder.clone(), machine, log: log.clone() };
    let outcome = server
        .run(move |path: &str| pages.answer(path, Instant::now()), async { refused.await.ok() });
    recorder.inspect(Recorder::flush);
    log.info("stopped");
    log.flush();
    outcome
}

fn start_sampling(
    host: Host,
    monitor: Monitor,
    interval: Duration,
    keepers: Keepers,
) -> io::Result<(mpsc::Sender<Update>, watch::Receiver<Arc<Published>>)> {
    let (publisher, latest) = watch::channel(Arc::new(Published {
        snapshot: Snapshot::unknown(
            Arc::clone(&monitor.node),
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
    let sample = move || sampling::run(&host, monitor, &updates, keepers, &publisher);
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
