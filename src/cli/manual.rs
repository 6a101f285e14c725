//! The page of flags, man pages and shell completions. `deploy/package manual` has a test write the
//! last two to `$EVICTCAST_MANUAL`, so that the binary need not carry their generators.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

#[test]
fn every_flag_is_in_its_man_page_and_in_each_completion() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("EVICTCAST_MANUAL").map_or(scratch.path().into(), PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    let versioned = |command: clap::Command| {
        command
            .version(env!("CARGO_PKG_VERSION"))
            .disable_version_flag(true)
    };
    let further = format!(
        "{}\n\nThe manual is in share/doc/evictcast, under /usr or /usr/local.",
        super::EXIT_CODES
    );
    let program = Cli::command()
        .mut_subcommands(versioned)
        .after_help(further);
    clap_mangen::generate_to(program, &folder).unwrap();
    let completions = [Shell::Bash, Shell::Zsh, Shell::Fish].map(|shell| {
        let file = clap_complete::generate_to(shell, &mut Cli::command(), "evictcast", &folder);
        fs::read_to_string(file.unwrap()).unwrap()
    });

    let mut checked = 0;
    for command in Cli::command()
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let name = format!("evictcast-{}.1", command.get_name());
        let page = fs::read_to_string(folder.join(&name))
            .unwrap()
            .replace("\\-", "-");
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
        for flag in flags.filter_map(clap::Arg::get_long).chain(["host-root"]) {
            assert!(page.contains(&format!("--{flag}")), "{name} lacks --{flag}");
            let is_completed = completions.iter().all(|text| text.contains(flag));
            assert!(is_completed, "--{flag} is not completed");
            checked += 1;
        }
    }
    assert!(checked > 50, "only {checked} flags were found");
}

fn entry(flag: &clap::Arg) -> String {
    let value = if flag.get_action().takes_values() {
        flag.get_value_names().map(|names| names[0].as_str())
    } else {
        None
    };
    let words: Vec<_> = flag
        .get_long()
        .map(|long| format!("--{long}"))
        .into_iter()
        .chain(value.map(str::to_owned))
        .collect();
    let short = flag
        .get_short()
        .map(|short| format!("`-{short}`, "))
        .unwrap_or_default();
    let default = if value.is_some() {
        flag.get_default_values().first()
    } else {
        None
    };
    let default = default
        .map(|value| format!(" [default: {}]", value.display()))
        .unwrap_or_default();
    format!(
        "- {short}`{}`: {}{default}\n",
        words.join(" "),
        flag.get_help().unwrap()
    )
}

/// A flag that several commands share is described once, and the kubelet's own are only named.
#[test]
fn the_page_of_flags_is_that_of_the_help() {
    let kubelets: Vec<_> = evictcast_signals::Key::ALL
        .iter()
        .filter_map(|key| key.flag())
        .collect();
    let is_kubelets =
        |flag: &&clap::Arg| flag.get_long().is_some_and(|long| kubelets.contains(&long));
    let program = Cli::command();
    let mut described = BTreeSet::new();
    let mut page = "\n## Every command\n\n".to_owned()
        + &program.get_arguments().map(entry).collect::<String>();
    for command in program
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let (theirs, ours): (Vec<_>, Vec<_>) = command
            .get_arguments()
            .filter(|flag| !flag.is_hide_set())
            .partition(is_kubelets);
        let (new, shared): (Vec<_>, Vec<_>) = ours
            .into_iter()
            .partition(|flag| described.insert(entry(flag)));
        page += &format!(
            "\n## {}\n\n{}\n\n{}",
            command.get_name(),
            command.get_about().unwrap(),
            new.into_iter().map(entry).collect::<String>()
        );
        let names = shared
            .iter()
            .filter_map(|flag| Some(format!("`--{}`", flag.get_long()?)));
        let names: Vec<_> = names
            .chain(
                (!theirs.is_empty())
                    .then(|| "[the kubelet's flags](#the-kubelets-flags)".to_owned()),
            )
            .collect();
        if !names.is_empty() {
            page.push_str(&format!("- Also: {}\n", names.join(", ")));
        }
    }
    let names = kubelets
        .iter()
        .map(|name| format!("`--{name}`"))
        .collect::<Vec<_>>()
        .join(", ");
    page += &format!(
        "\n## The kubelet's flags\n\nThese mean what they mean to the kubelet: {names}.\n\n"
    );
    evictcast_testkit::generated::assert_generated("docs/reference/flags.md", &page);
}
