//! The agent: a thread for each job that can block, so that none holds up another.

pub mod cli;
mod death_detector;
mod death_log;
mod death_tally;
mod disk_budget;
mod frame_buffer;
mod latest;
mod leading_pods;
mod log;
mod memory_lock;
mod notice;
mod observer;
mod oom_watch;
mod past;
mod pod_watch;
mod publish;
mod recent;
mod recorder;
#[cfg(test)]
mod recording_tests;
mod routes;
mod sampling;
mod series_limiter;
mod settings_watch;
#[cfg(test)]
mod soak;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use death_detector::DeathDetector;
use death_log::DeathLog;
use evictcast_formats::base::failure::Failure;
use evictcast_net::server::{Auth, Server};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::host::Host;
use evictcast_node::host::machine::Machine;
use evictcast_node::model::node::Node;
use latest::Latest;
use log::Log;
use observer::Observer;
use oom_watch::OomKills;
use pod_watch::PodWatch;
use publish::Publisher;
use recent::RecentSamples;
pub use recorder::Options as RecordOptions;
use recorder::Recorder;
use routes::Routes;
use sampling::SampleSinks;
use settings_watch::{POLL_PERIOD, SettingsWatch, Update};
use tokio::sync::{oneshot, watch};

use crate::cli::node_options::NodeOptions;

pub struct Options {
    pub address: String,
    pub web_config: Option<PathBuf>,
    pub interval: Duration,
    pub silence: Vec<FindingId>,
    pub record: Option<RecordOptions>,
    pub publish: Option<publish::Options>,
}

pub fn run(host: Host, source: NodeOptions, options: Options) -> Result<(), Failure> {
    let locked = memory_lock::lock();
    let mut server = Server::bind(&options.address)?;
    let log = Log::start(io::stderr()).map_err(Failure::no_thread)?;
    if let Some(file) = options.web_config {
        let log = log.clone();
        server.auth = Auth::of_file(file, move |news| {
            news.map_or_else(|fault| log.warn(fault), |news| log.info(news));
        })?;
    }
    let machine = Machine::read(host.root());
    let node = Node::undiscovered(
        &source.overrides,
        "the search for the kubelet has not finished",
    );
    let name = machine.name.clone().unwrap_or_default();
    let start = |options| Recorder::start(options, name, &node, log.clone());
    let recorder = options.record.clone().map(start).transpose()?;
    let deaths = DeathLog::default();
    let kills = OomKills::default();
    let recall = |(record, recorder): (RecordOptions, &Recorder)| {
        past::start(record.directory, recorder.started(), deaths.clone())
    };
    let past = options
        .record
        .zip(recorder.as_ref())
        .map(recall)
        .transpose()
        .map_err(Failure::no_thread)?;
    let scheme = if server.auth.tls().is_some() {
        "https"
    } else {
        "http"
    };
    let version = env!("CARGO_PKG_VERSION");
    let address = server.address;
    log.info(format!(
        "evictcast {version} is listening on {scheme}://{address}/metrics"
    ));

    if let Err(why) = locked {
        log.info(why);
    }

    let sinks = SampleSinks {
        recent: RecentSamples::default(),
        recorder: recorder.clone(),
    };
    let mut observer = Observer::new(node.into(), options.silence, log.clone());
    let (evictions, real_evictions) = mpsc::channel();
    observer.past = past;
    observer.evictions = Some(real_evictions);
    observer.host = Some(host.clone());
    let (updates, latest) = start_sampling(host.clone(), observer, options.interval, sinks.clone())
        .map_err(Failure::no_thread)?;
    let own_kills = kills.clone();
    let own_host = host.clone();
    let own_latest = latest.clone();
    let own_log = log.clone();
    thread::Builder::new()
        .name("oom".into())
        .spawn(move || own_kills.watch(&own_host, &own_latest, &own_log))
        .map_err(Failure::no_thread)?;
    let (reports, pods) = watch::channel(None);
    if let Some(client) = source.client.clone() {
        let death_detector =
            DeathDetector::new(deaths.clone(), sinks.recent.clone(), evictions, log.clone());
        let watch = PodWatch::new(sinks.recent, sinks.recorder, death_detector, log.clone());
        let host = host.clone();
        let latest = latest.clone();
        let kills = kills.clone();
        let ask = move || watch.run(&host, &client, &kills, &latest, &reports);
        thread::Builder::new()
            .name("pods".into())
            .spawn(ask)
            .map_err(Failure::no_thread)?;
    }
    let publisher = options
        .publish
        .map(|options| Publisher::start(options, latest.clone(), pods.clone(), log.clone()))
        .transpose()?;
    let settings_watch = SettingsWatch::new(host, source.clone(), pods.clone());
    let refused = start_settings_watch(settings_watch, source.overrides, updates)
        .map_err(Failure::no_thread)?;
    let routes = Routes {
        latest,
        pods,
        recorder: recorder.clone(),
        publishing: publisher
            .as_ref()
            .map(|publisher| Arc::clone(&publisher.health)),
        kills,
        deaths,
        machine,
        log: log.clone(),
    };
    let outcome = server.run(
        move |path: &str| routes.answer(path, Instant::now()),
        async { refused.await.ok() },
    );
    recorder.inspect(Recorder::flush);
    if let Some(publisher) = publisher {
        publisher.stop();
    }
    log.info("stopped");
    log.flush();
    outcome
}

fn start_sampling(
    host: Host,
    mut observer: Observer,
    interval: Duration,
    sinks: SampleSinks,
) -> io::Result<(mpsc::Sender<Update>, watch::Receiver<Arc<Latest>>)> {
    let (publisher, latest) = watch::channel(Arc::new(Latest {
        snapshot: observer.monitor.snapshot().clone(),
        at: Instant::now(),
        interval,
        samples: 0,
        failures: BTreeMap::new(),
        has_settings: false,
    }));
    let (sender, updates) = mpsc::channel();
    let sample = move || sampling::run(&host, observer, &updates, sinks, &publisher);
    thread::Builder::new()
        .name("sampling".into())
        .spawn(sample)?;
    Ok((sender, latest))
}

/// The receiver gets a failure if the first search shows that our own flags are invalid.
fn start_settings_watch(
    mut settings_watch: SettingsWatch,
    overrides: Overrides,
    updates: mpsc::Sender<Update>,
) -> io::Result<oneshot::Receiver<Failure>> {
    let (refuse, refused) = oneshot::channel();
    let mut refuse = Some(refuse);
    thread::Builder::new()
        .name("discovery".into())
        .spawn(move || {
            loop {
                if let Some(update) = settings_watch.poll() {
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
