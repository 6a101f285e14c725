//! The calls that only Linux has. Elsewhere there is no node to read, so each says no.

use nix::fcntl::AtFlags;
#[cfg(target_os = "linux")]
use nix::sys::statfs::CGROUP_SUPER_MAGIC;
#[cfg(target_os = "linux")]
use nix::sys::statfs::CGROUP2_SUPER_MAGIC;
#[cfg(target_os = "linux")]
use nix::sys::statfs::PROC_SUPER_MAGIC;
use nix::sys::statfs::Statfs;
#[cfg(target_os = "linux")]
use nix::sys::statfs::TMPFS_MAGIC;

/// Looks at a directory's entry without following it or mounting anything.
#[cfg(target_os = "linux")]
pub(crate) const LOOK_ONLY: AtFlags = AtFlags::AT_SYMLINK_NOFOLLOW.union(AtFlags::AT_NO_AUTOMOUNT);
#[cfg(not(target_os = "linux"))]
pub(crate) const LOOK_ONLY: AtFlags = AtFlags::AT_SYMLINK_NOFOLLOW;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KernelFilesystem {
    Proc,
    Cgroup,
    Tmpfs,
}

#[cfg(target_os = "linux")]
pub fn kernel_filesystem(stats: Statfs) -> Option<KernelFilesystem> {
    match stats.filesystem_type() {
        PROC_SUPER_MAGIC => Some(KernelFilesystem::Proc),
        CGROUP_SUPER_MAGIC | CGROUP2_SUPER_MAGIC => Some(KernelFilesystem::Cgroup),
        TMPFS_MAGIC => Some(KernelFilesystem::Tmpfs),
        _ => None,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn kernel_filesystem(_: Statfs) -> Option<KernelFilesystem> {
    None
}

/// A device's number as the mount table writes it.
#[cfg(target_os = "linux")]
pub(crate) fn device_number(device: u64) -> Option<String> {
    Some(format!(
        "{}:{}",
        nix::sys::stat::major(device),
        nix::sys::stat::minor(device)
    ))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn device_number(_: u64) -> Option<String> {
    None
}

/// Locks each page that is mapped now, once it has been used.
#[cfg(target_os = "linux")]
pub fn lock_used_pages() -> nix::Result<()> {
    use nix::sys::mman::{MlockAllFlags, mlockall};
    mlockall(MlockAllFlags::MCL_CURRENT | MlockAllFlags::from_bits_retain(nix::libc::MCL_ONFAULT))
}

#[cfg(not(target_os = "linux"))]
pub fn lock_used_pages() -> nix::Result<()> {
    Err(nix::errno::Errno::ENOSYS)
}
