//! Answers the keys for `why` and for the plan of `relieve`, from a cluster. Both only read.

use std::cell::RefCell;
use std::time::Duration;

use evictcast_cluster::relief::command::{self, Options};
use evictcast_cluster::relief::outcome::Progress;
use evictcast_formats::base::program;
use evictcast_formats::base::text::sentence;
use evictcast_formats::base::window::Window;
use evictcast_history::why::subject::Subject;
use evictcast_history::why::{self, Detail, Period, Sources};
use evictcast_net::cluster::Cluster;
use jiff::Timestamp;

use super::TICK;
use super::past::LazyPrometheus;
use crate::top::board::{Question, SharedBoard};
use crate::top::deaths::RecentDeath;

/// In seconds. A pod's status and its Event give times for one death that are up to this far apart.
const NEAR: i64 = 300;

pub(super) fn answer_all(cluster: &Cluster, prometheus: &LazyPrometheus, board: &SharedBoard) {
    loop {
        std::thread::sleep(TICK);
        let Some(question) = board.lock().open_question() else {
            continue;
        };
        let answer = match &question {
            Question::Why(death) => {
                let sources = Sources {
                    cluster: Some(cluster),
                    prometheus: (***prometheus).as_ref(),
                    ..Sources::default()
                };
                Some(explain(death, sources))
            }
            Question::ReliefPlan(node) => cluster.wait(async {
                tokio::select! {
                    plan = relief_plan(cluster, node) => Some(plan),
                    () = until_withdrawn(&question, board) => None,
                }
            }),
        };
        if let Some(text) = answer {
            board.lock().answer(&question, &text);
        }
    }
}

async fn until_withdrawn(question: &Question, board: &SharedBoard) {
    while board.lock().open_question().as_ref() == Some(question) {
        tokio::time::sleep(TICK).await;
    }
}

pub(super) fn explain(death: &RecentDeath, sources: Sources) -> String {
    let subject = Subject::pod(death.pod.clone());
    // The pod of a StatefulSet may have died before, or again, under the same name.
    let around = |second: i64| {
        Some(Window {
            since: Timestamp::from_second(second - NEAR).ok()?,
            until: Timestamp::from_second(second + NEAR).ok()?,
        })
    };
    let window = death.second.and_then(around).unwrap_or(Window::ALL_TIME);
    match why::run(subject, Period::Given(window), sources) {
        Ok(answer) => answer
            .document(Detail::Terminal {
                with_evidence: false,
            })
            .text(),
        Err(failure) => sentence(failure),
    }
}

async fn relief_plan(cluster: &Cluster, node: &str) -> String {
    let options = Options {
        node: node.to_owned(),
        acts: false,
        wait: Duration::ZERO,
        window: command::GROWTH_WINDOW,
    };
    let plan = RefCell::new(String::new());
    let keep = |progress: &Progress| plan.borrow_mut().push_str(&progress.text());
    match command::run(&cluster.api, &options, keep).await {
        Ok(outcome) if outcome.is_only_planned() => format!(
            "{}This screen changes nothing. To do this, run `{} relieve {node} --yes`.",
            plan.borrow(),
            program::name()
        ),
        Ok(outcome) => plan.take() + &outcome.closing_text(),
        Err(failure) => sentence(failure),
    }
}
