//! Writes settings in a platform's form, with the nearest that it has for what it cannot express.

use std::collections::BTreeMap;

use evictcast_signals::{Key, Quantity};
use serde_json::{Map, Value, json};

use super::hcl_writer;
use super::limits::{self, number};
use super::schema::{Field, Form, Packing, Passing, Platform, Shape, Syntax};
use super::value::{flag, native, plain};
use crate::base::text::{clean, list};
use crate::platform::limits::OutOfRange;
use crate::platform::schema::Overflow;

type Settings = BTreeMap<Key, Value>;

pub struct Written {
    /// Empty if nothing could be expressed.
    pub body: String,
    /// A sentence for each thing that was changed or left out.
    pub remarks: Vec<String>,
}

/// Where in a given file the settings go, when that is not its platform's usual place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    /// The name of the node group, and the path of the list that has it.
    pub(super) group: Option<String>,
    pub(super) list: Option<&'static str>,
    pub(super) style: Style,
    pub(super) inside: Inside,
}

/// For settings that are wrapped in something, or whose place differs from file to file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Inside {
    /// The keys that lead to the settings, in the place of the platform's usual ones.
    pub path: Option<String>,
    /// The type and the name of a resource of Terraform's.
    pub resource: Option<(&'static str, String)>,
    pub hcl: Option<HclPlace>,
    /// Where the text or object begins that has them.
    pub line: Option<u64>,
}

/// An attribute in Terraform that holds some platform's document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct HclPlace {
    pub attribute: String,
    /// False if the document is written as an object.
    pub is_text: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Style {
    #[default]
    Usual,
    /// The file has documents of several kinds, and one of them is the kubelet's.
    OwnDocument,
    /// None of its documents is the kubelet's.
    NewDocument,
    /// The kubelet's file is a text at this path.
    InText(&'static str),
    JsonPatch,
    /// The key ends in a plus, with which k3s adds to the list of an earlier file.
    Appended,
    /// The flags are a list of names and values.
    NamesAndValues,
}

impl Spot {
    /// For a file that has the document alone.
    #[must_use]
    pub fn unwrapped(mut self) -> Self {
        self.inside.hcl = None;
        self.inside.line = None;
        self
    }

    fn path(&self, usual: &str) -> String {
        if let Some(path) = &self.inside.path {
            path.clone()
        } else if let Some(list) = self.list
            && let Some((_, rest)) = usual.split_once(".*")
        {
            format!("{list}.*{rest}")
        } else if self.style == Style::Appended {
            format!("{usual}+")
        } else {
            usual.to_owned()
        }
    }

    fn remark(&self) -> Option<String> {
        if let Some(line) = self.inside.line {
            return Some(format!(
                "Merge that into the text that begins on line {line}. Replace any setting of the \
                 same name, and keep the others."
            ));
        }
        match self.style {
            Style::OwnDocument => {
                Some("That goes in the document of the kind KubeletConfiguration.".to_owned())
            }
            Style::InText(_) => Some("Keep the rest of that text.".to_owned()),
            _ => None,
        }
    }

    fn restyle(&self, platform: &Platform, mut document: Value) -> Value {
        match self.style {
            Style::InText(path) => {
                let mut outer = Value::Null;
                *at(&mut outer, path, None) = json!(yaml(&document, 0));
                outer
            }
            Style::JsonPatch => {
                let parent = platform.path.replace('.', "/");
                let fields = at(&mut document, platform.path, None)
                    .as_object()
                    .into_iter()
                    .flatten();
                fields
                    .map(|(key, value)| {
                        json!({
                            "op": "add",
                            "path": format!("/{parent}/{key}"),
                            "value": value,
                        })
                    })
                    .collect()
            }
            _ => document,
        }
    }
}

/// `settings` are in the syntax of the flags, and each map is whole.
pub fn write(platform: &Platform, spot: &Spot, settings: &[(Key, String)]) -> Written {
    let mut settings = parsed(settings);
    turn_off_defaults(platform, &mut settings);
    write_settings(platform, spot, settings)
}

/// Like [`write`], but a map that the platform merges has only the entries that are to change.
pub fn write_changes(platform: &Platform, spot: &Spot, settings: &[(Key, String)]) -> Written {
    write_settings(platform, spot, parsed(settings))
}

fn parsed(settings: &[(Key, String)]) -> Settings {
    settings
        .iter()
        .map(|(key, value)| (*key, native(*key, value)))
        .collect()
}

fn write_settings(platform: &Platform, spot: &Spot, mut settings: Settings) -> Written {
    let mut remarks = Vec::new();
    substitute(platform, &mut settings, &mut remarks);
    keep_in_range(platform, &mut settings, &mut remarks);
    let (ours, others): (Settings, Settings) = settings
        .into_iter()
        .partition(|(key, _)| platform.expresses(*key));

    let mut document = Value::Null;
    let mut put = |path: &str, value: Value| {
        *at(&mut document, &spot.path(path), spot.group.as_deref()) = value;
    };
    if !ours.is_empty() {
        put(
            platform.path,
            own_form(platform, spot.style, &ours, &mut remarks),
        );
    }
    match platform.overflow {
        Some(overflow) if !others.is_empty() => {
            let mut others = others;
            for key in platform.drops {
                if others.remove(key).is_some() {
                    remarks.push(format!("{} cannot set {}.", platform.title, key.name()));
                }
            }
            if let Some(value) = packed(overflow, others, &mut remarks) {
                put(overflow.path, value);
            }
        }
        None if !others.is_empty() => {
            remarks.push(format!(
                "{} cannot set {}, and has nothing near it.",
                platform.title,
                list(others.keys().map(|key| key.name()))
            ));
        }
        _ => {}
    }
    let body = if document.is_null() || document == json!({}) {
        String::new()
    } else {
        rendered(platform, spot, document)
    };
    if !body.is_empty() {
        remarks.extend(spot.remark());
    }
    Written { body, remarks }
}

/// What goes at the path of the overflow.
fn packed(overflow: Overflow, settings: Settings, remarks: &mut Vec<String>) -> Option<Value> {
    let Overflow {
        path,
        platform,
        packing,
        remark,
    } = overflow;
    let value = if matches!(packing, Packing::Map) {
        own_form(platform, Style::Usual, &settings, remarks)
    } else {
        let written = write_settings(platform, &Spot::default(), settings);
        remarks.extend(written.remarks);
        if written.body.is_empty() {
            return None;
        }
        let text = format!("{}{}", platform.header, written.body);
        if matches!(packing, Packing::Text) {
            json!(text)
        } else {
            json!([text])
        }
    };
    let key = path.rsplit('.').next().unwrap_or(path);
    remarks.push(format!(
        "If {key} has something already, keep that and add these settings to it."
    ));
    remarks.extend(remark.map(str::to_owned));
    Some(value)
}

fn rendered(platform: &Platform, spot: &Spot, document: Value) -> String {
    let place = spot.inside.hcl.as_ref();
    if platform.syntax != Syntax::Shell && place.is_some_and(|place| !place.is_text) {
        return format!("{}\n", hcl_writer::object(&document));
    }
    let text = match platform.syntax {
        Syntax::Yaml if spot.style == Style::NewDocument => {
            format!("---\n{}{}", platform.header, yaml(&document, 0))
        }
        Syntax::Yaml => yaml(&spot.restyle(platform, document), 0),
        Syntax::Json => format!("{document:#}\n"),
        Syntax::Toml => toml(&document, ""),
        Syntax::Shell => {
            let flags: Vec<String> = document
                .as_array()
                .into_iter()
                .flatten()
                .map(plain)
                .collect();
            command_line(platform.passing, &flags)
        }
        Syntax::Hcl => match &spot.inside.resource {
            Some((kind, name)) => hcl_writer::resource(kind, name, &document),
            None => hcl_writer::blocks(&document),
        },
    };
    match place {
        Some(place) if platform.syntax == Syntax::Shell => hcl_writer::arguments(place, text),
        Some(place) => {
            hcl_writer::attribute_with_text(place, &format!("{}{text}", platform.header))
        }
        None => text,
    }
}

fn command_line(passing: Passing, flags: &[String]) -> String {
    let in_quotes = |text: String| format!("'{}'", clean(text).replace('\'', r"'\''"));
    let mut text = String::new();
    match passing {
        Passing::Directly => text.extend(flags.iter().map(|flag| format!("{}\n", shell(flag)))),
        Passing::AllIn(outer) => {
            text = format!(
                "{outer} {}\n",
                in_quotes(format!("--{}", flags.join(" --")))
            );
        }
        Passing::EachIn {
            flag: outer,
            before,
            after,
        } => {
            for flag in flags {
                text += &format!("{outer} {}\n", in_quotes(format!("{before}{flag}{after}")));
            }
        }
    }
    text
}

fn default_of(platform: &Platform, key: Key) -> Value {
    platform
        .defaults
        .iter()
        .find(|(known, _)| *known == key)
        .map_or(json!({}), |(_, value)| native(key, value))
}

/// A default hard threshold stays on a platform that merges them, unless it is turned off.
fn turn_off_defaults(platform: &Platform, settings: &mut Settings) {
    let platform = match platform.overflow {
        Some(overflow) if !platform.expresses(Key::EvictionHard) => overflow.platform,
        _ => platform,
    };
    let defaults = default_of(platform, Key::EvictionHard);
    if platform.by_key.contains(&Key::EvictionHard)
        && let Some(Value::Object(hard)) = settings.get_mut(&Key::EvictionHard)
    {
        // Where turning it off is out of range, leave it.
        let can_turn_off = |signal: &&String| {
            limits::check(platform.limits, Key::EvictionHard, signal, "0%").is_none()
                && matches!(platform.form, Form::Native | Form::NativeOnly(_))
        };
        for signal in defaults
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(can_turn_off)
        {
            hard.entry(signal).or_insert(json!("0%"));
        }
    }
}

/// Puts the nearest setting that the platform has in the place of one that it lacks.
fn substitute(platform: &Platform, settings: &mut Settings, remarks: &mut Vec<String>) {
    let has = |key| platform.expresses(key);
    let defaults = default_of(platform, Key::EvictionHard);
    if platform.has_only_soft_thresholds()
        && let Some(Value::Object(hard)) = settings.remove(&Key::EvictionHard)
    {
        for (signal, level) in hard
            .iter()
            .filter(|(signal, level)| defaults[signal] != **level)
        {
            let soft = &mut settings.entry(Key::EvictionSoft).or_insert(json!({}))[signal];
            if soft.is_null() {
                *soft = level.clone();
                settings
                    .entry(Key::EvictionSoftGracePeriod)
                    .or_insert(json!({}))[signal] = json!("1s");
            }
        }
        remarks.push(format!(
            "{} cannot set hard thresholds. The nearest is a soft one with a grace period of a \
             second.",
            platform.title
        ));
    }
    if !has(Key::SystemReserved)
        && has(Key::KubeReserved)
        && let Some(system) = settings.remove(&Key::SystemReserved)
    {
        let bytes = |value: &Value| plain(value).parse().map_or(0, Quantity::value);
        let kube = settings
            .get(&Key::KubeReserved)
            .map(|kube| bytes(&kube["memory"]));
        let sum = kube.unwrap_or(0).saturating_add(bytes(&system["memory"]));
        settings.entry(Key::KubeReserved).or_insert(json!({}))["memory"] =
            json!(Quantity::bytes(sum).to_string());
        let rest = if kube.is_some() {
            ""
        } else {
            " Add to it what the nodes reserve now."
        };
        remarks.push(format!(
            "{} cannot set systemReserved. The nearest is to count its memory in \
             kubeReserved.{rest}",
            platform.title
        ));
    }
}

fn keep_in_range(platform: &Platform, settings: &mut Settings, remarks: &mut Vec<String>) {
    for (&key, value) in settings
        .iter_mut()
        .filter(|(key, _)| platform.expresses(**key))
    {
        let values = match value {
            Value::Object(map) => map
                .iter_mut()
                .map(|(name, value)| (name.as_str(), value))
                .collect::<Vec<_>>(),
            scalar => vec![("", scalar)],
        };
        for (entry, value) in values {
            if let Some(OutOfRange { nearest, range }) =
                limits::check(platform.limits, key, entry, &plain(value))
            {
                let name = format!("{} {entry}", key.name());
                remarks.push(format!(
                    "{} takes {range} for {}, so {nearest} stands in for {}.",
                    platform.title,
                    name.trim_end(),
                    plain(value)
                ));
                *value = if entry.is_empty() {
                    native(key, nearest)
                } else {
                    json!(nearest)
                };
            }
        }
    }
}

fn own_form(
    platform: &Platform,
    style: Style,
    settings: &Settings,
    remarks: &mut Vec<String>,
) -> Value {
    let fields = match platform.form {
        Form::Flags => {
            return settings
                .iter()
                .filter_map(|(key, value)| Some(format!("{}={}", key.flag()?, flag(*key, value))))
                .collect();
        }
        Form::FlagMap => {
            let flags = settings
                .iter()
                .filter_map(|(key, value)| Some((key.flag()?, flag(*key, value))));
            return if style == Style::NamesAndValues {
                flags
                    .map(|(name, value)| json!({"name": name, "value": value}))
                    .collect()
            } else {
                flags.collect()
            };
        }
        Form::Fields(fields) => fields,
        _ => {
            return Value::Object(
                settings
                    .iter()
                    .map(|(key, value)| (key.name(), value.clone()))
                    .collect(),
            );
        }
    };
    let mut out = json!({});
    for (&key, value) in settings {
        let mut written = Vec::new();
        for &Field { path, shape, .. } in fields.iter().filter(|field| field.key == key) {
            let own = match shape {
                Shape::Native | Shape::UnlessEmpty | Shape::LooseNumber => value.clone(),
                Shape::Entry(name) => {
                    written.push(name);
                    let Some(amount) = value.get(name) else {
                        continue;
                    };
                    amount.clone()
                }
                Shape::Renamed(names) => {
                    written.extend(names.iter().map(|(_, ours)| *ours));
                    Value::Object(
                        names
                            .iter()
                            .filter_map(|(theirs, ours)| {
                                Some(((*theirs).to_owned(), value.get(ours)?.clone()))
                            })
                            .collect(),
                    )
                }
                Shape::FlagText => json!(flag(key, value)),
                Shape::Unit(unit, entry) => {
                    written.extend(entry);
                    let amount = entry
                        .map_or(Some(value), |entry| value.get(entry))
                        .and_then(|amount| number(key, &plain(amount)));
                    let Some((amount, unit)) = amount.zip(number(key, &format!("1{unit}"))) else {
                        continue;
                    };
                    format!("{:.0}", (amount / unit).ceil())
                        .parse()
                        .unwrap_or_default()
                }
                Shape::Policy => json!(plain(value).to_lowercase()),
                Shape::NumaTable => {
                    let node = |node: &Value| {
                        (
                            node["numaNode"].to_string(),
                            json!({"enabled": true, "memory": node["limits"]["memory"]}),
                        )
                    };
                    Value::Object(value.as_array().into_iter().flatten().map(node).collect())
                }
            };
            if own != json!({}) || value == &json!({}) {
                *at(&mut out, path, None) = own;
            }
        }
        let defaults = default_of(platform, key);
        let is_lost = |(name, level): &(&String, &Value)| {
            !written.is_empty() && !written.contains(&name.as_str()) && defaults[name] != **level
        };
        let lost = list(
            value
                .as_object()
                .into_iter()
                .flatten()
                .filter(is_lost)
                .map(|(name, _)| name),
        );
        if !lost.is_empty() {
            remarks.push(format!(
                "{} cannot set {lost} in {}, so that is left out.",
                platform.title,
                key.name()
            ));
        }
    }
    out
}

/// The place at a path, which is made if it is not there.
fn at<'a>(document: &'a mut Value, path: &str, group: Option<&str>) -> &'a mut Value {
    path.split('.')
        .filter(|key| !key.is_empty())
        .fold(document, |parent, key| match key {
            "*" => {
                if parent.is_null() {
                    *parent = json!([{"name": group.unwrap_or("default")}]);
                }
                &mut parent[0]
            }
            key => &mut parent[key],
        })
}

/// JSON's quoting is also YAML's and TOML's.
pub(super) fn quoted(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| json!(clean(text)).to_string())
}

fn name(key: &str, has_dots: bool) -> String {
    let is_bare = key
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-+_".contains(c) || (has_dots && c == '.'));
    if is_bare && !key.is_empty() {
        key.to_owned()
    } else {
        quoted(&json!(key))
    }
}

fn yaml(value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    let after = |value: &Value| match value {
        Value::Object(map) if !map.is_empty() => format!("\n{}", yaml(value, depth + 1)),
        Value::Array(items) if !items.is_empty() => format!("\n{}", yaml(value, depth + 1)),
        Value::String(text) if text.contains('\n') => format!(
            " |\n{}",
            text.lines()
                .map(|line| format!("{indent}  {line}").trim_end().to_owned() + "\n")
                .collect::<String>()
        ),
        scalar => format!(" {}\n", quoted(scalar)),
    };
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| format!("{indent}{}:{}", name(key, true), after(value)))
            .collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| format!("{indent}- {}", after(item).trim_start()))
            .collect(),
        scalar => format!("{indent}{}\n", quoted(scalar)),
    }
}

fn toml(table: &Value, path: &str) -> String {
    let (tables, values): (Vec<_>, Vec<_>) = table
        .as_object()
        .into_iter()
        .flatten()
        .partition(|(_, value)| value.is_object());
    let heading = if values.is_empty() && !tables.is_empty() {
        String::new()
    } else {
        format!("[{path}]\n")
    };
    let values = values
        .iter()
        .map(|(key, value)| format!("{} = {}\n", name(key, false), quoted(value)));
    let tables = tables.iter().map(|(key, value)| {
        toml(
            value,
            format!("{path}.{}", name(key, false)).trim_start_matches('.'),
        )
    });
    [heading].into_iter().chain(values).chain(tables).collect()
}

/// To a shell, `<` redirects and `;` ends the command.
fn shell(flag: &str) -> String {
    let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
    let is_plain = value
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "%,-./:=_".contains(c));
    if is_plain {
        format!("--{flag}")
    } else {
        format!("--{name}='{}'", clean(value).replace('\'', r"'\''"))
    }
}
