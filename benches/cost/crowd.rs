//! An invented node that is full of pods, with its kubelet and its API server.
//!
//! Every pod has a limit on memory and one on storage, and its use wobbles. One of them is a Job's.
//! Twice a minute that finishes and is deleted, and the next takes its place.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use evictcast_testkit::api_server::kubeconfig;
use evictcast_testkit::certificates::{self_signed, server_config};
use evictcast_testkit::kubelet::{kubelet, patched, pod, stats, summary};
use evictcast_testkit::server::{Reply, Request, StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Map, Value, json};

use crate::host_tree;

const WOBBLE_PERIOD: Duration = Duration::from_secs(10);
const WOBBLES_PER_JOB: usize = 3;

pub(crate) struct Crowd {
    tree: Tree,
    kubelet_flag: String,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The pods' numbers. The last is the Job's.
    pods: Vec<usize>,
    watchers: Vec<Sender<String>>,
    /// The path of each request to the kubelet so far.
    asked: Vec<String>,
}

impl Crowd {
    pub(crate) fn start(pods: usize) -> Self {
        let state = Arc::new(Mutex::new(State {
            pods: (0..pods).collect(),
            watchers: Vec::new(),
            asked: Vec::new(),
        }));
        let certificate = self_signed("127.0.0.1", false, 2099);
        let tls = || Some(server_config(&certificate, None));
        let shared = Arc::clone(&state);
        let kubelet_flag = kubelet(tls(), move |request| {
            shared.lock().unwrap().answer_as_kubelet(request)
        });
        let shared = Arc::clone(&state);
        let api_server = StandIn::start_on("127.0.0.1", tls(), move |request| {
            shared.lock().unwrap().answer_as_api_server(request)
        });

        let cluster = json!({"server": api_server.url, "certificate-authority": "ca.crt"});
        let tree = host_tree::tree(pods)
            .file("/ca.crt", certificate.cert.pem())
            .file("/var/lib/kubelet/pki/kubelet.crt", certificate.cert.pem())
            .file(
                "/kubeconfig",
                kubeconfig(cluster, json!({"token": "secret"})),
            );
        let shared = Arc::clone(&state);
        let root = tree.path().to_owned();
        std::thread::spawn(move || keep_busy(&shared, &root));
        Self {
            tree,
            kubelet_flag,
            state,
        }
    }

    /// As the chart gives them with no values.
    pub(crate) fn default_flags(&self) -> Vec<String> {
        vec![
            format!("--host-root={}", self.tree.path().display()),
            format!("--kubeconfig={}", self.tree.at("/kubeconfig").display()),
            self.kubelet_flag.clone(),
            "--watch-pods".to_owned(),
            "--node-name=node-1".to_owned(),
            "--web.private-port=0".to_owned(),
        ]
    }

    /// With all that the chart can turn on.
    pub(crate) fn all_flags(&self) -> Vec<String> {
        let recording: PathBuf = self.tree.at("/recording");
        let mut flags = self.default_flags();
        flags.extend([
            format!("--record={}", recording.display()),
            "--publish".to_owned(),
        ]);
        flags
    }

    /// The requests to the kubelet since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().asked)
    }
}

fn keep_busy(state: &Mutex<State>, root: &Path) {
    loop {
        for _ in 0..WOBBLES_PER_JOB {
            std::thread::sleep(WOBBLE_PERIOD);
            for &n in &state.lock().unwrap().pods {
                host_tree::wobble_memory(root, n);
            }
        }
        let mut state = state.lock().unwrap();
        let finished = state.pods.pop().unwrap();
        let exit = json!({"name": "app", "state": {"terminated": {"reason": "Completed"}}});
        let status = json!({"status": {"phase": "Succeeded", "containerStatuses": [exit]}});
        let last = patched(running_pod(finished), status);
        state.tell("MODIFIED", &last);
        host_tree::remove_pod(root, finished);
        state.tell("DELETED", &last);

        let next = finished + 1;
        let status = json!({"status": {"phase": "Pending", "containerStatuses": []}});
        state.tell("ADDED", &patched(running_pod(next), status));
        host_tree::add_pod(root, next);
        state.tell("MODIFIED", &running_pod(next));
        state.pods.push(next);
    }
}

impl State {
    fn tell(&mut self, kind: &str, pod: &Value) {
        let line = format!("{}\n", json!({"type": kind, "object": pod}));
        self.watchers
            .retain(|watcher| watcher.send(line.clone()).is_ok());
    }

    fn answer_as_api_server(&mut self, request: &Request) -> Reply {
        if request.path != "/api/v1/pods" {
            return reply(200, "{}");
        }
        if request.query.contains_key("watch") {
            let (watcher, events) = mpsc::channel();
            self.watchers.push(watcher);
            return Reply::Stream(events);
        }
        let items: Value = self.pods.iter().copied().map(running_pod).collect();
        reply(
            200,
            json!({"metadata": {"resourceVersion": "1"}, "items": items}),
        )
    }

    fn answer_as_kubelet(&mut self, request: &Request) -> Reply {
        self.asked.push(request.path.clone());
        match request.path.as_str() {
            "/stats/summary" => {
                let used = self.pods.iter().zip(1..).map(|(n, mebibytes)| {
                    let mebibytes = mebibytes + fastrand::i64(0..3);
                    let storage = json!({"usedBytes": mebibytes << 20});
                    let more = json!({"cpu": padding(3), "ephemeral-storage": storage});
                    stats(&format!("p{n}"), mebibytes, more)
                });
                reply(200, summary(jiff::Timestamp::now(), 6000, used))
            }
            "/configz" => {
                // The tree's disk is this machine's, and the node must be calm however full that
                // is.
                let hard = json!({
                    "memory.available": "100Mi",
                    "nodefs.available": "1%",
                    "nodefs.inodesFree": "1%",
                    "imagefs.available": "1%",
                });
                reply(200, json!({"kubeletconfig": {"evictionHard": hard}}))
            }
            "/metrics" => {
                let version = "kubernetes_build_info{git_version=\"v1.34.3\"} 1\n";
                reply(
                    200,
                    version.to_owned() + &"kubelet_other_total 1\n".repeat(10_000),
                )
            }
            _ => reply(404, ""),
        }
    }
}

/// Keys that we do not read, to make an object as long as a real one.
fn padding(kib: usize) -> Map<String, Value> {
    (0..kib * 16)
        .map(|n| (format!("example.com/key-{n:05}"), json!("v".repeat(36))))
        .collect()
}

fn running_pod(n: usize) -> Value {
    let resources = json!({
        "requests": {"memory": "100Mi"},
        "limits": {"memory": "4Gi", "ephemeral-storage": "4Gi"},
    });
    let status = json!({
        "name": "app",
        "containerID": format!("containerd://c{n}"),
        "state": {"running": {}},
    });
    let more = json!({
        "metadata": {"annotations": padding(10), "resourceVersion": "1"},
        "status": {"containerStatuses": [status]},
    });
    pod(&format!("p{n}"), resources, more)
}
