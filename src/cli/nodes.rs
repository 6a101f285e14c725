//! `evictcast nodes`.

use std::io::{BufWriter, stdout};
use std::path::PathBuf;

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::node::SilenceArgs;
use evictcast_agent::cli::output::{Output, write, written};
use evictcast_agent::cli::shared::Shared;
use evictcast_cluster::nodes::{self, Options, RecentLosses, StandIns};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::{say, while_waiting_for};
use evictcast_history::why::losses_by_node;

use super::login::{ClusterArgs, HEADING, selector};
use super::prometheus::{self, Choice, PrometheusArgs, Setup};
use super::targets::{self, Target};

/// Whoever runs this has usually been paged, and needs the present more than the last day.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Only these nodes [default: all of them]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The same as naming the node
    #[arg(long, value_name = "NAME", conflicts_with = "selector")]
    node: Vec<String>,
    /// Only nodes with these labels, as in karpenter.sh/nodepool=general
    #[arg(
        short = 'l',
        long,
        value_name = "LABELS",
        value_parser = selector,
        conflicts_with = "names"
    )]
    selector: Option<String>,
    /// Also write an HTML report with a picture of the fleet
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// A Prometheus, Thanos or Mimir. It adds the pods that each node lost in the last day
    /// [default: the cluster's own]
    #[arg(long, value_name = prometheus::VALUE_NAME)]
    prometheus: Option<String>,
    /// Take the figures from Prometheus, and ask no kubelet. That happens anyway if nodes/proxy is
    /// refused
    #[arg(long)]
    from_prometheus: bool,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The most requests in a second. A node takes three. 0 lifts the limit
    #[arg(long, value_name = "COUNT", default_value_t = 100, help_heading = HEADING)]
    rate: u32,
    #[command(flatten)]
    access: PrometheusArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let report = Target::report("nodes", args.report.as_deref());
    targets::check([report], args.kubelet.file())?;
    let overrides = args.kubelet.into_overrides()?;
    overrides.check(&overrides.policy())?;
    for note in overrides.notes(&overrides.policy()) {
        say(note);
    }
    let choice = Choice::of(args.prometheus.as_deref())?;
    let setup = Setup::of_overrides(
        &overrides,
        Some(args.cluster.request_timeout.unwrap_or(PATIENCE)),
    );
    let namespace = args.cluster.namespace.clone();
    let options = Options {
        names: [args.names, args.node].concat(),
        selector: args.selector,
        namespace,
        overrides,
        silence: args.silence.silence,
    };

    let cluster = args.cluster.connect(args.rate)?;
    let listed = cluster.wait(nodes::list(&cluster.api, &options))?;
    let needs_stand_ins =
        args.from_prometheus || cluster.wait(nodes::is_proxy_refused(&cluster.api, &listed));
    let mut prometheus = None;
    let mut stand_ins = StandIns::default();
    if needs_stand_ins {
        match args
            .access
            .of_cluster(choice.clone(), &cluster, setup.clone())?
        {
            Ok(server) => {
                let names = listed.iter().map(|it| it.metadata.name.as_str()).collect();
                let scraped = while_waiting_for("Prometheus", || server.scraped_kubelets(&names));
                stand_ins = StandIns {
                    by_node: scraped.map_err(|why| {
                        Failure::Environment(format!("Prometheus could not be asked: {why}"))
                    })?,
                    are_preferred: args.from_prometheus,
                };
                prometheus = Some(server);
            }
            Err(why) if args.from_prometheus => return Err(prometheus::missing(why)),
            Err(_) => {}
        }
    }
    let mut overview = cluster.wait(nodes::run(&cluster.api, listed, stand_ins, options))?;
    let prometheus = match choice {
        _ if overview.gate().is_err() => None,
        _ if needs_stand_ins => prometheus,
        Choice::Url(url) => Some(args.access.at_url(url, setup)?),
        Choice::Service(service) => args
            .access
            .in_cluster(&cluster, Some(service), &setup)?
            .ok(),
        Choice::Find => args.access.in_cluster(&cluster, None, &setup)?.ok(),
        Choice::None => None,
    };
    if let Some(prometheus) = prometheus {
        let (by_node, gaps) = while_waiting_for("Prometheus", || losses_by_node(&prometheus));
        overview.recent_losses = Some(RecentLosses {
            by_node,
            gaps: gaps.iter().map(ToString::to_string).collect(),
        });
    }
    match shared.output {
        Output::Text => write(
            anstream::stdout(),
            &nodes::document(&overview).text_at(shared.verbosity()),
        )?,
        Output::Json => written(nodes::json::write(&overview, BufWriter::new(stdout())))?,
    }
    report.save_text(|| nodes::document(&overview).html("Nodes"))?;
    overview.gate()
}
