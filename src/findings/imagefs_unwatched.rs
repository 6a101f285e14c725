//! The runtime's data is on a filesystem of its own, and no threshold guards it.

use evictcast_signals::{Filesystem, Signal};

use super::{Finding, Severity, fix};
use crate::discover::Node;
use crate::text::clean;

pub fn check(node: &Node) -> Option<Finding> {
    let (nodefs, imagefs) =
        (node.disk(Filesystem::Nodefs).ok()?, node.disk(Filesystem::Imagefs).ok()?);
    let policy = node.policy();
    let thresholds = policy.thresholds(node.layout());
    let guards =
        |signal| thresholds.iter().any(|t| t.signal() == signal && t.percent() != Some(0.0));
    if policy.doubt().is_some()
        || thresholds.is_empty()
        || imagefs.mount.is_same_filesystem(&nodefs.mount)
        || guards(Signal::ImagefsBytes)
    {
        return None;
    }

    let added = [(Signal::ImagefsBytes, "15%"), (Signal::ImagefsInodes, "5%")];
    let added: Vec<_> = added.into_iter().filter(|(signal, _)| !guards(*signal)).collect();
    let (data, system) =
        (clean(imagefs.mount.point.display()), clean(nodefs.mount.point.display()));
    Some(Finding {
        id: "imagefs-unwatched",
        severity: Severity::Critical,
        message: format!(
            "The runtime's data is on {data} ({}) and the kubelet's root-dir is on {system} ({}), \
             and no imagefs threshold guards {data}.",
            imagefs.mount.source, nodefs.mount.source
        ),
        consequence: format!(
            "{data} can fill with no eviction, while {system} evicts pods however empty {data} is."
        ),
        fix: format!(
            "Add the imagefs thresholds to the existing ones, and restart the kubelet:\n{}\n\
             Or drain the node and move the root-dir to the runtime's disk:\n  --root-dir={}",
            fix::hard_thresholds(policy, &added),
            clean(imagefs.mount.point.join("kubelet").display()),
        ),
    })
}
