//! Memory limits in `pods`, and deaths, OOM kills and stalls in the agent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use evictcast_testkit::kubelet::{MI, kubelet, kubelet_with, list, pod, stats, summary};
use evictcast_testkit::run::{eventually, evictcast};
use evictcast_testkit::tree::Tree;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

fn limited(name: &str, patch: Value) -> Value {
    pod(name, json!({"limits": {"memory": "1000Mi"}}), patch)
}

fn using(name: &str, rss: i64, working_set: i64, patch: Value) -> Value {
    let memory = json!({"rssBytes": rss * MI, "workingSetBytes": working_set * MI});
    let mut stats = stats(name, working_set, patch);
    stats["containers"] = json!([{"name": "app", "memory": memory}]);
    stats["memory"] = memory;
    stats
}

fn killed(at: Timestamp) -> Value {
    let exit = json!({
        "exitCode": 137,
        "reason": "OOMKilled",
        "finishedAt": format!("{at:.0}"),
        "containerID": "containerd://old",
    });
    json!({
        "status": {
            "containerStatuses": [
                {
                    "name": "app",
                    "restartCount": 6,
                    "containerID": "containerd://new",
                    "state": {"running": {}},
                    "lastState": {"terminated": exit},
                },
            ],
        },
    })
}

#[test]
fn memory_is_judged_by_what_cannot_be_reclaimed() {
    let now: Timestamp = "2026-03-02T10:00:00Z".parse().unwrap();
    let tmpfs = json!({"spec": {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}});
    let pods = list([
        limited("database", json!({})),
        limited("heap", json!({})),
        limited("leak", json!({})),
        limited("render", killed(now - SignedDuration::from_mins(3))),
        limited("tmpfs", tmpfs),
    ]);
    let at = |time, leak| {
        let shm = json!({"volume": [{"name": "shm", "usedBytes": 870 * MI}]});
        let used = [
            using("database", 100, 999, json!({})),
            using("heap", 900, 905, json!({})),
            using("leak", leak, leak, json!({})),
            using("render", 990, 990, json!({})),
            using("tmpfs", 100, 970, shm),
        ];
        summary(time, 4000, used).to_string()
    };
    let tree = Tree::new()
        .file("/pods", pods.to_string())
        .file("/before", at(now - SignedDuration::from_mins(1), 650))
        .file("/after", at(now, 700));
    let files = [
        ("pods", "/pods"),
        ("summary", "/before"),
        ("summary", "/after"),
    ]
    .map(|(flag, file)| format!("--{flag}-file={}", tree.at(file).display()));
    let ask = |more: &[&str]| {
        evictcast(
            &[
                &[
                    "pods",
                    "--eviction-hard=memory.available<100Mi",
                    &files[0],
                    &files[1],
                    &files[2],
                ],
                more,
            ]
            .concat(),
        )
    };
    let report = ask(&["-ojson"]).json();
    let row = |near: &Value| {
        format!(
            "{} {} {} {}",
            near["name"],
            near["usage"].as_i64().unwrap() / MI,
            near["threat"],
            near["seconds_left"]
        )
    };
    let rows: Vec<_> = report["near_limits"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect();
    assert_eq!(
        rows,
        [
            r#""leak" 700 true 360"#,
            r#""render" 990 true null"#,
            r#""tmpfs" 970 true null"#,
            r#""heap" 900 false null"#
        ]
    );
    let verdicts = ["database", "heap", "leak", "render", "tmpfs"]
        .map(|name| ask(&[name, "-ojson"]).json()["verdict"] == "near-limit");
    assert_eq!(verdicts, [false, false, true, true, true]);
    let text = ask(&["render"]).stdout;
    assert!(
        text.starts_with("shop/render uses 990Mi of 1000Mi")
            && text.contains("restarted 6 times")
            && text.contains("OOM-killed, 6 restarts"),
        "{text}"
    );
    assert!(
        ask(&["leak"])
            .stdout
            .contains("At the rate of the last 1m it meets the limit in 6m.")
    );
}

const PODS: &str = "/sys/fs/cgroup/kubepods.slice";
const POD: &str = "/sys/fs/cgroup/kubepods.slice/kubepods-poduid_render.slice";

fn counted(tree: Tree, kills: i64) -> Tree {
    let events = format!("oom {kills}\noom_kill {kills}\n");
    let tree = tree
        .file(format!("{PODS}/memory.events.local"), "oom 0\n")
        .file(format!("{POD}/memory.events.local"), &events);
    tree.file(format!("{PODS}/memory.events"), &events)
        .file(format!("{POD}/memory.events"), &events)
        .file("/proc/vmstat", format!("oom_kill {kills}\n"))
}

#[test]
fn deaths_that_no_pass_of_ours_saw_are_counted_named_and_recorded() {
    let rounds = AtomicUsize::new(0);
    let kill = OnceLock::new();
    let url = kubelet(None, move |request| {
        let path = request.target.as_str();
        rounds.fetch_add(usize::from(path == "/pods"), Ordering::Relaxed);
        let is_later = rounds.load(Ordering::Relaxed) > 1;
        let message =
            "The node was low on resource: memory. Threshold quantity: 500Mi, available: 100Mi. ";
        let evicted =
            json!({"status": {"phase": "Failed", "reason": "Evicted", "message": message}});
        let later = |patch| if is_later { patch } else { json!({}) };
        // The daemon's pod is evicted for PIDs, and removed before any status shows it.
        let daemon = (!is_later).then(|| pod("daemon", json!({}), json!({})));
        let pods = [
            pod("cart", json!({}), later(evicted)),
            limited(
                "render",
                if is_later {
                    killed(*kill.get_or_init(Timestamp::now))
                } else {
                    json!({})
                },
            ),
        ];
        let used = [
            using("cart", 50, 50, json!({})),
            using("render", 990, 990, json!({})),
            stats(
                "daemon",
                1,
                json!({"process_stats": {"process_count": 900}}),
            ),
        ];
        let counts = ["memory", "pid"].map(|signal| {
            format!(
                "kubelet_evictions{{eviction_signal=\"{signal}.available\"}} {}\n",
                4 + u8::from(is_later)
            )
        });
        match path {
            "/pods" => (200, list(pods.into_iter().chain(daemon)).to_string()),
            "/stats/summary" => (200, summary(Timestamp::now(), 6144, used).to_string()),
            "/metrics" => (200, counts.concat()),
            _ => (404, String::new()),
        }
    });
    let tree = counted(
        Tree::with_kubelet("evictionHard: {memory.available: 500Mi, pid.available: 5%}\n"),
        3,
    );
    let directory = tree.at("/recording").display().to_string();
    let agent = tree.agent(&[&url, "--record", &directory]);
    agent.wait_for(r#"oom_kills_total{scope="pod"} 0"#);
    agent.wait_for(r#"deaths_total{cause="node-pressure"} 0"#);
    let tree = counted(tree, 4);
    agent.wait_for(r#"node_condition{condition="MemoryPressure",status="true"} 1"#);
    agent.wait_for(r#"node_condition{condition="PIDPressure",status="true"} 1"#);
    let scrape = agent.wait_for(r#"deaths_total{cause="node-pressure"} 2"#);
    for part in [
        r#"eviction_imminent{outcome="eviction",signal="memory.available"} 1"#,
        r#"deaths_total{cause="oom-limit"} 1"#,
        r#"oom_kills_total{scope="pod"} 1"#,
        "pod=\"render\",container=\"app\",cause=\"oom-limit\",resource=\"memory\",signal=\"\",\
         culprit=\"shop/render\"",
        r#"pod="daemon",container="",cause="node-pressure",resource="pids",signal="pid.available""#,
    ] {
        assert!(scrape.contains(part), "{part}: {scrape}");
    }
    agent.stop();
    let replayed = evictcast(&["replay", &directory]).stdout;
    for part in [
        "MemoryPressure is True",
        "shop/cart: The node was low",
        "the container reached its own memory limit",
        "it last used 990Mi of a limit of 1000Mi",
    ] {
        assert!(replayed.contains(part), "{part}: {replayed}");
    }
    let restarted = tree.agent(&["--record", &directory]);
    let recalled = || {
        serde_json::from_str::<Value>(&restarted.get("/api/v1/deaths").1).unwrap()["deaths"]
            .as_array()
            .filter(|deaths| deaths.len() == 3)
            .cloned()
    };
    let cart = eventually("the recorded deaths", recalled)
        .into_iter()
        .find(|death| death["name"] == "cart")
        .unwrap();
    assert_eq!(
        (&cart["threshold_kind"], &cart["limit"], &cart["usage"]),
        (&json!("hard"), &json!(500 * MI), &json!(50 * MI))
    );
}

#[test]
fn only_the_daemons_stalls_warn_and_a_kernel_without_psi_says_so() {
    let pressure = |percent| {
        format!(
            "some avg10=99.00 avg60=0 avg300=0 total=0\nfull avg10={percent}.00 avg60=0 avg300=0 \
             total=0\n"
        )
    };
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 100Mi}")
        .file("/proc/100/cgroup", "0::/system.slice/kubelet.service\n");
    assert!(
        tree.run(&["status"])
            .stdout
            .contains("cannot be detected here: the kernel has no PSI")
    );
    assert_eq!(tree.json(&["status"])["thrashing"]["warning"], Value::Null);
    let own = "/sys/fs/cgroup/system.slice/kubelet.service/memory.pressure";
    let tree = tree
        .file("/proc/pressure/memory", pressure(90))
        .file("/sys/fs/cgroup/memory.pressure", pressure(90))
        .file(own, pressure(0));
    tree.agent(&[]).wait_for("thrashing 0");
    let tree = tree.file(own, pressure(40));
    assert!(
        tree.run(&["status"])
            .stdout
            .starts_with("THRASHING: the kubelet spends 40% of its time waiting")
    );
    let agent = tree.agent(&[]);
    assert!(
        agent
            .wait_for("thrashing 1")
            .contains("memory_stall_ratio{daemon=\"kubelet\"} 0.4\n")
    );
    assert!(
        evictcast(&["status", &format!("--agent-url=http://{}", agent.address)])
            .stdout
            .starts_with("THRASHING")
    );
}

#[test]
fn on_kind_the_kubelets_stalls_are_found_under_the_slice_that_it_shares_with_the_pods() {
    let tree = Tree::with_kubelet("")
        .file("/proc/100/cgroup", "0::/../../../../kubelet.service\n")
        .file(
            "/sys/fs/cgroup/kubelet.slice/kubelet.service/memory.pressure",
            "full avg10=40.00 avg60=0\n",
        );
    assert_eq!(
        tree.json(&["status"])["thrashing"]["stalls"]["kubelet"]["ratio"],
        0.4
    );
}

#[test]
fn a_container_under_memory_qos_is_throttled_and_not_killed() {
    let limit = json!({
        "namespace": "shop",
        "name": "render",
        "kind": "containermemory.limit",
        "part": "app",
        "usage": 890 * MI,
        "limit": 1000 * MI,
        "throttled_at": 900 * MI,
        "warning": false,
    });
    let tree = Tree::with_kubelet("");
    let mut status = tree.json(&["status"]);
    status["limits"] = json!([limit]);
    let agent =
        kubelet(None, move |_| (200, status.to_string())).replace("kubelet-url", "agent-url");
    let url = kubelet_with(list([limited("render", json!({}))]), || {
        summary(
            Timestamp::now(),
            6144,
            [using("render", 890, 890, json!({}))],
        )
    });
    let said = tree
        .run(&["pods", &url, &agent, "--growth-window=0"])
        .stdout;
    assert!(
        said.contains("is throttled from 900Mi on") && !said.contains("OOM-killed"),
        "{said}"
    );
}
