//! The findings on a node, or on its settings alone.

use evictcast_signals::Sample;

use super::snapshot::unreadable;
use super::verdict::{Unchecked, Verdict};
use crate::discover::Node;
use crate::findings::{self, CheckResults, FindingId};

/// Why a rule is skipped when only the settings are judged.
pub const NO_HOST: &str = "it needs the node, and --no-host was given";

pub struct Diagnosis<'a> {
    pub node: &'a Node,
    /// `None` if no host was looked at.
    pub sample: Option<Sample>,
    pub checked: CheckResults,
}

impl<'a> Diagnosis<'a> {
    pub fn new(node: &'a Node, sample: Option<Sample>, silence: &[FindingId]) -> Self {
        let checked =
            findings::check(node, sample.as_ref().unwrap_or(&unreadable(NO_HOST)), None, silence);
        Self { node, sample, checked }
    }

    pub fn verdict(&self) -> Verdict {
        match self.node.policy().doubt() {
            _ if self.checked.has_warning() => Verdict::Misconfigured,
            Some(_) => Verdict::Unknown(Unchecked::AllThresholds),
            None => Verdict::Fine(None),
        }
    }
}
