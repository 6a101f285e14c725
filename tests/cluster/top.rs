//! The real `top` in tmux, against a scripted API server.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use evictcast_testkit::api_server::with;
use evictcast_testkit::backfill::{Backfill, START};
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{binary, eventually};
use evictcast_testkit::stack::StackNode;
use evictcast_testkit::tmux::Tmux;
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::scripted::{Scripted, items};

fn top(cluster: &Scripted, more: &[&str]) -> Option<Tmux> {
    Tmux::start(&cluster.command(&[&["top"], more].concat()), 80, 24)
}

fn line_of<'a>(screen: &'a str, text: &str) -> &'a str {
    screen
        .lines()
        .find(|line| line.contains(text))
        .unwrap_or_default()
}

/// Its message would retitle the window, if it reached the terminal as it is.
fn eviction() -> Value {
    json!({
        "metadata": {"namespace": "shop", "name": "thumbs-0.1"},
        "involvedObject": {"kind": "Pod", "namespace": "shop", "name": "thumbs-0", "uid": "7"},
        "reason": "Evicted",
        "message": "The node was low on resource: memory. \u{1b}]2;owned\u{7}",
        "source": {"component": "kubelet", "host": "web-17"},
        "firstTimestamp": Timestamp::now(),
    })
}

#[test]
fn the_keys_lead_through_the_fleet_a_node_and_a_death_and_change_nothing() {
    let nodes = [("batch-1", 5000), ("web-1", 4000), ("web-17", 467)];
    let cluster = Scripted::new(
        nodes.map(|(name, left)| StandInNode::new(name, left)),
        |path| path.contains("/events").then(|| items([eviction()])),
    );
    let Some(top) = top(&cluster, &[]) else {
        return;
    };
    let fleet = top.wait_until(|screen| {
        screen.contains("1 of 3 nodes needs attention.\n")
            && screen.contains("shop/thumbs-0 evicted")
    });
    assert!(line_of(&fleet, "> web-17").contains("pressure"), "{fleet}");
    assert!(fleet.contains("next victim: shop/cart-web-17"), "{fleet}");

    top.press(&["Enter"]);
    let node = top.wait_for("no agent or Prometheus was found");
    assert!(
        node.contains("at most") && node.contains("soft 500Mi"),
        "{node}"
    );
    assert!(
        node.find("shop/cart-web-17") < node.find("evicting 1 pod frees"),
        "{node}"
    );
    top.press(&["s"]);
    top.wait_for("nodefs.available  50Gi left of 100Gi");
    top.press(&["w"]);
    top.wait_for("shop/thumbs-0 was evicted");
    assert!(
        !top.ask(&["display-message", "-p", "#{pane_title}"])
            .contains("owned")
    );
    top.press(&["Enter", "r"]);
    top.wait_until(|screen| screen.contains("How to relieve") && !screen.contains("Planning"));

    top.press(&["Enter", "/", "nodepool=batch", "Enter"]);
    let filtered = top.wait_for("1 shown");
    assert!(
        filtered.contains("batch-1") && !filtered.contains("web-1"),
        "{filtered}"
    );
    top.press(&["?", "G"]);
    top.wait_for("at most 20 requests a second");
    top.press(&["q"]);
    top.expect_clean_end(0);
    let requests = cluster.requests.lock().unwrap();
    assert!(
        requests.iter().all(|head| head.starts_with("GET ")),
        "{requests:?}"
    );
}

#[test]
fn a_hung_node_and_a_lost_server_freeze_no_key_and_the_view_recovers() {
    let is_away = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_away);
    let nodes = ["hung-1", "web-1"].map(|name| StandInNode::new(name, 4000));
    let cluster = Scripted::new(nodes, move |path| {
        while path.contains("hung-1/proxy") {
            std::thread::park();
        }
        seen.load(Ordering::SeqCst)
            .then(|| (502, "bad gateway".to_owned()))
    });
    let Some(top) = top(&cluster, &["--request-timeout=1h"]) else {
        return;
    };
    let is_fine = |screen: &str| line_of(screen, " web-1 ").contains(" ok ");
    top.wait_until(is_fine);

    is_away.store(true, Ordering::SeqCst);
    let away = top.wait_for("Trying again");
    assert!(line_of(&away, " web-1 ").contains("unknown"), "{away}");
    top.press(&["?"]);
    top.wait_for("Ctrl-C");
    top.press(&["?"]);

    is_away.store(false, Ordering::SeqCst);
    top.wait_until(|screen| is_fine(screen) && !screen.contains("Trying again"));
    top.press(&["C-c"]);
    top.expect_clean_end(0);
}

#[test]
fn a_large_cluster_gets_no_more_requests_than_the_limit() {
    let cluster = Scripted::of((0..200).map(|it| StandInNode::new(&format!("web-{it}"), 4000)));
    let began = Instant::now();
    let Some(_top) = top(&cluster, &["--rate=10"]) else {
        return;
    };
    let requests = eventually("requests", || {
        Some(cluster.count("GET ")).filter(|it| *it >= 40)
    });
    // A slow machine can only make this easier to meet.
    assert!(
        requests as f64 <= 10.0 * began.elapsed().as_secs_f64() + 1.0,
        "{requests}"
    );
}

#[test]
fn a_past_from_prometheus_gives_a_forecast_at_once() {
    let now = (Timestamp::now().as_second() - START) / 60;
    let minutes = now - 70..=now + 5;
    // Its figures are 400Mi off the kubelet's, which is no fall.
    let used = |minute: i64| Some(8192 - 1850 + (minute - now) * 50);
    let mut node = StackNode::new("web-1", minutes.clone());
    node.memory = 8192;
    let mut data = Backfill::default();
    node.add(&mut data, &used);
    let root = format!(r#"{},id="/""#, node.on());
    data.curve("container_memory_working_set_bytes", &root, minutes, |at| {
        Some(used(at)? * MI)
    });
    let Some(prometheus) = data.prometheus("prometheus") else {
        return;
    };

    let cluster = Scripted::of([StandInNode::new("web-1", 1450)]);
    let Some(top) = top(&cluster, &["web-1", "--prometheus", &prometheus.url]) else {
        return;
    };
    let screen = top.wait_for("; evicts in ");
    assert!(screen.contains("The past is from Prometheus"), "{screen}");
    let time_left = regex::Regex::new(r"; evicts in (1[89]|2[0-2])m").unwrap();
    assert!(time_left.is_match(&screen), "{screen}");
}

#[test]
fn a_node_that_may_not_be_asked_is_never_shown_as_fine() {
    let cluster = Scripted::new([StandInNode::new("web-1", 4000)], |path| {
        path.contains("/proxy/")
            .then(|| (403, with(json!({}), "reason", "Forbidden").to_string()))
    });
    let Some(top) = top(&cluster, &[]) else {
        return;
    };
    let screen = top.wait_for("1 could not be checked");
    assert!(
        screen.contains("the permission to get nodes/proxy is missing"),
        "{screen}"
    );
}

#[test]
fn a_host_and_its_agent_are_read_without_a_cluster() {
    let host =
        Tree::with_kubelet("evictionHard: {memory.available: 1Gi}").memory_available(900 * MI);
    let mut local = Command::new(binary());
    local.args(["top", "--host-root"]).arg(host.path());
    let Some(top) = Tmux::start(&local, 80, 24) else {
        return;
    };
    let screen = top.wait_for("below its hard threshold");
    assert!(screen.contains("The pods are not known"), "{screen}");

    let agent = host.agent(&[]);
    eventually("a sample", || (agent.get("/readyz").0 == 200).then_some(()));
    let mut remote = Command::new(binary());
    remote.args(["top", "--agent-url", &format!("http://{}", agent.address)]);
    Tmux::start(&remote, 80, 24)
        .unwrap()
        .wait_for("the past is from the agent");
}

#[test]
fn a_signal_restores_the_terminal_and_no_color_is_heeded() {
    let mut command = Command::new(binary());
    command
        .args(["top", "--scenario", "memory-leak"])
        .env("NO_COLOR", "1");
    let Some(top) = Tmux::start(&command, 80, 24) else {
        return;
    };
    top.wait_for("memory.available");
    top.press(&["Space", ">"]);
    top.wait_until(|screen| screen.contains(" 10:") && screen.contains("paused"));
    top.press(&["<"]);
    top.wait_until(|screen| screen.contains(" 0:") && screen.contains("memory.available"));
    let colour = regex::Regex::new(r"\x1b\[[0-9;]*3[0-8]").unwrap();
    assert!(!colour.is_match(&top.ask(&["capture-pane", "-p", "-e"])));

    let pid = nix::unistd::Pid::from_raw(top.pid().try_into().unwrap());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    top.expect_clean_end(128 + 15);
}

#[test]
fn without_a_terminal_it_points_to_nodes() {
    let cluster = Scripted::of([]);
    let outcome = cluster.run(&["top"]);
    assert!(
        outcome.code == 2 && outcome.stderr.contains("evictcast nodes"),
        "{outcome:?}"
    );
    assert_eq!(cluster.count("GET"), 0);
}

#[test]
fn a_refusal_that_has_passed_is_not_remembered() {
    let is_refused = Arc::new(AtomicBool::new(true));
    let seen = Arc::clone(&is_refused);
    let cluster = Scripted::new([StandInNode::new("web-1", 4000)], move |path| {
        let is_refused = path.contains("/proxy/") && seen.load(Ordering::SeqCst);
        is_refused.then(|| (403, "forbidden".to_owned()))
    });
    let Some(top) = top(&cluster, &["web-1"]) else {
        return;
    };
    top.wait_for("NOT READ");
    is_refused.store(false, Ordering::SeqCst);
    top.wait_for("OK: no threshold is met");
}
