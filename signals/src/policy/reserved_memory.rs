//! `reservedMemory`, after `validateReservedMemoryConfiguration` and the memory manager's
//! `validateReservedMemory`.
//!
//! Under the Static policy it must add up to exactly what the node keeps back from pods. So a
//! change of a reservation or of the hard memory threshold alone stops the kubelet.

use std::collections::BTreeSet;

use super::Policy;
use super::key::Key;
use super::origin::{Origin, Refusal};
use super::setting::Change;
use super::yaml::Node;
use crate::signal::Resource;
use crate::units::quantity::Quantity;
use crate::units::quoted;
use crate::version::Fact;

/// How much `reservedMemory` keeps back of one resource on one NUMA node.
pub struct NumaReservation<'a> {
    /// The number of the NUMA node.
    pub node: &'a str,
    /// `memory`, or a size of huge pages.
    pub resource: &'a str,
    /// The amount that is kept back.
    pub bytes: i64,
}

/// One limit, in the form in which the setting holds it.
fn item(node: &str, resource: &str, amount: &str) -> Option<String> {
    let node = node.parse::<i32>().ok()?;
    let amount = amount.parse::<Quantity>().ok()?;
    Some(format!("{node}:{resource}={amount}"))
}

pub(crate) fn of_flag(text: &str) -> Change {
    let of_node = |text: &str| -> Option<Vec<String>> {
        let (node, limits) = text.split_once(':')?;
        let limit = |limit: &str| {
            limit
                .split_once('=')
                .and_then(|(resource, amount)| item(node, resource, amount))
        };
        limits.split(',').map(limit).collect()
    };
    if text.is_empty() {
        return Change::List(Vec::new());
    }
    match text.split(';').map(of_node).collect::<Option<Vec<_>>>() {
        Some(nodes) => Change::List(nodes.concat()),
        None => Change::Invalid(format!(
            "{} is not a reservation; write it like 0:memory=1Gi",
            quoted(text)
        )),
    }
}

pub(crate) fn of_field(value: &Node) -> Change {
    let of_node = |entry: &Node| -> Option<Vec<String>> {
        let field = |name| entry.field(name).map_or(&Node::Null, |field| &field.value);
        let node = match (entry, field("numaNode")) {
            (Node::Map(_), Node::Number(number)) => number.to_string(),
            (Node::Map(_), Node::Null) => "0".to_owned(),
            _ => return None,
        };
        let Node::Map(limits) = field("limits") else {
            return (*field("limits") == Node::Null).then(Vec::new);
        };
        let items = limits.iter().map(|limit| match &limit.value {
            Node::Text(amount) => item(&node, &limit.name, amount),
            Node::Number(amount) => item(&node, &limit.name, &amount.to_string()),
            _ => None,
        });
        items.collect()
    };
    let nodes: Option<Vec<_>> = match value {
        Node::List(entries) => entries.iter().map(of_node).collect(),
        _ => None,
    };
    let advice = "the kubelet needs a list such as [{numaNode: 0, limits: {memory: 1Gi}}]";
    nodes.map_or_else(
        || Change::Invalid(advice.to_owned()),
        |nodes| Change::List(nodes.concat()),
    )
}

impl Policy {
    /// The items of `reservedMemory`.
    pub fn reserved_memory(&self) -> impl Iterator<Item = NumaReservation<'_>> {
        self.setting(Key::ReservedMemory)
            .items()
            .iter()
            .filter_map(|item| {
                let (node, limit) = item.split_once(':')?;
                let (resource, amount) = limit.rsplit_once('=')?;
                Some(NumaReservation {
                    node,
                    resource,
                    bytes: amount.parse::<Quantity>().ok()?.value(),
                })
            })
    }

    /// Whether `reservedMemory` must equal the two reservations plus the hard memory threshold.
    pub fn has_static_memory_manager(&self) -> bool {
        self.runs_memory_manager() && self.setting(Key::MemoryManagerPolicy).text() == "Static"
    }

    fn runs_memory_manager(&self) -> bool {
        let gate = self.entry(Key::FeatureGates, "MemoryManager");
        gate.map_or(self.version.has(Fact::MemoryManager), |on| {
            on.text == "true"
        })
    }

    /// What is refused whatever the size of the node.
    pub(super) fn memory_manager_refusals(&self) -> Vec<Refusal> {
        let refuse = |key, cause: String| Refusal::new(self.setting(key).origin(), key, cause);
        let mut refusals = Vec::new();
        let mut seen = BTreeSet::new();
        let name = self.setting(Key::MemoryManagerPolicy).text();
        if self.runs_memory_manager() && !matches!(name, "None" | "Static") {
            refusals.push(refuse(
                Key::MemoryManagerPolicy,
                format!("{} is no policy; write None or Static", quoted(name)),
            ));
        }
        for NumaReservation {
            node,
            resource,
            bytes,
        } in self.reserved_memory()
        {
            let is_memory = resource == "memory";
            let name = quoted(resource);
            let cause = if !is_memory && !resource.starts_with("hugepages-") {
                format!("{name} cannot be reserved here; use memory")
            } else if bytes == 0 {
                format!("{name} is zero on NUMA node {node}; remove that limit")
            } else if !seen.insert((node, resource)) {
                format!("{name} is given twice for NUMA node {node}; keep one")
            } else if !is_memory && self.has_static_memory_manager() {
                format!(
                    "{name} must equal what kubeReserved and systemReserved keep of it, and they \
                     keep no huge pages; remove that limit"
                )
            } else {
                continue;
            };
            refusals.push(refuse(Key::ReservedMemory, cause));
        }
        refusals.extend(self.reserved_memory_mismatch(None));
        refusals
    }

    /// A percentage can be judged only with the node's `capacity`, and anything else only without
    /// it. So no fault is reported twice.
    pub(super) fn reserved_memory_mismatch(&self, capacity: Option<i64>) -> Option<Refusal> {
        if !self.has_static_memory_manager() {
            return None;
        }
        let terms = [
            Key::KubeReserved,
            Key::SystemReserved,
            Key::EvictionHard,
            Key::ReservedMemory,
        ];
        let is_unsure = |key: Key| {
            *self.setting(key).origin() == Origin::Unknown
                || self.refusals.iter().any(|refusal| refusal.key == Some(key))
        };
        let hard = self.kept_threshold(Resource::Memory);
        let limits = self
            .reserved_memory()
            .filter(|limit| limit.resource == "memory");
        let given = limits.map(|limit| limit.bytes).fold(0, i64::saturating_add);
        let is_share = hard.is_some_and(|hard| hard.percent().is_some());
        // It leaves nothing for a percentage, so it is too little on a node of any size.
        let is_short = hard.is_some_and(|hard| hard.percent() > Some(0.0))
            && given <= self.reserved(Resource::Memory);
        if terms.into_iter().any(is_unsure) || (is_share && !is_short) != capacity.is_some() {
            return None;
        }
        let level = hard.map_or(0, |hard| hard.level(capacity.unwrap_or(0)));
        let needed = self.reserved(Resource::Memory).saturating_add(level);
        let cause = if is_short {
            format!(
                "it adds up to {}, but under the Static memory manager it must equal kubeReserved \
                 plus systemReserved, which is {}, plus the hard memory threshold, which is a \
                 share of each node's memory",
                Quantity::bytes(given),
                Quantity::bytes(needed)
            )
        } else if given != needed {
            let given = Quantity::bytes(given);
            let needed = Quantity::bytes(needed);
            format!(
                "it adds up to {given}, but under the Static memory manager it must equal \
                 kubeReserved plus systemReserved plus the hard memory threshold, which is \
                 {needed}"
            )
        } else if needed == 0 {
            "the Static memory manager needs some; reserve memory in systemReserved, and the same \
             here"
                .to_owned()
        } else {
            return None;
        };
        let blamed = if given == 0 {
            Key::MemoryManagerPolicy
        } else {
            Key::ReservedMemory
        };
        Some(Refusal::new(
            self.setting(blamed).origin(),
            Key::ReservedMemory,
            cause,
        ))
    }
}
