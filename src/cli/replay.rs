//! `evictcast replay`.

use std::path::PathBuf;

use evictcast_signals::Version;
use serde_json::json;

use super::Shared;
use super::kubelet_flags::KubeletArgs;
use super::run_files::FileArgs;
use crate::discover::settings::Settings;
use crate::failure::Failure;
use crate::history::series::Series;
use crate::replay::Replay;
use crate::report::run::text;

#[derive(clap::Args)]
pub struct Args {
    /// A series with the columns time, memory.available and memory.available.capacity, or those of
    /// other signals
    #[arg(value_name = "FILE.csv")]
    source: PathBuf,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    kubelet: KubeletArgs,
}

pub fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let overrides = args.kubelet.into_overrides()?;
    let version = overrides.version.unwrap_or(Version::NEWEST);
    let layers = Settings::without_launch(None, version, &overrides);
    let policy = Settings::overridden(layers, &overrides).policy;
    Failure::if_refused(policy.refusals())?;
    let series = Series::read(&args.source).map_err(Failure::Input)?;

    let name = args.source.file_stem().unwrap_or_default().to_string_lossy();
    let (mut replay, mut files) =
        (Replay::new(&name, &policy, Some(series.layout())), args.files.open());
    replay.play(series.samples(), |at, sample, assessment| files.observe(at, sample, assessment));
    let mut run = replay.finish();
    run.start = series.start;
    run.notes.extend(series.notes);
    files.write(&run)?;
    shared.output.print(|| text::render(&run), || json!(run))
}
