//! `simulate --from-node`.

use evictcast_testkit::fleet::StandInNode;
use evictcast_testkit::kubelet::{MI, list, patched, pod, stats, summary};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::scripted::Scripted;

/// A node of random pods, whose closest signal is the `seed`th.
fn random_node(seed: u64) -> StandInNode {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut node = StandInNode::new("node-1", 0);
    let mut pods = Vec::new();
    let mut used = Vec::new();
    for number in 0..12 {
        let mut container = |name: &str| {
            let limits = random
                .bool()
                .then(|| json!({"memory": "1Gi", "ephemeral-storage": "20Gi"}));
            let requests = json!({
                "memory": format!("{}Mi", random.i64(0..100)),
                "ephemeral-storage": format!("{}Mi", random.i64(0..300)),
            });
            json!({"name": name, "resources": {"requests": requests, "limits": limits}})
        };
        let spec = json!({
            "containers": [container("app"), container("proxy")],
            "initContainers": [container("init")],
            "volumes": [
                {"name": "a", "emptyDir": {"sizeLimit": "9Gi"}},
                {"name": "b", "emptyDir": {}},
            ],
        });
        let priority = [0, 0, 1000, -5, 2_000_001_000][random.usize(..5)];
        pods.push(pod(
            &format!("pod-{number}"),
            json!({}),
            json!({"spec": patched(spec, json!({"priority": priority}))}),
        ));
        let mut disk = |name: &str| {
            json!({
                "name": name,
                "usedBytes": random.i64(1..400) * MI,
                "inodesUsed": random.i64(1..9000),
            })
        };
        let containers = ["app", "proxy"].map(
            |name| json!({"name": name, "rootfs": disk(name), "logs": {"usedBytes": 10 * MI}}),
        );
        let more = json!({
            "containers": containers,
            "volume": [disk("a"), disk("b")],
            "process_stats": {"process_count": random.i64(1..900)},
        });
        used.push(stats(&format!("pod-{number}"), random.i64(20..400), more));
    }
    // One node has a pod that the kubelet has not measured yet.
    used.drain(..usize::from(seed == 5) * 3);
    let disk = |bytes: i64, inodes: i64| {
        json!({
            "availableBytes": bytes << 30,
            "capacityBytes": 200_i64 << 30,
            "inodesFree": inodes,
            "inodes": 2_000_000,
        })
    };
    let tight = match seed % 5 {
        0 => json!({"memory": {"availableBytes": 600 * MI, "workingSetBytes": 7592 * MI}}),
        1 => json!({"fs": disk(21, 900_000), "runtime": {"imageFs": disk(21, 900_000)}}),
        2 => json!({"runtime": {"imageFs": disk(21, 900_000)}}),
        3 => json!({"fs": disk(90, 101_000)}),
        _ => json!({"rlimit": {"curproc": 29_400}}),
    };
    node.configz["kubeletconfig"]["evictionHard"]["pid.available"] = "10%".into();
    let tight = patched(json!({"rlimit": {"curproc": 12_000}}), tight);
    node.pods = list(pods);
    node.summary = patched(
        summary(Timestamp::now(), 3000, used),
        json!({"node": tight}),
    );
    node
}

fn simulate(cluster: &Scripted) -> Value {
    let written = cluster.run(&["simulate", "--from-node=node-1"]);
    std::fs::write(cluster.home.at("/node.yaml"), &written.stdout).unwrap();
    let outcome = cluster.run(&["simulate", "node.yaml", "--output=json"]);
    assert_eq!(outcome.code, 0, "{}{}", outcome.stderr, written.stdout);
    outcome.json()
}

#[test]
fn the_scenario_runs_unedited_and_has_the_nodes_figures_and_next_victim() {
    for seed in 0..15 {
        let cluster = Scripted::of([random_node(seed)]);
        let run = simulate(&cluster);
        let pods = cluster.json(&["pods", "--node=node-1", "--growth-window=0"]);
        let status = cluster.json(&["status", "--node=node-1"]);
        let real = json!({
            "pod": format!("shop/{}", pods["pods"][0]["name"].as_str().unwrap()),
            "signal": pods["signal"],
        });
        assert_eq!(run["summary"]["next_victim"], real, "seed {seed}");
        assert_eq!(
            run["summary"]["counts"],
            json!({"started": 12}),
            "seed {seed}"
        );
        for signal in [
            "memory.available",
            "nodefs.available",
            "nodefs.inodesFree",
            "imagefs.available",
            "pid.available",
        ] {
            assert_eq!(
                run["summary"]["lowest"][signal], status["signals"][signal]["available"],
                "seed {seed}, {signal}"
            );
        }
    }
}

#[test]
fn a_node_under_pressure_evicts_its_next_victim() {
    let run = simulate(&Scripted::of([StandInNode::new("node-1", 467)]));
    let evicted = run["events"]
        .as_array()
        .unwrap()
        .iter()
        .find(|event| event["kind"] == "evicted")
        .unwrap();
    assert_eq!(
        json!([evicted["pod"], evicted["at"]]),
        json!(["shop/cart-node-1", 60])
    );
}

#[test]
fn a_node_with_no_thresholds_gets_none() {
    let mut node = StandInNode::new("node-1", 50);
    node.configz = json!({"kubeletconfig": {}});
    assert_eq!(
        simulate(&Scripted::of([node]))["summary"]["first_eviction"],
        Value::Null
    );
}
