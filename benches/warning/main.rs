//! How well the shipped alerts warn, beside the standard ones and two baselines.
//!
//! It prints its tables as Markdown, and exits with 1 if a target is missed. docs/measurements.md
//! has the method. `EVICTCAST` names another build to measure.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod baselines;
mod corpus;
mod crossings;
mod fleet;
mod node;
mod play;
mod prometheus;
mod ranges;
mod real;
mod relief;
mod rules;
mod score;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// The page was checked against seed 1 while it was tuned. Never tune on this one.
const HELD_OUT: u64 = 2027;

#[derive(Parser)]
struct Args {
    /// A folder of real traces: gzipped CSV files of seconds, MiB available and MiB of capacity
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,
    /// The share of its capacity that a healthy run always keeps spare, in percent
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    spare: i64,
    /// Leave out the simulated nodes, which take most of the time and need Prometheus
    #[arg(long, requires = "traces")]
    real_only: bool,
    /// Score the controller's moves, and not the alerts. This needs no Prometheus
    #[arg(long)]
    relief: bool,
    /// The seed of the simulated nodes
    #[arg(long, default_value_t = HELD_OUT)]
    seed: u64,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A target, what was measured, and whether that meets it.
type Verdict = (&'static str, String, bool);

fn main() -> ExitCode {
    let args = Args::parse();
    let mut verdicts = Vec::new();
    match args.traces.map(|folder| real::traces(&folder, args.spare)) {
        Some(traces) if args.relief => verdicts.extend(relief::real(&traces)),
        Some(traces) => {
            verdicts.extend(crossings::compare(&traces));
            ranges::print(&traces);
        }
        None => println!("No real traces were scored. Give them with --traces."),
    }
    if !args.real_only {
        let cases = corpus::cases(args.seed);
        verdicts.extend(if args.relief {
            relief::simulated(&cases)
        } else {
            fleet::compare(&rules::ours(), &cases)
        });
    }
    heading(&["Target", "Measured", ""]);
    for (target, measured, is_met) in &verdicts {
        println!(
            "| {target} | {measured} | {} |",
            if *is_met { "met" } else { "MISSED" }
        );
    }
    ExitCode::from(u8::from(verdicts.iter().any(|(.., is_met)| !is_met)))
}

fn heading(columns: &[&str]) {
    println!(
        "\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

fn median_lead(leads: Vec<i64>) -> String {
    match score::median(leads).map(|lead| lead / corpus::MINUTE) {
        None => "-".to_owned(),
        Some(minutes @ ..120) => format!("{minutes}m"),
        Some(minutes) => format!("{}h", minutes / 60),
    }
}
