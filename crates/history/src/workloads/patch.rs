//! Proposals as strategic merge patches, which `kubectl patch` and kustomize both take.

use std::fmt;

use evictcast_formats::kube::identity::Owner;
use evictcast_formats::kube::limit_range::Objection;
use evictcast_formats::kube::template::{PATCHABLE_KINDS, Template};
use evictcast_signals::{Quantity, Resource, Role};
use serde_json::Value;

use super::Review;
use super::assess::{Assessed, ContainerSize};

/// Why a proposal is not in the patch, or will not last.
pub(super) enum Hindrance<'a> {
    Refused(&'a Objection),
    Autoscaler(&'a str),
    Manager(&'a Owner),
    NoTemplate,
    Injected(&'a str),
}

/// A sentence whose subject is the workload's proposal.
impl fmt::Display for Hindrance<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(objection) => write!(
                out,
                "{objection}. Its pods would be refused, so there is no patch until that is \
                 changed."
            ),
            Self::Autoscaler(name) => write!(
                out,
                "VerticalPodAutoscaler {name} sets its memory, so the patch leaves that out. Put \
                 the request in that autoscaler's minAllowed."
            ),
            Self::Manager(Owner { kind, name }) => write!(
                out,
                "{kind} {name} manages it, and may undo a patch. Make the change there."
            ),
            Self::NoTemplate => out.write_str(
                "It has no template that can be patched. Make the change where it is defined.",
            ),
            Self::Injected(name) => write!(
                out,
                "A webhook adds its container {name}, so the patch leaves that out. Size it in \
                 the webhook's settings."
            ),
        }
    }
}

/// JSON's quotes keep a name such as `no` or `123` a text in YAML.
fn quoted(name: &str) -> Value {
    name.into()
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

impl Assessed {
    fn is_autoscaled(&self, size: &ContainerSize) -> bool {
        let autoscaler = self.running.autoscaler.as_ref();
        size.resource == Resource::Memory
            && autoscaler.is_some_and(|it| it.containers.contains(&size.container))
    }

    pub(super) fn hindrances(&self) -> Vec<Hindrance<'_>> {
        let running = &self.running;
        let mut found = Vec::new();
        if !self.has_proposal() {
            return found;
        }
        let changes = || self.sizes.iter().filter(|size| size.changes());
        found.extend(self.objection.as_ref().map(Hindrance::Refused));
        if let Some(autoscaler) = &running.autoscaler
            && changes().any(|size| self.is_autoscaled(size))
        {
            found.push(Hindrance::Autoscaler(&autoscaler.name));
        }
        found.extend(running.manager.as_ref().map(Hindrance::Manager));
        match &running.template {
            None => found.push(Hindrance::NoTemplate),
            Some(template) => {
                let injected = changes().find(|size| !template.has_container(&size.container));
                found.extend(injected.map(|size| Hindrance::Injected(&size.container)));
            }
        }
        found
    }

    /// `None` if it has nothing that could be applied.
    pub(super) fn patch(&self) -> Option<String> {
        self.patch_in(Some(&self.running.workload.namespace))
    }

    fn patch_in(&self, namespace: Option<&str>) -> Option<String> {
        let workload = &self.running.workload;
        let template = self
            .running
            .template
            .as_ref()
            .filter(|_| self.objection.is_none())?;
        let kind = PATCHABLE_KINDS.iter().find(|it| it.kind == workload.kind)?;

        let mut lines =
            self.container_lines(template, "initContainers", |role| role != Role::Regular);
        lines.extend(self.container_lines(template, "containers", |role| role == Role::Regular));
        let mut volumes = Vec::new();
        for volume in &self.volumes {
            if let Some(limit) = volume.proposed
                && template.pod.volumes.iter().any(|it| it.name == volume.name)
            {
                volumes.push(format!("- name: {}", quoted(&volume.name)));
                volumes.push(format!(
                    "  emptyDir: {{sizeLimit: {}}}",
                    Quantity::bytes(limit)
                ));
            }
        }
        if !volumes.is_empty() {
            lines.push("volumes:".to_owned());
            lines.extend(volumes);
        }
        if lines.is_empty() {
            return None;
        }
        for key in kind.path.iter().rev() {
            lines = [format!("{key}:")]
                .into_iter()
                .chain(indented(lines))
                .collect();
        }
        let namespace = namespace.map(|it| format!("  namespace: {}\n", quoted(it)));
        Some(format!(
            "apiVersion: {}\nkind: {}\nmetadata:\n  name: {}\n{}{}\n",
            kind.api_version,
            kind.kind,
            quoted(&workload.name),
            namespace.unwrap_or_default(),
            lines.join("\n")
        ))
    }

    /// kustomize puts the containers that a patch names first, so it names them all, in order.
    fn container_lines(
        &self,
        template: &Template,
        key: &str,
        is_listed: fn(Role) -> bool,
    ) -> Vec<String> {
        let mut lines = vec![format!("{key}:")];
        let mut has_change = false;
        for container in template
            .pod
            .containers
            .iter()
            .filter(|it| is_listed(it.role))
        {
            lines.push(format!("- name: {}", quoted(&container.name)));
            let is_changed = |size: &&ContainerSize| {
                size.container == container.name && size.changes() && !self.is_autoscaled(size)
            };
            let changed: Vec<&ContainerSize> = self.sizes.iter().filter(is_changed).collect();
            if changed.is_empty() {
                continue;
            }
            has_change = true;
            lines.push("  resources:".to_owned());
            // A request that is not written would follow its limit, so both are always given.
            let requests = changed.iter().map(|it| (it.resource, it.new.request));
            lines.extend(amounts_line("requests", requests));
            let limits = changed.iter().map(|it| (it.resource, it.new.limit));
            lines.extend(amounts_line("limits", limits));
        }
        if has_change { lines } else { Vec::new() }
    }
}

fn amounts_line(
    key: &str,
    amounts: impl Iterator<Item = (Resource, Option<i64>)>,
) -> Option<String> {
    let mut entries = Vec::new();
    for (resource, bytes) in amounts {
        entries
            .extend(bytes.map(|bytes| format!("{}: {}", resource.name(), Quantity::bytes(bytes))));
    }
    (!entries.is_empty()).then(|| format!("    {key}: {{{}}}", entries.join(", ")))
}

impl Review {
    /// One document for each workload that has a patch. kustomize takes a patch with a namespace
    /// only for a manifest that names the same one, and one without only for a manifest without.
    pub fn patches(&self, with_namespaces: bool) -> String {
        let patch = |it: &Assessed| {
            if with_namespaces {
                it.patch()
            } else {
                it.patch_in(None)
            }
        };
        let patches: Vec<String> = self.workloads.iter().filter_map(patch).collect();
        patches.join("---\n")
    }

    /// What whoever applies the patches should know.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = self.hindrances(self.workloads.len());
        caveats.extend(self.gaps.iter().map(ToString::to_string));
        caveats
    }

    /// For so many of the first workloads.
    pub(super) fn hindrances(&self, most: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for assessed in self.workloads.iter().take(most) {
            for hindrance in assessed.hindrances() {
                lines.push(format!("{}: {hindrance}", self.name_of(assessed)));
            }
        }
        lines
    }
}
