//! The little that is kept of each round of pods: who ranked first, who grew, and who was stopped.

use std::collections::BTreeMap;

use evictcast_signals::Signal;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Active;
use super::growth::Growth;
use super::list::Listed;
use super::order::Row;

const FIRST: usize = 3;
/// A storm can turn away hundreds of pods in one round.
const MAX_FATES: usize = 100;

/// These types are part of the recording format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Leaders {
    /// How many pods could be evicted.
    pub candidates: usize,
    pub rankings: Vec<Ranking>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fates: Vec<Fate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// The signals that rank alike, such as nodefs and imagefs on one disk.
    pub signals: Vec<String>,
    pub first: Vec<Leader>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growing: Option<Grower>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leader {
    pub pod: String,
    pub usage: Option<i64>,
    pub request: i64,
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grower {
    pub pod: String,
    pub amount: i64,
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "kebab-case")]
pub enum Fate {
    /// Evicted, turned away, preempted or drained. The message is Kubernetes's, and tells which.
    Disrupted {
        pod: String,
        message: String,
    },
    OomKilled {
        pod: String,
        container: String,
    },
    /// A leading pod left the list between two rounds, and no reason was seen.
    Vanished {
        pod: String,
    },
}

impl Leaders {
    pub fn add(&mut self, signal: Signal, pods: &[Active], rows: &[Row], fastest: Option<Growth>) {
        let rows: Vec<_> = rows.iter().filter(|row| row.place.is_some()).collect();
        self.candidates = rows.len();
        let first = rows.iter().take(FIRST).map(|row| {
            let listed = pods[row.ranked.index].listed;
            let (usage, request) = (row.ranked.usage, row.ranked.request);
            Leader { pod: listed.to_string(), usage, request, priority: listed.pod.priority }
        });
        let growing = fastest.map(|Growth { index, amount, seconds }| Grower {
            pod: pods[index].listed.to_string(),
            amount,
            seconds,
        });
        let first: Vec<_> = first.collect();
        match self.rankings.iter_mut().find(|own| (&own.first, &own.growing) == (&first, &growing))
        {
            Some(same) => same.signals.push(signal.to_string()),
            None => {
                self.rankings.push(Ranking { signals: vec![signal.to_string()], first, growing })
            }
        }
    }

    pub fn of(&self, signal: Signal) -> Option<&Ranking> {
        self.rankings.iter().find(|own| own.signals.iter().any(|name| name == signal.name()))
    }
}

/// What was last seen of each pod, by uid, so that each fate is told once.
#[derive(Default)]
pub struct Fates(Option<BTreeMap<String, Seen>>);

struct Seen {
    name: String,
    is_disrupted: bool,
    is_leaving: bool,
    oom_killed: Option<Timestamp>,
}

impl Fates {
    /// What has befallen pods since the last call. `leaders` are those of that time.
    pub fn since_last(&mut self, pods: &[Listed], leaders: &Leaders) -> Vec<Fate> {
        let last_kill = |pod: &Listed| {
            pod.containers.iter().filter_map(|own| Some((own.oom_killed?, own.name.clone()))).max()
        };
        let seen = |pod: &Listed| Seen {
            name: pod.to_string(),
            is_disrupted: pod.disruption.is_some(),
            is_leaving: pod.disruption.is_some() || pod.deadline.is_some() || pod.is_finished(),
            oom_killed: last_kill(pod).map(|(started, _)| started),
        };
        let now = pods.iter().map(|pod| (pod.uid.clone(), seen(pod))).collect();
        let Some(mut before) = self.0.replace(now) else { return Vec::new() };

        let mut fates = Vec::new();
        for pod in pods {
            let was = before.remove(&pod.uid);
            if let Some(message) = pod.disruption.clone()
                && !was.as_ref().is_some_and(|was| was.is_disrupted)
            {
                fates.push(Fate::Disrupted { pod: pod.to_string(), message });
            } else if let Some((started, container)) = last_kill(pod)
                && Some(started) > was.and_then(|was| was.oom_killed)
            {
                fates.push(Fate::OomKilled { pod: pod.to_string(), container });
            }
        }
        // A DaemonSet deletes its evicted pod within seconds, often before we have seen why.
        let leads = |name: &str| {
            leaders.rankings.iter().flat_map(|own| &own.first).any(|own| own.pod == name)
        };
        let vanished = before.into_values().filter(|was| !was.is_leaving && leads(&was.name));
        fates.extend(vanished.map(|was| Fate::Vanished { pod: was.name }));
        // Evictions come before rejections, so that those are what a storm loses.
        fates.sort_by_key(|fate| matches!(fate, Fate::Disrupted { message, .. } if !message.contains("low on resource")));
        fates.truncate(MAX_FATES);
        fates
    }
}
