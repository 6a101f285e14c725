//! `agent --publish`, against a scripted API server. tests/chart has it on a real one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use evictcast_testkit::api_server::kubeconfig;
use evictcast_testkit::kubelet::{MI, kubelet, list, pod, stats, summary};
use evictcast_testkit::run::eventually;
use evictcast_testkit::server::{Reply, StandIn, reply};
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use serde_json::{Value, json};

const NODE: &str = "PATCH /api/v1/nodes/web-1/status";

pub(crate) struct ApiServer {
    /// The method and path, and the body, of each write that was taken.
    writes: Arc<Mutex<Vec<(String, Value)>>>,
    _home: Tree,
}

/// `code` answers each method and path, and 0 never does. Also gives the flags that publish there.
pub(crate) fn api_server(
    code: impl Fn(&str) -> u16 + Send + Sync + 'static,
) -> (ApiServer, [String; 3]) {
    let writes = Arc::<Mutex<Vec<_>>>::default();
    let log = Arc::clone(&writes);
    let server = StandIn::start(move |request| {
        let line = format!("{} {}", request.method, request.path);
        let status = code(&line);
        if status == 200 {
            log.lock().unwrap().push((line, request.json()));
        }
        if status == 0 {
            Reply::Stall
        } else {
            reply(status, "{}")
        }
    });
    let home = Tree::new().file(
        "/config",
        kubeconfig(json!({"server": server.url}), json!({})),
    );
    let flags = [
        "--publish".to_owned(),
        "--node-name=web-1".to_owned(),
        format!("--kubeconfig={}", home.at("/config").display()),
    ];
    (
        ApiServer {
            writes,
            _home: home,
        },
        flags,
    )
}

impl ApiServer {
    fn conditions(&self) -> Value {
        let writes = self.writes.lock().unwrap();
        writes
            .iter()
            .rfind(|(request, _)| request == NODE)
            .map_or(Value::Null, |(_, body)| {
                body["status"]["conditions"].clone()
            })
    }

    fn wait_for(&self, index: usize, status: &str) -> Value {
        eventually(status, || {
            Some(self.conditions()[index].clone()).filter(|condition| condition["status"] == status)
        })
    }

    fn event(&self, reason: &str) -> Value {
        eventually(reason, || {
            self.writes
                .lock()
                .unwrap()
                .iter()
                .map(|(_, body)| body)
                .find(|body| body["reason"] == reason)
                .cloned()
        })
    }
}

fn words(flags: &[String]) -> Vec<&str> {
    flags.iter().map(String::as_str).collect()
}

#[test]
fn a_page_reaches_the_node_the_victim_and_the_culprit_and_a_death_its_pod() {
    let began = Instant::now();
    let is_evicted = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_evicted);
    let url = kubelet(None, move |request| {
        let evicted = json!({
            "status": {
                "phase": "Failed",
                "reason": "Evicted",
                "message": "The node was low on resource: memory. ",
            },
        });
        let pods = [
            pod(
                "cart",
                json!({}),
                if flag.load(Relaxed) {
                    evicted
                } else {
                    json!({})
                },
            ),
            pod("etl", json!({"requests": {"memory": "64Gi"}}), json!({})),
        ];
        let used = [
            stats("cart", 100, json!({})),
            stats(
                "etl",
                10 + 300 * began.elapsed().as_secs().cast_signed(),
                json!({}),
            ),
        ];
        match request.path.as_str() {
            "/pods" => (200, list(pods).to_string()),
            "/stats/summary" => (200, summary(Timestamp::now(), 50, used).to_string()),
            _ => (404, String::new()),
        }
    });
    let (server, flags) = api_server(|_| 200);
    // The disks are those of this machine, so they get no threshold that could page first.
    let tree =
        Tree::with_kubelet("evictionHard: {memory.available: 100Mi}").memory_available(4000 * MI);
    let agent = tree.agent(&[words(&flags), vec![&url]].concat());
    agent.wait_for("pod_limit_warnings 0");
    let _tree = tree.memory_available(50 * MI);
    assert_eq!(server.wait_for(0, "True")["reason"], "memory.available");
    let about = |reason: &str| {
        let object = server.event(reason)["involvedObject"].clone();
        json!([object["kind"], object["name"], object["uid"]])
    };
    assert_eq!(about("EvictionImminent"), json!(["Node", "web-1", "web-1"]));
    assert_eq!(about("NextToBeEvicted"), json!(["Pod", "cart", "uid-cart"]));
    assert_eq!(
        about("CausingNodePressure"),
        json!(["Pod", "etl", "uid-etl"])
    );
    assert!(
        server.event("CausingNodePressure")["message"]
            .as_str()
            .unwrap()
            .contains("The kubelet would first evict shop/cart.")
    );
    is_evicted.store(true, Relaxed);
    assert_eq!(about("CauseOfDeath"), json!(["Pod", "cart", "uid-cart"]));

    assert_eq!(agent.stop().0, Some(0));
    let last: Vec<_> = server
        .conditions()
        .as_array()
        .unwrap()
        .iter()
        .map(|condition| json!([condition["type"], condition["status"]]))
        .collect();
    assert_eq!(
        last,
        [
            json!(["EvictionImminent", "Unknown"]),
            json!(["EvictionMisconfigured", "Unknown"])
        ]
    );
}

#[test]
fn a_critical_finding_is_a_condition_and_what_cannot_be_read_is_unknown() {
    let (server, flags) = api_server(|_| 200);
    let tree = Tree::with_kubelet(
        "evictionHard: {memory.available: 100Mi, nodefs.available: 0.1%}",
    )
    .disk(1, "/var/lib/containerd", "xfs");
    let _agent = tree.agent(&words(&flags));
    assert_eq!(server.wait_for(1, "True")["reason"], "imagefs-unwatched");
    server.wait_for(0, "False");
    let _tree = tree.file("/proc/meminfo", "");
    assert!(
        server.wait_for(0, "Unknown")["message"]
            .as_str()
            .unwrap()
            .contains("cannot be read")
    );
}

#[test]
fn a_server_that_hangs_holds_nothing_up_and_is_caught_up_with() {
    let is_up = Arc::new(AtomicBool::new(false));
    let was_asked = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_up);
    let asked = Arc::clone(&was_asked);
    let (server, flags) = api_server(move |_| {
        let code = if flag.load(Relaxed) { 200 } else { 0 };
        asked.store(true, Relaxed);
        code
    });
    let tree = Tree::with_kubelet("");
    let mut agent = tree.agent(&words(&flags));
    eventually("a request", || was_asked.load(Relaxed).then_some(()));
    let _tree = tree.memory_available(50 * MI);
    assert!(
        agent
            .wait_for("signal_available_bytes{signal=\"memory.available\"} 52428800")
            .contains("publish_up 0")
    );
    is_up.store(true, Relaxed);
    agent.wait_for_log("no whole answer within 10s");
    server.wait_for(0, "True");
    agent.wait_for("publish_up 1");
}

#[test]
fn a_refused_event_is_counted_and_blocks_no_condition() {
    let (server, flags) = api_server(|request| if request == NODE { 200 } else { 403 });
    let tree = Tree::with_kubelet("").memory_available(50 * MI);
    let mut agent = tree.agent(&words(&flags));
    agent.wait_for_log("Cannot write Events");
    server.wait_for(0, "True");
    eventually("the count", || {
        (!agent
            .get("/metrics")
            .1
            .contains("publish_events_dropped_total 0"))
        .then_some(())
    });
}

#[test]
fn it_needs_a_name_and_never_falls_back_to_someones_kubeconfig() {
    let tree = Tree::with_kubelet("");
    for (flags, said) in [
        ("--publish", "--node-name"),
        ("--publish --node-name=../pods", "kubectl get nodes"),
        ("--node-name=a", "--publish"),
        ("--publish --node-name=a", "give --kubeconfig"),
    ] {
        let mut command = std::process::Command::new(evictcast_testkit::run::binary());
        command
            .env_clear()
            .env("KUBECONFIG", tree.at("/none"))
            .args(["agent", "--web.listen-address=127.0.0.1:0", "--host-root"])
            .arg(tree.path());
        let outcome = evictcast_testkit::run::Outcome::of(command.args(flags.split(' ')));
        assert!(
            outcome.code == 2 && outcome.stderr.contains(said),
            "{flags}: {outcome:?}"
        );
    }
}
