//! `pid.available`, after `pidlimit.Stats`.

use evictcast_signals::{Fact, Observation, Reading, Version};
use procfs_core::{FromRead, LoadAverage};

use super::numbers::read_number;
use super::root::{ReadError, Root};

pub(super) fn read(root: &Root, version: Version) -> Result<Reading, ReadError> {
    let mut capacity = read_number(root, "/proc/sys/kernel/pid_max")?;
    if version.has(Fact::PidLimitHeedsThreadsMax) {
        capacity = capacity.min(read_number(root, "/proc/sys/kernel/threads-max")?);
    }
    let load = LoadAverage::from_read(root.read_text("/proc/loadavg")?.as_bytes())
        .map_err(|_| ReadError::invalid("/proc/loadavg", "is garbled: it has no count of tasks"))?;
    Ok(Reading::Known(Observation {
        available: capacity - i64::from(load.max),
        capacity,
    }))
}
