//! Stand-in nodes, and a network namespace in which a real API server will proxy to them.

use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api_server::{Cluster, running, with};
use crate::certificates::{self_signed, server_config};
use crate::kubelet::{list, patched, pod, stats, summary};
use crate::run::program;
use crate::server::StandIn;
use crate::tree::{fixture, read_json};

/// The API server refuses to proxy to loopback.
pub const ADDRESS: &str = "192.0.2.10";
pub const API_FLAGS: &[&str] = &["--kubelet-preferred-address-types=InternalIP"];
const INSIDE: &str = "EVICTCAST_TEST_NAMESPACE";

/// Runs this program again with these arguments, in a network namespace that has only loopback.
/// It is true in that second run, and false in the first once the second has succeeded.
pub fn is_in_own_network(args: &[&str]) -> bool {
    let [Some(unshare), Some(ip), Some(_)] = ["unshare", "ip", "kube-apiserver"].map(program)
    else {
        return false;
    };
    if std::env::var_os(INSIDE).is_some() {
        for words in [
            "link set lo up".to_owned(),
            format!("address add {ADDRESS}/32 dev lo"),
        ] {
            assert!(
                Command::new(&ip)
                    .args(words.split(' '))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        return true;
    }
    let mut again = Command::new(unshare);
    again
        .args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"))
        .arg("--net");
    assert!(
        again
            .arg(std::env::current_exe().unwrap())
            .args(args)
            .env(INSIDE, "1")
            .status()
            .unwrap()
            .success()
    );
    false
}

#[derive(Clone)]
pub struct StandInNode {
    pub object: Value,
    pub summary: Value,
    /// The time that the summary was made with.
    pub made: String,
    pub configz: Value,
    pub pods: Value,
}

pub fn cart(node: &str) -> Value {
    let owner = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "cart-7d9f",
        "uid": "cart",
        "controller": true,
    });
    let metadata = json!({"labels": {"pod-template-hash": "7d9f"}, "ownerReferences": [owner]});
    pod(
        &format!("cart-{node}"),
        json!({"requests": {"memory": "512Mi"}}),
        json!({"metadata": metadata, "spec": {"nodeName": node}}),
    )
}

impl StandInNode {
    /// A node of 8Gi with this many MiB available, and a soft threshold of 500Mi. Its cart is over
    /// its request, and its database is larger but within its own.
    pub fn new(name: &str, available: i64) -> Self {
        let conditions = [
            ("Ready", "True"),
            ("MemoryPressure", "False"),
            ("DiskPressure", "False"),
            ("PIDPressure", "False"),
        ];
        let object = json!({
            "metadata": {"name": name, "labels": {"karpenter.sh/nodepool": name.split('-').next()}},
            "status": {
                "capacity": {"memory": "8Gi", "hugepages-2Mi": "0"},
                "conditions": conditions.map(|(kind, status)| json!({
                    "type": kind,
                    "status": status,
                })),
                "nodeInfo": {
                    "kubeletVersion": "v1.34.3",
                    "operatingSystem": "linux",
                    "containerRuntimeVersion": "containerd://2.1.4",
                },
            },
        });
        let configz = json!({
            "kubeletconfig": {
                "evictionHard": {
                    "memory.available": "300Mi",
                    "nodefs.available": "10%",
                    "nodefs.inodesFree": "5%",
                    "imagefs.available": "10%",
                    "imagefs.inodesFree": "5%",
                },
                "evictionSoft": {"memory.available": "500Mi"},
                "evictionSoftGracePeriod": {"memory.available": "1m"},
                "evictionMaxPodGracePeriod": 60,
                "enforceNodeAllocatable": ["pods"],
                "podPidsLimit": 4096,
            },
        });
        let database = pod(
            &format!("db-{name}"),
            json!({"requests": {"memory": "3Gi"}}),
            json!({"spec": {"nodeName": name}}),
        );
        let used = [
            stats(&format!("cart-{name}"), 1434, json!({})),
            stats(&format!("db-{name}"), 2048, json!({})),
        ];
        let summary = patched(
            summary(Timestamp::now(), available, used),
            json!({"node": {"nodeName": name}}),
        );
        Self {
            object,
            made: summary["node"]["memory"]["time"]
                .as_str()
                .unwrap()
                .to_owned(),
            summary,
            configz,
            pods: list([cart(name), database]),
        }
    }

    /// The runtime has a disk of its own, with this many MiB left and no threshold.
    pub fn with_unwatched_disk(mut self, available: i64) -> Self {
        let disk = json!({
            "availableBytes": available << 20,
            "capacityBytes": 200_i64 << 30,
            "inodesFree": 900_000,
            "inodes": 2_000_000,
        });
        self.summary["node"]["runtime"] = json!({"imageFs": disk, "containerFs": disk});
        self.configz["kubeletconfig"]["evictionHard"]
            .as_object_mut()
            .unwrap()
            .retain(|signal, _| !signal.starts_with("imagefs"));
        self
    }

    pub fn with_condition(mut self, index: usize, status: &str) -> Self {
        self.object["status"]["conditions"][index]["status"] = status.into();
        self
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap()
    }

    pub fn answer(&self, path: &str) -> (u16, String) {
        match path {
            "/stats/summary" => {
                // A real kubelet goes on measuring. A test may have given an old time on purpose.
                let summary = self.summary.to_string();
                (
                    200,
                    summary.replace(&self.made, &format!("{:.0}", Timestamp::now())),
                )
            }
            "/configz" => (200, self.configz.to_string()),
            "/pods" => (200, self.pods.to_string()),
            _ => (404, String::new()),
        }
    }

    /// Serves its kubelet over TLS, and gives the Node that leads there.
    pub fn serve(self) -> Value {
        let object = self.object.clone();
        at_port(object, serve_kubelet(move |path| self.answer(path)))
    }
}

pub fn serve_kubelet(answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static) -> u16 {
    let tls = server_config(&self_signed("kubelet", false, 2999), None);
    StandIn::start_on(ADDRESS, Some(tls), move |request| {
        answer(request.target.as_str())
    })
    .address
    .port()
}

pub fn at_port(node: Value, port: u16) -> Value {
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": ADDRESS}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
    });
    patched(node, json!({"status": status}))
}

/// Adds web-0 and so on, which one stand-in kubelet serves. Each has 100 pods, whose figures are
/// those of a pod in a real kubelet's summary.
pub fn add_busy_nodes(cluster: &Cluster, count: usize) {
    const PODS: usize = 100;

    let mut node = StandInNode::new("web", 4000);
    let real = read_json(fixture("recordings/single-disk/snapshot/summary.json"))["pods"][0].take();
    let uid = |number| format!("uid-{number}");
    let stats = |number| with(real.clone(), "podRef.uid", uid(number));
    let pod = |number| {
        with(
            running("shop", &format!("web-{number}")),
            "metadata.uid",
            uid(number),
        )
    };
    node.summary["pods"] = (0..PODS).map(stats).collect();
    node.pods["items"] = (0..PODS).map(pod).collect();

    // The node's figures must stay fresh however long a benchmark runs.
    let summary = node.summary.to_string();
    let first_time = node.made.clone();
    let others = ["/configz", "/pods", "/healthz"].map(|path| (path, node.answer(path)));
    let port = serve_kubelet(
        move |path| match others.iter().find(|(known, _)| *known == path) {
            Some((_, answer)) => answer.clone(),
            None => (
                200,
                summary.replace(&first_time, &format!("{:.0}", Timestamp::now())),
            ),
        },
    );
    let named = |number| {
        with(
            node.object.clone(),
            "metadata.name",
            format!("web-{number}"),
        )
    };
    cluster.add(
        "nodes",
        (0..count).map(|number| at_port(named(number), port)),
    );
}
