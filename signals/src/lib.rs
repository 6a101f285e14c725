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

pub use assessment::Assessment;
pub use assessment::ConditionState;
pub use assessment::Phase;
pub use assessment::Status;
pub use assessment::ThresholdState;
pub use engine::Engine;
pub use engine::PASS_PERIOD;
pub use forecast::limit::LimitForecaster;
pub use forecast::limit::LimitOutlook;
pub use garbage::Collector;
pub use garbage::DeadContainer;
pub use garbage::UnusedImage;
pub use manager::action::Action;
pub use margin::Margin;
pub use outlook::Cause;
pub use outlook::Forecast;
pub use outlook::Outcome;
pub use outlook::Outlook;
pub use outlook::Reason;
pub use pod::Container;
pub use pod::ContainerUsage;
pub use pod::DiskUsage;
pub use pod::Pod;
pub use pod::PodUsage;
pub use pod::Qos;
pub use pod::Resources;
pub use pod::Role;
pub use pod::Volume;
pub use policy::Policy;
pub use policy::allocatable::Allocatable;
pub use policy::allocatable::millicores;
pub use policy::key::Key;
pub use policy::layers::Layers;
pub use policy::merge::default_hard_thresholds;
pub use policy::origin::Ignored;
pub use policy::origin::Origin;
pub use policy::origin::Place;
pub use policy::origin::Refusal;
pub use policy::setting::Entry;
pub use policy::setting::Setting;
pub use sample::Observation;
pub use sample::Reading;
pub use sample::Sample;
pub use signal::Condition;
pub use signal::Filesystem;
pub use signal::Layout;
pub use signal::Resource;
pub use signal::Signal;
pub use spelling::closest;
pub use threshold::Threshold;
pub use threshold::ThresholdKind;
pub use units::ParseError;
pub use units::duration::GoDuration;
pub use units::quantity::Quantity;
pub use version::Fact;
pub use version::Version;
pub use victims::PodRules;
pub use victims::limits::Breach;
pub use victims::limits::StorageLimit;
pub use victims::rank::Ranked;
pub use victims::stop::StopCause;
pub use victims::stop::StopPlan;
