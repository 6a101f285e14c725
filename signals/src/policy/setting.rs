//! A setting's value, and a change that one layer makes to it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::key::{Key, Kind};
use super::origin::Origin;
use crate::units::duration::GoDuration;

/// One value of a map, such as the `100Mi` of `memory.available`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The value as it was written.
    pub text: String,
    /// Where it was written.
    pub origin: Origin,
}

/// A setting's effective value. It prints in the syntax of its flag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub(crate) key: Key,
    pub(crate) origin: Origin,
    pub(crate) value: Value,
}

/// Durations, integers and switches are held as canonical text that is known to parse.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Text(String),
    List(Vec<String>),
    Map(BTreeMap<String, Entry>),
}

impl Setting {
    pub(crate) fn default_of(key: Key) -> Self {
        let value = match key.kind() {
            Kind::Map(_) | Kind::Gates => Value::Map(BTreeMap::new()),
            Kind::List => Value::List(vec![key.default_text().to_owned()]),
            _ => Value::Text(key.default_text().to_owned()),
        };
        Self { key, origin: Origin::Default, value }
    }

    /// The last layer that set it. Each entry of a map also has an origin of its own.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The entries by name, if the setting is a map.
    pub fn entries(&self) -> Option<&BTreeMap<String, Entry>> {
        match &self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// The value of a setting that is neither a map nor a list. Those give an empty string.
    pub fn text(&self) -> &str {
        match &self.value {
            Value::Text(text) => text,
            _ => "",
        }
    }

    /// Whether the setting is a switch that is on.
    pub fn is_on(&self) -> bool {
        self.key.is_switch() && self.text() == "true"
    }

    /// The value, if the setting is an integer.
    pub fn integer(&self) -> Option<i64> {
        self.text().parse().ok()
    }

    /// The value, if the setting is a duration that is not negative.
    pub fn duration(&self) -> Option<Duration> {
        self.text().parse().ok().and_then(GoDuration::to_std)
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries().into_iter().flatten().map(|(name, entry)| (name.as_str(), entry))
    }

    pub(crate) fn items(&self) -> &[String] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// Whether this is Go's zero value, which the kubelet cannot tell from an unset field.
    pub(crate) fn is_zero(&self) -> bool {
        match self.key.kind() {
            Kind::Duration => self.text() == "0s",
            Kind::Text => self.text().is_empty(),
            _ => false,
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joint = if let Kind::Map(joint) = self.key.kind() { joint } else { '=' };
        let pairs = self.pairs().map(|(name, entry)| format!("{name}{joint}{}", entry.text));
        match &self.value {
            Value::Text(text) => f.write_str(text),
            Value::List(items) => f.write_str(&items.join(",")),
            Value::Map(_) => f.write_str(&pairs.collect::<Vec<_>>().join(",")),
        }
    }
}

/// What one field of a file, or one flag, says.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub key: Key,
    pub origin: Origin,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Null,
    Text(String),
    List(Vec<String>),
    /// Names with their origins. Each change is `Null`, `Text` or `Invalid`.
    Map(Vec<(String, Origin, Change)>),
    /// The value has the wrong type or syntax, for this reason.
    Invalid(String),
}

impl Change {
    pub fn duration(text: &str) -> Self {
        match text.parse::<GoDuration>() {
            Ok(duration) => Self::Text(duration.to_string()),
            Err(error) => Self::Invalid(error.to_string()),
        }
    }

    pub fn integer(value: i128, kind: Kind) -> Self {
        let fits = match kind {
            Kind::Int32 => i32::try_from(value).is_ok(),
            _ => i64::try_from(value).is_ok(),
        };
        if fits {
            Self::Text(value.to_string())
        } else {
            Self::Invalid(format!("{value} is out of range; write a smaller number"))
        }
    }
}
