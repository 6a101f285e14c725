//! The help: the commands in groups, and for each a short page, under the name that we were called
//! by.

use clap::{Arg, ArgAction, Command};
use evictcast_formats::base::program;
use evictcast_report::Verbosity;
use evictcast_report::table::{BOLD, paint};

use super::help_pages::{HelpPage, PAGES};

/// A longer list of a flag's values, as of the platforms, would not leave a page on two screens.
const MOST_VALUES_LISTED: usize = 5;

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
        "For one node, or for this machine if you name none",
        &["status", "config", "doctor", "pods"],
    ),
    ("Only on a node", &["agent", "drill"]),
    (
        "Anywhere, with no cluster",
        &["simulate", "replay", "recommend", "demo"],
    ),
];

pub(super) fn arranged(command: Command, verbosity: Verbosity) -> Command {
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
        .mut_arg("host_root", |flag| flag.hide(verbosity == Verbosity::Brief))
        .bin_name(name)
        .help_template(format!(
            "{{about-with-newline}}\n{{usage-heading}} \
             {{usage}}\n\n{groups}{options}\n{{options}}{{after-help}}"
        ))
        .mut_subcommands(|command| {
            match PAGES.iter().find(|page| page.command == command.get_name()) {
                Some(page) => with_page(command, page, verbosity),
                None => command,
            }
        })
        .mut_subcommand("replay", |replay| with_two_usages(replay, "<DIR|FILE.csv>"))
        .mut_subcommand("recommend", |recommend| {
            with_two_usages(recommend, "<DIR|FILE.csv>...")
        })
}

fn with_page(command: Command, page: &HelpPage, verbosity: Verbosity) -> Command {
    let mut closing = format!("{}\n", paint(BOLD.underline(), "Examples:"));
    for (purpose, arguments) in page.examples {
        let line = format!("{} {} {arguments}", program::name(), page.command);
        closing += &format!("  # {purpose}\n  {}\n", line.trim_end());
    }
    if verbosity == Verbosity::Brief {
        closing += "\n`--help --verbose` lists every flag, as does the manual's reference.";
    }
    let arrange = |flag: Arg| {
        let is_usual = flag
            .get_long()
            .is_none_or(|long| page.flags.split(' ').any(|it| it == long));
        match verbosity {
            Verbosity::Verbose => flag,
            // Its other forms would make the column of flags too wide.
            Verbosity::Brief if is_usual && flag.get_long() == Some("prometheus") => {
                flag.value_name("URL").help_heading(None)
            }
            Verbosity::Brief if is_usual => {
                let is_hidden = flag.is_hide_possible_values_set()
                    || flag.get_possible_values().len() > MOST_VALUES_LISTED;
                flag.help_heading(None).hide_possible_values(is_hidden)
            }
            Verbosity::Brief => flag.hide(true),
        }
    };
    // Both spellings give the compact form.
    let help = Arg::new("help")
        .short('h')
        .long("help")
        .action(ArgAction::HelpShort);
    command
        .mut_args(arrange)
        .disable_help_flag(true)
        .arg(
            help.help("Print help")
                .help_heading(None)
                .display_order(usize::MAX),
        )
        .after_help(closing)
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

    /// A terminal has 24 lines of 80 columns at the least.
    #[test]
    fn each_page_fits_on_two_screens_and_its_examples_parse() {
        let mut program = arranged(crate::cli::Cli::command(), Verbosity::Brief).term_width(80);
        program.build();
        for command in program.clone().get_subcommands_mut() {
            if command.is_hide_set() || command.get_name() == "help" {
                continue;
            }
            let page = PAGES
                .iter()
                .find(|page| page.command == command.get_name())
                .unwrap();
            let text = command.render_help().to_string();
            assert!(text.lines().count() <= 48, "{text}");
            for flag in page.flags.split(' ') {
                assert!(
                    text.contains(&format!("--{flag}")),
                    "{} lacks --{flag}",
                    page.command
                );
            }
            for (_, arguments) in page.examples {
                let words = arguments
                    .split_whitespace()
                    .map(|word| word.trim_matches('\''));
                let line = ["evictcast", page.command].into_iter().chain(words);
                program.clone().try_get_matches_from(line).unwrap();
            }
        }
    }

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
