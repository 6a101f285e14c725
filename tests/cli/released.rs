//! Whatever was written against a release keeps working: nothing that it offered may go.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use evictcast_testkit::kubelet::{MI, kubelet, kubelet_with, list, patched, pod, stats, summary};
use evictcast_testkit::run::{Served, binary, eventually, evictcast};
use evictcast_testkit::surface::{assert_still_offered, key_paths};
use evictcast_testkit::tree::{Tree, fixture, left_by};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::pods_stuck::{StuckPods, deleted, node};

/// Memory is below its soft threshold, and the runtime's disk has no threshold.
const CONFIG: &str = "evictionHard: {memory.available: 1Gi, nodefs.available: 1Ki, \
                      nodefs.inodesFree: 1k, pid.available: 1k}
evictionSoft: {memory.available: 7Gi}
evictionSoftGracePeriod: {memory.available: 1h}";

fn host() -> Tree {
    node(Tree::with_kubelet(CONFIG))
        .disk(1, "/var/lib/containerd", "xfs")
        .mounted(
            "/var/lib/kubelet/pods/uid-stuck/volumes/kubernetes.io~nfs/a",
            "nfs filer:/a",
        )
        .file("/var/lib/kubelet/pods/uid-orphan/etc-hosts", "")
}

/// `well` grows and is near its storage limit, `idle` is not, and `stuck` is past its deadline.
fn pods() -> Value {
    let limited = json!({"limits": {"ephemeral-storage": "100Mi"}});
    let idle = pod("idle", json!({}), json!({}));
    list([
        pod("well", limited, json!({})),
        idle,
        deleted("stuck", json!({})),
    ])
}

/// The summary of this many minutes ago. Later ones show `well` using more of everything.
fn summary_of(minutes_ago: i64) -> Value {
    let used = 90 - minutes_ago;
    let disk = json!({"usedBytes": used * MI, "inodesUsed": used});
    let more = json!({
        "ephemeral-storage": disk,
        "containers": [{"name": "app", "logs": disk}],
        "process_stats": {"process_count": used},
    });
    let pods = [stats("well", used * 10, more), stats("idle", 1, json!({}))];
    summary(
        Timestamp::now() - SignedDuration::from_mins(minutes_ago),
        6144,
        pods,
    )
}

#[cfg(feature = "drill")]
#[test]
fn commands_and_flags() {
    let help = |args: &[&str]| evictcast(&[args, &["--help", "--verbose"]].concat()).stdout;
    let top = help(&[]);
    let listed = top
        .lines()
        .take_while(|line| *line != "Options:")
        .filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let commands = listed.filter_map(|line| line.split_whitespace().next());
    let mut offered = Vec::new();
    for command in commands
        .filter(|command| *command != "help")
        .map(Some)
        .chain([None])
    {
        let name = command.unwrap_or("evictcast");
        // A flag's description is indented further than the flag.
        for line in help(command.as_slice())
            .lines()
            .filter(|line| !line.starts_with("       "))
        {
            let flags = line
                .split_whitespace()
                .take_while(|word| word.starts_with('-'));
            let flags = flags.map(|flag| flag.split([',', '[', '=']).next().unwrap());
            offered.extend(flags.map(|flag| format!("{name} {flag}")));
        }
    }
    assert_still_offered("flags", offered);
}

#[test]
fn finding_ids() {
    let released = std::fs::read_to_string(fixture("released/finding-ids.txt")).unwrap();
    let ids = released.lines().collect::<Vec<_>>().join(",");
    let outcome = host().run(&["doctor", "--silence", &ids]);
    assert!(outcome.code < 2, "{outcome:?}");
}

#[test]
fn json_keys_of_a_node() {
    let tree = host()
        .file("/pods.json", pods().to_string())
        .file("/before.json", summary_of(1).to_string())
        .file("/now.json", summary_of(0).to_string());
    let file = |flag: &str, name: &str| format!("--{flag}={}", tree.at(name).display());
    let pods = file("pods-file", "/pods.json");
    let now = file("summary-file", "/now.json");
    let before = file("summary-file", "/before.json");
    let refusing = Tree::with_kubelet("evictionHard: {memory.available: 1GB}");
    let mut offered = Vec::new();
    for (name, tree, args) in [
        ("status", &tree, &["status"][..]),
        ("status", &refusing, &["status"]),
        ("config", &tree, &["config"]),
        ("config", &refusing, &["config"]),
        ("doctor", &tree, &["doctor", "--usage"]),
        ("pods", &tree, &["pods", "well", &pods, &before, &now]),
        (
            "pods",
            &tree,
            &[
                "pods",
                "well",
                &pods,
                &now,
                "--eviction-soft=",
                "--eviction-hard=memory.available<6145Mi",
            ],
        ),
        (
            "pods --terminating",
            &tree,
            &["pods", "--terminating", &pods, &now],
        ),
    ] {
        offered.extend(key_paths(
            name,
            &tree.run(&[args, &["--output=json"]].concat()).json(),
        ));
    }
    assert_still_offered("json-node", offered);
}

#[cfg(feature = "drill")]
#[test]
fn json_keys_of_a_drills_plan() {
    let meminfo = "MemTotal: 8388608 kB\nMemAvailable: 6291456 kB\n";
    let plan = Tree::with_kubelet("evictionHard: {memory.available: 100Mi}")
        .file("/proc/meminfo", meminfo)
        .json(&["drill", "memory.available"]);
    assert_still_offered("json-drill", key_paths("drill", &plan));
}

#[test]
fn json_keys_of_simulations_and_replays() {
    let scenario = fixture("v1/scenario.yaml");
    let recording = fixture("v1/recording");
    let [scenario, recording] = [&scenario, &recording].map(|path| path.to_str().unwrap());
    let change = "--eviction-hard=memory.available<5Gi";
    let prometheus = kubelet(None, |request| {
        let series = |name, value: i64| {
            let labels = json!({"__name__": name, "signal": "memory.available"});
            json!({"metric": labels, "values": [[1_767_225_600, value.to_string()]]})
        };
        let available = series("evictcast_signal_available_bytes", 4 << 30);
        let data = match request.path.as_str() {
            "/api/v1/series" if request.target.contains("evictcast") => json!([{"node": "a"}]),
            "/api/v1/series" => json!([]),
            "/api/v1/query" => json!({"result": []}),
            _ => json!({"result": [available, series("evictcast_signal_capacity_bytes", 8 << 30)]}),
        };
        (200, json!({"data": data}).to_string())
    });
    let prometheus = prometheus.replace("kubelet-url", "prometheus");
    let window = ["--since=2026-01-01 00:00", "--until=2026-01-01 00:01"];
    let mut offered = Vec::new();
    for (name, args) in [
        ("simulate", &["simulate", scenario][..]),
        ("simulate", &["simulate", "memory-leak"]),
        ("simulate", &["simulate", "eviction-storm"]),
        (
            "simulate --compare",
            &["simulate", "memory-leak", "--compare", change],
        ),
        (
            "simulate, several",
            &["simulate", "memory-leak", "page-cache"],
        ),
        ("simulate --list", &["simulate", "--list"]),
        ("replay", &["replay", recording, change]),
        (
            "replay --prometheus",
            &["replay", &prometheus, window[0], window[1], change],
        ),
    ] {
        offered.extend(key_paths(
            name,
            &evictcast(&[args, &["--output=json"]].concat()).json(),
        ));
    }
    assert_still_offered("json-runs", offered);
}

#[test]
fn json_keys_of_why_and_recommend() {
    let recording = fixture("lab/deaths_v2/recording");
    let recording = recording.to_str().unwrap();
    let tree = Tree::new().file("/pods.json", left_by("deaths_v2", "left-pods.json"));
    let pods = tree.at("/pods.json");

    let mut offered = Vec::new();
    for args in [
        &[
            "why",
            "--recording",
            recording,
            "--pods-file",
            pods.to_str().unwrap(),
        ][..],
        &["recommend", recording],
    ] {
        let json = evictcast(&[args, &["--output=json"]].concat()).json();
        offered.extend(key_paths(args[0], &json));
    }
    assert_still_offered("json-history", offered);
}

/// A restarted agent serves the deaths that its recording holds.
#[test]
fn json_keys_of_an_agents_deaths() {
    let tree = host().copy(&fixture("lab/deaths_v2/recording"), "/recording".as_ref());
    let agent = tree.agent(&[&format!("--record={}", tree.at("/recording").display())]);
    let list = eventually("the recorded deaths", || {
        let list: Value = serde_json::from_str(&agent.get("/api/v1/deaths").1).ok()?;
        (list["deaths"].as_array()?.len() == 4).then_some(list)
    });
    assert_still_offered("json-deaths", key_paths("/api/v1/deaths", &list));
}

/// Each metric's name, and each of its labels after it.
fn metrics_and_labels(scrape: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = line.split_once(['{', ' ']).unwrap();
        let labels = rest
            .split("\",")
            .filter_map(|pair| Some(pair.split_once("=\"")?.0));
        found.extend(
            labels
                .map(|label| format!("{name} {label}"))
                .chain([name.to_owned()]),
        );
    }
    found
}

fn routes(name: &str, server: &Served, paths: &[&str]) -> Vec<String> {
    eventually("the server to be ready", || {
        (server.get("/readyz").0 == 200).then_some(())
    });
    let answered = paths.iter().filter(|path| server.get(path).0 == 200);
    answered.map(|path| format!("{name} {path}")).collect()
}

#[test]
fn metrics_and_routes() {
    let tree = host();
    // Growth shows from the second round on, once the pod's figures have moved.
    let is_first_round = AtomicBool::new(true);
    let url = kubelet_with(pods(), move || {
        let minutes_ago = is_first_round.swap(false, Ordering::Relaxed).into();
        let time = json!({"time": format!("{:.0}", Timestamp::now())});
        let node = json!({"node": {"memory": time, "fs": time, "rlimit": time}});
        patched(summary_of(minutes_ago), node)
    });
    let record = format!("--record={}", tree.at("/recording").display());
    let agent = tree.agent(&[&url, &record]);
    let is_complete = |scrape: &String| {
        ["pod_growth_bytes", "recording_size_bytes"]
            .iter()
            .all(|name| scrape.contains(name))
    };
    let scrape = eventually("a full scrape", || {
        Some(agent.get("/metrics").1).filter(is_complete)
    });

    let start = |args: &[&str]| Served::start(Command::new(binary()).args(args), "listening on");
    let simulation = start(&["simulate", "memory-leak", "--serve"]);
    let demo = start(&["demo"]);
    let paths = [
        "/",
        "/metrics",
        "/healthz",
        "/readyz",
        "/api/v1/status",
        "/api/v1/deaths",
        "/targets",
        "/nodes/web-1/metrics",
    ];
    let servers = [
        ("agent", &agent),
        ("simulate --serve", &simulation),
        ("demo", &demo),
    ];
    assert_still_offered(
        "routes",
        servers
            .iter()
            .flat_map(|(name, server)| routes(name, server, &paths)),
    );
    let scrapes = scrape + &simulation.get("/metrics").1;
    assert_still_offered("metrics", metrics_and_labels(&scrapes));
}

#[test]
fn chart_values() {
    let chart = |name| std::fs::read_to_string(fixture("../../deploy/chart").join(name)).unwrap();
    let values: Value = serde_saphyr::from_str(&chart("values.yaml")).unwrap();
    let schema: Value = serde_json::from_str(&chart("values.schema.json")).unwrap();
    // The schema refuses a key that it does not list, so it is as much a part of the promise.
    let allowed = key_paths("allowed", &schema)
        .into_iter()
        .filter_map(|path| {
            let (parent, name) = path
                .rsplit_once(".properties.")
                .filter(|(_, name)| !name.contains('.'))?;
            Some(format!("{}.{name}", parent.replace(".properties", "")))
        });
    assert_still_offered(
        "chart-values",
        key_paths("values", &values).into_iter().chain(allowed),
    );
}
