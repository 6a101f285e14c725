//! Pure rules over what was discovered and read.

mod deletion;
mod disks;
mod facts;
pub mod fix;
pub mod history;
mod memory;
pub mod merged;
mod place;
mod pressure;
mod restart;
mod slips;
mod soft;
mod thresholds;

use std::cmp::Reverse;
use std::fmt::Display;

use evictcast_formats::base::text::clean;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::platform::Platform;
use evictcast_signals::Sample;
use facts::Facts;
use fix::Fix;
use history::History;

use crate::model::node::Node;

/// A finding, none, or why the rule could not be checked.
type RuleResult = Result<Option<Finding<()>>, Unknown>;

macro_rules! rules {
    ($($id:ident $name:literal $rule:path,)+) => {
        /// Names a rule. Users silence and alert on its text form, so that never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum FindingId { $($id,)+ }

        const RULES: &[(FindingId, &str, fn(&Facts) -> RuleResult)] =
            &[$((FindingId::$id, $name, $rule),)+];
    };
}

// Those whose faults cost the most come first.
rules! {
    ImagefsUnwatched "imagefs-unwatched" disks::imagefs_unwatched,
    DefaultsDropped "defaults-dropped" thresholds::defaults_dropped,
    LogsUnwatched "logs-unwatched" disks::logs_unwatched,
    MemoryUnreserved "memory-unreserved" memory::unreserved,
    EvictionDisabled "eviction-disabled" thresholds::eviction_disabled,
    ImagefsMissing "imagefs-missing" disks::imagefs_missing,
    ThresholdImplausible "threshold-implausible" slips::threshold_implausible,
    ReservationImplausible "reservation-implausible" slips::reservation_implausible,
    InodesUnwatched "inodes-unwatched" disks::inodes_unwatched,
    DockerLogsUnrotated "docker-logs-unrotated" disks::docker_logs_unrotated,
    ImageStoreElsewhere "image-store-elsewhere" disks::image_store_elsewhere,
    MemoryOverstated "memory-overstated" memory::overstated,
    PidsUnprotected "pids-unprotected" thresholds::pids_unprotected,
    ImageGcAfterEviction "image-gc-after-eviction" thresholds::image_gc_after_eviction,
    NodefsOnSmallDisk "nodefs-on-small-disk" disks::nodefs_on_small_disk,
    SettingIgnored "setting-ignored" restart::setting_ignored,
    PageCachePressure "page-cache-pressure" memory::page_cache_pressure,
    ThresholdOversized "threshold-oversized" thresholds::oversized,
    PressureFlapping "pressure-flapping" pressure::pressure_flapping,
    ReclaimHoldsPressure "reclaim-holds-pressure" pressure::reclaim_holds_pressure,
    SoftEvictionIneffective "soft-eviction-ineffective" soft::soft_eviction_ineffective,
    ContainerTtlBlocksDeletion "container-ttl-blocks-deletion"
        deletion::container_ttl_blocks_deletion,
    EvictedPodsPiling "evicted-pods-piling" deletion::evicted_pods_piling,
    RootDirSymlink "root-dir-symlink" deletion::root_dir_symlink,
    ConfigInvalid "config-invalid" restart::config_invalid,
    RestartPending "restart-pending" restart::restart_pending,
    PooledFilesystem "pooled-filesystem" disks::pooled_filesystem,
    SwapEnabled "swap-enabled" memory::swap_enabled,
}

impl FindingId {
    pub fn all() -> impl Iterator<Item = Self> {
        RULES.iter().map(|(id, ..)| *id)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|id| id.name() == name)
    }

    pub fn name(self) -> &'static str {
        RULES[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    fn finding(self, message: impl Into<String>) -> Finding<()> {
        Finding {
            id: (),
            severity: self,
            message: message.into(),
            evidence: Vec::new(),
            consequence: String::new(),
            fix: Fix::default(),
        }
    }
}

/// A rule gives one with no id, and [`check`] adds the rule's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding<Id = FindingId> {
    pub id: Id,
    pub severity: Severity,
    pub message: String,
    pub evidence: Vec<String>,
    pub consequence: String,
    pub fix: Fix,
}

impl Finding<()> {
    fn evidence(mut self, facts: impl IntoIterator<Item = impl Display>) -> Self {
        self.evidence.extend(facts.into_iter().map(clean));
        self
    }

    fn consequence(self, consequence: impl Into<String>) -> Self {
        Self {
            consequence: consequence.into(),
            ..self
        }
    }

    fn fix(self, fix: impl Into<Fix>) -> RuleResult {
        Ok(Some(Self {
            fix: fix.into(),
            ..self
        }))
    }
}

impl FindingId {
    /// Whether its evidence names a workload.
    pub fn tells_of_pods(self) -> bool {
        self == Self::EvictedPodsPiling
    }

    fn is_about_a_missing_threshold(self) -> bool {
        matches!(
            self,
            Self::DefaultsDropped
                | Self::EvictionDisabled
                | Self::ImagefsUnwatched
                | Self::InodesUnwatched
                | Self::PidsUnprotected
        )
    }

    pub fn can_be_critical(self) -> bool {
        matches!(
            self,
            Self::ImagefsUnwatched
                | Self::DefaultsDropped
                | Self::EvictionDisabled
                | Self::ImagefsMissing
                | Self::ImageStoreElsewhere
                | Self::ConfigInvalid
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub id: FindingId,
    pub reason: Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckResults {
    /// The most severe first.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    /// The rules that fired and were silenced.
    pub silenced: Vec<FindingId>,
}

impl CheckResults {
    pub fn has(&self, id: FindingId) -> bool {
        self.findings.iter().any(|finding| finding.id == id)
    }

    pub fn has_warning(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.severity >= Severity::Warning)
    }
}

/// Only a running agent has a `history`.
pub fn check(
    node: &Node,
    sample: &Sample,
    history: Option<&History>,
    silence: &[FindingId],
) -> CheckResults {
    let facts = Facts::new(node, sample, history);
    let mut checked = CheckResults::default();
    for &(id, _, rule) in RULES {
        let is_silenced = silence.contains(&id);
        match rule(&facts) {
            Ok(Some(_)) if is_silenced => checked.silenced.push(id),
            Ok(Some(Finding {
                severity,
                message,
                evidence,
                consequence,
                fix,
                ..
            })) => {
                debug_assert!(severity != Severity::Critical || id.can_be_critical());

                let is_meant = id.is_about_a_missing_threshold()
                    && facts.platform().is_some_and(Platform::is_sandbox);
                checked.findings.push(Finding {
                    id,
                    severity: if is_meant { Severity::Info } else { severity },
                    message,
                    evidence,
                    consequence,
                    fix,
                });
            }
            Err(reason) if !is_silenced => checked.skipped.push(Skipped { id, reason }),
            _ => {}
        }
    }
    checked
        .findings
        .sort_by_key(|finding| Reverse(finding.severity));
    checked
}
