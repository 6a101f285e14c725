//! Turns the walk's totals and the runtime's inventory into the parts that are reported.

use std::collections::BTreeMap;
use std::path::Path;

use evictcast_formats::base::number::signed;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::cri::{Container, Inventory, NamedPod};
use evictcast_signals::DiskUsage;

use super::breakdown::{FreedBy, Part, add, sum};
use super::classify::{Class, FileTotals};

/// What the runtime keeps on this filesystem.
#[derive(Clone, Copy)]
pub(super) struct RuntimeData {
    pub images: bool,
    pub layers: bool,
}

pub(super) struct OwnerNames<'a> {
    inventory: Option<&'a Inventory>,
    /// Pods by their uid.
    pods: BTreeMap<String, String>,
}

impl<'a> OwnerNames<'a> {
    /// A pod's log directory is named `namespace_name_uid`, which names pods without the runtime.
    pub(super) fn new(
        inventory: Option<&'a Inventory>,
        log_directories: impl Iterator<Item = String>,
    ) -> Self {
        let from_logs = log_directories.filter_map(|name| pod_of_log_directory(&name));
        let containers = inventory.iter().flat_map(|inventory| &inventory.containers);
        let pods = from_logs.chain(containers.filter_map(Container::pod));
        Self {
            inventory,
            pods: pods.map(|pod| (pod.uid, pod.name)).collect(),
        }
    }

    fn name(&self, owner: &Path) -> String {
        let owner = owner.to_string_lossy();
        let of_container = || {
            self.inventory?
                .containers
                .iter()
                .find(|container| container.id == owner)?
                .pod()
        };
        if let Some(name) = self.pods.get(&*owner) {
            name.clone()
        } else if let Some(pod) = pod_of_log_directory(&owner).or_else(of_container) {
            pod.name
        } else {
            owner.into_owned()
        }
    }
}

fn pod_of_log_directory(name: &str) -> Option<NamedPod> {
    let (namespace, rest) = name.split_once('_')?;
    let (pod, uid) = rest.split_once('_')?;
    Some(NamedPod {
        uid: uid.to_owned(),
        name: format!("{namespace}/{pod}"),
    })
}

pub(crate) fn of_pods(
    totals: &FileTotals,
    owner_names: &OwnerNames,
    freed_by: FreedBy,
) -> [Part; 2] {
    [("logs", Class::Logs), ("empty-dirs", Class::EmptyDirs)].map(|(name, class)| {
        let owners = totals.owners.get(&class).into_iter().flatten();
        Part::of(
            name,
            freed_by,
            owners.map(|(owner, usage)| (owner_names.name(owner), *usage)),
        )
    })
}

/// The walk measures the runtime's directory. The runtime says how much of it is writable layers.
pub(crate) fn of_runtime(
    totals: &FileTotals,
    inventory: Result<&Inventory, &Unknown>,
    roles: RuntimeData,
    freed_by: FreedBy,
) -> Vec<Part> {
    let mut left = sum(totals
        .owners
        .get(&Class::Runtime)
        .into_iter()
        .flatten()
        .map(|(_, usage)| *usage));
    let means = if inventory.is_ok() {
        FreedBy::Other("nothing")
    } else {
        FreedBy::Unknown
    };
    let rest = |left| Part::of("runtime-data", means, [(String::new(), left)]);
    if !roles.images && !roles.layers {
        return if left.inodes > 0 {
            vec![rest(left)]
        } else {
            Vec::new()
        };
    }
    let inventory = match inventory {
        Ok(inventory) => inventory,
        Err(why) => {
            let unknown = |name| Part::unknown(name, why);
            return vec![unknown("images"), unknown("writable-layers"), rest(left)];
        }
    };

    // The runtime measured at another moment, so cap its figures at what the walk found.
    let take = |left: &mut DiskUsage, wanted: DiskUsage| {
        let taken = DiskUsage {
            bytes: wanted.bytes.min(left.bytes),
            inodes: wanted.inodes.min(left.inodes),
        };
        add(
            left,
            DiskUsage {
                bytes: -taken.bytes,
                inodes: -taken.inodes,
            },
        );
        taken
    };
    let mut parts = Vec::new();
    let mut add_layers = |name, freed_by, is_dead| {
        let containers = inventory
            .containers
            .iter()
            .filter(|container| container.is_dead() == is_dead);
        let layers = containers.filter_map(|container| {
            let layer = inventory.layers.get(&container.id)?;
            let bytes = signed(layer.bytes.unwrap_or(0));
            let inodes = signed(layer.inodes.unwrap_or(0));
            let owner = container.pod().map_or(container.id.clone(), |pod| pod.name);
            Some((owner, take(&mut left, DiskUsage { bytes, inodes })))
        });
        parts.push(Part::of(name, freed_by, layers));
    };
    if roles.layers {
        add_layers("writable-layers", freed_by, false);
        add_layers("dead-containers", FreedBy::Collector("container GC"), true);
    }
    // The runtime reports compressed sizes, and counts shared layers twice. So its sizes are used
    // only to share out what is left of the walk's total.
    let reported: i128 = inventory
        .images
        .iter()
        .map(|image| i128::from(image.size))
        .sum();
    let whole = left;
    let mut add_images = |name, freed_by, in_use| {
        let images = inventory
            .images
            .iter()
            .filter(|image| inventory.is_in_use(image) == in_use);
        let images = images.map(|image| {
            let share = |amount: i64| {
                signed(i128::from(amount) * i128::from(image.size) / reported.max(1) + 1)
            };
            let wanted = DiskUsage {
                bytes: share(whole.bytes),
                inodes: share(whole.inodes),
            };
            (image.name().to_owned(), take(&mut left, wanted))
        });
        parts.push(Part {
            is_estimate: true,
            ..Part::of(name, freed_by, images)
        });
    };
    if roles.images {
        add_images("images-unused", FreedBy::Collector("image GC"), false);
        add_images(
            "images-in-use",
            FreedBy::Other("nothing while they are in use"),
            true,
        );
    }
    if left != DiskUsage::default() {
        parts.push(rest(left));
    }
    parts
}
