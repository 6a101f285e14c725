//! Where `evictcast pods` gets its data: the kubelet, or saved copies of its answers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use evictcast_signals::{Key, Layers, Version};
use jiff::Timestamp;

use crate::base::failure::Failure;
use crate::base::input::{self, decode};
use crate::base::progress::say;
use crate::base::text::span;
use crate::clients::kubelet::{KubeletAnswers, KubeletSession};

use crate::discover::source::NodeSource;
use crate::discover::{self, Node};
use crate::host::Host;
use crate::host::machine::Machine;
use crate::kube::SIZE_LIMIT;
use crate::kube::pod_list::{self, ListedPod};
use crate::kube::summary::Summary;

const PROXY: &str = "kubectl get --raw /api/v1/nodes/NODE/proxy";

#[derive(clap::Args)]
#[command(next_help_heading = "Saved copies, in place of --kubelet-url")]
pub struct SourceArgs {
    /// From `kubectl get --raw /api/v1/nodes/NODE/proxy/pods`, or `kubectl get pods -A` as JSON or YAML
    #[arg(long, value_name = "FILE")]
    pods_file: Option<PathBuf>,
    /// From .../proxy/stats/summary. Give two, a while apart, to see which pod grows
    #[arg(long, value_name = "FILE")]
    summary_file: Vec<PathBuf>,
    /// From .../proxy/configz, for the node's own thresholds
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubelet_url", "kubelet_config"])]
    configz_file: Option<PathBuf>,
}

pub struct PodSources {
    files: SourceArgs,
    source: NodeSource,
}

impl PodSources {
    pub fn new(
        files: SourceArgs,
        source: NodeSource,
        needs_summary: bool,
    ) -> Result<Self, Failure> {
        let is_complete =
            files.pods_file.is_some() && !(needs_summary && files.summary_file.is_empty());
        if source.client.is_none() && !is_complete {
            return Err(Failure::Input(format!(
                "the pods must come from the kubelet. On the node, pass --kubelet-url \
                 https://127.0.0.1:10250. From anywhere:\n  {PROXY}/pods > pods.json\n  \
                 {PROXY}/stats/summary > summary.json\n  \
                 {PROXY}/configz > configz.json\n  \
                 evictcast pods --pods-file pods.json --summary-file summary.json --configz-file configz.json"
            )));
        }
        Ok(Self { files, source })
    }

    pub fn discover(&self, host: &Host) -> Result<Node, Failure> {
        let saved = self.files.configz_file.as_deref().map(|path| {
            read_saved(path, "configz", |text| {
                let mut layers = Layers::new(Version::NEWEST);
                layers.configz(text.as_bytes()).map_err(|refusal| refusal.cause)?;
                Ok(KubeletAnswers::of_configz(text.to_owned().into()))
            })
        });
        let answers = saved
            .transpose()?
            .or_else(|| self.source.client.as_ref().map(|client| client.session().settings()));
        let node = Node::discover(host, &discover::scan(host), &self.source.overrides, answers);
        self.source.overrides.check(node.policy())?;
        Ok(node)
    }

    /// Whether the figures are those of the kubelet that runs here.
    pub fn is_of_this_host(&self, node: &Node) -> bool {
        self.files.summary_file.is_empty()
            && node.kubelet.presence.process().is_some()
            && self.source.client.as_ref().is_some_and(|client| client.url.is_loopback())
    }

    /// The latest summary, after an earlier one if there is any.
    pub fn summaries(&self, window: Duration) -> Result<(Option<Summary>, Summary), Failure> {
        let read = |path: &PathBuf| read_saved(path, "stats/summary", Summary::parse);
        let mut saved: Vec<_> =
            self.files.summary_file.iter().map(read).collect::<Result<_, _>>()?;
        saved.sort_by_key(|summary| summary.at);
        if let Some(latest) = saved.pop() {
            if let Some(other) = saved.iter().find(|other| other.node != latest.node) {
                let nodes = format!("{:?} and {:?}", other.node, latest.node);
                return Err(Failure::Input(format!("the summaries are of two nodes, {nodes}")));
            }
            return Ok((saved.into_iter().next(), latest));
        }
        let first = self.ask(|kubelet| kubelet.summary())?;
        if window.is_zero() {
            return Ok((None, first));
        }
        let wait = span(window);
        say(format!("Watching for {wait} to see which pod grows. --growth-window 0 skips this."));
        std::thread::sleep(window);
        Ok(match self.ask(|kubelet| kubelet.summary()) {
            Ok(second) => (Some(first), second),
            Err(_) => (None, first),
        })
    }

    /// A summary, or why there is none. Only a file that is wrong is a failure.
    pub fn optional_summary(&self) -> Result<Result<Summary, String>, Failure> {
        Ok(match &self.source.client {
            _ if !self.files.summary_file.is_empty() => Ok(self.summaries(Duration::ZERO)?.1),
            Some(client) => client.session().summary(),
            None => Err("it needs --summary-file".to_owned()),
        })
    }

    /// The node's pods, and the time at which they were listed.
    pub fn pods(&self, summary: Option<&Summary>) -> Result<(Vec<ListedPod>, Timestamp), Failure> {
        let Some(path) = &self.files.pods_file else {
            return Ok((self.ask(|kubelet| kubelet.pods())?, Timestamp::now()));
        };
        let pods = of_one_node(read_saved(path, "pods", pod_list::parse_saved)?, summary)
            .map_err(|why| Failure::Input(format!("{}: {why}", path.display())))?;
        let saved = path.metadata().ok().filter(|file| file.is_file());
        let saved = saved.and_then(|file| file.modified().ok()?.try_into().ok());
        Ok((pods, saved.unwrap_or_else(Timestamp::now)))
    }

    fn ask<T>(&self, question: fn(&mut KubeletSession) -> Result<T, String>) -> Result<T, Failure> {
        let client = self.source.client.as_ref().ok_or("it needs --kubelet-url".to_owned());
        client
            .and_then(|client| question(&mut client.session()))
            .map_err(|why| Failure::Environment(format!("the kubelet gave no pod data: {why}")))
    }

    fn are_thresholds_given(&self, node: &Node) -> bool {
        let overrides = &self.source.overrides;
        let is_threshold =
            |(key, _): &(Key, _)| matches!(key, Key::EvictionHard | Key::EvictionSoft);
        overrides.config.is_some()
            || overrides.flags.iter().any(is_threshold)
            || node.settings.is_confirmed
    }

    /// Whether the thresholds are those of the summary's node. Defaults, or another machine's, give no verdict.
    pub fn has_thresholds(&self, node: &Node, host: &Host, summary: &Summary) -> bool {
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        let is_elsewhere = Machine::read(host.root())
            .name
            .is_some_and(|name| short(&name) != short(&summary.node));
        let is_local = self.is_of_this_host(node) || (node.launch().is_some() && !is_elsewhere);
        node.policy().doubt().is_none() && (self.are_thresholds_given(node) || is_local)
    }

    /// Whose thresholds were used, where that is in doubt.
    pub fn notes(&self, node: &Node, has_thresholds: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(why) = node.policy().doubt() {
            notes.push(format!("The thresholds are unknown: {why}."));
        } else if !has_thresholds {
            notes.push("The kubelet's default thresholds chose the signal, and nothing else. --signal ranks by another.".to_owned());
        } else if !self.are_thresholds_given(node) && !self.is_of_this_host(node) {
            notes.push("The thresholds are those of this host's kubelet.".to_owned());
        }
        if node.release.is_assumed {
            let version = node.release.version;
            notes.push(format!(
                "The kubelet's version is assumed to be {version}. Set it with --kubelet-version."
            ));
        }
        notes
    }

    pub fn saved_note(&self, at: Timestamp) -> Option<String> {
        let file = self.files.pods_file.as_ref()?.display();
        Some(format!(
            "Deadlines are judged at {at:.0}, when {file} was saved. A pod that it lacks looks like a directory with no pod."
        ))
    }
}

fn read_saved<T>(
    path: &Path,
    endpoint: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T, Failure> {
    let bytes = input::read_up_to(path, SIZE_LIMIT.into()).map_err(Failure::Input)?;

    parse(&decode(&bytes)).map_err(|why| {
        Failure::Input(format!("{}: {why}; save it with `{PROXY}/{endpoint}`", path.display()))
    })
}

/// A list from the API server can hold every node's pods.
fn of_one_node(
    mut pods: Vec<ListedPod>,
    summary: Option<&Summary>,
) -> Result<Vec<ListedPod>, String> {
    let nodes: std::collections::BTreeSet<_> =
        pods.iter().filter_map(|pod| pod.node.clone()).collect();
    match summary.map(|summary| &summary.node).filter(|node| !node.is_empty()) {
        _ if nodes.is_empty() => {}
        Some(node) if nodes.contains(node) => pods.retain(|pod| pod.node.as_ref() == Some(node)),
        Some(node) => {
            return Err(format!("none of its pods is on {node:?}, which the summary is of"));
        }
        None if nodes.len() == 1 => {}
        None => {
            let advice =
                "pass the node's --summary-file, or list with --field-selector spec.nodeName=NODE";
            return Err(format!("its pods are on {} nodes; {advice}", nodes.len()));
        }
    }
    Ok(pods)
}
