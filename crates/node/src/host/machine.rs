//! Facts that name the machine in a report. No signal depends on them.

use sysinfo::System;

use super::root::Root;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Machine {
    pub name: Option<String>,
    pub os: Option<String>,
    pub kernel: Option<String>,
}

impl Machine {
    /// sysinfo describes where we run, so under another root nothing is claimed.
    pub fn read(root: &Root) -> Self {
        if !root.is_own() {
            return Self::default();
        }
        Self {
            name: System::host_name().ok(),
            os: System::long_os_version().ok(),
            kernel: System::kernel_version().ok(),
        }
    }
}
