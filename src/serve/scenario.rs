//! Serves runs under the agent's metric names while they play.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::text::clock;
use evictcast_net::agent::STATUS;
use evictcast_net::server::{self, Server};
use evictcast_node::host::machine::Machine;
use evictcast_node::model::event::Event;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;
use evictcast_report::status_json;
use evictcast_simulator::export::SimulatedAgent;
use evictcast_simulator::scenario::Scenario;
use hyper::StatusCode;
use tokio::sync::watch;

/// A run that is behind its clock publishes this often, and not at each of its steps.
const PUBLISH_PERIOD: Duration = Duration::from_millis(100);

/// `speed` is simulated seconds for each real one. The last state is served until a signal comes.
pub(crate) fn run(scenario: Scenario, address: &str, speed: f64) -> Result<(), Failure> {
    let server = Server::bind(address)?;
    let name = &scenario.name;
    let address = server.address;
    say(format!(
        "{name} at {speed} times real speed is listening on http://{address}/metrics"
    ));
    let latest = spawn(scenario, 0, speed, |event| {
        say(format!(
            "{} {} {}",
            clock(event.at),
            event.kind,
            event.headline()
        ));
    })?;
    let route = move |request: server::Request| answer(&latest, request.path);
    server.run(route, std::future::pending())
}

/// What an agent on the node would serve now.
pub(super) struct Served {
    scrape: Scrape,
    snapshot: Snapshot,
    machine: Machine,
}

pub(super) fn answer(latest: &watch::Receiver<Option<Served>>, path: &str) -> server::Response {
    match (path, &*latest.borrow()) {
        (_, None) => server::text(
            StatusCode::SERVICE_UNAVAILABLE,
            "the scenario has not started\n",
        ),
        ("/metrics", Some(served)) => server::metrics(served.scrape.clone().encode()),
        (STATUS, Some(served)) => server::respond(
            StatusCode::OK,
            "application/json",
            format!(
                "{:#}\n",
                status_json::render(&served.snapshot, &served.machine)
            ),
        ),
        ("/healthz" | "/readyz", _) => server::text(StatusCode::OK, "ok\n"),
        _ => server::text(
            StatusCode::NOT_FOUND,
            "a simulation serves /metrics, /healthz, /readyz and /api/v1/status\n",
        ),
    }
}

/// Plays on a thread of its own. The first `skip` seconds pass at once, and unreported.
pub(super) fn spawn(
    scenario: Scenario,
    skip: i64,
    speed: f64,
    report: impl Fn(&Event) + Send + 'static,
) -> Result<watch::Receiver<Option<Served>>, Failure> {
    let (publisher, latest) = watch::channel(None);
    let play = move || {
        let real = |seconds: f64| Duration::from_secs_f64(seconds / speed);
        let started = Instant::now();
        let origin = SystemTime::now() - real(skip as f64);
        let wall = |at: Duration| origin + real(at.as_secs_f64());
        let mut exporter = SimulatedAgent::new(&scenario);
        while exporter.next_step().is_some_and(|at| at <= skip) {
            for event in exporter.step(wall).iter().filter(|event| event.at == skip) {
                report(event);
            }
        }
        let due = |at: i64| started + real((at - skip) as f64);
        loop {
            let machine = Machine {
                name: Some(scenario.name.clone()),
                ..Machine::default()
            };
            publisher.send_replace(Some(Served {
                scrape: exporter.scrape(),
                snapshot: exporter.snapshot().clone(),
                machine,
            }));
            let Some(next) = exporter.next_step() else {
                break;
            };
            thread::sleep(due(next).saturating_duration_since(Instant::now()));
            let woken = Instant::now();
            while exporter
                .next_step()
                .is_some_and(|at| due(at) <= Instant::now())
                && woken.elapsed() < PUBLISH_PERIOD
            {
                for event in &exporter.step(wall) {
                    report(event);
                }
            }
        }
        say("The scenario has ended, and its last state is still served.");
    };
    thread::Builder::new()
        .spawn(play)
        .map_err(Failure::no_thread)?;
    Ok(latest)
}
