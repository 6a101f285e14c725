//! Compares what the product offers with what was released, which `tests/fixtures/released` lists.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::tree::fixture;

/// Fails if a line of the list is no longer offered. With `RELEASE_SURFACE` set, what is new is
/// added to the list first. Nothing is ever taken out of it.
pub fn assert_still_offered(list: &str, offered: impl IntoIterator<Item = String>) {
    let path = fixture(&format!("released/{list}.txt"));
    let offered: BTreeSet<_> = offered.into_iter().collect();
    let mut released: BTreeSet<_> =
        fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    if std::env::var_os("RELEASE_SURFACE").is_some() {
        released.extend(offered.iter().cloned());
        fs::write(&path, released.iter().map(|line| format!("{line}\n")).collect::<String>())
            .unwrap();
    }
    assert!(!released.is_empty(), "{} is empty", path.display());
    let gone: Vec<_> = released.difference(&offered).collect();
    assert!(gone.is_empty(), "these were released, and must keep working: {gone:#?}");
}

/// The path of every key, such as `status.findings[].id`.
pub fn key_paths(prefix: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => {
            items.iter().flat_map(|item| key_paths(&format!("{prefix}[]"), item)).collect()
        }
        Value::Object(keys) => {
            let paths = keys.iter().map(|(key, inner)| (format!("{prefix}.{key}"), inner));
            paths.flat_map(|(path, inner)| [key_paths(&path, inner), vec![path]].concat()).collect()
        }
        _ => Vec::new(),
    }
}
