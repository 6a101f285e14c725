//! The options that choose a fleet's nodes and their past in Prometheus, for `replay` and
//! `recommend`.

use std::path::PathBuf;
use std::time::Duration;

use evictcast_formats::base::duration::{DurationError, parse_within};
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::text::date;
use evictcast_formats::base::window::Window;
use evictcast_formats::platform::GivenConfig;
use evictcast_history::prometheus::cluster::ClusterRemarks;
use evictcast_history::prometheus::{Directories, NodeList, Prometheus, cluster, labels};
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::login::Login;
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::Key;
use jiff::Timestamp;

use super::login::{LoginArgs, selector};
use super::prometheus::{self, Choice, PrometheusArgs, Setup, is_of_current_cluster};

/// The id of a command's files, which take the place of Prometheus.
pub(super) const FILES: &str = "files";

const WEEK: i64 = 7 * 86_400;
const MAX_STEPS: i64 = 1_000_000;
/// Requests a second, as for `nodes`. The API server does not throttle its proxy.
const KUBELET_RATE: u32 = 100;
const KUBELET_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "The fleet, from Prometheus")]
pub(super) struct FleetArgs {
    /// Read the nodes' last week from this Prometheus, Thanos or Mimir [default: the cluster's own]
    #[arg(long, value_name = prometheus::VALUE_NAME, conflicts_with = FILES)]
    prometheus: Option<String>,
    /// Only nodes with these labels, as in pool=general. They come from the cluster, or else from
    /// kube_node_labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = selector)]
    selector: Option<String>,

    /// The settings that nodes with no agent have now, in any form that --kubelet-config takes. By
    /// default, those of the platform or of the kubelet
    #[arg(long, value_name = "FILE")]
    pub current_config: Option<PathBuf>,
    /// The runtime's data directory on nodes with no agent, if it is not the usual one
    #[arg(long, value_name = "DIR", conflicts_with = FILES)]
    runtime_root: Option<PathBuf>,
    /// The time between samples, from 10s to 1h
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1m",
        value_parser = step,
        conflicts_with = FILES
    )]
    step: Duration,
    /// How many queries may run at once
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = 4,
        value_parser = clap::value_parser!(u8).range(1..=64),
        conflicts_with = FILES
    )]
    pub concurrency: u8,
    #[command(flatten)]
    access: PrometheusArgs,
    #[command(flatten)]
    login: LoginArgs,
}

fn step(text: &str) -> Result<Duration, DurationError> {
    parse_within(text, Duration::from_secs(10)..=Duration::from_secs(3600))
}

impl FleetArgs {
    /// For a command that was given files.
    pub(super) fn refuse_for_files(&self) -> Result<(), Failure> {
        if self.selector.is_some() {
            return Err(Failure::input(
                "-l selects among the nodes of --prometheus; with files, name only those that you \
                 want",
            ));
        }
        self.access.refuse_any()
    }

    /// What --current-config says, for the version and the platform of `changes`. Without that
    /// file, the nodes are taken to have that platform's defaults.
    pub(super) fn current(&self, changes: &Overrides) -> Result<Overrides, Failure> {
        let config = self
            .current_config
            .as_deref()
            .map(|path| GivenConfig::read(path, changes.platform))
            .transpose()?;
        if let Some(config) = &config {
            config.check()?;
        }
        let current = Overrides {
            config,
            version: changes.version,
            platform: changes
                .config
                .as_ref()
                .and_then(GivenConfig::platform)
                .or(changes.platform),
            ..Overrides::default()
        };
        Failure::if_refused(current.policy().refusals())?;
        current.check_is_read()?;
        Ok(current)
    }

    /// The nodes that are asked for.
    pub(super) fn nodes(
        &self,
        prometheus: &Prometheus,
        grid: Grid,
    ) -> Result<(NodeList, ClusterRemarks), Failure> {
        let wanted = self
            .selector
            .as_deref()
            .map(labels::parse)
            .transpose()
            .map_err(Failure::input)?;
        let mut list = prometheus.nodes(grid).map_err(Failure::environment)?;
        let had_any = !list.nodes.is_empty();

        let remarks = self.select_by_cluster(prometheus, grid, &mut list)?;
        if remarks.is_none()
            && let Some(wanted) = &wanted
        {
            prometheus
                .keep_labelled(&mut list.nodes, wanted, grid)
                .map_err(Failure::environment)?;
        }
        if let Some(selector) = &self.selector
            && had_any
            && list.nodes.is_empty()
        {
            return Err(Failure::environment(format!(
                "no node has the labels {selector}; check -l with `kubectl get nodes \
                 --show-labels`"
            )));
        }
        Ok((list, remarks.unwrap_or_default()))
    }

    /// `None` if the cluster is not to be asked. One that the user did not name may also refuse.
    fn select_by_cluster(
        &self,
        prometheus: &Prometheus,
        grid: Grid,
        list: &mut NodeList,
    ) -> Result<Option<ClusterRemarks>, Failure> {
        let login = self.login.to_login();
        let is_named = login != Login::default();
        // The kubelets' own settings would take the place of those that the user gave.
        let is_wanted = self.current_config.is_none()
            && !is_named
            && (prometheus.service().is_some() || is_of_current_cluster(prometheus));
        if !is_named && !is_wanted {
            return Ok(None);
        }
        let cluster = Cluster::connect(&login, KUBELET_RATE, KUBELET_TIMEOUT)?;
        let mut nodes = list.nodes.clone();
        match cluster::select(
            &cluster,
            prometheus,
            self.selector.as_deref(),
            grid,
            &mut nodes,
        ) {
            Ok(remarks) => {
                for sentence in remarks.sentences() {
                    say(sentence);
                }
                list.nodes = nodes;
                Ok(Some(remarks))
            }
            Err(failure) if is_named => Err(failure),
            Err(failure) => {
                say(format_args!("Only Prometheus is used, since {failure}."));
                Ok(None)
            }
        }
    }

    /// The times at which the nodes are sampled.
    pub(super) fn grid(&self, window: Window) -> Result<Grid, Failure> {
        let step = self.step.as_secs().cast_signed();
        let until = window.until.min(Timestamp::now()).as_second();
        let is_open = window.since == Timestamp::MIN;
        let since = if is_open {
            until - WEEK
        } else {
            window.since.as_second().max(0)
        };
        // Align to the step, because a query frontend caches only aligned ranges.
        let start = since - since.rem_euclid(step);
        let end = until - until.rem_euclid(step);
        if !(0..MAX_STEPS * step).contains(&(end - start)) {
            return Err(Failure::input(format!(
                "give a time in the past of at most {MAX_STEPS} steps, or a longer --step"
            )));
        }
        Ok(Grid::between(start, end, step))
    }

    pub(super) fn connect(
        &self,
        current: Overrides,
        changes: &Overrides,
    ) -> Result<Prometheus, Failure> {
        let proposed = changes.policy();
        // A flag may be valid only with a node's own settings. A file replaces them, so check it
        // now.
        if changes.config.is_some() {
            Failure::if_refused(proposed.refusals())?;
        }
        let root_dir = proposed.setting(Key::RootDir).text().into();
        let setup = Setup {
            directories: Directories::new(root_dir, self.runtime_root.clone()),
            current,
            time_limit: None,
        };
        let login = self.login.to_login();
        let service = match Choice::of(self.prometheus.as_deref())? {
            Choice::Url(url) => return self.access.at_url(url, setup),
            Choice::Service(service) => Some(service),
            Choice::Find if login.is_possible() => None,
            Choice::Find | Choice::None => {
                return Err(Failure::input(
                    "name a recording or a CSV file, or give --prometheus or a kubeconfig",
                ));
            }
        };
        // --concurrency limits the queries.
        let cluster = Cluster::connect(&login, 0, KUBELET_TIMEOUT)?;
        let found = self.access.in_cluster(&cluster, service, &setup)?;
        found.map_err(|why| {
            Failure::environment(format!(
                "no Prometheus was found, since {why}; give --prometheus a URL or NAMESPACE/SERVICE"
            ))
        })
    }
}

pub(super) fn no_data(grid: Grid) -> Failure {
    let since = date(grid.window().since);
    let until = date(grid.window().until);
    Failure::Environment(format!(
        "the server has no series of evictcast, node_exporter or cAdvisor from {since} to {until} \
         UTC; check --since, --match and any tenant header"
    ))
}
