//! Keeps the agent's code in memory.
//!
//! When a node runs out of memory, the kernel evicts program code and reads it back very slowly.
//! That is just when the agent is needed most.

use evictcast_node::host::linux::lock_used_pages;

/// Locks each page of the program once it has been used, so this costs no memory.
///
/// Call it before any thread starts, since all that is mapped by then counts against the limit.
/// Later mappings are left out, so that no allocation can fail on that limit.
pub(crate) fn lock() -> Result<(), LockError> {
    lock_used_pages().map_err(|error| LockError(error.into()))
}

#[derive(Debug, thiserror::Error)]
#[error(
    "The agent cannot lock its code in memory ({0}), so it will stall if the node thrashes. Give \
     it CAP_IPC_LOCK, or a limit of 64 MiB on locked memory."
)]
pub(crate) struct LockError(Box<dyn std::error::Error + Send + Sync>);
