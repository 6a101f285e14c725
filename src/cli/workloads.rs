//! `evictcast workloads`.

use std::io::{Read, stdin, stdout};
use std::path::{Path, PathBuf};

use evictcast_agent::cli::output::{Output, write, write_json};
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::input;
use evictcast_formats::base::progress::{say, while_waiting_for};
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::kube::identity::Owner;
use evictcast_formats::kube::manifest;
use evictcast_history::prometheus::Prometheus;
use evictcast_history::prometheus::discovery::NotFound;
use evictcast_history::why::subject::{Subject, Target as Named};
use evictcast_history::workloads::check::{self, Manifests, Namespace};
use evictcast_history::workloads::{self, Sources};
use evictcast_net::cluster::Cluster;
use evictcast_node::discover::settings::Overrides;
use jiff::{SignedDuration, Timestamp};

use super::login::ClusterArgs;
use super::prometheus::{self, Choice, PrometheusArgs, Setup};
use super::targets::{self, Documents, Target};

const COMMAND: &str = "workloads";
const CHECK_TITLE: &str = "Would this change get pods evicted?";
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(clap::Args)]
pub(super) struct Args {
    /// One workload, such as deploy/cart, with its containers and a chart [default: all of the
    /// namespace's]
    #[arg(value_name = "KIND/NAME", value_parser = named_workload)]
    workload: Option<Owner>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Check these manifests against what runs now. `-` is standard input. It can be repeated
    #[arg(
        short,
        long,
        value_name = "FILE",
        conflicts_with_all = ["workload", "all_namespaces", "patch"]
    )]
    filename: Vec<PathBuf>,
    /// Print only the proposals, as patches for `kubectl patch` or kustomize
    #[arg(long)]
    patch: bool,
    /// Leave the namespace out of the patches. kustomize needs that if your manifests name none
    #[arg(long, requires = "patch", conflicts_with = "all_namespaces")]
    omit_namespace: bool,
    /// Go by the history since this time, as in 14d [default: 7d]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// Also write an HTML report. For one workload it has charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write Markdown, as for a pull request's comment
    #[arg(long, value_name = "FILE.md")]
    markdown: Option<PathBuf>,
    /// A Prometheus, Thanos or Mimir. Sizes need one [default: the cluster's own]
    #[arg(long, value_name = prometheus::VALUE_NAME)]
    prometheus: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    access: PrometheusArgs,
}

/// A name with no kind is of any kind.
fn named_workload(text: &str) -> Result<Owner, &'static str> {
    match text
        .parse()
        .map(|subject: Subject| (subject.namespace, subject.target))
    {
        Ok((_, Named::Owner(owner))) => Ok(owner),
        Ok((None, Named::Pod(name))) if text.contains('/') => Ok(Owner::new("Pod", &name)),
        Ok((None, Named::Pod(name))) => Ok(Owner::new("", &name)),
        Ok((Some(kind), Named::Pod(name))) if matches!(kind.as_str(), "rollout" | "rollouts") => {
            Ok(Owner::new("Rollout", &name))
        }
        _ => Err("write it like deploy/cart, and give its namespace with -n"),
    }
}

impl Args {
    fn documents(&self) -> Documents<'_> {
        Documents {
            html: Target::report(COMMAND, self.report.as_deref()),
            markdown: Target::markdown(COMMAND, self.markdown.as_deref()),
        }
    }

    fn connect(&self) -> Result<Cluster, Failure> {
        let mut cluster = self.cluster.connect(0)?;
        if let Some(namespace) = &self.cluster.namespace {
            cluster.namespace.clone_from(namespace);
        }
        Ok(cluster)
    }

    /// Runs the work with the cluster's Prometheus, if it has one.
    fn with_sources<T>(
        &self,
        cluster: &Cluster,
        work: impl FnOnce(&Sources) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let now = Timestamp::now();
        let mut period = Window::new(self.since, None, now, now).map_err(Failure::input)?;
        period.until = now;
        if self.since.is_none() {
            period.since = now - WEEK;
        } else if period.since >= now {
            return Err(Failure::input(
                "--since is in the future; write it like 14d",
            ));
        }
        let setup = Setup::of_overrides(&Overrides::default(), self.cluster.request_timeout);
        let choice = Choice::of(self.prometheus.as_deref())?;
        let prometheus: Result<Prometheus, Option<NotFound>> =
            self.access.of_cluster(choice, cluster, setup)?;
        let sources = Sources {
            cluster,
            prometheus: prometheus.as_ref().map_err(Clone::clone),
            period,
        };
        while_waiting_for("the cluster's history", || work(&sources))
    }
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let documents = args.documents();
    targets::check(
        [documents.html, documents.markdown],
        args.filename.iter().map(PathBuf::as_path),
    )?;
    if args.filename.is_empty() {
        review(&args, shared)
    } else {
        check(&args, shared)
    }
}

fn review(args: &Args, shared: &Shared) -> Result<(), Failure> {
    let find = || {
        let cluster = args.connect()?;
        let namespace = (!args.all_namespaces).then(|| cluster.namespace.clone());
        args.with_sources(&cluster, |sources| {
            workloads::review(sources, namespace, args.workload.clone())
        })
    };
    let review =
        find().map_err(|failure| args.documents().markdown.withdraw("Workloads", failure))?;
    if args.patch {
        let patches = review.patches(!args.omit_namespace);
        write(stdout(), &patches)?;
        for caveat in review.caveats() {
            say(caveat);
        }
        if !review.has_prometheus() {
            return Err(Failure::environment(
                "--patch needs a Prometheus to take the sizes from",
            ));
        }
        if patches.is_empty() {
            say("There is nothing to patch.");
        }
    } else if shared.output == Output::Json {
        write_json(&review)?;
    } else {
        write(
            anstream::stdout(),
            &review.document(false).text_at(shared.verbosity()),
        )?;
    }
    if args.report.is_some() || args.markdown.is_some() {
        args.documents()
            .save(&review.document(true), &review.title())?;
    }
    review.gate()
}

fn check(args: &Args, shared: &Shared) -> Result<(), Failure> {
    let find = || {
        let mut files = Vec::new();
        for path in &args.filename {
            let (name, bytes) = read(path)?;
            let objects =
                manifest::parse(&bytes).map_err(|it| Failure::input(it.in_file(&name)))?;
            files.push((name, objects));
        }
        let mut cluster = args.connect()?;
        let namespace = match &args.cluster.namespace {
            Some(given) => Namespace::Given(given),
            None => Namespace::OfContext(&cluster.namespace),
        };
        let mut manifests = Manifests::default();
        for (name, objects) in &files {
            manifests
                .add(objects, namespace)
                .map_err(|it| Failure::input(it.in_file(name)))?;
        }
        if let Some(namespace) = manifests.first_namespace() {
            namespace.clone_into(&mut cluster.namespace);
        }
        args.with_sources(&cluster, |sources| check::run(sources, &manifests))
    };
    let check =
        find().map_err(|failure| args.documents().markdown.withdraw(CHECK_TITLE, failure))?;
    shared
        .output
        .print(|| check.document().text(), || check.json())?;
    args.documents().save(&check.document(), CHECK_TITLE)?;
    check.gate()
}

/// Gives the file's name for messages, and its content.
fn read(path: &Path) -> Result<(String, Vec<u8>), Failure> {
    let mut name = path.display().to_string();
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        "standard input".clone_into(&mut name);
        let read = stdin()
            .take(manifest::SIZE_LIMIT + 1)
            .read_to_end(&mut bytes);
        if read.map_err(Failure::input)? as u64 > manifest::SIZE_LIMIT {
            return Err(Failure::input("standard input is over the limit of 32 MiB"));
        }
    } else if path.is_dir() {
        return Err(Failure::Input(format!(
            "{name} is a folder; pipe in what `kubectl kustomize` or `helm template` makes of \
             it, with -f -"
        )));
    } else {
        bytes = input::read_up_to(path, manifest::SIZE_LIMIT)?;
    }
    if bytes.trim_ascii().is_empty() {
        return Err(Failure::Input(format!(
            "{name} is empty; did the command before it fail?"
        )));
    }
    Ok((name, bytes))
}
