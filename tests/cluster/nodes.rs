//! `nodes` against a scripted API server.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use evictcast_testkit::api_server::{evicted, owner, with};
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::kubelet::{MI, patched, pod};

use evictcast_testkit::surface::{assert_still_offered, key_paths};
use evictcast_testkit::tmux::Tmux;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::scripted::{Scripted, items};

pub(crate) fn column(report: &Value, key: &str) -> Value {
    report["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|node| node[key].clone())
        .collect()
}

pub(crate) fn healthy(count: usize) -> impl Iterator<Item = StandInNode> {
    (0..count).map(|number| StandInNode::new(&format!("web-{number:03}"), 4000))
}

fn hang() -> Option<(u16, String)> {
    loop {
        std::thread::park();
    }
}

fn mixed() -> Scripted {
    let mut windows = StandInNode::new("win-1", 4000);
    windows.object["status"]["nodeInfo"]["operatingSystem"] = "windows".into();
    let others = [
        StandInNode::new("web-soft", 467).with_condition(1, "True"),
        StandInNode::new("web-close", 800),
        StandInNode::new("web-recovered", 4000).with_condition(2, "True"),
        StandInNode::new("web-gone", 4000).with_condition(0, "Unknown"),
        StandInNode::new("build-3", 4000).with_unwatched_disk(0),
        windows,
    ];
    let pool = (4..8).map(|number| {
        StandInNode::new(&format!("build-{number}"), 4000).with_unwatched_disk(100_000)
    });
    let gone = json!({
        "kind": "Status",
        "message":
            "error trying to reach service: dial tcp 192.0.2.7:10250: connect: no route to host",
    });
    Scripted::new(healthy(20).chain(others).chain(pool), move |path| {
        path.contains("web-gone/proxy")
            .then(|| (503, gone.to_string()))
    })
}

#[test]
fn the_node_in_most_danger_comes_first_and_the_rest_fold() {
    let cluster = mixed();
    let outcome = cluster.run(&["nodes", "--rate=0"]);
    assert_eq!(outcome.code, 0, "{outcome:?}");
    insta::assert_snapshot!(outcome.stdout);
    assert_eq!(
        (
            cluster.count("win-1/proxy"),
            cluster.count("web-gone/proxy"),
            cluster.count("web-000/proxy")
        ),
        (0, 1, 3)
    );
    assert_eq!(
        cluster.count("GET /"),
        cluster.requests.lock().unwrap().len()
    );

    let report = cluster.json(&["nodes", "--rate=0"]);
    let disk = &report["nodes"][0];
    let soft = &report["nodes"][1];
    assert_eq!(
        json!([
            disk["name"],
            disk["next_victim"],
            disk["findings"][0]["id"],
            disk["error"]
        ]),
        json!(["build-3", null, "imagefs-unwatched", null])
    );
    assert_eq!(
        soft["next_victim"],
        json!({"namespace": "shop", "name": "cart-web-soft"})
    );
    assert_eq!(
        soft["signals"]["memory.available"]["thresholds"][1]["headroom"],
        -33 * MI
    );
    assert_eq!(
        soft["conditions"]["MemoryPressure"],
        json!({"node": "True", "evictcast": "True"})
    );
    assert!(
        soft["skipped"]
            .as_array()
            .unwrap()
            .contains(&json!("config-invalid"))
    );
    let cart = &report["at_risk"][0];
    assert_eq!(
        json!([cart["kind"], cart["namespace"], cart["name"], cart["pods"]]),
        json!(["Deployment", "shop", "cart", 2])
    );
    assert_eq!(
        cluster.json(&["nodes", "--rate=0", "-n", "other"])["at_risk"],
        json!([])
    );
}

#[test]
fn memory_that_no_threshold_guards_is_not_far_from_anything() {
    let cluster = Scripted::of([
        StandInNode::new("low-1", 50),
        StandInNode::new("web-1", 4000),
    ]);
    let text = cluster
        .run(&[
            "nodes",
            "--eviction-hard=nodefs.available<10%",
            "--eviction-soft=",
        ])
        .stdout;
    assert!(
        text.contains("and not the nodes' own")
            && text.contains("low-1  memory.available      full"),
        "{text}"
    );
}

#[test]
fn the_page_draws_every_node_and_keeps_text_as_text() {
    let mut odd = StandInNode::new("web-odd", 100);
    odd.object["metadata"]["labels"]["karpenter.sh/nodepool"] = "<script>".into();
    odd.pods["items"][0]["metadata"]["name"] = "<b>\u{1b}[2J".into();
    let cluster = Scripted::of(healthy(5).chain([odd]));
    let outcome = cluster.run(&["nodes", "--report=fleet.html"]);
    let page = std::fs::read_to_string(cluster.home.at("/fleet.html")).unwrap();
    assert_eq!(
        (
            page.matches("\"tile good\"><strong>web-").count(),
            page.matches("\"tile hard\"><strong>web-odd").count()
        ),
        (5, 1)
    );
    assert!(
        page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<b>"),
        "{page}"
    );
    assert!(
        !outcome.stdout.contains('\u{1b}') && outcome.stdout.contains("shop/<b>"),
        "{outcome:?}"
    );
    assert_eq!(cluster.run(&["nodes", "--report=fleet.html"]).code, 0);
    assert_eq!(cluster.run(&["nodes", "--report=config"]).code, 2);
}

#[test]
fn what_was_read_in_part_is_not_healthy() {
    let mut blind = StandInNode::new("web-blind", 4000);
    blind.summary["node"]["memory"] = Value::Null;
    let nodes = healthy(4).chain([blind]);
    let missing = "Internal Error: failed to get imageFs stats: failed to get device for dir \
                   \"/var/lib/lazy\": stat failed on /var/lib/lazy with error: no such file or \
                   directory";
    let cluster = Scripted::new(nodes, move |path| {
        match path.strip_prefix("/api/v1/nodes/web-")? {
            "000/proxy/configz" => Some((404, "404 page not found".to_owned())),
            "001/proxy/pods" => Some((200, "<html>".to_owned())),
            "002/proxy/stats/summary" => Some((500, missing.to_owned())),
            "003/proxy/stats/summary" => Some((200, "{\"node\": ".to_owned())),
            _ => None,
        }
    });
    let report = cluster.json(&["nodes"]);
    assert_eq!(
        report["headline"],
        "1 of 5 nodes needs attention. 1 could not be read. 4 could be read only in part."
    );
    assert_eq!(report["nodes"][0]["findings"][0]["id"], "imagefs-missing");
    for node in report["nodes"].as_array().unwrap() {
        assert!(
            node["error"].is_string()
                && node["verdict"] != "ok"
                && node["needs_attention"] != false,
            "{node}"
        );
    }
    assert!(!cluster.run(&["nodes"]).stdout.contains("healthy"));
}

#[test]
fn a_refused_proxy_is_said_once_with_what_the_objects_tell() {
    let nodes = healthy(200).chain([StandInNode::new("node-1", 100).with_condition(1, "True")]);
    let cluster = Scripted::new(nodes, |path| {
        if path.contains("/proxy/") {
            Some((403, json!({"kind": "Status"}).to_string()))
        } else if path.contains("Failed") {
            Some(items([
                evicted("shop", "web-a"),
                with(evicted("shop", "web-b"), "status.reason", "Other"),
            ]))
        } else if path.contains("nodeName%3Dnode-1") {
            Some(items([
                pod("batch", json!({}), json!({})),
                pod("db", json!({"requests": {"memory": "1Gi"}}), json!({})),
            ]))
        } else {
            None
        }
    });
    let outcome = cluster.run(&["nodes", "--rate=0"]);
    assert_eq!(
        (outcome.code, outcome.stdout.matches("nodes/proxy").count()),
        (3, 1),
        "{outcome:?}"
    );
    for said in [
        "MemoryPressure  True",
        "Deployment shop/web     1  1 pod evicted already",
        "Pod shop/batch",
    ] {
        assert!(outcome.stdout.contains(said), "{said}\n{}", outcome.stdout);
    }
    assert!(cluster.count("/proxy/") < 80 && !outcome.stdout.contains("shop/db"));
}

#[test]
fn slow_nodes_hold_up_no_other() {
    let slow = (0..20).map(|number| StandInNode::new(&format!("slow-{number}"), 4000));
    // They answer only once the last healthy node has been asked.
    let (release, released) = mpsc::channel::<()>();
    let release = Mutex::new(Some(release));
    let released = Mutex::new(released);
    let cluster = Scripted::new(
        slow.chain(healthy(3))
            .chain([StandInNode::new("zombie", 4000)]),
        move |path| {
            if path.contains("slow-") {
                released.lock().unwrap().recv().unwrap_err();
            } else if path.ends_with("web-002/proxy/pods") {
                release.lock().unwrap().take();
            } else if path.contains("zombie/proxy") {
                return hang();
            }
            None
        },
    );
    let report = cluster.json(&["nodes", "--request-timeout=8s"]);
    assert_eq!(
        json!([report["unread"], report["nodes"][0]["error"]]),
        json!([1, "/stats/summary: no whole answer within 8s"])
    );
}

#[test]
fn the_requests_under_way_are_bounded() {
    let now = AtomicUsize::new(0);
    let most = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&most);
    let cluster = Scripted::new(healthy(150), move |_| {
        seen.fetch_max(now.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        now.fetch_sub(1, Ordering::SeqCst);
        None::<(u16, String)>
    });
    assert_eq!(
        cluster.json(&["nodes", "--rate=0"])["headline"],
        "None of 150 nodes needs attention."
    );
    assert!((2..=64).contains(&most.load(Ordering::SeqCst)));
    // One more finds out whether the proxy may be used at all.
    assert_eq!(cluster.count("/proxy/"), 3 * 150 + 1);
}

#[test]
fn a_terminal_gets_progress_and_ctrl_c_prints_what_is_known() {
    let cluster = Scripted::new(
        [StandInNode::new("a-1", 100), StandInNode::new("b-1", 4000)],
        |path| path.contains("b-1/proxy").then(hang)?,
    );
    let command = cluster.command(&["nodes", "--request-timeout=1h"]);
    let Some(terminal) = Tmux::start(&command, 200, 24) else {
        return;
    };
    terminal.wait_for("Asked 1 of 2 nodes");
    kill(Pid::from_raw(terminal.pid().cast_signed()), Signal::SIGINT).unwrap();
    let screen = terminal.wait_for("ended with 3");
    assert!(
        screen.contains("shop/cart-a-1") && screen.contains("not read: the sweep was interrupted"),
        "{screen}"
    );
    assert!(!screen.contains("Asked 1 of 2"), "{screen}");
}

/// What an agent says that has the node's thresholds, and expects an eviction in 14 minutes.
pub(crate) fn paging(status: Value) -> Value {
    let forecast =
        json!({"expected_seconds": 840.0, "earliest_seconds": 540.0, "latest_seconds": 1500.0});
    patched(
        status,
        json!({"signals": {"memory.available": {"forecast": forecast, "imminent": true}}}),
    )
}

pub(crate) fn agent_pod(node: &str, port: u16) -> Value {
    json!({
        "metadata": {
            "namespace": "shop",
            "name": format!("agent-{node}"),
    "ownerReferences": [owner("apps/v1", "DaemonSet", "evictcast", "agents")],
            "labels": {
                "app.kubernetes.io/name": "evictcast",
                "app.kubernetes.io/component": "agent",
            },
        },
        "spec": {
            "nodeName": node,
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
            "containers": [
                {
                    "name": "agent",
                    "image": "evictcast",
                    "ports": [{"name": "metrics", "containerPort": port}],
                },
            ],
        },
        "status": {"phase": "Running"},
    })
}

#[test]
fn a_forecast_counts_only_from_an_agent_with_the_nodes_thresholds() {
    let status = paging(Scripted::of(healthy(1)).json(&["status", "--node=web-000"]));
    let mut other = status.clone();
    other["signals"]["memory.available"]["thresholds"][0]["value"] = 1.into();
    let cluster = Scripted::new(healthy(3), move |path| {
        if path.contains("labelSelector") {
            Some(items([agent_pod("web-001", 1), agent_pod("web-002", 2)]))
        } else if path.ends_with("agent-web-001:1/proxy/api/v1/status") {
            Some((200, other.to_string()))
        } else if path.ends_with("agent-web-002:2/proxy/api/v1/status") {
            Some((200, status.to_string()))
        } else {
            None
        }
    });
    assert_eq!(
        column(&cluster.json(&["nodes"]), "verdict"),
        json!(["imminent", "ok", "ok"])
    );
    let text = cluster.run(&["nodes"]).stdout;
    assert!(
        text.contains("evicts in 14m (9m to 25m)") && text.contains("1 agent gave no forecast"),
        "{text}"
    );
}

#[test]
fn the_released_json_keys_stay() {
    let report = mixed().json(&["nodes", "--rate=0"]);
    assert_still_offered("json-nodes", key_paths("nodes", &report));
}

#[test]
fn status_nodes_and_pods_give_each_node_one_verdict() {
    let cluster = mixed();
    for (name, verdict) in [
        ("build-3", "exhausted"),
        ("web-soft", "pressure"),
        ("web-recovered", "reported"),
        ("web-close", "close"),
        ("build-4", "misconfigured"),
        ("web-000", "ok"),
    ] {
        assert_eq!(
            cluster.json(&["nodes", name])["nodes"][0]["verdict"],
            verdict,
            "{name}"
        );
        assert_eq!(
            cluster.json(&["status", "--node", name])["verdict"],
            verdict,
            "{name}"
        );
        // On a calm node `pods` speaks of the pods' figures, and not of the findings.
        if !["misconfigured", "ok"].contains(&verdict) {
            let pods = cluster.json(&["pods", "--node", name, "--growth-window=0"]);
            assert_eq!(pods["verdict"], verdict, "{name}");
        }
    }
}

#[test]
fn pods_knows_of_an_eviction_under_way_and_of_the_agents_page() {
    let status = paging(Scripted::of(healthy(1)).json(&["status", "--node=web-000"]));
    let nodes = healthy(1).chain([StandInNode::new("web-hard", 50)]);
    let cluster = Scripted::new(nodes, move |path| {
        if path.contains("labelSelector") && path.contains("web-000") {
            Some(items([agent_pod("web-000", 1)]))
        } else if path.ends_with("agent-web-000:1/proxy/api/v1/status") {
            Some((200, status.to_string()))
        } else {
            None
        }
    });
    let pods = |node| cluster.json(&["pods", "--node", node, "--growth-window=0"]);
    assert_eq!(pods("web-hard")["verdict"], "evicting");
    let paged = pods("web-000");
    assert_eq!(paged["verdict"], "imminent");
    assert!(
        paged["headline"].as_str().unwrap().starts_with("IMMINENT"),
        "{paged}"
    );
}

#[test]
fn a_node_whose_passes_fail_is_first_of_all_not_ready() {
    let missing = "failed to get imageFs stats: failed to get device for dir \"/var/lib/lazy\": \
                   no such file or directory";
    let nodes = healthy(1).chain([StandInNode::new("web-down", 4000).with_condition(0, "False")]);
    let cluster = Scripted::new(nodes, move |path| {
        path.ends_with("stats/summary")
            .then(|| (500, missing.to_owned()))
    });
    let report = cluster.json(&["nodes"]);
    assert_eq!(column(&report, "name"), json!(["web-down", "web-000"]));
    assert_eq!(column(&report, "verdict"), json!(["reported", "unguarded"]));
}

#[test]
fn a_disk_that_has_run_out_is_not_hidden_by_a_threshold_that_is_near() {
    let nodes = [("near", 520), ("in-grace", 467), ("evicting", 50)];
    let cluster = Scripted::of(
        nodes.map(|(name, available)| StandInNode::new(name, available).with_unwatched_disk(0)),
    );
    for (name, verdict) in [
        ("near", "exhausted"),
        ("in-grace", "exhausted"),
        ("evicting", "evicting"),
    ] {
        assert_eq!(
            cluster.json(&["nodes", name])["nodes"][0]["verdict"],
            verdict,
            "{name}"
        );
        assert_eq!(
            cluster.json(&["status", "--node", name])["verdict"],
            verdict,
            "{name}"
        );
        assert_eq!(
            cluster.json(&["pods", "--node", name, "--growth-window=0"])["verdict"],
            verdict,
            "{name}"
        );
    }
}

#[test]
fn reported_pressure_is_not_said_to_meet_no_threshold_if_those_are_unread() {
    let node = StandInNode::new("web-1", 50).with_condition(1, "True");
    let cluster = Scripted::new([node], |path| {
        path.ends_with("configz").then(|| (404, String::new()))
    });
    let text = cluster.run(&["status", "--node=web-1"]).stdout;
    assert!(
        text.starts_with(
            "REPORTED: the Node reports MemoryPressure, and the thresholds could not be read"
        ),
        "{text}"
    );
}

#[test]
fn the_soonest_danger_is_the_closest_although_it_does_not_page() {
    // Its disk is level, and has less room than its memory.
    let mut node = StandInNode::new("web-1", 4000);
    node.summary["node"]["fs"]["availableBytes"] = (25_i64 << 30).into();
    node.summary["node"]["runtime"]["imageFs"] = node.summary["node"]["fs"].clone();
    let calm = Scripted::of([node.clone()]);
    assert_eq!(
        calm.json(&["nodes"])["nodes"][0]["closest"]["signal"],
        "nodefs.available"
    );

    let mut status = paging(calm.json(&["status", "--node=web-1"]));
    status["signals"]["memory.available"]["imminent"] = false.into();
    let cluster = Scripted::new(healthy(3).chain([node]), move |path| {
        if path.contains("labelSelector") {
            Some(items([agent_pod("web-1", 1)]))
        } else {
            path.ends_with("/proxy/api/v1/status")
                .then(|| (200, status.to_string()))
        }
    });
    let report = cluster.json(&["nodes"]);
    let first = &report["nodes"][0];
    assert_eq!(
        json!([
            report["headline"],
            first["name"],
            first["verdict"],
            first["closest"]["signal"]
        ]),
        json!([
            "1 of 4 nodes needs attention.",
            "web-1",
            "approaching",
            "memory.available"
        ])
    );
    assert_eq!(report["at_risk"][0]["pods"], 1);

    let said = "APPROACHING: memory.available leads to eviction in 14m";
    let status = cluster.run(&["status", "--node=web-1"]).stdout;
    assert!(status.starts_with(said), "{status}");
    let pods = cluster.json(&["pods", "--node=web-1", "--growth-window=0"]);
    assert_eq!(
        json!([pods["verdict"], pods["signal"]]),
        json!(["approaching", "memory.available"])
    );
    let of_pod = cluster
        .run(&["pods", "shop/db-web-1", "--growth-window=0"])
        .stdout;
    assert!(of_pod.contains("leads to eviction in 14m"), "{of_pod}");
}

#[test]
fn a_pod_that_only_has_our_label_is_not_asked() {
    let cluster = Scripted::new(healthy(1), |path| {
        let look_alike = with(
            agent_pod("web-000", 1),
            "metadata.ownerReferences",
            json!([]),
        );
        path.contains("labelSelector").then(|| items([look_alike]))
    });
    assert_eq!(cluster.json(&["nodes"])["nodes"][0]["has_forecast"], false);
    assert_eq!(cluster.count("agent-web-000"), 0);
}

#[test]
fn a_node_with_little_left_is_close_although_its_thresholds_are_unread() {
    let nodes = healthy(5).chain([StandInNode::new("web-low", 300)]);
    let cluster = Scripted::new(nodes, |path| {
        path.ends_with("configz").then(|| (500, String::new()))
    });
    let text = cluster.run(&["nodes"]).stdout;
    assert!(
        text.starts_with("1 of 6 nodes needs attention") && text.contains("web-low"),
        "{text}"
    );
    let status = cluster.run(&["status", "--node=web-low"]);
    assert!(
        status
            .stdout
            .starts_with("CLOSE: memory.available has only 300Mi left"),
        "{status:?}"
    );
    assert_eq!(
        cluster.json(&["pods", "--node=web-low", "--growth-window=0"])["verdict"],
        "close"
    );
}

#[test]
fn a_login_that_expires_halfway_is_no_success() {
    let refusal = json!({"kind": "Status", "code": 401, "message": "Unauthorized"}).to_string();
    let cluster = Scripted::new(healthy(3), move |path| {
        path.contains("web-002/proxy")
            .then(|| (401, refusal.clone()))
    });
    let outcome = cluster.run(&["nodes"]);
    assert!(
        outcome.code == 3 && outcome.stderr.contains("log in again"),
        "{outcome:?}"
    );
}

#[test]
fn figures_that_are_hours_old_are_unknown() {
    let mut node = StandInNode::new("web-1", 4000);
    node.summary["node"]["memory"]["time"] = "2026-01-01T00:00:00Z".into();
    let first = &Scripted::of([node]).json(&["nodes"])["nodes"][0];
    assert_eq!(first["verdict"], "unknown");
    assert!(
        first["error"].to_string().contains("last measured"),
        "{first}"
    );
}

#[test]
fn each_command_takes_a_node_by_the_start_of_its_name() {
    let names = ["build-3.eu", "web-17.eu", "web-18.eu"];
    let cluster = Scripted::of(names.map(|name| StandInNode::new(name, 4000)));
    for words in [
        "status bu",
        "status --node bu",
        "nodes node/bu",
        "nodes --node bu",
        "pods node/bu --growth-window=0",
        "config bu",
    ] {
        let outcome = cluster.run(&words.split(' ').collect::<Vec<_>>());
        assert!(
            outcome.code == 0 && outcome.stdout.contains("build-3.eu"),
            "{words}: {outcome:?}"
        );
    }
    assert!(cluster.run(&["doctor", "bu"]).stdout.contains("build-3.eu"));
    for words in [
        "pods node/bu --agent-url",
        "status bu --runtime-root /data",
        "doctor bu --usage --usage-rate 100",
        "doctor some/folder",
        // These may be about a node that has gone.
        "relieve bu --undo",
        "relieve build --yes",
    ] {
        let outcome = cluster.run(&words.split(' ').collect::<Vec<_>>());
        assert_eq!(outcome.code, 2, "{words}: {outcome:?}");
    }
    let several = cluster.run(&["status", "web"]);
    assert!(
        several.code == 2 && several.stderr.contains("web-17.eu, web-18.eu"),
        "{several:?}"
    );
}
