//! A file of manifests: workloads, and the PriorityClasses and disruption budgets beside them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::pod_spec::PodSpec;
use crate::base::yaml::{At, YamlError, documents, or_default};

/// An object of any kind. Its kind decides which of the fields mean something.
#[derive(Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default")]
pub struct Object<Spec> {
    pub kind: At<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: Spec,
    /// A `PriorityClass`'s priority.
    pub value: Option<i32>,
    /// The objects of a `List`.
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<Self>,
}

/// No other field is read, so a placeholder that is left in one does no harm.
#[derive(Default, Deserialize)]
pub struct ObjectMeta {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
pub struct PodTemplate {
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: PodSpec,
}

/// The fields of a workload's `spec` and of a disruption budget's, together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub template: Option<PodTemplate>,
    pub replicas: Option<u32>,
    pub parallelism: Option<u32>,
    pub backoff_limit: Option<u32>,
    pub ttl_seconds_after_finished: Option<u32>,
    #[serde(deserialize_with = "or_default")]
    pub selector: Selector,
    pub min_available: Option<At<String>>,
    pub max_unavailable: Option<At<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(deserialize_with = "or_default")]
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Option<At<IgnoredAny>>,
}

/// The file's objects. A bare Pod is given itself as its template, so that it reads as a workload.
pub fn parse(bytes: &[u8]) -> Result<Vec<Object<WorkloadSpec>>, YamlError> {
    // The file is read twice because serde's `flatten` would lose the line numbers.
    let mut workloads = objects::<WorkloadSpec>(bytes)?;
    for (workload, Object { metadata, spec, .. }) in workloads.iter_mut().zip(objects(bytes)?) {
        workload.spec.template.get_or_insert(PodTemplate { metadata, spec });
    }
    Ok(workloads)
}

fn objects<Spec: DeserializeOwned + Default>(bytes: &[u8]) -> Result<Vec<Object<Spec>>, YamlError> {
    let mut objects: Vec<Object<Spec>> = documents(bytes)?;
    let items: Vec<_> = objects.iter_mut().flat_map(|list| list.items.drain(..)).collect();
    objects.extend(items);
    Ok(objects)
}
