//! `agent --watch-pods`, against a scripted API server and a kubelet from before 1.33.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use evictcast_testkit::api_server::kubeconfig;
use evictcast_testkit::kubelet::{kubelet, list, patched, pod, stats, summary};
use evictcast_testkit::run::{Served, eventually};
use evictcast_testkit::server::{Reply, Request, StandIn, reply};
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(Default)]
struct Cluster {
    is_away: AtomicBool,
    /// Whether the kubelet gives `/pods`, as one from 1.33 does.
    kubelet_lists: AtomicBool,
    watch: Mutex<Option<Sender<String>>>,
    /// Of each request to the API server, whether it is a watch, and its `resourceVersion`.
    asked: Mutex<Vec<(bool, String)>>,
    asked_of_kubelet: Mutex<Vec<String>>,
}

fn running(name: &str) -> Value {
    pod(name, json!({}), json!({}))
}

impl Cluster {
    fn answer(&self, request: &Request) -> Reply {
        assert!(request.query["fieldSelector"].starts_with("spec.nodeName=node-1"));
        let is_watch = request.query.contains_key("watch");
        let version = request.query["resourceVersion"].clone();
        if self.is_away.load(Ordering::Relaxed) {
            return Reply::HangUp;
        }
        self.asked.lock().unwrap().push((is_watch, version));
        if !is_watch {
            let metadata = json!({"metadata": {"resourceVersion": "10"}});
            return reply(
                200,
                patched(list([running("cart"), running("web")]), metadata),
            );
        }
        let (sender, events) = mpsc::channel();
        *self.watch.lock().unwrap() = Some(sender);
        Reply::Stream(events)
    }

    fn answer_as_kubelet(&self, request: &Request) -> Reply {
        self.asked_of_kubelet
            .lock()
            .unwrap()
            .push(request.path.clone());
        let used = [stats("cart", 900, json!({})), stats("web", 5, json!({}))];
        match request.path.as_str() {
            "/stats/summary" => reply(200, summary(Timestamp::now(), 6144, used)),
            "/metrics" => reply(200, "kubernetes_build_info{git_version=\"v1.32.4\"} 1"),
            "/pods" if self.kubelet_lists.load(Ordering::Relaxed) => {
                reply(200, list([running("web")]))
            }
            _ => reply(403, ""),
        }
    }

    fn tell(&self, kind: &str, object: Value, version: &str) {
        let object = patched(object, json!({"metadata": {"resourceVersion": version}}));
        let watch = eventually("a watch", || self.watch.lock().unwrap().clone());
        watch
            .send(format!("{}\n", json!({"type": kind, "object": object})))
            .unwrap();
    }

    fn end_watch(&self) {
        eventually("a watch", || self.watch.lock().unwrap().take());
    }
}

fn start(tree: Tree) -> (Arc<Cluster>, Served, Tree) {
    start_as("node-1", tree)
}

fn start_as(node: &str, tree: Tree) -> (Arc<Cluster>, Served, Tree) {
    let cluster = Arc::new(Cluster::default());
    let shared = Arc::clone(&cluster);
    let server = StandIn::start(move |request| shared.answer(request));
    let shared = Arc::clone(&cluster);
    let url = kubelet(None, move |request| shared.answer_as_kubelet(request));
    let tree = tree.file(
        "/config",
        kubeconfig(json!({"server": server.url}), json!({})),
    );
    let login = format!("--kubeconfig={}", tree.at("/config").display());
    let agent = tree.agent(&[&url, &login, "--watch-pods", "--node-name", node]);
    (cluster, agent, tree)
}

fn first_in_line(name: &str) -> String {
    format!("pod_eviction_rank{{namespace=\"shop\",pod=\"{name}\",signal=\"memory.available\"}} 1")
}

#[test]
fn pods_that_are_deleted_at_once_are_named_with_their_own_words() {
    let (cluster, agent, _tree) = start(Tree::with_kubelet(""));
    let scrape = agent.wait_for(&first_in_line("cart"));
    assert!(
        !scrape.lines().any(|line| line.contains("reader_up")
            && line.ends_with(" 0")
            && !line.contains("oom")),
        "{scrape}"
    );

    let failed = |name, message| {
        let status = json!({"phase": "Failed", "reason": "Evicted", "message": message});
        let deleted = json!({"deletionTimestamp": Timestamp::now()});
        patched(
            running(name),
            json!({"metadata": deleted, "status": status}),
        )
    };
    let evicted = "The node was low on resource: memory. ";
    let rejected = "Pod was rejected: The node had condition: [MemoryPressure]. ";
    // A drain that marks a pod and never deletes it has killed nothing.
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
    cluster.tell(
        "MODIFIED",
        patched(running("web"), json!({"status": {"conditions": [mark]}})),
        "11",
    );
    cluster.tell("DELETED", failed("cart", evicted), "11");
    cluster.tell("ADDED", running("newcomer"), "12");
    cluster.tell("DELETED", failed("newcomer", rejected), "13");

    agent.wait_for(&first_in_line("web"));
    let list: Value = serde_json::from_str(&agent.get("/api/v1/deaths").1).unwrap();
    let deaths = list["deaths"].as_array().unwrap().iter();
    let mut deaths: Vec<_> = deaths
        .map(|death| ["name", "cause", "message"].map(|key| death[key].as_str().unwrap().trim()))
        .collect();
    deaths.sort_unstable();
    assert_eq!(
        deaths,
        [
            ["cart", "node-pressure", evicted.trim()],
            ["newcomer", "rejected", rejected.trim()]
        ]
    );
    assert!(
        !cluster
            .asked_of_kubelet
            .lock()
            .unwrap()
            .contains(&"/pods".to_owned())
    );
}

#[test]
fn a_watch_goes_on_from_its_last_version_and_lists_again_when_that_has_expired() {
    let (cluster, _agent, _tree) = start(Tree::with_kubelet(""));
    cluster.tell("BOOKMARK", json!({}), "20");
    cluster.end_watch();
    cluster.tell("ERROR", json!({"kind": "Status", "code": 410}), "");
    let asked = eventually("the next watch", || {
        Some(cluster.asked.lock().unwrap().clone()).filter(|asked| asked.len() >= 5)
    });
    let expected = [
        (false, "0"),
        (true, "10"),
        (true, "20"),
        (false, "20"),
        (true, "10"),
    ];
    assert_eq!(
        asked,
        expected.map(|(is_watch, version)| (is_watch, version.to_owned()))
    );
}

#[test]
fn while_the_api_server_is_away_the_pods_are_unknown_or_come_from_the_kubelet() {
    let (cluster, agent, tree) = start(Tree::with_kubelet(""));
    agent.wait_for(&first_in_line("cart"));
    cluster.is_away.store(true, Ordering::Relaxed);
    cluster.end_watch();
    agent.wait_for("reader_up{reader=\"pods\"} 0");
    let _tree = tree.memory_available(3 << 30);
    agent.wait_for("signal_available_bytes{signal=\"memory.available\"} 3221225472");

    cluster.kubelet_lists.store(true, Ordering::Relaxed);
    let scrape = agent.wait_for(&first_in_line("web"));
    assert!(scrape.contains("reader_up{reader=\"watch\"} 0"));
    cluster.is_away.store(false, Ordering::Relaxed);
    agent.wait_for(&first_in_line("cart"));
}

#[test]
fn a_container_whose_cgroup_has_gone_did_not_survive_whatever_a_stale_status_says() {
    const PODS: &str = "/sys/fs/cgroup/kubepods";
    let with_kills = |tree: Tree, kills: u32| {
        let events = format!("oom 0\noom_kill {kills}\n");
        tree.file(format!("{PODS}/poduid-cart/c1/memory.events"), &events)
            .file(format!("{PODS}/poduid-cart/memory.events"), &events)
            .file(format!("{PODS}/memory.events"), &events)
            .file("/proc/vmstat", format!("oom_kill {kills}\n"))
    };
    let (cluster, agent, tree) = start(with_kills(Tree::with_kubelet(""), 0));
    let status = json!({"name": "app", "containerID": "containerd://c1", "state": {"running": {}}});
    let more = json!({"status": {"containerStatuses": [status]}});
    cluster.tell("MODIFIED", patched(running("cart"), more), "11");
    agent.wait_for("reader_up{reader=\"oom\"} 1");
    let tree = with_kills(tree, 1);
    agent.wait_for("oom_kills_total{scope=\"node\"} 1");
    let _tree = tree.remove(&format!("{PODS}/poduid-cart/c1"));

    let death = eventually("the death", || {
        let list: Value = serde_json::from_str(&agent.get("/api/v1/deaths").1).ok()?;
        list["deaths"].get(0).cloned()
    });
    assert_eq!(
        (&death["name"], &death["survived"]),
        (&json!("cart"), &json!(false))
    );
}

#[test]
fn a_node_name_that_is_not_the_kubelets_is_a_fault() {
    let (_cluster, mut agent, _tree) = start_as("node-1.example.com", Tree::with_kubelet(""));
    agent.wait_for_log("--node-name is node-1.example.com, but the kubelet's node is node-1");
    agent.wait_for("reader_up{reader=\"pods\"} 0");
}

#[test]
fn a_static_pod_that_has_no_mirror_is_no_orphan() {
    let directory = |uid: &str| format!("/var/lib/kubelet/pods/{uid}/etc-hosts");
    let tree = Tree::with_kubelet("")
        .file(directory("uid-cart"), "")
        .file(directory("5d6f0e1a9c3b4f7e8a2d1c0b9e8f7a6d"), "")
        .file(directory("1b4e28ba-2fa1-11d2-883f-0016d3cca427"), "");
    let (_cluster, agent, _tree) = start(tree);
    agent.wait_for("pod_directories_orphaned 1");
}
