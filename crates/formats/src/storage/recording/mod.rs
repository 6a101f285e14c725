//! The flight recorder's files. docs/reference/formats.md has the format, which must stay readable.

pub mod error;
pub mod frame;
pub mod read;
pub mod record;
pub mod store;

use std::io;
use std::path::{Path, PathBuf};

/// The version of the format that is written.
const FORMAT: u32 = 1;

/// Each segment of a recording has a file of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    /// Passes, minima, and the pods that explain them. These are kept longest.
    Passes,
    /// The samples between passes, and the other rounds of pods.
    Samples,
}

impl Stream {
    pub const ALL: [Self; 2] = [Self::Passes, Self::Samples];

    fn name(self) -> &'static str {
        match self {
            Self::Passes => "passes",
            Self::Samples => "samples",
        }
    }
}

/// A file's name. The format's version is in the name, so that damage to the content cannot lose
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    segment: u64,
    stream: Stream,
    format: u32,
}

impl Name {
    fn path(&self, directory: &Path) -> PathBuf {
        let segment = self.segment;
        let stream = self.stream.name();
        let format = self.format;
        directory.join(format!("{segment:08}.{stream}.v{format}.jsonl.gz"))
    }

    fn parse(name: &str) -> Option<Self> {
        let (segment, rest) = name.strip_suffix(".jsonl.gz")?.split_once('.')?;
        let (stream, format) = rest.split_once(".v")?;
        let stream = Stream::ALL
            .into_iter()
            .find(|known| known.name() == stream)?;
        let parsed = Self {
            segment: segment.parse().ok()?,
            stream,
            format: format.parse().ok()?,
        };
        let is_exact = parsed.path(Path::new("")) == Path::new(name);
        is_exact.then_some(parsed)
    }
}

/// Our files in a directory, oldest first, with their lengths. Nothing else there is ever touched.
fn list(directory: &Path) -> io::Result<Vec<(Name, u64)>> {
    let mut files = Vec::new();
    for entry in directory.read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_str().and_then(Name::parse);
        // The agent may recycle a file at any time.
        let metadata = name
            .and_then(|_| entry.metadata().ok())
            .filter(|file| file.is_file());
        files.extend(name.zip(metadata.map(|file| file.len())));
    }
    files.sort();
    Ok(files)
}
