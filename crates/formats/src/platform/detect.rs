//! Tells which platform a node runs, by its Node's labels or by its files.

use std::collections::BTreeMap;

use super::schema::{Platform, Sign};
use super::table::{ALL, BOTTLEROCKET, EKS_AUTO_MODE, EKSCTL, KARPENTER, eksctl_on, karpenter_on};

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
    let system = clues.system.to_lowercase();
    let is_al2 = system.trim() == "amazon linux 2" || system.trim() == "amzn 2";
    // Ubuntu is set up as Amazon Linux 2 is.
    let family = if clues.show(&BOTTLEROCKET) {
        "bottlerocket"
    } else if is_al2 || system.starts_with("ubuntu") {
        "ubuntu"
    } else {
        ""
    };
    let variant = if *found == KARPENTER {
        karpenter_on(family)
    } else if *found == EKSCTL {
        eksctl_on(
            family,
            clues.labels.contains_key("eks.amazonaws.com/nodegroup"),
            false,
        )
    } else {
        None
    };
    variant.or(Some(found))
}
