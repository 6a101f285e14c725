//! A cgroup of the ballast's own, whose limits hold even if the drill's own count is wrong.

use std::path::Path;
use std::{fs, process};

use cgroups_rs::error::Result;
use cgroups_rs::memory::MemController;
use cgroups_rs::pid::PidController;
use cgroups_rs::{Cgroup, CgroupPid, Controller, MaxValue, hierarchies};

use crate::drill::error::CgroupError;

const PREFIX: &str = "evictcast-drill-";

/// It is removed when dropped.
pub(super) struct DrillCgroup(Cgroup);

impl DrillCgroup {
    /// It sits at the top of the hierarchy, so its use is charged to no pod and no service.
    pub(super) fn new(memory: i64, tasks: i64) -> std::result::Result<Self, CgroupError> {
        sweep();
        let cgroup = Self(load(&format!("{PREFIX}{}", process::id())));
        let controllers = cgroup
            .0
            .controller_of::<MemController>()
            .zip(cgroup.0.controller_of());
        let (of_memory, of_pids): (_, &PidController) =
            controllers.ok_or(CgroupError::NoController)?;
        // `Cgroup::create` of 0.3 refuses the controller that the kernel lists last, often pids.
        if cgroup.0.v2() {
            for controller in ["+memory", "+pids"] {
                let _ = fs::write("/sys/fs/cgroup/cgroup.subtree_control", controller);
            }
        }
        for directory in [of_memory.path(), of_pids.path()] {
            fs::create_dir_all(directory)
                .map_err(|error| CgroupError::Refused(error.to_string()))?;
        }
        let confine = || -> Result<()> {
            of_memory.set_limit(memory)?;
            of_pids.set_pid_max(MaxValue::Value(tasks))
        };
        confine().map_err(|error| CgroupError::Refused(error.to_string()))?;
        // Swapped-out ballast would cause no pressure. A kernel without swap has no such file.
        let setting = if cgroup.0.v2() {
            "memory.swap.max"
        } else {
            "memory.swappiness"
        };
        let _ = fs::write(of_memory.path().join(setting), "0");
        Ok(cgroup)
    }

    pub(super) fn name(&self) -> &str {
        self.0.path()
    }

    pub(super) fn admit(&self, pid: u32) -> Result<()> {
        self.0.add_task_by_tgid(CgroupPid::from(u64::from(pid)))
    }

    /// Moves this process out, and removes the cgroup if that has emptied it.
    pub(super) fn leave(name: &str) {
        let cgroup = load(name);
        let our_pid = CgroupPid::from(u64::from(process::id()));
        for subsystem in load("").subsystems() {
            let _ = subsystem.to_controller().add_task_by_tgid(&our_pid);
        }
        remove(&cgroup);
    }
}

impl Drop for DrillCgroup {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

fn load(name: &str) -> Cgroup {
    let controllers = ["memory", "pids"].map(String::from).into();
    Cgroup::load_with_specified_controllers(hierarchies::auto(), name, controllers)
}

/// The kernel refuses to remove a cgroup while a process is in it.
fn remove(cgroup: &Cgroup) {
    for subsystem in cgroup.subsystems() {
        let _ = fs::remove_dir(subsystem.to_controller().path());
    }
}

/// Removes the empty cgroups of drills whose processes were all killed at once.
fn sweep() {
    let top = load("");
    let Some(memory) = top.controller_of::<MemController>() else {
        return;
    };
    for entry in fs::read_dir(memory.path()).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name
            .strip_prefix(PREFIX)
            .is_some_and(|pid| !Path::new("/proc").join(pid).exists())
        {
            remove(&load(&name));
        }
    }
}
