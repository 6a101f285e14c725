//! A document as Markdown, for a comment on a pull request.

use anstyle::Style;
use evictcast_formats::base::text::clean;

use super::Block;
use crate::document::{Document, Field, Medium};
use crate::table::{BAD, BOLD, CHANGED, Cell, GOOD, Table};

/// Starts the Markdown, so that a bot can find its own comment again and replace it.
const MARKDOWN_OPENING: &str = "<!-- evictcast -->\n";

impl Document {
    pub fn markdown(&self, title: &str) -> String {
        let body: String = self.blocks().map(block).collect();
        format!("{MARKDOWN_OPENING}### {}\n\n{body}", escape(title))
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Conclusion(_, text) | Block::Heading(_, text) => paragraph(BOLD, text),
        Block::Details { summary, content } => {
            let body: String = content.blocks().map(self::block).collect();
            if body.is_empty() {
                return body;
            }
            format!("<details><summary>{summary}</summary>\n\n{body}</details>\n\n")
        }
        Block::Lines(style, texts) => texts.iter().map(|text| paragraph(*style, text)).collect(),
        Block::Table(rows) => table(rows),
        Block::Fields(fields) => fields.iter().map(field).collect(),
        Block::Code(text) => {
            // The fence must be longer than any run of backticks within it.
            let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            format!("{fence}\n{text}\n{fence}\n\n")
        }
        Block::Only(Medium::Markdown, part) => part.blocks().map(self::block).collect(),
        Block::Figure(_) | Block::Folded { .. } | Block::Only(..) => String::new(),
    }
}

fn paragraph(style: Style, text: &str) -> String {
    let mark = if [BOLD, BAD, GOOD].contains(&style) {
        "**"
    } else {
        ""
    };
    format!("{mark}{}{mark}\n\n", escape(text))
}

fn field(field: &Field) -> String {
    format!(
        "**{}:** {}\n\n",
        field.label,
        escape(&field.sentences.join(" "))
    )
}

fn table(table: &Table) -> String {
    let line = |cells: &[Cell]| {
        let text_of = |cell: &Cell| {
            if cell.style == CHANGED && !cell.text.is_empty() {
                format!("**{}**", escape(&cell.text))
            } else {
                escape(&cell.text)
            }
        };
        let texts: Vec<String> = cells.iter().map(text_of).collect();
        format!("| {} |\n", texts.join(" | "))
    };
    let mut markdown = match table.headings() {
        Some(headings) => line(headings),
        None => "| ".repeat(table.columns()) + "|\n",
    };
    markdown += &"|---".repeat(table.columns());
    markdown += "|\n";
    for row in table.rows() {
        markdown += &line(row);
    }
    markdown + "\n"
}

/// Keeps a text from making markup, a link or a mention. A backslash does not stop the last two,
/// but a word joiner does.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{c}"),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' | '#' => format!("\\{c}&#8288;"),
        _ => c.to_string(),
    };
    clean(text)
        .chars()
        .map(escaped)
        .collect::<String>()
        .replace("://", ":&#8288;//")
        .replace("www.", "www&#8288;.")
}
