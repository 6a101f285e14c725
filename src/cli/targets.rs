//! Files that a command writes. None may replace anything but an earlier output of its own kind.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_report::document::Document;

pub(super) struct Target<'a> {
    pub flag: &'static str,
    pub path: Option<&'a Path>,
    /// What every output of this kind starts with, in every release.
    pub opening: &'static str,
}

/// One name for a file, however its path is spelled, and whether or not it exists yet.
fn resolved(path: &Path) -> PathBuf {
    let in_parent = || {
        Some(
            path.with_file_name(".")
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_parent)
        .unwrap_or(path.to_owned())
}

/// Call this before the work, so that none is wasted.
pub(super) fn check<'a>(
    targets: impl IntoIterator<Item = Target<'a>>,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Failure> {
    // A built-in scenario has a name, but is no file.
    let inputs = inputs.into_iter().filter(|input| input.exists());
    let mut taken: Vec<_> = inputs
        .map(|input| (resolved(input), "is an input"))
        .collect();
    for Target {
        flag,
        path,
        opening,
    } in targets
    {
        // A terminal or a pipe holds nothing that could be lost.
        let Some(path) = path.filter(|path| path.is_file() || !path.exists()) else {
            continue;
        };
        let refuse = |why| {
            Failure::Input(format!(
                "{flag} {}: that file {why}, so nothing was written; name another file after \
                 {flag}",
                path.display()
            ))
        };
        let name = resolved(path);
        if let Some((_, why)) = taken.iter().find(|(other, _)| *other == name) {
            return Err(refuse(*why));
        }
        let mut start = Vec::new();
        match File::open(path)
            .and_then(|file| file.take(opening.len() as u64).read_to_end(&mut start))
        {
            Ok(_) if opening.as_bytes().starts_with(&start) || start == b"# EOF\n" => {}
            Ok(_) => {
                return Err(refuse(
                    "holds something other than an earlier output of this kind",
                ));
            }
            Err(_) if path.exists() => return Err(refuse("cannot be read to see what it holds")),
            Err(_) => {}
        }
        taken.push((name, "is given for two outputs"));
    }
    Ok(())
}

pub(super) fn save(
    path: Option<&Path>,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Failure> {
    let Some(path) = path else { return Ok(()) };
    let written = File::create(path)
        .map(BufWriter::new)
        .and_then(|mut out| content(&mut out).and_then(|()| out.flush()));
    written
        .map_err(|error| Failure::Environment(format!("cannot write {}: {error}", path.display())))
}

/// Where a result goes besides the terminal.
#[derive(Clone, Copy)]
pub(super) struct Documents<'a> {
    pub html: Option<&'a Path>,
    pub markdown: Option<&'a Path>,
}

impl Documents<'_> {
    pub(super) fn save(self, document: &Document, title: &str) -> Result<(), Failure> {
        save(self.html, |out| {
            out.write_all(document.html(title).as_bytes())
        })?;
        save(self.markdown, |out| {
            out.write_all(document.markdown(title).as_bytes())
        })
    }
}
