//! How often a person is paged: a simulated incident, through Prometheus and Alertmanager.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use evictcast_testkit::kubelet::kubelet;
use evictcast_testkit::run::{Outcome, Served, binary, eventually, evictcast, program};
use evictcast_testkit::server::{StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::shipped::{Monitoring, items, parsed, word};

/// Four moments of the scenario `memory-leak`.
#[derive(Clone, Copy)]
enum Stage {
    Quiet,
    Falling,
    InGrace,
    Evicted,
}

/// For each stage, the samples that concern memory.
static SAMPLES: LazyLock<[Vec<String>; 4]> = LazyLock::new(|| {
    let scenario = evictcast(&["simulate", "--print", "memory-leak"]).stdout;
    [10, 1140, 1290, 1500].map(|seconds| {
        let cut = scenario.replace("duration: 1h", &format!("duration: {seconds}s"));
        let home = Tree::new().file("/leak.yaml", cut);
        let mut command = Command::new(binary());
        command
            .args(["simulate", "--serve", "--speed=1000000"])
            .arg(home.at("/leak.yaml"));
        let scrape = Served::start(&mut command, "listening on")
            .wait_for(&format!("simulated_seconds {seconds}"));
        let is_memory = |line: &&str| line.contains("\"memory.") || line.contains("MemoryPressure");
        scrape
            .lines()
            .filter(is_memory)
            .map(str::to_owned)
            .collect()
    })
});

type Notifications = Arc<Mutex<Vec<Value>>>;

/// Keeps what is posted to it.
fn webhook() -> (String, Notifications) {
    let received = Notifications::default();
    let log = Arc::clone(&received);
    let server = StandIn::start(move |request| {
        log.lock().unwrap().push(request.json());
        reply(200, "")
    });
    (server.url, received)
}

/// The shipped configuration, with a webhook for each receiver and its waits cut to seconds.
fn alertmanager(adjust: fn(&mut Value)) -> Option<(Served, Notifications, Tree)> {
    let binary = program("alertmanager")?;
    let mut config = parsed("deploy/alertmanager/alertmanager.yaml");
    let (url, received) = webhook();
    for receiver in config["receivers"].as_array_mut().unwrap() {
        receiver["webhook_configs"] = json!([{"url": url}]);
    }
    for route in config["route"]["routes"].as_array_mut().unwrap() {
        route["group_wait"] = json!("4s");
        route["group_interval"] = json!("1s");
    }
    adjust(&mut config);
    let home = Tree::new().file("/config.json", config.to_string());
    let flags = [
        "--config.file=config.json",
        "--storage.path=data",
        "--cluster.listen-address=",
    ];
    let served = Served::start(
        Command::new(binary).current_dir(home.path()).args(flags),
        "Listening on",
    );
    Some((served.ready("/-/ready"), received, home))
}

/// What the tests ask of a running Alertmanager.
pub(crate) trait Alertmanager: Sized {
    fn alerts(&self, filter: &str) -> Vec<Value>;
}

impl Alertmanager for Served {
    fn alerts(&self, filter: &str) -> Vec<Value> {
        serde_json::from_str(&self.get(&format!("/api/v2/alerts?{filter}")).1).unwrap()
    }
}

fn names<'a>(alerts: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    alerts
        .into_iter()
        .map(|alert| word(&alert["labels"]["alertname"]).to_owned())
        .collect()
}

struct Cluster {
    stages: Arc<Mutex<Vec<Stage>>>,
    alertmanager: Served,
    received: Notifications,
    _rest: ((Served, Tree), Tree),
}

impl Cluster {
    fn start(nodes: usize, adjust: fn(&mut Value)) -> Option<Self> {
        let binary = program("prometheus")?;
        let (alertmanager, received, home) = alertmanager(adjust)?;
        let stages = Arc::new(Mutex::new(vec![Stage::Quiet; nodes]));
        let current = Arc::clone(&stages);
        let samples = &*SAMPLES;
        let url = kubelet(None, move |_| {
            // Stamped ahead, so that a scrape cannot land between two rules of one evaluation.
            let at = jiff::Timestamp::now().as_millisecond() + 2000;
            let stages = current.lock().unwrap();
            let lines = stages.iter().enumerate().flat_map(|(index, &stage)| {
                let node = format!("{{node=\"node-{index}\",");
                samples[stage as usize]
                    .iter()
                    .map(move |line| format!("{} {at}\n", line.replacen('{', &node, 1)))
            });
            (200, lines.collect())
        });
        let targets = |address: &str| json!([{"targets": [address]}]);
        let config = json!({
            "global": {"external_labels": {"cluster": "eu"}},
            "alerting": {"alertmanagers": [{"static_configs": targets(&alertmanager.address)}]},
            "scrape_configs": [{
                "job_name": "evictcast",
                "scrape_interval": "1s",
                "static_configs": targets(url.rsplit('/').next().unwrap()),
            }],
        });
        let prometheus = Served::hurried_prometheus(&binary, Tree::new(), config);
        eventually("Prometheus to find the nodes and Alertmanager", || {
            let found = prometheus.0.api("alertmanagers", &[]);
            items(&found["activeAlertmanagers"]).first()?;
            prometheus.0.query("evictcast_eviction_imminent").pop()
        });
        Some(Self {
            stages,
            alertmanager,
            received,
            _rest: (prometheus, home),
        })
    }

    /// Moves the first nodes to a stage, and waits until each has this alert, inhibited or not.
    fn reach(&self, nodes: usize, stage: Stage, alert: &str) {
        self.stages.lock().unwrap()[..nodes].fill(stage);
        let filter = format!("filter=alertname%3D{alert}");
        eventually(alert, || {
            (self.alertmanager.alerts(&filter).len() == nodes).then_some(())
        });
    }

    /// Leaves Alertmanager the time to send anything that it should not.
    fn linger(&self) {
        std::thread::sleep(Duration::from_secs(3));
    }

    fn sent(&self, receiver: &str, status: &str) -> Vec<Value> {
        let is_wanted =
            |message: &&Value| message["receiver"] == receiver && message["status"] == status;
        self.received
            .lock()
            .unwrap()
            .iter()
            .filter(is_wanted)
            .cloned()
            .collect()
    }

    fn first_page(&self) -> Value {
        eventually("a page", || self.sent("pager", "firing").into_iter().next())
    }

    fn tickets(&self) -> BTreeSet<String> {
        let mut names = names(
            self.sent("tickets", "firing")
                .iter()
                .flat_map(|message| items(&message["alerts"])),
        );
        // With no `for`, this fires until the first scrape.
        names.remove("EvictcastAbsent");
        names
    }
}

fn description<'a>(page: &'a Value, alert: &str) -> &'a str {
    let found = items(&page["alerts"])
        .iter()
        .find(|entry| entry["labels"]["alertname"] == alert);
    word(&found.unwrap()["annotations"]["description"])
}

#[test]
fn one_incident_pages_once_from_forecast_to_recovery() {
    let Some(cluster) = Cluster::start(2, |_| {}) else {
        return;
    };
    cluster.reach(1, Stage::Falling, "EvictionImminent");
    let page = cluster.first_page();
    let said = description(&page, "EvictionImminent");
    for part in [
        "memory.available on node-0",
        "Time left: ",
        "Next victim: default/slow-leak.",
    ] {
        assert!(said.contains(part), "{said}");
    }

    cluster.reach(1, Stage::InGrace, "EvictionGracePeriodRunning");
    cluster.reach(1, Stage::InGrace, "EvictionPressure");
    cluster.linger();
    cluster.reach(1, Stage::Evicted, "EvictionPressure");
    cluster.linger();
    assert_eq!(
        (cluster.sent("pager", "firing").len(), cluster.tickets()),
        (1, BTreeSet::new())
    );

    cluster.stages.lock().unwrap().fill(Stage::Quiet);
    eventually("the page to resolve", || {
        cluster.sent("pager", "resolved").pop()
    });
    // The two alerts resolve a moment apart, so a notice of one can come while the other fires.
    let is_news = |message: &&Value| {
        items(&message["alerts"])
            .iter()
            .all(|message| message["status"] == "firing")
    };
    assert_eq!(
        cluster
            .sent("pager", "firing")
            .iter()
            .filter(is_news)
            .count(),
        1
    );
}

fn roll_out(cluster: &Cluster) {
    cluster.reach(1, Stage::Falling, "EvictionImminent");
    cluster.first_page();
    for nodes in [5, 50, 200] {
        cluster.reach(nodes, Stage::Falling, "EvictionImminent");
        cluster.linger();
    }
}

#[test]
fn a_rollout_that_spreads_to_200_nodes_pages_once() {
    let Some(cluster) = Cluster::start(200, |_| {}) else {
        return;
    };
    roll_out(&cluster);
    assert_eq!(cluster.sent("pager", "firing").len(), 1);
    assert!(cluster.sent("pager", "resolved").is_empty());
    assert_eq!(cluster.tickets(), ["EvictionWave".to_owned()].into());
}

#[test]
fn a_rollout_that_hits_200_nodes_at_once_pages_once_and_says_so() {
    let Some(cluster) = Cluster::start(200, |_| {}) else {
        return;
    };
    cluster.reach(200, Stage::InGrace, "EvictionImminent");
    let page = cluster.first_page();
    let said = description(&page, "EvictionIncident");
    for part in [
        "MemoryPressure: 200.",
        "memory.available on node-",
        "Time left: ",
        "/slow-leak.",
    ] {
        assert!(said.contains(part), "{said}");
    }
    cluster.reach(200, Stage::InGrace, "EvictionPressure");
    cluster.linger();
    assert_eq!(
        (
            cluster.sent("pager", "firing").len(),
            items(&page["alerts"]).len()
        ),
        (1, 1)
    );
    assert_eq!(cluster.tickets(), ["EvictionWave".to_owned()].into());
}

#[test]
fn without_the_inhibitions_a_rollout_pages_again_and_raises_tickets() {
    let Some(cluster) = Cluster::start(5, |config| config["inhibit_rules"] = json!([])) else {
        return;
    };
    cluster.reach(1, Stage::Falling, "EvictionImminent");
    cluster.first_page();
    cluster.reach(5, Stage::InGrace, "EvictionImminent");
    eventually("a second page and a ticket", || {
        let is_noisy = cluster.tickets().contains("EvictionGracePeriodRunning");
        (is_noisy && cluster.sent("pager", "firing").len() > 1).then_some(())
    });
}

#[test]
fn an_alert_holds_back_only_its_own_cluster_node_and_condition() {
    let Some(amtool) = program("amtool") else {
        return;
    };
    let Some((served, ..)) = &alertmanager(|_| {}) else {
        return;
    };
    let cases = [
        (false, "EvictionWave cluster=eu condition=PIDPressure"),
        (
            true,
            "EvictionImminent cluster=eu node=a condition=PIDPressure",
        ),
        (
            true,
            "EvictionPressure cluster=eu node=a condition=PIDPressure",
        ),
        (false, "EvictionIncident cluster=eu condition=PIDPressure"),
        (
            false,
            "EvictionImminent cluster=us node=a condition=PIDPressure",
        ),
        (
            false,
            "EvictionImminent cluster=eu node=a condition=DiskPressure",
        ),
        (
            true,
            "UnwatchedDiskFilling cluster=eu node=a condition=DiskPressure",
        ),
        (
            false,
            "UnwatchedDiskFilling cluster=us node=a condition=DiskPressure",
        ),
        (
            false,
            "EvictionFinding cluster=eu node=a id=pressure-flapping",
        ),
        (
            false,
            "EvictionPressure cluster=eu node=b condition=DiskPressure",
        ),
        (
            true,
            "EvictionHeadroomLow cluster=eu node=b condition=DiskPressure",
        ),
        (
            false,
            "EvictionHeadroomLow cluster=eu node=b condition=MemoryPressure",
        ),
        (
            false,
            "EvictionPressureFlapping node=c condition=MemoryPressure",
        ),
        (
            true,
            "EvictionGracePeriodRunning node=c condition=MemoryPressure",
        ),
        (true, "EvictionFinding node=c id=pressure-flapping"),
        (false, "EvictionFinding node=c id=imagefs-unwatched"),
    ];
    for (index, (_, labels)) in cases.iter().enumerate() {
        let mut command = Command::new(&amtool);
        command
            .arg(format!("--alertmanager.url=http://{}", served.address))
            .args(["alert", "add"]);
        let outcome = Outcome::of(command.args(labels.split(' ')).arg(format!("case={index}")));
        assert_eq!(outcome.code, 0, "{outcome:?}");
    }
    for (index, (is_inhibited, labels)) in cases.iter().enumerate() {
        let alerts = served.alerts(&format!("filter=case%3D{index}"));
        assert_eq!(
            alerts[0]["status"]["state"] == "suppressed",
            *is_inhibited,
            "{labels}"
        );
    }
}
