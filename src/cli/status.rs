//! `evictcast status`.

use std::time::Duration;

use evictcast_agent::cli::node::SilenceArgs;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::clean;
use evictcast_net::agent;
use evictcast_net::agent::{AgentClient, AgentError};
use evictcast_net::http::Access;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::findings::FindingId;
use evictcast_node::host::machine::Machine;
use evictcast_node::model::agent_view;
use evictcast_node::model::snapshot::Snapshot;
use evictcast_node::model::verdict::Verdict;
use evictcast_report::{status_json, status_text};

use super::source::{Need, SourceArgs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A node of the cluster, or the start of its name [default: this machine]
    #[arg(value_name = "NODE", conflicts_with = "agent_url")]
    name: Option<String>,
    /// Ask this running agent about its node. Only an agent has a forecast
    #[arg(
        long,
        value_name = "URL",
        num_args = 0..=1,
        default_missing_value = format!("http://{}", super::agent::ADDRESS),
        conflicts_with_all = ["node", "pods_file", "summary_file", "configz_file"]
    )]
    agent_url: Option<String>,
    #[command(flatten)]
    silence: SilenceArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let source = args.source.with_node(args.name)?.open(shared)?;
    let silence = &args.silence.silence;
    if let Some(url) = &args.agent_url {
        return show_agent(url, source.overrides(), silence, shared);
    }
    let node = source.node(Need::Findings)?;
    source.overrides().check(node.policy())?;
    let machine = source.machine(&node);
    let (read, taken) = source.sample(&node);
    let mut snapshot = Snapshot::first(node.into(), read, taken, silence);
    let agent = source.agent_status();
    if !matches!(agent, Some(Ok(_))) && source.is_live_host(&snapshot.node) {
        snapshot
            .thrashing
            .observe(Duration::ZERO, snapshot.node.stalls(&source.host));
    }
    let mut remark = String::new();
    if let Some(status) = agent {
        let added = status.and_then(|status| {
            agent_view::add_agents_knowledge(&mut snapshot, &status).map_err(AgentError::from)
        });
        remark = match added {
            Ok(()) => no_fall(&snapshot).to_owned(),
            Err(why) => format!("\nThe node's agent gave no forecast: {}.\n", clean(why)),
        };
    }
    shared.output.print(
        || status_text::render(&snapshot, &machine, shared.verbosity()) + &remark,
        || status_json::render(&snapshot, &machine),
    )
}

fn no_fall(snapshot: &Snapshot) -> &'static str {
    let is_level = snapshot
        .assessment
        .outlooks
        .iter()
        .all(|outlook| outlook.forecast.is_none());
    if is_level {
        "\nThe agent sees no steady fall.\n"
    } else {
        ""
    }
}

fn show_agent(
    url: &str,
    overrides: &Overrides,
    silence: &[FindingId],
    shared: &Shared,
) -> Result<(), Failure> {
    let url = agent::url(url).map_err(|advice| Failure::Input(format!("--agent-url: {advice}")))?;
    let given = overrides.policy();
    overrides.check(&given)?;
    let status = AgentClient::new(Access::plain(url))
        .status()
        .map_err(no_forecast)?;
    let snapshot = agent_view::snapshot(&status, silence).map_err(no_forecast)?;

    // A forecast holds only for the thresholds that it was made for.
    for signal in overrides.signals_set_in(&given) {
        let capacity = snapshot
            .sample
            .observation(signal)
            .map_or(0, |seen| seen.capacity);
        let ours = given
            .thresholds(None)
            .into_iter()
            .filter(|threshold| threshold.signal() == signal);
        let mut ours = ours.map(|threshold| Some(threshold.level(capacity)));
        if !ours.all(|level| {
            snapshot
                .assessment
                .thresholds_on(signal)
                .any(|state| state.level == level)
        }) {
            return Err(no_forecast(format!(
                "its thresholds on {signal} are not the ones given here"
            )));
        }
    }
    let machine = Machine {
        name: status.host.name.clone(),
        ..Machine::default()
    };
    let json = || {
        let mut document = status.document.clone();
        document["verdict"] = Verdict::of_node(&snapshot).name().into();
        if let Some(findings) = document["findings"].as_array_mut() {
            findings.retain(|finding| silence.iter().all(|id| finding["id"] != id.name()));
        }
        document
    };
    shared.output.print(
        || status_text::render(&snapshot, &machine, shared.verbosity()) + no_fall(&snapshot),
        json,
    )
}

fn no_forecast(why: impl std::fmt::Display) -> Failure {
    Failure::Environment(format!(
        "the agent gave no forecast: {why}; leave out --agent-url to look at this machine"
    ))
}
