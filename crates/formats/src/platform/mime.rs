//! The parts of a multipart text, as user data has them.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;

use crate::base::input::SMALL_FILE;

/// A text within another.
pub(super) struct Excerpt {
    pub text: String,
    /// The line before its first.
    pub line_before: u64,
    /// False if it was encoded, so that its lines are not those of the outer text.
    pub keeps_lines: bool,
}

/// `None` unless it is text in base64. That may be gzipped, or be in a data URL.
pub(super) fn from_base64(encoded: &str) -> Option<String> {
    let in_url = encoded
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"));
    let encoded = in_url.map_or(encoded, |(_, data)| data);
    let packed: String = encoded.split_ascii_whitespace().collect();
    let bytes = STANDARD.decode(packed).ok()?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return std::io::read_to_string(GzDecoder::new(&bytes[..]).take(SMALL_FILE)).ok();
    }
    String::from_utf8(bytes).ok()
}

/// `None` if the text is not multipart.
pub(super) fn parts(text: &str) -> Option<Vec<Excerpt>> {
    let start: String = text.trim_start().chars().take(12).collect();
    if !["mime-version", "content-type"].contains(&start.to_lowercase().as_str()) {
        return None;
    }
    let rest = &text[text.to_ascii_lowercase().find("boundary=")? + "boundary=".len()..];
    // Other parameters may follow it.
    let boundary = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split(['"', '\n']).next(),
        None => rest.split([';', '\n']).next(),
    };
    let boundary = format!("--{}", boundary.unwrap_or_default().trim());

    let mut parts: Vec<Excerpt> = Vec::new();
    let mut is_in_headers = false;
    for (line, number) in text.lines().zip(1..) {
        if line.starts_with(&boundary) {
            is_in_headers = true;
            parts.push(Excerpt {
                text: String::new(),
                line_before: number,
                keeps_lines: true,
            });
        } else if let Some(part) = parts.last_mut() {
            if is_in_headers {
                let header = line.to_lowercase();
                part.keeps_lines &= !(header.contains("encoding") && header.contains("base64"));
                part.line_before = number;
                is_in_headers = !line.trim().is_empty();
            } else {
                part.text.extend([line, "\n"]);
            }
        }
    }
    for part in parts.iter_mut().filter(|part| !part.keeps_lines) {
        if let Some(decoded) = from_base64(&part.text) {
            part.text = decoded;
        }
    }
    Some(parts)
}
