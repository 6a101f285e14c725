//! Watches the kernel's count of OOM kills. A dead container's cgroup goes within seconds, so the
//! cgroups are read as soon as that count moves.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use evictcast_formats::base::log::Log;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::cause::OomScope;
use evictcast_node::deaths::watch::TimedKill;
use evictcast_node::host::Host;
use evictcast_node::host::oom::{OomCounters, OomKill, total_kills};
use evictcast_node::host::sampler::SamplingPlan;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_report::metrics::Scrape;
use evictcast_signals::{Observation, Signal};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::latest::Latest;
use crate::tick::Tick;

/// Discovery is about to finish, and the counters are wanted before the first kill.
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// How long counters that could not be read are left alone.
const RETRY_WAIT: Duration = Duration::from_secs(10);
const MAX_WAITING: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct OomKills(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Whether the counters could be read at the last attempt. `None` before the first.
    is_readable: Option<bool>,
    counts: BTreeMap<OomScope, i64>,
    /// The last kill in a pod. A reading may fall between the ends of one container's processes.
    last: Option<TimedKill>,
    /// The kills that the pods' thread has not taken yet.
    waiting: Vec<TimedKill>,
}

impl OomKills {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take(&self) -> Vec<TimedKill> {
        std::mem::take(&mut self.state().waiting)
    }

    pub(crate) fn has_waiting(&self) -> bool {
        !self.state().waiting.is_empty()
    }

    pub(crate) fn add_to(&self, scrape: &mut Scrape) {
        let state = self.state();
        let Some(is_readable) = state.is_readable else {
            return;
        };
        scrape.add_reader("oom", is_readable);
        if !is_readable {
            return;
        }
        for scope in OomScope::ALL {
            let help = "Kills by the OOM killer since the agent started, by whose memory ran out. \
                        The processes of one container that die together count as one.";
            scrape.add(
                "oom_kills_total",
                help,
                &[("scope", &scope.to_string())],
                state.counts.get(&scope).copied().unwrap_or(0) as f64,
            );
        }
    }

    /// Returns when the agent stops.
    pub(crate) fn watch(
        &self,
        host: &Host,
        latest: &watch::Receiver<Arc<Latest>>,
        tick: &Tick,
        log: &Log,
    ) {
        let mut baseline: Option<OomCounters> = None;
        while latest.has_changed().is_ok() {
            let Some(plan) = sampling_plan(&latest.borrow()) else {
                std::thread::sleep(FIRST_WAIT);
                continue;
            };
            let before = baseline.take();
            match OomCounters::read(host.root(), &plan.memory) {
                Ok(counters) => {
                    let kills = before.map(|before| counters.since(&before));
                    let mut kills = kills.unwrap_or_default();
                    if let Some(lowest) = lowest_memory(&latest.borrow().snapshot) {
                        counters.doubt_limits(&mut kills, lowest);
                    }
                    self.note_kills(kills, log);
                    sleep_until_a_kill(host, tick, baseline.insert(counters));
                }
                Err(why) => {
                    if self.state().is_readable.replace(false) != Some(false) {
                        log.info(format!("OOM kills cannot be counted: {why}"));
                    }
                    std::thread::sleep(RETRY_WAIT);
                }
            }
        }
    }

    fn note_kills(&self, kills: Vec<OomKill>, log: &Log) {
        let mut state = self.state();
        state.is_readable = Some(true);
        for kill in kills {
            let timed = TimedKill {
                time: Timestamp::now(),
                kill,
            };
            let kill = &timed.kill;
            let processes = count(kill.processes.try_into().unwrap_or(0), "kill");
            log.warn(match kill.scope {
                OomScope::OutsidePods => {
                    format!("The OOM killer made {processes} outside the pods")
                }
                scope => {
                    format!(
                        "The OOM killer made {processes}, because {}",
                        scope.explanation()
                    )
                }
            });
            let kills = if kill.scope == OomScope::OutsidePods {
                kill.processes
            } else {
                let last = state.last.replace(timed.clone());
                i64::from(!last.is_some_and(|last| last.is_same_kill(&timed)))
            };
            *state.counts.entry(kill.scope).or_default() += kills;
            state.waiting.push(timed);
        }
        let excess = state.waiting.len().saturating_sub(MAX_WAITING);
        state.waiting.drain(..excess);
    }
}

/// Or until the counters are too old to compare a kill with.
fn sleep_until_a_kill(host: &Host, tick: &Tick, counters: &OomCounters) {
    let root = host.root().keeping_files_open();
    let total = counters.total;
    let has_pods_cgroup = counters.has_pods_cgroup();
    tick.sleep(counters.lifetime(), move |snapshot| {
        // Where there are no pods, no cgroup can go before it is read.
        let may_have_pods = has_pods_cgroup || snapshot.node.has_running_kubelet();
        may_have_pods && total_kills(&root) != Ok(total)
    });
}

/// In the last minute.
fn lowest_memory(snapshot: &Snapshot) -> Option<Observation> {
    Some(Observation {
        available: *snapshot.lowest.get(&Signal::Memory)?,
        capacity: snapshot.sample.observation(Signal::Memory)?.capacity,
    })
}

/// `None` until the kubelet's settings have been read, since they say where the pods' cgroups are.
fn sampling_plan(latest: &Latest) -> Option<Arc<SamplingPlan>> {
    if !latest.has_settings {
        return None;
    }
    Some(Arc::clone(&latest.snapshot.node.host().ok()?.plan))
}
