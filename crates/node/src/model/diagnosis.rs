//! The findings on a node, or on its settings alone.

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Sample;

use super::verdict::{Unchecked, Verdict};
use crate::findings::fix::Fix;
use crate::findings::merged::merged_fix;
use crate::findings::{self, CheckResults, FindingId, Severity};
use crate::model::node::Node;

pub struct Diagnosis<'a> {
    pub node: &'a Node,
    /// `None` if no host was looked at.
    pub sample: Option<Sample>,
    pub checked: CheckResults,
    /// The changes of settings that end all the findings at once.
    pub merged_fix: Option<Fix>,
    /// The same for only the warnings and the critical findings.
    pub needed_fix: Option<Fix>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(node: &'a Node, sample: Option<Sample>, silence: &[FindingId]) -> Self {
        let figures = sample
            .clone()
            .unwrap_or_else(|| Sample::unreadable(Unknown::NeedsNode.to_string()));
        let checked = findings::check(node, &figures, None, silence);
        Self {
            node,
            sample,
            checked,
            merged_fix: merged_fix(node, &figures, silence, Severity::Info),
            needed_fix: merged_fix(node, &figures, silence, Severity::Warning),
        }
    }

    pub fn verdict(&self) -> Verdict {
        if self.node.is_no_host() {
            Verdict::Unknown(Unchecked::Host)
        } else if self.checked.has_warning() {
            Verdict::Misconfigured
        } else if self.node.policy().doubt().is_some() {
            Verdict::Unknown(Unchecked::AllThresholds)
        } else if !self.checked.skipped.is_empty() {
            Verdict::PartlyChecked
        } else {
            Verdict::Fine(None)
        }
    }
}
