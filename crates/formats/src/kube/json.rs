//! Reads a long JSON list one pod at a time, so that no answer can take memory without bound.

use std::fmt;

use serde::Deserialize;
use serde::de::Deserializer;
use serde::de::Error;
use serde::de::SeqAccess;
use serde::de::Visitor;
use serde_json::value::RawValue;

use crate::base::text::syntax_fault;
use crate::base::yaml::plainly;

/// The most that is read of `/pods` or `/stats/summary`, or of a saved copy.
pub const SIZE_LIMIT: u32 = 64 << 20;
/// Failed pods pile up to 12,500 before the control plane collects any.
pub const MAX_PODS: usize = 20_000;
/// etcd stores no object over 1.5 MiB.
const MAX_POD_BYTES: usize = 2 << 20;
/// An empty object takes two bytes of JSON but hundreds of bytes of memory.
const MAX_POD_OBJECTS: usize = 20_000;
const MAX_PARTS: usize = 100_000;
const MAX_MESSAGE: usize = 200;

/// One answer or file, and how much of it has been kept so far.
pub struct Document<'a> {
    text: &'a str,
    pods: usize,
    parts: usize,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Result<Self, String> {
        match text.trim_start().chars().next() {
            None => Err("it is empty".to_owned()),
            Some('{') => Ok(Self { text, pods: 0, parts: 0 }),
            Some(_) => Err("it is not a JSON object".to_owned()),
        }
    }

    /// The values of the document, one after another, each with its text.
    pub fn values<T: Deserialize<'a>>(
        &self,
    ) -> impl Iterator<Item = Result<(T, &'a str), String>> + use<'a, T> {
        let (text, mut values) =
            (self.text, serde_json::Deserializer::from_str(self.text).into_iter());
        std::iter::from_fn(move || {
            let start = values.byte_offset();
            Some(match values.next()? {
                Ok(value) => Ok((value, &text[start..values.byte_offset()])),
                Err(error) if error.is_data() => Err(fault(0, &error)),
                Err(error) => Err(format!("it is not valid JSON: {}", syntax_fault(&error))),
            })
        })
    }

    /// Parses a part of the document that has no list of unbounded length.
    pub fn parse<T: Deserialize<'a>>(&self, part: &'a str) -> Result<T, String> {
        serde_json::from_str(part).map_err(|error| {
            let before = &self.text[..part.as_ptr().addr() - self.text.as_ptr().addr()];
            fault(before.matches('\n').count(), &error)
        })
    }

    /// Parses one pod. `parts` counts the containers and volumes that are kept of it.
    pub fn pod<T: Deserialize<'a>>(
        &mut self,
        raw: &'a str,
        parts: impl Fn(&T) -> usize,
    ) -> Result<T, String> {
        let pod = self.bounded(raw).map_err(|why| format!("pod {}, {why}", self.pods + 1))?;
        self.count(parts(&pod))?;
        Ok(pod)
    }

    /// Counts a pod with this many containers and volumes against the limits.
    pub fn count(&mut self, parts: usize) -> Result<(), String> {
        (self.pods, self.parts) = (self.pods + 1, self.parts + parts);
        if self.pods > MAX_PODS {
            return Err(format!("it is over the limit of {MAX_PODS} pods"));
        }
        if self.parts > MAX_PARTS {
            return Err(format!("it is over the limit of {MAX_PARTS} containers and volumes"));
        }
        Ok(())
    }

    /// Parses a value of about a pod's size.
    pub fn bounded<T: Deserialize<'a>>(&self, raw: &'a str) -> Result<T, String> {
        let objects = || raw.matches('{').count();
        if raw.len() > MAX_POD_BYTES
            || (raw.len() > 2 * MAX_POD_OBJECTS && objects() > MAX_POD_OBJECTS)
        {
            return Err(format!("over the limit of 2 MiB or {MAX_POD_OBJECTS} objects"));
        }
        self.parse(raw)
    }
}

fn fault(lines_before: usize, error: &serde_json::Error) -> String {
    let (line, text) = (lines_before + error.line(), error.to_string());
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    format!("line {line}: {:.MAX_MESSAGE$}", reworded(cause))
}

/// serde_json gives its causes only as text. Those that it does not word itself are our own.
fn reworded(cause: &str) -> String {
    if let Some((_, expected)) = cause.rsplit_once(", expected ") {
        format!("this must be {}", plainly(expected))
    } else if let Some((fault, key)) = cause.split_once(" field `") {
        format!(
            "the key {} is {}",
            key.split('`').next().unwrap_or(key),
            if fault == "missing" { fault } else { "written twice" }
        )
    } else if cause.starts_with("failed to") {
        format!("this must be {}", plainly("datetime"))
    } else {
        cause.to_owned()
    }
}

/// For a field that lists pods: the text of each. Go writes an empty list as `null`.
pub fn items<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<&'de str>>, D::Error> {
    struct Items;
    impl<'de> Visitor<'de> for Items {
        type Value = Vec<&'de str>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self::Value, A::Error> {
            let mut items = Vec::new();
            while let Some(item) = seq.next_element::<&RawValue>()? {
                if items.len() == MAX_PODS {
                    return Err(A::Error::custom(format!(
                        "it is over the limit of {MAX_PODS} pods"
                    )));
                }
                items.push(item.get());
            }
            Ok(items)
        }
    }
    field.deserialize_any(Items).map(Some)
}

/// A name, which becomes a label. Kubernetes allows none that is longer.
pub fn name<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    Some(Option::<String>::deserialize(field)?.unwrap_or_default())
        .filter(|name| name.len() <= 253)
        .ok_or_else(|| D::Error::custom("a name is over 253 bytes"))
}
