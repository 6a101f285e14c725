//! Picks the kubelet's flags out of the words of a command, wherever a wrapper has put them.

use std::collections::{BTreeMap, BTreeSet};

use evictcast_signals::Key;

use crate::platform::computed::is_computed;
use crate::platform::mime::from_base64;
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

/// A command with more is not taken apart, since each flag is looked for in its lines.
const MOST_WORDS: usize = 500;
const BEFORE_A_PROGRAM: [&str; 14] = [
    "if", "then", "else", "elif", "do", "!", "{", "exec", "sudo", "env", "nohup", "export",
    "local", "readonly",
];
/// These may name the kubelet and its flags, and never give it them as they stand.
const ONLY_NAMING: [&str; 9] = [
    "grep",
    "egrep",
    "pgrep",
    "sed",
    "awk",
    "perl",
    "printf",
    "systemctl",
    "journalctl",
];
/// How the kubelet's switches begin that do not bear on eviction. No value follows them.
const OTHER_SWITCHES: [&str; 8] = [
    "--anonymous-auth",
    "--authentication-token-webhook",
    "--enable-",
    "--logtostderr",
    "--protect-kernel-defaults",
    "--register-node",
    "--rotate-",
    "--serialize-image-pulls",
];

/// Whose arguments some words are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Whose {
    Unknown,
    Kubelets,
    /// Those of a program that starts the kubelet, such as k3s.
    Wrappers,
    /// They are a variable's value, or a string of some other file, and may go anywhere.
    Variables,
}

/// Where some words stand.
#[derive(Clone)]
pub(super) struct Context<'a> {
    /// Those of the whole command, each with its number in the file.
    pub lines: &'a [(u64, &'a str)],
    /// Tells the commands apart, of which only one may run on a node.
    pub command: String,
    pub whose: Whose,
    /// Whether they go into a variable, and so may be only a part of a command.
    pub is_assigned: bool,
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

    fn within(&self, whose: Whose) -> Self {
        Self {
            whose,
            depth: self.depth + 1,
            ..self.clone()
        }
    }
}

pub(super) struct FlagReader {
    pub part: Part,
    /// For each command that starts a kubelet, the flags that it gives.
    commands: BTreeMap<String, Vec<Flag>>,
    /// The variables whose values the text has shown so far.
    assigned: BTreeSet<String>,
    /// The first line that puts any other variable among the kubelet's arguments.
    pub unknown_expansion: Option<u64>,
    /// The files that the kubelet is given, each with the flag and its line.
    pub config_files: Vec<(String, String, u64)>,
}

fn base_name(word: &str) -> &str {
    let file = word.rsplit('/').next().unwrap_or(word);
    file.split(':').next().unwrap_or(file)
}

/// The program that a command runs, past its assignments and such words as `exec`.
fn program_of(words: &[String]) -> Option<&str> {
    let is_assignment = |word: &str| {
        word.split_once('=')
            .is_some_and(|(name, _)| is_variable_name(name))
    };
    let mut words = words.iter().map(String::as_str);
    words
        .find(|word| !is_assignment(word) && !BEFORE_A_PROGRAM.contains(word))
        .map(base_name)
}

impl FlagReader {
    pub(super) fn new(part: Part) -> Self {
        Self {
            part,
            commands: BTreeMap::new(),
            assigned: BTreeSet::new(),
            unknown_expansion: None,
            config_files: Vec::new(),
        }
    }

    /// For the words of one command.
    pub(super) fn read_command(&mut self, words: &[String], context: &Context) {
        let program = program_of(words).unwrap_or_default();
        // A flag in the place of the program has lost the backslash on the line before it.
        let is_stray = context.whose == Whose::Unknown && program.starts_with('-');
        if words.len() > MOST_WORDS || is_stray || ONLY_NAMING.contains(&program) {
            for word in words {
                self.pass_over(word, context);
            }
        } else {
            let only_prints = program == "echo";
            self.read_words(words, context, only_prints);
        }
    }

    /// With `only_prints`, no word starts a kubelet, though one may be a line for its environment.
    fn read_words(&mut self, words: &[String], context: &Context, only_prints: bool) {
        let mut context = context.clone();
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            let (name, joined) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (word.as_str(), None),
            };
            let key = name.strip_prefix("--").and_then(with_flag);
            let is_wrapper = !only_prints
                && (TAKING_WORDS.contains(&name)
                    || OF_K3D.contains(&name)
                    || name == "--kubelet-arg");
            let is_switch = key.is_some_and(Key::is_switch)
                || OTHER_SWITCHES.iter().any(|start| name.starts_with(start));
            let takes_next = name.starts_with('-') && joined.is_none() && !is_switch;
            let next = words.next_if(|next| takes_next && (is_wrapper || !next.starts_with("--")));
            let value = joined.or(next.map(String::as_str));

            if let Some(key) =
                key.filter(|_| matches!(context.whose, Whose::Kubelets | Whose::Variables))
            {
                self.add(key, value, false, &context);
            } else if is_wrapper {
                self.read_wrapper(name, value.unwrap_or_default(), &context);
            } else if context.whose == Whose::Kubelets
                && matches!(name, "--config" | "--config-dir")
            {
                let path = value.unwrap_or_default().to_owned();
                self.config_files
                    .push((path, name.to_owned(), context.line_of(name)));
            } else if let Some(value) = joined.filter(|_| is_variable_name(name)) {
                self.read_assignment(name, value, &context);
            } else if matches!(context.whose, Whose::Kubelets | Whose::Wrappers)
                && !name.starts_with('-')
                && is_computed(word)
            {
                let variable = word.trim_matches(['$', '{', '}', '[', '@', ']']);
                if !self.assigned.contains(variable) && self.unknown_expansion.is_none() {
                    self.unknown_expansion = Some(context.line_of(word));
                }
            } else {
                for text in [Some(word), next].into_iter().flatten() {
                    self.pass_over(text, &context);
                }
                let last = next.unwrap_or(word);
                let following = words.peek().map_or("", |it| it.as_str());
                if only_prints || context.whose == Whose::Kubelets {
                    continue;
                }
                if is_the_kubelet(last) && following.starts_with(['-', '$', '`']) {
                    context.whose = Whose::Kubelets;
                } else if base_name(last) == "k3s" && ["server", "agent"].contains(&following) {
                    context.whose = Whose::Wrappers;
                } else if last.ends_with("eks/bootstrap.sh") {
                    context.whose = Whose::Wrappers;
                    // The cluster's name.
                    words.next_if(|name| !name.starts_with('-'));
                }
            }
        }
    }

    /// A word that we cannot place may do anything with a setting that it names.
    fn pass_over(&mut self, word: &str, context: &Context) {
        if self.part.doubt.is_some() {
            return;
        }
        let decoded = from_base64(word).unwrap_or_default();
        if word.lines().chain(decoded.lines()).any(names_a_setting) {
            let named = context.lines.iter().find(|(_, line)| names_a_setting(line));
            let line = named.map_or_else(|| context.line_of(word), |(number, _)| *number);
            self.part.add_doubt(unread::doubt(line));
        }
    }

    pub(super) fn read_assignment(&mut self, name: &str, value: &str, context: &Context) {
        let upper = name.to_uppercase();
        let is_kubelets = upper.contains("KUBELET")
            && ["ARGS", "OPTS", "FLAGS"]
                .iter()
                .any(|it| upper.contains(it));
        self.pass_over(name, context);
        let mut inner = context.within(if is_kubelets {
            Whose::Kubelets
        } else {
            Whose::Variables
        });
        inner.is_assigned = true;
        self.read_text(value, &inner);
        // What is computed is no more known for having been given a name.
        if !is_computed(value) || is_kubelets {
            self.assigned.insert(name.to_owned());
        } else {
            self.assigned.remove(name);
        }
    }

    /// Only one of several commands may run on a node. If they differ, none can be judged.
    pub(super) fn doubt_rival_commands(&mut self) {
        let values = |flags: &[Flag]| -> BTreeSet<_> {
            flags.iter().map(|it| (it.key, it.value.clone())).collect()
        };
        let mut commands: Vec<&Vec<Flag>> = self.commands.values().collect();
        commands.sort_by_key(|flags| flags[0].line);
        let Some(first) = commands.first() else {
            return;
        };
        if let Some(rival) = commands.iter().find(|it| values(it) != values(first)) {
            let line = rival[0].line;
            let why = format!(
                "lines {} and {line} give the kubelet different flags, and either may be the one \
                 that counts",
                first[0].line
            );
            self.part.add_doubt(LineNote { line, why });
            self.part.flags.clear();
        }
    }

    fn read_text(&mut self, text: &str, context: &Context) {
        match shlex::split(text).filter(|_| context.depth <= MOST_DEPTH) {
            Some(words) => self.read_command(&words, context),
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
            let mut inner = context.within(Whose::Wrappers);
            inner.command += nodes;
            return self.read_command(&[argument.to_owned()], &inner);
        }
        let is_kubelets = name == "--kubelet-extra-args";
        let is_k0s = context.lines.iter().any(|(_, line)| line.contains("k0s"));
        if is_kubelets && !is_k0s {
            self.part.platform = &EKS_BOOTSTRAP;
        }
        let mut inner = context.within(match name {
            "-c" => Whose::Unknown,
            _ if is_kubelets => Whose::Kubelets,
            _ => Whose::Wrappers,
        });
        // bootstrap.sh keeps only the last of these, so each counts as a command of its own.
        if is_kubelets {
            inner.command += value;
        }
        self.read_text(value, &inner);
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
            None => self.read_command(&[format!("--{flag}")], &context.within(Whose::Kubelets)),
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
        let flag = Flag {
            key,
            value: value.map(str::to_owned),
            line,
            is_added,
        };
        let mut earlier = self.part.flags.iter().filter(|it| it.key == key);
        if context.is_assigned || self.commands.is_empty() {
            let is_own_command = |it: &Flag| it.line == line;
            if let Some(first) = earlier
                .clone()
                .find(|it| it.value != flag.value && !is_own_command(it))
            {
                return self.part.add_doubt(rival_flags(first, line));
            }
        }
        if !context.is_assigned {
            self.commands
                .entry(context.command.clone())
                .or_default()
                .push(flag.clone());
        }
        // The same flag for another group of nodes would otherwise count twice.
        if !earlier.any(|it| it.value == flag.value) && self.part.flags.len() < MOST_WORDS {
            self.part.flags.push(flag);
        }
    }
}

/// It may also be run as an image, whose name a variable holds.
fn is_the_kubelet(word: &str) -> bool {
    base_name(word) == "kubelet" || (word.starts_with('$') && word.contains("KUBELET"))
}
