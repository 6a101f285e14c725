//! A result made of sentences and tables, for a terminal, as an HTML page, or as Markdown for a pull request.

use anstyle::Style;

use crate::page::page;
use crate::page::paragraphs;
use crate::table::BAD;
use crate::table::BOLD;
use crate::table::CAUTION;
use crate::table::DIM;
use crate::table::GOOD;
use crate::table::Table;
use crate::table::join_sections;
use crate::table::lines;
use evictcast_formats::base::text::clean;
use evictcast_formats::base::text::clean_lines;
use evictcast_formats::base::text::markup;

/// Starts the Markdown, so that a bot can find its own comment again and replace it.
pub const MARKDOWN_OPENING: &str = "<!-- evictcast -->\n";

enum Block {
    Lines(Style, Vec<String>),
    Table(Table),
    /// Text to paste.
    Code(String),
}

#[derive(Default)]
pub struct Document {
    /// A terminal has an empty line between two of these.
    sections: Vec<Vec<Block>>,
}

impl Document {
    pub fn section(&mut self) -> &mut Self {
        self.sections.push(Vec::new());
        self
    }

    fn add(&mut self, block: Block) -> &mut Self {
        match self.sections.last_mut() {
            Some(section) => section.push(block),
            None => self.sections.push(vec![block]),
        }
        self
    }

    pub fn lines(
        &mut self,
        style: Style,
        texts: impl IntoIterator<Item = impl ToString>,
    ) -> &mut Self {
        self.add(Block::Lines(style, texts.into_iter().map(|text| text.to_string()).collect()))
    }

    /// A table with no rows is left out.
    pub fn table(&mut self, table: Table) -> &mut Self {
        if table.texts().len() > 1 { self.add(Block::Table(table)) } else { self }
    }

    pub fn code(&mut self, text: &str) -> &mut Self {
        self.add(Block::Code(clean_lines(text.trim_end(), "")))
    }

    pub fn text(&self) -> String {
        let block = |block: &Block| match block {
            Block::Lines(style, texts) => lines(*style, texts),
            Block::Table(table) => table.render(),
            Block::Code(text) => text.lines().map(|line| format!("  {line}\n")).collect(),
        };
        join_sections(self.sections.iter().map(|section| section.iter().map(block).collect()))
    }

    pub fn html(&self, title: &str) -> String {
        let block = |block: &Block| match block {
            Block::Lines(style, texts) if *style == BOLD => {
                texts.iter().map(|text| format!("<h2>{}</h2>\n", markup(text))).collect()
            }
            Block::Lines(style, texts) => paragraphs(
                [(BAD, "bad"), (GOOD, "good"), (CAUTION, "soft"), (DIM, "dim")]
                    .iter()
                    .find(|(known, _)| known == style)
                    .map_or("", |(_, class)| class),
                texts,
            ),
            Block::Table(table) => {
                let row = |(index, cells): (usize, Vec<&str>)| {
                    format!(
                        "<tr>{}\n",
                        cells
                            .iter()
                            .map(|text| format!(
                                "<{}>{}",
                                if index == 0 { "th" } else { "td" },
                                markup(text)
                            ))
                            .collect::<String>()
                    )
                };
                format!(
                    "<table class=\"compared\">\n{}</table>\n",
                    table.texts().into_iter().enumerate().map(row).collect::<String>()
                )
            }
            Block::Code(text) => {
                format!("<pre>{}</pre>\n", Vec::from_iter(text.lines().map(markup)).join("\n"))
            }
        };
        page(
            title,
            &format!(
                "<h1>{}</h1>\n{}",
                markup(title),
                self.sections.iter().flatten().map(block).collect::<String>()
            ),
        )
    }

    pub fn markdown(&self, title: &str) -> String {
        let block = |block: &Block| match block {
            Block::Lines(style, texts) => {
                let mark = if [BOLD, BAD, GOOD].contains(style) { "**" } else { "" };
                texts
                    .iter()
                    .map(|text| format!("{mark}{}{mark}\n\n", plain_markdown(text)))
                    .collect()
            }
            Block::Table(table) => {
                let mut rows = Vec::from_iter(table.texts().into_iter().map(|cells| {
                    format!(
                        "| {} |\n",
                        Vec::from_iter(cells.into_iter().map(plain_markdown)).join(" | ")
                    )
                }));
                rows.insert(1, "|---".repeat(table.texts()[0].len()) + "|\n");
                rows.concat() + "\n"
            }
            Block::Code(text) => {
                let fence = "`"
                    .repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
                format!("{fence}\n{text}\n{fence}\n\n")
            }
        };
        format!(
            "{MARKDOWN_OPENING}### {}\n\n{}",
            plain_markdown(title),
            self.sections.iter().flatten().map(block).collect::<String>()
        )
    }
}

/// Keeps a text from making markup, a link or a mention. A backslash does not stop the last two, but a word joiner does.
fn plain_markdown(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{c}"),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' | '#' => format!("\\{c}&#8288;"),
        _ => c.to_string(),
    };
    clean(text).chars().map(escaped).collect::<String>().replace("://", ":&#8288;//")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::PLAIN;

    #[test]
    fn a_users_text_stays_text() {
        let (mut document, mut table, name) =
            (Document::default(), Table::new(&["NODE"]), "<b>|[a](http://x) @team\n# ```");
        table.plain_row([name]);
        document.section().lines(PLAIN, [name]).table(table).code("```\n<b>");
        let markdown = document.markdown(name);
        let escaped = r"&lt;b&gt;\|\[a\](http:&#8288;//x) \@&#8288;team\\n\#&#8288; \`\`\`";
        assert_eq!(
            markdown,
            format!(
                "{MARKDOWN_OPENING}### {escaped}\n\n{escaped}\n\n| NODE |\n|---|\n| {escaped} |\n\n````\n```\n<b>\n````\n\n"
            )
        );
        assert!(!document.html(name).contains("<b>"));
    }
}
