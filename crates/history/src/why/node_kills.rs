//! The `SystemOOM` Events of nodes: the kills that they explain, and those of no known pod.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use evictcast_formats::base::text::{count, non_empty, some_of, span_of};
use evictcast_formats::kube::cause::{DeathCause, OomScope};
use evictcast_formats::kube::event::EventObject;
use evictcast_node::deaths::oom::is_system_oom;
use jiff::Timestamp;
use serde::Serialize;

use super::case::{Case, CaseGap};
use super::cases::Cases;
use super::evidence::{EvidenceSource, Statement};

/// So many of the processes that were killed are named.
const PROCESSES_NAMED: usize = 3;
/// On a node that thrashes, our agent may tell of a kill this many seconds late.
const LONGEST_DELAY: i64 = 600;

struct SystemOom {
    /// The first time and the last.
    times: Vec<Timestamp>,
    age: Option<i64>,
    count: u32,
    message: String,
}

/// By node.
#[derive(Default)]
pub(super) struct NodeKills(BTreeMap<String, KillsOfNode>);

#[derive(Default)]
struct KillsOfNode {
    all: Vec<SystemOom>,
    /// The message of one kill for each Unix second that had some.
    by_second: BTreeMap<i64, String>,
}

impl KillsOfNode {
    /// The seconds of the kills that may have been this death.
    fn seconds_of(&self, case: &Case) -> Vec<i64> {
        let Some(died) = case.death.second().filter(|_| case.probe_kill.is_none()) else {
            return Vec::new();
        };
        let is_dated_late = case.death.cause == DeathCause::OomNode
            && case
                .gaps
                .iter()
                .any(|gap| matches!(gap, CaseGap::DatedByEvent));
        let mut seconds = Vec::new();
        for (second, _) in self
            .by_second
            .range(died - LONGEST_DELAY..died + LONGEST_DELAY)
        {
            let time = Timestamp::from_second(*second).unwrap_or_default();
            if is_system_oom(&case.death, case.exit_code, time)
                || (is_dated_late && *second <= died)
            {
                seconds.push(*second);
            }
        }
        seconds
    }
}

/// The times that a node ran out of memory, and no source shows a pod to have died of it.
#[derive(Default, Serialize)]
pub(super) struct NodeOutOfMemory {
    node: Option<String>,
    times: usize,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    #[serde(skip)]
    age: Option<i64>,
    processes: BTreeSet<String>,
}

impl NodeKills {
    pub(super) fn add(&mut self, event: &EventObject) {
        let about = &event.involved_object;
        if about.kind == "Node" && event.reason == "SystemOOM" {
            let kills = self.0.entry(about.name.clone()).or_default();
            let kill = SystemOom {
                times: event.time().into_iter().chain(event.last_time()).collect(),
                age: event.age.map(|age| age.last),
                count: event.occurrences(),
                message: format!("{:.300}", event.message),
            };
            for time in &kill.times {
                kills
                    .by_second
                    .insert(time.as_second(), kill.message.clone());
            }
            kills.all.push(kill);
        }
    }

    pub(super) fn explain(&self, case: &mut Case) {
        let kills = case.death.node.as_ref().and_then(|node| self.0.get(node));
        if let Some(kills) = kills
            && let Some(second) = kills.seconds_of(case).first()
        {
            case.death.set_oom_scope(OomScope::Node);
            let statement = Statement::SystemOom(kills.by_second[second].clone());
            case.note(EvidenceSource::Event, statement);
        }
    }

    pub(super) fn unexplained(&self, cases: &Cases) -> Vec<NodeOutOfMemory> {
        let mut explained: BTreeSet<(&String, i64)> = BTreeSet::new();
        for case in cases.iter() {
            if let Some(node) = &case.death.node
                && let Some(kills) = self.0.get(node)
            {
                explained.extend(
                    kills
                        .seconds_of(case)
                        .into_iter()
                        .map(|second| (node, second)),
                );
            }
        }

        let mut all = Vec::new();
        for (node, kills) in &self.0 {
            let is_explained = |time: &Timestamp| explained.contains(&(node, time.as_second()));
            let mut found = NodeOutOfMemory {
                node: non_empty(node),
                ..NodeOutOfMemory::default()
            };
            for kill in &kills.all {
                let is_in_time = kill.times.is_empty()
                    || kill.times.iter().any(|time| cases.window.holds(*time));
                if is_in_time && !kill.times.iter().any(is_explained) {
                    found.add(kill);
                }
            }
            if found.times > 0 && cases.subject.covers_node(node) {
                all.push(found);
            }
        }
        all
    }
}

impl NodeOutOfMemory {
    fn add(&mut self, kill: &SystemOom) {
        self.times += kill.count as usize;
        self.first = self.first.into_iter().chain(kill.times.clone()).min();
        self.last = self.last.into_iter().chain(kill.times.clone()).max();
        self.age = self.age.into_iter().chain(kill.age).min();
        if let Some((_, rest)) = kill.message.split_once("victim process: ")
            && let Some(process) = rest.split(", pid").next().map(str::to_owned)
        {
            self.processes.insert(process);
        }
    }
}

impl fmt::Display for NodeOutOfMemory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.node {
            Some(node) => write!(out, "Node {node} ran out of memory")?,
            None => out.write_str("The node ran out of memory")?,
        }
        if self.times > 1 {
            write!(out, " {}", count(self.times, "time"))?;
        }
        match (self.first.zip(self.last), self.age) {
            (Some((first, last)), _) if first < last => {
                let day = |time: Timestamp| time.strftime("%F").to_string();
                let start = if day(first) == day(last) {
                    "%R"
                } else {
                    "%R on %F"
                };
                let end = last.strftime("%R UTC on %F");
                write!(out, " from {} to {end}", first.strftime(start))?;
            }
            (Some((_, last)), _) => write!(out, " at {}", last.strftime("%R UTC on %F"))?,
            (None, Some(age)) => {
                write!(out, ", last {} before its Events were listed", span_of(age))?;
            }
            (None, None) => {}
        }
        if !self.processes.is_empty() {
            let processes: Vec<&String> = self.processes.iter().collect();
            let processes = some_of(&processes, PROCESSES_NAMED);
            write!(out, ", and the kernel killed {processes}")?;
        }
        out.write_str(". No source shows which pod that was in, if any.")
    }
}
