//! A YAML or JSON document as a tree that remembers its lines, typed as the kubelet types it.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Spanned};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Node {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub line: u64,
    pub value: Node,
}

pub(crate) const MAX_VALUES: usize = 50_000;
pub(super) const TOO_LARGE: &str =
    "the configuration is past the limit of 32 levels or 50000 values";

pub(super) struct SyntaxError {
    pub line: Option<u64>,
    pub cause: &'static str,
}

/// The first document, which is all that the kubelet reads.
///
/// If the configuration `is_part` of the document, the rest may be larger than it may itself.
pub(super) fn parse(mut bytes: &[u8], is_part: bool) -> Result<Node, SyntaxError> {
    let values = if is_part { 10 * MAX_VALUES } else { MAX_VALUES };
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: 32,
            max_nodes: values,
            max_events: 2 * values,
            enforce_alias_anchor_ratio: !is_part,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: values },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        // A snippet could show a secret from a neighbouring line.
        with_snippet: false,
    };
    let not_utf8 = std::str::from_utf8(bytes)
        .err()
        .map(|error| &bytes[..error.valid_up_to()]);
    let first = serde_saphyr::read_with_options(&mut bytes, options).next();
    first.unwrap_or(Ok(Node::Null)).map_err(|error| {
        let line = error.location().map(|location| location.line());
        match (error.original_error(), not_utf8) {
            (serde_saphyr::Error::IOError { .. }, Some(before)) => {
                let line = before.split(|byte| *byte == b'\n').count() as u64;
                let cause = "this line is not in UTF-8, which the kubelet needs even in a \
                             comment; save the file as UTF-8";
                SyntaxError {
                    line: Some(line),
                    cause,
                }
            }
            (serde_saphyr::Error::AliasReplayLimitExceeded { .. }, _) => SyntaxError {
                line,
                cause: TOO_LARGE,
            },
            (error, _) if error.budget_breach().is_some() => SyntaxError {
                line,
                cause: TOO_LARGE,
            },
            _ => SyntaxError {
                line,
                cause: "not valid YAML or JSON; check the quotes and brackets here and above, and \
                        indent with spaces",
            },
        }
    })
}

impl Node {
    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        match self {
            Self::Map(fields) => fields.iter().rfind(|field| field.name == name),
            _ => None,
        }
    }

    /// How many values it holds, with itself.
    pub(super) fn size(&self) -> usize {
        1 + match self {
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Map(fields) => fields.iter().map(|field| field.value.size()).sum(),
            _ => 0,
        }
    }

    /// The node's type, for a message. Its content is left out, since it could be a secret.
    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value as f64))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Number(value))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Text(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| access.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let mut fields = Vec::new();
        while let Some((name, value)) = access.next_entry::<Spanned<String>, Node>()? {
            fields.push(Field {
                line: name.defined.line(),
                name: name.value,
                value,
            });
        }
        Ok(Node::Map(fields))
    }
}
