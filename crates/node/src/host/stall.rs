//! Pressure stall information (PSI) of the kubelet's and the runtime's own cgroups.
//!
//! The node's figure is not used, because one pod that reclaims against its own limit raises it.

use std::path::{Path, PathBuf};

use evictcast_formats::base::unknown::Unknown;

use super::Host;
use super::cgroup::cgroup_in;
use super::root::{Root, optional};
use super::sampler::SamplingPlan;

pub const DAEMONS: [&str; 2] = ["kubelet", "runtime"];
/// The v2 hierarchy is the first of these, or beside v1 the second.
const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

/// For each of [`DAEMONS`], the share of the last ten seconds in which all its running tasks
/// waited for memory, or why that is unknown.
pub type Stalls = [Result<f64, Unknown>; 2];

impl Host {
    pub fn stalls(&self, plan: &SamplingPlan) -> Stalls {
        let root = self.root_with_open_files();
        plan.daemons
            .each_ref()
            .map(|membership| stall(&root, membership.as_deref()))
    }
}

fn stall(root: &Root, membership: Option<&str>) -> Result<f64, Unknown> {
    let membership = membership.ok_or(Unknown::because("its process was not found"))?;
    if !membership.lines().any(|line| line.starts_with("0::")) {
        return Err(Unknown::because(
            "the node has only cgroup v1, which has no PSI",
        ));
    }
    let cgroup = match cgroup_in(membership, "") {
        Some(cgroup) => cgroup.to_owned(),
        None => outside_namespace(root, membership).ok_or(Unknown::because(
            "its cgroup cannot be seen from this container",
        ))?,
    };
    if cgroup.as_os_str().is_empty() {
        return Err(Unknown::because(
            "it runs in the root cgroup, whose figure includes the pods",
        ));
    }
    for mount in MOUNTS {
        if let Some(text) =
            optional(root.read_text(Path::new(mount).join(&cgroup).join("memory.pressure")))?
        {
            let percent = text.lines().find_map(|line| {
                line.strip_prefix("full avg10=")?
                    .split(' ')
                    .next()?
                    .parse::<f64>()
                    .ok()
            });
            let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
            return percent
                .map(|percent| percent / 100.0)
                .ok_or(Unknown::because("its memory.pressure is garbled"));
        }
    }
    Err(Unknown::because(
        "the kernel has no PSI; it needs Linux 4.20, and on some distributions the boot option \
         psi=1",
    ))
}

/// In a pod's cgroup namespace a daemon's cgroup reads like
/// `/../../../system.slice/kubelet.service`. The steps lead up to the ancestor that the two share.
/// That is the top, or on kind the `kubelet.slice` that holds the pods too.
fn outside_namespace(root: &Root, membership: &str) -> Option<PathBuf> {
    let path = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::"))?;
    let below = Path::new(path.trim_start_matches("/..").trim_start_matches('/'));
    let exists = |cgroup: &PathBuf| {
        MOUNTS
            .iter()
            .any(|mount| root.exists(Path::new(mount).join(cgroup)) == Ok(true))
    };
    let mut ancestors = vec![PathBuf::new()];
    for mount in MOUNTS {
        ancestors.extend(
            root.directories(mount)
                .unwrap_or_default()
                .into_iter()
                .map(PathBuf::from),
        );
    }
    ancestors
        .into_iter()
        .map(|ancestor| ancestor.join(below))
        .find(exists)
}

#[cfg(test)]
mod tests {
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::testing::HostTree;

    #[test]
    fn a_daemons_own_cgroup_is_read_and_a_lack_of_psi_is_said() {
        let pressure = "some avg10=80.00 avg60=1.00 avg300=0.00 total=9\nfull avg10=25.00 \
                        avg60=1.00 avg300=0.00 total=5\n";
        let tree = Tree::new()
            .file(
                "/sys/fs/cgroup/system.slice/kubelet.service/memory.pressure",
                pressure,
            )
            .file("/sys/fs/cgroup/unified/hybrid/memory.pressure", pressure)
            .file("/sys/fs/cgroup/memory.pressure", pressure);
        let read = |membership| stall(tree.host().root(), Some(membership));
        for membership in [
            "0::/system.slice/kubelet.service\n",
            "0::/../../../system.slice/kubelet.service\n",
            "4:memory:/x\n0::/hybrid\n",
        ] {
            assert_eq!(read(membership), Ok(0.25), "{membership}");
        }
        for (membership, why) in [
            ("0::/\n", "root cgroup"),
            ("4:memory:/x\n", "only cgroup v1"),
            ("0::/other\n", "psi=1"),
            ("0::/../other\n", "cannot be seen"),
        ] {
            assert!(
                read(membership).unwrap_err().to_string().contains(why),
                "{membership}"
            );
        }
    }
}
