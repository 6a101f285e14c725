//! The agent: a thread for each job that can block, so that none holds up another.

pub mod cli;
mod death_detector;
mod death_log;
mod death_tally;
mod disk_budget;
mod frame_buffer;
mod latest;

mod memory_lock;
mod notice;
mod observer;
mod oom_watch;
mod past;
mod pods;
mod publish;
mod recent;
mod recorder;
#[cfg(test)]
mod recording_tests;
mod routes;
mod sampling;

mod settings_watch;
#[cfg(test)]
mod soak;
#[cfg(test)]
mod tests;
mod tick;
mod usage_job;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use death_detector::DeathDetector;
use death_log::DeathLog;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_net::cluster::login::Login;
use evictcast_net::server::{Auth, Server};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::host::Host;
use evictcast_node::host::machine::Machine;
use evictcast_node::model::node::Node;
use latest::Latest;
use observer::Observer;
use oom_watch::OomKills;
use pods::informer::Informer;
use pods::observer::PodObserver;
use pods::rounds::{Rounds, Sources};
use publish::Publisher;
pub use recorder::Options as RecordOptions;
use recorder::Recorder;
use routes::Routes;
use sampling::SampleSinks;
use settings_watch::{SettingsWatch, Update};
use tick::Tick;
use tokio::sync::{oneshot, watch};
use usage_job::UsageJob;

use crate::cli::node_options::NodeOptions;

pub struct Options {
    pub address: String,
    pub private_port: Option<u16>,
    pub web_config: Option<PathBuf>,
    pub interval: Duration,
    pub silence: Vec<FindingId>,
    pub record: Option<RecordOptions>,
    pub publish: Option<ClusterNode>,
    pub watch_pods: Option<ClusterNode>,
}

/// This node's name in its cluster, and how to log in there.
#[derive(Clone)]
pub struct ClusterNode {
    pub name: String,
    pub login: Login,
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

    if let Some(port) = options.private_port {
        let port = server.bind_private(port)?;
        log.info(format!(
            "Port-forwards are served on http://127.0.0.1:{port}"
        ));
    }
    if let Err(why) = locked {
        log.info(why);
    }

    let tick = Tick::default();
    let sinks = SampleSinks {
        tick: tick.clone(),
        recorder: recorder.clone(),
        ..SampleSinks::default()
    };
    let trail = sinks.trail.subscribe();
    let mut observer = Observer::new(node.into(), options.silence, log.clone());
    let (evictions, real_evictions) = mpsc::channel();
    observer.past = past;
    observer.evictions = Some(real_evictions);
    observer.host = Some(host.clone());
    let (updates, latest) =
        start_sampling(host.clone(), observer, options.interval, sinks.clone())?;
    start_oom_watch(
        kills.clone(),
        host.clone(),
        latest.clone(),
        tick.clone(),
        log.clone(),
    )?;
    let (reports, pods) = watch::channel(None);
    if let Some(kubelet) = source.client.clone() {
        let login = options
            .watch_pods
            .as_ref()
            .map(|target| target.login.clone());
        let budgets = pods::budgets::Budgets::new(login, log.clone());
        let start_informer = |target| Informer::start(target, log.clone());
        let sources = Sources {
            host: host.clone(),
            kubelet,
            informer: options.watch_pods.map(start_informer).transpose()?,
            kills: kills.clone(),
            latest: latest.clone(),
            tick: tick.clone(),
        };
        let death_detector =
            DeathDetector::new(deaths.clone(), sinks.recent.clone(), evictions, log.clone());
        let observer = PodObserver::new(
            sinks.recent,
            sinks.recorder,
            death_detector,
            budgets,
            log.clone(),
        );
        spawn("pods", move || Rounds::new(sources, observer).run(&reports))?;
    }
    let publisher = options
        .publish
        .map(|target| {
            Publisher::start(
                target,
                latest.clone(),
                pods.clone(),
                tick.clone(),
                log.clone(),
            )
        })
        .transpose()?;
    let usage = UsageJob::new(host.clone());
    let settings_watch = SettingsWatch::new(host, source.clone(), pods.clone());
    let refused = start_settings_watch(settings_watch, source.overrides, updates, tick)?;
    let routes = Routes {
        latest,
        trail,
        pods,
        recorder: recorder.clone(),
        publishing: publisher
            .as_ref()
            .map(|publisher| Arc::clone(&publisher.health)),
        kills,
        deaths,
        usage,
        started: Instant::now(),
        last_scrape: Default::default(),
        machine,
        log: log.clone(),
    };
    let outcome = server.run(
        move |request| routes.answer(request, Instant::now()),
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

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
    thread.map(drop).map_err(Failure::no_thread)
}

fn start_oom_watch(
    kills: OomKills,
    host: Host,
    latest: watch::Receiver<Arc<Latest>>,
    tick: Tick,
    log: Log,
) -> Result<(), Failure> {
    spawn("oom", move || kills.watch(&host, &latest, &tick, &log))
}

fn start_sampling(
    host: Host,
    mut observer: Observer,
    interval: Duration,
    sinks: SampleSinks,
) -> Result<(mpsc::Sender<Update>, watch::Receiver<Arc<Latest>>), Failure> {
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
    spawn("sampling", sample)?;
    Ok((sender, latest))
}

/// The receiver gets a failure if the first search shows that our own flags are invalid.
fn start_settings_watch(
    mut settings_watch: SettingsWatch,
    overrides: Overrides,
    updates: mpsc::Sender<Update>,
    tick: Tick,
) -> Result<oneshot::Receiver<Failure>, Failure> {
    let (refuse, refused) = oneshot::channel();
    let mut refuse = Some(refuse);
    let origin = Instant::now();
    spawn("discovery", move || {
        loop {
            if let Some(update) = settings_watch.poll(origin.elapsed()) {
                if let Some(refuse) = refuse.take()
                    && let Err(failure) = overrides.check(update.node.policy())
                {
                    return drop(refuse.send(failure));
                }
                if updates.send(update).is_err() {
                    return;
                }
            }
            settings_watch.sleep(origin.elapsed(), &tick);
        }
    })?;
    Ok(refused)
}
