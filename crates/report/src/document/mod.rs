//! A result made of sentences, tables and figures. A command builds one, and this module writes it
//! for a terminal, as an HTML page, or as Markdown for a pull request.

use std::fmt::Display;

use anstyle::Style;
use evictcast_formats::base::text::{clean_lines, markup};

use crate::table::Table;

mod html;
mod markdown;
mod terminal;

#[derive(Default)]
pub struct Document {
    /// A terminal has an empty line between two of these.
    sections: Vec<Vec<Block>>,
}

enum Block {
    /// The answer in a sentence or two. It heads a page.
    Conclusion(Style, String),
    /// Evidence and minor notes. A terminal gets them with `--verbose`, and a page has them folded.
    Details {
        summary: &'static str,
        content: Document,
    },
    Heading(HeadingLevel, String),
    /// Each is a line in a terminal, and a paragraph elsewhere.
    Lines(Style, Vec<String>),
    Table(Table),
    Fields(Vec<Field>),
    /// Text to paste.
    Code(String),
    /// A drawing. Only a page shows it.
    Figure(Figure),
    /// What a page shows only when it is opened, and nothing else shows at all.
    Folded {
        summary: String,
        content: Document,
    },
    /// What only one medium shows.
    Only(Medium, Document),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HeadingLevel {
    Section,
    Subsection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    Terminal,
    Page,
    Markdown,
}

/// A label, with sentences beside it.
pub struct Field {
    pub label: &'static str,
    pub style: Style,
    pub sentences: Vec<String>,
}

/// SVG and its key. Whoever draws it must have passed users' text through `markup`.
pub struct Figure(pub String);

impl Figure {
    /// Says what a drawing's colours stand for. Each entry is a class of the page, and a text.
    pub fn key(entries: impl IntoIterator<Item = (impl Display, impl Display)>) -> Self {
        let mut html = "<p class=\"key dim\">".to_owned();
        for (class, text) in entries {
            html += &format!("<span class=\"{class}\">{}</span> ", markup(text));
        }
        Self(html + "</p>")
    }
}

impl Document {
    pub fn section(&mut self) -> &mut Self {
        self.sections.push(Vec::new());
        self
    }

    pub fn conclusion(&mut self, style: Style, text: impl ToString) -> &mut Self {
        self.add(Block::Conclusion(style, text.to_string()))
    }

    /// Starts a part that is shown only to whoever asks, and returns that part.
    pub fn details(&mut self, summary: &'static str) -> &mut Self {
        let content = Self::default();
        match self
            .last_section()
            .push_mut(Block::Details { summary, content })
        {
            Block::Details { content, .. } => content,
            _ => unreachable!("it is the block that was just added"),
        }
    }

    pub fn heading(&mut self, level: HeadingLevel, text: impl ToString) -> &mut Self {
        self.add(Block::Heading(level, text.to_string()))
    }

    pub fn line(&mut self, style: Style, text: impl ToString) -> &mut Self {
        self.lines(style, [text])
    }

    pub fn lines(
        &mut self,
        style: Style,
        texts: impl IntoIterator<Item = impl ToString>,
    ) -> &mut Self {
        self.add(Block::Lines(
            style,
            texts.into_iter().map(|text| text.to_string()).collect(),
        ))
    }

    /// A table with no rows is left out.
    pub fn table(&mut self, table: Table) -> &mut Self {
        if table.is_empty() {
            self
        } else {
            self.add(Block::Table(table))
        }
    }

    /// On a page the table gets a heading. In a terminal its columns' headings are enough.
    pub fn titled_table(&mut self, title: &str, table: Table) -> &mut Self {
        if !table.is_empty() {
            self.only_in(Medium::Page)
                .heading(HeadingLevel::Section, title);
        }
        self.table(table)
    }

    /// A field with no sentences is left out.
    pub fn fields(&mut self, mut fields: Vec<Field>) -> &mut Self {
        fields.retain(|field| !field.sentences.is_empty());
        self.add(Block::Fields(fields))
    }

    pub fn code(&mut self, text: &str) -> &mut Self {
        self.add(Block::Code(clean_lines(text.trim_end(), "")))
    }

    pub fn figure(&mut self, figure: Figure) -> &mut Self {
        self.add(Block::Figure(figure))
    }

    pub fn folded(&mut self, summary: impl ToString, content: Self) -> &mut Self {
        self.add(Block::Folded {
            summary: summary.to_string(),
            content,
        })
    }

    /// Starts a part that only this medium shows, and returns that part.
    pub fn only_in(&mut self, medium: Medium) -> &mut Self {
        match self
            .last_section()
            .push_mut(Block::Only(medium, Self::default()))
        {
            Block::Only(_, part) => part,
            _ => unreachable!("it is the block that was just added"),
        }
    }

    fn add(&mut self, block: Block) -> &mut Self {
        self.last_section().push(block);
        self
    }

    fn last_section(&mut self) -> &mut Vec<Block> {
        if self.sections.is_empty() {
            self.section();
        }
        let last = self.sections.len() - 1;
        &mut self.sections[last]
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sections.iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::PLAIN;

    #[test]
    fn a_users_text_stays_text() {
        let mut document = Document::default();
        let mut table = Table::new(&["NODE"]);
        let name = "<b>|[a](http://x) @team\n# ```";
        table.plain_row([name]);
        document
            .section()
            .lines(PLAIN, [name])
            .table(table)
            .code("```\n<b>");
        let markdown = document.markdown(name);
        let escaped = r"&lt;b&gt;\|\[a\](http:&#8288;//x) \@&#8288;team\\n\#&#8288; \`\`\`";
        assert_eq!(
            markdown,
            format!(
                "<!-- evictcast -->\n### {escaped}\n\n{escaped}\n\n| NODE |\n|---|\n| {escaped} \
                 |\n\n````\n```\n<b>\n````\n\n"
            )
        );
        assert!(!document.html(name).contains("<b>"));
    }
}
