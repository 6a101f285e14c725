//! A scenario file as it is written. The comments here are the descriptions in its JSON Schema.

use evictcast_formats::base::yaml::At;
use evictcast_formats::kube::pod_spec::WrittenQuantity;
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_node::model::event::EventKind;
use schemars::JsonSchema;
use serde::Deserialize;

use super::curve::Curve;
use super::value::{Delay, Seconds, Size, unquoted};

macro_rules! sections {
    ($($item:item)+) => {$(
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        $item
    )+};
}

sections! {
    /// A node, its kubelet and its load, for `evictcast simulate`.
    #[schemars(title = "evictcast scenario")]
    pub(crate) struct File {
        /// The version of this format, which is 1.
        #[schemars(with = "Option<u32>")]
        pub version: Option<At<String>>,
        /// What the scenario shows.
        pub story: Option<String>,
        /// How long to play, up to 90d.
        pub duration: At<Seconds>,
        /// Picks the noise.
        #[serde(default, deserialize_with = "unquoted")]
        pub seed: Option<u64>,
        pub node: Node,
        pub kubelet: Option<Kubelet>,
        pub cluster: Option<Cluster>,
        pub pods: Option<Vec<At<Pod>>>,
        /// What must and must not happen.
        pub expect: Option<Vec<At<Expectation>>>,
    }

    pub struct Node {
        pub memory: At<Size>,
        /// The kernel's limit on tasks. The default is 4194304.
        pub pids: Option<At<Size>>,
        /// Use outside pods.
        pub system: Option<At<System>>,
        /// The default is an empty 100Gi at /.
        pub disks: Option<At<Vec<At<Disk>>>>,
        pub runtime: Option<Runtime>,
        /// Images that are on the node at the start.
        pub images: Option<Vec<At<Image>>>,
    }

    #[derive(Default)]
    #[serde(default)]
    pub struct System {
        pub memory: Curve,
        /// Inactive page cache, which is no part of the working set.
        pub cache: Curve,
        /// Active page cache, which the kernel can reclaim but the kubelet counts as used.
        pub active_cache: Curve,
        pub pids: Curve,
    }

    pub struct Disk {
        pub mount: At<String>,
        pub size: At<Size>,
        /// Bytes that neither pods nor images use.
        pub used: Option<Curve>,
        /// The default is one for each 16Ki.
        pub inodes: Option<Size>,
        pub inodes_used: Option<Curve>,
    }

    #[derive(Default)]
    pub struct Runtime {
        pub name: Option<RuntimeKind>,
        /// Docker's data-root, containerd's root or CRI-O's graphroot.
        pub root: Option<At<String>>,
        /// Where CRI-O keeps images apart from writable layers.
        pub image_store: Option<At<String>>,
        /// How long it takes to tear down a container that was told to stop and has exited.
        pub stops_after: Option<Seconds>,
        /// How long a removed container's space takes to come back.
        pub frees_after: Option<Seconds>,
    }


    pub struct Image {
        pub name: String,
        pub size: Size,
        /// Whether garbage collection leaves it alone.
        #[serde(default, deserialize_with = "unquoted")]
        pub pinned: Option<bool>,
    }

    #[derive(Default)]
    pub(crate) struct Kubelet {
        /// Such as "1.34". The default is the newest known.
        #[schemars(extend("type" = ["string", "number"]))]
        pub version: Option<At<String>>,
        /// The kubelet's own flags, one to an item.
        pub flags: Option<Vec<At<String>>>,
        /// A KubeletConfiguration, or its path.
        pub config: Option<At<serde_json::Value>>,
    }

    #[derive(Default)]
    pub struct Cluster {
        /// Finished pod objects beyond this many are deleted. The default is 12500; 0 is no limit.
        #[serde(default, deserialize_with = "unquoted")]
        pub terminated_pod_gc_threshold: Option<u32>,
        /// A job that deletes Failed pod objects.
        pub cleanup: Option<At<Cleanup>>,
        /// Whether evictcast's controller runs, with --act.
        #[serde(default, deserialize_with = "unquoted")]
        pub relieve: Option<bool>,
        /// How many empty nodes like this one it can move pods to. The default is 3.
        #[serde(default, deserialize_with = "unquoted")]
        pub other_nodes: Option<u8>,
    }

    #[derive(Copy)]
    pub struct Cleanup {
        pub every: Seconds,
        pub older_than: Option<Seconds>,
    }

    pub struct Pod {
        /// Needed unless a manifest gives it.
        pub name: Option<String>,
        /// The path of a Pod or a workload. The other keys override it.
        pub manifest: Option<At<String>>,
        /// Which of the manifest's containers the use and the resources apply to.
        pub container: Option<At<String>>,
        #[serde(default, deserialize_with = "unquoted")]
        pub replicas: Option<u32>,
        /// What replaces a pod that is lost. By default nothing does.
        pub controller: Option<Controller>,
        /// When it is created.
        pub start: Option<Seconds>,
        /// When it is deleted, with its controller.
        pub delete_at: Option<Seconds>,
        /// A number, system-node-critical or system-cluster-critical.
        #[schemars(extend("type" = ["string", "integer"]))]
        pub priority: Option<At<String>>,
        /// Whether it is a static pod.
        #[serde(default, deserialize_with = "unquoted")]
        pub r#static: Option<bool>,
        /// Whether it names its node, and so is not held back by taints.
        #[serde(default, deserialize_with = "unquoted")]
        pub pinned: Option<bool>,
        /// Whether the kubelet has figures for it. One that has none is first in line.
        #[serde(default, deserialize_with = "unquoted")]
        pub measured: Option<bool>,
        /// Whether it has the annotation evictcast/do-not-move.
        #[serde(default, deserialize_with = "unquoted")]
        pub do_not_move: Option<bool>,
        /// The conditions whose taints it tolerates.
        pub tolerates: Option<Vec<At<String>>>,
        pub requests: Option<Resources>,
        pub limits: Option<Resources>,
        /// Pulled at the start, unless it is among the node's.
        pub image: Option<Image>,
        pub empty_dir: Option<EmptyDir>,
        pub r#use: Option<Use>,
        pub restart_policy: Option<RestartPolicy>,
        /// The container exits with success after this long.
        pub runs_for: Option<Seconds>,
        pub liveness: Option<Liveness>,
        pub termination: Option<Termination>,
        /// A Job's ttlSecondsAfterFinished.
        pub ttl: Option<Seconds>,
        /// A PodDisruptionBudget over its replicas.
        pub budget: Option<At<Budget>>,
    }

    #[derive(Copy, PartialEq, Eq)]
    pub enum Controller {
        None,
        #[serde(alias = "Deployment")]
        Deployment,
        #[serde(alias = "StatefulSet")]
        Statefulset,
        #[serde(alias = "DaemonSet")]
        Daemonset,
        #[serde(alias = "Job")]
        Job,
    }

    #[derive(Copy, Default)]
    pub struct Resources {
        #[schemars(with = "Option<String>", extend("type" = ["string", "number"]))]
        pub cpu: Option<WrittenQuantity>,
        pub memory: Option<Size>,
        pub ephemeral_storage: Option<Size>,
    }

    #[derive(Copy)]
    pub struct EmptyDir {
        pub size_limit: Option<Size>,
        /// Whether its medium is Memory.
        #[serde(default, deserialize_with = "unquoted")]
        pub in_memory: Option<bool>,
    }

    /// Times count from the start of the container, or for the emptyDir, of the pod.
    #[derive(Default)]
    #[serde(default)]
    pub struct Use {
        /// Memory that the kernel cannot reclaim.
        pub memory: Curve,
        /// Inactive page cache, which is no part of the working set.
        pub cache: Curve,
        /// Active page cache, which the kernel can reclaim but the kubelet counts as used.
        pub active_cache: Curve,
        pub writable_layer: Curve,
        /// Bytes of logs on disk, after any rotation.
        pub logs: Curve,
        pub empty_dir: Curve,
        /// Files in the writable layer.
        pub inodes: Curve,
        pub empty_dir_inodes: Curve,
        /// Processes.
        pub pids: Curve,
        /// Further threads, which use PIDs but do not count in the ranking.
        pub threads: Curve,
    }

    #[derive(Copy, PartialEq, Eq)]
    pub enum RestartPolicy {
        #[serde(rename = "Always", alias = "always")]
        Always,
        #[serde(rename = "OnFailure", alias = "on-failure")]
        OnFailure,
        #[serde(rename = "Never", alias = "never")]
        Never,
    }

    #[derive(Copy)]
    pub struct Liveness {
        /// The probe fails from this long after each start.
        pub fails_after: Seconds,
        pub period: Option<Seconds>,
        #[serde(default, deserialize_with = "unquoted")]
        pub failure_threshold: Option<u32>,
    }

    #[derive(Copy, Default)]
    pub struct Termination {
        /// Its terminationGracePeriodSeconds. The default is 30s.
        pub grace: Option<Seconds>,
        /// How long its preStop hook takes.
        pub pre_stop: Option<Seconds>,
        /// How long it takes to exit on SIGTERM, or never.
        pub exits_after: Option<Delay>,
    }

    pub struct Budget {
        /// A count or a percentage.
        #[schemars(extend("type" = ["string", "integer"]))]
        pub min_available: Option<At<String>>,
        #[schemars(extend("type" = ["string", "integer"]))]
        pub max_unavailable: Option<At<String>>,
    }

    /// One of event, never, victims, lowest, lead and failed-pods, with what narrows it.
    pub struct Expectation {
        /// Such an event must happen.
        pub event: Option<EventKind>,
        /// No such event may happen.
        pub never: Option<EventKind>,
        /// Exactly these pods are evicted, in this order.
        pub victims: Option<Vec<At<String>>>,
        /// The signal whose lowest value must be within at-least and at-most.
        pub lowest: Option<At<String>>,
        /// A warning must be up this long before the first eviction by a threshold, or full disk.
        pub lead: Option<Seconds>,
        /// How many Failed pod objects are left at the end.
        pub failed_pods: Option<Size>,
        /// A pod's name, or that of its entry under pods.
        pub pod: Option<At<String>>,
        pub signal: Option<At<String>>,
        pub condition: Option<At<String>>,
        #[schemars(extend("type" = ["string", "boolean"]))]
        pub status: Option<At<String>>,
        /// Counts only events at or after this time.
        pub after: Option<Seconds>,
        /// Counts only events at or before this time.
        pub before: Option<Seconds>,
        pub count: Option<Size>,
        pub at_least: Option<Size>,
        pub at_most: Option<Size>,
    }
}
