//! An invented node that is full of pods: its host tree, its kubelet and its API server.

use std::sync::atomic::{AtomicI64, Ordering};

use evictcast_testkit::api_server::kubeconfig;
use evictcast_testkit::certificates::{self_signed, server_config};
use evictcast_testkit::kubelet::{kubelet, list, pod, stats, summary};
use evictcast_testkit::server::{StandIn, reply};
use evictcast_testkit::tree::Tree;
use serde_json::{Map, Value, json};

const KUBEPODS: &str = "/sys/fs/cgroup/kubepods.slice";
const MOUNTS_PER_POD: usize = 10;

/// Keys that we do not read, to make an object as long as a real one.
fn padding(kib: usize) -> Map<String, Value> {
    (0..kib * 16)
        .map(|n| (format!("example.com/key-{n:05}"), json!("v".repeat(36))))
        .collect()
}

fn with_cgroup(tree: Tree, path: &str) -> Tree {
    let others: String = (0..48)
        .map(|n| format!("other_figure_{n} 1234567\n"))
        .collect();
    tree.file(
        format!("{path}/memory.stat"),
        format!("{others}active_file 4096\ninactive_file 4096\nslab_reclaimable 0\n"),
    )
    .file(format!("{path}/memory.current"), "104857600\n")
    .file(format!("{path}/memory.max"), "8000000000\n")
    .file(format!("{path}/memory.events"), "oom 0\noom_kill 0\n")
}

fn host(pods: usize) -> Tree {
    let mount = |n: usize| {
        let point = format!(
            "/var/lib/kubelet/pods/uid-p{}/volumes/kubernetes.io~projected/kube-api-access-{n}",
            n / MOUNTS_PER_POD
        );
        format!(
            "{0} 1 0:{0} / {point} rw,relatime shared:{n} - tmpfs tmpfs rw,size=65536k\n",
            n + 100
        )
    };
    let table = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n".to_owned()
        + &(0..pods * MOUNTS_PER_POD).map(mount).collect::<String>();
    let tree = Tree::with_kubelet("")
        .file("/proc/1/mountinfo", table)
        .file("/proc/vmstat", "oom_kill 0\n")
        .file(
            "/proc/100/stat",
            format!("100 (kubelet) S{}\n", " 1".repeat(49)),
        );
    (0..pods).fold(with_cgroup(tree, KUBEPODS), |tree, n| {
        let cgroup =
            format!("{KUBEPODS}/kubepods-burstable.slice/kubepods-burstable-poduid_p{n}.slice");
        with_cgroup(
            with_cgroup(tree, &cgroup),
            &format!("{cgroup}/cri-containerd-c{n}.scope"),
        )
        .file(format!("/var/lib/kubelet/pods/uid-p{n}/etc-hosts"), "")
    })
}

/// The node's tree, and the flags of an agent that watches it, records and publishes.
/// Every pod has a limit on memory and one on storage, and its use changes in each summary.
pub(crate) fn node(pods: usize) -> (Tree, Vec<String>) {
    let listed: Vec<_> = (0..pods)
        .map(|n| {
            let resources = json!({
                "requests": {"memory": "100Mi"},
                "limits": {"memory": "4Gi", "ephemeral-storage": "4Gi"},
            });
            let status = json!({
                "name": "app",
                "containerID": format!("containerd://c{n}"),
                "state": {"running": {}},
            });
            pod(
                &format!("p{n}"),
                resources,
                json!({
                    "metadata": {"annotations": padding(10)},
                    "status": {"containerStatuses": [status]},
                }),
            )
        })
        .collect();
    let certificate = self_signed("127.0.0.1", false, 2099);
    let round = AtomicI64::new(0);
    let tls = || Some(server_config(&certificate, None));
    let kubelet_url = kubelet(tls(), move |request| {
        match request.path.as_str() {
            "/pods" => {
                // A kubelet lists its pods in no fixed order.
                let mut listed = listed.clone();
                fastrand::shuffle(&mut listed);
                (200, list(listed).to_string())
            }
            "/stats/summary" => {
                let wobble = round.fetch_add(1, Ordering::Relaxed) % 3;
                let used = (0..pods).zip(1..).map(|(n, mebibytes)| {
                    let more = json!({
                        "cpu": padding(3),
                        "ephemeral-storage": {"usedBytes": (mebibytes + wobble) << 20},
                    });
                    stats(&format!("p{n}"), mebibytes + wobble, more)
                });
                (200, summary(jiff::Timestamp::now(), 6000, used).to_string())
            }
            "/configz" => (
                200,
                json!({
                    "kubeletconfig": {
                        "evictionHard": {
                            "memory.available": "100Mi",
                            "nodefs.available": "10%",
                            "nodefs.inodesFree": "5%",
                            "imagefs.available": "15%",
                        },
                    },
                })
                .to_string(),
            ),
            "/metrics" => (
                200,
                "kubernetes_build_info{git_version=\"v1.34.3\"} 1\n".to_owned()
                    + &"kubelet_other_total 1\n".repeat(10_000),
            ),
            _ => (404, String::new()),
        }
    });
    let api_server = StandIn::start_on("127.0.0.1", tls(), |_| reply(200, "{}"));
    let cluster = json!({"server": api_server.url, "certificate-authority": "ca.crt"});
    let tree = host(pods).file("/ca.crt", certificate.cert.pem()).file(
        "/kubeconfig",
        kubeconfig(cluster, json!({"token": "secret"})),
    );
    let paths = [
        ("host-root", "/"),
        ("kubelet-ca-file", "/ca.crt"),
        ("kubeconfig", "/kubeconfig"),
        ("record", "/recording"),
    ];
    let flags = paths.map(|(flag, path)| format!("--{flag}={}{path}", tree.path().display()));
    (
        tree,
        [
            &flags[..],
            &[
                kubelet_url,
                "--publish".to_owned(),
                "--node-name=node-1".to_owned(),
            ],
        ]
        .concat(),
    )
}
