//! Turns the walk's totals and the runtime's inventory into the parts that are reported.

use evictcast_formats::base::unknown::Unknown;
use std::collections::BTreeMap;
use std::path::Path;

use evictcast_signals::DiskUsage;

use super::breakdown::FreedBy;
use super::breakdown::Part;
use super::breakdown::add;
use super::breakdown::sum;
use super::classify::Class;
use super::classify::FileTotals;
use evictcast_formats::base::number::signed;
use evictcast_formats::cri::Container;
use evictcast_formats::cri::Inventory;

/// What the runtime keeps on this filesystem.
#[derive(Clone, Copy)]
pub struct Roles {
    pub images: bool,
    pub layers: bool,
}

pub struct OwnerNames<'a> {
    inventory: Option<&'a Inventory>,
    /// Pods by their uid.
    pods: BTreeMap<String, String>,
}

impl<'a> OwnerNames<'a> {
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
        let of_container =
            || self.inventory?.containers.iter().find(|container| container.id == owner)?.pod();
        let pod = split_log_name(&owner).map(|(_, pod)| pod).or_else(|| Some(of_container()?.1));
        self.pods.get(&*owner).cloned().or(pod).unwrap_or(owner.into_owned())
    }
}

fn split_log_name(name: &str) -> Option<(String, String)> {
    let (namespace, rest) = name.split_once('_')?;
    let (pod, uid) = rest.split_once('_')?;
    Some((uid.to_owned(), format!("{namespace}/{pod}")))
}

pub fn of_pods(totals: &FileTotals, owner_names: &OwnerNames, freed_by: FreedBy) -> [Part; 2] {
    [("logs", Class::Logs), ("empty-dirs", Class::EmptyDirs)].map(|(name, class)| {
        let owners = totals.owners.get(&class).into_iter().flatten();
        Part::of(name, freed_by, owners.map(|(owner, usage)| (owner_names.name(owner), *usage)))
    })
}

/// The walk measures the runtime's directory. The runtime says how much of it is writable layers.
pub fn of_runtime(
    totals: &FileTotals,
    inventory: Result<&Inventory, &Unknown>,
    roles: Roles,
    freed_by: FreedBy,
) -> Vec<Part> {
    let mut left =
        sum(totals.owners.get(&Class::Runtime).into_iter().flatten().map(|(_, usage)| *usage));
    let means = if inventory.is_ok() { FreedBy::Other("nothing") } else { FreedBy::Unknown };
    let rest = |left| Part::of("runtime-data", means, [(String::new(), left)]);
    let inventory = if !roles.images && !roles.layers {
        return (left.inodes > 0).then(|| rest(left)).into_iter().collect::<Vec<_>>();
    } else {
        match inventory {
            Ok(inventory) => inventory,
            Err(why) => {
                let unknown = |name| Part::unknown(name, why);
                return vec![unknown("images"), unknown("writable-layers"), rest(left)];
            }
        }
    };

    // The runtime measured at another moment, so cap its figures at what the walk found.
    let take = |left: &mut DiskUsage, wanted: DiskUsage| {
        let taken = DiskUsage {
            bytes: wanted.bytes.min(left.bytes),
            inodes: wanted.inodes.min(left.inodes),
        };
        add(left, DiskUsage { bytes: -taken.bytes, inodes: -taken.inodes });
        taken
    };
    let mut parts = Vec::new();
    let kinds = [
        ("writable-layers", freed_by, false),
        ("dead-containers", FreedBy::Collector("container GC"), true),
    ];
    for (name, freed_by, is_dead) in kinds.into_iter().filter(|_| roles.layers) {
        let containers =
            inventory.containers.iter().filter(|container| container.is_dead() == is_dead);
        let layers = containers.filter_map(|container| {
            let layer = inventory.layers.get(&container.id)?;
            let bytes = signed(layer.bytes.unwrap_or(0));
            let inodes = signed(layer.inodes.unwrap_or(0));
            let owner = container.pod().map_or(container.id.clone(), |(_, pod)| pod);
            Some((owner, take(&mut left, DiskUsage { bytes, inodes })))
        });
        parts.push(Part::of(name, freed_by, layers));
    }
    // The runtime reports compressed sizes, and counts shared layers twice. So its sizes are used
    // only to share out what is left of the walk's total.
    let reported: i128 = inventory.images.iter().map(|image| i128::from(image.size)).sum();
    let whole = [left.bytes, left.inodes].map(i128::from);
    let kinds = [
        ("images-unused", FreedBy::Collector("image GC"), false),
        ("images-in-use", FreedBy::Other("nothing while they are in use"), true),
    ];
    for (name, freed_by, in_use) in kinds.into_iter().filter(|_| roles.images) {
        let images = inventory.images.iter().filter(|image| inventory.is_in_use(image) == in_use);
        let images = images.map(|image| {
            let share = |amount| signed(amount * i128::from(image.size) / reported.max(1) + 1);
            let [bytes, inodes] = whole.map(share);
            (image.name().to_owned(), take(&mut left, DiskUsage { bytes, inodes }))
        });
        parts.push(Part { is_estimate: true, ..Part::of(name, freed_by, images) });
    }
    if left != DiskUsage::default() {
        parts.push(rest(left));
    }
    parts
}
