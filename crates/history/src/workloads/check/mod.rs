//! `workloads -f`: compares manifests with what runs now, and plays the difference on real nodes.

mod change;
mod daemon;
mod differences;
mod document;
mod finding;
mod limits;

use std::collections::BTreeSet;

use change::Change;
use daemon::Daemons;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::yaml::YamlError;
use evictcast_formats::kube::identity::{Owner, PodId, Workload};
use evictcast_formats::kube::manifest::Object;
use evictcast_formats::kube::pod::is_name;
use evictcast_formats::kube::template::Template;
use finding::{Finding, Level};

use super::gap::Gap;
use super::inventory::Inventory;
use super::{Sources, lines, past};
use crate::why::subject::Subject;

/// The workloads and the priority classes of some files.
#[derive(Default)]
pub struct Manifests {
    workloads: Vec<(Workload, Template)>,
    priorities: Vec<(String, i32)>,
}

/// For the objects that name none.
#[derive(Clone, Copy)]
pub enum Namespace<'a> {
    /// With `-n`. As for `kubectl apply`, no object may then name another.
    Given(&'a str),
    OfContext(&'a str),
}

impl<'a> Namespace<'a> {
    fn of(self, object: &'a Object) -> Result<&'a str, YamlError> {
        let (Self::Given(usual) | Self::OfContext(usual)) = self;
        let namespace = object.metadata.namespace.as_deref().unwrap_or(usual);
        if !is_name(namespace) {
            let words = "this workload's namespace is not a valid name; render the template first";
            return Err(object.kind.fault(words));
        }
        if matches!(self, Self::Given(_)) && namespace != usual {
            return Err(object.kind.fault(format!(
                "this workload is in the namespace {namespace}, and -n names {usual}; give \
                 `helm template` the same -n, or leave -n out here"
            )));
        }
        Ok(namespace)
    }
}

impl Manifests {
    pub fn add(&mut self, objects: &[Object], namespace: Namespace) -> Result<(), YamlError> {
        for object in objects {
            let name = &object.metadata.name;
            match object.kind.as_str() {
                "PriorityClass" => self
                    .priorities
                    .push((name.clone(), object.value.unwrap_or(0))),
                "PodDisruptionBudget" => {}
                // It takes its template from a Deployment.
                "Rollout" if object.spec.template.is_none() => {}
                kind => {
                    let template =
                        Template::of(&object.spec).filter(|it| !it.pod.containers.is_empty());
                    let template = template.ok_or_else(|| {
                        object
                            .kind
                            .fault("this workload has no containers; check its indentation")
                    })?;
                    let namespace = namespace.of(object)?;
                    let workload =
                        Workload::of(PodId::new(namespace, name), Some(&Owner::new(kind, name)));
                    self.workloads.push((workload, template));
                }
            }
        }
        Ok(())
    }

    pub fn first_namespace(&self) -> Option<&str> {
        self.workloads.first().map(|(it, _)| it.namespace.as_str())
    }
}

pub struct Check {
    /// Those with the worst findings come first.
    workloads: Vec<Checked>,
    gaps: Vec<Gap>,
}

struct Checked {
    workload: Workload,
    is_new: bool,
    /// Each as in "app: memory request 512Mi → 128Mi".
    differences: Vec<String>,
    findings: Vec<Finding>,
}

impl Checked {
    fn has(&self, level: Level) -> bool {
        self.findings.iter().any(|it| it.level() == level)
    }
}

pub fn run(sources: &Sources, manifests: &Manifests) -> Result<Check, Failure> {
    if manifests.workloads.is_empty() {
        return Err(Failure::environment(
            "the manifests have no workload, so nothing was checked",
        ));
    }
    let mut gaps = Vec::from_iter(sources.gap_of_prometheus());
    let mut inventory = Inventory::default();
    let wanted: BTreeSet<&Workload> = manifests.workloads.iter().map(|(it, _)| it).collect();
    for namespace in namespaces(wanted.iter().copied()) {
        inventory.read(sources.cluster, Some(namespace), &mut gaps)?;
    }
    if let Some(Gap::TemplatesUnread(why)) = gaps
        .iter()
        .find(|gap| matches!(gap, Gap::TemplatesUnread(_)))
    {
        return Err(why.clone());
    }
    inventory
        .workloads
        .retain(|workload, _| wanted.contains(workload));
    inventory.read_surroundings(sources.cluster, sources.prometheus());
    for (class, value) in &manifests.priorities {
        inventory.add_priority(class, *value);
    }
    let subjects = namespaces(inventory.workloads.keys())
        .into_iter()
        .map(|namespace| Subject {
            namespace: Some(namespace),
            ..Subject::default()
        });
    past::add(sources, &mut inventory, subjects, &mut gaps)?;

    let changes: Vec<Change> = manifests
        .workloads
        .iter()
        .map(|(workload, template)| Change::new(workload, template, &inventory))
        .collect();
    let nodes = changes
        .iter()
        .filter(|it| it.bears_on_order())
        .flat_map(|it| it.nodes.iter().flatten().copied())
        .collect();
    let lines = lines::fetch(sources.prometheus(), &inventory, &nodes, &mut gaps);

    let mut workloads = Vec::new();
    let daemons = Daemons::play(sources, &changes);
    for change in &changes {
        let mut findings = change.findings(&lines);
        findings.extend(daemons.findings(change));
        findings.sort_by_key(Finding::level);
        workloads.push(Checked {
            workload: change.workload.clone(),
            is_new: change.running.is_none(),
            differences: change.differences(),
            findings,
        });
    }
    workloads.sort_by_key(|it| {
        (
            !it.has(Level::Danger),
            !it.has(Level::Unchecked),
            it.findings.is_empty(),
        )
    });
    // A finding says where this has kept something from being checked.
    gaps.retain(|gap| !matches!(gap, Gap::NoStorageFigures));
    Ok(Check { workloads, gaps })
}

fn namespaces<'a>(workloads: impl Iterator<Item = &'a Workload>) -> BTreeSet<String> {
    workloads.map(|it| it.namespace.clone()).collect()
}

impl Check {
    fn count_with(&self, level: Level) -> usize {
        self.workloads.iter().filter(|it| it.has(level)).count()
    }

    pub fn gate(&self) -> Result<(), Failure> {
        if self.count_with(Level::Danger) > 0 {
            Err(Failure::Check)
        } else if self.count_with(Level::Unchecked) > 0 {
            Err(Failure::environment(
                "a part of the change could not be checked",
            ))
        } else {
            Ok(())
        }
    }
}
