//! Snapshots of real nodes against what their kubelets reported.
//!
//! A saved tree has no disks: `statvfs` answers from the recording.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::path::Path;
use std::time::{Duration, SystemTime};

use evictcast_node::host::filesystem::Usage;
use evictcast_node::host::sampler::Measurement;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::testing::{HostTree, node_of};
use evictcast_report::metrics::Scrape;
use evictcast_report::{Verbosity, status_text};
use evictcast_signals::{Filesystem, Quantity, Resource, Signal};
use evictcast_testkit::tree::{Tree, fixture, read_json, recordings};
use serde_json::Value;

fn snapshot_of(recording: &Path) -> Snapshot {
    let tree = Tree::new().copy(&recording.join("snapshot/root"), "/".as_ref());
    let disks = read_json(recording.join("snapshot/statfs.json"));
    let host = tree.host_with(move |point| {
        let mut disks = disks.as_object().unwrap().iter();
        let (_, disk) = disks
            .find(|(path, _)| Path::new(path).starts_with(point))
            .unwrap();
        let get = |name: &str| disk[name].as_u64().unwrap();
        let bytes = |name| get(name) * get("frsize");
        Usage {
            size: bytes("blocks"),
            free: bytes("bfree"),
            available: bytes("bavail"),
            inodes: get("files"),
            inodes_free: get("ffree"),
        }
    });
    let node = node_of(&host);
    let Measurement { sample, mut health } = node.measure(&host);
    for reader in &mut health {
        reader.took = None;
    }
    let taken = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    Snapshot::first(node.into(), Measurement { sample, health }, taken, &[])
}

/// Each signal's available amount and capacity, as `makeSignalObservations` takes them.
fn kubelets_figures(node: &Value) -> Vec<(Signal, Option<(i64, i64)>)> {
    let pair = |stats: &Value, a: &str, b: &str| stats[a].as_i64().zip(stats[b].as_i64());
    let memory = |stats| {
        pair(stats, "availableBytes", "workingSetBytes").map(|(free, used)| (free, free + used))
    };
    let pods = node["systemContainers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|c| c["name"] == "pods")
        .unwrap();
    let mut figures = vec![
        (Signal::Memory, memory(&node["memory"])),
        (Signal::AllocatableMemory, memory(&pods["memory"])),
        (
            Signal::Pids,
            pair(&node["rlimit"], "maxpid", "curproc").map(|(most, used)| (most - used, most)),
        ),
    ];
    let disks = [
        &node["fs"],
        &node["runtime"]["imageFs"],
        &node["runtime"]["containerFs"],
    ];
    for (role, stats) in Filesystem::ALL.into_iter().zip(disks) {
        figures.push((role.bytes(), pair(stats, "availableBytes", "capacityBytes")));
        figures.push((role.inodes(), pair(stats, "inodesFree", "inodes")));
    }
    figures
}

#[test]
fn every_snapshot_gives_the_kubelets_figures() {
    for recording in recordings() {
        let snapshot = snapshot_of(&recording);
        let summary = read_json(recording.join("snapshot/summary.json"));
        for (signal, theirs) in kubelets_figures(&summary["node"]) {
            let ours = snapshot.sample.get(signal).observation();
            let case = format!(
                "{} {signal}: {ours:?} against {theirs:?}",
                recording.display()
            );
            assert_eq!(
                ours.map(|ours| ours.capacity),
                theirs.map(|theirs| theirs.1),
                "{case}"
            );
            let Some((ours, (theirs, _))) = ours.zip(theirs) else {
                continue;
            };
            let allowed = match signal {
                Signal::Memory | Signal::AllocatableMemory => 2 << 20,
                Signal::Pids => 2,
                _ => 0,
            };
            assert!((ours.available - theirs).abs() <= allowed, "{case}");
            println!("{signal} differs by {}", ours.available - theirs);
        }
    }
}

#[test]
fn every_snapshot_gives_the_nodes_allocatable() {
    let mut compared = 0;
    for recording in recordings() {
        let node = snapshot_of(&recording).node;
        for resource in [Resource::Memory, Resource::Storage] {
            let figures = node.allocatable(node.policy(), resource);
            // A kubelet with no API server has no Node to compare with.
            let run = read_json(recording.join("run.json"));
            let Some(theirs) = run["allocatable"][resource.name()].as_str() else {
                continue;
            };
            let theirs = theirs.parse::<Quantity>().unwrap().value();
            assert_eq!(
                figures.unwrap().allocatable,
                theirs,
                "{}",
                recording.display()
            );
            compared += 1;
        }
    }
    assert_eq!(compared, 18);
}

#[test]
fn golden_scrapes() {
    for (name, recording) in [
        ("v1_one_disk", "memory-v1"),
        ("v2_one_disk", "memory-v2-soft-then-hard"),
        ("v2_two_disks", "split-disk-imagefs"),
        ("docker_on_an_unwatched_disk", "dockershim-nodefs-only"),
    ] {
        let scrape = Scrape::of(&snapshot_of(&fixture("recordings").join(recording)))
            .encode()
            .unwrap();
        insta::assert_snapshot!(name, scrape.replace(env!("CARGO_PKG_VERSION"), "VERSION"));
    }
}

#[test]
fn golden_status() {
    let snapshot = snapshot_of(&fixture("recordings/split-disk-nodefs-only"));
    let text = status_text::render(&snapshot, &Default::default(), Verbosity::Brief);
    insta::assert_snapshot!(anstream::adapter::strip_str(&text));
}

#[test]
fn the_threshold_that_exceeded_the_guests_disk_is_refused() {
    let cases = evictcast_testkit::tree::read_json_lines(fixture("config-cases.jsonl"));
    let case = cases
        .iter()
        .find(|case| case["name"] == "nodefs-above-capacity")
        .unwrap();
    let config = case["files"]["/etc/kubernetes/kubelet-config.yaml"]
        .as_str()
        .unwrap();
    let tree = Tree::with_kubelet("").file("/etc/kubelet.yaml", config);
    let node = node_of(&tree.host_with(|_| Usage {
        size: 1_566_072_832,
        ..evictcast_node::testing::half_full(1)
    }));
    assert!(
        node.refusals[0]
            .cause
            .contains("keep back 1536Mi of ephemeral-storage")
    );
}
