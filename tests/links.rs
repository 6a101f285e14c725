//! Every link of the manual, and every page that a source file names, leads somewhere.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

use std::path::Path;

use regex::Regex;

const PAGES: [&str; 3] = ["*.md", "docs/**/*.md", "tests/fixtures/*.md"];
const SOURCES: [&str; 6] = [
    "src/**/*.rs",
    "crates/*/src/**/*.rs",
    "benches/**/*.rs",
    "deploy/**/*.yaml",
    "deploy/*",
    "grafana/**/*.json",
];

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A heading's anchor, as GitHub makes it.
fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
        .replace(' ', "-")
}

fn exists(from: &Path, link: &str) -> bool {
    let (file, section) = link.split_once('#').unwrap_or((link, ""));
    let path = if file.is_empty() {
        from.to_owned()
    } else {
        from.with_file_name(file)
    };
    let has_section = |text: String| {
        text.lines()
            .filter(|line| line.starts_with('#'))
            .any(|line| anchor(line.trim_start_matches('#').trim()) == section)
    };
    path.exists() && (section.is_empty() || std::fs::read_to_string(path).is_ok_and(has_section))
}

/// Each link that the pattern finds in these files, with its file.
fn links(files: &[&str], pattern: &str) -> Vec<(std::path::PathBuf, String)> {
    let pattern = Regex::new(pattern).unwrap();
    let root = glob::Pattern::escape(project().to_str().unwrap());
    let mut links = Vec::new();
    for file in files
        .iter()
        .flat_map(|files| glob::glob(&format!("{root}/{files}")).unwrap())
    {
        let file = file.unwrap();
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        links.extend(
            pattern
                .captures_iter(&text)
                .map(|found| (file.clone(), found[1].to_owned())),
        );
    }
    assert!(links.len() > 20, "only {} links were found", links.len());
    links
}

#[test]
fn the_manuals_links_lead_to_files_and_sections() {
    let mut broken = links(&PAGES, r"\]\(([^):]+)\)");
    broken.retain(|(page, link)| !exists(page, link));
    assert_eq!(broken, []);
}

#[test]
fn the_pages_that_the_source_names_exist() {
    let mut broken = links(&SOURCES, r"(docs/[\w/-]+\.md(?:#[\w-]+)?)");
    broken.retain(|(_, link)| !exists(&project().join("README.md"), link));
    assert_eq!(broken, []);
}

#[test]
fn a_missing_file_or_section_is_found() {
    let links = [
        "#one-incident",
        "docs/why.md#causes",
        "#no-way-in",
        "docs/why.md#excuses",
        "docs/how.md",
    ];
    assert_eq!(
        links.map(|link| exists(&project().join("README.md"), link)),
        [true, true, false, false, false]
    );
}
