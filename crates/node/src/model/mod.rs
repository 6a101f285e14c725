//! What the commands share that is built on the engine's results. Nothing here does I/O.

pub mod agent_view;
pub mod closest;
pub mod diagnosis;
pub mod disks;
pub mod episodes;
pub mod event;
pub mod foresight;
pub mod minima;
pub mod monitor;
pub mod next_victim;
pub mod node;
pub mod placement;
pub mod player;
pub mod ranking;
pub mod run;
pub mod scraped;
pub mod snapshot;
pub mod standing;
pub mod thrashing;
pub mod timeline;
pub mod verdict;
pub mod what_if;
