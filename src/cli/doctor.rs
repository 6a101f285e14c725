//! `evictcast doctor`.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use evictcast_agent::cli::node::SilenceArgs;
use evictcast_agent::cli::shared::Shared;
use evictcast_cluster::agents;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::Progress;
use evictcast_formats::base::unknown::Unknown;
use evictcast_formats::cri::Inventory;
use evictcast_formats::disk_usage::FilesystemUsage;
use evictcast_formats::kube::node_name;
use evictcast_formats::platform::NodeSize;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::host::Host;
use evictcast_node::model::diagnosis::Diagnosis;
use evictcast_node::model::node::Node;
use evictcast_node::usage::{self, WalkControl};
use evictcast_report::{disk_usage, doctor};
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::source::{Need, SourceArgs};
use super::{no_host, settings_files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A node of the cluster [default: this machine]. With --no-host: files of settings, or folders
    #[arg(value_name = "NODE|FILE")]
    files: Vec<PathBuf>,
    /// Check only the given files and kubelet flags. Read nothing of this machine
    #[arg(
        long,
        conflicts_with_all = [
            "usage",
            "kubelet_url",
            "runtime_root",
            "node",
            "pods_file",
            "summary_file",
            "configz_file",
        ]
    )]
    no_host: bool,
    /// With --no-host: the node's memory, as in 16Gi, or memory=16Gi,nodefs=100Gi,imagefs=200Gi.
    /// Give imagefs only if it is a disk of its own
    #[arg(long, value_name = "SIZE", requires = "no_host", value_parser = no_host::node_size)]
    node_size: Option<NodeSize>,
    /// With --no-host: skip files that hold no kubelet settings, as a pre-commit hook must
    #[arg(long, requires = "no_host")]
    skip_unknown: bool,
    /// With --no-host and a folder: leave out this file or folder within it. Can be repeated
    #[arg(long, value_name = "PATH", requires = "no_host")]
    exclude: Vec<PathBuf>,
    /// With --no-host: also write the findings to this file as SARIF, for code review
    #[arg(long, value_name = "FILE", requires = "no_host")]
    sarif: Option<PathBuf>,
    /// Say which nodes of the cluster have a working agent, and whether Prometheus scrapes it
    #[arg(
        long,
        conflicts_with_all = [
            "no_host",
            "usage",
            "kubelet_url",
            "runtime_root",
            "pods_file",
            "summary_file",
            "configz_file",
        ]
    )]
    agents: bool,
    /// Also walk each filesystem, and say what fills it. A named node needs an agent
    #[arg(long, conflicts_with_all = ["summary_file", "configz_file"])]
    usage: bool,
    /// With --usage: the runtime's socket on the host, as unix:///run/containerd/containerd.sock
    #[arg(
        long,
        value_name = "SOCKET",
        requires = "usage",
        conflicts_with = "node"
    )]
    runtime_endpoint: Option<String>,
    /// With --usage: the most files to look at in a second
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = usage::GENTLE_RATE,
        conflicts_with = "node",
        requires = "usage",
        value_parser = clap::value_parser!(u32).range(100..)
    )]
    usage_rate: u32,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub(super) fn run(mut args: Args, shared: &Shared) -> Result<(), Failure> {
    if !args.no_host {
        args.source = args.source.with_node(named_node(&args.files)?)?;
        let tunes_the_walk =
            args.runtime_endpoint.is_some() || args.usage_rate != usage::GENTLE_RATE;
        if tunes_the_walk && args.source.node.is_some() {
            return Err(Failure::input(
                "--runtime-endpoint and --usage-rate are for this machine; a node's agent walks \
                 with its own settings",
            ));
        }
    }
    if args.agents {
        return check_agents(&args.source, shared);
    }
    if args.no_host {
        let kubelet = &args.source.here.kubelet;
        let size = args.node_size.unwrap_or_default();
        let files = [&kubelet.kubelet_config[..], &args.files].concat();
        return no_host::run(
            &files,
            &kubelet.without_file(),
            &no_host::Options {
                size,
                skips_unknown: args.skip_unknown,
                silence: &args.silence.silence,
                excluded: &args.exclude,
                sarif: args.sarif.as_deref(),
            },
            shared,
        );
    }
    let source = args.source.open(shared)?;
    let node = source.node(Need::Findings)?;
    if args.usage && node.is_remote() && source.cluster().is_none() {
        return Err(Failure::Input(
            "--usage walks the node's disks, so run it on the node, or name the node with --node"
                .to_owned(),
        ));
    }
    // Bad flags are an error. What else the kubelet would refuse becomes a finding.
    Overrides::check_flags(node.policy())?;
    let sample = Some(source.sample(&node).0.sample);
    let diagnosis = Diagnosis::new(&node, sample, &args.silence.silence);
    let endpoint = args.runtime_endpoint.as_deref();
    let mut usage = None;
    if args.usage {
        let walk_here = || measure(&source.host, &node, endpoint, args.usage_rate);
        usage = Some(source.agent_usage().unwrap_or_else(walk_here)?);
    }

    let disks = || usage.iter().flatten();
    shared.output.print(
        || {
            doctor::text(
                &diagnosis,
                disks().map(disk_usage::text).collect(),
                shared.verbosity(),
            )
        },
        || doctor::json(&diagnosis, usage.as_ref().map(|usage| json!(usage))),
    )?;
    if disks().any(|disk| disk.interrupted) {
        return Err(Failure::Environment(
            "the walk was interrupted, so the usage is partial".to_owned(),
        ));
    }
    diagnosis.verdict().gate()
}

/// Without `--no-host` the argument is a node, unless it plainly is a file.
fn named_node(arguments: &[PathBuf]) -> Result<Option<String>, Failure> {
    let is_file = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        path.exists()
            || node_name::bare(&path.to_string_lossy()).contains('/')
            || settings_files::EXTENSIONS.iter().any(|it| extension == *it)
    };
    match arguments {
        [] => Ok(None),
        [name] if !is_file(name) => Ok(Some(name.display().to_string())),
        _ => Err(Failure::input(
            "to check files or a folder, add --no-host; to check a node of the cluster, name only \
             that, as node/NAME",
        )),
    }
}

fn check_agents(source: &SourceArgs, shared: &Shared) -> Result<(), Failure> {
    let cluster = source.cluster.connect(agents::REQUESTS_PER_SECOND)?;
    let checkup = cluster.wait(agents::check(&cluster.api, source.node.as_deref()))?;
    shared.output.print(
        || agents::document(&checkup).text(),
        || agents::json(&checkup),
    )?;
    checkup.gate()
}

fn measure(
    host: &Host,
    node: &Node,
    endpoint: Option<&str>,
    entries_per_second: u32,
) -> Result<Vec<FilesystemUsage>, Failure> {
    let inventory = read_inventory(host, endpoint);

    // The first signal ends the walk and prints what it has. A second ends the process.
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&interrupted))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&interrupted)))
            .map_err(Failure::no_signal_handler)?;
    }
    let shown = Progress::new();
    let mut progress = |entries| {
        shown.show(format_args!(
            "Looked at {entries} files. Ctrl-C shows what is known so far."
        ));
    };
    let mut control = WalkControl {
        entries_per_second,
        interrupted: &interrupted,
        progress: &mut progress,
    };
    let disks = usage::measure(host, node, inventory.as_ref(), &mut control);
    Ok(disks.iter().map(FilesystemUsage::from).collect())
}

fn read_inventory(host: &Host, endpoint: Option<&str>) -> Result<Inventory, Unknown> {
    let endpoint = endpoint.ok_or(Unknown::Needs("--runtime-endpoint"))?;
    let socket = host
        .root()
        .local_path(endpoint.trim_start_matches("unix://").as_ref())?;
    evictcast_net::cri::read_inventory(&socket)
        .map_err(|why| Unknown::unreadable(format!("{endpoint}: {why}")))
}
