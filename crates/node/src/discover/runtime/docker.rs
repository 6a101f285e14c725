//! Docker's data-root, its log settings and its image store.

use std::path::PathBuf;

use evictcast_formats::base::text::syntax_fault;
use evictcast_formats::base::unknown::Unknown;
use serde_json::Value;

use super::{Daemons, Storage, containerd, socket_path};
use crate::discover::args::Args;
use crate::discover::version::packaged;
use crate::host::root::{ReadError, optional};

pub(super) const CONFIG: &str = "/etc/docker/daemon.json";
/// With dockershim, cAdvisor prefers a mount on one of these to the data-root's own.
const DRIVER_DIRECTORIES: [&str; 6] = [
    "overlay2",
    "overlay",
    "aufs",
    "btrfs",
    "zfs",
    "devicemapper",
];

pub(super) fn storage(daemons: &Daemons, uses_dockershim: bool) -> Result<Storage, Unknown> {
    let daemon = Daemon::load(daemons)?;
    let mut storage = daemon.storage();
    if uses_dockershim {
        let flag = daemon.args.value(&["storage-driver", "s"]);
        if flag.or(daemon.config["storage-driver"].as_str()) == Some("devicemapper") {
            return Err(Unknown::because(
                "the kubelet measures devicemapper's thin pool, which evictcast cannot read",
            ));
        }
        storage
            .images
            .extend(DRIVER_DIRECTORIES.map(|name| storage.root.join(name)));
    }
    Ok(storage)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Docker {
    /// Its `daemon.json`.
    pub file: String,
    pub log_driver: String,
    pub has_log_limit: bool,
    /// Whether containerd keeps its layers, or why that cannot be told.
    pub uses_containerd_store: Result<bool, Unknown>,
    /// Where containerd would keep them.
    pub snapshots: Result<PathBuf, Unknown>,
}

pub(super) fn settings(daemons: &Daemons) -> Result<Docker, Unknown> {
    let daemon = Daemon::load(daemons)?;
    let args = &daemon.args;
    let config = &daemon.config;
    let root = daemon.storage().root;
    let values = |name| args.all(name).filter_map(|flag| flag.value.as_deref());
    let feature = values(&["feature"])
        .find_map(|value| value.strip_prefix("containerd-snapshotter"))
        .map(|rest| rest != "=false");
    let has_classic_driver = args.has(&["storage-driver", "s"])
        || config["storage-driver"]
            .as_str()
            .is_some_and(|name| name != "overlayfs");
    let uses_containerd_store = match feature
        .or(config["features"]["containerd-snapshotter"].as_bool())
    {
        Some(is_on) => Ok(is_on),
        None if has_classic_driver || daemons.host.exists(root.join("overlay2")) == Ok(true) => {
            Ok(false)
        }
        None => major_version(daemons)
            .map(|major| major >= 29)
            .ok_or(Unknown::because("Docker's version is unknown")),
    };
    // With no containerd on the system, Docker runs its own inside the data-root.
    let socket = args
        .value(&["containerd"])
        .or(config["containerd"].as_str())
        .map(socket_path);
    let snapshots = if socket.is_some() || containerd::is_present(daemons) {
        containerd::storage(daemons, socket.as_deref(), None).and_then(|storage| {
            Ok(storage
                .ok_or(Unknown::because("its containerd was not found"))?
                .images
                .remove(0))
        })
    } else {
        Ok(root)
    };
    Ok(Docker {
        log_driver: args
            .value(&["log-driver"])
            .or(config["log-driver"].as_str())
            .unwrap_or("json-file")
            .to_owned(),
        has_log_limit: values(&["log-opt"]).any(|option| option.starts_with("max-size="))
            || !config["log-opts"]["max-size"].is_null(),
        file: daemon.file.clone(),
        uses_containerd_store,
        snapshots,
    })
}

fn major_version(daemons: &Daemons) -> Option<u32> {
    let version = packaged(daemons.host, &["docker-ce", "docker.io", "moby-engine"])?;
    // A package's version may start with an epoch, as in 5:29.1.2.
    version.rsplit(':').next()?.split('.').next()?.parse().ok()
}

struct Daemon {
    args: Args,
    file: String,
    config: Value,
}

impl Daemon {
    fn load(daemons: &Daemons) -> Result<Self, Unknown> {
        let args = daemons.args("dockerd", "docker")?;
        let file = args.value(&["config-file"]).unwrap_or(CONFIG).to_owned();
        let text = optional(daemons.host.read_text(&file))?.filter(|text| !text.trim().is_empty());
        let config = serde_json::from_str(text.as_deref().unwrap_or("{}")).map_err(|error| {
            ReadError::invalid(
                &file,
                format!("is not valid JSON: {}", syntax_fault(&error)),
            )
        })?;
        Ok(Self { args, file, config })
    }

    fn storage(&self) -> Storage {
        let text = |key: &str| self.config[key].as_str().filter(|text| !text.is_empty());
        match (
            self.args.value(&["data-root", "g", "graph"]),
            text("data-root").or(text("graph")),
        ) {
            (Some(root), _) => Storage::at(root, "dockerd flag"),
            (None, Some(root)) => Storage::at(root, &self.file),
            (None, None) => Storage::at(super::RuntimeKind::Docker.default_root(), "default"),
        }
    }
}
