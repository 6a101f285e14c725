//! A scenario's node as discovery would describe it, for the doctor's rules and the disk map.

use std::path::Path;
use std::sync::Arc;

use evictcast_signals::Key;

use crate::scenario::Scenario;

use evictcast_node::discover::Node;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::discover::runtime::RuntimeKind;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::discover::version::KubeletRelease;
use evictcast_node::host::filesystem::Location;

use evictcast_node::host::processes::Process;

pub const UNKNOWN: &str = "a scenario does not say";

/// What a scenario leaves out, such as swap, stays unknown, so the rules that need it are skipped.
pub fn node(scenario: &Scenario) -> Node {
    let (described, policy) = (&scenario.node, &scenario.policy);
    let mut node = Node::unread(&Overrides::default(), UNKNOWN);
    let process = Process { pid: 0, name: "kubelet".into(), words: Vec::new(), start_ticks: None };
    (node.kubelet.presence, node.kubelet.launch) = (KubeletState::Running(process), Ok(None));
    node.release = KubeletRelease::known(policy.version(), "the scenario");
    node.settings.policy = policy.clone();
    node.root_dir = policy.setting(Key::RootDir).text().into();

    let name = described.runtime.name.unwrap_or(RuntimeKind::Containerd);
    node.runtime.kind = Some(name);
    let root = described.runtime.root.as_ref().map_or(name.default_root(), |root| &root.value);
    let images = described.runtime.image_store.as_ref().map_or(root, |store| &store.value);
    let logs = match name {
        RuntimeKind::Docker => root,
        _ => policy.setting(Key::PodLogsDir).text(),
    };
    let place = |directory: &Path, disk: usize| {
        Ok(Location::described(
            directory,
            &described.disks[disk].mount,
            &format!("disk{}", disk + 1),
            "simulated",
        ))
    };
    node.log_and_docker.logs = place(logs.as_ref(), described.places.logs);
    Arc::make_mut(&mut node.plan).disks = [
        place(&node.root_dir, described.places.root_dir),
        place(images.as_ref(), described.places.images),
        place(root.as_ref(), described.places.layers),
    ];
    node
}
