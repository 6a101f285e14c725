//! Amounts side by side, as labelled bars on one scale.

use evictcast_formats::base::text::markup;

use crate::document::Figure;

/// In percent. The rest of the width is left for the longest bar's text.
const LONGEST: f64 = 62.0;

pub struct Bar {
    /// A class of the page, which gives it its colour.
    pub class: &'static str,
    pub value: i64,
    /// The value in words.
    pub text: String,
}

/// Each row has a label, and one or more bars.
pub fn figure(rows: &[(String, Vec<Bar>)]) -> Figure {
    let values = rows.iter().flat_map(|(_, bars)| bars).map(|bar| bar.value);
    let highest = values.max().unwrap_or(0).max(1);
    let mut html = "<div class=\"bars\">\n".to_owned();
    for (label, bars) in rows {
        html += &format!("<div>{}</div><div>", markup(label));
        for Bar { class, value, text } in bars {
            let width = LONGEST * (*value).max(0) as f64 / highest as f64;
            let text = markup(text);
            html += &format!(
                "<div class=\"bar {class}\"><i style=\"width:{width:.1}%\"></i>{text}</div>"
            );
        }
        html += "</div>\n";
    }
    Figure(html + "</div>")
}
