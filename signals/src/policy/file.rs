//! Reads a `KubeletConfiguration` file or drop-in into assignments.

use std::collections::BTreeMap;

use super::key::{Key, Kind};
use super::origin::{Ignored, Origin, Place, Refusal};
use super::reserved_memory;
use super::setting::{Assignment, Change};
use super::yaml::{self, Field, Node};
use crate::Signal;
use crate::policy::setting::EntryChange;
use crate::spelling::closest;
use crate::units::quoted;
use crate::version::Version;

const HEADER: [(&str, &str); 2] = [
    ("apiVersion", "kubelet.config.k8s.io/v1beta1"),
    ("kind", "KubeletConfiguration"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileRole {
    Main,
    /// Drop-ins pass through Go's `encoding/json`, which matches field names in any letter case.
    DropIn,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigFile {
    pub assignments: Vec<Assignment>,
    pub ignored: Vec<Ignored>,
}

impl ConfigFile {
    /// `path` leads to a configuration that is part of a larger document, and needs no header.
    pub(crate) fn parse(
        name: &str,
        bytes: &[u8],
        path: &[&str],
        role: FileRole,
        version: Version,
    ) -> Result<Self, Refusal> {
        Self::read(
            &|line| {
                Origin::File(Place {
                    file: name.to_owned(),
                    line,
                })
            },
            bytes,
            path,
            !path.is_empty(),
            role,
            version,
        )
    }

    /// `at` gives the origin of a line. A configuration that `is_part` of something needs no
    /// header.
    pub(crate) fn read(
        at: &dyn Fn(Option<u64>) -> Origin,
        bytes: &[u8],
        path: &[&str],
        is_part: bool,
        role: FileRole,
        version: Version,
    ) -> Result<Self, Refusal> {
        let root = yaml::parse(bytes, is_part)
            .map_err(|error| Refusal::new(&at(error.line), None, error.cause))?;
        let root = path.iter().try_fold(&root, |node, key| {
            node.field(key)
                .map(|field| &field.value)
                .filter(|node| matches!(node, Node::Map(_)))
        });
        let Some(root) = root else {
            return Err(Refusal::new(
                &at(None),
                None,
                format!("{} is missing", path.join(".")),
            ));
        };
        if root.size() > yaml::MAX_VALUES {
            return Err(Refusal::new(&at(None), None, yaml::TOO_LARGE));
        }
        for (field, wanted) in HEADER {
            let found = root.field(field);
            if found.is_none() && is_part {
                continue;
            }
            if !matches!(found, Some(Field { value: Node::Text(text), .. }) if text == wanted) {
                let fault = if found.is_some() { "wrong" } else { "missing" };
                let cause = format!(
                    "{field} is {fault}{}; write `{field}: {wanted}`",
                    hidden_cause(root, bytes)
                );
                return Err(Refusal::new(
                    &at(found.map(|field| field.line)),
                    None,
                    cause,
                ));
            }
        }

        let mut file = Self::default();
        let Node::Map(fields) = root else {
            return Ok(file);
        };
        let last = last_by_name(fields);
        let mut map_above = Key::EvictionHard;
        for field in fields {
            let origin = at(Some(field.line));
            if Signal::named(&field.name).is_some() {
                let cause = format!(
                    "{} is not a field; indent it under {}",
                    field.name,
                    map_above.name()
                );
                file.ignored.push(Ignored {
                    key: map_above,
                    origin,
                    cause,
                    replaced_by: None,
                });
                continue;
            }
            let Some((key, spelling)) = meant_by(&field.name) else {
                continue;
            };
            if matches!(key.kind(), Kind::Map(_)) && spelling.starts_with("eviction") {
                map_above = key;
            }
            let winner = last[field.name.as_str()];
            let matches = field.name == spelling
                || (role == FileRole::DropIn && field.name.eq_ignore_ascii_case(spelling));
            let cause = if key.field().is_none() {
                format!(
                    "{} is not a field; only the flag {} sets it",
                    field.name,
                    key.name()
                )
            } else if !matches {
                format!("{} is not a field; write {spelling}", quoted(&field.name))
            } else if !key.is_field_in(version) {
                format!("kubelet {version} does not know {spelling} yet")
            } else if !std::ptr::eq(winner, field) {
                format!(
                    "{spelling} is written again on line {}, which replaces it",
                    winner.line
                )
            } else {
                let change = convert(key.kind(), &field.value, &at);
                file.assignments.push(Assignment {
                    key,
                    origin,
                    change,
                });
                continue;
            };
            file.ignored.push(Ignored {
                key,
                origin,
                cause,
                replaced_by: None,
            });
        }
        Ok(file)
    }
}

/// Why a header that looks right may not have been read as one.
fn hidden_cause(root: &Node, bytes: &[u8]) -> &'static str {
    let text = String::from_utf8_lossy(bytes);
    if *root == Node::Null {
        ", as the file is empty"
    } else if text.contains('\u{a0}') {
        ", perhaps because the file has a no-break space"
    } else if text.lines().any(|line| line.trim_start().starts_with("//")) {
        ", perhaps because // starts no comment"
    } else {
        ""
    }
}

/// The setting that a field name is, or is a slip for, and that setting's proper name.
fn meant_by(name: &str) -> Option<(Key, &'static str)> {
    let spellings = |key: &Key| [key.field(), key.flag()].into_iter().flatten();
    let near = closest(name, Key::ALL.iter().flat_map(spellings))?;
    let key = *Key::ALL
        .iter()
        .find(|key| spellings(key).any(|spelling| spelling == near))?;
    Some((key, key.field().unwrap_or(near)))
}

/// Of a name written twice, the kubelet keeps the later.
fn last_by_name(fields: &[Field]) -> BTreeMap<&str, &Field> {
    fields
        .iter()
        .map(|field| (field.name.as_str(), field))
        .collect()
}

fn convert(kind: Kind, node: &Node, at: &impl Fn(Option<u64>) -> Origin) -> Change {
    let wanted = match (kind, node) {
        (_, Node::Null) => return Change::Null,
        (Kind::Text, Node::Text(text)) => return Change::text(text),
        (Kind::Duration, Node::Text(text)) => return Change::duration(text),
        (Kind::Switch, Node::Bool(on)) => return Change::Text(on.to_string()),
        #[expect(clippy::cast_possible_truncation, reason = "the number is whole")]
        (Kind::Int32 | Kind::Int64, Node::Number(number)) if number.fract() == 0.0 => {
            return Change::integer(*number as i128, kind);
        }
        (Kind::Map(_) | Kind::Gates, Node::Map(fields)) => {
            let inner = if kind == Kind::Gates {
                Kind::Switch
            } else {
                Kind::Text
            };
            let entries = last_by_name(fields).into_values().map(|field| EntryChange {
                name: field.name.clone(),
                origin: at(Some(field.line)),
                change: convert(inner, &field.value, at),
            });
            return Change::Map(entries.collect());
        }
        (Kind::List, Node::List(items)) => {
            let text = |item: &Node| match item {
                Node::Text(text) => Some(text.clone()),
                _ => None,
            };
            match items.iter().map(text).collect() {
                Some(items) => return Change::List(items),
                None => "a list of strings",
            }
        }
        (Kind::NumaLimits, _) => return reserved_memory::of_field(node),
        (Kind::Text, _) => "a string; put the value in quotes",
        (Kind::Duration, _) => "a duration with a unit, such as 30s or 5m",
        (Kind::Switch, _) => "true or false, without quotes",
        (Kind::Int32 | Kind::Int64, _) => "a whole number, without quotes",
        (Kind::Map(_) | Kind::Gates, _) => "a map, with one indented `name: value` on each line",
        (Kind::List, _) => "a list, such as [pods]",
    };
    Change::Invalid(format!(
        "found {} where the kubelet needs {wanted}",
        node.describe()
    ))
}
