//! Our forecast: how long until a threshold is crossed, and whether that is worth a page.
//!
//! It only reads the eviction manager's assessments. A [`history`] keeps one signal's past. From its
//! [`inputs`], a learned [`model`] gives the [`odds`] of each time. A [`cached`] forecast sums those
//! up, with a straight [`fit`] for precision. [`page`] decides from it and from the signal's
//! [`trend`] when eviction is imminent. The [`forecaster`] does this for every threshold.

mod bins;
mod cached;
mod fit;
pub mod forecaster;
mod history;
mod inputs;
mod model;
mod odds;
mod page;
pub mod situation;
mod trend;

use crate::outlook::{Forecast, Outcome, Outlook};
