//! Files that the user names, as opposed to those found on the host.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::host::root::SMALL_FILE;
use crate::text::clean;

/// A whole file, which may be a pipe. The error names it.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let failed = |why: String| clean(format!("cannot read {}: {why}", path.display()));
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(SMALL_FILE + 1).read_to_end(&mut bytes));
    match read.map_err(|error| failed(error.to_string()))? as u64 {
        0..=SMALL_FILE => Ok(bytes),
        _ => Err(failed(format!("it is over the limit of {} MiB", SMALL_FILE >> 20))),
    }
}
