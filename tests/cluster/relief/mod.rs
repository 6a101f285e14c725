//! `relieve` and the controller on a real API server, whose nodes are stand-ins.

mod command;
mod controller;
mod scripted;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use evictcast_testkit::api_server::{Cluster, isolated};
use evictcast_testkit::fleet::{API_FLAGS, StandInNode, at_port, serve_kubelet};
use evictcast_testkit::kubelet::{patched, pod, stats, summary};
use evictcast_testkit::run::{Outcome, binary};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

type Hook = Box<dyn FnOnce() + Send>;

/// A kubelet on which `leak` takes 10Mi for each summary, and each summary is 5 s after the last.
/// `thumbs` and `ledger` come before it in the kubelet's order.
#[derive(Default)]
struct Kubelet {
    summaries: AtomicUsize,
    /// By name, the uids that the API server gave.
    uids: Mutex<Vec<(String, String)>>,
    has_recovered: AtomicBool,
    /// Runs before the summary of this number is given.
    hook: Mutex<Option<(usize, Hook)>>,
}

impl Kubelet {
    fn summary(&self) -> Value {
        let number = self.summaries.fetch_add(1, SeqCst);
        let due = self.hook.lock().unwrap().take_if(|(at, _)| *at == number);
        if let Some((_, hook)) = due {
            hook();
        }
        let number = i64::try_from(number).unwrap();
        let leaked = if self.has_recovered.load(SeqCst) {
            -3000
        } else {
            10 * number
        };
        let uids = self.uids.lock().unwrap();
        let pods = uids.iter().map(|(name, uid)| {
            let used = if name.starts_with("leak") {
                3000 + leaked
            } else {
                800
            };
            stats(name, used, json!({"podRef": {"uid": uid}}))
        });
        let at = Timestamp::now() + SignedDuration::from_secs(5 * number);
        summary(at, 720 - leaked, pods)
    }

    fn before_summary(&self, later: usize, hook: impl FnOnce() + Send + 'static) {
        let number = self.summaries.load(SeqCst) + later;
        *self.hook.lock().unwrap() = Some((number, Box::new(hook)));
    }
}

struct Lab {
    cluster: Cluster,
}

fn node(name: &str) -> Value {
    let allocatable = json!({"cpu": "4", "memory": "7Gi", "pods": "110"});
    let object = StandInNode::new(name, 0).object;
    patched(object, json!({"status": {"allocatable": allocatable}}))
}

fn page(status: &str, minutes_ago: i64) -> Value {
    let heartbeat = Timestamp::now() - SignedDuration::from_mins(minutes_ago);
    let heartbeat = format!("{heartbeat:.0}");
    json!({"type": "EvictionImminent", "status": status, "lastHeartbeatTime": heartbeat})
}

impl Lab {
    /// The cluster has the node `cool`, which has room.
    fn start() -> Arc<Self> {
        // No controller manager runs, so nothing would remove the taint that new nodes get.
        let flags = [
            API_FLAGS,
            &["--disable-admission-plugins=TaintNodesByCondition"],
        ];
        let cluster = Cluster::start(&flags.concat()).unwrap();
        cluster.add_namespace("shop");
        cluster.must("create priorityclass low --value=-10");
        cluster.must("create priorityclass lowest --value=-20");
        cluster.add("nodes", [node("cool")]);
        Arc::new(Self { cluster })
    }

    /// Its pods are named `leak-NODE`, `thumbs-NODE` and `ledger-NODE`.
    fn add_hot_node(&self, name: &str) -> Arc<Kubelet> {
        let kubelet = Arc::<Kubelet>::default();
        let served = Arc::clone(&kubelet);
        let configz = StandInNode::new(name, 0).configz;
        let port = serve_kubelet(move |path| match path {
            "/configz" => (200, configz.to_string()),
            _ => (200, served.summary().to_string()),
        });
        self.cluster.add("nodes", [at_port(node(name), port)]);
        for (app, class) in [("leak", ""), ("thumbs", "lowest"), ("ledger", "low")] {
            let pod = format!("{app}-{name}");
            let uid = self.add_pod(&pod, name, json!({"spec": {"priorityClassName": class}}));
            kubelet.uids.lock().unwrap().push((pod, uid));
        }
        kubelet
    }

    /// Binds a ready pod as the scheduler would, and gives its uid.
    fn add_pod(&self, name: &str, node: &str, patch: Value) -> String {
        let app = name.split('-').next().unwrap();
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": format!("{app}-7d9f"),
            "uid": app,
            "controller": true,
        });
        let labels = json!({"app": app, "pod-template-hash": "7d9f"});
        let plain = json!({
            "metadata": {"uid": null, "labels": labels, "ownerReferences": [owner]},
            "spec": {"nodeName": null, "containers": [{"name": "app", "image": app}]},
            "status": {
                "startTime": format!("{:.0}", Timestamp::now()),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        self.cluster
            .add_pods([pod(name, json!({}), patched(plain, patch))]);
        self.apply(&json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"namespace": "shop", "name": name},
            "target": {"name": node},
        }));
        self.field(&format!("pod {name} -n shop"), ".metadata.uid")
    }

    fn apply(&self, object: &Value) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, object.to_string()).unwrap();
        let path = file.path().display();
        self.cluster
            .must(&format!("create --validate=false -f {path}"));
    }

    fn add_budget(&self, name: &str, app: &str, allowed: i64) {
        let create = format!("create pdb {name} -n shop --selector=app={app} --min-available=1");
        self.cluster.must(&create);
        let status = json!({"status": {"observedGeneration": 1, "disruptionsAllowed": allowed}});
        let patch =
            format!("patch pdb {name} -n shop --subresource=status --type=merge -p {status}");
        self.cluster.must(&patch);
    }

    fn set_condition(&self, node: &str, condition: Value) {
        let patch = json!({"status": {"conditions": [condition]}});
        self.cluster.must(&format!(
            "patch node {node} --subresource=status -p {patch}"
        ));
    }

    fn field(&self, object: &str, path: &str) -> String {
        self.cluster
            .must(&format!("get {object} -o jsonpath={{{path}}}"))
    }

    fn taints(&self, node: &str) -> String {
        self.field(&format!("node {node}"), ".spec.taints[*].key")
    }

    /// The pods that are being deleted.
    fn evicted(&self, node: &str) -> Vec<String> {
        let mut pods = self.cluster.pods(&format!("spec.nodeName={node}"));
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
        pods.iter().map(name).collect()
    }

    fn events(&self, reason: &str) -> Vec<String> {
        let events = format!("events -A --field-selector=reason={reason}");
        let names = self.field(&events, ".items[*].involvedObject.name");
        names.split_whitespace().map(str::to_owned).collect()
    }

    fn run(&self, words: &str) -> Outcome {
        Outcome::of(isolated(binary(), &self.cluster.admin()).args(words.split(' ')))
    }

    fn relieve(&self, words: &str) -> Outcome {
        self.run(&format!("relieve --growth-window=0s {words}"))
    }
}
