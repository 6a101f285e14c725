//! Imports point one way. The layers are read from the table in docs/architecture.md.
//!
//! Unit tests may import from anywhere, so they are left out.
#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// A module's path within its crate, such as `["model", "verdict"]`.
type Module = Vec<String>;

/// Each module with its source.
type Sources = BTreeMap<Module, String>;

fn in_project(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Follows the `mod` lines from a crate's root file, as the compiler does.
fn read_modules(file: &Path, module: Module, sources: &mut Sources) {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    for (line, above) in lines.iter().zip([""].iter().chain(&lines)) {
        let declared = line.trim_start_matches("pub ").strip_prefix("mod ");
        let Some(name) = declared.and_then(|rest| rest.strip_suffix(';')) else { continue };
        if *above != "#[cfg(test)]" {
            let flat = file.with_file_name(format!("{name}.rs"));
            let child = if flat.exists() { flat } else { file.with_file_name(name).join("mod.rs") };
            read_modules(&child, [&module[..], &[name.to_owned()]].concat(), sources);
        }
    }
    sources.insert(module, lines.join("\n"));
}

fn sources_of(root_file: &str) -> Sources {
    let mut sources = Sources::new();
    read_modules(&in_project(root_file), Module::new(), &mut sources);
    sources
}

/// Every path that starts with `crate::` or `super::`, made absolute and with braces expanded.
fn paths_in(module: &Module, code: &str) -> Vec<Module> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let starts = ["crate::", "super::"].into_iter().flat_map(|word| code.match_indices(word));
    let mut paths = Vec::new();
    for (start, _) in starts.filter(|(at, _)| !code[..*at].ends_with(|c| is_word(c) || c == ':')) {
        let (mut path, mut groups) = (module.clone(), Vec::<Module>::new());
        for token in code[start..].split_inclusive(|c| !is_word(c)) {
            match token.trim_end_matches(|c| !is_word(c)) {
                "" | "self" => {}
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                name => path.push(name.to_owned()),
            }
            match (token.chars().last(), groups.last()) {
                (Some(':'), _) => {}
                (Some('{'), _) => groups.push(path.clone()),
                (Some(','), Some(prefix)) => {
                    paths.push(std::mem::replace(&mut path, prefix.clone()))
                }
                (Some('}'), Some(_)) => drop(groups.pop()),
                (_, Some(_)) => {}
                (_, None) => break,
            }
        }
        paths.push(path);
    }
    paths
}

/// Each import, as the two modules with one parent that it leads from and to.
fn imports(sources: &Sources) -> BTreeSet<(Module, Module)> {
    let mut found = BTreeSet::new();
    for (module, code) in sources {
        for path in paths_in(module, code) {
            let shared = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            if let Some((from, to)) = module.get(..=shared).zip(path.get(..=shared))
                && sources.contains_key(to)
            {
                found.insert((from.to_vec(), to.to_vec()));
            }
        }
    }
    found
}

/// Each folder of `src` with its row in the manual's table, the top one first.
fn layers() -> BTreeMap<String, usize> {
    let manual = fs::read_to_string(in_project("docs/architecture.md")).unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| `src/"));
    let folders = rows.enumerate().flat_map(|(row, line)| {
        let names = line.split('|').nth(1).unwrap().split("`src/").skip(1);
        names.map(move |name| (name.split('/').next().unwrap().to_owned(), row))
    });
    folders.collect()
}

fn wrong_way(sources: &Sources) -> Vec<String> {
    let layers = layers();
    let imports = imports(sources).into_iter().filter(|(from, _)| from.len() == 1);
    let wrong = imports.filter(|(from, to)| layers[&to[0]] <= layers[&from[0]]);
    wrong.map(|(from, to)| format!("{} imports {}", from[0], to[0])).collect()
}

/// The imports that are part of a circle, or that lead from one circle to another.
fn circles(sources: &Sources) -> Vec<String> {
    let mut left = imports(sources);
    loop {
        let (starts, ends): (BTreeSet<_>, BTreeSet<_>) = left.iter().cloned().unzip();
        let is_loose = |(from, to): &(Module, Module)| !ends.contains(from) || !starts.contains(to);
        if left.extract_if(.., is_loose).count() == 0 {
            let describe = |(from, to): &(Module, Module)| {
                format!("{} imports {}", from.join("::"), to.join("::"))
            };
            return left.iter().map(describe).collect();
        }
    }
}

#[test]
fn the_manual_lists_every_folder() {
    let folders = sources_of("src/main.rs").into_keys().filter(|module| module.len() == 1);
    assert_eq!(folders.flatten().collect::<Vec<_>>(), layers().into_keys().collect::<Vec<_>>());
}

#[test]
fn each_layer_imports_only_from_those_below_it() {
    assert_eq!(wrong_way(&sources_of("src/main.rs")), [""; 0]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(circles(&sources_of("src/main.rs")), [""; 0]);
}

#[test]
fn the_kubelets_rules_and_the_forecast_meet_only_in_the_engine() {
    let imports = imports(&sources_of("signals/src/lib.rs"));
    let importers = |name: &str| -> Vec<_> {
        imports.iter().filter(|(_, to)| *to == [name]).map(|(from, _)| from.join("::")).collect()
    };
    assert_eq!(importers("forecast"), ["engine"]);
    assert!(!importers("manager").contains(&"forecast".to_owned()));
    assert_eq!(importers("engine"), [""; 0]);
}

#[test]
fn a_wrong_import_is_found_however_it_is_written() {
    let with = |module: &[&str], line: &str| {
        let mut sources = sources_of("src/main.rs");
        *sources.get_mut(&Vec::from_iter(module.iter().map(|name| name.to_string()))).unwrap() +=
            line;
        sources
    };
    for (line, expected) in [
        ("\nuse crate::report::fix;", "model imports report"),
        ("\nuse crate::{base::text, sim::{self, library}};", "model imports sim"),
        ("\nfn f() { super::super::cli::run(); }", "model imports cli"),
    ] {
        assert_eq!(wrong_way(&with(&["model", "run"], line)), [expected]);
    }
    assert_eq!(wrong_way(&with(&["sim"], "\nuse crate::agent::Options;")), ["sim imports agent"]);
    let circle = circles(&with(&["model", "event"], "\nuse super::run::Run;"));
    assert!(circle.contains(&"model::run imports model::event".to_owned()), "{circle:?}");
}
