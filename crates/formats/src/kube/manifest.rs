//! A file of manifests: workloads, and the PriorityClasses and disruption budgets beside them.
//!
//! Objects of other kinds are skipped unparsed, since their fields may have the same names as ours
//! and other types.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::labels::{Selector, labels};
use super::opt_out::OptOuts;
use super::pod_spec::PodSpec;
use crate::base::input::decode;
use crate::base::text::non_empty;
use crate::base::yaml::{At, Limits, YamlError, document_with, documents_within, or_default};

/// The output of `helm template` can hold many CRDs.
pub const SIZE_LIMIT: u64 = 32 << 20;

/// Its kind decides which of the fields mean something.
#[derive(Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default")]
pub struct Object<Spec = WorkloadSpec> {
    pub kind: At<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: ObjectMeta,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: Spec,
    /// A `PriorityClass`'s priority.
    pub value: Option<i32>,
}

/// No other field is read, so a placeholder that is left in one does no harm.
#[derive(Clone, Default, Deserialize)]
pub struct ObjectMeta {
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "text_or_nothing")]
    pub namespace: Option<String>,
    #[serde(default, deserialize_with = "labels")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, deserialize_with = "opt_outs")]
    pub annotations: OptOuts,
}

fn text_or_nothing<'de, D: Deserializer<'de>>(field: D) -> Result<Option<String>, D::Error> {
    let written = serde_json::Value::deserialize(field)?;
    Ok(written.as_str().and_then(non_empty))
}

/// A template may leave anything here, as a placeholder or a `true` with no quotes.
fn opt_outs<'de, D: Deserializer<'de>>(field: D) -> Result<OptOuts, D::Error> {
    let mut written = serde_json::Value::deserialize(field)?;
    for value in written
        .as_object_mut()
        .into_iter()
        .flat_map(|all| all.values_mut())
    {
        if !value.is_string() {
            *value = value.to_string().into();
        }
    }
    Ok(OptOuts::deserialize(written).unwrap_or_default())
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
    job_template: Option<Box<JobTemplate>>,
    pub replicas: Option<u32>,
    pub parallelism: Option<u32>,
    pub backoff_limit: Option<u32>,
    pub ttl_seconds_after_finished: Option<u32>,
    /// A budget with none selects no pod, and one with an empty selector selects them all.
    pub selector: Option<Selector>,
    pub min_available: Option<At<String>>,
    pub max_unavailable: Option<At<String>>,
}

impl WorkloadSpec {
    /// A CronJob's is that of its Jobs.
    pub(super) fn of_pods(&self) -> &Self {
        self.job_template.as_ref().map_or(self, |job| &job.spec)
    }
}

#[derive(Deserialize)]
struct JobTemplate {
    #[serde(default, deserialize_with = "or_default")]
    spec: WorkloadSpec,
}

/// What an object says that it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    kind: String,
    api_version: Option<String>,
}

#[derive(Deserialize)]
struct ListHeader {
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<Header>,
}

impl Header {
    fn is_wanted(&self) -> bool {
        let group = self
            .api_version
            .as_ref()
            .and_then(|version| Some(version.split_once('/')?.0));
        let is_builtin =
            group.is_none_or(|group| !group.contains('.') || group.ends_with(".k8s.io"));
        match self.kind.as_str() {
            // Other projects' kinds with these names are supersets of Kubernetes' own.
            "StatefulSet" | "DaemonSet" => true,
            "Rollout" => group == Some("argoproj.io"),
            "Pod"
            | "Deployment"
            | "ReplicaSet"
            | "Job"
            | "CronJob"
            | "PriorityClass"
            | "PodDisruptionBudget" => is_builtin,
            _ => false,
        }
    }
}

/// Reads the object that this header belongs to. A bare Pod is given itself as its template, and a
/// CronJob its Job's spec, so that both read as other workloads do.
impl<'de> DeserializeSeed<'de> for &Header {
    type Value = Option<Object>;

    fn deserialize<D: Deserializer<'de>>(self, object: D) -> Result<Self::Value, D::Error> {
        if !self.is_wanted() {
            return IgnoredAny::deserialize(object).map(|_| None);
        } else if self.kind == "Pod" {
            let Object::<PodSpec> {
                kind,
                metadata,
                spec,
                value,
            } = Object::deserialize(object)?;
            let template = Some(PodTemplate {
                metadata: metadata.clone(),
                spec,
            });
            return Ok(Some(Object {
                kind,
                metadata,
                spec: WorkloadSpec {
                    template,
                    ..WorkloadSpec::default()
                },
                value,
            }));
        }
        let mut object = Object::<WorkloadSpec>::deserialize(object)?;
        if let Some(job) = object.spec.job_template.take() {
            object.spec = job.spec;
        }
        Ok(Some(object))
    }
}

/// Reads a `List`, and then its `items`, by the headers of those.
#[derive(Clone, Copy)]
struct Items<'a>(&'a [Header]);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = Vec<Object>;

    fn deserialize<D: Deserializer<'de>>(self, list: D) -> Result<Self::Value, D::Error> {
        list.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = Vec<Object>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut objects = Vec::new();
        while let Some(key) = list.next_key::<String>()? {
            match key.as_str() {
                "items" => objects = list.next_value_seed(self)?,
                _ => drop(list.next_value::<IgnoredAny>()?),
            }
        }
        Ok(objects)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        self.0
            .iter()
            .filter_map(|header| {
                items
                    .next_element_seed(header)
                    .map(Option::flatten)
                    .transpose()
            })
            .collect()
    }
}

/// The file's objects of the kinds that we read.
pub fn parse(bytes: &[u8]) -> Result<Vec<Object>, YamlError> {
    let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let mut objects = Vec::new();
    for (lines_before, document) in split(&text) {
        let below = |fault: YamlError| fault.below(lines_before);
        let headers =
            documents_within::<Option<Header>>(document, Limits::OBJECTS).map_err(below)?;
        let Some(header) = headers.into_iter().flatten().next() else {
            continue;
        };
        // With the empty lines, each value remembers its line in the file.
        let placed = || "\n".repeat(lines_before) + document;
        if header.kind.ends_with("List")
            && header
                .api_version
                .as_ref()
                .is_none_or(|version| !version.contains('.'))
        {
            let list = documents_within::<ListHeader>(document, Limits::OBJECTS).map_err(below)?;
            if let Some(list) = list.first().filter(|list| !list.items.is_empty()) {
                objects.extend(document_with(&placed(), Items(&list.items))?);
            }
        } else if header.is_wanted() {
            objects.extend(document_with(&placed(), &header)?);
        }
        if objects.len() > MAX_OBJECTS {
            let message =
                format!("the file is past the limit of {MAX_OBJECTS} workloads and budgets");
            return Err(YamlError {
                at: None,
                message,
                unknown_key: None,
            });
        }
    }
    Ok(objects)
}

const MAX_OBJECTS: usize = 1000;

/// Each document, with the number of lines before it. kubectl too splits at lines that start with
/// `---`.
fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let starts = text
        .match_indices("\n---")
        .map(|(at, _)| at + 1)
        .chain([text.len()]);
    starts.scan((0, 0), |(start, lines), end| {
        let document = &text[*start..end];
        let before = *lines;
        *start = end;
        *lines = before + document.matches('\n').count();
        Some((before, document))
    })
}
