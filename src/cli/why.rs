//! `evictcast why`.

use std::path::{Path, PathBuf};

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::output::{Output, write, write_json};
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::{say, while_waiting_for};
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::kube::identity::PodId;
use evictcast_formats::kube::node_name::{self, Prefix};
use evictcast_history::prometheus::Prometheus;
use evictcast_history::prometheus::discovery::NotFound;
use evictcast_history::why::subject::{self, Subject};
use evictcast_history::why::{self, Answer, Detail, Period, Sources};
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::objects;
use evictcast_node::discover::settings::{Overrides, Settings};
use evictcast_report::Verbosity;
use evictcast_signals::{Layers, Policy, Version};
use jiff::Timestamp;

use super::login::ClusterArgs;
use super::piped;
use super::prometheus::{self, Choice, PrometheusArgs, Setup, is_of_current_cluster};
use super::saved_copies::SavedCopies;
use super::targets::{self, Documents, Target};

const COMMAND: &str = "why";
const SOURCES: &str = "Sources. With a file or a recording, the cluster is asked only if \
     --kubeconfig or --context \
     is given";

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
    /// The same as node/NAME
    #[arg(long, value_name = "NAME", conflicts_with = "subject")]
    node: Option<String>,
    /// Also write an HTML report with charts, for the pod's owner or the team's meeting
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write that report as Markdown
    #[arg(long, value_name = "FILE.md")]
    markdown: Option<PathBuf>,
    /// Pods as JSON, YAML or `kubectl describe`, the archive of `cleanup`, or a folder or tarball
    /// of such files. `-` is standard input
    #[arg(long, value_name = "FILE", help_heading = SOURCES)]
    pods_file: Vec<PathBuf>,
    /// Events as JSON, YAML or a table, a kubelet's log, or a folder or tarball of such files
    #[arg(long, value_name = "FILE", help_heading = SOURCES)]
    events_file: Vec<PathBuf>,
    /// A Prometheus, Thanos or Mimir. It adds older deaths and the culprit [default: the cluster's
    /// own]
    #[arg(long, value_name = prometheus::VALUE_NAME, help_heading = SOURCES)]
    prometheus: Option<String>,
    /// The directory of `agent --record`, or the address of the node's agent, such as
    /// http://node:10147
    #[arg(long, value_name = "DIR|URL", help_heading = SOURCES)]
    recording: Vec<String>,
    /// A header for an agent that asks for a login, as 'Authorization: Basic …'
    #[arg(long, value_name = "NAME: VALUE", requires = "recording", help_heading = SOURCES)]
    agent_header: Vec<String>,
    /// The CA that signed the agent's certificate
    #[arg(long, value_name = "FILE", requires = "recording", help_heading = SOURCES)]
    agent_ca_file: Option<PathBuf>,
    /// Send an agent's login over plain HTTP too. Anyone on the network can then read it
    #[arg(long, requires = "recording", help_heading = SOURCES)]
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

/// The servers that a run asks.
struct Servers {
    cluster: Option<Cluster>,
    /// The namespace of the kubeconfig's context, if the user meant that cluster.
    namespace: Option<String>,
    prometheus: Option<Prometheus>,
    not_found: Option<NotFound>,
}

impl Args {
    /// Each is read once, whichever flag names it.
    fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> = Vec::new();
        for file in self.pods_file.iter().chain(&self.events_file) {
            if !files.contains(file) {
                files.push(file.clone());
            }
        }
        let has_source = !files.is_empty()
            || !self.recording.is_empty()
            || self.prometheus.is_some()
            || self.cluster.is_given();
        // A script's loop may name one pod after another from the same input.
        let may_be_in_loop = self.subject.is_some() || self.cluster.namespace.is_some();
        let has_cluster = self.cluster.is_possible();
        if !has_source && piped::has_evidence(has_cluster, may_be_in_loop) {
            files.push("-".into());
        }
        files
    }

    fn sources<'a>(
        &self,
        servers: &'a Servers,
        overrides: &Overrides,
        files: Vec<PathBuf>,
    ) -> Result<Sources<'a>, Failure> {
        let mut sources = Sources {
            cluster: servers.cluster.as_ref(),
            prometheus: servers.prometheus.as_ref(),
            policy: policy(self.configz_file.clone(), overrides)?,
            files,
            ..Sources::default()
        };
        for place in &self.recording {
            if place.contains("://") {
                sources.agents.push(PrometheusArgs::agent(
                    place,
                    &self.agent_header,
                    self.agent_ca_file.clone(),
                    self.agent_insecure_http,
                )?);
            } else {
                sources.recordings.push(place.into());
            }
        }
        Ok(sources)
    }

    fn connect(&self, is_saved: bool, setup: Setup) -> Result<Servers, Failure> {
        let choice = Choice::of(self.prometheus.as_deref())?;
        let needs_cluster = match choice {
            Choice::Url(_) => false,
            Choice::Service(_) => true,
            Choice::None | Choice::Find => !is_saved,
        };
        let asks_cluster = needs_cluster || self.cluster.is_given();
        if asks_cluster && !self.cluster.is_possible() {
            return Err(Failure::input(
                "there is no kubeconfig; pass --kubeconfig, pipe in what `kubectl describe pod` \
                 prints, or give --pods-file, --events-file, --prometheus or --recording",
            ));
        }
        let cluster = asks_cluster.then(|| self.cluster.connect(0)).transpose()?;
        let mut servers = Servers {
            namespace: cluster.as_ref().map(|cluster| cluster.namespace.clone()),
            cluster,
            prometheus: None,
            not_found: None,
        };

        let service = match choice {
            Choice::Url(url) => {
                let prometheus = self.access.at_url(url, setup)?;
                if !asks_cluster && !is_saved && is_of_current_cluster(&prometheus) {
                    servers.cluster = Some(self.cluster.connect(0)?);
                }
                servers.prometheus = Some(prometheus);
                return Ok(servers);
            }
            Choice::Service(service) => Some(service),
            Choice::Find if asks_cluster => None,
            Choice::Find | Choice::None => return self.access.refuse_any().map(|()| servers),
        };
        if let Some(cluster) = &servers.cluster {
            match self.access.in_cluster(cluster, service, &setup)? {
                Ok(prometheus) => servers.prometheus = Some(prometheus),
                Err(why) => servers.not_found = Some(why),
            }
        }
        Ok(servers)
    }

    fn subject(&self, of_context: Option<&String>) -> Subject {
        let mut subject = self.subject.clone().unwrap_or_default();
        let is_everywhere =
            self.all_namespaces || matches!(subject.target, subject::Target::Node(_));
        // With -n, the first part of a name such as `jobs/export` is a namespace only if it is that
        // one.
        if let Some(given) = &self.cluster.namespace {
            subject.or_pod.take_if(|pod| pod.namespace != *given);
        }
        subject.namespace = subject
            .namespace
            .or(self.cluster.namespace.clone())
            .or(of_context.filter(|_| !is_everywhere).cloned());
        subject
    }
}

pub(super) fn run(mut args: Args, shared: &Shared) -> Result<(), Failure> {
    if let Some(name) = args.node.take() {
        let name = node_name::bare(&name);
        args.subject = Some(format!("node/{name}").parse().map_err(Failure::input)?);
    }
    let documents = Documents {
        html: Target::report(COMMAND, args.report.as_deref()),
        markdown: Target::markdown(COMMAND, args.markdown.as_deref()),
    };
    let inputs = args
        .pods_file
        .iter()
        .chain(&args.events_file)
        .chain(&args.configz_file);
    targets::check(
        [documents.html, documents.markdown],
        inputs.map(PathBuf::as_path).chain(args.kubelet.file()),
    )?;
    let answer = answer(&args).map_err(|failure| documents.markdown.withdraw("Deaths", failure))?;
    print(&answer, shared)?;
    if args.report.is_some() || args.markdown.is_some() {
        documents.save(&answer.document(Detail::Report), &answer.title())?;
    }
    answer.gate()
}

fn answer(args: &Args) -> Result<Answer, Failure> {
    let overrides = args.kubelet.clone().into_overrides()?;
    overrides.check(&overrides.policy())?;
    let now = Timestamp::now();
    let window = Window::new(args.since, args.until, now, now).map_err(Failure::input)?;
    if let Some(subject) = &args.subject
        && let subject::Target::Pod(name) = &subject.target
    {
        let typed = Path::new(subject.namespace.as_deref().unwrap_or_default()).join(name);
        if name.contains('.') && typed.is_file() {
            return Err(Failure::input(format!(
                "{} is a file; give it with --pods-file, or name a pod as NAMESPACE/{name}",
                typed.display()
            )));
        }
    }
    let files = args.files();
    let is_saved = !files.is_empty() || !args.recording.is_empty();
    let setup = Setup::of_overrides(&overrides, args.cluster.request_timeout);
    let servers = args.connect(is_saved, setup)?;

    let subject = args.subject(servers.namespace.as_ref());
    let is_about_everything = window == Window::ALL_TIME && subject.target == subject::Target::All;
    let period = if is_about_everything && !is_saved {
        Period::LastDay
    } else {
        Period::Given(window)
    };

    let search = |subject| {
        let sources = args.sources(&servers, &overrides, files.clone())?;
        if servers.prometheus.is_some() {
            while_waiting_for("Prometheus", || why::run(subject, period, sources))
        } else {
            why::run(subject, period, sources)
        }
    };
    let mut answer = search(subject.clone())?;
    // A name that the cluster lacks may be that of a node which has gone, so it is tried first.
    if answer.cases.is_empty()
        && let (subject::Target::Node(typed), Some(cluster)) = (&subject.target, &servers.cluster)
        && let Ok(node) = cluster.wait(objects::node_by_prefix(
            &cluster.api,
            typed,
            Prefix::Cautious,
        ))
        && node.metadata.name != *typed
    {
        let mut completed = subject.clone();
        completed.target = subject::Target::Node(node.metadata.name);
        answer = search(completed)?;
    }
    if answer.cases.is_empty() && !is_saved && piped::is_pipe() {
        say("Standard input was not read. To explain what you pipe in, add `--pods-file -`.");
    }
    if let Some(why) = servers.not_found {
        answer.coverage.note_no_prometheus(why);
    }
    Ok(answer)
}

fn print(answer: &Answer, shared: &Shared) -> Result<(), Failure> {
    match shared.output {
        Output::Text => {
            let with_evidence = shared.verbosity() == Verbosity::Verbose;
            let document = answer.document(Detail::Terminal { with_evidence });
            write(anstream::stdout(), &document.text())
        }
        Output::Json => write_json(answer),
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
        return Ok(overrides.is_what_if().then(|| overrides.policy()));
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
