//! Builds a run's record from assessments, in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_formats::base::text::{count, list};
use evictcast_node::model::event::Event;
use evictcast_node::model::foresight::Foresight;
use evictcast_node::model::run::{Run, ignored_settings, settings};
use evictcast_node::model::timeline::{Timeline, Transition};
use evictcast_signals::{Assessment, Filesystem, Policy, Reading, Sample, Signal};

#[derive(Default)]
pub(super) struct RunBuilder {
    timeline: Timeline,
    foresight: Foresight,
    pub run: Run,
    pub samples: usize,
    observed: BTreeSet<Signal>,
    /// The observed signals that had a threshold, or were a disk that could fill.
    watched: BTreeSet<Signal>,
    /// The signals that have ever had a figure.
    known: BTreeSet<Signal>,
    /// The signals that had a threshold, and no figure at some pass, with the reason.
    unread: BTreeMap<Signal, String>,
    /// Whether the heading has settings that are known.
    pub has_settings: bool,
    /// Whether the agent has yet to find the kubelet, and so which disks to measure.
    pub is_agent_starting: bool,
}

impl RunBuilder {
    /// Gives the run its name and the settings that it starts under.
    pub(super) fn head(&mut self, name: &str, policy: &Policy, is_version_known: bool) {
        name.clone_into(&mut self.run.name);
        self.has_settings = policy.doubt().is_none();
        let version = if is_version_known {
            policy.version().to_string()
        } else {
            "unknown".to_owned()
        };
        self.run.setup = vec![("kubelet".to_owned(), version)];
        self.run.setup.extend(settings(policy));
        self.run.notes.extend(ignored_settings(policy));
    }

    /// `explain` gives the reasons for an event, if it knows any.
    pub(super) fn observe(
        &mut self,
        at: i64,
        sample: &Sample,
        assessment: &Assessment,
        mut explain: impl FnMut(&Transition) -> Option<String>,
    ) {
        self.run.observe(at, sample, assessment);
        self.foresight.observe(at, assessment);
        for transition in self.timeline.observe(sample, assessment) {
            self.run.record(Event {
                why: explain(&transition),
                ..Event::of(at, &transition)
            });
        }
        self.run.duration = at;
        self.samples += 1;
        let is_observed = |signal: &&Signal| !matches!(sample.get(**signal), Reading::Absent(_));
        self.observed.extend(Signal::ALL.iter().filter(is_observed));
        self.watched
            .extend(assessment.outlooks.iter().map(|outlook| outlook.signal));
        self.known
            .extend(sample.observations().map(|(signal, _)| signal));
        for signal in assessment
            .thresholds
            .iter()
            .map(|state| state.threshold.signal())
        {
            if !self.is_agent_starting
                && let Reading::Unreadable(why) = sample.get(signal)
            {
                self.unread.entry(signal).or_insert_with(|| why.to_string());
            }
        }
    }

    /// Notes what the user's own changes come to on a node of this sample's size.
    pub(crate) fn check_fit(&mut self, policy: &Policy, sample: &Sample) {
        self.run.refusal = policy
            .capacity_refusal(sample)
            .map(|refusal| format!("the kubelet would not start: {}", refusal.cause));
    }

    /// `changed` are the signals that the user's own changes act on.
    pub(super) fn finish(self, changed: &BTreeSet<Signal>) -> Run {
        let Self {
            mut run,
            samples,
            observed,
            watched,
            known,
            unread,
            foresight,
            ..
        } = self;
        run.summary.alerts = (samples > 0).then_some(foresight.counts);
        let never_read = unread.iter().filter(|(signal, _)| {
            !known.contains(signal) && signal.filesystem() != Some(Filesystem::Containerfs)
        });
        run.missing
            .extend(never_read.map(|(signal, why)| format!("{signal} was never read: {why}.")));
        run.partly_unread = unread
            .iter()
            .find(|(signal, _)| known.contains(signal))
            .map(|(signal, why)| format!("{signal} was not always read: {why}."));
        let unchecked = list(
            changed
                .iter()
                .filter(|signal| !known.contains(signal) && !unread.contains_key(signal)),
        );
        if !unchecked.is_empty() {
            run.missing.push(format!(
                "The change acts on {unchecked}, for which there are no figures. Replay a source \
                 that has them."
            ));
        }
        run.is_change_unchecked = !changed.is_empty() && changed.is_disjoint(&known);
        let series = format!("{} of {}", count(samples, "sample"), list(&observed));
        run.setup.insert(0, ("series".to_owned(), series));
        run.samples = samples as u64;
        // Say which signals had no threshold. Saying nothing would look like an all-clear.
        let idle = observed
            .difference(&watched)
            .filter(|signal| signal.filesystem().is_none());
        run.notes.extend(idle.map(|signal| {
            format!("{signal} has no threshold, so it takes no part. Set one with --eviction-hard.")
        }));
        run
    }
}
