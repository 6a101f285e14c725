//! What the rules look at. Whatever is unknown is an error, which makes the rule that needs it
//! skip.

use evictcast_formats::base::text::{bytes, clean, non_empty};
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::platform::{GivenConfig, NodeSize, Platform};
use evictcast_signals::{
    Fact, Filesystem, Key, Layout, Observation, Origin, Place, Policy, Sample, Setting, Signal,
    Threshold,
};

use super::history::History;
use crate::model::node::Node;
use crate::model::placement::Placement;

pub(super) struct Facts<'a> {
    pub node: &'a Node,
    pub policy: &'a Policy,
    pub history: Option<&'a History>,
    sample: &'a Sample,
    thresholds: Vec<Threshold>,
}

impl<'a> Facts<'a> {
    pub(super) fn new(node: &'a Node, sample: &'a Sample, history: Option<&'a History>) -> Self {
        Self {
            node,
            policy: node.policy(),
            history,
            sample,
            thresholds: Vec::new(),
        }
        .under(node.policy())
    }

    /// The same node with other settings.
    pub(super) fn under<'b>(&self, policy: &'b Policy) -> Facts<'b>
    where
        'a: 'b,
    {
        let mut thresholds = policy.thresholds(self.node.layout);
        // The kubelet keeps a threshold of 0.0%, but it is never met.
        thresholds.retain(|threshold| threshold.percent() != Some(0.0));
        Facts {
            node: self.node,
            policy,
            history: self.history,
            sample: self.sample,
            thresholds,
        }
    }

    pub(super) fn capacity(&self, signal: Signal) -> Option<i64> {
        let size = self.node.stated_size();
        match (signal, &self.node.memory) {
            (Signal::Memory, Ok(memory)) => Some(memory.total),
            (Signal::NodefsBytes, _) if size.nodefs.is_some() => size.nodefs,
            (Signal::ImagefsBytes, _) if size.imagefs.or(size.nodefs).is_some() => {
                size.imagefs.or(size.nodefs)
            }
            _ => self
                .observed(signal)
                .ok()
                .map(|seen| seen.capacity)
                .filter(|capacity| *capacity > 0),
        }
    }

    pub(super) fn known_capacity(&self, signal: Signal) -> Result<i64, Unknown> {
        match self.capacity(signal) {
            Some(capacity) => Ok(capacity),
            None => self.observed(signal).map(|seen| seen.capacity),
        }
    }

    /// The thresholds that are active.
    pub(super) fn thresholds(&self) -> Result<&[Threshold], Unknown> {
        if let Some(doubt) = self.policy.doubt() {
            return Err(Unknown::because(format!(
                "the thresholds are unknown: {doubt}"
            )));
        }
        let hard = self.policy.setting(Key::EvictionHard).entries();
        let has_defaults = hard.is_some_and(|entries| !entries.is_empty());
        let may_have_defaults =
            self.node.release.is_assumed() && !self.is_known_to(Fact::DefaultsNeedConfigFile, true);
        if !has_defaults
            && *self.policy.setting(Key::EvictionHard).origin() == Origin::Default
            && may_have_defaults
        {
            let why =
                "with no --config the thresholds depend on the version; pass --kubelet-version";
            return Err(Unknown::because(why));
        }
        Ok(&self.thresholds)
    }

    /// Whether eviction is off altogether. One finding says so, and the other rules stay quiet.
    pub(crate) fn is_disabled(&self) -> Result<bool, Unknown> {
        Ok(self.thresholds()?.is_empty())
    }

    pub(super) fn thresholds_on(
        &self,
        signal: Signal,
    ) -> Result<impl Iterator<Item = &Threshold>, Unknown> {
        Ok(self
            .thresholds()?
            .iter()
            .filter(move |threshold| threshold.signal() == signal))
    }

    pub(crate) fn is_active(&self, signal: Signal) -> Result<bool, Unknown> {
        Ok(self.thresholds_on(signal)?.next().is_some())
    }

    pub(super) fn observed(&self, signal: Signal) -> Result<Observation, Unknown> {
        let reading = self.sample.get(signal);
        reading
            .observation()
            .ok_or_else(|| Unknown::unreadable(reading.reason().unwrap_or_default()))
    }

    /// A threshold in base units. Only a percentage needs the capacity.
    pub(super) fn level(&self, threshold: &Threshold) -> Result<i64, Unknown> {
        let signal = threshold.signal();
        let capacity = if threshold.percent().is_some() {
            let observed = self.observed(signal).map(|seen| seen.capacity);
            observed.or_else(|_| self.known_capacity(signal))?
        } else {
            0
        };
        Ok(threshold.level(capacity))
    }

    pub(super) fn setting(&self, key: Key) -> Result<&Setting, Unknown> {
        let setting = self.policy.setting(key);
        let is_refused = self
            .policy
            .refusals()
            .iter()
            .any(|refusal| refusal.key == Some(key));
        let is_computed = self.given().is_some_and(|given| given.computes(key));
        if *setting.origin() == Origin::Unknown || is_refused || is_computed {
            Err(Unknown::because(format!("{} is unknown", key.name())))
        } else {
            Ok(setting)
        }
    }

    /// The file of settings that the user gave.
    pub(super) fn given(&self) -> Option<&GivenConfig> {
        self.node.settings.given.as_deref()
    }

    /// The platform of that file, or else of the node.
    pub(super) fn platform(&self) -> Option<&'static Platform> {
        self.given()
            .and_then(GivenConfig::platform)
            .or(self.node.platform)
    }

    pub(super) fn disk(&self, role: Filesystem) -> Result<&Placement, Unknown> {
        Ok(self.node.disk(role)?)
    }

    pub(super) fn is_dedicated(&self) -> Result<bool, Unknown> {
        if self.node.is_remote() {
            self.observed(Signal::NodefsBytes)?;
            self.observed(Signal::ImagefsBytes)?;
            let layout = self
                .node
                .layout
                .ok_or(Unknown::because("the layout of the disks is unknown"))?;
            return Ok(layout != Layout::Single);
        }
        if let Some(layout) = self.node.layout
            && self.node.stated_size() != NodeSize::default()
        {
            return Ok(layout != Layout::Single);
        }
        let imagefs = self.disk(Filesystem::Imagefs)?;
        Ok(!imagefs
            .mount
            .is_same_filesystem(&self.disk(Filesystem::Nodefs)?.mount))
    }

    /// Fails for a rule about the kubelet's files, if they are on another machine.
    pub(crate) fn own_files(&self) -> Result<(), Unknown> {
        if self.node.is_remote() {
            Err(Unknown::NeedsHost)
        } else {
            Ok(())
        }
    }

    /// What to edit so that a line of the kubelet's files changes.
    pub(super) fn source_of(&self, place: &Place) -> String {
        match self.node.generator_of(&place.file) {
            Some(platform) => {
                format!(
                    "{}, from which {} generates {place}",
                    platform.place, platform.title
                )
            }
            None => place.to_string(),
        }
    }

    /// A filesystem as evidence: where it is, or if that is unknown, how large.
    pub(super) fn describe(&self, role: Filesystem) -> Result<String, Unknown> {
        if let Ok(placement) = self.disk(role) {
            return Ok(place(placement));
        }
        let name = role.name();
        match self.observed(role.bytes()) {
            Ok(seen) => Ok(format!(
                "{name} has {} available of {}",
                bytes(seen.available),
                bytes(seen.capacity)
            )),
            Err(why) => {
                let stated_size = self.capacity(role.bytes()).ok_or(why)?;
                Ok(format!("{name} has {}", bytes(stated_size)))
            }
        }
    }

    /// Whether it is certain that the kubelet has, or lacks, a behaviour that changed before 1.28.
    /// An assumed version proves nothing, but `--config-dir` shows that it is 1.28 or newer.
    pub(crate) fn is_known_to(&self, fact: Fact, holds: bool) -> bool {
        let is_recent = self
            .node
            .launch()
            .is_some_and(|launch| launch.args.has(&["config-dir"]));
        self.node.release.version.has(fact) == holds
            && (is_recent || !self.node.release.is_assumed())
    }

    /// A setting with its value and its origin, as evidence.
    pub(crate) fn cite(&self, key: Key) -> String {
        cite(self.policy, key)
    }
}

pub(crate) fn cite(policy: &Policy, key: Key) -> String {
    let setting = policy.setting(key);
    let value = non_empty(&setting.to_string());
    format!(
        "{} is {} ({})",
        key.name(),
        value.as_deref().unwrap_or("empty"),
        setting.origin()
    )
}

/// A directory with its filesystem, as evidence.
pub(super) fn place(location: &Placement) -> String {
    let mount = &location.mount;
    let directory = location.directory.display();
    let point = mount.point.display();
    format!(
        "{directory} is on {point} ({}, {})",
        mount.source, mount.fstype
    )
}

/// A mount point, for a sentence.
pub(super) fn point(location: &Placement) -> String {
    clean(location.mount.point.display())
}
