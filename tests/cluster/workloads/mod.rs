//! A namespace on a real API server, its week in a real Prometheus, and a developer who may see
//! only that namespace.

mod check;
mod review;
mod without_proxy;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use evictcast_testkit::api_server::{Cluster, isolated, owner, with};
use evictcast_testkit::backfill::{Backfill, START, Tsdb};
use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::run::{Outcome, binary, eventually};
use evictcast_testkit::stack::StackNode;
use jiff::Timestamp;
use serde_json::{Value, json};

const DAY: i64 = 24 * 60;
const HASH: &str = "7d9f5c6b8d";

struct Shop {
    cluster: Cluster,
    prometheus: Tsdb,
    developer: PathBuf,
}

fn container(name: &str, request: &str, limit: Option<&str>) -> Value {
    let limits = limit.map(|limit| json!({"memory": limit}));
    let resources = json!({"requests": {"memory": request}, "limits": limits});
    json!({"name": name, "image": name, "resources": resources})
}

fn manifest(kind: &str, name: &str, pod: &Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let mut api_version = "apps/v1";
    if kind == "CronJob" {
        let template = with(template, "spec.restartPolicy", "OnFailure");
        spec = json!({"schedule": "0 2 * * *", "jobTemplate": {"spec": {"template": template}}});
        api_version = "batch/v1";
    }
    let metadata = json!({"namespace": "shop", "name": name});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// Each workload of the shop, as it is applied.
fn applied(name: &str) -> Value {
    let sized = |request, limit| json!({"containers": [container("app", request, limit)]});
    match name {
        "cart" => {
            let sidecar = with(container("proxy", "16Mi", None), "restartPolicy", "Always");
            let pod = with(
                sized("512Mi", None),
                "initContainers",
                json!([container("migrate", "8Mi", None), sidecar]),
            );
            with(manifest("Deployment", name, &pod), "spec.replicas", 2)
        }
        "cache" => {
            let volume = json!({"name": "data", "emptyDir": {"sizeLimit": "5Gi"}});
            manifest(
                "StatefulSet",
                name,
                &with(sized("256Mi", None), "volumes", json!([volume])),
            )
        }
        "export" => manifest("CronJob", name, &sized("1Gi", Some("1Gi"))),
        "idle" => manifest("Deployment", name, &sized("4Gi", None)),
        "tuned" => manifest("Deployment", name, &sized("64Mi", None)),
        _ => manifest("Deployment", name, &sized("1Gi", Some("2Gi"))),
    }
}

/// Makes the pods and their series together.
struct Week {
    data: Backfill,
    pods: Vec<Value>,
    /// The present minute.
    now: i64,
}

impl Week {
    /// It reaches past the present, which keeps the series fresh while a test runs.
    fn minutes(&self) -> RangeInclusive<i64> {
        self.now - 7 * DAY..=self.now + 30
    }

    fn node(&self, name: &str) -> StackNode {
        StackNode::new(name, self.minutes())
    }

    /// `used` has MiB by the minutes from the present.
    fn add_pod(&mut self, workload: &str, node: &str, used: impl Fn(i64) -> i64) -> String {
        let applied = applied(workload);
        let mut maker = ["ReplicaSet".to_owned(), format!("{workload}-{HASH}")];
        let mut name = format!("{workload}-{HASH}-b2xk{}", self.pods.len());
        if applied["kind"] == "StatefulSet" {
            maker = ["StatefulSet".to_owned(), workload.to_owned()];
            name = format!("{workload}-0");
        }
        let spec = &applied["spec"]["template"]["spec"];
        self.pods.push(json!({
            "metadata": {
                "namespace": "shop",
                "name": name,
                "labels": {"pod-template-hash": HASH},
                "ownerReferences": [owner("apps/v1", &maker[0], &maker[1], workload)],
            },
            "spec": with(spec.clone(), "nodeName", node),
            "status": {"phase": "Running"},
        }));

        let node = self.node(node);
        let minutes = self.minutes();
        let now = self.now;
        let maker = maker.each_ref().map(String::as_str);
        node.add_pod(&mut self.data, &name, maker, minutes.clone(), &|at| {
            Some(used(at - now))
        });
        for kind in ["requests", "limits"] {
            if let Some(size) = spec["containers"][0]["resources"][kind]["memory"].as_str() {
                let size: evictcast_signals::Quantity = size.parse().unwrap();
                node.size_pod(
                    &mut self.data,
                    &name,
                    kind,
                    minutes.clone(),
                    size.value() / MI,
                );
            }
        }
        name
    }

    fn add_cart(&mut self) {
        for node in ["web-1", "web-2"] {
            let pod = self.add_pod("cart", node, |_| 1200);
            let sidecar =
                format!(r#"node="{node}",namespace="shop",pod="{pod}",container="proxy""#);
            self.data.curve(
                "container_memory_working_set_bytes",
                &sidecar,
                self.minutes(),
                |_| Some(100 * MI),
            );
        }
        // A pod of the rollout before used more, and was evicted.
        let node = self.node("web-1");
        let old = "cart-6b8d7d9f5c-q2w4z";
        let died = self.now - 3 * DAY;
        let used = |at| (at <= died).then_some(1500);
        node.add_pod(
            &mut self.data,
            old,
            ["ReplicaSet", "cart-6b8d7d9f5c"],
            died - 60..=died + 20,
            &used,
        );
        node.size_pod(&mut self.data, old, "requests", died - 60..=died + 20, 512);
        let evicted = StackNode::new("web-1", died - 60..=died + 20);
        evicted.evict(&mut self.data, old, died + 1);
        let signal = format!(r#"{},eviction_signal="memory.available""#, node.on());
        self.data
            .curve("kubelet_evictions", &signal, self.minutes(), |at| {
                Some(i64::from(at > died))
            });
    }

    /// It is OOM-killed in one of its nightly runs, too fast for any figure to show.
    fn add_export(&mut self) {
        let node = self.node("web-1");
        for night in 1..7 {
            let began = self.now - night * DAY;
            let job = format!("export-{}", 29_453_880 + began);
            let pod = format!("{job}-x7k2p");
            let life = began..=began + 20;
            node.add_pod(&mut self.data, &pod, ["Job", &job], life.clone(), &|_| {
                Some(700)
            });
            node.size_pod(&mut self.data, &pod, "limits", life.clone(), 1024);
            if night == 2 {
                node.oom_kill(&mut self.data, &pod, life, &[began + 10]);
            }
        }
    }

    /// `web-2` has 600Mi left above the default threshold.
    fn new() -> Self {
        let now = (Timestamp::now().as_second() - START) / 60;
        let mut week = Self {
            data: Backfill::default(),
            pods: Vec::new(),
            now,
        };
        week.node("web-1").add(&mut week.data, &|_| Some(6000));
        week.node("web-2")
            .add(&mut week.data, &|_| Some(16_384 - 700));
        week.add_cart();
        week.add_export();
        week.add_pod("api", "web-2", |_| 900);
        week.add_pod("idle", "web-1", |_| 300);
        week.add_pod("ranker", "web-1", |at| (1808 + at * 80 / 60).max(200));
        week.add_pod("tuned", "web-1", |_| 400);
        let updates = "Pod resources updated by tuned: container 0: cpu request, memory request";
        week.pods.last_mut().unwrap()["metadata"]["annotations"] = json!({"vpaUpdates": updates});
        week.add_pod("cache", "web-1", |_| 200);
        let volume = r#"pod_namespace="shop",pod_name="cache-0",volume_name="data""#;
        week.data.curve(
            "ephemeral_storage_container_volume_usage",
            volume,
            week.minutes(),
            |at| Some((4096 + (at - now) * 512 / DAY) * MI),
        );
        week
    }
}

impl Shop {
    /// `None` if a program is missing.
    fn start() -> Option<Self> {
        let cluster = Cluster::start(&[])?;
        cluster.add_namespace("shop");
        let mut week = Week::new();
        let workloads = ["cart", "cache", "export", "idle", "tuned", "api", "ranker"].map(applied);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": workloads});
        std::fs::write(cluster.home.at("/shop.json"), list.to_string()).unwrap();
        cluster.must("create -f shop.json");
        cluster.add_pods(std::mem::take(&mut week.pods));
        cluster.add(
            "nodes",
            [("web-1", "90Gi"), ("web-2", "18Gi")].map(|(name, disk)| {
                let room = json!({"memory": "16284Mi", "ephemeral-storage": disk});
                let node = with(StandInNode::new(name, 0).object, "status.allocatable", room);
                with(node, "metadata.labels.disk", disk)
            }),
        );

        // A Prometheus is taken to be the cluster's if it has the UID of one of its pods.
        let uid = cluster.must("get pod cache-0 -n shop -o jsonpath={.metadata.uid}");
        let maker = r#"created_by_kind="StatefulSet",created_by_name="cache""#;
        let info = format!(r#"namespace="shop",pod="cache-0",uid="{uid}",{maker}"#);
        week.data
            .curve("kube_pod_info", &info, week.minutes(), |_| Some(1));

        // This has the rules of `view`, which only a controller manager would copy there.
        cluster.must("create serviceaccount developer -n shop");
        cluster.must(
            "create rolebinding developer -n shop \
         --clusterrole=system:aggregate-to-view --serviceaccount=shop:developer",
        );
        let developer = cluster.login_as("shop", "developer");
        eventually("the role", || {
            (cluster.kubectl(&developer, "get pods -n shop").code == 0).then_some(())
        });
        Some(Self {
            prometheus: week.data.prometheus("prometheus")?,
            cluster,
            developer,
        })
    }

    fn run_as(&self, kubeconfig: &Path, words: &str) -> Outcome {
        let mut command = isolated(binary(), kubeconfig);
        command.args(words.split(' '));
        if !words.contains("--prometheus") {
            command.arg(format!("--prometheus={}", self.prometheus.url));
        }
        Outcome::of(&mut command)
    }

    fn run(&self, words: &str) -> Outcome {
        self.run_as(&self.developer, words)
    }

    fn write(&self, name: &str, content: impl ToString) {
        std::fs::write(
            self.cluster.home.at(format!("/{name}")),
            content.to_string(),
        )
        .unwrap();
    }
}
