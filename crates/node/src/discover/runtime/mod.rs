//! Which container runtime the kubelet uses, and where that keeps its data.

mod containerd;
mod crio;
mod docker;
mod toml_file;

use std::path::{Path, PathBuf};

pub use docker::Docker;
use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Key, Origin, Policy};

use super::args::Args;
use super::kubelet::Launch;
use super::systemd::Service;
use crate::host::Host;
use crate::host::processes::Processes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename = "RuntimeName", rename_all = "kebab-case")]
pub enum RuntimeKind {
    Docker,
    Containerd,
    #[serde(rename = "cri-o", alias = "crio")]
    Crio,
}

impl RuntimeKind {
    pub fn default_root(self) -> &'static str {
        match self {
            Self::Docker => "/var/lib/docker",
            Self::Containerd => "/var/lib/containerd",
            Self::Crio => "/var/lib/containers/storage",
        }
    }
    /// The name of its daemon's process.
    pub fn program(self) -> &'static str {
        match self {
            Self::Docker => "dockerd",
            Self::Containerd => "containerd",
            Self::Crio => "crio",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Containerd => "containerd",
            Self::Crio => "cri-o",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runtime {
    /// `None` for an endpoint that belongs to no runtime we know.
    pub kind: Option<RuntimeKind>,
    pub storage: Result<Storage, Unknown>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    /// Docker's data-root, containerd's root or CRI-O's graphroot, as configured.
    pub root: PathBuf,
    /// The file or the flag that set `root`.
    pub origin: String,
    /// The kubelet's imagefs is whichever of these is on the deepest mount.
    pub images: Vec<PathBuf>,
    /// Where writable layers are, if not with the images.
    pub containers: Option<PathBuf>,
    /// CRI-O's image store.
    pub store: Option<PathBuf>,
    /// Whether another daemon than the runtime holds the images, so that nothing need create their
    /// directory.
    pub is_proxied: bool,
}

impl Storage {
    fn at(root: &str, origin: impl Into<String>) -> Self {
        let root: PathBuf = Path::new("/").join(root).components().collect();
        Self {
            images: vec![root.clone()],
            root,
            origin: origin.into(),
            containers: None,
            store: None,
            is_proxied: false,
        }
    }
}

/// The runtimes' daemons on one host.
pub struct Daemons<'a> {
    pub host: &'a Host,
    pub processes: &'a Processes,
}

impl Daemons<'_> {
    /// The runtime of a kubelet with these settings. `launch` is `None` if there is no kubelet.
    pub fn runtime(
        &self,
        policy: &Policy,
        launch: Option<&Launch>,
        root: Option<&Path>,
    ) -> Runtime {
        let endpoint = policy.setting(Key::RuntimeEndpoint);
        let is_set = !matches!(endpoint.origin(), Origin::Default | Origin::Unknown);
        let socket = socket_path(endpoint.text());
        let name = Path::new(&socket)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let bundled = launch.and_then(|launch| launch.containerd.as_ref());

        // A distribution that brings its own containerd never used dockershim by default.
        let uses_dockershim = policy.uses_dockershim() && bundled.is_none();
        let kind = if launch.is_none() && !is_set {
            self.installed()
        } else if name.contains("docker") || uses_dockershim {
            RuntimeKind::Docker
        } else if name.contains("crio") {
            RuntimeKind::Crio
        } else {
            RuntimeKind::Containerd
        };
        let found = match kind {
            RuntimeKind::Docker => docker::storage(self, policy.uses_dockershim()).map(Some),
            RuntimeKind::Crio => crio::storage(self).map(Some),
            RuntimeKind::Containerd => {
                containerd::storage(self, is_set.then_some(&socket), bundled)
            }
        };
        let unknown_runtime = || {
            Unknown::because(format!(
                "no known runtime listens on {socket}; give its data directory as --runtime-root"
            ))
        };
        Runtime {
            kind: (found != Ok(None)).then_some(kind),
            storage: match root {
                Some(root) => Ok(Storage::at(
                    &root.to_string_lossy(),
                    Origin::Override.to_string(),
                )),
                None => found.and_then(|storage| storage.ok_or_else(unknown_runtime)),
            },
        }
    }

    pub fn docker(&self) -> Result<Docker, Unknown> {
        docker::settings(self)
    }

    /// Whether Docker is here and no containerd could serve a kubelet, which means dockershim.
    pub(crate) fn only_docker(&self) -> bool {
        self.host.exists("/run/dockershim.sock") == Ok(true)
            || (self.installed() == RuntimeKind::Docker && !containerd::serves_cri(self))
    }

    /// The likeliest runtime when no kubelet names one. Docker hosts run containerd too.
    fn installed(&self) -> RuntimeKind {
        let has = |name, file| {
            self.processes.named(name).next().is_some() || self.host.exists(file) == Ok(true)
        };
        if has("crio", "/etc/crio") {
            RuntimeKind::Crio
        } else if has("dockerd", docker::CONFIG) {
            RuntimeKind::Docker
        } else {
            RuntimeKind::Containerd
        }
    }

    /// The arguments of each such process, or with none running, those that its unit would give.
    fn launches(&self, program: &str, unit: &str) -> Result<Vec<Args>, Unknown> {
        let running: Vec<Args> = self
            .processes
            .named(program)
            .map(|process| Args::of(&process.words[1..]))
            .collect();
        match self.processes.unread.get(program) {
            Some(why) => Err(why.clone()),
            None if !running.is_empty() => Ok(running),
            None => {
                let start = Service::load(self.host, unit)?.and_then(|unit| unit.start_of(program));
                Ok(start.map(|(_, args)| args).into_iter().collect())
            }
        }
    }

    fn args(&self, program: &str, unit: &str) -> Result<Args, Unknown> {
        Ok(self
            .launches(program, unit)?
            .into_iter()
            .next()
            .unwrap_or_default())
    }
}

/// Normalises an endpoint, so that two spellings of one socket compare equal.
fn socket_path(endpoint: &str) -> String {
    let path = endpoint.trim_start_matches("unix://");
    path.strip_prefix("/var")
        .filter(|rest| rest.starts_with("/run/"))
        .unwrap_or(path)
        .to_owned()
}
