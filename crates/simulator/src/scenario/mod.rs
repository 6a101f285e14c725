//! Scenario files: reading one, and checking that it describes a possible node.

mod assumed_use;
pub(crate) mod curve;
mod expect;
pub(crate) mod file;
mod from_manifest;
pub mod from_node;
mod kubelet;
pub(crate) mod node;
pub(crate) mod value;
pub(crate) mod workload;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::{clean, suggestion};
use evictcast_formats::base::yaml::{self, At, YamlError};
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::{Policy, Resource};
use expect::Expectation;
use file::{Cluster, File};
use node::Node;
use workload::Workload;

const FORMAT_VERSION: u32 = 1;
const MAX_PODS: u64 = 5000;
const MAX_EXPECTATIONS: usize = 1000;

/// A scenario's text, and where it came from.
pub struct ScenarioText {
    /// The path or the built-in's name, for messages.
    pub label: String,
    pub bytes: Vec<u8>,
}

impl ScenarioText {
    /// A path in a scenario is relative to the scenario.
    fn beside(&self, path: &Path) -> PathBuf {
        Path::new(&self.label).with_file_name("").join(path)
    }
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    pub story: String,
    pub duration: i64,
    pub seed: u64,
    pub node: Node,
    pub policy: Policy,
    pub cluster: Cluster,
    pub workloads: Vec<Workload>,
    pub expectations: Vec<Expectation>,
    pub notes: Vec<String>,
}

impl Scenario {
    pub fn load(source: &ScenarioText, overrides: &Overrides) -> Result<Self, Failure> {
        let bad = |fault: YamlError| Failure::Input(clean(fault.in_file(&source.label)));
        let file = parse(&source.bytes).map_err(bad)?;
        let settings = file.kubelet.clone().unwrap_or_default();
        let (policy, notes) = kubelet::policy(source, &settings, overrides).map_err(bad)?;
        Failure::if_refused(policy.refusals())?;
        let scenario = Self::resolve(source, &file, policy, notes).map_err(bad)?;
        let refusals = [Resource::Memory, Resource::Storage]
            .map(|resource| scenario.allocatable(resource).refusal);
        Failure::if_refused(refusals.iter().flatten())?;
        Ok(scenario)
    }

    fn resolve(
        source: &ScenarioText,
        file: &File,
        policy: Policy,
        mut notes: Vec<String>,
    ) -> Result<Self, YamlError> {
        let cluster = file.cluster.clone().unwrap_or_default();
        if file.duration.0 == 0 {
            return Err(file
                .duration
                .fault("the duration is zero; write one such as 30m"));
        } else if let Some(cleanup) = cluster
            .cleanup
            .as_ref()
            .filter(|cleanup| cleanup.every.0 == 0)
        {
            return Err(cleanup.fault("`every` is zero; write a period such as 10m"));
        }
        let mut node = Node::resolve(&file.node, &policy, file.duration.0)?;
        let mut workloads = Vec::new();
        let mut names = BTreeSet::new();
        let mut pods = 0;
        for entry in file.pods.iter().flatten() {
            let mut workload = match &entry.manifest {
                Some(path) => from_manifest::load(source, path, entry, &node.images)?,
                None => Workload::plain(entry)?,
            };
            workload.apply(entry, &mut node.images)?;
            if entry.manifest.is_some() {
                notes.extend(assumed_use::assume(&mut workload, entry.r#use.is_some()));
            }
            pods += u64::from(workload.replicas.max(1));
            if pods > MAX_PODS {
                return Err(entry.fault(format!("the pods are past the limit of {MAX_PODS}")));
            } else if workload.name.is_empty() || workload.name.len() > 253 {
                return Err(entry.fault("a pod needs a name of 1 to 253 characters"));
            } else if !names.insert(workload.name.clone()) {
                let why = format!(
                    "two pods are named {}; rename one, or use replicas",
                    workload.name
                );
                return Err(entry.fault(why));
            }
            workloads.push(workload);
        }
        let expect = file.expect.as_deref().unwrap_or_default();
        if let Some(extra) = expect.get(MAX_EXPECTATIONS) {
            return Err(extra.fault(format!(
                "the expectations are past the limit of {MAX_EXPECTATIONS}"
            )));
        }
        let name = Path::new(&source.label).file_stem().unwrap_or_default();
        let story = file.story.as_deref().unwrap_or_default().split_whitespace();
        let expectations = expect
            .iter()
            .map(|entry| Expectation::resolve(entry, &workloads));
        Ok(Self {
            name: name.to_string_lossy().into_owned(),
            story: story.collect::<Vec<_>>().join(" "),
            duration: file.duration.0,
            seed: file.seed.unwrap_or_default(),
            expectations: expectations.collect::<Result<_, _>>()?,
            node,
            policy,
            cluster,
            workloads,
            notes,
        })
    }

    pub fn has_controller(&self) -> bool {
        self.cluster.relieve == Some(true)
    }

    pub fn set_controller(&mut self, is_running: bool) {
        self.cluster.relieve = Some(is_running);
    }

    pub fn allocatable(&self, resource: Resource) -> evictcast_signals::Allocatable {
        let nodefs = &self.node.disks[self.node.places.root_dir];
        let capacity = if resource == Resource::Memory {
            self.node.memory
        } else {
            nodefs.size
        };
        self.policy.allocatable(resource, capacity, 0)
    }
}

fn parse(bytes: &[u8]) -> Result<File, YamlError> {
    let mut files = match yaml::documents::<At<File>>(bytes) {
        Ok(files) => files,
        Err(fault) => return Err(fault_in_header(bytes).unwrap_or(fault)),
    };
    if let Some(second) = files.get(1) {
        return Err(second.fault("a second scenario starts here; give it a file of its own"));
    }
    let Some(file) = files.pop() else {
        let message = "the file is empty; see `evictcast simulate --print memory-leak`".to_owned();
        return Err(YamlError {
            unknown_key: None,
            at: None,
            message,
        });
    };
    match file.version.as_ref().and_then(unsupported_version) {
        Some(fault) => Err(fault),
        None => Ok(file.value),
    }
}

/// Read on its own, since a later format has keys that this one would call unknown.
#[derive(serde::Deserialize)]
struct Header {
    version: Option<At<String>>,
    kind: Option<At<String>>,
}

/// A file of another kind, or of a later version, is better told so than of its first unknown key.
fn fault_in_header(bytes: &[u8]) -> Option<YamlError> {
    let headers = yaml::documents::<Header>(bytes).ok()?;
    let Some(kind) = headers.iter().find_map(|header| header.kind.as_ref()) else {
        return headers
            .iter()
            .find_map(|header| unsupported_version(header.version.as_ref()?));
    };
    Some(match kind.as_str() {
        "KubeletConfiguration" => kind.fault(
            "this is a KubeletConfiguration, not a scenario; give it as --kubelet-config, beside \
             a scenario such as memory-leak",
        ),
        other => kind.fault(format!(
            "this is a manifest of a {other:.60}, not a scenario; name it in one, as `pods: \
             [{{manifest: FILE, use: {{memory: 1Gi}}}}]`. `simulate --from-node NODE` writes a \
             scenario to start from"
        )),
    })
}

fn unsupported_version(version: &At<String>) -> Option<YamlError> {
    if version.parse() == Ok(FORMAT_VERSION) {
        return None;
    }
    Some(version.fault(format!(
        "format version {} is unknown: this evictcast reads version {FORMAT_VERSION}; the \
         kubelet's version goes under kubelet",
        version.value
    )))
}

/// The candidate with this name, or an error with the one that was meant.
pub(crate) fn one_of<'a, T>(
    name: &At<String>,
    candidates: &'a [T],
    name_of: impl Fn(&T) -> &str,
) -> Result<&'a T, YamlError> {
    candidates
        .iter()
        .find(|candidate| name_of(candidate) == name.value)
        .ok_or_else(|| {
            let advice = suggestion(name, candidates.iter().map(&name_of), 20);
            name.fault(format!("{:?} is unknown; {advice}", name.value))
        })
}

pub fn schema() -> serde_json::Value {
    schemars::schema_for!(File).to_value()
}
