//! Objects of several kinds as JSON or YAML, in lists or one by one, whole or in part.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Saved, SavedNode};
use crate::base::yaml::{self, Limits, or_default};
use crate::kube::budget::Budget;
use crate::kube::error::ObjectError;
use crate::kube::event::EventObject;
use crate::kube::json::{self, JsonReader};
use crate::kube::node::NodeObject;
use crate::kube::pod::{Metadata, Pod, PodStatus};
use crate::kube::pod_list::{self, ListedPod};
use crate::kube::pod_spec::PodSpec;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Pod,
    /// The inside of a pod's `status`, as `-o jsonpath` and `jq` print it.
    PodStatus,
    Event,
    Node,
    Budget,
    Other,
}

/// Enough of an object to tell its kind. Client libraries and some bundles save none.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Shape {
    #[serde(deserialize_with = "json::name")]
    kind: String,
    #[serde(alias = "regarding")]
    involved_object: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    spec: SpecShape,
    #[serde(deserialize_with = "or_default")]
    status: StatusShape,
    phase: Option<IgnoredAny>,
    container_statuses: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct SpecShape {
    containers: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusShape {
    phase: Option<String>,
    reason: Option<String>,
    container_statuses: Option<IgnoredAny>,
    node_info: Option<IgnoredAny>,
    desired_healthy: Option<IgnoredAny>,
}

impl Shape {
    /// `list` is the kind of the list that it is in, or empty.
    fn kind(&self, list: &str) -> Kind {
        let written = match self.kind.as_str() {
            "" => list.strip_suffix("List").unwrap_or_default(),
            own => own,
        };
        let status = &self.status;
        let has_pods_status = status.container_statuses.is_some()
            || matches!(
                status.phase.as_deref(),
                Some("Running" | "Succeeded" | "Failed")
            )
            || status.reason.as_deref() == Some("Evicted");
        match written {
            "Pod" => Kind::Pod,
            "Event" => Kind::Event,
            "Node" => Kind::Node,
            "PodDisruptionBudget" => Kind::Budget,
            "" if self.involved_object.is_some() => Kind::Event,
            "" if status.node_info.is_some() => Kind::Node,
            "" if status.desired_healthy.is_some() => Kind::Budget,
            "" if self.spec.containers.is_some() || has_pods_status => Kind::Pod,
            "" if self.phase.or(self.container_statuses).is_some() => Kind::PodStatus,
            _ => Kind::Other,
        }
    }
}

/// A Pod of which any part may be missing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PartialPod {
    #[serde(deserialize_with = "or_default")]
    metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: PodSpec,
    #[serde(deserialize_with = "or_default")]
    status: PodStatus,
}

impl From<PodStatus> for PartialPod {
    fn from(status: PodStatus) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }
}

impl From<PartialPod> for Pod {
    fn from(partial: PartialPod) -> Self {
        let mut status = partial.status;
        // An excerpt often starts below the phase, which is Failed for any pod that has this
        // reason.
        if status.phase.is_empty() && status.reason == "Evicted" {
            "Failed".clone_into(&mut status.phase);
        }
        Self {
            kind: String::new(),
            metadata: partial.metadata,
            spec: partial.spec,
            status,
        }
    }
}

impl From<PartialPod> for ListedPod {
    fn from(partial: PartialPod) -> Self {
        Pod::from(partial).into()
    }
}

impl From<NodeObject> for SavedNode {
    fn from(node: NodeObject) -> Self {
        Self {
            room: node.room(),
            name: node.metadata.name,
        }
    }
}

pub(super) fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    let in_list = text.strip_prefix('[').map(str::trim_start);
    text.starts_with('{') || in_list.is_some_and(|rest| rest.starts_with(['{', ']']))
}

pub(super) fn is_surely_yaml(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("apiVersion:"))
}

/// Whether a text that could not be parsed has the keys of a Pod's status or of an Event.
pub fn mentions_evidence(text: &str) -> bool {
    ["containerStatuses", "involvedObject", "reason: Evicted"]
        .iter()
        .any(|key| text.contains(key))
}

pub(super) fn may_be_yaml(text: &str) -> bool {
    ["metadata", "status", "containerStatuses", "phase", "items"]
        .iter()
        .any(|key| text.contains(&format!("{key}:")) || text.contains(&format!("\"{key}\":")))
}

/// An empty list still says that there was nothing of its kind. kubectl calls every list `List`.
fn note_list(kind: &str, is_empty: bool, saved: &mut Saved) {
    if kind == "EventList" {
        saved.events.get_or_insert_default();
    } else if kind == "PodList" || (kind == "List" && is_empty) {
        saved.pods.get_or_insert_default();
    }
}

fn refuse_if_nothing(saved: &Saved, other_kind: Option<String>) -> Result<(), ObjectError> {
    match other_kind {
        Some(kind) if saved.is_nothing() => Err(ObjectError::OnlyOtherKinds(kind)),
        _ => Ok(()),
    }
}

pub(super) fn read_json(text: &str, saved: &mut Saved) -> Result<(), ObjectError> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(default, deserialize_with = "json::name")]
        kind: String,
        #[serde(default, borrow, deserialize_with = "json::any_items")]
        items: Option<Vec<&'a str>>,
    }
    #[derive(Deserialize)]
    struct BareList<'a>(
        #[serde(borrow, deserialize_with = "json::any_items")] Option<Vec<&'a str>>,
    );

    let mut reader = JsonReader::of_any_values(text);
    let mut lists = Vec::new();
    if text.trim_start().starts_with('[') {
        for value in reader.values() {
            let (BareList(items), _) = value?;
            lists.push(("List".to_owned(), items.unwrap_or_default()));
        }
    } else {
        for value in reader.values() {
            let (List { kind, items }, whole) = value?;
            match items {
                Some(items) => lists.push((kind, items)),
                None if kind.ends_with("List") => lists.push((kind, Vec::new())),
                None => lists.push((String::new(), vec![whole])),
            }
            if lists.len() > json::MAX_EVENTS {
                return Err(ObjectError::TooManyEvents(json::MAX_EVENTS));
            }
        }
    }

    let mut other_kind = None;
    for (list, items) in lists {
        note_list(&list, items.is_empty(), saved);
        for item in items {
            let shape: Shape = reader.bounded(item)?;
            match shape.kind(&list) {
                Kind::Pod => {
                    let pod = Pod::from(reader.bounded::<PartialPod>(item)?);
                    reader.count(pod_list::parts(&pod))?;
                    saved.add_pod(pod.into())?;
                }
                Kind::PodStatus => {
                    saved.add_pod(PartialPod::from(reader.bounded::<PodStatus>(item)?).into())?;
                }
                Kind::Event => saved.add_event(reader.bounded(item)?)?,
                Kind::Node => saved.nodes.push(reader.bounded::<NodeObject>(item)?.into()),
                Kind::Budget => saved.budgets.push(reader.bounded(item)?),
                Kind::Other => note_other_kind(&mut other_kind, &shape, &list),
            }
        }
    }
    refuse_if_nothing(saved, other_kind)
}

fn note_other_kind(other_kind: &mut Option<String>, shape: &Shape, list: &str) {
    if !shape.kind.is_empty() {
        other_kind.get_or_insert_with(|| shape.kind.clone());
    } else if !list.is_empty() && list != "List" {
        other_kind.get_or_insert_with(|| list.to_owned());
    }
}

/// A YAML document, read as a list.
#[derive(Deserialize)]
struct YamlList<T> {
    #[serde(default, deserialize_with = "json::name")]
    kind: String,
    items: Option<Vec<T>>,
}

impl<T> YamlList<T> {
    fn is_list(&self) -> bool {
        self.items.is_some() || self.kind.ends_with("List")
    }
}

/// Every object of the text in order, each read as this type and with the kind of its list.
fn yaml_objects<T: DeserializeOwned>(text: &str) -> Result<Vec<(String, T)>, ObjectError> {
    let lists = yaml::documents_within::<Option<YamlList<T>>>(text, Limits::OBJECTS)?;
    let mut singles = Vec::new();
    if lists.iter().flatten().any(|list| !list.is_list()) {
        singles = yaml::documents_within::<Option<T>>(text, Limits::OBJECTS)?;
    }
    let mut singles = singles.into_iter();
    let mut objects = Vec::new();
    for list in lists {
        let single = singles.next().flatten();
        match list {
            Some(list) if list.is_list() => {
                let items = list.items.into_iter().flatten();
                objects.extend(items.map(|item| (list.kind.clone(), item)));
            }
            _ => objects.extend(single.map(|object| (String::new(), object))),
        }
    }
    Ok(objects)
}

/// A part of a YAML text cannot be parsed alone, so the whole is read once for each kind in it.
fn yaml_of_kind<T: DeserializeOwned>(
    text: &str,
    kinds: &[Kind],
    wanted: Kind,
) -> Result<Vec<T>, ObjectError> {
    let mut objects = Vec::new();
    if kinds.contains(&wanted) {
        for ((_, object), kind) in yaml_objects(text)?.into_iter().zip(kinds) {
            if *kind == wanted {
                objects.push(object);
            }
        }
    }
    Ok(objects)
}

pub(super) fn read_yaml(text: &str, saved: &mut Saved) -> Result<(), ObjectError> {
    let mut kinds = Vec::new();
    let mut other_kind = None;
    for (list, shape) in yaml_objects::<Shape>(text)? {
        kinds.push(shape.kind(&list));
        note_other_kind(&mut other_kind, &shape, &list);
    }
    if kinds.is_empty() {
        let lists = yaml::documents_within::<Option<YamlList<IgnoredAny>>>(text, Limits::OBJECTS)?;
        for list in lists.into_iter().flatten() {
            note_list(&list.kind, true, saved);
        }
    }

    for pod in yaml_of_kind::<PartialPod>(text, &kinds, Kind::Pod)? {
        saved.add_pod(pod.into())?;
    }
    for status in yaml_of_kind::<PodStatus>(text, &kinds, Kind::PodStatus)? {
        saved.add_pod(PartialPod::from(status).into())?;
    }
    for event in yaml_of_kind::<EventObject>(text, &kinds, Kind::Event)? {
        saved.add_event(event)?;
    }
    let nodes = yaml_of_kind::<NodeObject>(text, &kinds, Kind::Node)?;
    saved.nodes.extend(nodes.into_iter().map(SavedNode::from));
    saved.budgets = yaml_of_kind::<Budget>(text, &kinds, Kind::Budget)?;
    refuse_if_nothing(saved, other_kind)
}
