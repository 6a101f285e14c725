//! One node's past as a timeline, under the settings of the time and, if asked, under others.

use std::collections::BTreeMap;

use evictcast_signals::{Assessment, Key, Origin, Phase, Resource, Sample, Signal};
use jiff::{SignedDuration, Timestamp};

use super::chronicle::Chronicle;
use super::pod_story::{Acted, PodStory};
use super::window::Window;
use crate::discover::settings::Overrides;
use crate::failure::Failure;
use crate::history::player::{Moment, Player, Start, Step};
use crate::report::run::Run;
use crate::report::run::event::{Event, Kind};
use crate::report::run::what_if::{WhatIf, date};
use crate::report::tally::{Tally, no_longer_guarded};
use crate::report::timeline::Transition;
use crate::text::span_of;

/// A silence of this long, and three times the one before, is a gap.
const GAP: SignedDuration = SignedDuration::from_secs(60);

/// The story under one set of settings.
struct Side {
    player: Player,
    chronicle: Chronicle,
    tally: Tally,
    /// For each resource with a warning up, the Unix second at which it went up.
    warned: BTreeMap<Resource, i64>,
    acted: Option<Acted>,
}

/// The sample that was last shown.
struct Shown {
    /// Its time in the report, which never goes back as the clock can.
    time: Timestamp,
    moment: (Timestamp, std::time::Duration),
    spacing: Option<SignedDuration>,
}

pub struct Retelling {
    name: String,
    window: Window,
    recorded: Side,
    proposed: Option<Side>,
    start: Option<Start>,
    /// Why the settings were last taken up, until a sample shows it.
    news: Option<&'static str>,
    first: Option<Timestamp>,
    shown: Option<Shown>,
    /// The first and the last sample's times, inside the window or not.
    span: Option<[Timestamp; 2]>,
    pods: PodStory,
    certain_until: Option<Timestamp>,
}

impl Retelling {
    pub fn new(name: &str, window: Window, changes: &Overrides) -> Self {
        let (start, news, first, shown, span, pods, certain_until) = Default::default();
        let (recorded, proposed) = (
            Side::new(Overrides::default()),
            (!changes.is_empty()).then(|| Side::new(changes.clone())),
        );
        Self {
            name: name.to_owned(),
            window,
            recorded,
            proposed,
            start,
            news,
            first,
            shown,
            span,
            pods,
            certain_until,
        }
    }

    fn sides(&mut self) -> impl Iterator<Item = &mut Side> {
        [&mut self.recorded].into_iter().chain(&mut self.proposed)
    }

    /// `watch` sees each sample in the window with its second in the run, under the last settings.
    /// What comes before the window still runs the timers and feeds the forecast.
    pub fn take(&mut self, step: Step, watch: &mut impl FnMut(i64, &Sample, &Assessment)) {
        match step {
            Step::Settings(start) => {
                self.sides().for_each(|side| side.player.adopt(&start));
                let before = self.start.replace(start.clone());
                let news = match before.filter(|before| *before != start) {
                    Some(before) if before.agent != start.agent => {
                        Some("the agent started, and its timers with it")
                    }
                    Some(before) if before.settings.doubt.is_none() => {
                        Some("the kubelet's timers started again")
                    }
                    Some(_) => Some("the kubelet's settings were read"),
                    None => None,
                };
                self.news = self.news.or(news);
            }
            Step::Sample(moment) if moment.time <= self.window.until => self.sample(&moment, watch),
            Step::Sample(moment) => self.extend(moment.time),
            Step::Pods(time, mut leaders) => {
                let (now, fates) = (time.as_second(), std::mem::take(&mut leaders.fates));
                if self.window.holds(time) {
                    let Side { chronicle: Chronicle { run, .. }, acted, .. } = &mut self.recorded;
                    run.has_pods = true;
                    for fate in &fates {
                        self.pods
                            .event(run.duration, now, fate, acted.as_ref())
                            .into_iter()
                            .for_each(|event| run.record(event));
                    }
                }
                self.pods.add(now, leaders);
            }
        }
    }

    fn extend(&mut self, time: Timestamp) {
        let [first, last] = self.span.unwrap_or([time; 2]);
        self.span = Some([first.min(time), last.max(time)]);
    }

    fn sample(&mut self, moment: &Moment, watch: &mut impl FnMut(i64, &Sample, &Assessment)) {
        self.extend(moment.time);
        let news = self.news.take();
        let shown = self.window.holds(moment.time).then(|| self.advance(moment, news));
        let (recorded, proposed, pods) = (&mut self.recorded, &mut self.proposed, &self.pods);
        let mut acts = Vec::new();
        let last = usize::from(proposed.is_some());
        for (index, side) in [recorded].into_iter().chain(proposed).enumerate() {
            let mut watch = |at, sample: &Sample, assessment: &Assessment| {
                if index == last {
                    watch(at, sample, assessment);
                }
            };
            acts.push(side.play(moment, shown, pods, &mut watch));
        }
        if acts[0] != acts[last] {
            self.certain_until = self.certain_until.or(shown.map(|(_, time)| time));
        }
    }

    /// A sample's second in the run and its time in the report. Says what came between, too.
    fn advance(&mut self, moment: &Moment, news: Option<&str>) -> (i64, Timestamp) {
        let first = *self.first.get_or_insert(moment.time);
        let second = |time: Timestamp| time.as_second() - first.as_second();
        let mut now = Shown { time: moment.time, moment: (moment.time, moment.at), spacing: None };
        let Some(last) = self.shown.take() else {
            let node = self.start.as_ref().map(|start| &start.node).filter(|node| !node.is_empty());
            let name = node.unwrap_or(&self.name).clone();
            self.recorded.head(&name, first, moment);
            self.proposed.iter_mut().for_each(|side| {
                side.head(&format!("{name} under the proposed settings"), first, moment)
            });
            self.shown = Some(now);
            return (0, first);
        };
        let elapsed = moment.time.duration_since(last.moment.0);
        let mut events = Vec::new();
        if moment.time < last.time {
            let ticked = moment.at.saturating_sub(last.moment.1);
            now.time = last.time.checked_add(ticked).unwrap_or(last.time);
        }
        if elapsed < -SignedDuration::from_secs(2) {
            let said = format!(
                "the clock was set back to {}, so later times here are ahead of it",
                date(moment.time)
            );
            events.push(Event::new(second(now.time), Kind::Gap, said));
        }
        let is_gap =
            last.spacing.is_some_and(|spacing| elapsed > GAP.max(spacing.saturating_mul(3)));
        if is_gap {
            events.push(Event::new(
                second(last.time),
                Kind::Gap,
                format!("no samples for {}", span_of(elapsed.as_secs())),
            ));
        }
        now.spacing = Some(if is_gap { last.spacing.unwrap_or(elapsed) } else { elapsed });
        let (at, time) = (second(now.time), now.time);
        for side in self.sides() {
            if is_gap {
                side.tally.interrupt();
                side.chronicle.run.interrupt(at);
            }
            let hard = side.player.policy.setting(Key::EvictionHard).to_string();
            let settings = news.map(|news| {
                Event::new(at, Kind::Settings, news).because(format!("hard thresholds: {hard}"))
            });
            events
                .iter()
                .cloned()
                .chain(settings)
                .for_each(|event| side.chronicle.run.record(event));
        }
        self.shown = Some(now);
        (at, time)
    }

    /// The run under the last settings. Damage may have left it with no sample at all.
    pub fn finish(mut self) -> Result<Run, Failure> {
        Failure::if_refused(self.proposed.as_ref().and_then(|side| side.player.refusal()))?;
        if let (None, Some([first, last])) = (self.first, self.span) {
            let (name, first, last) = (&self.name, date(first), date(last));
            return Err(Failure::Input(format!(
                "{name} has no sample in that time; it runs from {first} to {last} UTC"
            )));
        } else if self.first.is_none() {
            self.proposed = None;
            self.recorded.chronicle.run.name = self.name;
            self.recorded
                .chronicle
                .run
                .notes
                .push("There is no sample, so nothing is known.".to_owned());
        }
        let Side { player, chronicle, tally: recorded, .. } = self.recorded;
        let recorded_run = chronicle.finish();
        let Some(proposed) = self.proposed else { return Ok(recorded_run) };
        let layout = self.start.and_then(|start| start.settings.layout());
        let what_if = WhatIf {
            no_longer_guarded: no_longer_guarded(&player.policy, &proposed.player.policy, layout),
            certain_until: self.certain_until,
            proposed: proposed.tally,
            recorded,
            recorded_run,
        };
        let mut run = proposed.chronicle.finish();
run.what_if = Some(Box::new(what_if));
Ok(run)
    }
}

impl Side {
    fn new(changes: Overrides) -> Self {
        let (chronicle, tally, warned, acted) = Default::default();
        Self { player: Player::new(changes), chronicle, tally, warned, acted }
    }

    fn head(&mut self, name: &str, start: Timestamp, first: &Moment) {
        let policy = &self.player.policy;
        self.chronicle.head(name, policy);
        let run = &mut self.chronicle.run;
        run.start = Timestamp::from_second(start.as_second()).ok();
        let memory = first.sample.get(Signal::Memory).observation();
        let allocatable = memory.map(|seen| policy.allocatable(Resource::Memory, seen.capacity, 0));
        run.notes.extend(
            allocatable
                .iter()
                .flat_map(|own| &own.refusal)
                .map(|refusal| format!("The kubelet would not start: {}.", refusal.cause)),
        );
        run.summary.allocatable_memory = allocatable.map(|own| own.allocatable).unwrap_or_default();
        let shadowed = policy
            .ignored()
            .iter()
            .filter(|ignored| matches!(ignored.replaced_by, Some(Origin::Flag(_))));
        run.notes.extend(
            shadowed.map(|ignored| format!("No effect: {}: {}.", ignored.origin, ignored.cause)),
        );
    }

    /// The resource that the kubelet acts on, if it does.
    fn play(
        &mut self,
        moment: &Moment,
        shown: Option<(i64, Timestamp)>,
        pods: &PodStory,
        watch: &mut impl FnMut(i64, &Sample, &Assessment),
    ) -> Option<Resource> {
        let (now, mut sample) = (moment.time.as_second(), moment.sample.clone());
        self.player.adjust(&mut sample);
        let assessment = self.player.assess(moment.at, moment.is_pass, &sample);
        let pages = || {
            assessment
                .outlooks
                .iter()
                .filter(|own| own.is_imminent == Some(true))
                .map(|own| own.signal.resource())
        };
        self.warned.retain(|resource, _| pages().any(|own| own == *resource));
        pages().for_each(|resource| _ = self.warned.entry(resource).or_insert(now));
        let notice =
            |signal: Signal| match self.warned.get(&signal.resource()).map(|then| now - then) {
                Some(lead) if lead > 0 => format!("the warning came {} earlier", span_of(lead)),
                _ => "no warning came before it".to_owned(),
            };
        let acting = assessment.action.map(|action| action.threshold.signal());
        if let Some(signal) = acting {
            self.acted = Some((now, signal, notice(signal)));
        }

        if let Some((at, time)) = shown {
            if let Some(mut dip) = moment.dip.clone() {
                self.player.adjust(&mut dip);
                self.chronicle.run.note_lowest(&dip);
                watch(at, &dip, &assessment);
            }
            watch(at, &sample, &assessment);
            self.tally.observe(time, &assessment);
            self.chronicle.observe(at, &sample, &assessment, |transition| {
                let lines = match transition {
                    Transition::Warning(outlook) => pods.lines(now, outlook.signal),
                    Transition::Threshold(state) if state.phase == Phase::Armed => {
                        let signal = state.threshold.signal();
                        [pods.lines(now, signal), vec![notice(signal)]].concat()
                    }
                    _ => Vec::new(),
                };
                Some(lines.join("\n")).filter(|why| !why.is_empty())
            });
        }
        acting.map(Signal::resource)
    }
}
