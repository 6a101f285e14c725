//! What every HTML report shares. A page has no script, and nothing to fetch.

use std::fmt::Display;

use evictcast_formats::base::text::markup;

pub const OPENING: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>"#;
const STYLE: &str = include_str!("report.css");

/// `body` is markup already.
pub fn page(title: &str, body: &str) -> String {
    format!(
        "{OPENING}{} · evictcast</title>\n<style>\n{STYLE}</style>\n{body}</html>\n",
        markup(title)
    )
}

pub fn paragraphs(class: &str, texts: impl IntoIterator<Item = impl Display>) -> String {
    texts.into_iter().map(|text| format!("<p class=\"{class}\">{}</p>\n", markup(text))).collect()
}

/// A table of plain texts under its title, or nothing if it has no rows.
pub fn table<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let row = |cells: [String; N]| {
        format!("<tr>{}\n", cells.map(|text| format!("<td>{}", markup(text))).concat())
    };
    let rows: String = rows.into_iter().map(row).collect();
    let headings = headings.map(|text| format!("<th>{}", markup(text))).concat();
    if rows.is_empty() {
        rows
    } else {
        format!("<h2>{}</h2>\n<table>\n<tr>{headings}\n{rows}</table>\n", markup(title))
    }
}
