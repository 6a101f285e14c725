//! Reading users' YAML into our own types, with errors that say where and what to try.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, Location, Spanned, UserMessageFormatter};

use super::input::decode;
use super::text::suggestion;

/// What is wrong at one position of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YamlError {
    /// The line and the column.
    pub at: Option<(u64, u64)>,
    pub message: String,
    /// The key, if the fault is that it is not known.
    pub unknown_key: Option<String>,
}

impl YamlError {
    pub fn in_file(&self, file: impl fmt::Display) -> String {
        match self.at {
            Some((line, column)) => format!("{file}:{line}:{column}: {}", self.message),
            None => format!("{file}: {}", self.message),
        }
    }
}

impl From<Error> for YamlError {
    fn from(error: Error) -> Self {
        let unknown = |what, name: &str, known: &[&str]| {
            let advice = suggestion(name, known.iter().copied(), known.len());
            format!("unknown {what} {name:?}; {advice}")
        };
        let at = error.location().map(|at| (at.line(), at.column())).filter(|(line, _)| *line > 0);
        let mut unknown_key = None;
        let message = match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                unknown_key = Some(field.clone());
                unknown("key", field, expected)
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                unknown("value", variant, expected)
            }
            other if other.budget_breach().is_some() => {
                format!("the YAML is past the limit of {MAX_DEPTH} levels or {MAX_NODES} values")
            }
            other => {
                let text = other.render_with_formatter(&UserMessageFormatter);
                text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
            }
        };
        Self { at, message, unknown_key }
    }
}

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 250_000;

/// Every document of a file.
pub fn documents<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, YamlError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH, max_nodes: MAX_NODES, enforce_alias_anchor_ratio: false
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        // Errors must not quote the file, because a manifest can hold secrets.
        with_snippet: false,
    };
    let text = decode(bytes);
    Ok(serde_saphyr::read_with_options(&mut text.as_bytes(), options).collect::<Result<_, _>>()?)
}

/// A value and its position, for a check that comes after parsing.
#[derive(Clone, Debug)]
pub struct At<T> {
    pub value: T,
    location: Location,
}

impl<T> At<T> {
    pub fn line(&self) -> u64 {
        self.location.line()
    }

    pub fn fault(&self, message: impl Into<String>) -> YamlError {
        let at = Some((self.line(), self.location.column()));
        YamlError { at, message: message.into(), unknown_key: None }
    }
}

impl<T> std::ops::Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer)
            .map(|spanned| Self { value: spanned.value, location: spanned.referenced })
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// To Kubernetes a null is an unset field, and templates leave many of them.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
