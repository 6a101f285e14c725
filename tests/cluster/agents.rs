//! `doctor --agents` and `doctor --usage --node`, which reach agents through a port-forward.

use std::io::{Read, Write};
use std::net::TcpStream;

use evictcast_testkit::kubelet::patched;
use evictcast_testkit::server::{Reply, StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

use crate::nodes::{agent_pod, healthy};
use crate::scripted::{Scripted, items};

fn pod_on(node: &str, more: Value) -> Value {
    let annotations = json!({"metadata": {"annotations": {"evictcast/private-port": "10146"}}});
    patched(patched(agent_pod(node, 10147), annotations), more)
}

/// The address of a stand-in agent that says this of itself.
fn agent_that_says(health: Value) -> String {
    let status = json!({"signals": {}, "agent": health}).to_string();
    let length = status.len();
    StandIn::start(move |_| {
        Reply::Raw(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{status}").into())
    })
    .address
    .to_string()
}

fn daemon_set(desired: u32, current: u32) -> Value {
    json!({
        "metadata": {"namespace": "watch", "name": "evictcast", "uid": "agents"},
        "status": {
            "observedGeneration": 1,
            "desiredNumberScheduled": desired,
            "currentNumberScheduled": current,
        },
    })
}

/// A cluster of one node, whose agent is at this address.
fn cluster_with_agent(address: String) -> Scripted {
    Scripted::new(healthy(1), move |path| {
        if path.starts_with("/api/v1/pods?") {
            Some(items([pod_on("web-000", json!({}))]).into())
        } else if path.contains("/pods/agent-web-000/portforward?") && path.contains("ports=10146")
        {
            Some(Reply::PortForward(address.clone()))
        } else {
            None
        }
    })
}

#[test]
fn each_fault_gets_its_own_fix() {
    let waiting = |reason: &str, message: &str, last_state: Value| {
        let state = json!({"waiting": {"reason": reason, "message": message}});
        json!({"status": {"containerStatuses": [{"state": state, "lastState": last_state}]}})
    };
    let not_shared = "path / is mounted on / but it is not a shared or slave mount";
    let crashed = json!({"terminated": {"reason": "StartError", "message": not_shared}});
    let wanted = json!({"nodeSelectorTerms": [{"matchFields": [{"values": ["web-006"]}]}]});
    let unscheduled = json!({
        "spec": {
            "nodeName": null,
            "affinity": {
                "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": wanted},
            },
        },
        "status": {
            "phase": "Pending",
            "conditions": [{
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": "0/9 nodes are available: 1 Too many pods.",
            }],
        },
    });
    let pods = [
        pod_on("web-000", json!({})),
        pod_on("web-001", json!({})),
        pod_on("web-002", json!({})),
        pod_on("web-003", json!({})),
        pod_on(
            "web-004",
            waiting(
                "ImagePullBackOff",
                "Back-off pulling image \"evictcast:0.1.0\"",
                json!({}),
            ),
        ),
        pod_on(
            "web-005",
            waiting("CrashLoopBackOff", "back-off 5m0s", crashed),
        ),
        pod_on("web-006", unscheduled),
    ];
    let reason = "its signer is unknown";
    let untrusted = ["configz", "summary"]
        .map(|reader| json!({"reader": reader, "reason": reason, "obstacle": "certificate"}));
    let agents = [
        json!({"uptime_seconds": 900, "last_scrape_seconds": 12}),
        json!({"uptime_seconds": 900, "last_scrape_seconds": 12, "failing_readers": untrusted}),
        json!({"uptime_seconds": 900, "last_scrape_seconds": 420}),
        json!({"uptime_seconds": 5}),
    ]
    .map(agent_that_says);
    let mut nodes: Vec<_> = healthy(9).collect();
    nodes[8].object["metadata"]["labels"]["eks.amazonaws.com/compute-type"] = "fargate".into();
    let cluster = Scripted::new(nodes, move |path| {
        let refusal = "Error creating: pods \"evictcast-x\" is forbidden: violates PodSecurity \
                       \"baseline:latest\"";
        let refusal = json!({"message": refusal});
        match path.split('?').next()? {
            "/api/v1/pods" => Some(items(pods.clone()).into()),
            "/apis/apps/v1/daemonsets" => Some(items([daemon_set(8, 7)]).into()),
            "/api/v1/namespaces/watch/events" => Some(items([refusal]).into()),
            other => {
                let number = other.strip_suffix("/portforward")?.rsplit('-').next()?;
                Some(Reply::PortForward(
                    agents[number.parse::<usize>().ok()?].clone(),
                ))
            }
        }
    });
    let outcome = cluster.run(&["doctor", "--agents"]);
    assert_eq!(outcome.code, 1, "{outcome:?}");
    insta::assert_snapshot!(outcome.stdout);

    let codes = ["web-000", "web-003", "web-008"]
        .map(|node| cluster.run(&["doctor", "--agents", "--node", node]).code);
    assert_eq!(codes, [0, 3, 0]);
}

#[test]
fn a_node_with_no_pod_is_explained_by_what_is_installed() {
    for (answer, expected) in [
        (items([]), "Install the chart"),
        (
            items([daemon_set(3, 3)]),
            "nodeSelector, affinity or tolerations",
        ),
        (items([daemon_set(3, 2)]), "describe daemonset evictcast"),
        (
            items([daemon_set(3, 3), daemon_set(3, 2)]),
            "describe daemonset evictcast",
        ),
        ((403, String::new()), "could not be listed"),
    ] {
        let cluster = Scripted::new(healthy(1), move |path| {
            path.contains("/daemonsets").then(|| answer.clone())
        });
        let report = cluster.json(&["doctor", "--agents"]);
        assert_eq!(report["nodes"][0]["agent"], "missing");
        assert!(report.to_string().contains(expected), "{report}");
    }
}

#[test]
fn an_agent_that_runs_only_between_crashes_is_a_fault() {
    let agent = agent_that_says(json!({"uptime_seconds": 30, "last_scrape_seconds": 3}));
    for (minutes_ago, code, words) in [(1, 1, "Raise the chart's resources"), (30, 0, "OK")] {
        let finished = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes_ago);
        let status = json!({
            "restartCount": 57,
            "state": {"running": {}},
            "lastState": {"terminated": {"reason": "OOMKilled", "finishedAt": finished}},
        });
        let pod = pod_on(
            "web-000",
            json!({"status": {"containerStatuses": [status]}}),
        );
        let agent = agent.clone();
        let cluster = Scripted::new(healthy(1), move |path| match path.split('?').next()? {
            "/api/v1/pods" => Some(items([pod.clone()]).into()),
            other => other
                .ends_with("/portforward")
                .then(|| Reply::PortForward(agent.clone())),
        });
        let outcome = cluster.run(&["doctor", "--agents"]);
        assert!(
            outcome.code == code && outcome.stdout.contains(words),
            "{outcome:?}"
        );
    }
}

#[test]
fn an_agent_that_cannot_be_asked_is_unknown_and_never_fine() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let forbidding = Scripted::new(healthy(1), |path| match path.split('?').next()? {
        "/api/v1/pods" => Some(items([pod_on("web-000", json!({}))]).into()),
        other => other
            .contains("/pods/")
            .then(|| reply(403, json!({"kind": "Status", "code": 403}))),
    });
    for (cluster, words) in [
        (
            forbidding,
            "the permission to get pods/portforward is missing",
        ),
        (
            cluster_with_agent(closed.to_string()),
            "error forwarding port 10146",
        ),
    ] {
        let outcome = cluster.run(&["doctor", "--agents"]);
        assert_eq!(outcome.code, 3);
        assert!(
            outcome.stdout.starts_with("UNKNOWN") && outcome.stdout.contains(words),
            "{outcome:?}"
        );
    }
}

#[test]
fn only_a_request_that_prometheus_made_counts_as_a_scrape() {
    let tree = Tree::with_kubelet("").file("/proc/vmstat", "oom_kill 0\n");
    let agent = tree.agent(&[]);
    let cluster = cluster_with_agent(agent.address.clone());
    let scraped = || cluster.json(&["doctor", "--agents"])["nodes"][0]["scraped"].clone();
    agent.get("/metrics");
    assert_eq!(scraped(), Value::Null);

    let mut stream = TcpStream::connect(&agent.address).unwrap();
    let request = "GET /metrics HTTP/1.0\r\nX-Prometheus-Scrape-Timeout-Seconds: 10\r\n\r\n";
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(scraped(), true);
    assert_eq!(cluster.run(&["doctor", "--agents"]).code, 0);
}

#[test]
fn the_nodes_agent_walks_its_disks_afresh_for_each_question() {
    let tree = Tree::with_kubelet("").file("/srv/dump/core", vec![1; 3 << 20]);
    let agent = tree.agent(&[]);
    let cluster = cluster_with_agent(agent.address.clone());
    let words = ["doctor", "--usage", "--node=web-000"];
    let text = cluster.run(&words).stdout;
    assert!(text.contains("/srv/dump 3Mi"), "{text}");
    let _tree = tree.remove("/srv/dump");
    let usage = cluster.json(&words)["usage"].to_string();
    assert!(
        usage.contains("unaccounted") && !usage.contains("/srv/dump"),
        "{usage}"
    );

    let outcome = Scripted::of(healthy(1)).run(&words);
    assert!(
        outcome.code == 3 && outcome.stderr.contains("web-000 has no agent"),
        "{outcome:?}"
    );
}
