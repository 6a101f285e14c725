//! `workloads -A` on a week of 2,000 workloads, against making the same requests and no more.
//!
//! It needs `prometheus` and `promtool`, and exits with 1 if a target is missed.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::collections::BTreeMap;
use std::process::{Command, ExitCode};
use std::time::Instant;

use evictcast_testkit::api_server::{kubeconfig, owner, peak_memory};
use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, measured};
use evictcast_testkit::server::StandIn;
use evictcast_testkit::tap::Tap;
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

const WORKLOADS: i64 = 2000;
const REPLICAS: i64 = 2;
const NODES: i64 = 100;
const CONTAINERS: [&str; 2] = ["app", "proxy"];
const HOUR: i64 = 3600;
const WEEK: i64 = 168;
/// The present lasts this many seconds past the start, so that its series are fresh in every round.
const PRESENT: i64 = 1800;
const PAGE: usize = 250;
/// As many as `workloads` uses.
const THREADS: usize = 4;
const ROUNDS: usize = 3;

#[derive(Default)]
struct Fleet {
    data: Backfill,
    /// By the name of their kind in paths.
    objects: BTreeMap<&'static str, Vec<Value>>,
}

impl Fleet {
    /// It was rolled out in the middle of the week. One in ten uses twice its request.
    fn add_workload(&mut self, number: i64, now: i64) {
        let namespace = format!("team{:02}", number / 50);
        let name = format!("app{number:04}");
        let resources = json!({"requests": {"memory": "512Mi"}, "limits": {"memory": "2Gi"}});
        let env: Value = (0..12)
            .map(|it| json!({"name": format!("KEY_{it}"), "value": "value"}))
            .collect();
        let containers =
            CONTAINERS.map(|name| json!({"name": name, "env": env, "resources": resources}));
        let spec = json!({"containers": containers});
        self.objects.entry("deployments").or_default().push(json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"replicas": REPLICAS, "template": {"spec": spec}},
        }));

        for (hash, hours) in [
            ("6b8d7d9f5c", -WEEK..-WEEK / 2),
            ("9f5c6b8d7d", -WEEK / 2..0),
        ] {
            let is_living = hours.end == 0;
            let present: Vec<i64> = (now - 60..now + PRESENT)
                .step_by(120)
                .filter(|_| is_living)
                .collect();
            for replica in 0..REPLICAS {
                let pod = format!("{name}-{hash}-b2xk{replica}");
                let node = format!("node-{}", (number * REPLICAS + replica) % NODES);
                let of_pod = format!(r#"namespace="{namespace}",pod="{pod}",node="{node}""#);
                let set = format!("{name}-{hash}");
                let maker = format!(r#"created_by_kind="ReplicaSet",created_by_name="{set}""#);
                let info = format!(r#"{of_pod},uid="{pod}",{maker}"#);
                for second in [now + hours.start * HOUR + 60].iter().chain(&present) {
                    self.data.sample("kube_pod_info", &info, 1, *second);
                }
                for container in CONTAINERS {
                    let labels = format!(r#"{of_pod},container="{container}""#);
                    // One sample for each step makes the server quick, which is the hardest case.
                    let past = hours.clone().map(|hour| now + hour * HOUR + HOUR / 2);
                    for second in past.chain(present.iter().copied()) {
                        let used = if number % 10 == 0 { 1000 } else { 400 } + second / HOUR % 24;
                        self.data.sample(
                            "container_memory_working_set_bytes",
                            &labels,
                            used * MI,
                            second,
                        );
                    }
                    let labels = labels + r#",resource="memory""#;
                    for second in &present {
                        self.data.sample(
                            "kube_pod_container_resource_requests",
                            &labels,
                            512 * MI,
                            *second,
                        );
                    }
                }
                if is_living {
                    self.objects.entry("pods").or_default().push(json!({
                        "metadata": {
                            "namespace": namespace,
                            "name": pod,
                            "uid": pod,
                            "labels": {"pod-template-hash": hash},
                            "ownerReferences": [owner("apps/v1", "ReplicaSet", &set, &name)],
                        },
                        "spec": {"nodeName": node, "containers": containers},
                        "status": {"phase": "Running"},
                    }));
                }
            }
        }
    }
}

/// Lists each kind a page at a time, and has nothing within one namespace.
fn api_server(objects: &BTreeMap<&'static str, Vec<Value>>) -> StandIn {
    let mut pages = BTreeMap::new();
    for (kind, all) in objects {
        for (index, items) in all.chunks(PAGE).enumerate() {
            let is_last = (index + 1) * PAGE >= all.len();
            let next = if is_last {
                String::new()
            } else {
                (index + 1).to_string()
            };
            let page = json!({"metadata": {"continue": next}, "items": items});
            pages.insert((kind.to_string(), index.to_string()), page.to_string());
        }
    }
    StandIn::start(move |request| {
        let (path, query) = request.target.split_once('?').unwrap_or_default();
        let kind = path.rsplit('/').next().unwrap().to_owned();
        let index = query
            .split_once("continue=")
            .map_or("0", |(_, index)| index);
        let page = pages
            .get(&(kind, index.to_owned()))
            .filter(|_| !path.contains("/namespaces/"));
        (
            200,
            page.cloned()
                .unwrap_or(json!({"metadata": {}, "items": []}).to_string()),
        )
    })
}

fn workloads(home: &Tree, api_server: &str, prometheus: &str) -> Command {
    let config = kubeconfig(json!({"server": format!("http://{api_server}")}), json!({}));
    std::fs::write(home.at("/config"), config).unwrap();
    let mut command = measured();
    command
        .args(["workloads", "-A", "--output=json", "--kubeconfig"])
        .arg(home.at("/config"));
    command.arg(format!("--prometheus=http://{prometheus}"));
    command
}

/// The seconds that it took.
fn timed(mut command: Command) -> f64 {
    let began = Instant::now();
    let outcome = Outcome::of(&mut command);
    let seconds = began.elapsed().as_secs_f64();

    let answer = outcome.json();
    let all = answer["workloads"].as_array().unwrap();
    let count = |status: &str| all.iter().filter(|it| it["status"] == status).count();
    assert_eq!(
        [count("at-risk"), count("sound")],
        [200, 1800],
        "{:#}",
        answer["notes"]
    );
    assert!(
        all.iter()
            .all(|it| it["first_in_line"]["nodes"] == REPLICAS)
    );
    seconds
}

fn main() -> ExitCode {
    let mut fleet = Fleet::default();
    let now = Timestamp::now().as_second();
    for number in 0..WORKLOADS {
        fleet.add_workload(number, now);
    }
    let Some(prometheus) = fleet.data.prometheus("prometheus") else {
        return ExitCode::FAILURE;
    };
    let api = api_server(&fleet.objects).address.to_string();
    drop(fleet);
    let server = prometheus.url.trim_start_matches("http://");
    let home = Tree::new();

    let of_api = Tap::start(&api);
    let of_prometheus = Tap::start(server);
    timed(workloads(&home, &of_api.address, &of_prometheus.address));
    let mut alone = 0.0;
    let mut whole = 0.0;
    for round in 1..=ROUNDS {
        let fetched = of_api.fetch_again(1).seconds + of_prometheus.fetch_again(THREADS).seconds;
        let seconds = timed(workloads(&home, &api, server));
        println!(
            "round {round}: {} requests alone {fetched:.1} s, workloads {seconds:.1} s",
            of_api.count() + of_prometheus.count()
        );
        alone += fetched;
        whole += seconds;
    }
    let ratio = whole / alone;
    let mebibytes = peak_memory(&mut workloads(&home, &api, server)) >> 10;
    println!(
        "workloads takes {ratio:.2} times as long as its requests alone (target: at most 1.5)"
    );
    println!("It has up to {mebibytes} MiB (target: under 200)");
    if ratio <= 1.5 && mebibytes < 200 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
