//! A YAML, JSON or TOML document as a tree that remembers its lines.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use super::computed::COMPUTED;
use crate::base::yaml::{At, Limits, documents_within};

#[derive(Clone, Debug)]
pub(super) struct Tree {
    /// For a map's value, this is the line of its key.
    pub line: u64,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Scalar(Value),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

/// Why a text could not be parsed.
#[derive(Debug)]
pub(super) struct ParseFault {
    pub line: Option<u64>,
    pub why: String,
}

/// Where a text's lines end.
pub(super) struct LineIndex(Vec<usize>);

impl LineIndex {
    pub(super) fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    pub(super) fn line_at(&self, byte: usize) -> u64 {
        self.0.partition_point(|line_break| *line_break < byte) as u64 + 1
    }
}

impl Tree {
    /// Every document that is not empty. The items of a `List` count as documents.
    pub(super) fn yaml(text: &str) -> Result<Vec<Self>, ParseFault> {
        let documents = documents_within::<At<Content>>(text, Limits::OBJECTS);
        let documents = documents
            .map_err(|fault| ParseFault {
                line: fault.at.map(|at| at.line),
                why: fault.message,
            })?
            .into_iter()
            .map(Self::from);
        let unlisted = documents.flat_map(|document| match document.text("kind") {
            Some("List") => document.get("items").map_or(&[][..], Self::items).to_vec(),
            _ => vec![document],
        });
        Ok(unlisted.filter(|document| !document.is_null()).collect())
    }

    /// No fault quotes the text, which can hold passwords.
    pub(super) fn toml(text: &str) -> Result<Self, ParseFault> {
        let lines = LineIndex::of(text);
        let line = |at: usize| lines.line_at(at);
        let why =
            "this is not valid TOML; check the quotes and brackets, and that no key is set twice";
        let table = DeTable::parse(text).map_err(|error| ParseFault {
            line: error.span().map(|span| line(span.start)),
            why: why.to_owned(),
        })?;
        Ok(Self {
            line: 1,
            content: of_toml(&DeValue::Table(table.into_inner()), &line),
        })
    }

    /// The value under keys with dots between them. An empty path is the tree itself.
    pub(super) fn get(&self, path: &str) -> Option<&Self> {
        let mut keys = path.split('.').filter(|key| !key.is_empty());
        keys.try_fold(self, |tree, key| {
            tree.entries()
                .iter()
                .rfind(|(name, _)| name == key)
                .map(|(_, value)| value)
        })
    }

    pub(super) fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.scalar()?.as_str()
    }

    pub(crate) fn scalar(&self) -> Option<&Value> {
        match &self.content {
            Content::Scalar(value) => Some(value),
            _ => None,
        }
    }

    /// A string, number or switch as it would be written in a flag.
    pub(super) fn plain(&self) -> Option<String> {
        self.scalar().filter(|value| !value.is_null()).map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        })
    }

    /// Whether it only says what the fields of some kind of object are.
    pub(super) fn is_definition(&self) -> bool {
        self.text("kind") == Some("CustomResourceDefinition") || self.get("$schema").is_some()
    }

    pub(super) fn is_null(&self) -> bool {
        self.scalar().is_some_and(Value::is_null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(super) fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// The items of a list, or a scalar as the only item.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        if self.scalar().is_some() {
            std::slice::from_ref(self)
        } else {
            self.items()
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(entries) => Value::Object(
                entries
                    .iter()
                    .map(|(key, value)| (key.clone(), value.to_json()))
                    .collect(),
            ),
        }
    }

    /// Gives every value another line, as for a document that is written inside another.
    pub(crate) fn move_lines(&mut self, to: &impl Fn(u64) -> u64) {
        self.line = to(self.line);
        match &mut self.content {
            Content::Scalar(_) => {}
            Content::List(items) => {
                for item in items.iter_mut() {
                    item.move_lines(to);
                }
            }
            Content::Map(entries) => {
                for (_, value) in entries.iter_mut() {
                    value.move_lines(to);
                }
            }
        }
    }

    /// Gives a map those of these entries that it lacks.
    pub(super) fn fill_from(&mut self, defaults: &[(String, Self)]) {
        if let Content::Map(entries) = &mut self.content {
            // Of two entries with one key, the later counts.
            entries.splice(..0, defaults.iter().cloned());
        }
    }

    /// Whether some value in it is wholly left to Terraform, and not only a few words of it.
    pub(super) fn has_whole_computed_value(&self) -> bool {
        let is_whole = |line: &str| line.trim_start().starts_with(COMPUTED);
        let values = self.entries().iter().map(|(_, value)| value);
        self.text("").is_some_and(|text| text.lines().any(is_whole))
            || values
                .chain(self.items())
                .any(Self::has_whole_computed_value)
    }

    /// The tree as the value under these keys.
    pub(super) fn under<'a>(self, keys: impl DoubleEndedIterator<Item = &'a str>) -> Self {
        keys.rfold(self, |inner, key| Self {
            line: inner.line,
            content: Content::Map(vec![(key.to_owned(), inner)]),
        })
    }
}

fn of_toml(value: &DeValue, line: &impl Fn(usize) -> u64) -> Content {
    let tree = |at: usize, value: &DeValue| Tree {
        line: line(at),
        content: of_toml(value, line),
    };
    match value {
        DeValue::Table(table) => Content::Map(
            table
                .iter()
                .map(|(key, value)| {
                    (
                        key.get_ref().to_string(),
                        tree(key.span().start, value.get_ref()),
                    )
                })
                .collect(),
        ),
        DeValue::Array(items) => Content::List(
            items
                .iter()
                .map(|item| tree(item.span().start, item.get_ref()))
                .collect(),
        ),
        DeValue::String(text) => Content::Scalar(json!(text)),
        DeValue::Integer(number) => Content::Scalar(json!(
            i64::from_str_radix(number.as_str(), number.radix()).ok()
        )),
        DeValue::Float(number) => Content::Scalar(json!(number.as_str().parse::<f64>().ok())),
        DeValue::Boolean(is_on) => Content::Scalar(json!(is_on)),
        DeValue::Datetime(time) => Content::Scalar(json!(time.to_string())),
    }
}

impl From<At<Content>> for Tree {
    fn from(content: At<Content>) -> Self {
        Self {
            line: content.line(),
            content: content.value,
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($method:ident: $kind:ty),+) => {$(
        fn $method<E: Error>(self, value: $kind) -> Result<Content, E> {
            Ok(Content::Scalar(json!(value)))
        }
    )+};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: Error>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let items = std::iter::from_fn(|| access.next_element::<At<Content>>().transpose());
        items
            .map(|item| item.map(Tree::from))
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, content)) = access.next_entry::<At<Option<String>>, Content>()? {
            let line = key.line();
            entries.push((key.value.unwrap_or_default(), Tree { line, content }));
        }
        Ok(Content::Map(entries))
    }
}
