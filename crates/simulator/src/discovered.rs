//! A scenario's node as discovery would describe it, for the doctor's rules and the disk map.

use std::path::Path;

use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_node::discover::settings::{Overrides, Settings};
use evictcast_node::discover::version::KubeletRelease;
use evictcast_node::model::node::{Node, NodeSource};
use evictcast_node::model::placement::{Placement, layout_of};
use evictcast_signals::Key;

use crate::scenario::Scenario;

/// What a scenario leaves out, such as swap, stays unknown, so the rules that need it are skipped.
pub(crate) fn node(scenario: &Scenario) -> Node {
    let described = &scenario.node;
    let policy = &scenario.policy;
    let release = KubeletRelease::given(policy.version(), "the scenario");
    let settings = Settings {
        policy: policy.clone(),
        ..Overrides::default().settings()
    };
    let mut node = Node::new(NodeSource::Scenario, release, settings);

    let name = described.runtime.name.unwrap_or(RuntimeKind::Containerd);
    node.runtime = Some(name);
    let root = described
        .runtime
        .root
        .as_ref()
        .map_or(name.default_root(), |root| &root.value);
    let images = described
        .runtime
        .image_store
        .as_ref()
        .map_or(root, |store| &store.value);
    let logs = match name {
        RuntimeKind::Docker => root,
        _ => policy.setting(Key::PodLogsDir).text(),
    };
    let place = |directory: &Path, disk: usize| {
        Ok(Placement::described(
            directory,
            &described.disks[disk].mount,
            &format!("disk{}", disk + 1),
            "simulated",
        ))
    };
    node.logs = place(logs.as_ref(), described.places.logs);
    node.filesystems = [
        place(&node.root_dir, described.places.root_dir),
        place(images.as_ref(), described.places.images),
        place(root.as_ref(), described.places.layers),
    ];
    node.layout = layout_of(&node.filesystems);
    node
}
