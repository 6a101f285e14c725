//! Follows the node's pods: who is evicted first, who nears a limit of its own, and who has died.

pub(crate) mod budgets;
pub(crate) mod informer;
pub(crate) mod leading_pods;
mod limits;
pub(crate) mod observer;
mod pace;
mod readers;
pub(crate) mod report;
pub(crate) mod rounds;
mod series_limiter;
pub(crate) mod store;
