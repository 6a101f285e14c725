//! The files that `simulate` and `replay` write beside their result.

use std::path::PathBuf;
use std::time::SystemTime;

use evictcast_formats::base::failure::Failure;
use evictcast_node::model::minima::Minima;
use evictcast_node::model::run::Run;
use evictcast_report::run::html::{self, Charts};
use evictcast_report::run::openmetrics::Backfill;
use evictcast_signals::{Assessment, Sample};
use evictcast_simulator::Step;
use jiff::Timestamp;

use super::targets::{Syntax, Target};

#[derive(clap::Args)]
pub(super) struct FileArgs {
    /// Write an HTML report with charts
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the run for Prometheus backfill
    #[arg(long, value_name = "FILE")]
    pub openmetrics: Option<PathBuf>,
    /// With --openmetrics: when the run starts, as 2026-01-31T12:00:00Z. By default a run without
    /// dates ends now
    #[arg(
        long,
        value_name = "TIME",
        value_parser = humantime::parse_rfc3339_weak,
        requires = "openmetrics"
    )]
    start_time: Option<SystemTime>,
    /// With --openmetrics: the time between points, such as 1m. By default each pass is one
    #[arg(long, value_name = "DURATION", value_parser = whole_seconds, requires = "openmetrics")]
    scrape_interval: Option<i64>,
}

fn whole_seconds(text: &str) -> Result<i64, &'static str> {
    let interval = humantime::parse_duration(text)
        .ok()
        .filter(|time| time.subsec_nanos() == 0);
    let seconds = interval.and_then(|interval| interval.as_secs().try_into().ok());
    seconds
        .filter(|seconds| *seconds > 0)
        .ok_or("give whole seconds, such as 30s or 1m")
}

/// Gathers what the files need while a run plays.
pub(super) struct Files<'a> {
    args: &'a FileArgs,
    report: Target<'a>,
    openmetrics: Target<'a>,
    charts: Charts,
    minima: Minima,
    backfill: Backfill,
}

impl FileArgs {
    pub(super) fn is_any(&self) -> bool {
        self.report.is_some() || self.openmetrics.is_some()
    }

    pub(super) fn targets(&self, command: &'static str) -> [Target<'_>; 2] {
        let openmetrics = Target {
            command,
            flag: "--openmetrics",
            path: self.openmetrics.as_deref(),
            syntax: Syntax::OpenMetrics,
        };
        [Target::report(command, self.report.as_deref()), openmetrics]
    }

    pub(super) fn open(&self, command: &'static str) -> Files<'_> {
        let [report, openmetrics] = self.targets(command);
        let backfill = Backfill::new(self.scrape_interval);
        Files {
            args: self,
            report,
            openmetrics,
            charts: Charts::default(),
            minima: Minima::default(),
            backfill,
        }
    }
}

impl Files<'_> {
    pub(super) fn observe(&mut self, at: i64, sample: &Sample, assessment: &Assessment) {
        if self.args.report.is_some() {
            self.charts.signals.observe(at, sample, assessment);
        }
        if self.args.openmetrics.is_some() {
            let lowest = self.minima.observe(assessment.at, sample);
            self.backfill.observe(at, sample, assessment, &lowest);
        }
    }

    pub(super) fn observe_step(&mut self, step: &Step, duration: i64) {
        self.observe(step.at, step.sample, step.assessment);
        if self.args.report.is_some() {
            self.charts.pods.observe(step.at, duration, step.pods());
        }
    }

    /// One page for two runs. `self` has watched the second.
    pub(super) fn write_comparison(
        &self,
        before: &Self,
        runs: [&Run; 2],
        headings: [&str; 2],
    ) -> Result<(), Failure> {
        let page = || {
            html::render_comparison(
                [(runs[0], &before.charts), (runs[1], &self.charts)],
                headings,
            )
        };
        self.report.save_text(page)
    }

    pub(super) fn write(&self, run: &Run) -> Result<(), Failure> {
        let Self {
            args,
            charts,
            backfill,
            ..
        } = self;
        self.report.save_text(|| html::render(run, charts))?;
        let start = args
            .start_time
            .and_then(|time| time.try_into().ok())
            .or(run.start);
        let start = start.map_or(Timestamp::now().as_second() - run.duration, |at| {
            at.as_second()
        });
        self.openmetrics
            .save(|out| backfill.write(out, &run.name, start))
    }
}
