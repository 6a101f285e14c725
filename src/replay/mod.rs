//! Plays samples from the past through the engine, one at a time.

pub mod fleet;
pub mod node;
mod pod_events;
mod run_builder;
pub mod window;

use std::time::Duration;

use evictcast_signals::{Assessment, Engine, Layout, Policy, Sample};

use crate::base::figures::signed;
use crate::model::run::Run;
use run_builder::RunBuilder;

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
    let (mut engine, mut builder, mut origin) =
        (Engine::new(policy, layout), RunBuilder::default(), None);
    builder.head(name, policy);
    for (time, sample) in samples {
        let now = time.saturating_sub(*origin.get_or_insert(time));
        let at = signed(now.as_secs());
        let assessment = engine.observe(now, &sample);
        watch(at, &sample, &assessment);
        builder.observe(at, &sample, &assessment, |_| None);
    }
    builder.finish()
}
