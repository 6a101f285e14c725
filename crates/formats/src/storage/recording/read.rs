//! Reads a recording from end to end, one segment at a time. Damage costs only the frames it hit.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use evictcast_signals::PASS_PERIOD;

use super::record::Record;
use super::{FORMAT, Name, Stream, frame};
use crate::base::input;
use crate::base::number::signed;
use crate::storage::entry::Entry;
use crate::storage::recording::error::{Damage, OpenError};

/// We write no file over about 1 MiB.
const MAX_FILE: u64 = 16 << 20;
/// A file of ours unpacks to about ten times its size. Far more than that is no file of ours.
const MAX_UNPACKED: usize = 64 << 20;

struct SegmentFile {
    name: Name,
    path: PathBuf,
}

pub struct Recording {
    /// The oldest comes first.
    files: Vec<SegmentFile>,
    /// Files that look like ours, but whose names do not say where they belong.
    strays: Vec<PathBuf>,
}

impl Recording {
    pub fn open(directory: &Path) -> Result<Self, OpenError> {
        let recording = Self::find_files(directory).map_err(|cause| OpenError::Unreadable {
            directory: directory.to_owned(),
            cause,
        })?;
        if let Some(newer) = recording
            .files
            .iter()
            .find(|file| file.name.format != FORMAT)
        {
            let file = newer.path.clone();
            return Err(OpenError::NewerFormat {
                file,
                format: newer.name.format,
            });
        }
        if recording.files.is_empty() {
            return Err(OpenError::Empty {
                directory: directory.to_owned(),
            });
        }
        Ok(recording)
    }

    fn find_files(directory: &Path) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        let mut strays = Vec::new();
        for entry in directory.read_dir()? {
            let path = entry?.path();
            // The agent may recycle a file at any time.
            if !path.is_file() {
                continue;
            }
            let text = path.file_name().unwrap_or_default().to_string_lossy();
            let names_a_stream = Stream::ALL
                .iter()
                .any(|stream| text.contains(&format!(".{}.v", stream.name())));
            if let Some(name) = Name::parse(&text) {
                files.insert(name, path);
            } else if let Some(name) = Name::parse(&format!("{text}.gz")) {
                // It has been through `gunzip`. If the packed file is there too, that one counts.
                files.entry(name).or_insert(path);
            } else if names_a_stream && !text.starts_with('.') {
                strays.push(path);
            }
        }
        strays.sort();
        let files = files
            .into_iter()
            .map(|(name, path)| SegmentFile { name, path })
            .collect();
        Ok(Self { files, strays })
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &[SegmentFile]> {
        self.files.chunk_by(|a, b| a.name.segment == b.name.segment)
    }

    /// Everything, in the order in which it happened. `damage` is told of what is left out.
    pub fn entries<'a>(&'a self, damage: &'a mut Vec<Damage>) -> impl Iterator<Item = Entry> + 'a {
        damage.extend(self.strays.iter().cloned().map(Damage::StrayFile));
        self.segments()
            .flat_map(|files| read_segment(files, damage))
    }

    /// The passes and the settings in the files that were written within `reach`. It holds one
    /// frame at a time, so that the agent can afford it, and passes over damage in silence.
    pub fn recent_passes(&self, reach: Duration, mut take: impl FnMut(Entry)) {
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        for file in &self.files {
            if file.name.stream != Stream::Passes || age(&file.path) >= Some(reach) {
                continue;
            }
            let Ok(content) = input::read_up_to(&file.path, MAX_FILE) else {
                continue;
            };
            frame::decode(&content, |lines: &[u8], _follows_damage| {
                for line in lines.split(|byte| *byte == b'\n') {
                    if let Ok(record) = serde_json::from_slice::<Record>(line)
                        && let Some(entry) = record.into_entry(false)
                    {
                        take(entry);
                    }
                }
                true
            });
        }
    }

    /// The time of the last sample.
    pub fn end(&self) -> Option<jiff::Timestamp> {
        for files in self.segments().rev() {
            for entry in read_segment(files, &mut Vec::new()).rev() {
                if let Entry::Sample(timed) = entry {
                    return Some(timed.time);
                }
            }
        }
        None
    }
}

fn read_segment(
    files: &[SegmentFile],
    damage: &mut Vec<Damage>,
) -> impl DoubleEndedIterator<Item = Entry> + use<> {
    let has_passes = files.iter().any(|file| file.name.stream == Stream::Passes);
    let has_samples = files.iter().any(|file| file.name.stream == Stream::Samples);
    let mut records = Vec::new();
    let mut marks = Vec::new();
    let mut has_whole_file = false;
    for file in files {
        let mut unpacked = Unpacked::default();
        match unpacked.read(&file.path) {
            Ok(()) => has_whole_file = true,
            Err(found) => damage.push(found),
        }
        records.append(&mut unpacked.records);
        if file.name.stream == Stream::Passes || !has_passes {
            marks = unpacked.marks;
        }
    }

    // Passes are deleted last, so samples alone mean a lost file, unless no pass was due yet.
    let mut times = records.iter().filter_map(Record::sampled_at);
    if !has_passes
        && let Some(first) = times.next()
        && let Some(last) = times.next_back()
        && last.saturating_sub(first) > PASS_PERIOD
    {
        damage.push(Damage::NoPasses(files[0].path.clone()));
    }
    // Each file has every change of settings, so one whole file is enough to be sure of them.
    if !has_whole_file {
        records.extend(marks);
    }
    records.sort_by_key(Record::order);
    let with_dips = !has_samples;
    records
        .into_iter()
        .filter_map(move |record| record.into_entry(with_dips))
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
    /// Adds all of a file's records that are whole, even if it is damaged.
    fn read(&mut self, path: &Path) -> Result<(), Damage> {
        let content = input::read_up_to(path, MAX_FILE).map_err(Damage::UnreadableFile)?;
        let mut damaged = Vec::new();
        if content.starts_with(b"{") {
            self.add_lines(&content);
        } else {
            let mut size = 0;
            damaged = frame::decode(&content, |lines, follows_damage| {
                size += lines.len();
                self.is_after_damage |= follows_damage;
                self.add_lines(lines);
                size < MAX_UNPACKED
            });
        }

        let file = path.to_owned();
        let lost_bytes = signed(damaged.iter().map(|range| range.len()).sum::<usize>());
        match &damaged[..] {
            [] if self.garbled == 0 => Ok(()),
            [] => Err(Damage::GarbledRecords {
                file,
                records: self.garbled,
            }),
            [tail] if tail.end == content.len() => Err(Damage::CutShort {
                file,
                offset: tail.start,
                lost_bytes,
            }),
            [first, ..] => Err(Damage::DamagedFrames {
                file,
                places: damaged.len(),
                offset: first.start,
                lost_bytes,
            }),
        }
    }

    fn add_lines(&mut self, lines: &[u8]) {
        for line in lines
            .split(|byte| *byte == b'\n')
            .filter(|line| !line.is_empty())
        {
            let Ok(record) = serde_json::from_slice::<Record>(line) else {
                self.garbled += 1;
                self.is_after_damage = true;
                continue;
            };
            if self.is_after_damage {
                self.marks.push(record.damage_before());
                self.is_after_damage = false;
            }
            self.records.push(record);
        }
    }
}
