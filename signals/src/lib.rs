//! The kubelet's eviction logic, with no I/O and no clock.
//!
//! [`Layers`] of settings merge into a [`Policy`]. An [`Engine`] built from it takes a time and a
//! [`Sample`], and gives an [`Assessment`].
//!
//! ```
//! use std::time::Duration;
//! use evictcast_signals::*;
//!
//! let mut layers = Layers::new(Version::minor(34));
//! layers.flag(Key::EvictionHard, Some("memory.available<500Mi"), Origin::Flag(None));
//! let mut engine = Engine::new(&Policy::merge(&layers), Some(Layout::Single));
//!
//! let mut sample = Sample::default();
//! let memory = Observation { available: 400 << 20, capacity: 8 << 30 };
//! sample.set(Signal::Memory, Reading::Known(memory));
//!
//! let assessment = engine.observe(Duration::ZERO, &sample);
//! assert_eq!(assessment.condition(Condition::MemoryPressure).status, Status::True);
//! ```

#![warn(missing_docs)]

mod assessment;
mod engine;
mod forecast;
mod garbage;
mod manager;
mod margin;
mod outlook;
mod pod;
mod policy;
mod sample;
mod signal;
mod spelling;
mod threshold;
mod units;
mod version;
mod victims;

pub use assessment::{Assessment, ConditionState, Phase, Status, ThresholdState};
pub use engine::{Engine, PASS_PERIOD};
pub use forecast::limit::{LimitForecaster, LimitOutlook};
pub use garbage::{Collector, DeadContainer, UnusedImage};
pub use manager::action::Action;
pub use margin::Margin;
pub use outlook::{Cause, Forecast, Outcome, Outlook, Reason};
pub use pod::{Container, ContainerUsage, DiskUsage, Pod, PodUsage, Qos, Resources, Role, Volume};
pub use policy::Policy;
pub use policy::allocatable::{Allocatable, millicores};
pub use policy::key::Key;
pub use policy::layers::Layers;
pub use policy::merge::default_hard_thresholds;
pub use policy::origin::{Ignored, Origin, Place, Refusal};
pub use policy::setting::{Entry, Setting};
pub use sample::{Observation, Reading, Sample};
pub use signal::{Condition, Filesystem, Layout, Resource, Signal};
pub use spelling::closest;
pub use threshold::{Threshold, ThresholdKind};
pub use units::ParseError;
pub use units::duration::GoDuration;
pub use units::quantity::Quantity;
pub use version::{Fact, Version};
pub use victims::PodRules;
pub use victims::limits::{Breach, StorageLimit};
pub use victims::rank::Ranked;
pub use victims::stop::{StopCause, StopPlan};
