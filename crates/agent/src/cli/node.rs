//! The options of every command that looks at a node.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use evictcast_formats::base::failure::Failure;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::host::Host;

use super::kubelet_client::ClientArgs;
use super::kubelet_flags::KubeletArgs;
use crate::cli::node_options::NodeOptions;

#[derive(clap::Args)]
pub struct HostRoot {
    /// Where the host's / is mounted, if evictcast runs in a container
    #[arg(long, global = true, value_name = "DIR", default_value = "/")]
    host_root: PathBuf,
}

impl HostRoot {
    pub fn is_given(&self) -> bool {
        self.host_root != std::path::Path::new("/")
    }

    pub fn open(&self) -> Result<Host, Failure> {
        let directory = self
            .host_root
            .canonicalize()
            .and_then(|path| path.read_dir().map(|_| path));
        directory.map(|path| Host::new(&path)).map_err(|error| {
            let advice = "name the directory that holds the host's proc and sys";
            Failure::Input(format!(
                "--host-root {:?}: {error}; {advice}",
                self.host_root
            ))
        })
    }
}

#[derive(clap::Args)]
pub struct NodeArgs {
    /// The runtime's data directory on the host, if it is not found
    #[arg(long, value_name = "DIR")]
    runtime_root: Option<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
    #[command(flatten)]
    pub kubelet: KubeletArgs,
}

impl NodeArgs {
    pub fn names_a_kubelet(&self) -> bool {
        self.client.is_given() || self.runtime_root.is_some()
    }
    pub fn into_source(self) -> Result<NodeOptions, Failure> {
        let overrides = Overrides {
            runtime_root: self.runtime_root,
            ..self.kubelet.into_overrides()?
        };
        Ok(NodeOptions {
            overrides,
            client: self.client.into_client()?.map(Arc::new),
        })
    }
}

#[derive(clap::Args)]
pub struct SilenceArgs {
    /// Do not report the findings with these ids
    #[arg(
        long,
        value_name = "ID,...",
        value_delimiter = ',',
        hide_possible_values = true,
        value_parser = finding_id()
    )]
    pub silence: Vec<FindingId>,
}

fn finding_id() -> impl TypedValueParser<Value = FindingId> {
    PossibleValuesParser::new(FindingId::all().map(FindingId::name))
        .try_map(|name| FindingId::named(&name).ok_or("there is no such finding"))
}
