//! Asks the API server whether a pod has a disruption budget. It is asked only about the pods that
//! a page would name, so a calm node costs it nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use evictcast_formats::base::log::Log;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::budget::{BudgetCover, BudgetList};
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_net::cluster::login::Login;
use evictcast_net::cluster::{Cluster, objects};

/// The round waits for the answer, so a slow server is soon given up on.
const TIMEOUT: Duration = Duration::from_secs(2);
/// A namespace is asked about at most this often.
const KEPT_FOR: Duration = Duration::from_mins(5);
/// After a failure no namespace is asked about for this long.
const PAUSE: Duration = Duration::from_mins(1);

pub(crate) struct Budgets {
    /// There is none without `--watch-pods`.
    login: Option<Login>,
    by_namespace: BTreeMap<String, Answer>,
    last_failure: Option<Instant>,
    log: Log,
}

struct Answer {
    at: Instant,
    budgets: BudgetList,
}

impl Budgets {
    pub(crate) fn new(login: Option<Login>, log: Log) -> Self {
        Self {
            login,
            by_namespace: BTreeMap::new(),
            last_failure: None,
            log,
        }
    }

    pub(super) fn cover_of(&mut self, pod: &ListedPod) -> BudgetCover {
        self.by_namespace
            .retain(|_, answer| answer.at.elapsed() < KEPT_FOR);
        let is_paused = self.last_failure.is_some_and(|at| at.elapsed() < PAUSE);
        if !is_paused && !self.by_namespace.contains_key(&pod.namespace) {
            self.ask(&pod.namespace);
        }
        match self.by_namespace.get(&pod.namespace) {
            Some(answer) => answer.budgets.cover_of(pod),
            None => BudgetCover::Unknown,
        }
    }

    fn ask(&mut self, namespace: &str) {
        let Some(login) = &self.login else { return };
        let answer = Cluster::connect(login, 0, TIMEOUT)
            .map_err(Unknown::unreadable)
            .and_then(|cluster| objects::budgets(&cluster, namespace, TIMEOUT));
        let at = Instant::now();
        match answer {
            Ok(budgets) => {
                self.last_failure = None;
                self.by_namespace
                    .insert(namespace.to_owned(), Answer { at, budgets });
            }
            Err(why) => {
                if self.last_failure.replace(at).is_none() {
                    self.log.warn(format!(
                        "The agent cannot list the disruption budgets of {namespace}: {why}"
                    ));
                }
            }
        }
    }
}
