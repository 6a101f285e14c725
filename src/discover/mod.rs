//! Finding the kubelet's and the runtime's effective settings.

pub mod args;
mod disks;
pub mod ground;
pub mod kubelet;
pub mod runtime;
pub mod settings;
mod systemd;
pub mod version;

use std::path::PathBuf;
use std::sync::Arc;

use evictcast_signals::{Fact, Filesystem, Key, Layout, Origin, Policy, Refusal};

use crate::host::Host;
use crate::host::filesystem::Location;
use crate::host::memory::MemoryRules;
use crate::host::processes::Processes;
use crate::host::sampler::Plan;
use disks::Mounts;
use ground::Ground;
use kubelet::{Kubelet, Launch, Presence};
use runtime::{Daemons, Runtime};
use settings::{Overrides, Settings, absolute};
use version::Release;

const PROCESS_NAMES: &[&str] = &[
    "kubelet",
    "hyperkube",
    "kubelite",
    "k3s-server",
    "k3s-agent",
    "k3s",
    "containerd",
    "dockerd",
    "crio",
];

/// All that is known of a node, but for its load.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub kubelet: Kubelet,
    pub release: Release,
    pub settings: Settings,
    pub root_dir: PathBuf,
    pub runtime: Runtime,
    pub ground: Ground,
    pub plan: Arc<Plan>,
    /// Why the kubelet would not start with its arguments and its files as they now are.
    pub refusals: Vec<Refusal>,
    /// Files that were changed after the running kubelet read them.
    pub unverified: Vec<PathBuf>,
}

pub fn scan(host: &Host) -> Processes {
    Processes::scan(host, PROCESS_NAMES)
}

impl Node {
    pub fn discover(host: &Host, processes: &Processes, overrides: &Overrides) -> Self {
        let kubelet = Kubelet::find(host, processes);
        let process = kubelet.presence.process();
        let launch = kubelet.launch.as_ref().map(Option::as_ref).map_err(String::as_str);
        let found = launch.ok().flatten();
        // A kubelet in a container resolves paths in its own mounts.
        let own_root = process.and_then(|process| {
            let pid = process.pid;
            host.guard(process.file("root"), move |root, _| Ok(root.of_process(pid))).ok()?
        });
        let view = own_root.map_or_else(|| host.clone(), |root| host.at(root));

        let daemons = Daemons { host, processes };
        let mut release = match (overrides.version, found) {
            (Some(version), _) => Release::known(version, "--kubelet-version"),
            (None, Some(launch)) => Release::learn(host, &kubelet.presence, launch),
            (None, None) => Release::newest(),
        };
        let mut settings = Settings::read(&view, launch, release.version, overrides);
        if release == Release::newest()
            && found.is_some_and(|l| may_use_dockershim(l, &settings.policy))
            && daemons.only_docker()
        {
            release =
                Release::assumed(Fact::Dockershim.newest(), "the last that drives Docker itself");
            settings = Settings::read(&view, launch, release.version, overrides);
        }
        let policy = &settings.policy;

        let root_dir = absolute(found, policy.setting(Key::RootDir).text());
        let runtime = daemons.runtime(policy, found, overrides.runtime_root.as_deref());
        let mounts = Mounts::of_host(host);
        let own_mounts = process.and_then(|process| Mounts::of_process(host, &view, process));
        let nodefs = mounts.locate_within(own_mounts.as_ref(), &root_dir);
        let [imagefs, containerfs] = mounts.locate_storage(&runtime.storage);
        let ground = Ground::read(host, &nodefs);
        let membership = process.and_then(|process| host.read_text(process.file("cgroup")).ok());
        let plan = Plan {
            version: release.version,
            memory: MemoryRules::new(policy, membership),
            disks: [nodefs, imagefs, containerfs],
        };

        let started = process.and_then(|process| process.started(host));
        let is_newer =
            |file: &&PathBuf| started.is_some_and(|started| view.changed_after(file, started));
        Self {
            unverified: settings.files.iter().filter(is_newer).cloned().collect(),
            refusals: ground.refusals(policy, found.map(|_| &release)),
            plan: Arc::new(plan),
            kubelet,
            release,
            settings,
            root_dir,
            runtime,
            ground,
        }
    }

    /// A node of which nothing has been read, for the agent to sample until discovery returns.
    pub fn undiscovered(overrides: &Overrides) -> Self {
        let why = || "the search for the kubelet has not finished".to_owned();
        let release = Release::newest();
        let settings = Settings::without_host(
            Some(why()),
            overrides.version.unwrap_or(release.version),
            overrides,
        );
        let policy = &settings.policy;
        let plan = Plan {
            version: policy.version(),
            memory: MemoryRules::new(policy, None),
            disks: [Err(why()), Err(why()), Err(why())],
        };
        Self {
            kubelet: Kubelet {
                presence: Presence::Hidden(why()),
                launch: Err(why()),
                next: Ok(None),
            },
            root_dir: absolute(None, policy.setting(Key::RootDir).text()),
            runtime: Runtime { kind: None, storage: Err(why()) },
            ground: Ground::unread(&why()),
            plan: Arc::new(plan),
            refusals: Vec::new(),
            unverified: Vec::new(),
            release,
            settings,
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    pub fn disk(&self, role: Filesystem) -> Result<&Location, &str> {
        self.plan.disks[role as usize].as_ref().map_err(String::as_str)
    }

    pub fn layout(&self) -> Option<Layout> {
        disks::layout(&self.plan.disks)
    }
}

fn may_use_dockershim(launch: &Launch, policy: &Policy) -> bool {
    *policy.setting(Key::RuntimeEndpoint).origin() == Origin::Default
        && !launch.args.has(&["config-dir"])
}
