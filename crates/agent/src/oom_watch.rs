//! Watches the kernel's count of OOM kills. A dead container's cgroup goes within seconds, so the
//! cgroups are read as soon as that count moves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::Mutex;
use std::sync::MutexGuard;
use std::sync::PoisonError;
use std::time::Duration;
use std::time::Instant;

use jiff::Timestamp;
use tokio::sync::watch;

use crate::latest::Latest;
use crate::log::Log;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::cause::OomScope;
use evictcast_node::host::Host;
use evictcast_node::host::oom::OomCounters;
use evictcast_node::host::oom::OomKill;
use evictcast_node::host::oom::total_kills;
use evictcast_report::metrics::Scrape;

const PERIOD: Duration = Duration::from_secs(1);
/// Where there are no pods, no cgroup can go before it is read.
const PERIOD_WITHOUT_PODS: Duration = Duration::from_secs(10);
const MAX_WAITING: usize = 100;

#[derive(Clone, Default)]
pub struct OomKills(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// `None` before the first attempt.
    fault: Option<Option<String>>,
    counts: BTreeMap<OomScope, i64>,
    /// The kills that the pods' thread has not taken yet.
    waiting: Vec<(Timestamp, OomKill)>,
}

impl OomKills {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Vec<(Timestamp, OomKill)> {
        std::mem::take(&mut self.state().waiting)
    }

    pub fn add_to(&self, scrape: &mut Scrape) {
        let state = self.state();
        let Some(fault) = &state.fault else { return };
        scrape.add_reader("oom", fault.is_none());
        for scope in OomScope::ALL.into_iter().filter(|_| fault.is_none()) {
            let help = "Processes that the OOM killer has ended since the agent started, by whose memory ran out.";
            scrape.add(
                "oom_kills_total",
                help,
                &[("scope", &scope.to_string())],
                state.counts.get(&scope).copied().unwrap_or(0) as f64,
            );
        }
    }

    /// Returns when the agent stops.
    pub fn watch(&self, host: &Host, latest: &watch::Receiver<Arc<Latest>>, log: &Log) {
        let (root, mut baseline) = (host.root_with_open_files(), None::<(Instant, OomCounters)>);
        while latest.has_changed().is_ok() {
            let Some(plan) = Some(latest.borrow())
                .filter(|latest| latest.has_settings)
                .map(|latest| Arc::clone(&latest.snapshot.node.plan))
            else {
                std::thread::sleep(PERIOD / 10);
                continue;
            };
            let is_current = baseline.as_ref().is_some_and(|(at, counters)| {
                at.elapsed() < counters.lifetime() && total_kills(&root) == Ok(counters.total)
            });
            if !is_current {
                let read = OomCounters::read(host.root(), &plan.memory).map_err(String::from);
                let kills = read
                    .as_ref()
                    .ok()
                    .zip(baseline.as_ref())
                    .map(|(now, (_, before))| now.since(before));
                self.note(read.as_ref().err(), kills.unwrap_or_default(), log);
                baseline = read.ok().map(|counters| (Instant::now(), counters));
            }
            let may_have_pods = latest.borrow().snapshot.node.kubelet.presence.is_running()
                || baseline.as_ref().is_some_and(|(_, counters)| counters.has_pods_cgroup());
            std::thread::sleep(if may_have_pods { PERIOD } else { PERIOD_WITHOUT_PODS });
        }
    }

    fn note(&self, fault: Option<&String>, kills: Vec<OomKill>, log: &Log) {
        let mut state = self.state();
        if let (Some(why), None) = (fault, state.fault.replace(fault.cloned()).flatten()) {
            log.info(format!("OOM kills cannot be counted: {why}"));
        }
        for kill in kills {
            let processes = count(kill.processes.try_into().unwrap_or(0), "kill");
            log.warn(match kill.scope {
                OomScope::OutsidePods => {
                    format!("The OOM killer made {processes} outside the pods")
                }
                scope => {
                    format!("The OOM killer made {processes}, because {}", scope.explanation())
                }
            });
            *state.counts.entry(kill.scope).or_default() += kill.processes;
            state.waiting.push((Timestamp::now(), kill));
        }
        let excess = state.waiting.len().saturating_sub(MAX_WAITING);
        state.waiting.drain(..excess);
    }
}
