//! Kubernetes' objects as they are written: the Pod, the kubelet's summary and its messages.

pub mod budget;
pub mod cause;
pub mod cause_of_death;
pub mod counters;
pub mod error;
pub mod event;
pub mod evictor;
pub mod finish_reason;
pub mod identity;
mod json;
pub mod kubelet_answers;
pub mod labels;
pub mod limit_range;
pub mod manifest;
pub mod message;
pub mod new_event;
pub mod node;
pub mod opt_out;
pub mod pod;
pub mod pod_cgroup;
pub mod pod_list;
pub mod pod_metrics;
pub mod pod_spec;
pub mod pod_watch;
pub mod relief;
pub mod rollout;
pub mod saved;
pub mod scheduling;
pub mod service;
pub mod serving_certificates;
pub mod shortage;
pub mod summary;
pub mod taint;
pub mod template;
pub mod vertical_autoscaler;

pub use json::SIZE_LIMIT;
