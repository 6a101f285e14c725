//! Files that a command writes. Each is written whole or not at all, and replaces only an unedited
//! output of the same command and flag.
//!
//! So each ends with a seal: a line that names its writer, and has a checksum of all before it.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, IntoInnerError, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use evictcast_formats::base::failure::Failure;
use evictcast_formats::base::text::sentence;
use evictcast_report::document::Document;
use evictcast_report::table::BAD;
use flate2::{Crc, CrcWriter};

#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub command: &'static str,
    pub flag: &'static str,
    pub path: Option<&'a Path>,
    pub syntax: Syntax,
}

/// How a line can be added to a file without changing what it means.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// HTML, XML and Markdown.
    Markup,
    /// YAML, TOML and scripts.
    Settings,
    /// It has no comments but those that describe a metric, and one that ends the file.
    OpenMetrics,
    /// It has no comments at all, so the seal is in spaces and tabs.
    Json,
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

/// A terminal or a pipe holds nothing that could be lost. Nor is a file ours to replace if the
/// shell has opened it as our output.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"]
        .iter()
        .any(|name| path.starts_with(name))
        || (path.exists() && !path.is_file())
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
    for target in targets {
        let Some(path) = target.path.filter(|path| !is_stream(path)) else {
            continue;
        };
        if path == Path::new("-") {
            return Err(Failure::Input(format!(
                "{} takes the name of a file; for the terminal, give /dev/stdout",
                target.flag
            )));
        }
        let name = resolved(path);
        if let Some((_, why)) = taken.iter().find(|(other, _)| *other == name) {
            return Err(target.refusal(path, why));
        }
        target.check_replaceable(path)?;
        taken.push((name, "is given for two outputs"));
    }
    Ok(())
}

impl<'a> Target<'a> {
    pub(super) fn report(command: &'static str, path: Option<&'a Path>) -> Self {
        Self {
            command,
            flag: "--report",
            path,
            syntax: Syntax::Markup,
        }
    }

    pub(super) fn markdown(command: &'static str, path: Option<&'a Path>) -> Self {
        Self {
            flag: "--markdown",
            ..Self::report(command, path)
        }
    }

    /// Its length does not depend on what the checksum has taken in.
    fn seal(self, content: &Crc) -> String {
        let writer = format!(
            "evictcast {} {}",
            self.command,
            self.flag.trim_start_matches('-')
        );
        let checksum = content.sum();
        match self.syntax {
            Syntax::Markup => format!("\n<!-- {writer} {checksum:08x} -->\n"),
            Syntax::Settings => format!("# {writer} {checksum:08x}\n"),
            Syntax::OpenMetrics => {
                format!("# HELP evictcast_file {writer} {checksum:08x}\n# EOF\n")
            }
            Syntax::Json => format!("{checksum:032b}\n")
                .replace('0', " ")
                .replace('1', "\t"),
        }
    }

    fn is_empty_or_sealed(self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        let length = file.metadata()?.len();
        let seal_length = self.seal(&Crc::new()).len() as u64;
        let mut content = CrcWriter::new(io::sink());
        io::copy(
            &mut (&mut file).take(length.saturating_sub(seal_length)),
            &mut content,
        )?;
        let mut end = Vec::new();
        file.take(seal_length).read_to_end(&mut end)?;
        Ok(length == 0 || end == self.seal(content.crc()).as_bytes())
    }

    fn check_replaceable(self, path: &Path) -> Result<(), Failure> {
        if !path.exists() {
            return Ok(());
        }
        match self.is_empty_or_sealed(path) {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.refusal(
                path,
                &format!(
                    "holds something other than an earlier output of `{} {}`, or has been edited",
                    self.command, self.flag
                ),
            )),
            Err(_) => Err(self.refusal(path, "cannot be read to see what it holds")),
        }
    }

    fn refusal(self, path: &Path, why: &str) -> Failure {
        let flag = self.flag;
        Failure::Input(format!(
            "{flag} {}: that file {why}, so nothing was written; name another file after {flag}",
            path.display()
        ))
    }

    pub(super) fn save(
        self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        let Some(path) = self.path else { return Ok(()) };
        let write_to = |file: &File| {
            let mut out = BufWriter::new(CrcWriter::new(file));
            content(&mut out)?;
            let seal = self.seal(out.into_inner().map_err(IntoInnerError::into_error)?.crc());
            let mut file = file;
            file.write_all(seal.as_bytes())
        };
        let written = if is_stream(path) {
            File::options()
                .append(true)
                .open(path)
                .and_then(|file| write_to(&file))
        } else {
            // The work may have taken long enough for someone to edit the file.
            self.check_replaceable(path)?;
            replace(&resolved(path), write_to)
        };
        written.map_err(|error| {
            Failure::Environment(format!("cannot write {}: {error}", path.display()))
        })
    }

    pub(super) fn save_text(self, text: impl FnOnce() -> String) -> Result<(), Failure> {
        self.save(|out| out.write_all(text().as_bytes()))
    }

    /// For a command that gave no result. A comment of an earlier run would be posted in its place,
    /// so that is replaced.
    pub(super) fn withdraw(self, title: &str, failure: Failure) -> Failure {
        if let Some(message) = failure.message()
            && self.path.is_some_and(Path::is_file)
        {
            let mut document = Document::default();
            document.line(
                BAD,
                format!("FAILED: there is no result. {}", sentence(message)),
            );
            // The first failure is the one to report.
            let _ = self.save_text(|| document.markdown(title));
        }
        failure
    }
}

/// Writes beside the file, and then gives the new one its name.
fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let draft = tempfile::Builder::new()
        .prefix(".evictcast")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.with_file_name("."))?;
    if let Ok(earlier) = path.metadata() {
        draft.as_file().set_permissions(earlier.permissions())?;
    }
    write(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// Where a result goes besides the terminal.
#[derive(Clone, Copy)]
pub(super) struct Documents<'a> {
    pub html: Target<'a>,
    pub markdown: Target<'a>,
}

impl Documents<'_> {
    pub(super) fn save(self, document: &Document, title: &str) -> Result<(), Failure> {
        self.markdown.save_text(|| document.markdown(title))?;
        self.html.save_text(|| document.html(title))
    }
}
