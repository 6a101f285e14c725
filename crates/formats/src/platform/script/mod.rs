//! Finds the kubelet's flags in a script, a unit or an environment file. Each is split into words
//! by its own rules.

mod flags;
mod shell;

use std::collections::BTreeMap;

use flags::{Context, FlagReader, Whose};
use shell::{CommandLine, Token};

use super::mime::Excerpt;
use super::part::Part;
use super::schema::{Platform, Syntax};
use super::table::FLAGS;
use super::unread::{self, names_a_setting};
use super::value::with_flag;
use crate::systemd::{self, env_file, is_variable_name};

pub(super) struct Script {
    /// What its own flags come to.
    pub part: Part,
    pub here_documents: Vec<Excerpt>,
}

/// Whether its first line or its sections say that it is a script or a unit.
pub(super) fn is_declared(text: &str) -> bool {
    is_shell(text) || is_unit(text)
}

fn is_shell(text: &str) -> bool {
    text.trim_start().starts_with("#!")
}

fn is_unit(text: &str) -> bool {
    !is_shell(text)
        && !text.contains("<<")
        && text.lines().any(|line| line.trim_end() == "[Service]")
}

fn is_environment_file(text: &str) -> bool {
    !is_shell(text) && env_file::is_all_assignments(text)
}

/// Where a script stands.
pub(super) struct Surroundings<'a> {
    /// Those of the whole file.
    pub lines: &'a [&'a str],
    pub hint: Option<&'static Platform>,
    pub is_named_as_shell: bool,
}

impl Surroundings<'_> {
    /// Whether the file has the kubelet's own at this path, as one for cloud-init or Butane may.
    fn write(&self, path: &str) -> bool {
        let gives_path = |line: &&str| {
            let value = line.trim_start_matches([' ', '-']).strip_prefix("path:");
            value.is_some_and(|value| value.trim().trim_matches(['"', '\'']) == path)
        };
        self.lines.iter().any(gives_path)
            && self
                .lines
                .iter()
                .any(|line| line.contains("KubeletConfiguration"))
    }
}

/// `place` gives the line in the file of a line of `text`.
pub(super) fn read(text: &str, place: &dyn Fn(u64) -> u64, around: &Surroundings) -> Script {
    let platform = around
        .hint
        .filter(|it| it.syntax == Syntax::Shell)
        .unwrap_or(&FLAGS);
    let lines: Vec<&str> = text.lines().collect();
    let mut script = Reading {
        flags: FlagReader::new(Part::new(platform)),
        lines: (1..).map(place).zip(lines.iter().copied()).collect(),
        here_documents: Vec::new(),
        written_files: Vec::new(),
    };
    if is_unit(text) {
        script.read_unit(text);
    } else if is_environment_file(text) {
        script.read_environment(text);
    } else {
        // Without a first line that says so, it may be a bare list of flags, as MicroK8s has.
        script.read_commands(
            &lines,
            around.is_named_as_shell || is_shell(text) || text.contains("<<"),
        );
    }
    script.finish(around)
}

struct Reading<'a> {
    flags: FlagReader,
    /// Each with its number in the file.
    lines: Vec<(u64, &'a str)>,
    here_documents: Vec<Excerpt>,
    /// The words of the commands that have a here-document, and so the files that those go to.
    written_files: Vec<String>,
}

/// For what begins on one line of the text, and ends before another.
fn context<'a>(lines: &'a [(u64, &'a str)], first: u64, next: Option<u64>) -> Context<'a> {
    let index = |line: u64| {
        usize::try_from(line - 1)
            .unwrap_or(usize::MAX)
            .min(lines.len())
    };
    let end = next.map_or(lines.len(), index).max(index(first));
    Context {
        lines: &lines[index(first)..end],
        command: first.to_string(),
        whose: Whose::Unknown,
        is_assigned: false,
        depth: 0,
    }
}

impl Reading<'_> {
    fn read_unit(&mut self, text: &str) {
        let settings = systemd::service_section(text);
        // As in systemd, a later value of a variable or of the command replaces an earlier one.
        let mut variables: BTreeMap<String, (String, Context)> = BTreeMap::new();
        let mut commands: Vec<(&str, Vec<String>, Context)> = Vec::new();
        for (index, setting) in settings.iter().enumerate() {
            let next = settings.get(index + 1).map(|it| it.line);
            let context = context(&self.lines, setting.line, next);
            let words = systemd::split(&systemd::with_specifiers(&setting.value, "kubelet"));
            match setting.key.as_str() {
                "Environment" if words.is_empty() => variables.clear(),
                "Environment" => {
                    for word in &words {
                        match word
                            .split_once('=')
                            .filter(|(name, _)| is_variable_name(name))
                        {
                            Some((name, value)) => {
                                variables
                                    .insert(name.to_owned(), (value.to_owned(), context.clone()));
                            }
                            None if names_a_setting(word) => {
                                let why = "systemd drops this word, since it stands outside the \
                                           quotes of its variable";
                                self.flags
                                    .part
                                    .note_unused(context.line_of(word), why.to_owned());
                            }
                            None => {}
                        }
                    }
                }
                "ExecStart" if words.is_empty() => commands.retain(|(key, ..)| *key != "ExecStart"),
                key if key.starts_with("Exec") => commands.push((key, words, context)),
                _ => {}
            }
        }
        for (name, (value, context)) in &variables {
            self.flags.read_assignment(name, value, context);
        }
        for (_, words, context) in &commands {
            self.flags.read_command(words, context);
        }
        // With no file to take it from, a variable that is not set is empty.
        if settings.iter().all(|it| it.key != "EnvironmentFile") {
            self.flags.unknown_expansion = None;
        }
    }

    fn read_environment(&mut self, text: &str) {
        let assignments = env_file::parse(text);
        let mut last = BTreeMap::new();
        for (index, assignment) in assignments.iter().enumerate() {
            last.insert(&assignment.name, index);
        }
        for (index, assignment) in assignments.iter().enumerate() {
            if last[&assignment.name] == index {
                let next = assignments.get(index + 1).map(|it| it.number);
                let context = context(&self.lines, assignment.number, next);
                self.flags
                    .read_assignment(&assignment.name, &assignment.value, &context);
            }
        }
    }

    fn read_commands(&mut self, lines: &[&str], is_shell: bool) {
        let commands = shell::command_lines(lines, is_shell);
        let is_flags = |command: &CommandLine| {
            let line = command.lines[0].trim_start();
            line.is_empty() || line.starts_with('#') || line.starts_with("--")
        };
        let is_bare_list = commands.iter().all(is_flags);
        for command in commands {
            let next = command.first_line + command.lines.len() as u64;
            let mut context = context(&self.lines, command.first_line, Some(next));
            let Some(tokens) = command.tokens else {
                if let Some((line, _)) = context.lines.iter().find(|(_, it)| names_a_setting(it)) {
                    self.flags.part.add_doubt(unread::doubt(*line));
                }
                continue;
            };
            // Each line of a bare list belongs to the same command.
            if is_bare_list {
                context.command.clear();
                context.whose = Whose::Kubelets;
            }

            let mut words: Vec<String> = Vec::new();
            let mut is_redirected = false;
            for token in tokens.into_iter().chain([Token::Operator(";")]) {
                match token {
                    Token::Word(target) if std::mem::take(&mut is_redirected) => {
                        if !command.here_documents.is_empty() {
                            self.written_files.push(target);
                        }
                    }
                    Token::Word(word) => words.push(word),
                    Token::GluedRedirection if is_threshold_flag(&words) => {
                        let why = "the shell takes < for a redirection; put the value in quotes";
                        let line = context
                            .line_of("--eviction-hard")
                            .max(context.line_of("--eviction-soft"));
                        self.flags.part.refuse(line, why.to_owned());
                        words.clear();
                    }
                    // The command goes on after a redirection, such as `2>&1`.
                    Token::GluedRedirection | Token::Operator("<" | ">") => is_redirected = true,
                    Token::Operator("&") if is_redirected => {}
                    Token::Operator(_) => {
                        if !command.here_documents.is_empty() {
                            self.written_files.extend(words.iter().cloned());
                        }
                        self.flags
                            .read_command(&std::mem::take(&mut words), &context);
                        if is_shell {
                            context.command.push(';');
                        }
                    }
                }
            }
            self.here_documents.extend(command.here_documents);
        }
    }

    fn finish(mut self, around: &Surroundings) -> Script {
        self.flags.doubt_rival_commands();
        let FlagReader {
            mut part,
            unknown_expansion,
            config_files,
            ..
        } = self.flags;
        if let Some(line) = unknown_expansion {
            part.note_all_computed("some of the kubelet's flags", line);
        }
        for (path, flag, line) in config_files {
            let is_written = self
                .written_files
                .iter()
                .any(|written| written.starts_with(&path));
            if !is_written && !around.write(&path) {
                part.add_doubt(unread::unread_config(flag.trim_start_matches('-'), line));
            }
        }
        Script {
            part,
            here_documents: self.here_documents,
        }
    }
}

/// Whether the last word is the start of the value of a flag that has thresholds.
fn is_threshold_flag(words: &[String]) -> bool {
    let is_flag = |word: &str| {
        let name = word
            .trim_start_matches('-')
            .split('=')
            .next()
            .unwrap_or_default();
        word.starts_with("--") && with_flag(name).is_some() && unread::names_a_threshold(name)
    };
    match words {
        [.., last] if last.contains('=') => is_flag(last),
        [.., flag, _] => is_flag(flag) && !flag.contains('='),
        _ => false,
    }
}
