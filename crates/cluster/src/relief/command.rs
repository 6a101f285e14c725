//! `relieve`: plans for one node, takes the steps, and sees whether they worked.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::relief::{expiry_of, is_our_taint};
use evictcast_formats::kube::scheduling::SchedulingPod;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::{Chunks, Scope};
use evictcast_node::relief::plan::{Move, Prospect, ReliefPlan, remaining_share};
use evictcast_node::relief::shortage::HORIZON;
use jiff::Timestamp;

use super::controller;
use super::outcome::{Ending, Outcome, Progress};
use super::reader::{Look, NodeReader, ROOM_FOR_A_STEP, RoomCache};
use super::steps::{Eviction, Steps};

const ACTOR: &str = "`evictcast relieve`";
const POLL: Duration = Duration::from_secs(2);

/// It holds two of the kubelet's measurements of memory, which are up to 15 s apart.
pub const GROWTH_WINDOW: Duration = Duration::from_secs(30);

pub struct Options {
    pub node: String,
    pub acts: bool,
    pub wait: Duration,
    /// How long to watch the kubelet, if no agent can tell what grows.
    pub window: Duration,
}

/// Returns whether the node had our taint.
pub async fn undo(api: &Api, name: &str) -> Result<bool, Failure> {
    let steps = Steps { api, actor: ACTOR };
    let was_tainted = steps.untaint(name, |_| true).await?;
    if was_tainted {
        // Someone who may change taints and not write Events has still got what they asked for.
        let _ = steps.tell_of_untaint(name).await;
    }
    Ok(was_tainted)
}

/// `show` gets each thing as it happens. A failure after the first look is part of the outcome,
/// which also says what had been done by then.
pub async fn run(
    api: &Api,
    options: &Options,
    show: impl Fn(&Progress),
) -> Result<Outcome, Failure> {
    let mut reader = NodeReader::open(api, &options.node, options.window).await?;
    let room = RoomCache::default();
    let mut look = api.progress.during(reader.look()).await?;
    let plan = reader.plan(&mut look, &room, ROOM_FOR_A_STEP).await?;
    let mut run = Run {
        steps: Steps { api, actor: ACTOR },
        outcome: Outcome::new(&look),
        evicted_before: look.evicted.iter().cloned().collect(),
        reader,
        room,
        show: &show,
        moved: Vec::new(),
        has_tainted: false,
    };
    run.note_taint(&look);
    if let Some(plan) = plan {
        run.outcome.ending = Ending::of_plan(&plan);
        let is_worth_following =
            !plan.moves.is_empty() || plan.prospect == Prospect::AlreadyUnderWay;
        run.adopt(plan.clone());
        if options.acts && is_worth_following {
            let ending = run.carry_out(plan, options.wait).await;
            run.outcome.ending = ending.unwrap_or_else(Ending::Failed);
        }
    }
    if options.acts || run.outcome.is_tainted {
        run.settle_taint(options.acts).await;
    }
    Ok(run.outcome)
}

struct Run<'a> {
    steps: Steps<'a>,
    reader: NodeReader<'a>,
    room: RoomCache,
    show: &'a dyn Fn(&Progress),
    outcome: Outcome,
    evicted_before: BTreeSet<PodId>,
    moved: Vec<(Move, Timestamp)>,
    has_tainted: bool,
}

impl Run<'_> {
    fn record(&mut self, progress: Progress) {
        (self.show)(&progress);
        self.outcome.progress.push(progress);
    }

    fn adopt(&mut self, plan: ReliefPlan) {
        let is_first = self.outcome.plan().is_none();
        let plan = Box::new(plan);
        self.record(Progress::Planned { plan, is_first });
    }

    fn note_taint(&mut self, look: &Look) {
        let ours = look.object.taints().iter().find(|it| is_our_taint(it));
        self.outcome.is_tainted = ours.is_some();
        self.outcome.taint_expiry = ours.and_then(expiry_of);
    }

    async fn carry_out(&mut self, mut plan: ReliefPlan, wait: Duration) -> Result<Ending, Failure> {
        let mut tried = BTreeSet::new();
        // Once a pod has gone the figures lag, so a fresh plan may only confirm the rest of this
        // one.
        while self.moved.is_empty() || plan.moves.iter().any(|it| !tried.contains(&it.pod)) {
            let mut look = self.reader.look().await?;
            let fresh = self.reader.plan(&mut look, &self.room, ROOM_FOR_A_STEP);
            let Some(fresh) = fresh.await? else {
                if self.moved.is_empty() {
                    return Ok(Ending::NoLongerShort);
                }
                break;
            };
            if self.moved.is_empty() && uids(&fresh) != uids(&plan) {
                plan = fresh.clone();
                self.adopt(fresh.clone());
            }
            let is_next = |it: &&Move| !tried.contains(&it.pod) && uids(&plan).contains(&&it.uid);
            let Some(next) = fresh.moves.iter().find(is_next) else {
                break;
            };
            if !self.has_tainted && Steps::needs_taint(&look.object) {
                self.taint(&fresh).await?;
            } else {
                tried.insert(next.pod.clone());
                self.evict(&fresh, next).await?;
            }
        }

        for planned in plan.moves.iter().filter(|it| !tried.contains(&it.pod)) {
            self.record(Progress::Skipped(planned.pod.clone()));
        }

        if self.moved.is_empty() && plan.prospect != Prospect::AlreadyUnderWay {
            return Ok(if plan.needs_nothing() {
                Ending::NothingNeeded
            } else {
                Ending::CannotRelieve
            });
        }
        if wait.is_zero() {
            return Ok(Ending::NotAwaited);
        }
        let api = self.steps.api;
        api.progress.during(self.wait(&plan, wait)).await
    }

    async fn taint(&mut self, plan: &ReliefPlan) -> Result<(), Failure> {
        let expiry = self.steps.taint(&plan.node).await?;
        self.has_tainted = true;
        self.outcome.is_tainted = true;
        self.outcome.taint_expiry = Some(expiry);
        self.record(Progress::Tainted {
            node: plan.node.clone(),
        });
        if let Err(why) = self.steps.tell_of_taint(plan, expiry).await {
            self.outcome.notes.push(format!("{why}."));
        }
        Ok(())
    }

    async fn evict(&mut self, plan: &ReliefPlan, next: &Move) -> Result<(), Failure> {
        let pod = next.pod.clone();
        let began = Timestamp::now();
        match self.steps.evict(next, || true).await? {
            Eviction::Accepted => {
                self.moved.push((next.clone(), began));
                self.record(Progress::Evicted(pod));
                if let Err(why) = self.steps.tell_of_move(plan, next).await {
                    let note = format!("`why` will not know who moved {}: {why}.", next.pod);
                    self.outcome.notes.push(note);
                }
            }
            Eviction::PodGone => self.record(Progress::PodGone(pod)),
            Eviction::Refused(words) => {
                self.reader.refused.insert(pod.clone(), words.clone());
                self.record(Progress::Refused { pod, words });
            }
        }
        Ok(())
    }

    async fn wait(&mut self, plan: &ReliefPlan, wait: Duration) -> Result<Ending, Failure> {
        let began = Instant::now();
        let progress = &self.steps.api.progress;
        let mut are_gone = false;
        loop {
            progress.set(format!("Waiting for {} to recover.", plan.node));
            let look = self.reader.look().await?;
            let evicted = look.evicted.iter();
            let evicted = evicted.filter(|pod| !self.evicted_before.contains(pod));
            self.outcome.evicted_meanwhile = evicted.cloned().collect();

            let is_moved = |uid: &String| self.moved.iter().any(|(it, _)| it.uid == *uid);
            let staying = look.pods.iter().find(|pod| is_moved(&pod.scheduling.uid));
            let ending = match staying {
                Some(pod) => Ending::StillStopping(pod.listed.id()),
                None => self.judge(plan, &look),
            };
            // The summaries from before would show what was freed as a rise, and hide a new fall.
            if staying.is_none() && look.figures.watched_for.is_some() && !are_gone {
                are_gone = true;
                self.reader.figures.forget();
                continue;
            }
            let is_settled = matches!(ending, Ending::Recovered { .. } | Ending::BoughtTime(_));
            let is_over = began.elapsed() >= wait;
            if is_settled || is_over {
                self.outcome.unreplaced = self.unreplaced(&plan.node).await?;
            }
            if is_over || (is_settled && self.outcome.unreplaced.is_empty()) {
                return Ok(ending);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// An agent's forecast starts afresh when something is freed. So whatever part of the fall the
    /// moved pods did not have is taken to go on as it did, unless we have watched the node since.
    fn judge(&self, plan: &ReliefPlan, look: &Look) -> Ending {
        let shortage = &plan.shortage;
        let snapshot = &look.figures.snapshot;
        let Some(seen) = snapshot.sample.observation(shortage.signal) else {
            let why = format!("{} can no longer be read", shortage.signal);
            return Ending::Failed(Failure::Environment(why));
        };
        let level = shortage.shortfall.map_or(0, |it| it.margin.level);
        let headroom = seen.available.saturating_sub(level);
        let stopped = self.moved.iter().map(|(it, _)| it.share_of_fall).sum();
        let share = remaining_share(stopped);
        let may_go_on = share > 0.0 && !self.moved.is_empty();
        let time_left = match look.figures.watched_rates.get(&shortage.signal) {
            Some(rate) => Duration::try_from_secs_f64(headroom as f64 / rate).ok(),
            None => shortage.time_to_use(headroom, share),
        };
        match time_left.filter(|left| may_go_on && *left < HORIZON) {
            Some(left) if headroom > shortage.headroom.max(0) => Ending::BoughtTime(left),
            _ => match look.figures.shortages.first() {
                Some(shortage) => Ending::StillShort(Box::new(shortage.clone())),
                None => Ending::Recovered {
                    signal: shortage.signal,
                    headroom,
                    may_go_on,
                },
            },
        }
    }

    /// The moved pods whose controllers have no new pod that is ready on another node.
    async fn unreplaced(&self, node: &str) -> Result<Vec<PodId>, Failure> {
        let mut unreplaced = Vec::new();
        let mut replacements = BTreeSet::new();
        for (planned, time) in &self.moved {
            let scope = Scope {
                namespace: Some(planned.pod.namespace.clone()),
                selector: None,
            };
            // A pod's times are cut to whole seconds, and its node's clock may differ a little.
            let since = *time - Duration::from_secs(5);
            let mut is_replaced = false;
            let note = |pod: SchedulingPod| {
                let is_new = pod
                    .controller
                    .is_some_and(|it| it.uid == planned.controller)
                    && pod.started > Some(since)
                    && pod.node.as_deref() != Some(node);
                if !is_replaced && is_new && pod.is_ready {
                    is_replaced = replacements.insert(pod.uid);
                }
            };
            let pods = Chunks::new(self.steps.api, &scope, "status.phase=Running");
            pods.for_each(note).await?;
            if !is_replaced {
                unreplaced.push(planned.pod.clone());
            }
        }
        Ok(unreplaced)
    }

    /// Only a controller can remove the taint when it expires. Where there is none, the taint goes
    /// as soon as it has done its work, rather than staying for ever.
    async fn settle_taint(&mut self, acts: bool) {
        if !self.outcome.is_tainted {
            return;
        }
        let api = self.steps.api;
        self.outcome.has_controller = controller::is_running(api).await.unwrap_or(false);
        // An eviction that got no answer may have been made.
        let is_failure = matches!(self.outcome.ending, Ending::Failed(_));
        let was_in_vain = self.has_tainted && self.moved.is_empty() && !is_failure;
        let is_done = matches!(self.outcome.ending, Ending::Recovered { .. })
            && !self.moved.is_empty()
            && self.outcome.unreplaced.is_empty();
        if acts && (was_in_vain || (is_done && !self.outcome.has_controller)) {
            let node = self.reader.name.clone();
            match undo(api, &node).await {
                Ok(_) => {
                    self.outcome.is_tainted = false;
                    self.record(Progress::Untainted { node });
                }
                Err(why) => self.outcome.notes.push(format!("{why}.")),
            }
        }
    }
}

fn uids(plan: &ReliefPlan) -> Vec<&String> {
    plan.moves.iter().map(|planned| &planned.uid).collect()
}
