//! What a drill needs to know of the node, and the nodes on which it does not run.

use std::path::PathBuf;

use evictcast_formats::base::failure::Failure;
use evictcast_node::host::Host;
use evictcast_node::model::node::Node;
use evictcast_signals::{Filesystem, Resource, Signal};

use super::holder::BallastKind;
use super::meter;
use super::plan::{DrillNode, Plan};
use crate::drill::error::SiteError;

/// Each holder is a process, and a drill of inodes must not use up the node's PIDs.
const MOST_HOLDERS: i64 = 200;

pub(super) fn survey(host: &Host, node: &Node, signal: Signal) -> Result<DrillNode, Failure> {
    let edited = node.host().ok().and_then(|host| host.unverified.first());
    let edited = edited.map(|file| format!("{} changed after the kubelet read it", file.display()));
    let refused = node.policy().refusals().first();
    let refused = refused.map(|refusal| format!("the kubelet would refuse {refusal}"));
    if let Some(why) = node
        .policy()
        .doubt()
        .map(String::from)
        .or(edited)
        .or(refused)
    {
        return Err(Failure::Environment(format!(
            "a drill must know the thresholds, and {why}; run it as root on the node, or pass \
             --kubelet-url"
        )));
    }

    let disk = node.disk_of(signal);
    let shares_disk = |role: &Filesystem| {
        disk.zip(node.disk(*role).ok())
            .is_some_and(|(a, b)| a.mount.is_same_filesystem(&b.mount))
    };
    let on_disk = Filesystem::ALL.into_iter().filter(shares_disk);
    let signals = on_disk
        .flat_map(|role| [role.bytes(), role.inodes()])
        .chain([signal]);
    Ok(DrillNode {
        readings: meter::read(host, node),
        thresholds: node.thresholds(),
        same_filesystem: signals
            .filter(|other| other.resource() == signal.resource())
            .collect(),
        is_tmpfs: disk.is_some_and(|disk| disk.mount.fstype == "tmpfs"),
    })
}

/// What to hold and where, if this machine can take it.
pub(super) fn ballast_kind(
    host: &Host,
    node: &Node,
    plan: &Plan,
) -> Result<BallastKind, SiteError> {
    // A saved tree's figures never change, so the drill would fill this machine without limit.
    if !host.root().is_live() {
        return Err(SiteError::SavedHost);
    }
    // Files go on the mount point, since that is what the kubelet measures.
    let directory = || -> Result<PathBuf, SiteError> {
        let role = plan.signal.filesystem().unwrap_or(Filesystem::Nodefs);
        let disk = node.host()?.plan.disks[role as usize].clone()?;
        Ok(disk.root.local_path(&disk.mount.point)?)
    };
    Ok(match plan.signal.resource() {
        Resource::Memory => BallastKind::Memory,
        Resource::Storage => BallastKind::Bytes(directory()?),
        Resource::Inodes => {
            let kind = BallastKind::Inodes(directory()?);
            check_open_files(
                plan.ballast,
                kind.share(),
                &host.read_text("/proc/sys/fs/file-nr")?,
            )?;
            kind
        }
        _ => BallastKind::Tasks,
    })
}

/// Each inode is held by an open file, and the rest of the node must still be able to open its own.
fn check_open_files(wanted: i64, share: i64, file_nr: &str) -> Result<(), SiteError> {
    let numbers: Vec<u64> = file_nr.split_whitespace().flat_map(str::parse).collect();
    let [open, _, most] = numbers[..] else {
        return Err(SiteError::GarbledFileCount);
    };
    if wanted.unsigned_abs() > most.saturating_sub(open) / 2 {
        return Err(SiteError::TooManyFiles(wanted));
    }
    if wanted / share >= MOST_HOLDERS {
        return Err(SiteError::TooManyHolders(wanted));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use evictcast_node::testing::node_of;
    use evictcast_testkit::tree::Tree;

    use super::*;
    use crate::drill::tests::plan_of;

    #[test]
    fn open_files_are_left_for_the_rest_of_the_node() {
        assert!(check_open_files(4000, 1000, "2000\t0\t10000\n").is_ok());
        assert!(
            check_open_files(4001, 1000, "2000 0 10000")
                .unwrap_err()
                .to_string()
                .contains("file-max")
        );
        assert!(
            check_open_files(4000, 20, "0 0 10000")
                .unwrap_err()
                .to_string()
                .contains("ulimit")
        );
        assert!(
            check_open_files(1, 1000, "")
                .unwrap_err()
                .to_string()
                .contains("garbled")
        );
    }

    #[test]
    fn a_saved_tree_is_never_drilled() {
        let tree = Tree::with_kubelet("");
        let host = Host::new(tree.path());
        let why = ballast_kind(&host, &node_of(&host), &plan_of(Signal::Memory)).unwrap_err();
        assert!(matches!(why, SiteError::SavedHost), "{why}");
    }
}
