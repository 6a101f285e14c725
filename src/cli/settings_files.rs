//! The files in a folder that could hold the kubelet's settings.

use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::clean;
use walkdir::{DirEntry, WalkDir};

/// `.pre-commit-hooks.yaml` has the same, and a test compares them.
pub(super) const EXTENSIONS: [&str; 19] = [
    "yaml", "yml", "json", "toml", "tf", "tofu", "tfvars", "hcl", "sh", "bash", "service", "conf",
    "env", "tpl", "tftpl", "tmpl", "j2", "cfg", "mime",
];
const NAMES: [&str; 3] = ["kubelet", "user-data", "userdata"];
/// These hold what a tool has fetched or keeps for itself.
const NOT_THE_USERS: [&str; 5] = [
    ".git",
    ".terraform",
    ".terragrunt-cache",
    "node_modules",
    "vendor",
];

fn may_hold_settings(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    let has_name = EXTENSIONS.contains(&extension) || (extension == "txt" && NAMES.contains(&stem));
    has_name && entry.file_type().is_file()
}

/// In the order of their names. Links are not followed, so nothing outside the folder is read.
pub(super) fn in_folder(folder: &Path, excluded: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let is_wanted = |entry: &DirEntry| {
        let within = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        let is_excluded = excluded
            .iter()
            .map(|path| without_dot(path))
            .any(|path| within.starts_with(path) || without_dot(entry.path()).starts_with(path));
        let is_a_tools = NOT_THE_USERS.iter().any(|name| entry.file_name() == *name);
        entry.depth() == 0 || !(is_excluded || is_a_tools)
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        let entry = entry.map_err(|error| {
            Failure::Input(format!("{}; leave it out with --exclude", clean(error)))
        })?;
        if may_hold_settings(&entry) {
            files.push(without_dot(entry.path()).to_owned());
        }
    }
    Ok(files)
}

fn without_dot(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::{EXTENSIONS, NAMES};

    #[test]
    fn the_hook_is_given_the_same_files() {
        let pattern = format!(
            r"(?i)\.({})$|(^|/)({})(\.txt)?$",
            EXTENSIONS.join("|"),
            NAMES.join("|")
        );
        assert!(
            include_str!("../../.pre-commit-hooks.yaml").contains(&pattern),
            "{pattern}"
        );
    }
}
