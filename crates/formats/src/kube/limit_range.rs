//! A `LimitRange`: the sizes that it fills in, and those that it refuses. After the admission
//! plugin `LimitRanger`.

use std::fmt;

use evictcast_signals::{Pod, Quantity, Resource, Resources};
use serde::Deserialize;

use super::pod::Metadata;
use super::pod_spec::{self, scheduled_request};
use crate::base::yaml::or_default;

#[derive(Deserialize)]
pub struct LimitRange {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    limits: Vec<Rule>,
}

/// The API server has filled in each default from the others.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    r#type: String,
    max: pod_spec::Resources,
    min: pod_spec::Resources,
    default: pod_spec::Resources,
    default_request: pod_spec::Resources,
    max_limit_request_ratio: pod_spec::Resources,
}

/// A rule for which the API server would refuse a pod.
#[derive(Clone, Debug)]
pub struct Objection {
    limit_range: String,
    resource: Resource,
    is_of_pod: bool,
    broken: BrokenRule,
}

#[derive(Clone, Copy, Debug)]
enum BrokenRule {
    Most(Quantity),
    Least(Quantity),
    Ratio(Quantity),
    /// The request is above the limit that is filled in.
    DefaultLimit(Quantity),
}

impl LimitRange {
    fn rules_for(&self, kind: &str) -> impl Iterator<Item = &Rule> {
        self.spec.limits.iter().filter(move |it| it.r#type == kind)
    }

    /// Returns whether it filled in any memory or storage.
    pub fn fill_in(&self, pod: &mut Pod) -> bool {
        let mut has_filled = false;
        let mut fill = |sizes: &mut Resources, defaults: Resources| {
            let before = *sizes;
            sizes.memory = sizes.memory.or(defaults.memory);
            sizes.storage = sizes.storage.or(defaults.storage);
            has_filled |= *sizes != before;
        };
        for rule in self.rules_for("Container") {
            for container in &mut pod.containers {
                fill(&mut container.limits, rule.default.into());
                fill(&mut container.requests, rule.default_request.into());
            }
        }
        has_filled
    }

    /// For a pod whose defaults have been filled in.
    pub fn objection(&self, pod: &Pod) -> Option<Objection> {
        for resource in [Resource::Memory, Resource::Storage] {
            let objection = |is_of_pod, broken| Objection {
                limit_range: self.metadata.name.clone(),
                resource,
                is_of_pod,
                broken,
            };
            for rule in self.rules_for("Container") {
                for container in &pod.containers {
                    let request = container.requests.get(resource).map_or(0, Quantity::value);
                    let limit = container.limits.get(resource).map(Quantity::value);
                    if let Some(broken) = rule.broken_by(resource, request, limit) {
                        return Some(objection(false, broken));
                    }
                }
            }
            for rule in self.rules_for("Pod") {
                let limits = pod
                    .containers
                    .iter()
                    .filter(|it| it.role != evictcast_signals::Role::Init);
                let limits = limits.filter_map(|it| it.limits.get(resource));
                let limit = pod
                    .total_limit(resource)
                    .or(limits.map(Quantity::value).reduce(i64::saturating_add));
                if let Some(broken) =
                    rule.broken_by(resource, scheduled_request(pod, resource), limit)
                {
                    return Some(objection(true, broken));
                }
            }
        }
        None
    }
}

impl Rule {
    fn broken_by(
        &self,
        resource: Resource,
        request: i64,
        limit: Option<i64>,
    ) -> Option<BrokenRule> {
        let of = |written: pod_spec::Resources| Resources::from(written).get(resource);
        if let Some(most) = of(self.max)
            && limit.is_none_or(|limit| limit.max(request) > most.value())
        {
            return Some(BrokenRule::Most(most));
        }
        if let Some(least) = of(self.min)
            && request < least.value()
        {
            return Some(BrokenRule::Least(least));
        }
        if let Some(default) = of(self.default)
            && limit == Some(default.value())
            && request > default.value()
        {
            return Some(BrokenRule::DefaultLimit(default));
        }
        let ratio = of(self.max_limit_request_ratio)?;
        let most = i128::from(request) * i128::from(ratio.milli_value()) / 1000;
        limit
            .is_none_or(|limit| i128::from(limit) > most)
            .then_some(BrokenRule::Ratio(ratio))
    }
}

/// As in "LimitRange team allows a container at most 1Gi of memory".
impl fmt::Display for Objection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let whom = if self.is_of_pod {
            "a pod"
        } else {
            "a container"
        };
        let resource = self.resource.name();
        write!(out, "LimitRange {} ", self.limit_range)?;
        match self.broken {
            BrokenRule::Most(most) => write!(out, "allows {whom} at most {most} of {resource}"),
            BrokenRule::Least(least) => {
                write!(out, "asks {whom} to request at least {least} of {resource}")
            }
            BrokenRule::Ratio(ratio) => write!(
                out,
                "allows {whom} a {resource} limit of at most {} times its request",
                ratio.milli_value() as f64 / 1000.0
            ),
            BrokenRule::DefaultLimit(limit) => write!(
                out,
                "gives {whom} a {resource} limit of {limit}, which is under its request"
            ),
        }
    }
}
