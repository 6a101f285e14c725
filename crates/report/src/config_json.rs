//! `config --output json`.

use evictcast_signals::Allocatable;
use evictcast_signals::Filesystem;
use evictcast_signals::Key;
use evictcast_signals::Layout;
use evictcast_signals::Origin;
use evictcast_signals::Policy;
use serde_json::Map;
use serde_json::Value;
use serde_json::json;

use crate::node::filesystems_json;
use crate::node::kubelet_json;
use crate::node::refusals_json;
use crate::notes;
use evictcast_node::discover::Node;

pub fn render(node: &Node) -> Value {
    let policy = node.policy();
    let storage = node.runtime.storage.as_ref();
    let is_unknown = |key| *policy.setting(key).origin() == Origin::Unknown;
    let thresholds = |key| {
        let written =
            policy.written(key).map(|(signal, entry)| (signal.to_string(), json!(entry.text)));
        (!is_unknown(key) || policy.doubt().is_none()).then(|| written.collect::<Map<_, _>>())
    };
    let unknown = [
        ("hard", policy.doubt().filter(|_| thresholds(Key::EvictionHard).is_none())),
        ("soft", policy.doubt().filter(|_| thresholds(Key::EvictionSoft).is_none())),
        (
            "root_dir",
            node.kubelet
                .launch
                .as_ref()
                .err()
                .filter(|_| is_unknown(Key::RootDir))
                .map(String::as_str),
        ),
        ("runtime_root", storage.err().map(String::as_str)),
        (
            "dedicated_imagefs",
            Filesystem::ALL
                .into_iter()
                .find_map(|role| node.disk(role).err())
                .filter(|_| node.layout().is_none()),
        ),
    ];
    let unknown = unknown.into_iter().filter_map(|(key, why)| Some((key.to_owned(), json!(why?))));
    let settings = Key::ALL.iter().map(|&key| (key.name(), setting(policy, key)));
    let figures = node.host_facts.allocatable(policy);
    let figures =
        figures.map(|(resource, figures)| (resource.name().to_owned(), allocatable(&figures)));
    json!({
        "root_dir": (!is_unknown(Key::RootDir)).then(|| node.root_dir.to_string_lossy()),
        "runtime": node.runtime.kind.map(|kind| kind.name()),
        "runtime_root": storage.ok().map(|storage| storage.root.to_string_lossy()),
        "runtime_root_origin": storage.ok().map(|storage| &storage.origin),
        "dedicated_imagefs": node.layout().map(|layout| layout != Layout::Single),
        "hard": thresholds(Key::EvictionHard),
        "soft": thresholds(Key::EvictionSoft),
        "unknown": unknown.collect::<Map<_, _>>(),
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

fn allocatable(figures: &Result<Allocatable, String>) -> Value {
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
