//! What the kubelet does about its armed thresholds, after the second half of `synchronize`.

use crate::signal::{Filesystem, Layout, Resource};
use crate::threshold::Threshold;
use crate::version::{Fact, Version};

/// The threshold that the kubelet acts on. It reclaims first, and evicts one pod if that is not
/// enough.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action {
    /// The chosen threshold.
    pub threshold: Threshold,
    /// Whether dead containers are removed first.
    pub reclaims_containers: bool,
    /// Whether unused images are removed first.
    pub reclaims_images: bool,
    /// Another armed threshold that the kubelet could as well choose, with another outcome.
    pub tied_with: Option<Threshold>,
}

impl Action {
    /// Memory goes first, as in the kubelet. Its order is otherwise arbitrary: ours is hard
    /// before soft, and then the order of the signals.
    pub(super) fn choose(
        armed: impl Iterator<Item = Threshold> + Clone,
        layout: Layout,
        version: Version,
    ) -> Option<Self> {
        let is_late = |threshold: &Threshold| threshold.signal.resource() != Resource::Memory;
        let threshold = armed
            .clone()
            .min_by_key(|threshold| (is_late(threshold), !threshold.is_hard(), threshold.signal))?;
        let outcome = |threshold: &Threshold| {
            (
                threshold.signal.resource(),
                threshold.is_hard(),
                reclaim(threshold, layout, version),
            )
        };
        let is_rival = |other: &Threshold| {
            is_late(other) == is_late(&threshold)
                && outcome(other) != outcome(&threshold)
                && (other.is_hard()
                    || !threshold.is_hard()
                    || version.has(Fact::ChoosesOneThreshold))
        };
        let reclaim = reclaim(&threshold, layout, version);
        Some(Self {
            threshold,
            reclaims_containers: reclaim.containers,
            reclaims_images: reclaim.images,
            tied_with: armed.into_iter().find(is_rival),
        })
    }
}

/// What the kubelet removes before it evicts.
#[derive(PartialEq)]
struct Reclaim {
    containers: bool,
    images: bool,
}

/// After `buildSignalToNodeReclaimFuncs`.
fn reclaim(threshold: &Threshold, layout: Layout, version: Version) -> Reclaim {
    let nothing = Reclaim {
        containers: false,
        images: false,
    };
    match (threshold.signal.filesystem(), layout) {
        (None, _) | (Some(Filesystem::Nodefs), Layout::Dedicated) => nothing,
        (Some(Filesystem::Containerfs), _) if !version.has(Fact::ContainerfsReclaims) => nothing,
        (Some(Filesystem::Imagefs), Layout::Split) => Reclaim {
            containers: false,
            images: true,
        },
        (Some(_), Layout::Split) => Reclaim {
            containers: true,
            images: false,
        },
        _ => Reclaim {
            containers: true,
            images: true,
        },
    }
}
