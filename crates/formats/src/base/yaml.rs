//! Reading users' YAML into our own types, with errors that say where and what to try.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DuplicateKeyPolicy, Error, ExternalMessageSource, Location, Options, Spanned};

use super::input::decode;
use super::text::suggestion;

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

/// What is wrong at one position of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct YamlError {
    pub at: Option<Position>,
    pub message: String,
    /// The key, if the fault is that it is not known.
    pub unknown_key: Option<String>,
}

impl YamlError {
    /// The same fault, in a text that has this many more lines at its top.
    pub fn below(self, lines: usize) -> Self {
        Self {
            at: self.at.map(|at| Position {
                line: at.line + lines as u64,
                ..at
            }),
            ..self
        }
    }

    pub fn in_file(self, file: impl fmt::Display) -> YamlFileError {
        YamlFileError {
            file: file.to_string(),
            fault: self,
        }
    }
}

/// A fault, with the name of the file that has it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct YamlFileError {
    pub file: String,
    pub fault: YamlError,
}

impl fmt::Display for YamlFileError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, fault } = self;
        match fault.at {
            Some(Position { line, column }) => {
                write!(out, "{file}:{line}:{column}: {}", fault.message)
            }
            None => write!(out, "{file}: {}", fault.message),
        }
    }
}

impl YamlError {
    fn of(error: &Error, limits: Limits) -> Self {
        let unknown = |what, name: &str, known: &[&str]| {
            let advice = suggestion(name, known.iter().copied(), known.len());
            format!("unknown {what} {name:?}; {advice}")
        };
        let at = error
            .location()
            .map(|at| Position {
                line: at.line(),
                column: at.column(),
            })
            .filter(|at| at.line > 0);
        let mut unknown_key = None;
        let message = match error.original_error() {
            Error::SerdeUnknownField {
                field, expected, ..
            } => {
                unknown_key = Some(field.clone());
                unknown("key", field, expected)
            }
            Error::SerdeUnknownVariant {
                variant, expected, ..
            } => unknown("value", variant, expected),
            other => describe(other, limits),
        };
        Self {
            at,
            message,
            unknown_key,
        }
    }
}

/// Our own words for a fault. The parser's are for programmers, and can quote a secret.
fn describe(error: &Error, limits @ Limits { depth, values, .. }: Limits) -> String {
    let needs = |what: &str| format!("this must be {what}");
    if error.budget_breach().is_some() || is_too_deep_to_scan(error) {
        return format!("the YAML is past the limit of {depth} levels or {values} values");
    }
    match error {
        Error::AliasReplayLimitExceeded { .. } | Error::AliasExpansionLimitExceeded { .. } => {
            format!(
                "its aliases make the YAML too large or too complex, past the limit of {values} \
                 values"
            )
        }
        // These come from our own types.
        Error::Message { msg, .. } => msg.clone(),
        Error::AliasError { error, .. } => describe(error, limits),
        Error::SerdeMissingField { field, .. } => format!("the key {field} is missing"),
        Error::DuplicateMappingKey { key, .. } => format!(
            "the key {:?} is written twice; keep one",
            key.as_deref().unwrap_or_default()
        ),
        Error::UnknownAnchor { .. } => "this alias names no anchor above it; put a text that \
                                        starts with * in quotes"
            .to_owned(),
        Error::NullIntoString { .. } => "a value is missing here".to_owned(),
        Error::InvalidScalar { ty: expected, .. } | Error::Unexpected { expected, .. } => {
            needs(plainly(expected))
        }
        Error::SerdeInvalidType { expected, .. }
        | Error::SerdeInvalidValue { expected, .. }
        | Error::SerdeInvalidLength { expected, .. } => needs(plainly(expected)),
        _ => "this is not valid YAML; check the quotes and brackets here and above, and indent \
              with spaces"
            .to_owned(),
    }
}

/// The scanner reads ahead of the budget, and has a limit of its own on open brackets.
fn is_too_deep_to_scan(error: &Error) -> bool {
    let Error::ExternalMessage { source, .. } = error else {
        return false;
    };
    matches!(
        &**source,
        ExternalMessageSource::Parser(fault) if matches!(
            fault.kind(),
            ErrorKind::RecursionLimitExceeded
        )
    )
}

/// What serde says that it expected, in a user's words. Our own types' descriptions pass through.
pub(crate) fn plainly(expected: &str) -> &str {
    let has = |words: &[&str]| words.iter().any(|word| expected.contains(word));
    if has(&["such as"]) {
        expected
    } else if has(&["map", "struct"]) {
        "a map of keys and values"
    } else if has(&["sequence", "array", "tuple"]) {
        "a list"
    } else if has(&["bool"]) {
        "true or false"
    } else if has(&["datetime"]) {
        "a time such as 2026-01-31T12:00:00Z"
    } else if has(&["u8", "u16", "u32", "u64", "usize"]) {
        "a whole number that is not negative, without quotes"
    } else if has(&["i32", "i64"]) {
        "a whole number, without quotes"
    } else if has(&["f32", "f64"]) {
        "a number"
    } else {
        "one value, such as a name"
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    depth: usize,
    values: usize,
    /// Whether the last of two equal keys wins, as it does for kubectl.
    allows_repeats: bool,
}

impl Limits {
    /// For files in a format of our own.
    const OURS: Self = Self {
        depth: 32,
        values: 250_000,
        allows_repeats: false,
    };
    /// For Kubernetes' objects, among which a CRD's schema is the deepest.
    pub(crate) const OBJECTS: Self = Self {
        depth: 100,
        values: 1_000_000,
        allows_repeats: true,
    };

    fn options(self) -> Options {
        let duplicate_keys = if self.allows_repeats {
            DuplicateKeyPolicy::LastWins
        } else {
            DuplicateKeyPolicy::Error
        };
        serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: self.depth,
                max_nodes: self.values,
                max_events: 2 * self.values,
                max_documents: self.values,
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: self.values },
            duplicate_keys: duplicate_keys,
            // Errors must not quote the file, because a manifest can hold secrets.
            with_snippet: false,
        }
    }
}

/// Every document of a file in a format of our own.
pub fn documents<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, YamlError> {
    documents_within(&decode(bytes), Limits::OURS)
}

pub(crate) fn documents_within<T: DeserializeOwned>(
    text: &str,
    limits: Limits,
) -> Result<Vec<T>, YamlError> {
    let documents: Result<_, _> =
        serde_saphyr::read_with_options(&mut text.as_bytes(), limits.options()).collect();
    documents.map_err(|error| YamlError::of(&error, limits))
}

/// One of Kubernetes' objects, whose type depends on what an earlier reading found.
pub(crate) fn document_with<'de, Seed: DeserializeSeed<'de>>(
    text: &'de str,
    seed: Seed,
) -> Result<Seed::Value, YamlError> {
    let read = serde_saphyr::with_deserializer_from_str_with_options(
        text,
        Limits::OBJECTS.options(),
        |document| seed.deserialize(document),
    );
    read.map_err(|error| YamlError::of(&error, Limits::OBJECTS))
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

    pub fn fault(&self, message: impl fmt::Display) -> YamlError {
        let at = Some(Position {
            line: self.line(),
            column: self.location.column(),
        });
        YamlError {
            at,
            message: message.to_string(),
            unknown_key: None,
        }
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
        Spanned::deserialize(deserializer).map(|spanned| Self {
            value: spanned.value,
            location: spanned.referenced,
        })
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
