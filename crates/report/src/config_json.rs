//! `config --output json`.

use evictcast_formats::base::unknown::Unknown;
use evictcast_node::model::node::Node;
use evictcast_signals::{Allocatable, Key, Layout, Origin, Policy, Resource};
use serde_json::{Map, Value, json};

use crate::node::{filesystems_json, kubelet_json, refusals_json};
use crate::notes;

pub fn render(node: &Node) -> Value {
    let policy = node.policy();
    let storage = node.runtime_storage();
    let is_unknown = |key| *policy.setting(key).origin() == Origin::Unknown;
    let thresholds = |key| {
        let written = policy
            .written(key)
            .map(|(signal, entry)| (signal.to_string(), json!(entry.text)));
        (!is_unknown(key) || policy.doubt().is_none()).then(|| written.collect::<Map<_, _>>())
    };
    let mut unknown = Map::new();
    for (name, key) in [("hard", Key::EvictionHard), ("soft", Key::EvictionSoft)] {
        if let Some(why) = policy.doubt()
            && is_unknown(key)
        {
            unknown.insert(name.to_owned(), json!(why));
        }
    }
    if is_unknown(Key::RootDir)
        && let Some(why) = node.why_flags_are_unknown()
    {
        unknown.insert("root_dir".to_owned(), json!(why));
    }
    if let Err(why) = &storage {
        unknown.insert("runtime_root".to_owned(), json!(why));
    }
    if node.layout.is_none()
        && let Some(why) = node.filesystems.iter().find_map(|disk| disk.as_ref().err())
    {
        unknown.insert("dedicated_imagefs".to_owned(), json!(why));
    }
    let storage = storage.ok();
    let settings = Key::ALL
        .iter()
        .map(|&key| (key.name(), setting(policy, key)));
    let figures = [Resource::Memory, Resource::Storage].map(|resource| {
        (
            resource.name().to_owned(),
            allocatable(&node.allocatable(policy, resource)),
        )
    });
    json!({
        "root_dir": (!is_unknown(Key::RootDir)).then(|| node.root_dir.to_string_lossy()),
        "runtime": node.runtime.map(|kind| kind.name()),
        "runtime_root": storage.map(|storage| storage.root.to_string_lossy()),
        "runtime_root_origin": storage.map(|storage| &storage.origin),
        "dedicated_imagefs": node.layout.map(|layout| layout != Layout::Single),
        "hard": thresholds(Key::EvictionHard),
        "soft": thresholds(Key::EvictionSoft),
        "unknown": unknown,
        "kubelet": kubelet_json(node),
        "platform": node.platform.map(|platform| platform.name),
        "filesystems": filesystems_json(node),
        "allocatable": Map::from_iter(figures),
        "settings": settings.collect::<Map<_, _>>(),
        "refusals": refusals_json(&node.refusals),
        "notes": notes(node),
    })
}

fn setting(policy: &Policy, key: Key) -> Value {
    let setting = policy.setting(key);
    let value = (*setting.origin() != Origin::Unknown).then(|| setting.to_string());
    let mut described = sourced(value.as_deref(), setting.origin());
    if let Some(entries) = setting.entries() {
        let entries = entries
            .iter()
            .map(|(name, entry)| (name.clone(), sourced(Some(&entry.text), &entry.origin)));
        described["entries"] = entries.collect::<Map<_, _>>().into();
    }
    described
}

fn sourced(value: Option<&str>, origin: &Origin) -> Value {
    let kind = match origin {
        Origin::Default => "default",
        Origin::File(_) => "file",
        Origin::Flag(_) => "flag",
        Origin::Configz => "configz",
        Origin::Override => "override",
        _ => "unknown",
    };
    json!({
        "value": value,
        "origin": kind,
        "file": origin.place().map(|place| &place.file),
        "line": origin.place().and_then(|place| place.line),
    })
}

fn allocatable(figures: &Result<Allocatable, Unknown>) -> Value {
    let part = |get: fn(&Allocatable) -> i64| figures.as_ref().ok().map(get);
    json!({
        "capacity": part(|figures| figures.capacity),
        "kube_reserved": part(|figures| figures.kube_reserved),
        "system_reserved": part(|figures| figures.system_reserved),
        "hard_threshold": part(|figures| figures.hard_threshold),
        "hugepages": part(|figures| figures.hugepages),
        "allocatable": part(|figures| figures.allocatable),
        "reason": figures.as_ref().err(),
    })
}
