//! `evictcast replay --prometheus`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_signals::{Key, closest};
use jiff::Timestamp;
use serde_json::json;

use super::Shared;
use super::prometheus::PrometheusArgs;
use super::run_files::Files;
use crate::base::failure::Failure;
use crate::base::progress::Progress;
use crate::base::text::{count, date};
use crate::clients::prometheus::Grid;
use crate::discover::runtime::RuntimeKind;
use crate::discover::settings::Overrides;
use crate::model::run::Run;
use crate::platform::GivenConfig;
use crate::replay::fleet::result::{FleetResult, NodeError};
use crate::replay::fleet::{Directories, Fleet, FleetNode};
use crate::replay::node::NodeReplay;
use crate::replay::window::Window;

const WEEK: i64 = 7 * 86_400;
const MAX_STEPS: i64 = 1_000_000;
const RUNTIMES: [RuntimeKind; 3] =
    [RuntimeKind::Containerd, RuntimeKind::Docker, RuntimeKind::Crio];

#[derive(clap::Args)]
#[command(next_help_heading = "The fleet, from Prometheus")]
#[group(requires = "prometheus")]
pub struct FleetArgs {
    /// Replay every node that this Prometheus, Thanos or Mimir knows. By default for the last week
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    /// Give this node's timeline, even if it has gone
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,

    /// The settings that nodes with no agent have now, in any form that --kubelet-config takes. By default, the kubelet's defaults
    #[arg(long, value_name = "FILE")]
    pub current_config: Option<PathBuf>,
    /// The runtime's data directory on nodes with no agent, if it is not the usual one
    #[arg(long, value_name = "DIR")]
    runtime_root: Option<PathBuf>,
    /// The time between samples, from 10s to 1h
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = step)]
    step: Duration,
    /// How many queries may run at once
    #[arg(long, value_name = "COUNT", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=64))]
    concurrency: u8,
}

fn step(text: &str) -> Result<Duration, String> {
    super::duration_within(text, Duration::from_secs(10)..=Duration::from_secs(3600))
}

impl FleetArgs {
    fn fleet(
        &self,
        access: &PrometheusArgs,
        window: Window,
        changes: Overrides,
    ) -> Result<Fleet, Failure> {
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
        let config = self
            .current_config
            .as_deref()
            .map(|path| GivenConfig::read(path, changes.platform))
            .transpose()?;
        config.iter().try_for_each(GivenConfig::check)?;
        let current = Overrides { config, version: changes.version, ..Overrides::default() };
        let proposed = changes.policy();
        Failure::if_refused(current.policy().refusals())?;
        // A flag may be valid only with a node's own settings. A file replaces them, so check it
        // now.
        Failure::if_refused(proposed.refusals().iter().filter(|_| changes.config.is_some()))?;
        let usual = || RUNTIMES.map(|runtime| runtime.default_root().into()).into();
        let runtime = self.runtime_root.clone().map_or_else(usual, |root| vec![root]);
        Ok(Fleet {
            server: access.server(self.prometheus.as_deref().unwrap_or_default())?,
            matchers: access.matchers()?,

            grid: Grid { start, step, points },
            directories: Directories {
                kubelet: proposed.setting(Key::RootDir).text().into(),
                runtime,
            },
            current,
            changes,
        })
    }
}

fn no_data(fleet: &Fleet) -> Failure {
    let [since, until] = fleet.grid.bounds().map(date);
    Failure::Environment(format!(
        "the server has no series of evictcast, node_exporter or cAdvisor from {since} to {until} UTC; \
         check --since, --match and any tenant header"
    ))
}

pub fn all_nodes(
    args: FleetArgs,
    access: &PrometheusArgs,
    window: Window,
    changes: Overrides,
    shared: &Shared,
) -> Result<(), Failure> {
    let fleet = args.fleet(access, window, changes)?;
    let (found, warnings) = fleet.nodes().map_err(Failure::Environment)?;
    let progress = Progress::new();
    for settings in [&fleet.current, &fleet.changes] {
        settings.notes(&settings.policy()).into_iter().for_each(|note| progress.notice(note));
    }
    progress.notice(format_args!("Replaying {}.", count(found.len(), "node")));
    let show = |done| progress.show(format_args!("Replayed {done} of {} nodes.", found.len()));
    let nodes = fleet.compare(&found, args.concurrency.into(), show);
    drop(progress);
    for node in &nodes {
        if let Some(NodeError::Refused(refusal)) = &node.error {
            return Failure::if_refused([refusal]);
        }
    }
    let result = FleetResult::new(fleet.grid, nodes, warnings, !fleet.changes.is_empty());
    if result.nodes.iter().all(|node| node.impact.is_none() && node.error.is_none()) {
        return Err(no_data(&fleet));
    }
    shared.output.print(|| result.text(), || json!(result))?;
    result.verdict().gate()
}

pub fn one_node(
    args: FleetArgs,
    access: &PrometheusArgs,
    window: Window,
    changes: Overrides,
    files: &mut Files,
) -> Result<Run, Failure> {
    let (fleet, name) =
        (args.fleet(access, window, changes)?, args.node.as_deref().unwrap_or_default());
    let (found, _) = fleet.nodes().map_err(Failure::Environment)?;
    let is_it = |node: &&FleetNode| {
        node.name == name || node.name.split_once('/').is_some_and(|(_, rest)| rest == name)
    };
    let node = match found.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [only] => only,
        [] if found.is_empty() => return Err(no_data(&fleet)),
        [] => {
            let example = closest(name, found.iter().map(|node| node.name.as_str()))
                .unwrap_or(&found[0].name);
            return Err(Failure::Input(format!(
                "the server has no node {name:?} in that time; it has {example:?}, for one"
            )));
        }
        [first, ..] => {
            return Err(Failure::Input(format!(
                "several clusters have a node {name:?}; name one, such as {:?}",
                first.name
            )));
        }
    };
    let everything = Window { since: Timestamp::MIN, until: Timestamp::MAX };
    let mut replay = NodeReplay::new(&node.name, everything, &fleet.changes);
    let notes = fleet.replay_node(node, |entry| {
        replay.take(entry, &mut |at, sample, assessment| files.observe(at, sample, assessment))
    });
    let notes = notes.map_err(Failure::Environment)?;
    let mut run = replay.finish()?;
    run.notes.extend(notes);
    if !fleet.changes.is_empty() {
        // The gate is the fleet's, for a fleet of one.
        let result = FleetResult::new(
            fleet.grid,
            fleet.compare(std::slice::from_ref(node), 1, |_| {}),
            BTreeSet::new(),
            true,
        );
        run.refusal = run
            .refusal
            .take()
            .or_else(|| result.impacts().find_map(|(_, impact)| impact.refusal.clone()));
        run.is_change_unchecked = !result.not_checked.is_empty();
        if run.is_change_unchecked && run.missing.is_empty() {
            run.missing.push(result.first_shortfall(true));
        }
    }
    Ok(run)
}
