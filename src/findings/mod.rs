//! Pure rules over what was discovered and read.

mod deletion;
mod disks;
mod facts;
mod fix;
pub mod history;
mod memory;
mod restart;
#[cfg(test)]
mod tests;
mod thresholds;

use std::cmp::Reverse;
use std::fmt::Display;

use evictcast_signals::Sample;
use serde::Serialize;

use crate::discover::Node;
use crate::text::clean;
use facts::Facts;
use history::History;

/// A finding, none, or why the rule could not be checked.
type Outcome = Result<Option<Finding>, String>;
type Rule = fn(&Facts) -> Outcome;

/// Every rule under its stable id, most costly first.
const RULES: [(&str, Rule); 25] = [
    ("imagefs-unwatched", disks::imagefs_unwatched),
    ("defaults-dropped", thresholds::defaults_dropped),
    ("logs-unwatched", disks::logs_unwatched),
    ("memory-unreserved", memory::unreserved),
    ("eviction-disabled", thresholds::eviction_disabled),
    ("inodes-unwatched", disks::inodes_unwatched),
    ("docker-logs-unrotated", disks::docker_logs_unrotated),
    ("image-store-elsewhere", disks::image_store_elsewhere),
    ("memory-overstated", memory::overstated),
    ("pids-unprotected", thresholds::pids_unprotected),
    ("image-gc-after-eviction", thresholds::image_gc_after_eviction),
    ("nodefs-on-small-disk", disks::nodefs_on_small_disk),
    ("setting-ignored", restart::setting_ignored),
    ("page-cache-pressure", memory::page_cache_pressure),
    ("threshold-oversized", thresholds::oversized),
    ("pressure-flapping", history::pressure_flapping),
    ("reclaim-holds-pressure", history::reclaim_holds_pressure),
    ("soft-eviction-ineffective", thresholds::soft_eviction_ineffective),
    ("container-ttl-blocks-deletion", deletion::container_ttl_blocks_deletion),
    ("evicted-pods-piling", deletion::evicted_pods_piling),
    ("root-dir-symlink", deletion::root_dir_symlink),
    ("config-invalid", restart::config_invalid),
    ("restart-pending", restart::restart_pending),
    ("pooled-filesystem", disks::pooled_filesystem),
    ("swap-enabled", memory::swap_enabled),
];

pub fn ids() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|(id, _)| *id)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }

    fn finding(self, message: impl Into<String>) -> Finding {
        Finding {
            id: "",
            severity: self,
            message: message.into(),
            evidence: Vec::new(),
            consequence: String::new(),
            fix: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub message: String,
    pub evidence: Vec<String>,
    pub consequence: String,
    /// Lines that are indented are to be pasted.
    pub fix: String,
}

impl Finding {
    fn evidence(mut self, facts: impl IntoIterator<Item = impl Display>) -> Self {
        self.evidence.extend(facts.into_iter().map(clean));
        self
    }

    fn consequence(self, consequence: impl Into<String>) -> Self {
        Self { consequence: consequence.into(), ..self }
    }

    fn fix(self, fix: impl Into<String>) -> Outcome {
        Ok(Some(Self { fix: fix.into(), ..self }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub id: &'static str,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checked {
    /// The most severe first.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// The rules that fired and were silenced.
    pub silenced: Vec<&'static str>,
}

impl Checked {
    pub fn has_warning(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity >= Severity::Warning)
    }
}

/// Only a running agent has a `history`.
pub fn check(
    node: &Node,
    sample: &Sample,
    history: Option<&History>,
    silence: &[String],
) -> Checked {
    let (facts, mut checked) = (Facts::new(node, sample, history), Checked::default());
    for (id, rule) in RULES {
        let is_silenced = silence.iter().any(|own| own == id);
        match rule(&facts) {
            Ok(Some(_)) if is_silenced => checked.silenced.push(id),
            Ok(Some(finding)) => checked.findings.push(Finding { id, ..finding }),
            Err(reason) if !is_silenced => checked.skipped.push(Skipped { id, reason }),
            _ => {}
        }
    }
    checked.findings.sort_by_key(|finding| Reverse(finding.severity));
    checked
}
