//! Finds the table in a file: its header, its separator and the rows that hold data.

use std::cell::OnceCell;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::header::Header;
use super::{CsvError, number, quoted};
use crate::base::input::decode;
use crate::storage::series::error::CellFault;
use crate::storage::series::header::NotAHeader;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines of titles and the like may stand above the header, comments aside.
const MAX_PREAMBLE: usize = 100;
/// The most that the header and the lines above it may take together, comments aside.
const MAX_HEADER: usize = 256 << 10;
const ERRORS: [&str; 7] = [
    "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!",
];
const EXAMPLE: &str = "time,memory.available,memory.available.capacity";

pub(super) struct CsvTable {
    pub header: Header,
    text: String,
    /// Where the rows begin in the text.
    body: usize,
    separator: u8,
    titles: StringRecord,
    decimal_mark: OnceCell<Option<char>>,
    cells: Cells,
}

/// The bare cells of every row, up to the last column that is used. Each column is gone through
/// several times, so the text is split only once.
#[derive(Default)]
struct Cells {
    text: String,
    /// Where each cell begins in that text, and where the last one ends.
    bounds: Vec<usize>,
    width: usize,
    /// Where each row begins in the table's body.
    offsets: Vec<usize>,
    /// What is wrong with the row after the last.
    fault: Option<CsvError>,
}

pub(super) struct Row<'a> {
    table: &'a CsvTable,
    number: usize,
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(separator);
    builder.from_reader(text.as_bytes())
}

/// A cell without the spaces and quotes around it, or a comment after it.
fn bare(cell: &str) -> &str {
    if cell
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b".:-+".contains(&byte))
    {
        return cell;
    }
    let cell = cell.split_once(" #").map_or(cell, |(value, _)| value);
    cell.trim_matches(|c: char| c.is_whitespace() || "\"'“”‘’\u{feff}\u{200b}\u{1a}".contains(c))
}

/// A spreadsheet's errors, such as `#REF!`, begin like a comment, but their row must not vanish.
fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    ["#", "//", "```"].iter().any(|mark| line.starts_with(mark))
        && !ERRORS.iter().any(|error| line.starts_with(error))
}

impl CsvTable {
    /// The header is the first line that names a time and a signal, under any separator.
    pub(super) fn find(bytes: &[u8]) -> Result<Self, CsvError> {
        if bytes.starts_with(b"PK\x03\x04") {
            let message = "this is a workbook or an archive; save the sheet as CSV".to_owned();
            return Err(CsvError {
                line: None,
                message,
            });
        }
        let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        // A comment leaves an empty line, so that the lines keep their numbers.
        let kept = |line| if is_comment(line) { "\n" } else { line };
        let text: String = text.split_inclusive('\n').map(kept).collect();
        let mut nearest = None;
        let mut line_end = 0;
        let mut tried = 0;
        let mut searched = 0;
        for (number, line) in (1..).zip(text.split_inclusive('\n')) {
            line_end += line.len();
            if line.trim().is_empty() {
                continue;
            }
            tried += 1;
            if tried > MAX_PREAMBLE {
                break;
            }
            searched += line.len();
            if searched > MAX_HEADER {
                let message = format!(
                    "the header is past the limit of {} KiB; keep one node's columns in a file",
                    MAX_HEADER >> 10
                );
                return Err(CsvError {
                    line: Some(number),
                    message,
                });
            }
            for separator in SEPARATORS {
                let Some(Ok(titles)) = reader(line, separator).records().next() else {
                    continue;
                };
                match Header::of(titles.iter().map(bare)) {
                    Ok(mut header) => {
                        let mut body = line_end;
                        let mut below = reader(&text[body..], separator);
                        let next = below
                            .records()
                            .next()
                            .and_then(Result::ok)
                            .unwrap_or_default();
                        if header.take_units(|index| bare(next.get(index).unwrap_or_default())) {
                            body += usize::try_from(below.position().byte()).unwrap_or_default();
                        }
                        let decimal_mark = OnceCell::new();
                        let mut table = Self {
                            header,
                            text,
                            body,
                            separator,
                            titles,
                            decimal_mark,
                            cells: Cells::default(),
                        };
                        table.cells = table.split();
                        return Ok(table);
                    }
                    Err(NotAHeader { likeness, message }) => {
                        if likeness > nearest.as_ref().map_or(0, |(best, _)| *best) {
                            nearest = Some((
                                likeness,
                                CsvError {
                                    line: Some(number),
                                    message,
                                },
                            ));
                        }
                    }
                }
            }
        }
        let cause = if text.trim().is_empty() {
            "the file is empty"
        } else {
            "no header was found"
        };
        let message = format!("{cause}; begin it with a line such as {EXAMPLE}");
        Err(nearest.map_or(
            CsvError {
                line: None,
                message,
            },
            |(_, fault)| fault,
        ))
    }

    /// The rows of data, without comments, empty rows and repeats of the header. A faulty row is
    /// the last.
    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Row<'_>, CsvError>> {
        (0..self.cells.offsets.len())
            .map(|number| {
                Ok(Row {
                    table: self,
                    number,
                })
            })
            .chain(self.cells.fault.clone().map(Err))
    }

    fn split(&self) -> Cells {
        let width = self.header.indexes().max().map_or(0, |last| last + 1);
        let mut cells = Cells {
            width,
            bounds: vec![0],
            ..Cells::default()
        };
        let mut record = StringRecord::new();
        let mut reader = reader(&self.text[self.body..], self.separator);
        cells.fault = loop {
            match reader.read_record(&mut record) {
                Ok(true) => {}
                Ok(false) => break None,
                Err(_) => {
                    break Some(CsvError {
                        line: None,
                        message: "this cannot be read as CSV".to_owned(),
                    });
                }
            }
            let texts = || record.iter().map(bare);
            if texts().all(str::is_empty)
                || is_comment(&record[0])
                || texts().eq(self.titles.iter().map(bare))
            {
                continue;
            }
            let offset = record
                .position()
                .and_then(|at| usize::try_from(at.byte()).ok())
                .unwrap_or(0);
            if let Some(message) = self.fault_in_shape(&record, width) {
                break Some(CsvError {
                    line: Some(self.line_at(offset)),
                    message,
                });
            }
            cells.offsets.push(offset);
            for cell in texts().take(width) {
                cells.text.push_str(cell);
                cells.bounds.push(cells.text.len());
            }
        };
        cells
    }

    fn fault_in_shape(&self, record: &StringRecord, width: usize) -> Option<String> {
        let found = record.len();
        let titled = self.titles.len();
        // A quote that is left open takes the rows below it into its cell.
        let is_row = |line: &str| line.split(char::from(self.separator)).count() >= titled;
        if record.as_slice().contains('\n')
            && record.iter().any(|cell| cell.lines().skip(1).any(is_row))
        {
            return Some("a quote opens here and is not closed".to_owned());
        }
        let advice = if record
            .iter()
            .skip(titled)
            .map(bare)
            .any(|cell| !cell.is_empty() && !is_comment(cell))
        {
            "put quotes around a value that holds the separator"
        } else if found < width {
            "write a value or an empty cell for each column, or start a comment with #"
        } else {
            return None;
        };
        Some(format!(
            "the header has {titled} cells, and this row {found}; {advice}"
        ))
    }

    /// A record's position is before the empty lines that lead up to it.
    fn line_at(&self, offset: usize) -> usize {
        let (before, after) = self
            .text
            .split_at_checked(self.body + offset)
            .unwrap_or((&self.text, ""));
        before.matches('\n').count() + after.lines().take_while(|line| line.is_empty()).count() + 1
    }

    pub(crate) fn fault_in_row(&self, number: usize, message: impl std::fmt::Display) -> CsvError {
        let line = self
            .rows()
            .nth(number)
            .and_then(Result::ok)
            .map(|row| row.line());
        CsvError {
            line,
            message: message.to_string(),
        }
    }

    /// The file's decimal mark, if its numbers agree on one. Failing that, a file that commas
    /// separate has a point.
    pub(crate) fn decimal_mark(&self) -> Option<char> {
        *self.decimal_mark.get_or_init(|| {
            let mut found = None;
            for row in self.rows().map_while(Result::ok) {
                for mark in self
                    .header
                    .indexes()
                    .filter_map(|index| number::mark_in(row.cell(index)))
                {
                    if *found.get_or_insert(mark) != mark {
                        return None;
                    }
                }
            }
            found.or((self.separator == b',').then_some('.'))
        })
    }
}

impl Row<'_> {
    pub(super) fn cell(&self, index: usize) -> &str {
        let Cells {
            text,
            bounds,
            width,
            ..
        } = &self.table.cells;
        let cell = self.number * width + index;
        &text[bounds[cell]..bounds[cell + 1]]
    }

    /// An error in one value. `why` continues the sentence, as in "is not a number".
    pub(super) fn fault(&self, column: &str, text: &str, why: CellFault) -> CsvError {
        CsvError {
            line: Some(self.line()),
            message: format!("{column}: {} {why}", quoted(text)),
        }
    }

    fn line(&self) -> usize {
        self.table.line_at(self.table.cells.offsets[self.number])
    }
}
