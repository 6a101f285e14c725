//! Aligned columns and styles for a terminal. The styles are stripped when output is not one.

use std::fmt::Display;

use anstyle::AnsiColor;
use anstyle::Style;

use evictcast_formats::base::text::clean;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// A cell wider than this pushes the rest of its row along instead of widening the column.
const WIDEST_COLUMN: usize = 48;

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", clean(text))
}

pub struct Cell(Style, String);

pub fn cell(style: Style, text: impl Display) -> Cell {
    Cell(style, clean(text))
}

pub struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A heading that starts with `>` marks a column that is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let heading = |text: &&str| cell(BOLD, text.trim_start_matches('>'));
        Self {
            right_aligned: headings.iter().map(|text| text.starts_with('>')).collect(),
            rows: vec![headings.iter().map(heading).collect()],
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
    pub fn unknown_row(&mut self, name: impl Display, why: impl Display) {
        self.row([cell(PLAIN, name), cell(CAUTION, format!("unknown: {why}"))]);
    }

    /// The rows without their styles, the headings first.
    pub fn texts(&self) -> Vec<Vec<&str>> {
        self.rows.iter().map(|row| row.iter().map(|cell| cell.1.as_str()).collect()).collect()
    }

    pub fn render(&self) -> String {
        let columns = self.right_aligned.len();
        let runs_on = |row: &[Cell], column| row.len() < columns && column + 1 == row.len();
        let width = |column: usize| {
            let rows = self.rows.iter().filter(|row| !runs_on(row, column));
            let cells = rows.filter_map(|row| row.get(column));
            let widths = cells.map(|cell| cell.1.chars().count());
            widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..columns).map(width).collect();
        let mut out = String::new();
        for row in &self.rows {
            let mut line = String::new();
            for (column, Cell(style, text)) in row.iter().enumerate() {
                let padding = " ".repeat(widths[column].saturating_sub(text.chars().count()));
                let text = if text.is_empty() { String::new() } else { paint(*style, text) };
                let is_right = self.right_aligned[column] && !runs_on(row, column);
                line.extend(if is_right {
                    [&padding, &text, "  "]
                } else {
                    [&text, &padding, "  "]
                });
            }
            out.extend([line.trim_end(), "\n"]);
        }
        out
    }
}

/// Each item on a line of its own.
pub fn lines(style: Style, items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| paint(style, item) + "\n").collect()
}

/// Joins the sections of a report with blank lines, and leaves out the empty ones.
pub fn join_sections(sections: impl IntoIterator<Item = String>) -> String {
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

const BAR_WIDTH: u8 = 10;

/// Any headroom at all shows as one block, so an empty bar means that none is left.
pub fn bar(style: Style, left: Option<f64>) -> Cell {
    let Some(left) = left else { return cell(style, "") };
    let is_full = |block: u8| {
        left * f64::from(BAR_WIDTH) > (f64::from(block) + 0.5) * f64::from(block.min(1))
    };
    let blocks = (0..BAR_WIDTH).map(|block| if is_full(block) { '█' } else { '░' });
    cell(style, blocks.collect::<String>())
}
