//! The recorder's parts together, with time passed in.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use evictcast_formats::base::log::Log;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::storage::entry::{Entry, SettingsEpoch, TimedSample};
use evictcast_formats::storage::pods::{PodGrowth, RankedPod, RecordedPods, RecordedRanking};
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::recording::store::{Allowance, Store};
use evictcast_formats::storage::settings::RecordedSettings;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::host::filesystem::Usage;
use evictcast_node::model::node::Node;
use evictcast_node::model::player::Player;
use evictcast_node::testing::{HostTree, node_of};
use evictcast_signals::{Assessment, Engine, Observation, Reading, Sample, Signal, Status};
use evictcast_testkit::seeded;
use evictcast_testkit::tree::Tree;
use jiff::Timestamp;
use proptest::prelude::*;

use crate::disk_budget::{DiskBudget, RecordingDisk};
use crate::frame_buffer::FrameBuffer;
use crate::observer::Observer;
use crate::recorder::{Options, Recorder};
use crate::settings_watch::Update;

/// When the first agent starts, in Unix milliseconds.
const LONG_AGO: i64 = 1_800_000_000_000;
const GI: i64 = 1 << 30;
const SECOND: Duration = Duration::from_secs(1);
const AMPLE: Allowance = Allowance {
    bytes: 64 << 20,
    files: usize::MAX,
};

static NODES: LazyLock<Vec<Arc<Node>>> = LazyLock::new(|| {
    let soft = "evictionSoft: {memory.available: 2Gi, imagefs.available: \
                30%}\nevictionSoftGracePeriod: {memory.available: 25s, imagefs.available: \
                1m}\nevictionMinimumReclaim: {memory.available: \
                5%}\nevictionPressureTransitionPeriod: 40s";
    let trees = [
        Tree::with_kubelet(""),
        Tree::with_kubelet(soft).disk(1, "/var/lib/containerd", "xfs"),
        Tree::with_kubelet("evictionHard: {}\nenforceNodeAllocatable: []"),
        Tree::with_kubelet("evictionHard: {memory.available: 1Gi}\nenforceNodeAllocatable: []"),
        Tree::bare().config(soft).kubelet(
            100,
            "--eviction-hard=pid.available<10% --eviction-pressure-transition-period=0s",
        ),
    ];
    let unread = Node::undiscovered(&Overrides::default(), "the process table is hidden");
    trees
        .iter()
        .map(|tree| node_of(&tree.host()))
        .chain([unread])
        .map(Arc::new)
        .collect()
});

/// The agent's sampling loop, less its clock.
struct Live {
    observer: Observer,
    start: SettingsEpoch,
    frames: FrameBuffer,
    store: Store,
    at: Duration,
    /// How far the wall clock has stepped since the start, in milliseconds.
    clock_step: i64,
}

impl Live {
    fn new(directory: &Path, agent: i64) -> Self {
        let node = &NODES[0];
        let silence = FindingId::all().collect();
        let settings = RecordedSettings::of(node.policy(), node.layout).into();
        Self {
            observer: Observer::new(
                Arc::clone(node),
                silence,
                Log::start(std::io::sink()).unwrap(),
            ),
            start: SettingsEpoch {
                agent: LONG_AGO + agent,
                epoch: 0,
                node: "node-1".to_owned(),
                settings,
            },
            frames: FrameBuffer::default(),
            store: Store::open(directory).unwrap(),
            at: Duration::ZERO,
            clock_step: 0,
        }
    }

    /// One whose past has been read by its first sample.
    fn restarted(directory: &Path, agent: i64) -> Self {
        let mut live = Self::new(directory, agent);
        let (sender, receiver) = std::sync::mpsc::channel();
        for past in
            super::past::start(directory.into(), LONG_AGO + agent, Default::default()).unwrap()
        {
            sender.send(past).unwrap();
        }
        live.observer.past = Some(receiver);
        live
    }

    fn restart(&mut self, node: &Arc<Node>) {
        self.observer.adopt(Update {
            node: Arc::clone(node),
            resets: true,
        });
        self.start.epoch += 1;
        self.start.settings = RecordedSettings::of(node.policy(), node.layout).into();
    }

    fn sample(&mut self, after: Duration, sample: Sample) -> Assessment {
        self.at += after;
        let read = sample.clone().into();
        let assessment = self
            .observer
            .observe(self.at, SystemTime::UNIX_EPOCH, read)
            .assessment;
        let time = Timestamp::from_millisecond(self.start.agent + self.clock_step).unwrap()
            + self.at
            + Duration::from_millis(self.at.as_secs() % 7);
        let timed = TimedSample {
            time,
            at: self.at,
            is_pass: assessment.is_pass,
            sample,
            dip: None,
            evictions: Vec::new(),
        };
        self.frames.sample(&self.start, timed, assessment.clone());
        assessment
    }

    fn flush(&mut self, allowance: Allowance) {
        self.frames.cut();
        self.frames.write(&mut self.store, allowance).unwrap();
    }

    /// A busy node: every figure moves with each sample, and each round has other pods in front.
    fn run(&mut self, seconds: u32, allowance: Allowance) {
        let mut state = 0x9e37_79b9_7f4a_7c15_u64 ^ self.at.as_secs();
        let mut random = move |below: i64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            (state >> 24).cast_signed() % below
        };
        for second in 1..=seconds {
            let mut sample = Sample::default();
            for (&signal, (capacity, noise, grain)) in Signal::ALL.iter().zip([
                (67_108_339_712, 1 << 16, 4096),
                (62_813_372_416, 1 << 16, 4096),
                (107_361_579_008, 1 << 12, 4096),
                (6_553_600, 99, 1),
                (536_608_768_000, 1 << 14, 4096),
                (32_768_000, 999, 1),
                (0, 1, 1),
                (0, 1, 1),
                (4_194_304, 99, 1),
            ]) {
                let reading = Reading::Known(Observation {
                    available: capacity / 2 + random(noise) * grain,
                    capacity,
                });
                let of_nodefs = || sample.get(Signal::ALL[signal as usize - 2]).clone();
                sample.set(signal, if capacity == 0 { of_nodefs() } else { reading });
            }
            self.sample(SECOND, sample);
            if second % 15 == 0 {
                let mut name = || {
                    let n = random(110);
                    let hash = n * 7_777_777_777 % (1 << 40);
                    let suffix = n * 99_991 % (1 << 20);
                    format!(
                        "team-{}-production/service-{n}-backend-{hash:010x}-{suffix:05x}",
                        n % 9
                    )
                };
                let names: Vec<[String; 4]> = (0..6).map(|_| [(); 4].map(|()| name())).collect();
                let rankings =
                    names
                        .into_iter()
                        .zip(Signal::ALL)
                        .map(|([grower, first @ ..], signal)| RecordedRanking {
                            signals: vec![*signal],
                            first: first
                                .map(|pod| RankedPod {
                                    pod: PodId::parse(&pod).unwrap(),
                                    usage: Some(random(1 << 20) * 4096),
                                    request: random(8) << 28,
                                    priority: 0,
                                })
                                .into(),
                            growing: Some(PodGrowth {
                                pod: PodId::parse(&grower).unwrap(),
                                amount: random(1 << 16) * 4096,
                                seconds: 150.0 + random(150) as f64,
                            }),
                        });
                self.frames.pods(RecordedPods {
                    candidates: 110,
                    rankings: rankings.collect(),
                    ..RecordedPods::default()
                });
            }
            if second % 5 == 0 {
                self.flush(allowance);
            }
        }
    }
}

fn read(directory: &Path) -> (Vec<Entry>, Vec<String>) {
    let mut damage = Vec::new();
    let entries = Recording::open(directory)
        .unwrap()
        .entries(&mut damage)
        .collect();
    (entries, damage.iter().map(ToString::to_string).collect())
}

/// The player at the end of a recording, and its last assessment.
fn replayed(directory: &Path) -> (Player, Option<Assessment>) {
    let mut player = Player::new(Overrides::default());
    let mut last = None;
    for entry in read(directory).0 {
        match entry {
            Entry::Settings(epoch) => player.adopt(&epoch),
            Entry::Sample(timed) => {
                player.note(&timed);
                last = Some(player.assess(timed.at, timed.is_pass, &timed.sample));
            }
            _ => {}
        }
    }
    (player, last)
}

fn moments(entries: Vec<Entry>) -> Vec<TimedSample> {
    let timed = |entry| {
        if let Entry::Sample(timed) = entry {
            Some(*timed)
        } else {
            None
        }
    };
    entries.into_iter().filter_map(timed).collect()
}

fn size(directory: &Path, kind: &str) -> u64 {
    let files = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let files = files.filter(|file| file.file_name().to_string_lossy().contains(kind));
    files.map(|file| file.metadata().unwrap().len()).sum()
}

#[derive(Clone, Debug)]
enum Act {
    /// So many samples this many milliseconds apart, each with this many MiB less.
    Fall(u32, u64, i64),
    Unreadable,
    KubeletRestart(usize),
    AgentRestart,
    Flush,
}

fn act() -> impl Strategy<Value = Act> {
    prop_oneof![
        6 => (
            1..60_u32,
            prop_oneof![Just(1000), Just(3333), 10..20_000_u64],
            -60..90_i64,
        ).prop_map(|(n, gap, fall)| Act::Fall(n, gap, fall)),
        1 => Just(Act::Unreadable),
        2 => (0..6_usize).prop_map(Act::KubeletRestart),
        1 => Just(Act::AgentRestart),
        2 => Just(Act::Flush),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn live_and_replayed_assessments_are_identical(acts in prop::collection::vec(act(), 1..25)) {
        let tree = Tree::new();
        let mut live = Live::new(tree.path(), 0);
        let mut assessments = Vec::new();
        let mut free = 3 * GI;
        for (act, index) in acts
            .into_iter()
            .chain([Act::Unreadable, Act::Flush])
            .zip(1..)
        {
            match act {
                Act::Fall(samples, gap, fall) => {
                    for _ in 0..samples {
                        free = (free - (fall << 20)).clamp(-GI, 8 * GI);
                        let mut sample = Sample::default();
                        for (&signal, shift) in Signal::ALL.iter().zip(0..) {
                            sample.set(
                                signal,
                                Reading::Known(Observation {
                                    available: free + (shift << 26),
                                    capacity: 8 * GI,
                                }),
                            );
                        }
                        assessments.push(live.sample(Duration::from_micros(gap * 1001), sample));
                    }
                }
                Act::Unreadable => {
                    assessments.push(live.sample(SECOND, Sample::unreadable("it \"hung\"\n")));
                }
                Act::KubeletRestart(node) => live.restart(&NODES[node]),
                // Segments are short under this allowance, and none is recycled.
                Act::Flush => live.flush(Allowance {
                    bytes: (1 << 17) + live.store.taken().bytes,
                    ..AMPLE
                }),
                Act::AgentRestart => {
                    live.flush(AMPLE);
                    drop(live);
                    live = Live::restarted(tree.path(), index * 600_000);
                }
            }
        }
        let (entries, damage) = read(tree.path());
        let mut player = Player::new(Overrides::default());
        let replayed = entries.into_iter().filter_map(|entry| match entry {
            Entry::Settings(start) => {
                player.adopt(&start);
                None
            }
            Entry::Sample(timed) => {
                player.note(&timed);
                Some(player.assess(timed.at, timed.is_pass, &timed.sample))
            }
            Entry::Pods(..) | Entry::SettingsMayBeLost => None,
        });
        prop_assert_eq!(
            (replayed.collect::<Vec<_>>(), damage),
            (assessments, Vec::new())
        );
    }
}

#[test]
fn whatever_byte_is_cut_or_changed_the_rest_opens_and_the_damage_is_told() {
    let tree = Tree::new();
    let mut live = Live::new(tree.path(), 0);
    let path = tree.at("/00000001.passes.v1.jsonl.gz");
    let ends: Vec<usize> = (0..4)
        .map(|_| {
            live.run(10, AMPLE);
            fs::read(&path).unwrap().len()
        })
        .collect();
    let whole = fs::read(&path).unwrap();
    let all = moments(read(tree.path()).0);
    let passes = |moments: &[TimedSample]| moments.iter().filter(|timed| timed.is_pass).count();
    assert_eq!((all.len(), passes(&all)), (40, 4));

    for position in (1..whole.len()).step_by(7).chain(ends[..3].iter().copied()) {
        let before = ends.iter().filter(|end| **end <= position).count();
        fs::write(&path, &whole[..position]).unwrap();
        let (entries, damage) = read(tree.path());
        let kept = moments(entries);
        let is_genuine = kept.iter().all(|timed| all.contains(timed));
        assert!(passes(&kept) >= before && is_genuine, "cut at {position}");
        // A cut between two frames leaves a sound file.
        let is_between_frames = whole[position..].starts_with(&[0x1f, 0x8b, 8, 0]);
        assert_eq!(damage.is_empty(), is_between_frames, "cut at {position}");

        let mut changed = whole.clone();
        changed[position] ^= 0x55;
        fs::write(&path, changed).unwrap();
        let (entries, damage) = read(tree.path());
        let kept = moments(entries);
        let is_genuine = kept.iter().all(|timed| all.contains(timed));
        assert!(kept.len() >= 39 && is_genuine, "change at {position}");
        assert!(
            kept.len() == 40 || damage.len() == 1,
            "change at {position}"
        );
    }
}

#[test]
fn losing_any_one_frame_leaves_the_rest_under_the_right_settings() {
    let tree = Tree::new();
    let mut live = Live::new(tree.path(), 0);
    let path = tree.at("/00000001.passes.v1.jsonl.gz");
    for node in &NODES[1..4] {
        live.run(25, AMPLE);
        live.restart(node);
    }
    live.run(25, AMPLE);
    fs::remove_file(tree.at("/00000001.samples.v1.jsonl.gz")).unwrap();
    let epochs = |file: &[u8]| {
        fs::write(&path, file).unwrap();
        let mut epoch = None;
        let judged = read(tree.path())
            .0
            .into_iter()
            .filter_map(|entry| match entry {
                Entry::Settings(settings) => {
                    epoch = Some(settings);
                    None
                }
                Entry::SettingsMayBeLost => {
                    epoch = None;
                    None
                }
                Entry::Sample(timed) => Some((timed.at, epoch.clone())),
                Entry::Pods(..) => None,
            });
        judged.collect::<Vec<_>>()
    };
    let whole = fs::read(&path).unwrap();
    let all = epochs(&whole);
    let starts: Vec<_> = (0..whole.len())
        .filter(|at| whole[*at..].starts_with(&[0x1f, 0x8b, 8, 0]))
        .collect();
    assert!(starts.len() > 10 && all.iter().all(|(_, epoch)| epoch.is_some()));
    for start in starts {
        let mut damaged = whole.clone();
        damaged[start + 30] ^= 1;
        let left = epochs(&damaged);
        assert!(
            left.len() + 1 >= all.len() && left.iter().all(|judged| all.contains(judged)),
            "frame at {start}"
        );
    }
}

#[test]
fn the_default_size_holds_a_day_of_samples_and_a_week_of_passes() {
    let tree = Tree::new();
    Live::new(tree.path(), 0).run(1800, AMPLE);
    let day = size(tree.path(), "samples") * 48;
    let week = size(tree.path(), "passes") * 48 * 7;
    println!("a day of samples takes {day} bytes, and a week of passes {week}");
    // Samples are sure of a quarter, and a segment at each end may be partly gone or partly
    // written.
    let fits = day + (2 << 20) < AMPLE.bytes / 4 && week + (2 << 20) < AMPLE.bytes / 4 * 3;
    assert!(fits, "{day} {week}");
}

#[test]
fn samples_are_recycled_before_passes_whose_minima_then_stand_for_them() {
    let tree = Tree::new().file("/notes.txt", "mine");
    let small = Allowance {
        bytes: 128 << 10,
        ..AMPLE
    };
    let mut live = Live::new(tree.path(), 0);
    for _ in 0..30 {
        live.run(60, small);
        assert!(size(tree.path(), "jsonl") <= small.bytes);
    }
    let (entries, damage) = read(tree.path());
    let all = moments(entries);
    let first = |is_pass| all.iter().find(|timed| timed.is_pass == is_pass).unwrap();
    assert!(damage.is_empty() && first(true).at > 60 * SECOND);
    assert!(first(false).at > first(true).at + 120 * SECOND);
    assert_eq!(all.last().unwrap().at, 1800 * SECOND);
    assert_eq!(fs::read_to_string(tree.at("/notes.txt")).unwrap(), "mine");

    let whole = Tree::new();
    let mut live = Live::new(whole.path(), 0);
    for _ in 0..30 {
        live.run(60, AMPLE);
    }
    let whole = moments(read(whole.path()).0);
    let pass = first(true);
    let memory = |sample: &Sample| sample.observation(Signal::Memory).unwrap().available;
    let since_last = whole
        .iter()
        .filter(|timed| timed.at <= pass.at && timed.at + 10 * SECOND > pass.at);
    assert_eq!(
        pass.dip.as_ref().map(memory),
        since_last.map(|timed| memory(&timed.sample)).min()
    );
}

#[test]
fn near_a_threshold_of_its_own_disk_it_recycles_and_does_not_grow() {
    let allowance = |budget: &mut DiskBudget, taken, own_free: i64, nodefs: Observation| {
        let mut sample = Sample::default();
        for signal in [Signal::NodefsBytes, Signal::ImagefsBytes] {
            sample.set(signal, Reading::Known(nodefs));
        }
        let assessment =
            Engine::new(NODES[0].policy(), NODES[0].layout).pass(Duration::ZERO, &sample);
        let free = own_free.cast_unsigned();
        let usage = Usage {
            size: 100 << 30,
            free,
            available: free,
            inodes: 1 << 20,
            inodes_free: 1 << 19,
        };
        budget.allowance(
            taken,
            RecordingDisk {
                usage,
                is_memory: false,
            },
            &sample,
            &assessment,
        )
    };
    let bytes = |taken: u64, free: i64| {
        let taken = Allowance {
            bytes: taken,
            files: 2,
        };
        let nodefs = Observation {
            available: free,
            capacity: 100 * GI,
        };
        allowance(&mut DiskBudget::new(AMPLE.bytes), taken, free, nodefs).bytes
    };
    let line = 16_106_128_000;
    let allowed = [16 * GI, line + (200 << 20), 14 * GI, 0].map(|free| bytes(5 << 20, free));
    assert_eq!(allowed, [64 << 20, 5 << 20, 5 << 20, 5 << 20]);
    // A new recording gets a little, unless that little could cross the line.
    assert_eq!(
        [14 * GI, line + (1 << 19)].map(|free| bytes(0, free)),
        [256 << 10, 0]
    );

    let tree = Tree::new();
    let mut budget = DiskBudget::new(AMPLE.bytes);
    let mut live = Live::new(tree.path(), 0);
    let another_disk = Observation {
        available: 400 * GI,
        capacity: 500 * GI,
    };
    assert_eq!(
        allowance(&mut budget, live.store.taken(), 14 * GI, another_disk),
        AMPLE
    );
    live.run(1800, AMPLE);
    let before = live.store.taken();
    let own_disk = Observation {
        available: 14 * GI,
        capacity: 100 * GI,
    };
    for _ in 0..30 {
        live.run(
            60,
            allowance(&mut budget, live.store.taken(), 14 * GI, own_disk),
        );
        assert!(live.store.taken().bytes <= before.bytes.max(256 << 10));
    }
    assert_eq!(
        moments(read(tree.path()).0).last().unwrap().at,
        3600 * SECOND
    );
}

#[test]
fn what_a_disk_refuses_waits_and_is_written_later() {
    let tree = Tree::new();
    let mut live = Live::new(tree.path(), 0);
    for _ in 0..30 {
        live.sample(SECOND, Sample::default());
        live.frames.cut();
        assert!(
            live.frames
                .write(&mut live.store, Allowance { bytes: 0, files: 0 })
                .is_err()
        );
    }
    live.flush(AMPLE);
    assert_eq!(
        (moments(read(tree.path()).0).len(), live.frames.lost),
        (30, 0)
    );
}

#[test]
fn a_restarted_agent_forecasts_from_its_recorded_past_and_so_does_its_replay() {
    for clock_step in [0, 7_200_000, -1_800_000] {
        restart_during_a_leak(clock_step);
    }
}

fn restart_during_a_leak(clock_step: i64) {
    let home = Tree::new();
    let restart = 3_660_000 + clock_step;
    // It falls by 1Mi a second, to the threshold of 100Mi at second 7200.
    let leak = |second: i64| {
        let mut sample = Sample::default();
        sample.set(
            Signal::Memory,
            Reading::Known(Observation {
                available: (7300 - second) << 20,
                capacity: 8 * GI,
            }),
        );
        sample
    };
    let mut live = Live::new(home.path(), 0);
    for pass in 1..=360 {
        if pass == 10 {
            live.clock_step = clock_step;
        }
        _ = live.sample(10 * SECOND, leak(10 * pass));
    }
    live.flush(AMPLE);
    drop(live);

    let mut live = Live::restarted(home.path(), restart);

    let first = live.sample(SECOND, leak(3661));
    assert_eq!(
        first
            .outlook(Signal::Memory)
            .unwrap()
            .forecast
            .unwrap()
            .expected,
        3539 * SECOND
    );
    live.flush(AMPLE);

    let (_, last) = replayed(home.path());
    assert_eq!(last, Some(first));
}

#[test]
fn a_version_that_is_learned_late_is_recorded_and_restarts_no_timer() {
    let home = Tree::new();
    let log = Log::start(std::io::sink()).unwrap();
    let host = Tree::with_kubelet("evictionHard: {memory.available: 1Gi}");
    let node_of = |version: &str| {
        let overrides = Overrides {
            version: version.parse().ok(),
            ..Overrides::default()
        };
        let host = host.host();
        Arc::new(Node::discover(
            &host,
            &evictcast_node::discover::scan(&host),
            &overrides,
            None,
        ))
    };
    let options = Options {
        directory: home.path().into(),
        cap: 64 << 20,
    };
    let mut recorder = Recorder::start(options, String::new(), &NODES[5], log.clone()).unwrap();
    let mut observer = Observer::new(Arc::clone(&NODES[5]), Vec::new(), log);
    for (second, version, resets, available) in [(0, "1.34", true, 0), (10, "1.33", false, 4 * GI)]
    {
        let update = Update {
            node: node_of(version),
            resets,
        };
        recorder.adopt(&update.node, update.resets);
        observer.adopt(update);
        let mut sample = Sample::default();
        sample.set(
            Signal::Memory,
            Reading::Known(Observation {
                available,
                capacity: 8 * GI,
            }),
        );
        recorder.sample(&observer.observe(second * SECOND, SystemTime::now(), sample.into()));
    }
    recorder.flush();

    let (player, last) = replayed(home.path());
    assert_eq!(player.policy.version().to_string(), "1.33");
    assert_eq!(
        last.unwrap().condition(Signal::Memory.condition()).status,
        Status::True
    );
}
