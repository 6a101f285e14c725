//! The resources in what `terraform show -json` prints of a plan or of a state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Resource;
use crate::base::text::syntax_fault;
use crate::platform::computed::COMPUTED;
use crate::platform::tree::{Content, LineIndex, ParseFault, Tree};

/// Other resources cannot hold the kubelet's settings, or hold only copies of these.
const KINDS: [&str; 12] = [
    "google_container_cluster",
    "google_container_node_pool",
    "azurerm_kubernetes_cluster",
    "azurerm_kubernetes_cluster_node_pool",
    "aws_eks_node_group",
    "aws_launch_template",
    "aws_launch_configuration",
    "kubectl_manifest",
    "kubernetes_manifest",
    "helm_release",
    "talos_machine_configuration_apply",
    "aws_instance",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    /// A state has these.
    values: Option<Values>,
    planned_values: Option<Values>,
    resource_changes: Vec<ResourceChange>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<ShownResource>,
    child_modules: Vec<Module>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownResource {
    address: String,
    mode: String,
    r#type: String,
    values: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceChange {
    address: String,
    change: Change,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    /// It has `true` in the place of each value that is known only after the apply.
    after_unknown: Value,
}

pub(super) fn is_shown_by_terraform(text: &str) -> bool {
    let start: String = text.chars().take(200).collect();
    start.trim_start().starts_with('{')
        && start.contains("\"format_version\"")
        && text.contains("\"root_module\"")
}

pub(super) fn resources(text: &str) -> Result<Vec<Resource>, ParseFault> {
    let shown: Shown = serde_json::from_str(text).map_err(|error| ParseFault {
        line: Some(error.line() as u64),
        why: format!("this is not Terraform's JSON: {}", syntax_fault(&error)),
    })?;
    let changes = shown.resource_changes.iter();
    let unknown: BTreeMap<&str, &Value> = changes
        .map(|it| (it.address.as_str(), &it.change.after_unknown))
        .collect();
    let lines = LineIndex::of(text);
    let mut line_of_address = BTreeMap::new();
    for (at, key) in text.match_indices("\"address\"") {
        let mut values = serde_json::Deserializer::from_str(
            text[at + key.len()..].trim_start_matches([':', ' ']),
        )
        .into_iter::<String>();
        if let Some(Ok(address)) = values.next() {
            line_of_address.entry(address).or_insert(lines.line_at(at));
        }
    }

    let mut modules = Vec::from_iter(
        shown
            .planned_values
            .or(shown.values)
            .map(|it| it.root_module),
    );
    let mut resources = Vec::new();
    while let Some(module) = modules.pop() {
        modules.extend(module.child_modules.into_iter().rev());
        for resource in module.resources {
            if resource.mode != "data" && KINDS.contains(&resource.r#type.as_str()) {
                let unknown = unknown
                    .get(resource.address.as_str())
                    .copied()
                    .unwrap_or(&Value::Null);
                let line = line_of_address.get(&resource.address).copied().unwrap_or(1);
                resources.push(Resource {
                    values: tree(&resource.values, unknown, line),
                    kind: resource.r#type,
                    address: resource.address,
                });
            }
        }
    }
    Ok(resources)
}

/// Gives the shape that the same resource has in HCL. There a block is no list, and what is not set
/// is not there.
fn tree(value: &Value, unknown: &Value, line: u64) -> Tree {
    let content = match value {
        Value::Object(object) => {
            let mut entries = Vec::new();
            for (name, value) in object {
                let is_blocks = value
                    .as_array()
                    .is_some_and(|it| it.iter().all(Value::is_object));
                if is_blocks {
                    for (index, block) in value.as_array().into_iter().flatten().enumerate() {
                        entries.push((name.clone(), tree(block, &unknown[name][index], line)));
                    }
                } else if ![Value::Null, json!(""), json!(0)].contains(value) {
                    entries.push((name.clone(), tree(value, &unknown[name], line)));
                }
            }
            for (name, is_unknown) in unknown.as_object().into_iter().flatten() {
                // The provider fills in these blocks if the file leaves them out.
                let is_default =
                    ["node_pool", "node_config", "kubelet_config"].contains(&name.as_str());
                if *is_unknown == json!(true) && !is_default {
                    let content = Content::Scalar(json!(COMPUTED));
                    entries.push((name.clone(), Tree { line, content }));
                }
            }
            Content::Map(entries)
        }
        Value::Array(items) => Content::List(
            items
                .iter()
                .map(|it| tree(it, &Value::Null, line))
                .collect(),
        ),
        scalar => Content::Scalar(scalar.clone()),
    };
    Tree { line, content }
}
