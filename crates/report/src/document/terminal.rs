//! A document for a terminal.

use super::Block;
use crate::document::{Document, Field, Medium};
use crate::table::{BOLD, join_sections, lines, paint};

/// The longest label, and two spaces.
const LABEL_WIDTH: usize = 16;

impl Document {
    pub fn text(&self) -> String {
        join_sections(
            self.sections
                .iter()
                .map(|section| section.iter().map(block).collect()),
        )
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(_, text) => lines(BOLD, [text]),
        Block::Lines(style, texts) => lines(*style, texts),
        Block::Table(table) => table.render(),
        Block::Fields(fields) => fields.iter().map(field).collect(),
        Block::Code(text) => text.lines().map(|line| format!("  {line}\n")).collect(),
        Block::Only(Medium::Terminal, part) => part.text(),
        Block::Only(..) | Block::Figure(_) | Block::Folded { .. } => String::new(),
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
