//! Reads a recording from end to end, one segment at a time. Damage costs only the frames it hit.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::path::PathBuf;
use std::time::Duration;

use evictcast_signals::PASS_PERIOD;

use super::FORMAT;
use super::Name;
use super::Stream;
use super::frame;
use super::record::Record;
use crate::base::input;
use crate::base::number::signed;
use crate::base::text::bytes;
use crate::base::text::count;
use crate::storage::entry::Entry;

/// We write no file over about 1 MiB.
const MAX_FILE: u64 = 16 << 20;
const MAX_UNPACKED: usize = 64 << 20;

pub struct Recording {
    files: Vec<(Name, PathBuf)>,
    /// Files that look like ours, but whose names do not say where they belong.
    strays: Vec<PathBuf>,
}

impl Recording {
    pub fn open(directory: &Path) -> Result<Self, String> {
        let place = directory.display();
        let (files, strays) =
            find(directory).map_err(|error| format!("cannot read {place}: {error}"))?;
        if let Some((newer, path)) = files.iter().find(|(name, _)| name.format != FORMAT) {
            return Err(format!(
                "{} is in format {}, and this evictcast reads format {FORMAT}; use a newer one",
                path.display(),
                newer.format
            ));
        }
        if files.is_empty() {
            return Err(format!(
                "{place} holds no recording; make one with `evictcast agent --record {place}`"
            ));
        }
        Ok(Self { files, strays })
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &[(Name, PathBuf)]> {
        self.files.chunk_by(|a, b| a.0.segment == b.0.segment)
    }

    /// Everything, in the order in which it happened. `damage` gets a line for each file that has any.
    pub fn entries<'a>(&'a self, damage: &'a mut Vec<String>) -> impl Iterator<Item = Entry> + 'a {
        let left_out = |path: &PathBuf| {
            format!(
                "{} is left out, since its name is not one that the agent writes.",
                path.display()
            )
        };
        damage.extend(self.strays.iter().map(left_out));
        self.segments().flat_map(|files| segment(files, damage))
    }

    /// The passes and the settings in the files that were written within `reach`. It holds one
    /// frame at a time, so that the agent can afford it, and passes over damage in silence.
    pub fn recent_passes(&self, reach: Duration, mut take: impl FnMut(Entry)) {
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let files = self.files.iter().filter(|(name, path)| {
            name.stream == Stream::Passes && age(path).is_none_or(|age| age < reach)
        });
        for file in files.filter_map(|(_, path)| input::read_up_to(path, MAX_FILE).ok()) {
            frame::decode(&file, |lines: &[u8], _| {
                let records = lines
                    .split(|byte| *byte == b'\n')
                    .filter_map(|line| serde_json::from_slice::<Record>(line).ok());
                records.filter_map(|record| record.into_entry(false)).for_each(&mut take);
                true
            });
        }
    }

    /// The time of the last sample.
    pub fn end(&self) -> Option<jiff::Timestamp> {
        let time = |entry| if let Entry::Sample(timed) = entry { Some(timed.time) } else { None };
        self.segments().rev().find_map(|files| segment(files, &mut Vec::new()).rev().find_map(time))
    }
}

type Found = (Vec<(Name, PathBuf)>, Vec<PathBuf>);

/// The recording's files, oldest first, and the strays. A file may have been through `gunzip`.
fn find(directory: &Path) -> io::Result<Found> {
    let (mut files, mut strays) = (BTreeMap::new(), Vec::new());
    for entry in directory.read_dir()? {
        let path = entry?.path();
        let text = path.file_name().unwrap_or_default().to_string_lossy();
        match (Name::parse(&text), Name::parse(&format!("{text}.gz"))) {
            // The agent may recycle a file at any time.
            _ if !path.is_file() => {}
            (Some(name), _) => _ = files.insert(name, path),
            (_, Some(name)) => _ = files.entry(name).or_insert(path),
            _ if Stream::ALL
                .iter()
                .any(|stream| text.contains(&format!(".{}.v", stream.name())))
                && !text.starts_with('.') =>
            {
                strays.push(path)
            }
            _ => {}
        }
    }
    strays.sort();
    Ok((files.into_iter().collect(), strays))
}

fn segment(
    files: &[(Name, PathBuf)],
    damage: &mut Vec<String>,
) -> impl DoubleEndedIterator<Item = Entry> + use<> {
    let (mut records, mut marks, mut has_whole_file) = (Vec::new(), Vec::new(), false);
    let has = |stream| files.iter().any(|(name, _)| name.stream == stream);
    for (name, path) in files {
        let mut unpacked = Unpacked::default();
        let fault = match input::read_up_to(path, MAX_FILE) {
            Ok(file) => unpacked.add(&file).map(|what| format!("{} {what}.", path.display())),
            Err(why) => Some(format!("A file is left out: {why}.")),
        };
        has_whole_file |= fault.is_none();
        damage.extend(fault);
        records.append(&mut unpacked.records);
        if name.stream == Stream::Passes || !has(Stream::Passes) {
            marks = unpacked.marks;
        }
    }
    // Passes are deleted last, so samples alone mean a lost file, unless no pass was due yet.
    let mut times = records.iter().filter_map(Record::sampled_at);
    let span = times.next().zip(times.next_back()).map(|(first, last)| last.saturating_sub(first));
    if !has(Stream::Passes) && span > Some(PASS_PERIOD) {
        damage.push(format!(
            "{} has no file of passes beside it, which would hold the evictions.",
            files[0].1.display()
        ));
    }
    // Each file has every change of settings, so one whole file is enough to be sure of them.
    records.extend(marks.into_iter().filter(|_| !has_whole_file));
    records.sort_by_key(Record::order);
    let with_dips = !has(Stream::Samples);
    records.into_iter().filter_map(move |record| record.into_entry(with_dips))
}

#[derive(Default)]
struct Unpacked {
    records: Vec<Record>,
    /// One for each place at which something was skipped.
    marks: Vec<Record>,
    is_after_damage: bool,
    garbled: usize,
}

impl Unpacked {
    /// Adds a file's records, and says what is wrong with it, if anything is.
    fn add(&mut self, file: &[u8]) -> Option<String> {
        let mut size = 0;
        let mut take = |lines: &[u8], follows_damage| {
            size += lines.len();
            self.is_after_damage |= follows_damage;
            self.add_lines(lines);
            size < MAX_UNPACKED
        };
        let damaged = if file.starts_with(b"{") {
            (take(file, false), Vec::new()).1
        } else {
            frame::decode(file, take)
        };
        let lost = bytes(signed(damaged.iter().map(|range| range.len()).sum::<usize>()));
        match &damaged[..] {
            [] => (self.garbled > 0).then(|| {
                format!("is damaged: {} could not be read", count(self.garbled, "record"))
            }),
            [tail] if tail.end == file.len() => Some(format!(
                "is cut short or damaged at byte {}: its last {lost}B are left out, and all before them is whole",
                tail.start
            )),
            [first, ..] => Some(format!(
                "is damaged in {} from byte {}: {lost}B are left out",
                count(damaged.len(), "place"),
                first.start
            )),
        }
    }

    fn add_lines(&mut self, lines: &[u8]) {
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            match serde_json::from_slice::<Record>(line) {
                Ok(record) => {
                    self.marks.extend(
                        std::mem::take(&mut self.is_after_damage).then(|| record.damage_before()),
                    );
                    self.records.push(record);
                }
                Err(_) => (self.garbled, self.is_after_damage) = (self.garbled + 1, true),
            }
        }
    }
}
