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
    let is_asked =
        program::file_name().starts_with("kubectl_complete-") || words.next()? == "__complete";
    is_asked.then(|| words.collect())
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

    if let Some((name, start)) = partial.split_once('=') {
        if let Some(flag) = flag_with_value(command, name) {
            return values(flag, start);
        }
    } else if let Some(name) = before.last()
        && let Some(flag) = flag_with_value(command, name)
        && !flag.is_require_equals_set()
    {
        return values(flag, partial);
    }
    if partial.starts_with('-') {
        let flags = flags(command).filter_map(|flag| {
            Some(described(
                &format!("--{}", flag.get_long()?),
                flag.get_help(),
            ))
        });
        return offer(flags, partial, false);
    }
    let commands = command
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .map(|command| described(command.get_name(), command.get_about()));
    offer(commands, partial, command.get_positionals().any(is_path))
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command
        .get_arguments()
        .filter(|flag| !flag.is_hide_set() && !flag.is_positional())
}

/// The flag that a word such as `--node` or `-n` names, if it takes a value.
fn flag_with_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |flag: &&Arg| {
        flag.get_long() == word.strip_prefix("--")
            || flag
                .get_short()
                .is_some_and(|short| word == format!("-{short}"))
    };
    flags(command)
        .find(is_named)
        .filter(|flag| flag.get_action().takes_values())
}

fn is_path(argument: &Arg) -> bool {
    argument.get_value_hint() == ValueHint::AnyPath
}

fn values(flag: &Arg, start: &str) -> String {
    let values = flag.get_possible_values();
    offer(
        values.iter().map(|value| value.get_name().to_owned()),
        start,
        is_path(flag),
    )
}

fn described(name: &str, help: Option<&clap::builder::StyledStr>) -> String {
    let help = help.map(ToString::to_string).unwrap_or_default();
    format!("{name}\t{}", help.lines().next().unwrap_or_default())
}

fn offer(candidates: impl Iterator<Item = String>, start: &str, takes_files: bool) -> String {
    let mut answer = String::new();
    for candidate in candidates.filter(|candidate| candidate.starts_with(start)) {
        answer += &candidate;
        answer.push('\n');
    }
    answer
        + if takes_files {
            OFFER_FILES
        } else {
            OFFER_NO_FILES
        }
}
