//! What the options of all commands share.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::node::HostRoot;
use super::output::Output;
use evictcast_formats::base::text::parse_duration;
use evictcast_formats::base::text::span;

#[derive(clap::Args)]
pub struct Shared {
    #[command(flatten)]
    pub host_root: HostRoot,
    /// Print the result as text or as JSON
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    pub output: Output,
}

pub fn duration_within(text: &str, allowed: RangeInclusive<Duration>) -> Result<Duration, String> {
    let least = humantime::format_duration(*allowed.start());
    parse_duration(text)?
        .filter(|duration| allowed.contains(duration))
        .ok_or(format!("give a time from {least} to {}", span(*allowed.end())))
}
