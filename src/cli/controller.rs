//! `evictcast controller`.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use evictcast_cluster::relief::controller::{self, Options};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_node::relief::brakes::Caps;

use super::login::ClusterArgs;
use super::pods::window;
use super::relieve::usual_growth_window;

const CAPS: &str = "Caps";
const REQUESTS_PER_SECOND: u32 = 50;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| {
    flag.help("The namespace of its Lease [default: the pod's own, or the context's]")
}))]
pub(super) struct Args {
    /// Taint nodes and move pods. Without this, only record what would be done
    #[arg(long)]
    act: bool,
    /// Where to serve /metrics, such as :10148 [default: nowhere]
    #[arg(long = "web.listen-address", value_name = "ADDRESS")]
    address: Option<String>,
    /// Remove our taint from every node, and exit
    #[arg(long, conflicts_with_all = ["act", "address"])]
    remove_taints: bool,
    /// How long to watch the kubelet of a node whose agent cannot be asked. That takes nodes/proxy
    #[arg(
        long,
        value_name = "DURATION",
        default_value = usual_growth_window(),
        value_parser = window
    )]
    growth_window: Duration,

    /// The most moves in the cluster in an hour
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = Caps::DEFAULT.moves_per_hour,
        value_parser = cap(),
        help_heading = CAPS
    )]
    max_moves: usize,
    /// The most moves of one workload's pods in an hour
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = Caps::DEFAULT.workload_moves_per_hour,
        value_parser = cap(),
        help_heading = CAPS
    )]
    max_workload_moves: usize,
    /// Stop moving a workload that has been moved as the culprit this often in a day
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = Caps::DEFAULT.culprit_moves_per_day,
        value_parser = cap(),
        help_heading = CAPS
    )]
    max_culprit_moves: usize,
    /// Stop while this many nodes are short at once [default: 1% of the nodes, and at least 3]
    #[arg(long, value_name = "COUNT", value_parser = cap(), help_heading = CAPS)]
    wave_size: Option<usize>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// The ledger of moves must hold all that a cap counts.
fn cap() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=200)
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let cluster = args.cluster.connect(REQUESTS_PER_SECOND)?;
    if args.remove_taints {
        say(cluster.wait(controller::remove_all_taints(&cluster.api))?);
        return Ok(());
    }
    let options = Options {
        acts: args.act,
        caps: Caps {
            moves_per_hour: args.max_moves,
            workload_moves_per_hour: args.max_workload_moves,
            culprit_moves_per_day: args.max_culprit_moves,
            short_nodes: args.wave_size,
        },
        namespace: args.cluster.namespace.unwrap_or(cluster.namespace.clone()),
        address: args.address,
        window: args.growth_window,
    };
    controller::run(&cluster, &options)
}
