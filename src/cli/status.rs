//! `evictcast status`.

use std::time::SystemTime;

use super::Shared;
use super::node::{NodeArgs, SilenceArgs};
use crate::base::failure::Failure;
use crate::clients::agent;
use crate::host::machine::Machine;
use crate::model::snapshot::Snapshot;
use crate::report::{status_json, status_text};

#[derive(clap::Args)]
pub struct Args {
    /// Ask the node's running agent for its forecast, which one sample cannot give
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = format!("http://{}", super::agent::ADDRESS))]
    agent_url: Option<String>,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let (host, source) = (shared.host_root.open()?, args.node.into_source()?);
    let agent = args.agent_url.as_deref().map(agent::url).transpose();
    let agent = agent.map_err(|advice| Failure::Input(format!("--agent-url: {advice}")))?;
    let node = source.discover(&host);
    source.overrides.check(node.policy())?;
    let read = host.sample(&node.plan);
    let mut snapshot = Snapshot::first(node.into(), read, SystemTime::now(), &args.silence.silence);
    if let Some(url) = &agent {
        agent::add_forecasts(url, &mut snapshot.assessment).map_err(|why| {
            Failure::Environment(format!(
                "the agent gave no forecast: {why}; leave out --agent-url for the rest"
            ))
        })?;
    }
    let machine = Machine::read(host.root());
    let is_level = snapshot.assessment.outlooks.iter().all(|outlook| outlook.forecast.is_none());
    let level = if agent.is_some() && is_level { "\nThe agent sees no steady fall.\n" } else { "" };
    let text = || status_text::render(&snapshot, &machine) + level;
    shared.output.print(text, || status_json::render(&snapshot, &machine))
}
