//! An object's labels, and the selectors that choose by them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::base::yaml::or_default;

/// The agent keeps these for every pod, so they are one piece of text with a line for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut lines = self.0.lines();
        lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        let lines: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        Self(lines.join("\n").into())
    }
}

/// A template leaves a null where a label has no value, and Kubernetes takes that for an empty one.
pub(super) fn labels<'de, D: Deserializer<'de>>(
    field: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let labels: BTreeMap<String, Option<String>> = or_default(field)?;
    Ok(labels
        .into_iter()
        .map(|(key, value)| (key, value.unwrap_or_default()))
        .collect())
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(deserialize_with = "labels")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(super) struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, deserialize_with = "or_default")]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// These two are only for nodes.
    Gt,
    Lt,
}

impl Requirement {
    pub(super) fn one_of(key: &str, values: Vec<String>) -> Self {
        Self {
            key: key.to_owned(),
            operator: Operator::In,
            values,
        }
    }

    pub(super) fn holds_for(&self, labels: &Labels) -> bool {
        self.holds_for_value(labels.get(&self.key))
    }

    pub(super) fn holds_for_value(&self, found: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|value| found == Some(value));
        let order = || {
            let found: i64 = found?.parse().ok()?;
            Some(found.cmp(&self.values.first()?.parse().ok()?))
        };
        match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => found.is_some(),
            Operator::DoesNotExist => found.is_none(),
            Operator::Gt => order() == Some(Ordering::Greater),
            Operator::Lt => order() == Some(Ordering::Less),
        }
    }
}

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        let mut wanted = self.match_labels.iter();
        let mut requirements = self.match_expressions.iter();
        wanted.all(|(key, value)| labels.get(key) == Some(value))
            && requirements.all(|requirement| requirement.holds_for(labels))
    }

    /// An empty selector chooses everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }
}
