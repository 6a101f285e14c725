//! The dashboards, against a Prometheus that holds the demo's nodes and two real agents.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use evictcast_testkit::api_server::with;
use evictcast_testkit::kubelet::{kubelet, list, pod, stats, summary};
use evictcast_testkit::run::{Outcome, Served, eventually, program};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::shipped::{DASHBOARDS, Monitoring, filled, items, parsed, path, queries, word};

/// The real agents' cluster. The demo's nodes have no such label.
const CLUSTER: &str = r#"eu "1" \ .*"#;

struct Fleet {
    prometheus: Served,
    _rest: ([Served; 3], [Tree; 3]),
}

impl Fleet {
    fn start(binary: &Path) -> Self {
        // One pod is near its memory limit, and another is evicted after the first round.
        let rounds = AtomicUsize::new(0);
        let url = kubelet(None, move |request| match request.path.as_str() {
            "/pods" => {
                let evicted = json!({
                    "status": {
                        "phase": "Failed",
                        "reason": "Evicted",
                        "message": "Usage of EmptyDir volume",
                    },
                });
                let late = (rounds.fetch_add(1, Ordering::Relaxed) > 0)
                    .then(|| pod("late", json!({}), evicted));
                (
                    200,
                    list(
                        [pod(
                            "cart",
                            json!({"limits": {"memory": "42Mi"}}),
                            json!({}),
                        )]
                        .into_iter()
                        .chain(late),
                    )
                    .to_string(),
                )
            }
            "/stats/summary" => {
                let used =
                    json!({"containers": [{"name": "app", "memory": {"rssBytes": 40 << 20}}]});
                (
                    200,
                    summary(jiff::Timestamp::now(), 6143, [stats("cart", 40, used)]).to_string(),
                )
            }
            _ => (404, String::new()),
        });
        let whole = Tree::bare()
            .config("")
            .kubelet(100, "--node-labels=zone=a,karpenter.sh/nodepool=web");
        let blind = Tree::with_kubelet("").remove("/proc/meminfo");
        let whole = whole
            .file("/proc/vmstat", "oom_kill 0\n")
            .file("/proc/100/cgroup", "0::/kubelet\n")
            .file(
                "/sys/fs/cgroup/kubelet/memory.pressure",
                "full avg10=0.00\n",
            );
        let servers = [Served::demo(), whole.agent(&[&url]), blind.agent(&[])];

        // The shipped job, with what pod discovery would find given as static targets.
        let mut job = parsed("deploy/prometheus/scrape.yaml")["scrape_configs"][0].take();
        job.as_object_mut()
            .unwrap()
            .remove("kubernetes_sd_configs")
            .unwrap();
        let found = [
            ("real", 1, "10147"),
            ("blind", 2, "10147"),
            ("down", 0, "10147"),
            ("sidecar", 1, "80"),
        ];
        let target = |(node, server, port): (&str, usize, &str)| {
            let labels = json!({
                "cluster": CLUSTER,
                "namespace": "monitoring",
                "pod": format!("evictcast-{node}"),
                "__meta_kubernetes_pod_node_name": node,
                "__meta_kubernetes_pod_container_port_number": port,
            });
            json!({"targets": [servers[server].address], "labels": labels})
        };
        job["static_configs"] = found.map(target).into();
        job["scrape_interval"] = json!("1s");
        let demo = json!({
            "job_name": "demo",
            "scrape_interval": "1s",
            "http_sd_configs": [{"url": format!("http://{}/targets", servers[0].address)}],
            "relabel_configs": [{"target_label": "job", "replacement": "evictcast"}],
        });
        let moved = "evictcast_relief_move_timestamp_seconds{namespace=\"shop\",pod=\"cart\",\
                     node=\"real\",role=\"culprit\",result=\"done\"} 1767225600\n";
        let controller = kubelet(None, move |_| (200, moved.to_owned()));
        let controller = json!({
            "job_name": "evictcast-controller",
            "scrape_interval": "1s",
            "honor_labels": true,
            "static_configs": [{
                "targets": [controller.rsplit('/').next()],
                "labels": {"cluster": CLUSTER},
            }],
        });
        let config = json!({"scrape_configs": [job, demo, controller]});
        let (prometheus, home) = Served::hurried_prometheus(binary, Tree::new(), config);
        eventually("every node's headroom", || {
            prometheus
                .query("count(count by (node) (node_signal:evictcast_headroom:ratio)) == 10")
                .pop()
        });
        Self {
            prometheus,
            _rest: (servers, [whole, blind, home]),
        }
    }

    /// What a variable of the node dashboard offers.
    fn options(&self, variable: &str, cluster: &str) -> Vec<String> {
        let dashboard = parsed(DASHBOARDS[1]);
        let found = items(&dashboard["templating"]["list"])
            .iter()
            .find(|entry| entry["name"] == variable);
        let query = word(&found.unwrap()["query"])
            .strip_prefix("label_values(")
            .unwrap();
        let (series, label) = query.trim_end_matches(')').rsplit_once(", ").unwrap();
        let series = filled(series, cluster, "");
        let values = self
            .prometheus
            .api(&format!("label/{label}/values"), &[("match[]", &series)]);
        items(&values)
            .iter()
            .map(|value| word(value).to_owned())
            .collect()
    }
}

#[test]
fn every_query_returns_data_and_heeds_the_variables() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    let fleet = Fleet::start(&binary);
    assert_eq!(fleet.options("cluster", ""), [CLUSTER]);
    assert_eq!(fleet.options("node", CLUSTER), ["blind", "down", "real"]);
    let simulated = fleet.options("node", "");
    assert_eq!(simulated.len(), 8);

    let mut needs_real_agent = BTreeSet::new();
    for (file, has_node) in DASHBOARDS.into_iter().zip([false, true]) {
        for (panel, target) in queries(&parsed(file)) {
            let what = format!("{} {}", word(&panel["title"]), word(&target["refId"]));
            let has_data = |cluster, node| {
                !fleet
                    .prometheus
                    .panel_query(target, [cluster, node], 5)
                    .is_empty()
            };
            let in_demo = || simulated.iter().any(|node| has_data("", node));
            eventually(&what, || {
                (in_demo() || has_data(CLUSTER, "real")).then_some(())
            });
            if !in_demo() {
                needs_real_agent.insert(what.clone());
            }
            let others = simulated.iter().map(String::as_str).chain(["real"]);
            assert!(
                !others.into_iter().any(|node| has_data("other", node)),
                "{what}"
            );
            assert!(
                !has_node || !has_data("", "other") && !has_data(CLUSTER, "other"),
                "{what}"
            );
        }
    }
    // A model has no second opinion, and no signal that cannot be read.
    let expected = [
        "Age of the kubelet's figures A",
        "Agreement with the kubelet A",
        "Blind spots A",
        "Conditions over time B",
        "Deaths A",
        "Deaths by namespace and cause A",
        "OOM kills A",
        "Stalls for memory A",
        "What the controller did A",
    ];
    assert_eq!(needs_real_agent, expected.map(String::from).into());
    for (node, pool) in [("real", "web"), ("down", "none"), ("build-1", "jobs")] {
        let series = format!("node:evictcast_pool:info{{node=\"{node}\",pool=\"{pool}\"}}");
        eventually(&series, || fleet.prometheus.query(&series).pop());
    }
    for (panel, target) in queries(&parsed(DASHBOARDS[0])) {
        let elsewhere = with(
            target.clone(),
            "expr",
            word(&target["expr"]).replace("$pool", "other"),
        );
        for cluster in ["", CLUSTER] {
            let found = fleet.prometheus.panel_query(&elsewhere, [cluster, ""], 5);
            assert!(found.is_empty(), "{} heeds no pool", panel["title"]);
        }
    }
    let victim = r#"evictcast_pod_eviction_rank{instance="real",namespace="shop",pod="cart"}"#;
    eventually("the victim under its own name", || {
        fleet.prometheus.query(victim).pop()
    });
}

#[test]
fn grafanas_components_draw_both_dashboards() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    let Some(preview) = program("preview-dashboard") else {
        return;
    };
    let fleet = Fleet::start(&binary);
    let pictures = Tree::new();
    let draw = |file, variables: &[&str]| {
        let mut command = Command::new(&preview);
        command
            .arg(format!("http://{}", fleet.prometheus.address))
            .arg(path(file));
        let outcome = Outcome::of(command.arg(pictures.at("/picture.png")).args(variables));
        assert_eq!(outcome.code, 0, "{outcome:?}");
        outcome.json()
    };
    let shows = |panels: &Value, title: &str, parts: &[&str]| {
        let text = word(&panels[title])
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    };

    let panels = draw(DASHBOARDS[0], &[]);
    let head = "Node Signal Time left Earliest Headroom Leads to Next victim Culprit";
    shows(
        &panels,
        "Nodes by time left",
        &[
            head,
            "api-1 memory.available",
            "% eviction default/ledger-0 Deployment default/checkout",
        ],
    );
    shows(&panels, "Nodes watched", &["watched 8"]);
    let panels = draw(DASHBOARDS[1], &["node=build-1"]);
    shows(
        &panels,
        "Disk map",
        &[
            "imagefs /data/containerd /data disk2 simulated 200.0 GiB",
            "GiB none",
        ],
    );
    shows(
        &panels,
        "Disk map",
        &["nodefs /var/lib/kubelet / disk1 simulated 50.0 GiB"],
    );
    shows(&panels, "nodefs.available", &["available lowest hard"]);
}

#[test]
fn panels_are_described_do_not_overlap_and_use_the_data_source_variable() {
    for dashboard in DASHBOARDS.map(parsed) {
        assert_eq!(dashboard["templating"]["list"][0]["name"], "datasource");
        let mut cells = BTreeSet::new();
        let mut ids = BTreeSet::new();
        for panel in items(&dashboard["panels"]) {
            let title = &panel["title"];
            assert!(word(&panel["description"]).ends_with('.'), "{title}");
            assert!(
                panel["fieldConfig"]["defaults"]["unit"].is_string(),
                "{title}"
            );
            assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
            let x = panel["gridPos"]["x"].as_u64().unwrap();
            let y = panel["gridPos"]["y"].as_u64().unwrap();
            let w = panel["gridPos"]["w"].as_u64().unwrap();
            let h = panel["gridPos"]["h"].as_u64().unwrap();
            let mut covered = (x..x + w).flat_map(|x| (y..y + h).map(move |y| (x, y)));
            assert!(
                covered.all(|cell| cell.0 < 24 && cells.insert(cell)),
                "{title}"
            );
            assert!(ids.insert(panel["id"].as_u64().unwrap()), "{title}");
        }
    }
}

#[test]
fn every_node_in_the_fleet_view_links_to_its_own_view() {
    let [fleet, node] = DASHBOARDS.map(parsed);
    let lists_nodes = |panel: &&Value| {
        items(&panel["transformations"])
            .iter()
            .any(|step| step["options"]["renameByName"]["node"] == "Node")
    };
    let tables: Vec<_> = items(&fleet["panels"]).iter().filter(lists_nodes).collect();
    assert_eq!(tables.len(), 6);
    for table in tables {
        let overrides = items(&table["fieldConfig"]["overrides"]);
        let of_node = overrides
            .iter()
            .find(|entry| entry["matcher"]["options"] == "Node")
            .unwrap();
        let url = word(&of_node["properties"][0]["value"][0]["url"]);
        let start = format!(
            "/d/{}?var-node=${{__value.raw:percentencode}}&",
            word(&node["uid"])
        );
        assert!(url.starts_with(&start), "{url}");
        assert!(
            url.contains("${cluster:queryparam}&${datasource:queryparam}"),
            "{url}"
        );
    }
}
