//! `evictcast replay`.

use std::path::{Path, PathBuf};

use evictcast_agent::cli::kubelet_flags::KubeletArgs;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::storage::recording::error::Damage;
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_history::replay;
use evictcast_history::replay::fleet::FleetReplay;
use evictcast_history::replay::fleet::result::FleetResult;
use evictcast_history::replay::gate::{FailOn, Gate};
use evictcast_history::replay::node::NodeReplay;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::run::Run;
use evictcast_report::run::text;
use evictcast_report::table::{BAD, lines};
use jiff::Timestamp;
use serde_json::json;

use super::fleet::{FILES, FleetArgs};
use super::replay_fleet;
use super::run_files::{FileArgs, Files};
use super::targets::{self, Documents, Target};

const COMMAND: &str = "replay";
const FLEET_TITLE: &str = "Replay of the fleet";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory of `agent --record`, or a CSV file with the columns time, memory.available
    /// and memory.available.capacity, or those of other signals
    #[arg(id = FILES, value_name = "DIR|FILE.csv")]
    source: Option<PathBuf>,
    /// Start at this time: 02:00 or "2026-01-31 02:00" in UTC, or 6h for that long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// End at this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<When>,
    /// Also fail for these [default: hurt, unguarded and unchecked, if a change is given]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// From Prometheus: give this node's timeline, even if it has gone
    #[arg(long, value_name = "NAME", conflicts_with = "selector")]
    node: Option<String>,
    /// From Prometheus: also write the fleet's result as Markdown, for a pull request's comment
    #[arg(long, value_name = "FILE.md", conflicts_with = "node")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
}

/// What was replayed.
enum Replayed {
    Node(Box<Run>),
    Fleet(Box<FleetResult>),
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let documents = Documents {
        html: Target::report(COMMAND, args.files.report.as_deref()),
        markdown: Target::markdown(COMMAND, args.markdown.as_deref()),
    };
    targets::check(
        args.files
            .targets(COMMAND)
            .into_iter()
            .chain([documents.markdown]),
        args.source
            .as_deref()
            .into_iter()
            .chain(args.kubelet.file())
            .chain(args.fleet.current_config.as_deref()),
    )?;
    let mut files = args.files.open(COMMAND);
    let (replayed, fail_on) = replay(&args, &mut files)
        .map_err(|failure| documents.markdown.withdraw(FLEET_TITLE, failure))?;

    match replayed {
        Replayed::Node(run) => {
            files.write(&run)?;
            let gate = Gate::of_run(&fail_on, &run);
            shared.output.print(
                || lines(BAD, gate.sentences()) + &text::render(&run, shared.verbosity()),
                || json!(run),
            )?;
            gate.close(run.verdict().gate())
        }
        Replayed::Fleet(result) => {
            let gate = Gate::of_fleet(&fail_on, &result);
            let document = result.document(&gate);
            let mut json = json!(result);
            json["failed"] = gate.sentences().into();
            shared
                .output
                .print(|| document.text_at(shared.verbosity()), || json)?;
            documents.save(&document, FLEET_TITLE)?;
            gate.close(result.verdict().gate())
        }
    }
}

/// Also gives the conditions on which the command is to fail.
fn replay(args: &Args, files: &mut Files) -> Result<(Replayed, Vec<FailOn>), Failure> {
    if args.source.is_some() {
        args.fleet.refuse_for_files()?;
    }
    if args.source.is_some() && (args.markdown.is_some() || args.node.is_some()) {
        return Err(Failure::input(
            "--markdown and --node are for --prometheus; leave them out for a file",
        ));
    }
    let changes = args.kubelet.clone().into_overrides()?;
    changes.check_is_read()?;
    // A CSV file has no settings of its own, so those that are given are no change.
    let is_series = args.source.as_ref().is_some_and(|source| !source.is_dir());
    let has_change = !is_series && (changes.is_what_if());
    let fail_on = FailOn::in_force(&args.fail_on, has_change)?;
    if is_series
        && fail_on
            .iter()
            .any(|condition| *condition != FailOn::Unchecked)
    {
        return Err(Failure::input(
            "a CSV file is replayed under one set of settings, so --fail-on has nothing to \
             compare with; give a recording or --prometheus",
        ));
    }

    let window = |end: Option<Timestamp>| {
        let now = Timestamp::now();
        Window::new(args.since, args.until, now, end.unwrap_or(now)).map_err(Failure::input)
    };
    let mut run = match &args.source {
        Some(file) if is_series => series(
            file,
            args.since.or(args.until).map(|_| window),
            &changes,
            files,
        )?,
        Some(directory) => recording(directory, window, &changes, files)?,
        None => {
            let grid = args.fleet.grid(window(None)?)?;
            let prometheus = args
                .fleet
                .connect(args.fleet.current(&changes)?, &changes)?;
            let fleet = FleetReplay {
                prometheus: &prometheus,
                grid,
                changes: &changes,
            };
            if let Some(name) = &args.node {
                replay_fleet::one_node(&args.fleet, &fleet, name, files)?
            } else if args.files.openmetrics.is_some() {
                return Err(Failure::input(
                    "--openmetrics writes one node's series; name the node with --node",
                ));
            } else {
                let result = replay_fleet::all_nodes(&args.fleet, &fleet)?;
                return Ok((Replayed::Fleet(result.into()), fail_on));
            }
        }
    };
    run.notes.extend(changes.notes(&changes.policy()));
    if args.source.is_some() && args.fleet.current_config.is_some() {
        run.notes
            .push("--current-config was not read, since it is only for --prometheus.".to_owned());
    }
    if args.source.is_none()
        && let Some(alerts) = run.summary.alerts
    {
        run.notes.push(alerts.to_string());
    }
    Ok((Replayed::Node(run.into()), fail_on))
}

fn recording(
    directory: &Path,
    window: impl Fn(Option<Timestamp>) -> Result<Window, Failure>,
    changes: &Overrides,
    files: &mut Files,
) -> Result<Run, Failure> {
    let recording = Recording::open(directory).map_err(Failure::input)?;
    let name = directory.display().to_string();
    let mut damage = Vec::new();
    let mut replay = NodeReplay::new(&name, window(recording.end())?, changes);
    for entry in recording.entries(&mut damage) {
        replay.take(entry, &mut |at, sample, assessment| {
            files.observe(at, sample, assessment);
        });
    }
    let mut run = replay.finish()?;
    if !damage.is_empty() {
        run.missing.insert(
            0,
            "Part of the recording could not be read, as the notes say. Copy it from the node \
             again."
                .to_owned(),
        );
    }
    run.notes.extend(damage.iter().map(Damage::to_string));
    Ok(run)
}

fn series(
    path: &Path,
    window: Option<impl Fn(Option<Timestamp>) -> Result<Window, Failure>>,
    overrides: &Overrides,
    files: &mut Files,
) -> Result<Run, Failure> {
    Failure::if_refused(overrides.policy().refusals())?;
    let series = CsvSeries::read(path).map_err(Failure::input)?;
    let time = |offset| {
        series
            .start?
            .checked_add::<std::time::Duration>(offset)
            .ok()
    };
    let window = window
        .map(|window| window(series.samples().last().and_then(|(offset, _)| time(offset))))
        .transpose()?;
    let is_wanted =
        |offset| window.is_none_or(|window| time(offset).is_some_and(|time| window.holds(time)));
    let mut samples = series
        .samples()
        .filter(|(offset, _)| is_wanted(*offset))
        .peekable();
    let Some(&(first, _)) = samples.peek() else {
        let why = if series.start.is_some() {
            "has no row in that time"
        } else {
            "has no dates for --since or --until"
        };
        return Err(Failure::Input(format!("{} {why}", path.display())));
    };

    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let watch = |at, sample: &_, assessment: &_| files.observe(at, sample, assessment);
    let mut run = replay::series(&name, overrides, Some(series.layout()), samples, watch);
    run.start = time(first);
    run.notes.extend(series.notes.iter().cloned());
    Ok(run)
}
