//! Plays samples from the past through the engine, one at a time.

pub(crate) mod added_load;
pub mod fleet;
pub mod from_prometheus;
pub mod gate;
pub mod node;
mod pod_events;
mod run_builder;

use std::time::Duration;

use evictcast_formats::base::number::signed;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::run::Run;
use evictcast_signals::{Assessment, Engine, Layout, Sample, Signal};
use run_builder::RunBuilder;

/// Plays a bare series, in time order and from any origin, under the given settings.
///
/// `watch` sees each sample, with its second in the run.
pub fn series(
    name: &str,
    overrides: &Overrides,
    layout: Option<Layout>,
    samples: impl IntoIterator<Item = (Duration, Sample)>,
    mut watch: impl FnMut(i64, &Sample, &Assessment),
) -> Run {
    let policy = &overrides.policy();
    let mut engine = Engine::new(policy, layout);
    let mut builder = RunBuilder::default();
    let mut origin = None;
    builder.head(name, policy, true);
    for (time, sample) in samples {
        let now = time.saturating_sub(*origin.get_or_insert(time));
        let at = signed(now.as_secs());
        if builder.samples == 0 {
            builder.check_fit(policy, &sample);
        }
        let assessment = engine.observe(now, &sample);
        watch(at, &sample, &assessment);
        builder.observe(at, &sample, &assessment, |_| None);
    }
    let mut changed = overrides.signals_set_in(policy);
    if policy.kept_from_pods() > 0 {
        changed.insert(Signal::AllocatableMemory);
    }
    builder.finish(&changed)
}
