//! What the leader does every few seconds: it removes the taints that have expired, and looks at
//! each node that pages.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::log::Log;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::new_event::NewEvent;
use evictcast_formats::kube::relief::{TAINT_LIFE, expiry_of};
use evictcast_formats::kube::taint::Taint;
use evictcast_net::cluster::api::Api;
use evictcast_node::relief::brakes::{Brake, Ledger};
use evictcast_node::relief::plan::{Move, ReliefPlan};
use evictcast_node::relief::timing::Timing;
use evictcast_report::relief::words;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::Notify;

use super::lease::Lease;
use super::metrics::{Metrics, Standing, Step, StepResult, lock};
use super::nodes::Nodes;
use super::{ACTOR, Options};
use crate::relief::reader::{Look, NodeReader, ROOM_FOR_A_STEP, RoomCache};
use crate::relief::steps::{Eviction, Steps, node_event};

/// The agent takes its pods' figures about this often while it pages.
const PERIOD: Duration = Duration::from_secs(10);
/// A plan that only says whether it is time to act may rest on a list of pods this old.
const ROOM_FOR_A_PLAN: Duration = Duration::from_mins(2);
/// The count of short nodes wavers while a wave ebbs.
const AFTER_A_WAVE: Duration = Duration::from_mins(10);
/// A pod that the API server would not evict is asked for again after this long.
const REFUSAL_LASTS: Duration = Duration::from_mins(2);
const LOOKS_AT_ONCE: usize = 8;

/// What is remembered of a node while it pages.
#[derive(Default)]
struct Incident {
    timing: Timing,
    refused: BTreeMap<PodId, (Instant, String)>,
    /// The topics that have had their Event.
    said: BTreeSet<String>,
}

pub(super) struct Rounds<'a> {
    steps: Steps<'a>,
    options: &'a Options,
    lease: &'a Lease<'a>,
    nodes: &'a RefCell<Nodes>,
    metrics: &'a Mutex<Metrics>,
    log: &'a Log,
    room: RoomCache,
    incidents: BTreeMap<String, Incident>,
    /// By node and value, when each of our taints was first seen.
    taints_seen: BTreeMap<(String, String), Instant>,
    last_wave: Option<Instant>,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(
        api: &'a Api,
        options: &'a Options,
        lease: &'a Lease<'a>,
        nodes: &'a RefCell<Nodes>,
        metrics: &'a Mutex<Metrics>,
        log: &'a Log,
    ) -> Self {
        Self {
            steps: Steps { api, actor: ACTOR },
            options,
            lease,
            nodes,
            metrics,
            log,
            room: RoomCache::default(),
            incidents: BTreeMap::new(),
            taints_seen: BTreeMap::new(),
            last_wave: None,
        }
    }

    /// Never ends.
    pub(super) async fn run(&mut self, news: &Notify) {
        loop {
            let mut standing = None;
            if self.lease.is_held() {
                self.remove_expired_taints().await;
            }
            if self.lease.is_held() && self.nodes.borrow().is_current {
                standing = Some(self.round().await);
            }
            lock(self.metrics).standing = standing;
            // The first nodes of a wave look like lone ones, so news gets a moment to come whole.
            if tokio::time::timeout(PERIOD, news.notified()).await.is_ok() {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        }
    }

    /// A taint whose value gives no time, or one too far off, lasts from when we first saw it.
    async fn remove_expired_taints(&mut self) {
        let mut seen = BTreeMap::new();
        for (node, taint) in self.nodes.borrow().taints() {
            let key = (node, taint.value);
            let since = self.taints_seen.get(&key).copied();
            seen.insert(key, since.unwrap_or_else(Instant::now));
        }
        self.taints_seen = seen;
        let now = Timestamp::now();
        self.remove_taints(|(node, taint)| {
            let since = self
                .taints_seen
                .get(&(node.to_owned(), taint.value.clone()));
            expiry_of(taint).is_some_and(|expiry| expiry <= now)
                || since.is_some_and(|since| since.elapsed() >= TAINT_LIFE)
        })
        .await;
    }

    /// This is done without `--act` too, for the taints of `relieve` and of an earlier run.
    pub(super) async fn remove_taints(&self, should_go: impl Fn((&str, &Taint)) -> bool) {
        let taints = self.nodes.borrow().taints();
        for (node, taint) in &taints {
            if should_go((node, taint)) {
                // Someone may have renewed it since the watch last told of it.
                self.untaint(node, |found| found.value == taint.value).await;
            }
        }
    }

    async fn untaint(&self, node: &str, should_go: impl Fn(&Taint) -> bool) {
        match self.steps.untaint(node, should_go).await {
            Ok(false) => {}
            Ok(true) => {
                self.count(Step::Untaint, StepResult::Done);
                self.log.info(format!("Removed the taint from {node}."));
                self.log_failure(self.steps.tell_of_untaint(node).await);
            }
            Err(why) => {
                self.count(Step::Untaint, StepResult::Failed);
                self.log.warn(why);
            }
        }
    }

    async fn round(&mut self) -> Standing {
        let short = self.nodes.borrow().paging(Timestamp::now());
        self.incidents.retain(|node, _| short.contains(node));
        if short.is_empty() {
            self.room.clear();
        }
        let mut failing_nodes = 0;
        if !self.is_wave().await {
            for (node, looked) in self.look_at(&short).await {
                let outcome = match looked {
                    Ok((reader, look)) => self.relieve(reader, look).await,
                    Err(failure) => Err(failure),
                };
                if let Err(why) = outcome {
                    failing_nodes += 1;
                    let message = format!("{ACTOR} cannot relieve {node}: {why}");
                    self.say_once(&node, "ReliefFailed", "", &message).await;
                }
            }
        }

        let now = Timestamp::now();
        // If it cannot be read, each node that needs a move has failed and said so.
        let ledger = self.lease.ledger().unwrap_or_default();
        Standing {
            short_nodes: short.len(),
            failing_nodes,
            is_wave: self.last_wave.is_some(),
            is_at_cluster_cap: ledger.is_at_cluster_cap(&self.options.caps, now),
            returning: ledger.returning(&self.options.caps, now),
            ledger,
        }
    }

    /// One Event tells of a wave, on one of its nodes. An Event on each would add to the load.
    async fn is_wave(&mut self) -> bool {
        let short = self.nodes.borrow().paging(Timestamp::now());
        let all = self.nodes.borrow().len();
        if self.options.caps.is_wave(short.len(), all) {
            if self.last_wave.replace(Instant::now()).is_none() {
                let message = format!(
                    "{ACTOR} has stopped, since {} of {all} are short at once. Moving pods would \
                     only spread the trouble.",
                    count(short.len(), "node")
                );
                self.log.warn(&message);
                let event = node_event(&short[0], "ReliefStopped", &message);
                self.log_failure(self.steps.tell(event).await);
            }
        } else if self
            .last_wave
            .take_if(|last| last.elapsed() > AFTER_A_WAVE)
            .is_some()
        {
            self.log.info("The wave is over.");
        }
        self.last_wave.is_some()
    }

    /// The node with least time left comes first.
    async fn look_at(
        &self,
        nodes: &[String],
    ) -> Vec<(String, Result<(NodeReader<'a>, Look), Failure>)> {
        let look = async |node: &String| {
            let mut reader = NodeReader::open(self.steps.api, node, self.options.window).await?;
            let look = reader.look().await?;
            Ok((reader, look))
        };
        let looks = stream::iter(nodes).map(look).buffered(LOOKS_AT_ONCE);
        let looks: Vec<Result<(NodeReader, Look), Failure>> = looks.collect().await;
        let mut looks: Vec<_> = nodes.iter().cloned().zip(looks).collect();
        looks.sort_by_key(|(_, looked)| {
            let (_, look) = looked.as_ref().ok()?;
            Some(look.figures.shortages.first()?.time_left.expected)
        });
        looks
    }

    /// Takes one move at most. The node is read again before the taint and before the move.
    async fn relieve(&mut self, mut reader: NodeReader<'a>, mut look: Look) -> Result<(), Failure> {
        let incident = self.incidents.entry(reader.name.clone()).or_default();
        incident
            .refused
            .retain(|_, (time, _)| time.elapsed() < REFUSAL_LASTS);
        for (pod, (_, words)) in &incident.refused {
            reader.refused.insert(pod.clone(), words.clone());
        }
        let Some((plan, next)) = self.due_move(&reader, &mut look, ROOM_FOR_A_PLAN).await? else {
            return Ok(());
        };
        if !self.options.acts {
            return self.record(&plan, &next).await;
        }

        let mut has_tainted = false;
        let has_moved = loop {
            let mut look = reader.look().await?;
            let Some((plan, next)) = self.due_move(&reader, &mut look, ROOM_FOR_A_STEP).await?
            else {
                break false;
            };
            if has_tainted || !Steps::needs_taint(&look.object) {
                break self.evict(&plan, &next).await?;
            }
            self.taint(&plan).await?;
            has_tainted = true;
        };
        // No cap counts taints, so one stays only with a move.
        if has_tainted && !has_moved {
            self.untaint(&reader.name, |_| true).await;
        }
        Ok(())
    }

    /// `None` if there is nothing to do yet, or something holds the move back.
    async fn due_move(
        &mut self,
        reader: &NodeReader<'a>,
        look: &mut Look,
        oldest_room: Duration,
    ) -> Result<Option<(ReliefPlan, Move)>, Failure> {
        // A kubelet that is not ready could not stop the pod.
        let page = look.object.page_condition();
        if !page.is_up(Timestamp::now()) || look.object.is_not_ready() {
            return Ok(None);
        }
        // The kubelet's own figures know of no page, so there the condition stands for it.
        if look.figures.watched_for.is_some() {
            for shortage in &mut look.figures.shortages {
                let resource = shortage.signal.resource();
                shortage.is_paging |= page.signal.is_none_or(|it| it.resource() == resource);
            }
        }
        let plan = reader.plan(look, &self.room, oldest_room).await?;
        let timing = &mut self
            .incidents
            .entry(reader.name.clone())
            .or_default()
            .timing;
        let now = Timestamp::now();
        timing.note(&look.figures.shortages, now);
        let Some(plan) = plan.filter(|plan| timing.is_due(plan, now)) else {
            return Ok(None);
        };
        if !self.lease.is_held() || !self.nodes.borrow().is_current || self.is_wave().await {
            return Ok(None);
        }

        let caps = &self.options.caps;
        let ledger = self.lease.ledger()?;
        match ledger.next_move(caps, &plan, &look.pods, Timestamp::now()) {
            Some(Ok(next)) => return Ok(Some((plan.clone(), next.clone()))),
            Some(Err(Brake::OneAtATime)) => {}
            Some(Err(brake)) => {
                let why = words::brake(&brake, caps);
                let message = format!("{ACTOR} moves no pod. {} {why}", words::situation(&plan));
                self.say_once(&plan.node, "ReliefStopped", &why, &message)
                    .await;
            }
            None if !plan.is_hopeless() => {}
            None => {
                let blocked = words::blocked(&plan).join(" ");
                let mut parts = vec![format!("{ACTOR} moves no pod."), words::situation(&plan)];
                parts.extend(words::blocked(&plan));
                parts.extend(words::prospect(&plan));
                self.say_once(&plan.node, "ReliefImpossible", &blocked, &parts.join(" "))
                    .await;
            }
        }
        Ok(None)
    }

    /// A recorded move counts against the caps as a real one would, and is recorded only once.
    async fn record(&mut self, plan: &ReliefPlan, next: &Move) -> Result<(), Failure> {
        if self.lease.ledger()?.has(next) {
            return Ok(());
        }
        let add = |ledger: &mut Ledger| {
            ledger.add(&plan.node, next, Timestamp::now());
            ledger.confirm(next);
        };
        self.lease.edit_ledger(add).await?;
        self.count(Step::Taint, StepResult::Recorded);
        self.count(Step::Move, StepResult::Recorded);
        let message = format!(
            "With --act, the evictcast controller would have tainted {} and moved {}. {}",
            plan.node,
            next.pod,
            words::situation(plan)
        );
        self.log.info(&message);
        let event = NewEvent {
            pod: Some((&next.pod, &next.uid)),
            is_warning: false,
            ..node_event(&plan.node, "WouldBeMoved", &message)
        };
        self.log_failure(self.steps.tell(event).await);
        Ok(())
    }

    async fn taint(&self, plan: &ReliefPlan) -> Result<(), Failure> {
        let outcome = self.steps.taint(&plan.node).await;
        let expiry = outcome.inspect_err(|_| self.count(Step::Taint, StepResult::Failed))?;
        self.count(Step::Taint, StepResult::Done);
        self.log
            .info(format!("Tainted {} until {expiry:.0}.", plan.node));
        self.log_failure(self.steps.tell_of_taint(plan, expiry).await);
        Ok(())
    }

    /// Returns whether the pod was moved. A move that got no answer may have been made, so it stays
    /// in the ledger.
    async fn evict(&mut self, plan: &ReliefPlan, next: &Move) -> Result<bool, Failure> {
        let lease = self.lease;
        let add = |ledger: &mut Ledger| ledger.add(&plan.node, next, Timestamp::now());
        lease.edit_ledger(add).await?;
        let outcome = self.steps.evict(next, || lease.is_held()).await;
        let pod = &next.pod;
        match outcome.inspect_err(|_| self.count(Step::Move, StepResult::Failed))? {
            Eviction::Accepted => {
                self.count(Step::Move, StepResult::Done);
                self.log
                    .info(format!("Moved {pod}. {}", words::situation(plan)));
                self.log_failure(self.steps.tell_of_move(plan, next).await);
                // Its replacement takes room that the next move must not count on.
                self.room.clear();
                lease.edit_ledger(|ledger| ledger.confirm(next)).await?;
                return Ok(true);
            }
            Eviction::PodGone => {
                self.log
                    .info(format!("{pod} had gone before it could be moved."));
            }
            Eviction::Refused(words) => {
                self.count(Step::Move, StepResult::Refused);
                let message = format!("The API server would not evict {pod}: {words}");
                self.say_once(&plan.node, "ReliefRefused", &next.uid, &message)
                    .await;
                let incident = self.incidents.entry(plan.node.clone()).or_default();
                incident
                    .refused
                    .insert(pod.clone(), (Instant::now(), words));
            }
        }
        lease.edit_ledger(|ledger| ledger.remove(next)).await?;
        Ok(false)
    }

    /// Says it in the log and in an Event on the Node, once for each topic while the node pages.
    async fn say_once(&mut self, node: &str, reason: &str, topic: &str, message: &str) {
        let incident = self.incidents.entry(node.to_owned()).or_default();
        if incident.said.insert(format!("{reason} {topic}")) {
            self.log.warn(message);
            self.log_failure(self.steps.tell(node_event(node, reason, message)).await);
        }
    }

    fn count(&self, step: Step, result: StepResult) {
        lock(self.metrics).count(step, result);
    }

    fn log_failure(&self, outcome: Result<(), Failure>) {
        if let Err(why) = outcome {
            self.log.warn(why);
        }
    }
}
