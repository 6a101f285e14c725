//! Reads a long JSON list one pod at a time, so that no answer can take memory without bound.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::text::syntax_fault;
use crate::base::yaml::plainly;
use crate::kube::error::ObjectError;

/// The most that is read of `/pods` or `/stats/summary`, or of a saved copy.
pub const SIZE_LIMIT: u32 = 64 << 20;
/// Failed pods pile up to 12,500 before the control plane collects any.
pub(super) const MAX_PODS: usize = 20_000;
/// A pod's start alone makes four or five Events.
pub(super) const MAX_EVENTS: usize = 200_000;
/// etcd stores no object over 1.5 MiB.
pub(super) const MAX_POD_BYTES: usize = 2 << 20;
/// An empty object takes two bytes of JSON but hundreds of bytes of memory.
pub(crate) const MAX_POD_OBJECTS: usize = 20_000;
/// Five containers and volumes for each of [`MAX_PODS`].
pub(crate) const MAX_PARTS: usize = 100_000;
/// An error may quote a value, which can be of any length.
const MAX_MESSAGE: usize = 200;
/// Kubernetes allows no name that is longer.
const MAX_NAME: usize = 253;

/// One answer or file, and how much of it has been kept so far.
pub(super) struct JsonReader<'a> {
    text: &'a str,
    pods: usize,
    parts: usize,
}

impl<'a> JsonReader<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, ObjectError> {
        match text.trim_start().chars().next() {
            None => Err(ObjectError::Empty),
            Some('{') => Ok(Self::of_any_values(text)),
            Some(_) => Err(ObjectError::NotAnObject),
        }
    }

    /// For a text that may also be a bare list.
    pub(super) fn of_any_values(text: &'a str) -> Self {
        Self {
            text,
            pods: 0,
            parts: 0,
        }
    }

    /// The values of the document, one after another, each with its text.
    pub(super) fn values<T: Deserialize<'a>>(
        &self,
    ) -> impl Iterator<Item = Result<(T, &'a str), ObjectError>> + use<'a, T> {
        let text = self.text;
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        std::iter::from_fn(move || {
            let start = values.byte_offset();
            Some(match values.next()? {
                Ok(value) => Ok((value, &text[start..values.byte_offset()])),
                Err(error) if error.is_data() => Err(wrong_value(0, &error)),
                Err(error) => Err(ObjectError::JsonSyntax(syntax_fault(&error))),
            })
        })
    }

    /// Parses one pod. `parts` counts the containers and volumes that are kept of it.
    pub(super) fn pod<T: Deserialize<'a>>(
        &mut self,
        raw: &'a str,
        parts: impl Fn(&T) -> usize,
    ) -> Result<T, ObjectError> {
        let number = self.pods + 1;
        let pod = self.bounded(raw).map_err(|cause| ObjectError::InPod {
            number,
            cause: cause.into(),
        })?;
        self.count(parts(&pod))?;
        Ok(pod)
    }

    /// Counts a pod with this many containers and volumes against the limits.
    pub(super) fn count(&mut self, parts: usize) -> Result<(), ObjectError> {
        self.pods += 1;
        self.parts += parts;
        if self.pods > MAX_PODS {
            return Err(ObjectError::TooManyPods);
        }
        if self.parts > MAX_PARTS {
            return Err(ObjectError::TooManyParts);
        }
        Ok(())
    }

    /// Parses a part of the document that is of about a pod's size.
    pub(super) fn bounded<T: Deserialize<'a>>(&self, raw: &'a str) -> Result<T, ObjectError> {
        // An object takes two bytes at least, so a short text need not be searched.
        let has_too_many_objects =
            raw.len() > 2 * MAX_POD_OBJECTS && raw.matches('{').count() > MAX_POD_OBJECTS;
        if raw.len() > MAX_POD_BYTES || has_too_many_objects {
            return Err(ObjectError::ObjectTooLarge);
        }
        serde_json::from_str(raw).map_err(|error| {
            let before = &self.text[..raw.as_ptr().addr() - self.text.as_ptr().addr()];
            wrong_value(before.matches('\n').count(), &error)
        })
    }
}

/// Whether a saved file is JSON. Anything else is tried as YAML.
pub(crate) fn looks_like_json(text: &str) -> bool {
    text.trim_start()
        .chars()
        .next()
        .is_none_or(|first| first == '{')
}

fn wrong_value(lines_before: usize, error: &serde_json::Error) -> ObjectError {
    let text = error.to_string();
    let cause = text
        .rsplit_once(" at line ")
        .map_or(text.as_str(), |(cause, _)| cause);
    ObjectError::AtLine {
        line: (lines_before + error.line()) as u64,
        fault: format!("{:.MAX_MESSAGE$}", in_plain_words(cause)),
    }
}

/// serde_json gives its causes only as text, in words that are meant for programmers.
fn in_plain_words(cause: &str) -> String {
    if let Some((_, expected)) = cause.rsplit_once(", expected ") {
        format!("this must be {}", plainly(expected))
    } else if let Some((fault, rest)) = cause.split_once(" field `") {
        let key = rest.split('`').next().unwrap_or(rest);
        let fault = if fault == "missing" {
            "missing"
        } else {
            "written twice"
        };
        format!("the key {key} is {fault}")
    } else if cause.starts_with("failed to") {
        format!("this must be {}", plainly("datetime"))
    } else {
        cause.to_owned()
    }
}

/// For a field that lists pods: the text of each.
pub(crate) fn pod_items<'de, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Vec<&'de str>>, D::Error> {
    field
        .deserialize_any(Items {
            most: MAX_PODS,
            refusal: ObjectError::TooManyPods,
        })
        .map(Some)
}

/// For a list of any kind: the text of each item. Events are the most numerous kind.
pub(crate) fn any_items<'de, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Vec<&'de str>>, D::Error> {
    field
        .deserialize_any(Items {
            most: MAX_EVENTS,
            refusal: ObjectError::TooManyEvents(MAX_EVENTS),
        })
        .map(Some)
}

struct Items {
    most: usize,
    /// What is said of a longer list.
    refusal: ObjectError,
}

impl<'de> Visitor<'de> for Items {
    type Value = Vec<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    /// Go writes an empty list as `null`.
    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element::<&RawValue>()? {
            if items.len() == self.most {
                return Err(A::Error::custom(self.refusal));
            }
            items.push(item.get());
        }
        Ok(items)
    }
}

/// A name, which becomes a label.
pub(super) fn name<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let name = Option::<String>::deserialize(field)?.unwrap_or_default();
    if name.len() > MAX_NAME {
        return Err(D::Error::custom(format!("a name is over {MAX_NAME} bytes")));
    }
    Ok(name)
}
