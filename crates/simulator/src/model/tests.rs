//! Seeded property tests over random scenarios.

use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::event::{EventKind, EventSignal};
use evictcast_signals::DiskUsage;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::Config;

use super::*;
use crate::scenario::ScenarioText;

fn curve(most: u32, unit: &'static str) -> impl Strategy<Value = String> {
    ([0..most, 0..most, 0..most / 4, 0..most / 8], 1..600).prop_map(
        move |([from, to, saw, noise], at)| {
            format!(
                "{{0s: {from}{unit}, {at}s: {to}{unit}, sawtooth: {{by: {saw}{unit}, every: \
                 47s}}, noise: {noise}{unit}}}"
            )
        },
    )
}

fn pod() -> impl Strategy<Value = String> {
    let traits = vec![
        "controller: deployment, pinned: true",
        "controller: deployment, replicas: 2, budget: {max-unavailable: 0}",
        "controller: daemonset, limits: {memory: 2Gi, ephemeral-storage: 3Gi}",
        "controller: statefulset, replicas: 2, termination: {pre-stop: 9s, exits-after: never}",
        "controller: job, replicas: 2, runs-for: 50s, ttl: 1m",
        "runs-for: 40s, restart-policy: Never, delete-at: 3m",
        "liveness: {fails-after: 20s}, delete-at: 7m, priority: system-node-critical",
        "start: 2m, empty-dir: {in-memory: true, size-limit: 1Gi}",
    ];
    let sizes = [
        curve(4000, "Mi"),
        curve(2000, "Mi"),
        curve(4000, "Mi"),
        curve(2000, "Mi"),
    ];
    (select(traits), sizes, curve(600, ""), 0..3).prop_map(
        |(traits, [memory, cache, layer, other], count, image)| {
            format!(
                "{traits}, image: {{name: i{image}, size: 1Gi}}, use: {{memory: {memory}, \
                 active-cache: {cache}, cache: {cache}, writable-layer: {layer}, logs: {other}, \
                 empty-dir: {other}, inodes: {count}, pids: {count}, threads: {count}}}"
            )
        },
    )
}

fn scenario() -> impl Strategy<Value = String> {
    let runtimes = vec![
        "root: /r",
        "name: docker, root: /data, frees-after: 25s",
        "name: cri-o, image-store: /data",
    ];
    let flags = vec![
        "--eviction-hard=",
        "--minimum-container-ttl-duration=2m",
        "--kube-reserved=memory=2Gi",
        "--pod-max-pids=300",
    ];
    let parts = (
        select(runtimes),
        select(flags),
        select(vec!["1.10", "1.23", "1.34"]),
        curve(9000, "Mi"),
    );
    (parts, prop::collection::vec(pod(), 1..5)).prop_map(
        |((runtime, flag, version, used), pods)| {
            let pods: String = pods
                .iter()
                .enumerate()
                .map(|(n, pod)| format!("  - {{name: p{n}, {pod}}}\n"))
                .collect();
            format!(
                "duration: 10m\nnode:\n  memory: 8Gi\n  pids: 2000\n  system: {{memory: 1Gi, \
                 cache: 1Gi, pids: 100}}\n  runtime: {{{runtime}}}\n  disks: [{{mount: /, size: \
                 16Gi, used: {used}, inodes: 1500}}, {{mount: /data, size: 8Gi}}]\nkubelet: \
                 {{version: '{version}', flags: ['{flag}']}}\ncluster: \
                 {{terminated-pod-gc-threshold: 30, cleanup: {{every: 4m}}}}\npods:\n{pods}"
            )
        },
    )
}

fn load(text: &str) -> Scenario {
    let source = ScenarioText {
        label: "random".to_owned(),
        bytes: text.into(),
    };
    Scenario::load(&source, &Overrides::default()).unwrap()
}

/// Checks every ledger against what its owners hold.
fn audit(model: &Model) {
    let node = &model.scenario.node;
    let places = model.scenario.node.places;
    let mut held: Vec<(usize, DiskUsage)> = model.disks.other.iter().copied().enumerate().collect();
    held.extend(
        model
            .disks
            .lingering
            .iter()
            .map(|space| (space.disk, space.held)),
    );
    held.extend(
        model
            .dead
            .values()
            .flatten()
            .flat_map(|dead| [(places.layers, dead.layer), (places.logs, dead.logs)]),
    );
    for Pod { held: of_pod, .. } in &model.pods {
        held.extend([
            (places.layers, of_pod.layer),
            (places.logs, of_pod.logs),
            (places.root_dir, of_pod.volume),
        ]);
    }
    let present = node
        .images
        .iter()
        .zip(&model.images)
        .filter(|(_, image)| image.is_present);
    held.extend(present.map(|(image, _)| (places.images, disks::bytes(image.size.0))));
    for disk in 0..node.disks.len() {
        let on_disk = held.iter().filter(|(on, _)| *on == disk);
        let sum = on_disk.fold((0, 0), |sum, (_, amount)| {
            (sum.0 + amount.bytes, sum.1 + amount.inodes)
        });
        assert_eq!(
            sum,
            (model.disks.used[disk].bytes, model.disks.used[disk].inodes)
        );
    }

    let tasks: i64 = model
        .pods
        .iter()
        .map(|pod| pod.held.processes + pod.held.threads)
        .sum();
    assert_eq!(tasks + model.system_tasks + model.free_tasks, node.pids);
    let pods: i64 = model.pods.iter().map(|pod| pod.held.unreclaimable()).sum();
    let memory = model.memory;
    assert_eq!(pods + (1 << 30), memory.unreclaimable);
    assert!(pods <= model.pods_limit);
    assert!(memory.unreclaimable + memory.active_cache + memory.cache <= node.memory);
    for seen in Signal::ALL
        .iter()
        .filter_map(|&signal| model.sample.observation(signal))
    {
        assert!((0..=seen.capacity).contains(&seen.available));
    }
    let cluster = &model.cluster;
    let existing = model.pods.len() + cluster.unscheduled.len() + cluster.finished.len();
    assert_eq!(existing as u64 + cluster.removed, cluster.created);
}

proptest! {
    #![proptest_config(Config { cases: 48, ..evictcast_testkit::seeded() })]

    #[test]
    fn resources_and_pods_are_conserved_at_every_step(text in scenario()) {
        let scenario = load(&text);
        let mut model = Model::new(&scenario);
        while model.step().is_some() {
            audit(&model);
        }
    }

    #[test]
    fn one_seed_gives_the_same_bytes_and_another_does_not(text in scenario()) {
        let play = |seed: u64| {
            let mut memory = Vec::new();
            let run = crate::play(&load(&format!("{text}seed: {seed}")), |step| {
                memory.push(step.sample.clone());
            });
            (serde_json::to_string(&run).unwrap(), memory)
        };
        prop_assert!(play(1) == play(1));
        prop_assert!(play(1) != play(2));
    }

    #[test]
    fn a_pass_evicts_one_pod_for_a_threshold_and_never_a_critical_one(text in scenario()) {
        let scenario = load(&text);
        let is_exempt = |name: &String| {
            scenario.workloads.iter().any(|workload| {
                workload.name == *name && workload.pod.is_exempt(scenario.policy.version())
            })
        };
        crate::play(&scenario, |step| {
            let evicted = || {
                step.events
                    .iter()
                    .filter(|event| event.kind == EventKind::Evicted)
            };
            assert!(
                evicted()
                    .filter(|event| matches!(event.signal, Some(EventSignal::Node(_))))
                    .count()
                    <= usize::from(step.assessment.is_pass)
            );
            assert!(!evicted().any(|event| event.workload.as_ref().is_some_and(is_exempt)));
        });
    }
}
