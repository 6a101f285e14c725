//! The tables of `kubectl get events` and `kubectl events`, and the one that ends a description.
//!
//! Rows are read word by word, since `grep` loses the headings and a chat loses the alignment.

use std::collections::BTreeMap;

use super::Saved;
use crate::kube::error::ObjectError;
use crate::kube::event::{Age, EventObject, Reference};
use crate::kube::identity::PodId;

/// What every row starts with.
struct RowStart<'a> {
    /// `None` if kubectl printed `<unknown>` or `<invalid>`.
    age: Option<Age>,
    count: Option<u32>,
    rest: &'a str,
}

/// The first word, and what follows it.
fn next_word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (!word.is_empty()).then_some((word, rest.trim_start()))
}

/// After `HumanDuration`, which writes `90s`, `5m30s`, `3h12m`, `4d2h` or `2y10d`.
fn seconds(word: &str) -> Option<i64> {
    if word.is_empty() || word.len() >= 10 {
        return None;
    }
    let mut total = 0;
    for part in word.split_inclusive(['s', 'm', 'h', 'd', 'y']) {
        let (number, unit) = part.split_at_checked(part.len() - 1)?;
        let unit = match unit {
            "s" => 1,
            "m" => 60,
            "h" => 3600,
            "d" => 86_400,
            "y" => 365 * 86_400,
            _ => return None,
        };
        total += i64::from(number.parse::<u16>().ok()?) * unit;
    }
    Some(total)
}

/// Reads `9m`, or `9m (x3 over 20m)`.
fn read_age(text: &str) -> Option<RowStart<'_>> {
    let (word, mut rest) = next_word(text)?;
    let last = match word {
        "<unknown>" | "<invalid>" => None,
        _ => Some(seconds(word)?),
    };
    let mut first = last;
    let mut count = None;
    if let Some(repeats) = rest.strip_prefix("(x")
        && let Some((repeats, after)) = repeats.split_once(')')
        && let Some((times, over)) = repeats.split_once(" over ")
    {
        count = times.parse().ok();
        first = seconds(over).or(last);
        rest = after.trim_start();
    }
    Some(RowStart {
        age: first.zip(last).map(|(first, last)| Age { first, last }),
        count,
        rest,
    })
}

fn is_type(word: &str) -> bool {
    matches!(word, "Normal" | "Warning")
}

/// Reads `kubelet`, or `kubelet, web-17`, and gives what follows it.
fn read_source<'a>(text: &'a str, event: &mut EventObject) -> Option<&'a str> {
    let (component, mut rest) = next_word(text)?;
    if component.ends_with(',') {
        let (host, after) = next_word(rest)?;
        // Other programs give the name of their own pod there.
        if matches!(component, "kubelet," | "evictcast,") {
            event.source.host = Some(host.to_owned());
        }
        rest = after;
    }
    event.source.component = Some(component.trim_end_matches(',').to_owned());
    Some(rest)
}

/// A row of a description has the columns Type, Reason, Age, From and Message.
pub(super) fn described_row(line: &str) -> Option<EventObject> {
    let (r#type, rest) = next_word(line)?;
    if !is_type(r#type) {
        return None;
    }
    let (reason, rest) = next_word(rest)?;
    let RowStart { age, count, rest } = read_age(rest)?;
    let mut event = EventObject::default();
    reason.clone_into(&mut event.reason);
    event.age = age;
    event.count = count;
    // A source is in lower case, and its column may be empty.
    let mut message = rest;
    if rest.starts_with(|first: char| first.is_ascii_lowercase()) {
        message = read_source(rest, &mut event)?;
    }
    message.clone_into(&mut event.message);
    Some(event)
}

/// A row has the columns NAMESPACE, if there are several, LAST SEEN, TYPE, REASON, OBJECT and
/// MESSAGE.
fn listed_row(line: &str) -> Option<EventObject> {
    let starts_with_age = read_age(line)
        .and_then(|start| next_word(start.rest))
        .is_some_and(|(word, _)| is_type(word));
    let (namespace, rest) = if starts_with_age {
        ("", line)
    } else {
        next_word(line)?
    };
    let RowStart { age, count, rest } = read_age(rest)?;
    let (r#type, rest) = next_word(rest)?;
    let (reason, rest) = next_word(rest)?;
    let (object, mut message) = next_word(rest)?;
    let (kind, name) = object.split_once('/')?;
    if !is_type(r#type) {
        return None;
    }

    let mut event = EventObject::default();
    let kind = ["Pod", "Node"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(kind))
        .unwrap_or(kind);
    event.involved_object = Reference {
        kind: kind.to_owned(),
        namespace: format!("{namespace:.253}"),
        name: format!("{name:.253}"),
        ..Reference::default()
    };
    reason.clone_into(&mut event.reason);
    event.age = age;
    event.count = count;
    if let Some(inner) = read_wide_columns(message, &mut event) {
        message = inner;
    }
    message.clone_into(&mut event.message);
    Some(event)
}

/// `-o wide` has SUBOBJECT and SOURCE before the message, and FIRST SEEN, COUNT and NAME after it.
/// Gives the message, if the row is of that form.
fn read_wide_columns<'a>(text: &'a str, event: &mut EventObject) -> Option<&'a str> {
    let last_word = |text: &'a str| text.trim_end().rsplit_once(char::is_whitespace);
    let (rest, name) = last_word(text)?;
    let (rest, count) = last_word(rest)?;
    let (mut rest, first_seen) = last_word(rest)?;
    name.strip_prefix(&event.involved_object.name)?;
    event.count = Some(count.parse().ok()?);
    if let Some((age, first)) = event.age.as_mut().zip(seconds(first_seen)) {
        age.first = first;
    }
    if rest.starts_with("spec.") {
        let (path, after) = next_word(rest)?;
        path.clone_into(&mut event.involved_object.field_path);
        rest = after;
    }
    if rest.starts_with(|first: char| first.is_ascii_lowercase()) {
        rest = read_source(rest, event)?;
    }
    Some(rest.trim_end())
}

pub(super) fn read(text: &str, saved: &mut Saved) -> Result<(), ObjectError> {
    for line in text.lines() {
        if let Some(event) = listed_row(line) {
            saved.add_event(event)?;
        }
    }
    place_evictions(saved.events.as_deref_mut().unwrap_or_default());
    Ok(())
}

/// Only a wide table has a row's node. Otherwise it is the one that the pod was last scheduled to.
fn place_evictions(events: &mut [EventObject]) {
    let pod_of = |event: &EventObject| {
        let about = &event.involved_object;
        PodId::new(&about.namespace, &about.name)
    };
    let mut scheduled: BTreeMap<(PodId, i64), String> = BTreeMap::new();
    for event in events.iter().filter(|event| event.reason == "Scheduled") {
        if let Some((age, node)) = event.age.zip(event.node()) {
            scheduled.insert((pod_of(event), age.first), format!("{node:.253}"));
        }
    }
    for event in events.iter_mut().filter(|event| event.reason == "Evicted") {
        if let Some(age) = event.age
            && event.source.host.is_none()
        {
            // A replacement of the same name may be scheduled within the same printed age.
            let earlier = (pod_of(event), age.first + 1)..=(pod_of(event), i64::MAX);
            event.source.host = scheduled
                .range(earlier)
                .next()
                .map(|(_, node)| node.clone());
        }
    }
}
