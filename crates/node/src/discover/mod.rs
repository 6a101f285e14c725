//! Finding the kubelet's and the runtime's effective settings.

pub mod args;
pub mod disks;
pub mod host_facts;
pub mod kubelet;
pub mod log_and_docker_facts;
pub mod misplaced;
mod platform;
pub mod pod_leftovers;
pub mod reported;
pub mod runtime;
pub mod settings;
mod systemd;
pub mod version;

use std::path::PathBuf;
use std::sync::Arc;

use evictcast_signals::Fact;
use evictcast_signals::Filesystem;
use evictcast_signals::Key;
use evictcast_signals::Layout;
use evictcast_signals::Origin;
use evictcast_signals::Policy;
use evictcast_signals::Refusal;
use evictcast_signals::Signal;
use evictcast_signals::Threshold;
use evictcast_signals::Version;

use crate::host::Host;
use crate::host::filesystem::Location;
use crate::host::memory::MemoryCapacity;
use crate::host::memory::MemoryRules;
use crate::host::processes::Processes;
use crate::host::sampler::SamplingPlan;
use disks::Mounts;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::platform::NodeSize;
use evictcast_formats::platform::Platform;
use host_facts::HostFacts;
use kubelet::Kubelet;
use kubelet::KubeletState;
use kubelet::Launch;
use log_and_docker_facts::LogAndDockerFacts;
use misplaced::MisplacedSettings;
use runtime::Daemons;
use runtime::Runtime;
use settings::Overrides;
use settings::Settings;
use settings::absolute;
use version::KubeletRelease;

const RUNTIME_NAMES: [&str; 3] = ["containerd", "dockerd", "crio"];

/// Everything that is known of a node, except its present load.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub kubelet: Kubelet,
    pub release: KubeletRelease,
    /// The settings in force.
    pub settings: Settings,
    pub root_dir: PathBuf,
    pub runtime: Runtime,
    pub host_facts: HostFacts,
    pub log_and_docker: LogAndDockerFacts,
    pub plan: Arc<SamplingPlan>,
    /// Why the kubelet would not start with its arguments and its files as they now are.
    pub refusals: Vec<Refusal>,
    /// Files that were changed after the running kubelet read them.
    pub unverified: Vec<PathBuf>,
    /// Set if a kubelet is running.
    pub next_start: Option<NextStart>,
    pub misplaced: Vec<MisplacedSettings>,
    /// What generates the kubelet's settings, if that is known.
    pub platform: Option<&'static Platform>,
    /// The capacities that the user stated, where there is no node.
    pub stated_size: NodeSize,
    /// Set if the kubelet was asked.
    pub answers: Option<KubeletAnswers>,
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
        // --kubelet-config asks what that file would do, so the running kubelet's /configz is
        // ignored.
        let configz = answers.as_ref().and_then(|answers| answers.configz.as_deref().ok());
        let configz = configz.filter(|_| overrides.config.is_none());
        let mut kubelet = Kubelet::find(host, processes);
        if configz.is_some() && kubelet.presence == KubeletState::Absent {
            kubelet = Kubelet::hidden("its API answers, but it has no process on this host");
        }
        let process = kubelet.presence.process();
        let launch = kubelet.launch.as_ref().map(Option::as_ref).map_err(String::as_str);
        let found = launch.ok().flatten();
        // A kubelet in a container resolves paths in its own mounts.
        let own_root = process.and_then(|process| {
            let pid = process.pid;
            host.timed(process.file("root"), move |root, _| Ok(root.of_process(pid))).ok()?
        });
        let view = own_root.map_or_else(|| host.clone(), |root| host.at(root));

        let daemons = Daemons { host, processes };
        let told = answers.as_ref().and_then(|answers| answers.version.as_ref().ok());
        let mut release = match (overrides.version, told, found) {
            (Some(version), ..) => KubeletRelease::known(version, "--kubelet-version"),
            (None, Some(version), _) => KubeletRelease::known(*version, "the kubelet's /metrics"),
            (None, None, Some(launch)) => KubeletRelease::learn(host, &kubelet.presence, launch),
            (None, None, None) => KubeletRelease::newest(),
        };
        let read =
            |launch, version, configz| Settings::read(&view, launch, version, configz, overrides);
        let mut written = read(launch, release.version, None);
        if release.is_assumed
            && release.version == Version::NEWEST
            && found.is_some_and(|launch| may_use_dockershim(launch, &written.policy))
            && daemons.only_docker()
        {
            let why = "the last that drives Docker itself";
            release = KubeletRelease::assumed(Fact::Dockershim.newest(), why);
            written = read(launch, release.version, None);
        }
        let settings =
            configz.map_or_else(|| written.clone(), |_| read(launch, release.version, configz));
        let policy = &settings.policy;

        let root_dir = absolute(found, policy.setting(Key::RootDir).text());
        let runtime = daemons.runtime(policy, found, overrides.runtime_root.as_deref());
        let mounts = Mounts::of_host(host);
        let own_mounts = process.and_then(|process| Mounts::of_process(host, &view, process));
        let nodefs = mounts.locate_within(own_mounts.as_ref(), &root_dir);
        let [imagefs, containerfs] = mounts.locate_storage(&runtime.storage);
        let host_facts = HostFacts::read(
            host,
            &nodefs,
            runtime.storage.as_ref().ok().filter(|_| found.is_some()),
        );
        let membership = process.and_then(|process| host.read_text(process.file("cgroup")).ok());
        let started = process.and_then(|process| process.started(host));
        let runtime_process = runtime.kind.and_then(|kind| processes.named(kind.program()).next());
        let plan = SamplingPlan {
            version: release.version,
            daemons: [
                membership.clone(),
                runtime_process.and_then(|process| host.read_text(process.file("cgroup")).ok()),
            ],
            memory: MemoryRules::new(policy, membership, started),
            disks: [nodefs, imagefs, containerfs],
        };

        let next = kubelet.next.as_ref().ok().and_then(Option::as_ref);
        let next_start = process.map(|_| {
            let policy_of = |next| read(Ok(Some(next)), release.version, None).policy;
            let policy = next.map_or_else(|| written.policy.clone(), policy_of);
            let runtime_root = runtime.storage.as_ref().ok().map(|storage| storage.root.clone());
            NextStart {
                refusals: host_facts.refusals(&policy, Some(&release)),
                policy,
                runtime_root,
            }
        });
        let started = started.filter(|_| configz.is_none());
        let is_newer =
            |file: &&PathBuf| started.is_some_and(|started| view.changed_after(file, started));
        Self {
            unverified: settings.files.iter().filter(is_newer).cloned().collect(),
            refusals: host_facts.refusals(&written.policy, found.map(|_| &release)),
            log_and_docker: LogAndDockerFacts::read(
                &daemons, &mounts, found, policy, &root_dir, &runtime,
            ),
            misplaced: misplaced::find(&view, next.or(found), &settings),
            platform: found.and_then(|launch| platform::find(host, launch)),
            stated_size: NodeSize::default(),
            plan: Arc::new(plan),
            kubelet,
            release,
            settings,
            root_dir,
            runtime,
            host_facts,
            next_start,
            answers,
        }
    }

    /// A node of which nothing has been read, for this reason. Only the overrides are known.
    pub fn unread(overrides: &Overrides, why: &str) -> Self {
        let release = overrides.version.map_or_else(KubeletRelease::newest, |version| {
            KubeletRelease::known(version, "--kubelet-version")
        });
        let unread = Settings::without_launch(Some(why), release.version, overrides);
        let settings = Settings::overridden(unread, overrides);
        let policy = &settings.policy;
        let plan = SamplingPlan {
            version: release.version,
            memory: MemoryRules::new(policy, None, None),
            daemons: [None, None],
            disks: [(); 3].map(|()| Err(why.to_owned())),
        };
        Self {
            kubelet: Kubelet::hidden(why),
            root_dir: absolute(None, policy.setting(Key::RootDir).text()),
            runtime: Runtime { kind: None, storage: Err(why.to_owned()) },
            host_facts: HostFacts::unread(why),
            log_and_docker: LogAndDockerFacts::unread(why),
            plan: Arc::new(plan),
            refusals: policy.refusals().to_vec(),
            unverified: Vec::new(),
            next_start: None,
            misplaced: Vec::new(),
            answers: None,
            platform: None,
            stated_size: NodeSize::default(),
            release,
            settings,
        }
    }

    /// A node that has only the given settings, as if they were all of its kubelet's.
    pub fn of_settings(overrides: &Overrides, size: NodeSize, why: &str) -> Self {
        let mut node = Self {
            settings: overrides.settings(),
            stated_size: size,
            ..Self::unread(overrides, why)
        };
        let unknown = || "it needs the node's size, which --node-size gives".to_owned();
        node.host_facts.memory =
            size.memory.map(|total| MemoryCapacity { total, hugepages: 0 }).ok_or_else(unknown);
        node.host_facts.nodefs_size = size.nodefs.ok_or_else(unknown);
        node.refusals = node.host_facts.refusals(node.policy(), None);
        node
    }

    /// Whether nothing that every Linux machine has could be read.
    pub fn is_no_host(&self) -> bool {
        self.launch().is_none()
            && !self.is_remote()
            && self.host_facts.memory.is_err()
            && self.plan.disks.iter().all(Result::is_err)
    }

    /// The platform that would overwrite an edit of this file.
    pub fn generator_of(&self, file: &str) -> Option<&'static Platform> {
        let is_given = self.settings.given.as_ref().is_some_and(|given| given.file == file);
        // These are what a platform's users edit themselves.
        let is_source = |platform: &&Platform| match platform.name {
            "kubeadm" => file != "/var/lib/kubelet/config.yaml",
            _ => {
                file.starts_with("/etc/rancher/")
                    || (platform.name == "k0s" && file.contains("/systemd/"))
            }
        };
        self.platform.filter(|platform| !is_given && !is_source(platform))
    }

    pub fn is_remote(&self) -> bool {
        self.kubelet.presence.remote().is_some()
    }

    /// The launch of the kubelet, if one was found.
    pub fn launch(&self) -> Option<&Launch> {
        self.kubelet.launch.as_ref().ok()?.as_ref()
    }

    pub fn thresholds(&self) -> Vec<Threshold> {
        self.policy().thresholds(self.layout())
    }

    pub fn disk_of(&self, signal: Signal) -> Option<&Location> {
        self.disk(signal.filesystem()?).ok()
    }

    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    pub fn disk(&self, role: Filesystem) -> Result<&Location, &str> {
        self.plan.disks[role as usize].as_ref().map_err(String::as_str)
    }

    pub fn layout(&self) -> Option<Layout> {
        match (self.kubelet.presence.remote(), self.stated_size) {
            (Some(remote), _) => remote.layout,
            (_, NodeSize { imagefs: Some(_), .. }) => Some(Layout::Dedicated),
            (_, NodeSize { nodefs: Some(_), .. }) => Some(Layout::Single),
            _ => disks::layout(&self.plan.disks),
        }
    }
}

fn may_use_dockershim(launch: &Launch, policy: &Policy) -> bool {
    *policy.setting(Key::RuntimeEndpoint).origin() == Origin::Default
        && !launch.args.has(&["config-dir"])
}
