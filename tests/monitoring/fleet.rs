//! Plays simulated nodes to a real Prometheus and Alertmanager, one moment for each scrape.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::event::EventKind;
use evictcast_simulator::export::SimulatedAgent;
use evictcast_simulator::library;
use evictcast_simulator::scenario::Scenario;
use evictcast_testkit::kubelet::kubelet;
use evictcast_testkit::run::{Served, eventually, program};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::alertmanager::Alertmanager;
use crate::shipped::{Monitoring, hurried, items};

/// The time between scrapes, and between runs of the rules.
const TICK: &str = "200ms";
/// How many ticks Alertmanager gets at the end, to send anything that it should not.
const LAST_TICKS: usize = 15;

/// One scrape of every node for each moment.
pub(crate) struct Fleet(Vec<String>);

impl Fleet {
    /// Each scenario is a node, and all last equally long. A moment is taken every `step` seconds.
    /// It is taken from the instant of a warning if there was one, so that none can go unseen.
    pub(crate) fn simulate(scenarios: &[String], step: i64) -> Self {
        let mut moments: Vec<String> = Vec::new();
        for (index, text) in scenarios.iter().enumerate() {
            let scrapes = scrapes(text, step);
            moments.resize(scrapes.len(), String::new());
            for (moment, scrape) in moments.iter_mut().zip(scrapes) {
                *moment += &labelled(&scrape, &format!("node-{index}"));
            }
        }
        Self(moments)
    }

    /// Gives the notifications that were sent, or `None` if a program is missing.
    pub(crate) fn play(self, rules: Vec<Value>) -> Option<Vec<Value>> {
        let binary = program("prometheus")?;
        let alertmanager = Alertmanager::start()?;
        let moments = self.0;
        let last = moments.len() - 1;
        // The play stays at its first moment until this is set to one.
        let next = Arc::new(AtomicUsize::new(0));
        let position = Arc::clone(&next);
        let url = kubelet(None, move |_| {
            let advance = |index| (index > 0).then_some(index + 1);
            let index = position
                .fetch_update(Relaxed, Relaxed, advance)
                .unwrap_or(0);
            (200, moments[index.min(last)].clone())
        });
        let targets = |address: &str| json!([{"targets": [address]}]);
        let alertmanagers = json!([{"static_configs": targets(&alertmanager.served.address)}]);
        let config = json!({
            "global": {"external_labels": {"cluster": "eu"}},
            "rule_files": ["rules.json"],
            "alerting": {"alertmanagers": alertmanagers},
            "scrape_configs": [{
                "job_name": "evictcast",
                "scrape_interval": TICK,
                "static_configs": targets(url.rsplit('/').next().unwrap()),
            }],
        });
        let home = Tree::new()
            .file("/prometheus.yml", config.to_string())
            .file("/rules.json", hurried(rules, TICK));
        let prometheus = Served::prometheus(&binary, &home, &[]).ready("/-/ready");
        eventually("Prometheus to find the nodes and Alertmanager", || {
            items(&prometheus.api("alertmanagers", &[])["activeAlertmanagers"]).first()?;
            prometheus.query("evictcast_eviction_imminent").pop()
        });
        next.store(1, Relaxed);
        for index in 1..last + LAST_TICKS {
            eventually("the next scrape", || {
                (next.load(Relaxed) > index).then_some(())
            });
        }
        let mut sent = alertmanager.notifications();
        // With no `for`, these fire until the first scrape, and whenever one is slow.
        sent.retain(|message| {
            let labels = &message["commonLabels"];
            let name = labels["alertname"].as_str().unwrap_or_default();
            !name.starts_with("Evictcast")
                || items(&message["alerts"])
                    .iter()
                    .any(|alert| alert["labels"]["node"].is_string())
        });
        Some(sent)
    }
}

fn scrapes(text: &str, step: i64) -> Vec<String> {
    let home = Tree::new().file("/node.yaml", text);
    let source = library::open(&home.at("/node.yaml")).unwrap();
    let scenario = Scenario::load(&source, &Overrides::default()).unwrap();
    let mut agent = SimulatedAgent::new(&scenario);
    let mut scrapes = Vec::new();
    let mut at_warning = None;
    let mut due = 0;
    while let Some(at) = agent.next_step() {
        let events = agent.step(|at: Duration| SystemTime::UNIX_EPOCH + at);
        let is_warning = |kind| matches!(kind, EventKind::Warning | EventKind::LimitWarning);
        if events.iter().any(|event| is_warning(event.kind)) {
            at_warning = Some(agent.scrape());
        }
        if at >= due {
            let scrape = at_warning.take().unwrap_or_else(|| agent.scrape());
            scrapes.push(scrape.encode().unwrap());
            due += step;
        }
    }
    scrapes
}

/// The samples that have labels, with the node's added.
fn labelled(scrape: &str, node: &str) -> String {
    let samples = scrape
        .lines()
        .filter(|line| !line.starts_with('#') && line.contains('{'));
    let label = format!("{{node=\"{node}\",");
    samples
        .map(|line| line.replacen('{', &label, 1) + "\n")
        .collect()
}
