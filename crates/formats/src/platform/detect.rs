//! Tells which platform a node runs, by its Node's labels or by its files.

use std::collections::BTreeMap;

use super::schema::{Platform, Sign};
use super::table::{
    ALL, BOTTLEROCKET, EKS_AUTO_MODE, EKSCTL, EKSCTL_BOTTLEROCKET, EKSCTL_MANAGED, KARPENTER,
    KARPENTER_BOTTLEROCKET,
};

pub struct Clues<'a> {
    pub labels: &'a BTreeMap<String, String>,
    /// The Node's `osImage`, or the `ID` and `VERSION_ID` in `/etc/os-release`.
    pub system: &'a str,
    /// The kubelet's whole version, such as `v1.34.1+k3s1`.
    pub build: &'a str,
    pub has_file: &'a dyn Fn(&str) -> bool,
}

impl Clues<'_> {
    fn show(&self, platform: &Platform) -> bool {
        platform.signs.iter().any(|sign| match *sign {
            Sign::Label(label) => match label.split_once('=') {
                Some((key, value)) => self.labels.get(key).is_some_and(|found| found == value),
                None => self.labels.contains_key(label),
            },
            Sign::System(start) => self.system.to_lowercase().starts_with(start),
            Sign::Build(part) => self.build.contains(part),
            Sign::File(path) => (self.has_file)(path),
        })
    }
}

/// The table lists what manages nodes before the images that it runs on them.
pub fn detect(clues: &Clues) -> Option<&'static Platform> {
    let found = [&EKS_AUTO_MODE]
        .into_iter()
        .chain(ALL.iter().copied())
        .find(|platform| clues.show(platform))?;
    let is_bottlerocket = clues.show(&BOTTLEROCKET);
    let is_managed = clues.labels.contains_key("eks.amazonaws.com/nodegroup");
    if *found == KARPENTER && is_bottlerocket {
        Some(&KARPENTER_BOTTLEROCKET)
    } else if *found == EKSCTL && is_bottlerocket {
        Some(&EKSCTL_BOTTLEROCKET)
    } else if *found == EKSCTL && is_managed {
        Some(&EKSCTL_MANAGED)
    } else {
        Some(found)
    }
}
