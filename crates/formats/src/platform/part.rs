//! The kubelet's part of a platform's file, for one group of nodes, in the kubelet's own names.

use std::collections::BTreeSet;

use evictcast_signals::{Key, Signal, Version, closest};
use serde_json::{Value, json};

use super::computed::{has_computed, is_computed, is_computed_key, is_expression};
use super::limits::{self, number};
use super::misplaced::stray_signal;
use super::schema::{Field, Form, Platform, Rule, Shape, Syntax};
use super::table::{EKS_BOOTSTRAP, KUBELET};
use super::tree::Tree;
use super::unread::unread_config;
use super::value::{joint, native, plain, with_field, with_flag};
use super::write::Spot;
use crate::base::text::{list, suggestion};
use crate::platform::limits::OutOfRange;

pub(super) const HAS_NO_BOOTSTRAP_SCRIPT: &str =
    "Amazon Linux 2023 has no bootstrap.sh; put the settings in a NodeConfig";

/// One field, or one entry of a field that is a map.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Piece {
    pub field: String,
    pub entry: Option<String>,
    pub value: Value,
    pub line: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Flag {
    pub key: Key,
    pub value: Option<String>,
    pub line: u64,
    /// Whether it is written `name+=value`, which k3s adds to its own flag.
    pub is_added: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Part {
    pub platform: &'static Platform,
    /// The node group, class or profile.
    pub name: Option<String>,
    /// Where the group begins.
    pub line: u64,
    pub spot: Spot,
    pub pieces: Vec<Piece>,
    pub flags: Vec<Flag>,
    /// The settings whose values the file leaves to some other program.
    pub computed: Vec<Key>,
    /// Whether it has no header, so that it is unknown what it is laid over.
    pub is_fragment: bool,
    /// What the platform needs before it takes this file.
    pub needs: BTreeSet<&'static str>,
    pub version: Option<Version>,
    /// What the platform would refuse.
    pub faults: Vec<LineNote>,
    /// What is written to no effect.
    pub unused: Vec<LineNote>,
    /// Why there may be settings that the file does not show.
    pub doubt: Option<LineNote>,
    /// Whether it has OpenShift size `systemReserved` for each node.
    pub is_auto_sized: bool,
    /// The keys that were looked at, each with its line.
    pub seen: BTreeSet<(u64, String)>,
}

/// What is wrong on one line of the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LineNote {
    pub line: u64,
    pub why: String,
}

fn has_expression(reservation: &Tree) -> bool {
    let mut amounts = reservation.entries().iter();
    amounts.any(|(_, amount)| amount.text("").is_some_and(is_expression))
}

/// Whether a key means nothing anywhere but among the kubelet's settings of eviction.
pub(crate) fn is_telling(name: &str) -> bool {
    let key = with_field(name).or(with_flag(name));
    key.is_some_and(|key| {
        joint(key).is_some()
            || matches!(
                key,
                Key::TransitionPeriod | Key::MergeDefaults | Key::ImageGcHigh | Key::PodPidsLimit
            )
    })
}

/// For a flag that is given again, with another value, by some other command.
pub(super) fn rival_flags(first: &Flag, line: u64) -> LineNote {
    let name = first.key.flag().unwrap_or_default();
    let first = first.line;
    LineNote {
        line,
        why: format!(
            "lines {first} and {line} both give --{name}, and either may be the one that runs"
        ),
    }
}

impl Part {
    pub(super) fn new(platform: &'static Platform) -> Self {
        Self {
            platform,
            name: None,
            line: 1,
            computed: Vec::new(),
            is_fragment: false,
            needs: BTreeSet::new(),
            spot: Spot::default(),
            pieces: Vec::new(),
            flags: Vec::new(),
            version: None,
            faults: Vec::new(),
            unused: Vec::new(),
            doubt: None,
            is_auto_sized: false,
            seen: BTreeSet::new(),
        }
    }

    /// For a text that may set anything.
    pub(super) fn in_doubt(doubt: LineNote) -> Self {
        Self {
            line: doubt.line,
            doubt: Some(doubt),
            is_fragment: true,
            ..Self::new(&KUBELET)
        }
    }

    /// The first doubt is the one that is told.
    pub(super) fn add_doubt(&mut self, doubt: LineNote) {
        self.doubt.get_or_insert(doubt);
    }

    pub(super) fn distrust_if_fragment(&mut self) {
        if self.is_fragment && self.has_settings() {
            let line = self.first_line_of_settings();
            let why = format!(
                "the settings on line {line} have no header, so it is unknown what reads them"
            );
            self.add_doubt(LineNote { line, why });
        }
    }

    /// For a node whose image does not run bootstrap.sh with what it is given.
    pub(super) fn drop_bootstrap_flags(&mut self, reason: &str) {
        if *self.platform == EKS_BOOTSTRAP
            && let Some(line) = self.flags.first().map(|flag| flag.line)
        {
            let why = format!("these flags do not reach the kubelet, since {reason}");
            self.note_unused(line, why);
            self.flags.clear();
        }
    }

    /// Takes in what another text gives for the same nodes.
    pub(super) fn absorb(&mut self, other: Self) {
        for piece in other.pieces {
            if with_field(&piece.field).is_some_and(|key| self.platform.drops.contains(&key)) {
                let why = format!("{} does not pass this on to the node", self.platform.title);
                self.note_unused(piece.line, why);
            } else {
                self.pieces.push(piece);
            }
        }
        let known = self.flags.clone();
        for flag in other.flags {
            match known.iter().find(|it| it.key == flag.key) {
                Some(same) if same.value == flag.value => {}
                Some(rival) => self.add_doubt(rival_flags(rival, flag.line)),
                None => self.flags.push(flag),
            }
        }
        self.computed.extend(other.computed);
        self.faults.extend(other.faults);
        self.unused.extend(other.unused);
        self.doubt = self.doubt.take().or(other.doubt);
    }

    /// Whether both come from the same lines, as two groups do that add nothing of their own.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.platform == other.platform
            && self.pieces == other.pieces
            && self.flags == other.flags
            && self.faults == other.faults
            && self.unused == other.unused
            && self.doubt == other.doubt
    }

    pub(super) fn has_seen(&self, name: &str, value: &Tree) -> bool {
        self.seen.contains(&(value.line, name.to_owned()))
    }

    pub(super) fn first_line_of_settings(&self) -> u64 {
        let pieces = self
            .pieces
            .iter()
            .filter(|piece| with_field(&piece.field).is_some());
        let lines = pieces
            .map(|piece| piece.line)
            .chain(self.flags.iter().map(|flag| flag.line));
        let doubt = self.doubt.as_ref().map(|note| note.line);
        lines.min().or(doubt).unwrap_or(self.line)
    }

    /// Whether it has anything to judge but defaults. Other programs have flags such as
    /// `--root-dir` too, so only those count that can be nothing but the kubelet's.
    pub(super) fn says_something(&self) -> bool {
        let is_telling_flag = |flag: &Flag| flag.key.flag().is_some_and(is_telling);
        self.flags.iter().any(is_telling_flag)
            || self.pieces.iter().any(|piece| is_telling(&piece.field))
            || self.doubt.is_some()
            || !self.faults.is_empty()
            || !self.unused.is_empty()
    }

    pub(super) fn refuse(&mut self, line: u64, why: String) {
        self.faults.push(LineNote { line, why });
    }

    pub(crate) fn note_unused(&mut self, line: u64, why: String) {
        self.unused.push(LineNote { line, why });
    }

    /// Whether it gives any setting that bears on eviction.
    pub(super) fn has_settings(&self) -> bool {
        !self.flags.is_empty()
            || self
                .pieces
                .iter()
                .any(|piece| with_field(&piece.field).is_some())
    }

    pub(super) fn sets(&self, key: Key) -> bool {
        self.pieces
            .iter()
            .any(|piece| Some(piece.field.as_str()) == key.field())
    }

    /// The last value of a field, or of one of its entries.
    pub(super) fn piece(&self, field: &str, entry: Option<&str>) -> Option<&Piece> {
        self.pieces
            .iter()
            .rfind(|piece| piece.field == field && piece.entry.as_deref() == entry)
    }

    /// Takes settings that are written in the form of `platform`.
    pub(crate) fn add_settings(&mut self, platform: &'static Platform, settings: &Tree) {
        if settings.text("").is_some_and(is_computed) {
            return self.note_all_computed("the kubelet's settings", settings.line);
        }
        if !settings.is_map() && !settings.is_null() {
            self.refuse(
                settings.line,
                "this must be a map of keys and values".to_owned(),
            );
            return;
        }
        let before = self.pieces.len();
        for (name, value) in settings
            .entries()
            .iter()
            .filter(|(_, value)| value.get("$patch").is_none())
        {
            self.seen.insert((value.line, name.clone()));
            if platform.protected.contains(&name.as_str()) {
                self.refuse(value.line, format!("{name} may not be set here; remove it"));
            } else if is_computed_key(name) {
                self.note_all_computed("the name of a setting", value.line);
            } else if has_computed(value) {
                if let Some(key) = platform.key_named(name) {
                    self.note_computed(key, name, value.line);
                }
            } else if let Some(note) = stray_signal(name, value) {
                self.unused.push(note);
            } else if !platform.other_keys.contains(&name.as_str()) {
                match platform.form {
                    Form::Fields(fields) => self.add_own_key(fields, name, value),
                    _ => self.add_native(platform, name, value),
                }
            }
        }
        self.check_limits(platform, before);
        if platform.later_replaces {
            let later = self.pieces.split_off(before);
            let is_merged =
                |field: &str| with_field(field).is_some_and(|key| platform.by_key.contains(&key));
            self.pieces.retain(|piece| {
                is_merged(&piece.field) || later.iter().all(|new| new.field != piece.field)
            });
            self.pieces.extend(later);
        }
    }

    fn add_native(&mut self, platform: &Platform, name: &str, value: &Tree) {
        let key = with_field(name);
        let meant = || {
            closest(name, Key::ALL.iter().filter_map(|key| key.field()))
                .filter(|meant| *meant != name)
        };
        match (platform.form, key) {
            (Form::NativeOnly(keys), Some(key))
                if !keys.contains(&key)
                    && key != Key::MergeDefaults
                    && platform.rules.contains(&Rule::LaterTakesAllFields) =>
            {
                self.needs.insert(
                    "Karpenter 1.15 or later, since it has fields that earlier versions refuse",
                );
                self.add_value(name, value);
            }
            (_, Some(key @ (Key::KubeReserved | Key::SystemReserved)))
                if platform.rules.contains(&Rule::Expressions) && has_expression(value) =>
            {
                self.needs
                    .insert("Karpenter 1.15 or later with its alpha gate for expressions");
                self.computed.push(key);
            }
            (Form::NativeOnly(keys), Some(key))
                if !keys.contains(&key) && !platform.rules.contains(&Rule::LaterTakesAllFields) =>
            {
                self.refuse(
                    value.line,
                    format!("{name} is not a field here; set it in the user data"),
                );
            }
            (_, None)
                if platform.rules.contains(&Rule::NoUnknownFields)
                    && let Some(meant) = meant() =>
            {
                self.refuse(
                    value.line,
                    format!("{name:.80} is not a field; write {meant}"),
                );
            }
            (_, Some(Key::MergeDefaults)) if self.platform.rules.contains(&Rule::DropIn) => {
                self.note_unused(
                    value.line,
                    format!("{name} does nothing here, since these settings go into a drop-in"),
                );
            }
            _ => {
                if name != "apiVersion" && name != "kind" {
                    self.add_value(name, value);
                }
            }
        }
    }

    /// A map gives a piece for each entry, and then an empty one with the line of its own key.
    pub(super) fn add_value(&mut self, field: &str, value: &Tree) {
        let entries = value
            .entries()
            .iter()
            .filter(|(_, entry)| entry.get("$patch").is_none());
        for (name, entry) in entries {
            match entry.entries() {
                [(rest, _), ..] if self.platform.syntax == Syntax::Toml => self.refuse(
                    entry.line,
                    format!(
                        "TOML splits a key at its dot; write \"{name:.40}.{rest:.40}\" in quotes"
                    ),
                ),
                _ if self.is_loose()
                    && let Some(text) = entry.plain() =>
                {
                    self.add(field, Some(name), json!(text), entry.line);
                }
                _ => self.add(field, Some(name), entry.to_json(), entry.line),
            }
        }
        self.add(
            field,
            None,
            if value.is_map() {
                json!({})
            } else {
                value.to_json()
            },
            value.line,
        );
    }

    fn is_loose(&self) -> bool {
        self.platform.rules.contains(&Rule::LooseTypes)
    }

    fn add(&mut self, field: &str, entry: Option<&str>, value: Value, line: u64) {
        self.pieces.push(Piece {
            field: field.to_owned(),
            entry: entry.map(str::to_owned),
            value,
            line,
        });
    }

    fn add_own_key(&mut self, fields: &[Field], name: &str, value: &Tree) {
        let matching: Vec<_> = fields
            .iter()
            .filter(|field| field.outer_key() == name)
            .collect();
        if matching.is_empty() {
            self.add_unknown_key(fields, name, value);
            return;
        }
        let inner_keys: Vec<_> = matching
            .iter()
            .filter_map(|field| field.inner_key())
            .collect();
        for (key, entry) in value.entries() {
            if !inner_keys.is_empty() && !inner_keys.contains(&key.as_str()) {
                self.refuse(
                    entry.line,
                    format!(
                        "{key:.80} is not a key of {name}; use {}",
                        list(&inner_keys)
                    ),
                );
            }
        }
        for field in matching {
            if let Some(value) = value.get(field.inner_key().unwrap_or_default())
                && !value.is_null()
                && let Err(wanted) = self.add_field(field, value)
            {
                self.refuse(value.line, format!("{} must be {wanted}", field.path));
            }
        }
    }

    /// A key that does not bear on eviction passes, unless it looks like a slip for one that does.
    fn add_unknown_key(&mut self, fields: &[Field], name: &str, value: &Tree) {
        if ["max-pods", "kubelet_max_pods"].contains(&name) {
            self.add("maxPods", None, value.to_json(), value.line);
            return;
        }
        let advice = match with_field(name).or(with_flag(name)) {
            Some(key) => match fields.iter().find(|field| field.key == key) {
                Some(field) => format!("write {}", field.path),
                None if is_telling(name) => format!("{} cannot set that", self.platform.title),
                None => return,
            },
            None => match closest(name, fields.iter().map(Field::outer_key)) {
                Some(meant) => format!("write {meant}"),
                None => return,
            },
        };
        let why = format!("{name:.80} is not a key here; {advice}");
        if self.platform.rules.contains(&Rule::NoUnknownFields) {
            self.refuse(value.line, why);
        } else {
            self.note_unused(value.line, why);
        }
    }

    /// The error is what the value should have been.
    fn add_field(
        &mut self,
        &Field { path, key, shape }: &Field,
        value: &Tree,
    ) -> Result<(), &'static str> {
        let field = key.field().unwrap_or_default();
        let line = value.line;
        let is_loose = self.is_loose();
        let text_of = |value: &Tree| {
            if is_loose {
                value.plain()
            } else {
                value.text("").map(str::to_owned)
            }
        };
        let whole = || {
            let quoted = || value.text("").filter(|_| is_loose)?.parse().ok();
            let number = value.scalar().and_then(Value::as_i64).or_else(quoted);
            number.ok_or("a whole number, without quotes")
        };
        match shape {
            Shape::UnlessEmpty if value.to_json() == json!({}) => {}
            Shape::Native | Shape::UnlessEmpty => self.add_value(field, value),
            Shape::Entry(name) => {
                self.add(
                    field,
                    Some(name),
                    json!(text_of(value).ok_or("an amount")?),
                    line,
                );
                self.add(field, None, json!({}), line);
            }
            Shape::Renamed(names) => {
                if !value.is_map() {
                    return Err("a map of keys and values");
                }
                for (name, entry) in value.entries() {
                    match (
                        names.iter().find(|(theirs, _)| theirs == name),
                        text_of(entry).as_deref(),
                    ) {
                        (Some(_), Some("")) => {}
                        (Some(_), None) if entry.is_null() => {}
                        (Some((_, ours)), Some(text)) => {
                            self.add(field, Some(ours), json!(text), entry.line);
                        }
                        (Some(_), None) => self.refuse(
                            entry.line,
                            format!("{path}.{name} must be a string; put it in quotes"),
                        ),
                        (None, _) => {
                            let advice = suggestion(
                                name,
                                names.iter().map(|(theirs, _)| *theirs),
                                names.len(),
                            );
                            self.refuse(
                                entry.line,
                                format!("{name:.80} is not a key of {path}; {advice}"),
                            );
                        }
                    }
                }
                self.add(field, None, json!({}), line);
            }
            Shape::FlagText => {
                let wanted = if joint(key) == Some('<') {
                    "one string, such as memory.available<500Mi,nodefs.available<10%"
                } else {
                    "one string of name=value pairs"
                };
                let is_whole = |text: &&str| {
                    text.split(',').all(|piece| {
                        piece.is_empty() || joint(key).is_some_and(|joint| piece.contains(joint))
                    })
                };
                let map = native(key, value.text("").filter(is_whole).ok_or(wanted)?);
                for (name, entry) in map.as_object().into_iter().flatten() {
                    self.add(field, Some(name), entry.clone(), line);
                }
                self.add(field, None, json!({}), line);
            }
            Shape::LooseNumber => {
                let number = value.plain().and_then(|text| text.parse::<i64>().ok());
                self.add(field, None, json!(number.ok_or("a whole number")?), line);
            }
            Shape::Unit(unit, entry) => {
                self.add(field, entry, json!(format!("{}{unit}", whole()?)), line);
                if entry.is_some() {
                    self.add(field, None, json!({}), line);
                }
            }
            Shape::Policy => {
                let policy = ["None", "Static"].into_iter().find(|policy| {
                    value
                        .text("")
                        .is_some_and(|text| text.eq_ignore_ascii_case(policy))
                });
                self.add(field, None, json!(policy.ok_or("none or static")?), line);
            }
            Shape::NumaTable => {
                let enabled = value.entries().iter().filter(|(_, node)| {
                    node.get("enabled").and_then(Tree::scalar) == Some(&json!(true))
                });
                let nodes = enabled.map(|(id, node)| {
                    let limits = node
                        .entries()
                        .iter()
                        .filter(|(name, _)| name != "enabled")
                        .map(|(name, amount)| (name.clone(), amount.to_json()));
                    Some(json!({
                        "numaNode": id.parse::<u32>().ok()?,
                        "limits": Value::Object(limits.collect()),
                    }))
                });
                self.add(
                    field,
                    None,
                    nodes
                        .collect::<Option<Value>>()
                        .ok_or("a table with a number for each NUMA node")?,
                    line,
                );
            }
        }
        Ok(())
    }

    /// Flags as a map, as a list of `name` and `value`, or as one string or a list of strings.
    pub(crate) fn add_flags(&mut self, flags: &Tree) {
        for (name, values) in flags.entries() {
            self.seen.insert((values.line, name.clone()));
            if name.starts_with('-') && with_flag(name.trim_start_matches('-')).is_some() {
                self.refuse(
                    values.line,
                    format!(
                        "write {name:.80} without its dashes, which are \
                                                  added to it"
                    ),
                );
            }
            for value in values.one_or_many() {
                if let Some(text) = value.plain() {
                    self.add_flag(&format!("{name}={text}"), value.line);
                }
            }
        }
        for pair in flags.items() {
            if let Some(name) = pair.text("name") {
                let value = pair.get("value").and_then(Tree::plain).unwrap_or_default();
                self.add_flag(&format!("{name}={value}"), pair.line);
            }
        }
        for item in flags.one_or_many() {
            let Some(text) = item.plain() else { continue };
            // nodeadm joins its flags with spaces, so one item can hold several.
            for flag in text.split(" --") {
                self.add_flag(flag, item.line);
            }
        }
    }

    fn add_flag(&mut self, text: &str, line: u64) {
        let text = text.trim().trim_start_matches('-');
        let (name, value) = match text.split_once(['=', ' ']) {
            Some((name, value)) => (name, Some(value.to_owned())),
            None => (text, None),
        };
        if self
            .platform
            .protected
            .iter()
            .any(|denied| denied.strip_prefix("--") == Some(name))
        {
            self.refuse(
                line,
                format!("the flag {name} may not be set here; remove it"),
            );
        } else if is_computed(name) {
            self.note_all_computed("a flag of the kubelet", line);
        } else if let Some(key) = with_flag(name.trim_end_matches('+')) {
            if value.as_deref().is_some_and(is_computed) {
                return self.note_computed(key, &format!("the value of --{name}"), line);
            }
            self.flags.push(Flag {
                key,
                value,
                line,
                is_added: name.ends_with('+'),
            });
        } else if name == "config" || name == "config-dir" {
            self.add_doubt(unread_config(name, line));
        } else {
            // Most of the kubelet's flags are unknown to us, so only a likely slip is refused.
            let known = Key::ALL.iter().filter_map(|key| key.flag());
            let misspelt = closest(name, known).filter(|meant| meant.starts_with("evict"));
            if let Some(meant) = with_field(name).and_then(Key::flag).or(misspelt) {
                self.refuse(
                    line,
                    format!(
                        "the kubelet has no flag --{name:.80}, and would not start; write {meant}"
                    ),
                );
            }
        }
    }

    fn check_limits(&mut self, platform: &Platform, from: usize) {
        for Piece {
            field,
            entry,
            value,
            line,
        } in &self.pieces[from..]
        {
            let Some(key) = with_field(field) else {
                continue;
            };
            let entry = entry.as_deref().unwrap_or_default();
            let is_signal = joint(key).is_some()
                && !matches!(key, Key::KubeReserved | Key::SystemReserved)
                && !entry.is_empty();
            let is_copy = Signal::named(entry).is_some()
                && (entry.starts_with("containerfs") || entry.starts_with("allocatable"));
            if is_signal && is_copy && platform.rules.contains(&Rule::SixSignals) {
                let why = format!("{entry} is not a signal that may be set here; remove it");
                self.faults.push(LineNote { line: *line, why });
            } else if let Some(OutOfRange { range, .. }) =
                limits::check(platform.limits, key, entry, &plain(value))
            {
                let name = format!("{field} {entry}");
                let why = format!(
                    "{} is out of range for {}; write {range}",
                    plain(value),
                    name.trim_end()
                );
                self.faults.push(LineNote { line: *line, why });
            }
        }
    }

    /// The rules that look at several settings. `holder` is the document or the item that they are
    /// in.
    pub(crate) fn check_rules(&mut self, holder: &Tree) {
        let has = |rule| self.platform.rules.contains(&rule);
        let mut faults = Vec::new();
        let mut refuse = |line, why| faults.push(LineNote { line, why });
        let entries = self
            .pieces
            .iter()
            .filter_map(|piece| Some((piece, piece.entry.as_deref()?)));
        for (piece, signal) in entries {
            let partner = match piece.field.as_str() {
                "evictionSoft" => "evictionSoftGracePeriod",
                "evictionSoftGracePeriod" => "evictionSoft",
                _ => continue,
            };
            if has(Rule::GracePairs)
                && self.computed.is_empty()
                && self.piece(partner, Some(signal)).is_none()
            {
                refuse(
                    piece.line,
                    format!(
                        "{signal} needs both a soft threshold and a grace period; add the other"
                    ),
                );
            }
            let default = self
                .platform
                .defaults
                .iter()
                .find(|(key, _)| *key == Key::EvictionHard)
                .map(|(key, flag)| native(*key, flag)[signal].clone());
            let hard = self
                .piece("evictionHard", Some(signal))
                .map(|hard| hard.value.clone())
                .or(default)
                .map(|hard| plain(&hard))
                .unwrap_or_default();
            let soft = plain(&piece.value);
            let level = |text| number(Key::EvictionHard, text);
            if has(Rule::SoftAboveHard)
                && piece.field == "evictionSoft"
                && soft.ends_with('%') == hard.ends_with('%')
                && level(&soft)
                    .zip(level(&hard))
                    .is_some_and(|(soft, hard)| soft <= hard)
            {
                refuse(
                    piece.line,
                    format!(
                        "the soft threshold of {signal} must be above the hard one, which is \
                         {hard}"
                    ),
                );
            }
        }
        let is_sized =
            holder.get("spec.autoSizingReserved").and_then(Tree::scalar) == Some(&json!(true));
        if is_sized
            && has(Rule::NoReservationWithAutoSizing)
            && let Some(piece) = self.piece("systemReserved", None)
        {
            refuse(
                piece.line,
                "systemReserved may not stand beside autoSizingReserved: true; remove one"
                    .to_owned(),
            );
        }
        if let Some(args) = holder
            .get("nodeRegistration.kubeletExtraArgs")
            .filter(|args| !args.is_null())
        {
            let takes_list = holder.text("apiVersion") == Some("kubeadm.k8s.io/v1beta4");
            let wanted = if takes_list {
                "a list of name and value in v1beta4"
            } else {
                "a map before v1beta4"
            };
            if args.is_map() == takes_list {
                refuse(args.line, format!("kubeletExtraArgs must be {wanted}"));
            }
        }
        self.faults.extend(faults);
        self.is_auto_sized |= is_sized;
    }
}
