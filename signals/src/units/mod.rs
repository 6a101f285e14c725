//! The value syntaxes of kubelet settings: quantities, percentages and Go durations.

pub(crate) mod amount;
pub(crate) mod duration;
pub(crate) mod quantity;

use std::fmt;

/// Why a piece of text is not a valid value, and what a valid one looks like.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError(String);

impl ParseError {
    pub(crate) fn new(text: &str, expected: &str, advice: &str) -> Self {
        Self(format!("{} is not {expected}; {advice}", quoted(text)))
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseError {}

/// A user's text made fit for a message: quoted, escaped and of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Splits off a leading `+` or `-`, and says whether it was a minus.
fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The parts of a text such as `12.5Gi`. Any may be empty.
struct Decimal<'a> {
    whole: &'a str,
    fraction: &'a str,
    rest: &'a str,
}

fn split_decimal(text: &str) -> Decimal<'_> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let (whole, rest) = text.split_at(digits(text));
    let Some(after_point) = rest.strip_prefix('.') else {
        return Decimal {
            whole,
            fraction: "",
            rest,
        };
    };
    let (fraction, rest) = after_point.split_at(digits(after_point));
    Decimal {
        whole,
        fraction,
        rest,
    }
}
