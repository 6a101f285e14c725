//! A document as an HTML page. A page has no script, and nothing to fetch.

use anstyle::Style;
use evictcast_formats::base::text::markup;

use super::Block;
use crate::document::{Document, Field, Figure, HeadingLevel, Medium};
use crate::table::{BAD, BOLD, CAUTION, CHANGED, DIM, GOOD, Table};

const HTML_OPENING: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>"#;

const STYLE: &str = include_str!("page.css");

impl Document {
    /// The title says what kind of page it is. It stands in small type over the conclusion.
    pub fn html(&self, title: &str) -> String {
        let title = markup(title);
        let body = self.html_body();
        format!(
            "{HTML_OPENING}{title} · evictcast</title>\n<style>\n{STYLE}</style>\n<p \
             class=\"kind\">evictcast · {title}</p>\n{body}</html>\n"
        )
    }

    fn html_body(&self) -> String {
        self.blocks().map(block).collect()
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Conclusion(style, text) => conclusion(*style, text),
        Block::Details { summary, content } => folded(summary, content),
        Block::Heading(level, text) => {
            let tag = match level {
                HeadingLevel::Section => "h2",
                HeadingLevel::Subsection => "h3",
            };
            format!("<{tag}>{}</{tag}>\n", markup(text))
        }
        Block::Lines(style, texts) => {
            let class = class(*style);
            texts
                .iter()
                .map(|text| format!("<p{class}>{}</p>\n", markup(text)))
                .collect()
        }
        Block::Table(rows) => table(rows),
        Block::Fields(fields) => {
            format!(
                "<table class=\"fields\">\n{}</table>\n",
                fields.iter().map(field).collect::<String>()
            )
        }
        Block::Code(text) => {
            format!(
                "<pre>{}</pre>\n",
                text.lines().map(markup).collect::<Vec<_>>().join("\n")
            )
        }
        Block::Figure(Figure(svg)) => format!("{svg}\n"),
        Block::Folded { summary, content } => folded(summary, content),
        Block::Only(Medium::Page, part) => part.html_body(),
        Block::Only(..) => String::new(),
    }
}

/// Only the first sentence is in large type.
fn conclusion(style: Style, text: &str) -> String {
    let class = class(style);
    match text.split_once(". ") {
        Some((first, rest)) => format!(
            "<h1{class}>{}.</h1>\n<p{class}>{}</p>\n",
            markup(first),
            markup(rest)
        ),
        None => format!("<h1{class}>{}</h1>\n", markup(text)),
    }
}

fn folded(summary: &str, content: &Document) -> String {
    let body = content.html_body();
    if body.is_empty() {
        return body;
    }
    format!(
        "<details><summary>{}</summary>\n{body}</details>\n",
        markup(summary)
    )
}

/// The attribute that gives an element this style.
fn class(style: Style) -> String {
    let classes = [
        (BAD, "bad"),
        (GOOD, "good"),
        (CAUTION, "soft"),
        (DIM, "dim"),
        (BOLD, "bold"),
        (CHANGED, "changed"),
    ];
    match classes.iter().find(|(known, _)| *known == style) {
        Some((_, class)) => format!(" class=\"{class}\""),
        None => String::new(),
    }
}

fn table(table: &Table) -> String {
    /// A phone has room for so many columns. With more, each row becomes a card.
    const NARROW: usize = 3;

    let card_headings = table.headings().filter(|it| it.len() > NARROW);
    let mut html = match card_headings {
        Some(_) => "<div class=\"rows cards\"><table>\n".to_owned(),
        None => "<div class=\"rows\"><table>\n".to_owned(),
    };
    if let Some(headings) = table.headings() {
        html += "<tr>";
        for heading in headings {
            html += &format!("<th>{}", markup(&heading.text));
        }
        html.push('\n');
    }
    for row in table.rows() {
        // A row that starts with an empty cell goes on from the row above.
        let goes_on = row.first().is_some_and(|cell| cell.text.is_empty());
        html += if goes_on {
            "<tr class=\"more\">"
        } else {
            "<tr>"
        };
        for (column, cell) in row.iter().enumerate() {
            html += "<td";
            html += &class(cell.style);
            if let Some(heading) = card_headings.and_then(|all| all.get(column)) {
                html += &format!(" data-heading=\"{}\"", markup(&heading.text));
            }
            if table.runs_on(row, column) {
                html += &format!(" colspan=\"{}\"", table.columns() - column);
            }
            html += &format!(">{}</td>", markup(cell.text.trim_start()));
        }
        html.push('\n');
    }
    html + "</table></div>\n"
}

fn field(field: &Field) -> String {
    let sentences: Vec<String> = field.sentences.iter().map(markup).collect();
    format!(
        "<tr><th class=\"tight\">{}<td>{}\n",
        field.label,
        sentences.join("<br>")
    )
}
