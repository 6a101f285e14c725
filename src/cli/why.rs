//! `evictcast why`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::output::{Output, write, written};
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::while_waiting_for;
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::kube::identity::PodId;
use evictcast_history::prometheus::Directories;
use evictcast_history::why::subject::{self, Subject};
use evictcast_history::why::{self, Answer, Period, Sources};
use evictcast_node::discover::settings::{Overrides, Settings};
use evictcast_signals::{Key, Layers, Policy, Version};
use jiff::Timestamp;

use super::login::ClusterArgs;
use super::prometheus::PrometheusArgs;
use super::saved_copies::SavedCopies;
use super::targets::{self, Target};

const SOURCES: &str =
    "Sources. With any of these, the cluster is asked only if --kubeconfig or --context is given";

#[derive(clap::Args)]
pub(super) struct Args {
    /// POD, NAMESPACE/POD, an owner such as deploy/NAME, or node/NAME [default: the namespace's
    /// deaths of the last day]
    #[arg(value_name = "WHAT")]
    subject: Option<Subject>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only deaths since this time: 6h for that long ago, or "2026-01-31 02:00" in UTC
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// Only deaths until this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<When>,
    /// Also write a page with a chart, to send to the pod's owner
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Pods saved as JSON or YAML, or the archive of `cleanup`
    #[arg(long, value_name = "FILE", help_heading = SOURCES)]
    pods_file: Vec<PathBuf>,
    /// Events saved as JSON or YAML
    #[arg(long, value_name = "FILE", help_heading = SOURCES)]
    events_file: Vec<PathBuf>,
    /// A Prometheus, Thanos or Mimir. It adds the node's curve and the culprit
    #[arg(long, value_name = "URL", help_heading = SOURCES)]
    prometheus: Option<String>,
    /// The directory of `agent --record`, or the address of the node's agent, such as
    /// http://node:10147
    #[arg(long, value_name = "DIR|URL", help_heading = SOURCES)]
    recording: Vec<String>,
    /// A header for an agent that asks for a login, as 'Authorization: Basic …'
    #[arg(
        long,
        value_name = "NAME: VALUE",
        requires = "recording",
        help_heading = SOURCES,
        hide_short_help = true
    )]
    agent_header: Vec<String>,
    /// The CA that signed the agent's certificate
    #[arg(
        long,
        value_name = "FILE",
        requires = "recording",
        help_heading = SOURCES,
        hide_short_help = true
    )]
    agent_ca_file: Option<PathBuf>,
    /// Send an agent's login over plain HTTP too. Anyone on the network can then read it
    #[arg(long, requires = "recording", help_heading = SOURCES, hide_short_help = true)]
    agent_insecure_http: bool,
    /// The node's saved /configz, which tells a hard threshold from a soft one
    #[arg(long, value_name = "FILE", conflicts_with = "kubelet_config", help_heading = SOURCES)]
    configz_file: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    access: PrometheusArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let report = Target::report("why", args.report.as_deref());
    let inputs = args
        .pods_file
        .iter()
        .chain(&args.events_file)
        .chain(&args.configz_file);
    targets::check(
        [report],
        inputs.map(PathBuf::as_path).chain(args.kubelet.file()),
    )?;
    let overrides = args.kubelet.into_overrides()?;
    overrides.check(&overrides.policy())?;
    let is_saved =
        !(args.pods_file.is_empty() && args.events_file.is_empty() && args.recording.is_empty());
    let asks_cluster = args.cluster.is_given() || !(is_saved || args.prometheus.is_some());
    if asks_cluster && !args.cluster.is_possible() {
        return Err(Failure::Input(
            "there is no kubeconfig; pass --kubeconfig, or give --pods-file, --events-file, \
             --prometheus or --recording"
                .to_owned(),
        ));
    }
    let cluster = asks_cluster.then(|| args.cluster.connect(0)).transpose()?;

    let mut subject = args.subject.unwrap_or_default();
    let is_everywhere = args.all_namespaces || matches!(subject.target, subject::Target::Node(_));
    let of_context = if is_everywhere {
        None
    } else {
        cluster.as_ref().map(|cluster| cluster.namespace.clone())
    };
    // With -n, the first part of a name such as `jobs/export` is a namespace only if it is that
    // one.
    if let Some(given) = &args.cluster.namespace {
        subject.or_pod.take_if(|pod| pod.namespace != *given);
    }
    subject.namespace = subject
        .namespace
        .or(args.cluster.namespace.clone())
        .or(of_context);
    let now = Timestamp::now();
    let window = Window::new(args.since, args.until, now, now).map_err(Failure::input)?;
    let period =
        if window == Window::ALL_TIME && subject.target == subject::Target::All && !is_saved {
            Period::LastDay
        } else {
            Period::Given(window)
        };

    let (agents, recordings): (Vec<_>, Vec<_>) = args
        .recording
        .iter()
        .partition(|place| place.contains("://"));
    let directories =
        Directories::new(overrides.policy().setting(Key::RootDir).text().into(), None);
    let current = Overrides {
        version: overrides.version,
        ..Overrides::default()
    };
    let mut prometheus = args
        .prometheus
        .as_ref()
        .map(|url| args.access.connect(url, directories, current))
        .transpose()?;
    if let Some(prometheus) = &mut prometheus
        && let Some(time_limit) = args.cluster.request_timeout
    {
        prometheus.time_limit = time_limit;
    }
    let sources = Sources {
        cluster: cluster.as_ref(),
        agents: agents
            .into_iter()
            .map(|url| {
                PrometheusArgs::agent(
                    url,
                    &args.agent_header,
                    args.agent_ca_file.clone(),
                    args.agent_insecure_http,
                )
            })
            .collect::<Result<_, _>>()?,
        recordings: recordings.into_iter().map(PathBuf::from).collect(),
        prometheus: prometheus.as_ref(),
        policy: policy(args.configz_file.clone(), &overrides)?,
        pod_files: args.pods_file.clone(),
        event_files: args.events_file.clone(),
        ..Sources::default()
    };
    let answer = if prometheus.is_some() {
        while_waiting_for("Prometheus", || why::run(subject, period, sources))?
    } else {
        why::run(subject, period, sources)?
    };
    print(&answer, shared)?;
    report.save_text(|| answer.html())?;
    answer.gate()
}

fn print(answer: &Answer, shared: &Shared) -> Result<(), Failure> {
    match shared.output {
        Output::Text => write(anstream::stdout(), &answer.text()),
        Output::Json => {
            let mut out = BufWriter::new(stdout());
            let outcome =
                serde_json::to_writer_pretty(&mut out, answer).map_err(std::io::Error::from);
            written(
                outcome
                    .and_then(|()| writeln!(out))
                    .and_then(|()| out.flush()),
            )
        }
    }
}

fn policy(configz_file: Option<PathBuf>, overrides: &Overrides) -> Result<Option<Policy>, Failure> {
    let Some(configz) = (SavedCopies {
        pods_file: None,
        summary_file: Vec::new(),
        configz_file,
    })
    .configz()?
    else {
        return Ok(
            (overrides.config.is_some() || !overrides.flags.is_empty()).then(|| overrides.policy())
        );
    };
    let mut layers = Layers::new(overrides.version.unwrap_or(Version::NEWEST));
    layers
        .configz(&configz)
        .map_err(|refusal| Failure::Input(refusal.to_string()))?;
    Ok(Some(Settings::overridden(layers, overrides).policy))
}

/// `pods POD`, for a pod that is dead already.
pub(super) fn explain(
    namespace: &str,
    name: &str,
    sources: Sources,
    shared: &Shared,
) -> Result<(), Failure> {
    let subject = Subject::pod(PodId::new(namespace, name));
    let answer = why::run(subject, Period::Given(Window::ALL_TIME), sources)?;
    print(&answer, shared)?;
    answer.gate()
}
