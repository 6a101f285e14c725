//! `evictcast cleanup`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use evictcast_agent::cli::output::Output;
use evictcast_agent::cli::shared::Shared;
use evictcast_cluster::cleanup::{self, Options, Rules, Stage};
use evictcast_formats::base::duration::{parse_duration, parse_positive};
use evictcast_formats::base::failure::Failure;
use evictcast_net::cluster::chunks::Scope;

use super::login::{HEADING as CONNECTION, LoginArgs, namespace, selector};

const WHICH: &str = "Which pods";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Delete the pods. Without this, only report
    #[arg(long)]
    delete: bool,
    /// Also name each pod that is deleted, or would be
    #[arg(long)]
    list: bool,
    /// With --delete: first append each pod to this file, which only you can read
    #[arg(long, value_name = "FILE", requires = "delete")]
    archive: Option<PathBuf>,

    /// Only this namespace [default: all of them, whatever the context says]
    #[arg(short, long, value_name = "NAME", value_parser = namespace, help_heading = WHICH)]
    namespace: Option<String>,
    /// Every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace", help_heading = WHICH)]
    all_namespaces: bool,
    /// Skip these namespaces, which must exist
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        value_parser = namespace,
        help_heading = WHICH
    )]
    exclude_namespace: Vec<String>,
    /// Only the pods of these kinds of owner, such as Deployment or Job. `none` is for pods with
    /// no owner [default: Kubernetes' own kinds, and none]
    #[arg(
        long,
        value_name = "KIND,...",
        value_delimiter = ',',
        value_parser = NonEmptyStringValueParser::new(),
        help_heading = WHICH
    )]
    owner_kind: Vec<String>,
    /// Only pods with these labels, as in app=web,tier!=db
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = selector, help_heading = WHICH)]
    selector: Option<String>,
    /// Only these reasons, as the report gives them: Evicted, Error, OOMKilled and so on
    #[arg(
        long,
        value_name = "REASON,...",
        value_delimiter = ',',
        value_parser = NonEmptyStringValueParser::new(),
        help_heading = WHICH
    )]
    reason: Vec<String>,
    /// Leave the pods that ended more recently than this, as in 30m or 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = WHICH)]
    older_than: Option<Duration>,
    /// Leave this many of each owner's newest pods
    #[arg(long, value_name = "COUNT", default_value_t = 0, help_heading = WHICH)]
    keep: usize,
    /// Also take the pods of Jobs that have not finished, or that cannot be read
    #[arg(long, help_heading = WHICH)]
    include_unfinished_jobs: bool,

    #[command(flatten)]
    login: LoginArgs,
    /// The most requests in a second. 0 lifts the limit
    #[arg(long, value_name = "COUNT", default_value_t = 20, help_heading = CONNECTION)]
    rate: u32,
    /// How long to wait for each answer
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1m",
        value_parser = parse_positive,
        help_heading = CONNECTION
    )]
    request_timeout: Duration,
}

pub(super) fn run(args: Args, shared: &Shared) -> Result<(), Failure> {
    let options = Options {
        login: args.login.to_login(),
        scope: Scope {
            namespace: args.namespace,
            selector: args.selector,
        },
        rules: Rules {
            reasons: args.reason,
            excluded_namespaces: args.exclude_namespace,
            owner_kinds: args.owner_kind,
            older_than: args.older_than.unwrap_or_default(),
            keep: args.keep,
            include_unfinished_jobs: args.include_unfinished_jobs,
        },
        delete: args.delete,
        list: args.list,
        archive: args.archive,
        rate: args.rate,
        request_timeout: args.request_timeout,
    };
    cleanup::run(&options, |stage, report| match (stage, shared.output) {
        // Text shows the counts before the pods go. JSON is one document, at the end.
        (Stage::Surveyed, Output::Json) => Ok(()),
        _ => shared.output.print(|| report.text(stage), || report.json()),
    })
}
