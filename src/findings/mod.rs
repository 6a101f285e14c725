//! Pure rules over what was discovered and read.

mod fix;
mod imagefs_unwatched;

use serde::Serialize;

use crate::discover::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Critical => "critical",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub message: String,
    pub consequence: String,
    pub fix: String,
}

pub fn check(node: &Node) -> Vec<Finding> {
    imagefs_unwatched::check(node).into_iter().collect()
}
