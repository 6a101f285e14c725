//! Finds the kubelet, running or stopped, and the arguments that it has or would get.

mod k0s;
mod k3s;
pub(crate) mod microk8s;

use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::Version;

use super::args::{Args, Word};
use super::systemd::Service;
use crate::host::Host;
use crate::host::processes::{Process, Processes};
use crate::host::root::ReadError;

/// The names of the processes that are a kubelet or have one inside.
pub const NAMES: [&str; 6] = [
    "kubelet",
    "hyperkube",
    "kubelite",
    "k3s-server",
    "k3s-agent",
    "k3s",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KubeletState {
    Running(Process),
    /// None is running, and the settings are those that it would start with, from this file.
    Stopped(PathBuf),
    /// The one whose settings we hold has exited, and no other has started.
    Exited,
    Absent,
    /// We could not look, for this reason.
    Hidden(Unknown),
}

impl KubeletState {
    pub fn process(&self) -> Option<&Process> {
        match self {
            Self::Running(process) => Some(process),
            _ => None,
        }
    }
}

/// Distributions whose way of configuring the kubelet differs from upstream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    K3s,
    Rke2,
    K0s,
    MicroK8s,
}

/// How a kubelet is started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    pub binary: PathBuf,
    pub args: Args,
    /// What relative paths start from, if not `/`.
    pub directory: Option<PathBuf>,
    /// The file that says how to start it, if the arguments are not a running process's.
    pub source: PathBuf,
    pub distribution: Option<Distribution>,
    /// Where a distribution that brings its own containerd keeps it.
    pub containerd: Option<Args>,
    /// The newest version that is started in this way.
    pub at_most: Option<Version>,
    /// Lines that systemd drops from the environment files.
    pub dropped: Vec<(String, Word)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kubelet {
    pub presence: KubeletState,
    /// The launch in force, `None` if there is no kubelet, or why it could not be read.
    pub launch: Result<Option<Launch>, Unknown>,
    /// What the next start would get, if one is running and that can be known.
    pub next: Result<Option<Launch>, Unknown>,
}

impl Kubelet {
    pub fn hidden(why: &Unknown) -> Self {
        Self {
            presence: KubeletState::Hidden(why.clone()),
            launch: Err(why.clone()),
            next: Ok(None),
        }
    }

    pub fn find(host: &Host, processes: &Processes) -> Self {
        let mut stopped = stopped(host).map_err(Unknown::from);
        let running = NAMES.iter().flat_map(|name| processes.named(name));
        for process in running {
            if let Some(launch) = of_process(host, process).transpose() {
                let mut launch = launch.map_err(Unknown::from);
                // A distribution rewrites its kubelet's settings at each start. We can only guess
                // at those, so they must not be compared with the running ones.
                if let Ok(launch) = &mut launch
                    && let Ok(Some(next)) = &mut stopped
                    && launch.distribution.or(next.distribution).is_some()
                {
                    launch.distribution = launch.distribution.or(next.distribution);
                    launch.containerd = launch.containerd.take().or(next.containerd.take());
                    stopped = Ok(None);
                }
                let presence = KubeletState::Running(process.clone());
                return Self {
                    presence,
                    launch: launch.map(Some),
                    next: stopped,
                };
            }
        }
        let unread = NAMES.iter().find_map(|name| processes.unread.get(*name));
        let (presence, launch) = match (unread.or(processes.hidden.as_ref()), stopped) {
            (Some(why), Ok(None)) => (KubeletState::Hidden(why.clone()), Err(why.clone())),
            (Some(why), launch) => (KubeletState::Hidden(why.clone()), launch),
            (None, Err(why)) => (KubeletState::Hidden(why.clone()), Err(why)),
            (None, Ok(Some(launch))) => (
                KubeletState::Stopped(launch.source.clone()),
                Ok(Some(launch)),
            ),
            (None, Ok(None)) => (KubeletState::Absent, Ok(None)),
        };
        Self {
            presence,
            launch,
            next: Ok(None),
        }
    }
}

/// `None` if the process turns out not to run a kubelet.
fn of_process(host: &Host, process: &Process) -> Result<Option<Launch>, ReadError> {
    // A script has its own name, but its command line starts with its interpreter.
    let is_program = |word: &String| Path::new(word).ends_with(&process.name);
    let program = process
        .words
        .iter()
        .take(2)
        .position(is_program)
        .unwrap_or(0);
    let mut args = Args::of(&process.words[program + 1..]);
    let subcommand = args.positionals.first().map(|word| word.text.clone());
    let launch = if args.has(&["version", "help", "h"]) {
        None
    } else {
        match (process.name.as_str(), subcommand.as_deref()) {
            ("kubelite", _) => microk8s::launch(host, args.value(&["kubelet-args-file"]))?,
            ("hyperkube", Some("kubelet")) => {
                args.positionals.remove(0);
                Some(Launch {
                    args,
                    ..Launch::default()
                })
            }
            ("kubelet", _) => Some(Launch {
                args,
                ..Launch::default()
            }),
            ("k3s-server", _) | ("k3s", Some("server")) => k3s::running(host, "server", args)?,
            ("k3s-agent", _) | ("k3s", Some("agent")) => k3s::running(host, "agent", args)?,
            _ => None,
        }
    };
    Ok(launch.map(|launch| Launch {
        binary: PathBuf::from(&process.words[program]),
        directory: host.link_target(process.file("cwd")),
        ..launch
    }))
}

fn stopped(host: &Host) -> Result<Option<Launch>, ReadError> {
    if let Some(service) = Service::load(host, "kubelet")?
        && let Some((binary, args)) = service.start_of("kubelet")
    {
        let Service {
            unit: source,
            directory,
            dropped,
            ..
        } = service;
        return Ok(Some(Launch {
            binary,
            args,
            directory,
            source,
            dropped,
            ..Launch::default()
        }));
    }
    for find in [k3s::stopped, k0s::stopped, |host: &Host| {
        microk8s::launch(host, None)
    }] {
        if let Some(launch) = find(host)? {
            return Ok(Some(launch));
        }
    }
    Ok(None)
}
