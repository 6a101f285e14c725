//! Saved copies of a kubelet's answers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input::{self, decode};
use evictcast_formats::base::text::non_empty;
use evictcast_formats::kube::SIZE_LIMIT;
use evictcast_formats::kube::pod_list::{self, ListedPod};
use evictcast_formats::kube::summary::Summary;
use evictcast_signals::{Layers, Version};
use hyper::body::Bytes;
use jiff::Timestamp;

pub(super) const PROXY: &str = "kubectl get --raw /api/v1/nodes/NODE/proxy";

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Saved copies, in place of --node")]
pub(super) struct SavedCopies {
    /// From `kubectl get --raw /api/v1/nodes/NODE/proxy/pods`, or `kubectl get pods -A` as JSON or
    /// YAML
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    pub pods_file: Option<PathBuf>,
    /// From .../proxy/stats/summary. Give two that were saved a while apart to see which pod grows
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    pub summary_file: Vec<PathBuf>,
    /// From .../proxy/configz, for the node's own thresholds
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["node", "kubelet_url", "kubelet_config"]
    )]
    pub configz_file: Option<PathBuf>,
}

pub(super) struct PodListing {
    pub pods: Vec<ListedPod>,
    /// When they were listed, or saved.
    pub at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
enum ListMismatch {
    #[error("none of its pods is on {0:?}, which the summary is of")]
    OtherNode(String),
    #[error(
        "its pods are on {0} nodes; pass the node's --summary-file, or list with --field-selector \
         spec.nodeName=NODE"
    )]
    SeveralNodes(usize),
}

impl SavedCopies {
    pub(super) fn is_any(&self) -> bool {
        self.pods_file.is_some() || !self.summary_file.is_empty() || self.configz_file.is_some()
    }

    pub(super) fn configz(&self) -> Result<Option<Bytes>, Failure> {
        let parse = |text: &str| {
            // `jq .kubeletconfig` leaves only the inner object.
            let is_bare =
                text.contains("\"fileCheckFrequency\"") && !text.contains("\"kubeletconfig\"");
            let answer = if is_bare {
                format!("{{\"kubeletconfig\":{text}}}")
            } else {
                text.to_owned()
            };
            match Layers::new(Version::NEWEST).configz(answer.as_bytes()) {
                Ok(()) => Ok(answer.into()),
                Err(refusal) => Err(refusal.cause),
            }
        };
        self.configz_file
            .as_deref()
            .map(|path| read(path, "configz", parse))
            .transpose()
    }

    /// The oldest comes first.
    pub(super) fn summaries(&self) -> Result<Vec<Summary>, Failure> {
        let summaries = self
            .summary_file
            .iter()
            .map(|path| read(path, "stats/summary", Summary::parse));
        let mut summaries: Vec<_> = summaries.collect::<Result<_, _>>()?;
        summaries.sort_by_key(|summary| summary.at);
        if let Some([one, other]) = summaries
            .windows(2)
            .find(|pair| pair[0].node != pair[1].node)
        {
            return Err(Failure::Input(format!(
                "the summaries are of two nodes, {:?} and {:?}",
                one.node, other.node
            )));
        }
        Ok(summaries)
    }

    /// The pods of the summary's node.
    pub(super) fn pods(&self, summary: Option<&Summary>) -> Result<Option<PodListing>, Failure> {
        let Some(path) = &self.pods_file else {
            return Ok(None);
        };
        let pods = of_one_node(read(path, "pods", pod_list::parse_saved)?, summary)
            .map_err(|why| Failure::Input(format!("{}: {why}", path.display())))?;
        let saved = path.metadata().ok().filter(|file| file.is_file());
        let saved = saved.and_then(|file| file.modified().ok()?.try_into().ok());
        Ok(Some(PodListing {
            pods,
            at: saved.unwrap_or_else(Timestamp::now),
        }))
    }
}

fn read<T, E: std::fmt::Display>(
    path: &Path,
    endpoint: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, Failure> {
    let bytes = input::read_up_to(path, SIZE_LIMIT.into()).map_err(Failure::input)?;
    parse(&decode(&bytes)).map_err(|why| {
        Failure::Input(format!(
            "{}: {why}; save it with `{PROXY}/{endpoint}`",
            path.display()
        ))
    })
}

/// A list from the API server can hold every node's pods.
fn of_one_node(
    mut pods: Vec<ListedPod>,
    summary: Option<&Summary>,
) -> Result<Vec<ListedPod>, ListMismatch> {
    let nodes: BTreeSet<_> = pods.iter().filter_map(|pod| pod.node.clone()).collect();
    if nodes.is_empty() {
        return Ok(pods);
    }
    match summary.and_then(|summary| non_empty(&summary.node)) {
        Some(node) if nodes.contains(&node) => pods.retain(|pod| pod.node.as_ref() == Some(&node)),
        Some(node) => return Err(ListMismatch::OtherNode(node)),
        None if nodes.len() == 1 => {}
        None => return Err(ListMismatch::SeveralNodes(nodes.len())),
    }
    Ok(pods)
}
