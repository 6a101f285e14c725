//! The one fix for all of a node's findings, pasted into its settings.

use evictcast_node::findings::Severity;
use evictcast_node::findings::check;
use evictcast_node::findings::merged::merged_fix;
use evictcast_node::model::node::Node;
use evictcast_node::testing::{HostTree, half_full, node_of};
use evictcast_report::fix::fix_text;
use evictcast_signals::Resource;
use evictcast_testkit::seeded;
use evictcast_testkit::tree::Tree;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

const SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];
const AMOUNTS: [&str; 12] = [
    "0%", "1%", "5%", "15%", "45%", "50%", "90%", "500m", "10", "100Mi", "300Mi", "1Gi",
];

fn thresholds(most: usize) -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    let amounts = prop::collection::vec(select(&AMOUNTS[..]), SIGNALS.len());
    (subsequence(&SIGNALS[..], 0..=most), amounts).prop_map(|(signals, amounts)| {
        // Inodes and PIDs are not counted in Mi.
        let fits = |(signal, amount): &(&str, &str)| {
            !amount.ends_with('i') || !(signal.contains("inodes") || signal.contains("pid"))
        };
        signals.into_iter().zip(amounts).filter(fits).collect()
    })
}

fn config() -> impl Strategy<Value = String> {
    let others = vec![
        "kubeReserved: {memory: 500m, cpu: '1'}\n",
        "systemReserved: {memory: 200Mi}\n",
        "podPidsLimit: 100\n",
        "imageGCHighThresholdPercent: 95\n",
        "evictionMaxPodGracePeriod: 5\n",
        "evictionMinimumReclaim: {nodefs.available: 1%}\n",
    ];
    (
        prop::option::of(thresholds(6)),
        thresholds(3),
        subsequence(others, 0..=4),
    )
        .prop_map(|(hard, soft, others)| {
            let map = |name: &str, entries: &[(&str, &str)]| {
                let entries = entries
                    .iter()
                    .map(|(signal, value)| format!("{signal}: '{value}'"));
                format!("{name}: {{{}}}\n", entries.collect::<Vec<_>>().join(", "))
            };
            let graces: Vec<_> = soft.iter().map(|(signal, _)| (*signal, "1m")).collect();
            let hard = hard
                .map(|hard| map("evictionHard", &hard))
                .unwrap_or_default();
            [
                hard,
                map("evictionSoft", &soft),
                map("evictionSoftGracePeriod", &graces),
                others.concat(),
            ]
            .concat()
        })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_pasted_block_is_accepted_and_ends_every_finding(
        mut config in config(),
        version in select(&["v1.23.0", "v1.29.0", "v1.34.0", "v1.37.0"][..]),
        gib in select(&[2_i64, 8, 64][..]),
        huge_percent in select(&[0, 0, 10, 60][..]),
        disk in select(&[20_u64, 100, 4000][..]),
        has_data_disk: bool,
        numa_nodes in 0..3_i64,
    ) {
        let meminfo = format!(
            "MemTotal: {0} kB\nMemFree: {0} kB\nHugetlb: {1} kB\n",
            gib << 20,
            (gib << 20) * huge_percent / 100
        );
        let tree = Tree::bare().process(
            100,
            &format!("/opt/{version}/kubelet --config=/etc/kubelet.yaml"),
        );
        let tree = tree
            .file("/proc/meminfo", meminfo)
            .memory_available(8 << 30)
            .file("/proc/sys/vm/min_free_kbytes", "67584");
        let tree = if has_data_disk {
            tree.disk(1, "/var/lib/containerd", "xfs")
        } else {
            tree
        }
        .config(&config);
        let host = tree.host_with(move |_| half_full(disk));
        let memory = |node: &Node| node.allocatable(node.policy(), Resource::Memory);

        let node = node_of(&host);
        prop_assume!(
            node.refusals.is_empty() && memory(&node).is_ok_and(|memory| memory.allocatable > 0)
        );
        let kept = memory(&node)
            .map(|memory| memory.kube_reserved + memory.system_reserved + memory.hard_threshold)
            .unwrap();
        if numa_nodes > 0 && kept > 1 {
            let share = |index| kept / numa_nodes + if index == 0 { kept % numa_nodes } else { 0 };
            let limits = (0..numa_nodes).map(|index| {
                format!(
                    "{{numaNode: {index}, limits: {{memory: '{}'}}}}",
                    share(index)
                )
            });
            config += &format!(
                "memoryManagerPolicy: Static\nreservedMemory: [{}]\n",
                limits.collect::<Vec<_>>().join(", ")
            );
        }
        let tree = tree.config(&config);
        let node = node_of(&host);
        prop_assert_eq!(&node.refusals, &[]);

        let block = merged_fix(&node, &node.measure(&host).sample, &[], Severity::Info)
            .map(|fix| fix_text(&fix))
            .unwrap_or_default();
        let pasted: String = block
            .lines()
            .filter_map(|line| Some(format!("{}\n", line.strip_prefix("  ")?)))
            .collect();
        let _tree = tree.config(&(config + &pasted));
        let node = node_of(&host);
        prop_assert_eq!(&node.refusals, &[], "{}", block);
        prop_assert!(
            memory(&node).is_ok_and(|memory| memory.allocatable > 0),
            "{}",
            block
        );
        let mut left = check(&node, &node.measure(&host).sample, None, &[]).findings;
        left.retain(|finding| !finding.fix.changes.is_empty());
        prop_assert_eq!(left, [], "{}", block);
    }
}
