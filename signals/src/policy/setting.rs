//! A setting's value, and a change that one layer makes to it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::key::{Key, Kind};
use super::origin::Origin;
use super::thresholds::is_turned_off;
use crate::units::amount::Amount;
use crate::units::duration::GoDuration;
use crate::version::{Fact, Version};

/// One value of a map, such as the `100Mi` of `memory.available`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The value as it was written.
    pub text: String,
    /// Where it was written.
    pub origin: Origin,
}

impl Entry {
    /// Whether the other means the same, however it is spelled.
    pub fn agrees_with(&self, other: &Self) -> bool {
        is_same(&self.text, &other.text)
    }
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
    pub(crate) fn default_of(key: Key, version: Version) -> Self {
        let value = if key == Key::FailCgroupV1 {
            Value::Text(version.has(Fact::RefusesCgroupV1).to_string())
        } else {
            match key.kind() {
                Kind::Map(_) | Kind::Gates => Value::Map(BTreeMap::new()),
                Kind::List => Value::List(vec![key.default_text().to_owned()]),
                Kind::NumaLimits => Value::List(Vec::new()),
                _ => Value::Text(key.default_text().to_owned()),
            }
        };
        Self {
            key,
            origin: Origin::Default,
            value,
        }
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
        self.entries()
            .into_iter()
            .flatten()
            .map(|(name, entry)| (name.as_str(), entry))
    }

    pub(crate) fn items(&self) -> &[String] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let is_threshold = matches!(self.key, Key::EvictionHard | Key::EvictionSoft);
        let [ours, theirs] = [self, other].map(|setting| {
            setting
                .pairs()
                .filter(|(_, entry)| !(is_threshold && is_turned_off(&entry.text)))
                .collect::<Vec<_>>()
        });
        is_same(self.text(), other.text())
            && self.items() == other.items()
            && ours.len() == theirs.len()
            && ours
                .iter()
                .zip(theirs)
                .all(|((a, ours), (b, theirs))| *a == b && is_same(&ours.text, &theirs.text))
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

/// Whether two spellings are of one path, amount or duration.
pub(crate) fn is_same(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
        || a.parse::<Amount>().is_ok_and(|a| b.parse() == Ok(a))
        || a.parse::<GoDuration>().is_ok_and(|a| b.parse() == Ok(a))
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joint = if let Kind::Map(joint) = self.key.kind() {
            joint
        } else {
            '='
        };
        let pairs = self
            .pairs()
            .map(|(name, entry)| format!("{name}{joint}{}", entry.text));
        match &self.value {
            Value::Text(text) => f.write_str(text),
            Value::List(items) if self.key.kind() == Kind::NumaLimits => {
                f.write_str(&items.join(";"))
            }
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
    Map(Vec<EntryChange>),
    /// The value has the wrong type or syntax, for this reason.
    Invalid(String),
}

impl Change {
    /// A URL's login is masked here, so that no output can show it.
    pub(crate) fn text(text: &str) -> Self {
        let login = text.split_once("://").and_then(|(scheme, rest)| {
            Some((
                scheme,
                rest.split('/').next()?.rfind('@').map(|at| &rest[at..])?,
            ))
        });
        Self::Text(login.map_or_else(
            || text.to_owned(),
            |(scheme, host)| format!("{scheme}://***{host}"),
        ))
    }

    pub(crate) fn duration(text: &str) -> Self {
        match text.parse::<GoDuration>() {
            Ok(duration) => Self::Text(duration.to_string()),
            Err(error) => Self::Invalid(error.to_string()),
        }
    }

    pub(crate) fn integer(value: i128, kind: Kind) -> Self {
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

/// A change to one entry of a map.
#[derive(Clone, Debug)]
pub(crate) struct EntryChange {
    pub name: String,
    pub origin: Origin,
    /// `Null`, `Text` or `Invalid`.
    pub change: Change,
}
