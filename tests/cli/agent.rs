//! `agent` as a process.

use std::net::TcpStream;
use std::process::Command;

use evictcast_testkit::run::{Served, binary, eventually};
use evictcast_testkit::tree::Tree;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::Value;

#[test]
fn it_serves_its_routes_and_stops_cleanly() {
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 7Gi}").disk(
        1,
        "/var/lib/containerd",
        "xfs",
    );
    let agent = tree.agent(&[]);
    agent.wait_for(r#"node_condition{condition="MemoryPressure",status="true"} 1"#);
    agent.wait_for(r#"finding{id="imagefs-unwatched",severity="critical"} 1"#);
    let status: Value = serde_json::from_str(&agent.get("/api/v1/status").1).unwrap();
    assert_eq!(
        status["signals"]["memory.available"]["thresholds"][0]["headroom"],
        -1 << 30
    );
    assert_eq!(
        [
            agent.get("/healthz").0,
            agent.get("/other").0,
            agent.request("POST", "/metrics").0
        ],
        [200, 404, 405]
    );

    let (code, log) = agent.stop();
    assert_eq!(code, Some(0));
    for said in [
        "MemoryPressure is True",
        "critical imagefs-unwatched",
        "--root-dir=",
        "INFO stopped",
    ] {
        assert_eq!(log.matches(said).count(), 1, "{said} in\n{log}");
    }
}

#[test]
fn a_dip_between_scrapes_is_seen() {
    let tree = Tree::with_kubelet("");
    let agent = tree.agent(&[]);
    let tree = tree.memory_available(1000);
    agent.wait_for(r#"signal_available_bytes{signal="memory.available"} 1000"#);
    let _tree = tree.memory_available(5000);
    let scrape = agent.wait_for(r#"signal_available_bytes{signal="memory.available"} 5000"#);
    assert!(scrape.contains("evictcast_signal_lowest_bytes{signal=\"memory.available\"} 1000\n"));
}

#[test]
fn a_failed_reader_loses_its_series_until_it_recovers() {
    let tree = Tree::with_kubelet("");
    let agent = tree.agent(&[]);
    let tree = tree.file("/proc/loadavg", "garbage");
    let scrape = agent.wait_for(r#"reader_up{reader="pids"} 0"#);
    assert!(
        !scrape.contains("signal_available_pids")
            && scrape.contains("reader_up{reader=\"memory\"} 1")
    );
    let _tree = tree.file("/proc/loadavg", "0 0 0 1/768 1\n");
    agent.wait_for(r#"signal_available_pids{signal="pid.available"} 32000"#);
}

#[test]
fn it_follows_a_restart_into_refused_settings_and_out_again() {
    let tree = Tree::with_kubelet("");
    let agent = tree.agent(&[]);
    let tree = tree
        .remove("/proc/100")
        .config("evictionHard: {memory.available: 1gb}")
        .kubelet(101, "");
    agent.wait_for("settings_refused 1");
    agent.wait_for(r#"signal_available_bytes{signal="memory.available"} 6442450944"#);
    let _tree = tree
        .remove("/proc/101")
        .config("evictionHard: {memory.available: 1Gi}")
        .kubelet(102, "");
    let scrape =
        agent.wait_for(r#"threshold_bytes{kind="hard",signal="memory.available"} 1073741824"#);
    assert!(scrape.contains("evictcast_settings_refused 0\n"));
    assert!(
        agent
            .stop()
            .1
            .contains("The kubelet would refuse /etc/kubelet.yaml:3")
    );
}

#[test]
fn idle_connections_do_not_lock_out_a_scrape() {
    let tree = Tree::bare();
    let agent = tree.agent(&[]);
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let _idle: Vec<_> = (0..1000)
        .map(|_| TcpStream::connect(&agent.address).unwrap())
        .collect();
    assert_eq!(
        ["/metrics", "/healthz"].map(|path| agent.get(path).0),
        [200, 200]
    );
}

#[test]
fn closed_stdout_and_stderr_cost_only_the_log() {
    let tree = Tree::with_kubelet("");
    let mut command = Command::new("bash");
    // The log's first line, which has the port, gets out before its reader goes.
    command.args([
        "-c",
        r#"exec "$0" "$@" >&- 2> >(head -n 1 >&2)"#,
        binary(),
        "agent",
        "--interval=50ms",
        "--host-root",
    ]);
    let agent = Served::start(command.arg(tree.path()), "listening on");
    let _tree = tree.memory_available(1);
    agent.wait_for(r#"node_condition{condition="MemoryPressure",status="true"} 1"#);
    eventually("a lost line", || {
        (!agent.get("/metrics").1.contains("dropped_total 0\n")).then_some(())
    });
    assert_eq!(agent.stop().0, Some(0));
}

#[test]
fn a_port_in_use_exits_3_and_a_bad_address_exits_2() {
    let tree = Tree::bare();
    let agent = tree.agent(&[]);
    let code = |address: &str| tree.run(&["agent", "--web.listen-address", address]).code;
    assert_eq!([code(&agent.address), code("10147")], [3, 2]);
}
