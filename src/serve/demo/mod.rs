//! The demo: a few model nodes in real time, each a target of its own for Prometheus.

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_net::server::{self, Server};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::event::Event;
use evictcast_simulator::scenario::{Scenario, ScenarioText};
use hyper::StatusCode;
use serde_json::{Value, json};

use super::scenario::{answer, spawn};

macro_rules! nodes {
    ($($name:literal,)+) => { &[$(($name, include_str!(concat!($name, ".yaml"))),)+] };
}

const NODES: &[(&str, &str)] = nodes![
    "api-1", "batch-1", "build-1", "cache-1", "jvm-1", "legacy-1", "logs-1", "web-1",
];

/// The nodes have already run for this long, so the first scrape has forecasts and a history.
pub(crate) const HEAD_START: i64 = 2 * 3600;

/// Each comes with its node's name.
pub(crate) fn scenarios(overrides: &Overrides) -> Result<Vec<(String, Scenario)>, Failure> {
    let mut scenarios = Vec::new();
    for &(name, text) in NODES {
        let source = ScenarioText {
            label: name.to_owned(),
            bytes: text.into(),
        };
        scenarios.push((name.to_owned(), Scenario::load(&source, overrides)?));
    }
    Ok(scenarios)
}

pub(crate) fn run(address: &str) -> Result<(), Failure> {
    let server = Server::bind(address)?;
    let url = format!("http://{}", server.address);
    say(format!(
        "A fleet of {} simulated nodes is listening on {url}/",
        NODES.len()
    ));
    let mut nodes = Vec::new();
    let mut stories = String::new();
    for (name, scenario) in scenarios(&Overrides::default())? {
        let story = format!("  {name:9} {}", scenario.story);
        stories += &format!("{story}\n");
        say(story);
        let node = name.clone();
        let report =
            move |event: &Event| say(format!("{node} {} {}", event.kind, event.headline()));
        nodes.push((name, spawn(scenario, HEAD_START, 1.0, report)?));
    }
    let usage = format!(
        "To rehearse a page: evictcast status --agent-url {url}/nodes/api-1\n\
         To see a plan of `relieve`: run `evictcast top --demo`, and press r. Commands that start \
         with kubectl go to your real cluster.\nEach node's metrics \
         are at {url}/nodes/NAME/metrics. For Prometheus:\n  scrape_configs: [{{job_name: \
         evictcast, http_sd_configs: [{{url: '{url}/targets'}}]}}]"
    );
    for line in usage.lines() {
        say(line);
    }
    let index = format!("evictcast's demo has these simulated nodes:\n{stories}{usage}\n");

    let path_of = |name: &str| format!("/nodes/{name}/metrics");
    let target = |(name, _): &(String, _)| {
        let is_for_jobs = name.starts_with("batch") || name.starts_with("build");
        let labels = json!({
            "__metrics_path__": path_of(name),
            "instance": name,
            "node": name,
            "pool": if is_for_jobs { "jobs" } else { "general" },
        });
        json!({"targets": [server.address.to_string()], "labels": labels})
    };
    let targets = nodes.iter().map(target).collect::<Value>().to_string();
    let route = move |server::Request { path, .. }: server::Request| {
        let starting = || server::text(StatusCode::SERVICE_UNAVAILABLE, "the fleet is starting\n");
        for (name, latest) in &nodes {
            if let Some(rest) = path
                .strip_prefix(&format!("/nodes/{name}"))
                .filter(|rest| rest.starts_with('/'))
            {
                return answer(latest, rest);
            }
        }
        match path {
            "/targets" => server::respond(StatusCode::OK, "application/json", targets.clone()),
            "/readyz" if nodes.iter().any(|(_, latest)| latest.borrow().is_none()) => starting(),
            "/healthz" | "/readyz" => server::text(StatusCode::OK, "ok\n"),
            "/" => server::text(StatusCode::OK, index.clone()),
            _ => server::text(StatusCode::NOT_FOUND, index.clone()),
        }
    };
    server.run(route, std::future::pending())
}
