//! Plays samples from the past through the engine, one at a time.

mod chronicle;
pub mod fleet;
mod pod_story;
pub mod retell;
pub mod window;

use std::time::Duration;

use evictcast_signals::{Assessment, Engine, Layout, Policy, Sample};

use crate::report::run::Run;
use chronicle::Chronicle;

/// Plays a bare series, in time order and from any origin, under one policy.
///
/// `watch` sees each sample, with its second in the run.
pub fn series(
    name: &str,
    policy: &Policy,
    layout: Option<Layout>,
    samples: impl IntoIterator<Item = (Duration, Sample)>,
    mut watch: impl FnMut(i64, &Sample, &Assessment),
) -> Run {
    let (mut engine, mut chronicle, mut origin) =
        (Engine::new(policy, layout), Chronicle::default(), None);
    chronicle.head(name, policy);
    for (time, sample) in samples {
        let now = time.saturating_sub(*origin.get_or_insert(time));
        let at = now.as_secs().try_into().unwrap_or(i64::MAX);
        let assessment = engine.observe(now, &sample);
        watch(at, &sample, &assessment);
        chronicle.observe(at, &sample, &assessment, |_| None);
    }
    chronicle.finish()
}
