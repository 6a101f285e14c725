//! CRI-O's graphroot and image store, after cAdvisor's `addCrioImagesLabel`.

use std::path::Path;

use evictcast_formats::base::unknown::Unknown;

use super::toml_file::TomlFiles;
use super::{Daemons, Storage};
use crate::host::root::optional;

pub(super) fn storage(daemons: &Daemons) -> Result<Storage, Unknown> {
    let host = daemons.host;
    let args = daemons.args("crio", "crio")?;
    let mut files = TomlFiles::default();
    if files
        .add(host, Path::new("/etc/containers/storage.conf"))?
        .is_none()
    {
        files.add(host, Path::new("/usr/share/containers/storage.conf"))?;
    }
    files.add(
        host,
        Path::new(
            args.value(&["config", "c"])
                .unwrap_or("/etc/crio/crio.conf"),
        ),
    )?;
    let directory = args
        .value(&["config-dir", "d"])
        .unwrap_or("/etc/crio/crio.conf.d");
    for file in optional(host.walk(Path::new(directory)))?.unwrap_or_default() {
        files.add(host, &file)?;
    }

    let setting = |flags: &[&str], crio: &str, storage: &str| {
        let flag = args
            .value(flags)
            .map(|value| (value, "crio flag".to_owned()));
        flag.or_else(|| files.text(&["crio", crio]))
            .or_else(|| files.text(&["storage", storage]))
    };
    let mut storage = match setting(&["root", "r"], "root", "graphroot") {
        Some((root, origin)) => Storage::at(root, origin),
        None => Storage::at(super::RuntimeKind::Crio.default_root(), "default"),
    };
    let driver = setting(&["storage-driver", "s"], "storage_driver", "driver");
    let driver = driver.map_or("overlay", |(name, _)| name);
    let store =
        setting(&["imagestore"], "imagestore", "imagestore").map(|(path, _)| Path::new(path));
    storage.images = vec![
        store
            .unwrap_or(&storage.root)
            .join(format!("{driver}-images")),
    ];
    storage.containers = store.map(|_| storage.root.join(format!("{driver}-containers")));
    storage.store = store.map(Path::to_owned);
    Ok(storage)
}
