//! The forecast and the timers of a node that has no agent, from the readings in its trail.

use std::time::Duration;

use evictcast_formats::trail::{Trail, TrailPoint};
use evictcast_node::model::snapshot::Snapshot;
use evictcast_signals::{Engine, Observation, Reading, Sample, Status, Threshold};

/// In seconds. Across a longer gap a threshold may have cleared and been met again unseen.
const LONGEST_GAP: i64 = 35;

/// The forecast is made anew from the trail at each read. An engine is many times the size of a
/// trail, and a past that arrives late counts at once that way.
#[derive(Default)]
pub(super) struct OwnForecast {
    /// Kept only while a condition is True, since no timer runs otherwise.
    timers: Option<Box<Timers>>,
}

struct Timers {
    engine: Engine,
    thresholds: Vec<Threshold>,
    last_pass: i64,
}

fn engine_time(second: i64) -> Duration {
    Duration::from_secs(second.unsigned_abs())
}

impl OwnForecast {
    /// Gives the snapshot, whose figures are of this second, its forecasts and its timers.
    pub(super) fn add_to(&mut self, snapshot: &mut Snapshot, second: i64, trail: &Trail) {
        let policy = snapshot.node.policy();
        let layout = snapshot.node.layout;
        let points = trail.points();
        let earlier = &points[..points.partition_point(|it| it.second < second)];
        let mut replay = Engine::new(policy, layout);
        for point in earlier {
            replay.observe(
                engine_time(point.second),
                &sample_at(point, &snapshot.sample),
            );
        }

        let thresholds = policy.thresholds(layout);
        let running = self.timers.take().filter(|timers| {
            timers.thresholds == thresholds
                && (0..=LONGEST_GAP).contains(&(second - timers.last_pass))
        });
        let mut engine = running.map_or_else(|| Engine::new(policy, layout), |it| it.engine);
        engine.inherit(replay, Duration::ZERO);
        snapshot.assessment = engine.pass(engine_time(second), &snapshot.sample);
        if snapshot
            .assessment
            .conditions
            .iter()
            .any(|it| it.status == Status::True)
        {
            self.timers = Some(Box::new(Timers {
                engine,
                thresholds,
                last_pass: second,
            }));
        }
    }
}

/// A trail has no capacities, so those of the present stand in.
fn sample_at(point: &TrailPoint, present: &Sample) -> Sample {
    let mut sample = present.clone();
    for (signal, seen) in present.observations() {
        let reading = match point.available(signal) {
            Some(available) => Reading::Known(Observation { available, ..seen }),
            None => Reading::Unreadable("it was not read then".into()),
        };
        sample.set(signal, reading);
    }
    sample
}
