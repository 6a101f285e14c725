//! Finds the kubelet's flags in a script, an environment file or a unit.

use evictcast_signals::Key;

use super::part::Flag;
use super::unread;
use super::unread::{names_a_setting, without_comment};
use super::value::with_flag;

#[derive(Default)]
pub(super) struct Script {
    /// Those that bear on eviction.
    pub flags: Vec<Flag>,
    /// Why they may not be all that it sets.
    pub doubt: Option<String>,
}

/// `place` gives the line in the file of a line of `text`.
pub(super) fn read(text: &str, place: &dyn Fn(u64) -> u64) -> Script {
    let mut script = Script::default();
    let mut is_about_kubelet = false;
    for (line, number) in text.lines().map(without_comment).zip(1..) {
        is_about_kubelet |= line.to_lowercase().contains("kubelet");
        script.read_line(line, place(number), is_about_kubelet);
        is_about_kubelet &= line.trim_end().ends_with('\\');
    }
    script
}

impl Script {
    /// Whether the text has any flag of ours, whatever could be made of it.
    pub(super) fn has_flags(text: &str) -> bool {
        let mut all = text.lines().map(without_comment).flat_map(flags_on);
        all.any(|(name, _)| with_flag(name).is_some())
    }

    /// `is_about_kubelet` is of the whole command, which may have begun on an earlier line.
    fn read_line(&mut self, line: &str, number: u64, is_about_kubelet: bool) {
        for (name, rest) in flags_on(line) {
            if let Some(key) = with_flag(name) {
                self.add(key, rest, number);
            } else if matches!(name, "config" | "config-dir") && is_about_kubelet {
                self.add_doubt(unread_config(name, number));
            }
        }

        let mut words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
        if words.any(|word| !word.starts_with("--") && names_a_setting(word)) {
            self.add_doubt(unread::doubt(number));
        }
    }

    fn add(&mut self, key: Key, rest: &str, line: u64) {
        let value = value_of(key, rest);
        let text = value.as_deref().unwrap_or_default();
        let name = key.flag().unwrap_or_default();
        let runs_on = text.ends_with(',')
            || rest.trim_end().ends_with('\\') && text.is_empty() && value.is_some();
        if text.contains(['$', '`', '{']) {
            self.add_doubt(format!("line {line} computes the value of --{name}"));
        } else if runs_on {
            self.add_doubt(format!(
                "the value of --{name} on line {line} runs on past a space or the end of the line"
            ));
        } else {
            if let Some(earlier) = self
                .flags
                .iter()
                .find(|flag| flag.key == key && flag.line != line && flag.value != value)
            {
                let first = earlier.line;
                self.add_doubt(format!(
                    "lines {first} and {line} both give --{name}, and either may be the one that \
                     runs"
                ));
            }
            self.flags.push(Flag {
                key,
                value,
                line,
                is_added: false,
            });
        }
    }

    fn add_doubt(&mut self, why: String) {
        self.doubt.get_or_insert(why);
    }
}

pub(super) fn unread_config(flag: &str, line: u64) -> String {
    format!("line {line} gives the kubelet --{flag}, and that file was not read")
}

/// The name of each flag, with what follows it on the line.
fn flags_on(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.match_indices("--").map(|(start, _)| {
        let rest = &line[start + 2..];
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        rest.split_at(rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()))
    })
}

/// `rest` is what follows the flag's name on its line.
fn value_of(key: Key, rest: &str) -> Option<String> {
    let value = match rest.strip_prefix('=') {
        Some(value) => value,
        None if key.is_switch() => return None,
        None => rest.trim_start(),
    };
    let is_quote = |c: char| c == '"' || c == '\'';
    let value = value.trim_start_matches(|c| is_quote(c) || c == '\\');
    let end = value
        .find(|c: char| c.is_whitespace() || is_quote(c))
        .unwrap_or(value.len());
    // A shell needs a backslash before <, and a unit needs % twice.
    Some(value[..end].replace('\\', "").replace("%%", "%"))
}
