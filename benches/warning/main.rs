//! How well the shipped alerts warn, beside the standard ones and two baselines.
//!
//! It prints its tables as Markdown, and exits with 1 if a target is missed. docs/forecast.md has
//! the method. `EVICTCAST` names another build to measure.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod corpus;
mod crossings;
mod fleet;
mod node;
mod play;
mod prometheus;
mod real;
mod rules;
#[path = "../../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;
mod score;
#[path = "../../tests/support/tree.rs"]
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// The page was tuned on the seeds 1 to 12. Never tune on this one, or on the next.
const HELD_OUT: u64 = 2027;

#[derive(Parser)]
struct Args {
    /// A folder of real traces: CSV files of one column, from 0 to 10000, with a row a minute
    #[arg(long, value_name = "DIR")]
    series: Option<PathBuf>,
    /// Play a part that is for tuning: this seed and the next, and the first half of each trace
    #[arg(long, value_name = "SEED")]
    tune: Option<u64>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A target, what was measured, and whether that meets it.
type Verdict = (&'static str, String, bool);

fn main() -> ExitCode {
    let args = Args::parse();
    let mut ours = rules::read("deploy/prometheus/evictcast.rules.yaml");
    ours.retain(|rule| [rules::PAGE, rules::TICKET].contains(&rule.alert.as_str()));
    let traces = args.series.map(|folder| real::traces(&folder, args.tune.is_none().into()));
    let (healthy, inside): (Vec<_>, Vec<_>) =
        traces.into_iter().flatten().partition(|trace| trace.is_healthy);

    // Slow incidents are few, so a second seed doubles the incidents.
    let seed = args.tune.unwrap_or(HELD_OUT);
    let mut cases = corpus::cases(seed);
    cases.extend(corpus::cases(seed + 1).into_iter().filter(|case| case.onset.is_some()));
    let mut verdicts = fleet::compare(&ours, &cases, &healthy);
    if inside.is_empty() {
        println!("\nNo real traces were scored. Give them with --series.");
    } else {
        verdicts.push(crossings::compare(&ours, &inside));
    }

    heading(&["Target", "Measured", ""]);
    for (target, measured, is_met) in &verdicts {
        println!("| {target} | {measured} | {} |", if *is_met { "met" } else { "MISSED" });
    }
    ExitCode::from(u8::from(verdicts.iter().any(|(.., is_met)| !is_met)))
}

fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn median_lead(leads: Vec<i64>) -> String {
    match score::median(leads).map(|lead| lead / corpus::MINUTE) {
        None => "-".to_owned(),
        Some(minutes @ ..120) => format!("{minutes}m"),
        Some(minutes) => format!("{}h", minutes / 60),
    }
}
