//! A workload from a real manifest, with the PriorityClass and the budget beside it in its file.

use std::path::Path;

use evictcast_formats::base::input;
use evictcast_formats::base::text::list;
use evictcast_formats::base::yaml::{At, YamlError};
use evictcast_formats::kube::manifest::{self, Object, PodTemplate};
use evictcast_formats::kube::pod_spec::system_priority;
use evictcast_signals::Condition;

use super::file::{self, Controller, Image, RestartPolicy};
use super::workload::{Budget, Workload};
use super::{ScenarioText, one_of};

pub(super) fn load(
    source: &ScenarioText,
    written: &At<String>,
    entry: &file::Pod,
    images: &[Image],
) -> Result<Workload, YamlError> {
    let path = source.beside(Path::new(&written.value));
    let within = |fault: YamlError| written.fault(fault.in_file(path.display()));
    let bytes = input::read_up_to(&path, manifest::SIZE_LIMIT).map_err(|why| written.fault(why))?;
    let objects = manifest::parse(&bytes).map_err(within)?;

    let workloads: Vec<_> = objects
        .iter()
        .filter_map(|object| Some((object, controller(&object.kind)?)))
        .collect();
    let is_named = |(object, _): &&(&Object, _)| entry.name.as_ref() == Some(&object.metadata.name);
    let &(object, controller) = match (workloads.iter().find(is_named), workloads.as_slice()) {
        (Some(chosen), _) | (None, [chosen]) => chosen,
        (None, []) => {
            return Err(written.fault(
                "the file has no Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or \
                 CronJob",
            ));
        }
        (None, several) => {
            let names = list(several.iter().map(|(object, _)| &object.metadata.name));
            let why = format!("the file has several workloads; set name to one of {names}");
            return Err(written.fault(why));
        }
    };
    let no_template = PodTemplate::default();
    let PodTemplate { metadata, spec } = object.spec.template.as_ref().unwrap_or(&no_template);
    let container = match (&entry.container, spec.containers.first()) {
        (_, None) => {
            return Err(within(
                object
                    .kind
                    .fault("this workload has no containers; check its indentation"),
            ));
        }
        (Some(name), _) => one_of(name, &spec.containers, |container| &container.name)?,
        (None, Some(first)) => first,
    };

    let mut workload = Workload::of(object.metadata.name.clone(), spec.to_pod());
    let mut containers = workload.pod.containers.iter();
    workload.main = containers
        .rposition(|candidate| candidate.name == container.name)
        .unwrap_or_default();
    workload.controller = controller;
    workload.opt_outs = metadata.annotations.clone();
    workload.replicas = object
        .spec
        .replicas
        .or(object.spec.parallelism)
        .unwrap_or(1);
    workload.backoff_limit = object.spec.backoff_limit.unwrap_or(workload.backoff_limit);
    workload.ttl = object.spec.ttl_seconds_after_finished.map(i64::from);
    workload.is_pinned = spec.node_name.is_some();
    workload.tolerates = Condition::ALL
        .iter()
        .copied()
        .filter(|&condition| spec.tolerates(condition))
        .collect();
    workload.image = images
        .iter()
        .position(|image| Some(&image.name) == container.image.as_ref());
    // The cap is over a century, and keeps sums of times from overflowing.
    workload.pre_stop = container
        .lifecycle
        .pre_stop
        .sleep
        .seconds
        .min(u32::MAX.into())
        .cast_signed();
    workload.restart_policy = match spec.restart_policy.as_deref() {
        Some("Never") => RestartPolicy::Never,
        Some("OnFailure") => RestartPolicy::OnFailure,
        _ => RestartPolicy::Always,
    };
    if let Some(probe) = &container.liveness_probe {
        if let Some(period) = probe.period_seconds {
            workload.probe_period = period.into();
        }
        if let Some(failures) = probe.failure_threshold {
            workload.probe_failure_threshold = failures;
        }
    }

    let of_kind = |kind: &'static str| objects.iter().filter(move |object| *object.kind == kind);
    let is_unset = spec.priority.is_none() && entry.priority.is_none();
    if is_unset && let Some(class) = spec.priority_class_name.as_ref() {
        let defined = of_kind("PriorityClass").find(|object| object.metadata.name == class.value);
        let advice = "this class's value is unknown; add the PriorityClass to the file, or set \
                      priority in the scenario";
        let priority = system_priority(class).or(defined.and_then(|object| object.value));
        workload.pod.priority = priority.ok_or_else(|| within(class.fault(advice)))?;
    }
    for object in of_kind("PodDisruptionBudget") {
        let budget = &object.spec;
        // A budget that the scenario gives beats the manifest's.
        if entry.budget.is_none()
            && budget
                .selector
                .as_ref()
                .is_some_and(|selector| selector.selects(&(&metadata.labels).into()))
        {
            workload.budget = Budget::parse(
                budget.min_available.as_ref(),
                budget.max_unavailable.as_ref(),
            )
            .map_err(within)?;
        }
    }
    Ok(workload)
}

fn controller(kind: &str) -> Option<Controller> {
    match kind {
        "Pod" => Some(Controller::None),
        "Deployment" | "ReplicaSet" => Some(Controller::Deployment),
        "StatefulSet" => Some(Controller::Statefulset),
        "DaemonSet" => Some(Controller::Daemonset),
        "Job" | "CronJob" => Some(Controller::Job),
        _ => None,
    }
}
