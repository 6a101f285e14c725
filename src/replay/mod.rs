//! Plays samples from the past through the engine, one at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use evictcast_signals::{Assessment, Engine, Layout, Policy, Reading, Sample, Signal};

use crate::report::run::event::Event;
use crate::report::run::{Run, ignored_settings, settings};
use crate::report::timeline::Timeline;
use crate::text::count;

/// A replay in progress. Its memory does not grow with the number of samples.
pub struct Replay {
    engine: Engine,
    timeline: Timeline,
    run: Run,
    samples: usize,
    /// The time of the first sample, from which the run counts.
    origin: Option<Duration>,
    observed: BTreeSet<Signal>,
    /// Those of them that had a threshold, or were a disk that could fill.
    watched: BTreeSet<Signal>,
}

impl Replay {
    pub fn new(name: &str, policy: &Policy, layout: Option<Layout>) -> Self {
        let mut run = Run::new(name, "", 0);
        run.setup.push(("kubelet".to_owned(), policy.version().to_string()));
        run.setup.extend(settings(policy));
        run.notes.extend(ignored_settings(policy));
        Self {
            engine: Engine::new(policy, layout),
            timeline: Timeline::default(),
            run,
            samples: 0,
            origin: None,
            observed: BTreeSet::new(),
            watched: BTreeSet::new(),
        }
    }

    /// Plays samples in time order, from any origin. `watch` sees each, with its second in the run.
    pub fn play(
        &mut self,
        samples: impl IntoIterator<Item = (Duration, Sample)>,
        mut watch: impl FnMut(i64, &Sample, &Assessment),
    ) {
        for (time, sample) in samples {
            let now = time.saturating_sub(*self.origin.get_or_insert(time));
            let at = now.as_secs().try_into().unwrap_or(i64::MAX);
            let assessment = self.engine.observe(now, &sample);
            watch(at, &sample, &assessment);
            self.run.observe(at, &sample, &assessment);
            for transition in self.timeline.observe(&sample, &assessment) {
                self.run.record(Event::of(at, &transition));
            }
            (self.run.duration, self.samples) = (at, self.samples + 1);
            let is_observed =
                |signal: &&Signal| !matches!(sample.get(**signal), Reading::Absent(_));
            self.observed.extend(Signal::ALL.iter().filter(is_observed));
            self.watched.extend(assessment.outlooks.iter().map(|outlook| outlook.signal));
        }
    }

    pub fn finish(self) -> Run {
        let Self { mut run, samples, observed, watched, .. } = self;
        let names: Vec<_> = observed.iter().map(|signal| signal.name()).collect();
        let series = format!("{} of {}", count(samples, "sample"), names.join(", "));
        run.setup.insert(0, ("series".to_owned(), series));
        run.samples = samples as u64;
        // Silence about such a signal would read as an all-clear.
        let idle = observed.difference(&watched).filter(|signal| signal.filesystem().is_none());
        run.notes.extend(idle.map(|signal| {
            format!("{signal} has no threshold, so it takes no part. Set one with --eviction-hard.")
        }));
        run
    }
}
