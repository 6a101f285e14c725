//! The agent's parts together, with time passed in and faults that a file tree cannot give.

use std::io::{BufRead, BufReader, pipe};
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_net::server::Request;
use evictcast_node::findings::FindingId;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::testing::{HostTree, half_full, node_of};
use evictcast_signals::{Condition, Filesystem, Key, Reading, Signal, Status};
use evictcast_testkit::tree::Tree;
use hyper::StatusCode;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn silent() -> Log {
    Log::start(io::sink()).unwrap()
}

fn routes(latest: Arc<Latest>) -> Routes {
    let latest = watch::channel(latest).1;
    let pods = watch::channel(None).1;
    Routes {
        latest,
        pods,
        trail: watch::channel(Default::default()).1,
        recorder: None,
        publishing: None,
        kills: Default::default(),
        deaths: Default::default(),
        usage: UsageJob::new(Host::new("/nonexistent".as_ref())),
        started: Instant::now(),
        last_scrape: Default::default(),
        machine: Machine::default(),
        log: silent(),
    }
}

fn latest_of(node: Node, tree: &Tree) -> Latest {
    let measurement = node.measure(&tree.host());
    Latest {
        snapshot: Snapshot::first(node.into(), measurement, SystemTime::now(), &[]),
        at: Instant::now(),
        interval: SECOND,
        samples: 1,
        failures: BTreeMap::new(),
        has_settings: true,
    }
}

fn get(path: &str) -> Request<'_> {
    Request {
        path,
        is_authorised: false,
        is_scrape: false,
    }
}

fn hard(node: &Node) -> String {
    node.policy().setting(Key::EvictionHard).to_string()
}

/// A watch of the settings, with a clock that moves as it would have slept.
struct Polls {
    watch: SettingsWatch,
    at: Duration,
}

impl Polls {
    fn poll(&mut self) -> Option<Update> {
        let update = self.watch.poll(self.at);
        self.at += self.watch.pause(self.at);
        update
    }
}

fn watch_settings(tree: &Tree) -> Polls {
    Polls {
        watch: SettingsWatch::new(tree.host(), NodeOptions::default(), watch::channel(None).1),
        at: Duration::ZERO,
    }
}

/// Polls until the files have been read again.
fn next_update(polls: &mut Polls) -> Option<Update> {
    let end = polls.at + settings_watch::REREAD_PERIOD;
    while polls.at <= end {
        if let Some(update) = polls.poll() {
            return Some(update);
        }
    }
    None
}

#[test]
fn a_hung_mount_costs_only_its_own_signals() {
    let tree = Tree::with_kubelet("").disk(1, "/var/lib/containerd", "nfs4");
    let gate = Arc::new(RwLock::new(()));
    let passage = Arc::clone(&gate);
    let host = tree.host_with(move |point| {
        let _open = point.ends_with("containerd").then(|| passage.read());
        half_full(100)
    });
    let node = Arc::new(node_of(&host));

    let hang = gate.write().unwrap();
    for _ in 0..20 {
        let snapshot = Snapshot::first(
            Arc::clone(&node),
            node.measure(&host),
            SystemTime::now(),
            &[],
        );
        let reason = snapshot.sample.get(Signal::ImagefsBytes).reason().unwrap();
        assert!(
            reason.starts_with("/var/lib/containerd: does not answer"),
            "{reason}"
        );
        assert!(matches!(
            snapshot.sample.get(Signal::NodefsBytes),
            Reading::Known(_)
        ));
        let statuses: Vec<_> = snapshot
            .assessment
            .conditions
            .iter()
            .map(|state| state.status)
            .collect();
        assert_eq!(statuses, [Status::False, Status::Unknown, Status::False]);
    }
    drop(hang);
    let is_back = |_| {
        thread::sleep(SECOND / 100);
        node.measure(&host)
            .sample
            .observation(Signal::ImagefsBytes)
            .is_some()
    };
    assert!((0..6000).any(is_back));
}

#[test]
fn sampling_goes_on_while_discovery_never_returns() {
    let tree = Tree::with_kubelet("");
    let node = Node::undiscovered(&Overrides::default(), "not yet").into();
    let observer = Observer::new(node, Vec::new(), silent());
    let (_no_updates, latest) =
        start_sampling(tree.host(), observer, SECOND / 100, SampleSinks::default()).unwrap();
    let has_samples = |_| {
        thread::sleep(SECOND / 100);
        latest.borrow().samples > 3
    };
    assert!((0..6000).any(has_samples));

    let latest = Arc::clone(&latest.borrow());
    let memory = latest.snapshot.sample.observation(Signal::Memory).unwrap();
    assert_eq!(memory.available, 6 << 30);
    let pressure = latest
        .snapshot
        .assessment
        .condition(Condition::MemoryPressure);
    assert_eq!(pressure.status, Status::Unknown);
    let status = |path| {
        routes(Arc::clone(&latest))
            .answer(get(path), latest.at)
            .status()
    };
    assert_eq!(status("/healthz"), StatusCode::OK);
    assert_eq!(status("/readyz"), StatusCode::SERVICE_UNAVAILABLE);
}

#[test]
fn an_anonymous_caller_learns_nothing_of_pods_beyond_the_metrics() {
    let tree = Tree::with_kubelet("");
    let mut node = node_of(&tree.host());
    let workload = Workload::of(
        PodId::new("secret", "pod"),
        Some(&Owner::new("Job", "payroll")),
    );
    node.answers = Some(KubeletAnswers {
        evicted: Ok([(Some(workload), 5000)].into()),
        ..KubeletAnswers::of_configz(Err(Unknown::NotAskedYet))
    });
    let latest = latest_of(node, &tree);
    let now = latest.at;
    let routes = routes(latest.into());
    let answer = |path, is_authorised| {
        let response = routes.answer(
            Request {
                is_authorised,
                ..get(path)
            },
            now,
        );
        (response.status().as_u16(), format!("{:?}", response.body()))
    };

    for path in ["/api/v1/deaths", "/api/v1/usage"] {
        assert_eq!(
            [false, true].map(|is_authorised| answer(path, is_authorised).0),
            [403, 200]
        );
    }
    let [anonymous, authorised] =
        [false, true].map(|is_authorised| answer("/api/v1/status", is_authorised).1);
    assert!(anonymous.contains("evicted-pods-piling") && !anonymous.contains("payroll"));
    assert!(authorised.contains("payroll"));
}

#[test]
fn a_sleeper_is_woken_by_its_own_question_and_then_asked_no_more() {
    let tree = Tree::with_kubelet("");
    let snapshot = latest_of(node_of(&tree.host()), &tree).snapshot;
    let tick = Tick::default();
    let asked = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&asked);
    thread::scope(|scope| {
        let third_time = move |_: &Snapshot| counted.fetch_add(1, Ordering::Relaxed) == 2;
        let sleeper = scope.spawn(|| tick.sleep(SECOND * 600, third_time));
        while !sleeper.is_finished() {
            tick.ask(&snapshot);
        }
        assert!(sleeper.join().unwrap());
    });
    let before = asked.load(Ordering::Relaxed);
    tick.ask(&snapshot);
    assert_eq!(asked.load(Ordering::Relaxed), before);
    assert!(!tick.sleep(Duration::ZERO, |_| false));
}

#[test]
fn a_stale_sample_turns_unknown() {
    let tree = Tree::with_kubelet("");
    let latest = latest_of(node_of(&tree.host()), &tree);
    let at = latest.at;

    let fresh = latest.scrape(at + SECOND * 5, 0).encode().unwrap();
    let stale = latest.scrape(at + SECOND * 6, 0).encode().unwrap();
    assert!(
        fresh.contains("evictcast_signal_available_bytes{signal=\"memory.available\"} 6442450944")
    );
    assert!(!stale.contains("evictcast_signal_available"));
    let unknown = "evictcast_node_condition{condition=\"MemoryPressure\",status=\"unknown\"} 1";
    assert!(stale.contains(unknown));
    let health = routes(latest.into()).answer(get("/healthz"), at + SECOND * 6);
    assert_eq!(health.status(), StatusCode::SERVICE_UNAVAILABLE);
}

#[test]
fn settings_change_when_the_kubelet_restarts_and_not_before() {
    let tree = Tree::with_kubelet("evictionHard: {memory.available: 1Gi}");
    let mut settings_watch = watch_settings(&tree);
    assert_eq!(
        hard(&settings_watch.poll().unwrap().node),
        "memory.available<1Gi"
    );
    assert!(next_update(&mut settings_watch).is_none());

    let tree = tree.config("evictionHard: {memory.available: 2GB}");
    let edited = next_update(&mut settings_watch).unwrap();
    assert_eq!(
        (hard(&edited.node), edited.resets),
        ("memory.available<1Gi".into(), false)
    );
    assert_eq!(edited.node.refusals.len(), 1);

    let tree = tree
        .config("evictionHard: {memory.available: 2Gi}")
        .remove("/proc/100");
    let gone = settings_watch.poll().unwrap();
    assert_eq!(hard(&gone.node), "memory.available<1Gi");
    assert_eq!(gone.node.kubelet_state_name(), "stopped");

    let _tree = tree.kubelet(200, "");
    let restarted = settings_watch.poll().unwrap();
    assert_eq!(
        (hard(&restarted.node), restarted.resets),
        ("memory.available<2Gi".into(), true)
    );
    assert_eq!(restarted.node.refusals, []);
}

#[test]
fn each_transition_is_logged_once() {
    let config = "evictionHard: {}\nevictionSoft: {memory.available: \
                  1Gi}\nevictionSoftGracePeriod: {memory.available: \
                  20s}\nevictionPressureTransitionPeriod: 30s";
    let mut tree = Tree::with_kubelet(config);
    let host = tree.host();
    let (lines, sink) = pipe().unwrap();
    let node = Arc::new(node_of(&host));
    let mut observer = Observer::new(
        Arc::clone(&node),
        FindingId::all().collect(),
        Log::start(sink).unwrap(),
    );
    for second in 0..100 {
        tree = tree.memory_available(if (15..55).contains(&second) {
            512 << 20
        } else {
            2 << 30
        });
        observer.adopt(Update {
            node: Arc::clone(&node),
            resets: false,
        });
        let time = SystemTime::UNIX_EPOCH + SECOND * second;
        let snapshot = observer.observe(SECOND * second, time, node.measure(&host));
        if second == 25 {
            let scrape = evictcast_report::metrics::Scrape::of(&snapshot)
                .encode()
                .unwrap();
            let grace = "grace_left_seconds{kind=\"soft\",signal=\"memory.available\"} 15\n";
            assert!(scrape.contains(grace));
            assert!(scrape.contains("clears_in_seconds{condition=\"MemoryPressure\"} 25\n"));
            assert!(
                scrape.contains("transition_timestamp_seconds{condition=\"MemoryPressure\"} 20\n")
            );
        }
    }
    drop(observer);

    let untimed = |line: io::Result<String>| line.unwrap().split_once(' ').unwrap().1.to_owned();
    assert_eq!(
        BufReader::new(lines)
            .lines()
            .map(untimed)
            .collect::<Vec<_>>(),
        [
            "INFO Kubelet 1.34 is running as pid 100, with containerd.",
            "INFO Hard thresholds: none. Soft thresholds: memory.available<1Gi.",
            "WARN memory.available leads to eviction in 20s: it fell 1.5Gi in 10s, at 154Mi a \
             second, and is 512Mi short",
            "WARN soft threshold memory.available<1Gi is met, and its 20s of grace begin: 512Mi \
             available",
            "WARN MemoryPressure is True: kubelet has insufficient memory available",
            "WARN soft threshold memory.available<1Gi has outlasted its 20s of grace: 512Mi \
             available",
            "INFO soft threshold memory.available<1Gi is no longer met: 2Gi available",
            "INFO MemoryPressure is False: kubelet has sufficient memory available",
        ]
    );
}

#[test]
fn a_mount_that_comes_or_goes_counts_once_the_kubelet_has_restarted() {
    let imagefs = |update: Update| {
        update
            .node
            .disk(Filesystem::Imagefs)
            .unwrap()
            .mount
            .source
            .clone()
    };
    let tree = Tree::with_kubelet("");
    let one_disk = std::fs::read(tree.at("/proc/1/mountinfo")).unwrap();
    let mut settings_watch = watch_settings(&tree);
    assert_eq!(imagefs(settings_watch.poll().unwrap()), "/dev/sda1");

    let tree = tree.disk(1, "/var/lib/containerd", "xfs");
    assert!(next_update(&mut settings_watch).is_none_or(|update| imagefs(update) == "/dev/sda1"));
    let tree = tree.remove("/proc/100").kubelet(200, "");
    assert_eq!(imagefs(settings_watch.poll().unwrap()), "/dev/sdb1");

    let tree = tree.file("/proc/1/mountinfo", one_disk);
    assert!(next_update(&mut settings_watch).is_none_or(|update| imagefs(update) == "/dev/sdb1"));
    let _tree = tree.remove("/proc/200").kubelet(300, "");
    assert_eq!(imagefs(settings_watch.poll().unwrap()), "/dev/sda1");
}

#[test]
fn a_kubelet_that_starts_after_a_long_absence_is_found_by_the_next_search() {
    let tree = Tree::bare().config("evictionHard: {memory.available: 1Gi}");
    let mut settings_watch = watch_settings(&tree);
    assert_eq!((0..101).filter_map(|_| settings_watch.poll()).count(), 1);
    let _tree = tree.kubelet(100, "");

    let found = settings_watch.poll().unwrap();
    assert_eq!(hard(&found.node), "memory.available<1Gi");
}

#[test]
fn a_step_of_the_clock_or_a_suspend_moves_no_timer() {
    let config =
        "evictionSoft: {memory.available: 7Gi}\nevictionSoftGracePeriod: {memory.available: 1m}";
    let tree = Tree::with_kubelet(config);
    let host = tree.host();
    let node = Arc::new(node_of(&tree.host()));
    let play = |wall: fn(u32) -> u32| {
        let mut observer = Observer::new(Arc::clone(&node), Vec::new(), silent());
        let observe = |second| {
            let time = SystemTime::UNIX_EPOCH + SECOND * wall(second);
            observer
                .observe(SECOND * second, time, node.measure(&host))
                .assessment
        };
        (0..70).map(observe).collect::<Vec<_>>()
    };
    let stepped = play(|second| [1_800_000_000, 1_800_086_400, 0][second as usize / 25] + second);
    assert_eq!(stepped, play(|second| second));
    assert_eq!(
        stepped
            .iter()
            .position(|assessment| assessment.action.is_some()),
        Some(60)
    );
}
