//! Each rule where it fires and where it must stay quiet.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_node::findings::Severity::{Critical, Info, Warning};
use evictcast_node::findings::fix::Fix;
use evictcast_node::findings::history::History;
use evictcast_node::findings::*;
use evictcast_node::model::node::Node;
use evictcast_node::testing::{HostTree, half_full, node_of};
use evictcast_report::fix::fix_text;
use evictcast_signals::{Engine, Observation, Reading, Sample, Signal};
use evictcast_testkit::tree::{HEADER, Tree};

/// A mount point's last name gives its size: `/big` is 4000Gi, and under `/small` the root is 20Gi.
fn run(tree: &Tree, adjust: impl FnOnce(&mut Node), history: Option<&History>) -> CheckResults {
    let usual_size = if tree.path().join("small").exists() {
        20
    } else {
        100
    };
    let host = tree.host_with(move |point| {
        half_full(if point.ends_with("big") {
            4000
        } else {
            usual_size
        })
    });
    let mut node = node_of(&host);
    adjust(&mut node);
    check(&node, &node.measure(&host).sample, history, &[])
}

/// The rule's severity, or `None` if it ran and stayed quiet.
fn severity(id: &str, checked: &CheckResults) -> Option<Severity> {
    assert!(
        checked
            .skipped
            .iter()
            .all(|skipped| skipped.id.name() != id),
        "{:?}",
        checked.skipped
    );
    let finding = checked
        .findings
        .iter()
        .find(|finding| finding.id.name() == id)?;
    assert!(!finding.evidence.is_empty() && !finding.consequence.is_empty());
    assert_ne!(finding.fix, Fix::default());
    Some(finding.severity)
}

fn node(config: &str) -> Tree {
    Tree::with_kubelet(config).file("/proc/sys/vm/min_free_kbytes", "67584\n")
}

fn hard(entries: &str) -> Tree {
    node(&format!("evictionHard: {{{entries}}}\n"))
}

fn data_disk(tree: Tree) -> Tree {
    tree.disk(1, "/var/lib/containerd", "xfs")
}

fn docker(daemon: &str) -> Tree {
    node("containerRuntimeEndpoint: unix:///run/cri-dockerd.sock")
        .file("/etc/docker/daemon.json", daemon)
        .process(7, "containerd")
}

fn unit(tree: Tree, flags: &str) -> Tree {
    let unit = format!(
        "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/opt/v1.34.3/kubelet \
         --config=/etc/kubelet.yaml {flags}"
    );
    tree.file("/etc/systemd/system/kubelet.service", unit)
}

const EKS: &str = "memory.available: 100Mi, nodefs.available: 10%, nodefs.inodesFree: 5%";
const SOFT: &str =
    "evictionSoft: {memory.available: 1Gi}\nevictionSoftGracePeriod: {memory.available: 1m}\n";
const HARD_MEMORY: &str = "evictionHard: {memory.available: 1Gi}";
const NODEFS_45: &str = "evictionHard: {nodefs.available: 45%}";
const SWAPS: &str = "Filename Type Size Used Priority\n/swap file 1 0 -2\n";

fn cases() -> Vec<(&'static str, Option<Severity>, Tree)> {
    let hugepages = |tree: Tree| {
        tree.file(
            "/proc/meminfo",
            "MemTotal: 8388608 kB\nHugetlb: 1048576 kB\n",
        )
    };
    let nearly_full = |active: i64| {
        let anon = (8040 << 20) - active;
        let stat = format!("anon {anon}\nfile {active}\nactive_file {active}\ninactive_file 0\n");
        node("").file("/sys/fs/cgroup/memory.stat", stat)
    };
    let big_runtime = || {
        node("")
            .disk(1, "/big", "xfs")
            .link("/var/lib/containerd", "/big/c")
    };
    let of_version = |version: &str, flags: &str, tree: Tree| {
        tree.process(100, &format!("/opt/{version}/kubelet {flags}"))
    };
    let old = |version| of_version(version, "--minimum-container-ttl-duration=36h", node(""));
    let configured = |version, tree| of_version(version, "--config=/etc/kubelet.yaml", tree);
    let small_root = || big_runtime().file("/small", "");
    let environment = |text| unit(node(""), "$A").file("/etc/default/kubelet", text);
    let flagged = |entries| hard(entries).kubelet(100, "--eviction-hard=memory.available<1Gi");
    let soft = |rest| node(&format!("{SOFT}evictionMaxPodGracePeriod: 9\n{rest}"));
    let imagefs = |amount| data_disk(hard(&format!("{EKS}, imagefs.available: {amount}")));
    let mounted = |tree: Tree, table: &str| tree.file("/proc/1/mountinfo", table);
    let drop_in = |name: &str, body: &str| {
        node("")
            .kubelet(100, "--config-dir=/d")
            .file(format!("/d/{name}"), format!("{HEADER}{body}"))
    };
    let store = r#"{"data-root": "/data/docker", "features": {"containerd-snapshotter": true}}"#;
    let packaged = |version| {
        format!("Package: docker-ce\nStatus: install ok installed\nVersion: 5:{version}.1.0\n")
    };
    let unset_store = |version| {
        docker(r#"{"data-root": "/data/docker"}"#)
            .disk(1, "/data", "xfs")
            .file("/var/lib/dpkg/status", packaged(version))
    };
    let zfs = |pool| {
        format!("1 0 0:1 / / rw - zfs tank/root rw\n2 1 0:2 / /var/log rw - zfs {pool}/log rw\n")
    };
    let merged = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / /var/lib/docker/overlay2/a/merged \
                  rw - overlay overlay rw\n";
    let proxied = || {
        node("").file(
            "/etc/containerd/config.toml",
            "[plugins.cri.containerd]\nsnapshotter = 'lazy'\n[proxy_plugins.lazy]\ntype = \
             'snapshot'",
        )
    };
    let numa = |memory| {
        format!(
            "memoryManagerPolicy: Static\nreservedMemory: [{{numaNode: 0, limits: {{memory: \
             {memory}}}}}]\n"
        )
    };
    let linked = node("").link("/var/lib/kubelet", "/k");
    let reserved = node("").kubelet(100, "--kube-reserved=cpu=1,memory=1Gi");
    vec![
        ("imagefs-unwatched", Some(Critical), data_disk(hard(EKS))),
        ("imagefs-unwatched", None, hard(EKS)),
        ("imagefs-unwatched", None, data_disk(hard(""))),
        (
            "defaults-dropped",
            Some(Critical),
            hard("memory.available: 1Gi"),
        ),
        ("defaults-dropped", Some(Warning), data_disk(hard(EKS))),
        ("defaults-dropped", None, hard(EKS)),
        ("defaults-dropped", None, imagefs("0%")),
        (
            "logs-unwatched",
            Some(Warning),
            node("").disk(1, "/var/log", "ext4"),
        ),
        (
            "logs-unwatched",
            Some(Warning),
            mounted(node(""), &zfs("other")),
        ),
        ("logs-unwatched", None, mounted(node(""), &zfs("tank"))),
        (
            "logs-unwatched",
            None,
            docker("{}").disk(1, "/var/log", "ext4"),
        ),
        ("memory-unreserved", Some(Info), node("")),
        (
            "memory-unreserved",
            None,
            node("kubeReserved: {memory: 1Mi}"),
        ),
        ("memory-unreserved", None, hard("memory.available: 5%")),
        (
            "eviction-disabled",
            Some(Critical),
            hard("nodefs.available: 0%"),
        ),
        (
            "eviction-disabled",
            Some(Critical),
            node("").process(100, "/opt/v1.26.0/kubelet"),
        ),
        (
            "eviction-disabled",
            Some(Info),
            hard("").file("/kind/version", "v1.34.0"),
        ),
        (
            "eviction-disabled",
            None,
            node("").process(100, "/opt/v1.25.0/kubelet"),
        ),
        ("imagefs-missing", Some(Critical), proxied()),
        (
            "imagefs-missing",
            Some(Critical),
            node("").file(
                "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db",
                "",
            ),
        ),
        (
            "imagefs-missing",
            None,
            proxied().file(
                "/var/lib/containerd/io.containerd.snapshotter.v1.lazy/a",
                "",
            ),
        ),
        ("imagefs-missing", None, node("")),
        (
            "threshold-implausible",
            Some(Warning),
            hard("memory.available: 500m"),
        ),
        (
            "threshold-implausible",
            Some(Warning),
            hard("memory.available: 5Gi"),
        ),
        (
            "threshold-implausible",
            Some(Warning),
            hard("nodefs.available: 90%"),
        ),
        (
            "threshold-implausible",
            Some(Warning),
            hard("nodefs.inodesFree: '5'"),
        ),
        (
            "threshold-implausible",
            None,
            hard("memory.available: 1Mi, nodefs.available: 50%, pid.available: '100'"),
        ),
        (
            "reservation-implausible",
            Some(Warning),
            node("kubeReserved: {memory: 500m}"),
        ),
        (
            "reservation-implausible",
            None,
            node("kubeReserved: {cpu: 500m, memory: 500Mi}"),
        ),
        (
            "inodes-unwatched",
            Some(Warning),
            hard("nodefs.available: 5%"),
        ),
        ("inodes-unwatched", Some(Info), imagefs("15%")),
        ("inodes-unwatched", None, hard("imagefs.inodesFree: 5%")),
        (
            "inodes-unwatched",
            None,
            hard("nodefs.available: 5%").disk(1, "/var", "btrfs"),
        ),
        ("docker-logs-unrotated", Some(Warning), docker("{}")),
        (
            "docker-logs-unrotated",
            None,
            docker("{}").process(8, "dockerd --log-opt max-size=1m"),
        ),
        (
            "docker-logs-unrotated",
            None,
            docker(r#"{"log-driver": "journald"}"#),
        ),
        (
            "docker-logs-unrotated",
            None,
            node("").file("/etc/docker/daemon.json", "{}"),
        ),
        (
            "image-store-elsewhere",
            Some(Critical),
            docker(store).disk(1, "/data", "xfs"),
        ),
        ("image-store-elsewhere", Some(Critical), unset_store(29)),
        ("image-store-elsewhere", None, unset_store(28)),
        (
            "image-store-elsewhere",
            None,
            unset_store(29).file("/data/docker/overlay2/a", ""),
        ),
        ("image-store-elsewhere", None, docker(store)),
        ("memory-overstated", Some(Warning), hugepages(node(""))),
        (
            "memory-overstated",
            Some(Info),
            node("").file("/proc/sys/vm/min_free_kbytes", "262144"),
        ),
        (
            "memory-overstated",
            Some(Warning),
            hugepages(node(&numa("100Mi"))),
        ),
        (
            "memory-overstated",
            None,
            hugepages(node("systemReserved: {memory: 2Gi}")),
        ),
        (
            "memory-overstated",
            None,
            configured("v1.37.0", hugepages(node(""))),
        ),
        ("pids-unprotected", Some(Info), node("")),
        (
            "pids-unprotected",
            Some(Warning),
            node("").file("/proc/loadavg", "0 0 0 1/16384 1"),
        ),
        ("pids-unprotected", None, node("podPidsLimit: 1024")),
        ("image-gc-after-eviction", Some(Info), node("")),
        (
            "image-gc-after-eviction",
            Some(Warning),
            hard("nodefs.available: 20Gi"),
        ),
        (
            "image-gc-after-eviction",
            None,
            data_disk(hard("nodefs.available: 20Gi")),
        ),
        (
            "image-gc-after-eviction",
            None,
            node("imageGCHighThresholdPercent: 84"),
        ),
        ("nodefs-on-small-disk", Some(Info), small_root()),
        (
            "nodefs-on-small-disk",
            Some(Warning),
            small_root().config(NODEFS_45),
        ),
        ("nodefs-on-small-disk", None, big_runtime()),
        ("setting-ignored", Some(Info), flagged(EKS)),
        ("setting-ignored", Some(Warning), node("evictonHard: {}")),
        (
            "setting-ignored",
            Some(Warning),
            drop_in("a.yaml", HARD_MEMORY),
        ),
        (
            "setting-ignored",
            Some(Warning),
            environment("export A=--root-dir=/k"),
        ),
        (
            "setting-ignored",
            Some(Warning),
            environment("\u{feff}A=--root-dir=/k"),
        ),
        (
            "setting-ignored",
            None,
            environment("export A=--v=2\n# A=--root-dir=/k"),
        ),
        ("setting-ignored", None, flagged("memory.available: 1024Mi")),
        ("setting-ignored", None, drop_in("a.conf.bak", HARD_MEMORY)),
        ("setting-ignored", None, drop_in("a.yaml", "maxPods: 5")),
        (
            "setting-ignored",
            None,
            drop_in("a.yaml", "evictionHard: {memory.available: 102400Ki}"),
        ),
        ("page-cache-pressure", Some(Warning), nearly_full(3 << 30)),
        ("page-cache-pressure", None, nearly_full(1 << 30)),
        ("threshold-oversized", Some(Info), big_runtime()),
        (
            "threshold-oversized",
            None,
            big_runtime().config("evictionHard: {imagefs.available: 500Gi}"),
        ),
        ("soft-eviction-ineffective", Some(Warning), node(SOFT)),
        (
            "soft-eviction-ineffective",
            Some(Warning),
            soft("evictionHard: {memory.available: 20%}"),
        ),
        ("soft-eviction-ineffective", None, soft("")),
        (
            "soft-eviction-ineffective",
            None,
            configured("v1.30.0", node(SOFT)),
        ),
        (
            "container-ttl-blocks-deletion",
            Some(Warning),
            old("v1.21.0"),
        ),
        (
            "container-ttl-blocks-deletion",
            Some(Warning),
            old("unknown"),
        ),
        ("container-ttl-blocks-deletion", None, old("v1.22.0")),
        (
            "root-dir-symlink",
            Some(Warning),
            node("").link("/var/lib/kubelet/pods", "/pods"),
        ),
        (
            "root-dir-symlink",
            None,
            linked.kubelet(100, "--root-dir=/k"),
        ),
        (
            "config-invalid",
            Some(Critical),
            unit(node(""), "--image-gc-low-threshold=90"),
        ),
        (
            "config-invalid",
            Some(Critical),
            node("").file("/proc/swaps", SWAPS),
        ),
        ("config-invalid", Some(Critical), node(&numa("200Mi"))),
        (
            "config-invalid",
            Some(Critical),
            node(&(numa("1Gi") + "evictionHard: {memory.available: 10%}")),
        ),
        (
            "config-invalid",
            None,
            node(&(numa("1Gi") + "evictionHard: {memory.available: 12.5%}")),
        ),
        (
            "config-invalid",
            None,
            node("novelKey: 1\nevictionHard: {nodefs.available: 100%}"),
        ),
        (
            "restart-pending",
            Some(Warning),
            unit(node(""), "--kube-reserved=memory=1Gi"),
        ),
        (
            "restart-pending",
            Some(Warning),
            mounted(docker(r#"{"data-root": "/new"}"#), merged),
        ),
        ("restart-pending", None, mounted(docker("{}"), merged)),
        (
            "restart-pending",
            None,
            unit(reserved, "--kube-reserved memory=1024Mi,cpu=1000m"),
        ),
        (
            "pooled-filesystem",
            Some(Info),
            node("").disk(1, "/var/lib/containerd", "zfs"),
        ),
        (
            "pooled-filesystem",
            None,
            node("").disk(1, "/home", "btrfs"),
        ),
        (
            "swap-enabled",
            Some(Info),
            node("failSwapOn: false").file("/proc/swaps", SWAPS),
        ),
        ("swap-enabled", None, node("failSwapOn: false")),
    ]
}

#[test]
fn each_rule_fires_where_it_should_and_nowhere_else() {
    let mut covered = BTreeSet::new();
    for (number, (id, expected, tree)) in cases().into_iter().enumerate() {
        assert_eq!(
            severity(id, &run(&tree, |_| {}, None)),
            expected,
            "case {number}, {id}"
        );
        covered.insert((id, expected.is_some()));
    }
    // These need more than a host tree, and have the tests below.
    let live = [
        "pressure-flapping",
        "reclaim-holds-pressure",
        "evicted-pods-piling",
    ];
    assert!(
        FindingId::all()
            .map(FindingId::name)
            .all(|id| live.contains(&id)
                || (covered.contains(&(id, true)) && covered.contains(&(id, false))))
    );
}

#[test]
fn a_pasted_fix_ends_its_finding_and_is_accepted() {
    let mut pasted = BTreeSet::new();
    for (id, _, tree) in cases()
        .into_iter()
        .filter(|(_, expected, _)| expected.is_some())
    {
        let checked = run(&tree, |_| {}, None);
        let finding = checked
            .findings
            .iter()
            .find(|finding| finding.id.name() == id)
            .unwrap();
        let fix = fix_text(&finding.fix);
        let Some(rest) = fix.strip_prefix("In /etc/kubelet.yaml, set:\n") else {
            continue;
        };
        let indented = rest.lines().map_while(|line| line.strip_prefix("  "));
        let lines: String = indented.map(|line| format!("\n{line}")).collect();
        let config = std::fs::read_to_string(tree.at("/etc/kubelet.yaml")).unwrap() + &lines;
        let after = run(&tree.file("/etc/kubelet.yaml", config), |_| {}, None);
        let left = (severity(id, &after), severity("config-invalid", &after));
        assert_eq!(left, (None, None), "{fix}");
        pasted.insert(id);
    }
    assert_eq!(pasted.len(), 13, "{pasted:?}");
}

#[test]
fn a_rule_whose_input_is_unknown_is_skipped() {
    let checked = run(
        &node("").process(100, "kubelet").remove("/proc/1/mountinfo"),
        |_| {},
        None,
    );
    assert_eq!(checked.findings, []);
    for id in [
        "eviction-disabled",
        "imagefs-unwatched",
        "logs-unwatched",
        "pressure-flapping",
        "evicted-pods-piling",
    ] {
        assert!(
            checked
                .skipped
                .iter()
                .any(|skipped| skipped.id.name() == id),
            "{id}"
        );
    }
}

/// Plays `memory.available`, in MiB, at one value a minute. `None` is a failed reading.
fn after(config: &str, values: &[Option<i64>]) -> CheckResults {
    let tree = node(&format!("evictionPressureTransitionPeriod: 90s\n{config}"));
    let mut engine = Engine::new(node_of(&tree.host()).policy(), None);
    let mut history = History::default();
    for (minute, value) in (0..).zip(values) {
        let known = |mib: i64| {
            Reading::Known(Observation {
                available: mib << 20,
                capacity: 8 << 30,
            })
        };
        let mut sample = Sample::default();
        sample.set(
            Signal::Memory,
            value.map_or(Reading::Unreadable("gone".into()), known),
        );
        history.observe(&engine.observe(Duration::from_secs(minute * 60), &sample));
    }
    run(&tree, |_| {}, Some(&history))
}

#[test]
fn three_rises_in_an_hour_are_flapping_but_not_by_way_of_unknown() {
    let flapping = |values: &[Option<i64>]| severity("pressure-flapping", &after("", values));
    let low = Some(50);
    let high = Some(500);
    assert_eq!(flapping(&[high, high, low].repeat(3)), Some(Warning));
    assert_eq!(flapping(&[high, high, low].repeat(2)), None);
    assert_eq!(flapping(&[None, None, low].repeat(5)), None);
    assert_eq!(
        flapping(&[vec![high; 30], vec![low]].concat().repeat(5)),
        None
    );
}

#[test]
fn pressure_that_only_the_minimum_reclaim_holds_is_found() {
    let holds = |values: &[i64]| {
        let values: Vec<_> = values.iter().copied().map(Some).collect();
        let checked = after("evictionMinimumReclaim: {memory.available: 1Gi}", &values);
        severity("reclaim-holds-pressure", &checked)
    };
    assert_eq!(holds(&[50, 500, 500, 500]), Some(Warning));
    assert_eq!(
        [holds(&[50, 500, 500]), holds(&[500; 9]), holds(&[50; 9])],
        [None; 3]
    );
}

#[test]
fn fifty_evicted_pods_are_a_pile() {
    let piling = |count| {
        let workload = Workload::of(
            PodId::new("shop", "web-1"),
            Some(&Owner::new("ReplicaSet", "web")),
        );
        let evicted = Ok([(Some(workload), count)].into());
        let answers = KubeletAnswers {
            evicted,
            ..KubeletAnswers::of_configz(Err(Unknown::NotAskedYet))
        };
        severity(
            "evicted-pods-piling",
            &run(&node(""), |node| node.answers = Some(answers), None),
        )
    };
    assert_eq!([piling(49), piling(50)], [None, Some(Warning)]);
}

#[test]
fn a_fix_whose_threshold_is_met_already_says_to_drain_first() {
    let tree = data_disk(hard(EKS));
    let host = tree.host();
    let node = node_of(&host);
    let says_drain = |finding: &Finding| fix_text(&finding.fix).contains("Drain the node");
    let warned = [14, 16].map(|available| {
        let mut sample = node.measure(&host).sample;
        sample.set(
            Signal::ImagefsBytes,
            Reading::Known(Observation {
                available,
                capacity: 100,
            }),
        );
        let findings = check(&node, &sample, None, &[]).findings;
        findings
            .iter()
            .find(|finding| finding.id == FindingId::ImagefsUnwatched)
            .map(says_drain)
    });
    assert_eq!(warned, [Some(true), Some(false)]);
}

#[test]
fn the_manual_has_a_section_for_each_rule() {
    let headings = include_str!("../../../../docs/findings.md")
        .lines()
        .filter_map(|line| line.strip_prefix("### "));
    assert_eq!(
        headings.collect::<Vec<_>>(),
        FindingId::all().map(FindingId::name).collect::<Vec<_>>()
    );
}
