//! The node pools in a Terraform file, or in what `terraform show -json` prints.

mod hcl;
mod plan;

use super::computed::{COMPUTED, is_computed};
use super::locate::Reader;
use super::part::{HAS_NO_BOOTSTRAP_SCRIPT, Part};
use super::schema::Platform;
use super::table::{BOTTLEROCKET, EKS_BOOTSTRAP, NODEADM, TERRAFORM_AKS, TERRAFORM_GKE};
use super::tree::{ParseFault, Tree};
use super::unread;
use super::wrapped::of_one_node;
use super::write::HclPlace;

/// Where each kind of resource describes a pool: the blocks that are pools, or none if the resource
/// is one itself, and the path from there to the settings.
static POOLS: [(&str, Option<&str>, &str, &Platform); 5] = [
    ("google_container_node_pool", None, GKE_PATH, &TERRAFORM_GKE),
    ("google_container_cluster", None, GKE_PATH, &TERRAFORM_GKE),
    (
        "google_container_cluster",
        Some("node_pool"),
        GKE_PATH,
        &TERRAFORM_GKE,
    ),
    (
        "azurerm_kubernetes_cluster_node_pool",
        None,
        AKS_PATH,
        &TERRAFORM_AKS,
    ),
    (
        "azurerm_kubernetes_cluster",
        Some("default_node_pool"),
        AKS_PATH,
        &TERRAFORM_AKS,
    ),
];
const GKE_PATH: &str = "node_config.kubelet_config";
const AKS_PATH: &str = "kubelet_config";

/// The maps of node groups that the module terraform-aws-modules/eks takes.
const EKS_GROUPS: [&str; 2] = ["eks_managed_node_groups", "self_managed_node_groups"];
/// The keys of those groups, and of a launch template, that go into a node's user data.
const USER_DATA: [&str; 8] = [
    "cloudinit_pre_nodeadm",
    "cloudinit_post_nodeadm",
    "bootstrap_extra_args",
    "pre_bootstrap_user_data",
    "post_bootstrap_user_data",
    "user_data_template_path",
    "user_data",
    "user_data_base64",
];

struct Resource {
    /// Its type, or a keyword such as `module`.
    kind: String,
    address: String,
    values: Tree,
}

pub(super) fn is_hcl(text: &str) -> bool {
    let keywords = [
        "resource \"",
        "module \"",
        "data \"",
        "variable \"",
        "locals {",
        "terraform {",
    ];
    let opens_block =
        |line: &str| line.contains('{') && keywords.iter().any(|it| line.starts_with(it));
    !text.starts_with("#!") && text.lines().any(opens_block)
}

pub(super) fn is_json(text: &str) -> bool {
    plan::is_shown_by_terraform(text)
}

impl Reader<'_> {
    pub(super) fn read_terraform(&self, text: &str) -> Result<Vec<Part>, ParseFault> {
        let resources = if is_json(text) {
            plan::resources(text)?
        } else {
            hcl::resources(text)?
        };
        let reader = Reader {
            is_hcl: true,
            ..*self
        };
        let has_eks = resources.iter().any(|it| it.kind == "aws_eks_node_group");
        let mut parts = Vec::new();
        for resource in &resources {
            if POOLS.iter().any(|(kind, ..)| *kind == resource.kind) {
                parts.extend(pools_of(resource));
            } else if resource.kind == "module" {
                parts.extend(reader.groups_of_module(resource));
            } else if resource.kind == "aws_eks_node_group" {
                if resource.values.get("launch_template").is_none() {
                    parts.extend(reader.eks_group(
                        &resource.address,
                        &resource.values,
                        "user_data",
                    ));
                }
            } else if resource.kind == "aws_launch_template" && has_eks {
                parts.extend(reader.eks_group(&resource.address, &resource.values, "user_data"));
            } else {
                parts.extend(reader.others_in(&resource.address, &resource.values));
            }
        }
        if !is_json(text) {
            for doubt in parts.iter_mut().filter_map(|part| part.doubt.as_mut()) {
                doubt.why += "; to have the values filled in, check the output of `terraform show \
                              -json PLAN`";
            }
        }
        Ok(parts)
    }

    fn groups_of_module(&self, module: &Resource) -> Vec<Part> {
        let Resource {
            address, values, ..
        } = module;
        let nodeadm_key = USER_DATA[0];
        if values
            .text("source")
            .is_some_and(|it| it.contains("managed-node-group"))
        {
            return self.eks_group(address, values, nodeadm_key);
        }
        let mut parts = Vec::new();
        for key in EKS_GROUPS {
            let Some(groups) = values.get(key) else {
                continue;
            };
            // Before its version 21, the module laid each group over these.
            let defaults_key = key.replace("groups", "group_defaults");
            let defaults = values.get(&defaults_key);
            for (name, value) in [(key, Some(groups)), (&defaults_key, defaults)] {
                if let Some(value) = value.filter(|it| it.text("").is_some_and(is_computed)) {
                    let mut part = Part::new(&NODEADM);
                    part.name = Some(address.clone());
                    part.note_all_computed(name, value.line);
                    parts.push(part);
                }
            }

            for (name, group) in groups.entries() {
                let mut group = group.clone();
                group.fill_from(defaults.map_or(&[], Tree::entries));
                let mut found = self.eks_group(&format!("{address}.{name}"), &group, nodeadm_key);
                // EKS itself calls bootstrap.sh on a managed group's nodes, unless this is set.
                let is_managed_al2 = key == EKS_GROUPS[0]
                    && group
                        .text("ami_type")
                        .is_some_and(|it| it.starts_with("AL2_"));
                if is_managed_al2 && group.get("enable_bootstrap_user_data").is_none() {
                    for part in &mut found {
                        part.drop_bootstrap_flags(
                            "a managed group takes them only if it sets ami_id and \
                             enable_bootstrap_user_data = true",
                        );
                    }
                }
                parts.extend(found);
            }
        }
        if parts.is_empty() {
            self.others_in(address, values)
        } else {
            parts
        }
    }

    /// `usual_key` is where a fix goes if the group has no user data yet.
    fn eks_group(&self, name: &str, group: &Tree, usual_key: &str) -> Vec<Part> {
        let image = group.text("ami_type").unwrap_or_default();
        let (platform, key) = match image.split('_').next() {
            Some("WINDOWS") => return Vec::new(),
            Some("BOTTLEROCKET") => (&BOTTLEROCKET, "bootstrap_extra_args"),
            Some("AL2") => (&EKS_BOOTSTRAP, "bootstrap_extra_args"),
            _ => (&NODEADM, usual_key),
        };
        let mut found = Vec::new();
        let mut computed = Part::new(platform);
        if group.text("").is_some_and(is_computed) {
            computed.note_all_computed("this group of nodes", group.line);
        }
        for key in USER_DATA {
            let Some(value) = group.get(key).filter(|it| !it.is_null()) else {
                continue;
            };
            found.extend(self.unwrap(value, key));
            // Among arguments, any computed word may be a flag.
            let is_arguments = value
                .text("")
                .is_some_and(|it| !it.contains('\n') && it.contains(&format!(" {COMPUTED}")));
            if value.has_whole_computed_value() || is_arguments || key == "user_data_template_path"
            {
                computed.note_all_computed(key, value.line);
            }
        }

        if let Some(template) = group.get("launch_template_id") {
            computed.note_all_computed("the launch template", template.line);
        }
        if image.starts_with("AL2023") {
            for part in &mut found {
                part.drop_bootstrap_flags(HAS_NO_BOOTSTRAP_SCRIPT);
            }
        }

        let mut parts = of_one_node(found);
        if parts.is_empty() {
            let mut part = Part::new(platform);
            let attribute = if usual_key == "user_data" {
                usual_key
            } else {
                key
            }
            .to_owned();
            part.spot.inside.hcl = Some(HclPlace {
                attribute,
                is_text: true,
            });
            parts.push(part);
        }
        for part in &mut parts {
            part.distrust_if_fragment();
            part.absorb(computed.clone());
            part.name = Some(name.to_owned());
            part.line = group.line;
        }
        parts
    }

    /// What any other block has wrapped in it, such as a manifest or a script.
    fn others_in(&self, address: &str, values: &Tree) -> Vec<Part> {
        let mut parts = self.unwrap(values, "");
        parts.retain(Part::says_something);
        // Flags that stand in several strings of one block are most likely used together.
        if address.contains("cloudinit") || parts.iter().all(|part| part.platform.writes_flags()) {
            parts = of_one_node(parts);
        }
        if parts.is_empty() {
            let named = unread::in_keys(values).filter(|_| !address.starts_with("variable"));
            parts.extend(named.map(|line| Part::in_doubt(unread::doubt(line))));
        }
        for part in &mut parts {
            part.distrust_if_fragment();
            part.name = Some(address.to_owned());
        }
        parts
    }
}

fn pools_of(resource: &Resource) -> Vec<Part> {
    let mut parts = Vec::new();
    for &(kind, block, path, platform) in POOLS.iter().filter(|(kind, ..)| *kind == resource.kind) {
        let entries = resource.values.entries().iter();
        let pools: Vec<&Tree> = match block {
            Some(block) => entries
                .filter(|(name, _)| name == block)
                .map(|(_, pool)| pool)
                .collect(),
            // A cluster is a pool itself only if it says what its first nodes are like.
            None if kind.ends_with("cluster") && resource.values.get("node_config").is_none() => {
                continue;
            }
            None => vec![&resource.values],
        };
        for pool in pools {
            let mut part = Part::new(platform);
            let own_name = pool
                .text("name")
                .filter(|it| block.is_some() && !is_computed(it));
            let name = [Some(resource.address.as_str()), own_name.or(block)];
            part.name = Some(name.into_iter().flatten().collect::<Vec<_>>().join("."));
            part.line = pool.line;
            let inside = &mut part.spot.inside;
            inside.path = Some(
                [block, Some(path)]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("."),
            );
            let label = resource
                .address
                .rsplit_once(&format!("{kind}."))
                .map_or("", |(_, it)| it);
            inside.resource = Some((kind, label.split('[').next().unwrap_or(label).to_owned()));
            if let Some(settings) = pool.get(path) {
                part.add_settings(platform, settings);
                part.check_rules(pool);
            }
            let mut versions = ["version", "orchestrator_version"].into_iter();
            part.version = versions.find_map(|key| pool.text(key)?.parse().ok());
            parts.push(part);
        }
    }
    parts
}
