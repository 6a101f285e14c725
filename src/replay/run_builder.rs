//! Builds a run's record from assessments, in memory that does not grow with their number.

use std::collections::BTreeSet;

use evictcast_signals::{Assessment, Policy, Reading, Sample, Signal};

use crate::base::text::{count, list};
use crate::model::event::Event;
use crate::model::run::{Run, ignored_settings, settings};
use crate::model::timeline::{Timeline, Transition};

#[derive(Default)]
pub struct RunBuilder {
    timeline: Timeline,
    pub run: Run,
    pub samples: usize,
    observed: BTreeSet<Signal>,
    /// The observed signals that had a threshold, or were a disk that could fill.
    watched: BTreeSet<Signal>,
}

impl RunBuilder {
    /// Gives the run its name and the settings that it starts under.
    pub fn head(&mut self, name: &str, policy: &Policy) {
        name.clone_into(&mut self.run.name);
        self.run.setup.push(("kubelet".to_owned(), policy.version().to_string()));
        self.run.setup.extend(settings(policy));
        self.run.notes.extend(ignored_settings(policy));
    }

    /// `explain` gives the reasons for an event, if it knows any.
    pub fn observe(
        &mut self,
        at: i64,
        sample: &Sample,
        assessment: &Assessment,
        mut explain: impl FnMut(&Transition) -> Option<String>,
    ) {
        self.run.observe(at, sample, assessment);
        for transition in self.timeline.observe(sample, assessment) {
            self.run.record(Event { why: explain(&transition), ..Event::of(at, &transition) });
        }
        (self.run.duration, self.samples) = (at, self.samples + 1);
        let is_observed = |signal: &&Signal| !matches!(sample.get(**signal), Reading::Absent(_));
        self.observed.extend(Signal::ALL.iter().filter(is_observed));
        self.watched.extend(assessment.outlooks.iter().map(|outlook| outlook.signal));
    }

    pub fn finish(self) -> Run {
        let Self { mut run, samples, observed, watched, .. } = self;
        let series = format!("{} of {}", count(samples, "sample"), list(&observed));
        run.setup.insert(0, ("series".to_owned(), series));
        run.samples = samples as u64;
        // Say which signals had no threshold. Saying nothing would look like an all-clear.
        let idle = observed.difference(&watched).filter(|signal| signal.filesystem().is_none());
        run.notes.extend(idle.map(|signal| {
            format!("{signal} has no threshold, so it takes no part. Set one with --eviction-hard.")
        }));
        run
    }
}
