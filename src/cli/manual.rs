//! Man pages and shell completions. `deploy/package manual` has this test write them to
//! `$EVICTCAST_MANUAL`, so that the binary need not carry their generators.

use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

/// A man page leaves out what the short help does, unless told otherwise.
fn in_full(command: clap::Command) -> clap::Command {
    command.mut_args(|flag| flag.hide_short_help(false)).mut_subcommands(in_full)
}

#[test]
fn every_flag_is_in_its_man_page_and_in_each_completion() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("EVICTCAST_MANUAL").map_or(scratch.path().into(), PathBuf::from);
    fs::create_dir_all(&folder).unwrap();
    clap_mangen::generate_to(in_full(Cli::command()), &folder).unwrap();
    let completions = [Shell::Bash, Shell::Zsh, Shell::Fish].map(|shell| {
        let file = clap_complete::generate_to(shell, &mut Cli::command(), "evictcast", &folder);
        fs::read_to_string(file.unwrap()).unwrap()
    });

    let mut checked = 0;
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = format!("evictcast-{}.1", command.get_name());
        let page = fs::read_to_string(folder.join(&name)).unwrap().replace("\\-", "-");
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
