//! One node's past as a timeline, under the settings of the time and, if asked, under others.

use std::collections::BTreeMap;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{count, date, non_empty, or_none, span_of};
use evictcast_formats::base::window::Window;
use evictcast_formats::storage::entry::{Entry, SettingsEpoch, TimedSample};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::event::{Event, EventKind};
use evictcast_node::model::player::Player;
use evictcast_node::model::run::{Baseline, Run, no_effect};
use evictcast_node::model::timeline::Transition;
use evictcast_node::model::what_if::WhatIf;
use evictcast_signals::{
    Assessment, Ignored, Key, Origin, Phase, Policy, Resource, Sample, Signal,
};
use jiff::{SignedDuration, Timestamp};

use super::pod_events::{LastAction, PodEvents};
use super::run_builder::RunBuilder;

/// A pause counts as a gap if it is longer than this and than three times the usual spacing.
const GAP: SignedDuration = SignedDuration::from_secs(60);

/// An agent may take this many samples, a pass's worth, before it has the kubelet's settings.
const SLOW_START: usize = 10;

/// The timeline under one set of settings.
#[derive(Default)]
struct SideTimeline {
    builder: RunBuilder,
    /// For each resource with a warning up, the Unix second at which it went up.
    warned: BTreeMap<Resource, i64>,
    acted: Option<LastAction>,
}

/// The sample that was last shown.
struct Shown {
    /// Its time in the report. This never goes back, even if the node's clock did.
    time: Timestamp,
    /// Its time by the node's clock, and by the engine's.
    clock_time: Timestamp,
    engine_time: std::time::Duration,
    spacing: Option<SignedDuration>,
}

pub struct NodeReplay {
    name: String,
    window: Window,
    what_if: WhatIf,
    /// One for each side of `what_if`.
    timelines: Vec<SideTimeline>,
    epoch: Option<SettingsEpoch>,
    /// Why the settings have just changed. It becomes an event at the next sample.
    change: Option<&'static str>,
    first: Option<Timestamp>,
    shown: Option<Shown>,
    /// The first and the last sample's times, inside the window or not.
    span: Option<Window>,
    pods: PodEvents,
    /// Why the settings were unknown, if they ever were.
    doubt: Option<String>,
    samples_in_doubt: usize,
    samples_of_epoch: usize,
    /// Whether damage since the last sample may have hidden a change of settings.
    is_after_damage: bool,
    missing: Vec<String>,
}

impl NodeReplay {
    pub fn new(name: &str, window: Window, changes: &Overrides) -> Self {
        let name = name.to_owned();
        let what_if = WhatIf::new(changes);
        let timelines = what_if
            .sides
            .iter()
            .map(|_| SideTimeline::default())
            .collect();
        Self {
            name,
            window,
            what_if,
            timelines,
            epoch: None,
            change: None,
            first: None,
            shown: None,
            span: None,
            pods: PodEvents::default(),
            doubt: None,
            samples_in_doubt: 0,
            samples_of_epoch: 0,
            is_after_damage: false,
            missing: Vec::new(),
        }
    }

    /// `watch` sees each sample in the window with its second in the run, under the last settings.
    /// What comes before the window still runs the timers and feeds the forecast.
    pub fn take(&mut self, entry: Entry, watch: &mut impl FnMut(i64, &Sample, &Assessment)) {
        match entry {
            Entry::Settings(epoch) => {
                self.what_if.adopt(&epoch);
                let before = self.epoch.replace(epoch.clone());
                if before
                    .as_ref()
                    .is_some_and(|before| *before != epoch && epoch.continues(before))
                {
                    // The agent learned more of the same kubelet, so the headings are made again.
                    for timeline in &mut self.timelines {
                        timeline.builder.has_settings = false;
                    }
                }
                let change = match before.filter(|before| !epoch.continues(before)) {
                    Some(before) if before.agent != epoch.agent => {
                        Some("the agent started, and its timers with it")
                    }
                    Some(before) if before.settings.doubt.is_none() => {
                        Some("the kubelet's timers started again")
                    }
                    Some(_) => Some("the kubelet's settings were read"),
                    None => None,
                };
                if change.is_some() {
                    self.samples_of_epoch = 0;
                }
                self.change = self.change.or(change);
                self.is_after_damage = false;
            }
            Entry::SettingsMayBeLost => self.is_after_damage = true,
            Entry::Sample(timed) if timed.time <= self.window.until => self.sample(&timed, watch),
            Entry::Sample(timed) => self.extend(timed.time),
            Entry::Pods(time, round) => {
                let now = time.as_second();
                if self.window.holds(time) {
                    let SideTimeline {
                        builder: RunBuilder { run, .. },
                        acted,
                        ..
                    } = &mut self.timelines[0];
                    run.has_pods = true;
                    for event in self.pods.events(run.duration, now, &round, acted.as_ref()) {
                        run.record(event);
                    }
                }
                self.pods.add(now, round);
            }
        }
    }

    fn extend(&mut self, time: Timestamp) {
        let span = self.span.get_or_insert(Window {
            since: time,
            until: time,
        });
        span.since = span.since.min(time);
        span.until = span.until.max(time);
    }

    fn sample(&mut self, timed: &TimedSample, watch: &mut impl FnMut(i64, &Sample, &Assessment)) {
        self.extend(timed.time);
        let change = self.change.take();
        let shown = self
            .window
            .holds(timed.time)
            .then(|| self.advance(timed, change));
        if let Some((at, time)) = shown {
            self.head(timed);
            self.note_doubts(at, time);
        }
        self.samples_of_epoch += 1;
        let is_in_doubt = self
            .epoch
            .as_ref()
            .is_some_and(|epoch| epoch.settings.doubt.is_some());
        for timeline in &mut self.timelines {
            timeline.builder.is_agent_starting = is_in_doubt && self.samples_of_epoch <= SLOW_START;
        }
        let last = self.timelines.len() - 1;
        self.what_if
            .play(shown.map(|(_, time)| time), |index, side| {
                let mut watch = |at, sample: &Sample, assessment: &Assessment| {
                    if index == last {
                        watch(at, sample, assessment);
                    }
                };
                let at = shown.map(|(at, _)| at);
                Some(self.timelines[index].play(
                    &mut side.player,
                    timed,
                    at,
                    &self.pods,
                    &mut watch,
                ))
            });
    }

    /// Gives each run its heading: the first settings that are known. An agent's first samples can
    /// come before it has found the kubelet.
    fn head(&mut self, timed: &TimedSample) {
        let is_known = self
            .epoch
            .as_ref()
            .is_some_and(|epoch| epoch.settings.doubt.is_none());
        let builder = &self.timelines[0].builder;
        if builder.has_settings || (builder.samples > 0 && !is_known) {
            return;
        }
        let node = self
            .epoch
            .as_ref()
            .map(|epoch| &epoch.node)
            .filter(|node| !node.is_empty());
        let name = node.unwrap_or(&self.name);
        let names = [name.clone(), format!("{name} under the proposed settings")];
        for ((timeline, side), name) in self
            .timelines
            .iter_mut()
            .zip(&self.what_if.sides)
            .zip(names)
        {
            timeline.builder.head(
                &name,
                &side.player.policy,
                is_known || side.player.has_given_version(),
            );
            timeline.describe(&side.player.policy, self.first.unwrap_or(timed.time), timed);
        }
        if let [_, proposed] = &mut self.timelines[..]
            && let [_, side] = &self.what_if.sides[..]
        {
            proposed
                .builder
                .check_fit(&side.player.policy, &timed.sample);
        }
    }

    /// Notes where the settings that a sample is judged under are unknown or may be stale.
    fn note_doubts(&mut self, at: i64, time: Timestamp) {
        if let Some(why) = self.what_if.proposed().player.policy.doubt() {
            self.doubt.get_or_insert_with(|| why.to_owned());
            self.samples_in_doubt += 1;
        }
        if std::mem::take(&mut self.is_after_damage) {
            let said = "damage here may have hidden a change of settings; what follows is judged \
                        under the earlier ones";
            for timeline in &mut self.timelines {
                timeline
                    .builder
                    .run
                    .record(Event::new(at, EventKind::Gap, said));
            }
            if self.missing.is_empty() {
                self.missing.push(format!(
                    "The damage may have hidden a change of settings, so what follows {} may be \
                     misjudged.",
                    date(time)
                ));
            }
        }
    }

    /// Returns a sample's second in the run and its time in the report. Records gaps and restarts.
    fn advance(&mut self, timed: &TimedSample, change: Option<&str>) -> (i64, Timestamp) {
        let first = *self.first.get_or_insert(timed.time);
        let second = |time: Timestamp| time.as_second() - first.as_second();
        let mut now = Shown {
            time: timed.time,
            clock_time: timed.time,
            engine_time: timed.at,
            spacing: None,
        };
        let Some(last) = self.shown.take() else {
            self.shown = Some(now);
            return (0, first);
        };
        let elapsed = timed.time.duration_since(last.clock_time);
        let mut events = Vec::new();
        if timed.time < last.time {
            let ticked = timed.at.saturating_sub(last.engine_time);
            now.time = last.time.checked_add(ticked).unwrap_or(last.time);
        }
        // NTP's small steps back are not worth a line.
        if elapsed < -SignedDuration::from_secs(2) {
            let time = date(timed.time);
            let said =
                format!("the clock was set back to {time}, so later times here are ahead of it");
            events.push(Event::new(second(now.time), EventKind::Gap, said));
        }
        let is_gap = last
            .spacing
            .is_some_and(|spacing| elapsed > GAP.max(spacing.saturating_mul(3)));
        if is_gap {
            let said = format!("no samples for {}", span_of(elapsed.as_secs()));
            events.push(Event::new(second(last.time), EventKind::Gap, said));
            self.what_if.skip_gap();
        }
        now.spacing = Some(if is_gap {
            last.spacing.unwrap_or(elapsed)
        } else {
            elapsed
        });
        let at = second(now.time);
        let time = now.time;
        for (timeline, side) in self.timelines.iter_mut().zip(&self.what_if.sides) {
            let run = &mut timeline.builder.run;
            if is_gap {
                run.summary.pressure.skip_gap();
            }
            let policy = &side.player.policy;
            let hard = policy.doubt().map_or_else(
                || or_none(policy.setting(Key::EvictionHard)),
                |_| "unknown".to_owned(),
            );
            let settings = change.map(|change| {
                Event::new(at, EventKind::Settings, change)
                    .because(format!("hard thresholds: {hard}"))
            });
            for event in events.iter().cloned().chain(settings) {
                run.record(event);
            }
        }
        self.shown = Some(now);
        (at, time)
    }

    /// The run under the proposed settings, if there are any. A damaged recording may give no
    /// sample.
    pub fn finish(mut self) -> Result<Run, Failure> {
        Failure::if_refused(self.what_if.refusal())?;
        if self.first.is_none()
            && let Some(span) = self.span
        {
            let name = &self.name;
            let first = date(span.since);
            let last = date(span.until);
            return Err(Failure::Input(format!(
                "{name} has no sample in that time; it runs from {first} to {last} UTC"
            )));
        } else if self.first.is_none() {
            self.timelines.truncate(1);
            let run = &mut self.timelines[0].builder.run;
            run.name = self.name;
            self.missing
                .push("There is no sample, so nothing is known.".to_owned());
            run.notes.extend_from_slice(&self.missing);
        }
        let samples = self.timelines[0].builder.samples;
        let changed = self.what_if.named_changes();
        let mut runs = self
            .timelines
            .into_iter()
            .map(|timeline| timeline.builder.finish(&changed));
        let mut run = runs.next_back().unwrap_or_default();
        // An agent that takes a moment to find the kubelet has missed nothing.
        let unknown = self.samples_in_doubt;
        if let Some(why) = self.doubt
            && (unknown > SLOW_START || unknown == samples)
        {
            self.missing.push(format!(
                "The thresholds are unknown for {unknown} of {}: {why}. Give them with \
                 --eviction-hard or --kubelet-config.",
                count(samples, "sample")
            ));
        }
        run.missing.splice(..0, self.missing);
        let comparison = self.what_if.comparison();
        run.what_if = runs.next().map(|recorded_run| {
            Baseline {
                comparison,
                recorded_run,
            }
            .into()
        });
        Ok(run)
    }
}

impl SideTimeline {
    fn describe(&mut self, policy: &Policy, start: Timestamp, first: &TimedSample) {
        let run = &mut self.builder.run;
        run.start = Timestamp::from_second(start.as_second()).ok();
        let memory = first.sample.observation(Signal::Memory);
        let allocatable = memory.map(|seen| policy.allocatable(Resource::Memory, seen.capacity, 0));

        run.summary.allocatable_memory = allocatable
            .map(|memory| memory.allocatable)
            .unwrap_or_default();
        let is_shadowed = |ignored: &&Ignored| matches!(ignored.replaced_by, Some(Origin::Flag(_)));
        for note in policy.ignored().iter().filter(is_shadowed).map(no_effect) {
            if !run.notes.contains(&note) {
                run.notes.push(note);
            }
        }
    }

    /// `shown` is the sample's second in the run, if it is inside the window.
    fn play(
        &mut self,
        player: &mut Player,
        timed: &TimedSample,
        shown: Option<i64>,
        pods: &PodEvents,
        watch: &mut impl FnMut(i64, &Sample, &Assessment),
    ) -> Assessment {
        let now = timed.time.as_second();
        let mut sample = timed.sample.clone();
        player.adjust(&mut sample);
        player.note(timed);
        let assessment = player.assess(timed.at, timed.is_pass, &sample);

        let pages = || assessment.paging().map(|outlook| outlook.signal.resource());
        self.warned
            .retain(|resource, _| pages().any(|paged| paged == *resource));
        for resource in pages() {
            self.warned.entry(resource).or_insert(now);
        }
        let notice =
            |signal: Signal| match self.warned.get(&signal.resource()).map(|then| now - then) {
                Some(lead) if lead > 0 => format!("the warning came {} earlier", span_of(lead)),
                _ => "no warning came before it".to_owned(),
            };
        let evicted_for = timed.evictions.first().map(|(signal, _)| *signal);
        if let Some(signal) = assessment
            .action
            .map(|action| action.threshold.signal())
            .or(evicted_for)
        {
            self.acted = Some(LastAction {
                second: now,
                signal,
                warning: notice(signal),
            });
        }

        if let Some(at) = shown {
            if let Some(mut dip) = timed.dip.clone() {
                player.adjust(&mut dip);
                self.builder.run.note_lowest(&dip);
                watch(at, &dip, &assessment);
            }
            watch(at, &sample, &assessment);

            self.builder
                .observe(at, &sample, &assessment, |transition| {
                    let lines = match transition {
                        Transition::Warning(outlook, _) => pods.lines(now, outlook.signal),
                        Transition::Threshold(state) if state.phase == Phase::Armed => {
                            let signal = state.threshold.signal();
                            [pods.lines(now, signal), vec![notice(signal)]].concat()
                        }
                        _ => Vec::new(),
                    };
                    non_empty(&lines.join("\n"))
                });
        }
        assessment
    }
}
