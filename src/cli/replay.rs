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
use evictcast_history::replay::gate::{FailOn, Gate};
use evictcast_history::replay::node::NodeReplay;
use evictcast_node::discover::settings::Overrides;
use evictcast_node::model::run::Run;
use evictcast_report::document::MARKDOWN_OPENING;
use evictcast_report::run::text;
use evictcast_report::table::{BAD, lines};
use jiff::Timestamp;
use serde_json::json;

use super::fleet::FleetArgs;
use super::replay_fleet;
use super::run_files::{FileArgs, Files};
use super::targets::{self, Documents, Target};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory of `agent --record`, or a CSV file with the columns time, memory.available
    /// and memory.available.capacity, or those of other signals
    #[arg(
        value_name = "DIR|FILE.csv",
        required_unless_present = "prometheus",
        conflicts_with = "prometheus"
    )]
    source: Option<PathBuf>,
    /// Start at this time: 02:00 or "2026-01-31 02:00" in UTC, or 6h for that long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// End at this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<When>,
    /// Also fail if the change has these effects
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// With --prometheus: give this node's timeline, even if it has gone
    #[arg(
        long,
        value_name = "NAME",
        requires = "prometheus",
        conflicts_with = "selector"
    )]
    node: Option<String>,
    /// With --prometheus: also write the fleet's result as Markdown, for a pull request's comment
    #[arg(
        long,
        value_name = "FILE.md",
        requires = "prometheus",
        conflicts_with = "node"
    )]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    targets::check(
        args.files.targets().into_iter().chain([Target {
            flag: "--markdown",
            path: args.markdown.as_deref(),
            opening: MARKDOWN_OPENING,
        }]),
        args.source
            .as_deref()
            .into_iter()
            .chain(args.kubelet.file())
            .chain(args.fleet.current_config.as_deref()),
    )?;
    args.fleet.check()?;
    let changes = args.kubelet.into_overrides()?;
    let window = |end: Option<Timestamp>| {
        let now = Timestamp::now();
        Window::new(args.since, args.until, now, end.unwrap_or(now)).map_err(Failure::input)
    };
    let mut files = args.files.open();
    let mut notes = changes.notes(&changes.policy());
    if args.source.is_some() && args.fleet.current_config.is_some() {
        notes.push("--current-config was not read, since it is only for --prometheus.".to_owned());
    }
    let mut run = match &args.source {
        Some(directory) if directory.is_dir() => {
            recording(directory, window, &changes, &mut files)?
        }
        Some(_)
            if args
                .fail_on
                .iter()
                .any(|condition| *condition != FailOn::Unchecked) =>
        {
            return Err(Failure::Input(
                "a CSV file is replayed under one set of settings, so --fail-on has nothing to \
                 compare with; give a recording or --prometheus"
                    .to_owned(),
            ));
        }
        Some(file) => series(
            file,
            args.since.or(args.until).map(|_| window),
            &changes,
            &mut files,
        )?,
        None => {
            let grid = args.fleet.grid(window(None)?)?;
            let prometheus = args.fleet.connect(&changes)?;
            let fleet = FleetReplay {
                prometheus: &prometheus,
                grid,
                changes: &changes,
            };
            if let Some(name) = &args.node {
                replay_fleet::one_node(&args.fleet, &fleet, name, &mut files)?
            } else if args.files.openmetrics.is_some() {
                return Err(Failure::input(
                    "--openmetrics writes one node's series; name the node with --node",
                ));
            } else {
                let documents = Documents {
                    html: args.files.report.as_deref(),
                    markdown: args.markdown.as_deref(),
                };
                return replay_fleet::all_nodes(
                    &args.fleet,
                    &fleet,
                    &args.fail_on,
                    documents,
                    shared,
                );
            }
        }
    };
    run.notes.extend(notes);
    if args.source.is_none()
        && let Some(alerts) = run.summary.alerts
    {
        run.notes.push(alerts.to_string());
    }
    files.write(&run)?;
    let gate = Gate::of_run(&args.fail_on, &run);
    shared.output.print(
        || lines(BAD, gate.sentences()) + &text::render(&run),
        || json!(run),
    )?;
    gate.close(run.verdict().gate())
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
