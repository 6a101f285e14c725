//! Each flush is one gzip member, which has a checksum of its own. A file is such members in a row.

use std::io::{Read, Write};
use std::ops::Range;

use flate2::bufread::GzDecoder;
use flate2::{Compression, GzBuilder};

/// Every frame starts with this: deflate, and no name, time or flags.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
pub(crate) const MAX_FRAME: u64 = 8 << 20;
/// Each failed decode can cost a whole frame's work, so the rest of a file is dropped after this
/// many.
const MAX_FAILURES: usize = 200;

pub fn encode(lines: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzBuilder::new()
        .operating_system(HEADER[9])
        .write(Vec::new(), Compression::default());
    encoder.write_all(lines)?;
    encoder.finish()
}

/// Gives `take` each intact frame, and whether one was skipped just before it, until it returns
/// false. Returns the ranges that were skipped.
pub fn decode(file: &[u8], mut take: impl FnMut(&[u8], bool) -> bool) -> Vec<Range<usize>> {
    let mut position = 0;
    let mut lines = Vec::new();
    let mut failures = 0;
    let mut damaged: Vec<Range<usize>> = Vec::new();
    while position < file.len() {
        let mut rest = &file[position..];
        lines.clear();
        let read = GzDecoder::new(&mut rest)
            .take(MAX_FRAME + 1)
            .read_to_end(&mut lines);
        let is_sound = read.is_ok_and(|length| length as u64 <= MAX_FRAME);
        if is_sound
            && take(
                &lines,
                damaged.last().is_some_and(|last| last.end == position),
            )
        {
            position = file.len() - rest.len();
            continue;
        }
        failures += 1;
        let next = file[position + 1..]
            .windows(HEADER.len())
            .position(|bytes| bytes == HEADER);
        let next = if !is_sound && failures < MAX_FAILURES {
            next
        } else {
            None
        };
        let end = next.map_or(file.len(), |offset| position + 1 + offset);
        match damaged.last_mut().filter(|last| last.end == position) {
            Some(last) => last.end = end,
            None => damaged.push(position..end),
        }
        position = end;
    }
    damaged
}
