//! docs/architecture.md is held to the code that it describes.

use std::collections::BTreeSet;
use std::fs;

const PAGE: &str = include_str!("../docs/architecture.md");

/// The cells of each row of the table under a heading.
fn rows(heading: &str) -> Vec<Vec<&'static str>> {
    let (_, below) = PAGE.split_once(heading).expect("the heading is there");
    let table = below
        .lines()
        .skip_while(|line| !line.starts_with("|---"))
        .skip(1)
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<_>> = table
        .map(|line| line.trim_matches('|').split('|').map(str::trim).collect())
        .collect();
    assert!(!rows.is_empty(), "{heading} has no table");
    rows
}

fn in_backticks(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
fn each_named_item_is_defined_in_the_named_file() {
    let mut named = rows("## Where each decision is made");
    named.extend(rows("## The types that they share"));
    for row in named {
        let path = row[2].trim_matches('`');
        let source = read(path);
        for name in in_backticks(row[1]).flat_map(|item| item.split("::")) {
            let definition = format!(r"\b(struct|enum|type|fn|static|mod) {name}\b");
            let definition = regex::Regex::new(&definition).expect("a name is a valid pattern");
            assert!(definition.is_match(&source), "{path} has no {name}");
        }
    }
}

/// The crates that the table lets this folder use, with those that they use in turn.
fn allowed(folder: &str) -> BTreeSet<&'static str> {
    let mut crates = BTreeSet::new();
    for row in rows("## Crates") {
        if row[0].ends_with(&format!("{folder}/`")) {
            for name in row[2].split(", ").filter(|name| !name.is_empty()) {
                crates.insert(name);
                crates.extend(allowed(name));
            }
        }
    }
    crates
}

#[test]
fn each_crate_uses_what_the_table_says() {
    for row in rows("## Crates") {
        let folder = row[0].trim_matches(['`', '/']);
        let package = if folder == "src" { "." } else { folder };
        let manifest = read(&format!("{package}/Cargo.toml"));
        let used: BTreeSet<_> = manifest
            .lines()
            .skip_while(|line| *line != "[dependencies]")
            .take_while(|line| *line != "[dev-dependencies]")
            .filter_map(|line| line.strip_prefix("evictcast-")?.split(['.', ' ']).next())
            .collect();
        assert_eq!(used, allowed(folder), "{folder}");
    }
}

#[test]
fn commands_that_share_a_crate_do_not_import_each_other() {
    let crates: [(&str, &[&str]); 2] = [
        ("history", &["why", "replay", "recommend"]),
        ("cluster", &["nodes", "cleanup"]),
    ];
    for (name, commands) in crates {
        for command in commands {
            let pattern = format!("crates/{name}/src/{command}/**/*.rs");
            let files: Vec<_> = glob::glob(&pattern).unwrap().flatten().collect();
            assert!(!files.is_empty(), "{pattern} matches nothing");
            for file in files {
                let source = fs::read_to_string(&file).unwrap();
                for other in commands.iter().filter(|other| *other != command) {
                    let import = format!("crate::{other}::");
                    assert!(!source.contains(&import), "{} uses {other}", file.display());
                }
            }
        }
    }
}
