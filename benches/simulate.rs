//! How fast `simulate` plays a busy node, against real time and against itself.
//!
//! It exits with 1 if a target is missed. `EVICTCAST` names another build to measure.
//! `BASELINE` names the build of 0.1.0, to race in `simulate` and in the replay of the CSV file
//! `SERIES`.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};

const ROUNDS: usize = 7;

/// `scale` × 110 pods, all with noisy memory and rotating logs. One leaks, and is evicted and
/// replaced several times a day.
fn scenario(scale: usize, days: usize) -> String {
    let pod = |n: usize| {
        format!(
            "  - name: web{n}\n    requests: {{memory: 256Mi}}\n    use:\n      memory: {{0s: \
             200Mi, noise: 20Mi}}\n      logs: {{sawtooth: {{by: 50Mi, every: {}s}}}}\n      \
             writable-layer: 30Mi\n      pids: 12\n",
            600 + n % 110 * 7
        )
    };
    format!(
        "duration: {days}d\nnode:\n  memory: {}Gi\n  system: {{memory: 2Gi}}\n  disks: [{{mount: \
         /, size: {}Gi}}]\nkubelet: {{version: '1.34', flags: \
         ['--eviction-hard=memory.available<{scale}Gi,nodefs.available<10%']}}\npods:\n  - \
         {{name: leak, controller: deployment, use: {{memory: {{grows: {{by: {}Gi, every: \
         1h}}}}}}}}\n{}",
        32 * scale,
        100 * scale,
        2 * scale,
        (1..110 * scale).map(pod).collect::<String>()
    )
}

/// The median time for an hour of this many pods, which each run into their memory limit again and
/// again.
fn crash_loops(pods: usize, file: &Path) -> f64 {
    let load = "limits: {memory: 100Mi}, use: {memory: {0s: 10Mi, 2m: 200Mi}}";
    std::fs::write(
        file,
        format!(
            "duration: 1h\nnode: {{memory: 1Ti}}\npods: [{{name: w, replicas: {pods}, {load}}}]"
        ),
    )
    .unwrap();
    let mut times = [(); ROUNDS].map(|()| {
        let began = Instant::now();
        let output = evictcast_testkit::run::measured()
            .arg("simulate")
            .arg(file)
            .output()
            .unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("OOM kills"),
            "{output:?}"
        );
        began.elapsed()
    });
    times.sort();
    times[ROUNDS / 2].as_secs_f64()
}

/// The median seconds that our build and the baseline take for a command, run turn by turn.
fn race(baseline: &OsStr, command: &str, file: &Path) -> [f64; 2] {
    let rounds = [(); ROUNDS].map(|()| {
        [evictcast_testkit::run::measured(), Command::new(baseline)].map(|mut program| {
            let began = Instant::now();
            assert!(
                program
                    .arg(command)
                    .arg(file)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
            began.elapsed()
        })
    });
    [0, 1].map(|side| {
        let mut times = rounds.map(|round| round[side]);
        times.sort();
        times[ROUNDS / 2].as_secs_f64()
    })
}

fn main() -> ExitCode {
    let home = tempfile::tempdir().unwrap();
    let cases = [
        ("110 pods, 1 day", 1, 1),
        ("110 pods, 10 days", 1, 10),
        ("1100 pods, 1 day", 10, 1),
    ];
    let mut times = [const { Vec::new() }; 3];
    let mut peaks = Vec::new();
    for round in 0..ROUNDS {
        for ((_, scale, days), times) in cases.into_iter().zip(&mut times) {
            let file = home.path().join("bench.yaml");
            std::fs::write(&file, scenario(scale, days)).unwrap();
            let began = Instant::now();
            let output = evictcast_testkit::run::measured()
                .arg("simulate")
                .arg(&file)
                .output()
                .unwrap();
            times.push(began.elapsed().as_secs_f64());
            assert!(
                String::from_utf8_lossy(&output.stdout).contains("The kubelet evicted"),
                "{output:?}"
            );
            // This is the largest of all children so far, so only the first round tells.
            if round == 0 {
                peaks.push(getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64);
            }
        }
    }
    let [day, longer, wider] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    for (((name, ..), time), peak) in cases.into_iter().zip([day, longer, wider]).zip(&peaks) {
        println!(
            "{name:18} {:7.1} ms {:5.1} MiB",
            time * 1000.0,
            peak / 1024.0
        );
    }

    let few = crash_loops(500, &home.path().join("loops.yaml"));
    let many = crash_loops(5000, &home.path().join("loops.yaml"));
    let mut code = ExitCode::SUCCESS;
    let mut checks = vec![
        ("times real time", 86_400.0 / day, 500_000.0..=f64::INFINITY),
        (
            "times the time for ten times the duration",
            longer / day,
            0.0..=12.0,
        ),
        (
            "times the time for ten times the pods",
            wider / day,
            0.0..=12.0,
        ),
        (
            "times the time for ten times the crash loops",
            many / few,
            0.0..=12.0,
        ),
        (
            "times the memory for ten times the duration",
            peaks[1] / peaks[0],
            0.0..=1.1,
        ),
    ];
    if let Some(baseline) = std::env::var_os("BASELINE") {
        let series = std::env::var_os("SERIES").expect("SERIES names a CSV file");
        let file = home.path().join("race.yaml");
        std::fs::write(&file, scenario(1, 10)).unwrap();
        let simulate = race(&baseline, "simulate", &file);
        let replay = race(&baseline, "replay", series.as_ref());
        let rows = std::fs::read_to_string(series).unwrap().lines().count() as f64;
        println!(
            "a row of CSV takes {:.1?} µs, ours and the baseline's",
            replay.map(|time| time * 1e6 / rows)
        );
        checks.push((
            "times the baseline's speed in simulate",
            simulate[1] / simulate[0],
            1.0..=f64::INFINITY,
        ));
        checks.push((
            "times the baseline's speed in replay",
            replay[1] / replay[0],
            3.0..=f64::INFINITY,
        ));
    }
    for (name, ratio, target) in checks {
        println!(
            "{ratio:12.2} {name}: {}",
            if target.contains(&ratio) {
                "met"
            } else {
                "MISSED"
            }
        );
        code = if target.contains(&ratio) {
            code
        } else {
            ExitCode::FAILURE
        };
    }
    code
}
