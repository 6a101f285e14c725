//! A node on another machine, from what its kubelet and its Node object report.

use std::path::PathBuf;

use evictcast_signals::Filesystem;
use evictcast_signals::Key;
use evictcast_signals::Layers;
use evictcast_signals::Reading;
use evictcast_signals::Sample;
use evictcast_signals::Signal;

use super::Node;
use super::kubelet::KubeletState;
use super::kubelet::Remote;
use super::runtime::RuntimeKind;
use super::settings::Overrides;
use super::settings::Settings;
use super::version::KubeletRelease;
use crate::host::machine::Machine;
use crate::host::memory::MemoryCapacity;
use evictcast_formats::base::program;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::summary::Summary;
use evictcast_formats::platform::Clues;
use evictcast_formats::platform::{self};

/// Why a rule is skipped, or a value unknown, on a node that we are not on.
pub const NEEDS_HOST: &str = "it needs the node's own files, which the kubelet's API does not show";

/// How the reports reached us.
#[derive(Clone, Copy)]
pub enum Route<'a> {
    ApiServer(&'a NodeObject),
    Direct,
    SavedCopies,
}

pub struct Reports<'a> {
    pub route: Route<'a>,
    pub answers: KubeletAnswers,
    pub summary: Result<&'a Summary, &'a str>,
}

impl<'a> Route<'a> {
    fn object(self) -> Option<&'a NodeObject> {
        match self {
            Self::ApiServer(object) => Some(object),
            _ => None,
        }
    }

    pub fn machine(self, summary: Option<&Summary>) -> Machine {
        let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let object = self.object();
        Machine {
            name: object
                .map(|object| &object.metadata.name)
                .or(summary.map(|summary| &summary.node))
                .and_then(known),
            os: object.and_then(|object| known(&object.info().os_image)),
            kernel: object.and_then(|object| known(&object.info().kernel_version)),
        }
    }
}

impl Node {
    pub fn of_reports(Reports { route, answers, summary }: Reports, overrides: &Overrides) -> Self {
        let (mut node, object) = (Self::unread(overrides, NEEDS_HOST), route.object());
        if let (None, Ok(version)) = (overrides.version, &answers.version) {
            let basis =
                if object.is_some() { "the Node's status" } else { "the kubelet's /metrics" };
            node.release = KubeletRelease::known(*version, basis);
        }
        node.settings = settings(&answers, &node.release, overrides);
        node.refusals = node.policy().refusals().to_vec();
        node.root_dir = node.policy().setting(Key::RootDir).text().into();

        node.platform = object.and_then(|object| {
            let (labels, info) = (&object.metadata.labels, object.info());
            platform::detect(&Clues {
                labels,
                system: &info.os_image,
                build: &info.kubelet_version,
                has_file: &|_| false,
            })
        });
        node.runtime.kind =
            object.and_then(|object| runtime(&object.info().container_runtime_version));
        node.log_and_docker.docker =
            (node.runtime.kind == Some(RuntimeKind::Docker)).then(|| Err(NEEDS_HOST.to_owned()));
        node.log_and_docker.is_sandbox = object.is_some_and(NodeObject::is_sandbox);
        let memory = object
            .and_then(NodeObject::memory)
            .map(|(total, hugepages)| MemoryCapacity { total, hugepages });
        node.host_facts.memory =
            memory.ok_or("it needs the Node's capacity, which --node gives".to_owned());
        let nodefs = sample(summary).get(Signal::NodefsBytes).clone();
        node.host_facts.nodefs_size = nodefs
            .observation()
            .map(|seen| seen.capacity)
            .ok_or(nodefs.reason().unwrap_or_default().to_owned());
        node.host_facts.missing_imagefs = summary.err().and_then(missing_imagefs);

        let version = if node.release.is_assumed {
            String::new()
        } else {
            format!(" {}", node.release.version)
        };
        let with =
            node.runtime.kind.map(|kind| format!(", with {},", kind.name())).unwrap_or_default();
        let (how, flags) = match route {
            Route::ApiServer(object) => {
                ("was asked through the API server", format!("--node {}", object.metadata.name))
            }
            Route::Direct => ("was asked through its API", "--kubelet-url URL".to_owned()),
            Route::SavedCopies => {
                ("is known from saved copies", "--summary-file FILE --configz-file FILE".to_owned())
            }
        };
        node.kubelet.presence = KubeletState::Remote(Remote {
            description: format!("Kubelet{version}{with} {how}."),
            is_running: summary.is_ok() || answers.configz.is_ok(),
            layout: summary.ok().and_then(|summary| summary.layout),
            doctor: format!("`{} doctor {flags}`", program::name()),
            notes: None,
        });
        node.answers = Some(answers);
        node
    }
}

/// `/configz` has the flags that have a field merged in. The others stay unknown.
fn settings(answers: &KubeletAnswers, release: &KubeletRelease, overrides: &Overrides) -> Settings {
    if overrides.config.is_some() {
        let present = || settings(answers, release, &Overrides::default()).policy;
        return Settings::overridden(
            Layers::new(release.version),
            &overrides.on_node_with(present),
        );
    }
    let mut layers = Layers::new(release.version);
    let read = answers
        .configz
        .clone()
        .and_then(|configz| layers.configz(&configz).map_err(|refusal| refusal.to_string()));
    layers.unread_flags(read.clone().err().unwrap_or(NEEDS_HOST.to_owned()));
    Settings { is_confirmed: read.is_ok(), ..Settings::overridden(layers, overrides) }
}

/// The node's signals. A figure that every Linux node has, and that the summary lacks, is unknown.
pub fn sample(summary: Result<&Summary, &str>) -> Sample {
    let mut sample = summary.map(|summary| summary.sample.clone()).unwrap_or_default();
    for &signal in Signal::ALL {
        let is_usual =
            [Signal::Memory, Signal::Pids, Filesystem::Nodefs.bytes(), Filesystem::Imagefs.bytes()]
                .contains(&signal);
        match (summary, sample.get(signal)) {
            (Err(why), _) => sample.set(signal, Reading::Unreadable(why.to_owned().into())),
            (Ok(_), Reading::Absent(why)) if is_usual => {
                sample.set(signal, Reading::Unreadable(why.clone()))
            }
            _ => {}
        }
    }
    sample
}

fn runtime(version: &str) -> Option<RuntimeKind> {
    let name = version.split_once("://")?.0;
    [RuntimeKind::Containerd, RuntimeKind::Crio, RuntimeKind::Docker]
        .into_iter()
        .find(|kind| kind.name() == name)
}

/// The directory in the kubelet's error, when it cannot make a summary for want of the imagefs.
pub fn missing_imagefs(error: &str) -> Option<PathBuf> {
    let (_, rest) = error.split_once("failed to get device for dir \"")?;
    let (directory, cause) = rest.split_once('"')?;
    (error.to_lowercase().contains("imagefs") && cause.contains("no such file"))
        .then(|| directory.into())
}
