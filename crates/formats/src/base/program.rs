//! The name that the user called us by, for the commands that we suggest.

use std::path::Path;

/// The name of the file that was run, which may be a link.
pub fn file_name() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub fn name() -> &'static str {
    if file_name().starts_with("kubectl") {
        "kubectl evictcast"
    } else {
        "evictcast"
    }
}
