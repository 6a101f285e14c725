//! Rules about pods that will not go away.

use evictcast_formats::base::unknown::Unknown;
use evictcast_signals::{Fact, Key};

use super::RuleResult;
use super::Severity::Warning;
use super::facts::Facts;
use super::fix::{Change, Fix, bind_mount};
use crate::discover::Symlink;

/// Any busy node has a few evicted pods. This many, about half of a full node, show a loop.
const PILE: usize = 50;

pub(crate) fn container_ttl_blocks_deletion(facts: &Facts) -> RuleResult {
    let ttl = facts.setting(Key::ContainerMinimumAge)?;
    if ttl.duration().unwrap_or_default().is_zero()
        || facts.is_known_to(Fact::DeadContainersBlockDeletion, false)
    {
        return Ok(None);
    }
    let release = &facts.node.release;
    let version = if release.is_assumed() {
        "the kubelet's version is unknown, and 1.22 and newer are not affected".to_owned()
    } else {
        format!("the kubelet is {} ({})", release.version, release.basis)
    };
    Warning
        .finding(format!(
            "Dead containers are kept for {ttl}, and up to 1.21 a pod's deletion waits for them."
        ))
        .evidence([facts.cite(Key::ContainerMinimumAge), version])
        .consequence(
            "A finished pod that is deleted stays Terminating, and keeps its disk, until its \
             containers are that old.",
        )
        .fix(Fix::set(
            facts,
            [Change::value(Key::ContainerMinimumAge, "0s")],
        ))
}

pub(crate) fn evicted_pods_piling(facts: &Facts) -> RuleResult {
    let owners = facts
        .node
        .answers
        .as_ref()
        .ok_or(Unknown::Needs("--kubelet-url"))?
        .evicted
        .as_ref()?;
    let total: usize = owners.values().sum();
    if total < PILE {
        return Ok(None);
    }
    let Some((owner, most)) = owners.iter().max_by_key(|(_, count)| **count) else {
        return Ok(None);
    };
    let owner = owner
        .as_ref()
        .map_or("no owner".to_owned(), ToString::to_string);
    let program = evictcast_formats::base::program::name();
    let hint = if *most * 2 > total {
        "\nOne owner has most of them: look in it for a nodeName or a toleration that sends its \
         pods back."
    } else {
        ""
    };
    Warning
        .finding(format!(
            "This node has {total} Failed pods with reason Evicted."
        ))
        .evidence([format!("{most} of them belong to {owner}")])
        .consequence(
            "They are collected only beyond 12,500 in the cluster, never by age, and they load \
             the API server.",
        )
        .fix(format!(
            "With a kubeconfig, see what evicted them across the cluster, and then save and \
             delete them:\n  {program} cleanup --reason Evicted\n  {program} cleanup --reason \
             Evicted --delete --archive evicted.jsonl\nTo keep them from piling up, run it as a \
             CronJob, or lower the controller manager's --terminated-pod-gc-threshold.{hint}"
        ))
}

pub(crate) fn root_dir_symlink(facts: &Facts) -> RuleResult {
    facts.disk(evictcast_signals::Filesystem::Nodefs)?;
    let root_link = facts
        .node
        .host()
        .ok()
        .and_then(|host| host.root_link.as_ref());
    let Some(Symlink { path: link, target }) = root_link else {
        return Ok(None);
    };
    let mount = bind_mount(&link.with_file_name("").join(target), link);
    Warning
        .finding(format!("{} is a symbolic link.", link.display()))
        .evidence([
            format!("it points to {}", target.display()),
            facts.cite(Key::RootDir),
        ])
        .consequence(
            "Mount tables show the real path, so CSI mounts and volume teardown miss, and pods \
             stick in Terminating.",
        )
        .fix(format!(
            "Drain the node, stop the kubelet, replace the link with a directory, and add to \
             /etc/fstab:\n{mount}"
        ))
}
