//! `evictcast agent`.

use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::base::duration::{DurationError, parse_within};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::count;
use evictcast_formats::kube::pod::is_name;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::login::Login;
use evictcast_signals::Quantity;

use super::node::{NodeArgs, SilenceArgs};
use super::shared::Shared;
use crate::{ClusterNode, Options, RecordOptions, publish};

pub const ADDRESS: &str = "127.0.0.1:10147";

/// 5,000 Nodes then take less than the five minutes that Helm waits for a hook.
const REMOVALS_PER_SECOND: u32 = 50;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("in_cluster").multiple(true))]
pub struct Args {
    /// Where to serve /metrics. Use :10147 for every interface
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ADDRESS)]
    address: String,
    /// Also serve everything on this port of 127.0.0.1, with no TLS and no password. The kubectl
    /// plugin reaches it by a port-forward
    #[arg(long = "web.private-port", value_name = "PORT")]
    private_port: Option<u16>,
    /// TLS, client certificates and passwords, in the format of the Prometheus exporter toolkit
    #[arg(long = "web.config.file", value_name = "FILE")]
    web_config: Option<PathBuf>,
    /// Time between samples, from 10ms to 1h
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Record samples, settings, next victims and deaths in this directory, for `replay` and `why`
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// With --record: the most that the directory may hold, from 1Mi
    #[arg(
        long,
        value_name = "SIZE",
        default_value = "64Mi",
        value_parser = size,
        requires = "record"
    )]
    record_size: u64,
    /// Get the node's pods from a watch on the API server, and not from the kubelet
    #[arg(long, requires_all = ["node_name", "kubelet_url"], group = "in_cluster")]
    watch_pods: bool,
    /// Keep the conditions EvictionImminent and EvictionMisconfigured on the Node, and write
    /// Events
    #[arg(long, requires = "node_name", group = "in_cluster")]
    publish: bool,
    /// Remove the conditions of --publish from every Node, or from --node-name, and exit
    #[arg(long, group = "in_cluster", conflicts_with_all = ["publish", "watch_pods"])]
    unpublish: bool,
    /// This node's name in Kubernetes
    #[arg(long, value_name = "NAME", requires = "in_cluster", value_parser = node_name)]
    node_name: Option<String>,
    /// How to log in to the API server [default, except for --unpublish: the pod's ServiceAccount]
    #[arg(long, value_name = "FILE", requires = "in_cluster")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

fn interval(text: &str) -> Result<Duration, DurationError> {
    parse_within(text, Duration::from_millis(10)..=Duration::from_secs(3600))
}

fn node_name(text: &str) -> Result<String, &'static str> {
    is_name(text)
        .then(|| text.to_owned())
        .ok_or("give the name that `kubectl get nodes` shows")
}

#[derive(Debug, thiserror::Error)]
enum SizeError {
    #[error(transparent)]
    NotAQuantity(#[from] evictcast_signals::ParseError),
    #[error("give 1Mi or more")]
    TooSmall,
}

fn size(text: &str) -> Result<u64, SizeError> {
    let size = text.parse::<Quantity>()?.value();
    if size < 1 << 20 {
        return Err(SizeError::TooSmall);
    }
    Ok(size.cast_unsigned())
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let Args {
        address,
        web_config,
        interval,
        record,
        record_size: cap,
        silence,
        node,
        node_name,
        ..
    } = args;
    let login = Login {
        kubeconfig: args.kubeconfig,
        ignores_defaults: !args.unpublish,
        ..Login::default()
    };
    if args.unpublish {
        let cluster = Cluster::connect(&login, REMOVALS_PER_SECOND, Duration::from_secs(60))?;
        let nodes = cluster.wait(publish::removal::remove(&cluster.api, node_name.as_deref()))?;
        return shared.output.print(
            || format!("Took the conditions off {}.\n", count(nodes.len(), "Node")),
            || serde_json::json!({"nodes": nodes}),
        );
    }
    let cluster_node = node_name.map(|name| ClusterNode { name, login });
    let record = record.map(|directory| RecordOptions { directory, cap });
    let options = Options {
        address,
        private_port: args.private_port,
        web_config,
        interval,
        silence: silence.silence,
        record,
        publish: cluster_node.clone().filter(|_| args.publish),
        watch_pods: cluster_node.filter(|_| args.watch_pods),
    };
    crate::run(shared.host_root.open()?, node.into_source()?, options)
}
