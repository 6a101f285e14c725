//! The TOML files of containerd and CRI-O, of which later ones beat earlier ones key by key.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::host::Host;
use crate::host::root::{ReadError, optional};

#[derive(Default)]
pub(super) struct TomlFiles(Vec<(PathBuf, Table)>);

impl TomlFiles {
    /// Adds a file, and gives back its content if it exists.
    pub(super) fn add(&mut self, host: &Host, path: &Path) -> Result<Option<&Table>, ReadError> {
        let Some(text) = optional(host.read_text(path))? else {
            return Ok(None);
        };
        // These files hold registry passwords, so an error shows no snippet.
        let table = text.parse::<Table>().map_err(|error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let why = format!(
                "is not valid TOML on line {line}; check the quotes and brackets, and that no key \
                 is set twice"
            );
            ReadError::invalid(path, why)
        })?;
        self.0.push((path.to_owned(), table));
        Ok(self.0.last().map(|(_, table)| table))
    }

    /// Each file's value under these keys, with the file's name. The one that wins comes first.
    pub(super) fn values(&self, keys: &[&str]) -> impl Iterator<Item = (&Value, &Path)> {
        self.0.iter().rev().filter_map(|(file, table)| {
            let value = keys[1..]
                .iter()
                .try_fold(table.get(keys[0])?, |value, key| value.get(key));
            Some((value?, file.as_path()))
        })
    }

    /// The winning value that is a string and not empty, with the name of its file.
    pub(super) fn text(&self, keys: &[&str]) -> Option<(&str, String)> {
        self.values(keys).find_map(|(value, file)| {
            Some((
                value.as_str().filter(|text| !text.is_empty())?,
                file.display().to_string(),
            ))
        })
    }
}

pub(super) fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}
