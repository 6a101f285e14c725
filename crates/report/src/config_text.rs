//! `config` for a terminal: each setting with its origin, the filesystems, and allocatable.

use evictcast_formats::base::text::{bytes, clean, or_none};
use evictcast_node::model::node::Node;
use evictcast_signals::{Filesystem, Key, Origin, Policy, Resource};

use crate::table::{CAUTION, Cell, DIM, PLAIN, Table, cell, join_sections, lines, paint};
use crate::{describe_kubelet, notes};

pub fn render(node: &Node) -> String {
    let label = paint(CAUTION, "No effect:");
    let ignored = node.policy().ignored().iter();
    let ignored = ignored.map(|ignored| {
        format!(
            "{label} {}: {}\n",
            clean(&ignored.origin),
            clean(&ignored.cause)
        )
    });
    let unused = node.settings.given.iter().flat_map(|given| given.unused());
    let ignored = ignored
        .chain(unused.map(|(place, why)| format!("{label} {}: {}\n", clean(place), clean(why))));
    let sections = [
        clean(describe_kubelet(node)) + "\n",
        settings(node),
        filesystems(node),
        allocatable(node),
        ignored.collect(),
        lines(DIM, notes(node)),
    ];
    join_sections(sections)
}

fn settings(node: &Node) -> String {
    let mut table = Table::new(&["SETTING", "VALUE", "ORIGIN"]);
    let release = &node.release;
    let basis = format!(
        "{}{}",
        if release.is_assumed() {
            "assumed: "
        } else {
            ""
        },
        release.basis
    );
    table.plain_row([
        "kubelet version".to_owned(),
        release.version.to_string(),
        basis,
    ]);
    let name = format!(
        "{} root",
        node.runtime.map_or("runtime", |kind| kind.name())
    );
    match node.runtime_storage() {
        Ok(storage) => {
            table.plain_row([&name, &storage.root.display().to_string(), &storage.origin]);
        }
        Err(why) => table.unknown_row(name, why),
    }
    for &key in Key::ALL {
        setting_rows(&mut table, node.policy(), key);
    }
    table.render()
}

fn setting_rows(table: &mut Table, policy: &Policy, key: Key) {
    let setting = policy.setting(key);
    let Some(entries) = setting.entries().filter(|entries| !entries.is_empty()) else {
        let value = if *setting.origin() == Origin::Unknown {
            "?".to_owned()
        } else {
            or_none(setting)
        };
        return table.row(row(key.name(), value, setting.origin()));
    };
    table.row([cell(PLAIN, key.name())]);
    for (name, entry) in entries {
        let is_threshold = matches!(key, Key::EvictionHard | Key::EvictionSoft);
        let is_idle = is_threshold && !policy.written(key).any(|(signal, _)| signal.name() == name);
        let remark = if is_idle { " (not in force)" } else { "" };
        table.row(row(
            format!("  {name}"),
            format!("{}{remark}", entry.text),
            &entry.origin,
        ));
    }
}

fn row(name: String, value: String, origin: &Origin) -> [Cell; 3] {
    let style = if *origin == Origin::Default {
        DIM
    } else {
        PLAIN
    };
    [cell(PLAIN, name), cell(PLAIN, value), cell(style, origin)]
}

fn filesystems(node: &Node) -> String {
    let mut table = Table::new(&["FILESYSTEM", "MOUNT", "DEVICE", "TYPE", "DIRECTORY"]);
    for role in Filesystem::ALL
        .into_iter()
        .filter(|role| node.release.version.observes(role.bytes()))
    {
        match node.disk(role) {
            Ok(disk) => table.row([
                cell(PLAIN, role.name()),
                cell(PLAIN, disk.mount.point.display()),
                cell(PLAIN, &disk.mount.source),
                cell(PLAIN, &disk.mount.fstype),
                cell(PLAIN, disk.directory.display()),
            ]),
            Err(why) => table.unknown_row(role.name(), why),
        }
    }
    table.render()
}

fn allocatable(node: &Node) -> String {
    let headings = [
        "RESOURCE",
        ">CAPACITY",
        ">- KUBE",
        ">- SYSTEM",
        ">- HARD",
        ">- HUGE PAGES",
        ">= ALLOCATABLE",
    ];
    let mut table = Table::new(&headings);
    for resource in [Resource::Memory, Resource::Storage] {
        match node.allocatable(node.policy(), resource) {
            Ok(parts) => {
                let figures = [
                    parts.capacity,
                    parts.kube_reserved,
                    parts.system_reserved,
                    parts.hard_threshold,
                    parts.hugepages,
                    parts.allocatable,
                ];
                table.plain_row(
                    [resource.name().to_owned()]
                        .into_iter()
                        .chain(figures.map(bytes)),
                );
            }
            Err(why) => table.unknown_row(resource.name(), why),
        }
    }
    table.render()
}
