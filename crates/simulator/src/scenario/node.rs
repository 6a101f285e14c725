//! A scenario's node, checked, with each of the kubelet's directories put on its disk.

use std::path::{Path, PathBuf};

use evictcast_formats::base::text::bytes;
use evictcast_formats::base::yaml::{At, YamlError};
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_signals::{Filesystem, Key, Layout, Policy};

use super::curve::Curve;
use super::file::{self, Image, System};

const MAX_DISKS: usize = 64;
const LEAST_SIZE: i64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub memory: i64,
    pub pids: i64,
    pub system: System,
    pub disks: Vec<Disk>,
    pub places: Places,
    pub layout: Layout,
    pub runtime: file::Runtime,

    /// Those that are there at the start come first, and then those that pods pull.
    pub images: Vec<Image>,
    pub preloaded: usize,
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub mount: PathBuf,
    pub size: i64,
    pub inodes: i64,
    pub used: Curve,
    pub inodes_used: Curve,
}

/// Indexes into the disks.
#[derive(Clone, Copy, Debug)]
pub struct Places {
    pub root_dir: usize,
    pub logs: usize,
    pub images: usize,
    pub layers: usize,
}

impl Places {
    /// Each of the kubelet's filesystems, with its disk.
    pub fn roles(self) -> impl Iterator<Item = (Filesystem, usize)> {
        Filesystem::ALL
            .into_iter()
            .zip([self.root_dir, self.images, self.layers])
    }
}

impl Node {
    pub fn resolve(node: &file::Node, policy: &Policy, duration: i64) -> Result<Self, YamlError> {
        let memory = plausible(&node.memory)?;
        let pids = node.pids.as_ref().map_or(4_194_304, |pids| pids.0);
        if let Some(system) = &node.system {
            if system.memory.peak(0, duration, None) > memory {
                return Err(system.fault(format!(
                    "the system uses more than the node's {} of memory; lower it",
                    bytes(memory)
                )));
            } else if system.pids.at(0, 0) > pids {
                return Err(system.fault(format!(
                    "the system uses more than the node's {pids} PIDs; raise node.pids"
                )));
            }
        }
        if let Some(zero) = node.pids.as_ref().filter(|pids| pids.0 == 0) {
            return Err(zero.fault("a node needs PIDs; write a limit such as 32768"));
        }

        let disks = disks(node.disks.as_ref())?;
        let runtime = node.runtime.clone().unwrap_or_default();
        let places = places(node, &runtime, &disks, policy)?;
        let images = node.images.as_deref().unwrap_or_default();
        let disk = &disks[places.images];
        let mut names = std::collections::BTreeSet::new();
        let mut room = disk.size - disk.used.at(0, 0);
        for image in images {
            room -= image.size.0;
            if room < 0 {
                return Err(image.fault(format!(
                    "the images do not fit on {}; make it larger",
                    disk.mount.display()
                )));
            } else if !names.insert(&image.name) {
                return Err(image.fault("this image is listed twice; remove one"));
            }
        }
        Ok(Self {
            memory,
            pids,
            system: node.system.as_deref().cloned().unwrap_or_default(),
            layout: Layout::of(&places.root_dir, &places.images, &places.layers),

            images: images.iter().map(|image| image.value.clone()).collect(),
            preloaded: images.len(),
            disks,
            places,
            runtime,
        })
    }
}

/// Refuses a size under 1Mi, which is nearly always a number with its unit forgotten.
fn plausible(size: &At<super::value::Size>) -> Result<i64, YamlError> {
    match size.0 {
        LEAST_SIZE.. => Ok(size.0),
        small => Err(size.fault(format!(
            "{small} bytes is too small; give a unit, as in {}Gi",
            small.max(1)
        ))),
    }
}

fn absolute(path: &At<String>) -> Result<PathBuf, YamlError> {
    if path.starts_with('/') {
        Ok(Path::new(&path.value).components().collect())
    } else {
        Err(path.fault(format!("the path is not absolute; write /{}", path.value)))
    }
}

fn disks(written: Option<&At<Vec<At<file::Disk>>>>) -> Result<Vec<Disk>, YamlError> {
    let empty = |mount, size| Disk {
        mount,
        size,
        inodes: size / 16_384,
        used: Curve::default(),
        inodes_used: Curve::default(),
    };
    let Some(written) = written else {
        return Ok(vec![empty("/".into(), 100 << 30)]);
    };
    if written.len() > MAX_DISKS {
        return Err(written.fault(format!("the disks are past the limit of {MAX_DISKS}")));
    }
    let mut disks: Vec<Disk> = Vec::new();
    for entry in written.iter() {
        let mut disk = empty(absolute(&entry.mount)?, plausible(&entry.size)?);
        disk.inodes = entry.inodes.map_or(disk.inodes, |inodes| inodes.0);
        disk.used = entry.used.clone().unwrap_or_default();
        disk.inodes_used = entry.inodes_used.clone().unwrap_or_default();
        if disks.iter().any(|other| other.mount == disk.mount) {
            return Err(entry
                .mount
                .fault("two disks have this mount; give each its own"));
        } else if disk.used.at(0, 0) > disk.size {
            return Err(entry.fault(format!(
                "used is more than the disk's size of {}; lower it",
                bytes(disk.size)
            )));
        } else if disk.inodes_used.at(0, 0) > disk.inodes {
            return Err(entry.fault(format!(
                "inodes-used is more than the disk's {} inodes; set inodes",
                disk.inodes
            )));
        }
        disks.push(disk);
    }
    Ok(disks)
}

/// Where the layers are, within a runtime's root.
fn layers_directory(runtime: RuntimeKind) -> &'static str {
    match runtime {
        RuntimeKind::Docker => "overlay2",
        RuntimeKind::Containerd => "io.containerd.snapshotter.v1.overlayfs",
        RuntimeKind::Crio => "overlay",
    }
}

fn places(
    node: &file::Node,
    runtime: &file::Runtime,
    disks: &[Disk],
    policy: &Policy,
) -> Result<Places, YamlError> {
    let holding = |path: &Path| {
        let absolute = Path::new("/").join(path);
        let candidates = disks
            .iter()
            .enumerate()
            .filter(|(_, disk)| absolute.starts_with(&disk.mount));
        candidates
            .max_by_key(|(_, disk)| disk.mount.as_os_str().len())
            .map(|(index, _)| index)
            .ok_or_else(|| {
                let message = format!("no disk holds {}; add one with `mount: /`", path.display());
                node.disks.as_ref().map_or_else(
                    || node.memory.fault(&message),
                    |disks| disks.fault(&message),
                )
            })
    };
    let name = runtime.name.unwrap_or(RuntimeKind::Containerd);
    let default = name.default_root();
    let inner = layers_directory(name);
    let root = runtime.root.as_ref().map_or(Ok(default.into()), absolute)?;
    let layers = holding(&root.join(inner))?;
    let images = match &runtime.image_store {
        Some(store) if name == RuntimeKind::Crio => holding(&absolute(store)?)?,
        Some(store) => {
            return Err(store.fault("only CRI-O keeps images apart; write `name: cri-o`"));
        }
        None => layers,
    };
    let setting = |key| Path::new(policy.setting(key).text());
    // Under Docker the pod log directory holds only links.
    let logs = if name == RuntimeKind::Docker {
        &root.join("containers")
    } else {
        setting(Key::PodLogsDir)
    };
    Ok(Places {
        root_dir: holding(setting(Key::RootDir))?,
        logs: holding(logs)?,
        images,
        layers,
    })
}
