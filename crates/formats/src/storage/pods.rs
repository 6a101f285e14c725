//! What a recording keeps of each round of pods: who ranked first, who grew and who died.
//!
//! These types are part of the recording format.

use evictcast_signals::Signal;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::kube::cause::{DeathCause, Ending};
use crate::kube::identity::{self, PodId};
use crate::storage::death::{Death, UnnamedDeaths};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPods")]
pub struct RecordedPods {
    /// How many pods could be evicted.
    pub candidates: usize,
    pub rankings: Vec<RecordedRanking>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deaths: Vec<Death>,
    /// Pods that were near the head of a line, and left the list with no sign of why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vanished: Vec<PodId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unnamed: Vec<UnnamedDeaths>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedRanking {
    /// The signals that rank alike, such as nodefs and imagefs on one disk.
    pub signals: Vec<Signal>,
    pub first: Vec<RankedPod>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub growing: Option<PodGrowth>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RankedPod {
    #[serde(with = "identity::as_text")]
    pub pod: PodId,
    pub usage: Option<i64>,
    pub request: i64,
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodGrowth {
    #[serde(with = "identity::as_text")]
    pub pod: PodId,
    pub amount: i64,
    pub seconds: f64,
}

impl RecordedPods {
    pub fn of(&self, signal: Signal) -> Option<&RecordedRanking> {
        self.rankings
            .iter()
            .find(|ranking| ranking.signals.contains(&signal))
    }

    /// Gives the round's own time to the deaths that have none.
    pub(crate) fn dated(mut self, time: Timestamp) -> Self {
        for death in &mut self.deaths {
            death.time.get_or_insert(time);
        }
        self
    }
}

/// A round as any release has written it.
#[derive(Deserialize)]
struct StoredPods {
    candidates: usize,
    rankings: Vec<RecordedRanking>,
    #[serde(default)]
    deaths: Vec<Death>,
    #[serde(default)]
    vanished: Vec<PodId>,
    #[serde(default)]
    unnamed: Vec<UnnamedDeaths>,
    #[serde(default)]
    fates: Vec<Fate>,
}

/// The short form of a death that older recordings have, in place of `deaths` or beside them.
#[derive(Deserialize)]
struct Fate {
    #[serde(with = "identity::as_text")]
    pod: PodId,
    #[serde(flatten)]
    kind: FateKind,
}

#[derive(Deserialize)]
#[serde(tag = "fate", rename_all = "kebab-case")]
enum FateKind {
    /// Evicted, turned away, preempted or drained. Kubernetes' message tells which.
    Disrupted {
        message: String,
    },
    OomKilled {
        container: String,
    },
    Vanished,
}

impl From<StoredPods> for RecordedPods {
    fn from(stored: StoredPods) -> Self {
        let StoredPods {
            candidates,
            rankings,
            mut deaths,
            mut vanished,
            unnamed,
            fates,
        } = stored;
        let has_own_deaths = !deaths.is_empty();
        for Fate { pod, kind } in fates {
            match kind {
                // The kubelet's count may have shown that a pod which vanished was evicted.
                FateKind::Vanished
                    if deaths
                        .iter()
                        .any(|death| death.pod == pod && death.container.is_none()) => {}
                FateKind::Vanished => vanished.push(pod),
                FateKind::Disrupted { .. } | FateKind::OomKilled { .. } if has_own_deaths => {}
                FateKind::Disrupted { message } => {
                    let Ending {
                        cause,
                        resource,
                        message,
                        ..
                    } = Ending::from_words("", &message, None);
                    deaths.push(Death {
                        resource,
                        message,
                        ..Death::new(pod, cause, None)
                    });
                }
                FateKind::OomKilled { container } => {
                    deaths.push(Death {
                        container: Some(container),
                        ..Death::new(pod, DeathCause::Oom, None)
                    });
                }
            }
        }
        Self {
            candidates,
            rankings,
            deaths,
            vanished,
            unnamed,
        }
    }
}

#[cfg(test)]
mod tests {
    use evictcast_signals::Resource;
    use serde_json::{Value, json};

    use super::*;

    fn read(fates: &Value, deaths: &Value) -> RecordedPods {
        let round = json!({"candidates": 2, "rankings": [], "fates": fates, "deaths": deaths});
        serde_json::from_value(round).unwrap()
    }

    #[test]
    fn fates_alone_become_deaths() {
        let message = "The node was low on resource: memory. ";
        let fates = json!([
            {"fate": "disrupted", "pod": "shop/cart", "message": message},
            {"fate": "oom-killed", "pod": "shop/web", "container": "app"},
            {"fate": "vanished", "pod": "logs/shipper"},
        ]);
        let round = read(&fates, &json!([]));

        let [evicted, killed] = &round.deaths[..] else {
            panic!("{round:?}")
        };
        assert_eq!(evicted.pod, PodId::new("shop", "cart"));
        assert_eq!(evicted.cause, DeathCause::NodePressure);
        assert_eq!(evicted.short_resource(), Some(Resource::Memory));
        assert_eq!(killed.cause, DeathCause::Oom);
        assert_eq!(killed.container.as_deref(), Some("app"));
        assert_eq!(round.vanished, [PodId::new("logs", "shipper")]);
    }

    #[test]
    fn a_death_that_was_stored_twice_is_read_once_and_written_once() {
        let fates = json!([
            {"fate": "disrupted", "pod": "shop/cart", "message": ""},
            {"fate": "vanished", "pod": "logs/shipper"},
        ]);
        let deaths = json!([
            {"namespace": "shop", "name": "cart", "cause": "drained"},
            {"namespace": "logs", "name": "shipper", "cause": "node-pressure"},
        ]);
        let round = read(&fates, &deaths);

        assert_eq!(round.deaths.len(), 2);
        assert_eq!(round.vanished, []);
        let written = serde_json::to_value(&round).unwrap();
        assert_eq!(written.get("fates"), None);
        assert_eq!(
            serde_json::from_value::<RecordedPods>(written).unwrap(),
            round
        );
    }
}
