//! Serves a run under the agent's metric names while it plays.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::sync::watch;

use super::scenario::Scenario;
use crate::failure::Failure;
use crate::http::{self, Server};
use crate::report::metrics::{Scrape, signals};
use crate::report::minima::Minima;
use crate::text::{clean, clock};

/// `speed` is simulated seconds for each real one. The last state is served until a signal comes.
pub fn run(scenario: Scenario, address: &str, speed: f64) -> Result<(), Failure> {
    let server = Server::bind(address)?;
    let say = |line: String| drop(writeln!(std::io::stderr(), "{}", clean(line)));
    say(format!(
        "{} at {speed} times real speed is listening on http://{}/metrics",
        scenario.name, server.address
    ));

    let (publisher, latest) = watch::channel(None);
    let play = move || {
        let (started, mut minima) = (Instant::now(), Minima::default());
        super::play(&scenario, |step| {
            thread::sleep(
                Duration::from_secs_f64(step.at as f64 / speed).saturating_sub(started.elapsed()),
            );
            let mut scrape = Scrape::default();
            signals::add(
                &mut scrape,
                step.sample,
                step.assessment,
                &minima.observe(step.assessment.at, step.sample),
            );
            scrape.add(
                "simulated_seconds",
                "How far the scenario has played.",
                &[],
                step.at as f64,
            );
            publisher.send_replace(Some(scrape));
            step.events.iter().for_each(|event| {
                say(format!("{} {} {}", clock(event.at), event.kind, event.headline()))
            });
        });
        say("The scenario has ended, and its last state is still served.".to_owned());
    };
    thread::Builder::new()
        .spawn(play)
        .map_err(|error| Failure::Environment(format!("cannot start a thread: {error}")))?;

    let route = move |path: &str| match (path, latest.borrow().clone()) {
        (_, None) => http::text(StatusCode::SERVICE_UNAVAILABLE, "the scenario has not started\n"),
        ("/metrics", Some(scrape)) => http::metrics(scrape),
        ("/healthz" | "/readyz", _) => http::text(StatusCode::OK, "ok\n"),
        _ => http::text(
            StatusCode::NOT_FOUND,
            "a simulation serves /metrics, /healthz and /readyz\n",
        ),
    };
    server.run(route, std::future::pending())
}
