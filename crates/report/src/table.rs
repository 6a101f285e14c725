//! Aligned columns and styles for a terminal. The styles are stripped when output is not one.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use evictcast_formats::base::text::clean;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// For what differs in a comparison.
pub const CHANGED: Style = AnsiColor::Cyan.on_default().bold();

/// A cell wider than this pushes the rest of its row along instead of widening the column.
const WIDEST_COLUMN: usize = 48;

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", clean(text))
}

pub struct Cell {
    pub(crate) style: Style,
    pub(crate) text: String,
}

pub fn cell(style: Style, text: impl Display) -> Cell {
    Cell {
        style,
        text: clean(text),
    }
}

pub struct Table {
    right_aligned: Vec<bool>,
    /// `None` if every heading is empty.
    headings: Option<Vec<Cell>>,
    rows: Vec<Vec<Cell>>,
    widest_column: usize,
}

impl Table {
    /// A heading that starts with `>` marks a column that is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let cells: Vec<Cell> = headings
            .iter()
            .map(|text| cell(BOLD, text.trim_start_matches('>')))
            .collect();
        let has_headings = cells.iter().any(|cell| !cell.text.is_empty());
        Self {
            right_aligned: headings.iter().map(|text| text.starts_with('>')).collect(),
            headings: has_headings.then_some(cells),
            rows: Vec::new(),
            widest_column: WIDEST_COLUMN,
        }
    }

    /// For a table whose cells are phrases, and so are often long.
    pub fn of_phrases(headings: &[&str]) -> Self {
        Self {
            widest_column: 2 * WIDEST_COLUMN,
            ..Self::new(headings)
        }
    }

    /// The last cell of a short row runs on over the columns that are left.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn plain_row(&mut self, texts: impl IntoIterator<Item = impl Display>) {
        self.row(texts.into_iter().map(|text| cell(PLAIN, text)));
    }

    /// A row for something that could not be read.
    pub(crate) fn unknown_row(&mut self, name: impl Display, why: impl Display) {
        self.row([cell(PLAIN, name), cell(CAUTION, format!("unknown: {why}"))]);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn headings(&self) -> Option<&[Cell]> {
        self.headings.as_deref()
    }

    pub(crate) fn rows(&self) -> &[Vec<Cell>] {
        &self.rows
    }

    pub(crate) fn columns(&self) -> usize {
        self.right_aligned.len()
    }

    /// Whether this is the last cell of a short row.
    pub(crate) fn runs_on(&self, row: &[Cell], column: usize) -> bool {
        row.len() < self.columns() && column + 1 == row.len()
    }

    fn width_of(&self, column: usize) -> usize {
        let mut widest = 0;
        for row in self.headings.iter().chain(&self.rows) {
            let Some(cell) = row.get(column) else {
                continue;
            };
            let width = cell.text.chars().count();
            if width <= self.widest_column && !self.runs_on(row, column) {
                widest = widest.max(width);
            }
        }
        widest
    }

    pub fn render(&self) -> String {
        let widths: Vec<usize> = (0..self.columns())
            .map(|column| self.width_of(column))
            .collect();
        let mut out = String::new();
        for row in self.headings.iter().chain(&self.rows) {
            let mut line = String::new();
            for (column, Cell { style, text }) in row.iter().enumerate() {
                let padding = " ".repeat(widths[column].saturating_sub(text.chars().count()));
                let text = if text.is_empty() {
                    String::new()
                } else {
                    paint(*style, text)
                };
                if self.right_aligned[column] && !self.runs_on(row, column) {
                    line += &format!("{padding}{text}  ");
                } else {
                    line += &format!("{text}{padding}  ");
                }
            }
            out += line.trim_end();
            out.push('\n');
        }
        out
    }
}

/// Each item on a line of its own.
pub fn lines(style: Style, items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| paint(style, item) + "\n")
        .collect()
}

/// Joins the sections of a report with blank lines, and leaves out the empty ones.
pub fn join_sections(sections: impl IntoIterator<Item = String>) -> String {
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

const BAR_WIDTH: u8 = 10;

/// Any headroom at all shows as one block, so an empty bar means that none is left.
pub fn bar(style: Style, left: Option<f64>) -> Cell {
    let Some(left) = left else {
        return cell(style, "");
    };
    let full_blocks = left * f64::from(BAR_WIDTH);
    let is_full = |block: u8| {
        if block == 0 {
            left > 0.0
        } else {
            full_blocks > f64::from(block) + 0.5
        }
    };
    let blocks = (0..BAR_WIDTH).map(|block| if is_full(block) { '█' } else { '░' });
    cell(style, blocks.collect::<String>())
}
