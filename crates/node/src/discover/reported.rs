//! A node on another machine, from what its kubelet and its Node object report.

use evictcast_formats::base::text::non_empty;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::platform::{self, Clues};
use evictcast_signals::{Layers, Reading, Sample, Signal};

use super::runtime::RuntimeKind;
use super::settings::{Overrides, Settings};
use super::version::KubeletRelease;
use crate::host::machine::Machine;
use crate::host::memory::MemoryCapacity;
use crate::model::node::{KubeletRoute, Node, NodeSource};

/// Every Linux node has these, so a summary that lacks one has failed to measure it.
const USUAL_SIGNALS: [Signal; 4] = [
    Signal::Memory,
    Signal::Pids,
    Signal::NodefsBytes,
    Signal::ImagefsBytes,
];

pub struct Reports<'a> {
    pub route: KubeletRoute,
    /// Set if the kubelet was asked through the API server.
    pub object: Option<&'a NodeObject>,
    pub answers: KubeletAnswers,
    pub summary: Result<&'a Summary, &'a Unknown>,
}

impl Node {
    pub fn of_reports(reports: Reports, overrides: &Overrides) -> Self {
        let Reports {
            route,
            object,
            answers,
            summary,
        } = reports;
        let release = match (overrides.version, &answers.version, object) {
            (None, Ok(version), Some(_)) => KubeletRelease::measured(*version, "the Node's status"),
            (None, Ok(version), None) => {
                KubeletRelease::measured(*version, "the kubelet's /metrics")
            }
            (given, ..) => KubeletRelease::given_or_newest(given),
        };
        let settings = settings(&answers, &release, overrides);
        let has_answered = summary.is_ok() || answers.configz.is_ok();
        let mut node = Self::new(
            NodeSource::KubeletApi {
                route,
                has_answered,
            },
            release,
            settings,
        );
        node.answers = Some(answers);

        node.layout = summary.ok().and_then(|summary| summary.layout);
        node.nodefs_size = match sample(summary).get(Signal::NodefsBytes) {
            Reading::Known(seen) => Ok(seen.capacity),
            Reading::Absent(why) | Reading::Unreadable(why) => Err(Unknown::because(why.clone())),
        };
        if let Err(Unknown::ImagefsMissing { directory, .. }) = summary {
            node.missing_imagefs = Some(directory.clone());
        }
        node.memory = Err(Unknown::because(
            "it needs the Node's capacity, which --node gives",
        ));
        if let Some(object) = object {
            node.add_object(object);
        }
        node
    }

    fn add_object(&mut self, object: &NodeObject) {
        let info = object.info();
        self.platform = platform::detect(&Clues {
            labels: &object.metadata.labels,
            system: &info.os_image,
            build: &info.kubelet_version,
            has_file: &|_| false,
        });
        self.runtime = runtime(&info.container_runtime_version);
        self.is_sandbox = object.is_sandbox();
        self.reported_troubles = object.troubles();
        if let Some(total) = object.memory() {
            self.memory = Ok(MemoryCapacity {
                total,
                hugepages: object.hugepages(),
            });
        }
    }
}

/// `/configz` has the flags that have a field merged in. The others stay unknown.
fn settings(answers: &KubeletAnswers, release: &KubeletRelease, overrides: &Overrides) -> Settings {
    let mut layers = Layers::new(release.version);
    if overrides.config.is_some() {
        let present = || settings(answers, release, &Overrides::default()).policy;
        return Settings::overridden(layers, &overrides.on_node_with(present));
    }
    let fault = match &answers.configz {
        Ok(configz) => layers.configz(configz).err().map(Unknown::unreadable),
        Err(why) => Some(why.clone()),
    };
    let is_confirmed = fault.is_none();
    layers.unread_flags(fault.unwrap_or(Unknown::NeedsHost).to_string());
    Settings {
        is_confirmed,
        ..Settings::overridden(layers, overrides)
    }
}

/// The node's signals. A figure that every Linux node has, and that the summary lacks, is unknown.
pub fn sample(summary: Result<&Summary, &Unknown>) -> Sample {
    let mut sample = match summary {
        Ok(summary) => summary.sample.clone(),
        Err(why) => return Sample::unreadable(why.to_string()),
    };
    for signal in USUAL_SIGNALS {
        if let Reading::Absent(why) = sample.get(signal) {
            sample.set(signal, Reading::Unreadable(why.clone()));
        }
    }
    sample
}

pub fn machine(object: Option<&NodeObject>, summary: Option<&Summary>) -> Machine {
    match object {
        Some(object) => Machine {
            name: non_empty(&object.metadata.name),
            os: non_empty(&object.info().os_image),
            kernel: non_empty(&object.info().kernel_version),
        },
        None => Machine {
            name: summary.and_then(|summary| non_empty(&summary.node)),
            ..Machine::default()
        },
    }
}

/// From a version such as `containerd://2.1.4`.
fn runtime(version: &str) -> Option<RuntimeKind> {
    let (name, _) = version.split_once("://")?;
    [
        RuntimeKind::Containerd,
        RuntimeKind::Crio,
        RuntimeKind::Docker,
    ]
    .into_iter()
    .find(|kind| kind.name() == name)
}
