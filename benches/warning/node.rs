//! Makes up a node and its everyday load, as a scenario. Sizes are drawn as shares of capacity.

use std::f64::consts::TAU;
use std::ops::Range;

use serde_json::{Value, json};

use crate::corpus::{DAY, HOUR, MINUTE};

const GI: f64 = (1 << 30) as f64;
const INODES: f64 = 3e6;
const PIDS: f64 = 32_768.0;

/// What a culprit uses up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Memory,
    Logs,
    EmptyDir,
    Layer,
    /// Writable layers, on a disk that has no threshold.
    Unwatched,
    Inodes,
    Pids,
}

impl Resource {
    /// Its curve in a scenario.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Logs => "logs",
            Self::EmptyDir => "empty-dir",
            Self::Layer | Self::Unwatched => "writable-layer",
            Self::Inodes => "inodes",
            Self::Pids => "pids",
        }
    }
}

pub(crate) struct Dice(fastrand::Rng);

#[expect(
    clippy::cast_possible_truncation,
    reason = "the amounts are far inside the range"
)]
pub(crate) fn whole(amount: f64) -> i64 {
    amount.round() as i64
}

pub(crate) fn points(corners: impl IntoIterator<Item = (i64, f64)>) -> Value {
    corners
        .into_iter()
        .map(|(at, amount)| (format!("{at}s"), whole(amount)))
        .collect()
}

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(crate) fn between(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * self.0.f64()
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.0.choice(choices).unwrap()
    }

    /// Seconds, with each doubling as likely as the next.
    pub(crate) fn time(&mut self, shortest: i64, longest: i64) -> i64 {
        whole(
            self.between((shortest as f64).ln()..(longest as f64).ln())
                .exp(),
        )
    }

    pub(crate) fn sawtooth(&mut self, height: f64, shortest: i64, longest: i64) -> Value {
        json!({"by": whole(height), "every": format!("{}s", self.time(shortest, longest))})
    }
}

pub(crate) struct Node {
    pub scenario: Value,
    duration: i64,
    memory: f64,
    disk: f64,
    /// The share of memory that the highest threshold leaves.
    usable: f64,
    /// What lies between the usual use and the threshold: of memory, nodefs and imagefs.
    rooms: [f64; 3],
    flags: Vec<String>,
}

impl Node {
    /// A node whose memory, were every peak to come at once, would keep a margin from this range.
    pub(crate) fn busy(
        dice: &mut Dice,
        duration: i64,
        margin: Range<f64>,
        culprit: Option<Resource>,
    ) -> Self {
        let is_unwatched = culprit == Some(Resource::Unwatched);
        let mut node = Self::new(dice, duration, is_unwatched);
        let margins = [dice.between(margin.clone()), dice.between(margin)];
        node.load_memory(dice, margins[0]);
        node.load_disks(dice, margins[1], is_unwatched);
        node
    }

    /// A node with only noise and saw-teeth, so that a culprit's fall is the only one.
    pub(crate) fn calm(dice: &mut Dice, duration: i64, culprit: Resource) -> Self {
        let is_unwatched = culprit == Resource::Unwatched;
        let mut node = Self::new(dice, duration, is_unwatched);
        let [memory, disk] = [(); 2].map(|()| dice.between(0.2..0.6));
        node.rooms = [
            node.usable - memory,
            0.85 - disk,
            if is_unwatched { 1.0 } else { 0.85 } - disk,
        ];
        let [noise, heap, logs] =
            [0.002..0.02, 0.0..0.03, 0.001..0.02].map(|range| dice.between(range));
        let mount = |at| {
            json!({
                "mount": at,
                "size": whole(node.disk),
                "used": whole(disk * node.disk),
                "inodes": whole(INODES),
                "inodes-used": whole(0.25 * INODES),
            })
        };
        let mut mounts = vec!["/"];
        if is_unwatched {
            mounts.push("/var/lib/containerd");
        }
        node.scenario["node"]["disks"] = mounts.into_iter().map(mount).collect();
        let mut web = points([(0, memory * node.memory)]);
        web["noise"] = whole(noise * node.memory).into();
        web["sawtooth"] = dice.sawtooth(heap * node.memory, MINUTE, 30 * MINUTE);
        let logs = dice.sawtooth(logs * node.disk, 10 * MINUTE, 6 * HOUR);
        node.add(json!({"name": "web", "use": {"memory": web, "logs": {"sawtooth": logs}}}));
        node
    }

    /// A node that sits 1 to 4% of capacity above its memory and disk thresholds.
    pub(crate) fn steady(dice: &mut Dice, duration: i64) -> Self {
        let mut node = Self::new(dice, duration, false);
        let mut sit = |capacity: f64, limit: f64| {
            let [margin, noise, tooth] =
                [0.01..0.04, 0.0..0.005, 0.0..0.02].map(|range| dice.between(range));
            let base = limit - margin - noise - tooth;
            let mut curve = wander(dice, duration, margin / 2.0, |_| base, capacity);
            curve["noise"] = whole(noise * capacity).into();
            curve["sawtooth"] = dice.sawtooth(tooth * capacity, MINUTE, 6 * HOUR);
            curve
        };
        let memory = sit(node.memory, node.usable);
        let disk = sit(node.disk, 0.85);
        node.scenario["node"]["disks"] =
            json!([{"mount": "/", "size": whole(node.disk), "used": disk}]);
        node.add(json!({"name": "cache", "use": {"memory": memory}}));
        node
    }

    fn new(dice: &mut Dice, duration: i64, is_unwatched: bool) -> Self {
        let memory = dice.pick(&[8.0, 16.0, 32.0, 64.0]) * GI;
        let hard = dice.pick(&[GI * 100.0 / 1024.0, GI / 2.0, memory * 0.05]);
        let soft = dice.pick(&[None, None, Some(hard + memory * 0.05)]);
        let imagefs = if is_unwatched {
            ""
        } else {
            ",imagefs.available<15%,imagefs.inodesFree<5%"
        };
        let mut flags = vec![format!(
            "--eviction-hard=memory.available<{},nodefs.available<10%,nodefs.inodesFree<5%,pid.\
             available<10%{imagefs}",
            whole(hard)
        )];
        if let Some(soft) = soft {
            flags.push(format!("--eviction-soft=memory.available<{}", whole(soft)));
            flags.push(format!(
                "--eviction-soft-grace-period=memory.available={}s",
                dice.pick(&[60, 90, 120])
            ));
        }
        let pids = json!({"0s": whole(PIDS * 0.2), "noise": whole(PIDS * dice.between(0.0..0.03))});
        Self {
            scenario: json!({
                "duration": format!("{duration}s"),
                "seed": dice.0.u32(..),
                "node": {"memory": whole(memory), "pids": whole(PIDS), "system": {"pids": pids}},
                "kubelet": {"version": "1.34", "flags": flags},
                "pods": [],
            }),
            duration,
            memory,
            disk: dice.pick(&[50.0, 100.0, 200.0, 500.0]) * GI,
            usable: 1.0 - soft.unwrap_or(hard) / memory,
            rooms: [0.0; 3],
            flags,
        }
    }

    pub(crate) fn add(&mut self, pod: Value) {
        self.scenario["pods"].as_array_mut().unwrap().push(pod);
    }

    /// About how much a culprit must use to cause an eviction.
    pub(crate) fn room(&self, resource: Resource) -> f64 {
        match resource {
            Resource::Memory => self.rooms[0] * self.memory,
            Resource::Logs | Resource::EmptyDir => self.rooms[1] * self.disk,
            Resource::Layer | Resource::Unwatched => self.rooms[2] * self.disk,
            Resource::Inodes => 0.7 * INODES,
            Resource::Pids => 0.7 * PIDS,
        }
    }

    /// A daily cycle that wanders, noise, a heap that is collected, and batch jobs.
    fn load_memory(&mut self, dice: &mut Dice, margin: f64) {
        let shares = [0.0..0.2, 0.0..0.08, 0.002..0.02, 0.0..0.08, 0.0..0.25]
            .map(|range| dice.between(range));
        let allowed = self.usable - margin;
        let wanted = shares.iter().sum::<f64>();
        let fit = ((allowed - 0.1) / wanted).min(1.0);
        let [cycle, drift, noise, heap, job] = shares.map(|share| share * fit);
        let base = allowed - wanted * fit;
        let phase = dice.between(0.0..1.0);
        self.rooms[0] = margin + job + (cycle + drift) / 2.0;

        let daily =
            |at| base + cycle * (1.0 + (TAU * (at as f64 / DAY as f64 + phase)).sin()) / 2.0;
        let mut web = wander(dice, self.duration, drift, daily, self.memory);
        web["noise"] = whole(noise * self.memory).into();
        self.add(json!({"name": "web", "use": {"memory": web}}));
        let heap = dice.sawtooth(heap * self.memory, MINUTE, 30 * MINUTE);
        self.add(json!({"name": "heap", "use": {"memory": {"sawtooth": heap}}}));
        self.add_jobs(dice, "memory", job * self.memory, (10, 15 * MINUTE));
    }

    /// Logs that rotate, jobs with scratch space, and rollouts whose images are collected.
    fn load_disks(&mut self, dice: &mut Dice, margin: f64, is_unwatched: bool) {
        let disk = self.disk;
        let is_dedicated = is_unwatched || dice.pick(&[false, false, true]);
        let high = dice.pick(&[70, 75, 80]);
        let image = dice.between(0.005..0.03);
        let scratch = dice.between(0.0..0.15);
        let logs = [(); 3].map(|()| dice.between(0.001..0.02));
        let churn = scratch + logs.iter().sum::<f64>();
        // Without old images, the disk stays under the level at which they are collected.
        let collected_at = f64::from(high) / 100.0;
        let kept = collected_at - dice.between(0.1..0.3) - if is_dedicated { 0.0 } else { churn };
        let root = if is_dedicated {
            0.9 - margin - churn
        } else {
            kept
        };
        self.rooms[2] = if is_unwatched { 1.0 } else { 0.85 } - kept - image;
        self.rooms[1] = if is_dedicated {
            0.9 - root
        } else {
            self.rooms[2]
        };

        let mut mount = |at: &str, used: f64| {
            let files = json!({
                "0s": whole(INODES * 0.2),
                "sawtooth": dice.sawtooth(INODES * 0.05, 10 * MINUTE, DAY),
            });
            json!({
                "mount": at,
                "size": whole(disk),
                "used": whole(used * disk),
                "inodes": whole(INODES),
                "inodes-used": files,
            })
        };
        let disks = [
            Some(mount("/", root)),
            is_dedicated.then(|| mount("/var/lib/containerd", kept)),
        ];
        self.scenario["node"]["disks"] = disks.into_iter().flatten().collect();
        let old = whole(dice.between(0.0..collected_at - kept - 0.01) / image - 1.5);
        let old =
            (0..old).map(|n| json!({"name": format!("old:{n}"), "size": whole(image * disk)}));
        self.scenario["node"]["images"] = old.collect();
        self.flags.push(format!("--image-gc-high-threshold={high}"));
        self.flags.push(format!(
            "--image-gc-low-threshold={}",
            high - dice.pick(&[5, 10])
        ));
        self.scenario["kubelet"]["flags"] = json!(self.flags);

        for (n, share) in logs.into_iter().enumerate() {
            let tooth = dice.sawtooth(share * disk, 10 * MINUTE, DAY);
            self.add(json!({"name": format!("logger{n}"), "use": {"logs": {"sawtooth": tooth}}}));
        }
        self.add_jobs(
            dice,
            "empty-dir",
            scratch * disk,
            (10 * MINUTE, 90 * MINUTE),
        );
        let mut start = 0;
        while start < self.duration {
            let name = format!("release{start}");
            let end = start + dice.time(20 * MINUTE, 12 * HOUR);
            let size = whole(image * disk * dice.between(0.3..1.0));
            let from = format!("{start}s");
            let until = format!("{}s", end + MINUTE);
            self.add(json!({
                "name": name,
                "start": from,
                "delete-at": until,
                "image": {"name": name, "size": size},
            }));
            start = end;
        }
    }

    /// Jobs that ramp up, hold and end, one at a time: alike and on a schedule, or each different.
    fn add_jobs(&mut self, dice: &mut Dice, key: &str, largest: f64, ramps: (i64, i64)) {
        let period = dice.pick(&[None, None, Some(HOUR), Some(6 * HOUR), Some(DAY)]);
        let usual = dice.time(ramps.0, ramps.1);
        let mut start = dice.time(MINUTE, period.unwrap_or(DAY));
        while start < self.duration {
            let (ramp, share) = match period {
                Some(_) => (
                    whole(usual as f64 * dice.between(0.8..1.25)),
                    dice.between(0.85..1.0),
                ),
                None => (dice.time(ramps.0, ramps.1), dice.between(0.2..1.0)),
            };
            let lasts = ramp + dice.time(MINUTE, 30 * MINUTE);
            self.add(json!({
                "name": format!("{key}-job{start}"),
                "start": format!("{start}s"),
                "delete-at": format!("{}s", start + lasts),
                "use": {key: points([(0, 0.0), (ramp, largest * share)])},
            }));
            let rest = lasts + 2 * MINUTE;
            start += period.map_or_else(
                || rest + dice.time(20 * MINUTE, DAY),
                |period| (rest / period + 1) * period,
            );
        }
    }
}

/// A curve that follows `base`, plus a random walk within `width` above it.
fn wander(
    dice: &mut Dice,
    duration: i64,
    width: f64,
    base: impl Fn(i64) -> f64,
    capacity: f64,
) -> Value {
    let mut offset = dice.between(0.0..1.0);
    points((0..=duration / (10 * MINUTE) + 1).map(|n| {
        offset = (offset + dice.between(-0.15..0.15)).clamp(0.0, 1.0);
        (
            n * 10 * MINUTE,
            (base(n * 10 * MINUTE) + offset * width) * capacity,
        )
    }))
}
