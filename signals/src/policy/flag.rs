//! Reads one kubelet flag into an assignment, as pflag and `k8s.io/component-base/cli/flag` do.

use super::key::{Key, Kind};
use super::origin::Origin;
use super::reserved_memory;
use super::setting::{Assignment, Change};
use crate::policy::setting::EntryChange;
use crate::units::quoted;

pub(crate) fn assignment(key: Key, value: Option<&str>, origin: Origin) -> Assignment {
    let change = match (key.kind(), value) {
        (Kind::Switch, value) => switch(value.unwrap_or("true")),
        (_, None) => Change::Invalid("needs a value; write it after an equals sign".to_owned()),
        (Kind::Map(joint), Some(text)) => {
            map(text, joint, &origin, |value| Change::Text(value.to_owned()))
        }
        (Kind::Gates, Some(text)) => map(text, '=', &origin, switch),
        (Kind::List, Some("")) => Change::List(Vec::new()),
        (Kind::List, Some(text)) => {
            // The list is one line of CSV, so quotes around an item are removed.
            Change::List(
                text.split(',')
                    .map(|item| item.trim_matches('"').to_owned())
                    .collect(),
            )
        }
        (Kind::NumaLimits, Some(text)) => reserved_memory::of_flag(text),
        (Kind::Duration, Some(text)) => Change::duration(text),
        (kind @ (Kind::Int32 | Kind::Int64), Some(text)) => integer(text, kind),
        (Kind::Text, Some(text)) => Change::text(text),
    };
    Assignment {
        key,
        origin,
        change,
    }
}

fn map(text: &str, joint: char, origin: &Origin, convert: fn(&str) -> Change) -> Change {
    let mut entries = Vec::new();
    for piece in text.split(',').filter(|piece| !piece.is_empty()) {
        let Some((name, value)) = piece.split_once(joint) else {
            let advice = format!("write name{joint}value pairs with commas between them");
            return Change::Invalid(format!("{} has no '{joint}'; {advice}", quoted(piece)));
        };
        entries.push(EntryChange {
            name: name.trim().to_owned(),
            origin: origin.clone(),
            change: convert(value.trim()),
        });
    }
    Change::Map(entries)
}

/// Go's `strconv.ParseBool`.
fn switch(text: &str) -> Change {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Change::Text("true".to_owned()),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Change::Text("false".to_owned()),
        _ => Change::Invalid(format!(
            "{} is not a boolean; write true or false",
            quoted(text)
        )),
    }
}

/// Go's `strconv.ParseInt` with base 0, for which a leading zero means octal.
fn integer(text: &str, kind: Kind) -> Change {
    let digits = text.trim_start_matches(['+', '-']);
    let sign = &text[..text.len() - digits.len()];
    let digits = digits.to_ascii_lowercase().replace('_', "");
    let (digits, radix) = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))
        .filter(|(rest, _)| !rest.is_empty())
        .unwrap_or((&digits, 10));
    match i128::from_str_radix(&format!("{sign}{digits}"), radix) {
        Ok(value) => Change::integer(value, kind),
        Err(_) => Change::Invalid(format!(
            "{} is not a whole number; write digits",
            quoted(text)
        )),
    }
}
