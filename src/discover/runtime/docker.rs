//! Docker's data-root.

use serde_json::Value;

use super::{Daemons, Storage};
use crate::discover::args::Args;
use crate::host::root::{ReadError, optional};

pub const CONFIG: &str = "/etc/docker/daemon.json";
/// With dockershim, cAdvisor prefers a mount on one of these to the data-root's own.
const DRIVER_DIRECTORIES: [&str; 6] =
    ["overlay2", "overlay", "aufs", "btrfs", "zfs", "devicemapper"];

pub fn storage(daemons: &Daemons, uses_dockershim: bool) -> Result<Storage, String> {
    let mut storage = Daemon::load(daemons)?.storage();
    if uses_dockershim {
        storage.images.extend(DRIVER_DIRECTORIES.map(|name| storage.root.join(name)));
    }
    Ok(storage)
}

struct Daemon {
    args: Args,
    file: String,
    config: Value,
}

impl Daemon {
    fn load(daemons: &Daemons) -> Result<Self, String> {
        let args = daemons.args("dockerd", "docker")?;
        let file = args.value(&["config-file"]).unwrap_or(CONFIG).to_owned();
        let text = optional(daemons.host.read_text(&file))?.filter(|text| !text.trim().is_empty());
        let config = serde_json::from_str(text.as_deref().unwrap_or("{}"))
            .map_err(|error| ReadError::unfit(&file, format!("is not valid JSON: {error}")))?;
        Ok(Self { args, file, config })
    }

    fn storage(&self) -> Storage {
        let text = |key: &str| self.config[key].as_str().filter(|text| !text.is_empty());
        match (self.args.value(&["data-root", "g", "graph"]), text("data-root").or(text("graph"))) {
            (Some(root), _) => Storage::at(root, "dockerd flag"),
            (None, Some(root)) => Storage::at(root, &self.file),
            (None, None) => Storage::at("/var/lib/docker", "default"),
        }
    }
}
