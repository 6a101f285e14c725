//! `evictcast recommend`.

use std::path::{Path, PathBuf};

use evictcast_agent::cli::kubelet_flags::platform_name;
use evictcast_agent::cli::shared::Shared;
use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::progress::Progress;
use evictcast_formats::base::window::{When, Window};
use evictcast_formats::platform::{self, KUBELET, Platform, Spot};
use evictcast_formats::storage::recording::read::Recording;
use evictcast_formats::storage::series::CsvSeries;
use evictcast_history::coverage::Gap;
use evictcast_history::prometheus::parallel::for_each_node;
use evictcast_history::prometheus::{NodeList, Prometheus};
use evictcast_history::recommend::form::OutputForm;
use evictcast_history::recommend::history::LoadHistory;
use evictcast_history::recommend::{self, Recommendation, sources};
use evictcast_net::prometheus::series::Grid;
use evictcast_node::discover::settings::Overrides;
use evictcast_signals::Version;
use jiff::Timestamp;

use super::fleet::{FILES, FleetArgs, no_data};
use super::targets::{self, Documents, Syntax, Target};

const COMMAND: &str = "recommend";
const TITLE: &str = "Recommended kubelet settings";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Directories of `agent --record`, or CSV files as for `replay`. Each is one node
    #[arg(id = FILES, value_name = "DIR|FILE.csv")]
    sources: Vec<PathBuf>,
    /// Start at this time: "2026-01-31 02:00" in UTC, or 14d for that long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// End at this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<When>,
    /// Assume this platform's defaults, and write the settings in its form [default: that of
    /// --current-config]
    #[arg(long, value_name = "NAME", value_parser = platform_name())]
    platform: Option<&'static Platform>,
    /// The kubelet's version, such as 1.34, if the data does not say
    #[arg(long, value_name = "VERSION")]
    kubelet_version: Option<Version>,
    /// Also save the proposed settings to this file, to merge into your own
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// Also write an HTML report
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write the result as Markdown, for a pull request's comment
    #[arg(long, value_name = "FILE.md")]
    markdown: Option<PathBuf>,
    #[command(flatten)]
    fleet: FleetArgs,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let documents = Documents {
        html: Target::report(COMMAND, args.report.as_deref()),
        markdown: Target::markdown(COMMAND, args.markdown.as_deref()),
    };
    let inputs = || {
        args.sources
            .iter()
            .chain(&args.fleet.current_config)
            .map(PathBuf::as_path)
    };
    targets::check([documents.html, documents.markdown], inputs())?;
    let withdraw = |failure| documents.markdown.withdraw(TITLE, failure);

    let (current, form) = present_and_form(&args).map_err(withdraw)?;
    let settings = Target {
        command: COMMAND,
        flag: "--write",
        path: args.write.as_deref(),
        syntax: if form.platform.syntax == platform::Syntax::Json {
            Syntax::Json
        } else {
            Syntax::Settings
        },
    };
    targets::check([documents.html, documents.markdown, settings], inputs())?;

    let result = recommend(&args, current, &form).map_err(withdraw)?;
    let document = result.document();
    shared
        .output
        .print(|| document.text_at(shared.verbosity()), || result.json())?;
    documents.save(&document, TITLE)?;
    if args.write.is_some() {
        let file = result.file()?;
        settings.save_text(|| file)?;
    }
    result.gate()
}

/// What the user has said of the present settings, and how the proposal is to be written.
fn present_and_form(args: &Args) -> Result<(Overrides, OutputForm), Failure> {
    if !args.sources.is_empty() {
        args.fleet.refuse_for_files()?;
    }
    // The platform says how to read the present file only if that is in doubt.
    let plain = Overrides {
        version: args.kubelet_version,
        ..Overrides::default()
    };
    let hinted = Overrides {
        platform: args.platform,
        ..plain.clone()
    };
    let mut current = args
        .fleet
        .current(&plain)
        .or_else(|_| args.fleet.current(&hinted))?;
    current.platform = args.platform;

    let mut form = OutputForm {
        platform: args.platform.unwrap_or(&KUBELET),
        spot: Spot::default(),
    };
    if let Some(given) = &current.config
        && let Some(own) = given.platform()
        && args.platform.is_none_or(|wanted| wanted.name == own.name)
    {
        form = OutputForm {
            platform: own,
            spot: given.spot().unwrapped(),
        };
    }
    Ok((current, form))
}

fn recommend(
    args: &Args,
    current: Overrides,
    form: &OutputForm,
) -> Result<Recommendation, Failure> {
    let mut missing = Vec::new();
    let now = Timestamp::now();
    let window = |end: Option<Timestamp>| {
        Window::new(args.since, args.until, now, end.unwrap_or(now)).map_err(Failure::input)
    };
    if args.sources.is_empty() {
        let grid = args.fleet.grid(window(None)?)?;
        let prometheus = args.fleet.connect(current, &Overrides::default())?;
        let nodes = from_prometheus(&args.fleet, &prometheus, grid, &mut missing)?;
        return Ok(recommend::run(
            nodes,
            form,
            Some((&prometheus, grid)),
            missing,
        ));
    }
    let mut nodes = Vec::new();
    for path in &args.sources {
        let window = args.since.or(args.until).map(|_| window);
        nodes.push(from_file(path, window, &current, &mut missing)?);
    }
    Ok(recommend::run(nodes, form, None, missing))
}

fn from_prometheus(
    args: &FleetArgs,
    prometheus: &Prometheus,
    grid: Grid,
    missing: &mut Vec<Gap>,
) -> Result<Vec<LoadHistory>, Failure> {
    let (
        NodeList {
            nodes: found,
            warnings,
        },
        remarks,
    ) = args.nodes(prometheus, grid)?;
    let progress = Progress::new();
    let show = |done| progress.show(format_args!("Read {done} of {} nodes.", found.len()));
    let mut nodes = Vec::new();
    let mut unread = Vec::new();
    let mut without_settings = Vec::new();
    let mut fault = None;
    for (node, result) in for_each_node(
        &found,
        args.concurrency.into(),
        |node| sources::of_prometheus(prometheus, node, grid),
        show,
    ) {
        match result {
            Ok(Some(history)) => {
                if history.is_assumed() && remarks.unread.contains_key(&node.own_name) {
                    without_settings.push(node.name.clone());
                }
                nodes.push(history);
            }
            Ok(None) => unread.push(node.name.clone()),
            Err(why) => {
                unread.push(node.name.clone());
                fault.get_or_insert(why);
            }
        }
    }
    if nodes.is_empty() {
        return Err(fault.map_or_else(|| no_data(grid), Failure::environment));
    }
    unread.sort_unstable();
    if !unread.is_empty() {
        missing.push(Gap::NodesLeftOut {
            names: unread,
            why: fault,
        });
    }
    without_settings.sort_unstable();
    if let Some(why) = remarks.unread.into_values().next()
        && !without_settings.is_empty()
    {
        missing.push(Gap::SettingsUnread {
            names: without_settings,
            why,
        });
    }
    missing.extend(warnings.into_iter().map(Gap::PartialNodeList));
    Ok(nodes)
}

fn from_file(
    path: &Path,
    window: Option<impl Fn(Option<Timestamp>) -> Result<Window, Failure>>,
    current: &Overrides,
    missing: &mut Vec<Gap>,
) -> Result<LoadHistory, Failure> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let history = if path.is_dir() {
        let recording = Recording::open(path).map_err(Failure::input)?;
        let window = window.map_or(Ok(Window::ALL_TIME), |window| window(recording.end()))?;
        let mut damage = Vec::new();
        let history = sources::of_recording(&name, &recording, window, current, &mut damage);
        missing.extend(damage.into_iter().map(Gap::DamagedRecording));
        history
    } else {
        let series = CsvSeries::read(path).map_err(Failure::input)?;
        let end = || series.start?.checked_add(series.samples().last()?.0).ok();
        sources::of_series(
            &name,
            &series,
            window.map(|window| window(end())).transpose()?,
            current,
        )
    };
    history.ok_or_else(|| {
        Failure::Input(format!(
            "{} has no figures in that time; check --since and --until",
            path.display()
        ))
    })
}
