//! Everything that is known of a node, except its present load. Every source gives this one model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::POOL_LABELS;
use evictcast_formats::kube::node::Trouble;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::platform::{NodeSize, Platform};
use evictcast_signals::{
    Allocatable, Filesystem, Key, Layout, Policy, Refusal, Resource, Sample, Signal, Threshold,
};

use super::placement::{Filesystems, Placement};
use crate::discover::kubelet::{KubeletState, Launch};
use crate::discover::runtime::{RuntimeKind, Storage};
use crate::discover::settings::{Overrides, Settings, absolute};
use crate::discover::version::KubeletRelease;
use crate::discover::{HostFacts, NextStart};
use crate::host::Host;
use crate::host::memory::MemoryCapacity;
use crate::host::memory_meters::{CgroupMemory, MemoryMeters, PodPart};
use crate::host::processes::Process;
use crate::host::sampler::Measurement;
use crate::host::stall::{DAEMONS, Stalls};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub source: NodeSource,
    pub release: KubeletRelease,
    /// The settings in force.
    pub settings: Settings,
    /// Why the kubelet would not start with its arguments and its files as they now are.
    pub refusals: Vec<Refusal>,
    /// What generates the kubelet's settings, if that is known.
    pub platform: Option<&'static Platform>,
    /// Set if the kubelet was asked.
    pub answers: Option<KubeletAnswers>,
    pub root_dir: PathBuf,
    /// `None` if it is no runtime that we know, or if the source does not say.
    pub runtime: Option<RuntimeKind>,
    pub layout: Option<Layout>,
    pub filesystems: Filesystems,
    /// Where container logs really are.
    pub logs: Result<Placement, Unknown>,
    pub memory: Result<MemoryCapacity, Unknown>,
    /// The root cgroup's active page cache.
    pub active_file: Result<i64, Unknown>,
    pub nodefs_size: Result<i64, Unknown>,
    /// The directory that the runtime reports as imagefs, if it does not exist.
    pub missing_imagefs: Option<PathBuf>,
    /// Whether this is a kind or minikube node, which turns eviction off on purpose.
    pub is_sandbox: bool,
    /// The conditions of its Node object that are amiss, if that object was read.
    pub reported_troubles: Vec<Trouble>,
}

/// Where a node's model came from, with what only that source can tell.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeSource {
    Host(Box<HostFacts>),
    KubeletApi {
        route: KubeletRoute,
        has_answered: bool,
    },
    /// The status of an agent, which has put its node into words already.
    Agent {
        description: String,
        is_running: bool,
        /// The status has that finding, and not the directory.
        is_imagefs_missing: bool,
        notes: Vec<String>,
    },
    Scenario,
    /// There is no node, but only settings, and perhaps a size that the user stated.
    Settings(NodeSize),
}

/// How a kubelet's answers reached us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KubeletRoute {
    ApiServer { node: String },
    Direct,
    SavedCopies,
    Prometheus,
}

impl NodeSource {
    /// Why a value that this source has not given is unknown.
    pub(crate) fn limitation(&self) -> Unknown {
        match self {
            Self::Host(host) => match &host.kubelet.launch {
                Err(why) => why.clone(),
                Ok(_) => Unknown::NotAskedYet,
            },
            Self::KubeletApi { .. } => Unknown::NeedsHost,
            Self::Agent { .. } => Unknown::NotInAgentStatus,
            Self::Scenario => Unknown::NotInScenario,
            Self::Settings(_) => Unknown::NeedsNode,
        }
    }
}

impl Node {
    /// Whether the runtime's imagefs does not exist, which makes every eviction pass fail.
    pub fn is_imagefs_missing(&self) -> bool {
        self.missing_imagefs.is_some()
            || matches!(
                self.source,
                NodeSource::Agent {
                    is_imagefs_missing: true,
                    ..
                }
            )
    }

    /// A node of which only the settings are known. Its source fills in what else it can tell.
    pub fn new(source: NodeSource, release: KubeletRelease, settings: Settings) -> Self {
        let why = source.limitation();
        Self {
            source,
            release,
            refusals: settings.policy.refusals().to_vec(),
            root_dir: absolute(None, settings.policy.setting(Key::RootDir).text()),
            settings,
            platform: None,
            answers: None,
            runtime: None,
            layout: None,
            filesystems: std::array::from_fn(|_| Err(why.clone())),
            logs: Err(why.clone()),
            memory: Err(why.clone()),
            active_file: Err(why.clone()),
            nodefs_size: Err(why),
            missing_imagefs: None,
            is_sandbox: false,
            reported_troubles: Vec::new(),
        }
    }

    /// A node that has only the given settings, as if they were all of its kubelet's.
    pub fn of_settings(overrides: &Overrides, size: NodeSize) -> Self {
        let release = KubeletRelease::given_or_newest(overrides.version);
        let mut node = Self::new(NodeSource::Settings(size), release, overrides.settings());
        node.memory = size
            .memory
            .map(|total| MemoryCapacity {
                total,
                hugepages: 0,
            })
            .ok_or(Unknown::NeedsSize);
        node.nodefs_size = size.nodefs.ok_or(Unknown::NeedsSize);
        if size.imagefs.is_some() {
            node.layout = Some(Layout::Dedicated);
        } else if size.nodefs.is_some() {
            node.layout = Some(Layout::Single);
        }
        node.refusals = node.refusals_under(node.policy());
        node
    }

    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    pub fn thresholds(&self) -> Vec<Threshold> {
        self.policy().thresholds(self.layout)
    }

    pub fn disk(&self, role: Filesystem) -> Result<&Placement, &Unknown> {
        self.filesystems[role as usize].as_ref()
    }

    pub fn disk_of(&self, signal: Signal) -> Option<&Placement> {
        self.disk(signal.filesystem()?).ok()
    }

    /// How much of its memory, or of its nodefs, these settings leave to pods.
    pub fn allocatable(&self, policy: &Policy, resource: Resource) -> Result<Allocatable, Unknown> {
        if let Some(doubt) = policy.doubt() {
            return Err(Unknown::because(doubt.to_owned()));
        }
        if resource == Resource::Memory {
            let memory = self.memory.as_ref()?;
            Ok(policy.allocatable(resource, memory.total, memory.hugepages))
        } else {
            Ok(policy.allocatable(resource, self.nodefs_size.clone()?, 0))
        }
    }

    /// What would stop a kubelet with these settings from starting on a node of this size.
    pub(crate) fn refusals_under(&self, policy: &Policy) -> Vec<Refusal> {
        let mut resources = vec![Resource::Memory];
        // Without isolation the kubelet gives the node no ephemeral storage to reserve.
        if policy.setting(Key::LocalStorageIsolation).is_on() {
            resources.push(Resource::Storage);
        }
        let mut refusals = policy.refusals().to_vec();
        for resource in resources {
            if let Ok(Allocatable {
                refusal: Some(refusal),
                ..
            }) = self.allocatable(policy, resource)
            {
                refusals.push(refusal);
            }
        }
        refusals
    }

    /// The capacities that the user stated, where there is no node.
    pub(crate) fn stated_size(&self) -> NodeSize {
        match self.source {
            NodeSource::Settings(size) => size,
            _ => NodeSize::default(),
        }
    }

    /// Whether it is a real node on another machine.
    pub fn is_remote(&self) -> bool {
        matches!(
            self.source,
            NodeSource::KubeletApi { .. } | NodeSource::Agent { .. }
        )
    }

    pub fn has_running_kubelet(&self) -> bool {
        match &self.source {
            NodeSource::Host(host) => host.kubelet.presence.process().is_some(),
            NodeSource::KubeletApi { has_answered, .. } => *has_answered,
            NodeSource::Agent { is_running, .. } => *is_running,
            NodeSource::Scenario => true,
            NodeSource::Settings(_) => false,
        }
    }

    /// The word for its kubelet's state in JSON and metrics.
    pub fn kubelet_state_name(&self) -> &'static str {
        if self.has_running_kubelet() {
            return "running";
        }
        match self.kubelet_state() {
            Some(KubeletState::Stopped(_) | KubeletState::Exited) => "stopped",
            Some(KubeletState::Absent) => "absent",
            _ => "unknown",
        }
    }

    /// The platform that would overwrite an edit of this file.
    pub(crate) fn generator_of(&self, file: &str) -> Option<&'static Platform> {
        let platform = self.platform?;
        let is_given = self
            .settings
            .given
            .as_ref()
            .is_some_and(|given| given.file == file);
        let is_edited_by_users = match platform.name {
            "kubeadm" => file != "/var/lib/kubelet/config.yaml",
            "k0s" if file.contains("/systemd/") => true,
            _ => file.starts_with("/etc/rancher/"),
        };
        if is_given || is_edited_by_users {
            None
        } else {
            Some(platform)
        }
    }
}

/// What only a host can tell.
impl Node {
    pub fn host(&self) -> Result<&HostFacts, Unknown> {
        match &self.source {
            NodeSource::Host(host) => Ok(host),
            other => Err(other.limitation()),
        }
    }

    pub fn kubelet_state(&self) -> Option<&KubeletState> {
        Some(&self.host().ok()?.kubelet.presence)
    }

    pub fn kubelet_process(&self) -> Option<&Process> {
        self.kubelet_state()?.process()
    }

    /// How the kubelet is started, if one was found.
    pub fn launch(&self) -> Option<&Launch> {
        self.host().ok()?.kubelet.launch.as_ref().ok()?.as_ref()
    }

    /// The pool that the kubelet's `--node-labels` put it in, as they do on EKS, GKE and AKS.
    pub fn pool(&self) -> Option<&str> {
        let flags = self.launch()?.args.all(&["node-labels"]);
        let pairs = flags
            .filter_map(|flag| flag.value.as_deref())
            .flat_map(|list| list.split(','));
        let labels: BTreeMap<&str, &str> = pairs.filter_map(|pair| pair.split_once('=')).collect();
        POOL_LABELS
            .into_iter()
            .find_map(|key| labels.get(key).copied())
    }

    /// `None` if the kubelet's command line was read, or if there is no kubelet.
    pub fn why_flags_are_unknown(&self) -> Option<Unknown> {
        self.host()
            .and_then(|host| host.kubelet.launch.clone())
            .err()
    }

    /// Set if a kubelet is running.
    pub fn next_start(&self) -> Option<&NextStart> {
        self.host().ok()?.next_start.as_ref()
    }

    pub fn runtime_storage(&self) -> Result<&Storage, Unknown> {
        Ok(self.host()?.runtime_storage.as_ref()?)
    }

    /// Where Docker's layers are, if it keeps them in containerd's image store.
    pub(crate) fn docker_image_store(&self) -> Option<&Placement> {
        self.host().ok()?.docker.as_ref()?.containerd_store()
    }

    /// Whether a host was looked at, and nothing that every Linux machine has could be read.
    pub(crate) fn is_no_host(&self) -> bool {
        self.host().is_ok()
            && self.launch().is_none()
            && self.memory.is_err()
            && self.filesystems.iter().all(Result::is_err)
    }

    /// Takes a sample on the host from which this node was discovered.
    pub fn measure(&self, host: &Host) -> Measurement {
        match self.host() {
            Ok(facts) => host.sample(&facts.plan),
            Err(why) => Sample::unreadable(why.to_string()).into(),
        }
    }

    /// What the kernel cannot reclaim of each pod and container that has a memory limit.
    pub fn measure_limits(
        &self,
        host: &Host,
        meters: &mut MemoryMeters,
        pods: &[ListedPod],
    ) -> BTreeMap<PodPart, CgroupMemory> {
        match self.host() {
            Ok(facts) => meters.read(host.root(), &facts.plan.memory, pods),
            Err(_) => BTreeMap::new(),
        }
    }

    pub fn stalls(&self, host: &Host) -> Stalls {
        match self.host() {
            Ok(facts) => host.stalls(&facts.plan),
            Err(why) => DAEMONS.map(|_| Err(why.clone())),
        }
    }
}
