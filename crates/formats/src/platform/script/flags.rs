//! Picks the kubelet's flags out of the words of a command, wherever a wrapper has put them.

use std::collections::BTreeSet;

use evictcast_signals::Key;

use crate::platform::computed::is_computed;
use crate::platform::part::{Flag, LineNote, Part, rival_flags};
use crate::platform::table::{EKS_BOOTSTRAP, K3D, K3S_COMMAND};
use crate::platform::unread::{self, names_a_setting, without_comment};
use crate::platform::value::with_flag;
use crate::systemd::is_variable_name;

/// Their values are words for the kubelet, or for a program that starts it.
const TAKING_WORDS: [&str; 3] = ["--kubelet-extra-args", "--k3s-extra-args", "-c"];
/// Each of their values is one argument of k3s, and k3d lets a filter of nodes follow it.
const OF_K3D: [&str; 3] = ["--k3s-arg", "--k3s-agent-arg", "--k3s-server-arg"];
/// Words within a word within a word are as deep as any wrapper goes.
const MOST_DEPTH: u8 = 4;

/// Where some words stand.
#[derive(Clone)]
pub(super) struct Context<'a> {
    /// Those of the whole command, each with its number in the file.
    pub lines: &'a [(u64, &'a str)],
    /// Tells the commands apart, of which only one may run on a node.
    pub command: String,
    /// Whether each word is an argument of the kubelet's.
    pub is_kubelets: bool,
    pub depth: u8,
}

impl Context<'_> {
    /// The line that has this text as a whole word, or else the command's first.
    pub(super) fn line_of(&self, text: &str) -> u64 {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let has_it = |line: &str| {
            let mut places = without_comment(line).match_indices(text);
            places.any(|(at, _)| !line[at + text.len()..].starts_with(is_in_name))
        };
        let found = self.lines.iter().find(|(_, line)| has_it(line));
        found
            .or(self.lines.first())
            .map_or(1, |(number, _)| *number)
    }

    fn within(&self, is_kubelets: bool) -> Self {
        Self {
            is_kubelets,
            depth: self.depth + 1,
            ..self.clone()
        }
    }
}

pub(super) struct FlagReader {
    pub part: Part,
    /// For each of the part's flags, the command that gives it.
    commands: Vec<String>,
    /// The variables whose values the text shows.
    pub assigned: BTreeSet<String>,
    /// The variables that are put among the kubelet's arguments, each with its line.
    pub expanded: Vec<(String, u64)>,
    /// The files that the kubelet is given, each with the flag and its line.
    pub config_files: Vec<(String, String, u64)>,
}

impl FlagReader {
    pub(super) fn new(part: Part) -> Self {
        Self {
            part,
            commands: Vec::new(),
            assigned: BTreeSet::new(),
            expanded: Vec::new(),
            config_files: Vec::new(),
        }
    }

    pub(super) fn read_words(&mut self, words: &[String], context: &Context) {
        let mut context = context.clone();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let (name, joined) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (word.as_str(), None),
            };
            let key = name.strip_prefix("--").and_then(with_flag);
            let is_wrapper =
                TAKING_WORDS.contains(&name) || OF_K3D.contains(&name) || name == "--kubelet-arg";
            let takes_next =
                name.starts_with('-') && joined.is_none() && !key.is_some_and(Key::is_switch);
            let next = words.next_if(|next| takes_next && (is_wrapper || !next.starts_with("--")));
            let value = joined.or(next.map(String::as_str));

            if let Some(key) = key {
                self.add(key, value, false, &context);
            } else if is_wrapper {
                self.read_wrapper(name, value.unwrap_or_default(), &context);
            } else if context.is_kubelets && matches!(name, "--config" | "--config-dir") {
                let path = value.unwrap_or_default().to_owned();
                self.config_files
                    .push((path, name.to_owned(), context.line_of(name)));
            } else if let Some(value) = joined.filter(|_| is_variable_name(name)) {
                self.read_assignment(name, value, &context);
            } else if context.is_kubelets && !name.starts_with('-') && is_computed(word) {
                let variable = word.trim_matches(['$', '{', '}', '[', '@', ']']);
                self.expanded
                    .push((variable.to_owned(), context.line_of(word)));
            } else {
                for text in [Some(word), next].into_iter().flatten() {
                    self.pass_over(text, &context);
                    context.is_kubelets |=
                        text.rsplit('/').next() == Some("kubelet") && context.is_program(text);
                }
            }
        }
    }

    /// A word that we cannot place may do anything with a setting that it names.
    fn pass_over(&mut self, word: &str, context: &Context) {
        if let Some(text) = word.lines().find(|line| names_a_setting(line)) {
            let named = context.lines.iter().find(|(_, line)| names_a_setting(line));
            let line = named.map_or_else(|| context.line_of(text), |(number, _)| *number);
            self.part.add_doubt(unread::doubt(line));
        }
    }

    pub(super) fn read_assignment(&mut self, name: &str, value: &str, context: &Context) {
        let upper = name.to_uppercase();
        let is_kubelets = upper.contains("KUBELET")
            && ["ARGS", "OPTS", "FLAGS"]
                .iter()
                .any(|it| upper.contains(it));
        // What is computed is no more known for having been given a name.
        if !is_computed(value) || is_kubelets {
            self.assigned.insert(name.to_owned());
        }
        self.pass_over(name, context);
        self.read_text(value, &context.within(is_kubelets));
    }

    fn read_text(&mut self, text: &str, context: &Context) {
        match shlex::split(text).filter(|_| context.depth <= MOST_DEPTH) {
            Some(words) => self.read_words(&words, context),
            None => self.pass_over(text, context),
        }
    }

    fn read_wrapper(&mut self, name: &str, value: &str, context: &Context) {
        if name == "--kubelet-arg" {
            if *self.part.platform != K3D {
                self.part.platform = &K3S_COMMAND;
            }
            return self.read_k3s_flag(value, context);
        }
        if OF_K3D.contains(&name) {
            self.part.platform = &K3D;
            let (argument, nodes) = value.split_once('@').unwrap_or((value, ""));
            let mut inner = context.within(false);
            inner.command += nodes;
            return self.read_words(&[argument.to_owned()], &inner);
        }
        let is_kubelets = name == "--kubelet-extra-args";
        let is_k0s = context.lines.iter().any(|(_, line)| line.contains("k0s"));
        if is_kubelets && !is_k0s {
            self.part.platform = &EKS_BOOTSTRAP;
        }
        self.read_text(value, &context.within(is_kubelets));
    }

    /// k3s takes one flag without its dashes, and adds `name+=value` to its own.
    fn read_k3s_flag(&mut self, flag: &str, context: &Context) {
        let flag = flag.trim_start_matches('-');
        let (name, value) = flag
            .split_once('=')
            .map_or((flag, None), |(name, value)| (name, Some(value)));
        match with_flag(name.trim_end_matches('+')) {
            Some(key) => self.add(key, value, name.ends_with('+'), context),
            None if is_computed(name) => {
                self.part
                    .note_all_computed("a flag of the kubelet", context.line_of(flag));
            }
            None => self.read_words(&[format!("--{flag}")], &context.within(true)),
        }
    }

    fn add(&mut self, key: Key, value: Option<&str>, is_added: bool, context: &Context) {
        let name = key.flag().unwrap_or_default();
        let line = context.line_of(name);
        let doubt = |why| LineNote { line, why };
        if value.is_some_and(is_computed) {
            return self
                .part
                .note_computed(key, &format!("the value of --{name}"), line);
        }
        if value.is_some_and(|it| it.ends_with(',')) {
            let why = format!("the value of --{name} on line {line} runs on past a space");
            return self.part.add_doubt(doubt(why));
        }
        let mut earlier = self.part.flags.iter().zip(&self.commands);
        let rival = earlier.find(|(flag, command)| {
            flag.key == key && **command != context.command && flag.value.as_deref() != value
        });
        if let Some((first, _)) = rival {
            return self.part.add_doubt(rival_flags(first, line));
        }
        // The same flag for another group of nodes would otherwise count twice.
        let is_known = |flag: &Flag| flag.key == key && flag.value.as_deref() == value;
        if !self.part.flags.iter().any(is_known) {
            self.commands.push(context.command.clone());
            self.part.flags.push(Flag {
                key,
                value: value.map(str::to_owned),
                line,
                is_added,
            });
        }
    }
}

impl Context<'_> {
    /// `systemctl restart kubelet` and `mkdir /var/lib/kubelet` only name it.
    fn is_program(&self, word: &str) -> bool {
        let is_followed_by_argument = |line: &str| {
            let mut places = line.match_indices(word);
            places.any(|(at, _)| {
                let rest = line[at + word.len()..]
                    .trim_start_matches(['"', '\''])
                    .trim_start();
                rest.trim_start_matches('"').starts_with(['-', '$', '\\'])
            })
        };
        let is_systemctls = self
            .lines
            .iter()
            .any(|(_, line)| line.contains("systemctl"));
        !is_systemctls
            && self
                .lines
                .iter()
                .any(|(_, line)| is_followed_by_argument(line))
    }
}
