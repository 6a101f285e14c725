//! Finds the kubelet's and the runtime's effective settings on a host.

pub mod args;
pub(crate) mod disks;
pub(crate) mod docker_facts;
pub(crate) mod kernel;
pub mod kubelet;
pub(crate) mod misplaced;
mod platform;
pub mod pod_leftovers;
pub mod reported;
pub mod runtime;
pub mod serving_certificates;
pub mod settings;
mod systemd;
pub mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use disks::Mounts;
use docker_facts::DockerFacts;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_signals::{Fact, Key, Origin, Policy, Refusal, Version};
use kernel::KernelFacts;
use kubelet::{Kubelet, KubeletState, Launch};
use misplaced::MisplacedSettings;
use runtime::{Daemons, Runtime, RuntimeKind, Storage};
use settings::{Overrides, Settings, absolute};
use version::KubeletRelease;

use crate::host::Host;
use crate::host::cgroup::Hierarchy;
use crate::host::filesystem::Location;
use crate::host::memory::{MemoryCapacity, MemoryRules};
use crate::host::processes::{Process, Processes};
use crate::host::sampler::SamplingPlan;
use crate::model::node::{Node, NodeSource};
use crate::model::placement::{Placement, layout_of};

const RUNTIME_NAMES: [&str; 3] = ["containerd", "dockerd", "crio"];

/// The part of a node's model that only its own host can tell.
#[derive(Clone, Debug, PartialEq)]
pub struct HostFacts {
    pub kubelet: Kubelet,
    pub runtime_storage: Result<Storage, Unknown>,
    pub plan: Arc<SamplingPlan>,
    pub kernel: KernelFacts,
    /// Set if the runtime is Docker.
    pub docker: Option<DockerFacts>,
    /// The root-dir or its `pods` directory, if that is a symlink.
    pub root_link: Option<Symlink>,
    /// Files that were changed after the running kubelet read them.
    pub unverified: Vec<PathBuf>,
    /// Set if a kubelet is running.
    pub next_start: Option<NextStart>,
    pub misplaced: Vec<MisplacedSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symlink {
    pub path: PathBuf,
    pub target: PathBuf,
}

/// What a restart would give.
#[derive(Clone, Debug, PartialEq)]
pub struct NextStart {
    pub policy: Policy,
    pub refusals: Vec<Refusal>,
    pub runtime_root: Option<PathBuf>,
}

pub fn scan(host: &Host) -> Processes {
    Processes::scan(host, [kubelet::NAMES.as_slice(), &RUNTIME_NAMES].concat())
}

impl Node {
    pub fn discover(
        host: &Host,
        processes: &Processes,
        overrides: &Overrides,
        answers: Option<KubeletAnswers>,
    ) -> Self {
        let mut node = Discovery::new(host, processes, overrides, answers.as_ref()).node();
        node.answers = answers;
        node
    }

    /// A host that has not been looked at, for this reason. Only the overrides are known.
    pub fn undiscovered(overrides: &Overrides, reason: &'static str) -> Self {
        let why = Unknown::because(reason);
        let release = KubeletRelease::given_or_newest(overrides.version);
        let layers = Settings::without_launch(Some(&why), release.version, overrides);
        let settings = Settings::overridden(layers, overrides);
        let plan = SamplingPlan {
            version: release.version,
            memory: MemoryRules::new(&settings.policy, None, None),
            daemons: [None, None],
            disks: std::array::from_fn(|_| Err(why.clone())),
        };
        let host = HostFacts {
            kubelet: Kubelet::hidden(&why),
            plan: Arc::new(plan),
            kernel: KernelFacts::unknown(&why),
            runtime_storage: Err(why),
            docker: None,
            root_link: None,
            unverified: Vec::new(),
            next_start: None,
            misplaced: Vec::new(),
        };
        Self::new(NodeSource::Host(host.into()), release, settings)
    }
}

/// One look at a host, from the point at which its kubelet has been searched for.
struct Discovery<'a> {
    daemons: Daemons<'a>,
    overrides: &'a Overrides,
    kubelet: Kubelet,
    /// The host as the kubelet sees it. One in a container resolves paths in its own mounts.
    kubelets_view: Host,
    configz: Option<&'a [u8]>,
    version_in_metrics: Option<Version>,
}

impl<'a> Discovery<'a> {
    fn new(
        host: &'a Host,
        processes: &'a Processes,
        overrides: &'a Overrides,
        answers: Option<&'a KubeletAnswers>,
    ) -> Self {
        // --kubelet-config asks what that file would do, so the running kubelet's own is ignored.
        let configz = match answers {
            Some(answers) if overrides.config.is_none() => answers.configz.as_deref().ok(),
            _ => None,
        };
        let mut kubelet = Kubelet::find(host, processes);
        if configz.is_some() && kubelet.presence == KubeletState::Absent {
            let why = Unknown::because("its API answers, but it has no process on this host");
            kubelet = Kubelet::hidden(&why);
        }
        let own_root = kubelet.presence.process().and_then(|process| {
            let pid = process.pid;
            host.timed(
                process.file("root"),
                move |root, _| Ok(root.of_process(pid)),
            )
            .ok()?
        });
        Self {
            daemons: Daemons { host, processes },
            overrides,
            kubelet,
            kubelets_view: own_root.map_or_else(|| host.clone(), |root| host.at(root)),
            configz,
            version_in_metrics: answers.and_then(|answers| answers.version.clone().ok()),
        }
    }

    fn node(&self) -> Node {
        let host = self.daemons.host;
        let (release, written) = self.release_and_written_settings();
        let settings = match self.configz {
            Some(configz) => self.read_settings(release.version, Some(configz)),
            None => written.clone(),
        };
        let policy = &settings.policy;
        let root_dir = absolute(self.launch(), policy.setting(Key::RootDir).text());
        let runtime = self.daemons.runtime(
            policy,
            self.launch(),
            self.overrides.runtime_root.as_deref(),
        );
        let mounts = Mounts::of_host(host);
        let plan = self.plan(policy, &root_dir, &runtime, &mounts);
        let logs = logs_directory(policy, &runtime).and_then(|logs| mounts.locate(&logs));
        let is_docker = runtime.kind == Some(RuntimeKind::Docker);

        let filesystems = plan.disks.each_ref().map(placement);
        let nodefs_size = plan.disks[0]
            .clone()
            .and_then(|nodefs| Ok(host.size_of(nodefs)?));
        let facts = HostFacts {
            kubelet: self.kubelet.clone(),
            runtime_storage: runtime.storage.clone(),
            plan: Arc::new(plan),
            kernel: KernelFacts::read(host),
            docker: is_docker.then(|| DockerFacts::read(&self.daemons, &mounts, &runtime)),
            root_link: symlink(host, root_dir.clone())
                .or_else(|| symlink(host, root_dir.join("pods"))),
            unverified: self.changed_since_start(&settings),
            next_start: None,
            misplaced: misplaced::find(
                &self.kubelets_view,
                self.next_launch().or(self.launch()),
                &settings,
            ),
        };
        let mut node = Node {
            platform: self
                .launch()
                .and_then(|launch| platform::find(host, launch)),
            root_dir,
            runtime: runtime.kind,
            layout: layout_of(&filesystems),
            filesystems,
            logs: placement(&logs),
            memory: host
                .timed("/proc/meminfo", |root, _| MemoryCapacity::read(root))
                .map_err(Unknown::from),
            active_file: host
                .timed("/sys/fs/cgroup", |root, _| {
                    Hierarchy::detect(root)?.active_file(root)
                })
                .map_err(Unknown::from),
            nodefs_size,
            missing_imagefs: self.missing_imagefs(&runtime),
            is_sandbox: self.is_sandbox(),
            ..Node::new(NodeSource::Host(facts.into()), release, settings)
        };

        node.refusals = refusals(&node, &written.policy, self.launch().is_some());
        let next_start = self.next_start(&node, written.policy);
        if let NodeSource::Host(facts) = &mut node.source {
            facts.next_start = next_start;
        }
        node
    }

    fn process(&self) -> Option<&Process> {
        self.kubelet.presence.process()
    }

    fn launch(&self) -> Option<&Launch> {
        self.kubelet.launch.as_ref().ok()?.as_ref()
    }

    fn next_launch(&self) -> Option<&Launch> {
        self.kubelet.next.as_ref().ok()?.as_ref()
    }

    fn read_settings(&self, version: Version, configz: Option<&[u8]>) -> Settings {
        let launch = self.kubelet.launch.as_ref().map(Option::as_ref);
        Settings::read(
            &self.kubelets_view,
            launch,
            version,
            configz,
            self.overrides,
        )
    }

    /// The kubelet's version, and the settings that its flags and files give it.
    fn release_and_written_settings(&self) -> (KubeletRelease, Settings) {
        let release = match (
            self.overrides.version,
            self.version_in_metrics,
            self.launch(),
        ) {
            (None, Some(version), _) => KubeletRelease::measured(version, "the kubelet's /metrics"),
            (None, None, Some(launch)) => {
                KubeletRelease::learn(self.daemons.host, &self.kubelet.presence, launch)
            }
            (given, ..) => KubeletRelease::given_or_newest(given),
        };
        let written = self.read_settings(release.version, None);
        let must_be_older = release.is_assumed()
            && release.version == Version::NEWEST
            && self
                .launch()
                .is_some_and(|launch| may_use_dockershim(launch, &written.policy))
            && self.daemons.only_docker();
        if !must_be_older {
            return (release, written);
        }
        let version = Fact::Dockershim.newest();
        let release = KubeletRelease::assumed(version, "the last that drives Docker itself");
        (release, self.read_settings(version, None))
    }

    fn plan(
        &self,
        policy: &Policy,
        root_dir: &Path,
        runtime: &Runtime,
        mounts: &Mounts,
    ) -> SamplingPlan {
        let Daemons { host, processes } = self.daemons;
        let own_mounts = self
            .process()
            .and_then(|process| Mounts::of_process(host, &self.kubelets_view, process));
        let nodefs = mounts.locate_within(own_mounts.as_ref(), root_dir);
        let [imagefs, containerfs] = mounts.locate_storage(&runtime.storage);

        let cgroups_of = |process: &Process| host.read_text(process.file("cgroup")).ok();
        let kubelets_cgroups = self.process().and_then(cgroups_of);
        let runtime_process = runtime
            .kind
            .and_then(|kind| processes.named(kind.program()).next());
        let started = self.process().and_then(|process| process.started(host));
        SamplingPlan {
            version: policy.version(),
            memory: MemoryRules::new(policy, kubelets_cgroups.clone(), started),
            daemons: [kubelets_cgroups, runtime_process.and_then(cgroups_of)],
            disks: [nodefs, imagefs, containerfs],
        }
    }

    /// With `/configz` the settings are known, whatever the files hold now.
    fn changed_since_start(&self, settings: &Settings) -> Vec<PathBuf> {
        if self.configz.is_some() {
            return Vec::new();
        }
        let Some(started) = self
            .process()
            .and_then(|process| process.started(self.daemons.host))
        else {
            return Vec::new();
        };
        let files = settings.files.iter();
        files
            .filter(|file| self.kubelets_view.changed_after(file, started))
            .cloned()
            .collect()
    }

    fn next_start(&self, node: &Node, written: Policy) -> Option<NextStart> {
        self.process()?;
        let policy = match self.next_launch() {
            Some(next) => {
                let version = node.release.version;
                Settings::read(
                    &self.kubelets_view,
                    Ok(Some(next)),
                    version,
                    None,
                    self.overrides,
                )
                .policy
            }
            None => written,
        };
        Some(NextStart {
            refusals: refusals(node, &policy, true),
            runtime_root: node
                .runtime_storage()
                .ok()
                .map(|storage| storage.root.clone()),
            policy,
        })
    }

    fn missing_imagefs(&self, runtime: &Runtime) -> Option<PathBuf> {
        self.launch()?;
        let host = self.daemons.host;
        let storage = runtime.storage.as_ref().ok()?;
        let directory = storage.images.first()?;
        if host.exists(directory) != Ok(false) {
            return None;
        }
        // A runtime that has never run has no directories yet, and that is no fault.
        let has_run = host.exists(storage.root.join("io.containerd.metadata.v1.bolt")) == Ok(true);
        (has_run || storage.is_proxied).then(|| directory.clone())
    }

    fn is_sandbox(&self) -> bool {
        if let Some(launch) = self.launch() {
            let provider = launch.args.value(&["provider-id"]).unwrap_or_default();
            if provider.starts_with("kind://") || launch.binary.starts_with("/var/lib/minikube") {
                return true;
            }
        }
        self.daemons.host.exists("/kind/version") == Ok(true)
    }
}

/// Swap and cgroup v1 are no fault of a machine that has no kubelet.
fn refusals(node: &Node, policy: &Policy, has_kubelet: bool) -> Vec<Refusal> {
    let mut refusals = node.refusals_under(policy);
    if has_kubelet && let Ok(host) = node.host() {
        refusals.extend(host.kernel.refusals(policy, &node.release));
    }
    refusals
}

fn placement(location: &Result<Location, Unknown>) -> Result<Placement, Unknown> {
    Ok(location.as_ref()?.placement())
}

fn symlink(host: &Host, path: PathBuf) -> Option<Symlink> {
    Some(Symlink {
        target: host.link_target(&path)?,
        path,
    })
}

/// Under Docker the pod log directory holds only links.
fn logs_directory(policy: &Policy, runtime: &Runtime) -> Result<PathBuf, Unknown> {
    if runtime.kind == Some(RuntimeKind::Docker) {
        Ok(runtime.storage.as_ref()?.root.join("containers"))
    } else {
        Ok(policy.setting(Key::PodLogsDir).text().into())
    }
}

fn may_use_dockershim(launch: &Launch, policy: &Policy) -> bool {
    *policy.setting(Key::RuntimeEndpoint).origin() == Origin::Default
        && !launch.args.has(&["config-dir"])
}
