//! Reads a recording from end to end, one segment at a time. Damage costs only the frames it hit.

use std::path::{Path, PathBuf};

use super::record::Record;
use super::{FORMAT, Name, Stream, frame, list};
use crate::base::figures::signed;
use crate::base::input;
use crate::base::text::{bytes, count};
use crate::storage::entry::Entry;

/// We write no file over about 1 MiB.
const MAX_FILE: u64 = 16 << 20;
const MAX_UNPACKED: usize = 64 << 20;

pub struct Recording {
    directory: PathBuf,
    files: Vec<Name>,
}

impl Recording {
    pub fn open(directory: &Path) -> Result<Self, String> {
        let place = directory.display();
        let files = list(directory).map_err(|error| format!("cannot read {place}: {error}"))?;
        let files: Vec<Name> = files.into_iter().map(|(name, _)| name).collect();
        if let Some(newer) = files.iter().find(|name| name.format != FORMAT) {
            return Err(format!(
                "{} is in format {}, and this evictcast reads format {FORMAT}; use a newer one",
                newer.path(directory).display(),
                newer.format
            ));
        }
        if files.is_empty() {
            return Err(format!(
                "{place} holds no recording; make one with `evictcast agent --record {place}`"
            ));
        }
        Ok(Self { directory: directory.to_owned(), files })
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &[Name]> {
        self.files.chunk_by(|a, b| a.segment == b.segment)
    }

    /// Everything, in the order in which it happened. `damage` gets a line for each file that has any.
    pub fn entries<'a>(&'a self, damage: &'a mut Vec<String>) -> impl Iterator<Item = Entry> + 'a {
        self.segments().flat_map(|files| self.segment(files, damage))
    }

    /// The time of the last sample.
    pub fn end(&self) -> Option<jiff::Timestamp> {
        let time = |entry| if let Entry::Sample(timed) = entry { Some(timed.time) } else { None };
        self.segments()
            .rev()
            .find_map(|files| self.segment(files, &mut Vec::new()).rev().find_map(time))
    }

    fn segment(
        &self,
        files: &[Name],
        damage: &mut Vec<String>,
    ) -> impl DoubleEndedIterator<Item = Entry> + use<> {
        let mut records = Vec::new();
        for name in files {
            let path = name.path(&self.directory);
            match input::read_up_to(&path, MAX_FILE) {
                Ok(file) => damage.extend(
                    unpack(&file, &mut records).map(|what| format!("{} {what}.", path.display())),
                ),
                Err(why) => damage.push(format!("A file is left out: {why}.")),
            }
        }
        records.sort_by_key(Record::order);
        let with_dips = files.iter().all(|name| name.stream == Stream::Passes);
        records.into_iter().filter_map(move |record| record.into_entry(with_dips))
    }
}

/// Adds a file's records, and says what is wrong with it, if anything is.
fn unpack(file: &[u8], records: &mut Vec<Record>) -> Option<String> {
    let (mut unpacked, mut garbled) = (0, 0);
    let damaged = frame::decode(file, |lines| {
        unpacked += lines.len();
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice(line) {
                Ok(record) => records.push(record),
                Err(_) => garbled += 1,
            }
        }
        unpacked < MAX_UNPACKED
    });
    let lost = bytes(signed(damaged.iter().map(|range| range.len()).sum::<usize>()));
    match &damaged[..] {
        [] => (garbled > 0)
            .then(|| format!("is damaged: {} could not be read", count(garbled, "record"))),
        [tail] if tail.end == file.len() => Some(format!(
            "is cut short or damaged at byte {}: its last {lost}B are left out, and all before them is whole",
            tail.start
        )),
        [first, ..] => Some(format!(
            "is damaged in {} from byte {}: {lost}B are left out, and the rest is whole",
            count(damaged.len(), "place"),
            first.start
        )),
    }
}
