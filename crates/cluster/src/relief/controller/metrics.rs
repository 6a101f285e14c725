//! The controller's metrics, and the thread that serves them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::kube::identity::Workload;
use evictcast_net::server::{self, Request, Server, text};
use evictcast_node::relief::brakes::Ledger;
use evictcast_report::metrics::Scrape;
use hyper::StatusCode;
use jiff::Timestamp;

use super::Options;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Taint,
    Untaint,
    Move,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StepResult {
    Done,
    /// It would have been taken with `--act`.
    Recorded,
    Refused,
    Failed,
}

const STEPS: [(Step, &str); 3] = [
    (Step::Taint, "taint"),
    (Step::Untaint, "untaint"),
    (Step::Move, "move"),
];
const RESULTS: [(StepResult, &str); 4] = [
    (StepResult::Done, "done"),
    (StepResult::Recorded, "recorded"),
    (StepResult::Refused, "refused"),
    (StepResult::Failed, "failed"),
];

/// What the leader found in its last round.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub short_nodes: usize,
    pub failing_nodes: usize,
    pub is_wave: bool,
    pub is_at_cluster_cap: bool,
    /// Those that will not be moved again today.
    pub returning: BTreeSet<Workload>,
    pub ledger: Ledger,
}

pub(super) struct Metrics {
    acts: bool,
    steps: BTreeMap<(Step, StepResult), u64>,
    /// `None` unless this controller leads and sees the Nodes.
    pub standing: Option<Standing>,
}

impl Metrics {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            acts: options.acts,
            steps: BTreeMap::new(),
            standing: None,
        }
    }

    pub(super) fn count(&mut self, step: Step, result: StepResult) {
        *self.steps.entry((step, result)).or_default() += 1;
    }

    fn scrape(&self, now: Timestamp) -> Scrape {
        let mut scrape = Scrape::default();
        let help = "Whether the controller moves pods, and does not only record what it would do.";
        scrape.add("relief_acting", help, &[], f64::from(self.acts));
        let help = "Whether this controller leads, and its watch on Nodes works.";
        scrape.add(
            "relief_leading",
            help,
            &[],
            f64::from(self.standing.is_some()),
        );
        for (step, step_name) in STEPS {
            for (result, result_name) in RESULTS {
                let count = self.steps.get(&(step, result)).copied().unwrap_or(0);
                let labels = [("step", step_name), ("result", result_name)];
                let help = "Steps that the controller has taken or tried.";
                scrape.add("relief_steps_total", help, &labels, count as f64);
            }
        }
        if let Some(standing) = &self.standing {
            self.add_standing(&mut scrape, standing, now);
        }
        scrape
    }

    fn add_standing(&self, scrape: &mut Scrape, standing: &Standing, now: Timestamp) {
        let help = "Nodes whose condition EvictionImminent is True and fresh.";
        scrape.add("relief_short_nodes", help, &[], standing.short_nodes as f64);
        let help = "Short nodes that the controller could not read or act on.";
        scrape.add(
            "relief_failing_nodes",
            help,
            &[],
            standing.failing_nodes as f64,
        );
        for (reason, is_stopped) in [
            ("wave", standing.is_wave),
            ("cluster-cap", standing.is_at_cluster_cap),
        ] {
            let help = "Whether the controller moves no pod at all, for this reason.";
            scrape.add(
                "relief_stopped",
                help,
                &[("reason", reason)],
                f64::from(is_stopped),
            );
        }
        for workload in &standing.returning {
            let help = "A workload that has been the culprit too often to be moved again.";
            let name = workload.to_string();
            let labels = [("namespace", &*workload.namespace), ("workload", &name)];
            scrape.add("relief_workload_stopped", help, &labels, 1.0);
        }

        for entry in standing
            .ledger
            .of_last_day(now)
            .filter(|it| it.is_confirmed)
        {
            let labels = [
                ("namespace", &*entry.pod.namespace),
                ("pod", &entry.pod.name),
                ("uid", &entry.uid),
                ("node", &entry.node),
                ("owner_kind", &entry.kind),
                ("owner_name", &entry.owner),
                ("role", entry.role.name()),
                ("result", if self.acts { "done" } else { "recorded" }),
            ];
            let help = "When a pod was moved in the last day, or would have been.";
            let time = entry.time.as_second() as f64;
            scrape.add("relief_move_timestamp_seconds", help, &labels, time);
        }
    }
}

pub(super) fn lock(metrics: &Mutex<Metrics>) -> MutexGuard<'_, Metrics> {
    metrics.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn serve(server: Server, metrics: Arc<Mutex<Metrics>>) -> Result<(), Failure> {
    let route = move |request: Request| match request.path {
        "/metrics" => server::metrics(lock(&metrics).scrape(Timestamp::now()).encode()),
        "/healthz" => text(StatusCode::OK, "ok\n"),
        _ => text(
            StatusCode::NOT_FOUND,
            "The controller serves /metrics and /healthz\n",
        ),
    };
    let thread = std::thread::Builder::new().name("http".to_owned());
    let started = thread.spawn(move || server.run(route, std::future::pending()));
    started.map(drop).map_err(Failure::no_thread)
}
