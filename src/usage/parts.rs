//! Turns a tally and the runtime's inventory into the parts that are reported.

use std::collections::BTreeMap;
use std::path::Path;

use evictcast_signals::DiskUsage;

use super::classify::{Class, Tally};
use crate::clients::cri::{Container, Inventory};
use crate::report::usage::{FreedBy, Part, add, sum};

/// What the runtime keeps on this filesystem.
#[derive(Clone, Copy)]
pub struct Roles {
    pub images: bool,
    pub layers: bool,
}

pub struct Namer<'a> {
    inventory: Option<&'a Inventory>,
    /// Pods by their uid.
    pods: BTreeMap<String, String>,
}

impl<'a> Namer<'a> {
    /// A pod's log directory is named `namespace_name_uid`, which names pods without the runtime.
    pub fn new(
        inventory: Option<&'a Inventory>,
        log_directories: impl Iterator<Item = String>,
    ) -> Self {
        let mut pods: BTreeMap<_, _> =
            log_directories.filter_map(|name| split_log_name(&name)).collect();
        let containers = inventory.iter().flat_map(|inventory| &inventory.containers);
        pods.extend(
            containers.filter_map(Container::pod).map(|(uid, name)| (uid.to_owned(), name)),
        );
        Self { inventory, pods }
    }

    fn name(&self, owner: &Path) -> String {
        let owner = owner.to_string_lossy();
        let container = || {
            self.inventory?
                .containers
                .iter()
                .find(|container| container.id == owner)?
                .pod()
                .map(|(_, pod)| pod)
        };
        self.pods
            .get(&*owner)
            .cloned()
            .or(split_log_name(&owner).map(|(_, pod)| pod))
            .or_else(container)
            .unwrap_or(owner.into_owned())
    }
}

fn split_log_name(name: &str) -> Option<(String, String)> {
    let (namespace, (pod, uid)) = name
        .split_once('_')
        .and_then(|(namespace, rest)| Some((namespace, rest.split_once('_')?)))?;
    Some((uid.to_owned(), format!("{namespace}/{pod}")))
}

pub fn of_pods(tally: &Tally, namer: &Namer, freed_by: FreedBy) -> [Part; 2] {
    [("logs", Class::Logs), ("empty-dirs", Class::EmptyDirs)].map(|(name, class)| {
        let owners = tally.owners.get(&class).into_iter().flatten();
        Part::of(name, freed_by, owners.map(|(owner, usage)| (namer.name(owner), *usage)))
    })
}

/// The walk measures the runtime's directory. The runtime says how much of it is writable layers.
pub fn of_runtime(
    tally: &Tally,
    inventory: Result<&Inventory, &str>,
    roles: Roles,
    freed_by: FreedBy,
) -> Vec<Part> {
    let mut left =
        sum(tally.owners.get(&Class::Runtime).into_iter().flatten().map(|(_, usage)| *usage));
    let rest = |left| {
        Part::of(
            "runtime-data",
            if inventory.is_ok() { FreedBy::Other("nothing") } else { FreedBy::Unknown },
            [(String::new(), left)],
        )
    };
    let inventory = match inventory {
        _ if !roles.images && !roles.layers => {
            return Vec::from_iter((left.inodes > 0).then(|| rest(left)));
        }
        Ok(inventory) => inventory,
        Err(why) => {
            return vec![
                Part::unknown("images", why),
                Part::unknown("writable-layers", why),
                rest(left),
            ];
        }
    };

    // The runtime's figures are of another moment, so they get no more than the walk found.
    let take = |left: &mut DiskUsage, wanted: DiskUsage| {
        let taken = DiskUsage {
            bytes: wanted.bytes.min(left.bytes),
            inodes: wanted.inodes.min(left.inodes),
        };
        add(left, DiskUsage { bytes: -taken.bytes, inodes: -taken.inodes });
        taken
    };
    let mut parts = Vec::new();
    for (name, freed_by, is_dead) in [
        ("writable-layers", freed_by, false),
        ("dead-containers", FreedBy::Collector("container GC"), true),
    ]
    .into_iter()
    .filter(|_| roles.layers)
    {
        let layers =
            inventory.containers.iter().filter(|own| own.is_dead() == is_dead).filter_map(|own| {
                let (layer, signed) = (inventory.layers.get(&own.id)?, |count: Option<u64>| {
                    count.unwrap_or_default().try_into().unwrap_or(i64::MAX)
                });
                let usage = take(
                    &mut left,
                    DiskUsage { bytes: signed(layer.bytes), inodes: signed(layer.inodes) },
                );
                Some((own.pod().map_or(own.id.clone(), |(_, pod)| pod), usage))
            });
        parts.push(Part::of(name, freed_by, layers));
    }

    // Reported sizes are compressed, and count shared layers twice. They only divide what is left.
    let (whole, reported) =
        (left, inventory.images.iter().map(|image| i128::from(image.size)).sum::<i128>());
    for (name, freed_by, in_use) in [
        ("images-unused", FreedBy::Collector("image GC"), false),
        ("images-in-use", FreedBy::Other("nothing while they are in use"), true),
    ]
    .into_iter()
    .filter(|_| roles.images)
    {
        let images =
            inventory.images.iter().filter(|image| inventory.is_in_use(image) == in_use).map(
                |image| {
                    let share = |amount: i64| {
                        (i128::from(amount) * i128::from(image.size) / reported.max(1) + 1)
                            .try_into()
                            .unwrap_or(i64::MAX)
                    };
                    (
                        image.name().to_owned(),
                        take(
                            &mut left,
                            DiskUsage { bytes: share(whole.bytes), inodes: share(whole.inodes) },
                        ),
                    )
                },
            );
        parts.push(Part { is_estimate: true, ..Part::of(name, freed_by, images) });
    }
    parts.extend((left != DiskUsage::default()).then(|| rest(left)));
    parts
}
