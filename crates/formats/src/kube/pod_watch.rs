//! Reads the API server's list of pods, and the events of a watch on them, as they arrive.
//!
//! Neither is ever held whole, since each Pod is cut down to a [`ListedPod`] at once.

use std::fmt;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::error::ObjectError;
use super::json::{MAX_POD_BYTES, MAX_PODS, SIZE_LIMIT};
use super::pod::Pod;
use super::pod_list::ListedPod;

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("its answer is not of pods: {:.200}", .0.to_string())]
    Json(#[from] serde_json::Error),
}

pub struct PodList {
    pub pods: Vec<ListedPod>,
    /// The `resourceVersion` at which a watch goes on from this list.
    pub version: String,
}

#[derive(Debug, PartialEq)]
pub enum WatchEvent {
    /// The pod is new, or has changed.
    Changed {
        pod: Box<ListedPod>,
        version: String,
    },
    /// The pod is as it was at the last.
    Deleted {
        pod: Box<ListedPod>,
        version: String,
    },
    Bookmark {
        version: String,
    },
    /// The server has ended the watch. With the code 410, its version is too old to go on from.
    Failed {
        code: u16,
        message: String,
    },
}

pub fn read_list(body: impl BufRead) -> Result<PodList, StreamError> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMetadata,
        #[serde(deserialize_with = "listed_pods")]
        items: Vec<ListedPod>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ListMetadata {
        resource_version: String,
    }
    let list: List = serde_json::from_reader(body.take(SIZE_LIMIT.into()))?;
    Ok(PodList {
        pods: list.items,
        version: list.metadata.resource_version,
    })
}

/// Waits for the next event, which is one line. It is `None` once the watch has run its time.
pub fn read_event(body: &mut impl BufRead) -> Result<Option<WatchEvent>, StreamError> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Status {
        code: u16,
        message: String,
    }

    let mut line = Vec::new();
    // JSON is longer than the form in which etcd holds a pod.
    let longest = 2 * MAX_POD_BYTES as u64;
    if body.take(longest).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let envelope: Envelope = serde_json::from_slice(&line)?;
    if envelope.r#type == "ERROR" {
        let Status { code, message } = serde_json::from_str(envelope.object.get())?;
        return Ok(Some(WatchEvent::Failed { code, message }));
    }
    let mut pod: Pod = serde_json::from_str(envelope.object.get())?;
    let version = pod.metadata.resource_version.take().unwrap_or_default();
    let pod = Box::new(ListedPod::from(pod));
    Ok(Some(match envelope.r#type {
        "ADDED" | "MODIFIED" => WatchEvent::Changed { pod, version },
        "DELETED" => WatchEvent::Deleted { pod, version },
        _ => WatchEvent::Bookmark { version },
    }))
}

fn listed_pods<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<ListedPod>, D::Error> {
    struct Items;

    impl<'de> Visitor<'de> for Items {
        type Value = Vec<ListedPod>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of pods")
        }

        /// Go writes an empty list as `null`.
        fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let mut pods = Vec::new();
            while let Some(pod) = items.next_element::<Pod>()? {
                if pods.len() == MAX_PODS {
                    return Err(A::Error::custom(ObjectError::TooManyPods));
                }
                pods.push(pod.into());
            }
            Ok(pods)
        }
    }

    field.deserialize_any(Items)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mirror_pod_has_the_uid_of_its_static_pod() {
        let annotations = json!({"kubernetes.io/config.mirror": "0123abcd"});
        let mirror =
            json!({"metadata": {"name": "etcd", "uid": "a-b", "annotations": annotations}});
        let text = json!({"metadata": {"resourceVersion": "7"}, "items": [mirror]}).to_string();
        let list = read_list(text.as_bytes()).unwrap();
        assert_eq!(list.version, "7");
        assert_eq!(list.pods[0].uid, "0123abcd");
        assert!(list.pods[0].pod.is_static);
    }

    #[test]
    fn each_kind_of_event_is_read_and_a_line_that_breaks_off_is_an_error() {
        let bookmark = json!({"metadata": {"resourceVersion": "9"}, "spec": {"containers": null}});
        let lines = [
            json!({"type": "DELETED", "object": {"metadata": {"resourceVersion": "8"}}}),
            json!({"type": "BOOKMARK", "object": bookmark}),
            json!({"type": "ERROR", "object": {"status": "Failure", "code": 410}}),
        ];
        let text = lines.map(|line| format!("{line}\n")).concat() + r#"{"type": "ADD"#;
        let mut body = text.as_bytes();
        let mut next = || read_event(&mut body);
        assert!(matches!(next(), Ok(Some(WatchEvent::Deleted { version, .. })) if version == "8"));
        assert!(matches!(next(), Ok(Some(WatchEvent::Bookmark { version })) if version == "9"));
        assert!(matches!(
            next(),
            Ok(Some(WatchEvent::Failed { code: 410, .. }))
        ));
        assert!(next().is_err());
        assert!(matches!(next(), Ok(None)));
    }
}
