//! `config` for a terminal: each setting with its origin, the filesystems, and allocatable.

use evictcast_signals::{Filesystem, Key, Origin, Policy};

use super::table::{CAUTION, Cell, DIM, PLAIN, Table, cell, paint};
use super::{describe_kubelet, notes};
use crate::discover::Node;
use crate::text::{bytes, clean};

pub fn render(node: &Node) -> String {
    let ignored = node.policy().ignored().iter().map(|ignored| {
        format!(
            "{} {}: {}\n",
            paint(CAUTION, "No effect:"),
            clean(&ignored.origin),
            clean(&ignored.cause)
        )
    });
    let mut sections = vec![
        clean(describe_kubelet(node)) + "\n",
        settings(node),
        filesystems(node),
        allocatable(node),
        ignored.collect(),
        notes(node).iter().map(|note| paint(DIM, note) + "\n").collect(),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn settings(node: &Node) -> String {
    let mut table = Table::new(&["SETTING", "VALUE", "ORIGIN"]);
    let release = &node.release;
    let basis = if release.is_assumed {
        format!("assumed: {}", release.basis)
    } else {
        release.basis.clone()
    };
    table.row([cell(PLAIN, "kubelet version"), cell(PLAIN, release.version), cell(PLAIN, basis)]);
    let name = format!("{} root", node.runtime.kind.map_or("runtime", |kind| kind.name()));
    match &node.runtime.storage {
        Ok(storage) => table.row(
            [name, storage.root.display().to_string(), storage.origin.clone()]
                .map(|text| cell(PLAIN, text)),
        ),
        Err(why) => table.row([cell(PLAIN, name), cell(CAUTION, format!("unknown: {why}"))]),
    }
    for &key in Key::ALL {
        setting_rows(&mut table, node.policy(), key);
    }
    table.render()
}

fn setting_rows(table: &mut Table, policy: &Policy, key: Key) {
    let setting = policy.setting(key);
    let Some(entries) = setting.entries().filter(|entries| !entries.is_empty()) else {
        let value = match setting.to_string() {
            _ if *setting.origin() == Origin::Unknown => "?".to_owned(),
            value if value.is_empty() => "none".to_owned(),
            value => value,
        };
        return table.row(row(key.name(), value, setting.origin()));
    };
    table.row([cell(PLAIN, key.name())]);
    for (name, entry) in entries {
        let is_threshold = matches!(key, Key::EvictionHard | Key::EvictionSoft);
        let is_idle = is_threshold && !policy.written(key).any(|(signal, _)| signal.name() == name);
        let remark = if is_idle { " (not in force)" } else { "" };
        table.row(row(format!("  {name}"), format!("{}{remark}", entry.text), &entry.origin));
    }
}

fn row(name: String, value: String, origin: &Origin) -> [Cell; 3] {
    let style = if *origin == Origin::Default { DIM } else { PLAIN };
    [cell(PLAIN, name), cell(PLAIN, value), cell(style, origin)]
}

fn filesystems(node: &Node) -> String {
    let mut table = Table::new(&["FILESYSTEM", "MOUNT", "DEVICE", "TYPE", "DIRECTORY"]);
    for role in
        Filesystem::ALL.into_iter().filter(|role| node.release.version.observes(role.bytes()))
    {
        match node.disk(role) {
            Ok(disk) => table.row([
                cell(PLAIN, role.name()),
                cell(PLAIN, disk.mount.point.display()),
                cell(PLAIN, &disk.mount.source),
                cell(PLAIN, &disk.mount.fstype),
                cell(PLAIN, disk.directory.display()),
            ]),
            Err(why) => {
                table.row([cell(PLAIN, role.name()), cell(CAUTION, format!("unknown: {why}"))])
            }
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
    for (resource, divided) in node.ground.allocatable(node.policy()) {
        let figures = match divided {
            Ok(d) => [
                d.capacity,
                d.kube_reserved,
                d.system_reserved,
                d.hard_threshold,
                d.hugepages,
                d.allocatable,
            ]
            .map(|figure| cell(PLAIN, bytes(figure)))
            .into(),
            Err(why) => vec![cell(CAUTION, format!("unknown: {why}"))],
        };
        table.row([cell(PLAIN, resource.name())].into_iter().chain(figures).collect::<Vec<_>>());
    }
    table.render()
}
