//! Where `status`, `config`, `doctor` and `pods` get their node: from this host, from its kubelet,
//! directly or through the API server, or from saved copies. Each gives the same model.

use std::cell::OnceCell;
use std::time::SystemTime;

use evictcast_agent::cli::node::NodeArgs;
use evictcast_agent::cli::node_options::NodeOptions;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::{list, short_hostname};
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::disk_usage::FilesystemUsage;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::node::NodeObject;
use evictcast_formats::kube::node_name::Prefix;
use evictcast_formats::kube::pod_list;
use evictcast_formats::kube::summary::Summary;
use evictcast_net::agent::AgentError;
use evictcast_net::cluster::proxy::ProxiedKubelet;
use evictcast_net::cluster::{Cluster, objects};
use evictcast_net::kubelet::{KubeletApi, KubeletSession};
use evictcast_node::discover;
use evictcast_node::discover::kubelet::{Kubelet, KubeletState};
use evictcast_node::discover::reported::{self, Reports};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::host::Host;
use evictcast_node::host::machine::Machine;
use evictcast_node::host::processes::Processes;
use evictcast_node::host::sampler::Measurement;
use evictcast_node::model::node::{KubeletRoute, Node};
use jiff::Timestamp;

use super::login::ClusterArgs;
use super::saved_copies::SavedCopies;
use crate::cli::saved_copies::PodListing;

const NEEDS_CONFIGZ: Unknown = Unknown::Needs("--configz-file");
const NEEDS_PODS: Unknown = Unknown::Needs("--pods-file");

#[derive(clap::Args)]
pub(super) struct SourceArgs {
    /// A node of the cluster, asked through the API server [default: this machine]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["kubelet_url", "runtime_root"])]
    pub node: Option<String>,
    #[command(flatten)]
    pub here: NodeArgs,
    #[command(flatten)]
    pub saved: SavedCopies,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

/// What a command needs of a node, beyond its settings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Settings,
    /// How many pods have been evicted, for the findings.
    Findings,
    /// The host's own files, even if the pods come from saved copies.
    HostFiles,
}

pub(crate) struct Source {
    pub host: Host,
    pub(super) saved: SavedCopies,
    local: NodeOptions,
    proxied: Option<ProxiedKubelet>,
    saved_summaries: Vec<Summary>,
    asked_summary: OnceCell<Result<Summary, Unknown>>,
}

impl SourceArgs {
    /// For a command that also takes the node as its argument.
    pub(super) fn with_node(mut self, named: Option<String>) -> Result<Self, Failure> {
        if named.is_some()
            && (self.node.is_some() || self.saved.is_any() || self.here.names_a_kubelet())
        {
            return Err(Failure::input(
                "a node is named twice; give its name, or one other source \
                                       of it",
            ));
        }
        self.node = self.node.or(named);
        Ok(self)
    }
    pub(super) fn open(self, shared: &Shared) -> Result<Source, Failure> {
        if self.node.is_none() && self.cluster.is_given() {
            let advice = format!(
                "name one with --node, or see them all with `{} nodes`",
                program::name()
            );
            return Err(Failure::Input(format!(
                "a cluster was given, but no node; {advice}"
            )));
        }
        let mut proxied = None;
        if let Some(name) = &self.node {
            let cluster = self.cluster.connect(0)?;
            let node = cluster.wait(objects::node_by_prefix(&cluster.api, name, Prefix::Any))?;
            proxied = Some(ProxiedKubelet { cluster, node });
        }
        self.open_with(proxied, shared)
    }

    pub(super) fn open_with(
        self,
        proxied: Option<ProxiedKubelet>,
        shared: &Shared,
    ) -> Result<Source, Failure> {
        let host = shared.host_root.open()?;
        let local = self.here.into_source()?;
        local.find_certificates(&host, || discover::scan(&host));
        Ok(Source {
            host,
            local,
            saved_summaries: self.saved.summaries()?,
            asked_summary: OnceCell::new(),
            saved: self.saved,
            proxied,
        })
    }
}

impl Source {
    pub(crate) fn overrides(&self) -> &Overrides {
        &self.local.overrides
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.proxied.as_ref().map(|proxied| &proxied.cluster)
    }

    /// The kubelet to ask, if one was named.
    pub(crate) fn kubelet(&self) -> Option<Box<dyn KubeletApi + '_>> {
        match (&self.proxied, &self.local.client) {
            (Some(proxied), _) => Some(Box::new(proxied)),
            (None, Some(client)) => Some(Box::new(KubeletSession::new(client))),
            (None, None) => None,
        }
    }

    fn route(&self) -> KubeletRoute {
        if let Some(object) = self.object() {
            KubeletRoute::ApiServer {
                node: object.metadata.name.clone(),
            }
        } else if self.local.client.is_some() && self.saved_summaries.is_empty() {
            KubeletRoute::Direct
        } else {
            KubeletRoute::SavedCopies
        }
    }

    fn object(&self) -> Option<&NodeObject> {
        self.proxied.as_ref().map(|proxied| &proxied.node)
    }

    /// The latest saved summary, or else the first that the kubelet gave.
    pub(crate) fn summary(&self) -> Result<&Summary, &Unknown> {
        if let Some(saved) = self.saved_summaries.last() {
            return Ok(saved);
        }
        let ask = || {
            self.kubelet()
                .ok_or(Unknown::Needs("--summary-file"))?
                .summary()
        };
        self.asked_summary.get_or_init(ask).as_ref()
    }

    /// The kubelet is asked for a new one the next time.
    pub(crate) fn forget_summary(&mut self) {
        self.asked_summary.take();
    }

    /// The oldest saved summary, if there are several.
    pub(super) fn earlier_summary(&self) -> Option<&Summary> {
        self.saved_summaries.split_last()?.1.first()
    }

    pub(super) fn pods(&self, summary: Option<&Summary>) -> Result<PodListing, Failure> {
        if let Some(saved) = self.saved.pods(summary)? {
            return Ok(saved);
        }
        let mut kubelet = self.kubelet().ok_or(NEEDS_PODS).map_err(no_pod_data)?;
        Ok(PodListing {
            pods: kubelet.pods().map_err(no_pod_data)?,
            at: Timestamp::now(),
        })
    }

    pub(crate) fn node(&self, need: Need) -> Result<Node, Failure> {
        let has_only_pods = self.saved.pods_file.is_some()
            && self.saved_summaries.is_empty()
            && self.saved.configz_file.is_none()
            && self.kubelet().is_none();
        if has_only_pods && need != Need::HostFiles {
            return Err(Failure::input(
                "--pods-file does not say how its node stands; give that node's --summary-file \
                 and --configz-file too",
            ));
        }
        let answers = self.answers(need)?;

        if self.proxied.is_none() {
            let processes = discover::scan(&self.host);
            if need == Need::HostFiles || self.is_this_host(&processes, answers.as_ref()) {
                let was_asked = self.local.client.is_some() || self.saved.configz_file.is_some();
                let answers = answers.filter(|answers| was_asked || answers.evicted.is_ok());
                return Ok(Node::discover(
                    &self.host,
                    &processes,
                    self.overrides(),
                    answers,
                ));
            }
        }

        let answers = answers.unwrap_or(KubeletAnswers::of_configz(Err(NEEDS_CONFIGZ)));
        if let Some(object) = self.object()
            && let Err(why) = self.summary()
            && answers.configz.is_err()
        {
            let mut message = format!("{} could not be read: {why}", object.metadata.name);
            if !object.troubles().is_empty() {
                message += &format!(". Its Node reports {}", list(object.troubles()));
            }
            return Err(Failure::Environment(message));
        }
        let reports = Reports {
            route: self.route(),
            object: self.object(),
            answers,
            summary: self.summary(),
        };
        Ok(Node::of_reports(reports, self.overrides()))
    }

    /// `None` if there is neither a kubelet to ask nor any saved copy.
    fn answers(&self, need: Need) -> Result<Option<KubeletAnswers>, Failure> {
        let mut kubelet = self.kubelet();
        let mut answers = match (self.saved.configz()?, &mut kubelet) {
            (Some(configz), _) => KubeletAnswers::of_configz(Ok(configz)),
            (None, Some(kubelet)) => kubelet.settings(),
            (None, None) if self.saved.is_any() => KubeletAnswers::of_configz(Err(NEEDS_CONFIGZ)),
            (None, None) => return Ok(None),
        };
        if need == Need::Findings {
            let pods = match (self.saved.pods(self.saved_summaries.last())?, &mut kubelet) {
                (Some(saved), _) => Ok(saved.pods),
                (None, Some(kubelet)) => kubelet.pods(),
                (None, None) => Err(NEEDS_PODS),
            };
            answers.evicted = pods.map(|pods| pod_list::evicted_by_owner(&pods));
        }
        Ok(Some(answers))
    }

    /// Whether the answers or the saved copies are of this host's own kubelet. If they are not,
    /// nothing of this host may be mixed in with them.
    fn is_this_host(&self, processes: &Processes, answers: Option<&KubeletAnswers>) -> bool {
        let Some(answers) = answers else { return true };
        let here = Kubelet::find(&self.host, processes);
        let is_elsewhere = || {
            let name = Machine::read(self.host.root()).name;
            name.is_some_and(|name| {
                self.summary()
                    .is_ok_and(|summary| short_hostname(&name) != short_hostname(&summary.node))
            })
        };
        match &self.local.client {
            Some(client) if self.saved_summaries.is_empty() => {
                let has_none = here.presence == KubeletState::Absent || !cfg!(target_os = "linux");
                let has_answered = || answers.configz.is_ok() || self.summary().is_ok();
                !(has_none && has_answered())
                    && (client.access.url.is_loopback() || !is_elsewhere())
            }
            _ => {
                if self.saved_summaries.is_empty() {
                    self.saved.configz_file.is_none()
                } else {
                    here.launch.is_ok_and(|launch| launch.is_some()) && !is_elsewhere()
                }
            }
        }
    }

    /// Whether the figures are those of the kubelet that runs here, as of now.
    pub(crate) fn is_live_host(&self, node: &Node) -> bool {
        !node.is_remote() && self.saved_summaries.is_empty()
    }

    /// The node's signals, and when they were measured.
    pub(crate) fn sample(&self, node: &Node) -> (Measurement, SystemTime) {
        if self.is_live_host(node) {
            return (node.measure(&self.host), SystemTime::now());
        }
        let at = self.summary().ok().and_then(|summary| summary.at);
        (
            reported::sample(self.summary()).into(),
            at.map_or_else(SystemTime::now, Into::into),
        )
    }

    pub(crate) fn machine(&self, node: &Node) -> Machine {
        if self.is_live_host(node) {
            Machine::read(self.host.root())
        } else {
            reported::machine(self.object(), self.summary().ok())
        }
    }

    /// What fills the disks of a node of the cluster. Only its agent can walk them.
    pub(super) fn agent_usage(&self) -> Option<Result<Vec<FilesystemUsage>, Failure>> {
        let ProxiedKubelet { cluster, node } = self.proxied.as_ref()?;
        let name = &node.metadata.name;
        let api = &cluster.api;
        let ask = async {
            let Some(agent) = objects::agent_on(api, name).await? else {
                return Err(Failure::Environment(format!(
                    "--usage walks the node's disks, and {name} has no agent to do that; run it \
                     on the node, or see `{} doctor --agents`",
                    program::name()
                )));
            };
            let progress = |files| {
                api.progress
                    .set(format!("The agent has looked at {files} files."));
            };
            progress(0);
            agent.usage(api, progress).await.map_err(|why| {
                Failure::Environment(format!(
                    "the agent {} did not walk the disks: {why}",
                    agent.pod
                ))
            })
        };
        Some(cluster.wait(api.progress.during(ask)))
    }

    /// The status of the agent that runs as a pod on the node. It is `None` if there is no such
    /// agent.
    pub(super) fn agent_status(&self) -> Option<Result<AgentStatus, AgentError>> {
        let ProxiedKubelet { cluster, node } = self.proxied.as_ref()?;
        match cluster.wait(objects::agent_on(&cluster.api, &node.metadata.name)) {
            Ok(agent) => Some(cluster.wait(agent?.status(&cluster.api))),
            Err(why) => Some(Err(AgentError::NotListed(why))),
        }
    }
}

pub(super) fn no_pod_data(why: impl std::fmt::Display) -> Failure {
    Failure::Environment(format!("the kubelet gave no pod data: {why}"))
}
