//! The observations that real kubelets logged, fed to the engine, against their conditions.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use evictcast_signals::*;
use evictcast_testkit::tree::{read_json, read_json_lines, recordings};
use flate2::read::MultiGzDecoder;

/// One run of `synchronize`, as its log shows it.
#[derive(Default)]
struct Pass {
    at: Option<Duration>,
    sample: Sample,
    /// The signals with a threshold past its grace period.
    armed: Vec<Signal>,
}

pub(crate) fn unzipped(path: &Path) -> String {
    std::io::read_to_string(MultiGzDecoder::new(File::open(path).unwrap())).unwrap()
}

/// The time of a line of the kubelet's log, which leaves the year out.
pub(crate) fn logged_at(line: &str, year: &str) -> Duration {
    time_of(&format!(
        "{year}-{}-{} {}",
        &line[1..3],
        &line[3..5],
        &line[6..21]
    ))
}

fn time_of(text: &str) -> Duration {
    humantime::parse_rfc3339_weak(text)
        .unwrap()
        .duration_since(UNIX_EPOCH)
        .unwrap()
}

fn passes(recording: &Path, year: &str) -> Vec<Pass> {
    let log = unzipped(&recording.join("eviction.log.gz"));
    let read_pass = |text: &str| {
        let mut pass = Pass::default();
        for line in text.lines() {
            let field = |name| {
                Some(
                    line.split_once(name)?
                        .1
                        .split(' ')
                        .next()?
                        .trim_matches('"'),
                )
            };
            let amount = |name| Some(field(name)?.parse::<Quantity>().unwrap().value());
            let Some(signal) = field(" signal=").and_then(Signal::named) else {
                continue;
            };
            if line.contains(r#"log="observations" "#) {
                // 1.23 logs the available amount under the wrong name.
                let available = amount(" available=")
                    .or_else(|| amount(" resourceName="))
                    .unwrap();
                pass.sample.set(
                    signal,
                    Reading::Known(Observation {
                        available,
                        capacity: amount(" capacity=").unwrap(),
                    }),
                );
                pass.at = Some(logged_at(line, year));
            } else if line.contains("thresholds - grace periods satisfied") {
                pass.armed.push(signal);
            }
        }
        pass.armed.sort();
        pass
    };
    log.split("synchronize housekeeping")
        .map(read_pass)
        .filter(|pass| pass.at.is_some())
        .collect()
}

fn engine_of(recording: &Path) -> Engine {
    let run = read_json(recording.join("run.json"));
    let mut layers = Layers::new(run["kubelet"].as_str().unwrap().parse().unwrap());
    let config =
        fs::read(recording.join("snapshot/root/etc/kubernetes/kubelet-config.yaml")).unwrap();
    layers.config_file("config", &config);
    for (name, value) in run["command"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|word| word.as_str()?.split_once('='))
    {
        if let Some(&key) = Key::ALL
            .iter()
            .find(|key| key.flag() == Some(name.trim_start_matches('-')))
        {
            layers.flag(key, Some(value), Origin::Flag(None));
        }
    }
    let has_data_disk = !run["machine"]["disks"].as_array().unwrap().is_empty();
    Engine::new(
        &Policy::merge(&layers),
        Some(if has_data_disk {
            Layout::Dedicated
        } else {
            Layout::Single
        }),
    )
}

#[test]
fn logged_observations_give_the_kubelets_conditions_in_order() {
    let mut changes = 0;
    let mut compared = 0;
    for recording in recordings() {
        let timeline = read_json_lines(recording.join("timeline.jsonl"));
        let started = UNIX_EPOCH + Duration::from_secs_f64(timeline[0]["t"].as_f64().unwrap());
        let mut engine = engine_of(&recording);
        let mut ours = Vec::new();
        let mut statuses = [Status::False; 3];
        for pass in passes(
            &recording,
            &humantime::format_rfc3339(started).to_string()[..4],
        ) {
            let assessment = engine.pass(pass.at.unwrap(), &pass.sample);
            let armed = assessment
                .thresholds
                .iter()
                .filter(|state| state.phase == Phase::Armed);
            let armed: Vec<_> = armed.map(|state| state.threshold.signal()).collect();
            assert_eq!(
                armed,
                pass.armed,
                "{} at {:?}",
                recording.display(),
                pass.at
            );
            compared += 1;
            for (was, state) in statuses.iter_mut().zip(assessment.conditions) {
                if std::mem::replace(was, state.status) != state.status {
                    ours.push(
                        [
                            state.condition.name(),
                            &state.status.to_string(),
                            state.reason(),
                            state.message(),
                        ]
                        .join(" / "),
                    );
                }
            }
        }

        // The first three report the initial False of each condition.
        let reported = timeline
            .iter()
            .filter(|line| line["kind"] == "condition" && line["type"] != "Ready")
            .skip(3);
        let describe = |line: &serde_json::Value| {
            ["type", "status", "reason", "message"]
                .map(|key| line[key].as_str().unwrap())
                .join(" / ")
        };
        assert_eq!(
            ours,
            reported.map(describe).collect::<Vec<_>>(),
            "{}",
            recording.display()
        );
        changes += ours.len();
    }
    println!("{compared} passes, {changes} condition changes");
    assert_eq!(changes, 32);
}
