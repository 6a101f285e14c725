//! `evictcast relieve`.

use std::time::Duration;

use evictcast_agent::cli::output::{Output, write};
use evictcast_agent::cli::shared::Shared;
use evictcast_cluster::relief::command::{self, Options};
use evictcast_cluster::relief::outcome::Progress;
use evictcast_formats::base::duration::parse_duration;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::span;
use evictcast_formats::kube::node_name::{self, Prefix};
use evictcast_formats::kube::relief::TAINT_KEY;
use evictcast_net::cluster::objects;
use serde_json::json;

use super::login::ClusterArgs;
use super::pods::window;

pub(super) fn usual_growth_window() -> String {
    span(command::GROWTH_WINDOW)
}

#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.hide(true)))]
pub(super) struct Args {
    /// The node that is about to evict, or the start of its name
    #[arg(value_name = "NODE", required_unless_present = "node")]
    name: Option<String>,
    /// The same as naming the node
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    node: Option<String>,
    /// Taint the node and move the pods. Without this, only show the plan
    #[arg(short, long)]
    yes: bool,
    /// With --yes: how long to wait for the node to recover. 0s does not wait
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    wait: Duration,
    /// Remove the taint, and do nothing else
    #[arg(long, conflicts_with_all = ["wait", "growth_window"])]
    undo: bool,
    /// How long to watch the kubelet, if no agent can say what grows
    #[arg(
        long,
        value_name = "DURATION",
        default_value = usual_growth_window(),
        value_parser = window
    )]
    growth_window: Duration,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    if args.cluster.namespace.is_some() {
        return Err(Failure::input(
            "a plan is for a whole node, and cannot be kept to one namespace; leave --namespace \
             out",
        ));
    }
    let cluster = args.cluster.connect(0)?;
    let typed = args.name.or(args.node).unwrap_or_default();
    let node = cluster.wait(objects::node_by_prefix(&cluster.api, &typed, Prefix::Any))?;
    let node = node.metadata.name;
    // The node of a page may have gone, and its name may be the start of another's.
    if (args.yes || args.undo) && !node_name::is_whole(&typed, &node) {
        return Err(Failure::Input(format!(
            "there is no node {typed:?}; to change {node}, type its whole name"
        )));
    }
    if args.undo {
        let was_tainted = cluster.wait(command::undo(&cluster.api, &node))?;
        let text = if was_tainted {
            format!("Removed the taint {TAINT_KEY} from {node}.\n")
        } else {
            format!("{node} has no taint {TAINT_KEY}. Nothing was changed.\n")
        };
        let json = || json!({"node": node, "removed": was_tainted});
        return shared.output.print(|| text, json);
    }

    let options = Options {
        node,
        acts: args.yes,
        wait: args.wait,
        window: args.growth_window,
    };
    // Output that cannot be written is no reason to stop between two steps. It fails the last
    // write too, and is reported then.
    let show = |progress: &Progress| {
        if shared.output == Output::Text {
            let _ = write(anstream::stdout(), &progress.text());
        }
    };
    let outcome = cluster.wait(command::run(&cluster.api, &options, show))?;
    shared
        .output
        .print(|| outcome.closing_text(), || outcome.json())?;
    outcome.gate()
}
