//! What `recommend` writes does no harm, and does just what its table says.

use evictcast_testkit::backfill::Backfill;
use evictcast_testkit::kubelet::MI;
use evictcast_testkit::stack::{StackNode, during};
use evictcast_testkit::tree::{HEADER, Tree};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::recommend::{changes, recommend, run, series};

const NODE_CLASS: &str = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {name: \
                          general}\nspec: {kubelet: {maxPods: 58}}\n";
const AUTO_SIZED: &str = "apiVersion: machineconfiguration.openshift.io/v1\nkind: \
                          KubeletConfig\nmetadata: {name: workers}\nspec: {autoSizingReserved: \
                          true}\n";

/// Nodes of 64Gi whose memory now and then falls by 600Mi, which is more than any default
/// threshold.
fn bursting_pool() -> Backfill {
    let mut data = Backfill::default();
    for (name, reserved, percent_of_disk_free) in
        [("eks", 2829, 60), ("openshift", 4096, 60), ("k3s", 0, 12)]
    {
        let node = StackNode {
            memory: 65_536,
            reserved,
            percent_of_disk_free,
            ..StackNode::new(name, 0..=120)
        };
        node.add(&mut data, &|minute| {
            Some(if minute % 20 == 10 { 20_600 } else { 20_000 })
        });
    }
    data
}

#[test]
fn nothing_that_was_assumed_or_inferred_is_written() {
    let Some(server) = bursting_pool().prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new()
        .file("/class.yaml", NODE_CLASS)
        .file("/sized.yaml", AUTO_SIZED);
    let from = format!("--prometheus={} {}", server.url, during(0..=120).join(" "));
    for (node, flags) in [
        ("eks", "--current-config=class.yaml"),
        ("eks", "--platform=karpenter"),
        ("openshift", "--platform=openshift"),
        ("openshift", "--platform=talos"),
        ("openshift", "--current-config=sized.yaml"),
        ("k3s", "--platform=k3s"),
    ] {
        let result = recommend(&tree, &format!("{from} --match=node='{node}' {flags}"));
        let file = result["file"].as_str().unwrap().to_lowercase();
        assert!(
            file.contains("memory.available") && !file.contains("reserved"),
            "{flags}: {file}"
        );
        assert_eq!(result["verdict"], "change", "{flags}: {result:#}");
        assert_eq!(
            changes(&result)["evictionHard.memory.available"],
            "700Mi",
            "{flags}"
        );
        // The kubelet's own default for imagefs would evict at once on the k3s node.
        assert!(
            node == "openshift" || !file.contains("15%"),
            "{flags}: {file}"
        );
    }
}

#[test]
fn a_node_that_could_not_be_read_is_said_in_the_file_and_in_the_exit_code() {
    let mut data = bursting_pool();
    data.curve(
        "kube_node_info",
        r#"node="silent",kubelet_version="v1.34.3""#,
        0..=120,
        |_| Some(1),
    );
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new();
    let time = during(0..=120).join(" ");
    let outcome = run(
        &tree,
        &format!(
            "recommend --prometheus={} {time} --match=node=~'eks|silent' --write=new.yaml",
            server.url
        ),
    );
    let written = std::fs::read_to_string(tree.at("/new.yaml")).unwrap();
    assert!(
        outcome.code == 3 && written.contains("INCOMPLETE") && written.contains("silent"),
        "{outcome:?} {written}"
    );
}

#[test]
fn its_own_earlier_output_is_replaced_in_any_syntax() {
    let tree = Tree::new().file("/web.csv", series(4096, |_| 8000));
    for platform in ["aks", "bottlerocket", "kubelet"] {
        for _ in 0..2 {
            recommend(
                &tree,
                &format!("web.csv --platform={platform} --write={platform}"),
            );
        }
    }
}

/// One node's hour, in MiB.
#[derive(Clone, Debug)]
struct GeneratedNode {
    daemons: i64,
    pods: i64,
    burst: i64,
    percent_of_disk_free: i64,
}

impl GeneratedNode {
    /// `kept` is what the present settings keep from allocatable memory, in MiB.
    fn add(&self, data: &mut Backfill, name: &str, kept: i64) {
        let node = StackNode {
            reserved: kept - 100,
            percent_of_disk_free: self.percent_of_disk_free,
            ..StackNode::new(name, 0..=60)
        };
        let pods = |minute| self.pods + if minute == 20 { self.burst } else { 0 };
        node.add(data, &|minute| Some(self.daemons + pods(minute)));
        let kubepods = format!(r#"{},id="/kubepods""#, node.on());
        data.curve(
            "container_memory_working_set_bytes",
            &kubepods,
            0..=60,
            |minute| Some(pods(minute) * MI),
        );
    }
}

fn generated_node() -> impl Strategy<Value = GeneratedNode> {
    let pods = prop_oneof![3 => 2000..9000_i64, 2 => 12_000..12_900_i64];
    (200..2500_i64, pods, 0..1300_i64, 16..80_i64).prop_map(
        |(daemons, pods, burst, percent_of_disk_free)| GeneratedNode {
            daemons,
            pods,
            burst,
            percent_of_disk_free,
        },
    )
}

/// The present settings, which pass `doctor` or have some fault that a proposal must mend.
fn generated_settings() -> impl Strategy<Value = Value> {
    (0..4_i64, 0..3_i64, 1..7_i64, any::<bool>()).prop_map(
        |(kube, system, threshold, guards_disks)| {
            let mut settings =
                json!({"evictionHard": {"memory.available": format!("{}Mi", threshold * 100)}});
            if guards_disks {
                for disk in ["nodefs", "imagefs"] {
                    settings["evictionHard"][format!("{disk}.available")] = "10%".into();
                    settings["evictionHard"][format!("{disk}.inodesFree")] = "5%".into();
                }
            }
            for (key, reserved) in [("kubeReserved", kube), ("systemReserved", system)] {
                if reserved > 0 {
                    settings[key] =
                        json!({"cpu": "100m", "memory": format!("{}Mi", reserved * 500)});
                }
            }
            settings
        },
    )
}

fn file_of(settings: &Value) -> String {
    let fields = settings.as_object().unwrap().iter();
    let lines: Vec<_> = fields
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect();
    HEADER.to_owned() + &lines.concat()
}

/// Each value under the name that the table gives it.
fn flattened(settings: &Value) -> std::collections::BTreeMap<String, Value> {
    let mut values = std::collections::BTreeMap::new();
    for (key, value) in settings.as_object().unwrap() {
        match value.as_object() {
            Some(map) => values.extend(
                map.iter()
                    .map(|(entry, value)| (format!("{key}.{entry}"), value.clone())),
            ),
            None => drop(values.insert(key.clone(), value.clone())),
        }
    }
    values
}

/// The reservations and the hard threshold together, in MiB.
fn kept_from_pods(settings: &Value) -> i64 {
    let amounts = [
        &settings["kubeReserved"]["memory"],
        &settings["systemReserved"]["memory"],
        &settings["evictionHard"]["memory.available"],
    ];
    let mebibytes = |amount: &Value| amount.as_str()?.strip_suffix("Mi")?.parse::<i64>().ok();
    amounts.into_iter().filter_map(mebibytes).sum()
}

/// All the pools are generated first, so that one Prometheus can hold them.
#[test]
fn every_proposal_passes_the_gate_and_costs_what_it_says() {
    let mut runner = TestRunner::deterministic();
    let pool = (
        prop::collection::vec(generated_node(), 1..4),
        generated_settings(),
    );
    let mut data = Backfill::default();
    let mut settings = Vec::new();
    for number in 0..30 {
        let (nodes, present) = pool.new_tree(&mut runner).unwrap().current();
        for (index, node) in nodes.iter().enumerate() {
            node.add(
                &mut data,
                &format!("pool-{number}-{index}"),
                kept_from_pods(&present),
            );
        }
        settings.push(present);
    }
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };

    let time = during(0..=60).join(" ");
    let mut with_cost = 0;
    let mut with_held_back = 0;
    for (number, present) in settings.iter().enumerate() {
        let pool = format!(
            "--prometheus={} {time} --match=node=~'pool-{number}-.*'",
            server.url
        );
        let result = check_proposal(&pool, present);
        with_cost += usize::from(result["cost"]["allocatable_memory"] != 0);
        with_held_back += usize::from(result["held_back"] != json!([]));
    }
    assert!(
        with_cost >= 10 && with_held_back >= 3,
        "{with_cost} {with_held_back}"
    );
}

fn check_proposal(pool: &str, present: &Value) -> Value {
    let tree = Tree::new().file("/present.yaml", file_of(present));
    let result = recommend(&tree, &format!("{pool} --current-config=present.yaml"));

    // Each key of the proposal replaces that of the pool's file, as when it is pasted there.
    let mut merged = present.clone();
    for (key, value) in result["settings"].as_object().unwrap() {
        merged[key] = value.clone();
    }
    let tree = tree.file("/new.yaml", file_of(&merged));
    let [before, after] = [present, &merged].map(flattened);
    let table = changes(&result);
    assert!(
        before.keys().all(|name| after.contains_key(name)),
        "{result:#}"
    );
    for (name, value) in &after {
        assert_eq!(
            before.get(name) != Some(value),
            !table[name].is_null(),
            "{name}: {result:#}"
        );
    }

    let doctor = run(&tree, "doctor --no-host new.yaml --node-size=16Gi");
    assert_eq!(doctor.code, 0, "{doctor:?} {result:#}");
    let gate = run(
        &tree,
        &format!("replay {pool} --current-config=present.yaml --kubelet-config=new.yaml"),
    );
    assert_eq!(gate.code, 0, "{gate:?} {result:#}");

    let allocatable = |file: &str| {
        let scenario = format!("{{duration: 10s, node: {{memory: {}}}}}", 16_384 * MI);
        std::fs::write(tree.at("/node.yaml"), scenario).unwrap();
        let run = run(
            &tree,
            &format!("simulate node.yaml --kubelet-config={file} --output=json"),
        );
        run.json()["summary"]["allocatable_memory"]
            .as_i64()
            .unwrap()
    };
    assert_eq!(
        result["cost"]["allocatable_memory"],
        allocatable("present.yaml") - allocatable("new.yaml")
    );
    result
}

#[test]
fn less_disk_pressure_does_not_make_up_for_new_memory_evictions() {
    let mut data = Backfill::default();
    let node = StackNode {
        percent_of_disk_free: 12,
        ..StackNode::new("web-1", 0..=60)
    };
    node.add(&mut data, &|minute| {
        Some(if minute == 20 { 15_000 } else { 8000 })
    });
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let time = during(0..=60).join(" ");
    let change = "--eviction-hard=memory.available<2Gi,nodefs.available<10%,imagefs.available<10%";
    let outcome = run(
        &Tree::new(),
        &format!(
            "replay --prometheus={} {time} {change} --fail-on=hurt",
            server.url
        ),
    );
    assert!(
        outcome
            .stdout
            .starts_with("FAILED: 1 node would have had more evictions"),
        "{outcome:?}"
    );
}

#[test]
fn a_pod_that_cadvisor_missed_is_not_taken_for_a_daemon() {
    let mut data = Backfill::default();
    let node = StackNode::new("web-1", 0..=60);
    node.add(&mut data, &|_| Some(4050));
    node.add_pod(
        &mut data,
        "db-0",
        ["StatefulSet", "db"],
        0..=60,
        &|minute| (!(20..35).contains(&minute)).then_some(3000),
    );
    node.add_pod(&mut data, "db-1", ["StatefulSet", "db"], 0..=60, &|_| {
        Some(1000)
    });
    let Some(server) = data.prometheus("prometheus") else {
        return;
    };
    let tree = Tree::new().file("/now.yaml", HEADER);
    let time = during(0..=60).join(" ");
    let result = recommend(
        &tree,
        &format!(
            "--prometheus={} {time} --current-config=now.yaml",
            server.url
        ),
    );
    assert_eq!(changes(&result)["kubeReserved.memory"], "100Mi");
}

#[test]
fn a_percentage_is_not_lowered_on_the_larger_nodes_of_a_group() {
    let node = |capacity: i64| {
        let rows: Vec<_> = (0..60)
            .map(|pass| {
                format!(
                    "{},{},{capacity}\n",
                    pass * 10,
                    if pass == 30 { 7150 } else { 8000 }
                )
            })
            .collect();
        "time,memory.available (MiB),memory.available.capacity (MiB)\n".to_owned() + &rows.concat()
    };
    let present = "mergeDefaultEvictionSettings: true\nevictionHard: {memory.available: 5%}\n";
    let tree = Tree::new()
        .file("/a.csv", node(16_384))
        .file("/b.csv", node(19_456))
        .file("/now.yaml", format!("{HEADER}{present}"));
    let result = recommend(&tree, "a.csv b.csv --current-config=now.yaml");
    assert_eq!(
        result["held_back"][0]["objection"],
        "it would lower the threshold of b"
    );
}
