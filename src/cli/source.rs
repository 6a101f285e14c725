//! Where `status`, `config`, `doctor` and `pods` get their node: from this host, from its kubelet,
//! directly or through the API server, or from saved copies. Each gives the same model.

use std::cell::OnceCell;
use std::time::SystemTime;

use evictcast_signals::Sample;
use jiff::Timestamp;

use super::login::ClusterArgs;
use super::saved_copies::SavedCopies;
use evictcast_agent::cli::node::NodeArgs;
use evictcast_agent::cli::node_source::NodeSource;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::agent_status::AgentStatus;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::program;
use evictcast_formats::base::text::list;
use evictcast_formats::kube::kubelet_answers::KubeletAnswers;
use evictcast_formats::kube::pod_list::ListedPod;
use evictcast_formats::kube::pod_list::{self};
use evictcast_formats::kube::summary::Summary;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::objects;
use evictcast_net::cluster::proxy::ProxiedKubelet;
use evictcast_net::cluster::proxy::{self};
use evictcast_net::kubelet::KubeletApi;
use evictcast_node::discover::Node;
use evictcast_node::discover::kubelet::Kubelet;
use evictcast_node::discover::kubelet::KubeletState;
use evictcast_node::discover::reported::Reports;
use evictcast_node::discover::reported::Route;
use evictcast_node::discover::reported::{self};
use evictcast_node::discover::settings::Overrides;
use evictcast_node::discover::{self};
use evictcast_node::host::Host;
use evictcast_node::host::machine::Machine;
use evictcast_node::host::processes::Processes;
use evictcast_node::host::sampler::ReaderHealth;

#[derive(clap::Args)]
pub struct SourceArgs {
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
pub enum Need {
    Settings,
    /// How many pods have been evicted, for the findings.
    Findings,
    /// The host's own files, even if the pods come from saved copies.
    HostFiles,
}

pub struct Source {
    pub host: Host,
    pub saved: SavedCopies,
    local: NodeSource,
    proxied: Option<ProxiedKubelet>,
    saved_summaries: Vec<Summary>,
    asked_summary: OnceCell<Result<Summary, String>>,
}

impl SourceArgs {
    pub fn open(self, shared: &Shared) -> Result<Source, Failure> {
        if self.node.is_none() && self.cluster.is_given() {
            let advice =
                format!("name one with --node, or see them all with `{} nodes`", program::name());
            return Err(Failure::Input(format!("a cluster was given, but no node; {advice}")));
        }
        let connect = |name: &String| {
            let cluster = self.cluster.connect(0)?;
            Ok(ProxiedKubelet { node: cluster.wait(objects::node(&cluster.api, name))?, cluster })
        };
        let proxied = self.node.as_ref().map(connect).transpose()?;
        self.open_with(proxied, shared)
    }

    pub fn open_with(
        self,
        proxied: Option<ProxiedKubelet>,
        shared: &Shared,
    ) -> Result<Source, Failure> {
        Ok(Source {
            host: shared.host_root.open()?,
            local: self.here.into_source()?,
            saved_summaries: self.saved.summaries()?,
            asked_summary: OnceCell::new(),
            saved: self.saved,
            proxied,
        })
    }
}

impl Source {
    pub fn overrides(&self) -> &Overrides {
        &self.local.overrides
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.proxied.as_ref().map(|proxied| &proxied.cluster)
    }

    /// The kubelet to ask, if one was named.
    pub fn kubelet(&self) -> Option<Box<dyn KubeletApi + '_>> {
        match (&self.proxied, &self.local.client) {
            (Some(proxied), _) => Some(Box::new(proxied)),
            (None, Some(client)) => Some(Box::new(client.session())),
            (None, None) => None,
        }
    }

    fn route(&self) -> Route<'_> {
        match &self.proxied {
            Some(proxied) => Route::ApiServer(&proxied.node),
            None if self.local.client.is_some() && self.saved_summaries.is_empty() => Route::Direct,
            None => Route::SavedCopies,
        }
    }

    /// The latest saved summary, or else the first that the kubelet gave.
    pub fn summary(&self) -> Result<&Summary, &str> {
        let ask = || self.kubelet().ok_or("it needs --summary-file")?.summary();
        self.saved_summaries.last().map_or_else(
            || self.asked_summary.get_or_init(ask).as_ref().map_err(String::as_str),
            Ok,
        )
    }

    /// The oldest saved summary, if there are several.
    pub fn earlier_summary(&self) -> Option<&Summary> {
        self.saved_summaries.split_last()?.1.first()
    }

    /// The node's pods and the time at which they were listed, or why the kubelet gave none.
    pub fn pods(
        &self,
        summary: Option<&Summary>,
    ) -> Result<Result<(Vec<ListedPod>, Timestamp), String>, Failure> {
        let ask = || Ok((self.kubelet().ok_or("it needs --pods-file")?.pods()?, Timestamp::now()));
        Ok(self.saved.pods(summary)?.map_or_else(ask, Ok))
    }

    pub fn node(&self, need: Need) -> Result<Node, Failure> {
        let mut kubelet = self.kubelet();
        if need != Need::HostFiles
            && kubelet.is_none()
            && self.saved.pods_file.is_some()
            && self.saved_summaries.is_empty()
            && self.saved.configz_file.is_none()
        {
            return Err(Failure::Input("--pods-file does not say how its node stands; give that node's --summary-file and --configz-file too".to_owned()));
        }
        let mut answers = match (self.saved.configz()?, &mut kubelet) {
            (Some(configz), _) => Some(KubeletAnswers::of_configz(Ok(configz))),
            (None, Some(kubelet)) => Some(kubelet.settings()),
            (None, None) => self
                .saved
                .is_any()
                .then(|| KubeletAnswers::of_configz(Err("it needs --configz-file".to_owned()))),
        };
        if let (Some(answers), Need::Findings) = (&mut answers, need) {
            let saved = self.saved.pods(self.saved_summaries.last())?.map(|(pods, _)| Ok(pods));
            let pods = saved.unwrap_or_else(|| kubelet.ok_or("it needs --pods-file")?.pods());
            answers.evicted = pods.map(|pods| pod_list::evicted_by_owner(&pods));
        }
        let processes = self.proxied.is_none().then(|| discover::scan(&self.host));
        let is_this_host = |processes: &Processes| {
            need == Need::HostFiles || self.is_this_host(processes, answers.as_ref())
        };
        if let Some(processes) = processes.filter(is_this_host) {
            let was_asked = self.local.client.is_some() || self.saved.configz_file.is_some();
            let answers = answers.filter(|answers| was_asked || answers.evicted.is_ok());
            return Ok(Node::discover(&self.host, &processes, self.overrides(), answers));
        }
        let answers = answers.unwrap_or_else(|| {
            KubeletAnswers::of_configz(Err("it needs --configz-file".to_owned()))
        });
        if let (Some(ProxiedKubelet { node, .. }), Err(why), Err(_)) =
            (&self.proxied, self.summary(), &answers.configz)
        {
            let troubles = Some(list(node.troubles())).filter(|troubles| !troubles.is_empty());
            let troubles = troubles
                .map(|troubles| format!(". Its Node reports {troubles}"))
                .unwrap_or_default();
            return Err(Failure::Environment(format!(
                "{} could not be read: {why}{troubles}",
                node.metadata.name
            )));
        }
        Ok(Node::of_reports(
            Reports { route: self.route(), answers, summary: self.summary() },
            self.overrides(),
        ))
    }

    /// Whether the answers or the saved copies are of this host's own kubelet. If they are not,
    /// nothing of this host may be mixed in with them.
    fn is_this_host(&self, processes: &Processes, answers: Option<&KubeletAnswers>) -> bool {
        let Some(answers) = answers else { return true };
        let here = Kubelet::find(&self.host, processes);
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        let is_elsewhere = || {
            let name = Machine::read(self.host.root()).name;
            name.is_some_and(|name| {
                self.summary().is_ok_and(|summary| short(&name) != short(&summary.node))
            })
        };
        match &self.local.client {
            Some(client) if self.saved_summaries.is_empty() => {
                let has_none = here.presence == KubeletState::Absent || !cfg!(target_os = "linux");
                let has_answered = || answers.configz.is_ok() || self.summary().is_ok();
                !(has_none && has_answered()) && (client.url.is_loopback() || !is_elsewhere())
            }
            _ if self.saved_summaries.is_empty() => self.saved.configz_file.is_none(),
            _ => here.launch.is_ok_and(|launch| launch.is_some()) && !is_elsewhere(),
        }
    }

    /// Whether the figures are those of the kubelet that runs here, as of now.
    pub fn is_live_host(&self, node: &Node) -> bool {
        !node.is_remote() && self.saved_summaries.is_empty()
    }

    /// The node's signals, and when they were measured.
    pub fn sample(&self, node: &Node) -> ((Sample, Vec<ReaderHealth>), SystemTime) {
        if self.is_live_host(node) {
            return (self.host.sample(&node.plan), SystemTime::now());
        }
        let at = self.summary().ok().and_then(|summary| summary.at);
        (
            (reported::sample(self.summary()), Vec::new()),
            at.map_or_else(SystemTime::now, Into::into),
        )
    }

    pub fn machine(&self, node: &Node) -> Machine {
        if self.is_live_host(node) {
            Machine::read(self.host.root())
        } else {
            self.route().machine(self.summary().ok())
        }
    }

    /// The status of the agent that runs as a pod on the node. It is `None` if there is no such agent.
    pub fn agent_status(&self) -> Option<Result<AgentStatus, String>> {
        let ProxiedKubelet { cluster, node } = self.proxied.as_ref()?;
        let (_, path) = cluster
            .wait(objects::agents(&cluster.api, Some(&node.metadata.name)))
            .ok()?
            .pop_first()?;
        Some(cluster.wait(proxy::ask_agent(&cluster.api, &path)).map_err(String::from))
    }
}
