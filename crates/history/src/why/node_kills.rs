//! The `SystemOOM` Events of nodes: the kills that they explain, and those of no known pod.

use std::collections::BTreeMap;
use std::fmt;

use evictcast_formats::base::text::{count, non_empty, some_of, span_of};
use evictcast_formats::kube::cause::OomScope;
use evictcast_formats::kube::event::EventObject;
use evictcast_node::deaths::oom::is_system_oom;
use jiff::Timestamp;
use serde::Serialize;

use super::case::Case;
use super::cases::Cases;
use super::evidence::{EvidenceSource, Statement};

/// So many of the processes that were killed are named.
const PROCESSES_NAMED: usize = 3;

struct SystemOom {
    /// The first time and the last.
    times: Vec<Timestamp>,
    age: Option<i64>,
    count: u32,
    message: String,
}

/// By node.
#[derive(Default)]
pub(super) struct NodeKills(BTreeMap<String, Vec<SystemOom>>);

/// The times that a node ran out of memory, and no source shows a pod to have died of it.
#[derive(Default, Serialize)]
pub(super) struct NodeOutOfMemory {
    node: Option<String>,
    times: usize,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
    #[serde(skip)]
    age: Option<i64>,
    processes: Vec<String>,
}

impl NodeKills {
    pub(super) fn add(&mut self, event: &EventObject) {
        let about = &event.involved_object;
        if about.kind == "Node" && event.reason == "SystemOOM" {
            let kills = self.0.entry(about.name.clone()).or_default();
            kills.push(SystemOom {
                times: event.time().into_iter().chain(event.last_time()).collect(),
                age: event.age.map(|age| age.last),
                count: event.occurrences(),
                message: format!("{:.300}", event.message),
            });
        }
    }

    pub(super) fn explain(&self, case: &mut Case) {
        let kills = case.death.node.as_ref().and_then(|node| self.0.get(node));
        let kill = kills.into_iter().flatten().find(|kill| kill.explains(case));
        if let Some(kill) = kill {
            case.death.set_oom_scope(OomScope::Node);
            let statement = Statement::SystemOom(kill.message.clone());
            case.note(EvidenceSource::Event, statement);
        }
    }

    pub(super) fn unexplained(&self, cases: &Cases) -> Vec<NodeOutOfMemory> {
        let mut by_node: BTreeMap<&str, Vec<&Case>> = BTreeMap::new();
        for case in cases.iter() {
            if let Some(node) = &case.death.node {
                by_node.entry(node).or_default().push(case);
            }
        }

        let mut all = Vec::new();
        for (node, kills) in &self.0 {
            let deaths = by_node.get(node.as_str()).map_or(&[][..], Vec::as_slice);
            let mut found = NodeOutOfMemory {
                node: non_empty(node),
                ..NodeOutOfMemory::default()
            };
            for kill in kills {
                let is_in_time = kill.times.is_empty()
                    || kill.times.iter().any(|time| cases.window.holds(*time));
                if is_in_time && !deaths.iter().any(|case| kill.explains(case)) {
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

impl SystemOom {
    fn explains(&self, case: &Case) -> bool {
        let is_it = |time: &Timestamp| is_system_oom(&case.death, case.exit_code, *time);
        case.probe_kill.is_none() && self.times.iter().any(is_it)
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
            && !self.processes.contains(&process)
        {
            self.processes.push(process);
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
                write!(out, ", last {} before its Events were listed", span_of(age))?
            }
            (None, None) => {}
        }
        if !self.processes.is_empty() {
            let processes = some_of(&self.processes, PROCESSES_NAMED);
            write!(out, ", and the kernel killed {processes}")?;
        }
        out.write_str(". No source shows which pod that was in, if any.")
    }
}
