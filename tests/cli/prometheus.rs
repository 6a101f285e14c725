//! The agent against a real Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::process::Command;
use std::sync::LazyLock;

use evictcast_testkit::kubelet::{MI, kubelet, list, pod, stats, summary};
use evictcast_testkit::run::{Outcome, Served, eventually, program};
use evictcast_testkit::tree::Tree;
use serde_json::{Value, json};

#[test]
fn prometheus_scrapes_this_host_and_a_query_returns_the_condition() {
    let Some(binary) = program("prometheus") else {
        return;
    };
    // Any task at all meets this threshold, in a container as well as on a host.
    let agent = Served::agent(&["--eviction-hard=pid.available<100.0%"]);
    let config = format!(
        "scrape_configs: [{{job_name: evictcast, scrape_interval: 1s, static_configs: [{{targets: \
         ['{}']}}]}}]",
        agent.address
    );
    let home = Tree::new().file("/prometheus.yml", config);
    let prometheus = Served::prometheus(&binary, &home, &[]);

    let series = eventually("the condition in Prometheus", || {
        let (_, body) = prometheus.get("/api/v1/query?query=evictcast_node_condition%3D%3D1");
        let answer: Value = serde_json::from_str(&body).ok()?;
        answer["data"]["result"]
            .as_array()
            .filter(|series| !series.is_empty())
            .cloned()
    });
    let labels = |series: &Value| {
        ["condition", "status"]
            .map(|label| series["metric"][label].as_str().unwrap())
            .join("=")
    };
    let found: BTreeSet<String> = series.iter().map(labels).collect();
    assert_eq!(
        found,
        [
            "DiskPressure=false",
            "MemoryPressure=false",
            "PIDPressure=true"
        ]
        .map(String::from)
        .into()
    );
}

/// A scrape with every family in it, and with label values that need escaping.
static FULL_SCRAPE: LazyLock<String> = LazyLock::new(full_scrape);

fn full_scrape() -> String {
    let config = "evictionHard: {memory.available: 1Gi, nodefs.inodesFree: 1%, pid.available: \
                  1%}\nevictionSoft: {memory.available: 7Gi, pid.available: \
                  2%}\nevictionSoftGracePeriod: {memory.available: 1m, pid.available: 0s}";
    let tree = Tree::bare()
        .config(config)
        .kubelet(100, "--node-labels=karpenter.sh/nodepool=web")
        .disk(1, "/var/lib/containerd", "xfs");
    let name = "a\"b\\c\nd";
    let stuck = json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}});
    let victim = pod(
        name,
        json!({"limits": {"ephemeral-storage": "1Mi", "memory": "1Mi"}}),
        stuck,
    );
    let growing = std::sync::atomic::AtomicI64::new(1);
    let was_listed = std::sync::atomic::AtomicBool::new(false);
    let url = kubelet(None, move |request| match request.path.as_str() {
        "/pods" => {
            let drained = json!({
                "status": {
                    "phase": "Failed",
                    "conditions": [
                        {
                            "type": "DisruptionTarget",
                            "status": "True",
                            "reason": "EvictionByEvictionAPI",
                        },
                    ],
                },
            });
            // A pod that has ended by the first round is no news.
            let late = was_listed
                .swap(true, std::sync::atomic::Ordering::Relaxed)
                .then(|| pod("late", json!({}), drained));
            (
                200,
                list([victim.clone()].into_iter().chain(late)).to_string(),
            )
        }
        "/stats/summary" => {
            let size = growing.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            let used = json!({
                "ephemeral-storage": {"usedBytes": MI},
                "containers": [{"name": "app", "memory": {"rssBytes": MI - 1}}],
            });
            (
                200,
                summary(jiff::Timestamp::now(), 6144, [stats(name, size, used)]).to_string(),
            )
        }
        _ => (404, String::new()),
    });
    let tree = tree
        .file("/proc/vmstat", "oom_kill 0\n")
        .file("/proc/100/cgroup", "0::/kubelet\n")
        .file(
            "/sys/fs/cgroup/kubelet/memory.pressure",
            "full avg10=0.00\n",
        );
    let tree = tree.file(format!("/{name}/pods/uid-{name}/etc-hosts"), "");
    let record = format!("--record={}", tree.at("/recording").display());
    let (_server, publish) = crate::publish::api_server(|_| 200);
    let agent = tree.agent(&[
        &format!("--root-dir=/{name}"),
        &url,
        &record,
        &publish[0],
        &publish[1],
        &publish[2],
    ]);
    // Growth and a death each take two rounds.
    eventually("a rate and a death", || {
        Some(agent.get("/metrics").1)
            .filter(|scrape| scrape.contains("pod_growth") && scrape.contains("pod_death"))
    })
}

#[test]
fn promtool_finds_nothing_to_complain_of() {
    let Some(promtool) = program("promtool") else {
        return;
    };
    let scrape = &*FULL_SCRAPE;
    let series: Vec<_> = scrape
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| line.rsplit_once(' ').unwrap().0)
        .collect();
    assert_eq!(
        series.len(),
        series.iter().collect::<BTreeSet<_>>().len(),
        "a series is repeated"
    );

    let home = Tree::new().file("/scrape", scrape);
    let input = File::open(home.at("/scrape")).unwrap();
    let outcome = Outcome::of(
        Command::new(promtool)
            .args(["check", "metrics"])
            .stdin(input),
    );
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn the_manuals_metrics_are_those_of_a_scrape() {
    let scrape = &*FULL_SCRAPE;
    // A limit's warning and a page's culprit take minutes to build up, and the demo has had hours.
    let demo = Served::start(
        Command::new(evictcast_testkit::run::binary()).arg("demo"),
        "listening on",
    );
    let simulated = |node: &str| {
        let path = format!("/nodes/{node}/metrics");
        eventually("the demo", || {
            Some(demo.get(&path)).filter(|(code, _)| *code == 200)
        })
        .1
    };
    let limits = simulated("batch-1");
    let causes = simulated("api-1");
    let lines = scrape
        .lines()
        .chain(limits.lines().filter(|line| line.contains("pod_limit_")))
        .chain(causes.lines().filter(|line| line.contains("_culprit")));

    let generic = |name: &str| {
        if let Some((stem, _)) = name
            .strip_suffix("_per_second")
            .and_then(|rest| rest.rsplit_once('_'))
        {
            format!("{stem}_UNIT_per_second")
        } else {
            match name.rsplit_once('_') {
                Some((stem, "bytes" | "inodes" | "pids"))
                    if !["evictcast_pod_request", "evictcast_recording_size"].contains(&stem) =>
                {
                    format!("{stem}_UNIT")
                }
                _ => name.to_owned(),
            }
        }
    };
    let label = regex::Regex::new(r#"[{,](\w+)=""#).unwrap();
    let mut metrics: BTreeMap<String, (BTreeSet<&str>, &str)> = BTreeMap::new();
    for line in lines {
        if let Some((name, help)) = line
            .strip_prefix("# HELP ")
            .and_then(|rest| rest.split_once(' '))
        {
            metrics
                .entry(generic(name))
                .or_insert((BTreeSet::new(), help));
        } else if let Some((name, _)) = line.split_once('{') {
            let names = label
                .captures_iter(line)
                .map(|found| found.extract::<1>().1[0]);
            metrics.get_mut(&generic(name)).unwrap().0.extend(names);
        }
    }
    let rows = metrics.into_iter().map(|(name, (labels, help))| {
        format!(
            "| `{name}` | {} | {help} |\n",
            labels.into_iter().collect::<Vec<_>>().join(", ")
        )
    });
    let table = "\n| Metric | Labels | Value |\n|---|---|---|\n".to_owned()
        + &rows.collect::<String>()
        + "\n";
    evictcast_testkit::generated::assert_generated("docs/reference/metrics.md", &table);
}
