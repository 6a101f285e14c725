//! PodDisruptionBudgets. The Eviction API honours them, and the kubelet does not.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::json::SIZE_LIMIT;
use super::labels::Selector;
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
    items: Vec<Budget>,
}

#[derive(Deserialize)]
struct Budget {
    spec: BudgetSpec,
}

#[derive(Deserialize)]
struct BudgetSpec {
    /// In `policy/v1`, a budget with none selects no pod, and an empty one selects them all.
    selector: Option<Selector>,
}

impl BudgetList {
    pub fn read(body: impl Read) -> Result<Self, serde_json::Error> {
        serde_json::from_reader(body.take(SIZE_LIMIT.into()))
    }
    pub fn cover_of(&self, pod: &ListedPod) -> BudgetCover {
        let mut selectors = self.items.iter().flat_map(|budget| &budget.spec.selector);
        BudgetCover::known(selectors.any(|selector| selector.selects(&pod.labels)))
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
