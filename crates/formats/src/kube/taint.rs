//! A Node's taints, and the tolerations that let a pod past them.

use serde::{Deserialize, Serialize};

use crate::base::yaml::or_default;

pub const NO_SCHEDULE: &str = "NoSchedule";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
    /// A patch replaces the whole list, so this is kept to be written back.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_added: Option<String>,
}

impl Taint {
    pub fn no_schedule(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
            effect: NO_SCHEDULE.to_owned(),
            time_added: None,
        }
    }

    pub fn keeps_pods_off(&self) -> bool {
        self.effect == NO_SCHEDULE || self.effect == "NoExecute"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "or_default")]
    key: String,
    #[serde(deserialize_with = "or_default")]
    operator: String,
    #[serde(deserialize_with = "or_default")]
    value: String,
    #[serde(deserialize_with = "or_default")]
    effect: String,
}

impl Toleration {
    /// After `ToleratesTaint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let takes_any_value = self.operator == "Exists";
        let is_equal = matches!(self.operator.as_str(), "" | "Equal") && self.value == taint.value;
        (self.key == taint.key || (self.key.is_empty() && takes_any_value))
            && (self.effect.is_empty() || self.effect == taint.effect)
            && (takes_any_value || is_equal)
    }
}
