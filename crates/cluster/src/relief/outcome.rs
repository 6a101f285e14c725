//! What a run of `relieve` did, and its words and JSON.

use std::time::Duration;

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::{amount, list, span};
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::relief::TAINT_KEY;
use evictcast_formats::terms::roughly;
use evictcast_node::model::closest::Closest;
use evictcast_node::relief::plan::ReliefPlan;
use evictcast_node::relief::shortage::{HORIZON, NodeShortage};
use evictcast_report::document::Document;
use evictcast_report::relief::{self, words};
use evictcast_report::table::{BAD, BOLD, CAUTION, GOOD, PLAIN};
use evictcast_signals::Signal;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::reader::Look;

/// One thing that happened.
pub enum Progress {
    Planned {
        plan: Box<ReliefPlan>,
        is_first: bool,
    },
    Tainted {
        node: String,
    },
    Untainted {
        node: String,
    },
    Evicted(PodId),
    PodGone(PodId),
    /// The check before this move no longer called for it.
    Skipped(PodId),
    Refused {
        pod: PodId,
        words: String,
    },
}

pub(super) enum Ending {
    NotShort,
    /// There is a plan, and nobody asked for it to be carried out.
    OnlyPlanned,
    NothingNeeded,
    CannotRelieve,
    /// The shortage ended between the plan and its first move.
    NoLongerShort,
    NotAwaited,
    Recovered {
        signal: Signal,
        headroom: i64,
        /// Whether the moved pods are not known to have been the whole cause.
        may_go_on: bool,
    },
    BoughtTime(Duration),
    StillStopping(PodId),
    StillShort(Box<NodeShortage>),
    Failed(Failure),
}

impl Ending {
    pub(super) fn of_plan(plan: &ReliefPlan) -> Self {
        if !plan.moves.is_empty() {
            Self::OnlyPlanned
        } else if plan.needs_nothing() {
            Self::NothingNeeded
        } else {
            Self::CannotRelieve
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::NotShort | Self::NoLongerShort => "not-short",
            Self::OnlyPlanned => "planned",
            Self::NothingNeeded => "nothing-needed",
            Self::CannotRelieve => "cannot-relieve",
            Self::NotAwaited => "not-awaited",
            Self::Recovered { .. } => "recovered",
            Self::BoughtTime(_) => "bought-time",
            Self::StillStopping(_) | Self::StillShort(_) => "still-short",
            Self::Failed(_) => "failed",
        }
    }
}

pub struct Outcome {
    node: String,
    /// These two are of the first look.
    closest: Option<Closest>,
    watched_for: Option<Duration>,
    pub(super) progress: Vec<Progress>,
    pub(super) ending: Ending,
    pub(super) is_tainted: bool,
    pub(super) taint_expiry: Option<Timestamp>,
    pub(super) has_controller: bool,
    pub(super) unreplaced: Vec<PodId>,
    pub(super) evicted_meanwhile: Vec<PodId>,
    pub(super) notes: Vec<String>,
}

impl Progress {
    pub fn text(&self) -> String {
        let mut document = Document::default();
        match self {
            Self::Planned { plan, is_first } => {
                if !is_first {
                    let words = "The plan has changed since it was made.";
                    document.section().line(CAUTION, words);
                }
                relief::add_plan(&mut document, plan);
                return document.text() + "\n";
            }
            Self::Tainted { node } => {
                document.line(PLAIN, format!("Tainted {node}. --undo reverses that."))
            }
            Self::Untainted { node } => {
                document.line(PLAIN, format!("Removed the taint from {node}."))
            }
            Self::Evicted(pod) => document.line(PLAIN, format!("Asked {pod} to stop.")),
            Self::PodGone(pod) => document.line(
                CAUTION,
                format!("{pod} had gone or been replaced, so it was not evicted."),
            ),
            Self::Skipped(pod) => document.line(
                CAUTION,
                format!(
                    "{pod} was not moved, since a new look at the node no longer called for it."
                ),
            ),
            Self::Refused { pod, words } => document.line(
                CAUTION,
                format!("The API server would not evict {pod}: {words}"),
            ),
        };
        document.text()
    }

    fn json(&self) -> Option<Value> {
        fn of_pod(result: &str, pod: &PodId, message: Option<&String>) -> Value {
            json!({"step": "move", "result": result, "pod": pod, "message": message})
        }
        Some(match self {
            Self::Planned { .. } => return None,
            Self::Tainted { .. } => json!({"step": "taint", "result": "done"}),
            Self::Untainted { .. } => json!({"step": "untaint", "result": "done"}),
            Self::Evicted(pod) => of_pod("done", pod, None),
            Self::PodGone(pod) => of_pod("gone", pod, None),
            Self::Skipped(pod) => of_pod("skipped", pod, None),
            Self::Refused { pod, words } => of_pod("refused", pod, Some(words)),
        })
    }
}

impl Outcome {
    pub(super) fn new(look: &Look) -> Self {
        Self {
            node: look.object.metadata.name.clone(),
            closest: look.figures.snapshot.closest(),
            watched_for: look.figures.watched_for,
            progress: Vec::new(),
            ending: Ending::NotShort,
            is_tainted: false,
            taint_expiry: None,
            has_controller: false,
            unreplaced: Vec::new(),
            evicted_meanwhile: Vec::new(),
            notes: look.figures.notes.clone(),
        }
    }

    /// The last one that was made.
    pub(super) fn plan(&self) -> Option<&ReliefPlan> {
        self.progress.iter().rev().find_map(|it| match it {
            Progress::Planned { plan, .. } => Some(&**plan),
            _ => None,
        })
    }

    pub fn gate(&self) -> Result<(), Failure> {
        match &self.ending {
            Ending::Failed(failure) => Err(failure.clone()),
            Ending::CannotRelieve
            | Ending::BoughtTime(_)
            | Ending::StillStopping(_)
            | Ending::StillShort(_) => Err(Failure::Check),
            _ => Ok(()),
        }
    }

    /// What follows the plan and the steps.
    pub fn closing_text(&self) -> String {
        let style = match self.ending {
            Ending::Recovered { .. } => GOOD,
            Ending::NotShort => BOLD,
            _ if self.gate().is_err() => BAD,
            _ => PLAIN,
        };
        let mut document = Document::default();
        document
            .section()
            .line(style, self.conclusion())
            .lines(CAUTION, self.remarks());
        document.text()
    }

    /// Whether there is a plan, which only `--yes` keeps from being carried out.
    pub fn is_only_planned(&self) -> bool {
        matches!(self.ending, Ending::OnlyPlanned)
    }

    pub fn json(&self) -> Value {
        json!({
            "node": self.node,
            "result": self.ending.name(),
            "conclusion": self.conclusion(),
            "plan": self.plan().map(relief::json::plan),
            "steps": self.progress.iter().filter_map(Progress::json).collect::<Value>(),
            "tainted": self.is_tainted,
            "unreplaced": self.unreplaced,
            "evicted_meanwhile": self.evicted_meanwhile,
            "notes": self.remarks(),
        })
    }

    fn conclusion(&self) -> String {
        let node = &self.node;
        let has_acted = self.progress.iter().any(|it| it.json().is_some());
        match &self.ending {
            Ending::NotShort => self.why_not_short(),
            Ending::OnlyPlanned => "Nothing was changed. Add --yes to do this.".to_owned(),
            Ending::NothingNeeded if has_acted => "No pod was moved.".to_owned(),
            Ending::NothingNeeded => "Nothing was changed.".to_owned(),
            Ending::CannotRelieve if has_acted => {
                format!("No pod was moved, so {node} is not relieved.")
            }
            Ending::CannotRelieve => format!("Nothing was changed, and {node} is not relieved."),
            Ending::NoLongerShort => format!("{node} is no longer short, so no pod was moved."),
            Ending::NotAwaited => format!("Whether {node} recovers was not checked."),
            Ending::Recovered {
                signal,
                headroom,
                may_go_on,
            } => {
                let spare = amount(signal.resource(), *headroom);
                let mut text =
                    format!("{node} has recovered. It has {spare} of {signal} to spare.");
                if *may_go_on {
                    text += " What made it short may still be on it.";
                }
                text
            }
            Ending::BoughtTime(left) => format!(
                "{node} has only gained time. If the growth goes on, it is short again in {}.",
                roughly(*left)
            ),
            Ending::StillStopping(pod) => {
                format!("{node} has not recovered yet, since {pod} is still stopping.")
            }
            Ending::StillShort(shortage) => {
                format!(
                    "{node} has not recovered. {}",
                    words::danger(node, shortage)
                )
            }
            Ending::Failed(_) => format!("The run failed, so {node} may not be relieved."),
        }
    }

    fn why_not_short(&self) -> String {
        let node = &self.node;
        let mut text = match self.watched_for {
            Some(Duration::ZERO) => format!(
                "{node} is not past any threshold. It was not watched, so whether it is heading \
                 for one is unknown."
            ),
            Some(watched) => format!(
                "In {} of watching, {node} showed no steady fall towards an eviction, so there is \
                 nothing to move.",
                span(watched)
            ),
            None => format!(
                "No eviction is forecast on {node} within {}, so there is nothing to move.",
                span(HORIZON)
            ),
        };
        if let Some(closest) = self.closest.filter(|closest| closest.is_low()) {
            let signal = closest.signal();
            let spare = amount(signal.resource(), closest.headroom());
            text += &format!(" It has only {spare} of {signal} to spare, though.");
            if self.watched_for.is_some() {
                text += " A longer --growth-window would show a slower fall.";
            }
        }
        text
    }

    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if !self.evicted_meanwhile.is_empty() {
            let pods = list(&self.evicted_meanwhile);
            remarks.push(format!("Meanwhile the kubelet evicted {pods}."));
        }
        for pod in &self.unreplaced {
            remarks.push(format!(
                "No replacement for {pod} is ready on another node yet."
            ));
        }
        if self.is_tainted {
            let node = &self.node;
            let undo = format!("`{} relieve {node} --undo`", program::name());
            remarks.push(match self.taint_expiry {
                Some(expiry) if self.has_controller => format!(
                    "The controller removes the taint at {} UTC. {undo} does so now.",
                    expiry.strftime("%R")
                ),
                _ if self.has_controller => {
                    format!("{node} has the taint {TAINT_KEY}. {undo} removes it.")
                }
                _ => format!(
                    "No controller was found that would remove the taint {TAINT_KEY}. It keeps \
                     new pods off {node} until you run {undo}."
                ),
            });
        }
        remarks.extend_from_slice(&self.notes);
        remarks
    }
}
