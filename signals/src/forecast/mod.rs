//! Our forecast: how long until a threshold is crossed, and whether that is worth a page.
//!
//! It only reads the eviction manager's assessments. Read it in this order:
//!
//! 1. [`trend`] keeps one signal's past, and [`fit`] finds a steady fall in it.
//! 2. [`prospect`] aims the falls at one level, and [`rule`] says which are worth a warning.
//! 3. [`page`] says how long a page stays up.
//! 4. [`forecaster`] does that for every threshold of the [`situation`], and keeps the pages.
//!
//! [`limit`] does the same for one use and a limit of a pod's own.

mod fit;
pub(crate) mod forecaster;
pub(crate) mod limit;
mod page;
mod prospect;
mod rule;
pub(crate) mod situation;
mod trend;
