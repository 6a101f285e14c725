//! Works out the kubelet's signals from cAdvisor's and node_exporter's series, for a node with no
//! agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_net::prometheus::series::Series;
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_signals::{Fact, Filesystem, Signal, Version};

use super::columns::{NodeQueries, SampleColumn, combine, minus, or};
use super::figures::NodeSeries;
use super::targets::Exporter;

pub(super) const WORKING_SET: &str = "container_memory_working_set_bytes";
pub(super) const ANONYMOUS: &str = "container_memory_rss";
pub(crate) const MEMORY_LIMIT: &str = "container_spec_memory_limit_bytes";
const ROOT: &str = r#"id="/""#;
pub(super) const KUBEPODS: &str = r#"id=~"/kubepods|/kubepods.slice""#;

/// Where the kubelet's data is taken to be, and where the runtime's may be.
#[derive(Clone, Debug)]
pub struct Directories {
    pub kubelet: PathBuf,
    pub runtime: Vec<PathBuf>,
}

impl Directories {
    /// `runtime` is the runtime's data directory, if it is not the usual one.
    pub fn new(kubelet: PathBuf, runtime: Option<PathBuf>) -> Self {
        let usual = || {
            [
                RuntimeKind::Containerd,
                RuntimeKind::Docker,
                RuntimeKind::Crio,
            ]
            .map(|runtime| runtime.default_root().into())
            .into()
        };
        Self {
            kubelet,
            runtime: runtime.map_or_else(usual, |root| vec![root]),
        }
    }
}

pub(super) struct StandIns<'a> {
    pub queries: &'a NodeQueries<'a>,
    pub directories: &'a Directories,
    /// `None` if it is not known, and then the newest is assumed.
    pub version: Option<Version>,
    /// The memory that the present settings keep back from the pods' cgroup.
    pub kept_from_pods: i64,
}

impl StandIns<'_> {
    pub(super) fn add_to(&self, figures: &mut NodeSeries) -> Result<(), QueryError> {
        if !figures.lacks(Signal::Memory) {
            return Ok(());
        }
        let total = or(
            &self.cadvisor("machine_memory_bytes", "")?,
            &self.meminfo("MemTotal")?,
        );
        self.add_memory(figures, &total)?;
        self.add_allocatable(figures, &total)?;
        self.add_disks(figures)?;
        self.add_pids(figures)
    }

    fn cadvisor(&self, metric: &str, more: &str) -> Result<SampleColumn, QueryError> {
        self.queries.column(Exporter::Cadvisor, metric, more)
    }

    fn meminfo(&self, name: &str) -> Result<SampleColumn, QueryError> {
        self.queries
            .column(Exporter::Node, &format!("node_memory_{name}_bytes"), "")
    }

    /// cAdvisor gives a cgroup with no limit a limit of zero.
    fn limit(&self, cgroup: &str) -> Result<SampleColumn, QueryError> {
        let limits = self.cadvisor(MEMORY_LIMIT, cgroup)?.into_iter();
        Ok(limits
            .map(|limit| if limit > 0.0 { limit } else { f64::NAN })
            .collect())
    }

    /// Tries the closest formula first, and asks for another's series only if some time is left
    /// over.
    fn add_memory(&self, figures: &mut NodeSeries, total: &[f64]) -> Result<(), QueryError> {
        let version = self.version.unwrap_or(Version::NEWEST);
        let total = or(total, &self.limit(ROOT)?);
        let zeros = vec![0.0; total.len()];
        let hugepages = if version.has(Fact::HugepagesAreUnavailable) {
            or(&self.meminfo("Hugetlb")?, &zeros)
        } else {
            zeros.clone()
        };
        let usable = minus(&total, &hugepages);
        let mut add_used = |used: SampleColumn, source| {
            figures.stand_in(Signal::Memory, &minus(&usable, &used), &usable, source);
            figures.lacks(Signal::Memory)
        };
        if !add_used(
            self.cadvisor(WORKING_SET, ROOT)?,
            "cAdvisor's working set, the kubelet's own formula",
        ) {
            return Ok(());
        }

        let inactive = self.meminfo("Inactive_file")?;
        let free_source = if version.has(Fact::RootUsageFromMeminfo) {
            "node_exporter's MemFree and Inactive_file, as kubelets up to 1.28 count on cgroup v2"
        } else {
            let mut usage = combine(
                &self.meminfo("AnonPages")?,
                &self.meminfo("Cached")?,
                |a, b| a + b,
            );
            for small in ["Buffers", "SwapCached"] {
                usage = combine(&usage, &or(&self.meminfo(small)?, &zeros), |a, b| a + b);
            }
            let source = match self.version {
                Some(_) => "node_exporter's AnonPages and Cached, as kubelets from 1.29 count",
                None => {
                    "node_exporter's AnonPages and Cached, assuming a kubelet from 1.29; \
                     --kubelet-version sets another"
                }
            };
            if !add_used(minus(&usage, &inactive), source) {
                return Ok(());
            }
            "node_exporter's MemFree and Inactive_file, which counts the kernel's own memory as \
             used, as this kubelet does not"
        };
        if add_used(
            minus(&minus(&usable, &self.meminfo("MemFree")?), &inactive),
            free_source,
        ) {
            let source = "node_exporter's MemAvailable, which counts active page cache as free";
            add_used(minus(&usable, &self.meminfo("MemAvailable")?), source);
        }
        Ok(())
    }

    fn add_allocatable(&self, figures: &mut NodeSeries, total: &[f64]) -> Result<(), QueryError> {
        let reserved = vec![self.kept_from_pods as f64; total.len()];
        let capacity = or(&self.limit(KUBEPODS)?, &minus(total, &reserved));
        let signal = Signal::AllocatableMemory;
        let used = self.cadvisor(WORKING_SET, KUBEPODS)?;
        figures.stand_in(
            signal,
            &minus(&capacity, &used),
            &capacity,
            "cAdvisor's working set, the kubelet's own formula",
        );
        if figures.lacks(signal) {
            let used = self
                .queries
                .merge(&self.queries.range(Exporter::Cadvisor, sum_of_pods)?);
            // Without one running pod the sum is too low, and that pod would seem to be a daemon.
            let unmeasured =
                self.queries
                    .merge(&self.queries.range(Exporter::Cadvisor, |node| {
                        self.queries.unmeasured_pods(node)
                    })?);
            let used: SampleColumn = used
                .iter()
                .zip(unmeasured)
                .map(|(used, pods)| if pods > 0.0 { f64::NAN } else { *used })
                .collect();
            figures.stand_in(
                signal,
                &minus(&capacity, &used),
                &capacity,
                "the sum of the pods' working sets",
            );
        }
        Ok(())
    }

    fn add_disks(&self, figures: &mut NodeSeries) -> Result<(), QueryError> {
        let Directories { kubelet, runtime } = self.directories;
        let ancestors = [kubelet]
            .into_iter()
            .chain(runtime)
            .flat_map(|directory| directory.ancestors());
        let mounts = any_of(
            "mountpoint",
            ancestors.filter_map(Path::to_str).collect::<BTreeSet<_>>(),
        );
        let fetch = |name| {
            self.queries
                .series(Exporter::Node, &format!("node_filesystem_{name}"), &mounts)
        };
        let all = [
            fetch("avail_bytes")?,
            fetch("size_bytes")?,
            fetch("files_free")?,
            fetch("files")?,
        ];

        for (role, directories) in [
            (Filesystem::Nodefs, std::slice::from_ref(kubelet)),
            (Filesystem::Imagefs, runtime),
        ] {
            let points = all
                .iter()
                .flatten()
                .map(|series| series.label("mountpoint"));
            let holding = points.filter(|point| {
                directories
                    .iter()
                    .any(|directory| directory.starts_with(point))
            });
            let deepest = holding.max_by_key(|point| point.len());
            let is_on_it = |series: &&Series| Some(series.label("mountpoint")) == deepest;
            let [free, size, free_inodes, inodes] = all
                .each_ref()
                .map(|all| self.queries.merge(all.iter().filter(is_on_it)));
            let source = "node_exporter, on the mount that the directory is assumed to be on";
            figures.stand_in(role.bytes(), &free, &size, source);
            figures.stand_in(role.inodes(), &free_inodes, &inodes, source);
        }
        Ok(())
    }

    fn add_pids(&self, figures: &mut NodeSeries) -> Result<(), QueryError> {
        let fetch = |name| {
            self.queries
                .column(Exporter::Node, &format!("node_processes_{name}"), "")
        };
        let used = fetch("threads")?;
        if used.iter().any(|threads| !threads.is_nan()) {
            let limit = combine(&fetch("max_threads")?, &fetch("max_processes")?, f64::min);
            figures.stand_in(
                Signal::Pids,
                &minus(&limit, &used),
                &limit,
                "node_exporter's count of threads",
            );
        }
        Ok(())
    }
}

/// The working set of each pod, with no container counted twice.
///
/// A pod has a series for its own cgroup, which has no container's name, and one for each
/// container. Either kind may have been dropped, so each pod counts with the larger of the two.
/// The inner `max` merges the copies that come from two scrapes, or from a container's restart.
pub(super) fn by_pod(working_sets: &str) -> String {
    let marked = format!(r#"label_replace({working_sets}, "whole_pod", "yes", "container", "")"#);
    let once = format!("max by (namespace, pod, container, whole_pod) ({marked})");
    format!("max by (namespace, pod) (sum by (namespace, pod, whole_pod) ({once}))")
}

fn sum_of_pods(node: &str) -> String {
    format!(
        "sum({})",
        by_pod(&format!(r#"{WORKING_SET}{{{node},pod!=""}}"#))
    )
}
