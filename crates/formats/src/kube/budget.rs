//! PodDisruptionBudgets. The Eviction API honours them, and the kubelet does not.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::json::SIZE_LIMIT;
use super::labels::{Labels, Selector};
use super::pod_list::ListedPod;
use crate::base::yaml::or_default;

/// Whether a budget selects a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetCover {
    Covered,
    None,
    /// The budgets of its namespace could not be read.
    #[default]
    #[serde(other)]
    Unknown,
}

impl BudgetCover {
    pub fn known(is_covered: bool) -> Self {
        if is_covered {
            Self::Covered
        } else {
            Self::None
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Covered => "covered",
            Self::None => "none",
            Self::Unknown => "unknown",
        }
    }
}

/// The budgets of one namespace.
#[derive(Deserialize)]
pub struct BudgetList {
    #[serde(deserialize_with = "or_default")]
    pub items: Vec<Budget>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    metadata: BudgetMetadata,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BudgetMetadata {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    /// In `policy/v1`, a budget with none selects no pod, and an empty one selects them all.
    selector: Option<Selector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
    expected_pods: i64,
}

impl Budget {
    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.spec.selector.iter().any(|it| it.selects(labels))
    }

    /// How many pods may be down at once. `None` until its controller has counted them.
    pub fn most_down(&self) -> Option<i64> {
        let status = &self.status;
        (status.expected_pods > 0).then(|| (status.expected_pods - status.desired_healthy).max(0))
    }
}

/// What the Eviction API would make of a pod's budgets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Allowance {
    NoBudget,
    /// Its eviction takes one of the disruptions that the budget has left.
    Counted {
        budget: String,
        left: i64,
    },
    /// It is not ready, and its budget lets such a pod go.
    Uncounted,
    /// The API server refuses every eviction of such a pod.
    SeveralBudgets,
    #[default]
    Unknown,
}

impl Allowance {
    pub fn cover(&self) -> BudgetCover {
        match self {
            Self::NoBudget => BudgetCover::None,
            Self::Unknown => BudgetCover::Unknown,
            _ => BudgetCover::Covered,
        }
    }
}

impl BudgetList {
    pub fn read(body: impl Read) -> Result<Self, serde_json::Error> {
        serde_json::from_reader(body.take(SIZE_LIMIT.into()))
    }

    pub fn cover_of(&self, pod: &ListedPod) -> BudgetCover {
        self.allowance(&pod.labels, true).cover()
    }

    /// After `EvictionREST.Create`.
    pub fn allowance(&self, labels: &Labels, is_ready: bool) -> Allowance {
        let selects = |budget: &&Budget| budget.selects(labels);
        let covering: Vec<_> = self.items.iter().filter(selects).collect();
        let budget = match covering[..] {
            [] => return Allowance::NoBudget,
            [only] => only,
            _ => return Allowance::SeveralBudgets,
        };
        let status = &budget.status;
        let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
        if !is_ready && (is_met || budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow") {
            return Allowance::Uncounted;
        }
        Allowance::Counted {
            budget: budget.metadata.name.clone(),
            left: status.disruptions_allowed,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_budget_covers_the_pods_that_its_selector_chooses() {
        let labels = [
            ("app", "cart"),
            ("app.kubernetes.io/name", "shop"),
            ("canary", ""),
        ];
        let labels = BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let pod = ListedPod {
            labels: (&labels).into(),
            ..ListedPod::default()
        };
        let covers = |selector: Value| {
            let list = json!({"items": [{"spec": {"selector": selector}}]});
            BudgetList::deserialize(list).unwrap().cover_of(&pod) == BudgetCover::Covered
        };
        let requires = |key, operator| {
            let requirement = json!({"key": key, "operator": operator, "values": ["cart"]});
            json!({"matchExpressions": [requirement]})
        };
        assert!(covers(json!({})));
        assert!(covers(
            json!({"matchLabels": {"app": "cart", "canary": ""}})
        ));
        assert!(covers(requires("app", "In")));
        assert!(covers(requires("tier", "NotIn")));
        assert!(!covers(Value::Null));
        assert!(!covers(json!({"matchLabels": {"app": "shop"}})));
        assert!(!covers(requires("canary", "DoesNotExist")));
    }
}
