//! The options that choose a fleet's nodes and their past in Prometheus, for `replay` and `recommend`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_signals::Key;
use jiff::Timestamp;

use super::login::LoginArgs;
use super::login::selector;
use super::prometheus::PrometheusArgs;
use evictcast_agent::cli::shared::duration_within;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::say;
use evictcast_formats::base::text::count;
use evictcast_formats::base::text::date;
use evictcast_formats::base::window::Window;
use evictcast_formats::platform::GivenConfig;
use evictcast_history::prometheus::Directories;
use evictcast_history::prometheus::Fleet;
use evictcast_history::prometheus::FleetNode;
use evictcast_history::prometheus::cluster;
use evictcast_history::prometheus::labels;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::login::Login;
use evictcast_net::prometheus::Grid;
use evictcast_net::prometheus::matcher::any_of;
use evictcast_node::discover::settings::Overrides;

const WEEK: i64 = 7 * 86_400;
const MAX_STEPS: i64 = 1_000_000;
const KUBELET_RATE: u32 = 100;
const KUBELET_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(next_help_heading = "The fleet, from Prometheus")]
pub struct FleetArgs {
    /// Read the nodes' history from this Prometheus, Thanos or Mimir. The default is the last week
    #[arg(long, value_name = "URL")]
    pub prometheus: Option<String>,
    /// Only nodes with these labels, as in pool=general. They come from kube_node_labels, or with --kubeconfig from the cluster
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = selector, requires = "prometheus")]
    selector: Option<String>,

    /// The settings that nodes with no agent have now, in any form that --kubelet-config takes. By default, the kubelet's defaults
    #[arg(long, value_name = "FILE")]
    pub current_config: Option<PathBuf>,
    /// The runtime's data directory on nodes with no agent, if it is not the usual one
    #[arg(long, value_name = "DIR", requires = "prometheus")]
    runtime_root: Option<PathBuf>,
    /// The time between samples, from 10s to 1h
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = step, requires = "prometheus")]
    step: Duration,
    /// How many queries may run at once
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64), requires = "prometheus")]
    pub concurrency: u8,
    #[command(flatten)]
    access: PrometheusArgs,
    #[command(flatten)]
    login: LoginArgs,
}

fn step(text: &str) -> Result<Duration, String> {
    duration_within(text, Duration::from_secs(10)..=Duration::from_secs(3600))
}

impl FleetArgs {
    pub fn check(&self) -> Result<(), Failure> {
        match (&self.selector, &self.prometheus) {
(Some(_), None) => Err(Failure::Input("-l selects among the nodes of --prometheus; with files, name only those that you want".to_owned())),
_ => Ok(()),
}
    }

    /// What --current-config says, for the version and the platform of `changes`.
    pub fn current(&self, changes: &Overrides) -> Result<Overrides, Failure> {
        let config = self
            .current_config
            .as_deref()
            .map(|path| GivenConfig::read(path, changes.platform))
            .transpose()?;
        config.iter().try_for_each(GivenConfig::check)?;
        let current = Overrides { config, version: changes.version, ..Overrides::default() };
        Failure::if_refused(current.policy().refusals())?;
        Ok(current)
    }

    /// The nodes that are asked for, and what the server said was missing from its list.
    pub fn nodes(&self, fleet: &Fleet) -> Result<(Vec<FleetNode>, BTreeSet<String>), Failure> {
        let (login, wanted) = (
            self.login.to_login(),
            self.selector.as_deref().map(labels::parse).transpose().map_err(Failure::Input)?,
        );
        let (mut nodes, warnings) = fleet.nodes().map_err(Failure::Environment)?;
        let has_any = !nodes.is_empty();
        if login != Login::default() {
            let policies = cluster::policies(
                &Cluster::connect(&login, KUBELET_RATE, KUBELET_TIMEOUT)?,
                self.selector.as_deref(),
            )?;
            nodes.retain(|node| wanted.is_none() || policies.contains_key(node.parts().1));
            nodes.iter_mut().for_each(|node| {
                node.policy = policies.get(node.parts().1).cloned().and_then(Result::ok)
            });
            // A node of the pool that the server has never heard of has not been checked.
            let known = BTreeSet::from_iter(nodes.iter().map(|node| node.parts().1.to_owned()));
            let unheard_of =
                policies.keys().filter(|name| wanted.is_some() && !known.contains(*name));
            nodes.extend(unheard_of.map(|name| FleetNode {
                name: name.clone(),
                by_name: any_of("node", [name.as_str()]),
                is_present: true,
                ..FleetNode::default()
            }));
            let faults =
                Vec::from_iter(policies.values().filter_map(|policy| policy.as_ref().err()));
            faults.first().into_iter().for_each(|why| {
                say(format!(
                    "The settings of {} could not be read from the cluster: {why}.",
                    count(faults.len(), "node")
                ))
            });
        } else if let Some(wanted) = &wanted {
            let selected = fleet.labelled(wanted).map_err(Failure::Environment)?;
            let names = BTreeSet::from_iter(
                selected
                    .iter()
                    .flat_map(|(cluster, name)| [name.clone(), format!("{cluster}/{name}")]),
            );
            nodes.retain(|node| names.contains(&node.name));
        }
        match &self.selector {
            Some(selector) if has_any && nodes.is_empty() => Err(Failure::Environment(format!(
                "no node has the labels {selector}; check -l with `kubectl get nodes --show-labels`"
            ))),
            _ => Ok((nodes, warnings)),
        }
    }

    pub fn fleet(&self, window: Window, changes: Overrides) -> Result<Fleet, Failure> {
        let step = self.step.as_secs().cast_signed();
        let until = window.until.min(Timestamp::now()).as_second();
        let is_open = window.since == Timestamp::MIN;
        let since = if is_open { until - WEEK } else { window.since.as_second().max(0) };
        // Align to the step, because a query frontend caches only aligned ranges.
        let (start, end) = (since - since.rem_euclid(step), until - until.rem_euclid(step));
        let is_allowed = (0..MAX_STEPS * step).contains(&(end - start));
        let Some(points) = usize::try_from((end - start) / step + 1).ok().filter(|_| is_allowed)
        else {
            let advice =
                format!("give a time in the past of at most {MAX_STEPS} steps, or a longer --step");
            return Err(Failure::Input(advice));
        };
        let (current, proposed) = (self.current(&changes)?, changes.policy());
        // A flag may be valid only with a node's own settings. A file replaces them, so check it
        // now.
        Failure::if_refused(proposed.refusals().iter().filter(|_| changes.config.is_some()))?;

        Ok(Fleet {
            server: self.access.server(self.prometheus.as_deref().unwrap_or_default())?,
            matchers: self.access.matchers()?,

            grid: Grid { start, step, points },
            directories: Directories::new(
                proposed.setting(Key::RootDir).text().into(),
                self.runtime_root.clone(),
            ),
            current,
            changes,
        })
    }
}

pub fn no_data(fleet: &Fleet) -> Failure {
    let [since, until] = fleet.grid.bounds().map(date);
    Failure::Environment(format!(
        "the server has no series of evictcast, node_exporter or cAdvisor from {since} to {until} UTC; \
         check --since, --match and any tenant header"
    ))
}
