//! Ranking, storage limits, grace periods, admission and garbage collection.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::time::Duration;

use evictcast_signals::*;

fn policy(minor: u16, flags: &[(Key, &str)]) -> Policy {
    let mut layers = Layers::new(Version::minor(minor));
    layers.empty_config_file();
    for (key, value) in flags {
        layers.flag(*key, Some(value), Origin::Override);
    }
    Policy::merge(&layers)
}

fn rules(minor: u16, layout: Layout) -> PodRules {
    PodRules::new(&policy(minor, &[(Key::MaxPodGracePeriod, "60")]), layout)
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn container(role: Role, request: i64) -> Container {
    let mut container = Container {
        name: "app".to_owned(),
        role,
        ..Container::default()
    };
    container.requests.memory = Some(Quantity::bytes(request));
    container
}

fn pod(priority: i32, request: i64) -> Pod {
    let mut pod = Pod {
        priority,
        grace_period: secs(30),
        ..Pod::default()
    };
    pod.containers.push(container(Role::Regular, request));
    pod.volumes.push(Volume::default());
    pod
}

/// `memory` also stands for the count of processes.
fn usage(memory: i64, [layer, logs, volume]: [i64; 3]) -> PodUsage {
    let disk = |bytes| DiskUsage { bytes, inodes: 0 };
    let container = ContainerUsage {
        memory,
        layer: disk(layer),
        logs: disk(logs),
    };
    PodUsage {
        memory,
        processes: memory,
        containers: vec![container],
        volumes: vec![disk(volume)],
        ..PodUsage::default()
    }
}

#[test]
fn ranking_goes_by_figures_request_priority_and_excess() {
    let using = |priority, request, memory| (pod(priority, request), Some(usage(memory, [0; 3])));
    let pods = [
        using(-10, 100, 20),
        using(1000, 10, 60),
        using(0, 0, 25),
        using(0, 10, 45),
        (pod(5000, 0), None),
    ];
    let order = |minor, signal| -> Vec<usize> {
        let ranked = rules(minor, Layout::Single).rank(
            signal,
            pods.iter().map(|(pod, usage)| (pod, usage.as_ref())),
        );
        ranked.iter().map(|ranked| ranked.index).collect()
    };
    assert_eq!(order(34, Signal::Memory), [4, 3, 2, 1, 0]);
    assert_eq!(order(10, Signal::Memory), [4, 1, 3, 2, 0]);
    assert_eq!(order(34, Signal::Pids), [0, 3, 2, 1, 4]);
    assert_eq!(order(18, Signal::Pids), [0, 2, 3, 1, 4]);
}

#[test]
fn what_a_pod_is_charged_with_depends_on_the_layout() {
    let charges = |layout| {
        Filesystem::ALL
            .map(|role| rules(34, layout).charge(role.bytes(), &pod(0, 0), &usage(0, [1, 20, 300])))
    };
    assert_eq!(charges(Layout::Single), [321, 321, 321]);
    assert_eq!(charges(Layout::Dedicated), [320, 1, 1]);
    assert_eq!(charges(Layout::Split), [321, 0, 321]);
}

#[test]
fn exemption_and_requests_depend_on_the_version() {
    let mut critical = pod(2_000_000_000, 100);
    assert_eq!(
        [16, 17].map(|minor| critical.is_exempt(Version::minor(minor))),
        [false, true]
    );
    critical.containers.splice(
        0..0,
        [container(Role::Sidecar, 30), container(Role::Init, 90)],
    );
    critical.overhead.memory = Some(Quantity::bytes(1));
    assert_eq!(
        [17, 33, 34].map(|minor| critical.request(Resource::Memory, Version::minor(minor))),
        [100, 101, 131]
    );
}

#[test]
fn storage_limits_are_checked_in_order() {
    let mut limited = pod(0, 0);
    limited.volumes[0].size_limit = Some(Quantity::bytes(50));
    limited.containers[0].limits.storage = Some(Quantity::bytes(100));
    limited.containers.push(limited.containers[0].clone());
    let label = |minor, layout, disk| {
        rules(minor, layout)
            .breach(&limited, &usage(0, disk))
            .map(|breach| breach.label)
    };
    assert_eq!(label(34, Layout::Single, [100, 0, 50]), None);
    assert_eq!(
        label(34, Layout::Single, [900, 0, 51]),
        Some("emptydirfs.limit")
    );
    assert_eq!(
        label(34, Layout::Single, [101, 0, 0]),
        Some("ephemeralcontainerfs.limit")
    );
    assert_eq!(label(34, Layout::Dedicated, [101, 0, 0]), None);
    assert_eq!(
        [20, 21].map(|minor| label(minor, Layout::Dedicated, [201, 0, 0])),
        [None, Some("ephemeralpodfs.limit")]
    );
}

#[test]
fn a_victims_grace_depends_on_the_version() {
    let signals = |minor, cause| {
        let plan = rules(minor, Layout::Single).stop_plan(&pod(0, 0), cause, secs(10));
        (plan.sigterm.as_secs(), plan.sigkill.as_secs())
    };
    assert_eq!(
        [21, 27, 30, 31].map(|minor| signals(minor, StopCause::HardEviction)),
        [(10, 10), (10, 40), (10, 30), (1, 3)]
    );
    assert_eq!(
        [31, 32].map(|minor| signals(minor, StopCause::SoftEviction)),
        [(10, 60), (10, 30)]
    );
    assert_eq!(signals(10, StopCause::Ordinary), (10, 30));
}

fn assess(policy: &Policy, layout: Layout, low: &[Signal]) -> Assessment {
    let mut sample = Sample::default();
    for &signal in low {
        sample.set(
            signal,
            Reading::Known(Observation {
                available: 1,
                capacity: 1000,
            }),
        );
    }
    Engine::new(policy, Some(layout)).pass(secs(0), &sample)
}

#[test]
fn admission_lets_only_some_pods_in_under_memory_pressure_alone() {
    let admits = |minor, low: &[Signal]| {
        let assessment = assess(&policy(minor, &[]), Layout::Single, low);
        [pod(0, 0), pod(0, 1), pod(2_000_000_000, 0)].map(|pod| {
            rules(minor, Layout::Single)
                .rejection(&pod, &assessment)
                .is_none()
        })
    };
    assert_eq!(admits(34, &[Signal::Memory]), [false, true, true]);
    assert_eq!(
        admits(34, &[Signal::Memory, Signal::NodefsBytes]),
        [false, false, true]
    );
    assert_eq!(
        admits(16, &[Signal::Memory, Signal::NodefsBytes]),
        [false, true, true]
    );
}

#[test]
fn memory_is_acted_on_first_and_a_dedicated_nodefs_reclaims_nothing() {
    let act = |layout, low: &[Signal]| {
        let action = assess(&policy(34, &[]), layout, low).action.unwrap();
        (
            action.threshold.signal(),
            action.reclaims_containers,
            action.reclaims_images,
            action.tied_with.is_some(),
        )
    };
    let both = [Signal::NodefsBytes, Signal::ImagefsBytes];
    assert_eq!(
        act(Layout::Single, &[Signal::NodefsBytes, Signal::Memory]),
        (Signal::Memory, false, false, false)
    );
    assert_eq!(
        act(Layout::Single, &both),
        (Signal::NodefsBytes, true, true, false)
    );
    assert_eq!(
        act(Layout::Dedicated, &both),
        (Signal::NodefsBytes, false, false, true)
    );
    assert_eq!(
        act(Layout::Split, &both[1..]),
        (Signal::ImagefsBytes, false, true, false)
    );
}

#[test]
fn image_gc_starts_below_16_percent_and_frees_the_least_recently_used() {
    let images = [Some(50), None, Some(10)].map(|used| UnusedImage {
        size: 30,
        last_used: used.map(secs),
        ..UnusedImage::default()
    });
    let run = |minor, now, available| {
        Collector::new(&policy(minor, &[])).routine_images(
            secs(now),
            &images,
            Observation {
                available,
                capacity: 1000,
            },
        )
    };
    assert_eq!([run(34, 300, 160), run(34, 300, 159)], [vec![], vec![1, 2]]);
    assert_eq!([run(28, 60, 159), run(29, 60, 159)], [vec![1, 2], vec![]]);
}

#[test]
fn container_gc_keeps_the_newest_and_spares_the_young() {
    let dead = [(1, 0), (1, 10), (2, 20), (3, 30), (4, 90)].map(|(group, created)| DeadContainer {
        group,
        created: secs(created),
        is_finished: group == 2,
        is_deleted: group == 4,
    });
    let run = |flags: &[(Key, &str)], under_pressure| {
        let mut removed =
            Collector::new(&policy(34, flags)).containers(secs(100), &dead, under_pressure);
        removed.sort_unstable();
        removed
    };
    assert_eq!(run(&[], false), [0, 4]);
    assert_eq!(run(&[(Key::ContainerMinimumAge, "1m")], true), [0, 2]);
    assert_eq!(run(&[(Key::MaxDeadContainers, "1")], false), [0, 1, 2, 4]);
}
