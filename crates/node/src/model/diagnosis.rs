//! The findings on a node, or on its settings alone.

use evictcast_signals::Sample;

use super::verdict::Unchecked;
use super::verdict::Verdict;
use crate::discover::Node;
use crate::findings::CheckResults;
use crate::findings::FindingId;
use crate::findings::fix::Fix;
use crate::findings::merged::merged_fix;
use crate::findings::{self};

/// Why a rule is skipped when only the settings are judged.
pub const NO_HOST: &str = "it needs the node, and --no-host was given";

pub struct Diagnosis<'a> {
    pub node: &'a Node,
    /// `None` if no host was looked at.
    pub sample: Option<Sample>,
    pub checked: CheckResults,
    /// The changes of settings that end all the findings at once.
    pub merged_fix: Option<Fix>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(node: &'a Node, sample: Option<Sample>, silence: &[FindingId]) -> Self {
        let figures = sample.clone().unwrap_or_else(|| Sample::unreadable(NO_HOST));
        let checked = findings::check(node, &figures, None, silence);
        Self { node, sample, checked, merged_fix: merged_fix(node, &figures, silence) }
    }

    pub fn verdict(&self) -> Verdict {
        match self.node.policy().doubt() {
            _ if self.sample.is_some() && self.node.is_no_host() => {
                Verdict::Unknown(Unchecked::Host)
            }
            _ if self.checked.has_warning() => Verdict::Misconfigured,
            Some(_) => Verdict::Unknown(Unchecked::AllThresholds),
            None if !self.checked.skipped.is_empty() => Verdict::PartlyChecked,
            None => Verdict::Fine(None),
        }
    }
}
