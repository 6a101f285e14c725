//! What evictcast reads and writes: Kubernetes' objects, platforms' files, recordings, CSV and the
//! agent's JSON.

pub mod agent_status;
pub mod base;
pub mod cri;
pub mod disk_usage;
pub mod kube;
pub mod page_cause;
pub mod platform;
pub mod storage;
pub mod systemd;
pub mod terms;
pub mod trail;
