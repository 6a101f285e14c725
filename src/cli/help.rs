//! The top-level help: the commands in groups, under the name that we were called by.

use clap::Command;
use evictcast_formats::base::program;
use evictcast_report::table::{BOLD, paint};

const GROUPS: [(&str, &[&str]); 4] = [
    (
        "With a kubeconfig",
        &[
            "nodes",
            "top",
            "relieve",
            "why",
            "workloads",
            "cleanup",
            "controller",
        ],
    ),
    (
        "On a node, or with a kubeconfig and --node NAME",
        &["status", "config", "doctor", "pods"],
    ),
    ("Only on a node", &["agent", "drill"]),
    (
        "Anywhere, with no cluster",
        &["simulate", "replay", "recommend", "demo"],
    ),
];

pub(super) fn arranged(command: Command) -> Command {
    let name = program::name();
    let entry = |name: &&str| {
        let about = command.find_subcommand(name)?.get_about()?;
        Some(format!("  {} {about}\n", paint(BOLD, format!("{name:10}"))))
    };
    let group = |(title, names): (&str, &[&str])| {
        format!(
            "{}\n{}\n",
            paint(BOLD.underline(), format!("{title}:")),
            names.iter().filter_map(entry).collect::<String>()
        )
    };
    let groups = GROUPS.map(group).concat();
    let options = paint(BOLD.underline(), "Options:");
    command
        .bin_name(name)
        .help_template(format!(
            "{{about-with-newline}}\n{{usage-heading}} \
             {{usage}}\n\n{groups}{options}\n{{options}}{{after-help}}"
        ))
        .mut_subcommand("replay", |replay| with_two_usages(replay, "<DIR|FILE.csv>"))
        .mut_subcommand("recommend", |recommend| {
            with_two_usages(recommend, "<DIR|FILE.csv>...")
        })
}

/// For a command that reads either files or a Prometheus.
fn with_two_usages(command: Command, files: &str) -> Command {
    let start = format!("{} {} [OPTIONS]", program::name(), command.get_name());
    command.override_usage(format!(
        "{start} {files}\n       {start} --prometheus <URL>"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_a_group() {
        for command in crate::cli::Cli::command()
            .get_subcommands()
            .filter(|command| !command.is_hide_set())
        {
            assert!(
                GROUPS
                    .iter()
                    .any(|(_, names)| names.contains(&command.get_name())),
                "{}",
                command.get_name()
            );
        }
    }
}
