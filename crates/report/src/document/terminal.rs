//! A document for a terminal.

use super::Block;
use crate::Verbosity;
use crate::document::{Document, Field, Medium};
use crate::table::{BOLD, join_sections, lines, paint};

/// The longest label, and two spaces.
const LABEL_WIDTH: usize = 16;

impl Document {
    pub fn text(&self) -> String {
        self.text_at(Verbosity::Brief)
    }

    pub fn text_at(&self, verbosity: Verbosity) -> String {
        let text_of =
            |section: &Vec<Block>| section.iter().map(|it| block(it, verbosity)).collect();
        join_sections(self.sections.iter().map(text_of))
    }
}

fn block(block: &Block, verbosity: Verbosity) -> String {
    match block {
        Block::Conclusion(style, text) => lines(*style, [text]),
        Block::Details { content, .. } if verbosity == Verbosity::Verbose => {
            content.text_at(verbosity)
        }
        Block::Heading(_, text) => lines(BOLD, [text]),
        Block::Lines(style, texts) => lines(*style, texts),
        Block::Table(table) => table.render(),
        Block::Fields(fields) => fields.iter().map(field).collect(),
        Block::Code(text) => text.lines().map(|line| format!("  {line}\n")).collect(),
        Block::Only(Medium::Terminal, part) => part.text_at(verbosity),
        Block::Details { .. } | Block::Only(..) | Block::Figure(_) | Block::Folded { .. } => {
            String::new()
        }
    }
}

fn field(field: &Field) -> String {
    let mut text = String::new();
    for (index, sentence) in field.sentences.iter().enumerate() {
        let label = if index == 0 { field.label } else { "" };
        text += &paint(BOLD, format!("{label:LABEL_WIDTH$}"));
        text += &paint(field.style, sentence);
        text.push('\n');
    }
    text
}
