//! `cleanup`: counts the Failed pod objects of a cluster, and then deletes those that it selected.
//!
//! It lists twice and holds one chunk at a time, so its memory does not grow with the pods. The
//! first list is the survey, which is reported. The second is the sweep, which deletes.

mod archive;
mod counts;
mod exclusions;
mod jobs;
mod json;

mod pod_list;
mod selection;
mod survey;
mod sweep;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use archive::Archive;
use evictcast_formats::base::failure::Failure;
use evictcast_net::cluster::Cluster;
use evictcast_net::cluster::api::Api;
use evictcast_net::cluster::chunks::Scope;
use evictcast_net::cluster::login::Login;
pub use selection::Rules;
use survey::Survey;
use sweep::Deletions;
use tokio::signal::unix::{SignalKind, signal};

/// How long the deletes that are under way get to finish after a signal.
const GRACE: Duration = Duration::from_secs(5);

pub struct Options {
    pub login: Login,
    pub scope: Scope,
    pub rules: Rules,
    pub delete: bool,
    pub list: bool,
    pub archive: Option<PathBuf>,
    /// Requests a second, or 0 for no limit.
    pub rate: u32,
    pub request_timeout: Duration,
}

pub struct Report<'a> {
    options: &'a Options,
    server: &'a str,
    survey: &'a Survey<'a>,
    /// `None` until there has been a sweep.
    deletions: Option<&'a Deletions>,
}

/// When a report is handed over. Without `--delete` the two come together.
#[derive(Clone, Copy)]
pub enum Stage {
    /// The pods are counted, and none has been deleted.
    Surveyed,
    Ended,
}

pub fn run(
    options: &Options,
    show: impl Fn(Stage, &Report) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let cluster = Cluster::connect(&options.login, options.rate, options.request_timeout)?;
    let archive = options
        .archive
        .as_deref()
        .map(|path| Archive::open(path, &cluster.api.progress));
    cluster.wait(clean(&cluster.api, options, archive.transpose()?, show))
}

async fn clean(
    api: &Api,
    options: &Options,
    archive: Option<Archive>,
    show: impl Fn(Stage, &Report) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let catch = |kind| signal(kind).map_err(Failure::no_signal_handler);
    let mut interrupt = catch(SignalKind::interrupt())?;
    let mut terminate = catch(SignalKind::terminate())?;
    let mut signalled = async || {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    let interrupted = |rest| Failure::Environment(format!("interrupted; {rest}"));

    let take = async {
        for namespace in &options.rules.excluded_namespaces {
            exclusions::check(api, namespace).await?;
        }
        let mut survey = Survey::take(api, &options.scope, &options.rules).await?;
        if options.list {
            survey.list(api, &options.scope).await?;
        }
        Ok::<_, Failure>(survey)
    };
    let survey = tokio::select! {
        survey = api.progress.during(take) => survey?,
        () = signalled() => return Err(interrupted("nothing was deleted")),
    };
    let report = Report {
        options,
        server: &api.server,
        survey: &survey,
        deletions: None,
    };
    show(Stage::Surveyed, &report)?;
    if !options.delete {
        return show(Stage::Ended, &report);
    }

    let deletions = Deletions::default();
    let sweep = sweep::run(api, &options.scope, &survey, archive, &deletions);
    let give_up = async {
        signalled().await;
        let failure = interrupted("run the same command again to finish");
        api.limiter.halt(failure.clone());
        let _ = tokio::time::timeout(GRACE, signalled()).await;
        failure
    };
    let swept = tokio::select! {
        swept = api.progress.during(sweep) => swept,
        failure = give_up => Err(failure),
    };
    show(
        Stage::Ended,
        &Report {
            deletions: Some(&deletions),
            ..report
        },
    )?;
    swept?;
    if deletions.counts().refused > 0 {
        Err(Failure::Check)
    } else {
        Ok(())
    }
}
