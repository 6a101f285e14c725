//! Completion for `kubectl evictcast`. kubectl runs `kubectl_complete-evictcast` with the words so
//! far, and reads a candidate from each line, and then a directive.

use clap::{Arg, Command, ValueHint};
use evictcast_formats::base::program;

/// Cobra's directives.
const OFFER_FILES: &str = ":0\n";
const OFFER_NO_FILES: &str = ":4\n";

/// The words to complete, if that is what we were run for.
pub(super) fn request() -> Option<Vec<String>> {
    let mut words = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    (program::file_name().starts_with("kubectl_complete-") || words.next()? == "__complete")
        .then(|| words.collect())
}

pub(super) fn answer(mut root: Command, words: &[String]) -> String {
    root.build();
    let (partial, before) = words
        .split_last()
        .map_or(("", words), |(last, before)| (last, before));
    let command = before
        .iter()
        .find_map(|word| root.find_subcommand(word))
        .unwrap_or(&root);
    let flags = || {
        command
            .get_arguments()
            .filter(|flag| !flag.is_hide_set() && !flag.is_positional())
    };
    let named = |word: &str| {
        let is_it = |flag: &&Arg| {
            flag.get_long() == word.strip_prefix("--")
                || flag
                    .get_short()
                    .is_some_and(|short| word == format!("-{short}"))
        };
        flags()
            .find(is_it)
            .filter(|flag| flag.get_action().takes_values())
    };
    let value = match partial.split_once('=') {
        Some((flag, start)) => named(flag).zip(Some(start)),
        None => before
            .last()
            .and_then(|word| named(word))
            .filter(|flag| !flag.is_require_equals_set())
            .zip(Some(partial)),
    };
    let described = |name: String, help: Option<&clap::builder::StyledStr>| {
        format!(
            "{name}\t{}",
            help.map(ToString::to_string)
                .unwrap_or_default()
                .lines()
                .next()
                .unwrap_or_default()
        )
    };
    let is_path = |argument: &Arg| argument.get_value_hint() == ValueHint::AnyPath;
    let (candidates, start, takes_files): (Vec<String>, _, _) = match value {
        Some((flag, start)) => (
            flag.get_possible_values()
                .iter()
                .map(|value| value.get_name().to_owned())
                .collect(),
            start,
            is_path(flag),
        ),
        None if partial.starts_with('-') => (
            flags()
                .filter_map(|flag| {
                    Some(described(
                        format!("--{}", flag.get_long()?),
                        flag.get_help(),
                    ))
                })
                .collect(),
            partial,
            false,
        ),
        None => {
            let commands = command
                .get_subcommands()
                .filter(|command| !command.is_hide_set());
            let commands = commands
                .map(|command| described(command.get_name().to_owned(), command.get_about()));
            (
                commands.collect(),
                partial,
                command.get_positionals().any(is_path),
            )
        }
    };
    let lines = candidates
        .iter()
        .filter(|candidate| candidate.starts_with(start))
        .map(|candidate| format!("{candidate}\n"));
    lines.collect::<String>()
        + if takes_files {
            OFFER_FILES
        } else {
            OFFER_NO_FILES
        }
}
