//! What the pods of some workloads have used, each step's highest figure at a time.

use std::collections::BTreeMap;

use evictcast_formats::kube::identity::{PodId, Workload};
use evictcast_formats::storage::death::Curve;
use evictcast_net::prometheus::error::QueryError;
use evictcast_net::prometheus::series::{Grid, Series};

use super::Prometheus;
use super::pods::{curve, owner_of, pod_of};
use super::stand_ins::{ANONYMOUS, WORKING_SET};

/// A curve has whole numbers, so a share is in millionths.
pub(crate) const WHOLE_SHARE: i64 = 1_000_000;

/// What a curve is the use of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Metered {
    Memory(String),
    /// A container's logs, and its writable layer if the runtime lets cAdvisor see that.
    ContainerStorage(String),
    PodStorage,
    EmptyDir(String),
}

#[derive(Default)]
pub(crate) struct PodUse {
    /// `None` if kube-state-metrics does not have the pod.
    pub workload: Option<Workload>,
    pub curves: BTreeMap<Metered, Curve>,
    /// By container, the peak of its anonymous memory.
    pub anonymous: BTreeMap<String, i64>,
    /// By emptyDir, its use as a share of its `sizeLimit`. Our agent gives that once it is high.
    pub shares: BTreeMap<String, Curve>,
}

impl Prometheus {
    /// It may also give pods of other workloads whose names start alike.
    pub(crate) fn use_of_pods(
        &self,
        workloads: &[&Workload],
        grid: Grid,
    ) -> Result<BTreeMap<PodId, PodUse>, QueryError> {
        let ours = self.pods_matchers(workloads, "namespace", "pod");
        let containers = format!(r#"{ours},container!="",container!="POD""#);
        // k8s-ephemeral-storage-metrics names a pod with labels of its own.
        let of_exporter = self.pods_matchers(workloads, "pod_namespace", "pod_name");
        let session = self.session();
        let whole_time = grid.seconds();
        let highest = |metric: &str, matchers: &str| {
            format!("max_over_time({metric}{{{matchers}}}[{}s])", grid.step)
        };
        let follow =
            |by: &str, query: String| session.range(&format!("max by ({by}) ({query})"), grid);

        let mut pods: BTreeMap<PodId, PodUse> = BTreeMap::new();
        let mut add = |all: Vec<Series>, metered: fn(&Series) -> Metered| {
            for series in all {
                let id = match series.label("pod_name") {
                    "" => pod_of(&series.labels),
                    name => PodId::new(series.label("pod_namespace"), name),
                };
                let curves = &mut pods.entry(id).or_default().curves;
                curves
                    .entry(metered(&series))
                    .or_default()
                    .extend(curve(&series));
            }
        };
        let by_container = "namespace, pod, container";
        add(
            follow(by_container, highest(WORKING_SET, &containers))?,
            |series| Metered::Memory(series.label("container").to_owned()),
        );
        let layer = highest("container_fs_usage_bytes", &containers);
        let logs = highest("kubelet_container_log_filesystem_used_bytes", &containers);
        // Where cAdvisor has a figure, it has the logs in it.
        add(
            follow(by_container, format!("{layer} or {logs}"))?,
            |series| Metered::ContainerStorage(series.label("container").to_owned()),
        );
        let of_agent = highest(
            "evictcast_pod_usage_bytes",
            &format!(r#"{ours},signal="nodefs.available""#),
        );
        add(follow("namespace, pod", of_agent)?, |_| Metered::PodStorage);
        let total = highest("ephemeral_storage_pod_usage", &of_exporter);
        add(follow("pod_namespace, pod_name", total)?, |_| {
            Metered::PodStorage
        });
        let volumes = highest("ephemeral_storage_container_volume_usage", &of_exporter);
        add(
            follow("pod_namespace, pod_name, volume_name", volumes)?,
            |series| Metered::EmptyDir(series.label("volume_name").to_owned()),
        );

        let shares = highest(
            "evictcast_pod_storage_limit_ratio",
            &format!(r#"{ours},limit="emptydirfs.limit""#),
        );
        for series in follow("namespace, pod, part", format!("{shares} * {WHOLE_SHARE}"))? {
            let shares = &mut pods.entry(pod_of(&series.labels)).or_default().shares;
            shares
                .entry(series.label("part").to_owned())
                .or_default()
                .extend(curve(&series));
        }
        let anonymous = format!(
            "max by ({by_container}) (max_over_time({ANONYMOUS}{{{containers}}}[{whole_time}s]))"
        );
        for series in session.instant(&anonymous, grid.end())? {
            if let Some((pod, peak)) = pods
                .get_mut(&pod_of(&series.labels))
                .zip(series.whole_value())
            {
                pod.anonymous
                    .insert(series.label("container").to_owned(), peak);
            }
        }
        let owners = format!(
            "max by (namespace, pod, created_by_kind, created_by_name) \
             (last_over_time(kube_pod_info{{{ours}}}[{whole_time}s]))"
        );
        for series in session.instant(&owners, grid.end())? {
            let id = pod_of(&series.labels);
            if let Some(pod) = pods.get_mut(&id) {
                pod.workload = Some(Workload::of(id, owner_of(&series.labels).as_ref()));
            }
        }
        Ok(pods)
    }
}
