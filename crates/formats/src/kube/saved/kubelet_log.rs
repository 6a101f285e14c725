//! The eviction manager's lines in a kubelet's log: structured since 1.21, plain before, or JSON.

use std::collections::BTreeMap;

use evictcast_signals::Resource;
use jiff::Timestamp;
use jiff::civil::DateTime;
use serde_json::Value;

use crate::kube::cause::{DeathCause, Ending};
use crate::kube::error::ObjectError;
use crate::kube::identity::PodId;
use crate::kube::json::MAX_EVENTS;
use crate::kube::pod::is_name;
use crate::kube::shortage::Shortage;

/// The kubelet's lines have no year, so they are all put in this one. It has a 29 February.
const SOME_YEAR: i16 = 2000;

/// No node runs more pods than this, so no line names more.
const MOST_PODS_IN_LINE: usize = 1000;

/// A pod that the log shows to have been evicted or turned away.
pub struct LoggedEnding {
    pub pod: PodId,
    pub node: Option<String>,
    /// It has a time only if the line has a year and a zone.
    pub ending: Ending,
    /// The time on the node's own clock, in [`SOME_YEAR`].
    pub clock: Option<DateTime>,
    pub place: Option<PlaceInLine>,
    /// The kubelet's words.
    pub words: String,
}

pub struct PlaceInLine {
    /// From 1. The kubelet ranks critical pods too, and then passes over them.
    pub place: usize,
    pub pods: usize,
    pub next: Option<PodId>,
}

/// One line, without its prefixes.
struct Line {
    host: Option<String>,
    time: Option<Timestamp>,
    clock: Option<DateTime>,
    words: String,
}

/// What one kubelet has said in its present pass.
#[derive(Default)]
struct Pass {
    /// The line that announced an eviction, and the resource that it named.
    start: Option<Line>,
    resource: Option<Resource>,
    ranking: Vec<PodId>,
    /// The pods that were last said to be evicted. A later line names them again.
    evicted: Vec<PodId>,
}

pub(super) fn is_json_log(text: &str) -> bool {
    text.trim_start().starts_with("{\"ts\":")
}

/// `None` if no line is the eviction manager's or the kubelet's.
pub(super) fn read(text: &str) -> Result<Option<Vec<LoggedEnding>>, ObjectError> {
    let mut endings = Vec::new();
    let mut is_log = false;
    let mut passes: BTreeMap<Option<String>, Pass> = BTreeMap::new();
    for written in text.lines() {
        is_log |= [" kubelet[", "kubelet.go:", "eviction_manager.go:"]
            .iter()
            .any(|mark| written.contains(mark));
        if let Some(line) = Line::parse(written) {
            is_log = true;
            let pass = passes.entry(line.host.clone()).or_default();
            pass.read(line, &mut endings);
        }
        if endings.len() > MAX_EVENTS || passes.len() > MAX_EVENTS {
            return Err(ObjectError::TooManyEvents(MAX_EVENTS));
        }
    }
    Ok(is_log.then_some(endings))
}

impl Line {
    fn parse(written: &str) -> Option<Self> {
        let start = [
            "Eviction manager: ",
            "eviction manager: ",
            "Failed to admit pod ",
        ]
        .iter()
        .find_map(|mark| written.find(mark))?;
        let (prefix, words) = written.split_at(start);
        if let Some(json) = prefix.find("{\"ts\":") {
            return Self::of_json(&written[..json], &written[json..]);
        }
        Some(Self {
            words: words.replace(['"', '\\'], ""),
            ..Self::of_prefix(prefix)
        })
    }

    /// From what journald, syslog and klog put before the words.
    fn of_prefix(prefix: &str) -> Self {
        let words: Vec<&str> = prefix.split_whitespace().take(16).collect();
        let is_program =
            |word: &&str| word.ends_with("]:") || matches!(*word, "kubelet:" | "k3s:" | "rke2:");
        let program = words.iter().position(is_program);
        let host = program.and_then(|index| words.get(index.checked_sub(1)?));
        let klog_time = |pair: &[&str]| {
            let day = pair[0].strip_prefix(['I', 'W', 'E'])?;
            let text = format!("{SOME_YEAR}{day} {}", pair[1].get(..8)?);
            DateTime::strptime("%Y%m%d %H:%M:%S", text).ok()
        };
        Self {
            host: host
                .map(|host| host.to_lowercase())
                .filter(|host| is_name(host) && host != "localhost"),
            time: words.first().and_then(|word| word.parse().ok()),
            clock: words.windows(2).find_map(klog_time),
            words: String::new(),
        }
    }

    /// Gives a line of `--logging-format=json` the words that it would have had as text.
    fn of_json(prefix: &str, json: &str) -> Option<Self> {
        let entry: Value = serde_json::from_str(json).ok()?;
        let mut words = entry["msg"].as_str()?.to_owned();
        let as_text = |value: &Value| match (value["namespace"].as_str(), value["name"].as_str()) {
            (Some(namespace), Some(name)) => format!("{namespace}/{name}"),
            _ => value.as_str().unwrap_or_default().to_owned(),
        };
        for key in ["resourceName", "pod", "pods", "nodeCondition"] {
            if let Some(items) = entry[key].as_array() {
                let items: Vec<String> = items.iter().map(as_text).collect();
                words += &format!(" {key}=[{}]", items.join(" "));
            } else if !entry[key].is_null() {
                words += &format!(" {key}={}", as_text(&entry[key]));
            }
        }
        // The time is in milliseconds, with a fraction.
        let milliseconds = entry["ts"].to_string().split('.').next()?.parse().ok()?;
        Some(Self {
            time: Timestamp::from_millisecond(milliseconds).ok(),
            words,
            ..Self::of_prefix(prefix)
        })
    }

    /// The pods that it names, as `namespace/name` or as `name_namespace(uid)`.
    fn pods(&self) -> Vec<PodId> {
        // The words of an error may hold paths.
        let words = match self.words.rfind(" pod=") {
            Some(start) => self.words[start..].split_whitespace().next().unwrap_or(""),
            None => &self.words,
        };
        let mut pods = Vec::new();
        for word in words.split([' ', ',', '[', ']', '=']) {
            let old_form = || {
                let (name, namespace) = word.split_once('(')?.0.split_once('_')?;
                Some(PodId::new(namespace, name))
            };
            if let Some(pod) = PodId::parse(word).or_else(old_form)
                && is_name(&pod.namespace)
                && is_name(&pod.name)
                && pods.len() < MOST_PODS_IN_LINE
            {
                pods.push(pod);
            }
        }
        pods
    }

    fn ending(&self, pod: PodId, cause: DeathCause, resource: Option<Shortage>) -> LoggedEnding {
        LoggedEnding {
            pod,
            node: self.host.clone(),
            ending: Ending {
                cause,
                resource,
                ..Ending::from_words("Evicted", "", self.time)
            },
            clock: self.clock,
            place: None,
            words: format!("{:.300}", self.words.trim()),
        }
    }
}

impl Pass {
    fn read(&mut self, line: Line, endings: &mut Vec<LoggedEnding>) {
        let has = |phrase: &str| line.words.contains(phrase);
        if has("must evict pod(s) to reclaim") {
            let name = line.words.trim_end().rsplit([' ', '=']).next();
            *self = Self {
                resource: name.and_then(|name| Shortage::named(name).resource()),
                start: Some(line),
                ..Self::default()
            };
        } else if has("pods ranked for eviction") {
            self.ranking = line.pods();
            self.evicted.clear();
            self.start.get_or_insert(line);
        } else if has("unable to evict any pods") || has("attempting to reclaim") {
            *self = Self::default();
        } else if has("is evicted successfully") || has("failed to evict") {
            // A pod that is slow to stop is said to have failed, and is killed all the same.
            self.evicted = line.pods();
            self.evicted.truncate(1);
            self.add_evictions(&line, endings);
        } else if has("evicted, waiting for pod to be cleaned up") {
            if self.evicted.is_empty() {
                self.evicted = line.pods();
                self.add_evictions(&line, endings);
            }
            self.evicted.clear();
        } else if line.words.starts_with("Failed to admit pod") {
            let conditions = line.words.rsplit_once('[').map(|(_, conditions)| {
                Shortage::named(
                    &conditions
                        .trim_end()
                        .trim_end_matches(']')
                        .replace(',', " "),
                )
            });
            let conditions = conditions.filter(|it| matches!(it, Shortage::Conditions(_)));
            if let Some(pod) = line.pods().into_iter().next() {
                endings.push(line.ending(pod, DeathCause::Rejected, conditions));
            }
        }
    }

    fn add_evictions(&mut self, line: &Line, endings: &mut Vec<LoggedEnding>) {
        // The kubelet evicts one pod in a pass.
        let mut start = self.start.take();
        let ranking = std::mem::take(&mut self.ranking);
        let resource = self.resource.take().map(Shortage::Resource);
        for pod in &self.evicted {
            let index = ranking.iter().position(|ranked| ranked == pod);
            let is_of_pass = index.is_some() || ranking.is_empty();
            // An eviction for a pod's own storage limit has only this last line, and so has an
            // excerpt.
            let Some(start) = start.take().filter(|_| is_of_pass) else {
                endings.push(line.ending(pod.clone(), DeathCause::Other, None));
                continue;
            };
            let mut logged = start.ending(pod.clone(), DeathCause::NodePressure, resource.clone());
            logged.place = index.map(|index| PlaceInLine {
                place: index + 1,
                pods: ranking.len(),
                next: ranking.get(index + 1).cloned(),
            });
            endings.push(logged);
        }
    }
}
