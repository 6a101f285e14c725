//! Compares what the product offers with what was released, which `tests/fixtures/released` lists.
//!
//! The promise is to programs that follow the user docs. Those show every flag, metric, route and
//! chart value, but only some keys of the JSON, so only those keys are listed.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use crate::project_file;
use crate::tree::fixture;

/// These are for contributors, or are records.
const NOT_USER_DOCS: [&str; 2] = ["architecture.md", "measurements.md"];

/// Fails if a line of the list is no longer offered, or no longer in the docs. With
/// `RELEASE_SURFACE` set, what is new and in the docs is added to the list first. Nothing is ever
/// taken out of it.
pub fn assert_still_offered(list: &str, offered: impl IntoIterator<Item = String>) {
    let path = fixture(&format!("released/{list}.txt"));
    let offered: BTreeSet<_> = offered.into_iter().collect();
    let mut released: BTreeSet<_> = fs::read_to_string(&path)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect();
    let is_promised = |line: &&String| !list.starts_with("json-") || is_documented(line);
    if std::env::var_os("RELEASE_SURFACE").is_some() {
        released.extend(offered.iter().filter(is_promised).cloned());
        fs::write(
            &path,
            released
                .iter()
                .map(|line| format!("{line}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    assert!(!released.is_empty(), "{} is empty", path.display());

    let gone: Vec<_> = released.difference(&offered).collect();
    assert!(
        gone.is_empty(),
        "these were released, and must keep working: {gone:#?}"
    );
    let undocumented: Vec<_> = released.iter().filter(|line| !is_promised(line)).collect();
    assert!(
        undocumented.is_empty(),
        "these were released, and the docs must show them: {undocumented:#?}"
    );
}

/// Whether the user docs have every name in a line, such as `status.findings[].id`.
fn is_documented(line: &str) -> bool {
    static IN_DOCS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let mut text = fs::read_to_string(project_file("README.md")).unwrap();
        for page in glob::glob(&project_file("docs/**/*.md").to_string_lossy()).unwrap() {
            let page = page.unwrap();
            if !NOT_USER_DOCS.iter().any(|name| page.ends_with(name)) {
                text += &fs::read_to_string(page).unwrap();
            }
        }
        names(&text).map(str::to_owned).collect()
    });
    names(line).all(|name| IN_DOCS.contains(name))
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    text.split(move |c| !is_in_name(c))
        .filter(|name| !name.is_empty())
}

/// The path of every key, such as `status.findings[].id`.
pub fn key_paths(prefix: &str, value: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    match value {
        Value::Array(items) => {
            for item in items {
                paths.extend(key_paths(&format!("{prefix}[]"), item));
            }
        }
        Value::Object(keys) => {
            for (key, inner) in keys {
                let path = format!("{prefix}.{key}");
                paths.extend(key_paths(&path, inner));
                paths.push(path);
            }
        }
        _ => {}
    }
    paths
}
